// Sizes that a converter has frozen into a file, and that --shape can't reach.
//
// A converter that knows the input's sizes works out every size that follows from them, and stores
// the numbers. At other sizes the file still runs, but no longer as the model that it was made
// from. Where an operand has left its declared size and the result has not followed, the file is
// refused.
#include "formats/tflite/read/reader.h"

Axes tflite_changed_axes(const Value *value, const TfliteTensor *tensor) {
    Axes axes = 0;
    for (int axis = 0; axis < value_rank(value) && value_rank(value) == tensor->type.shape.rank;
         axis++)
        if (!dim_equal(value_dim(value, axis), tensor->type.shape.dims[axis]))
            axes |= AXIS(axis);
    return axes & ~tensor->free_axes;
}

static bool has_constant_operands(const Import *import) {
    for (int i = 1; i < import->input_count; i++)
        if (import->inputs[i] && !import->inputs[i]->constant)
            return false;
    return true;
}

// An axis of which a slice takes the same part as before, although that was most of it or its end.
static bool slice_is_frozen(const Import *import, const Value *result, Axes changed) {
    const TfliteOperator *operation = tflite_operation(import);
    const Shape *declared = &operation->inputs.items[0]->type.shape;
    Axes unmoved = changed & ~tflite_changed_axes(result, operation->outputs.items[0]);
    for (int axis = 0; axis < declared->rank && value_rank(result) == declared->rank; axis++) {
        if (!axes_have(unmoved, axis) || !dim_is_known(value_dim(result, axis)) ||
            axis >= tensor_count(import->inputs[1]->constant))
            continue;
        int64_t first = tensor_integer(import->inputs[1]->constant, axis);
        if (first > 0 || (first == 0 && value_size(result, axis) > 1))
            return true;
    }
    return false;
}

static bool is_frozen(const Import *import, const Value *result, Axes changed) {
    const TfliteOperator *operation = tflite_operation(import);
    const Shape *from = &operation->inputs.items[0]->type.shape;
    const Shape *to = &operation->outputs.items[0]->type.shape;
    switch (operation->builtin) {
    case BUILTIN_RESIZE_BILINEAR:
    case BUILTIN_RESIZE_NEAREST_NEIGHBOR:
        return changed & (AXIS(1) | AXIS(2));
    case BUILTIN_AVERAGE_POOL_2D:
    case BUILTIN_MAX_POOL_2D: // a global pool has the whole image as its window
        return (axes_have(changed, 1) && dim_is(from->dims[1], operation->options.filter_height)) ||
               (axes_have(changed, 2) && dim_is(from->dims[2], operation->options.filter_width));
    case BUILTIN_SLICE:
    case BUILTIN_STRIDED_SLICE:
        return slice_is_frozen(import, result, changed);
    case BUILTIN_RESHAPE:
    case BUILTIN_FULLY_CONNECTED: // what an image has gained would be taken for a larger batch
        return !axes_have(changed, 0) && to->rank && dim_equal(from->dims[0], to->dims[0]) &&
               value_rank(result) &&
               !dim_equal(value_dim(result, 0), value_dim(import->inputs[0], 0));
    default:
        return false;
    }
}

void tflite_refuse_frozen_sizes(const Import *import, const Value *result) {
    const Value *x = import->input_count ? import->inputs[0] : NULL;
    if (!x || !result || x->handle || result->handle || !has_constant_operands(import))
        return;
    const TfliteTensor *declared = tflite_operation(import)->inputs.items[0];
    Axes changed = tflite_changed_axes(x, declared);
    REQUIRE(import->context, !changed || !is_frozen(import, result, changed),
            "the file fixes its sizes for an operand of %s, so it can't take one of %s. Export the "
            "model again at the sizes that you need, or with free ones",
            shape_text(import->context, &declared->type.shape),
            shape_text(import->context, value_shape(x)));
}
