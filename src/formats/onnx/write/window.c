// Convolutions, pools and resampling.
#include "formats/onnx/write/writer.h"

static int spatial_rank(const Node *node) {
    return value_rank(node_input(node, 0)) - 2;
}

static int kernel_size(const Node *node, int index) {
    return operator_has(node->op, WEIGHTED) ? (int)value_size(node_input(node, 1), 2 + index)
                                            : node->attributes->kernel[index];
}

static bool is_dilated(const Node *node) {
    for (int i = 0; i < spatial_rank(node); i++)
        if (node->attributes->dilations[i] > 1)
            return true;
    return false;
}

static Edge *with_window(OnnxWriter *writer, const Node *node, Edge *y) {
    const Attributes *attributes = node->attributes;
    int rank = spatial_rank(node), kernel[MAX_SPATIAL_RANK] = {0}, pads[2 * MAX_SPATIAL_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        kernel[i] = kernel_size(node, i);
        pads[i] = attributes->pads_before[i];
        pads[rank + i] = MAXIMUM(attributes->pads_after[i], 0);
    }
    onnx_set_integers(writer, y, "kernel_shape", kernel, rank);
    onnx_set_integers(writer, y, "strides", attributes->strides, rank);
    if (is_dilated(node))
        onnx_set_integers(writer, y, "dilations", attributes->dilations, rank);
    if (attributes->groups > 1)
        onnx_set_integer(writer, y, "group", attributes->groups);
    if (attributes->ceil_mode)
        onnx_set_integer(writer, y, "ceil_mode", 1);
    if (attributes->padding == PADDING_EXPLICIT)
        return onnx_set_integers(writer, y, "pads", pads, 2 * rank);
    return onnx_set_text(writer, y, "auto_pad",
                         attributes->padding == PADDING_SAME_UPPER ? "SAME_UPPER" : "SAME_LOWER");
}

// ONNX Runtime's SAME knows no dilation, and lets the padding become negative.
static Verdict check_window(const Node *node, int opset) {
    (void)opset;
    const Attributes *attributes = node->attributes;
    if (operator_has(node->op, WEIGHTED) && !shape_is_known(value_shape(node_input(node, 1))))
        return (Verdict){GAP_FREE_SIZE};
    for (int i = 0; attributes->padding != PADDING_EXPLICIT && i < spatial_rank(node); i++)
        if (is_dilated(node) || kernel_size(node, i) < attributes->strides[i])
            return (Verdict){GAP_PADDING};
    return SUPPORTED;
}

static Edge *write_conv(OnnxWriter *writer, const Node *node) {
    return with_window(writer, node, onnx_emit_plainly(writer, node));
}

// From [outputs, inputs / groups, kernel...] to [inputs, outputs / groups, kernel...].
static Value *swap_channels(OnnxWriter *writer, Value *weights, int groups) {
    Shape shape = *value_shape(weights);
    int64_t outputs = value_size(weights, 0) / groups, inputs = value_size(weights, 1);
    if (outputs == 1 && inputs == 1)
        return weights;
    if (groups == 1)
        return onnx_move_weights(writer, weights, OP_TRANSPOSE,
                                 ATTRIBUTES(.permutation = permutation_moving(shape.rank, 0, 1)),
                                 NULL);
    Dim taps = shape_product(writer->context, &shape, 2, shape.rank);
    Shape grouped = SHAPE(dim_of(groups), dim_of(outputs), dim_of(inputs), taps);
    weights = onnx_move_weights(writer, weights, OP_RESHAPE, ATTRIBUTES(.shape = grouped), NULL);
    weights = onnx_move_weights(writer, weights, OP_TRANSPOSE,
                                ATTRIBUTES(.permutation = PERMUTATION(0, 2, 1, 3)), NULL);
    shape.dims[0] = dim_of(inputs * groups);
    shape.dims[1] = dim_of(outputs);
    return onnx_move_weights(writer, weights, OP_RESHAPE, ATTRIBUTES(.shape = shape), NULL);
}

static Edge *write_conv_transpose(OnnxWriter *writer, const Node *node) {
    Value *weights = swap_channels(writer, node_input(node, 1), node->attributes->groups);
    Edge *y = EMIT(writer, "ConvTranspose", onnx_operand(writer, node, 0),
                   onnx_edge(writer, weights), onnx_operand(writer, node, 2));
    int extension[MAX_SPATIAL_RANK] = {0};
    bool is_extended = false;
    for (int i = 0; i < spatial_rank(node); i++) {
        extension[i] = MAXIMUM(-node->attributes->pads_after[i], 0);
        is_extended |= extension[i] > 0;
    }
    if (is_extended)
        onnx_set_integers(writer, y, "output_padding", extension, spatial_rank(node));
    return with_window(writer, node, y);
}

static Verdict check_conv_transpose(const Node *node, int opset) {
    const Attributes *attributes = node->attributes;
    for (int i = 0; i < spatial_rank(node); i++)
        if (attributes->pads_before[i] < 0 || -attributes->pads_after[i] >= attributes->strides[i])
            return (Verdict){GAP_PADDING};
    return check_window(node, opset);
}

static Edge *write_pool(OnnxWriter *writer, const Node *node) {
    bool is_mean = node->attributes->reduction == REDUCTION_MEAN;
    Edge *y = EMIT(writer, is_mean ? "AveragePool" : "MaxPool", onnx_operand(writer, node, 0));
    if (is_mean && node->attributes->counts_padding)
        onnx_set_integer(writer, y, "count_include_pad", 1);
    return with_window(writer, node, y);
}

// Before opset 22, ONNX's own shape rule keeps a last window that starts past the input.
static bool drops_last_window(const Node *node, int index) {
    const Attributes *attributes = node->attributes;
    Dim size = value_dim(node_input(node, 0), 2 + index);
    if (!dim_is_known(size))
        return false;
    int64_t span = (int64_t)(attributes->kernel[index] - 1) * attributes->dilations[index] + 1;
    int64_t covered = (value_size(node_output(node), 2 + index) - 1) * attributes->strides[index];
    return covered + span <
           dim_value(size) + attributes->pads_before[index] + attributes->pads_after[index];
}

static Verdict check_pool(const Node *node, int opset) {
    const Attributes *attributes = node->attributes;
    bool is_mean = attributes->reduction == REDUCTION_MEAN;
    Verdict verdict = verdict_on_element(node_input(node, 0), is_mean ? FLOATS : REALS | BYTES);
    if (verdict.gap != GAP_NONE)
        return verdict;
    if (is_mean && is_dilated(node) && opset < 19)
        return (Verdict){GAP_OPERATOR, "a dilated average needs --opset 19 or higher"};
    if (attributes->ceil_mode && is_mean && attributes->counts_padding && opset < 19)
        return (Verdict){GAP_PADDING};
    for (int i = 0; i < spatial_rank(node); i++)
        if (MAXIMUM(attributes->pads_before[i], attributes->pads_after[i]) >=
                attributes->kernel[i] ||
            (attributes->ceil_mode && opset < 22 && drops_last_window(node, i)))
            return (Verdict){GAP_PADDING};
    return check_window(node, opset);
}

// ONNX counts positions through all channels.
static Edge *write_arg_max_pool(OnnxWriter *writer, const Node *node) {
    const Shape *shape = value_shape(node_input(node, 0));
    Edge *positions = onnx_add_result(writer, write_pool(writer, node));
    Dim plane = shape_product(writer->context, shape, 2, shape->rank);
    return EMIT(writer, "Mod", positions, onnx_sizes(writer, &plane, 1));
}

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

static Edge *with_resampling(OnnxWriter *writer, const Attributes *attributes, Edge *y) {
    static const char *const modes[] = {"nearest", "linear", "cubic"};
    static const char *const roundings[] = {"floor", "ceil", "round_prefer_floor",
                                            "round_prefer_ceil"};
    // floor((x + 0.5) / s) is the half-pixel position, rounded half up.
    static const char *const coordinates[] = {"asymmetric",           "half_pixel",
                                              "align_corners",        "pytorch_half_pixel",
                                              "half_pixel_symmetric", "half_pixel"};
    bool is_centred = attributes->coordinates == COORDINATES_PIXEL_CENTRE;
    onnx_set_text(writer, y, "mode", modes[attributes->interpolation]);
    onnx_set_text(writer, y, "coordinate_transformation_mode",
                  coordinates[attributes->coordinates]);
    if (attributes->interpolation == INTERPOLATION_NEAREST)
        return onnx_set_text(writer, y, "nearest_mode",
                             roundings[is_centred ? ROUNDING_HALF_UP : attributes->rounding]);
    bool is_cubic = attributes->interpolation == INTERPOLATION_CUBIC;
    if (is_cubic)
        onnx_set_real(writer, y, "cubic_coeff_a", attributes->alpha);
    if (attributes->exclusive && (is_cubic || attributes->antialias))
        onnx_set_integer(writer, y, "exclude_outside", 1);
    return attributes->antialias ? onnx_set_integer(writer, y, "antialias", 1) : y;
}

static Edge *write_resize(OnnxWriter *writer, const Node *node) {
    const Shape *shape = &node->attributes->shape;
    Edge *x = onnx_operand(writer, node, 0), *y = NULL;
    float scales[MAX_RANK] = {0};
    if ((needs_scales(node) || !shape_is_known(shape)) &&
        find_scales(writer->context, node, scales)) {
        Shape vector = SIZES(shape->rank);
        Value *factors = build_floats(writer->builder, ELEMENT_FLOAT32, &vector, scales);
        y = EMIT(writer, "Resize", x, NULL, onnx_edge(writer, factors));
    } else {
        REQUIRE(writer->context, !needs_scales(node),
                "ONNX can't resize by a scale to a size that the scale doesn't give");
        y = EMIT(writer, "Resize", x, NULL, NULL, onnx_sizes(writer, shape->dims, shape->rank));
    }
    return with_resampling(writer, node->attributes, y);
}

static Verdict check_resize(const Node *node, int opset) {
    const Attributes *attributes = node->attributes;
    const Value *x = node_input(node, 0);
    bool is_nearest = attributes->interpolation == INTERPOLATION_NEAREST;
    Verdict verdict = verdict_on_element(x, is_nearest ? FLOATS | BYTES | ELEMENT_BIT(ELEMENT_INT32)
                                                       : (unsigned)FLOATS);
    if (verdict.gap != GAP_NONE)
        return verdict;
    if ((attributes->coordinates == COORDINATES_HALF_PIXEL_SYMMETRIC && opset < 19) ||
        (attributes->antialias && opset < 18))
        return (Verdict){GAP_OPERATOR, "this kind of resampling needs a higher --opset"};
    if (attributes->coordinates == COORDINATES_PIXEL_CENTRE &&
        (!is_nearest || attributes->rounding != ROUNDING_FLOOR))
        return (Verdict){GAP_OPERATOR};
    float scales[MAX_RANK];
    if (needs_scales(node) && shape_is_known(value_shape(x)) &&
        shape_is_known(&attributes->shape) && !find_scales(NULL, node, scales))
        return (Verdict){GAP_OPERATOR};
    int rank = value_rank(x);
    if (is_nearest || rank == 2)
        return SUPPORTED;
    bool is_cubic = attributes->interpolation == INTERPOLATION_CUBIC;
    if (rank == 3 && !is_cubic)
        return SUPPORTED;
    if (rank < 4 || rank > (is_cubic ? 4 : 5) || axes_count(attributes->axes) > rank - 2)
        return (Verdict){GAP_OPERATOR};
    return supported_if(!(attributes->axes & axes_range(0, 2)), GAP_LAYOUT);
}

static Edge *write_grid_sample(OnnxWriter *writer, const Node *node) {
    static const char *const modes[2][3] = {{"nearest", "bilinear", "bicubic"},
                                            {"nearest", "linear", "cubic"}};
    static const char *const outside[] = {
        [PAD_CONSTANT] = "zeros", [PAD_EDGE] = "border", [PAD_REFLECT] = "reflection"};
    const Attributes *attributes = node->attributes;
    Edge *y = EMIT(writer, "GridSample", onnx_operand(writer, node, 0),
                   onnx_operand_as(writer, node, 1, node_input(node, 0)->type.element));
    onnx_set_text(writer, y, "mode", modes[writer->opset >= 20][attributes->interpolation]);
    onnx_set_text(writer, y, "padding_mode", outside[attributes->pad_mode]);
    return onnx_set_integer(writer, y, "align_corners",
                            attributes->coordinates == COORDINATES_ALIGN_CORNERS);
}

static Verdict check_grid_sample(const Node *node, int opset) {
    int rank = spatial_rank(node);
    return supported_if(rank == 2 || (rank == 3 && opset >= 20 &&
                                      node->attributes->interpolation != INTERPOLATION_CUBIC),
                        GAP_OPERATOR);
}

static Edge *write_roi_align(OnnxWriter *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    Edge *y = EMIT(writer, "RoiAlign", onnx_operand(writer, node, 0), onnx_operand(writer, node, 1),
                   onnx_operand_as(writer, node, 2, ELEMENT_INT64));
    onnx_set_text(writer, y, "mode", attributes->reduction == REDUCTION_MAXIMUM ? "max" : "avg");
    onnx_set_integer(writer, y, "output_height", attributes->kernel[0]);
    onnx_set_integer(writer, y, "output_width", attributes->kernel[1]);
    onnx_set_integer(writer, y, "sampling_ratio", attributes->size);
    if (writer->opset >= 16 && attributes->coordinates != COORDINATES_HALF_PIXEL)
        onnx_set_text(writer, y, "coordinate_transformation_mode", "output_half_pixel");
    return onnx_set_real(writer, y, "spatial_scale", attributes->scale);
}

static Verdict check_regions(const Node *node, int opset) {
    if (opset >= 22)
        return (Verdict){GAP_OPERATOR, "ONNX Runtime runs it only up to --opset 21"};
    if (node->attributes->coordinates == COORDINATES_HALF_PIXEL && opset < 16)
        return (Verdict){GAP_OPERATOR, "half-pixel boxes need --opset 16 or higher"};
    return SUPPORTED;
}

static Edge *write_roi_pool(OnnxWriter *writer, const Node *node) {
    Builder *builder = writer->builder;
    Value *boxes = node_input(node, 1);
    Value *images = build_cast(builder, node_input(node, 2), boxes->type.element);
    Value *regions = CONCAT(builder, 1, build_unsqueeze(builder, images, AXIS(1)), boxes);
    Edge *y = EMIT(writer, "MaxRoiPool", onnx_operand(writer, node, 0), onnx_edge(writer, regions));
    onnx_set_integers(writer, y, "pooled_shape", node->attributes->kernel, 2);
    return onnx_set_real(writer, y, "spatial_scale", node->attributes->scale);
}

const WriterRow onnx_window_writers[] = {
    {OP_CONV, "Conv", FLOATS, write_conv, check_window},
    {OP_CONV_TRANSPOSE, "ConvTranspose", FLOATS, write_conv_transpose, check_conv_transpose},
    {OP_POOL, "MaxPool", 0, write_pool, check_pool},
    {OP_ARG_MAX_POOL, "MaxPool", 0, write_arg_max_pool, check_pool},
    {OP_RESIZE, "Resize", 0, write_resize, check_resize},
    {OP_GRID_SAMPLE, "GridSample", FLOATS, write_grid_sample, check_grid_sample, 16},
    {OP_ROI_ALIGN, "RoiAlign", REALS, write_roi_align, check_regions},
    {OP_ROI_POOL, "MaxRoiPool", FLOATS, write_roi_pool, check_regions},
    {0},
};
