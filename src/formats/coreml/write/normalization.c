// Writes softmax and the norms.
#include "formats/coreml/write/writer.h"

#define SMALLEST_HALF 0x1p-24

static bool is_constant_or_absent(const Node *node, int index) {
    return !node_input(node, index) || node_input(node, index)->constant;
}

static Verdict check_softmax(const Target *target, const Node *node) {
    return supported_if(axes_count(node->attributes->axes) == 1, GAP_LAYOUT);
}

static void *write_softmax(Writer *writer, const Node *node) {
    return EMIT_FOR(writer, export_name(writer, node), node,
                    {"axis", coreml_integer(writer, axes_first(node->attributes->axes))});
}

// The scale and the bias are constants that span just the normalised axes.
static Verdict check_layer_norm(const Target *target, const Node *node) {
    const Shape *x = value_shape(node_input(node, 0));
    for (int i = 1; i < node->input_count; i++) {
        const Value *factor = node_input(node, i);
        Shape shape = factor ? shape_padded(value_shape(factor), x->rank) : *x;
        for (int axis = 0; factor && axis < x->rank; axis++) {
            Dim wanted = axes_have(node->attributes->axes, axis) ? x->dims[axis] : dim_of(1);
            if (!factor->constant || !dim_equal(shape.dims[axis], wanted))
                return REFUSED(GAP_OPERATOR);
        }
    }
    return SUPPORTED;
}

// A norm's constant in the shape of the `axes` of x, or NULL if it is absent.
static Operand *norm_factor(Writer *writer, const Node *node, int index, Axes axes) {
    const Value *factor = node_input(node, index);
    if (!factor)
        return NULL;
    const Shape *x = value_shape(node_input(node, 0));
    Shape shape = shape_without(x, axes_range(0, x->rank) & ~axes);
    int64_t sizes[MAX_RANK];
    shape_required(writer->context, &shape, sizes, "a normalised size");
    Tensor tensor = tensor_reshaped(writer->context, factor->constant, shape.rank, sizes);
    return coreml_tensor(writer, &tensor);
}

static void *write_norm(Writer *writer, const Node *node) {
    bool is_layer_norm = node->op == OP_LAYER_NORM;
    // One that vanished would turn a constant input into NaN.
    double epsilon = node->attributes->epsilon;
    if (coreml_file(writer)->real == ELEMENT_FLOAT16 && epsilon > 0)
        epsilon = MAXIMUM(epsilon, SMALLEST_HALF);
    Axes axes = is_layer_norm ? node->attributes->axes : AXIS(1);
    return EMIT_FOR(writer, export_name(writer, node), node,
                    {"axes", is_layer_norm ? coreml_axes(writer, axes) : NULL},
                    {"gamma", norm_factor(writer, node, 1, axes)},
                    {"beta", norm_factor(writer, node, 2, axes)},
                    {"epsilon", coreml_real(writer, epsilon)});
}

static Verdict check_instance_norm(const Target *target, const Node *node) {
    return supported_if((node_spatial_rank(node) == 1 || node_spatial_rank(node) == 2) &&
                            dim_is(value_dim(node_input(node, 0), 1), node->attributes->groups) &&
                            is_constant_or_absent(node, 1) && is_constant_or_absent(node, 2),
                        GAP_OPERATOR);
}

static Verdict check_response_norm(const Target *target, const Node *node) {
    return supported_if(node->attributes->neighbours % 2 && node_spatial_rank(node) <= 2,
                        GAP_OPERATOR);
}

static void *write_response_norm(Writer *writer, const Node *node) {
    const Attributes *norm = node->attributes;
    return EMIT_FOR(
        writer, export_name(writer, node), node, {"size", coreml_integer(writer, norm->neighbours)},
        {"alpha", coreml_real(writer, norm->strength)},
        {"beta", coreml_real(writer, norm->exponent)}, {"k", coreml_real(writer, norm->epsilon)});
}

const ExportRow coreml_normalization_exports[] = {
    {OP_SOFTMAX, "softmax", REALS, write_softmax, check_softmax},
    {OP_LAYER_NORM, "layer_norm", REALS, write_norm, check_layer_norm},
    {OP_GROUP_NORM, "instance_norm", REALS, write_norm, check_instance_norm},
    {OP_LOCAL_RESPONSE_NORM, "local_response_norm", REALS, write_response_norm,
     check_response_norm},
    {0},
};
