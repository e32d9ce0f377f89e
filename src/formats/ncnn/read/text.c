// Parsing a .param file: a magic number, two counts, and a line for each layer.
#include "formats/ncnn/read/reader.h"

#include <ctype.h>
#include <string.h>

bool ncnn_is_binary(Bytes content) {
    return content.size > 4 && memcmp(content.data, "\xDD\x85\x76\0", 4) == 0;
}

typedef struct {
    Context *context;
    char *rest; // of a copy of the text, which is cut into words in place
    int line;
} Parser;

// The words of the next line that has any. There are none at the end of the text.
static Strings next_words(Parser *parser) {
    Strings words = {0};
    while (*parser->rest && !words.count) {
        char *at = parser->rest, *end = at + strcspn(at, "\r\n");
        parser->rest = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        parser->line++;
        *end = '\0';
        for (char *rest, *word = strtok_r(at, " \t\f\v", &rest); word;
             word = strtok_r(NULL, " \t\f\v", &rest))
            PUSH(parser->context->arena, words, word);
    }
    return words;
}

static size_t count_in(const Parser *parser, Strings words, size_t index, const char *what) {
    int64_t count = -1;
    REQUIRE(parser->context, index < words.count, "line %d lacks the number of %s", parser->line,
            what);
    REQUIRE(parser->context, string_to_integer(words.items[index], &count) && count >= 0,
            "line %d has '%s' where the number of %s belongs", parser->line, words.items[index],
            what);
    return (size_t)count;
}

// As in ncnn, a number is a float if it has a point or an exponent. ncnn keeps only the bits of an
// integer, so that is what one means among floats. settings.c decides what is wanted.
static void parse_numbers(const Parser *parser, const char *word, Strings items,
                          SourceAttribute *attribute) {
    Arena *arena = parser->context->arena;
    int64_t *integers = NEW_ARRAY(arena, int64_t, items.count);
    double *reals = NEW_ARRAY(arena, double, items.count);
    size_t float_count = 0, zero_count = 0;
    for (size_t i = 0; i < items.count; i++) {
        const char *item = items.items[i];
        bool is_float = strpbrk(item, ".eE") != NULL;
        REQUIRE(parser->context,
                is_float
                    ? !item[strspn(item, "0123456789+-.eE")] && string_to_real(item, &reals[i])
                    : string_to_integer(item, &integers[i]) && integers[i] == (int32_t)integers[i],
                "line %d: in '%s', '%s' is no number of 32 bits", parser->line, word, item);
        reals[i] = (float)reals[i];
        float_count += is_float;
        zero_count += !is_float && !integers[i];
    }
    REQUIRE(parser->context, !float_count || float_count + zero_count == items.count,
            "line %d: '%s' mixes floats and integers, which ncnn misreads; give each float a point",
            parser->line, word);
    attribute->count = items.count;
    attribute->integers = float_count ? NULL : integers;
    attribute->reals = float_count ? reals : NULL;
    attribute->was_read |= items.count == 1 && zero_count == 1; // what is new is off at 0
}

static SourceAttribute parse_setting(const Parser *parser, const char *word) {
    enum { FIRST_HINT = 30 }; // the shapes of the results, and the options to turn off
    Context *context = parser->context;
    Arena *arena = context->arena;
    const char *sign = strchr(word, '=');
    int64_t key = 0;
    REQUIRE(context,
            sign && sign[1] &&
                string_to_integer(string_format(arena, "%.*s", (int)MINIMUM(sign - word, 32), word),
                                  &key),
            "line %d has '%s' where a setting such as 0=1 belongs; a setting has no spaces, and "
            "the numbers of inputs and outputs must fit the names",
            parser->line, word);
    bool has_length = key <= NCNN_ARRAY_KEYS;
    key = has_length ? NCNN_ARRAY_KEYS - key : key;
    REQUIRE(context, key >= 0 && key < NCNN_KEY_COUNT, "line %d: '%s' has no key from 0 to %d",
            parser->line, word, NCNN_KEY_COUNT - 1);
    SourceAttribute attribute = {string_format(arena, "%d", (int)key),
                                 .was_read = key >= FIRST_HINT};
    const char *value = sign + 1;
    if (*value == '"' || isalpha((uint8_t)*value)) {
        value += *value == '"';
        value = string_format(arena, "%.*s", (int)strcspn(value, "\""), value);
        attribute.kind = SOURCE_STRINGS;
        attribute.count = 1;
        attribute.strings = COPY_ARRAY(arena, const char *, &value, 1);
        return attribute;
    }
    Strings items = string_split(arena, value, ',');
    items.count -= items.count > 1 && !*items.items[items.count - 1]; // a list of one ends so
    if (has_length) {
        REQUIRE(context, count_in(parser, items, 0, "an array's items") == items.count - 1,
                "line %d: '%s' announces %s numbers, but has %zu", parser->line, word,
                items.items[0], items.count - 1);
        items = (Strings){items.items + 1, items.count - 1};
    }
    parse_numbers(parser, word, items, &attribute);
    return attribute;
}

static SourceNode parse_layer(const Parser *parser, Strings words) {
    enum { FIRST_BLOB = 4 };
    Context *context = parser->context;
    REQUIRE(context, !string_starts_with(words.items[0], "pnnx."),
            "this is pnnx's own graph; give the .ncnn.param that it writes beside it");
    REQUIRE(context, words.items[0][0] != '#', "line %d: ncnn has no comments", parser->line);
    size_t inputs = count_in(parser, words, 2, "inputs");
    size_t outputs = count_in(parser, words, 3, "outputs");
    REQUIRE(context, inputs + outputs <= words.count - FIRST_BLOB,
            "line %d names fewer than its %zu inputs and %zu outputs", parser->line, inputs,
            outputs);
    SourceNode node = {words.items[1], words.items[0],
                       .data = COPY_ARRAY(context->arena, int, &parser->line, 1)};
    PUSH_ALL(context->arena, node.inputs, words.items + FIRST_BLOB, inputs);
    PUSH_ALL(context->arena, node.outputs, words.items + FIRST_BLOB + inputs, outputs);
    for (size_t i = FIRST_BLOB + inputs + outputs; i < words.count; i++) {
        SourceAttribute attribute = parse_setting(parser, words.items[i]);
        size_t place = 0; // the last setting of a key counts
        while (place < node.attributes.count &&
               !string_equal(node.attributes.items[place].name, attribute.name))
            place++;
        if (place == node.attributes.count)
            PUSH(context->arena, node.attributes, attribute);
        node.attributes.items[place] = attribute;
    }
    return node;
}

SourceGraph ncnn_parse(Context *context, Bytes file) {
    REQUIRE(context, !ncnn_is_binary(file),
            "this is the binary form of a .param file, which has lost its names; give the text");
    Parser parser = {context,
                     (char *)string_from_bytes(context->arena, text_of_file(context, file))};
    Strings words = next_words(&parser);
    REQUIRE(context, words.count == 1 && string_equal(words.items[0], NCNN_MAGIC),
            "a .param file begins with the line " NCNN_MAGIC);
    words = next_words(&parser);
    size_t announced = count_in(&parser, words, 0, "layers");
    count_in(&parser, words, 1, "blobs");
    int counts_line = parser.line;
    VECTOR(SourceNode) nodes = {0};
    while ((words = next_words(&parser)).count)
        PUSH(context->arena, nodes, parse_layer(&parser, words));
    REQUIRE(context, nodes.count == announced,
            "line %d announces %zu layers, but there are %zu; the file is cut short, or was edited "
            "without mending that number",
            counts_line, announced, nodes.count);
    return (SourceGraph){nodes.items, nodes.count};
}
