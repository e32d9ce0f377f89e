// Writes resizing.
#include "formats/coreml/write/writer.h"

// The whole number by which a Resize enlarges an axis, or 0.
static int whole_factor(const Node *node, int axis) {
    Context *context = node_input(node, 0)->graph->context;
    Dim from = value_dim(node_input(node, 0), axis), to = node->attributes->shape.dims[axis];
    Dim factor = dim_is(from, 0) ? from : dim_floor_divide(context, to, from);
    float scale = node->attributes->scales[axis];
    if (!dim_is_known(factor) || !dim_equal(dim_multiply(context, from, factor), to) ||
        (scale != 0 && scale != (float)dim_value(factor)))
        return 0;
    return checked_int(context, dim_value(factor));
}

static bool upsamples(const Node *node) {
    const Attributes *resize = node->attributes;
    if (!whole_factor(node, resize->shape.rank - 2) || !whole_factor(node, resize->shape.rank - 1))
        return false;
    bool is_centred = resize->coordinates == COORDINATES_HALF_PIXEL ||
                      resize->coordinates == COORDINATES_PYTORCH_HALF_PIXEL;
    bool repeats = is_centred ? resize->rounding >= ROUNDING_HALF_DOWN
                              : resize->rounding == ROUNDING_FLOOR &&
                                    (resize->coordinates == COORDINATES_ASYMMETRIC ||
                                     resize->coordinates == COORDINATES_PIXEL_CENTRE);
    return resize->interpolation == INTERPOLATION_NEAREST
               ? repeats
               : resize->interpolation == INTERPOLATION_LINEAR &&
                     (is_centred || resize->coordinates == COORDINATES_ALIGN_CORNERS);
}

// How `resize_bilinear`, which takes any fixed size, names the node's coordinates; or NULL.
static const char *sampling_mode(const Node *node) {
    static const char *const modes[COORDINATES_PIXEL_CENTRE + 1] = {
        [COORDINATES_ASYMMETRIC] = "DEFAULT",
        [COORDINATES_ALIGN_CORNERS] = "STRICT_ALIGN_CORNERS",
        [COORDINATES_HALF_PIXEL] = "UNALIGN_CORNERS",
        [COORDINATES_PYTORCH_HALF_PIXEL] = "UNALIGN_CORNERS"};
    const Attributes *resize = node->attributes;
    bool fits = resize->interpolation == INTERPOLATION_LINEAR && !resize->antialias;
    for (int axis = resize->shape.rank - 2; axis < resize->shape.rank; axis++) {
        Dim from = value_dim(node_input(node, 0), axis), to = resize->shape.dims[axis];
        double scale = resize->scales[axis];
        fits &= dim_is_known(to) && dim_value(to) > 1 &&
                (scale == 0 ||
                 (dim_is_known(from) && scale * (double)dim_value(from) == (double)dim_value(to)));
    }
    return fits ? modes[resize->coordinates] : NULL;
}

static Verdict check_resize(const Target *target, const Node *node) {
    int rank = node->attributes->shape.rank;
    bool fits = rank >= 3 && !(node->attributes->axes & axes_range(0, rank - 2)) &&
                (upsamples(node) || sampling_mode(node));
    return fits ? coreml_check_real(target, node) : REFUSED(GAP_OPERATOR);
}

static void *write_resize(Writer *writer, const Node *node) {
    const Attributes *resize = node->attributes;
    bool is_linear = resize->interpolation == INTERPOLATION_LINEAR;
    bool aligns = resize->coordinates == COORDINATES_ALIGN_CORNERS;
    int rank = resize->shape.rank;
    const Dim *sizes = resize->shape.dims + rank - 2;
    if (!upsamples(node))
        return EMIT_FOR(writer, "resize_bilinear", node,
                        {"target_size_height",
                         coreml_integer(writer, checked_int(writer->context, dim_value(sizes[0])))},
                        {"target_size_width",
                         coreml_integer(writer, checked_int(writer->context, dim_value(sizes[1])))},
                        {"sampling_mode", coreml_string(writer, sampling_mode(node))});
    return EMIT_FOR(writer, is_linear ? export_name(writer, node) : "upsample_nearest_neighbor",
                    node,
                    {"scale_factor_height", coreml_integer(writer, whole_factor(node, rank - 2))},
                    {"scale_factor_width", coreml_integer(writer, whole_factor(node, rank - 1))},
                    {"align_corners", is_linear ? coreml_flag(writer, aligns) : NULL});
}

const ExportRow coreml_sampling_exports[] = {
    {OP_RESIZE, "upsample_bilinear", REALS, write_resize, check_resize},
    {0},
};
