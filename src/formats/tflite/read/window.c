// Convolutions, pools and resizing.
#include "formats/tflite/read/reader.h"

Value *tflite_layer_weights(Import *import, int index, int x_index, Permutation permutation) {
    Value *weights = import_input(import, index);
    REQUIRE(import->context, value_rank(weights) == permutation.rank,
            "its weights must have %d axes, but are %s", permutation.rank,
            shape_text(import->context, value_shape(weights)));
    StoredWeights stored;
    if (!tflite_stored_weights(weights, &stored))
        return build_transpose(import->builder, weights, permutation);
    // The first hybrid models declare their signed weights as uint8.
    bool is_signed = stored.quantization && stored.tensor.element == ELEMENT_UINT8 &&
                     !stored.is_widened &&
                     import_input(import, x_index)->type.element == ELEMENT_FLOAT32;
    if (!is_signed && permutation_is_identity(permutation))
        return weights;
    if (is_signed) {
        stored.tensor.element = ELEMENT_INT8;
        stored.quantization =
            quantization_single(import->context, ELEMENT_INT8, stored.quantization->scales[0], 0);
    }
    stored = tflite_weights_transposed(import->context, stored, permutation);
    Value *turned = tflite_build_weights(import->builder, &stored);
    turned->name = turned->name ? turned->name
                                : string_format(import->context->arena, "%s/transposed",
                                                import->node->inputs.items[index]);
    return turned;
}

Value *tflite_layer_bias(Import *import, int index, const Value *x, const Value *weights) {
    Value *bias = import_optional(import, index);
    if (!bias)
        return NULL;
    const Quantization *a = x->type.quantization, *b = weights->type.quantization;
    if (value_rank(bias) != 1)
        bias = build_reshape(import->builder, bias,
                             SHAPE(shape_count(import->context, value_shape(bias))));
    if (!a || !b || !bias->constant || !element_is_integer(bias->type.element))
        return bias;
    Value *rescaled = build_quantized_constant(
        import->builder, bias->constant,
        tflite_bias_quantization(import->context, bias->type.element, a, b));
    rescaled->name = bias->name;
    return rescaled;
}

Value *tflite_build_layer(Import *import, Operator op, const Attributes *attributes, Value *x,
                          Value *weights, int bias_index) {
    Value *bias = tflite_layer_bias(import, bias_index, x, weights);
    return tflite_activated(import,
                            TFLITE_BUILD(import, op, attributes, OPERANDS(x, weights, bias)));
}

Attributes tflite_window(Import *import, const BuiltinOptions *options, int spatial_rank) {
    REQUIRE(import->context, options->padding == TFLITE_SAME || options->padding == TFLITE_VALID,
            "its padding is neither SAME nor VALID");
    Attributes window = {.padding = options->padding == TFLITE_SAME ? PADDING_SAME_UPPER
                                                                    : PADDING_EXPLICIT,
                         .channels_last = true};
    int strides[] = {options->stride_d, options->stride_h, options->stride_w};
    int dilations[] = {options->dilation_d_factor, options->dilation_h_factor,
                       options->dilation_w_factor};
    for (int axis = 0; axis < spatial_rank; axis++) {
        window.strides[axis] = strides[MAX_SPATIAL_RANK - spatial_rank + axis];
        window.dilations[axis] = dilations[MAX_SPATIAL_RANK - spatial_rank + axis];
        REQUIRE(import->context, window.strides[axis] > 0, "a stride must be positive");
    }
    return window;
}

// The variant is the builtin. The groups follow from the weights, as they do in the kernels.
static Value *import_conv(Import *import) {
    bool is_volume = import->variant == BUILTIN_CONV_3D;
    Permutation layout = is_volume                            ? PERMUTATION(4, 3, 0, 1, 2)
                         : import->variant == BUILTIN_CONV_2D ? PERMUTATION(0, 3, 1, 2)
                                                              : PERMUTATION(3, 0, 1, 2);
    Attributes window = tflite_window(import, tflite_options(import), layout.rank - 2);
    Value *x = import_input(import, 0), *weights = tflite_layer_weights(import, 1, 0, layout);
    int64_t channels = value_size(weights, 1);
    REQUIRE(import->context, channels > 0, "its weights are empty");
    if (import->variant == BUILTIN_DEPTHWISE_CONV_2D || dim_is_known(value_dim(x, -1)))
        window.groups = checked_int(import->context, value_size(x, -1) / channels);
    return tflite_build_layer(import, OP_CONV, &window, x, weights, 2);
}

// The kernel pads as a convolution from the output's size to the input's would.
// The sizes of the result, as the file gives them. Where those were worked out for an operand of
// other sizes, each pixel that the operand has gained adds a stride.
static Shape transposed_sizes(Import *import, const Attributes *window, int rank) {
    Context *context = import->context;
    Value *given = import_input(import, 0);
    const Value *x = import_input(import, 2);
    Shape sizes = shape_of_list(context, build_contents(import->builder, given, ANY_SIZE));
    REQUIRE(context, sizes.rank == rank, "the output's shape must have %d sizes", rank);
    const TfliteTensor *declared = tflite_operation(import)->inputs.items[2];
    bool is_frozen =
        given->constant && tflite_is_resized(import) && declared->type.shape.rank == rank;
    for (int axis = 1; is_frozen && axis < rank - 1; axis++) {
        Dim gained = dim_subtract(context, value_dim(x, axis), declared->type.shape.dims[axis]);
        if (!axes_have(declared->free_axes, axis))
            sizes.dims[axis] =
                dim_add(context, sizes.dims[axis],
                        dim_multiply(context, gained, dim_of(window->strides[axis - 1])));
    }
    return sizes;
}

static Value *import_conv_transpose(Import *import) {
    Context *context = import->context;
    bool is_volume = tflite_operation(import)->builtin == BUILTIN_CONV_3D_TRANSPOSE;
    Permutation layout = is_volume ? PERMUTATION(3, 4, 0, 1, 2) : PERMUTATION(0, 3, 1, 2);
    Attributes window = tflite_window(import, tflite_options(import), layout.rank - 2);
    Value *x = import_input(import, 2), *weights = tflite_layer_weights(import, 1, 2, layout);
    Shape sizes = transposed_sizes(import, &window, layout.rank), starts = {layout.rank};
    Axes cut_later = 0;
    for (int i = 0; i < layout.rank - 2; i++) {
        Dim stride = dim_of(window.strides[i]), output = sizes.dims[1 + i];
        int64_t span = checked_multiply(context, value_size(weights, 2 + i) - 1,
                                        MAXIMUM(window.dilations[i], 1)) +
                       1;
        Dim full = dim_add(
            context,
            dim_multiply(context, dim_subtract(context, value_dim(x, 1 + i), dim_of(1)), stride),
            dim_of(span));
        Dim cropped = dim_subtract(context, full, output), before = dim_of(0);
        if (window.padding == PADDING_SAME_UPPER) {
            Dim missing = dim_subtract(context, dim_ceil_divide(context, output, stride),
                                       value_dim(x, 1 + i));
            bool is_exact = dim_is_known(missing) || !dim_is_known(cropped);
            before = dim_add(context, cropped,
                             dim_multiply(context, is_exact ? missing : dim_of(0), stride));
            before = dim_floor_divide(context, dim_maximum(context, before, dim_of(0)), dim_of(2));
        }
        if (dim_is_known(cropped)) {
            window.pads_before[i] = checked_int(context, dim_value(before));
            window.pads_after[i] = checked_int(context, dim_value(cropped) - window.pads_before[i]);
        } else { // the size is data, so the longest possible result is computed, and then cut
            window.pads_after[i] = 1 - window.strides[i];
            starts.dims[1 + i] = before;
            cut_later |= AXIS(1 + i);
        }
    }
    window.padding = PADDING_EXPLICIT;
    Value *y = tflite_build_layer(import, OP_CONV_TRANSPOSE, &window, x, weights, 3);
    for (int axis = 0; axis < layout.rank; axis++)
        if (axes_have(cut_later, axis))
            y = build_slice(import->builder, y, axis, starts.dims[axis], sizes.dims[axis]);
    return y;
}

static Value *import_pool(Import *import) {
    Builder *builder = import->builder;
    const BuiltinOptions *options = tflite_options(import);
    Attributes window = tflite_window(import, options, 2);
    window.kernel[0] = options->filter_height;
    window.kernel[1] = options->filter_width;
    window.reduction = import->variant == BUILTIN_MAX_POOL_2D ? REDUCTION_MAXIMUM : REDUCTION_MEAN;
    Value *x = import_input(import, 0);
    if (import->variant == BUILTIN_L2_POOL_2D)
        return tflite_activated(import, BUILD(builder, OP_SQRT,
                                              BUILD_WITH(builder, OP_POOL, &window,
                                                         BUILD(builder, OP_MULTIPLY, x, x))));
    // The kernels pool stored integers, and clip them by the output's scale.
    return tflite_activated(
        import, tflite_reinterpreted(builder, BUILD_WITH(builder, OP_POOL, &window, x),
                                     x->type.quantization ? tflite_declared(import, 0)->quantization
                                                          : NULL));
}

static Value *import_resize(Import *import) {
    const BuiltinOptions *options = tflite_options(import);
    Value *x = import_input(import, 0);
    DimList sizes = build_contents(import->builder, import_input(import, 1), ANY_SIZE);
    REQUIRE(import->context, value_rank(x) == 4 && sizes.count == 2,
            "it needs a batch of images and two sizes");
    const ResizeRule *rule = tflite_resize_rules, *end = rule + RESIZE_RULE_COUNT;
    while (rule < end && (rule->align_corners != !!options->align_corners ||
                          rule->half_pixel_centers != !!options->half_pixel_centers))
        rule++;
    REQUIRE(import->context, rule < end, "align_corners and half_pixel_centers exclude each other");
    bool is_nearest = import->variant == INTERPOLATION_NEAREST;
    Attributes resize = {
        .shape = SHAPE(value_dim(x, 0), sizes.items[0], sizes.items[1], value_dim(x, 3)),
        .axes = AXIS(1) | AXIS(2),
        .interpolation = (Interpolation)import->variant,
        .coordinates = is_nearest ? rule->nearest : rule->linear,
        .rounding = is_nearest ? rule->rounding : ROUNDING_FLOOR};
    return BUILD_WITH(import->builder, OP_RESIZE, &resize, x);
}

static Value *import_blocks(Import *import) {
    return BUILD_WITH(
        import->builder, (Operator)import->variant,
        ATTRIBUTES(.block_size = tflite_options(import)->block_size, .channels_last = true),
        import_input(import, 0));
}

const ImportRow tflite_window_imports[] = {
    {"CONV_2D", import_conv, BUILTIN_CONV_2D},
    {"DEPTHWISE_CONV_2D", import_conv, BUILTIN_DEPTHWISE_CONV_2D},
    {"CONV_3D", import_conv, BUILTIN_CONV_3D},
    {"TRANSPOSE_CONV", import_conv_transpose, 0},
    {"CONV_3D_TRANSPOSE", import_conv_transpose, 0},
    {"MAX_POOL_2D", import_pool, BUILTIN_MAX_POOL_2D},
    {"AVERAGE_POOL_2D", import_pool, BUILTIN_AVERAGE_POOL_2D},
    {"L2_POOL_2D", import_pool, BUILTIN_L2_POOL_2D},
    {"RESIZE_BILINEAR", import_resize, INTERPOLATION_LINEAR},
    {"RESIZE_NEAREST_NEIGHBOR", import_resize, INTERPOLATION_NEAREST},
    {"DEPTH_TO_SPACE", import_blocks, OP_DEPTH_TO_SPACE},
    {"SPACE_TO_DEPTH", import_blocks, OP_SPACE_TO_DEPTH},
    {0},
};
