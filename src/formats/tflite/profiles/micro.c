// LiteRT for Microcontrollers: the builtins that it has, and what their reference kernels take.
#include "formats/tflite/profiles/profile.h"

enum { SIGNED = INT8S | INT16S, STORED = FLOATS | SIGNED | INT32S };

static Verdict up_to_rank_4(const TfliteOperator *operation) {
    return tflite_rank(tflite_output(operation)) <= 4 ? SUPPORTED : REFUSED(GAP_RANK, .rank = 4);
}

static Verdict check_cast(const TfliteOperator *operation) {
    Element to = tflite_output(operation)->type.element;
    if (to == ELEMENT_BOOL)
        return REFUSED(GAP_OTHER, "not to bool", substitute_cast_of_bool);
    return ELEMENT_BIT(to) & (STORED | ELEMENT_BIT(ELEMENT_UINT32))
               ? SUPPORTED
               : REFUSED(GAP_ELEMENT, .lacking = to);
}

// Floats and uint8 meet only through int8.
static Value *quantize_through_int8(Builder *builder, Node *node, const Verdict *verdict) {
    enum { UNSIGNED_OFFSET = 128 };
    const Quantization *wanted = node_output(node)->type.quantization;
    const Quantization *shifted =
        quantization_single(builder->context, ELEMENT_INT8, wanted->scales[0],
                            wanted->zero_points[0] - UNSIGNED_OFFSET);
    return build_quantize(builder, build_quantize(builder, node_input(node, 0), shifted), wanted);
}

static Verdict check_conversion(const TfliteOperator *operation) {
    const Type *from = &tflite_input(operation, 0)->type, *to = &tflite_output(operation)->type;
    if ((from->quantization && from->quantization->count > 1) ||
        (to->quantization && to->quantization->count > 1))
        return REFUSED(GAP_OPERATOR, "not with a scale for each channel");
    return to->element == ELEMENT_UINT8 && from->element != ELEMENT_INT8
               ? REFUSED(GAP_OTHER, "to uint8 only from int8", quantize_through_int8)
               : SUPPORTED;
}

static bool is_hybrid(const TfliteOperator *operation) {
    return !tflite_main_operand(operation)->type.quantization &&
           tflite_input(operation, 1)->type.quantization;
}

static Verdict check_weighted(const TfliteOperator *operation) {
    const Type *weights = &tflite_input(operation, 1)->type;
    if (is_hybrid(operation))
        return REFUSED(GAP_QUANTIZATION);
    if (operation->builtin == BUILTIN_FULLY_CONNECTED && weights->element == ELEMENT_INT4 &&
        weights->quantization->count > 1)
        return REFUSED(GAP_OTHER, "not with 4 bits and a scale for each channel",
                       substitute_byte_weights);
    return SUPPORTED;
}

static Verdict check_recurrent(const TfliteOperator *operation) {
    enum { FIRST_PEEPHOLE = 9 };
    const BuiltinOptions *options = &operation->options;
    bool fits = !is_hybrid(operation) && !tflite_input(operation, FIRST_PEEPHOLE) &&
                options->fused_activation_function == FUSED_TANH;
    return fits ? SUPPORTED : REFUSED(GAP_OPERATOR);
}

static Verdict check_concatenation(const TfliteOperator *operation) {
    enum { MOST_PARTS = 10 };
    return operation->inputs.count <= MOST_PARTS
               ? SUPPORTED
               : REFUSED(GAP_OTHER, "not of more than 10 parts", substitute_concat_in_halves);
}

static Verdict check_gather(const TfliteOperator *operation) {
    const TfliteTensor *x = tflite_input(operation, 0);
    if (ELEMENT_BIT(x->type.element) & (FLOATS | INT8S))
        return tflite_verdict_on_tensor(tflite_input(operation, 1), INT32S);
    Verdict verdict = tflite_verdict_on_tensor(x, FLOATS | INT8S);
    verdict.substitute = operation->builtin == BUILTIN_GATHER ? substitute_gather_by_slices : NULL;
    return verdict;
}

static Verdict check_arg_reduce(const TfliteOperator *operation) {
    return tflite_verdict_on_tensor(tflite_output(operation), INT32S);
}

// The kernels reduce no plain integers.
static Verdict check_reduce(const TfliteOperator *operation) {
    if (tflite_input(operation, 0)->type.element == ELEMENT_INT32)
        return REFUSED(GAP_OTHER, "not for int32", substitute_reduce_by_halving);
    return tflite_rank(tflite_input(operation, 0)) <= 4 ? SUPPORTED : REFUSED(GAP_RANK, .rank = 4);
}

// clang-format off
static const ProfileRow rows[] = {
    {BUILTIN_ABS,        FLOATS, SIGNED},
    {BUILTIN_CEIL,       FLOATS},
    {BUILTIN_COS,        FLOATS},
    {BUILTIN_ELU,        FLOATS, INT8S},
    {BUILTIN_EXP,        FLOATS},
    {BUILTIN_FLOOR,      FLOATS},
    {BUILTIN_HARD_SWISH, FLOATS, INT8S},
    {BUILTIN_LEAKY_RELU, FLOATS, SIGNED},
    {BUILTIN_LOG,        FLOATS},
    {BUILTIN_LOGISTIC,   FLOATS, SIGNED},
    {BUILTIN_NEG,        FLOATS},
    {BUILTIN_RELU,       FLOATS, SIGNED},
    {BUILTIN_RELU6,      FLOATS},
    {BUILTIN_ROUND,      FLOATS},
    {BUILTIN_RSQRT,      FLOATS, SIGNED},
    {BUILTIN_SIN,        FLOATS},
    {BUILTIN_SQRT,       FLOATS},
    {BUILTIN_SQUARE,     FLOATS},
    {BUILTIN_TANH,       FLOATS, SIGNED},

    {BUILTIN_ADD,                FLOATS | INT32S,        SIGNED, up_to_rank_4},
    {BUILTIN_DIV,                FLOATS | INT32S},
    {BUILTIN_FLOOR_DIV,          FLOATS,                 0,      up_to_rank_4},
    {BUILTIN_FLOOR_MOD,          FLOATS,                 0,      up_to_rank_4},
    {BUILTIN_MAXIMUM,            STORED | INDICES,       SIGNED},
    {BUILTIN_MINIMUM,            STORED | INDICES,       SIGNED},
    {BUILTIN_MUL,                FLOATS | INT32S,        SIGNED, up_to_rank_4},
    {BUILTIN_PRELU,              FLOATS,                 INT8S,  up_to_rank_4},
    {BUILTIN_SQUARED_DIFFERENCE, FLOATS | INT32S,        SIGNED, up_to_rank_4},
    {BUILTIN_SUB,                FLOATS | INT32S,        SIGNED},
    {BUILTIN_EQUAL,              WIDE | BOOLS},
    {BUILTIN_GREATER,            WIDE},
    {BUILTIN_GREATER_EQUAL,      WIDE},
    {BUILTIN_LESS,               WIDE},
    {BUILTIN_LESS_EQUAL,         WIDE},
    {BUILTIN_NOT_EQUAL,          WIDE | BOOLS},
    {BUILTIN_LOGICAL_AND,        BOOLS},
    {BUILTIN_LOGICAL_NOT,        BOOLS},
    {BUILTIN_LOGICAL_OR,         BOOLS},
    {BUILTIN_SELECT_V2,          FLOATS | SIGNED,        SIGNED},

    {BUILTIN_CAST,       STORED | BOOLS | ELEMENT_BIT(ELEMENT_UINT32), SIGNED, check_cast},
    {BUILTIN_DEQUANTIZE, 0,      NARROW, check_conversion},
    {BUILTIN_QUANTIZE,   FLOATS, NARROW, check_conversion},

    {BUILTIN_ARG_MAX,                      FLOATS,          INT8S,  check_arg_reduce},
    {BUILTIN_ARG_MIN,                      FLOATS,          INT8S,  check_arg_reduce},
    {BUILTIN_AVERAGE_POOL_2D,              FLOATS,          SIGNED},
    {BUILTIN_BATCH_MATMUL,                 FLOATS,          SIGNED, check_weighted},
    {BUILTIN_CONV_2D,                      FLOATS,          SIGNED, check_weighted},
    {BUILTIN_CUMSUM,                       FLOATS},
    {BUILTIN_DEPTHWISE_CONV_2D,            FLOATS,          SIGNED, check_weighted},
    {BUILTIN_FULLY_CONNECTED,              FLOATS,          SIGNED, check_weighted},
    {BUILTIN_L2_NORMALIZATION,             FLOATS,          INT8S},
    {BUILTIN_LOG_SOFTMAX,                  FLOATS,          INT8S},
    {BUILTIN_MAX_POOL_2D,                  FLOATS,          SIGNED},
    {BUILTIN_MEAN,                         FLOATS,          SIGNED, check_reduce},
    {BUILTIN_REDUCE_ALL,                   BOOLS},
    {BUILTIN_REDUCE_ANY,                   FLOATS}, // which sends bools through REDUCE_MAX
    {BUILTIN_REDUCE_MAX,                   FLOATS | INT32S, INT8S,  check_reduce},
    {BUILTIN_REDUCE_MIN,                   FLOATS | INT32S, INT8S,  check_reduce},
    {BUILTIN_RESIZE_BILINEAR,              FLOATS,          INT8S},
    {BUILTIN_RESIZE_NEAREST_NEIGHBOR,      FLOATS,          SIGNED},
    {BUILTIN_SOFTMAX,                      FLOATS,          SIGNED},
    {BUILTIN_SUM,                          FLOATS | INT32S, SIGNED, check_reduce},
    {BUILTIN_SVDF,                         FLOATS,          INT8S,  check_weighted},
    {BUILTIN_TRANSPOSE_CONV,               FLOATS,          SIGNED, check_weighted},
    {BUILTIN_UNIDIRECTIONAL_SEQUENCE_LSTM, FLOATS,          SIGNED, check_recurrent},

    {BUILTIN_BROADCAST_TO,   MOVABLE,                  NARROW},
    {BUILTIN_CONCATENATION,  STORED | INDICES | BOOLS, SIGNED, check_concatenation},
    {BUILTIN_DEPTH_TO_SPACE, FLOATS | INT8S,           INT8S},
    {BUILTIN_DYNAMIC_UPDATE_SLICE, STORED,             SIGNED},
    {BUILTIN_FILL,           FLOATS | INT8S | INT32S,  INT8S},
    {BUILTIN_GATHER,         MOVABLE,                  SIGNED, check_gather},
    {BUILTIN_GATHER_ND,      MOVABLE,                  SIGNED, check_gather},
    {BUILTIN_MIRROR_PAD,     FLOATS | INT8S,           INT8S},
    {BUILTIN_PAD,            FLOATS | INT32S,          SIGNED},
    {BUILTIN_PADV2,          FLOATS | INT32S,          SIGNED},
    {BUILTIN_RESHAPE,        MOVABLE,                  NARROW},
    {BUILTIN_SLICE,          STORED | BOOLS,           SIGNED},
    {BUILTIN_SPACE_TO_DEPTH, FLOATS | INT8S,           INT8S},
    {BUILTIN_SPLIT,          STORED,                   SIGNED},
    {BUILTIN_SPLIT_V,        STORED,                   SIGNED},
    {BUILTIN_STRIDED_SLICE,  STORED | BOOLS,           SIGNED, up_to_rank_4},
    {BUILTIN_TRANSPOSE,      FLOATS | SIGNED,          SIGNED},

    {BUILTIN_IF,    BOOLS},
    {BUILTIN_WHILE, BOOLS},
    {BUILTIN_VAR_HANDLE, MOVABLE}, // with the other builtins for variables

    {BUILTIN_POW,         FLOATS,          .substitute = substitute_power},
    {BUILTIN_REDUCE_PROD, FLOATS | INT32S, .substitute = substitute_reduce_by_halving},
    {0},
};
// clang-format on

const Profile tflite_micro_profile = {
    .title = "LiteRT for Microcontrollers",
    .rows = rows,
    .most_rank = 5,
    .takes_subgraphs = true,
    .prefers_loops = true,
};
