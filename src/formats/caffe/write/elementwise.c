// Activations, and arithmetic between tensors.
#include "formats/caffe/write/writer.h"
#include "ops/ranges.h"

#include <float.h>

Top *caffe_power(Writer *writer, Top *x, double scale, double shift, double power) {
    if (scale == 1 && shift == 0 && power == 1)
        return x;
    CaffePower *settings =
        SETTINGS(writer, CaffePower, .scale = (float)scale, .has.scale = scale != 1,
                 .shift = (float)shift, .power = (float)power, .has.power = power != 1);
    return ADD_LAYER(writer, &x->shape, x, .type = "Power", .power_param = settings);
}

void *caffe_write_plainly(Writer *writer, const Node *node) {
    return ADD_LAYER(writer, NULL, caffe_operand(writer, 0), .type = export_name(writer, node));
}

static void *write_root(Writer *writer, const Node *node) {
    return caffe_power(writer, caffe_operand(writer, 0), 1, 0, node->op == OP_SQRT ? 0.5 : -0.5);
}

static void *write_negate(Writer *writer, const Node *node) {
    return caffe_power(writer, caffe_operand(writer, 0), -1, 0, 1);
}

static Top *rectified(Writer *writer, Top *x) {
    return ADD_LAYER(writer, NULL, x, .type = "ReLU");
}

static Top *difference(Writer *writer, Top *a, Top *b) {
    CaffeEltwise *settings = NEW(writer->arena, CaffeEltwise);
    PUSH(writer->arena, settings->coeff, 1);
    PUSH(writer->arena, settings->coeff, -1);
    return caffe_add(writer, &(CaffeLayer){.type = "Eltwise", .eltwise_param = settings},
                     (Top *[]){a, b}, 2, NULL);
}

// A Power with a scale of zero is the one way to a constant of x's shape. It would make NaN of an
// infinity, so an operand that may hold one goes through a Sigmoid first.
static Top *at_least(Writer *writer, Top *x, double bound) {
    if (bound == 0)
        return rectified(writer, x);
    Top *finite = value_is_finite(node_input(writer->node, 0), true, NULL)
                      ? x
                      : ADD_LAYER(writer, NULL, x, .type = "Sigmoid");
    CaffeEltwise *settings =
        SETTINGS(writer, CaffeEltwise, .has.operation = true, .operation = CAFFE_ELTWISE_MAX);
    return caffe_add(writer, &(CaffeLayer){.type = "Eltwise", .eltwise_param = settings},
                     (Top *[]){x, caffe_power(writer, finite, 0, bound, 1)}, 2, NULL);
}

// BVLC Caffe 1.0 has neither a Clip nor a minimum: min(x, high) = -max(-x, -high).
static void *write_clip(Writer *writer, const Node *node) {
    double low = node->attributes->low, high = node->attributes->high;
    Top *x = caffe_operand(writer, 0);
    if (low > -FLT_MAX)
        x = at_least(writer, x, low);
    if (high < FLT_MAX)
        x = caffe_power(writer, at_least(writer, caffe_power(writer, x, -1, 0, 1), -high), -1, 0,
                        1);
    return x;
}

static void *write_leaky_relu(Writer *writer, const Node *node) {
    return ADD_LAYER(writer, NULL, caffe_operand(writer, 0), .type = "ReLU",
                     .relu_param = SETTINGS(writer, CaffeRelu,
                                            .negative_slope = (float)node->attributes->slope));
}

static void *write_elu(Writer *writer, const Node *node) {
    Top *y = ADD_LAYER(writer, NULL, caffe_operand(writer, 0), .type = "ELU",
                       .elu_param = SETTINGS(writer, CaffeElu, .has.alpha = true,
                                             .alpha = (float)node->attributes->slope));
    return caffe_power(writer, y, node->attributes->scale, 0, 1);
}

static Verdict check_softmax(const Target *target, const Node *node) {
    return axes_count(node->attributes->axes) == 1 ? SUPPORTED : REFUSED(GAP_OTHER);
}

static void *write_softmax(Writer *writer, const Node *node) {
    return ADD_LAYER(writer, NULL, caffe_operand(writer, 0), .type = "Softmax",
                     .softmax_param = SETTINGS(writer, CaffeSoftmax, .has.axis = true,
                                               .axis = axes_first(node->attributes->axes)));
}

static bool is_whole(const Node *node, int index) {
    return shape_equal(value_shape(node_input(node, index)), value_shape(node_output(node)));
}

// The axes from the first to the last along which an operand varies.
typedef struct {
    int first, end;
    Shape sizes;  // of the result along them
    bool is_full; // the operand has those sizes, and doesn't repeat in between
} Span;

static Span span_of(const Node *node, const Value *operand) {
    const Shape *whole = value_shape(node_output(node));
    Shape own = shape_padded(value_shape(operand), whole->rank);
    Axes varying = axes_range(0, own.rank) & ~shape_unit_axes(&own);
    Span span = {varying ? axes_first(varying) : 0};
    while (varying >> span.end)
        span.end++;
    Axes outside = axes_range(0, own.rank) & ~axes_range(span.first, span.end);
    span.sizes = shape_without(whole, outside);
    own = shape_without(&own, outside);
    span.is_full = shape_equal(&own, &span.sizes);
    return span;
}

// A constant operand as a blob over a span.
static Tensor blob_over(Context *context, const Value *constant, int rank, const Span *span) {
    Shape own = shape_padded(value_shape(constant), rank);
    int64_t sizes[MAX_RANK];
    shape_required(context, &own, sizes, "a size");
    Tensor view =
        tensor_reshaped(context, constant->constant, span->sizes.rank, sizes + span->first);
    shape_required(context, &span->sizes, sizes, "a size");
    return tensor_broadcast(&view, span->sizes.rank, sizes);
}

static Verdict check_prelu(const Target *target, const Node *node) {
    Span span = span_of(node, node_input(node, 1));
    bool is_per_channel = span.end == 0 || (span.first == 1 && span.end == 2);
    return node_input(node, 1)->constant && is_whole(node, 0) && is_per_channel &&
                   value_rank(node_output(node)) >= 2
               ? SUPPORTED
               : REFUSED(GAP_OTHER, "only with a constant slope for each channel");
}

static void *write_prelu(Writer *writer, const Node *node) {
    const Value *y = node_output(node);
    Span channels = {1, 2, SHAPE(value_dim(y, 1))};
    Top *top = ADD_LAYER(writer, NULL, caffe_operand(writer, 0), .type = "PReLU");
    caffe_add_blob(writer, top,
                   blob_over(writer->context, node_input(node, 1), value_rank(y), &channels));
    return top;
}

// The operand that may be smaller than the result, or constant; the other is the layer's bottom.
static int lesser_operand(const Node *node) {
    return !is_whole(node, 0) || (node_input(node, 0)->constant && is_whole(node, 1)) ? 0 : 1;
}

static Verdict check_same_shapes(const Target *target, const Node *node) {
    return is_whole(node, 0) && is_whole(node, 1) ? SUPPORTED : REFUSED(GAP_BROADCAST);
}

static Verdict check_affine(const Target *target, const Node *node) {
    int lesser = lesser_operand(node);
    const Value *operand = node_input(node, lesser);
    if (!is_whole(node, !lesser))
        return REFUSED(GAP_BROADCAST);
    if (operand->constant)
        return node->op == OP_SUBTRACT ? REFUSED(GAP_OTHER) : SUPPORTED;
    Span span = span_of(node, operand);
    return node->op == OP_MULTIPLY && span.is_full && span.end ? SUPPORTED
                                                               : check_same_shapes(target, node);
}

static void *write_eltwise(Writer *writer, const Node *node) {
    CaffeEltwise *settings = SETTINGS(writer, CaffeEltwise, .has.operation = true,
                                      .operation = node->op == OP_MULTIPLY  ? CAFFE_ELTWISE_PROD
                                                   : node->op == OP_MAXIMUM ? CAFFE_ELTWISE_MAX
                                                                            : CAFFE_ELTWISE_SUM);
    Top *first = caffe_operand(writer, 0), *second = caffe_operand(writer, 1);
    if (node->op == OP_SUBTRACT)
        return difference(writer, first, second);
    return caffe_add(writer, &(CaffeLayer){.type = "Eltwise", .eltwise_param = settings},
                     (Top *[]){first, second}, 2, NULL);
}

// The sum that only adds a constant to a product, which one layer can do together; or NULL.
static const Node *following_sum(const Node *node) {
    const Node *sum = value_only_user(node_output(node));
    if (node->op != OP_MULTIPLY || !sum || sum->op != OP_ADD)
        return NULL;
    const Value *bias = match_other(sum, node_output(node));
    return bias->constant && type_equal(&node_output(sum)->type, &node_output(node)->type) ? sum
                                                                                           : NULL;
}

static Span span_of_both(const Node *node, const Value *a, const Value *b) {
    Shape shape = shape_broadcast(node->graph->context, value_shape(a), value_shape(b));
    return span_of(node, &(Value){.type.shape = shape});
}

// x * scale + bias. A lone bias is a Scale too, since more toolchains have that than Bias.
static Top *scaled(Writer *writer, Top *x, const Value *scale, const Value *bias) {
    double factor = 1, shift = 0;
    if ((!scale || value_is_uniform(scale, &factor)) && (!bias || value_is_uniform(bias, &shift)))
        return caffe_power(writer, x, factor, shift, 1);
    static const float one = 1;
    Span span = span_of_both(writer->node, scale ? scale : bias, bias ? bias : scale);
    CaffeScale *settings =
        SETTINGS(writer, CaffeScale, .axis = span.first, .has.axis = span.first != 1,
                 .num_axes = span.sizes.rank, .bias_term = bias);
    // OpenCV folds a Scale into the layer before it as if it went by channels.
    if (span.first != 1 || span.end != 2)
        x = ADD_LAYER(writer, NULL, x, .type = "Split");
    Top *top = ADD_LAYER(writer, NULL, x, .type = "Scale", .scale_param = settings);
    Value ones = {.constant = &(Tensor){ELEMENT_FLOAT32, .data = &one}};
    caffe_add_blob(writer, top,
                   blob_over(writer->context, scale ? scale : &ones, x->shape.rank, &span));
    if (bias)
        caffe_add_blob(writer, top, blob_over(writer->context, bias, x->shape.rank, &span));
    return top;
}

static void *write_affine(Writer *writer, const Node *node) {
    int lesser = lesser_operand(node);
    const Value *operand = node_input(node, lesser);
    if (!operand->constant && is_whole(node, lesser))
        return write_eltwise(writer, node);
    Top *x = caffe_operand(writer, !lesser);
    if (!operand->constant) {
        // As in a squeeze-and-excitation block, which has its gate from the batch axis on.
        Span span = span_of(node, operand);
        if (span.first == 1 && dim_is(x->shape.dims[0], 1))
            span = (Span){0, span.end, shape_padded(&span.sizes, span.end)};
        CaffeLayer layer = {.type = "Scale",
                            .scale_param =
                                SETTINGS(writer, CaffeScale, .axis = span.first, .has.axis = true)};
        Top *gate = caffe_reshaped(writer, caffe_top_of(writer, operand), &span.sizes);
        return caffe_add(writer, &layer, (Top *[]){x, gate}, 2, NULL);
    }
    if (node->op == OP_ADD)
        return scaled(writer, x, NULL, operand);
    const Node *sum = following_sum(node);
    if (!sum)
        return scaled(writer, x, operand, NULL);
    caffe_define(writer, node_output(sum),
                 scaled(writer, x, operand, match_other(sum, node_output(node))));
    return NULL;
}

static Verdict check_power(const Target *target, const Node *node) {
    double exponent;
    return is_whole(node, 0) && value_is_uniform(node_input(node, 1), &exponent)
               ? SUPPORTED
               : REFUSED(GAP_OTHER, "only with one constant exponent");
}

static void *write_power(Writer *writer, const Node *node) {
    double exponent = 1;
    value_is_uniform(node_input(node, 1), &exponent);
    return caffe_power(writer, caffe_operand(writer, 0), 1, 0, exponent);
}

const ExportRow caffe_elementwise_exports[] = {
    {OP_ABS, "AbsVal"},
    {OP_EXP, "Exp"},
    {OP_LOG, "Log"},
    {OP_SIGMOID, "Sigmoid"},
    {OP_SOFTPLUS, "BNLL"},
    {OP_TANH, "TanH"},
    {OP_SQRT, .write = write_root},
    {OP_RSQRT, .write = write_root},
    {OP_NEGATE, .write = write_negate},
    {OP_CLIP, .write = write_clip},
    {OP_LEAKY_RELU, .write = write_leaky_relu},
    {OP_ELU, .write = write_elu},
    {OP_SOFTMAX, .write = write_softmax, check_softmax},
    {OP_PRELU, .write = write_prelu, check_prelu},
    {OP_ADD, .write = write_affine, check_affine},
    {OP_SUBTRACT, .write = write_affine, check_affine},
    {OP_MULTIPLY, .write = write_affine, check_affine},
    {OP_MAXIMUM, .write = write_eltwise, check_same_shapes},
    {OP_POWER, .write = write_power, check_power},
    {0},
};
