// Convolutions and pools. A row's variant has its number of spatial axes.
#include "build/pooling.h"
#include "formats/ncnn/read/reader.h"

enum { RANK_BITS = 3, GROUPED = 4 };

static int spatial_rank(const Import *import) {
    return import->variant & RANK_BITS;
}

// One number for each spatial axis, under keys that are `step` apart. The width's is the default of
// the others.
static void read_each(Import *import, int key, int step, int fallback, int *numbers) {
    int rank = spatial_rank(import);
    for (int i = 0; i < rank; i++)
        numbers[rank - 1 - i] = ncnn_int(import, key + i * step, i ? numbers[rank - 1] : fallback);
}

static Attributes read_window(Import *import, const NcnnWindowKeys *keys) {
    int rank = spatial_rank(import);
    Attributes with = {0};
    read_each(import, keys->kernel, NCNN_NEXT_AXIS, 0, with.kernel);
    read_each(import, keys->stride, NCNN_NEXT_AXIS, 1, with.strides);
    if (keys->dilation)
        read_each(import, keys->dilation, NCNN_NEXT_AXIS, 1, with.dilations);
    read_each(import, keys->before, NCNN_NEXT_AXIS, 0, with.pads_before);
    for (int axis = 0; axis < rank; axis++) {
        with.pads_after[axis] =
            ncnn_int(import, keys->after + rank - 1 - axis, with.pads_before[axis]);
        REQUIRE(import->context,
                with.strides[axis] > 0 && (!keys->dilation || with.dilations[axis] > 0),
                "its strides and dilations must be positive");
    }
    return with;
}

static void clear_pads(Attributes *with) {
    for (int axis = 0; axis < MAX_SPATIAL_RANK; axis++)
        with->pads_before[axis] = with->pads_after[axis] = 0;
}

// Turns the two codes for SAME into the graph's.
static void resolve_padding(Import *import, Attributes *with) {
    int first = with->pads_before[0];
    bool is_same = first == NCNN_UNSET || first == NCNN_SAME_LOWER;
    for (int axis = 0; axis < spatial_rank(import); axis++)
        REQUIRE(import->context,
                is_same ? with->pads_before[axis] == first && with->pads_after[axis] == first
                        : with->pads_before[axis] >= 0 && with->pads_after[axis] >= 0,
                "its padding is negative, but not -233 or -234 on all sides");
    if (is_same) {
        with->padding = first == NCNN_UNSET ? PADDING_SAME_UPPER : PADDING_SAME_LOWER;
        clear_pads(with);
    }
}

// [outputs, inputs / groups, kernel...]. It takes the kernel out of `with`, and puts the groups in.
static Shape weights_shape(Import *import, Attributes *with, bool is_computed) {
    Shape shape = SIZES(ncnn_int(import, 0, 0), 1);
    with->groups = import->variant & GROUPED ? ncnn_positive(import, 7, 1) : 1;
    int64_t others = is_computed ? 1 : ncnn_positive(import, 0, 0);
    for (int axis = 0; axis < spatial_rank(import); axis++) {
        REQUIRE(import->context, is_computed || with->kernel[axis] > 0, "it needs a kernel size");
        shape_append(import->context, &shape, dim_of(with->kernel[axis]));
        others = checked_multiply(import->context, others, with->kernel[axis]);
        with->kernel[axis] = 0;
    }
    ncnn_has(import, 6); // which says nothing about computed weights
    shape.dims[1] = dim_of(is_computed ? 0 : ncnn_remaining_size(import, 6, others));
    return shape;
}

// What SAME adds to a spatial axis of `size`, on both sides together.
static Dim same_padding(Context *context, const Attributes *with, int axis, Dim size, Dim kernel) {
    Dim stride = dim_of(with->strides[axis]);
    Dim steps = dim_subtract(context, dim_ceil_divide(context, size, stride), dim_of(1));
    Dim gaps = dim_subtract(context, kernel, dim_of(1));
    Dim last = dim_add(context, dim_multiply(context, steps, stride),
                       dim_multiply(context, gaps, dim_of(with->dilations[axis])));
    Dim excess = dim_subtract(context, dim_add(context, last, dim_of(1)), size);
    return dim_maximum(context, excess, dim_of(0));
}

// Takes the padding out of `with`. `weights` is the shape of those.
static Value *padded_with(Import *import, Value *x, Attributes *with, const Shape *weights,
                          double fill) {
    Context *context = import->context;
    Shape before = {value_rank(x)}, after = before;
    for (int axis = 2; axis < before.rank; axis++) {
        before.dims[axis] = dim_of(with->pads_before[axis - 2]);
        after.dims[axis] = dim_of(with->pads_after[axis - 2]);
        if (with->padding == PADDING_EXPLICIT)
            continue;
        Dim total = same_padding(context, with, axis - 2, value_dim(x, axis), weights->dims[axis]);
        Dim less = dim_floor_divide(context, total, dim_of(2));
        Dim more = dim_subtract(context, total, less);
        before.dims[axis] = with->padding == PADDING_SAME_UPPER ? less : more;
        after.dims[axis] = with->padding == PADDING_SAME_UPPER ? more : less;
    }
    with->padding = PADDING_EXPLICIT;
    clear_pads(with);
    return build_pad(import->builder, x, before, after, PAD_CONSTANT,
                     build_scalar_like(import->builder, x, fill));
}

// How many scales the weights have in int8.
static int scale_count(Import *import, const Attributes *with) {
    if (spatial_rank(import) != 2)
        return 0;
    if (!(import->variant & GROUPED))
        return ncnn_positive(import, 0, 0);
    return ncnn_int(import, 8, 0) % 100 == 2 ? 1 : with->groups;
}

// Old files give a vector to a convolution of one pixel, and get a vector.
static Value *import_conv(Import *import) {
    Builder *builder = import->builder;
    Attributes with = read_window(import, &ncnn_convolution_keys);
    resolve_padding(import, &with);
    bool is_computed = spatial_rank(import) < 3 && ncnn_int(import, 19, 0);
    bool has_bias = ncnn_int(import, 5, 0);
    Shape shape = weights_shape(import, &with, is_computed);
    Value *x = import_input(import, 0);
    bool is_vector = import->variant == 2 && value_rank(x) == 2 && !is_computed &&
                     dim_is(shape.dims[2], 1) && dim_is(shape.dims[3], 1);
    x = is_vector ? x : ncnn_input(import, 0, spatial_rank(import) + 1);
    double fill = ncnn_real(import, 18, 0);
    Value *weights =
        is_computed ? build_squeeze(builder, ncnn_input(import, 1, shape.rank), AXIS(0)) : NULL;
    if (fill != 0 && !is_vector)
        x = padded_with(import, x, &with, weights ? value_shape(weights) : &shape, fill);
    NcnnOperands given = {x};
    if (is_computed) {
        given.weights = weights;
        given.bias = has_bias ? build_vector(builder, import_input(import, 2)) : NULL;
    } else {
        given = ncnn_operands(import, x, shape_without(&shape, is_vector ? axes_range(2, 4) : 0),
                              has_bias, scale_count(import, &with));
    }
    return ncnn_activated(import,
                          BUILD_WITH(builder, is_vector ? OP_DENSE : OP_CONV,
                                     is_vector ? NULL : &with, given.x, given.weights, given.bias));
}

// The codes for SAME cut the output to sizes that the layer gives.
static Value *import_deconv(Import *import) {
    int rank = spatial_rank(import);
    Value *x = ncnn_input(import, 0, rank + 1);
    Attributes with = read_window(import, &ncnn_convolution_keys);
    resolve_padding(import, &with);
    WindowSizes extensions, sizes;
    read_each(import, 18, 1, 0, extensions);
    read_each(import, rank == 3 ? 25 : 20, 1, 0, sizes);
    for (int axis = 0; axis < rank; axis++) {
        if (with.padding != PADDING_EXPLICIT && sizes[axis] > 0) {
            double full = (double)(value_size(x, axis + 2) - 1) * with.strides[axis] +
                          ((double)with.kernel[axis] - 1) * with.dilations[axis] + 1;
            double cut = full + extensions[axis] - sizes[axis];
            REQUIRE(import->context, cut >= 0 && cut <= INT32_MAX,
                    "it asks for an output size of %d, but there are only %.0f to cut that from",
                    sizes[axis], full + extensions[axis]);
            with.pads_before[axis] = (int)((cut + (with.padding == PADDING_SAME_LOWER)) / 2);
            with.pads_after[axis] = (int)cut - with.pads_before[axis];
        }
        REQUIRE(import->context, extensions[axis] >= 0, "its output padding is negative");
        with.pads_after[axis] -= extensions[axis];
    }
    with.padding = PADDING_EXPLICIT;
    Shape shape = weights_shape(import, &with, false);
    NcnnOperands given = ncnn_operands(import, x, shape, ncnn_int(import, 5, 0), 0);
    return ncnn_activated(import, BUILD_WITH(import->builder, OP_CONV_TRANSPOSE, &with, x,
                                             given.weights, given.bias));
}

// ncnn pads the end until the last window is whole. That counts as any padding does.
static void round_up(Import *import, const Value *x, Attributes *with) {
    bool agrees = !with->counts_padding;
    for (int axis = 0; axis < spatial_rank(import); axis++)
        agrees &= ncnn_ceil_agrees(with->kernel[axis], with->strides[axis], with->pads_after[axis]);
    for (int axis = 0; axis < spatial_rank(import); axis++) {
        int stride = with->strides[axis];
        with->ceil_mode |= agrees && stride > 1;
        if (agrees || stride == 1)
            continue;
        int64_t reach = value_size(x, axis + 2) + with->pads_before[axis] + with->pads_after[axis] -
                        with->kernel[axis];
        with->pads_after[axis] = checked_int(
            import->context, with->pads_after[axis] + (stride - reach % stride) % stride);
        REQUIRE(import->context,
                with->counts_padding || with->pads_after[axis] < with->kernel[axis],
                "at this size its last window holds only padding, and ncnn gives no sensible "
                "number there");
    }
}

static Value *import_pool(Import *import) {
    Builder *builder = import->builder;
    int rank = spatial_rank(import);
    Value *x = ncnn_input(import, 0, rank + 1);
    Attributes with = read_window(import, &ncnn_pooling_keys);
    with.reduction = ncnn_choice(import, 0, 0, 2) ? REDUCTION_MEAN : REDUCTION_MAXIMUM;
    int mode = ncnn_choice(import, 5, NCNN_POOL_CEIL, NCNN_POOL_SAME_LOWER + 1);
    bool counts = ncnn_int(import, 6, 0) || mode >= NCNN_POOL_SAME_UPPER;
    with.counts_padding = counts && with.reduction == REDUCTION_MEAN;
    bool is_adaptive = ncnn_int(import, 7, 0);
    WindowSizes bins;
    read_each(import, 8, NCNN_NEXT_AXIS, 0, bins);
    if (ncnn_int(import, 4, 0))
        return build_reduce(builder, x, with.reduction, axes_range(2, rank + 2), false);
    Shape sizes = {rank};
    for (int axis = 0; axis < rank; axis++) {
        sizes.dims[axis] = bins[axis] == NCNN_UNSET ? value_dim(x, axis + 2) : dim_of(bins[axis]);
        REQUIRE(import->context,
                is_adaptive ? bins[axis] > 0 || bins[axis] == NCNN_UNSET : with.kernel[axis] > 0,
                "its sizes must be positive");
        REQUIRE(import->context,
                mode < NCNN_POOL_SAME_UPPER || !with.counts_padding ||
                    !(with.pads_before[axis] | with.pads_after[axis]),
                "it has both SAME and explicit padding");
    }
    if (is_adaptive)
        return build_adaptive_pool(builder, x, &sizes, with.reduction, false);
    if (mode == NCNN_POOL_CEIL)
        round_up(import, x, &with);
    if (mode >= NCNN_POOL_SAME_UPPER) {
        with.padding = mode == NCNN_POOL_SAME_UPPER ? PADDING_SAME_UPPER : PADDING_SAME_LOWER;
        clear_pads(&with);
    }
    return BUILD_WITH(builder, OP_POOL, &with, x);
}

const ImportRow ncnn_window_imports[] = {
    {"Convolution1D", import_conv, 1},
    {"Convolution", import_conv, 2},
    {"Convolution3D", import_conv, 3},
    {"ConvolutionDepthWise1D", import_conv, GROUPED | 1},
    {"ConvolutionDepthWise", import_conv, GROUPED | 2},
    {"ConvolutionDepthWise3D", import_conv, GROUPED | 3},
    {"Deconvolution1D", import_deconv, 1},
    {"Deconvolution", import_deconv, 2},
    {"Deconvolution3D", import_deconv, 3},
    {"DeconvolutionDepthWise1D", import_deconv, GROUPED | 1},
    {"DeconvolutionDepthWise", import_deconv, GROUPED | 2},
    {"DeconvolutionDepthWise3D", import_deconv, GROUPED | 3},
    {"Pooling1D", import_pool, 1},
    {"Pooling", import_pool, 2},
    {"Pooling3D", import_pool, 3},
    {0},
};
