// The layers with an activation that ONNX Runtime writes when it saves an optimized model.
#include "formats/onnx/read/reader.h"

#include <math.h>

static double parameter(Import *import, Reals parameters, size_t index) {
    REQUIRE(import->context, index < parameters.count && !isnan(parameters.items[index]),
            "its activation lacks a parameter");
    return parameters.items[index];
}

static Value *activated(Import *import, Value *x, Reals parameters) {
    static const struct {
        const char *name;
        Operator op;
    } activations[] = {{"Identity", OP_IDENTITY},    {"Clip", OP_CLIP},
                       {"Sigmoid", OP_SIGMOID},      {"Tanh", OP_TANH},
                       {"LeakyRelu", OP_LEAKY_RELU}, {"HardSigmoid", OP_HARD_SIGMOID},
                       {"HardSwish", OP_HARD_SWISH}, {"Elu", OP_ELU},
                       {"Softplus", OP_SOFTPLUS},    {"Softsign", OP_SOFTSIGN}};
    const char *name = import_string(import, "activation", "Identity");
    if (string_equal(name, "Relu"))
        return build_relu(import->builder, x);
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        if (!string_equal(name, activations[i].name))
            continue;
        Operator op = activations[i].op;
        if (op == OP_CLIP)
            return build_clip(import->builder, x, parameter(import, parameters, 0),
                              parameter(import, parameters, 1));
        bool has_alpha = op == OP_LEAKY_RELU || op == OP_ELU || op == OP_HARD_SIGMOID;
        return BUILD_WITH(
            import->builder, op,
            ATTRIBUTES(.slope = has_alpha ? parameter(import, parameters, 0) : 0,
                       .intercept = op == OP_HARD_SIGMOID ? parameter(import, parameters, 1) : 0),
            x);
    }
    fail(import->context, "the activation '%s' is not supported", name);
}

// A fourth input is added before the activation.
static Value *import_fused_conv(Import *import) {
    Value *y = onnx_convolve(import, import_input(import, 0), import_input(import, 1),
                             import_optional(import, 2));
    return activated(import, build_affine(import->builder, y, NULL, import_optional(import, 3)),
                     import_reals(import, "activation_params"));
}

static Value *import_fused_gemm(Import *import) {
    Value *y = onnx_gemm(import, onnx_ranked(import, 0, 2, 2), import_input(import, 1),
                         import_optional(import, 2), import_real(import, "beta", 1));
    double parameters[] = {import_real(import, "activation_alpha", NAN),
                           import_real(import, "activation_beta", NAN)};
    return activated(import, y, (Reals){COUNT_OF(parameters), parameters});
}

const ImportRow onnx_aliases_imports[] = {
    {"com.microsoft.FusedConv", import_fused_conv},
    {"com.microsoft.FusedGemm", import_fused_gemm},
    {NULL},
};
