// Convolutions and pools. A row's variant is its number of spatial axes.
#include "build/pooling.h"
#include "import/keras/call.h"

#include <string.h>

typedef enum { PADS_VALID, PADS_SAME, PADS_CAUSAL, PADS_FULL } Pads;

static Pads read_pads(Import *import) {
    static const char *const names[] = {"valid", "same", "causal", "full", NULL};
    return (Pads)import_choice(import, "padding", names, PADS_VALID);
}

// The input, checked for its rank.
static Value *spatial_input(Import *import) {
    Value *x = keras_real_input(import);
    REQUIRE(import->context, value_rank(x) == import->variant + 2,
            "its input is %s, and must have %d axes", type_text(import->context, &x->type),
            import->variant + 2);
    return x;
}

static int64_t channels_of(const Value *x, const Attributes *window) {
    return value_size(x, window->channels_last ? -1 : 1);
}

// How far a dilated kernel reaches beyond its first tap.
static int reach_of(Import *import, const Attributes *window, const int *kernel, int axis) {
    return checked_int(import->context, (int64_t)(kernel[axis] - 1) * window->dilations[axis]);
}

Attributes keras_convolution_window(Import *import, int rank, int *kernel) {
    import_ignore(import, "rank"); // which early TensorFlow.js saves
    Attributes window = {.channels_last = keras_channels_last(import)};
    import_ignore(import, "use_bias lora_rank lora_alpha");
    keras_window(import, "kernel_size", rank, 0, kernel);
    keras_window(import, "strides", rank, 1, window.strides);
    keras_window(import, "dilation_rate", rank, 1, window.dilations);
    Pads pads = read_pads(import);
    if (pads == PADS_SAME && !keras_is_on_theano(import))
        window.padding = PADDING_SAME_UPPER;
    if (pads == PADS_SAME && rank == 3 && keras_is_before(import, 1, 1, 1))
        window.padding = PADDING_SAME_UPPER; // Keras itself padded those
    for (int i = 0; pads != PADS_VALID && !window.padding && i < rank; i++) {
        int reach = reach_of(import, &window, kernel, i);
        // Theano pads by half the kernel, whatever the stride.
        window.pads_before[i] = pads == PADS_SAME ? reach - reach / 2 : reach;
        window.pads_after[i] = pads == PADS_SAME ? reach / 2 : pads == PADS_FULL ? reach : 0;
    }
    return window;
}

static Shape kernel_shape(Context *context, int rank, const int *kernel, int64_t first,
                          int64_t second) {
    Shape shape = {0};
    for (int i = 0; i < rank; i++)
        shape_append(context, &shape, dim_of(kernel[i]));
    shape_append(context, &shape, dim_of(first));
    shape_append(context, &shape, dim_of(second));
    return shape;
}

// From [kernel..., inputs, outputs].
static Value *outputs_first(Builder *builder, Value *weights) {
    int last = value_rank(weights) - 1;
    return build_move_axis(builder, build_move_axis(builder, weights, last - 1, 0), last, 0);
}

// Theano computes a true convolution, and the others a correlation.
static Value *as_correlation(Import *import, Value *weights) {
    return keras_is_on_theano(import)
               ? build_reverse(import->builder, weights, axes_range(2, value_rank(weights)))
               : weights;
}

Value *keras_kernel(Import *import, const char *name, const Attributes *window, int rank,
                    const int *kernel, int64_t inputs, int64_t outputs) {
    Builder *builder = import->builder;
    Shape shape = kernel_shape(import->context, rank, kernel, inputs, outputs);
    Value *weights = NULL;
    if (keras_is_before(import, 1, 1, 0) && rank == 1) {
        weights = keras_weight(import, name, SIZES(outputs, inputs, kernel[0], 1));
        weights = build_squeeze(builder, weights, AXIS(3));
    } else if (keras_version(import) == 1 && rank == 1) {
        weights = keras_weight(import, name, shape_inserted(import->context, &shape, 1, dim_of(1)));
        weights = outputs_first(builder, build_squeeze(builder, weights, AXIS(1)));
    } else if (keras_version(import) == 1 && !window->channels_last) {
        Shape stored = SIZES(outputs, inputs);
        shape_extend(import->context, &stored, &shape, 0, rank);
        weights = keras_weight(import, name, stored);
    } else {
        weights = outputs_first(builder, keras_weight(import, name, shape));
    }
    return as_correlation(import, weights);
}

static Value *convolve(Import *import, Operator op, const Attributes *window, Value *x,
                       Value *weights) {
    Value *bias = keras_weight(import, "bias", SHAPE(value_dim(weights, 0)));
    return keras_activate(import, "activation", "linear",
                          BUILD_WITH(import->builder, op, window, x, weights, bias));
}

static Value *import_convolution(Import *import) {
    Value *x = spatial_input(import);
    WindowSizes kernel;
    Attributes window = keras_convolution_window(import, import->variant, kernel);
    keras_window(import, "groups", 1, 1, &window.groups);
    return convolve(import, OP_CONV, &window, x,
                    keras_kernel(import, "kernel", &window, import->variant, kernel,
                                 channels_of(x, &window) / window.groups,
                                 keras_size(import, "filters")));
}

// The weights of the depthwise step, whose groups it sets. Keras flips them for Theano itself.
static Value *depthwise_kernel(Import *import, const char *name, Attributes *window,
                               const int *kernel, const Value *x) {
    Context *context = import->context;
    int multiplier = 1;
    int groups = 1;
    keras_window(import, "depth_multiplier", 1, 1, &multiplier);
    keras_window(import, "groups", 1, 1, &groups);
    REQUIRE(context, groups == 1, "it can't have groups");
    window->groups = checked_int(context, channels_of(x, window));
    int rank = import->variant;
    Value *weights =
        keras_weight(import, name, kernel_shape(context, rank, kernel, window->groups, multiplier));
    Shape merged = kernel_shape(context, rank, kernel, 1, (int64_t)window->groups * multiplier);
    return outputs_first(import->builder, build_reshape(import->builder, weights, merged));
}

static Value *import_depthwise(Import *import) {
    Value *x = spatial_input(import);
    WindowSizes kernel;
    Attributes window = keras_convolution_window(import, import->variant, kernel);
    Value *weights = depthwise_kernel(import, "kernel", &window, kernel, x);
    return convolve(import, OP_CONV, &window, x, weights);
}

static Value *import_separable(Import *import) {
    static const WindowSizes point = {1, 1, 1};
    Value *x = spatial_input(import);
    WindowSizes kernel;
    Attributes window = keras_convolution_window(import, import->variant, kernel);
    REQUIRE(import->context, keras_version(import) > 1 || window.channels_last,
            "in Keras 1 it is supported only with its channels last");
    // There Theano's result is one longer than Keras says it is.
    for (int i = 0; i < import->variant; i++)
        REQUIRE(import->context,
                window.pads_before[i] == window.pads_after[i] || !keras_is_on_theano(import),
                "on Theano it can't pad for a kernel of even size");
    Value *weights = depthwise_kernel(import, "depthwise_kernel", &window, kernel, x);
    x = BUILD_WITH(import->builder, OP_CONV, &window, x, weights);
    window = (Attributes){.channels_last = window.channels_last};
    return convolve(import, OP_CONV, &window, x,
                    keras_kernel(import, "pointwise_kernel", &window, import->variant, point,
                                 channels_of(x, &window), keras_size(import, "filters")));
}

static Value *import_transposed(Import *import) {
    Context *context = import->context;
    int rank = import->variant;
    Value *x = spatial_input(import);
    WindowSizes kernel;
    Attributes window = keras_convolution_window(import, rank, kernel);
    Pads pads = read_pads(import);
    Integers extra = import_integers(import, "output_padding");
    REQUIRE(context, pads <= PADS_SAME && import_integer(import, "groups", 1) == 1,
            "it can't have groups or such padding");
    REQUIRE(context, extra.count <= 1 || extra.count == (size_t)rank,
            "'output_padding' must be %d numbers", rank);
    REQUIRE(context, !keras_is_on_theano(import),
            "Theano's transposed convolution is not supported");
    window.padding = PADDING_EXPLICIT;
    for (int i = 0; i < rank; i++) {
        // The output has (input - 1) * stride + `tail` positions, and SAME crops both ends alike.
        int64_t extent = (int64_t)reach_of(import, &window, kernel, i) + 1;
        int64_t tail = pads == PADS_SAME ? window.strides[i] : MAXIMUM(extent, window.strides[i]);
        if (extra.count)
            tail = (pads == PADS_SAME ? extent % 2 : extent) +
                   checked_int(context, extra.items[(size_t)i % extra.count]);
        int cropped = checked_int(context, extent - tail);
        window.pads_before[i] = pads == PADS_SAME ? MAXIMUM(cropped, 0) / 2 : 0;
        window.pads_after[i] = cropped - window.pads_before[i];
    }
    Shape shape =
        kernel_shape(context, rank, kernel, keras_size(import, "filters"), channels_of(x, &window));
    Value *weights = outputs_first(import->builder, keras_weight(import, "kernel", shape));
    return convolve(import, OP_CONV_TRANSPOSE, &window, x,
                    build_move_axis(import->builder, weights, 1, 0));
}

// [batch, positions..., features]: what each position sees, in the order of the data format.
static Value *gather_patches(Import *import, Value *x, const Attributes *window,
                             const int *kernel) {
    Context *context = import->context;
    Builder *builder = import->builder;
    int rank = import->variant;
    x = window->channels_last ? x : build_move_axis(builder, x, 1, rank + 1);
    for (int i = 0; i < rank; i++) {
        int64_t size = value_size(x, 1 + i);
        REQUIRE(context, kernel[i] <= size, "the kernel is larger than the input");
        Value **taps = NEW_ARRAY(context->arena, Value *, kernel[i]);
        for (int tap = 0; tap < kernel[i]; tap++) {
            Attributes slice = slice_of_all(value_shape(x));
            slice_narrow(context, &slice, 1 + i, dim_of(tap), dim_of(size - kernel[i] + 1 + tap),
                         window->strides[i]);
            taps[tap] = BUILD_WITH(builder, OP_SLICE, &slice, x);
        }
        x = build_stack(builder, taps, kernel[i], value_rank(x) - 1);
    }
    return window->channels_last ? x : build_move_axis(builder, x, 2 * rank + 1, rank + 1);
}

// A convolution with a kernel of its own for each position.
static Value *import_locally_connected(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    int rank = import->variant;
    WindowSizes kernel;
    Attributes window = keras_convolution_window(import, rank, kernel);
    REQUIRE(context, import_integer(import, "implementation", 1) == 1 && !read_pads(import),
            "only implementation=1 is supported");
    Value *patches = gather_patches(import, spatial_input(import), &window, kernel);
    Shape shape = *value_shape(patches);
    Dim positions = shape_product(context, &shape, 1, rank + 1);
    Dim features = shape_product(context, &shape, rank + 1, shape.rank);
    Dim filters = dim_of(keras_size(import, "filters"));
    patches = build_reshape(builder, patches, SHAPE(shape.dims[0], positions, features));
    Value *y = BUILD(builder, OP_MATMUL, build_move_axis(builder, patches, 1, 0),
                     keras_weight(import, "kernel", SHAPE(positions, features, filters)));
    shape = shape_without(&shape, axes_range(rank + 1, shape.rank));
    shape_append(context, &shape, filters);
    y = build_reshape(builder, build_move_axis(builder, y, 1, 0), shape);
    Value *bias = keras_weight(import, "bias", shape_without(&shape, AXIS(0)));
    if (!window.channels_last) {
        // Keras reshapes the bias where one would expect it to transpose.
        y = build_move_axis(builder, y, rank + 1, 1);
        bias = bias ? build_reshape(builder, bias, shape_without(value_shape(y), AXIS(0))) : NULL;
    }
    return keras_activate(import, "activation", "linear", build_affine(builder, y, NULL, bias));
}

static Reduction pool_reduction(const Import *import) {
    return strstr(import->row->name, "Max") ? REDUCTION_MAXIMUM : REDUCTION_MEAN;
}

static Value *import_pool(Import *import) {
    if (!import->variant)
        import->variant =
            MAXIMUM(1, MINIMUM(value_rank(keras_input(import)) - 2, MAX_SPATIAL_RANK));
    int rank = import->variant;
    Attributes pool = {.reduction = pool_reduction(import),
                       .channels_last = keras_channels_last(import)};
    keras_window(import, "pool_size", rank, 0, pool.kernel);
    keras_window(import, import_attribute(import, "strides") ? "strides" : "pool_size", rank, 0,
                 pool.strides);
    Pads pads = read_pads(import);
    REQUIRE(import->context, pads <= PADS_SAME, "a pool's padding is 'valid' or 'same'");
    REQUIRE(
        import->context, pads != PADS_SAME || !((const Keras *)import->reader)->guesses_backend,
        "its padding depends on the backend, which the file doesn't tell; give --keras-backend");
    if (pads == PADS_SAME && !keras_is_on_theano(import))
        pool.padding = PADDING_SAME_UPPER;
    for (int i = 0; pads == PADS_SAME && keras_is_on_theano(import) && i < rank; i++) {
        pool.pads_after[i] = pool.kernel[i] > 2 && pool.kernel[i] % 2;
        pool.pads_before[i] = pool.kernel[i] - 1 - pool.pads_after[i];
    }
    if (pads == PADS_SAME && keras_is_on_theano(import)) {
        REQUIRE(import->context, rank < 3 || !keras_is_before(import, 2, 1, 6),
                "on Theano this release of Keras pads a volume wrongly");
        pool.counts_padding = pool.reduction == REDUCTION_MEAN &&
                              !keras_is_before(import, 2, 0, 4) && keras_is_before(import, 2, 1, 5);
    }
    return BUILD_WITH(import->builder, OP_POOL, &pool, spatial_input(import));
}

static Value *import_global_pool(Import *import) {
    Builder *builder = import->builder;
    Value *x = spatial_input(import);
    int first = keras_channels_last(import) ? 1 : 2;
    Axes axes = axes_range(first, first + import->variant);
    bool keep_dims = import_flag(import, "keepdims", false);
    Reduction reduction = pool_reduction(import);
    Value *mask = keras_input_mask(import, 0);
    if (!mask || import->variant > 1 || reduction != REDUCTION_MEAN)
        return build_reduce(builder, x, reduction, axes, keep_dims);
    mask = build_unsqueeze(builder, build_cast(builder, mask, x->type.element), AXIS(3 - first));
    x = BUILD(builder, OP_MULTIPLY, x, mask);
    return BUILD(builder, OP_DIVIDE, build_reduce(builder, x, REDUCTION_SUM, axes, keep_dims),
                 build_reduce(builder, mask, REDUCTION_SUM, axes, keep_dims));
}

static Value *import_adaptive_pool(Import *import) {
    Value *x = spatial_input(import);
    WindowSizes given;
    keras_window(import, "output_size", import->variant, 0, given);
    Shape counts = {0};
    for (int i = 0; i < import->variant; i++)
        shape_append(import->context, &counts, dim_of(given[i]));
    return build_adaptive_pool(import->builder, x, &counts, pool_reduction(import),
                               keras_channels_last(import));
}

const ImportRow keras_window_imports[] = {
    {"Conv1D", import_convolution, 1},
    {"Conv2D", import_convolution, 2},
    {"Conv3D", import_convolution, 3},
    {"DepthwiseConv1D", import_depthwise, 1},
    {"DepthwiseConv2D", import_depthwise, 2},
    {"SeparableConv1D", import_separable, 1},
    {"SeparableConv2D", import_separable, 2},
    {"Conv1DTranspose", import_transposed, 1},
    {"Conv2DTranspose", import_transposed, 2},
    {"Conv3DTranspose", import_transposed, 3},
    {"LocallyConnected1D", import_locally_connected, 1},
    {"LocallyConnected2D", import_locally_connected, 2},
    {"MaxPooling1D", import_pool, 1},
    {"MaxPooling2D", import_pool, 2},
    {"MaxPooling3D", import_pool, 3},
    {"AveragePooling1D", import_pool, 1},
    {"AveragePooling2D", import_pool, 2},
    {"AveragePooling3D", import_pool, 3},
    {"GlobalMaxPooling1D", import_global_pool, 1},
    {"GlobalMaxPooling2D", import_global_pool, 2},
    {"GlobalMaxPooling3D", import_global_pool, 3},
    {"GlobalAveragePooling1D", import_global_pool, 1},
    {"GlobalAveragePooling2D", import_global_pool, 2},
    {"GlobalAveragePooling3D", import_global_pool, 3},
    {"AdaptiveMaxPooling1D", import_adaptive_pool, 1},
    {"AdaptiveMaxPooling2D", import_adaptive_pool, 2},
    {"AdaptiveMaxPooling3D", import_adaptive_pool, 3},
    {"AdaptiveAveragePooling1D", import_adaptive_pool, 1},
    {"AdaptiveAveragePooling2D", import_adaptive_pool, 2},
    {"AdaptiveAveragePooling3D", import_adaptive_pool, 3},
    {"ops.MaxPool", import_pool},
    {"ops.AveragePool", import_pool},
    {0},
};
