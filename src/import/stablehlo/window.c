// Convolutions, and reductions over windows. Those are pools and running totals where they can be.
#include "import/stablehlo/operators.h"
#include "import/stablehlo/slices.h"

#include "build/fourier.h"
#include "build/ordering.h"

static int positive(Context *context, Dim dim) {
    int64_t number = dim_required(context, dim, "the size, stride and dilation of a window");
    REQUIRE(context, number > 0, "its sizes, strides and dilations must be positive");
    return checked_int(context, number);
}

static int64_t span_along(Context *context, const SlidingWindow *window, int axis) {
    return (int64_t)(positive(context, window->sizes.dims[axis]) - 1) *
               positive(context, window->dilations.dims[axis]) +
           1;
}

// The axes along which the window does anything.
static Axes active_axes(const SlidingWindow *window) {
    Axes idle = shape_unit_axes(&window->sizes) & shape_unit_axes(&window->strides) &
                shape_unit_axes(&window->spreads),
         active = 0;
    for (int axis = 0; axis < window->sizes.rank; axis++)
        if (!axes_have(idle, axis) || !dim_is(window->before.dims[axis], 0) ||
            !dim_is(window->after.dims[axis], 0))
            active |= AXIS(axis);
    return active;
}

static bool is_spread(const SlidingWindow *window) {
    return axes_count(shape_unit_axes(&window->spreads)) < window->spreads.rank;
}

static Value *build_spread_and_padded(Builder *builder, Value *x, const SlidingWindow *window,
                                      Value *fill) {
    Shape gaps = window->spreads;
    for (int axis = 0; axis < gaps.rank; axis++)
        gaps.dims[axis] = dim_of(positive(builder->context, gaps.dims[axis]) - 1);
    return stablehlo_padded(builder, x, &window->before, &gaps, &window->after, fill);
}

// Whether the padding along an axis is what SAME gives, at any size. JAX leaves out a maximum with
// zero where it can prove that needless.
static bool is_same(Context *context, const Value *x, const SlidingWindow *window, int axis) {
    Dim size = value_dim(x, axis), stride = window->strides.dims[axis];
    Dim steps = dim_subtract(context, dim_ceil_divide(context, size, stride), dim_of(1));
    Dim reach = dim_add(context, dim_multiply(context, steps, stride),
                        dim_of(span_along(context, window, axis)));
    Dim total = dim_subtract(context, reach, size);
    Dim given = dim_add(context, window->before.dims[axis], window->after.dims[axis]);
    return dim_equal(dim_maximum(context, given, dim_of(0)),
                     dim_maximum(context, total, dim_of(0))) &&
           dim_equal(window->before.dims[axis], dim_floor_divide(context, given, dim_of(2)));
}

// Gives a Conv or Pool the window's spatial axes. If its own padding can't do, x is padded first.
static Value *take_window(Builder *builder, Value *x, const SlidingWindow *window, Value *fill,
                          Attributes *attributes) {
    Context *context = builder->context;
    int first = attributes->channels_last ? 1 : 2, count = value_rank(x) - 2;
    bool is_explicit = !is_spread(window), is_all_same = is_explicit;
    for (int i = 0, axis = first; i < count; i++, axis++) {
        attributes->kernel[i] = positive(context, window->sizes.dims[axis]);
        attributes->strides[i] = positive(context, window->strides.dims[axis]);
        attributes->dilations[i] = positive(context, window->dilations.dims[axis]);
        is_all_same = is_all_same && is_same(context, x, window, axis);
        // Runtimes refuse a pool with a window that lies wholly in its padding.
        int64_t limit = fill ? attributes->kernel[i] : INT32_MAX;
        Dim pads[] = {window->before.dims[axis], window->after.dims[axis]};
        for (int side = 0; side < 2; side++)
            is_explicit &= dim_is_known(pads[side]) && dim_value(pads[side]) >= 0 &&
                           dim_value(pads[side]) < limit;
    }
    for (int i = 0; is_explicit && i < count; i++) {
        attributes->pads_before[i] = (int)dim_value(window->before.dims[first + i]);
        attributes->pads_after[i] = (int)dim_value(window->after.dims[first + i]);
    }
    if (!is_explicit && is_all_same)
        attributes->padding = PADDING_SAME_UPPER;
    return is_explicit || is_all_same ? x : build_spread_and_padded(builder, x, window, fill);
}

// `count` pairs of amounts, for the axes from `first` on.
static void read_padding(Import *import, int index, int first, int count, SlidingWindow *window) {
    const Dim *pairs = stablehlo_sizes(import, "padding", index, 2 * count, 0).items;
    window->before = window->after = (Shape){window->sizes.rank};
    for (int axis = first; axis < first + count; axis++) {
        window->before.dims[axis] = *pairs++;
        window->after.dims[axis] = *pairs++;
    }
}

// Convolutions

// A tensor's axes in the order of the graph's Conv, from the attributes that begin with `role`.
static Permutation order_of(Import *import, const char *role, const char *first, const char *second,
                            int rank, bool is_second_last) {
    Arena *arena = import->context->arena;
    AxisList spatial =
        stablehlo_axes(import, string_format(arena, "%s_spatial_dimensions", role), rank);
    REQUIRE(import->context, spatial.count == rank - 2, "its axes don't fit its operands");
    int64_t axes[MAX_RANK];
    axes[0] = stablehlo_axis(import, string_format(arena, "%s_%s_dimension", role, first), rank);
    axes[is_second_last ? rank - 1 : 1] =
        stablehlo_axis(import, string_format(arena, "%s_%s_dimension", role, second), rank);
    for (int i = 0; i < spatial.count; i++)
        axes[i + (is_second_last ? 1 : 2)] = spatial.items[i];
    return permutation_checked(import->context, axes, (size_t)rank);
}

// An attribute that has a number for each spatial axis, with 1 for the other two.
static Shape spatial_sizes(Import *import, const char *name, int first, int rank) {
    DimList given = stablehlo_sizes(import, name, -1, rank - 2, 1);
    Shape shape = shape_filled(rank, 1);
    for (int i = 0; i < given.count; i++)
        shape.dims[first + i] = given.items[i];
    return shape;
}

// Groups of the batch are groups of channels, once they are moved there.
static Value *batch_into_channels(Builder *builder, Value *x, int groups, int channel_axis) {
    Context *context = builder->context;
    Shape shape = *value_shape(x);
    shape.dims[0] = dim_floor_divide(context, shape.dims[0], dim_of(groups));
    x = build_reshape(builder, x, shape_inserted(context, &shape, 0, dim_of(groups)));
    shape.dims[channel_axis] = dim_multiply(context, shape.dims[channel_axis], dim_of(groups));
    return build_reshape(builder, build_move_axis(builder, x, 0, channel_axis), shape);
}

// Spreading the input is a transposed convolution with the kernel reversed, unless it also strides.
static Value *as_transposed(Builder *builder, Value *x, Value *weights, const SlidingWindow *window,
                            Attributes conv) {
    Context *context = builder->context;
    int rank = value_rank(x), first = conv.channels_last ? 1 : 2;
    if (!is_spread(window) || axes_count(shape_unit_axes(&window->strides)) < rank ||
        !shape_is_known(&window->before) || !shape_is_known(&window->after))
        return NULL;
    for (int i = 0, axis = first; i < rank - 2; i++, axis++) {
        int64_t reach = span_along(context, window, axis) - 1;
        conv.strides[i] = positive(context, window->spreads.dims[axis]);
        conv.dilations[i] = positive(context, window->dilations.dims[axis]);
        conv.pads_before[i] = checked_int(
            context, reach - checked_int(context, dim_value(window->before.dims[axis])));
        conv.pads_after[i] =
            checked_int(context, reach - checked_int(context, dim_value(window->after.dims[axis])));
    }
    return BUILD_WITH(builder, OP_CONV_TRANSPOSE, &conv, x,
                      build_reverse(builder, weights, axes_range(2, rank)));
}

static Value *read_kernel(Import *import, int rank, Element element) {
    Value *weights = build_transpose(
        import->builder, build_cast(import->builder, import_input(import, 1), element),
        order_of(import, "kernel", "output_feature", "input_feature", rank, false));
    DimList is_reversed = stablehlo_sizes(import, "window_reversal", -1, rank - 2, 0);
    Axes axes = 0;
    for (int i = 0; i < is_reversed.count; i++)
        axes |= dim_is(is_reversed.items[i], 0) ? 0 : AXIS(2 + i);
    return build_reverse(import->builder, weights, axes);
}

static Value *import_convolution(Import *import) {
    Builder *builder = import->builder;
    Element element = stablehlo_result_type(import, 0).element;
    Value *x = build_cast(builder, import_input(import, 0), element);
    int rank = value_rank(x);
    if (rank < 3 || rank > 2 + MAX_SPATIAL_RANK)
        fail_at_limit(import->context, "nnferry convolves along 1 to %d axes", MAX_SPATIAL_RANK);
    bool is_last = stablehlo_axis(import, "input_feature_dimension", rank) != 1;
    int first = is_last ? 1 : 2, batch_groups = import_positive(import, "batch_group_count", 1);
    Attributes conv = {.channels_last = is_last,
                       .groups = import_positive(import, "feature_group_count", 1)};
    x = build_transpose(builder, x, order_of(import, "input", "batch", "feature", rank, is_last));
    if (batch_groups > 1) {
        REQUIRE(import->context, conv.groups == 1,
                "it can't group both the batch and the channels");
        x = batch_into_channels(builder, x, batch_groups, is_last ? rank - 1 : 1);
        conv.groups = batch_groups;
    }
    Value *weights = read_kernel(import, rank, element);
    SlidingWindow window = {shape_filled(rank, 1),
                            spatial_sizes(import, "window_strides", first, rank),
                            spatial_sizes(import, "lhs_dilation", first, rank),
                            spatial_sizes(import, "rhs_dilation", first, rank)};
    for (int i = 0; i < rank - 2; i++)
        window.sizes.dims[first + i] = value_dim(weights, 2 + i);
    read_padding(import, 2, first, rank - 2, &window);
    Value *y = as_transposed(builder, x, weights, &window, conv);
    if (!y) {
        x = take_window(builder, x, &window, NULL, &conv);
        y = BUILD_WITH(builder, OP_CONV, &conv, x, weights);
    }
    return build_transpose(
        builder, y,
        permutation_inverse(order_of(import, "output", "batch", "feature", rank, is_last)));
}

// Reductions over windows

// A window as long as its axis, which starts or ends with one element inside.
static Value *as_running(Builder *builder, Value *x, Reduction reduction,
                         const SlidingWindow *window) {
    Axes active = active_axes(window);
    if (axes_count(active) != 1 || x->type.element == ELEMENT_BOOL)
        return NULL;
    int axis = axes_first(active);
    Dim size = value_dim(x, axis), rest = dim_subtract(builder->context, size, dim_of(1));
    Attributes running = {.axis = axis, .reverse = dim_is(window->before.dims[axis], 0)};
    const Shape *padded = running.reverse ? &window->after : &window->before;
    const Shape *bare = running.reverse ? &window->before : &window->after;
    if (!dim_equal(window->sizes.dims[axis], size) || !dim_equal(padded->dims[axis], rest) ||
        !dim_is(bare->dims[axis], 0) || !dim_is(window->strides.dims[axis], 1) ||
        !dim_is(window->dilations.dims[axis], 1) || is_spread(window))
        return NULL;
    return reduction == REDUCTION_SUM ? BUILD_WITH(builder, OP_CUMULATIVE_SUM, &running, x)
                                      : build_running(builder, x, reduction, &running);
}

// A sum is a mean times the window's size, which passes/raise/pools.c cancels against a division.
static Value *as_pool(Builder *builder, Value *x, Value *initial, Reduction reduction,
                      const SlidingWindow *window) {
    int rank = value_rank(x);
    Axes active = active_axes(window);
    if (!element_is_float(x->type.element) || rank < 3 || rank > 2 + MAX_SPATIAL_RANK ||
        (reduction != REDUCTION_SUM && reduction != REDUCTION_MAXIMUM) || axes_have(active, 0) ||
        (axes_have(active, 1) && axes_have(active, rank - 1)))
        return NULL;
    bool is_sum = reduction == REDUCTION_SUM;
    Attributes pool = {.channels_last = !axes_have(active, rank - 1),
                       .reduction = is_sum ? REDUCTION_MEAN : reduction,
                       .counts_padding = is_sum};
    x = take_window(builder, x, window, initial, &pool);
    x = BUILD_WITH(builder, OP_POOL, &pool, x);
    double count = (double)dim_value(shape_count(builder->context, &window->sizes));
    return is_sum ? build_with_scalar(builder, OP_MULTIPLY, x, count) : x;
}

Value *stablehlo_reduced_windows(Builder *builder, Value *x, Value *initial, Reduction reduction,
                                 const SlidingWindow *window) {
    Context *context = builder->context;
    bool is_neutral = stablehlo_is_neutral(initial, reduction);
    Value *native = is_neutral ? as_running(builder, x, reduction, window) : NULL;
    if (is_neutral && !native)
        native = as_pool(builder, x, initial, reduction, window);
    if (native)
        return native;
    // One axis after the other.
    int rank = value_rank(x);
    x = build_spread_and_padded(builder, x, window, initial);
    for (int axis = 0; axis < rank; axis++) {
        int64_t span = span_along(context, window, axis);
        int stride = positive(context, window->strides.dims[axis]);
        if (span == 1 && stride == 1)
            continue;
        x = build_frames(builder, x, axis, dim_of(span), dim_of(stride));
        Attributes taps = slice_of_all(value_shape(x));
        slice_narrow(context, &taps, rank, dim_of(0), dim_of(INT64_MAX),
                     dim_value(window->dilations.dims[axis]));
        x = build_reduce(builder, BUILD_WITH(builder, OP_SLICE, &taps, x), reduction, AXIS(rank),
                         false);
    }
    return is_neutral ? x : stablehlo_combined(builder, reduction, x, initial);
}

// The variant is set for the custom call that takes the window as operands.
static Value *import_reduce_window(Import *import) {
    Builder *builder = import->builder;
    Element element = stablehlo_result_type(import, 0).element;
    Value *x = build_cast(builder, import_input(import, 0), element);
    Reduction reduction = import->input_count == (import->variant ? 7 : 2)
                              ? stablehlo_reduction(import, x)
                              : REDUCTION_NONE;
    if (reduction == REDUCTION_NONE)
        fail_at_limit(import->context,
                      "nnferry reduces the windows of one tensor only to their sum, "
                      "product, maximum, minimum or logsumexp");
    int rank = value_rank(x);
    SlidingWindow window = {stablehlo_shape(import, "window_dimensions", 2, rank, 1),
                            stablehlo_shape(import, "window_strides", 3, rank, 1),
                            stablehlo_shape(import, "base_dilations", 4, rank, 1),
                            stablehlo_shape(import, "window_dilations", 5, rank, 1)};
    read_padding(import, 6, 0, rank, &window);
    Value *initial = build_cast(builder, import_input(import, 1), element);
    stablehlo_require_sound_start(import->context, initial, reduction);
    return stablehlo_reduced_windows(builder, x, initial, reduction, &window);
}

const ImportRow stablehlo_window_imports[] = {
    {"convolution", import_convolution},
    {"dynamic_conv", import_convolution},
    {"reduce_window", import_reduce_window, false},
    {"@stablehlo.dynamic_reduce_window", import_reduce_window, true},
    {0},
};
