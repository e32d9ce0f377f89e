// Names, numbers and the contents of tensors.
#include "formats/nnf/read/parser.h"
#include "wire/safetensors.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

Location nnf_locate(NnfParser *parser, const Token *token) {
    Location outer = parser->context->location;
    const char *path = parser->reading->path;
    parser->place.size = 0;
    text_format(&parser->place, "%s%sline %d, column %td", path ? path : "", path ? ": " : "",
                token->line, token->text.data - token->line_start + 1);
    parser->context->location.file = text_string(&parser->place);
    return outer;
}

bool nnf_is_followed_by(const NnfParser *parser, const char *signs) {
    Scanner ahead = parser->scanner;
    scanner_advance(&ahead);
    for (; *signs; signs++)
        if (scanner_sees(&ahead, *signs))
            return true;
    return false;
}

bool nnf_list_goes_on(NnfParser *parser, int64_t index, char closing) {
    Scanner *scanner = &parser->scanner;
    if (index > 0 && !scanner_sees(scanner, closing) && !scanner_accept(scanner, ','))
        scanner_fail_expecting(scanner, string_format(scanner->arena, "',' or '%c'", closing));
    return !scanner_accept(scanner, closing);
}

int nnf_take_choice(NnfParser *parser, const char *const *choices) {
    Scanner *scanner = &parser->scanner;
    int index = string_index(choices, scanner_word(scanner));
    if (index < 0) {
        Text expected = {.arena = scanner->arena};
        for (int i = 0; choices[i]; i++)
            text_format(&expected, "%s%s",
                        i == 0           ? ""
                        : choices[i + 1] ? ", "
                                         : " or ",
                        choices[i]);
        scanner_fail_expecting(scanner, choices[0] ? text_string(&expected) : "no attribute");
    }
    scanner_advance(scanner);
    return index;
}

int nnf_take_key(NnfParser *parser, const char *const *choices, uint64_t *seen) {
    Token token = parser->scanner.token;
    int index = nnf_take_choice(parser, choices);
    if (*seen >> index & 1)
        NNF_FAIL(parser, &token, "'%s' is given twice", choices[index]);
    *seen |= UINT64_C(1) << index;
    scanner_expect(&parser->scanner, '=');
    return index;
}

Bytes nnf_take_string(NnfParser *parser) {
    Scanner alone = parser->scanner; // the next string may begin the next statement
    if (alone.token.kind != TOKEN_STRING)
        scanner_fail_expecting(&alone, "a string in quotes");
    alone.end = alone.token.text.data + alone.token.text.size;
    Bytes bytes = scanner_take_strings(&alone);
    scanner_advance(&parser->scanner);
    return bytes;
}

const char *nnf_take_name(NnfParser *parser) {
    Scanner *scanner = &parser->scanner;
    Token token = scanner->token;
    if (token.kind == TOKEN_STRING) {
        Bytes bytes = nnf_take_string(parser);
        if (memchr(bytes.data, 0, bytes.size))
            NNF_FAIL(parser, &token, "a name can't hold a zero byte");
        return string_from_bytes(scanner->arena, bytes);
    }
    if (token.kind != TOKEN_WORD || *token.text.data <= '9')
        scanner_fail_expecting(scanner, "a name");
    scanner_advance(scanner);
    return bytes_are(token.text, "_") ? NULL : string_from_bytes(scanner->arena, token.text);
}

// Takes a sign, if there is one, and returns whether it is a minus.
static bool take_sign(Scanner *scanner) {
    return !scanner_accept(scanner, '+') && scanner_accept(scanner, '-');
}

// The two's complement of a number from `lowest` to `highest`.
static uint64_t take_bits(NnfParser *parser, int64_t lowest, uint64_t highest) {
    Scanner *scanner = &parser->scanner;
    bool is_negative = take_sign(scanner);
    const char *word = scanner_word(scanner);
    char *end = NULL;
    errno = 0;
    uint64_t magnitude = strtoull(word, &end, 10);
    if (!*word || *end)
        scanner_fail_expecting(scanner, "a whole number");
    if (errno || magnitude > (is_negative ? 0 - (uint64_t)lowest : highest))
        NNF_FAIL(parser, &scanner->token, "%s%s is not between %" PRId64 " and %" PRIu64,
                 is_negative ? "-" : "", word, lowest, highest);
    scanner_advance(scanner);
    return is_negative ? 0 - magnitude : magnitude;
}

int64_t nnf_take_integer(NnfParser *parser, Interval range) {
    return (int64_t)take_bits(parser, range.low, (uint64_t)range.high);
}

int nnf_take_int(NnfParser *parser) {
    return (int)nnf_take_integer(parser, (Interval){INT_MIN, INT_MAX});
}

// A narrower float is read as a float, since rounding twice could miss it.
static double take_float(NnfParser *parser, Element element) {
    Scanner *scanner = &parser->scanner;
    bool is_negative = take_sign(scanner);
    double real = 0;
    if (!string_to_real(scanner_word(scanner), &real))
        scanner_fail_expecting(scanner, "a number");
    if (element != ELEMENT_FLOAT64)
        real = strtof(scanner_word(scanner), NULL);
    scanner_advance(scanner);
    return is_negative ? -real : real;
}

double nnf_take_real(NnfParser *parser) {
    return take_float(parser, ELEMENT_FLOAT64);
}

Element nnf_take_element(NnfParser *parser) {
    static const char *const names[] = {
#define X(constant, name, ...) name,
        ELEMENTS(X)
#undef X
            NULL};
    return element_named(names[nnf_take_choice(parser, names)]);
}

static void take_number(NnfParser *parser, Element element, Text *bytes) {
    static const char *const truths[] = {"false", "true", NULL};
    uint64_t number = 0;
    if (element_is_float(element)) {
        double real = take_float(parser, element);
        element_convert(element, &number, ELEMENT_FLOAT64, &real, 1);
    } else if (element == ELEMENT_BOOL) {
        number = (uint64_t)nnf_take_choice(parser, truths);
    } else {
        number =
            take_bits(parser, element_lowest(element),
                      element == ELEMENT_UINT64 ? UINT64_MAX : (uint64_t)element_highest(element));
    }
    text_append_bytes(bytes, &number, element_size(element));
}

const char *nnf_stored_path(Context *context, const char *path) {
    return string_format(context->arena, "%s.safetensors", path);
}

static void open_stored(NnfParser *parser) {
    Context *context = parser->context;
    const Reading *reading = parser->reading;
    REQUIRE(context, reading->path, "this text has no second file");
    const char *path =
        reading->weights ? reading->weights : nnf_stored_path(context, reading->path);
    REQUIRE(context, file_exists(context, path),
            "the stored tensors should be in %s, which is missing; name the file with --weights",
            path);
    Location outer = context->location;
    context->location = (Location){path};
    NamedTensors tensors = safetensors_read(context, file_map(context, path)).tensors;
    context->location = outer;
    parser->stored.arena = context->arena;
    for (size_t i = 0; i < tensors.count; i++)
        map_put(&parser->stored, tensors.items[i].name, &tensors.items[i].tensor);
}

// The file holds 4-bit numbers as bytes.
static Tensor narrowed(Context *context, Tensor tensor, Element element) {
    const uint8_t *bytes = tensor.data;
    for (int64_t i = tensor_count(&tensor) - 1; i >= 0; i--)
        REQUIRE(context, (uint8_t)(bytes[i] - element_lowest(element)) < 16,
                "the stored tensor has a number that is no %s", element_name(element));
    tensor.element = element;
    return tensor;
}

static Tensor take_stored(NnfParser *parser, Element element) {
    Context *context = parser->context;
    scanner_advance(&parser->scanner);
    scanner_expect(&parser->scanner, '(');
    Token token = parser->scanner.token;
    const char *key = nnf_take_name(parser);
    scanner_expect(&parser->scanner, ')');
    Location outer = nnf_locate(parser, &token);
    if (!parser->stored.arena)
        open_stored(parser);
    const Tensor *found = key ? map_get(&parser->stored, key) : NULL;
    REQUIRE(context, found, "no tensor is stored as '%s'", key ? key : "_");
    Tensor tensor = *found;
    if (element_bits(element) == 4 && element_bits(tensor.element) == 8 &&
        element_kind(element) == element_kind(tensor.element))
        tensor = narrowed(context, tensor, element);
    REQUIRE(context, tensor.element == element, "'%s' is stored as %s, not as %s", key,
            element_name(tensor.element), element_name(element));
    context->location = outer;
    return tensor;
}

Tensor nnf_take_contents(NnfParser *parser, Element element) {
    Scanner *scanner = &parser->scanner;
    if (string_equal(scanner_word(scanner), "stored"))
        return take_stored(parser, element);
    Text bytes = {.arena = parser->context->arena};
    int64_t count = 0;
    bool is_list = scanner_accept(scanner, '[');
    if (!is_list)
        take_number(parser, element, &bytes);
    for (; is_list && nnf_list_goes_on(parser, count, ']'); count++)
        take_number(parser, element, &bytes);
    return tensor_borrow(parser->context, element, is_list, &count, text_bytes(&bytes));
}
