// From JSON text to the tree of json_value.h.
#include "wire/json_value.h"
#include "wire/scanner.h"

#include <limits.h>
#include <string.h>

enum { MOST_UNINDEXED = 16 };

typedef struct {
    Scanner scanner;
    VECTOR(JsonMember) pending; // of all the arrays and objects that are open
    int value_count;
} Parser;

const JsonMember *json_member(const JsonValue *object, const char *key) {
    if (object->index)
        return map_get(object->index, key);
    for (size_t i = 0; i < object->size; i++)
        if (strcmp(object->members[i].key, key) == 0)
            return &object->members[i];
    return NULL;
}

// As in Python, a key that is repeated keeps its first place and its last value.
static void fill_object(Arena *arena, JsonValue *object, const JsonMember *given, size_t count) {
    JsonMember *members = NEW_ARRAY(arena, JsonMember, count);
    Map *index = count > MOST_UNINDEXED ? COPY_ARRAY(arena, Map, &(Map){arena}, 1) : NULL;
    *object = (JsonValue){JSON_OBJECT, .members = members, .index = index};
    for (size_t i = 0; i < count; i++) {
        const JsonMember *earlier = json_member(object, given[i].key);
        JsonMember *place = &members[earlier ? (size_t)(earlier - members) : object->size++];
        *place = given[i];
        if (index)
            map_put(index, place->key, place);
    }
}

static const char *take_key(Scanner *scanner) {
    if (scanner->token.kind != TOKEN_STRING)
        scanner_fail_expecting(scanner, "a key in quotes");
    Bytes key = scanner_take_string(scanner);
    if (memchr(key.data, '\0', key.size))
        scanner_fail(scanner, "a key has a zero byte");
    scanner_expect(scanner, ':');
    return (const char *)key.data;
}

static const JsonValue *take_value(Parser *parser, int depth);

// Takes what follows the opening bracket.
static void take_members(Parser *parser, JsonValue *value, char closing, int depth) {
    Scanner *scanner = &parser->scanner;
    size_t first = parser->pending.count;
    while (!scanner_accept(scanner, closing)) {
        if (parser->pending.count > first && !scanner_accept(scanner, ','))
            scanner_fail_expecting(scanner, closing == '}' ? "',' or '}'" : "',' or ']'");
        JsonMember member = {closing == '}' ? take_key(scanner) : NULL};
        member.value = take_value(parser, depth + 1);
        PUSH(scanner->arena, parser->pending, member);
    }
    size_t count = parser->pending.count - first;
    const JsonMember *members = count ? parser->pending.items + first : NULL;
    if (closing == '}')
        fill_object(scanner->arena, value, members, count);
    else
        *value = (JsonValue){JSON_ARRAY, (uint32_t)count,
                             .members = COPY_ARRAY(scanner->arena, JsonMember, members, count)};
    parser->pending.count = first;
}

// JSON_NULL if the word is no number or truth value.
static JsonKind kind_of_word(const char *word) {
    static const char *const special[] = {"NaN", "Infinity", "-Infinity", NULL};
    double real;
    if (string_equal(word, "true") || string_equal(word, "false"))
        return JSON_BOOL;
    const char *digits = word + (*word == '-');
    if (*digits && !digits[strspn(digits, "0123456789")])
        return JSON_INTEGER;
    bool is_decimal = !word[strspn(word, "0123456789.eE+-")] && string_to_real(word, &real);
    return is_decimal || string_index(special, word) >= 0 ? JSON_REAL : JSON_NULL;
}

static void take_word(Scanner *scanner, JsonValue *value) {
    bool is_negative = scanner_accept(scanner, '-');
    const char *word = scanner_word(scanner);
    const char *text = is_negative ? string_format(scanner->arena, "-%s", word)
                                   : string_copy(scanner->arena, word);
    *value = (JsonValue){kind_of_word(text), (uint32_t)strlen(text), .text = text};
    if (value->kind == JSON_NULL)
        scanner_fail_expecting(scanner, "a value");
    scanner_advance(scanner);
}

static const JsonValue *take_value(Parser *parser, int depth) {
    Scanner *scanner = &parser->scanner;
    if (depth >= JSON_MAX_DEPTH)
        scanner_fail(scanner, "its nesting is too deep");
    if (++parser->value_count > JSON_MOST_VALUES)
        scanner_fail(scanner, "it has too many values");
    if (string_equal(scanner_word(scanner), "null")) {
        scanner_advance(scanner);
        return NULL;
    }
    JsonValue *value = NEW(scanner->arena, JsonValue);
    if (scanner_accept(scanner, '{')) {
        take_members(parser, value, '}', depth);
    } else if (scanner_accept(scanner, '[')) {
        take_members(parser, value, ']', depth);
    } else if (scanner->token.kind == TOKEN_STRING) {
        Bytes string = scanner_take_string(scanner);
        *value = (JsonValue){JSON_STRING, (uint32_t)string.size, .text = (const char *)string.data};
    } else {
        take_word(scanner, value);
    }
    return value;
}

typedef struct {
    Bytes text;
    Json root;
} Parsing;

static void parse(void *argument) {
    Parsing *parsing = argument;
    Context *context = parsing->root.context;
    context->location = (Location){0};
    Parser parser = {scanner_start(context->arena, parsing->text)};
    parsing->root.value = take_value(&parser, 0);
    if (parser.scanner.token.kind != TOKEN_END)
        scanner_fail(&parser.scanner, "more follows its end");
}

Json json_parse(Context *context, Bytes text) {
    REQUIRE(context, text.size < INT_MAX, "JSON text is larger than the limit of 2 GB");
    while (text.size && text.data[text.size - 1] <= ' ') // padding may be zeroes
        text.size--;
    Parsing parsing = {text, {context}};
    REQUIRE(context, attempt(context, parse, &parsing), "this is not valid JSON: %s",
            context->message);
    return parsing.root;
}
