// Attributes and operands in the forms that importers want.
#include "import/tensorflow/operators.h"

Element tensorflow_element_attribute(Import *import, const char *name, Element fallback) {
    if (fallback && !import_attribute(import, name))
        return fallback;
    return tensorflow_element(import->context, import_integer(import, name, 0));
}

bool tensorflow_is_channels_last(Import *import) {
    static const char *const formats[] = {"NHWC",          "NCHW",           "NDHWC", "NCDHW",
                                          "CHANNELS_LAST", "CHANNELS_FIRST", NULL};
    return import_choice(import, "data_format", formats, 0) % 2 == 0;
}

int tensorflow_axis(Import *import, int index, int rank) {
    return axis_checked(import->context, import_constant_integer(import, index, "the axis"), rank);
}

// An axis may be named twice.
Axes tensorflow_axes(Import *import, int index, int rank) {
    Integers list = import_constant_integers(import, index, "the axes");
    Axes axes = 0;
    for (size_t i = 0; i < list.count; i++)
        axes |= AXIS(axis_checked(import->context, list.items[i], rank));
    return axes;
}

DimList tensorflow_dims(Import *import, int index, int count, Interval range) {
    DimList dims = build_contents(import->builder, import_input(import, index), range);
    REQUIRE(import->context, dims.count == count, "input %d must hold %d numbers, but holds %d",
            index, count, dims.count);
    for (int i = 0; i < count; i++)
        REQUIRE(import->context,
                !dim_is_known(dims.items[i]) || dim_value(dims.items[i]) >= range.low,
                "input %d can't hold %s", index, dim_text(import->context, dims.items[i]));
    return dims;
}

Dim tensorflow_dim(Import *import, int index, Interval range) {
    return tensorflow_dims(import, index, 1, range).items[0];
}

Shape tensorflow_shape(Import *import, int index) {
    Dim count = shape_count(import->context, value_shape(import_input(import, index)));
    Shape shape = {
        .rank = rank_checked(import->context, dim_required(import->context, count, "the rank"))};
    DimList dims = tensorflow_dims(import, index, shape.rank, ANY_SIZE);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = dims.items[axis];
    return shape;
}

Value *tensorflow_scalar(Import *import, int index) {
    return build_reshape(import->builder, import_input(import, index), (Shape){0});
}

void *tensorflow_handle(const Value *value, HandleKind kind) {
    bool is_ours = value && value->handle && !value->is_complex;
    return is_ours && *(HandleKind *)value->handle == kind ? value->handle : NULL;
}
