// Operators whose results are views of their operands, or views put side by side.
#include "build/shorthand.h"
#include "ops/rule.h"

#include <inttypes.h>

// `spec` on the operand of the node that makes its operand.
static Value *skip_producer(Builder *builder, const NodeSpec *spec, const Attributes *attributes) {
    return BUILD_WITH(builder, spec->op, attributes, node_input(spec->inputs[0]->producer, 0));
}

// The producer of the operand if it has the same operator and doesn't change the quantization.
static const Node *repeated(const NodeSpec *spec) {
    const Node *earlier = value_made_by(spec->inputs[0], spec->op);
    bool keeps = earlier && quantization_equal(node_input(earlier, 0)->type.quantization,
                                               spec->inputs[0]->type.quantization);
    return keeps ? earlier : NULL;
}

static void infer_reshape(Inference *inference) {
    Context *context = inference->context;
    const Type *x = inference->inputs[0];
    const Shape *shape = &inference->attributes.shape;
    type_check(context, &(Type){x->element, *shape});
    Dim has = shape_count(context, &x->shape), needs = shape_count(context, shape);
    REQUIRE(context, dim_equal(has, needs) || !dim_is_known(has) || !dim_is_known(needs),
            "a tensor of shape %s can't be reshaped to %s", shape_text(context, &x->shape),
            shape_text(context, shape));
    infer_output(inference, x->element, *shape);
}

static void evaluate_reshape(Evaluation *evaluation) {
    Tensor x = evaluation_operand_as_result(evaluation, 0), *result = evaluation->outputs;
    *result = tensor_reshaped(evaluation->context, &x, result->rank, result->sizes);
}

static Value *simplify_reshape(Builder *builder, const NodeSpec *spec, const Type *results) {
    if (shape_equal(value_shape(spec->inputs[0]), &results->shape))
        return spec->inputs[0];
    return repeated(spec) ? skip_producer(builder, spec, spec->attributes) : NULL;
}

const OperatorRule reshape_rule = {.takes_encoded = true,
                                   .infer = infer_reshape,
                                   .evaluate = evaluate_reshape,
                                   .simplify = simplify_reshape};

static void infer_transpose(Inference *inference) {
    const Type *x = inference->inputs[0];
    Permutation permutation = inference->attributes.permutation;
    REQUIRE(inference->context,
            permutation.rank == x->shape.rank && permutation_is_valid(permutation),
            "the permutation doesn't fit a tensor of shape %s",
            shape_text(inference->context, &x->shape));
    infer_output(inference, x->element, shape_permuted(&x->shape, permutation));
}

static void evaluate_transpose(Evaluation *evaluation) {
    Tensor x = evaluation_operand_as_result(evaluation, 0);
    evaluation->outputs[0] = tensor_transposed(&x, evaluation->attributes->permutation);
}

static Value *simplify_transpose(Builder *builder, const NodeSpec *spec, const Type *results) {
    Permutation permutation = spec->attributes->permutation;
    if (permutation_is_identity(permutation))
        return spec->inputs[0];
    const Node *earlier = repeated(spec);
    if (!earlier)
        return NULL;
    permutation = permutation_then(earlier->attributes->permutation, permutation);
    return skip_producer(builder, spec, ATTRIBUTES(.permutation = permutation));
}

const OperatorRule transpose_rule = {.takes_encoded = true,
                                     .infer = infer_transpose,
                                     .evaluate = evaluate_transpose,
                                     .simplify = simplify_transpose};

static void infer_slice(Inference *inference) {
    Context *context = inference->context;
    const Type *x = inference->inputs[0];
    Attributes *slice = &inference->attributes;
    int rank = x->shape.rank;
    REQUIRE(context,
            slice->starts.rank == rank && slice->shape.rank == rank && slice->steps.rank == rank,
            "a slice doesn't have the %d axes of its operand", rank);
    type_check(context, &(Type){x->element, slice->shape});
    for (int i = 0; i < rank; i++) {
        Dim *start = &slice->starts.dims[i], *step = &slice->steps.dims[i];
        Dim size = slice->shape.dims[i], length = x->shape.dims[i];
        REQUIRE(context, dim_required(context, *step, "a slice's step"), "a slice has a step of 0");
        if (dim_is(size, 0) || dim_is(size, 1))
            *step = dim_of(1);
        if (dim_is(size, 0))
            *start = dim_of(0);
        // If it is empty at some size, it may start at -1 there, which formats take for the end.
        if (dim_value(*step) < 0 && !dim_is_known(*start) && dim_range(context, *start).low < 0 &&
            !dim_equal(dim_add(context, *start, dim_of(1)), length))
            *start = dim_maximum(context, *start, dim_of(0));
        if (dim_is(size, 0) || !dim_is_known(*start) || !dim_is_known(size) ||
            !dim_is_known(length))
            continue;
        int64_t first = dim_value(*start);
        int64_t last = checked_add(
            context, first, checked_multiply(context, dim_value(size) - 1, dim_value(*step)));
        REQUIRE(context, MINIMUM(first, last) >= 0 && MAXIMUM(first, last) < dim_value(length),
                "positions %" PRId64 " to %" PRId64 " are outside axis %d of the shape %s", first,
                last, i, shape_text(context, &x->shape));
    }
    infer_output(inference, x->element, slice->shape);
}

static void evaluate_slice(Evaluation *evaluation) {
    const Attributes *slice = evaluation->attributes;
    Tensor x = evaluation_operand_as_result(evaluation, 0);
    for (int i = 0; i < x.rank; i++)
        x = tensor_sliced(&x, i, dim_value(slice->starts.dims[i]), dim_value(slice->shape.dims[i]),
                          dim_value(slice->steps.dims[i]));
    evaluation->outputs[0] = x;
}

static Value *simplify_slice(Builder *builder, const NodeSpec *spec, const Type *results) {
    Context *context = builder->context;
    Attributes slice = *spec->attributes, all = slice_of_all(value_shape(spec->inputs[0]));
    if (shape_equal(&results->shape, &all.shape) && shape_equal(&slice.starts, &all.starts) &&
        shape_equal(&slice.steps, &all.steps))
        return spec->inputs[0];
    const Node *earlier = repeated(spec);
    if (!earlier)
        return NULL;
    for (int i = 0; i < slice.shape.rank; i++) {
        Dim step = earlier->attributes->steps.dims[i];
        slice.starts.dims[i] = dim_add(context, earlier->attributes->starts.dims[i],
                                       dim_multiply(context, slice.starts.dims[i], step));
        slice.steps.dims[i] = dim_multiply(context, slice.steps.dims[i], step);
    }
    return skip_producer(builder, spec, &slice);
}

const OperatorRule slice_rule = {.takes_encoded = true,
                                 .infer = infer_slice,
                                 .evaluate = evaluate_slice,
                                 .simplify = simplify_slice,
                                 .axes = AXES_OF_FIRST};

static void infer_split(Inference *inference) {
    const Type *x = inference->inputs[0];
    DimList sizes = inference->attributes.dims;
    Shape shape = x->shape;
    Dim total = dim_of(0);
    REQUIRE(inference->context, sizes.count > 0, "a split has no parts");
    for (int i = 0; i < sizes.count; i++) {
        total = dim_add(inference->context, total, sizes.items[i]);
        shape.dims[inference->attributes.axis] = sizes.items[i];
        infer_output(inference, x->element, shape);
    }
    infer_same(inference, total, x->shape.dims[inference->attributes.axis],
               "the sum of the parts and the size of the axis");
}

static void evaluate_split(Evaluation *evaluation) {
    Tensor x = evaluation_operand_as_result(evaluation, 0);
    int axis = evaluation->attributes->axis;
    int64_t start = 0;
    for (int i = 0; i < evaluation->output_count; i++) {
        Tensor *part = &evaluation->outputs[i];
        *part = tensor_sliced(&x, axis, start, part->sizes[axis], 1);
        start += part->sizes[axis];
    }
}

static Value *simplify_split(Builder *builder, const NodeSpec *spec, const Type *results) {
    return spec->attributes->dims.count == 1 ? spec->inputs[0] : NULL;
}

static Value *decompose_split(Builder *builder, const Node *node) {
    DimList sizes = node->attributes->dims;
    Value **parts = NEW_ARRAY(builder->context->arena, Value *, sizes.count);
    Dim start = dim_of(0);
    for (int i = 0; i < sizes.count; i++) {
        parts[i] = build_slice(builder, node_input(node, 0), node->attributes->axis, start,
                               sizes.items[i]);
        start = dim_add(builder->context, start, sizes.items[i]);
    }
    return value_bundle(builder->context, parts, sizes.count);
}

const OperatorRule split_rule = {.takes_encoded = true,
                                 .infer = infer_split,
                                 .evaluate = evaluate_split,
                                 .decompose = decompose_split,
                                 .simplify = simplify_split,
                                 .axes = AXES_OF_FIRST};

static void infer_concat(Inference *inference) {
    Shape shape = inference->inputs[0]->shape;
    for (int i = 1; i < inference->input_count; i++) {
        const Shape *part = &inference->inputs[i]->shape;
        infer_require_rank(inference, i, shape.rank, shape.rank, "each part");
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = axis == inference->attributes.axis
                                   ? dim_add(inference->context, shape.dims[axis], part->dims[axis])
                                   : infer_same(inference, shape.dims[axis], part->dims[axis],
                                                "the parts' sizes along another axis");
    }
    infer_output(inference, infer_shared_element(inference, 0, inference->input_count), shape);
}

static void evaluate_concat(Evaluation *evaluation) {
    const Tensor *result = evaluation_stored_output(evaluation, 0);
    int axis = evaluation->attributes->axis;
    int64_t start = 0;
    for (int i = 0; i < evaluation->input_count; i++) {
        Tensor part = evaluation_operand_as_result(evaluation, i);
        Tensor place = tensor_sliced(result, axis, start, part.sizes[axis], 1);
        tensor_assign_shared(evaluation->context, &place, &part);
        start += part.sizes[axis];
    }
}

// Empty parts go.
static Value *simplify_concat(Builder *builder, const NodeSpec *spec, const Type *results) {
    int count = 0;
    for (int i = 0; i < spec->input_count; i++)
        count += !dim_is(value_dim(spec->inputs[i], spec->attributes->axis), 0);
    if (spec->input_count == 1)
        return spec->inputs[0];
    if (count == 0 || count == spec->input_count || results->quantization)
        return NULL;
    Values parts = {0};
    for (int i = 0; i < spec->input_count; i++)
        if (!dim_is(value_dim(spec->inputs[i], spec->attributes->axis), 0))
            PUSH(builder->context->arena, parts, spec->inputs[i]);
    return build_concat(builder, parts.items, count, spec->attributes->axis);
}

const OperatorRule concat_rule = {.infer = infer_concat,
                                  .evaluate = evaluate_concat,
                                  .simplify = simplify_concat,
                                  .axes = AXES_OF_ALL};

static void infer_expand(Inference *inference) {
    Context *context = inference->context;
    const Type *x = inference->inputs[0];
    const Shape *shape = &inference->attributes.shape;
    Shape own = shape_padded(&x->shape, shape->rank);
    bool fits = own.rank == shape->rank;
    for (int i = 0; fits && i < own.rank; i++)
        fits = dim_is(own.dims[i], 1) || dim_equal(own.dims[i], shape->dims[i]) ||
               !dim_is_known(own.dims[i]) || !dim_is_known(shape->dims[i]);
    REQUIRE(context, fits, "a tensor of shape %s can't be expanded to %s",
            shape_text(context, &x->shape), shape_text(context, shape));
    infer_output(inference, x->element, *shape);
}

static void evaluate_expand(Evaluation *evaluation) {
    Tensor x = evaluation_operand_as_result(evaluation, 0), *result = evaluation->outputs;
    *result = tensor_broadcast(&x, result->rank, result->sizes);
}

static Value *simplify_expand(Builder *builder, const NodeSpec *spec, const Type *results) {
    Shape own = shape_padded(value_shape(spec->inputs[0]), results->shape.rank);
    if (shape_equal(&own, &results->shape))
        return build_reshape(builder, spec->inputs[0], own);
    return repeated(spec) ? skip_producer(builder, spec, spec->attributes) : NULL;
}

const OperatorRule expand_rule = {.infer = infer_expand,
                                  .evaluate = evaluate_expand,
                                  .simplify = simplify_expand,
                                  .axes = AXES_OF_ALL};

static void infer_tile(Inference *inference) {
    Context *context = inference->context;
    const Type *x = inference->inputs[0];
    const Shape *shape = &inference->attributes.shape;
    type_check(context, &(Type){x->element, *shape});
    bool fits = x->shape.rank == shape->rank;
    for (int i = 0; fits && i < shape->rank; i++) {
        Dim from = x->shape.dims[i], to = shape->dims[i];
        fits = !dim_is_known(from) || !dim_is_known(to) || dim_is(to, 0) ||
               (!dim_is(from, 0) && dim_value(to) % dim_value(from) == 0);
    }
    REQUIRE(context, fits, "a tensor of shape %s can't be tiled to %s",
            shape_text(context, &x->shape), shape_text(context, shape));
    infer_output(inference, x->element, *shape);
}

static Value *simplify_tile(Builder *builder, const NodeSpec *spec, const Type *results) {
    const Shape *own = value_shape(spec->inputs[0]);
    for (int i = 0; i < own->rank; i++)
        if (!dim_is(own->dims[i], 1) && !dim_equal(own->dims[i], results->shape.dims[i]))
            return NULL;
    return BUILD_WITH(builder, OP_EXPAND, spec->attributes, spec->inputs[0]);
}

// Axis by axis: [before, 1, rest] is expanded to [before, repeats, rest].
static Value *decompose_tile(Builder *builder, const Node *node) {
    Context *context = builder->context;
    Value *x = node_input(node, 0);
    for (int axis = 0; axis < value_rank(x); axis++) {
        Shape shape = *value_shape(x);
        Dim wanted = node->attributes->shape.dims[axis];
        if (dim_equal(shape.dims[axis], wanted))
            continue;
        Shape rows = SHAPE(shape_product(context, &shape, 0, axis), dim_of(1),
                           shape_product(context, &shape, axis, shape.rank));
        x = build_reshape(builder, x, rows);
        rows.dims[1] = dim_floor_divide(context, wanted, shape.dims[axis]);
        shape.dims[axis] = wanted;
        x = build_reshape(builder, BUILD_WITH(builder, OP_EXPAND, ATTRIBUTES(.shape = rows), x),
                          shape);
    }
    return x;
}

const OperatorRule tile_rule = {.infer = infer_tile,
                                .decompose = decompose_tile,
                                .simplify = simplify_tile,
                                .axes = AXES_OF_ALL};
