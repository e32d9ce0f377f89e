// Reads a program's convolutions, products, pools, norms and resizing.
#include "build/idioms.h"
#include "formats/coreml/read/reader.h"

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

static Value *read_conv(Import *import) {
    Value *x = coreml_argument(import, "x"), *weights = coreml_argument(import, "weight");
    Attributes window = read_window(import, spatial_rank(import, x));
    window.groups = import_int(import, "groups", 1);
    if (import->variant == OP_CONV_TRANSPOSE)
        weights = build_swapped_channels(import->builder, weights, window.groups);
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
                      ATTRIBUTES(.axes = AXIS(import_axis(import, x, -1))), x);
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

Dim coreml_scaled_size(Context *context, Dim size, double factor) {
    REQUIRE(context, factor > 0 && factor <= INT16_MAX, "the factor %g is out of range", factor);
    if (factor == floor(factor))
        return dim_multiply(context, size, dim_of((int64_t)factor));
    double known = (double)dim_required(context, size, "a size that is scaled by a fraction");
    return dim_of((int64_t)(float)(known * factor));
}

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

// Over the last three axes.
static Value *read_l2_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = coreml_argument(import, "x");
    Axes axes = axes_range(axis_checked(import->context, -3, value_rank(x)), value_rank(x));
    Value *sum =
        build_reduce(builder, BUILD(builder, OP_MULTIPLY, x, x), REDUCTION_SUM, axes, true);
    double epsilon = import_real(import, "epsilon", 1e-6);
    return BUILD(builder, OP_MULTIPLY, x,
                 BUILD(builder, OP_RSQRT, build_with_scalar(builder, OP_ADD, sum, epsilon)));
}

static Value *read_local_response_norm(Import *import) {
    Attributes norm = {.size = import_int(import, "size", 0),
                       .alpha = import_real(import, "alpha", 1e-4),
                       .beta = import_real(import, "beta", 0.75),
                       .epsilon = import_real(import, "k", 1)};
    REQUIRE(import->context, norm.size % 2, "an even size is not supported");
    return BUILD_WITH(import->builder, OP_LOCAL_RESPONSE_NORM, &norm, coreml_argument(import, "x"));
}

static Value *read_attention(Import *import) {
    Value *query = coreml_argument(import, "query");
    return BUILD_WITH(import->builder, OP_ATTENTION,
                      ATTRIBUTES(.scale = 1 / sqrt((double)value_size(query, -1))), query,
                      coreml_argument(import, "key"), coreml_argument(import, "value"),
                      coreml_optional(import, "attn_mask"));
}

static Value *read_einsum(Import *import) {
    Values operands = coreml_argument_list(import, "values");
    return build_node(import->builder,
                      &(NodeSpec){OP_EINSUM, operands.items, (int)operands.count,
                                  ATTRIBUTES(.text = import_string(import, "equation", ""))});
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
    {"resize_bilinear", read_resize},
    {"l2_norm", read_l2_norm},
    {"local_response_norm", read_local_response_norm},
    {"scaled_dot_product_attention", read_attention},
    {"einsum", read_einsum},
    {0},
};
