// Protobuf's text format to structs.
#include "wire/proto_fields.h"
#include "wire/scanner.h"

#include <errno.h>
#include <stdlib.h>

typedef struct {
    ProtoStore store;
    Scanner scanner;
} Parser;

// Where a value goes. Without a field it is skipped.
typedef struct {
    uint8_t *message;
    const ProtoLayout *layout;
    const ProtoField *field;
} Target;

static _Noreturn void fail_value(const Parser *parser, const ProtoField *field, const char *kind) {
    scanner_fail_expecting(&parser->scanner,
                           string_format(parser->store.arena, "%s for '%s'", kind, field->name));
}

static bool read_integer(const char *word, bool is_negative, ProtoType type, int64_t *integer) {
    char *end;
    errno = 0;
    uint64_t magnitude = strtoull(word, &end, 0);
    const ProtoTraits *traits = &proto_traits[type];
    *integer = (int64_t)(is_negative ? 0 - magnitude : magnitude);
    return end != word && !*end && !errno &&
           magnitude <= (is_negative ? 0 - (uint64_t)traits->lowest : traits->highest);
}

static bool read_real(const char *word, bool is_negative, double *real) {
    char *end;
    *real = strtod(word, &end);
    if (is_negative)
        *real = -*real;
    return end != word && !end[*end == 'f' || *end == 'F'];
}

static bool read_enum(const char *word, const ProtoEnum *enumeration, int64_t *number) {
    for (size_t i = 0; i < enumeration->count; i++) {
        *number = enumeration->values[i].number;
        if (string_equal(word, enumeration->values[i].name + enumeration->prefix_length))
            return true;
    }
    return false;
}

static const char *describe_enum(Arena *arena, const ProtoEnum *enumeration) {
    Text text = {.arena = arena};
    for (size_t i = 0; i < enumeration->count; i++)
        text_format(&text, "%s%s", i ? ", " : "one of ",
                    enumeration->values[i].name + enumeration->prefix_length);
    return text_string(&text);
}

static void parse_number(Parser *parser, const ProtoField *field, uint8_t *place) {
    static const char *const truths[] = {"false", "true", "False", "True", "f",
                                         "t",     "0",    "1",     NULL};
    bool is_negative = scanner_accept(&parser->scanner, '-');
    const char *word = scanner_word(&parser->scanner);
    if (field->type == PROTO_FLOAT || field->type == PROTO_DOUBLE) {
        double real;
        if (!read_real(word, is_negative, &real))
            fail_value(parser, field, "a number");
        element_convert(field->type == PROTO_FLOAT ? ELEMENT_FLOAT32 : ELEMENT_FLOAT64, place,
                        ELEMENT_FLOAT64, &real, 1);
    } else if (field->type == PROTO_BOOL) {
        int index = string_index(truths, word);
        if (index < 0 || is_negative)
            fail_value(parser, field, "true or false");
        *(bool *)place = index % 2;
    } else if (!read_integer(word, is_negative, field->type, (int64_t *)place)) {
        if (!field->enumeration)
            fail_value(parser, field, "a whole number within range");
        if (is_negative || !read_enum(word, field->enumeration(), (int64_t *)place))
            fail_value(parser, field, describe_enum(parser->store.arena, field->enumeration()));
    }
    scanner_advance(&parser->scanner);
}

static void parse_scalar(Parser *parser, const ProtoField *field, uint8_t *place) {
    if (proto_traits[field->type].wire != WIRE_DELIMITED)
        parse_number(parser, field, place);
    else if (parser->scanner.token.kind == TOKEN_STRING)
        proto_set_string(&parser->store, place, field, scanner_take_strings(&parser->scanner));
    else
        fail_value(parser, field, "text in quotes");
}

static void skip_scalar(Scanner *scanner) {
    if (scanner->token.kind == TOKEN_STRING) {
        while (scanner->token.kind == TOKEN_STRING)
            scanner_advance(scanner);
        return;
    }
    scanner_accept(scanner, '-');
    if (scanner->token.kind != TOKEN_WORD)
        scanner_fail_expecting(scanner, "a value");
    scanner_advance(scanner);
}

static void parse_field(Parser *parser, Target target, int depth);

static void parse_nested(Parser *parser, Target inner, int depth) {
    Scanner *scanner = &parser->scanner;
    int line = scanner->token.line;
    char closer = scanner_sees(scanner, '<') ? '>' : '}';
    if (depth >= PROTO_MAX_DEPTH)
        scanner_fail(scanner, string_format(parser->store.arena,
                                            "messages are nested deeper than the limit of %d",
                                            PROTO_MAX_DEPTH));
    const uint8_t *start = scanner->token.text.data + 1;
    for (scanner_advance(scanner); !scanner_sees(scanner, closer);) {
        if (scanner->token.kind == TOKEN_END)
            scanner_fail_expecting(scanner, string_format(parser->store.arena,
                                                          "'%c' to close the block of line %d",
                                                          closer, line));
        parse_field(parser, inner, depth + 1);
    }
    if (inner.message) {
        ProtoHeader *header = (ProtoHeader *)inner.message;
        header->source = (Bytes){start, (size_t)(scanner->token.text.data - start)};
        header->line = line;
    }
    scanner_advance(scanner);
}

static void parse_value(Parser *parser, Target target, int depth) {
    const ProtoField *field = target.field;
    bool is_block = scanner_sees(&parser->scanner, '{') || scanner_sees(&parser->scanner, '<');
    if (!field) {
        if (is_block)
            parse_nested(parser, (Target){0}, depth);
        else
            skip_scalar(&parser->scanner);
        return;
    }
    uint8_t *place = proto_place(&parser->store, target.message, target.layout, field);
    const ProtoLayout *nested = target.layout->nested[field - target.layout->schema->fields];
    if (!nested)
        parse_scalar(parser, field, place);
    else if (is_block)
        parse_nested(parser, (Target){place, nested}, depth);
    else
        fail_value(parser, field, "'{'");
}

// The field that the current word names, or NULL if its value is to be skipped.
static const ProtoField *look_up(Parser *parser, Target target) {
    const Token *token = &parser->scanner.token;
    const ProtoSchema *schema = target.layout->schema;
    for (const ProtoField *field = schema->fields; field < schema->fields + schema->count;
         field++) {
        if ((uint8_t)*field->name != *token->text.data ||
            !bytes_equal(proto_field_name(field), token->text))
            continue;
        if (field->type == PROTO_ANY) {
            target.message[field->flag_offset] = true;
            return NULL;
        }
        if (!field->is_repeated && target.message[field->flag_offset])
            scanner_fail(&parser->scanner,
                         string_format(parser->store.arena, "'%s' is given twice", field->name));
        return field;
    }
    ProtoUnknown unknown = {.name = string_from_bytes(parser->store.arena, token->text),
                            .line = token->line};
    proto_add_unknown(&parser->store, target.message, unknown);
    return NULL;
}

static const ProtoField *parse_name(Parser *parser, Target target) {
    Scanner *scanner = &parser->scanner;
    bool is_extension = scanner_accept(scanner, '[');
    if (scanner->token.kind != TOKEN_WORD)
        scanner_fail_expecting(scanner, "the name of a field");
    const ProtoField *field = target.message ? look_up(parser, target) : NULL;
    scanner_advance(scanner);
    while (is_extension && (scanner->token.kind == TOKEN_WORD || scanner_sees(scanner, '/')))
        scanner_advance(scanner);
    if (is_extension)
        scanner_expect(scanner, ']');
    return field;
}

static void parse_field(Parser *parser, Target target, int depth) {
    Scanner *scanner = &parser->scanner;
    target.field = parse_name(parser, target);
    scanner_accept(scanner, ':');
    if ((target.field && !target.field->is_repeated) || !scanner_accept(scanner, '[')) {
        parse_value(parser, target, depth);
    } else {
        while (!scanner_accept(scanner, ']')) {
            parse_value(parser, target, depth);
            if (!scanner_accept(scanner, ',') && !scanner_sees(scanner, ']'))
                scanner_fail_expecting(scanner, "',' or ']'");
        }
    }
    if (!scanner_accept(scanner, ','))
        scanner_accept(scanner, ';');
}

void *proto_parse(Arena *arena, const ProtoSchema *schema, Bytes text) {
    Parser parser = {proto_store(arena, schema, text.size), scanner_start(arena, text)};
    Target root = {proto_new_message(&parser.store, parser.store.root), parser.store.root};
    while (parser.scanner.token.kind != TOKEN_END)
        parse_field(&parser, root, 1);
    return root.message;
}
