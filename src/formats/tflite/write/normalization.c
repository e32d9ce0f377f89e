// Softmax and the norms.
#include "formats/tflite/write/writer.h"

#include <math.h>

static Verdict over_last_axis(const Target *target, const Node *node) {
    if (!node->attributes->axes)
        return REFUSED(GAP_OPERATOR);
    return node->attributes->axes == tflite_last_axis(node) ? SUPPORTED : REFUSED(GAP_LAYOUT);
}

// Scales that differ only by a factor are the same integers under another beta.
static void *write_softmax(Writer *writer, const Node *node) {
    const Value *x = node_input(node, 0);
    const Node *scaling = value_made_by(x, OP_REINTERPRET);
    const Quantization *seen = x->type.quantization,
                       *stored = scaling ? node_input(scaling, 0)->type.quantization : NULL;
    BuiltinOptions options = {.beta = 1};
    if (seen && stored && stored->count == 1 && stored->zero_points[0] == seen->zero_points[0]) {
        options.beta = seen->scales[0] / stored->scales[0];
        x = node_input(scaling, 0);
    }
    TfliteTensor *logits = tflite_tensor(writer, x);
    return tflite_emit(writer, tflite_builtin_for(writer, node), &options, TENSORS(logits),
                       tflite_result(writer, node));
}

// The kernel divides by max(norm, 1e-6).
static Verdict check_l2_normalize(const Target *target, const Node *node) {
    if (fabs(node->attributes->epsilon - 1e-12) > 1e-18 || value_rank(node_output(node)) > 4)
        return REFUSED(GAP_OPERATOR);
    return over_last_axis(target, node).gap == GAP_NONE ? SUPPORTED : REFUSED(GAP_OPERATOR);
}

static Verdict check_local_response(const Target *target, const Node *node) {
    if (node->attributes->neighbours % 2 == 0)
        return REFUSED(GAP_OPERATOR);
    return value_rank(node_output(node)) == 4 ? SUPPORTED : REFUSED(GAP_RANK, .rank = 4);
}

static void *write_local_response(Writer *writer, const Node *node) {
    const Attributes *norm = node->attributes;
    BuiltinOptions options = {.radius = norm->neighbours / 2,
                              .bias = (float)norm->epsilon,
                              .alpha = (float)(norm->strength / norm->neighbours),
                              .beta = (float)norm->exponent};
    return tflite_emit(writer, tflite_builtin_for(writer, node), &options,
                       tflite_operands(writer, node), tflite_result(writer, node));
}

const ExportRow tflite_normalization_exports[] = {
    {OP_SOFTMAX, BUILTIN(SOFTMAX), FLOATS, write_softmax, over_last_axis, .quantized = NARROW,
     .most_rank = 6},
    {OP_LOG_SOFTMAX, BUILTIN(LOG_SOFTMAX), FLOATS, .check = over_last_axis, .quantized = BYTES},
    {OP_L2_NORMALIZE, BUILTIN(L2_NORMALIZATION), FLOATS, .check = check_l2_normalize,
     .quantized = BYTES},
    {OP_LOCAL_RESPONSE_NORM, BUILTIN(LOCAL_RESPONSE_NORMALIZATION), FLOATS, write_local_response,
     check_local_response},
    {0},
};
