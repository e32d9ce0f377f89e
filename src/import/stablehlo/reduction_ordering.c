// Sorting. The comparator must order by one operand, or by several as a dictionary does.
#include "import/stablehlo/operators.h"

#include "passes/pattern.h"

#include <math.h>

enum { MOST_KEYS = 16 };

typedef struct {
    int operand;
    bool is_falling;
} Key;

// The argument behind JAX's steps that make all zeroes equal, and all NaNs. Bools come as integers.
static const Value *argument_behind(Value *key) {
    PatternMatch match = {0};
    bool is_canonical =
        pattern_matches(key, "Select(NotEqual(x, x), #n, Select(Equal(x, 0), 0, x))", &match) &&
        isnan(NUMBER(match, 'n'));
    if (is_canonical)
        return BOUND(match, 'x');
    const Node *cast = value_made_by(key, OP_CAST);
    return cast && node_input(cast, 0)->type.element == ELEMENT_BOOL ? node_input(cast, 0) : key;
}

// The operand whose two arguments are the match's a and b, or -1.
static int operand_compared(const Probe *probe, PatternMatch match, char a, char b) {
    for (size_t i = 0; i < probe->arguments.count; i += 2)
        if (argument_behind(BOUND(match, a)) == probe->arguments.items[i] &&
            argument_behind(BOUND(match, b)) == probe->arguments.items[i + 1])
            return (int)(i / 2);
    return -1;
}

// The keys, the most important first; none if the comparator is not understood.
static int find_keys(const Probe *probe, Key keys[MOST_KEYS]) {
    Value *rest = probe->results.items[0];
    for (int count = 0; count < MOST_KEYS;) {
        PatternMatch match = {0};
        bool has_more = pattern_matches(
            rest, "Or(o=(Less(a, b) | Greater(a, b)), And(Equal(c, d), r))", &match);
        if (!has_more && !pattern_matches(rest, "o=(Less(a, b) | Greater(a, b))", &match))
            return 0;
        int operand = operand_compared(probe, match, 'a', 'b');
        if (operand < 0 || (has_more && operand != operand_compared(probe, match, 'c', 'd')))
            return 0;
        keys[count++] = (Key){operand, value_made_by(BOUND(match, 'o'), OP_GREATER)};
        if (!has_more)
            return count;
        rest = BOUND(match, 'r');
    }
    return 0;
}

// `order` may be NULL.
static Value *reordered(Builder *builder, Value *x, Value *order, int axis) {
    if (order && stablehlo_is_iota(builder, x, axis))
        return build_cast(builder, order, x->type.element);
    return order ? BUILD_WITH(builder, OP_GATHER_ELEMENTS, ATTRIBUTES(.axis = axis), x, order) : x;
}

// TopK keeps equal numbers in their order, so it sorts by each key from the last to the first.
static Value *import_sort(Import *import) {
    Builder *builder = import->builder;
    Program *program = import->reader;
    Values operands = stablehlo_operands(import, 0, MAXIMUM(import->input_count, 1));
    int axis = stablehlo_axis(import, "dimension", value_rank(operands.items[0]));
    FOR_EACH (const Value *, operand, operands)
        REQUIRE(import->context,
                shape_may_equal(value_shape(operand), value_shape(*operands.items)),
                "its operands differ in shape");
    program->is_sorting = true;
    Probe probe = stablehlo_probe(import, operands, true);
    program->is_sorting = false;
    Key keys[MOST_KEYS];
    int count = find_keys(&probe, keys);
    if (!count)
        fail_at_limit(import->context, "nnferry sorts only by comparing the operands with < or >");
    Value *order = NULL, *sorted = NULL;
    while (count-- > 0) {
        Value *key = reordered(builder, operands.items[keys[count].operand], order, axis);
        Element element = key->type.element;
        Attributes all = {.axis = axis,
                          .count = value_dim(key, axis),
                          .smallest = !keys[count].is_falling,
                          .element = ELEMENT_INT32};
        Value *both =
            BUILD_WITH(builder, OP_TOP_K, &all,
                       element == ELEMENT_BOOL ? build_cast(builder, key, ELEMENT_INT32) : key);
        sorted = build_cast(builder, value_item(both, 0), element);
        order = order ? reordered(builder, order, value_item(both, 1), axis) : value_item(both, 1);
    }
    for (size_t i = 0; i < operands.count; i++)
        operands.items[i] =
            (int)i == keys[0].operand ? sorted : reordered(builder, operands.items[i], order, axis);
    return value_bundle(import->context, operands.items, (int)operands.count);
}

static Value *import_top_k(Import *import) {
    Value *x = import_input(import, 0);
    import_ignore(import, "is_stable");
    Attributes top = {.axis = axis_checked(import->context, -1, value_rank(x)),
                      .count = stablehlo_sizes(import, "k", 1, 1, 0).items[0],
                      .smallest = !import_flag(import, "largest", true),
                      .element = ELEMENT_INT32};
    return BUILD_WITH(import->builder, OP_TOP_K, &top, x);
}

const ImportRow stablehlo_reduction_ordering_imports[] = {
    {"sort", import_sort},
    {"@chlo.top_k", import_top_k},
    {"@mhlo.topk", import_top_k},
    {"@stablehlo.dynamic_top_k", import_top_k},
    {0},
};
