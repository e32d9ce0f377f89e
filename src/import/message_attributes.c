#include "import/message_attributes.h"

#include "wire/flex.h"
#include "wire/proto.h"
#include "wire/scanner.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { DEEPEST_BINARY_MESSAGE = 8, LONGEST_PATH = 1024 };

// Every item is kept as a string, which the accessors parse.
typedef struct {
    const char *path;
    Strings items;
    Value *tensor;
    bool is_message; // then it is its fields that must be asked for
} Field;

typedef struct {
    Import *import;
    Arena *arena;
    Map by_path;
    VECTOR(Field *) fields;
    Strings skipped;
} Collector;

static Collector collector_for(Import *import, const char *skipped) {
    Arena *arena = import->context->arena;
    return (Collector){import, arena, {arena}, .skipped = string_split(arena, skipped, ' ')};
}

// NULL for a field that is skipped, which those inside it then have as their `outer`.
static const char *path_of(const Collector *collector, const char *outer, const char *name) {
    if (!outer)
        return NULL;
    REQUIRE(collector->import->context, strlen(outer) < LONGEST_PATH,
            "the names of its settings are too long");
    if (!*outer && strings_have(collector->skipped, name))
        return NULL;
    return string_format(collector->arena, "%s%s%s", outer, *outer ? "." : "", name);
}

static Field *add_item(Collector *collector, const char *path, const char *item) {
    void **slot = map_slot(&collector->by_path, bytes_of_string(path));
    if (!*slot) {
        *slot = COPY_ARRAY(collector->arena, Field, &(Field){path}, 1);
        PUSH(collector->arena, collector->fields, *slot);
    }
    Field *field = *slot;
    PUSH(collector->arena, field->items, item);
    return field;
}

static Field *add_real(Collector *collector, const char *path, double real) {
    return add_item(collector, path, string_format(collector->arena, "%.17g", real));
}

static Field *add_integer(Collector *collector, const char *path, int64_t integer) {
    return add_item(collector, path, string_format(collector->arena, "%" PRId64, integer));
}

static Value *vector_of(const Collector *collector, Element element, Bytes bytes) {
    Tensor tensor = tensor_borrow(collector->import->context, element, 1,
                                  &(int64_t){(int64_t)(bytes.size / element_size(element))}, bytes);
    return build_constant(collector->import->builder, &tensor);
}

static void add_attributes(const Collector *collector) {
    FOR_EACH (const Field *, field, collector->fields) {
        PUSH(collector->arena, collector->import->node->attributes,
             (SourceAttribute){field->path, SOURCE_STRINGS, field->items.count,
                               .strings = field->items.items, .was_read = field->is_message,
                               .value = field->tensor});
    }
}

// Text

static void take_text_fields(Collector *collector, Scanner *scanner, const char *outer);

// A number may end with an `f`.
static void take_text_word(Collector *collector, Scanner *scanner, const char *path) {
    const char *sign = scanner_accept(scanner, '-') ? "-" : "", *word = scanner_word(scanner);
    int size = (int)strlen(word);
    if (size && (isdigit((uint8_t)*word) || *word == '.') && !strpbrk(word, "xX"))
        size -= tolower((uint8_t)word[size - 1]) == 'f';
    if (path)
        add_item(collector, path, string_format(collector->arena, "%s%.*s", sign, size, word));
    scanner_advance(scanner);
}

static void take_text_value(Collector *collector, Scanner *scanner, const char *path) {
    if (scanner_accept(scanner, '{') || scanner_accept(scanner, '<')) {
        if (path)
            add_item(collector, path, "")->is_message = true;
        take_text_fields(collector, scanner, path);
        scanner_advance(scanner);
    } else if (scanner->token.kind == TOKEN_STRING) {
        Bytes string = scanner_take_strings(scanner);
        if (path)
            add_item(collector, path, string_from_bytes(collector->arena, string));
    } else {
        take_text_word(collector, scanner, path);
    }
}

static void take_text_fields(Collector *collector, Scanner *scanner, const char *outer) {
    while (scanner->token.kind != TOKEN_END && !scanner_sees(scanner, '}') &&
           !scanner_sees(scanner, '>')) {
        if (scanner->token.kind != TOKEN_WORD)
            scanner_fail_expecting(scanner, "the name of a field");
        const char *path =
            path_of(collector, outer, string_from_bytes(collector->arena, scanner->token.text));
        scanner_advance(scanner);
        scanner_accept(scanner, ':');
        if (scanner_accept(scanner, '['))
            for (; !scanner_accept(scanner, ']'); scanner_accept(scanner, ','))
                take_text_value(collector, scanner, path);
        else
            take_text_value(collector, scanner, path);
        if (!scanner_accept(scanner, ','))
            scanner_accept(scanner, ';');
    }
}

void attributes_from_text(Import *import, Bytes fields, const char *skipped) {
    Collector collector = collector_for(import, skipped);
    Scanner scanner = scanner_start(collector.arena, fields);
    take_text_fields(&collector, &scanner, "");
    add_attributes(&collector);
}

// Binary

static bool may_be_message(Bytes bytes) {
    for (ProtoRecord record; proto_take_record(&bytes, &record);)
        continue;
    return !bytes.size;
}

static void take_binary_fields(Collector *collector, Bytes rest, const char *outer, int depth) {
    for (ProtoRecord record; proto_take_record(&rest, &record);) {
        const char *path =
            path_of(collector, outer, string_format(collector->arena, "%u", record.number));
        if (!path)
            continue;
        if (record.wire == WIRE_VARINT) {
            add_integer(collector, path, (int64_t)record.bits);
        } else if (record.wire != WIRE_DELIMITED) {
            double real;
            element_convert(ELEMENT_FLOAT64, &real,
                            record.wire == WIRE_FIXED32 ? ELEMENT_FLOAT32 : ELEMENT_FLOAT64,
                            &record.bits, 1);
            add_real(collector, path, real);
        } else {
            Field *field =
                add_item(collector, path, string_from_bytes(collector->arena, record.bytes));
            bool may_be_floats = field->items.count == 1 && record.bytes.size % sizeof(float) == 0;
            field->tensor =
                may_be_floats ? vector_of(collector, ELEMENT_FLOAT32, record.bytes) : NULL;
            field->is_message = depth < DEEPEST_BINARY_MESSAGE && may_be_message(record.bytes);
            if (field->is_message)
                take_binary_fields(collector, record.bytes, path, depth + 1);
        }
    }
}

void attributes_from_binary(Import *import, Bytes fields, const char *skipped) {
    Collector collector = collector_for(import, skipped);
    take_binary_fields(&collector, fields, "", 0);
    add_attributes(&collector);
}

// FlexBuffers

typedef struct {
    Arena *arena;
    Bytes bytes;
    Flex root;
} FlexDecoding;

static void decode_flex(void *argument) {
    FlexDecoding *decoding = argument;
    decoding->root = flex_decode(decoding->arena, decoding->bytes);
}

static void take_flex(Collector *collector, const Flex *flex, const char *path) {
    if (flex->kind == FLEX_BOOL || flex->kind == FLEX_INTEGER)
        add_integer(collector, path, flex->integer);
    else if (flex->kind == FLEX_REAL)
        add_real(collector, path, flex->real);
    else if (flex->kind == FLEX_STRING)
        add_item(collector, path, string_from_bytes(collector->arena, flex->bytes));
    else if (flex->kind == FLEX_BLOB)
        add_item(collector, path, "")->tensor = vector_of(collector, ELEMENT_UINT8, flex->bytes);
    FOR_EACH_ITEM (const Flex, member, flex->members)
        take_flex(collector, member,
                  flex->kind == FLEX_MAP ? path_of(collector, path, member->key) : path);
}

void attributes_from_flex(Import *import, Bytes bytes, const char *otherwise) {
    Collector collector = collector_for(import, "");
    FlexDecoding decoding = {collector.arena, bytes};
    if (!bytes.size)
        return;
    if (attempt(import->context, decode_flex, &decoding) && decoding.root.kind == FLEX_MAP)
        take_flex(&collector, &decoding.root, "");
    else
        take_flex(&collector, &(Flex){FLEX_BLOB, .bytes = bytes}, otherwise);
    add_attributes(&collector);
}
