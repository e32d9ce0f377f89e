#include "ops/indices.h"

#include "build/shorthand.h"
#include "ops/lanes.h"

#include <inttypes.h>

int64_t index_checked(const Evaluation *evaluation, int64_t index, int64_t size) {
    int64_t position = index < 0 && evaluation->attributes->wraps ? index + size : index;
    REQUIRE(evaluation->context, position >= 0 && position < size,
            "index %" PRId64 " is out of range for an axis of size %" PRId64, index, size);
    return position;
}

void infer_element_indices(Inference *inference) {
    Context *context = inference->context;
    const Shape *shape = &inference->inputs[0]->shape;
    const Shape *indices = &inference->inputs[1]->shape;
    infer_require_integer(inference, 1, "the indices");
    infer_require_rank(inference, 1, shape->rank, shape->rank, "the indices");
    for (int axis = 0; axis < shape->rank; axis++)
        REQUIRE(context,
                axis == inference->attributes.axis ||
                    dim_range(context, indices->dims[axis]).low <=
                        dim_range(context, shape->dims[axis]).high,
                "indices of shape %s reach past an input of shape %s", shape_text(context, indices),
                shape_text(context, shape));
}

Shape infer_nd_indices(Inference *inference) {
    Context *context = inference->context;
    const Shape *shape = &inference->inputs[0]->shape;
    const Shape *indices = &inference->inputs[1]->shape;
    int batch_dims = inference->attributes.batch_dims;
    infer_require_integer(inference, 1, "the indices");
    infer_require_rank(inference, 1, 1, MAX_RANK, "the indices");
    int64_t depth =
        dim_required(context, indices->dims[indices->rank - 1], "the last size of the indices");
    REQUIRE(context,
            batch_dims >= 0 && batch_dims < indices->rank && depth <= shape->rank - batch_dims,
            "indices of shape %s with %d batch axes don't fit an input of shape %s",
            shape_text(context, indices), batch_dims, shape_text(context, shape));
    Shape result = shape_without(indices, AXIS(indices->rank - 1));
    for (int axis = 0; axis < batch_dims; axis++)
        result.dims[axis] = infer_same(inference, shape->dims[axis], indices->dims[axis],
                                       "the batch sizes of the input and the indices");
    shape_extend(context, &result, shape, batch_dims + (int)depth, shape->rank);
    return result;
}

Blocks blocks_of_elements(Evaluation *evaluation) {
    const Tensor *x = evaluation->inputs[0];
    const Tensor *layout = evaluation->inputs[1];
    const int64_t *indices = evaluation_input(evaluation, 1, ELEMENT_INT64);
    int64_t count = tensor_count(layout);
    int64_t *numbers = evaluation_scratch(evaluation, (size_t)count, sizeof *numbers);
    int64_t place[MAX_RANK] = {0};
    for (int64_t i = 0; i < count; i++) {
        int64_t number = 0;
        for (int axis = 0; axis < x->rank; axis++)
            number = number * x->sizes[axis] +
                     (axis == evaluation->attributes->axis
                          ? index_checked(evaluation, indices[i], x->sizes[axis])
                          : place[axis]);
        numbers[i] = number;
        for (int axis = x->rank - 1; axis >= 0 && ++place[axis] == layout->sizes[axis]; axis--)
            place[axis] = 0;
    }
    return (Blocks){numbers, count, 1};
}

Blocks blocks_of_nd(Evaluation *evaluation) {
    const Tensor *x = evaluation->inputs[0];
    const Tensor *layout = evaluation->inputs[1];
    const int64_t *indices = evaluation_input(evaluation, 1, ELEMENT_INT64);
    int first = evaluation->attributes->batch_dims;
    Lanes batches = lanes_between(layout, first, layout->rank - 1);
    int depth = (int)batches.inner;
    int64_t count = batches.outer * batches.length;
    int64_t *numbers = evaluation_scratch(evaluation, (size_t)count, sizeof *numbers);
    for (int64_t i = 0; i < count; i++) {
        int64_t number = i / batches.length;
        for (int axis = first; axis < first + depth; axis++)
            number =
                number * x->sizes[axis] + index_checked(evaluation, *indices++, x->sizes[axis]);
        numbers[i] = number;
    }
    return (Blocks){numbers, count, lanes_between(x, 0, first + depth).inner};
}

static Value *build_wide_indices(Builder *builder, Value *indices) {
    bool is_narrow = element_holds(ELEMENT_INT32, indices->type.element);
    return build_cast(builder, indices, is_narrow ? ELEMENT_INT32 : ELEMENT_INT64);
}

static Value *build_unwrapped(Builder *builder, Value *indices, Value *sizes) {
    Value *is_negative = build_with_scalar(builder, OP_LESS, indices, 0);
    return BUILD(builder, OP_SELECT, is_negative, BUILD(builder, OP_ADD, indices, sizes), indices);
}

Value *build_plain_indices(Builder *builder, Value *indices, Dim size, bool wraps) {
    indices = build_wide_indices(builder, indices);
    if (!wraps)
        return indices;
    return build_unwrapped(builder, indices, build_size(builder, indices->type.element, size));
}

Value *build_plain_nd_indices(Builder *builder, Value *indices, const Shape *shape, int first,
                              bool wraps) {
    indices = build_wide_indices(builder, indices);
    if (!wraps)
        return indices;
    Shape vector = SHAPE(value_dim(indices, -1));
    Value *sizes = build_sizes(builder, indices->type.element, &vector, shape->dims + first);
    return build_unwrapped(builder, indices, sizes);
}

Value *build_times_size(Builder *builder, Value *positions, Dim factor) {
    if (dim_is(factor, 1))
        return positions;
    return BUILD(builder, OP_MULTIPLY, positions,
                 build_size(builder, positions->type.element, factor));
}

Value *build_flat_element_indices(Builder *builder, const Node *node) {
    const Shape *shape = value_shape(node_input(node, 0));
    int along = node->attributes->axis;
    Value *indices = build_plain_indices(builder, node_input(node, 1), shape->dims[along],
                                         node->attributes->wraps);
    Value *flat = build_times_size(builder, indices,
                                   shape_product(builder->context, shape, along + 1, shape->rank));
    for (int axis = 0; axis < shape->rank; axis++) {
        if (axis == along || dim_is(value_dim(indices, axis), 1))
            continue;
        Value *places = build_iota(builder, indices->type.element, value_dim(indices, axis));
        places = build_times_size(builder, places,
                                  shape_product(builder->context, shape, axis + 1, shape->rank));
        flat = BUILD(builder, OP_ADD, flat, build_along_axis(builder, places, axis, shape->rank));
    }
    return flat;
}

Value *build_gather(Builder *builder, Value *x, Value *indices, int axis) {
    return BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = axis), x, indices);
}
