// The operator of Fast R-CNN.
#include "build/idioms.h"
#include "formats/cntk/read/reader.h"

// Each image has the same number of boxes, as [boxes, 4].
static Value *import_roi_pooling(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    CntkOperand x = cntk_operand(import, 0), boxes = cntk_operand(import, 1);
    REQUIRE(context, import_attribute(import, "spatialScale"),
            "it is older than CNTK 2.1, whose boxes have another meaning");
    REQUIRE(context, !import_flag(import, "poolingType", false), "it can pool only maxima");
    REQUIRE(context, x.rank == 3 && boxes.rank == 2 && x.dynamic == boxes.dynamic,
            "it takes an image and a matrix of boxes");
    int sizes[2];
    import_window_sizes(import, "roiOutputShape", 2, 1, sizes);
    Attributes pool = {.bins = {sizes[1], sizes[0]},
                       .scale = import_real(import, "spatialScale", 1)};
    Shape image = cntk_static_shape(x);
    Value *images = cntk_samples(builder, x, &image);
    Dim count = value_dim(boxes.value, -2);
    Value *owners =
        build_repeat(builder, build_iota(builder, ELEMENT_INT32, value_dim(images, 0)), 0, count);
    Value *y = BUILD_WITH(builder, OP_ROI_POOL, &pool, images,
                          build_flatten(builder, boxes.value, boxes.dynamic + 1), owners);
    Shape result = *value_shape(y);
    result.dims[0] = count;
    return build_reshape(builder, y, cntk_shape_with(context, x, &result));
}

const ImportRow cntk_detection_imports[] = {
    {"ROIPooling", import_roi_pooling},
    {0},
};
