// Activations, arithmetic and comparisons.
#include "export/substitutes.h"
#include "formats/ncnn/write/writer.h"
#include "ops/ranges.h"

#include <float.h>
#include <math.h>

// The codes of UnaryOp and of BinaryOp that are used outside the table.
enum { ABSOLUTE, NEGATE, SQUARE = 4, SQUARE_ROOT = 5, RECIPROCAL = 15 };
enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM_OF, MINIMUM_OF, SUBTRACT_FROM = 7, DIVIDE_INTO };
enum { ANGLE = 10, REVERSED_ANGLE };

// An activation's settings have the keys from 0 on in its own layer, and are an array when fused.
typedef struct {
    const char *type;
    int fused_code;
    int count;
    double numbers[2];
} ActivationForm;

// For a node with one operand. The type is NULL if the row has it.
static ActivationForm activation_form(const Node *node) {
    const Attributes *with = node->attributes;
    switch (node->op) {
    case OP_CLIP:
        if (with->low == 0 && with->high == INFINITY)
            return (ActivationForm){"ReLU", NCNN_FUSED_RELU};
        return (ActivationForm){
            "Clip", NCNN_FUSED_CLIP, 2, {fmax(with->low, -FLT_MAX), fmin(with->high, FLT_MAX)}};
    case OP_LEAKY_RELU:
        return (ActivationForm){NULL, NCNN_FUSED_LEAKY, 1, {with->slope}};
    case OP_SIGMOID:
        return (ActivationForm){NULL, NCNN_FUSED_SIGMOID};
    case OP_MISH:
        return (ActivationForm){NULL, NCNN_FUSED_MISH};
    case OP_HARD_SWISH:
        return (ActivationForm){NULL, NCNN_FUSED_HARD_SWISH, 2, {1.0 / 6, 0.5}};
    case OP_HARD_SIGMOID:
        return (ActivationForm){.count = 2, .numbers = {with->slope, with->intercept}};
    case OP_ELU:
        return (ActivationForm){with->scale == 1 ? "ELU" : "SELU", .count = 1 + (with->scale != 1),
                                .numbers = {with->slope, with->scale}};
    default:
        return (ActivationForm){0};
    }
}

void *ncnn_write_plainly(Writer *writer, const Node *node) {
    ActivationForm form = activation_form(node);
    Blob *y = ncnn_apply(writer, form.type ? form.type : export_name(writer, node),
                         ncnn_any_operand(writer, 0));
    for (int key = 0; key < form.count; key++)
        ncnn_set_real(writer, key, form.numbers[key]);
    if (node->attributes->approximate)
        ncnn_set(writer, 0, 1);
    return y;
}

void *ncnn_fuse_activation(Writer *writer, Blob *result) {
    const Node *user = value_only_user(node_output(writer->node));
    ActivationForm form = user ? activation_form(user) : (ActivationForm){0};
    if (!user || !form.fused_code)
        return result;
    ncnn_set(writer, NCNN_KEY_ACTIVATION, form.fused_code);
    if (form.count)
        ncnn_set_reals(writer, NCNN_KEY_ACTIVATION_NUMBERS, form.numbers, form.count);
    ncnn_define(writer, node_output(user), result);
    return NULL;
}

static Verdict check_hard_sigmoid(const Target *target, const Node *node) {
    return supported_if(node->attributes->slope > 0, GAP_OTHER);
}

static Blob *add_unary(Writer *writer, int code, Blob *x) {
    Blob *y = ncnn_apply(writer, "UnaryOp", x);
    ncnn_set(writer, 0, code);
    return y;
}

static void *write_unary(Writer *writer, const Node *node) {
    return add_unary(writer, export_row(writer->target, node->op)->code,
                     ncnn_any_operand(writer, 0));
}

// ncnn's own reciprocal square root has only 12 bits on x86.
static void *write_rsqrt(Writer *writer, const Node *node) {
    return add_unary(writer, RECIPROCAL,
                     add_unary(writer, SQUARE_ROOT, ncnn_any_operand(writer, 0)));
}

// Whether it is one number that a setting can hold.
static bool is_number(const Value *value, double *real) {
    const Tensor *constant = ncnn_constant(value);
    if (!constant || tensor_count(constant) != 1)
        return false;
    *real = tensor_real(constant, 0);
    return isfinite(*real);
}

// The vectorized power and logarithm give NaN at zero, so the scalar layers Power and Log are used.
static Verdict check_power(const Target *target, const Node *node) {
    return is_number(node_input(node, 1), &(double){0})
               ? SUPPORTED
               : REFUSED(GAP_OTHER, "not with an exponent that varies");
}

static void *write_power(Writer *writer, const Node *node) {
    double exponent = tensor_real(ncnn_constant(node_input(node, 1)), 0);
    Blob *x = ncnn_any_operand(writer, 0);
    if (exponent == 2)
        return add_unary(writer, SQUARE, x);
    Blob *y = ncnn_apply(writer, "Power", x);
    ncnn_set_real(writer, 0, exponent);
    return y;
}

static Blob *add_with_number(Writer *writer, int code, Blob *x, double real) {
    Blob *y = ncnn_apply(writer, "BinaryOp", x);
    ncnn_set(writer, 0, code);
    ncnn_set(writer, 1, 1);
    ncnn_set_real(writer, 2, real);
    return y;
}

// Whether `value` has one number for each place along the first axis of the frame.
static bool is_per_channel(Frame frame, const Value *value, const Shape *whole) {
    Shape own = ncnn_framed(frame, value_shape(value));
    return dim_equal(own.dims[0], whole->dims[0]) &&
           (shape_unit_axes(&own) | AXIS(0)) == axes_range(0, own.rank);
}

// A vector that is as long as the other operand's first axis is broadcast along that axis.
static Blob *broadcast_operand(Writer *writer, Frame frame, int index, const Shape *whole) {
    const Value *own = node_input(writer->node, index), *other = node_input(writer->node, !index);
    Blob *blob = export_handle(writer, own);
    Shape others = ncnn_framed(frame, value_shape(other));
    if (blob && blob->shape.rank == 1 && is_per_channel(frame, own, whole) &&
        shape_equal(&others, whole) && !is_per_channel(frame, other, whole))
        return blob;
    return ncnn_framed_operand(writer, frame, index);
}

// `reversed` is the code for the operands in the other order.
static Blob *add_binary(Writer *writer, int code, int reversed) {
    const Value *a = node_input(writer->node, 0), *b = node_input(writer->node, 1);
    double real = 0;
    if (is_number(b, &real))
        return add_with_number(writer, code, ncnn_any_operand(writer, 0), real);
    if (is_number(a, &real))
        return add_with_number(writer, reversed, ncnn_any_operand(writer, 1), real);
    Frame frame = ncnn_frame(writer->node);
    Shape shape = ncnn_framed(frame, value_shape(node_output(writer->node)));
    Blob *operands[2];
    bool is_even = shape_equal(value_shape(a), value_shape(b));
    if (is_even)
        shape = ncnn_any_operand(writer, ncnn_constant(a) != NULL)->shape;
    for (int i = 0; i < 2; i++)
        operands[i] =
            is_even ? ncnn_operand(writer, i, shape) : broadcast_operand(writer, frame, i, &shape);
    Blob *y = ncnn_add(writer, "BinaryOp", shape, operands, 2);
    ncnn_set(writer, 0, code);
    return y;
}

// Each code that doesn't commute, and that for the other order.
static int reversed_code(int code) {
    static const int8_t pairs[][2] = {
        {SUBTRACT, SUBTRACT_FROM}, {DIVIDE, DIVIDE_INTO}, {ANGLE, REVERSED_ANGLE}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (pairs[i][0] == code)
            return pairs[i][1];
    return code;
}

static void *write_binary(Writer *writer, const Node *node) {
    int code = export_row(writer->target, node->op)->code;
    return add_binary(writer, code, reversed_code(code));
}

// The constant operand of a node that has one number of it for each channel, or NULL.
static const Value *channel_constant(const Node *node) {
    Frame frame = ncnn_frame(node);
    Shape whole = ncnn_framed(frame, value_shape(node_output(node)));
    int index = !ncnn_constant(node_input(node, 0));
    const Value *constant = node_input(node, index);
    bool fits = ncnn_constant(constant) && is_per_channel(frame, constant, &whole) &&
                shape_equal(value_shape(node_input(node, !index)), value_shape(node_output(node)));
    return fits && !dim_is(whole.dims[0], 1) ? constant : NULL;
}

// Scale works in place, and also takes over a bias that follows.
static void *write_multiply(Writer *writer, const Node *node) {
    if (node_input(node, 0) == node_input(node, 1))
        return add_unary(writer, SQUARE, ncnn_any_operand(writer, 0));
    const Value *factors = channel_constant(node);
    if (!factors)
        return write_binary(writer, node);
    const Node *user = value_only_user(node_output(node));
    const Value *bias = user && user->op == OP_ADD ? channel_constant(user) : NULL;
    Blob *x = ncnn_framed_operand(writer, ncnn_frame(node), node_input(node, 0) == factors);
    Blob *y = ncnn_apply(writer, "Scale", x);
    ncnn_set(writer, 0, tensor_count(ncnn_constant(factors)));
    ncnn_set(writer, 1, bias != NULL);
    ncnn_add_floats(writer, ncnn_constant(factors));
    if (bias)
        ncnn_add_floats(writer, ncnn_constant(bias));
    ncnn_define(writer, node_output(bias ? user : node), y);
    return NULL;
}

static Verdict check_prelu(const Target *target, const Node *node) {
    const Value *slopes = node_input(node, 1);
    return is_number(slopes, &(double){0}) || channel_constant(node) == slopes
               ? ncnn_check_frame(target, node)
               : REFUSED(GAP_OTHER);
}

static void *write_prelu(Writer *writer, const Node *node) {
    const Tensor *slopes = ncnn_constant(node_input(node, 1));
    Blob *y = ncnn_apply(writer, "PReLU", ncnn_framed_operand(writer, ncnn_frame(node), 0));
    ncnn_set(writer, 0, tensor_count(slopes));
    ncnn_add_floats(writer, slopes);
    return y;
}

// A comparison asks whether a difference, or its negated magnitude, is above zero or reaches it.
enum { SWAPPED = 1, OR_EQUAL = 2, MAGNITUDE = 4, NEGATED = 8 };

static bool is_finite(const Value *value) {
    RealRange range = value_range(value);
    return (isfinite(range.low) && isfinite(range.high)) ||
           (!value->constant && value_is_finite(value, true, NULL));
}

// Equal infinities have no difference.
static Verdict check_comparison(const Target *target, const Node *node) {
    const Value *a = node_input(node, 0), *b = node_input(node, 1);
    bool is_strict = !(export_row(target, node->op)->code & OR_EQUAL);
    return is_strict || (a != b && (is_finite(a) || is_finite(b)))
               ? ncnn_check_frame(target, node)
               : REFUSED(GAP_FINAL, "not where both operands may be infinite");
}

static void *write_comparison(Writer *writer, const Node *node) {
    int steps = export_row(writer->target, node->op)->code;
    Blob *y = steps & SWAPPED ? add_binary(writer, SUBTRACT_FROM, SUBTRACT)
                              : add_binary(writer, SUBTRACT, SUBTRACT_FROM);
    if (steps & MAGNITUDE)
        y = add_unary(writer, NEGATE, add_unary(writer, ABSOLUTE, y));
    y = ncnn_apply(writer, "Threshold", y);
    ncnn_set_real(writer, 0, steps & OR_EQUAL ? -FLT_MIN : 0);
    return steps & NEGATED ? add_with_number(writer, SUBTRACT_FROM, y, 1) : y;
}

static void *write_not(Writer *writer, const Node *node) {
    return add_with_number(writer, SUBTRACT_FROM, ncnn_any_operand(writer, 0), 1);
}

// x where `keeps` is 1, and zero where it is 0. A product would spread infinities, so x is bounded:
// by 0, or by a power that overflows. ncnn's 1 / 0 may be NaN.
static Value *build_kept(Builder *builder, Value *x, Value *keeps) {
    double real = 0;
    if (value_is_uniform(x, &real) && isfinite(real))
        return BUILD(builder, OP_MULTIPLY, keeps, x);
    Value *bound = build_with_scalar(builder, OP_POWER, BUILD(builder, OP_ADD, keeps, keeps), 200);
    return BUILD(builder, OP_MAXIMUM, BUILD(builder, OP_MINIMUM, x, bound),
                 BUILD(builder, OP_NEGATE, bound));
}

static Value *substitute_select(Builder *builder, Node *node, const Verdict *verdict) {
    Value *simpler = substitute_select_by_bounds(builder, node, verdict);
    if (simpler || !node_is_plain_float32(node))
        return simpler;
    Value *yes = build_cast(builder, node_input(node, 0), ELEMENT_FLOAT32);
    Value *no = build_scalar_with(builder, OP_SUBTRACT, 1, yes);
    Value *taken = build_kept(builder, node_input(node, 1), yes);
    return BUILD(builder, OP_ADD, taken, build_kept(builder, node_input(node, 2), no));
}

static bool may_be_nan(const Value *value) {
    if (!value->constant)
        return !value_is_finite(value, true, NULL);
    for (int64_t i = tensor_count(value->constant); i-- > 0;)
        if (isnan(tensor_real(value->constant, i)))
            return true;
    return false;
}

// No layer selects, so this row only names the way round.
static Verdict check_select(const Target *target, const Node *node) {
    FOR_EACH_AMONG(choice, node, 1, node->input_count)
    if (may_be_nan(choice))
        return REFUSED(GAP_FINAL, "not where a choice may be NaN");
    return REFUSED(GAP_OPERATOR, .substitute = substitute_select);
}

static Verdict check_cast(const Target *target, const Node *node) {
    Element from = node_input(node, 0)->type.element, to = node_output(node)->type.element;
    if (from == ELEMENT_FLOAT32 && to == ELEMENT_BOOL)
        return REFUSED(GAP_OTHER, .substitute = substitute_cast_of_bool);
    return ncnn_constant(node_output(node)) || (from == ELEMENT_BOOL && to == ELEMENT_FLOAT32)
               ? SUPPORTED
               : REFUSED(GAP_OTHER, "every tensor must be float32");
}

// Whoever uses float16 weights writes them.
static void *write_cast(Writer *writer, const Node *node) {
    return ncnn_constant(node_output(node)) ? NULL : ncnn_any_operand(writer, 0);
}

#define UNARY(op, number)                                                                          \
    { op, "UnaryOp", .write = write_unary, .code = (number) }
#define BINARY(op, number)                                                                         \
    { op, "BinaryOp", 0, write_binary, ncnn_check_frame, .code = (number) }
#define COMPARISON(op, steps)                                                                      \
    { op, .write = write_comparison, check_comparison, .code = (steps) }

const ExportRow ncnn_elementwise_exports[] = {
    {OP_CLIP, "Clip"},
    {OP_LEAKY_RELU, "ReLU"},
    {OP_ELU, "ELU"},
    {OP_SIGMOID, "Sigmoid"},
    {OP_TANH, "TanH"},
    {OP_HARD_SIGMOID, "HardSigmoid", .check = check_hard_sigmoid},
    {OP_HARD_SWISH, "HardSwish"},
    {OP_SILU, "Swish"},
    {OP_MISH, "Mish"},
    {OP_GELU, "GELU"},
    {OP_SOFTPLUS, "BNLL"}, // Softplus overflows
    {OP_ERF, "Erf"},
    {OP_LOG, "Log"},
    {OP_RSQRT, .write = write_rsqrt},
    UNARY(OP_ABS, ABSOLUTE),
    UNARY(OP_NEGATE, NEGATE),
    UNARY(OP_FLOOR, 2),
    UNARY(OP_CEIL, 3),
    UNARY(OP_SQRT, SQUARE_ROOT),
    UNARY(OP_EXP, 7),
    UNARY(OP_SIN, 9),
    UNARY(OP_COS, 10),
    UNARY(OP_TAN, 11),
    UNARY(OP_ASIN, 12),
    UNARY(OP_ACOS, 13),
    UNARY(OP_ATAN, 14),
    UNARY(OP_ROUND, 18),
    UNARY(OP_SIGN, 20),
    UNARY(OP_EXPM1, 21),
    UNARY(OP_SINH, 22),
    UNARY(OP_ASINH, 23),
    UNARY(OP_COSH, 24),
    UNARY(OP_ACOSH, 25),
    UNARY(OP_ATANH, 26),
    UNARY(OP_LOG1P, 27),
    BINARY(OP_ADD, ADD),
    BINARY(OP_SUBTRACT, SUBTRACT),
    BINARY(OP_DIVIDE, DIVIDE),
    BINARY(OP_MAXIMUM, MAXIMUM_OF),
    BINARY(OP_MINIMUM, MINIMUM_OF),
    BINARY(OP_ATAN2, ANGLE),

    BINARY(OP_AND, MINIMUM_OF),
    BINARY(OP_OR, MAXIMUM_OF),
    {OP_MULTIPLY, .write = write_multiply, ncnn_check_frame, .code = MULTIPLY},
    {OP_POWER, .write = write_power, check_power},
    {OP_PRELU, .write = write_prelu, check_prelu},
    COMPARISON(OP_GREATER, 0),
    COMPARISON(OP_LESS, SWAPPED),
    COMPARISON(OP_LESS_EQUAL, SWAPPED | OR_EQUAL),
    COMPARISON(OP_GREATER_EQUAL, OR_EQUAL),
    COMPARISON(OP_NOT_EQUAL, MAGNITUDE | OR_EQUAL | NEGATED),
    COMPARISON(OP_XOR, MAGNITUDE | OR_EQUAL | NEGATED),
    COMPARISON(OP_EQUAL, MAGNITUDE | OR_EQUAL),
    {OP_NOT, .write = write_not},
    {OP_SELECT, "BinaryOp", .check = check_select},
    {OP_CAST, .write = write_cast, check_cast},
    {0},
};
