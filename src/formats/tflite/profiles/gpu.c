// LiteRT's GPU delegate: the rules of its compatibility check, and of its parser, which is
// stricter.
//
// The delegate sees every tensor as [batch, height, width, channels], and takes the first axis for
// the batch at any rank. So below rank 4 some operators would work along the wrong axes.
#include "formats/tflite/profiles/profile.h"

#include "ops/ranges.h"

#include <float.h>
#include <math.h>

enum { IMAGE_RANK = 4 };

static bool is_single(const TfliteTensor *tensor) {
    return tensor->data && tensor_count(tensor->data) == 1;
}

static bool is_reduction(Builtin builtin) {
    return builtin == BUILTIN_MEAN || builtin == BUILTIN_SUM || builtin == BUILTIN_REDUCE_MAX ||
           builtin == BUILTIN_REDUCE_MIN || builtin == BUILTIN_REDUCE_PROD;
}

static Verdict check_computed(const TfliteOperator *operation, const TfliteTensor *tensor) {
    if (!tensor || tensor->data)
        return SUPPORTED;
    const Quantization *quantization = tensor->type.quantization;
    if (quantization && (quantization->count > 1 || tensor->type.element == ELEMENT_INT16))
        return REFUSED(GAP_QUANTIZATION);
    if (tflite_rank(tensor))
        return SUPPORTED;
    Verdict verdict = {GAP_RANK, "not on a scalar that is computed", .rank = IMAGE_RANK};
    if (is_reduction(operation->builtin))
        verdict.substitute = substitute_kept_axes;
    if (operation->builtin == BUILTIN_GATHER)
        verdict.substitute = substitute_gather_along_width;
    return verdict;
}

static Verdict check_tensors(const TfliteOperator *operation) {
    bool has_computed = operation->builtin == BUILTIN_DEQUANTIZE;
    for (size_t i = 0; i < operation->inputs.count; i++)
        has_computed |= operation->inputs.items[i] && !operation->inputs.items[i]->data;
    if (!has_computed)
        return REFUSED(GAP_OTHER, "not on constants alone", substitute_constant);
    Verdict verdict = check_computed(operation, tflite_output(operation));
    for (size_t i = 0; i < operation->inputs.count && verdict.gap == GAP_NONE; i++) {
        const TfliteTensor *operand = operation->inputs.items[i];
        verdict = check_computed(operation, operand);
        if (verdict.gap == GAP_RANK && tflite_rank(tflite_output(operation)) == IMAGE_RANK &&
            operation->builtin != BUILTIN_GATHER && operation->builtin != BUILTIN_RESHAPE)
            verdict.substitute = substitute_aligned_ranks;
    }
    return verdict;
}

static Verdict as_image(const TfliteOperator *operation) {
    return tflite_rank(tflite_main_operand(operation)) == IMAGE_RANK
               ? SUPPORTED
               : REFUSED(GAP_RANK, .rank = IMAGE_RANK);
}

static Verdict with_channels(const TfliteOperator *operation) {
    return tflite_rank(tflite_output(operation)) > 1 ? SUPPORTED
                                                     : REFUSED(GAP_RANK, .rank = IMAGE_RANK);
}

// A constant has no batch, and a computed operand must have the result's.
static bool fits_batch(const TfliteTensor *operand, const TfliteTensor *result) {
    int64_t batch = dim_value(result->type.shape.dims[0]);
    int64_t own = tflite_image_size(operand, IMAGE_RANK - tflite_rank(result));
    return own == (operand->data ? 1 : batch);
}

static Verdict check_binary(const TfliteOperator *operation) {
    const TfliteTensor *result = tflite_output(operation);
    Builtin builtin = operation->builtin;
    if (tflite_input(operation, 0) == tflite_input(operation, 1) && builtin != BUILTIN_ADD &&
        builtin != BUILTIN_MUL)
        return REFUSED(GAP_OTHER, "not with one tensor as both operands",
                       substitute_distinct_operands);
    bool has_whole = false, fits = true;
    for (size_t i = 0; i < 2; i++) {
        const TfliteTensor *operand = tflite_input(operation, i);
        bool is_vector = operand->data && tflite_rank(operand) <= 1;
        if (!is_vector && tflite_rank(operand) != tflite_rank(result))
            return REFUSED(GAP_OTHER, "not with operands of two ranks", substitute_aligned_ranks);
        has_whole |= !operand->data && tflite_same_shape(operand, result);
        fits &= fits_batch(operand, result);
    }
    if (!has_whole)
        return REFUSED(GAP_BROADCAST);
    // With three axes and a leading one, nothing is a batch any more.
    return fits ? SUPPORTED
                : REFUSED(GAP_RANK, .rank = tflite_rank(result) == IMAGE_RANK ? 3 : IMAGE_RANK);
}

// It computes a - floor(a / b) * b, which is exact only for a power of two.
static Verdict check_modulo(const TfliteOperator *operation) {
    const TfliteTensor *divisor = tflite_input(operation, 1);
    int exponent;
    return is_single(divisor) && fabs(frexp(tensor_real(divisor->data, 0), &exponent)) == 0.5
               ? check_binary(operation)
               : REFUSED(GAP_OPERATOR);
}

// This is also how Xor is written.
static Verdict check_not_equal(const TfliteOperator *operation) {
    return tflite_input(operation, 0)->type.element == ELEMENT_BOOL
               ? REFUSED(GAP_OTHER, "not for bool", substitute_logic_by_arithmetic)
               : check_binary(operation);
}

static Verdict check_prelu(const TfliteOperator *operation) {
    const TfliteTensor *x = tflite_input(operation, 0), *slopes = tflite_input(operation, 1);
    int64_t channels = tflite_image_size(x, 3);
    bool fits = slopes->data && tflite_rank(slopes) && tflite_rank(x) > 1 &&
                tensor_count(slopes->data) == channels && tflite_image_size(slopes, 3) == channels;
    return fits ? SUPPORTED : REFUSED(GAP_OPERATOR);
}

static Verdict check_select(const TfliteOperator *operation) {
    const TfliteTensor *result = tflite_output(operation);
    if (tflite_input(operation, 0)->data)
        return REFUSED(GAP_OTHER, "not with a constant condition", substitute_select_by_bounds);
    if (tflite_input(operation, 1) == tflite_input(operation, 2))
        return REFUSED(GAP_OTHER, "not with one tensor as both choices", substitute_select_in_full);
    bool is_whole = tflite_same_shape(tflite_input(operation, 0), result), has_tensor = false;
    for (size_t i = 1; i < 3; i++) {
        const TfliteTensor *choice = tflite_input(operation, i);
        has_tensor |= !is_single(choice);
        is_whole &= is_single(choice) ? !tflite_rank(choice) : tflite_same_shape(choice, result);
    }
    if (has_tensor && tflite_rank(result) != IMAGE_RANK)
        return REFUSED(GAP_RANK, .rank = IMAGE_RANK);
    return is_whole ? SUPPORTED
                    : REFUSED(GAP_OTHER, "not with this broadcasting", substitute_select_in_full);
}

static Verdict check_cast(const TfliteOperator *operation) {
    Element from = tflite_input(operation, 0)->type.element;
    Element to = tflite_output(operation)->type.element;
    if (from == ELEMENT_BOOL)
        return REFUSED(GAP_OTHER, "not from bool", substitute_cast_of_bool);
    if (to == ELEMENT_BOOL && from != ELEMENT_FLOAT32)
        return REFUSED(GAP_OTHER, "not from integers to bool", substitute_cast_of_bool);
    bool fits = ELEMENT_BIT(to) & (FLOATS | INT32S | BOOLS);
    return fits ? SUPPORTED : REFUSED(GAP_ELEMENT, .lacking = to);
}

static Verdict check_concatenation(const TfliteOperator *operation) {
    bool has_constant = false;
    for (size_t i = 0; i < operation->inputs.count; i++)
        has_constant |= operation->inputs.items[i]->data != NULL;
    return has_constant ? as_image(operation) : SUPPORTED;
}

// The delegate works out the padding of a TRANSPOSE_CONV as if it were a convolution of its input.
static bool crops_as_asked(const TfliteOperator *operation) {
    const TfliteTensor *x = tflite_main_operand(operation), *weights = tflite_input(operation, 1);
    const int64_t strides[] = {0, operation->options.stride_h, operation->options.stride_w};
    bool agrees = true;
    for (int axis = 1; axis <= 2 && operation->options.padding == TFLITE_SAME; axis++) {
        int64_t last = tflite_image_size(x, axis) - 1, kernel = tflite_image_size(weights, axis);
        int64_t asked =
            last * strides[axis] + kernel - tflite_image_size(tflite_output(operation), axis);
        agrees &= MAXIMUM(asked, 0) / 2 == MAXIMUM(kernel - last % strides[axis] - 1, 0) / 2;
    }
    return agrees;
}

static Verdict check_weighted(const TfliteOperator *operation) {
    bool is_transposed = operation->builtin == BUILTIN_TRANSPOSE_CONV;
    const TfliteTensor *x = tflite_main_operand(operation), *weights = tflite_input(operation, 1);
    const TfliteTensor *bias = tflite_input(operation, is_transposed ? 3 : 2);
    if (operation->options.depth_multiplier > 1 && tflite_image_size(x, 3) > 1)
        return REFUSED(GAP_OTHER, "not with a depth multiplier",
                       substitute_multiplier_by_repeating);
    if (x->data)
        return REFUSED(GAP_OPERATOR, "not on a constant");
    if (bias && !bias->data)
        return REFUSED(GAP_BIAS);
    if (is_transposed && !crops_as_asked(operation))
        return REFUSED(GAP_PADDING);
    if (operation->builtin == BUILTIN_CONV_2D && !weights->data &&
        tflite_image_size(x, 3) != tflite_image_size(weights, 3))
        return REFUSED(GAP_GROUPS, .substitute = substitute_widened_weights);
    if (operation->builtin != BUILTIN_FULLY_CONNECTED)
        return SUPPORTED;
    const Quantization *quantization = weights->type.quantization;
    if (quantization && quantization->count > 1 && quantization->storage == ELEMENT_INT8)
        return REFUSED(GAP_OTHER, "not with a scale for each channel", substitute_dense_by_conv);
    return with_channels(operation);
}

static Verdict check_product(const TfliteOperator *operation) {
    const TfliteTensor *a = tflite_input(operation, 0), *b = tflite_input(operation, 1);
    if (a->data || b->data)
        return a->type.quantization || b->type.quantization
                   ? REFUSED(GAP_QUANTIZATION)
                   : REFUSED(GAP_OTHER, "not with a constant operand", substitute_product_by_layer);
    if (operation->options.adj_x || operation->options.adj_y) // which the parser ignores
        return REFUSED(GAP_OTHER, "not with swapped operands", substitute_explicit_swaps);
    if (tflite_rank(a) == 2 && tflite_rank(b) == 2)
        return REFUSED(GAP_RANK, .rank = 3);
    bool is_alike = tflite_rank(a) == tflite_rank(b) &&
                    tflite_image_size(a, 0) == tflite_image_size(b, 0) &&
                    tflite_image_size(a, 1) == tflite_image_size(b, 1);
    return is_alike ? SUPPORTED : REFUSED(GAP_BROADCAST);
}

static Verdict check_gather(const TfliteOperator *operation) {
    const TfliteTensor *indices = tflite_input(operation, 1);
    if (operation->options.batch_dims)
        return REFUSED(GAP_OPERATOR);
    if (tflite_input(operation, 0)->data)
        return REFUSED(GAP_OTHER, "not from a large constant table", substitute_gather_by_product);
    if (tflite_rank(indices) != 1)
        return REFUSED(GAP_OTHER, "only with a vector of indices", substitute_gather_along_width);
    return tflite_verdict_on_tensor(indices, INT32S);
}

// Only the mean over an image may drop its axes, since that leaves the others where they were.
static Verdict check_mean(const TfliteOperator *operation) {
    bool is_pooling = tflite_rank(tflite_input(operation, 0)) == IMAGE_RANK &&
                      tflite_reduced_axes(operation) == (AXIS(1) | AXIS(2));
    return operation->options.keep_dims || is_pooling
               ? SUPPORTED
               : REFUSED(GAP_OTHER, "not without keeping its axes", substitute_kept_axes);
}

// Beside any finite number the largest float does what an infinity would, unless it is an output.
static Value *substitute_finite_fill(Builder *builder, Node *node, const Verdict *verdict) {
    double fill = 0;
    Value *x = node_input(node, 0);
    if (value_is_output(node_output(node)) || !value_is_uniform(node_input(node, 1), &fill) ||
        isnan(fill) ||
        !((fill < 0 && isfinite(value_range(x).low)) || value_is_finite(x, true, NULL)))
        return NULL;
    return BUILD_WITH(builder, OP_PAD, node->attributes, x,
                      build_scalar_like(builder, x, copysign(FLT_MAX, fill)));
}

static Verdict check_pad(const TfliteOperator *operation) {
    const TfliteTensor *fill = tflite_input(operation, 2);
    if (operation->builtin == BUILTIN_MIRROR_PAD && operation->options.mode != MIRROR_REFLECT)
        return REFUSED(GAP_OPERATOR);
    if (fill && !fill->data)
        return REFUSED(GAP_OPERATOR);
    if (fill && !isfinite(tensor_real(fill->data, 0))) // which it prints into a shader as a word
        return REFUSED(GAP_OPERATOR, .substitute = substitute_finite_fill);
    // Its kernel finds no place in a batch that the operand didn't have.
    if (tflite_image_size(tflite_input(operation, 0), 0) == 1 &&
        tflite_image_size(tflite_output(operation), 0) > 1)
        return REFUSED(GAP_OPERATOR);
    return as_image(operation);
}

static Verdict check_running_sum(const TfliteOperator *operation) {
    // The parser ignores both options, and the kernel a batch that the operand doesn't have.
    bool is_plain = !operation->options.exclusive && !operation->options.reverse;
    bool is_along_batch = !tensor_integer(tflite_input(operation, 1)->data, 0);
    return is_plain && !(is_along_batch && tflite_image_size(tflite_output(operation), 0) == 1)
               ? as_image(operation)
               : REFUSED(GAP_OPERATOR);
}

static Verdict check_slice(const TfliteOperator *operation) {
    return tflite_rank(tflite_output(operation)) >= 3 ? SUPPORTED
                                                      : REFUSED(GAP_RANK, .rank = IMAGE_RANK);
}

static Verdict check_strided_slice(const TfliteOperator *operation) {
    Verdict verdict = tflite_check_forwards(operation);
    return verdict.gap == GAP_NONE ? as_image(operation) : verdict;
}

static Verdict check_blocks(const TfliteOperator *operation) {
    return operation->options.block_size > 1 ? SUPPORTED : REFUSED(GAP_OPERATOR);
}

// It widens float16 only as weights, which are constants.
static Verdict check_dequantize(const TfliteOperator *operation) {
    const TfliteTensor *x = tflite_input(operation, 0);
    return x->data && x->type.quantization ? REFUSED(GAP_OPERATOR) : SUPPORTED;
}

#define HALVES ELEMENT_BIT(ELEMENT_FLOAT16)
// clang-format off
static const ProfileRow rows[] = {
    {BUILTIN_ABS,          FLOATS, BYTES, NULL, 2},
    {BUILTIN_COS,          FLOATS, BYTES, NULL, 2},
    {BUILTIN_ELU,          FLOATS, BYTES, NULL, 2},
    {BUILTIN_EXP,          FLOATS, BYTES, NULL, 2},
    {BUILTIN_FLOOR,        FLOATS, BYTES, NULL, 2},
    {BUILTIN_GELU,         FLOATS, BYTES, NULL, 2},
    {BUILTIN_HARD_SWISH,   FLOATS, BYTES},
    {BUILTIN_LEAKY_RELU,   FLOATS, BYTES, NULL, 2},
    {BUILTIN_LOG,          FLOATS, BYTES, NULL, 2},
    {BUILTIN_LOGISTIC,     FLOATS, BYTES, NULL, 2},
    {BUILTIN_NEG,          FLOATS, BYTES, NULL, 2},
    {BUILTIN_RELU,         FLOATS, BYTES, NULL, 2},
    {BUILTIN_RELU6,        FLOATS, BYTES, NULL, 2},
    {BUILTIN_RELU_N1_TO_1, FLOATS, BYTES, NULL, 2},
    {BUILTIN_RSQRT,        FLOATS, BYTES, NULL, 2},
    {BUILTIN_SIGN,         FLOATS, BYTES, NULL, 2},
    {BUILTIN_SIN,          FLOATS, BYTES, NULL, 2},
    {BUILTIN_SQRT,         FLOATS, BYTES, NULL, 2},
    {BUILTIN_SQUARE,       FLOATS, BYTES, NULL, 2},
    {BUILTIN_TANH,         FLOATS, BYTES, NULL, 2},

    {BUILTIN_ADD,                FLOATS, BYTES, check_binary, 2},
    {BUILTIN_DIV,                FLOATS, BYTES, check_binary, 2},
    {BUILTIN_FLOOR_DIV,          FLOATS, 0,     check_binary, 2},
    {BUILTIN_FLOOR_MOD,          FLOATS, 0,     check_modulo, 2},
    {BUILTIN_MAXIMUM,            FLOATS, BYTES, check_binary, 2},
    {BUILTIN_MINIMUM,            FLOATS, BYTES, check_binary, 2},
    {BUILTIN_MUL,                FLOATS, BYTES, check_binary, 3},
    {BUILTIN_POW,                FLOATS, 0,     check_binary, 2},
    {BUILTIN_SQUARED_DIFFERENCE, FLOATS, BYTES, check_binary, 2},
    {BUILTIN_SUB,                FLOATS, BYTES, check_binary, 2},
    {BUILTIN_EQUAL,              FLOATS, 0,     check_binary, 2},
    {BUILTIN_GREATER,            FLOATS, 0,     check_binary, 2},
    {BUILTIN_GREATER_EQUAL,      FLOATS, 0,     check_binary, 2},
    {BUILTIN_LESS,               FLOATS, 0,     check_binary, 2},
    {BUILTIN_LESS_EQUAL,         FLOATS, 0,     check_binary, 2},
    {BUILTIN_NOT_EQUAL,  FLOATS | BOOLS, 0,     check_not_equal, 2},
    {BUILTIN_PRELU,              FLOATS, BYTES, check_prelu,  1},
    {BUILTIN_SELECT_V2,          FLOATS, 0,     check_select, 1},

    {BUILTIN_CAST,       FLOATS | INT32S | BOOLS, 0,     check_cast},
    {BUILTIN_DEQUANTIZE, HALVES,                  BYTES, check_dequantize, 3},
    {BUILTIN_QUANTIZE,   FLOATS,                  BYTES, NULL,             2},

    {BUILTIN_AVERAGE_POOL_2D,         FLOATS, BYTES, NULL,           2},
    {BUILTIN_BATCH_MATMUL,            FLOATS, BYTES, check_product},
    {BUILTIN_CONV_2D,                 FLOATS, BYTES, check_weighted, 6},
    {BUILTIN_CUMSUM,                  FLOATS, 0,     check_running_sum, 1},
    {BUILTIN_DEPTHWISE_CONV_2D,       FLOATS, BYTES, check_weighted, 6},
    {BUILTIN_FULLY_CONNECTED,         FLOATS, BYTES, check_weighted, 9},
    {BUILTIN_MAX_POOL_2D,             FLOATS, BYTES, NULL,           2},
    {BUILTIN_MEAN,                    FLOATS, BYTES, check_mean},
    {BUILTIN_REDUCE_MAX,              FLOATS, BYTES},
    {BUILTIN_REDUCE_MIN,              FLOATS, BYTES},
    {BUILTIN_REDUCE_PROD,             FLOATS, BYTES},
    {BUILTIN_RESIZE_BILINEAR,         FLOATS, BYTES, NULL,           3},
    {BUILTIN_RESIZE_NEAREST_NEIGHBOR, FLOATS, BYTES, NULL,           3},
    {BUILTIN_SOFTMAX,                 FLOATS, BYTES, with_channels,  2},
    {BUILTIN_SUM,                     FLOATS, BYTES},
    {BUILTIN_TRANSPOSE_CONV,          FLOATS, BYTES, check_weighted, 3},

    {BUILTIN_CONCATENATION,  FLOATS, BYTES, check_concatenation, 2},
    {BUILTIN_DEPTH_TO_SPACE, FLOATS, BYTES, check_blocks},
    {BUILTIN_GATHER,         FLOATS, BYTES, check_gather,        1},
    {BUILTIN_MIRROR_PAD,     FLOATS, BYTES, check_pad,           2},
    {BUILTIN_PAD,            FLOATS, BYTES, check_pad,           2},
    {BUILTIN_PADV2,          FLOATS, 0,     check_pad,           2},
    {BUILTIN_RESHAPE,        FLOATS, BYTES, NULL,                1},
    {BUILTIN_SLICE,          FLOATS, BYTES, check_slice,         2},
    {BUILTIN_SPACE_TO_DEPTH, FLOATS, BYTES, check_blocks,        2},
    {BUILTIN_SPLIT,          FLOATS, BYTES},
    {BUILTIN_SPLIT_V,        FLOATS, BYTES},
    {BUILTIN_STRIDED_SLICE,  FLOATS, BYTES, check_strided_slice, 4},
    {BUILTIN_TILE,           FLOATS, BYTES},
    {BUILTIN_TRANSPOSE,      FLOATS, BYTES, NULL,                4},

    {BUILTIN_ARG_MAX,      FLOATS, BYTES, .substitute = substitute_arg_reduce_by_reduce},
    {BUILTIN_ARG_MIN,      FLOATS, BYTES, .substitute = substitute_arg_reduce_by_reduce},
    {BUILTIN_LOGICAL_AND,  BOOLS,         .substitute = substitute_logic_by_arithmetic},
    {BUILTIN_LOGICAL_NOT,  BOOLS,         .substitute = substitute_logic_by_arithmetic},
    {BUILTIN_LOGICAL_OR,   BOOLS,         .substitute = substitute_logic_by_arithmetic},
    {BUILTIN_REDUCE_ALL,   FLOATS}, // which sends bools through the reductions of floats
    {BUILTIN_REDUCE_ANY,   FLOATS},
    {BUILTIN_ROUND,        FLOATS,        .substitute = substitute_round_by_floor},
    {0},
};
// clang-format on

static bool feeds_one_select(const Value *condition) {
    const Node *user = value_only_user(condition);
    return user && user->op == OP_SELECT;
}

// The delegate takes a comparison only if one SELECT_V2 is all that uses it. A Cast gives a bool
// that anything may use.
static Value *give_comparison_one_user(Builder *builder, Node *node) {
    if (!operator_has(node->op, COMPARES) || feeds_one_select(node_output(node)) ||
        node_input(node, 0)->type.element != ELEMENT_FLOAT32)
        return NULL;
    Value *one = build_scalar(builder, ELEMENT_FLOAT32, 1);
    Value *truth = BUILD(builder, OP_SELECT, build_like(builder, node, NULL, node_input(node, 0)),
                         one, build_scalar_like(builder, one, 0));
    return build_cast(builder, truth, ELEMENT_BOOL);
}

const Profile tflite_gpu_profile = {
    .title = "the GPU delegate",
    .rows = rows,
    .most_rank = IMAGE_RANK,
    .takes_half_weights = true,
    .is_gpu = true,
    .check = check_tensors,
    .fusions = (const RewriteRule[]){{ANY_OPERATOR, give_comparison_one_user}, {0}},
};
