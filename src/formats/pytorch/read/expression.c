// Expressions over sizes, as SymPy spells those of tensors and as Python spells the guards.
#include "formats/pytorch/read/program.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST_NESTING = 64 };

typedef struct {
    Context *context;
    const char *next;
    const Map *symbols, *tensors;
    int depth;
    Dim result;
} Parser;

// Conditions are 1 or 0.
static Dim less(Context *context, Dim a, Dim b) {
    Dim gap = dim_maximum(context, dim_subtract(context, b, a), dim_of(0));
    return dim_minimum(context, gap, dim_of(1));
}

static Dim greater(Context *context, Dim a, Dim b) {
    return less(context, b, a);
}

static Dim at_least(Context *context, Dim a, Dim b) {
    return dim_subtract(context, dim_of(1), less(context, a, b));
}

static Dim at_most(Context *context, Dim a, Dim b) {
    return at_least(context, b, a);
}

static Dim unequal(Context *context, Dim a, Dim b) {
    return dim_maximum(context, less(context, a, b), less(context, b, a));
}

static Dim equal(Context *context, Dim a, Dim b) {
    return dim_subtract(context, dim_of(1), unequal(context, a, b));
}

typedef struct {
    const char *spelling;
    Dim (*apply)(Context *, Dim, Dim);
    int precedence; // of an infix operator
} Operation;

static const Operation infixes[] = {
    {"or", dim_maximum, 1},
    {"and", dim_minimum, 2},
    {"==", equal, 3},
    {"!=", unequal, 3},
    {"<=", at_most, 3},
    {">=", at_least, 3},
    {"<", less, 3},
    {">", greater, 3},
    {"+", dim_add, 4},
    {"-", dim_subtract, 4},
    {"*", dim_multiply, 5},
    {"//", dim_floor_divide, 5},
    {"%", dim_floor_modulo, 5},
    {NULL},
};

// Each folds its arguments from the left, so with one argument it returns that.
static const Operation functions[] = {
    {"Add(", dim_add},
    {"Mul(", dim_multiply},
    {"FloorDiv(", dim_floor_divide},
    {"Mod(", dim_floor_modulo},
    {"PythonMod(", dim_floor_modulo},
    {"Max(", dim_maximum},
    {"Min(", dim_minimum},
    {"max(", dim_maximum},
    {"min(", dim_minimum},
    {"Equality(", equal},
    {"Unequality(", unequal},
    {"LessThan(", at_most},
    {"GreaterThan(", at_least},
    {"StrictLessThan(", less},
    {"StrictGreaterThan(", greater},
    {"Integer(", dim_add},
    {"(", dim_add},
    {NULL},
};

static bool take(Parser *parser, const char *word) {
    parser->next += strspn(parser->next, " ");
    bool is_there = string_starts_with(parser->next, word);
    parser->next += is_there ? strlen(word) : 0;
    return is_there;
}

static void expect(const Parser *parser, bool condition) {
    REQUIRE(parser->context, condition, "an expression over sizes can't be read");
}

// The text before the next `end`, which is passed too.
static const char *take_until(Parser *parser, char end) {
    const char *start = parser->next, *found = strchr(start, end);
    expect(parser, found);
    parser->next = found + 1;
    return string_from_bytes(parser->context->arena,
                             (Bytes){(const uint8_t *)start, (size_t)(found - start)});
}

static int64_t take_integer(Parser *parser) {
    char *end;
    expect(parser, isdigit((unsigned char)*parser->next));
    int64_t integer = strtoll(parser->next, &end, 10);
    parser->next = end;
    return integer;
}

// L['cache'][0].size()[2] is a size of the input cache_0.
static Dim parse_input_size(Parser *parser) {
    Text name = {.arena = parser->context->arena};
    do {
        bool is_key = take(parser, "'");
        text_format(&name, "%s%s", name.size ? "_" : "", take_until(parser, is_key ? '\'' : ']'));
        expect(parser, !is_key || take(parser, "]"));
    } while (take(parser, "["));
    for (size_t i = 0; i < name.size; i++)
        name.data[i] = (char)tolower((unsigned char)name.data[i]);
    const Value *input = parser->tensors ? map_get(parser->tensors, text_string(&name)) : NULL;
    expect(parser, input && take(parser, ".size()["));
    Dim size = value_dim(input, checked_int(parser->context, take_integer(parser)));
    expect(parser, take(parser, "]"));
    return size;
}

static Dim parse_infix(Parser *parser, int weakest);

// The rest of math.trunc(1.5*torch.sym_float(size)), where the factor makes no rounding error.
static Dim parse_scaled_size(Parser *parser) {
    enum { DENOMINATOR = 256, LARGEST_FACTOR = 1024 };
    Context *context = parser->context;
    char *end;
    double factor = strtod(parser->next, &end), numerator = factor * DENOMINATOR;
    parser->next = end;
    expect(parser, factor > 0 && factor < LARGEST_FACTOR && numerator == floor(numerator) &&
                       take(parser, "*torch.sym_float("));
    Dim size = dim_multiply(context, parse_infix(parser, 0), dim_of((int64_t)numerator));
    expect(parser, take(parser, "))"));
    return dim_floor_divide(context, size, dim_of(DENOMINATOR));
}

static Dim parse_operand(Parser *parser) {
    enum { TIGHTEST = 6 };
    Context *context = parser->context;
    if (take(parser, "-"))
        return dim_subtract(context, dim_of(0), parse_infix(parser, TIGHTEST));
    if (take(parser, "L["))
        return parse_input_size(parser);
    if (take(parser, "math.trunc(") || take(parser, "math.floor("))
        return parse_scaled_size(parser);
    if (take(parser, "not "))
        return equal(context, parse_infix(parser, 3), dim_of(0));
    if (take(parser, "Symbol('")) {
        const Dim *symbol = map_get(parser->symbols, take_until(parser, '\''));
        take_until(parser, ')');
        expect(parser, symbol);
        return *symbol;
    }
    for (const Operation *function = functions; function->spelling; function++) {
        if (!take(parser, function->spelling))
            continue;
        Dim result = parse_infix(parser, 0);
        while (take(parser, ","))
            result = function->apply(context, result, parse_infix(parser, 0));
        expect(parser, take(parser, ")"));
        return result;
    }
    return dim_checked(context, take_integer(parser));
}

static Dim parse_infix(Parser *parser, int weakest) {
    expect(parser, ++parser->depth <= DEEPEST_NESTING);
    Dim result = parse_operand(parser);
    for (const Operation *infix = infixes; infix->spelling;) {
        if (infix->precedence < weakest || !take(parser, infix->spelling)) {
            infix++;
            continue;
        }
        result = infix->apply(parser->context, result, parse_infix(parser, infix->precedence + 1));
        infix = infixes;
    }
    parser->depth--;
    return result;
}

static void parse_all(void *argument) {
    Parser *parser = argument;
    parser->result = parse_infix(parser, 0);
    expect(parser, !*parser->next);
}

bool pytorch_evaluate(Context *context, const char *text, const Map *symbols, const Map *tensors,
                      Dim *result) {
    Parser parser = {context, text, symbols, tensors};
    bool is_read = attempt(context, parse_all, &parser);
    *result = parser.result;
    return is_read;
}
