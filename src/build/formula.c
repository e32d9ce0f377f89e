// A recursive-descent parser that builds nodes as it reads.
#include "build/formula.h"

#include "build/shorthand.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

typedef struct {
    FormulaScope scope;
    Builder *builder;
    Arena *arena;
    const char *rest;
    Map values; // by name
} Parser;

static bool take(Parser *parser, const char *sign) {
    parser->rest += strspn(parser->rest, " ");
    bool is_there = string_starts_with(parser->rest, sign);
    parser->rest += is_there ? strlen(sign) : 0;
    return is_there;
}

static void expect(Parser *parser, const char *sign) {
    REQUIRE(parser->builder->context, take(parser, sign), "a formula lacks '%s' before '%s'", sign,
            parser->rest);
}

// The next run of these letters, which may be empty.
static const char *take_word(Parser *parser, const char *letters) {
    take(parser, "");
    Bytes word = {(const uint8_t *)parser->rest, strspn(parser->rest, letters)};
    parser->rest += word.size;
    return string_from_bytes(parser->arena, word);
}

static Value *number(const Parser *parser, double real) {
    return build_scalar(parser->builder, parser->scope.element, real);
}

static Value *find(Parser *parser, const char *name) {
    static const char *const names[] = {"pi", "inf", "nan", NULL};
    static const double constants[] = {M_PI, INFINITY, NAN};
    if (string_index(names, name) >= 0)
        return number(parser, constants[string_index(names, name)]);
    if (!map_get(&parser->values, name) && parser->scope.find)
        map_put(&parser->values, name, parser->scope.find(parser->scope.user, name));
    return map_get(&parser->values, name);
}

static Value *parse_choice(Parser *parser);

static Values parse_list(Parser *parser) {
    Values values = {0};
    do {
        Value *value = parse_choice(parser);
        PUSH(parser->arena, values, value);
    } while (take(parser, ","));
    return values;
}

static Value *build_call(const Parser *parser, const char *name, Values arguments) {
    Builder *builder = parser->builder;
    Value *x = arguments.items[0];
    if (string_equal(name, "Number"))
        return build_cast(builder, x, parser->scope.element);
    if (string_equal(name, "Sum"))
        return value_rank(x)
                   ? build_reduce(builder, x, REDUCTION_SUM, AXIS(value_rank(x) - 1), false)
                   : x;
    if (string_equal(name, "Polynomial")) {
        Value *sum = arguments.items[arguments.count - 1];
        for (size_t i = arguments.count - 1; i-- > 1;)
            sum = build_affine(builder, x, sum, arguments.items[i]);
        return sum;
    }
    if (formula_of_function(name))
        return build_formula(builder, formula_of_function(name), arguments.items);
    REQUIRE(builder->context, operator_named(name) != OP_COUNT, "there is no function %s", name);
    return build_node(builder,
                      &(NodeSpec){operator_named(name), arguments.items, (int)arguments.count});
}

// A number may have a negative exponent, as in 1e-7.
static Value *parse_number(Parser *parser) {
    const char *digits = take_word(parser, "0123456789.");
    if (take(parser, "e-"))
        digits = string_format(parser->arena, "%se-%s", digits, take_word(parser, "0123456789"));
    double real = NAN;
    string_to_real(digits, &real);
    return number(parser, real);
}

static Value *parse_atom(Parser *parser) {
    Value *value = NULL;
    if (take(parser, "(")) {
        value = parse_choice(parser);
    } else if (isdigit((unsigned char)*parser->rest)) {
        return parse_number(parser);
    } else {
        const char *name = take_word(parser, NAME_LETTERS);
        if (!take(parser, "(")) {
            REQUIRE(parser->builder->context, find(parser, name), "it lacks its '%s'", name);
            return find(parser, name);
        }
        value = build_call(parser, name, parse_list(parser));
    }
    expect(parser, ")");
    return value;
}

static Value *parse_factor(Parser *parser) {
    Builder *builder = parser->builder;
    if (take(parser, "-"))
        return BUILD(builder, OP_NEGATE, parse_factor(parser));
    if (take(parser, "!"))
        return BUILD(builder, OP_NOT, parse_factor(parser));
    Value *base = parse_atom(parser);
    if (!take(parser, "^"))
        return base;
    Value *exponent = parse_factor(parser);
    double real = 0;
    bool is_square = !value_rank(exponent) && value_is_uniform(exponent, &real) && real == 2;
    return is_square ? BUILD(builder, OP_MULTIPLY, base, base)
                     : BUILD(builder, OP_POWER, base, exponent);
}

// Takes the operators that bind at least as tightly as `lowest`.
static Value *parse_infix(Parser *parser, int lowest) {
    static const struct {
        const char *sign;
        Operator op;
        int binding;
    } infixes[] = {{"|", OP_OR, 0},         {"&", OP_AND, 1},         {"==", OP_EQUAL, 2},
                   {"!=", OP_NOT_EQUAL, 2}, {"<=", OP_LESS_EQUAL, 2}, {">=", OP_GREATER_EQUAL, 2},
                   {"<", OP_LESS, 2},       {">", OP_GREATER, 2},     {"+", OP_ADD, 3},
                   {"-", OP_SUBTRACT, 3},   {"*", OP_MULTIPLY, 4},    {"/", OP_DIVIDE, 4}};
    Value *left = parse_factor(parser);
    for (size_t i = 0; i < COUNT_OF(infixes);) {
        if (infixes[i].binding < lowest || !take(parser, infixes[i].sign)) {
            i++;
            continue;
        }
        Value *right = parse_infix(parser, infixes[i].binding + 1);
        left = BUILD(parser->builder, infixes[i].op, left, right);
        i = 0;
    }
    return left;
}

// A condition that is one known number, as a flag is, just picks.
static Value *parse_choice(Parser *parser) {
    Value *condition = parse_infix(parser, 0);
    if (!take(parser, "?"))
        return condition;
    Value *yes = parse_choice(parser);
    expect(parser, ":");
    Value *no = parse_choice(parser);
    double real = 0;
    if (!value_rank(condition) && value_is_uniform(condition, &real))
        return real != 0 ? yes : no;
    return BUILD(parser->builder, OP_SELECT, build_cast(parser->builder, condition, ELEMENT_BOOL),
                 yes, no);
}

// Reads the rest of the formula, and ends the parser.
static Value *parse_body(Parser *parser) {
    while (strchr(parser->rest, ';')) {
        const char *name = take_word(parser, NAME_LETTERS);
        bool is_default = take(parser, "?");
        expect(parser, "=");
        Value *value = parse_choice(parser);
        expect(parser, ";");
        if (!is_default || !find(parser, name))
            map_put(&parser->values, name, value);
    }
    Values results = parse_list(parser);
    Context *context = parser->builder->context;
    REQUIRE(context, !*parser->rest, "a formula goes on with '%s'", parser->rest);
    Value *bundle = value_bundle(context, results.items, (int)results.count);
    arena_destroy(parser->arena);
    return bundle;
}

static Parser parser_for(const FormulaScope *scope, const char *formula) {
    Arena *arena = arena_create(scope->builder->context);
    return (Parser){*scope, scope->builder, arena, formula, {arena}};
}

Value *build_formula_in(const FormulaScope *scope, const char *formula) {
    Parser parser = parser_for(scope, formula);
    return parse_body(&parser);
}

Value *build_formula(Builder *builder, const char *formula, Value *const *operands) {
    Parser parser =
        parser_for(&(FormulaScope){builder, type_real_element(&operands[0]->type)}, formula);
    while (!take(&parser, ":"))
        map_put(&parser.values, take_word(&parser, NAME_LETTERS), *operands++);
    return parse_body(&parser);
}
