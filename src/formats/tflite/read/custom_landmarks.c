// The custom operators with which MediaPipe's face mesh looks closer at the eyes and the lips.
//
// A transform is [1, 4, 4]. Its first two rows take a point (x, y, 0, 1) of a crop to the image.
#include "formats/tflite/read/reader.h"

#include "build/formula.h"
#include "build/shorthand.h"
#include "import/message_attributes.h"

// The first version computes otherwise, and stays a custom operator.
static bool is_known_version(const Import *import) {
    return tflite_operation(import)->custom_version == 2;
}

static Value *option(Import *import, const char *name) {
    double real = import_real(import, name, 0);
    return build_scalar(import->builder, ELEMENT_FLOAT32, real);
}

static Value *part(Builder *builder, Value *x, int index) {
    return build_index(builder, x, value_rank(x) - 1, dim_of(index));
}

// The crop is the box around some landmarks, turned so that two others lie at a given angle.
static Value *import_crop_transform(Import *import) {
    if (!is_known_version(import))
        return tflite_opaque_import.import(import);
    Builder *builder = import->builder;
    attributes_from_flex(import, tflite_operation(import)->custom_options, "options");
    import_ignore(import, "multiplier"); // as the kernel for the CPU does
    Value *points = build_reshape_inferring(builder, import_input(import, 0),
                                            (DimList){2, (Dim[]){dim_of(-1), dim_of(3)}});
    Value *line =
        BUILD(builder, OP_SUBTRACT,
              build_index(builder, points, 0, dim_of(import_int(import, "right_rotation_idx", 0))),
              build_index(builder, points, 0, dim_of(import_int(import, "left_rotation_idx", 0))));
    Value *angle = FORMULA(builder, "target x y: target - Atan2(y, x)",
                           option(import, "target_rotation_radians"), part(builder, line, 0),
                           part(builder, line, 1));
    Integers subset = import_integers(import, "subset_idxs");
    REQUIRE(import->context, subset.count, "it lacks the option subset_idxs");
    points = BUILD(builder, OP_GATHER, points,
                   build_integers(builder, ELEMENT_INT32, &SHAPE(dim_of((int64_t)subset.count)),
                                  subset.items));
    Value *turned = FORMULA(builder, "t x y: Cos(t) * x - Sin(t) * y, Sin(t) * x + Cos(t) * y",
                            angle, part(builder, points, 0), part(builder, points, 1));
    Value *ends[2][2];
    for (int axis = 0; axis < 2; axis++)
        for (int end = 0; end < 2; end++)
            ends[axis][end] =
                build_reduce(builder, value_item(turned, axis),
                             end ? REDUCTION_MAXIMUM : REDUCTION_MINIMUM, AXIS(0), false);
    Value *numbers = FORMULA(
        builder,
        "t left right top bottom wider taller columns rows:"
        "c = Cos(t); s = Sin(t); width = wider * (right - left); height = taller * (bottom - top);"
        "x = (left + right - width) / 2; y = (top + bottom - height) / 2; zero = 0; one = 1;"
        "c * width / columns, s * height / rows, zero, c * x + s * y,"
        "-s * width / columns, c * height / rows, zero, c * y - s * x,"
        "zero, zero, one, zero, zero, zero, zero, one",
        angle, ends[0][0], ends[0][1], ends[1][0], ends[1][1], option(import, "scale_x"),
        option(import, "scale_y"), option(import, "output_width"), option(import, "output_height"));
    return build_reshape(builder, build_stack(builder, numbers->items, 16, 0), SIZES(1, 4, 4));
}

// A bundle of the image's x and y for those of the crop.
static Value *transformed(Import *import, Value *x, Value *y) {
    Builder *builder = import->builder;
    Value *numbers = build_reshape(builder, import_input(import, 1), SIZES(16)), *results[2];
    for (int row = 0; row < 2; row++)
        results[row] =
            FORMULA(builder, "x y a b c: a * x + b * y + c", x, y, part(builder, numbers, 4 * row),
                    part(builder, numbers, 4 * row + 1), part(builder, numbers, 4 * row + 3));
    return value_bundle(import->context, results, 2);
}

// A depth stays as it is.
static Value *import_transformed_points(Import *import) {
    if (!is_known_version(import))
        return tflite_opaque_import.import(import);
    Builder *builder = import->builder;
    Value *points = import_input(import, 0);
    int64_t count = value_size(points, -1);
    REQUIRE(import->context, count == 2 || count == 3, "a landmark must have 2 or 3 coordinates");
    Value *moved = transformed(import, part(builder, points, 0), part(builder, points, 1));
    Value *parts[] = {value_item(moved, 0), value_item(moved, 1),
                      part(builder, points, (int)count - 1)};
    return build_stack(builder, parts, (int)count, value_rank(points) - 1);
}

static Value *pixel_centres(Builder *builder, Dim count) {
    return build_with_scalar(builder, OP_ADD, build_iota(builder, ELEMENT_FLOAT32, count), 0.5);
}

// Bilinear samples, and zero wherever one lies past the centres of the outermost pixels.
static Value *import_crop(Import *import) {
    if (!is_known_version(import))
        return tflite_opaque_import.import(import);
    Builder *builder = import->builder;
    Value *image = import_image_input(import, 0), *places[2], *is_inside = NULL;
    const Shape *crop = &tflite_declared(import, 0)->shape;
    REQUIRE(import->context, crop->rank == 4, "its output must be a batch of images");
    Value *moved =
        transformed(import, pixel_centres(builder, crop->dims[2]),
                    build_unsqueeze(builder, pixel_centres(builder, crop->dims[1]), AXIS(1)));
    for (int i = 0; i < 2; i++) {
        Value *size = build_scalar(builder, ELEMENT_FLOAT32, (double)value_size(image, 2 - i));
        Value *both = FORMULA(builder, "at size: 2 * at / size - 1, at >= 0.5 & at <= size - 0.5",
                              value_item(moved, i), size);
        places[i] = value_item(both, 0);
        is_inside = build_present(builder, OP_AND, is_inside, value_item(both, 1));
    }
    Value *samples = BUILD_WITH(
        builder, OP_GRID_SAMPLE,
        ATTRIBUTES(.interpolation = INTERPOLATION_LINEAR, .coordinates = COORDINATES_HALF_PIXEL),
        build_move_axis(builder, image, 3, 1),
        build_unsqueeze(builder, build_stack(builder, places, 2, 2), AXIS(0)));
    return build_move_axis(
        builder, FORMULA(builder, "x is_inside: is_inside ? x : 0", samples, is_inside), 1, 3);
}

const ImportRow tflite_custom_landmarks_imports[] = {
    {"custom Landmarks2TransformMatrix", import_crop_transform},
    {"custom TransformLandmarks", import_transformed_points},
    {"custom TransformTensorBilinear", import_crop},
    {0},
};
