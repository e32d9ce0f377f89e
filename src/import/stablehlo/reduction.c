// Reductions. Each brings its function as a region, which is built and then recognised.
#include "import/stablehlo/operators.h"
#include "import/stablehlo/slices.h"

#include "build/batching.h"
#include "build/formula.h"
#include "passes/pattern.h"

#include <math.h>

static const struct {
    Operator op, on_bool;
    double neutral;
} reductions[] = {[REDUCTION_SUM] = {OP_ADD, OP_OR, 0},
                  [REDUCTION_PRODUCT] = {OP_MULTIPLY, OP_AND, 1},
                  [REDUCTION_MAXIMUM] = {OP_MAXIMUM, OP_OR, -INFINITY},
                  [REDUCTION_MINIMUM] = {OP_MINIMUM, OP_AND, INFINITY},
                  [REDUCTION_LOG_SUM_EXP] = {.neutral = -INFINITY}};

static double neutral_of(Element element, Reduction reduction) {
    double real = reductions[reduction].neutral;
    if (element_is_float(element) || isfinite(real))
        return real;
    return (double)(real < 0 ? element_lowest(element) : element_highest(element));
}

bool stablehlo_is_neutral(const Value *initial, Reduction reduction) {
    double real;
    return value_is_uniform(initial, &real) && real == neutral_of(initial->type.element, reduction);
}

Value *stablehlo_neutral(Builder *builder, Element element, Reduction reduction) {
    return build_scalar(builder, element, neutral_of(element, reduction));
}

Value *stablehlo_combined(Builder *builder, Reduction reduction, Value *a, Value *b) {
    if (reduction == REDUCTION_LOG_SUM_EXP)
        return FORMULA(builder, "a b: LogAddExp(a, b)", a, b);
    bool is_bool = a->type.element == ELEMENT_BOOL;
    return BUILD(builder, is_bool ? reductions[reduction].on_bool : reductions[reduction].op, a, b);
}

void stablehlo_require_sound_start(Context *context, const Value *initial, Reduction reduction) {
    bool may_repeat = reduction == REDUCTION_MAXIMUM || reduction == REDUCTION_MINIMUM;
    REQUIRE(context, may_repeat || stablehlo_is_neutral(initial, reduction),
            "its starting value is not the constant %g, and StableHLO leaves open how many times "
            "it counts; start from that, and apply the value to the result",
            reductions[reduction].neutral);
}

// A match that starts with the letters a, b, c... bound to the probe's arguments.
static PatternMatch match_for(const Probe *probe) {
    PatternMatch match = {0};
    for (size_t i = 0; i < probe->arguments.count; i++)
        match.values[i] = probe->arguments.items[i];
    return match;
}

Reduction stablehlo_reduction(Import *import, Value *x) {
    static const struct {
        const char *pattern;
        Reduction reduction;
        bool is_logical;
    } known[] = {
        {"Add(a, b)", REDUCTION_SUM},
        {"Multiply(a, b)", REDUCTION_PRODUCT},
        {"Maximum(a, b)", REDUCTION_MAXIMUM},
        {"Minimum(a, b)", REDUCTION_MINIMUM},
        {"Or(a, b)", REDUCTION_MAXIMUM, true},
        {"And(a, b)", REDUCTION_MINIMUM, true},
        {"Select(NotEqual(d=Subtract(a, b), d), Add(a, b), "
         "Add(Maximum(a, b), Log1p(Exp(Negate(Abs(d))))))",
         REDUCTION_LOG_SUM_EXP},
    };
    Probe probe = stablehlo_probe(import, (Values){&x, 1}, false);
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        PatternMatch match = match_for(&probe);
        if (known[i].is_logical == (x->type.element == ELEMENT_BOOL) &&
            pattern_matches(probe.results.items[0], known[i].pattern, &match))
            return known[i].reduction;
    }
    return REDUCTION_NONE;
}

bool stablehlo_is_iota(Builder *builder, Value *value, int axis) {
    View view = view_behind(builder, value);
    const Node *range = value_made_by(view.base, OP_RANGE);
    Dim count = shape_count(builder->context, value_shape(view.base));
    if (!element_is_integer(value->type.element) || !dim_equal(count, value_dim(value, axis)) ||
        (view.sources[axis] == NO_AXIS && !dim_is(count, 1)))
        return false;
    if (range)
        return pattern_matches(view.base, "Range(0, 1)", &(PatternMatch){0});
    for (int64_t i = 0; view.base->constant && i < dim_value(count); i++)
        if (tensor_integer(view.base->constant, i) != i)
            return false;
    return view.base->constant;
}

// It reduces what lies behind the operand's view, and keeps the axes there.
static Value *build_reduced(Builder *builder, Value *x, Reduction reduction, Axes axes) {
    View view = view_behind(builder, x), result = {.shape = shape_without(&view.shape, axes)};
    Axes behind = 0;
    for (int axis = 0, kept = 0; axis < view.shape.rank; axis++) {
        if (!axes_have(axes, axis))
            result.sources[kept++] = view.sources[axis];
        else if (view.sources[axis] != NO_AXIS)
            behind |= AXIS(view.sources[axis]);
        else if (!dim_is(view.shape.dims[axis], 1))
            return build_reduce(builder, x, reduction, axes, false);
    }
    result.base = build_reduce(builder, view.base, reduction, behind, true);
    return view_value(builder, &result);
}

// JAX's argmax carries the best number (a or c) and its position (b or d). NaN is the best of all,
// and of equal numbers the first.
static Value *as_arg_reduce(Import *import, Values operands, Values initial, Axes axes) {
    static const char *const winners[] = {
        [false] =
            "Select(Or(w=Or(Greater(a, c), NotEqual(a, a)), And(Equal(a, c), Less(b, d))), b, d)",
        [true] =
            "Select(Or(w=Or(Less(a, c), NotEqual(a, a)), And(Equal(a, c), Less(b, d))), b, d)"};
    Builder *builder = import->builder;
    if (operands.count != 2 || axes_count(axes) != 1 ||
        !stablehlo_is_iota(builder, operands.items[1], axes_first(axes)) ||
        !stablehlo_is_neutral(initial.items[1], REDUCTION_SUM))
        return NULL;
    Probe probe = stablehlo_probe(import, operands, false);
    for (int is_least = 0; is_least < 2 && probe.results.count == 2; is_least++) {
        Reduction reduction = is_least ? REDUCTION_MINIMUM : REDUCTION_MAXIMUM;
        PatternMatch match = match_for(&probe);
        if (!pattern_matches(probe.results.items[1], winners[is_least], &match) ||
            !pattern_matches(probe.results.items[0], "Select(w, a, c)", &match) ||
            !stablehlo_is_neutral(initial.items[0], reduction))
            continue;
        Attributes position = {.axis = axes_first(axes),
                               .reduction = reduction,
                               .element = operands.items[1]->type.element};
        return BUNDLE(import->context, build_reduced(builder, operands.items[0], reduction, axes),
                      BUILD_WITH(builder, OP_ARG_REDUCE, &position, operands.items[0]));
    }
    return NULL;
}

// One round, on tensors of [rows, results]: the region combines the first rows with as many others.
static void halve(Import *import, Values tensors) {
    Builder *builder = import->builder;
    Context *context = import->context;
    int64_t rows = value_size(tensors.items[0], 0), half = rows / 2;
    Shape shape = SHAPE(dim_of(half), value_dim(tensors.items[0], 1));
    Batching batching = {{context->arena}};
    Values items = {0};
    for (size_t i = 0; i < 2 * tensors.count; i++) {
        Value *part = build_slice(builder, tensors.items[i % tensors.count], 0,
                                  dim_of(i < tensors.count ? 0 : half), dim_of(half));
        PUSH(context->arena, items, batching_item(builder, &batching, build_vector(builder, part)));
    }
    Values results = stablehlo_build_region(import, 0, builder, items);
    REQUIRE(context, results.count == tensors.count, "its body has the wrong number of results");
    for (size_t i = 0; i < tensors.count; i++) {
        Value *all =
            batching_whole(builder, &batching, results.items[i], shape_count(context, &shape));
        tensors.items[i] =
            CONCAT(builder, 0, build_reshape(builder, all, shape),
                   build_slice(builder, tensors.items[i], 0, dim_of(2 * half), dim_of(rows % 2)));
    }
}

// Any other function. StableHLO leaves the order in which it is applied open.
static Value *reduce_by_halving(Import *import, Values tensors, Values initial, Axes axes) {
    Builder *builder = import->builder;
    Shape shape = shape_without(value_shape(tensors.items[0]), axes);
    for (size_t i = 0; i < tensors.count; i++) {
        Value *x = tensors.items[i];
        REQUIRE(import->context, value_rank(x) == shape.rank + axes_count(axes),
                "its operands differ in rank");
        x = build_transpose(builder, x, permutation_gathering(value_rank(x), axes, 0));
        tensors.items[i] = build_pad_axis(builder, build_flatten(builder, x, axes_count(axes)), 0,
                                          dim_of(1), dim_of(0), initial.items[i]);
    }
    while (value_size(tensors.items[0], 0) > 1)
        halve(import, tensors);
    for (size_t i = 0; i < tensors.count; i++)
        tensors.items[i] = build_reshape(builder, tensors.items[i], shape);
    return value_bundle(import->context, tensors.items, (int)tensors.count);
}

static Value *import_reduce(Import *import) {
    Builder *builder = import->builder;
    int count = MAXIMUM(import->input_count / 2, 1);
    Values operands = stablehlo_operands(import, 0, count);
    Values initial = stablehlo_operands(import, count, count);
    for (int i = 0; i < count; i++) {
        Element element = stablehlo_result_type(import, (size_t)i).element;
        operands.items[i] = build_cast(builder, operands.items[i], element);
        initial.items[i] = build_cast(builder, initial.items[i], element);
    }
    Value *x = operands.items[0];
    AxisList list = stablehlo_axes(import, "dimensions", value_rank(x));
    Axes axes = axis_list_set(&list);
    Reduction reduction = count == 1 ? stablehlo_reduction(import, x) : REDUCTION_NONE;
    if (reduction == REDUCTION_NONE) {
        Value *positions = as_arg_reduce(import, operands, initial, axes);
        return positions ? positions : reduce_by_halving(import, operands, initial, axes);
    }
    stablehlo_require_sound_start(import->context, initial.items[0], reduction);
    x = build_reduced(builder, x, reduction, axes);
    return stablehlo_is_neutral(initial.items[0], reduction)
               ? x
               : stablehlo_combined(builder, reduction, x, initial.items[0]);
}

const ImportRow stablehlo_reduction_imports[] = {{"reduce", import_reduce}, {0}};
