// The operators that are one expression, as PyTorch, Keras and TensorFlow spell it.
#include "formats/python/write/script.h"

#include <math.h>

// The kinds of operand 0.
enum { REAL = 1, WHOLE = 2, TRUTH = 4, NUMBER = REAL | WHOLE, ANY = NUMBER | TRUTH };

typedef struct {
    Operator op;
    unsigned kinds;
    const char *templates[FRAMEWORK_COUNT]; // NULL where a framework lacks this form
    bool (*fits)(const Node *node);         // NULL for always
    Reduction reduction;
} Row;

#define CONDITION(name, test)                                                                      \
    static bool name(const Node *node) {                                                           \
        const Attributes *a = node->attributes;                                                    \
        (void)a;                                                                                   \
        return test;                                                                               \
    }
#define RANK(index) value_rank(node_input(node, index))

// PyTorch takes a mask or is_causal, and broadcasts only to the queries' batch.
static bool fits_attention(const Node *node) {
    const Value *q = node_input(node, 0), *mask = node_input(node, 3);
    if (RANK(0) < 3 || (mask && (node->attributes->causal || value_rank(mask) < 2)))
        return false;
    for (int axis = 0; axis < RANK(0) - 3; axis++)
        if (dim_is(value_dim(q, axis), 1) && !dim_is(value_dim(node_output(node), axis), 1))
            return false;
    return true;
}

// clang-format off
CONDITION(is_relu, a->low == 0 && a->high == INFINITY)
CONDITION(is_relu6, a->low == 0 && a->high == 6)
CONDITION(is_unscaled, a->scale == 1)
CONDITION(is_standard_elu, a->scale == 1 && a->slope == 1)
CONDITION(is_gentle, a->slope >= 0 && a->slope <= 1)
CONDITION(is_sixth, (float)a->slope == 1.0F / 6 && a->intercept == 0.5)
CONDITION(is_normal, a->normal)
CONDITION(is_approximate, a->approximate)
CONDITION(has_axes, a->axes != 0)
CONDITION(has_one_axis, axes_count(a->axes) == 1)
CONDITION(has_last_axis, RANK(0) && a->axes == AXIS(RANK(0) - 1))
CONDITION(picks_first, !a->picks_last)
CONDITION(is_forward, !a->reverse && !a->exclusive)
CONDITION(is_top_of_last, !a->smallest && a->axis == RANK(0) - 1)
CONDITION(has_parts, node->output_count > 1)
CONDITION(has_known_parts, node->output_count > 1 && node_is_static(node))
CONDITION(is_depth_major, a->depth_major)
CONDITION(is_depth_minor, !a->depth_major && a->block_size > 1)
CONDITION(is_unbatched, !a->batch_dims)
CONDITION(is_unwrapped, !a->wraps)
CONDITION(is_lookup, !a->batch_dims && a->axis == 0)
CONDITION(is_straight, !a->transpose_a && !a->transpose_b)
CONDITION(transposes_a, a->transpose_a && !a->transpose_b)
CONDITION(transposes_b, !a->transpose_a && a->transpose_b)
CONDITION(has_rank, RANK(0) > 0)
CONDITION(is_attention, fits_attention(node))
CONDITION(is_plain_attention, fits_attention(node) &&
          dim_equal(value_dim(node_input(node, 0), -3), value_dim(node_input(node, 1), -3)))

#define CALL(name, arguments) {"torch." name arguments, "ops." name arguments, "tf." name arguments}
#define HELPER(call) {call, call, call}
#define UNARY(name) CALL(name, "($0)")
#define INFIX(sign) {"#0 " sign " #1", "#0 " sign " #1", "#0 " sign " #1"}
#define NAMED(pytorch, keras, tensorflow, arguments)                                               \
    {"torch." pytorch arguments, "ops." keras arguments, "tf." tensorflow arguments}
#define ACTIVATION(name, tensorflow) {"F." name "($0)", "ops." name "($0)", tensorflow}
#define REDUCE(pytorch, keras, tensorflow)                                                         \
    {"torch." pytorch "($0, dim={axes}, keepdim={keep_dims})",                                     \
     "ops." keras "($0, axis={axes}, keepdims={keep_dims})",                                       \
     "tf.reduce_" tensorflow "($0, axis={axes}, keepdims={keep_dims})"}
#define SCATTER(name)                                                                              \
    {"scatter_nd_reduce($*, \"a" name "\")", "ops.scatter_update($*, reduction=\"" name "\")",     \
     "tf.tensor_scatter_nd_" name "($*)"}
#define ARG_REDUCE(name)                                                                           \
    {"torch." name "($0, dim={axis}, keepdim={keep_dims}).to({type})",                             \
     "ops.cast(ops." name "($0, axis={axis}, keepdims={keep_dims}), {type})",                      \
     "tf.reshape(tf." name "($0, axis={axis}, output_type={type}), {sizes})"}

static const Row rows[] = {
    {OP_ABS, NUMBER, UNARY("abs")},
    {OP_NEGATE, NUMBER, {"-$0", "-$0", "-$0"}},
    {OP_SIGN, NUMBER, UNARY("sign")},
    {OP_FLOOR, REAL, UNARY("floor")},
    {OP_CEIL, REAL, NAMED("ceil", "ceil", "math.ceil", "($0)")},
    {OP_ROUND, REAL, UNARY("round")},
    {OP_SQRT, REAL, UNARY("sqrt")},
    {OP_RSQRT, REAL, NAMED("rsqrt", "rsqrt", "math.rsqrt", "($0)")},
    {OP_EXP, REAL, UNARY("exp")},
    {OP_EXPM1, REAL, NAMED("expm1", "expm1", "math.expm1", "($0)")},
    {OP_LOG1P, REAL, NAMED("log1p", "log1p", "math.log1p", "($0)")},
    {OP_LOG, REAL, NAMED("log", "log", "math.log", "($0)")},
    {OP_SIN, REAL, UNARY("sin")},
    {OP_COS, REAL, UNARY("cos")},
    {OP_TAN, REAL, UNARY("tan")},
    {OP_ASIN, REAL, NAMED("asin", "arcsin", "asin", "($0)")},
    {OP_ACOS, REAL, NAMED("acos", "arccos", "acos", "($0)")},
    {OP_ATAN, REAL, NAMED("atan", "arctan", "atan", "($0)")},
    {OP_SINH, REAL, UNARY("sinh")},
    {OP_COSH, REAL, UNARY("cosh")},
    {OP_TANH, REAL, UNARY("tanh")},
    {OP_ASINH, REAL, NAMED("asinh", "arcsinh", "asinh", "($0)")},
    {OP_ACOSH, REAL, NAMED("acosh", "arccosh", "acosh", "($0)")},
    {OP_ATANH, REAL, NAMED("atanh", "arctanh", "atanh", "($0)")},
    {OP_ERF, REAL, NAMED("erf", "erf", "math.erf", "($0)")},
    {OP_SIGMOID, REAL, UNARY("sigmoid")},
    {OP_NOT, TRUTH, UNARY("logical_not")},
    {OP_NOT, WHOLE, NAMED("bitwise_not", "bitwise_not", "bitwise.invert", "($0)")},

    {OP_CLIP, REAL, ACTIVATION("relu", "tf.nn.relu($0)"), is_relu},
    {OP_CLIP, REAL, ACTIVATION("relu6", "tf.nn.relu6($0)"), is_relu6},
    {OP_CLIP, REAL, NAMED("clamp", "clip", "clip_by_value", "($0, {low}, {high})")},
    {OP_LEAKY_RELU, REAL, {"F.leaky_relu($0, {slope})", "ops.leaky_relu($0, {slope})",
                           "tf.nn.leaky_relu($0, {slope})"}, is_gentle},
    {OP_ELU, REAL, ACTIVATION("elu", "tf.nn.elu($0)"), is_standard_elu},
    {OP_ELU, REAL, {"F.elu($0, {slope})", "ops.elu($0, {slope})"}, is_unscaled},
    {OP_HARD_SIGMOID, REAL, {"F.hardsigmoid($0)", "ops.hard_sigmoid($0)"}, is_sixth},
    {OP_HARD_SIGMOID, REAL, NAMED("clamp", "clip", "clip_by_value", "({slope} * $0 + {intercept}, 0.0, 1.0)")},
    {OP_HARD_SWISH, REAL, {"F.hardswish($0)", "ops.hard_swish($0)", "$0 * tf.nn.relu6($0 + 3.0) / 6.0"}},
    {OP_SILU, REAL, ACTIVATION("silu", "tf.nn.silu($0)")},
    {OP_MISH, REAL, {"F.mish($0)", "keras.activations.mish($0)", "$0 * tf.tanh(tf.nn.softplus($0))"}},
    {OP_SOFTPLUS, REAL, ACTIVATION("softplus", "tf.nn.softplus($0)")},
    {OP_SOFTSIGN, REAL, ACTIVATION("softsign", "tf.nn.softsign($0)")},
    {OP_GELU, REAL, {"F.gelu($0, approximate=\"tanh\")"}, is_approximate},
    {OP_GELU, REAL, {"F.gelu($0)", "ops.gelu($0, approximate={approximate})",
                     "tf.nn.gelu($0, approximate={approximate})"}},

    {OP_ADD, NUMBER, INFIX("+")},
    {OP_SUBTRACT, NUMBER, INFIX("-")},
    {OP_MULTIPLY, NUMBER, INFIX("*")},
    {OP_DIVIDE, REAL, INFIX("/")},
    {OP_DIVIDE, WHOLE, {"torch.div($0, #1, rounding_mode=\"trunc\")",
                        "ops.where(($0 < 0) ^ ($1 < 0), ($0 - $0 % -$1) // $1, $0 // $1)",
                        "tf.truncatediv($0, $1)"}},
    {OP_REMAINDER, WHOLE, {"torch.fmod($0, #1)", NULL, "tf.truncatemod($0, $1)"}},
    {OP_REMAINDER, REAL, {"torch.fmod($0, #1)",  "ops.sign($0) * (ops.abs($0) % ops.abs($1))",
                            "tf.sign($0) * (tf.abs($0) % tf.abs($1))"}},
    {OP_FLOOR_DIVIDE, NUMBER, INFIX("//")},
    {OP_FLOOR_MODULO, NUMBER, INFIX("%")},
    {OP_POWER, NUMBER, NAMED("pow", "power", "pow", "($0, #1)")},
    {OP_MINIMUM, NUMBER, CALL("minimum", "($0, $1)")},
    {OP_MAXIMUM, NUMBER, CALL("maximum", "($0, $1)")},
    {OP_ATAN2, REAL, NAMED("atan2", "arctan2", "atan2", "($0, $1)")},
    {OP_SQUARED_DIFFERENCE, NUMBER, CALL("square", "(#0 - #1)")},
    {OP_PRELU, REAL, CALL("where", "($0 < 0, $0 * #1, $0)")},
    {OP_AND, TRUTH, CALL("logical_and", "($0, $1)")},
    {OP_OR, TRUTH, CALL("logical_or", "($0, $1)")},
    {OP_XOR, TRUTH, NAMED("logical_xor", "logical_xor", "math.logical_xor", "($0, $1)")},
    {OP_AND, WHOLE, NAMED("bitwise_and", "bitwise_and", "bitwise.bitwise_and", "($0, $1)")},
    {OP_OR, WHOLE, NAMED("bitwise_or", "bitwise_or", "bitwise.bitwise_or", "($0, $1)")},
    {OP_XOR, WHOLE, NAMED("bitwise_xor", "bitwise_xor", "bitwise.bitwise_xor", "($0, $1)")},
    {OP_EQUAL, ANY, NAMED("eq", "equal", "equal", "($0, #1)")},
    {OP_NOT_EQUAL, ANY, NAMED("ne", "not_equal", "not_equal", "($0, #1)")},
    {OP_LESS, NUMBER, INFIX("<")},
    {OP_LESS_EQUAL, NUMBER, INFIX("<=")},
    {OP_GREATER, NUMBER, INFIX(">")},
    {OP_GREATER_EQUAL, NUMBER, INFIX(">=")},
    {OP_SELECT, ANY, CALL("where", "($*)")},
    {OP_CAST, ANY, {"$0.to({type})", "ops.cast($0, {type})", "tf.cast($0, {type})"}},
    {OP_FAKE_QUANTIZE, REAL, HELPER("fake_quantize($0, {rounding_step}, {low}, {high})")},
    {OP_REINTERPRET, ANY, {"$0", "$0", "$0"}},
    {OP_IDENTITY, ANY, {"$0", "ops.convert_to_tensor($0)", "tf.identity($0)"}},
    {OP_STOP_GRADIENT, ANY, {"$0.detach()", "ops.stop_gradient($0)", "tf.stop_gradient($0)"}},

    {OP_RESHAPE, ANY, {"$0.reshape({sizes})", "ops.reshape($0, {sizes})", "tf.reshape($0, {sizes})"}},
    {OP_TRANSPOSE, ANY, {"$0.permute{permutation}", "ops.transpose($0, {permutation})",
                         "tf.transpose($0, {permutation})"}},
    {OP_SPLIT, ANY, {"torch.split($0, {dims}, dim={axis})", NULL, "tf.split($0, {dims}, axis={axis})"}, has_parts},
    {OP_SPLIT, ANY, {NULL, "ops.split($0, np.cumsum({dims})[:-1].tolist(), axis={axis})"}, has_known_parts},
    {OP_CONCAT, ANY, {"torch.cat([$*], dim={axis})", "ops.concatenate([$*], axis={axis})",
                      "tf.concat([$*], axis={axis})"}},
    {OP_EXPAND, ANY, CALL("broadcast_to", "($0, {sizes})")},
    {OP_DEPTH_TO_SPACE, ANY, {"F.pixel_shuffle($0, {block_size})"}, is_depth_major},
    {OP_SPACE_TO_DEPTH, ANY, {"F.pixel_unshuffle($0, {block_size})"}, is_depth_major},
    {OP_DEPTH_TO_SPACE, REAL, {NULL, NULL, "tf.nn.depth_to_space($0, {block_size})"}, is_depth_minor},
    {OP_SPACE_TO_DEPTH, REAL, {NULL, NULL, "tf.nn.space_to_depth($0, {block_size})"}, is_depth_minor},
    {OP_RANGE, NUMBER, {"$0 + $1 * torch.arange({count}, dtype={type}, device=$0.device)",
                        "$0 + $1 * ops.cast(ops.arange({count}), {type})",
                        "$0 + $1 * tf.cast(tf.range({count}), {type})"}},
    {OP_RANDOM, ANY, {"torch.randn({sizes})", "keras.random.normal({sizes})", "tf.random.normal({sizes})"}, is_normal},
    {OP_RANDOM, ANY, {"torch.rand({sizes})", "keras.random.uniform({sizes})", "tf.random.uniform({sizes})"}},

    {OP_GATHER, ANY, {"$0[$1]"}, is_lookup},
    {OP_GATHER, ANY, {"$0.index_select({axis}, $1.flatten()).reshape({sizes})",
                      "ops.take($0, $1, axis={axis})", "tf.gather($0, $1, axis={axis})"}, is_unbatched},
    {OP_GATHER_ELEMENTS, ANY, {"torch.gather($0, {axis}, $1.long())"}},
    {OP_GATHER_ND, ANY, {"$0[$1.unbind(-1)]", NULL, "tf.gather_nd($0, $1)"}, is_unbatched},
    {OP_SCATTER, ANY, {"$0.index_copy({axis}, $1.long(), $2)"}, is_unwrapped},
    {OP_SCATTER, ANY, {"$0.index_copy({axis}, $1.long() % $0.shape[{axis}], $2)"}},
    {OP_SCATTER_ND, ANY, {"$0.index_put($1.unbind(-1), $2)", "ops.scatter_update($*)",
                          "tf.tensor_scatter_nd_update($*)"}},
    {OP_SCATTER_ND, NUMBER, {"$0.index_put($1.unbind(-1), $2, accumulate=True)",
                             "ops.scatter_update($*, reduction=\"add\")",
                             "tf.tensor_scatter_nd_add($*)"}, NULL, REDUCTION_SUM},
    {OP_SCATTER_ND, NUMBER, {"scatter_nd_reduce($*, \"prod\")"}, NULL, REDUCTION_PRODUCT},
    {OP_SCATTER_ND, NUMBER, SCATTER("max"), NULL, REDUCTION_MAXIMUM},
    {OP_SCATTER_ND, NUMBER, SCATTER("min"), NULL, REDUCTION_MINIMUM},
    {OP_NON_ZERO, ANY, {"torch.nonzero($0)", "ops.cast(ops.stack(ops.nonzero($0), axis=1), {type})",
                        "tf.where(tf.cast($0, tf.bool))"}, has_rank},

    {OP_REDUCE, WHOLE, {"torch.sum($0, dim={axes}, keepdim={keep_dims}, dtype={type})"}, has_axes, REDUCTION_SUM},
    {OP_REDUCE, NUMBER, REDUCE("sum", "sum", "sum"), has_axes, REDUCTION_SUM},
    {OP_REDUCE, REAL, REDUCE("mean", "mean", "mean"), has_axes, REDUCTION_MEAN},
    {OP_REDUCE, NUMBER, {"torch.prod($0, dim={axes}, keepdim={keep_dims}, dtype={type})"}, has_one_axis, REDUCTION_PRODUCT},
    {OP_REDUCE, NUMBER, {NULL, "ops.prod($0, axis={axes}, keepdims={keep_dims})",
                         "tf.reduce_prod($0, axis={axes}, keepdims={keep_dims})"}, has_axes, REDUCTION_PRODUCT},
    {OP_REDUCE, NUMBER, REDUCE("amax", "max", "max"), has_axes, REDUCTION_MAXIMUM},
    {OP_REDUCE, NUMBER, REDUCE("amin", "min", "min"), has_axes, REDUCTION_MINIMUM},
    {OP_REDUCE, TRUTH, REDUCE("any", "any", "any"), has_axes, REDUCTION_MAXIMUM},
    {OP_REDUCE, TRUTH, REDUCE("all", "all", "all"), has_axes, REDUCTION_MINIMUM},
    {OP_REDUCE, REAL, REDUCE("logsumexp", "logsumexp", "logsumexp"), has_axes, REDUCTION_LOG_SUM_EXP},
    {OP_ARG_REDUCE, NUMBER, ARG_REDUCE("argmax"), picks_first, REDUCTION_MAXIMUM},
    {OP_ARG_REDUCE, NUMBER, ARG_REDUCE("argmin"), picks_first, REDUCTION_MINIMUM},
    {OP_TOP_K, NUMBER, {"stable_top_k($0, {count}, {axis}, not {smallest}, {element})"}},
    {OP_TOP_K, NUMBER, {NULL, "stable_top_k($0, {count}, {element})",
                        "tf.math.top_k($0, {count}, index_type={element})"}, is_top_of_last},
    {OP_CUMULATIVE_SUM, NUMBER, {"torch.cumsum($0, dim={axis}, dtype={type})", "ops.cumsum($0, axis={axis})",
                                 "tf.cumsum($0, axis={axis})"}, is_forward},
    {OP_SOFTMAX, REAL, {"F.softmax($0, dim={axes})", "ops.softmax($0, axis={axes})",
                        "tf.nn.softmax($0, axis={axes})"}, has_one_axis},
    {OP_LOG_SOFTMAX, REAL, {"F.log_softmax($0, dim={axes})", "ops.log_softmax($0, axis={axes})",
                            "tf.nn.log_softmax($0, axis={axes})"}, has_one_axis},
    {OP_L2_NORMALIZE, REAL, {NULL, NULL, "tf.math.l2_normalize($0, epsilon={epsilon}, axis=-1)"}, has_last_axis},

    {OP_MATMUL, REAL, {"$0 @ $1", "ops.matmul($0, $1)", "tf.matmul($0, $1)"}, is_straight},
    {OP_MATMUL, REAL, {"$0.mT @ $1", "ops.matmul(ops.swapaxes($0, -1, -2), $1)",
                       "tf.matmul($0, $1, transpose_a=True)"}, transposes_a},
    {OP_MATMUL, REAL, {"$0 @ $1.mT", "ops.matmul($0, ops.swapaxes($1, -1, -2))",
                       "tf.matmul($0, $1, transpose_b=True)"}, transposes_b},
    {OP_MATMUL, REAL, {"($1 @ $0).mT", "ops.swapaxes(ops.matmul($1, $0), -1, -2)",
                       "tf.matmul($0, $1, transpose_a=True, transpose_b=True)"}},
    // Keras multiplies integer matrices as floats.
    {OP_MATMUL, WHOLE, {"$0 @ $1", "ops.sum(ops.expand_dims($0, -1) * ops.expand_dims($1, -3), axis=-2)",
                        "tf.matmul($0, $1)"}, is_straight},
    {OP_ATTENTION, REAL, {"F.scaled_dot_product_attention($0, $1, $2, $3, is_causal={causal}, scale={scale})"},
     is_plain_attention},
    {OP_ATTENTION, REAL, {"F.scaled_dot_product_attention($0, $1, $2, $3, is_causal={causal}, scale={scale}, "
                          "enable_gqa=True)"}, is_attention},
    {OP_NON_MAX_SUPPRESSION, REAL, HELPER("non_max_suppression($*, {most_boxes})")},
};
// clang-format on

static unsigned kind_of(const Value *value) {
    Element element = value ? value->type.element : ELEMENT_FLOAT32;
    return element_is_float(element) ? REAL : element == ELEMENT_BOOL ? TRUTH : WHOLE;
}

Verdict python_from_template(Script *script, const Node *node) {
    const Attributes *attributes = node->attributes;
    if (attributes->wraps)
        return REFUSED(GAP_NEGATIVE_INDEX);
    for (const Row *row = rows; row < rows + COUNT_OF(rows); row++)
        if (row->op == node->op && row->templates[script->framework] &&
            (row->kinds & kind_of(node_input(node, 0))) &&
            row->reduction == attributes->reduction && (!row->fits || row->fits(node)))
            return python_assign(script, node, row->templates[script->framework]);
    if (node->op == OP_TOP_K && attributes->axis != RANK(0) - 1)
        return REFUSED(GAP_LAYOUT);
    return REFUSED(GAP_OTHER);
}

bool python_has_template(Framework framework, Operator op) {
    for (const Row *row = rows; row < rows + COUNT_OF(rows); row++)
        if (row->op == op && row->templates[framework])
            return true;
    return false;
}
