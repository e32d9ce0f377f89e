#include "formats/tflite/description.h"

#include "base/map.h"
#include "wire/flat.h"
#include "wire/flat_builder.h"

#include <string.h>

#define IDENTIFIER "M001"

// A table is a letter for each slot. The small ones are a byte, a word of 32 bits, a string, and
// vectors of bytes (y), of words (n) and of strings (t). A capital is a table, and after * a vector
// of them. A digit is a union of the tables from that row of `unions`, and follows its byte.
static const char *const tables['Z' + 1] = {
    ['M'] = "sss*Gss*Fs",         // the model
    ['G'] = "ss*T*T*F*U*U*N*N*X", // its interface
    ['T'] = "sstC*UB*F",          // an input or output
    ['F'] = "ssbss",              // an appended file
    ['C'] = "b0W",                // what a tensor holds
    ['U'] = "b1",                 // a step before or after the model
    ['B'] = "nn",                 // bounds, or a normalization
    ['N'] = "st",                 // a group of tensors
    ['X'] = "sy",                 // one task's own data
    ['E'] = "",                   // plain features
    ['I'] = "bW",                 // an image
    ['O'] = "nbb",                // boxes
    ['W'] = "ww",                 // a size, a range, or a sound's rate and channels
    ['K'] = "bw",                 // a calibration of scores
    ['H'] = "w",                  // their threshold
    ['V'] = "*F",                 // BERT's tokenizer
    ['P'] = "*F*F",               // SentencePiece
    ['R'] = "s*F",                // a tokenizer by a regular expression
};
static const char *const unions[] = {"EIOW", "BKHVPR"};

typedef struct {
    char letter; // for a union, that of its table, or 0 if it has none
    bool is_list;
} SlotType;

// Takes the type of `slot` from the rest of a table's letters.
static SlotType next_type(Context *context, const char **letters, const Part *part, int slot) {
    SlotType type = {.is_list = **letters == '*'};
    *letters += type.is_list;
    type.letter = *(*letters)++;
    if (type.letter != '0' && type.letter != '1')
        return type;
    const char *choices = unions[type.letter - '0'];
    int64_t kind = part->slots[slot - 1].number;
    REQUIRE(context, kind <= (int64_t)strlen(choices), "it is of a later version");
    return (SlotType){(char)(kind ? choices[kind - 1] : 0)};
}

typedef struct {
    Context *context;
    Bytes bytes;
    int64_t allowance; // tables may share their parts, so that few bytes could unfold into many
    Part *about;
} Parser;

static void spend(Parser *parser, size_t bytes) {
    parser->allowance -= (int64_t)bytes;
    REQUIRE(parser->context, parser->allowance >= 0, "it repeats itself too often");
}

static const char *counted(Parser *parser, const char *text) {
    spend(parser, strlen(text) + sizeof text);
    return text;
}

static Part *parse_part(Parser *parser, FlatTable table, char kind) {
    Arena *arena = parser->context->arena;
    Part *part = NEW(arena, Part);
    const char *letters = tables[(int)kind];
    spend(parser, sizeof *part / 16);
    for (int slot = 0; *letters; slot++) {
        SlotType type = next_type(parser->context, &letters, part, slot);
        if (!type.letter || !flat_has(table, slot))
            continue;
        if (type.letter == 'b' || type.letter == 'w') {
            part->slots[slot].number =
                flat_integer(table, slot, type.letter == 'b' ? ELEMENT_UINT8 : ELEMENT_UINT32, 0);
        } else if (type.letter == 'y' || type.letter == 'n') {
            Tensor array =
                flat_numbers(table, slot, type.letter == 'y' ? ELEMENT_UINT8 : ELEMENT_UINT32);
            part->slots[slot].array = (Bytes){array.data, tensor_bytes(&array)};
            spend(parser, tensor_bytes(&array));
        } else if (type.letter == 's') {
            part_set_text(arena, part, slot, counted(parser, flat_string(table, slot)));
        } else if (type.letter == 't') {
            FlatVector texts = flat_vector(table, slot);
            for (int64_t i = 0; i < (int64_t)texts.count; i++)
                PUSH(arena, part->slots[slot].texts, counted(parser, flat_string_at(texts, i)));
        } else {
            FlatVector list = type.is_list ? flat_vector(table, slot) : (FlatVector){.count = 1};
            for (int64_t i = 0; i < (int64_t)list.count; i++)
                PUSH(arena, part->slots[slot].parts,
                     parse_part(parser,
                                type.is_list ? flat_table_at(list, i) : flat_table(table, slot),
                                type.letter));
        }
    }
    return part;
}

static void parse_root(void *argument) {
    Parser *parser = argument;
    parser->about = parse_part(parser, flat_root(parser->context, parser->bytes), 'M');
}

Part *description_parse(Context *context, Bytes bytes) {
    Parser parser = {context, bytes, 8 * (int64_t)bytes.size};
    if (flat_has_identifier(bytes, IDENTIFIER))
        attempt(context, parse_root, &parser);
    return parser.about;
}

static FlatObject make_part(Context *context, FlatBuilder *builder, const Part *part, char kind) {
    enum { CUSTOM_ALIGNMENT = 16 };
    FlatFields fields = {0};
    const char *letters = tables[(int)kind];
    for (int slot = 0; *letters; slot++) {
        SlotType type = next_type(context, &letters, part, slot);
        Bytes array = part->slots[slot].array;
        FlatObjects items = {0};
        FOR_EACH (const char *, text, part->slots[slot].texts)
            PUSH(context->arena, items, flat_make_string(builder, text));
        FOR_EACH (const Part *, child, part->slots[slot].parts)
            PUSH(context->arena, items, make_part(context, builder, child, type.letter));
        if (type.letter == 'b' || type.letter == 'w') {
            flat_set_integer(&fields, slot, type.letter == 'b' ? ELEMENT_UINT8 : ELEMENT_UINT32,
                             part->slots[slot].number, 0);
        } else if (array.size && type.letter == 'y') {
            Tensor data =
                tensor_borrow(context, ELEMENT_UINT8, 1, &(int64_t){(int64_t)array.size}, array);
            flat_set_object(&fields, slot, flat_make_blob(builder, &data, CUSTOM_ALIGNMENT));
        } else if (array.size) {
            flat_set_object(&fields, slot,
                            flat_make_numbers(builder, ELEMENT_UINT32, ELEMENT_UINT32, array.data,
                                              array.size / sizeof(uint32_t)));
        } else if (items.count) {
            flat_set_object(&fields, slot,
                            type.is_list || type.letter == 't'
                                ? flat_make_vector(builder, items.items, items.count)
                                : items.items[0]);
        }
    }
    return flat_make_table(builder, &fields);
}

Bytes description_serialize(Context *context, const Part *about) {
    FlatBuilder *builder = flat_builder_create(context->arena);
    return flat_finish(builder, make_part(context, builder, about, 'M'), IDENTIFIER);
}

Part *part_child(const Part *part, int slot) {
    return part && part->slots[slot].parts.count ? part->slots[slot].parts.items[0] : NULL;
}

const char *part_text(const Part *part, int slot) {
    return part && part->slots[slot].texts.count ? part->slots[slot].texts.items[0] : NULL;
}

Part *part_add(Arena *arena, Part *part, int slot) {
    Part *child = NEW(arena, Part);
    PUSH(arena, part->slots[slot].parts, child);
    return child;
}

void part_set_text(Arena *arena, Part *part, int slot, const char *text) {
    part->slots[slot].texts = (Strings){COPY_ARRAY(arena, const char *, &text, 1), 1, 1};
}

const int about_field_slots[] = {ABOUT_DESCRIPTION, ABOUT_AUTHOR, ABOUT_LICENSE, ABOUT_VERSION};

Part *labels_among(Parts files) {
    FOR_EACH (Part *, file, files)
        if (part_text(file, FILE_NAME) && (file->slots[FILE_KIND].number == FILE_OF_AXIS_LABELS ||
                                           file->slots[FILE_KIND].number == FILE_OF_VALUE_LABELS))
            return file;
    return NULL;
}

bool port_is_image(const Part *port) {
    const Part *content = part_child(port, PORT_CONTENT);
    return content && content->slots[UNION_KIND].number == CONTENT_IMAGE;
}

const char *port_record_create(Context *context, size_t place, const char *name, const Type *type) {
    const Quantization *stored = type->quantization;
    Text record = {.arena = context->arena};
    text_format(&record, "%zu\n%s %.9g %d\n", place, element_name(type->element),
                stored ? (double)stored->scales[0] : 0, stored ? stored->zero_points[0] : 0);
    for (int axis = 1; axis < type->shape.rank; axis++)
        text_format(&record, "%s ",
                    dim_is_known(type->shape.dims[axis]) ? dim_text(context, type->shape.dims[axis])
                                                         : "?");
    text_append(&record, "\n");
    text_append_quoted(&record, name);
    return text_string(&record);
}

bool port_record_parse(Context *context, const char *text, const char *name, const Type *type,
                       PortRecord *record) {
    Strings old = string_split(context->arena, text, '\n'),
            now = string_split(context->arena, port_record_create(context, 0, name, type), '\n');
    int64_t place;
    if (old.count != now.count || !string_to_integer(old.items[0], &place))
        return false;
    // A file may give no shape.
    *record = (PortRecord){(size_t)place, string_equal(old.items[3], now.items[3]),
                           string_equal(old.items[1], now.items[1]),
                           !*old.items[2] || string_equal(old.items[2], now.items[2])};
    return true;
}
