// The layers of forks that enlarge an image.
#include "build/pooling.h"
#include "formats/caffe/read/reader.h"

#include <float.h>
#include <math.h>

static Dim interpolated_size(Import *import, const CaffeInterp *given, Dim size, int axis) {
    Context *context = import->context;
    if (import->input_count == 2)
        return value_dim(import_image_input(import, 1), axis);
    if (given->has.shrink_factor == given->has.zoom_factor && given->has.height && given->has.width)
        return dim_of(caffe_positive(import, axis == 2 ? given->height : given->width, "its size"));
    REQUIRE(context, given->has.shrink_factor || given->has.zoom_factor,
            "it needs zoom_factor, shrink_factor, height and width, or a second bottom");
    Dim gaps =
        dim_floor_divide(context, dim_subtract(context, size, dim_of(1)),
                         dim_of(caffe_positive(import, given->shrink_factor, "shrink_factor")));
    Dim zoom = dim_of(caffe_positive(import, given->zoom_factor, "zoom_factor"));
    return dim_add(context, dim_multiply(context, gaps, zoom), dim_of(1));
}

// DeepLab's layer: bilinear, with the corners aligned.
static Value *import_interp(Import *import) {
    const CaffeInterp *given = caffe_layer(import)->interp_param;
    caffe_require_bottoms(import, 1, 2);
    caffe_require_settings(import, &given->header);
    REQUIRE(import->context, given->pad_beg <= 0 && given->pad_end <= 0,
            "its pads can only crop, so they must not be positive");
    Value *x = build_pad(import->builder, import_image_input(import, 0),
                         SIZES(0, 0, given->pad_beg, given->pad_beg),
                         SIZES(0, 0, given->pad_end, given->pad_end), PAD_CONSTANT, NULL);
    Shape shape = *value_shape(x);
    for (int axis = 2; axis < 4; axis++)
        shape.dims[axis] = interpolated_size(import, given, shape.dims[axis], axis);
    return BUILD_WITH(import->builder, OP_RESIZE,
                      ATTRIBUTES(.shape = shape, .axes = AXIS(2) | AXIS(3),
                                 .interpolation = INTERPOLATION_LINEAR,
                                 .coordinates = COORDINATES_ALIGN_CORNERS),
                      x);
}

// With one bottom it is the layer of the YOLO ports, which repeats each pixel. SegNet's
// has a second, the mask of a pooling, and puts each value back where that says it came from.
static Value *import_upsample(Import *import) {
    enum { LARGEST_SCALE = 1 << 16 };
    Context *context = import->context;
    const CaffeUpsample *given = caffe_layer(import)->upsample_param;
    caffe_require_bottoms(import, 1, 2);
    caffe_require_settings(import, &given->header);
    bool has_mask = import->input_count == 2;
    REQUIRE(context, has_mask || given->has.scale || given->has.scale_h || given->has.upsample_h,
            "it needs a scale, since the forks' defaults differ");
    REQUIRE(context,
            given->scale >= 1 && given->scale <= LARGEST_SCALE &&
                given->scale == floorf(given->scale),
            "its scale must be a whole number");
    const int64_t scales[] = {given->scale_h, given->scale_w};
    const int64_t sizes[] = {given->upsample_h, given->upsample_w};
    const bool is_odd[] = {given->pad_out_h, given->pad_out_w};
    Value *x = import_image_input(import, 0);
    Shape shape = *value_shape(x);
    for (int i = 0; i < 2; i++) {
        Dim scale = dim_of(scales[i] ? scales[i] : (int64_t)given->scale);
        Dim size = dim_multiply(context, shape.dims[i + 2], scale);
        REQUIRE(context, has_mask || !is_odd[i], "pad_out needs a mask as the second bottom");
        shape.dims[i + 2] =
            sizes[i] ? dim_of(sizes[i]) : dim_subtract(context, size, dim_of(is_odd[i]));
    }
    if (has_mask) {
        Value *positions =
            build_cast(import->builder, import_image_input(import, 1), ELEMENT_INT32);
        return build_unpooled(import->builder, x, positions, shape, 2);
    }
    return BUILD_WITH(import->builder, OP_RESIZE,
                      ATTRIBUTES(.shape = shape, .axes = AXIS(2) | AXIS(3)), x);
}

const ImportRow caffe_sampling_imports[] = {
    {"Interp", import_interp, 0},
    {"Upsample", import_upsample, 0},
    {0},
};
