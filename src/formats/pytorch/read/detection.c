// torchvision's operators on boxes.
#include "formats/pytorch/read/operators.h"

#include <math.h>

// Each region begins with the index of its image.
static Value *import_regions(Import *import) {
    Builder *builder = import->builder;
    Value *regions = pytorch_value(import, "rois");
    Attributes bins = {
        .bins = {import_int(import, "pooled_height", 1), import_int(import, "pooled_width", 1)},
        .scale = pytorch_real(import, "spatial_scale", 1)};
    if (import->variant == OP_ROI_ALIGN) {
        bins.bin_samples = import_int(import, "sampling_ratio", 0);
        bins.bin_samples = MAXIMUM(bins.bin_samples, 0);
        bins.reduction = REDUCTION_MEAN;
        bins.coordinates =
            import_flag(import, "aligned", false) ? COORDINATES_HALF_PIXEL : COORDINATES_ASYMMETRIC;
    }
    return BUILD_WITH(
        builder, (Operator)import->variant, &bins, pytorch_self(import),
        build_slice(builder, regions, 1, dim_of(1), dim_of(4)),
        build_cast(builder, build_index(builder, regions, 1, dim_of(0)), ELEMENT_INT32));
}

static Value *import_suppression(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Value *boxes = pytorch_value(import, "dets");
    int64_t most = dim_range(context, value_dim(boxes, 0)).high;
    REQUIRE(context, most <= INT32_MAX,
            "nothing bounds its number of boxes; fix that with --shape, or take the topk first");
    Value *chosen =
        BUILD_WITH(builder, OP_NON_MAX_SUPPRESSION, ATTRIBUTES(.most_boxes = (int)most), boxes,
                   pytorch_value(import, "scores"),
                   build_scalar_like(builder, boxes, pytorch_real(import, "iou_threshold", 0)),
                   build_scalar_like(builder, boxes, -INFINITY));
    return build_slice(builder, value_item(chosen, 0), 0, dim_of(0),
                       *build_contents(builder, value_item(chosen, 1), (Interval){0, most}).items);
}

const ImportRow pytorch_detection_imports[] = {
    {"torchvision.nms", import_suppression},
    {"torchvision.roi_align", import_regions, OP_ROI_ALIGN},
    {"torchvision.roi_pool", import_regions, OP_ROI_POOL},
    {0},
};
