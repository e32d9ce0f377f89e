// The lowest version of each builtin that takes given operands and options. A runtime refuses a
// version that it doesn't know, so a lower one runs on more devices, and too low a one lets an old
// kernel compute nonsense.
#include "formats/tflite/model.h"

// What may raise a version. Elements are those of the builtin's main operand.
typedef enum {
    INT8 = 1 << 0,
    UINT8 = 1 << 1,
    INT16 = 1 << 2,
    INT32 = 1 << 3,
    INT64 = 1 << 4,
    UINT32 = 1 << 5,
    BOOL = 1 << 6,
    FLOAT16 = 1 << 7,
    FLOAT32 = 1 << 8,
    INT4 = 1 << 9,
    PLAIN = 1 << 10, // not quantized
    PER_AXIS = 1 << 11,
    RANK_5 = 1 << 12, // or more, in any operand
    RANK_6 = 1 << 13,
    BROADCASTS = 1 << 14,
    INT4_WEIGHTS = 1 << 15,
    HYBRID = 1 << 16,
    PER_AXIS_WEIGHTS = 1 << 17,
    ASYMMETRIC = 1 << 18,
    BIAS_TYPE = 1 << 19,
    DILATED = 1 << 20,
    GROUPED = 1 << 21,
    KEEPS_RANK = 1 << 22,
    BATCHED = 1 << 23,
    HALF_PIXEL = 1 << 24,
    ALIGNED = 1 << 25,
    ACTIVATED = 1 << 26,
    FOUR_OPERANDS = 1 << 27,
    AMPLIFIES = 1 << 28, // the operands' scales multiply to the result's, or more
    ANY_SCALE = 1 << 29, // not only powers of two
} Feature;

// A version is needed if the operator has all of the features.
typedef struct {
    unsigned features;
    int version;
} Requirement;

enum { MOST_REQUIREMENTS = 7 };

#define NARROW                                                                                     \
    {INT8, 2}, {                                                                                   \
        INT16, 3                                                                                   \
    }
static const Requirement requirements[][MOST_REQUIREMENTS] = {
    [BUILTIN_ABS] = {NARROW, {INT16 | PLAIN, 4}, {INT32, 5}},
    [BUILTIN_ADD] = {{INT8, 2},
                     {INT16 | ANY_SCALE, 3},
                     {INT64, 4},
                     {INT16 | PLAIN, 5},
                     {BROADCASTS | RANK_5, 5}}, // on which release 2.7 crashes, as it does in a MUL
    [BUILTIN_ARG_MAX] = {{INT8, 2}, {BOOL, 3}},
    [BUILTIN_ARG_MIN] = {{INT8, 2}, {BOOL, 3}},
    [BUILTIN_AVERAGE_POOL_2D] = {NARROW},
    [BUILTIN_BATCH_MATMUL] = {NARROW, {HYBRID | ASYMMETRIC, 4}},
    [BUILTIN_BIDIRECTIONAL_SEQUENCE_LSTM] = {{HYBRID, 2}, {HYBRID | ASYMMETRIC, 3}},
    [BUILTIN_BIDIRECTIONAL_SEQUENCE_RNN] = {{HYBRID, 2}, {HYBRID | ASYMMETRIC, 3}},
    [BUILTIN_BROADCAST_TO] = {{0, 2}, {INT8, 3}, {INT16, 3}},
    [BUILTIN_CONCATENATION] = {NARROW, {UINT32, 4}},
    [BUILTIN_CONV_2D] = {{HYBRID, 2},
                         {INT8, 3},
                         {INT16, 4},
                         {HYBRID | PER_AXIS_WEIGHTS, 5},
                         {GROUPED, 6},
                         {INT4_WEIGHTS, 7},
                         {INT16 | BIAS_TYPE, 8}},
    [BUILTIN_DEPTH_TO_SPACE] = {{INT8, 2}},
    [BUILTIN_DEPTHWISE_CONV_2D] = {{DILATED, 2},
                                   {INT8, 3},
                                   {HYBRID, 4},
                                   {INT16, 5},
                                   {HYBRID | PER_AXIS_WEIGHTS, 6},
                                   {INT4_WEIGHTS, 7}},
    [BUILTIN_DEQUANTIZE] = {NARROW, {FLOAT16, 3}, {PER_AXIS, 5}, {INT4, 6}},
    [BUILTIN_DIV] = {{BROADCASTS | RANK_5, 2}},
    [BUILTIN_DYNAMIC_UPDATE_SLICE] = {{INT16, 4}},
    [BUILTIN_EQUAL] = {{INT8, 2}, {INT16, 5}},
    [BUILTIN_EXP] = {{INT8, 2}, {INT16, 2}},
    [BUILTIN_FILL] = {{BOOL, 2}, {INT8, 3}, {INT16, 3}},
    [BUILTIN_FLOOR_DIV] = {{FLOAT32, 2}, {INT8, 3}, {INT16, 3}},
    [BUILTIN_FLOOR_MOD] = {{INT8, 2}, {INT16, 2}},
    [BUILTIN_GATHER] = {{INT8, 2}, {BOOL, 3}, {INT16, 4}, {BATCHED, 5}},
    [BUILTIN_GATHER_ND] = {{INT16, 3}, {BOOL, 5}},
    [BUILTIN_GELU] = {{INT8, 2}, {UINT8, 2}},
    [BUILTIN_GREATER] = {{INT8, 2}},
    [BUILTIN_GREATER_EQUAL] = {NARROW},
    [BUILTIN_L2_NORMALIZATION] = {{INT8, 2}},
    [BUILTIN_LEAKY_RELU] = {{INT16, 2}},
    [BUILTIN_LESS] = {NARROW},
    [BUILTIN_LESS_EQUAL] = {{INT8, 2}},
    [BUILTIN_LOG] = {{INT8, 2}, {INT16, 2}},
    [BUILTIN_LOG_SOFTMAX] = {{INT8, 2}},
    [BUILTIN_LOGISTIC] = {NARROW},
    [BUILTIN_LSTM] = {{HYBRID, 3}, {HYBRID | ASYMMETRIC, 4}},
    [BUILTIN_MAX_POOL_2D] = {NARROW},
    [BUILTIN_MAXIMUM] = {{INT8, 2}, {BROADCASTS | RANK_5, 3}, {INT16, 4}},
    [BUILTIN_MEAN] = {NARROW},
    [BUILTIN_MINIMUM] = {{INT8, 2}, {BROADCASTS | RANK_5, 3}, {INT16, 4}},
    [BUILTIN_MIRROR_PAD] = {NARROW},
    [BUILTIN_MUL] = {{INT8, 2},
                     {AMPLIFIES, 3},
                     {INT16, 4},
                     {INT64, 5},
                     {INT16 | PLAIN, 7},
                     {BROADCASTS | RANK_5, 6}},
    [BUILTIN_NOT_EQUAL] = {{INT8, 2}, {INT16, 4}},
    [BUILTIN_PAD] = {NARROW, {RANK_5, 4}},
    [BUILTIN_PADV2] = {NARROW, {RANK_5, 4}},
    [BUILTIN_REDUCE_MAX] = {NARROW},
    [BUILTIN_REDUCE_MIN] = {NARROW},
    [BUILTIN_REDUCE_PROD] = {{INT8, 2}, {INT16, 2}},
    [BUILTIN_RELU] = {NARROW, {UINT8, 2}},
    [BUILTIN_RELU6] = {NARROW},
    [BUILTIN_RESIZE_BILINEAR] = {{INT8, 2}, {HALF_PIXEL, 3}, {INT16, 4}},
    [BUILTIN_RESIZE_NEAREST_NEIGHBOR] = {{INT8, 2}, {HALF_PIXEL, 3}, {ALIGNED, 3}, {INT16, 4}},
    [BUILTIN_RNN] = {{HYBRID, 2}, {HYBRID | ASYMMETRIC, 3}},
    [BUILTIN_RSQRT] = {NARROW},
    [BUILTIN_SIGN] = {{INT32, 2}},
    [BUILTIN_SLICE] = {{INT8, 2}, {INT16, 4}, {RANK_5, 5}},
    [BUILTIN_SOFTMAX] = {NARROW},
    [BUILTIN_SPACE_TO_DEPTH] = {{INT8, 2}},
    [BUILTIN_SPLIT] = {{INT8, 2}, {INT32, 3}, {INT16, 4}},
    [BUILTIN_SPLIT_V] = {{INT8, 2}},
    [BUILTIN_SQRT] = {{INT8, 2}, {INT16, 2}},
    [BUILTIN_SQUARED_DIFFERENCE] = {{INT8, 2}},
    [BUILTIN_STRIDED_SLICE] = {{INT8, 2}, {BOOL, 3}, {RANK_5, 4}},
    [BUILTIN_SUB] = {{INT8, 2}, {BROADCASTS | RANK_5, 3}, {INT64, 4}, {INT16 | ANY_SCALE, 5}},
    [BUILTIN_SUM] = {{INT8, 2}},
    [BUILTIN_SVDF] = {{HYBRID, 2}, {INT8, 3}, {HYBRID | ASYMMETRIC, 4}},
    [BUILTIN_TANH] = {NARROW},
    [BUILTIN_TILE] = {{INT8, 3}},
    [BUILTIN_TOPK_V2] = {NARROW},
    [BUILTIN_TRANSPOSE] = {{INT8, 2}, {BOOL, 3}, {RANK_5, 4}, {INT16, 5}, {RANK_6, 6}},
    [BUILTIN_TRANSPOSE_CONV] =
        {{INT8, 2}, {INT16, 2}, {FOUR_OPERANDS, 3}, {ACTIVATED, 4}, {INT16 | BIAS_TYPE, 5}},
    [BUILTIN_UNIDIRECTIONAL_SEQUENCE_LSTM] = {{HYBRID, 2}, {HYBRID | ASYMMETRIC, 3}, {INT16, 5}},
    [BUILTIN_UNIDIRECTIONAL_SEQUENCE_RNN] = {{HYBRID, 2}, {HYBRID | ASYMMETRIC, 3}},
    [BUILTIN_WHERE] = {{FLOAT32, 2}, {INT32, 2}, {INT64, 2}, {INT8, 2}, {UINT8, 2}},
};

// It has more than a row of the table holds.
static const Requirement dense_requirements[] = {
    {HYBRID, 3},
    {INT8, 4},
    {KEEPS_RANK, 5},
    {INT16, 7},
    {HYBRID | ASYMMETRIC, 9},
    {INT4_WEIGHTS, 10},
    {INT16 | BIAS_TYPE, 11},
    {HYBRID | PER_AXIS_WEIGHTS, 12},
    {PER_AXIS_WEIGHTS, 10}, // releases up to 2.9 load version 4 with such weights, and give zeroes
    {INT16 | INT4_WEIGHTS, 13},
};

static const unsigned element_features[ELEMENT_COUNT] = {
    [ELEMENT_INT8] = INT8,   [ELEMENT_UINT8] = UINT8,     [ELEMENT_INT16] = INT16,
    [ELEMENT_INT32] = INT32, [ELEMENT_INT64] = INT64,     [ELEMENT_UINT32] = UINT32,
    [ELEMENT_BOOL] = BOOL,   [ELEMENT_FLOAT16] = FLOAT16, [ELEMENT_FLOAT32] = FLOAT32,
    [ELEMENT_INT4] = INT4,
};

// For CAST, from or to the element.
static const int cast_versions[ELEMENT_COUNT] = {
    [ELEMENT_UINT32] = 2,  [ELEMENT_INT8] = 3, [ELEMENT_UINT16] = 4,   [ELEMENT_FLOAT16] = 5,
    [ELEMENT_FLOAT64] = 5, [ELEMENT_INT4] = 6, [ELEMENT_BFLOAT16] = 7,
};

static unsigned when(bool condition, Feature feature) {
    return condition ? (unsigned)feature : 0;
}

static bool is_per_axis(const Type *type) {
    return type->quantization && type->quantization->count > 1;
}

static unsigned option_features(const BuiltinOptions *options) {
    return when(options->asymmetric_quantize_inputs, ASYMMETRIC) |
           when(options->quantized_bias_type, BIAS_TYPE) |
           when(options->dilation_h_factor > 1 || options->dilation_w_factor > 1, DILATED) |
           when(options->keep_num_dims, KEEPS_RANK) | when(options->batch_dims, BATCHED) |
           when(options->half_pixel_centers, HALF_PIXEL) | when(options->align_corners, ALIGNED) |
           when(options->fused_activation_function, ACTIVATED) |
           when(!options->pot_scale_int16, ANY_SCALE);
}

// Of a main operand `x` together with operand 1, which holds the weights if there are any.
static unsigned pair_features(const Type *x, const Type *second, const Type *result) {
    const Quantization *a = x->quantization, *b = second->quantization, *c = result->quantization;
    bool are_images = x->shape.rank == 4 && second->shape.rank == 4;
    return when(!shape_equal(&x->shape, &second->shape), BROADCASTS) |
           when(second->element == ELEMENT_INT4, INT4_WEIGHTS) | when(!a && b, HYBRID) |
           when(is_per_axis(second), PER_AXIS_WEIGHTS) |
           when(are_images && !dim_equal(x->shape.dims[3], second->shape.dims[3]), GROUPED) |
           when(a && b && c && a->scales[0] * b->scales[0] >= c->scales[0], AMPLIFIES);
}

static unsigned features_of(const TfliteOperator *operation) {
    TfliteTensors inputs = operation->inputs;
    Builtin builtin = operation->builtin;
    size_t main =
        builtin == BUILTIN_TRANSPOSE_CONV ? 2 : builtin == BUILTIN_SPLIT || builtin == BUILTIN_FILL;
    const Type *x = &inputs.items[main]->type;
    unsigned features = element_features[x->element] | when(!x->quantization, PLAIN) |
                        when(is_per_axis(x), PER_AXIS) | when(inputs.count == 4, FOUR_OPERANDS) |
                        option_features(&operation->options);
    for (size_t i = 0; i < inputs.count; i++) {
        int rank = inputs.items[i] ? inputs.items[i]->type.shape.rank : 0;
        features |= when(rank >= 5, RANK_5) | when(rank >= 6, RANK_6);
    }
    // An LSTM with coupled gates lacks operand 1.
    size_t second = inputs.count > 2 && !inputs.items[1] ? 2 : 1;
    if (second < inputs.count && inputs.items[second])
        features |=
            pair_features(x, &inputs.items[second]->type, &operation->outputs.items[0]->type);
    return features;
}

static int highest_required(const TfliteOperator *operation, const Requirement *list,
                            size_t count) {
    unsigned features = list[0].version ? features_of(operation) : 0;
    int version = 1;
    for (size_t i = 0; i < count; i++)
        if ((features & list[i].features) == list[i].features)
            version = MAXIMUM(version, list[i].version);
    return version;
}

int tflite_operator_version(const TfliteOperator *operation) {
    int builtin = operation->builtin;
    if (builtin == BUILTIN_CAST) {
        int from = cast_versions[operation->inputs.items[0]->type.element];
        int to = cast_versions[operation->outputs.items[0]->type.element];
        return MAXIMUM(MAXIMUM(from, to), 1);
    }
    if (builtin == BUILTIN_QUANTIZE) {
        const Type *result = &operation->outputs.items[0]->type;
        return is_per_axis(result) ? 3 : result->element == ELEMENT_INT16 ? 2 : 1;
    }
    if (builtin == BUILTIN_FULLY_CONNECTED)
        return highest_required(operation, dense_requirements, COUNT_OF(dense_requirements));
    if (builtin < 0 || builtin >= (int)COUNT_OF(requirements))
        return 1;
    return highest_required(operation, requirements[builtin], MOST_REQUIREMENTS);
}
