// QONNX, which Brevitas and QKeras export: quantizers to any number of bits, from float to float.
#include "build/formula.h"
#include "build/scaling.h"
#include "formats/onnx/read/reader.h"

#include <math.h>

enum { MOST_BITS = 32 };

// A formula of x, or NULL for the usual rounding, whose ties go to even.
static const char *read_rounding(Import *import) {
    static const char *const names[] = {"ROUND", "HALF_EVEN", "CEIL",      "FLOOR", "UP",
                                        "DOWN",  "HALF_UP",   "HALF_DOWN", NULL};
    static const char *const formulas[] = {NULL,
                                           NULL,
                                           "x: Ceil(x)",
                                           "x: Floor(x)",
                                           "x: Sign(x) * Ceil(Abs(x))",
                                           "x: Sign(x) * Floor(Abs(x))",
                                           "x: Sign(x) * Floor(Abs(x) + 0.5)",
                                           "x: Sign(x) * Ceil(Abs(x) - 0.5)"};
    return formulas[import_choice(import, "rounding_mode", names, 0)];
}

// Adding it before rounding is the same as adding it after only if it is even, because of ties.
static bool is_even_constant(Builder *builder, Value *zero_point) {
    const Value *folded = build_folded(builder, zero_point);
    for (int64_t i = 0; folded && i < tensor_count(folded->constant); i++)
        if (fmod(tensor_real(folded->constant, i), 2) != 0)
            return false;
    return folded;
}

// Levels that are constant become integers, so that weights stay small.
static Value *scaled_levels(Builder *builder, Value *levels, Element storage, Value *scale) {
    return build_from_levels(builder, build_cast(builder, levels, storage),
                             scaling_broadcast(builder, levels, scale, NULL));
}

static Value *import_bipolar(Import *import) {
    Value *signs = FORMULA(import->builder, "x: x >= 0 ? 1 : -1", import_input(import, 0));
    return scaled_levels(import->builder, signs, ELEMENT_INT8, import_input(import, 1));
}

static Value *import_quantizer(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *scale = import_input(import, 1);
    Value *zero_point = import_input(import, 2);
    double bits = import_constant_real(import, 3, "the number of bits");
    REQUIRE(import->context, bits >= 1 && bits <= MOST_BITS && bits == floor(bits),
            "it can't quantize to %g bits", bits);
    bool is_signed = import_flag(import, "signed", true),
         is_narrow = import_flag(import, "narrow", true);
    double low = is_signed ? is_narrow - exp2(bits - 1) : 0;
    double high = is_signed ? exp2(bits - 1) - 1 : exp2(bits) - 1 - is_narrow;
    const char *rounding = read_rounding(import);
    bool is_bipolar = bits == 1 && is_signed;
    if (!rounding && !is_bipolar && high <= INT32_MAX && is_even_constant(builder, zero_point))
        return build_rounded_to_levels(
            builder, x,
            scaling_broadcast(builder, x, scale, build_cast(builder, zero_point, ELEMENT_INT32)),
            low, high);
    Value *levels = FORMULA(builder, "x s z: x / s + z", x, scale, zero_point);
    levels = is_bipolar ? FORMULA(builder, "x: x >= 0 ? 1 : -1", levels)
                        : FORMULA(builder, rounding ? rounding : "x: Round(x)",
                                  build_clip(builder, levels, low, high));
    double shift = 1;
    if (low >= INT8_MIN && high <= INT8_MAX && value_is_uniform(zero_point, &shift) && shift == 0)
        return scaled_levels(builder, levels, ELEMENT_INT8, scale);
    return FORMULA(builder, "n s z: (n - z) * s", levels, scale, zero_point);
}

// The operators have had three domains.
#define ROWS(domain)                                                                               \
    {domain ".BipolarQuant", import_bipolar}, {domain ".IntQuant", import_quantizer}, {            \
        domain ".Quant", import_quantizer                                                          \
    }

const ImportRow onnx_quantization_qonnx_imports[] = {
    ROWS("finn.custom_op.general"),
    ROWS("onnx.brevitas"),
    ROWS("qonnx.custom_op.general"),
    {NULL},
};
