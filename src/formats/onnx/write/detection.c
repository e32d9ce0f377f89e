// The operators of object detectors.
#include "formats/onnx/write/writer.h"

#include <float.h>

// ONNX gives a row of (image, class, box) for each choice, and no padding.
static void *write_non_max_suppression(Writer *writer, const Node *node) {
    Edge *operands[4];
    for (int i = 0; i < 4; i++)
        operands[i] = onnx_operand_as(writer, node, i, ELEMENT_FLOAT32);
    Edge *most = INTEGER_LIST(writer, node->attributes->most_boxes);
    Edge *rows = EMIT(writer, "NonMaxSuppression",
                      onnx_emit_with_axes(writer, "Unsqueeze", operands[0], AXIS(0)),
                      onnx_emit_with_axes(writer, "Unsqueeze", operands[1], AXIS(0) | AXIS(1)),
                      most, operands[2], operands[3]);
    Edge *chosen = EMIT(writer, "Gather", rows, onnx_scalar(writer, ELEMENT_INT64, 2));
    onnx_set_integer(writer, chosen, "axis", 1);
    Edge *count = EMIT(writer, "Size", chosen);
    onnx_define(writer, node->outputs[1],
                onnx_emit_cast(writer, count, ELEMENT_INT64, ELEMENT_INT32));
    Edge *zeroes =
        EMIT(writer, "Expand", INTEGER_LIST(writer, 0), EMIT(writer, "Sub", most, count));
    Edge *padded = onnx_set_integer(writer, EMIT(writer, "Concat", chosen, zeroes), "axis", 0);
    return onnx_emit_cast(writer, padded, ELEMENT_INT64, ELEMENT_INT32);
}

static void *write_roi_align(Writer *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    Edge *y = EMIT(writer, "RoiAlign", onnx_operand(writer, node, 0), onnx_operand(writer, node, 1),
                   onnx_operand_as(writer, node, 2, ELEMENT_INT64));
    onnx_set_text(writer, y, "mode", attributes->reduction == REDUCTION_MAXIMUM ? "max" : "avg");
    onnx_set_integer(writer, y, "output_height", attributes->bins[0]);
    onnx_set_integer(writer, y, "output_width", attributes->bins[1]);
    onnx_set_integer(writer, y, "sampling_ratio", attributes->bin_samples);
    if (onnx_opset(writer->target) >= 16 && attributes->coordinates != COORDINATES_HALF_PIXEL)
        onnx_set_text(writer, y, "coordinate_transformation_mode", "output_half_pixel");
    return onnx_set_real(writer, y, "spatial_scale", attributes->scale);
}

static Verdict check_regions(const Target *target, const Node *node) {
    int opset = onnx_opset(target);
    if (opset >= 22)
        return REFUSED(GAP_OPERATOR, "ONNX Runtime runs it only up to --opset 21");
    return supported_if(node->attributes->coordinates != COORDINATES_HALF_PIXEL || opset >= 16,
                        GAP_OPERATOR);
}

static void *write_roi_pool(Writer *writer, const Node *node) {
    Builder *builder = onnx_file(writer)->builder;
    Value *boxes = node_input(node, 1);
    Value *images = build_cast(builder, node_input(node, 2), boxes->type.element);
    Value *regions = CONCAT(builder, 1, build_unsqueeze(builder, images, AXIS(1)), boxes);
    Edge *y = EMIT(writer, "MaxRoiPool", onnx_operand(writer, node, 0), onnx_edge(writer, regions));
    onnx_set_integers(writer, y, "pooled_shape", node->attributes->bins, 2);
    return onnx_set_real(writer, y, "spatial_scale", node->attributes->scale);
}

const ExportRow onnx_detection_exports[] = {
    {OP_NON_MAX_SUPPRESSION, "NonMaxSuppression", 0, write_non_max_suppression, .since = 10},
    {OP_ROI_ALIGN, "RoiAlign", REALS, write_roi_align, check_regions, 10},
    {OP_ROI_POOL, "MaxRoiPool", FLOATS, write_roi_pool, check_regions},
    {0},
};
