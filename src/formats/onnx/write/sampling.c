// Resizing, and sampling at coordinates.
#include "formats/onnx/write/writer.h"

#include <math.h>

static const char *const interpolations[] = {"nearest", "linear", "cubic"};

// Fills `scales` if they give the same sizes and coordinates as the node does.
static bool find_scales(Context *context, const Node *node, float *scales) {
    const Attributes *attributes = node->attributes;
    for (int axis = 0; axis < attributes->shape.rank; axis++) {
        Dim from = value_dim(node_input(node, 0), axis), to = attributes->shape.dims[axis];
        float scale = axes_have(attributes->axes, axis) ? attributes->scales[axis] : 1;
        bool is_known = dim_is_known(from) && dim_is_known(to);
        if (scale == 0 && is_known && dim_value(from)) {
            scale = (float)dim_value(to) / (float)dim_value(from);
        } else if (scale == 0) {
            Dim ratio = dim_is(from, 0) ? from : dim_floor_divide(context, to, from);
            if (!dim_is_known(ratio) || !dim_equal(dim_multiply(context, ratio, from), to))
                return false;
            scale = (float)dim_value(ratio);
        }
        // Shape inference multiplies doubles, and ONNX Runtime multiplies floats.
        if (is_known && ((int64_t)(scale * (float)dim_value(from)) != dim_value(to) ||
                         (int64_t)((double)scale * (double)dim_value(from)) != dim_value(to)))
            return false;
        scales[axis] = scale;
    }
    return true;
}

// Whether a scale says more than the ratio of the sizes does.
static bool needs_scales(const Node *node) {
    const Attributes *attributes = node->attributes;
    for (int axis = 0; axis < attributes->shape.rank; axis++)
        if (axes_have(attributes->axes, axis) && attributes->scales[axis] != 0)
            return attributes->coordinates != COORDINATES_ALIGN_CORNERS;
    return false;
}

static Edge *with_resampling(Writer *writer, const Attributes *attributes, Edge *y) {
    static const char *const roundings[] = {"floor", "ceil", "round_prefer_floor",
                                            "round_prefer_ceil"};
    // floor((x + 0.5) / s) is the half-pixel position, rounded half up.
    static const char *const coordinates[] = {"asymmetric",           "half_pixel",
                                              "align_corners",        "pytorch_half_pixel",
                                              "half_pixel_symmetric", "half_pixel"};
    bool is_centred = attributes->coordinates == COORDINATES_PIXEL_CENTRE;
    onnx_set_text(writer, y, "mode", interpolations[attributes->interpolation]);
    onnx_set_text(writer, y, "coordinate_transformation_mode",
                  coordinates[attributes->coordinates]);
    if (attributes->interpolation == INTERPOLATION_NEAREST)
        return onnx_set_text(writer, y, "nearest_mode",
                             roundings[is_centred ? ROUNDING_HALF_UP : attributes->rounding]);
    bool is_cubic = attributes->interpolation == INTERPOLATION_CUBIC;
    if (is_cubic)
        onnx_set_real(writer, y, "cubic_coeff_a", attributes->cubic_coefficient);
    if (attributes->excludes_outside && (is_cubic || attributes->antialias))
        onnx_set_integer(writer, y, "exclude_outside", 1);
    return attributes->antialias ? onnx_set_integer(writer, y, "antialias", 1) : y;
}

static Edge *float_list(Writer *writer, const float *numbers, int count) {
    return onnx_edge(writer, build_floats(onnx_file(writer)->builder, ELEMENT_FLOAT32,
                                          &SHAPE(dim_of(count)), numbers));
}

// Before opset 11 there is only one way to resample: enlarging by scales, from the position
// x / scale, which nearest rounds down. By a whole factor, the nearest centre is that same pixel.
static bool find_upsampling(Context *context, const Node *node, float *scales) {
    const Attributes *attributes = node->attributes;
    Coordinates coordinates = attributes->coordinates;
    bool is_nearest = attributes->interpolation == INTERPOLATION_NEAREST;
    bool rounds_down = attributes->rounding == ROUNDING_FLOOR;
    bool rounds_to_nearest = !rounds_down && attributes->rounding != ROUNDING_CEIL;
    bool is_plain = coordinates == COORDINATES_ASYMMETRIC && (!is_nearest || rounds_down);
    bool takes_centres =
        is_nearest && (coordinates == COORDINATES_PIXEL_CENTRE
                           ? rounds_down
                           : rounds_to_nearest && coordinates != COORDINATES_ASYMMETRIC &&
                                 coordinates != COORDINATES_ALIGN_CORNERS);
    if (attributes->interpolation == INTERPOLATION_CUBIC || !find_scales(context, node, scales))
        return false;
    for (int axis = 0; axis < attributes->shape.rank; axis++)
        if (scales[axis] < 1 ||
            !(is_plain || (takes_centres && scales[axis] == floorf(scales[axis]))))
            return false;
    return true;
}

static void *write_resize(Writer *writer, const Node *node) {
    const Shape *shape = &node->attributes->shape;
    int opset = onnx_opset(writer->target);
    Edge *x = onnx_operand(writer, node, 0), *y = NULL;
    float scales[MAX_RANK] = {0};
    if (opset < 11 && find_upsampling(writer->context, node, scales)) {
        y = EMIT(writer, opset < 10 ? "Upsample" : "Resize", x,
                 float_list(writer, scales, shape->rank));
        return onnx_set_text(writer, y, "mode", interpolations[node->attributes->interpolation]);
    }
    Edge *unused = opset < 13 ? float_list(writer, scales, 0) : NULL;
    if ((needs_scales(node) || !shape_is_known(shape)) &&
        find_scales(writer->context, node, scales)) {
        y = EMIT(writer, "Resize", x, unused, float_list(writer, scales, shape->rank));
    } else {
        REQUIRE(writer->context, !needs_scales(node),
                "ONNX can't resize by a scale to a size that the scale doesn't give");
        y = EMIT(writer, "Resize", x, unused, unused,
                 export_sizes(writer, shape->dims, shape->rank));
    }
    return with_resampling(writer, node->attributes, y);
}

static Verdict check_resize(const Target *target, const Node *node) {
    int opset = onnx_opset(target);
    const Attributes *attributes = node->attributes;
    const Value *x = node_input(node, 0);
    bool is_nearest = attributes->interpolation == INTERPOLATION_NEAREST;
    Verdict verdict = verdict_on_element(x, is_nearest ? FLOATS | BYTES | ELEMENT_BIT(ELEMENT_INT32)
                                                       : (unsigned)FLOATS);
    if (verdict.gap != GAP_NONE)
        return verdict;
    if ((attributes->coordinates == COORDINATES_HALF_PIXEL_SYMMETRIC && opset < 19) ||
        (attributes->antialias && opset < 18))
        return REFUSED(GAP_OPERATOR);
    if (attributes->coordinates == COORDINATES_PIXEL_CENTRE &&
        (!is_nearest || attributes->rounding != ROUNDING_FLOOR))
        return REFUSED(GAP_OPERATOR);
    float scales[MAX_RANK];
    if (opset < 11 && !find_upsampling(onnx_context(target), node, scales))
        return REFUSED(GAP_OPERATOR);
    if (needs_scales(node) && shape_is_known(value_shape(x)) &&
        shape_is_known(&attributes->shape) && !find_scales(NULL, node, scales))
        return REFUSED(GAP_OPERATOR);
    int rank = value_rank(x);
    if (is_nearest || rank == 2)
        return SUPPORTED;
    bool is_cubic = attributes->interpolation == INTERPOLATION_CUBIC;
    if (rank == 3 && !is_cubic)
        return SUPPORTED;
    if (rank < 4 || rank > (is_cubic ? 4 : 5) || axes_count(attributes->axes) > rank - 2)
        return REFUSED(GAP_OPERATOR);
    return supported_if(!(attributes->axes & axes_range(0, 2)), GAP_LAYOUT);
}

static void *write_grid_sample(Writer *writer, const Node *node) {
    static const char *const modes[2][3] = {{"nearest", "bilinear", "bicubic"},
                                            {"nearest", "linear", "cubic"}};
    static const char *const outside[] = {
        [PAD_CONSTANT] = "zeros", [PAD_EDGE] = "border", [PAD_REFLECT] = "reflection"};
    const Attributes *attributes = node->attributes;
    Edge *y = EMIT(writer, "GridSample", onnx_operand(writer, node, 0),
                   onnx_operand_as(writer, node, 1, node_input(node, 0)->type.element));
    onnx_set_text(writer, y, "mode",
                  modes[onnx_opset(writer->target) >= 20][attributes->interpolation]);
    onnx_set_text(writer, y, "padding_mode", outside[attributes->pad_mode]);
    return onnx_set_integer(writer, y, "align_corners",
                            attributes->coordinates == COORDINATES_ALIGN_CORNERS);
}

static Verdict check_grid_sample(const Target *target, const Node *node) {
    int rank = node_spatial_rank(node);
    return supported_if(rank == 2 || (rank == 3 && onnx_opset(target) >= 20 &&
                                      node->attributes->interpolation != INTERPOLATION_CUBIC),
                        GAP_OPERATOR);
}

const ExportRow onnx_sampling_exports[] = {
    {OP_RESIZE, "Resize", 0, write_resize, check_resize},
    {OP_GRID_SAMPLE, "GridSample", FLOATS, write_grid_sample, check_grid_sample, 16},
    {0},
};
