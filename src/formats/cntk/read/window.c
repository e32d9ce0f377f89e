// Convolutions and pools.
//
// CNTK slides a window along every static axis, the channels too. A convolution's channels are the
// axis that its kernel covers whole, and a pool's are those along which it does nothing.
#include "build/idioms.h"
#include "build/pooling.h"
#include "formats/cntk/read/reader.h"

// The window along one axis. A negative `before` skips elements.
typedef struct {
    int kernel, stride, dilation, before, after;
    bool pads_itself;
} Reach;

// A list that is shorter than the kernel's rank repeats its last number up to that.
static int setting(Import *import, const char *name, int axis, int kernel_rank, int otherwise) {
    Integers list = import_integers(import, name);
    if (!list.count || (size_t)axis >= MAXIMUM(list.count, (size_t)kernel_rank))
        return otherwise;
    return checked_int(import->context, list.items[MINIMUM((size_t)axis, list.count - 1)]);
}

static int span_of(const Reach *reach) {
    return (reach->kernel - 1) * reach->dilation + 1;
}

// `axis` counts as CNTK does.
static Reach read_reach(Import *import, int axis, int kernel_rank, int64_t kernel) {
    enum { LARGEST = 1 << 28 };
    Reach reach = {checked_int(import->context, kernel),
                   setting(import, "strides", axis, kernel_rank, 1),
                   setting(import, "dilation", axis, kernel_rank, 1),
                   setting(import, "lowerPad", axis, kernel_rank, 0),
                   setting(import, "upperPad", axis, kernel_rank, 0),
                   setting(import, "autoPadding", axis, kernel_rank, false)};
    REQUIRE(import->context,
            reach.kernel > 0 && reach.stride > 0 && reach.dilation > 0 && reach.before >= 0 &&
                reach.after >= 0,
            "its window, strides and dilations must be positive, and its padding not negative");
    REQUIRE(import->context,
            kernel * reach.dilation + reach.stride + reach.before + reach.after < LARGEST,
            "its window is too large");
    return reach;
}

// Automatic padding centres the windows' centres on the input. So it is not TensorFlow's SAME,
// and moves with what is left over when they go by strides from the first element to the last.
static void settle_padding(Context *context, Reach *reach, Dim size, bool rounds_up) {
    int span = span_of(reach), stride = reach->stride;
    if (!reach->pads_itself) {
        int64_t slack = (int64_t)reach->before + reach->after - span;
        if (rounds_up && dim_is_known(size))
            reach->after += (int)((stride - (dim_value(size) + slack) % stride) % stride);
        else if (rounds_up)
            reach->after += stride - 1;
        return;
    }
    int left_over = 0;
    if (stride > (rounds_up ? 1 : 2))
        left_over = (int)((dim_required(context, size, "the size of a padded axis") - 1) % stride);
    if (rounds_up && left_over)
        left_over -= stride;
    reach->before = (span - 1) / 2 - left_over / 2;
    reach->after = span - 1 - MAXIMUM(reach->before, 0) + MAXIMUM(-left_over, 0);
}

static void set_window_axis(Attributes *window, int index, const Reach *reach) {
    window->kernel[index] = reach->kernel;
    window->strides[index] = reach->stride;
    window->dilations[index] = reach->dilation;
    window->pads_before[index] = reach->before;
    window->pads_after[index] = reach->after;
}

// Fills in the window for the last `count` static axes, whose reaches are in CNTK's order. Returns
// `x` as [samples, the other static axes as one, those axes], without what the window skips.
static Value *as_image(Builder *builder, CntkOperand x, const Reach *reaches, int count,
                       Attributes *window) {
    Context *context = builder->context;
    REQUIRE(context, count >= 1 && count <= MAX_SPATIAL_RANK,
            "its window moves along %d axes, but nnferry knows 1 to %d", count, MAX_SPATIAL_RANK);
    Shape sizes = cntk_static_shape(x);
    Shape image = SHAPE(shape_product(context, &sizes, 0, x.rank - count));
    shape_extend(context, &image, &sizes, x.rank - count, x.rank);
    Value *y = cntk_samples(builder, x, &image);
    for (int i = 0; i < count; i++) {
        Reach reach = reaches[count - 1 - i];
        if (reach.before < 0)
            y = build_pad_axis(builder, y, 2 + i, dim_of(reach.before), dim_of(0), NULL);
        reach.before = MAXIMUM(reach.before, 0);
        set_window_axis(window, i, &reach);
    }
    return y;
}

static Dim size_along(Context *context, CntkOperand x, int axis) {
    return value_dim(x.value, cntk_axis(context, x, axis));
}

// The kernel as [maps, a size for each static axis of x].
static Value *read_kernel(Import *import, CntkOperand x) {
    import_ignore(import, "maxTempMemSizeInSamples kernelShape");
    Integers sharing = import_integers(import, "sharing");
    for (size_t i = 0; i < sharing.count; i++)
        REQUIRE(import->context, sharing.items[i], "nnferry reads no kernels without `sharing`");
    REQUIRE(import->context, !import_flag(import, "sequential", false), "it can't be sequential");
    CntkOperand kernel = cntk_operand(import, 0);
    REQUIRE(import->context,
            x.rank && !kernel.dynamic && kernel.rank >= x.rank && kernel.rank <= x.rank + 1,
            "its kernel %s doesn't suit its input %s",
            shape_text(import->context, value_shape(kernel.value)),
            shape_text(import->context, value_shape(x.value)));
    return cntk_padded(import->builder, kernel, 0, x.rank + 1);
}

static bool covers_channels(const Reach *reach, int groups, Dim size) {
    int64_t covered = (int64_t)reach->kernel * groups;
    return dim_is(size, covered) &&
           (reach->pads_itself ? reach->stride >= covered : !reach->before && !reach->after);
}

static Value *import_forward(Import *import, CntkOperand x, Value *kernel) {
    Builder *builder = import->builder;
    Context *context = import->context;
    import_ignore(import, "outputShape");
    Attributes window = {.groups = import_positive(import, "groups", 1)};
    Reach reaches[MAX_RANK] = {0};
    for (int i = 0; i < x.rank; i++)
        reaches[i] = read_reach(import, i, x.rank, value_size(kernel, x.rank - i));
    bool has_channels = x.rank > 1 && covers_channels(&reaches[x.rank - 1], window.groups,
                                                      size_along(context, x, x.rank - 1));
    int count = x.rank - has_channels;
    for (int i = 0; i < count; i++)
        settle_padding(context, &reaches[i], size_along(context, x, i), false);
    Value *image = as_image(builder, x, reaches, count, &window);
    Value *y = BUILD_WITH(builder, OP_CONV, &window, image,
                          has_channels ? kernel : build_unsqueeze(builder, kernel, AXIS(1)));
    // Without channels, the maps multiply the first axis.
    Shape sizes = shape_without(value_shape(y), axes_range(0, has_channels ? 1 : 2));
    sizes.dims[0] = shape_product(context, value_shape(y), 1, has_channels ? 2 : 3);
    return build_reshape(builder, y, cntk_shape_with(context, x, &sizes));
}

// The padding is that of the convolution which takes the output to the input.
static void settle_transposed(Context *context, Reach *reach, Dim size, int64_t wanted) {
    int span = span_of(reach);
    if (reach->pads_itself)
        settle_padding(context, reach, dim_of(wanted > 0 ? wanted : 1), false);
    if (wanted <= 0)
        return;
    int64_t given = dim_required(context, size, "the size of an input with an `output_shape`");
    int64_t full = checked_add(context, checked_multiply(context, given - 1, reach->stride), span);
    reach->after = checked_int(context, full - reach->before - wanted);
}

static Value *import_transposed(Import *import, CntkOperand x, Value *kernel) {
    Context *context = import->context;
    Attributes window = {.groups = import_positive(import, "groups", 1)};
    int count = x.rank - 1;
    REQUIRE(context, window.groups == 1 && count >= 1 && count <= MAX_SPATIAL_RANK,
            "nnferry reads transposed convolutions of 1 to %d axes, in one group",
            MAX_SPATIAL_RANK);
    for (int i = 0; i < count; i++) {
        Reach reach = read_reach(import, i, count, value_size(kernel, x.rank - i));
        settle_transposed(context, &reach, size_along(context, x, i),
                          setting(import, "outputShape", i, 0, 0));
        set_window_axis(&window, count - 1 - i, &reach);
    }
    Shape sizes = cntk_static_shape(x);
    Value *y = BUILD_WITH(import->builder, OP_CONV_TRANSPOSE, &window,
                          cntk_samples(import->builder, x, &sizes),
                          build_swapped_channels(import->builder, kernel, 1));
    sizes = shape_without(value_shape(y), AXIS(0));
    return build_reshape(import->builder, y, cntk_shape_with(context, x, &sizes));
}

// The kernel comes first.
static Value *import_convolution(Import *import) {
    CntkOperand x = cntk_operand(import, 1);
    Value *kernel = read_kernel(import, x);
    return (import_flag(import, "transpose", false) ? import_transposed : import_forward)(import, x,
                                                                                          kernel);
}

// Returns `x` as an image for the window.
static Value *read_pool(Import *import, CntkOperand x, const char *name, Attributes *window) {
    Context *context = import->context;
    Integers sizes = import_integers(import, name);
    bool is_global = sizes.count == 1 && sizes.items[0] == CNTK_UNKNOWN_SHAPE;
    int kernel_rank = is_global ? x.rank - 1 : rank_checked(context, (int64_t)sizes.count);
    REQUIRE(context, x.rank && kernel_rank <= x.rank, "its window has more axes than its input");
    bool rounds_up = import_flag(import, "ceilOutDim", false);
    Reach reaches[MAX_RANK] = {0};
    int count = MAXIMUM(MINIMUM(x.rank - 1, 2), 1);
    for (int i = 0; i < x.rank; i++) {
        Dim size = size_along(context, x, i);
        int64_t kernel = i >= kernel_rank ? 1
                         : is_global      ? dim_required(context, size, "the size of the image")
                                          : sizes.items[i];
        Reach *reach = &reaches[i];
        *reach = read_reach(import, i, kernel_rank, kernel);
        settle_padding(context, reach, size, rounds_up);
        REQUIRE(context, reach->before < kernel && reach->after < kernel,
                "a window would hold nothing but padding");
        count = kernel > 1 || reach->stride > 1 ? MAXIMUM(count, i + 1) : count;
    }
    return as_image(import->builder, x, reaches, count, window);
}

static Value *import_pooling(Import *import) {
    CntkOperand x = cntk_operand(import, 0);
    Attributes window = {.reduction = import_flag(import, "poolingType", false) ? REDUCTION_MEAN
                                                                                : REDUCTION_MAXIMUM,
                         .counts_padding = import_flag(import, "includePad", false)};
    Value *image = read_pool(import, x, "poolingWindowShape", &window);
    Value *y = BUILD_WITH(import->builder, OP_POOL, &window, image);
    Shape shape = *value_shape(x.value);
    for (int i = 1; i <= value_rank(y) - 2; i++)
        shape.dims[shape.rank - i] = value_dim(y, -i);
    return build_reshape(import->builder, y, shape);
}

// The second input is what was pooled.
static Value *import_unpooling(Import *import) {
    Builder *builder = import->builder;
    REQUIRE(import->context, !import_flag(import, "poolingType", false), "it undoes only maxima");
    CntkOperand x = cntk_operand(import, 1);
    Attributes window = {0};
    Value *image = read_pool(import, x, "unpoolingWindowShape", &window);
    Value *positions = BUILD_WITH(builder, OP_ARG_MAX_POOL, &window, image);
    Value *pooled = build_reshape(builder, import_input(import, 0), *value_shape(positions));
    Value *y = build_unpooled(builder, pooled, positions, *value_shape(image), 2);
    // What the window skips at the start of an axis gets nothing.
    Shape skipped = {value_rank(y)};
    for (int i = 1; i <= skipped.rank - 2; i++)
        skipped.dims[skipped.rank - i] =
            dim_subtract(import->context, value_dim(x.value, -i), value_dim(y, -i));
    y = build_pad(builder, y, skipped, (Shape){skipped.rank}, PAD_CONSTANT, NULL);
    return build_reshape(builder, y, *value_shape(x.value));
}

const ImportRow cntk_window_imports[] = {
    {"Convolution", import_convolution},
    {"Pooling", import_pooling},
    {"Unpooling", import_unpooling},
    {0},
};
