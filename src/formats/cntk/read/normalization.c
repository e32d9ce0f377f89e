// Softmax and the norms.
#include "formats/cntk/read/reader.h"

// The operator has no axis, but the library's block of that name has.
static Value *import_softmax(Import *import) {
    CntkOperand x = cntk_operand(import, 0);
    Axes axes = import_attribute(import, "axis")
                    ? cntk_axes(import->context, x, import_integer(import, "axis", 0))
                    : cntk_column_axes(x);
    return BUILD_WITH(import->builder, (Operator)import->variant, ATTRIBUTES(.axes = axes),
                      x.value);
}

// The parameters have a number for each channel if it is `spatial`, and else for each element.
static Value *import_batch_norm(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "normalizationTimeConstant blendTimeConstant useCuDNNEngine "
                          "disableRegularization");
    CntkOperand x = cntk_operand(import, 0);
    Shape sizes = cntk_static_shape(x);
    if (!import_flag(import, "spatial", false) || !x.rank)
        sizes = SHAPE(shape_count(import->context, &sizes));
    Value *operands[5] = {cntk_samples(builder, x, &sizes)};
    for (int i = 1; i < 5; i++)
        operands[i] = build_vector(builder, import_input(import, i));
    Attributes norm = {.axis = 1, .epsilon = import_real(import, "epsilon", 1e-5)};
    Value *y = build_node(builder, &(NodeSpec){OP_BATCH_NORM, operands, 5, &norm});
    return build_reshape(builder, y, *value_shape(x.value));
}

static Value *import_local_response_norm(Import *import) {
    CntkOperand x = cntk_operand(import, 0);
    Shape image = cntk_static_shape(x);
    int64_t radius = import_int(import, "depthRadius", 0);
    Attributes norm = {.neighbours = checked_int(import->context, 2 * radius + 1),
                       .epsilon = import_real(import, "bias", 1),
                       .strength = import_real(import, "alpha", 1),
                       .exponent = import_real(import, "beta", 1)};
    Value *y = BUILD_WITH(import->builder, OP_LOCAL_RESPONSE_NORM, &norm,
                          cntk_samples(import->builder, x, &image));
    return build_reshape(import->builder, y, *value_shape(x.value));
}

const ImportRow cntk_normalization_imports[] = {
    {"Softmax", import_softmax, OP_SOFTMAX},
    {"LogSoftmax", import_softmax, OP_LOG_SOFTMAX},
    {"BatchNormalization", import_batch_norm},
    {"LocalResponseNormalization", import_local_response_norm},
    {0},
};
