// Quantized operators. ONNX's tensors are plain integers whose users bring the scales, so each
// operator here dequantizes, computes with reals and quantizes. A pass joins those steps.
#include "formats/onnx/read/quantization.h"

#include "ops/products.h"

#include <math.h>

Scaling onnx_scaling_at(Import *import, int first, int64_t axis) {
    return (Scaling){import_input(import, first), import_optional(import, first + 1), axis, 0};
}

// To the zero point's type, or else to `storage`.
static Value *quantize(Builder *builder, Value *x, Scaling scaling, Element storage) {
    return build_to_levels(builder, x, scaling,
                           scaling.zero_point ? scaling.zero_point->type.element : storage);
}

static Scaling read_scaling(Import *import) {
    Scaling scaling = onnx_scaling_at(import, 1, import_integer(import, "axis", 1));
    scaling.block_size = import_int(import, "block_size", 0);
    REQUIRE(import->context, scaling.block_size >= 0, "attribute 'block_size' is negative");
    return scaling;
}

static Value *import_quantize(Import *import) {
    import_ignore(import, "saturate");
    REQUIRE(import->context,
            onnx_element_attribute(import, "precision", ELEMENT_FLOAT32) == ELEMENT_FLOAT32,
            "only a precision of float32 is supported");
    return quantize(import->builder, import_input(import, 0), read_scaling(import),
                    onnx_element_attribute(import, "output_dtype", ELEMENT_UINT8));
}

static Value *import_dequantize(Import *import) {
    Scaling scaling = read_scaling(import);
    return build_cast(import->builder,
                      build_from_levels(import->builder, import_input(import, 0), scaling),
                      onnx_element_attribute(import, "output_dtype", scaling.scale->type.element));
}

// Spreads the range of x, with zero included, over uint8.
static Scaling dynamic_scaling(Builder *builder, Value *x) {
    Axes all = axes_range(0, value_rank(x));
    Value *low =
        build_clip(builder, build_reduce(builder, x, REDUCTION_MINIMUM, all, false), -INFINITY, 0);
    Value *high = build_relu(builder, build_reduce(builder, x, REDUCTION_MAXIMUM, all, false));
    Value *range = BUILD(builder, OP_SUBTRACT, high, low);
    Value *scale = BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_EQUAL, range, 0),
                         build_scalar_like(builder, x, 1),
                         build_with_scalar(builder, OP_DIVIDE, range, UINT8_MAX));
    Value *zero = BUILD(builder, OP_NEGATE, BUILD(builder, OP_DIVIDE, low, scale));
    zero = build_cast(builder, BUILD(builder, OP_ROUND, build_clip(builder, zero, 0, UINT8_MAX)),
                      ELEMENT_UINT8);
    return (Scaling){scale, zero};
}

static Value *import_dynamic_quantize(Import *import) {
    Value *x = import_input(import, 0);
    Scaling scaling = dynamic_scaling(import->builder, x);
    return BUNDLE(import->context, quantize(import->builder, x, scaling, ELEMENT_UINT8),
                  scaling.scale, scaling.zero_point);
}

// The operand at `first`, with its scale and zero point after it.
static Value *real_operand(Import *import, int first, int64_t axis) {
    return build_from_levels(import->builder, import_input(import, first),
                             onnx_scaling_at(import, first + 1, axis));
}

// Quantizes with the scale at `first`. Without a zero point, the type is that of input `like`.
static Value *quantized_result(Import *import, Value *y, int first, int like) {
    return quantize(import->builder, y, onnx_scaling_at(import, first, 1),
                    import_input(import, like)->type.element);
}

// An int32 bias has the product of the scales of the two operands, which are inputs 1 and 4.
static Value *real_bias(Import *import, int index, double factor) {
    Builder *builder = import->builder;
    Value *bias = import_optional(import, index);
    if (!bias)
        return NULL;
    Value *scale = BUILD(builder, OP_MULTIPLY, import_input(import, 1), import_input(import, 4));
    if (factor != 1)
        scale = build_with_scalar(builder, OP_MULTIPLY, scale, factor);
    return build_from_levels(builder, bias, (Scaling){.scale = scale, .axis = -1});
}

static Value *import_linear_conv(Import *import) {
    Value *y = onnx_convolve(import, real_operand(import, 0, 1), real_operand(import, 3, 0),
                             real_bias(import, 8, 1));
    return quantized_result(import, y, 6, 0);
}

static Value *import_linear_matmul(Import *import) {
    Value *y =
        onnx_matmul(import->builder, real_operand(import, 0, -2), real_operand(import, 3, -1));
    return quantized_result(import, y, 6, 0);
}

// The result stays real if it has no scale.
static Value *import_linear_gemm(Import *import) {
    Value *b = real_operand(import, 3, import_flag(import, "transB", false) ? 0 : 1);
    Value *y = onnx_gemm(import, real_operand(import, 0, 0), b,
                         real_bias(import, 6, import_real(import, "alpha", 1)), 1);
    return import_optional(import, 7) ? quantized_result(import, y, 7, 0) : y;
}

static Value *import_linear_binary(Import *import) {
    Value *y = BUILD(import->builder, (Operator)import->variant, real_operand(import, 0, 1),
                     real_operand(import, 3, 1));
    return quantized_result(import, y, 6, 0);
}

static Value *import_linear_sigmoid(Import *import) {
    return quantized_result(import, BUILD(import->builder, OP_SIGMOID, real_operand(import, 0, 1)),
                            3, 0);
}

static Value *import_linear_leaky_relu(Import *import) {
    Value *y = BUILD_WITH(import->builder, OP_LEAKY_RELU,
                          ATTRIBUTES(.slope = import_real(import, "alpha", 0.01F)),
                          real_operand(import, 0, 1));
    return quantized_result(import, y, 3, 0);
}

static Value *import_linear_softmax(Import *import) {
    Value *y = onnx_softmax(import, OP_SOFTMAX, real_operand(import, 0, 1),
                            import_positive(import, "opset", 0));
    return quantized_result(import, y, 3, 0);
}

// The variant says whether the pool is global.
static Value *import_linear_pool(Import *import) {
    Builder *builder = import->builder;
    int rank = value_rank(onnx_ranked(import, 0, 3, MAX_RANK));
    int channels = import_flag(import, "channels_last", false) ? rank - 1 : 1;
    Value *x = build_move_axis(builder, real_operand(import, 0, 1), channels, 1);
    Value *y = import->variant ? build_reduce(builder, x, REDUCTION_MEAN, axes_range(2, rank), true)
                               : onnx_average_pool(import, x);
    return quantized_result(import, build_move_axis(builder, y, 1, channels), 3, 0);
}

// The result's scale comes first.
static Value *import_linear_concat(Import *import) {
    Values parts = {0};
    for (int first = 2; first < MAXIMUM(import->input_count, 3); first += 3)
        PUSH(import->context->arena, parts, real_operand(import, first, 1));
    Value *y = build_concat(import->builder, parts.items, (int)parts.count,
                            import_axis(import, parts.items[0], 0));
    return quantized_result(import, y, 0, 2);
}

static Value *import_linear_where(Import *import) {
    Value *y = BUILD(import->builder, OP_SELECT, import_input(import, 0),
                     real_operand(import, 1, 1), real_operand(import, 4, 1));
    return quantized_result(import, y, 7, 1);
}

// Integer products are computed in float32, which every target has, in parts that it sums exactly.
static Value *centred_operand(Import *import, int index, int64_t axis) {
    Builder *builder = import->builder;
    Value *zero_point = import_optional(import, index + 2);
    Value *ones = build_filled(builder, ELEMENT_FLOAT32,
                               zero_point ? value_shape(zero_point) : &(Shape){0}, 1);
    return build_from_levels(builder, import_input(import, index),
                             (Scaling){ones, zero_point, axis});
}

enum { LARGEST_CENTRED_BYTE = 255 };

// The largest sum of absolute values along the `summed` axes of centred weights.
static double gain_of(Builder *builder, Value *weights, Axes summed) {
    Context *context = builder->context;
    Shape terms = shape_without(value_shape(weights), ~summed);
    // Without a bound, sums are taken to be short enough that they can't overflow the result.
    const double longest = INT32_MAX / (LARGEST_CENTRED_BYTE * LARGEST_CENTRED_BYTE);
    Dim count = shape_count(context, &terms);
    double gain = LARGEST_CENTRED_BYTE * (dim_is_known(count) ? (double)dim_value(count) : longest);
    if (gain * LARGEST_CENTRED_BYTE <= 0x1p24 || !value_is_foldable(weights))
        return gain;
    size_t first_constant = builder->graph->constants.count;
    Builder eager = *builder;
    eager.folds_everything = true;
    Value *sums = build_reduce(&eager, BUILD(&eager, OP_ABS, build_folded(&eager, weights)),
                               REDUCTION_SUM, summed, false);
    sums = build_reduce(&eager, sums, REDUCTION_MAXIMUM, axes_range(0, value_rank(sums)), false);
    gain = tensor_real(sums->constant, 0);
    graph_sweep_constants(builder->graph, first_constant);
    return gain;
}

typedef struct {
    Import *import;
    Value *weights;
} IntegerProduct;

static Value *convolve_whole(void *user, Value *x) {
    const IntegerProduct *product = user;
    return onnx_convolve(product->import, x, product->weights, NULL);
}

static Value *multiply_whole(void *user, Value *x) {
    const IntegerProduct *product = user;
    return onnx_matmul(product->import->builder, x, product->weights);
}

// The variant says whether it is a convolution.
static Value *import_integer_product(Import *import) {
    bool convolves = import->variant;
    Value *x = centred_operand(import, 0, convolves ? 1 : -2);
    IntegerProduct product = {import, centred_operand(import, 1, convolves ? 0 : -1)};
    int rank = value_rank(product.weights);
    Axes summed = convolves ? axes_range(1, rank)
                            : axes_range(MAXIMUM(rank - 2, 0), MAXIMUM(rank - 1, MINIMUM(rank, 1)));
    return build_exact_sums(import->builder, x, LARGEST_CENTRED_BYTE,
                            gain_of(import->builder, product.weights, summed),
                            convolves ? convolve_whole : multiply_whole, &product);
}

// (a, b, a's scale, b's scale, a's zero point?, b's zero point?, bias?)
static Value *import_integer_matmul_to_float(Import *import) {
    Builder *builder = import->builder;
    Value *operands[2];
    for (int i = 0; i < 2; i++)
        operands[i] = build_from_levels(
            builder, import_input(import, i),
            (Scaling){import_input(import, 2 + i), import_optional(import, 4 + i), -1});
    Value *y = build_cast(builder, onnx_matmul(builder, operands[0], operands[1]),
                          import_input(import, 2)->type.element);
    return build_affine(builder, y, NULL, import_optional(import, 6));
}

Value *onnx_rounded_dynamically(Builder *builder, Value *x) {
    Scaling scaling = dynamic_scaling(builder, x);
    return build_from_levels(builder, quantize(builder, x, scaling, ELEMENT_UINT8), scaling);
}

static Value *import_dynamic_matmul(Import *import) {
    Builder *builder = import->builder;
    Value *a = onnx_rounded_dynamically(builder, import_input(import, 0));
    return build_affine(builder, onnx_matmul(builder, a, real_operand(import, 1, -1)), NULL,
                        import_optional(import, 4));
}

const ImportRow onnx_quantization_imports[] = {
    {"ConvInteger", import_integer_product, true},
    {"DequantizeLinear", import_dequantize},
    {"DynamicQuantizeLinear", import_dynamic_quantize},
    {"MatMulInteger", import_integer_product, false},
    {"QLinearConv", import_linear_conv},
    {"QLinearMatMul", import_linear_matmul},
    {"QuantizeLinear", import_quantize},
    {"com.microsoft.DequantizeLinear", import_dequantize},
    {"com.microsoft.DynamicQuantizeMatMul", import_dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat", import_integer_matmul_to_float},
    {"com.microsoft.QGemm", import_linear_gemm},
    {"com.microsoft.QLinearAdd", import_linear_binary, OP_ADD},
    {"com.microsoft.QLinearAveragePool", import_linear_pool, false},
    {"com.microsoft.QLinearConcat", import_linear_concat},
    {"com.microsoft.QLinearGlobalAveragePool", import_linear_pool, true},
    {"com.microsoft.QLinearLeakyRelu", import_linear_leaky_relu},
    {"com.microsoft.QLinearMul", import_linear_binary, OP_MULTIPLY},
    {"com.microsoft.QLinearSigmoid", import_linear_sigmoid},
    {"com.microsoft.QLinearSoftmax", import_linear_softmax},
    {"com.microsoft.QLinearWhere", import_linear_where},
    {"com.microsoft.QuantizeLinear", import_quantize},
    {NULL},
};
