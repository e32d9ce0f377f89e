// Elementwise operators, and conversions between elements.
#include "formats/tflite/write/writer.h"
#include "ops/ranges.h"

#include <math.h>

static bool broadcasts(const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (!shape_equal(value_shape(node_input(node, i)), value_shape(node_output(node))))
            return true;
    return false;
}

static Verdict broadcast_up_to(const Node *node, int rank) {
    return value_rank(node_output(node)) > rank && broadcasts(node) ? NEEDS_RANK(rank) : SUPPORTED;
}

static Verdict broadcast_to_rank_4(const Target *target, const Node *node) {
    (void)target;
    return broadcast_up_to(node, 4);
}

// Up to release 2.14 the kernels for plain integers crash on five axes, whatever their version.
static Verdict broadcast_to_rank_5(const Target *target, const Node *node) {
    (void)target;
    return broadcast_up_to(node,
                           element_is_float(type_real_element(&node_output(node)->type)) ? 5 : 4);
}

static Verdict no_broadcast(const Target *target, const Node *node) {
    (void)target;
    return broadcasts(node) ? REFUSED(GAP_BROADCAST) : SUPPORTED;
}

static Verdict check_prelu(const Target *target, const Node *node) {
    if (!shape_equal(value_shape(node_input(node, 0)), value_shape(node_output(node))))
        return REFUSED(GAP_BROADCAST);
    return broadcast_to_rank_4(target, node);
}

static Verdict check_logical(const Target *target, const Node *node) {
    if (node_output(node)->type.element != ELEMENT_BOOL)
        return (Verdict){GAP_OPERATOR, "it has this operator only for bool"};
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
    (void)target;
    return node->attributes->alpha == 1 && node->attributes->scale == 1 ? SUPPORTED
                                                                        : REFUSED(GAP_OPERATOR);
}

static void write_activated(Writer *writer, const WriterRow *row, const Node *node) {
    BuiltinOptions options = {.pot_scale_int16 = node_output(node)->type.element != ELEMENT_INT16};
    TfliteTensor *result = tflite_fused_result(writer, node, &options);
    tflite_emit(writer, row->builtin, &options, tflite_operands(writer, node), result);
}

static void write_with_attributes(Writer *writer, const WriterRow *row, const Node *node) {
    BuiltinOptions options = {.alpha = (float)node->attributes->alpha,
                              .approximate = (int8_t)node->attributes->approximate};
    tflite_emit(writer, row->builtin, &options, tflite_operands(writer, node),
                tflite_result(writer, node));
}

static void write_xor(Writer *writer, const WriterRow *row, const Node *node) {
    Builtin builtin =
        node_output(node)->type.element == ELEMENT_BOOL ? BUILTIN_NOT_EQUAL : row->builtin;
    tflite_emit(writer, builtin, NULL, tflite_operands(writer, node), tflite_result(writer, node));
}

static void write_select(Writer *writer, const WriterRow *row, const Node *node) {
    bool is_plain = !broadcasts(node) && tflite_has_builtin(writer->target, row->builtin);
    tflite_emit(writer, is_plain ? row->builtin : BUILTIN_SELECT_V2, NULL,
                tflite_operands(writer, node), tflite_result(writer, node));
}

static int activation_of(const Node *clip) {
    bool is_real = type_real_element(&node_output(clip)->type) == ELEMENT_FLOAT32;
    return is_real ? tflite_fused_activation(clip->attributes->low, clip->attributes->high)
                   : FUSED_NONE;
}

static Verdict check_clip(const Target *target, const Node *node) {
    (void)target;
    // MINIMUM and MAXIMUM broadcast their bound.
    return activation_of(node) == FUSED_NONE && value_rank(node_output(node)) > 5 ? NEEDS_RANK(5)
                                                                                  : SUPPORTED;
}

// RELU_0_TO_1 is left unused, because XNNPACK lacks it.
static void write_clip(Writer *writer, const WriterRow *row, const Node *node) {
    static const Builtin named[] = {[FUSED_RELU] = BUILTIN_RELU,
                                    [FUSED_RELU_N1_TO_1] = BUILTIN_RELU_N1_TO_1,
                                    [FUSED_RELU6] = BUILTIN_RELU6};
    TfliteTensor *x = tflite_operand(writer, node, 0), *result = tflite_result(writer, node);
    int activation = activation_of(node);
    if (activation != FUSED_NONE &&
        (activation != FUSED_RELU_N1_TO_1 || x->type.element != ELEMENT_INT16)) {
        tflite_emit(writer, named[activation], NULL, TENSORS(x), result);
        return;
    }
    double low = node->attributes->low, high = node->attributes->high;
    if (high < INFINITY) {
        TfliteTensor *capped = low > -INFINITY ? tflite_temporary(writer, x->type) : result;
        x = tflite_emit(writer, BUILTIN_MINIMUM, NULL,
                        TENSORS(x, tflite_real(writer, &x->type, high)), capped);
    }
    if (x != result)
        tflite_emit(writer, row->builtin, NULL,
                    TENSORS(x, tflite_real(writer, &x->type, MINIMUM(low, high))), result);
}

#define PLAIN tflite_write_plainly
// clang-format off
const WriterRow tflite_elementwise_exports[] = {
    {OP_ABS,        BUILTIN_ABS,         FLOATS | INT32S, INT8S | INT16S, NULL, PLAIN},
    {OP_NEGATE,     BUILTIN_NEG,         WIDE,            0,              NULL, PLAIN},
    {OP_SIGN,       BUILTIN_SIGN,        FLOATS | INT32S, 0,              NULL, PLAIN},
    {OP_FLOOR,      BUILTIN_FLOOR,       FLOATS,          0,              NULL, PLAIN},
    {OP_CEIL,       BUILTIN_CEIL,        FLOATS,          0,              NULL, PLAIN},
    {OP_ROUND,      BUILTIN_ROUND,       FLOATS,          0,              NULL, PLAIN},
    {OP_SQRT,       BUILTIN_SQRT,        FLOATS,          0,              NULL, PLAIN},
    {OP_RSQRT,      BUILTIN_RSQRT,       FLOATS,          INT8S | INT16S, NULL, PLAIN},
    {OP_EXP,        BUILTIN_EXP,         FLOATS,          INT8S | INT16S, NULL, PLAIN},
    {OP_LOG,        BUILTIN_LOG,         FLOATS,          INT8S | INT16S, NULL, PLAIN},
    {OP_SIN,        BUILTIN_SIN,         FLOATS,          0,              NULL, PLAIN},
    {OP_COS,        BUILTIN_COS,         FLOATS,          0,              NULL, PLAIN},
    {OP_TANH,       BUILTIN_TANH,        FLOATS,          NARROW,         NULL, PLAIN},
    {OP_SIGMOID,    BUILTIN_LOGISTIC,    FLOATS,          NARROW,         NULL, PLAIN},
    {OP_HARD_SWISH, BUILTIN_HARD_SWISH,  FLOATS,          BYTES,          NULL, PLAIN},
    {OP_NOT,        BUILTIN_LOGICAL_NOT, BOOLS,           0,      check_logical, PLAIN},
    {OP_ELU,        BUILTIN_ELU,         FLOATS,          INT8S,  check_elu,     PLAIN},
    {OP_LEAKY_RELU, BUILTIN_LEAKY_RELU,  FLOATS,          NARROW, NULL,       write_with_attributes},
    {OP_GELU,       BUILTIN_GELU,        FLOATS,          BYTES,  NULL,       write_with_attributes},
    {OP_CLIP,       BUILTIN_MAXIMUM,     NUMBERS,         NARROW, check_clip, write_clip,
     .shares_scales = true},

    {OP_ADD,          BUILTIN_ADD,       WIDE,            NARROW, broadcast_to_rank_5, write_activated},
    {OP_SUBTRACT,     BUILTIN_SUB,       WIDE,            NARROW, broadcast_to_rank_5, write_activated},
    {OP_MULTIPLY,     BUILTIN_MUL,       WIDE,            NARROW, broadcast_to_rank_5, write_activated},
    {OP_DIVIDE,       BUILTIN_DIV,       FLOATS | INT32S, 0,      broadcast_to_rank_5, write_activated},
    {OP_FLOOR_DIVIDE, BUILTIN_FLOOR_DIV, FLOATS | INT32S, 0,      broadcast_to_rank_4, PLAIN},
    {OP_FLOOR_MODULO, BUILTIN_FLOOR_MOD, WIDE,            0,      broadcast_to_rank_4, PLAIN},
    {OP_POWER,        BUILTIN_POW,       FLOATS | INT32S, 0,      broadcast_to_rank_4, PLAIN},
    {OP_ATAN2,        BUILTIN_ATAN2,     FLOATS,          0,      no_broadcast,        PLAIN},
    {OP_PRELU,        BUILTIN_PRELU,     FLOATS,          BYTES,  check_prelu,         PLAIN},
    {OP_MINIMUM, BUILTIN_MINIMUM, NUMBERS, NARROW, broadcast_to_rank_5, PLAIN, .shares_scales = true},
    {OP_MAXIMUM, BUILTIN_MAXIMUM, NUMBERS, NARROW, broadcast_to_rank_5, PLAIN, .shares_scales = true},
    {OP_SQUARED_DIFFERENCE, BUILTIN_SQUARED_DIFFERENCE, FLOATS | INT32S, INT8S, broadcast_to_rank_4,
     PLAIN},
    {OP_AND,         BUILTIN_LOGICAL_AND, BOOLS,                   0, check_logical,       PLAIN},
    {OP_OR,          BUILTIN_LOGICAL_OR,  BOOLS,                   0, check_logical,       PLAIN},
    {OP_XOR,         BUILTIN_BITWISE_XOR, BOOLS | NARROW | INT32S, 0, broadcast_to_rank_4, write_xor},
    {OP_SHIFT_RIGHT, BUILTIN_RIGHT_SHIFT, NARROW | INT32S,         0, check_shift,         PLAIN},

    // The quantized kernels compare numbers that they have rounded, so they are left unused.
    {OP_EQUAL,         BUILTIN_EQUAL,         WIDE | BOOLS, 0, broadcast_to_rank_4, PLAIN},
    {OP_NOT_EQUAL,     BUILTIN_NOT_EQUAL,     WIDE | BOOLS, 0, broadcast_to_rank_4, PLAIN},
    {OP_LESS,          BUILTIN_LESS,          WIDE,         0, broadcast_to_rank_4, PLAIN},
    {OP_LESS_EQUAL,    BUILTIN_LESS_EQUAL,    WIDE,         0, broadcast_to_rank_4, PLAIN},
    {OP_GREATER,       BUILTIN_GREATER,       WIDE,         0, broadcast_to_rank_4, PLAIN},
    {OP_GREATER_EQUAL, BUILTIN_GREATER_EQUAL, WIDE,         0, broadcast_to_rank_4, PLAIN},
    {OP_SELECT, BUILTIN_SELECT, MOVABLE, NARROW, broadcast_to_rank_4, write_select,
     .main_operand = 1, .shares_scales = true},
    {0},
};
// clang-format on

static bool has_element(const Value *value, unsigned elements) {
    return ELEMENT_BIT(value->type.element) & elements;
}

static Verdict check_cast(const Target *target, const Node *node) {
    (void)target;
    unsigned elements = MOVABLE | ELEMENT_BIT(ELEMENT_FLOAT16) | ELEMENT_BIT(ELEMENT_BFLOAT16) |
                        ELEMENT_BIT(ELEMENT_FLOAT64) | ELEMENT_BIT(ELEMENT_UINT16) |
                        ELEMENT_BIT(ELEMENT_UINT32);
    if (has_element(node_input(node, 0), elements) && has_element(node_output(node), elements))
        return SUPPORTED;
    return REFUSED_FOR("it can't cast from or to uint64 or numbers of 4 bits");
}

static void write_cast(Writer *writer, const WriterRow *row, const Node *node) {
    StoredWeights stored;
    if (tflite_stored_weights(node_output(node), &stored))
        tflite_write_plainly(writer, row, node);
    else
        tflite_emit_cast(writer, tflite_operand(writer, node, 0), tflite_result(writer, node));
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
    (void)target;
    const Value *x = node_input(node, 0);
    const Quantization *made = node_output(node)->type.quantization;
    // The kernels for several scales crash on a tensor without elements.
    bool has_several =
        (made && made->count > 1) || (x->type.quantization && x->type.quantization->count > 1);
    if (has_several && !node_is_static(node))
        return REFUSED(GAP_OPERATOR);
    if (is_convertible(x) && is_convertible(node_output(node)))
        return SUPPORTED;
    return REFUSED_FOR("it quantizes only to int8, uint8 and int16, and not in blocks");
}

static bool requantizes_directly(const Type *from, const Type *to) {
    unsigned pair = ELEMENT_BIT(from->element) | ELEMENT_BIT(to->element);
    return from->quantization->count == 1 && to->quantization->count == 1 &&
           pair != (UINT8S | INT16S);
}

static void write_quantize(Writer *writer, const WriterRow *row, const Node *node) {
    TfliteTensor *x = tflite_operand(writer, node, 0), *result = tflite_result(writer, node);
    if (x->type.quantization && !requantizes_directly(&x->type, &result->type))
        x = tflite_emit(writer, BUILTIN_DEQUANTIZE, NULL, TENSORS(x),
                        tflite_temporary(writer, (Type){ELEMENT_FLOAT32, x->type.shape}));
    tflite_emit(writer, row->builtin, NULL, TENSORS(x), result);
}

static void write_sizes(Writer *writer, const WriterRow *row, const Node *node) {
    (void)row;
    const Value *value = node_output(node);
    TfliteTensor *sizes =
        tflite_shaped_sizes(writer, node->attributes->dims.items, *value_shape(value));
    if (value->type.element == ELEMENT_INT32 && !value_is_output(value))
        writer->tensors[value->id] = sizes;
    else
        tflite_emit_cast(writer, sizes, tflite_result(writer, node));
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

static void write_read_sizes(Writer *writer, const WriterRow *row, const Node *node) {
    (void)row;
    DimList dims = node->attributes->dims;
    TfliteTensor *x = tflite_operand(writer, node, 0);
    tflite_note_contents(
        writer,
        tflite_as_shape(writer, saturated_sizes(writer, node_input(node, 0)), SIZES(dims.count)),
        dims);
    if (value_is_output(node_output(node)))
        tflite_emit_reshape(writer, x, tflite_result(writer, node));
    else
        writer->tensors[node_output(node)->id] = x;
}

// CAST ignores quantization, which makes it a Reinterpret. DEQUANTIZE widens float16 weights.
const WriterRow tflite_conversion_exports[] = {
    {OP_CAST, BUILTIN_DEQUANTIZE, .check = check_cast, write_cast},
    {OP_REINTERPRET, .check = check_cast, write_cast},
    {OP_QUANTIZE, BUILTIN_QUANTIZE, .check = check_quantization, write_quantize},
    {OP_DEQUANTIZE, BUILTIN_DEQUANTIZE, .check = check_quantization, PLAIN},
    {OP_SIZES, .write = write_sizes},
    {OP_READ_SIZES, .write = write_read_sizes},
    {0},
};
