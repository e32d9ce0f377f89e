// Non-maximum suppression.
#include "formats/tflite/write/writer.h"

#include <float.h>
#include <math.h>

// The kernel drops a box whose overlap equals the threshold, and wants that to be at most 1.
static TfliteTensor *overlap_threshold(Writer *writer, const Value *threshold) {
    const Type *type = &threshold->type;
    double real = 0;
    if (value_is_uniform(threshold, &real))
        return tflite_real(writer, type,
                           real < 0    ? 0
                           : real >= 1 ? 1
                           : real == 0 ? FLT_MIN
                                       : nextafterf((float)real, 1));
    TfliteTensor *raised = tflite_temporary(writer, *type),
                 *given = tflite_tensor(writer, threshold);
    return tflite_emit(writer, BUILTIN_ADD,
                       OPTIONS_OF(.fused_activation_function = FUSED_RELU_N1_TO_1),
                       TENSORS(given, tflite_real(writer, type, FLT_EPSILON / 2)), raised);
}

static void *write_suppression(Writer *writer, const Node *node) {
    TfliteTensors operands = tflite_operands(writer, node);
    TfliteTensor *most = tflite_integer(writer, node->attributes->most_boxes);
    TfliteTensor *overlap =
        tflite_as_shape(writer, overlap_threshold(writer, node_input(node, 2)), (Shape){0});
    TfliteTensor *score = tflite_as_shape(writer, operands.items[3], (Shape){0});
    tflite_emit_many(writer, tflite_builtin_for(writer, node), NULL,
                     TENSORS(operands.items[0], operands.items[1], most, overlap, score),
                     tflite_results(writer, node));
    return NULL;
}

const ExportRow tflite_detection_exports[] = {
    {OP_NON_MAX_SUPPRESSION, BUILTIN(NON_MAX_SUPPRESSION_V4), FLOATS, write_suppression},
    {0},
};
