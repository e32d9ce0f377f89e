// The pairs that PyTorch's export quantization leaves around float operators.
#include "formats/pytorch/read/operators.h"

// Per tensor, or along `axis`.
static const Quantization *quantization_of(Import *import, const Value *x, Element storage) {
    Context *context = import->context;
    bool has_axis = pytorch_argument(import, "axis");
    Value *points = pytorch_optional(import, has_axis ? "zero_points" : "zero_point");
    const Value *scales =
        build_folded(import->builder, pytorch_value(import, has_axis ? "scales" : "scale"));
    const Value *zeroes = points ? build_folded(import->builder, points) : NULL;
    REQUIRE(context, scales && (zeroes || !points),
            "its scales must be constant; quantize the model statically");
    REQUIRE(context, element_is_integer(storage), "nnferry can't quantize to %s",
            element_name(storage));
    int64_t count = tensor_count(scales->constant);
    REQUIRE(context, !zeroes || tensor_count(zeroes->constant) == count,
            "its scales and zero points differ in number");
    Quantization quantization = {
        .storage = storage,
        .axis = has_axis ? pytorch_axis(import, "axis", x, 0) : -1,
        .count = (size_t)count,
        .scales = tensor_array(context->arena, scales->constant, ELEMENT_FLOAT32),
        .zero_points =
            zeroes ? tensor_array(context->arena, zeroes->constant, ELEMENT_INT32) : NULL};
    return quantization_create(context, &quantization);
}

static Value *import_quantize(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    Element storage = pytorch_result_element(import);
    Value *stored = build_reinterpret(
        builder, build_quantize(builder, x, quantization_of(import, x, storage)), NULL);
    double low = import_real(import, "quant_min", 0), high = import_real(import, "quant_max", 0);
    bool is_narrowed =
        low > (double)element_lowest(storage) || high < (double)element_highest(storage);
    return is_narrowed ? build_clip(builder, stored, low, high) : stored;
}

static Value *import_dequantize(Import *import) {
    import_ignore(import, "quant_min quant_max out_dtype");
    Value *x = pytorch_self(import);
    return build_dequantize(
        import->builder,
        build_reinterpret(import->builder, x, quantization_of(import, x, x->type.element)));
}

const ImportRow pytorch_quantization_imports[] = {
    {"quantized_decomposed.dequantize_per_channel", import_dequantize},
    {"quantized_decomposed.dequantize_per_tensor", import_dequantize},
    {"quantized_decomposed.quantize_per_channel", import_quantize},
    {"quantized_decomposed.quantize_per_tensor", import_quantize},
    {NULL},
};
