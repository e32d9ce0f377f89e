// Writes non-maximum suppression.
#include "formats/coreml/write/writer.h"

#include <float.h>
#include <math.h>

enum { BOXES, SCORES, MOST_OVERLAP, LEAST_SCORE };

static Verdict check_suppression(const Target *target, const Node *node) {
    if (!node_input(node, MOST_OVERLAP)->constant)
        return REFUSED(GAP_OTHER, "not with a computed overlap threshold");
    return supported_if(node->attributes->most_boxes > 0, GAP_OTHER);
}

// From two corners to [1, boxes, 4], as centre and size.
static Operand *centred(Writer *writer, Operand *boxes) {
    Operand *first = coreml_slice(writer, boxes, 1, 0, 2);
    Operand *second = coreml_slice(writer, boxes, 1, 2, 2);
    Type pair = first->type;
    Operand *sum = EMIT(writer, "add", pair, {"x", first}, {"y", second});
    Operand *centre = EMIT(writer, "mul", pair, {"x", sum}, {"y", coreml_real(writer, 0.5)});
    Operand *span = EMIT(writer, "sub", pair, {"x", second}, {"y", first});
    Operand *parts[] = {centre, EMIT(writer, "abs", pair, {"x", span})};
    return coreml_reshape(writer, coreml_concat(writer, parts, 2, 1, boxes->type),
                          SHAPE(dim_of(1), pair.shape.dims[0], dim_of(4)));
}

// Gives the chosen boxes, scores and indices, which are padded with -1. From iOS 17 on the boxes
// lie along the last axis, and there is neither a score threshold nor a count.
static Operand *emit_suppression(Writer *writer, const Node *node) {
    bool is_new = coreml_file(writer)->release >= IOS_17;
    int size = node->attributes->most_boxes;
    Operand *boxes = centred(writer, coreml_input(writer, node, BOXES));
    Permutation order = is_new ? PERMUTATION(0, 2, 1) : PERMUTATION(0, 1, 2);
    Shape column = SHAPE(dim_of(1), boxes->type.shape.dims[1], dim_of(1));
    Operand *scores =
        coreml_reshape(writer, coreml_input(writer, node, SCORES), shape_permuted(&column, order));
    boxes = is_new ? coreml_transpose(writer, boxes, order) : boxes;
    Type types[] = {{ELEMENT_FLOAT32, SIZES(1, size, 4)},
                    {ELEMENT_FLOAT32, SIZES(1, size, 1)},
                    {ELEMENT_INT32, SIZES(1, size)},
                    {ELEMENT_INT32, SIZES(1)}};
    for (int i = 0; i < 2; i++)
        types[i].shape = shape_permuted(&types[i].shape, order);
    const Tensor *least = node_input(node, LEAST_SCORE)->constant;
    double bound = least ? fmax(tensor_real(least, 0), -FLT_MAX) : -FLT_MAX;
    return coreml_emit(writer, export_name(writer, node), types, is_new ? 3 : 4,
                       ARGUMENTS({"boxes", boxes}, {"scores", scores},
                                 {"iou_threshold", coreml_input(writer, node, MOST_OVERLAP)},
                                 {"score_threshold", is_new ? NULL : coreml_real(writer, bound)},
                                 {"max_boxes", coreml_integer(writer, size)},
                                 {"per_class_suppression", coreml_flag(writer, false)}));
}

// The choice is made best first, so the score threshold can be applied to its result.
static void *write_suppression(Writer *writer, const Node *node) {
    Operand *made = emit_suppression(writer, node), *zero = coreml_integer(writer, 0);
    Type type = coreml_result_type(node), flags = {ELEMENT_BOOL, type.shape};
    Operand *scores = coreml_reshape(writer, &made[1], type.shape);
    Operand *indices = coreml_reshape(writer, &made[2], type.shape);
    Operand *is_box = EMIT(writer, "greater_equal", flags, {"x", indices}, {"y", zero});
    Operand *is_good = EMIT(writer, "greater", flags, {"x", scores},
                            {"y", coreml_input(writer, node, LEAST_SCORE)});
    Operand *stays = EMIT(writer, "logical_and", flags, {"x", is_box}, {"y", is_good});
    Operand *results = NEW_ARRAY(writer->arena, Operand, 2);
    results[0] = *EMIT(writer, "select", type, {"cond", stays}, {"a", indices}, {"b", zero});
    results[1] =
        *EMIT(writer, "reduce_sum", (Type){ELEMENT_INT32},
              {"x", coreml_cast(writer, stays, ELEMENT_INT32)},
              {"axes", coreml_axes(writer, AXIS(0))}, {"keep_dims", coreml_flag(writer, false)});
    return results;
}

const ExportRow coreml_detection_exports[] = {
    {OP_NON_MAX_SUPPRESSION, "non_maximum_suppression", SINGLES, write_suppression,
     check_suppression},
    {0},
};
