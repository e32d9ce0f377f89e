// ONNX's habits in passing operands and attributes.
#include "formats/onnx/read/reader.h"

int onnx_opset(const Import *import) {
    return ((const OnnxReader *)import->reader)->opset;
}

bool onnx_wants(const Import *import, int output) {
    return output < import->output_count && *import->node->outputs.items[output];
}

Value *onnx_ranked(Import *import, int index, int lowest, int highest) {
    Value *value = import_input(import, index);
    int rank = value_rank(value);
    const char *limit = rank < lowest ? "at least " : "at most ";
    REQUIRE(import->context, rank >= lowest && rank <= highest,
            "input %d is %s, but it must have %s%d axes", index,
            type_text(import->context, &value->type), lowest == highest ? "" : limit,
            rank < lowest ? lowest : highest);
    return value;
}

Value *onnx_import_scalar(Import *import, int index) {
    Value *value = import_optional(import, index);
    return value ? build_reshape(import->builder, value, (Shape){0}) : NULL;
}

Values onnx_tensors(Import *import) {
    Values tensors = {0};
    for (int i = 0; i < MAXIMUM(import->input_count, 1); i++)
        PUSH(import->context->arena, tensors, import_input(import, i));
    return tensors;
}

void onnx_refuse_input(Import *import, int index, const char *what) {
    REQUIRE(import->context, !import_optional(import, index), "the input '%s' is not supported",
            what);
}

DimList onnx_dims(Import *import, int index, Interval range) {
    return build_contents(import->builder, import_input(import, index), range);
}

Dim onnx_dim(Import *import, int index, Interval range) {
    DimList dims = onnx_dims(import, index, range);
    REQUIRE(import->context, dims.count == 1, "input %d must hold one number, not %d", index,
            dims.count);
    return dims.items[0];
}

Integers onnx_list(Import *import, const char *name, int index) {
    return import_optional(import, index) ? import_constant_integers(import, index, name)
                                          : import_integers(import, name);
}

Permutation onnx_axis_list(Import *import, Integers list, int rank, int fallback) {
    Context *context = import->context;
    if (list.count == 0) {
        REQUIRE(context, fallback <= rank, "%d axes are named, but the input has %d", fallback,
                rank);
        return permutation_identity(fallback);
    }
    Permutation axes = {0};
    Axes seen = 0;
    for (size_t i = 0; i < list.count; i++) {
        int axis = axis_checked(context, list.items[i], rank);
        REQUIRE(context, !axes_have(seen, axis), "axis %d is named twice", axis);
        seen |= AXIS(axis);
        axes.axes[axes.rank++] = (uint8_t)axis;
    }
    return axes;
}

Element onnx_element_attribute(Import *import, const char *name, Element fallback) {
    int64_t data_type = import_integer(import, name, ONNX_TYPE_UNDEFINED);
    if (data_type == ONNX_TYPE_UNDEFINED && fallback != ELEMENT_NONE)
        return fallback;
    return onnx_element_checked(import->context, data_type);
}
