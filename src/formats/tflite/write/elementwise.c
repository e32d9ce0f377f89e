// Elementwise operators, and conversions between elements.
#include "formats/tflite/write/writer.h"
#include "ops/ranges.h"

#include <math.h>

static bool broadcasts(const Node *node) {
    FOR_EACH_OPERAND (operand, node)
        if (!shape_equal(value_shape(operand), value_shape(node_output(node))))
            return true;
    return false;
}

static Verdict broadcast_up_to(const Node *node, int rank) {
    return value_rank(node_output(node)) > rank && broadcasts(node)
               ? REFUSED(GAP_RANK, .rank = rank)
               : SUPPORTED;
}

static Verdict broadcast_to_rank_4(const Target *target, const Node *node) {
    return broadcast_up_to(node, 4);
}

// Up to release 2.14 the kernels for plain integers crash on five axes, whatever their version.
static Verdict broadcast_to_rank_5(const Target *target, const Node *node) {
    return broadcast_up_to(node,
                           element_is_float(type_real_element(&node_output(node)->type)) ? 5 : 4);
}

static Verdict no_broadcast(const Target *target, const Node *node) {
    return broadcasts(node) ? REFUSED(GAP_BROADCAST) : SUPPORTED;
}

static Verdict check_prelu(const Target *target, const Node *node) {
    if (!shape_equal(value_shape(node_input(node, 0)), value_shape(node_output(node))))
        return REFUSED(GAP_BROADCAST);
    return broadcast_to_rank_4(target, node);
}

static Verdict check_logical(const Target *target, const Node *node) {
    if (node_output(node)->type.element != ELEMENT_BOOL)
        return REFUSED(GAP_OPERATOR, "it has this operator only for bool");
    return broadcast_to_rank_4(target, node);
}

// The kernel clamps an amount that is out of range, where every bit should go.
static Verdict check_shift(const Target *target, const Node *node) {
    const Tensor *amounts = node_input(node, 1)->constant;
    for (int64_t i = 0; amounts && i < tensor_count(amounts); i++)
        if ((uint64_t)tensor_integer(amounts, i) >= (uint64_t)element_bits(amounts->element))
            return REFUSED(GAP_OPERATOR);
    return amounts ? broadcast_to_rank_4(target, node) : REFUSED(GAP_OPERATOR);
}

static Verdict check_elu(const Target *target, const Node *node) {
    return node->attributes->slope == 1 && node->attributes->scale == 1 ? SUPPORTED
                                                                        : REFUSED(GAP_OPERATOR);
}

static void *write_activated(Writer *writer, const Node *node) {
    BuiltinOptions options = {.pot_scale_int16 = node_output(node)->type.element != ELEMENT_INT16};
    TfliteTensor *result = tflite_fused_result(writer, node, &options);
    return tflite_emit(writer, tflite_builtin_for(writer, node), &options,
                       tflite_operands(writer, node), result);
}

static void *write_with_attributes(Writer *writer, const Node *node) {
    BuiltinOptions options = {.alpha = (float)node->attributes->slope,
                              .approximate = (int8_t)node->attributes->approximate};
    return tflite_emit(writer, tflite_builtin_for(writer, node), &options,
                       tflite_operands(writer, node), tflite_result(writer, node));
}

static void *write_xor(Writer *writer, const Node *node) {
    Builtin builtin = node_output(node)->type.element == ELEMENT_BOOL
                          ? BUILTIN_NOT_EQUAL
                          : tflite_builtin_for(writer, node);
    return tflite_emit(writer, builtin, NULL, tflite_operands(writer, node),
                       tflite_result(writer, node));
}

static void *write_select(Writer *writer, const Node *node) {
    bool is_plain =
        !broadcasts(node) && tflite_has_builtin(writer->target, tflite_builtin_for(writer, node));
    return tflite_emit(writer, is_plain ? tflite_builtin_for(writer, node) : BUILTIN_SELECT_V2,
                       NULL, tflite_operands(writer, node), tflite_result(writer, node));
}

static int activation_of(const Node *clip) {
    bool is_real = type_real_element(&node_output(clip)->type) == ELEMENT_FLOAT32;
    return is_real ? tflite_fused_activation(clip->attributes->low, clip->attributes->high)
                   : FUSED_NONE;
}

static Verdict check_clip(const Target *target, const Node *node) {
    // MINIMUM and MAXIMUM broadcast their bound.
    return activation_of(node) == FUSED_NONE && value_rank(node_output(node)) > 5
               ? REFUSED(GAP_RANK, .rank = 5)
               : SUPPORTED;
}

// RELU_0_TO_1 is left unused, because XNNPACK lacks it.
static void *write_clip(Writer *writer, const Node *node) {
    static const Builtin named[] = {[FUSED_RELU] = BUILTIN_RELU,
                                    [FUSED_RELU_N1_TO_1] = BUILTIN_RELU_N1_TO_1,
                                    [FUSED_RELU6] = BUILTIN_RELU6};
    TfliteTensor *x = tflite_operand(writer, node, 0), *result = tflite_result(writer, node);
    int activation = activation_of(node);
    if (activation != FUSED_NONE &&
        (activation != FUSED_RELU_N1_TO_1 || x->type.element != ELEMENT_INT16)) {
        return tflite_emit(writer, named[activation], NULL, TENSORS(x), result);
    }
    double low = node->attributes->low, high = node->attributes->high;
    if (high < INFINITY) {
        TfliteTensor *capped = low > -INFINITY ? tflite_temporary(writer, x->type) : result;
        x = tflite_emit(writer, BUILTIN_MINIMUM, NULL,
                        TENSORS(x, tflite_real(writer, &x->type, high)), capped);
    }
    if (x != result)
        tflite_emit(writer, tflite_builtin_for(writer, node), NULL,
                    TENSORS(x, tflite_real(writer, &x->type, MINIMUM(low, high))), result);
    return NULL;
}

const ExportRow tflite_elementwise_exports[] = {
    {OP_ABS, BUILTIN(ABS), FLOATS | INT32S, .quantized = INT8S | INT16S},
    {OP_NEGATE, BUILTIN(NEG), WIDE},
    {OP_SIGN, BUILTIN(SIGN), FLOATS | INT32S},
    {OP_FLOOR, BUILTIN(FLOOR), FLOATS},
    {OP_CEIL, BUILTIN(CEIL), FLOATS},
    {OP_ROUND, BUILTIN(ROUND), FLOATS},
    {OP_SQRT, BUILTIN(SQRT), FLOATS},
    {OP_RSQRT, BUILTIN(RSQRT), FLOATS, .quantized = INT8S | INT16S},
    {OP_EXP, BUILTIN(EXP), FLOATS, .quantized = INT8S | INT16S},
    {OP_LOG, BUILTIN(LOG), FLOATS, .quantized = INT8S | INT16S},
    {OP_SIN, BUILTIN(SIN), FLOATS},
    {OP_COS, BUILTIN(COS), FLOATS},
    {OP_TANH, BUILTIN(TANH), FLOATS, .quantized = NARROW},
    {OP_SIGMOID, BUILTIN(LOGISTIC), FLOATS, .quantized = NARROW},
    {OP_HARD_SWISH, BUILTIN(HARD_SWISH), FLOATS, .quantized = BYTES},
    {OP_NOT, BUILTIN(LOGICAL_NOT), BOOLS, .check = check_logical},
    {OP_ELU, BUILTIN(ELU), FLOATS, .check = check_elu, .quantized = INT8S},
    {OP_LEAKY_RELU, BUILTIN(LEAKY_RELU), FLOATS, write_with_attributes, .quantized = NARROW},
    {OP_GELU, BUILTIN(GELU), FLOATS, write_with_attributes, .quantized = BYTES},
    {OP_CLIP, BUILTIN(MAXIMUM), NUMBERS, write_clip, check_clip, .quantized = NARROW,
     .shares_scales = true},

    {OP_ADD, BUILTIN(ADD), WIDE, write_activated, broadcast_to_rank_5, .quantized = NARROW},
    {OP_SUBTRACT, BUILTIN(SUB), WIDE, write_activated, broadcast_to_rank_5, .quantized = NARROW},
    {OP_MULTIPLY, BUILTIN(MUL), WIDE, write_activated, broadcast_to_rank_5, .quantized = NARROW},
    {OP_DIVIDE, BUILTIN(DIV), FLOATS | INT32S, write_activated, broadcast_to_rank_5},
    {OP_FLOOR_DIVIDE, BUILTIN(FLOOR_DIV), FLOATS | INT32S, .check = broadcast_to_rank_4},
    {OP_FLOOR_MODULO, BUILTIN(FLOOR_MOD), WIDE, .check = broadcast_to_rank_4},
    {OP_POWER, BUILTIN(POW), FLOATS | INT32S, .check = broadcast_to_rank_4},
    {OP_ATAN2, BUILTIN(ATAN2), FLOATS, .check = no_broadcast},
    {OP_PRELU, BUILTIN(PRELU), FLOATS, .check = check_prelu, .quantized = BYTES},
    {OP_MINIMUM, BUILTIN(MINIMUM), NUMBERS, .check = broadcast_to_rank_5, .quantized = NARROW,
     .shares_scales = true},
    {OP_MAXIMUM, BUILTIN(MAXIMUM), NUMBERS, .check = broadcast_to_rank_5, .quantized = NARROW,
     .shares_scales = true},
    {OP_SQUARED_DIFFERENCE, BUILTIN(SQUARED_DIFFERENCE), FLOATS | INT32S,
     .check = broadcast_to_rank_4, .quantized = INT8S},
    {OP_AND, BUILTIN(LOGICAL_AND), BOOLS, .check = check_logical},
    {OP_OR, BUILTIN(LOGICAL_OR), BOOLS, .check = check_logical},
    {OP_XOR, BUILTIN(BITWISE_XOR), BOOLS | NARROW | INT32S, write_xor, broadcast_to_rank_4},
    {OP_SHIFT_RIGHT, BUILTIN(RIGHT_SHIFT), NARROW | INT32S | ELEMENT_BIT(ELEMENT_UINT32),
     .check = check_shift},

    // The quantized kernels compare numbers that they have rounded, so they are left unused.
    {OP_EQUAL, BUILTIN(EQUAL), WIDE | BOOLS, .check = broadcast_to_rank_4},
    {OP_NOT_EQUAL, BUILTIN(NOT_EQUAL), WIDE | BOOLS, .check = broadcast_to_rank_4},
    {OP_LESS, BUILTIN(LESS), WIDE, .check = broadcast_to_rank_4},
    {OP_LESS_EQUAL, BUILTIN(LESS_EQUAL), WIDE, .check = broadcast_to_rank_4},
    {OP_GREATER, BUILTIN(GREATER), WIDE, .check = broadcast_to_rank_4},
    {OP_GREATER_EQUAL, BUILTIN(GREATER_EQUAL), WIDE, .check = broadcast_to_rank_4},
    {OP_SELECT, BUILTIN(SELECT), MOVABLE, write_select, broadcast_to_rank_4, .quantized = NARROW,
     .main_operand = 1, .shares_scales = true},
    {0},
};

static bool has_element(const Value *value, unsigned elements) {
    return ELEMENT_BIT(value->type.element) & elements;
}

static Verdict check_cast(const Target *target, const Node *node) {
    unsigned elements = MOVABLE | ELEMENT_BIT(ELEMENT_FLOAT16) | ELEMENT_BIT(ELEMENT_BFLOAT16) |
                        ELEMENT_BIT(ELEMENT_FLOAT64) | ELEMENT_BIT(ELEMENT_UINT16) |
                        ELEMENT_BIT(ELEMENT_UINT32);
    if (has_element(node_input(node, 0), elements) && has_element(node_output(node), elements))
        return SUPPORTED;
    return REFUSED(GAP_OTHER, "it can't cast from or to uint64 or numbers of 4 bits");
}

static void *write_cast(Writer *writer, const Node *node) {
    StoredWeights stored;
    if (tflite_stored_weights(node_output(node), &stored))
        tflite_write_plainly(writer, node);
    else
        tflite_emit_cast(writer, tflite_operand(writer, node, 0), tflite_result(writer, node));
    return NULL;
}

// Only bytes may have several scales, or a zero point.
static bool is_convertible(const Value *value) {
    const Quantization *quantization = value->type.quantization;
    if (quantization && value->type.element == ELEMENT_INT16 && quantization->zero_points[0])
        return false;
    unsigned weights = value->constant ? ELEMENT_BIT(ELEMENT_INT4) : 0;
    return !quantization ||
           (!quantization->block_size &&
            has_element(value, weights | (quantization->count > 1 ? BYTES : NARROW)));
}

static Verdict check_quantization(const Target *target, const Node *node) {
    const Value *x = node_input(node, 0);
    const Quantization *made = node_output(node)->type.quantization;
    // The kernels for several scales crash on a tensor without elements, and QUANTIZE's rounds ties
    // away from zero.
    const Quantization *given = x->type.quantization;
    if ((made && made->count > 1) || (given && given->count > 1 && !node_is_static(node)))
        return REFUSED(GAP_OPERATOR);
    if (is_convertible(x) && is_convertible(node_output(node)))
        return SUPPORTED;
    return REFUSED(GAP_OTHER,
                   x->constant
                       ? "it has no DEQUANTIZE for blocks or for uint4; --quantize int4-weights "
                         "rounds the weights anew and keeps them small"
                       : "it quantizes only to int8, uint8 and int16, and not in blocks");
}

static bool requantizes_directly(const Type *from, const Type *to) {
    unsigned pair = ELEMENT_BIT(from->element) | ELEMENT_BIT(to->element);
    return from->quantization->count == 1 && to->quantization->count == 1 &&
           pair != (UINT8S | INT16S);
}

static void *write_quantize(Writer *writer, const Node *node) {
    TfliteTensor *x = tflite_operand(writer, node, 0), *result = tflite_result(writer, node);
    if (x->type.quantization && !requantizes_directly(&x->type, &result->type))
        x = tflite_emit(writer, BUILTIN_DEQUANTIZE, NULL, TENSORS(x),
                        tflite_temporary(writer, (Type){ELEMENT_FLOAT32, x->type.shape}));
    return tflite_emit(writer, tflite_builtin_for(writer, node), NULL, TENSORS(x), result);
}

static void *write_sizes(Writer *writer, const Node *node) {
    const Value *value = node_output(node);
    TfliteTensor *sizes =
        tflite_shaped_sizes(writer, node->attributes->dims.items, *value_shape(value));
    if (value->type.element == ELEMENT_INT32 && !value_is_output(value))
        return sizes;
    return tflite_emit_cast(writer, sizes, tflite_result(writer, node));
}

// Sizes have 32 bits, so a larger number, as for "to the end", saturates.
static TfliteTensor *saturated_sizes(Writer *writer, const Value *sizes) {
    TfliteTensor *x = tflite_tensor(writer, sizes);
    if (x->type.element == ELEMENT_INT64 && !range_fits(value_range(sizes), ELEMENT_INT32)) {
        x = tflite_emit(writer, BUILTIN_MINIMUM, NULL,
                        TENSORS(x, tflite_real(writer, &x->type, LARGEST_COUNT)),
                        tflite_temporary(writer, x->type));
        x = tflite_emit(writer, BUILTIN_MAXIMUM, NULL,
                        TENSORS(x, tflite_real(writer, &x->type, -LARGEST_COUNT)),
                        tflite_temporary(writer, x->type));
    }
    return tflite_as_element(writer, x, ELEMENT_INT32);
}

static void *write_read_sizes(Writer *writer, const Node *node) {
    DimList dims = node->attributes->dims;
    TfliteTensor *x = tflite_operand(writer, node, 0);
    sizes_note_contents(
        writer,
        tflite_as_shape(writer, saturated_sizes(writer, node_input(node, 0)), SIZES(dims.count)),
        dims);
    if (value_is_output(node_output(node)))
        return tflite_emit_reshape(writer, x, tflite_result(writer, node));
    return x;
}

// CAST ignores quantization, which makes it a Reinterpret. DEQUANTIZE widens float16 weights.
const ExportRow tflite_conversion_exports[] = {
    {OP_CAST, BUILTIN(DEQUANTIZE), .write = write_cast, check_cast},
    {OP_REINTERPRET, .write = write_cast, check_cast},
    {OP_QUANTIZE, BUILTIN(QUANTIZE), .write = write_quantize, check_quantization},
    {OP_DEQUANTIZE, BUILTIN(DEQUANTIZE), .check = check_quantization},
    {OP_SIZES, .write = write_sizes},
    {OP_READ_SIZES, .write = write_read_sizes},
    {0},
};
