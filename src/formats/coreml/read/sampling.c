// Reads a program's resizing.
#include "formats/coreml/read/reader.h"

// The factor only decides the size. Positions follow from the ratio of the sizes.
static Value *read_upsample(Import *import) {
    static const char *const factors[] = {"scale_factor_height", "scale_factor_width"};
    Context *context = import->context;
    Value *x = coreml_argument(import, "x");
    Attributes resize = {.shape = *value_shape(x), .interpolation = (Interpolation)import->variant};
    for (int i = 0; i < 2; i++) {
        int axis = axis_checked(context, i - 2, value_rank(x));
        double factor = import_real(import, factors[i], 1);
        resize.axes |= AXIS(axis);
        resize.shape.dims[axis] = coreml_scaled_size(context, resize.shape.dims[axis], factor);
    }
    if (resize.interpolation == INTERPOLATION_LINEAR) {
        bool aligns = import_flag(import, "align_corners", true);
        resize.coordinates = aligns ? COORDINATES_ALIGN_CORNERS
                             : import_flag(import, "half_pixel_centers", true)
                                 ? COORDINATES_HALF_PIXEL
                                 : COORDINATES_ASYMMETRIC;
        import_ignore(import, "half_pixel_centers");
    }
    return BUILD_WITH(import->builder, OP_RESIZE, &resize, x);
}

// ALIGN_CORNERS differs from its strict form only for a single output.
static Value *read_resize(Import *import) {
    static const char *const modes[] = {"DEFAULT", "STRICT_ALIGN_CORNERS", "ALIGN_CORNERS",
                                        "UNALIGN_CORNERS", NULL};
    static const Coordinates coordinates[] = {COORDINATES_ASYMMETRIC, COORDINATES_ALIGN_CORNERS,
                                              COORDINATES_ALIGN_CORNERS, COORDINATES_HALF_PIXEL};
    static const char *const sizes[] = {"target_size_height", "target_size_width"};
    Value *x = coreml_argument(import, "x");
    int mode = import_choice(import, "sampling_mode", modes, 0);
    Attributes resize = {.shape = *value_shape(x),
                         .interpolation = INTERPOLATION_LINEAR,
                         .coordinates = coordinates[mode]};
    for (int i = 0; i < 2; i++) {
        int axis = axis_checked(import->context, i - 2, value_rank(x));
        resize.axes |= AXIS(axis);
        resize.shape.dims[axis] = dim_checked(import->context, import_integer(import, sizes[i], 1));
        REQUIRE(import->context, mode != 2 || !dim_is(resize.shape.dims[axis], 1),
                "ALIGN_CORNERS to a size of 1 is not supported");
    }
    return BUILD_WITH(import->builder, OP_RESIZE, &resize, x);
}

const ImportRow coreml_sampling_imports[] = {
    {"upsample_nearest_neighbor", read_upsample, INTERPOLATION_NEAREST},
    {"upsample_bilinear", read_upsample, INTERPOLATION_LINEAR},
    {"resize_bilinear", read_resize},
    {0},
};
