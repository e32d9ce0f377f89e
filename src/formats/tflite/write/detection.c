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

// The kernel puts each box that it has chosen back among the candidates, and counts on its overlap
// with itself to drop it. So one without an area would be chosen again and again. Each of those is
// replaced by a box of its own, far from all others.
#define FAR_AWAY 1e30

static Value *substitute_flat_boxes(Builder *builder, Node *node, const Verdict *verdict) {
    Value *boxes = node_input(node, 0);
    Value *sides = BUILD(builder, OP_SUBTRACT, build_slice(builder, boxes, 1, dim_of(2), dim_of(2)),
                         build_slice(builder, boxes, 1, dim_of(0), dim_of(2)));
    Value *area =
        BUILD(builder, OP_ABS, build_reduce(builder, sides, REDUCTION_PRODUCT, AXIS(1), true));
    Shape row = SIZES(4);
    Value *numbers = build_iota(builder, ELEMENT_FLOAT32, value_dim(boxes, 0));
    Value *others = build_affine(
        builder, build_unsqueeze(builder, numbers, AXIS(1)),
        build_reals(builder, ELEMENT_FLOAT32, &row, (double[]){0, 1, 0, 1}),
        build_reals(builder, ELEMENT_FLOAT32, &row, (double[]){FAR_AWAY, 0, 2 * FAR_AWAY, 1}));
    Value *has_area = build_with_scalar(builder, OP_GREATER, area, 0);
    return build_like(builder, node, NULL, BUILD(builder, OP_SELECT, has_area, boxes, others));
}

static bool is_far_away(const Value *others) {
    const Node *sum = value_made_by(others, OP_ADD);
    const Tensor *numbers = (sum ? node_input(sum, 1) : others)->constant;
    return numbers && tensor_count(numbers) && tensor_real(numbers, 0) == (float)FAR_AWAY;
}

static Verdict check_suppression(const Target *target, const Node *node) {
    const Value *boxes = node_input(node, 0);
    const Node *select = value_made_by(boxes, OP_SELECT);
    bool have_areas = boxes->constant || (select && is_far_away(node_input(select, 2)));
    for (int64_t at = 0; boxes->constant && at < tensor_count(boxes->constant); at += 4)
        have_areas &=
            fabs((tensor_real(boxes->constant, at + 2) - tensor_real(boxes->constant, at)) *
                 (tensor_real(boxes->constant, at + 3) - tensor_real(boxes->constant, at + 1))) > 0;
    return have_areas || boxes->type.element != ELEMENT_FLOAT32
               ? SUPPORTED
               : REFUSED(GAP_OTHER, .substitute = substitute_flat_boxes);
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
    {OP_NON_MAX_SUPPRESSION, BUILTIN(NON_MAX_SUPPRESSION_V4), FLOATS, write_suppression,
     check_suppression},
    {0},
};
