// Operators that combine or rank the numbers along some axes.
//
// Floats accumulate as doubles and integers as 64 bits that wrap, whatever their element.
#include "build/shorthand.h"
#include "ops/lanes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// How many numbers are widened at a time: few enough to stay in the first cache.
enum { CHUNK = 512 };

static Shape reduced_shape(const Shape *shape, Axes axes, bool keep_dims) {
    if (!keep_dims)
        return shape_without(shape, axes);
    Shape result = *shape;
    for (int axis = 0; axis < result.rank; axis++)
        if (axes_have(axes, axis))
            result.dims[axis] = dim_of(1);
    return result;
}

static bool is_extreme(Reduction reduction) {
    return reduction == REDUCTION_MAXIMUM || reduction == REDUCTION_MINIMUM;
}

// Reduce

static void infer_reduce(Inference *inference) {
    const Type *x = inference->inputs[0];
    const Attributes *attributes = &inference->attributes;
    Reduction reduction = attributes->reduction;
    REQUIRE(inference->context, reduction != REDUCTION_NONE, "the kind of reduction is missing");
    REQUIRE(inference->context, x->element != ELEMENT_BOOL || is_extreme(reduction),
            "bool can only be reduced to its maximum or minimum");
    if (reduction == REDUCTION_L2 || reduction == REDUCTION_LOG_SUM_EXP)
        infer_require_float(inference, 0, "the input");
    infer_output(inference, x->element,
                 reduced_shape(&x->shape, attributes->axes, attributes->keep_dims));
}

typedef union {
    double real;
    uint64_t bits;
} Number;

// Folds numbers[i] into totals[i], or all of them into totals[0] if `to_one`.
#define FOLD(Scalar, member, expression)                                                           \
    if (to_one) {                                                                                  \
        Scalar total = totals[0].member;                                                           \
        for (int64_t i = 0; i < count; i++) {                                                      \
            Scalar x = numbers[i].member;                                                          \
            total = (expression);                                                                  \
        }                                                                                          \
        totals[0].member = total;                                                                  \
    } else {                                                                                       \
        for (int64_t i = 0; i < count; i++) {                                                      \
            Scalar total = totals[i].member;                                                       \
            Scalar x = numbers[i].member;                                                          \
            totals[i].member = (expression);                                                       \
        }                                                                                          \
    }                                                                                              \
    break

static double log_add_exp(double a, double b) {
    if (a == b)
        return a + M_LN2; // also where both are infinite
    return fmax(a, b) + log1p(exp(-fabs(a - b)));
}

static void fold_reals(Reduction reduction, Number *totals, const Number *numbers, int64_t count,
                       bool to_one) {
    switch (reduction) {
    case REDUCTION_PRODUCT:
        FOLD(double, real, total *x);
    case REDUCTION_MAXIMUM:
        FOLD(double, real, x > total || isnan(x) ? x : total);
    case REDUCTION_MINIMUM:
        FOLD(double, real, x < total || isnan(x) ? x : total);
    case REDUCTION_L2:
        FOLD(double, real, total + x * x);
    case REDUCTION_LOG_SUM_EXP:
        FOLD(double, real, log_add_exp(total, x));
    default:
        FOLD(double, real, total + x);
    }
}

// With this bit flipped, an element's numbers compare as unsigned ones.
static uint64_t order_flip(Element element) {
    return element_kind(element) == KIND_SIGNED ? UINT64_C(1) << 63 : 0;
}

static void fold_integers(Reduction reduction, uint64_t flip, Number *totals, const Number *numbers,
                          int64_t count, bool to_one) {
    switch (reduction) {
    case REDUCTION_PRODUCT:
        FOLD(uint64_t, bits, total * x);
    case REDUCTION_MAXIMUM:
        FOLD(uint64_t, bits, (x ^ flip) > (total ^ flip) ? x : total);
    case REDUCTION_MINIMUM:
        FOLD(uint64_t, bits, (x ^ flip) < (total ^ flip) ? x : total);
    default:
        FOLD(uint64_t, bits, total + x);
    }
}

// The element of a Number that holds `element`.
static Element wide_element(Element element) {
    if (element_is_float(element))
        return ELEMENT_FLOAT64;
    return element_kind(element) == KIND_SIGNED ? ELEMENT_INT64 : ELEMENT_UINT64;
}

// What no numbers reduce to.
static Number first_total(Reduction reduction, Element element) {
    bool is_float = element_is_float(element);
    uint64_t highest = element == ELEMENT_UINT64 ? UINT64_MAX : (uint64_t)element_highest(element);
    switch (reduction) {
    case REDUCTION_PRODUCT:
        return is_float ? (Number){.real = 1} : (Number){.bits = 1};
    case REDUCTION_MAXIMUM:
    case REDUCTION_LOG_SUM_EXP:
        return is_float ? (Number){.real = -INFINITY}
                        : (Number){.bits = (uint64_t)element_lowest(element)};
    case REDUCTION_MINIMUM:
        return is_float ? (Number){.real = INFINITY} : (Number){.bits = highest};
    default:
        return (Number){.bits = 0};
    }
}

static Number last_total(Reduction reduction, Element wide, Number total, int64_t length) {
    if (reduction == REDUCTION_L2)
        total.real = sqrt(total.real);
    else if (reduction == REDUCTION_MEAN && wide == ELEMENT_FLOAT64)
        total.real /= (double)length;
    else if (reduction == REDUCTION_MEAN && length > 0)
        total.bits = wide == ELEMENT_INT64 ? (uint64_t)((int64_t)total.bits / length)
                                           : total.bits / (uint64_t)length;
    return total;
}

// Folds `count` adjacent elements of `data`, from `offset` on.
static void fold_run(Reduction reduction, Element element, const char *data, int64_t offset,
                     int64_t count, Number *totals, bool to_one) {
    Number chunk[CHUNK];
    for (int64_t done = 0; done < count; done += CHUNK) {
        int64_t part = MINIMUM(count - done, CHUNK);
        Number *into = to_one ? totals : totals + done;
        element_convert(wide_element(element), chunk, element,
                        data + (size_t)(offset + done) * element_size(element), (size_t)part);
        if (element_is_float(element))
            fold_reals(reduction, into, chunk, part, to_one);
        else
            fold_integers(reduction, order_flip(element), into, chunk, part, to_one);
    }
}

static void evaluate_reduce(Evaluation *evaluation) {
    Reduction reduction = evaluation->attributes->reduction;
    Element element = evaluation_element(evaluation, 0);
    Element wide = wide_element(element);
    Tensor x = evaluation_view(evaluation, 0, element);
    Lanes lanes;
    const char *data = lanes_gather(evaluation, &x, evaluation->attributes->axes, &lanes);
    Number first = first_total(reduction, element);
    Number *totals = evaluation_output(evaluation, 0, wide);
    for (int64_t outer = 0; outer < lanes.outer; outer++, totals += lanes.inner) {
        int64_t offset = outer * lanes.length * lanes.inner;
        for (int64_t i = 0; i < lanes.inner; i++)
            totals[i] = first;
        if (lanes.inner == 1)
            fold_run(reduction, element, data, offset, lanes.length, totals, true);
        else
            for (int64_t step = 0; step < lanes.length; step++)
                fold_run(reduction, element, data, offset + step * lanes.inner, lanes.inner, totals,
                         false);
        for (int64_t i = 0; i < lanes.inner; i++)
            totals[i] = last_total(reduction, wide, totals[i], lanes.length);
    }
}

static Value *simplify_reduce(Builder *builder, const NodeSpec *spec, const Type *results) {
    Value *x = spec->inputs[0];
    if (spec->attributes->axes & ~shape_unit_axes(value_shape(x)) || x->type.quantization ||
        results[0].quantization)
        return NULL;
    if (spec->attributes->reduction == REDUCTION_L2)
        x = BUILD(builder, OP_ABS, x);
    return build_reshape(builder, x, results[0].shape);
}

// peak + log(sum(exp(x - peak))). The peak is kept finite, so that an infinite one gives no NaN.
static Value *build_log_sum_exp(Builder *builder, Value *x, Axes axes) {
    double largest = x->type.element == ELEMENT_FLOAT16   ? 65504
                     : x->type.element == ELEMENT_FLOAT64 ? 1.79e308
                                                          : 3.38e38;
    Value *peak = build_reduce(builder, x, REDUCTION_MAXIMUM, axes, true);
    peak = build_clip(builder, peak, -largest, largest);
    Value *powers = BUILD(builder, OP_EXP, BUILD(builder, OP_SUBTRACT, x, peak));
    Value *sum = build_reduce(builder, powers, REDUCTION_SUM, axes, true);
    return BUILD(builder, OP_ADD, BUILD(builder, OP_LOG, sum), peak);
}

static Value *decompose_reduce(Builder *builder, const Node *node) {
    Value *x = node_input(node, 0);
    Axes axes = node->attributes->axes;
    bool keep_dims = node->attributes->keep_dims;
    Element element = x->type.element;
    if (element == ELEMENT_BOOL) {
        Value *extreme = build_like(builder, node, NULL, build_cast(builder, x, ELEMENT_INT32));
        return build_with_scalar(builder, OP_GREATER, extreme, 0);
    }
    switch (node->attributes->reduction) {
    case REDUCTION_L2: {
        Value *squares = BUILD(builder, OP_MULTIPLY, x, x);
        return BUILD(builder, OP_SQRT,
                     build_reduce(builder, squares, REDUCTION_SUM, axes, keep_dims));
    }
    case REDUCTION_LOG_SUM_EXP:
        return build_reshape(builder, build_log_sum_exp(builder, x, axes),
                             *value_shape(node_output(node)));
    case REDUCTION_MEAN: {
        Shape reduced = shape_without(value_shape(x), axes_range(0, value_rank(x)) & ~axes);
        // A narrow sum would overflow where the mean doesn't.
        Element wide = element_bits(element) >= 32 ? element
                       : element_is_float(element) ? ELEMENT_FLOAT32
                                                   : ELEMENT_INT32;
        Value *count = build_size(builder, ELEMENT_INT64, shape_count(builder->context, &reduced));
        Value *sum =
            build_reduce(builder, build_cast(builder, x, wide), REDUCTION_SUM, axes, keep_dims);
        return build_cast(builder, BUILD(builder, OP_DIVIDE, sum, build_cast(builder, count, wide)),
                          element);
    }
    default:
        if (axes_count(axes) < 2)
            return NULL;
        for (; axes; axes &= axes - 1)
            x = build_reduce(builder, x, node->attributes->reduction, AXIS(axes_first(axes)), true);
        return build_reshape(builder, x, *value_shape(node_output(node)));
    }
}

const OperatorRule reduce_rule = {.infer = infer_reduce,
                                  .evaluate = evaluate_reduce,
                                  .decompose = decompose_reduce,
                                  .simplify = simplify_reduce,
                                  .axes = AXES_OF_FIRST};

// ArgReduce and TopK

// Operand 0 as unsigned keys, of which the better is the larger. NaN is the largest number.
static const uint64_t *ranking_keys(Evaluation *evaluation, bool prefers_small) {
    Element element = evaluation_element(evaluation, 0);
    const Number *numbers = evaluation_input(evaluation, 0, wide_element(element));
    size_t count = (size_t)tensor_count(evaluation->inputs[0]);
    uint64_t *keys = evaluation_scratch(evaluation, count, sizeof *keys);
    uint64_t flip = order_flip(element);
    bool is_float = element_is_float(element);
    for (size_t i = 0; i < count; i++) {
        uint64_t key = numbers[i].bits ^ flip;
        if (is_float) {
            Number number = {.real = numbers[i].real + 0.0}; // minus zero equals zero
            key = number.bits >> 63 ? ~number.bits : number.bits | UINT64_C(1) << 63;
            key = isnan(number.real) ? UINT64_MAX : key;
        }
        keys[i] = prefers_small ? ~key : key;
    }
    return keys;
}

static void infer_position_element(Inference *inference) {
    Element *element = &inference->attributes.element;
    if (*element == ELEMENT_NONE)
        *element = ELEMENT_INT64;
    REQUIRE(inference->context, element_is_integer(*element), "positions can't be %s",
            element_name(*element));
}

static void infer_arg_reduce(Inference *inference) {
    const Type *x = inference->inputs[0];
    const Attributes *attributes = &inference->attributes;
    REQUIRE(inference->context, is_extreme(attributes->reduction),
            "only a maximum or a minimum has a position");
    REQUIRE(inference->context, !dim_is(x->shape.dims[attributes->axis], 0),
            "an empty axis has no maximum or minimum");
    infer_position_element(inference);
    infer_output(inference, attributes->element,
                 reduced_shape(&x->shape, AXIS(attributes->axis), attributes->keep_dims));
}

static void evaluate_arg_reduce(Evaluation *evaluation) {
    const Attributes *attributes = evaluation->attributes;
    Lanes lanes = lanes_between(evaluation->inputs[0], attributes->axis, attributes->axis + 1);
    const uint64_t *keys = ranking_keys(evaluation, attributes->reduction == REDUCTION_MINIMUM);
    int64_t *positions = evaluation_output(evaluation, 0, ELEMENT_INT64);
    for (int64_t outer = 0; outer < lanes.outer; outer++) {
        for (int64_t inner = 0; inner < lanes.inner; inner++) {
            const uint64_t *lane = keys + outer * lanes.length * lanes.inner + inner;
            int64_t best = 0;
            for (int64_t i = 1; i < lanes.length; i++) {
                uint64_t key = lane[i * lanes.inner];
                uint64_t record = lane[best * lanes.inner];
                if (key > record || (key == record && attributes->picks_last))
                    best = i;
            }
            *positions++ = best;
        }
    }
}

static Value *decompose_arg_reduce(Builder *builder, const Node *node) {
    Attributes attributes = *node->attributes;
    Value *x = node_input(node, 0);
    if (x->type.element == ELEMENT_BOOL)
        return build_like(builder, node, NULL, build_cast(builder, x, ELEMENT_INT32));
    if (!attributes.picks_last)
        return NULL;
    attributes.picks_last = false;
    Value *from_end =
        build_like(builder, node, &attributes, build_reverse(builder, x, AXIS(attributes.axis)));
    Dim last = dim_subtract(builder->context, value_dim(x, attributes.axis), dim_of(1));
    return BUILD(builder, OP_SUBTRACT, build_size(builder, attributes.element, last), from_end);
}

const OperatorRule arg_reduce_rule = {.infer = infer_arg_reduce,
                                      .evaluate = evaluate_arg_reduce,
                                      .decompose = decompose_arg_reduce,
                                      .axes = AXES_OF_FIRST};

static void infer_top_k(Inference *inference) {
    Context *context = inference->context;
    const Attributes *attributes = &inference->attributes;
    Shape shape = inference->inputs[0]->shape;
    Dim length = shape.dims[attributes->axis];
    Interval count = dim_range(context, attributes->count);
    REQUIRE(context, count.high >= 0 && count.low <= dim_range(context, length).high,
            "can't take the best %s of %s", dim_text(context, attributes->count),
            dim_text(context, length));
    infer_position_element(inference);
    shape.dims[attributes->axis] = attributes->count;
    infer_output(inference, inference->inputs[0]->element, shape);
    infer_output(inference, attributes->element, shape);
}

typedef struct {
    uint64_t key;
    int64_t position;
} Candidate;

static int compare_candidates(const void *left, const void *right) {
    const Candidate *a = left;
    const Candidate *b = right;
    if (a->key != b->key)
        return a->key > b->key ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

// Leaves the best `count` of a lane first in `best`, which has room for twice as many.
static void select_best(const uint64_t *lane, Lanes lanes, size_t count, Candidate *best) {
    size_t held = 0;
    bool has_cut = false;
    for (int64_t i = 0; i < lanes.length; i++) {
        uint64_t key = lane[i * lanes.inner];
        if (has_cut && key <= best[count - 1].key)
            continue;
        best[held++] = (Candidate){key, i};
        if (held == 2 * count) {
            qsort(best, held, sizeof *best, compare_candidates);
            held = count;
            has_cut = true;
        }
    }
    qsort(best, held, sizeof *best, compare_candidates);
}

static void evaluate_top_k(Evaluation *evaluation) {
    const Attributes *attributes = evaluation->attributes;
    Lanes lanes = lanes_between(evaluation->inputs[0], attributes->axis, attributes->axis + 1);
    int64_t count = dim_value(attributes->count);
    Element element = evaluation_element(evaluation, 0);
    size_t size = element_size(element);
    const char *x = evaluation_input(evaluation, 0, element);
    const uint64_t *keys = ranking_keys(evaluation, attributes->smallest);
    Candidate *best = evaluation_scratch(evaluation, 2 * (size_t)count, sizeof *best);
    char *values = evaluation_output(evaluation, 0, element);
    int64_t *positions = evaluation_output(evaluation, 1, ELEMENT_INT64);
    for (int64_t outer = 0; outer < lanes.outer; outer++) {
        for (int64_t inner = 0; inner < lanes.inner; inner++) {
            int64_t start = outer * lanes.length * lanes.inner + inner;
            select_best(keys + start, lanes, (size_t)count, best);
            for (int64_t i = 0; i < count; i++) {
                size_t to = (size_t)((outer * count + i) * lanes.inner + inner);
                size_t from = (size_t)(start + best[i].position * lanes.inner);
                positions[to] = best[i].position;
                memcpy(values + to * size, x + from * size, size);
            }
        }
    }
}

// Negating a float and complementing an integer both reverse the order and undo themselves.
static Value *decompose_top_k(Builder *builder, const Node *node) {
    Attributes attributes = *node->attributes;
    if (!attributes.smallest)
        return NULL;
    attributes.smallest = false;
    Value *x = node_input(node, 0);
    Operator flip = element_is_float(x->type.element) ? OP_NEGATE : OP_NOT;
    Value *best = build_like(builder, node, &attributes, BUILD(builder, flip, x));
    return BUNDLE(builder->context, BUILD(builder, flip, value_item(best, 0)), value_item(best, 1));
}

const OperatorRule top_k_rule = {.infer = infer_top_k,
                                 .evaluate = evaluate_top_k,
                                 .decompose = decompose_top_k,
                                 .axes = AXES_OF_FIRST};

// CumulativeSum

static void infer_cumulative_sum(Inference *inference) {
    const Type *x = inference->inputs[0];
    REQUIRE(inference->context, x->element != ELEMENT_BOOL, "bool can't be summed");
    infer_output(inference, x->element, x->shape);
}

static void evaluate_cumulative_sum(Evaluation *evaluation) {
    const Attributes *attributes = evaluation->attributes;
    Lanes lanes = lanes_between(evaluation->inputs[0], attributes->axis, attributes->axis + 1);
    Element wide = wide_element(evaluation_element(evaluation, 0));
    const Number *x = evaluation_input(evaluation, 0, wide);
    Number *y = evaluation_output(evaluation, 0, wide);
    for (int64_t outer = 0; outer < lanes.outer; outer++) {
        for (int64_t inner = 0; inner < lanes.inner; inner++) {
            Number total = {.bits = 0};
            for (int64_t i = 0; i < lanes.length; i++) {
                int64_t step = attributes->reverse ? lanes.length - 1 - i : i;
                int64_t at = (outer * lanes.length + step) * lanes.inner + inner;
                Number before = total;
                if (wide == ELEMENT_FLOAT64)
                    total.real += x[at].real;
                else
                    total.bits += x[at].bits;
                y[at] = attributes->exclusive ? before : total;
            }
        }
    }
}

// x moved `distance` places towards the end of `axis`, or back if negative, with zeroes entering.
static Value *build_shifted(Builder *builder, Value *x, int axis, int64_t distance) {
    return build_pad_axis(builder, x, axis, dim_of(distance), dim_of(-distance), NULL);
}

// From the plain sums, for a target that has only those.
static Value *build_from_plain_sums(Builder *builder, const Node *node) {
    const Attributes *attributes = node->attributes;
    int axis = attributes->axis;
    Axes reversed = attributes->reverse ? AXIS(axis) : 0;
    Value *x = build_reverse(builder, node_input(node, 0), reversed);
    Dim length = value_dim(x, axis);
    x = build_pad_axis(builder, x, axis, dim_of(attributes->exclusive), dim_of(0), NULL);
    x = BUILD_WITH(builder, OP_CUMULATIVE_SUM, ATTRIBUTES(.axis = axis), x);
    return build_reverse(builder, build_slice(builder, x, axis, dim_of(0), length), reversed);
}

// Each round doubles how far back the sums reach.
static Value *decompose_cumulative_sum(Builder *builder, const Node *node) {
    const Attributes *attributes = node->attributes;
    Value *sums = node_input(node, 0);
    Dim length = value_dim(sums, attributes->axis);
    if (!dim_is_known(length))
        return attributes->reverse || attributes->exclusive ? build_from_plain_sums(builder, node)
                                                            : NULL;
    int64_t sign = attributes->reverse ? -1 : 1;
    if (attributes->exclusive && dim_value(length) > 0)
        sums = build_shifted(builder, sums, attributes->axis, sign);
    for (int64_t reach = 1; reach < dim_value(length); reach *= 2)
        sums = BUILD(builder, OP_ADD, sums,
                     build_shifted(builder, sums, attributes->axis, sign * reach));
    return sums;
}

const OperatorRule cumulative_sum_rule = {.infer = infer_cumulative_sum,
                                          .evaluate = evaluate_cumulative_sum,
                                          .decompose = decompose_cumulative_sum,
                                          .axes = AXES_OF_FIRST};
