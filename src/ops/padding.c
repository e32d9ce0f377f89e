#include "ops/padding.h"

#include "build/shorthand.h"
#include "ops/rule.h"

static void infer_pad(Inference *inference) {
    Context *context = inference->context;
    const Attributes *pad = &inference->attributes;
    Shape shape = inference->inputs[0]->shape;
    REQUIRE(context, pad->before.rank == shape.rank && pad->after.rank == shape.rank,
            "the padding doesn't have the %d axes of its operand", shape.rank);
    const Type *fill = inference->inputs[1];
    REQUIRE(context, !fill || dim_is(shape_count(context, &fill->shape), 1),
            "the value to pad with must be a single number");
    for (int i = 0; i < shape.rank; i++) {
        Dim before = pad->before.dims[i], after = pad->after.dims[i];
        REQUIRE(context,
                dim_range(context, before).high >= 0 && dim_range(context, after).high >= 0,
                "a padding is negative");
        Dim added = dim_add(context, before, after);
        REQUIRE(context,
                pad->pad_mode == PAD_CONSTANT || dim_is(added, 0) || !dim_is(shape.dims[i], 0),
                "an empty axis can only be padded with a constant");
        shape.dims[i] = dim_add(context, shape.dims[i], added);
    }
    infer_output(inference, infer_shared_element(inference, 0, 2), shape);
}

// The position in an axis of `length` that gives the element at `position`, which may lie outside.
static int64_t source_position(PadMode mode, int64_t position, int64_t length) {
    if (mode == PAD_EDGE || length == 1)
        return MAXIMUM(MINIMUM(position, length - 1), 0);
    int64_t period = mode == PAD_WRAP ? length : 2 * length - (mode == PAD_REFLECT ? 2 : 0);
    position = (position % period + period) % period;
    return position < length ? position : period - position - (mode == PAD_SYMMETRIC);
}

static void fill_with_constant(Evaluation *evaluation, const Tensor *result) {
    int64_t stored = 0;
    Tensor fill = {.element = result->element, .data = &stored};
    const Quantization *quantization = evaluation->output_types->quantization;
    if (evaluation->inputs[1]) {
        fill = evaluation_operand_as_result(evaluation, 1);
        fill.rank = 0;
    } else if (quantization) {
        element_convert(result->element, &stored, ELEMENT_INT32, quantization->zero_points, 1);
    }
    fill = tensor_broadcast(&fill, result->rank, result->sizes);
    tensor_assign_shared(evaluation->context, result, &fill);
}

static void evaluate_pad(Evaluation *evaluation) {
    const Attributes *pad = evaluation->attributes;
    const Tensor *result = evaluation_stored_output(evaluation, 0);
    Tensor x = evaluation_operand_as_result(evaluation, 0), inside = *result;
    fill_with_constant(evaluation, result);
    for (int i = 0; i < x.rank; i++)
        inside = tensor_sliced(&inside, i, dim_value(pad->before.dims[i]), x.sizes[i], 1);
    tensor_assign_shared(evaluation->context, &inside, &x);
    for (int axis = 0; axis < x.rank && pad->pad_mode != PAD_CONSTANT; axis++) {
        int64_t before = dim_value(pad->before.dims[axis]);
        for (int64_t i = 0; i < result->sizes[axis]; i++) {
            int64_t from = before + source_position(pad->pad_mode, i - before, x.sizes[axis]);
            if (from == i)
                continue;
            Tensor target = tensor_sliced(result, axis, i, 1, 1);
            Tensor source = tensor_sliced(result, axis, from, 1, 1);
            tensor_assign(&target, &source);
        }
    }
}

static Value *simplify_pad(Builder *builder, const NodeSpec *spec, const Type *results) {
    Value *x = spec->inputs[0], *fill = spec->inputs[1];
    if (shape_equal(value_shape(x), &results->shape))
        return x;
    double real;
    bool is_needless = fill && (spec->attributes->pad_mode != PAD_CONSTANT ||
                                (value_is_uniform(fill, &real) && real == 0));
    if (!is_needless && (!fill || !value_rank(fill)))
        return NULL;
    return BUILD_WITH(builder, OP_PAD, spec->attributes, x,
                      is_needless ? NULL : build_reshape(builder, fill, (Shape){0}));
}

// What a Pad puts on one side of one axis. The amount must not exceed what the axis has.
static Value *build_margin(Builder *builder, const Node *node, Value *x, int axis, Dim amount,
                           bool is_before) {
    Context *context = builder->context;
    PadMode mode = node->attributes->pad_mode;
    Dim length = value_dim(x, axis), one = dim_of(1);
    Shape shape = *value_shape(x);
    shape.dims[axis] = amount;
    if (mode == PAD_CONSTANT || mode == PAD_EDGE) {
        Value *fill = node_input(node, 1);
        if (mode == PAD_EDGE)
            fill = build_slice(builder, x, axis,
                               is_before ? dim_of(0) : dim_subtract(context, length, one), one);
        return BUILD_WITH(builder, OP_EXPAND, ATTRIBUTES(.shape = shape),
                          fill ? fill : build_scalar_like(builder, x, 0));
    }
    Dim skipped = dim_of(mode == PAD_REFLECT);
    Dim from_end = dim_subtract(context, length, dim_add(context, amount, skipped));
    Value *part =
        build_slice(builder, x, axis, is_before == (mode == PAD_WRAP) ? from_end : skipped, amount);
    return mode == PAD_WRAP ? part : build_reverse(builder, part, AXIS(axis));
}

// Looks up what source_position gives, so the amounts may go around the axis any number of times.
static Value *build_padded_by_gather(Builder *builder, const Node *node, Value *x, int axis) {
    Context *context = builder->context;
    PadMode mode = node->attributes->pad_mode;
    Dim period = value_dim(x, axis);
    if (mode != PAD_WRAP)
        period = dim_subtract(context, dim_add(context, period, period),
                              dim_of(mode == PAD_REFLECT ? 2 : 0));
    period = dim_maximum(context, period, dim_of(1));
    Value *positions =
        BUILD(builder, OP_SUBTRACT,
              build_iota(builder, ELEMENT_INT32, value_dim(node_output(node), axis)),
              build_size(builder, ELEMENT_INT32, node->attributes->before.dims[axis]));
    positions =
        BUILD(builder, OP_FLOOR_MODULO, positions, build_size(builder, ELEMENT_INT32, period));
    if (mode != PAD_WRAP) {
        Dim turn = dim_subtract(context, period, dim_of(mode == PAD_SYMMETRIC));
        Value *back =
            BUILD(builder, OP_SUBTRACT, build_size(builder, ELEMENT_INT32, turn), positions);
        positions = BUILD(builder, OP_MINIMUM, positions, back);
    }
    return BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = axis), x, positions);
}

static bool margin_fits(Context *context, PadMode mode, Dim amount, Dim length) {
    return mode == PAD_CONSTANT || mode == PAD_EDGE || dim_is(amount, 0) ||
           dim_at_most(context, dim_add(context, amount, dim_of(mode == PAD_REFLECT)), length);
}

bool pad_may_go_around(const Node *node) {
    const Attributes *pad = node->attributes;
    const Value *x = node_input(node, 0);
    Context *context = x->graph->context;
    for (int axis = 0; axis < value_rank(x); axis++) {
        Dim amount = dim_maximum(context, pad->before.dims[axis], pad->after.dims[axis]);
        if (!margin_fits(context, pad->pad_mode, amount, value_dim(x, axis)) &&
            (dim_is_known(value_dim(x, axis)) || dim_range(context, amount).high == INT64_MAX))
            return true;
    }
    return false;
}

static Value *decompose_pad(Builder *builder, const Node *node) {
    Context *context = builder->context;
    const Attributes *pad = node->attributes;
    Value *x = node_input(node, 0);
    for (int axis = 0; axis < value_rank(x); axis++) {
        Dim before = pad->before.dims[axis], after = pad->after.dims[axis];
        if (!margin_fits(context, pad->pad_mode, before, value_dim(x, axis)) ||
            !margin_fits(context, pad->pad_mode, after, value_dim(x, axis))) {
            x = build_padded_by_gather(builder, node, x, axis);
            continue;
        }
        Value *parts[3];
        int count = 0;
        if (!dim_is(before, 0))
            parts[count++] = build_margin(builder, node, x, axis, before, true);
        parts[count++] = x;
        if (!dim_is(after, 0))
            parts[count++] = build_margin(builder, node, x, axis, after, false);
        x = build_concat(builder, parts, count, axis);
    }
    return x;
}

const OperatorRule pad_rule = {.infer = infer_pad,
                               .evaluate = evaluate_pad,
                               .decompose = decompose_pad,
                               .simplify = simplify_pad,
                               .axes = AXES_OF_FIRST};
