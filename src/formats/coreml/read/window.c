// Reads a program's convolutions and pools.
#include "build/idioms.h"
#include "formats/coreml/read/reader.h"

#include <math.h>

static int spatial_rank(Import *import, const Value *x) {
    int rank = value_rank(x) - 2;
    REQUIRE(import->context, rank >= 1 && rank <= MAX_SPATIAL_RANK, "the operand has %d axes",
            rank + 2);
    return rank;
}

static Attributes read_window(Import *import, int rank) {
    enum { VALID, CUSTOM, SAME, SAME_LOWER };
    static const char *const names[] = {"valid", "custom", "same", "same_lower", NULL};
    int type = import_choice(import, "pad_type", names, VALID), pads[2 * MAX_SPATIAL_RANK] = {0};
    Attributes window = {.padding = type == SAME         ? PADDING_SAME_UPPER
                                    : type == SAME_LOWER ? PADDING_SAME_LOWER
                                                         : PADDING_EXPLICIT};
    import_window_sizes(import, "strides", rank, 1, window.strides);
    import_window_sizes(import, "dilations", rank, 1, window.dilations);
    if (type == CUSTOM)
        import_window_sizes(import, "pad", 2 * rank, 0, pads);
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
    import_window_sizes(import, "kernel_sizes", rank, 1, window.kernel);
    for (int axis = 0; axis < rank; axis++)
        window.strides[axis] = window.strides[axis] ? window.strides[axis] : 1;
    window.reduction = (Reduction)import->variant;
    window.ceil_mode = import_flag(import, "ceil_mode", false);
    window.counts_padding = window.reduction == REDUCTION_MEAN &&
                            !import_flag(import, "exclude_padding_from_average", false);
    return BUILD_WITH(import->builder, OP_POOL, &window, x);
}

Dim coreml_scaled_size(Context *context, Dim size, double factor) {
    REQUIRE(context, factor > 0 && factor <= INT16_MAX, "the factor %g is out of range", factor);
    if (factor == floor(factor))
        return dim_multiply(context, size, dim_of((int64_t)factor));
    double known = (double)dim_required(context, size, "a size that is scaled by a fraction");
    return dim_of((int64_t)(float)(known * factor));
}

const ImportRow coreml_window_imports[] = {
    {"conv", read_conv, OP_CONV},
    {"conv_transpose", read_conv, OP_CONV_TRANSPOSE},
    {"max_pool", read_pool, REDUCTION_MAXIMUM},
    {"avg_pool", read_pool, REDUCTION_MEAN},
    {0},
};
