// Reads a program's convolutions, products, pools, norms and resizing.
#include "formats/coreml/reader.h"

#include <math.h>

static int spatial_rank(Import *import, const Value *x) {
    int rank = value_rank(x) - 2;
    REQUIRE(import->context, rank >= 1 && rank <= MAX_SPATIAL_RANK, "the operand has %d axes",
            rank + 2);
    return rank;
}

static void read_sizes(Import *import, const char *name, int *sizes, int count) {
    Integers list = import_integers(import, name);
    REQUIRE(import->context, !list.count || list.count == (size_t)count,
            "'%s' has %zu numbers instead of %d", name, list.count, count);
    for (size_t i = 0; i < list.count; i++)
        sizes[i] = checked_int(import->context, list.items[i]);
}

static Attributes read_window(Import *import, int rank) {
    enum { VALID, CUSTOM, SAME, SAME_LOWER };
    static const char *const names[] = {"valid", "custom", "same", "same_lower", NULL};
    int type = import_choice(import, "pad_type", names, VALID), pads[2 * MAX_SPATIAL_RANK] = {0};
    Attributes window = {.padding = type == SAME         ? PADDING_SAME_UPPER
                                    : type == SAME_LOWER ? PADDING_SAME_LOWER
                                                         : PADDING_EXPLICIT};
    read_sizes(import, "strides", window.strides, rank);
    read_sizes(import, "dilations", window.dilations, rank);
    if (type == CUSTOM)
        read_sizes(import, "pad", pads, 2 * rank);
    import_ignore(import, "pad");
    for (int i = 0; i < 2 * rank; i++)
        (i % 2 ? window.pads_after : window.pads_before)[i / 2] = pads[i];
    return window;
}

Value *coreml_transposed_weights(Builder *builder, Value *weights, int groups) {
    Context *context = builder->context;
    int64_t inputs = value_size(weights, 0), outputs = value_size(weights, 1);
    REQUIRE(context, groups > 0 && inputs % groups == 0, "%d groups don't divide the channels",
            groups);
    Shape shape = *value_shape(weights);
    Dim taps = shape_product(context, &shape, 2, shape.rank);
    shape.dims[0] = dim_checked(context, checked_multiply(context, outputs, groups));
    shape.dims[1] = dim_of(inputs / groups);
    weights = build_reshape(builder, weights,
                            SHAPE(dim_of(groups), shape.dims[1], dim_of(outputs), taps));
    return build_reshape(builder, build_transpose(builder, weights, PERMUTATION(0, 2, 1, 3)),
                         shape);
}

static Value *read_conv(Import *import) {
    Value *x = coreml_argument(import, "x"), *weights = coreml_argument(import, "weight");
    Attributes window = read_window(import, spatial_rank(import, x));
    window.groups = import_int(import, "groups", 1);
    if (import->variant == OP_CONV_TRANSPOSE)
        weights = coreml_transposed_weights(import->builder, weights, window.groups);
    Value *y = BUILD_WITH(import->builder, (Operator)import->variant, &window, x, weights,
                          coreml_optional(import, "bias"));
    if (import_attribute(import, "output_shape")) {
        DimList dims = coreml_argument_dims(import, "output_shape", value_rank(y));
        for (int axis = 2; axis < dims.count; axis++)
            REQUIRE(import->context, dim_equal(dims.items[axis], value_dim(y, axis)),
                    "an output_shape that changes the padding is not supported");
    }
    return y;
}

static Value *read_pool(Import *import) {
    Value *x = coreml_argument(import, "x");
    int rank = spatial_rank(import, x);
    Attributes window = read_window(import, rank);
    read_sizes(import, "kernel_sizes", window.kernel, rank);
    for (int axis = 0; axis < rank; axis++)
        window.strides[axis] = window.strides[axis] ? window.strides[axis] : 1;
    window.reduction = (Reduction)import->variant;
    window.ceil_mode = import_flag(import, "ceil_mode", false);
    window.counts_padding = window.reduction == REDUCTION_MEAN &&
                            !import_flag(import, "exclude_padding_from_average", false);
    return BUILD_WITH(import->builder, OP_POOL, &window, x);
}

static Value *read_linear(Import *import) {
    return BUILD(import->builder, OP_DENSE, coreml_argument(import, "x"),
                 coreml_argument(import, "weight"), coreml_optional(import, "bias"));
}

static Value *matrix_operand(Import *import, const char *name, const char *flag) {
    Value *x = coreml_argument(import, name);
    int rank = value_rank(x);
    return import_flag(import, flag, false) && rank > 1
               ? build_move_axis(import->builder, x, rank - 1, rank - 2)
               : x;
}

static Value *read_matmul(Import *import) {
    Value *x = matrix_operand(import, "x", "transpose_x");
    return build_matmul(import->builder, x, matrix_operand(import, "y", "transpose_y"));
}

static Value *read_softmax(Import *import) {
    Value *x = coreml_argument(import, "x");
    return BUILD_WITH(import->builder, OP_SOFTMAX,
                      ATTRIBUTES(.axes = AXIS(coreml_axis(import, x, -1))), x);
}

static Value *read_layer_norm(Import *import) {
    Value *x = coreml_argument(import, "x");
    Axes axes = coreml_argument_axes(import, value_rank(x));
    Value *factors[] = {coreml_optional(import, "gamma"), coreml_optional(import, "beta")};
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        Shape shape = *value_shape(x);
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = axes_have(axes, axis) ? shape.dims[axis] : dim_of(1);
        factors[i] = factors[i] ? build_reshape(import->builder, factors[i], shape) : NULL;
    }
    return BUILD_WITH(import->builder, OP_LAYER_NORM,
                      ATTRIBUTES(.axes = axes, .epsilon = import_real(import, "epsilon", 1e-5)), x,
                      factors[0], factors[1]);
}

static Value *read_instance_norm(Import *import) {
    Value *x = coreml_argument(import, "x");
    return BUILD_WITH(import->builder, OP_GROUP_NORM,
                      ATTRIBUTES(.groups = checked_int(import->context, value_size(x, 1)),
                                 .epsilon = import_real(import, "epsilon", 1e-5)),
                      x, coreml_optional(import, "gamma"), coreml_optional(import, "beta"));
}

static Value *read_batch_norm(Import *import) {
    Builder *builder = import->builder;
    Value *mean = coreml_argument(import, "mean");
    Value *scale = coreml_optional(import, "gamma"), *bias = coreml_optional(import, "beta");
    return BUILD_WITH(builder, OP_BATCH_NORM,
                      ATTRIBUTES(.axis = 1, .epsilon = import_real(import, "epsilon", 1e-5)),
                      coreml_argument(import, "x"),
                      scale ? scale : build_filled(builder, ELEMENT_FLOAT32, value_shape(mean), 1),
                      bias ? bias : build_filled(builder, ELEMENT_FLOAT32, value_shape(mean), 0),
                      mean, coreml_argument(import, "variance"));
}

static Value *read_upsample(Import *import) {
    static const char *const factors[] = {"scale_factor_height", "scale_factor_width"};
    Context *context = import->context;
    Value *x = coreml_argument(import, "x");
    Attributes resize = {.shape = *value_shape(x), .interpolation = (Interpolation)import->variant};
    for (int i = 0; i < 2; i++) {
        int axis = axis_checked(context, i - 2, value_rank(x));
        double factor = import_real(import, factors[i], 1);
        REQUIRE(context, factor >= 1 && factor <= INT32_MAX && factor == floor(factor),
                "the factor %g is not a whole number, which is not supported", factor);
        resize.axes |= AXIS(axis);
        resize.shape.dims[axis] =
            dim_multiply(context, resize.shape.dims[axis], dim_of((int64_t)factor));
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

// [directions, ...] with the gates from i, f, o, g to our order; or NULL if it is absent.
static Value *lstm_weights(Import *import, const char *name, int directions) {
    Builder *builder = import->builder;
    Value *parts[2] = {NULL};
    for (int i = 0; i < directions; i++) {
        const char *key = i ? string_format(import->context->arena, "%s_back", name) : name;
        Value *all = i ? coreml_argument(import, key) : coreml_optional(import, key);
        if (!all)
            return NULL;
        Value *gates = build_split_evenly(builder, all, 0, 4);
        parts[i] = CONCAT(builder, 0, value_item(gates, 0), value_item(gates, 1),
                          value_item(gates, 3), value_item(gates, 2));
    }
    return build_stack(builder, parts, directions, 0);
}

static Value *lstm_state(Import *import, const char *name, int directions) {
    Value *state = coreml_argument(import, name);
    Shape shape =
        SHAPE(value_dim(state, 0), dim_of(directions), dim_of(value_size(state, 1) / directions));
    return build_move_axis(import->builder, build_reshape(import->builder, state, shape), 1, 0);
}

static Value *read_lstm(Import *import) {
    static const char *const ways[] = {"forward", "bidirectional", NULL};
    static const char *const sigmoid[] = {"sigmoid", NULL}, *const tanh[] = {"tanh", NULL};
    Builder *builder = import->builder;
    int directions = 1 + import_choice(import, "direction", ways, 0);
    import_choice(import, "recurrent_activation", sigmoid, 0);
    import_choice(import, "cell_activation", tanh, 0);
    import_choice(import, "activation", tanh, 0);
    bool gives_all = import_flag(import, "output_sequence", false);
    REQUIRE(import->context, gives_all || directions == 1,
            "the last step alone of two directions is not supported");
    Value *made = BUILD_WITH(
        builder, OP_LSTM,
        ATTRIBUTES(.direction = directions == 2 ? DIRECTION_BOTH : DIRECTION_FORWARD,
                   .gate_activation = ACTIVATION_SIGMOID),
        coreml_argument(import, "x"), lstm_weights(import, "weight_ih", directions),
        lstm_weights(import, "weight_hh", directions), lstm_weights(import, "bias", directions),
        NULL, NULL, lstm_state(import, "initial_h", directions),
        lstm_state(import, "initial_c", directions));
    return BUNDLE(import->context, value_item(made, gives_all ? 0 : 1),
                  build_flatten(builder, build_move_axis(builder, value_item(made, 1), 1, 0), 1),
                  build_flatten(builder, build_move_axis(builder, value_item(made, 2), 1, 0), 1));
}

// scale * (data - zero_point), where a vector lies along `axis`.
static Value *read_dequantize(Import *import) {
    Builder *builder = import->builder;
    Value *data = coreml_argument(import, "quantized_data");
    Value *scale = coreml_argument(import, "scale"), *zero = coreml_argument(import, "zero_point");
    int axis = coreml_axis(import, data, 0), rank = value_rank(data);
    scale = value_rank(scale) ? build_along_axis(builder, scale, axis, rank) : scale;
    zero = value_rank(zero) ? build_along_axis(builder, zero, axis, rank) : zero;
    bool folded_everything = builder->folds_everything;
    builder->folds_everything = true;
    data = build_cast(builder, data, ELEMENT_FLOAT32);
    data = BUILD(builder, OP_SUBTRACT, data, build_cast(builder, zero, ELEMENT_FLOAT32));
    data = BUILD(builder, OP_MULTIPLY, data, scale);
    builder->folds_everything = folded_everything;
    return data;
}

const ImportRow coreml_layer_readers[] = {
    {"conv", read_conv, OP_CONV},
    {"conv_transpose", read_conv, OP_CONV_TRANSPOSE},
    {"max_pool", read_pool, REDUCTION_MAXIMUM},
    {"avg_pool", read_pool, REDUCTION_MEAN},
    {"linear", read_linear},
    {"matmul", read_matmul},
    {"softmax", read_softmax},
    {"layer_norm", read_layer_norm},
    {"instance_norm", read_instance_norm},
    {"batch_norm", read_batch_norm},
    {"upsample_nearest_neighbor", read_upsample, INTERPOLATION_NEAREST},
    {"upsample_bilinear", read_upsample, INTERPOLATION_LINEAR},
    {"lstm", read_lstm},
    {"constexpr_affine_dequantize", read_dequantize},
    {0},
};
