// Getting a value as a blob of the shape that a layer needs.
#include "formats/ncnn/write/writer.h"

Shape ncnn_natural_shape(const Shape *shape) {
    bool has_batch = shape->rank > 1 && dim_is(shape->dims[0], 1);
    return ncnn_framed((Frame){shape->rank, has_batch}, shape);
}

Shape ncnn_around(Context *context, const Shape *shape, int axis) {
    return SHAPE(shape_product(context, shape, 0, axis), shape->dims[axis],
                 shape_product(context, shape, axis + 1, shape->rank));
}

// Where the blob of `shape` that has the numbers of `owner` is remembered.
static void **view_slot(Writer *writer, const void *owner, const Shape *shape) {
    int64_t key[NCNN_MOST_AXES + 2] = {(int64_t)(intptr_t)owner, shape->rank};
    REQUIRE(writer->context, shape->rank <= NCNN_MOST_AXES,
            "ncnn's tensors have at most four axes beside a batch of 1, but this one is %s",
            shape_text(writer->context, shape));
    for (int axis = 0; axis < shape->rank; axis++)
        key[axis + 2] = shape->dims[axis].code;
    return map_slot(&((NcnnFile *)writer->file)->views, KEY_OF(key));
}

// ncnn infers one free size. More take an expression, which lists the width first.
static void set_new_shape(Writer *writer, Shape shape) {
    Dim reversed[NCNN_MOST_AXES];
    int free_count = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        reversed[shape.rank - 1 - axis] = shape.dims[axis];
        free_count += !dim_is_known(shape.dims[axis]);
        shape.dims[axis] = dim_is_known(shape.dims[axis]) ? shape.dims[axis] : dim_of(-1);
    }
    if (free_count > 1)
        ncnn_set_expression(writer, 6, reversed, shape.rank);
    else
        ncnn_set_sizes(writer, &shape);
}

Blob *ncnn_reshaped(Writer *writer, Blob *x, Shape shape) {
    if (shape_equal(&x->origin->shape, &shape))
        return x->origin;
    void **slot = view_slot(writer, x->origin, &shape);
    if (!*slot) {
        Blob *view = ADD_LAYER(writer, "Reshape", shape, x->origin);
        set_new_shape(writer, shape);
        view->origin = x->origin;
        *slot = view;
    }
    return *slot;
}

Blob *ncnn_blob(Writer *writer, const Value *value, Shape shape) {
    const Tensor *constant = ncnn_constant(value);
    if (!constant)
        return ncnn_reshaped(writer, export_handle(writer, value), shape);
    void **slot = view_slot(writer, value, &shape);
    if (!*slot) {
        *slot = ncnn_add(writer, "MemoryData", shape, NULL, 0);
        ncnn_set_sizes(writer, &shape);
        bool is_half = constant->element == ELEMENT_FLOAT16;
        if (is_half)
            ncnn_set(writer, 21, 0); // the weights have a tag
        (is_half ? ncnn_add_weights : ncnn_add_floats)(writer, constant);
    }
    return *slot;
}

Blob *ncnn_operand(Writer *writer, int index, Shape shape) {
    return ncnn_blob(writer, node_input(writer->node, index), shape);
}

Blob *ncnn_framed_operand(Writer *writer, Frame frame, int index) {
    const Value *value = node_input(writer->node, index);
    return ncnn_blob(writer, value, ncnn_framed(frame, value_shape(value)));
}

Blob *ncnn_any_operand(Writer *writer, int index) {
    const Value *value = node_input(writer->node, index);
    if (!ncnn_constant(value))
        return export_handle(writer, value);
    Shape shape = ncnn_natural_shape(value_shape(value));
    return ncnn_blob(writer, value,
                     shape.rank > NCNN_MOST_AXES ? SHAPE(shape_count(writer->context, &shape))
                                                 : shape);
}

Blob *ncnn_rows_operand(Writer *writer, int index, Dim width) {
    Blob *x = ncnn_any_operand(writer, index);
    if (dim_equal(x->shape.dims[x->shape.rank - 1], width))
        return x;
    Dim count = shape_count(writer->context, &x->shape);
    return ncnn_reshaped(writer, x, SHAPE(dim_floor_divide(writer->context, count, width), width));
}

void ncnn_define(Writer *writer, const Value *value, Blob *blob) {
    export_define(writer, value, blob);
    blob->value = blob->value ? blob->value : value;
}
