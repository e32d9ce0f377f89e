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

// The kernel has two faults. It puts each box that it has chosen back among the candidates, and
// counts on its overlap with itself to drop it; so one without an area is chosen again and again.
// And it takes equal scores, which are common in a quantized model, in no certain order.
#define FAR_AWAY 1e30

// Each box without an area becomes one of its own, far from all others. `numbers` are distinct.
static Value *with_areas(Builder *builder, Value *boxes, Value *numbers) {
    Value *sides = BUILD(builder, OP_SUBTRACT, build_slice(builder, boxes, 1, dim_of(2), dim_of(2)),
                         build_slice(builder, boxes, 1, dim_of(0), dim_of(2)));
    Value *area =
        BUILD(builder, OP_ABS, build_reduce(builder, sides, REDUCTION_PRODUCT, AXIS(1), true));
    Shape row = SIZES(4);
    Value *others = build_affine(
        builder, build_unsqueeze(builder, numbers, AXIS(1)),
        build_reals(builder, ELEMENT_FLOAT32, &row, (double[]){0, 1, 0, 1}),
        build_reals(builder, ELEMENT_FLOAT32, &row, (double[]){FAR_AWAY, 0, 2 * FAR_AWAY, 1}));
    return BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_GREATER, area, 0), boxes,
                 others);
}

// The boxes are sorted first, by a TopK that keeps equals in order, and their ranks are the scores.
static Value *substitute_sorted_boxes(Builder *builder, Node *node, const Verdict *verdict) {
    Value *boxes = node_input(node, 0), *scores = node_input(node, 1), *least = node_input(node, 3);
    Dim count = value_dim(boxes, 0);
    Value *lowest = build_scalar_like(builder, scores, -INFINITY);
    scores = BUILD(builder, OP_SELECT, BUILD(builder, OP_GREATER, scores, least), scores, lowest);
    Value *best =
        BUILD_WITH(builder, OP_TOP_K, ATTRIBUTES(.count = count, .element = ELEMENT_INT32), scores);
    Value *order = value_item(best, 1), *ranks = build_iota(builder, ELEMENT_FLOAT32, count);
    Value *merits =
        BUILD(builder, OP_SELECT, BUILD(builder, OP_GREATER, value_item(best, 0), lowest),
              BUILD(builder, OP_NEGATE, ranks), lowest);
    boxes = with_areas(builder, BUILD(builder, OP_GATHER, boxes, order), ranks);
    Value *chosen = BUILD_WITH(builder, OP_NON_MAX_SUPPRESSION, node->attributes, boxes, merits,
                               node_input(node, 2), lowest);
    // With one more position, since the padding asks for the first even if there are no boxes.
    order = build_pad_axis(builder, order, 0, dim_of(0), dim_of(1), NULL);
    Value *places = BUILD(builder, OP_GATHER, order, value_item(chosen, 0)),
          *length = value_item(chosen, 1);
    Value *is_real =
        BUILD(builder, OP_LESS, build_iota(builder, ELEMENT_INT32, value_dim(places, 0)), length);
    return BUNDLE(builder->context,
                  BUILD(builder, OP_SELECT, is_real, places, build_scalar_like(builder, places, 0)),
                  length);
}

static bool is_far_away(const Value *others) {
    const Node *sum = value_made_by(others, OP_ADD);
    const Tensor *numbers = (sum ? node_input(sum, 1) : others)->constant;
    return numbers && tensor_count(numbers) && tensor_real(numbers, 0) == (float)FAR_AWAY;
}

// The substitute's own node is known by its boxes. Of constants it would only make others.
static Verdict check_suppression(const Target *target, const Node *node) {
    if (!tflite_has_builtin(target, BUILTIN_NON_MAX_SUPPRESSION_V4))
        return REFUSED(GAP_OPERATOR);
    const Value *boxes = node_input(node, 0);
    const Node *select = value_made_by(boxes, OP_SELECT);
    bool is_taken = (select && is_far_away(node_input(select, 2))) ||
                    dim_is(value_dim(boxes, 0), 0) ||
                    (boxes->constant && node_input(node, 1)->constant) ||
                    boxes->type.element != ELEMENT_FLOAT32;
    return is_taken ? SUPPORTED : REFUSED(GAP_OTHER, .substitute = substitute_sorted_boxes);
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
