// Convolutions and pools.
//
// A window along one axis is written with a height of 1, because ncnn's kernels for images are its
// fastest.
#include "ops/window.h"
#include "formats/ncnn/write/writer.h"

// Any batch becomes further channels.
static Shape image_shape(Context *context, const Value *value) {
    Shape image = SHAPE(shape_product(context, value_shape(value), 0, 2));
    if (value_rank(value) == 3)
        shape_append(context, &image, dim_of(1));
    shape_extend(context, &image, value_shape(value), 2, value_rank(value));
    return image;
}

static bool has_known_padding(const Window *window) {
    for (int axis = 0; axis < window->rank; axis++)
        if (!dim_is_known(window->before[axis]) || !dim_is_known(window->after[axis]))
            return false;
    return true;
}

// Sets the numbers of each spatial axis, from the width on, under keys that are `step` apart.
static void set_each(Writer *writer, int key, int step, const int64_t *numbers, int unit) {
    int rank = node_spatial_rank(writer->node);
    for (int i = 0; i < MAXIMUM(rank, 2); i++)
        ncnn_set(writer, key + i * step, i < rank ? numbers[rank - 1 - i] : unit);
}

static void set_window_sizes(Writer *writer, int key, const int *sizes) {
    set_each(writer, key, NCNN_NEXT_AXIS, (int64_t[]){sizes[0], sizes[1], sizes[2]}, 1);
}

// Sets `sign` times each amount, or 0 where that is negative.
static void set_amounts(Writer *writer, int key, int step, const Dim *amounts, int sign) {
    int64_t numbers[MAX_SPATIAL_RANK] = {0};
    for (int axis = 0; axis < node_spatial_rank(writer->node); axis++)
        numbers[axis] = MAXIMUM(sign * dim_value(amounts[axis]), 0);
    set_each(writer, key, step, numbers, 0);
}

static void set_window(Writer *writer, const NcnnWindowKeys *keys, const Window *window) {
    set_window_sizes(writer, keys->kernel, window->kernel);
    set_window_sizes(writer, keys->stride, window->strides);
    if (window_is_dilated(writer->node->attributes))
        set_window_sizes(writer, keys->dilation, window->dilations);
    if (has_known_padding(window)) {
        set_amounts(writer, keys->before, NCNN_NEXT_AXIS, window->before, 1);
        set_amounts(writer, keys->after, 1, window->after, 1);
    }
}

// How a batch is laid along the first spatial axis. Each image gets `input` rows, of which `before`
// are padding above it. These become `output` rows, and its own begin at `first`.
typedef struct {
    int64_t input, before, output, first;
    int after; // the padding of the whole stack
} Stacking;

static Stacking stacking_for(const Node *node, const Window *window) {
    int64_t stride = window->strides[0], span = window_span(window, 0);
    int64_t size = dim_value(window->input[0]), before = dim_value(window->before[0]);
    int64_t after = dim_value(window->after[0]);
    if (node->op == OP_CONV) {
        int64_t rows = (before + size + after + stride - 1) / stride;
        return (Stacking){rows * stride, before, rows, 0, (int)MAXIMUM(span - stride, 0)};
    }
    int64_t reach = (size - 1) * stride + span + MAXIMUM(-after, 0);
    int64_t rows = MAXIMUM((reach + stride - 1) / stride, size);
    return (Stacking){rows, 0, rows * stride, before, (int)(span - stride)};
}

// A batch becomes one tall image, with enough zeroes between its parts that no window sees two.
// One layer for each image would repeat the weights, since ncnn's layers share none.
static Value *substitute_stacked_batch(Builder *builder, Node *node, const Verdict *verdict) {
    Context *context = builder->context;
    Window window = window_of(node);
    if (!dim_is_known(window.input[0]) || !has_known_padding(&window))
        return NULL;
    Stacking stacking = stacking_for(node, &window);
    Attributes with = *node->attributes;
    with.padding = PADDING_EXPLICIT;
    for (int axis = 0; axis < window.rank; axis++) {
        with.pads_before[axis] = axis ? (int)dim_value(window.before[axis]) : 0;
        with.pads_after[axis] = axis ? (int)dim_value(window.after[axis]) : stacking.after;
    }
    Value *x = build_move_axis(builder, node_input(node, 0), 0, 1);
    x = build_pad_axis(builder, x, 2, dim_of(stacking.before),
                       dim_of(stacking.input - stacking.before - dim_value(window.input[0])), NULL);
    Shape tall = *value_shape(x), parts = *value_shape(node_output(node));
    tall.dims[2] = dim_multiply(context, tall.dims[1], tall.dims[2]);
    tall.dims[1] = tall.dims[0];
    tall.dims[0] = dim_of(1);
    parts = shape_permuted(&parts, permutation_moving(parts.rank, 0, 1));
    parts.dims[2] = dim_of(stacking.output);
    Value *y = build_like(builder, node, &with, build_reshape(builder, x, tall));
    y = build_slice(builder, build_reshape(builder, y, parts), 2, dim_of(stacking.first),
                    window.output[0]);
    notice(context, "ncnn has no batch axis, so the images of a batch are stacked for each "
                    "convolution; a batch of 1 is faster");
    return build_move_axis(builder, y, 0, 1);
}

static Verdict check_conv(const Target *target, const Node *node) {
    Window window = window_of(node);
    bool is_transposed = node->op == OP_CONV_TRANSPOSE;
    if (!ncnn_constant(node_input(node, 1)) && (is_transposed || window.rank > 2))
        return REFUSED(GAP_OTHER, "not with computed weights");
    if (ncnn_constant(node_input(node, 1)) && !ncnn_has_constants(node, 2, 3))
        return REFUSED(GAP_BIAS);
    if (!has_known_padding(&window) && is_transposed)
        return REFUSED(GAP_FREE_SIZE);
    for (int axis = 0; has_known_padding(&window) && axis < window.rank; axis++)
        if (dim_value(window.before[axis]) < 0 ||
            (dim_value(window.after[axis]) < 0 && !is_transposed))
            return REFUSED(GAP_PADDING);
    return dim_is(value_dim(node_input(node, 0), 0), 1)
               ? SUPPORTED
               : REFUSED(GAP_OTHER,
                         "not with a batch; make that 1 with --shape, and the other sizes may stay "
                         "free",
                         substitute_stacked_batch);
}

// Whether it is a dense layer on what is a vector already, as after a global pool.
static bool acts_on_vector(Writer *writer, const Node *node) {
    const Blob *x = export_handle(writer, node_input(node, 0));
    const Tensor *weights = ncnn_constant(node_input(node, 1));
    return node->op == OP_CONV && node->attributes->groups == 1 && weights && x &&
           x->shape.rank == 1 && dim_is(x->shape.dims[0], weights->sizes[1]) &&
           tensor_count_between(weights, 2, weights->rank) == 1 &&
           dim_is(shape_count(writer->context, value_shape(node_output(node))), weights->sizes[0]);
}

static Blob *add_conv_layer(Writer *writer, const Node *node) {
    Context *context = writer->context;
    const Value *weights = node_input(node, 1);
    Blob *bottoms[3] = {ncnn_operand(writer, 0, image_shape(context, node_input(node, 0)))};
    int count = 1;
    if (!ncnn_constant(weights)) {
        Shape shape = *value_shape(weights);
        bottoms[count++] = ncnn_operand(
            writer, 1, shape.rank == 3 ? shape_inserted(context, &shape, 2, dim_of(1)) : shape);
        if (node_input(node, 2))
            bottoms[count++] = ncnn_operand(writer, 2, SHAPE(shape.dims[0]));
    }
    const char *type = string_format(writer->arena, "%s%s%s", export_name(writer, node),
                                     node->attributes->groups > 1 ? "DepthWise" : "",
                                     node_spatial_rank(node) == 3 ? "3D" : "");
    return ncnn_add(writer, type, image_shape(context, node_output(node)), bottoms, count);
}

// Given the size of its result, ncnn chooses the Winograd tiles that waste least at the border.
static void hint_at_size(Writer *writer, const Node *node, const Window *window, const Shape *y) {
    enum { KEY_SHAPES = 30 };
    bool has_tiles = node->op == OP_CONV && node->attributes->groups == 1 && window->rank == 2;
    for (int axis = 0; axis < window->rank; axis++)
        has_tiles &= window->kernel[axis] == 3 && window->strides[axis] == 1;
    if (has_tiles && shape_is_known(y))
        ncnn_set_integers(writer, KEY_SHAPES,
                          (int64_t[]){y->rank, dim_value(y->dims[2]), dim_value(y->dims[1]),
                                      dim_value(y->dims[0])},
                          4);
}

static void *write_conv(Writer *writer, const Node *node) {
    if (acts_on_vector(writer, node))
        return ncnn_inner_product(writer, ncnn_any_operand(writer, 0));
    const Tensor *weights = ncnn_constant(node_input(node, 1));
    const Tensor *bias = ncnn_constant(node_input(node, 2));
    Window window = window_of(node);
    Blob *y = add_conv_layer(writer, node);
    ncnn_set(writer, 0, value_size(node_input(node, 1), 0));
    set_window(writer, &ncnn_convolution_keys, &window);
    if (!has_known_padding(&window))
        ncnn_set(writer, ncnn_convolution_keys.before,
                 node->attributes->padding == PADDING_SAME_UPPER ? NCNN_UNSET : NCNN_SAME_LOWER);
    if (node->op == OP_CONV_TRANSPOSE)
        set_amounts(writer, 18, 1, window.after, -1); // what extends the output
    ncnn_set(writer, 5, node_input(node, 2) != NULL);
    ncnn_set(writer, weights ? 6 : 19, weights ? tensor_count(weights) : 1);
    if (node->attributes->groups > 1)
        ncnn_set(writer, 7, node->attributes->groups);
    hint_at_size(writer, node, &window, &y->shape);
    if (weights)
        ncnn_add_weights(writer, weights);
    if (weights && bias)
        ncnn_add_floats(writer, bias);
    return ncnn_fuse_activation(writer, y);
}

typedef struct {
    int mode;            // -1 if none has the node's meaning
    bool counts_padding; // which is faster, so it is also chosen where there is none
} PoolForm;

// Rounding up is left to ncnn where it can be, so that the file suits other sizes too. Otherwise
// the overhang joins the window's padding.
static PoolForm pool_form(const Node *node, Window *window) {
    const Attributes *with = node->attributes;
    bool is_mean = with->reduction == REDUCTION_MEAN;
    if (!has_known_padding(window)) { // ncnn's SAME always counts the padding
        int mode =
            with->padding == PADDING_SAME_UPPER ? NCNN_POOL_SAME_UPPER : NCNN_POOL_SAME_LOWER;
        return (PoolForm){is_mean && !with->counts_padding ? -1 : mode, true};
    }
    bool is_padded = false, overhangs = false, ceil_agrees = with->ceil_mode, is_known = true;
    bool has_empty_window = false; // which gives other numbers in ncnn
    for (int axis = 0; axis < window->rank; axis++) {
        is_padded |= !dim_is(window->before[axis], 0) || !dim_is(window->after[axis], 0);
        overhangs |= !dim_is(window->overhang[axis], 0);
        is_known &= dim_is_known(window->overhang[axis]);
        has_empty_window |= MAXIMUM(dim_value(window->before[axis]),
                                    dim_value(window->after[axis])) >= window->kernel[axis];
        ceil_agrees &= ncnn_ceil_agrees(window->kernel[axis], window->strides[axis],
                                        dim_value(window->after[axis]));
    }
    bool counts = is_padded && is_mean && with->counts_padding;
    if ((counts ? overhangs : has_empty_window) || (!ceil_agrees && !is_known))
        return (PoolForm){-1};
    if (ceil_agrees && !counts)
        return (PoolForm){NCNN_POOL_CEIL};
    for (int axis = 0; axis < window->rank; axis++)
        window->after[axis] =
            dim_of(dim_value(window->after[axis]) + dim_value(window->overhang[axis]));
    return (PoolForm){NCNN_POOL_FLOOR, counts || (!is_padded && !overhangs)};
}

static Verdict check_pool(const Target *target, const Node *node) {
    Window window = window_of(node);
    if (window_is_dilated(node->attributes))
        return REFUSED(GAP_OTHER, "not with dilation");
    return supported_if(pool_form(node, &window).mode >= 0, GAP_PADDING);
}

static void *write_pool(Writer *writer, const Node *node) {
    Context *context = writer->context;
    Window window = window_of(node);
    PoolForm form = pool_form(node, &window);
    bool is_mean = node->attributes->reduction == REDUCTION_MEAN;
    Blob *y = ADD_LAYER(writer, window.rank == 3 ? "Pooling3D" : "Pooling",
                        image_shape(context, node_output(node)),
                        ncnn_operand(writer, 0, image_shape(context, node_input(node, 0))));
    ncnn_set(writer, 0, is_mean);
    set_window(writer, &ncnn_pooling_keys, &window);
    ncnn_set(writer, 5, form.mode);
    if (is_mean)
        ncnn_set(writer, 6, form.counts_padding);
    return y;
}

const ExportRow ncnn_window_exports[] = {
    {OP_CONV, "Convolution", .write = write_conv, check_conv},
    {OP_CONV_TRANSPOSE, "Deconvolution", .write = write_conv, check_conv},
    {OP_POOL, .write = write_pool, check_pool},
    {0},
};
