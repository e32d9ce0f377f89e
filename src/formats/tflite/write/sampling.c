// Resizing.
#include "formats/tflite/write/writer.h"

#include "ops/resize.h"
#include "ops/window.h"
#include <float.h>

static const ResizeRule *resize_rule_of(const Node *node) {
    bool is_nearest = node->attributes->interpolation == INTERPOLATION_NEAREST;
    if (node->attributes->interpolation == INTERPOLATION_CUBIC || node->attributes->antialias)
        return NULL;
    for (const ResizeRule *rule = tflite_resize_rules;
         rule < tflite_resize_rules + RESIZE_RULE_COUNT; rule++)
        if (resize_agrees_with(node, is_nearest ? rule->nearest : rule->linear, rule->rounding))
            return rule;
    return NULL;
}

static Verdict check_resize(const Target *target, const Node *node) {
    Axes axes = node->attributes->axes, image = AXIS(1) | AXIS(2);
    int rank = value_rank(node_output(node));
    if (!resize_rule_of(node) || axes_count(axes) > 2 || rank > 4 || rank < 3 ||
        axes_have(axes, 0) || (axes_have(axes, 1) && axes_have(axes, 3)))
        return REFUSED(GAP_OPERATOR);
    if (rank < 4)
        return REFUSED(GAP_RANK, .rank = 4);
    if (axes & ~image)
        return REFUSED(GAP_LAYOUT);
    bool is_plain_integer =
        !node_is_quantized(node) && !element_is_float(node_output(node)->type.element);
    return is_plain_integer ? REFUSED(GAP_OPERATOR) : SUPPORTED;
}

static void *write_resize(Writer *writer, const Node *node) {
    const ResizeRule *rule = resize_rule_of(node);
    bool is_nearest = node->attributes->interpolation == INTERPOLATION_NEAREST;
    TfliteTensor *sizes = export_sizes(writer, value_shape(node_output(node))->dims + 1, 2);
    BuiltinOptions options = {.align_corners = (int8_t)rule->align_corners,
                              .half_pixel_centers = (int8_t)rule->half_pixel_centers};
    return tflite_emit(
        writer, is_nearest ? BUILTIN_RESIZE_NEAREST_NEIGHBOR : tflite_builtin_for(writer, node),
        &options, TENSORS(tflite_operand(writer, node, 0), sizes), tflite_result(writer, node));
}

const ExportRow tflite_sampling_exports[] = {
    {OP_RESIZE, BUILTIN(RESIZE_BILINEAR), FLOATS, write_resize, check_resize, .quantized = NARROW,
     .shares_scales = true},
    {0},
};
