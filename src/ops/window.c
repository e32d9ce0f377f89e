#include "ops/window.h"

#include <limits.h>

// The same for every output size of ceil(input / stride), however it was arrived at.
static Dim window_count(Context *context, Dim input, int64_t slack, int stride) {
    Dim last = dim_floor_divide(context, dim_add(context, input, dim_of(slack)), dim_of(stride));
    return dim_add(context, last, dim_of(1));
}

// How far the windows reach past the input's two ends together, if they start at its first element.
static Dim excess(Context *context, const Window *window, int i) {
    Dim steps = dim_subtract(context, window->output[i], dim_of(1));
    Dim end = dim_add(context, dim_multiply(context, steps, dim_of(window->strides[i])),
                      dim_of(window_span(window, i)));
    return dim_subtract(context, end, window->input[i]);
}

static void split_padding(Context *context, Window *window, int i, Dim total, Padding padding) {
    Dim shared = dim_maximum(context, total, dim_of(0));
    Dim half = dim_floor_divide(context, shared, dim_of(2));
    window->before[i] = padding == PADDING_SAME_UPPER ? half : dim_subtract(context, shared, half);
    window->after[i] = dim_subtract(context, total, window->before[i]);
}

static void resolve_forward(Context *context, Window *window, int i, const Attributes *attributes) {
    int64_t span = window_span(window, i);
    int stride = window->strides[i];
    if (attributes->padding != PADDING_EXPLICIT) {
        window->output[i] = window_count(context, window->input[i], -1, stride);
        Dim total = stride == 1 || span == 1
                        ? dim_of(span - 1)
                        : dim_maximum(context, excess(context, window, i), dim_of(0));
        split_padding(context, window, i, total, attributes->padding);
        return;
    }
    int64_t before = attributes->pads_before[i], after = attributes->pads_after[i];
    // Rounding up is rounding down over a longer input, but no window may start past the real one.
    int64_t reach = after;
    if (attributes->ceil_mode)
        reach = MAXIMUM(after, MINIMUM(after + stride - 1, span - 1));
    window->before[i] = dim_of(before);
    window->after[i] = dim_of(after);
    window->output[i] = window_count(context, window->input[i], before + reach - span, stride);
    if (reach > after) {
        Dim past = dim_subtract(context, excess(context, window, i), dim_of(before + after));
        window->overhang[i] = dim_maximum(context, past, dim_of(0));
    }
}

static void resolve_transposed(Context *context, Window *window, int i,
                               const Attributes *attributes) {
    Dim total = dim_of(window_span(window, i) - window->strides[i]);
    window->before[i] = dim_of(attributes->pads_before[i]);
    window->after[i] = dim_of(attributes->pads_after[i]);
    if (attributes->padding != PADDING_EXPLICIT)
        split_padding(context, window, i, total, attributes->padding);
    Dim growth =
        dim_subtract(context, total, dim_add(context, window->before[i], window->after[i]));
    window->output[i] = dim_add(
        context, dim_multiply(context, window->input[i], dim_of(window->strides[i])), growth);
}

// `weights` is NULL for a pool.
static Window resolve(Context *context, Operator op, const Attributes *attributes, const Shape *x,
                      const Shape *weights) {
    Window window = {.rank = x->rank - 2,
                     .channel_axis = channel_axis_of(attributes, x->rank),
                     .first_axis = attributes->channels_last ? 1 : 2};
    for (int i = 0; i < window.rank; i++) {
        window.kernel[i] =
            weights
                ? checked_int(context, dim_required(context, weights->dims[2 + i], "the kernel"))
                : attributes->kernel[i];
        window.strides[i] = MAXIMUM(attributes->strides[i], 1);
        window.dilations[i] = MAXIMUM(attributes->dilations[i], 1);
        window.input[i] = x->dims[window.first_axis + i];
        REQUIRE(context, window.kernel[i] > 0, "the kernel's sizes must be positive, but one is %d",
                window.kernel[i]);
        REQUIRE(context, window_span(&window, i) <= INT_MAX,
                "a kernel of %d with a dilation of %d is too large", window.kernel[i],
                window.dilations[i]);
        (op == OP_CONV_TRANSPOSE ? resolve_transposed : resolve_forward)(context, &window, i,
                                                                         attributes);
    }
    return window;
}

static Window resolve_node(const Node *node, const Attributes *attributes) {
    const Value *x = node_input(node, 0), *weights = node_input(node, 1);
    // A stand-in for a node is in no graph, but its operands name one.
    const Graph *graph = node->graph ? node->graph : x->graph;
    return resolve(graph->context, node->op, attributes, value_shape(x),
                   weights ? value_shape(weights) : NULL);
}

Window window_of(const Node *node) {
    return resolve_node(node, node->attributes);
}

// Whether the node has the same windows under `padding`, without pads of its own.
static bool acts_as(const Node *node, Padding padding) {
    Attributes attributes = *node->attributes;
    attributes.padding = padding;
    attributes.ceil_mode = false;
    for (int i = 0; i < MAX_SPATIAL_RANK; i++)
        attributes.pads_before[i] = attributes.pads_after[i] = 0;
    Window own = window_of(node), other = resolve_node(node, &attributes);
    for (int i = 0; i < own.rank; i++)
        if (!dim_equal(own.before[i], other.before[i]) ||
            !dim_equal(own.output[i], other.output[i]))
            return false;
    return true;
}

bool window_is_dilated(const Attributes *attributes) {
    for (int i = 0; i < MAX_SPATIAL_RANK; i++)
        if (attributes->dilations[i] > 1)
            return true;
    return false;
}

bool window_is_unpadded(const Node *node) {
    return acts_as(node, PADDING_EXPLICIT);
}

bool window_is_same_upper(const Node *node) {
    return acts_as(node, PADDING_SAME_UPPER) &&
           (!node->attributes->counts_padding || window_is_unpadded(node));
}

static void check_attributes(const Inference *inference, int rank) {
    const Attributes *attributes = &inference->attributes;
    for (int i = 0; i < rank; i++) {
        REQUIRE(inference->context, attributes->strides[i] >= 0 && attributes->dilations[i] >= 0,
                "strides and dilations can't be negative");
        REQUIRE(inference->context,
                inference->op == OP_CONV_TRANSPOSE || attributes->padding != PADDING_EXPLICIT ||
                    (attributes->pads_before[i] >= 0 && attributes->pads_after[i] >= 0),
                "the padding can't be negative");
    }
}

static void respell(Attributes *attributes, const Window *window, bool is_pool) {
    bool is_explicit = true, overhangs = false, pads = false;
    for (int i = 0; i < window->rank; i++) {
        is_explicit &= dim_is_known(window->before[i]) && dim_is_known(window->after[i]);
        overhangs |= !dim_is(window->overhang[i], 0);
        pads |= !dim_is(window->before[i], 0) || !dim_is(window->after[i], 0);
    }
    for (int i = 0; i < MAX_SPATIAL_RANK; i++) {
        attributes->kernel[i] = is_pool ? window->kernel[i] : 0;
        attributes->strides[i] = window->strides[i];
        attributes->dilations[i] = window->dilations[i];
        attributes->pads_before[i] = is_explicit ? (int)dim_value(window->before[i]) : 0;
        attributes->pads_after[i] = is_explicit ? (int)dim_value(window->after[i]) : 0;
    }
    if (is_explicit)
        attributes->padding = PADDING_EXPLICIT;
    attributes->ceil_mode = overhangs;
    attributes->counts_padding &= pads && attributes->reduction == REDUCTION_MEAN;
}

Window window_infer(Inference *inference) {
    Context *context = inference->context;
    bool is_pool = !operator_has(inference->op, WEIGHTED);
    infer_require_rank(inference, 0, 3, 2 + MAX_SPATIAL_RANK, "the input");
    const Shape *x = &inference->inputs[0]->shape;
    if (!is_pool)
        infer_require_rank(inference, 1, x->rank, x->rank, "the weights");
    check_attributes(inference, x->rank - 2);
    Window window = resolve(context, inference->op, &inference->attributes, x,
                            is_pool ? NULL : &inference->inputs[1]->shape);
    for (int i = 0; i < window.rank; i++)
        REQUIRE(context,
                !dim_is_known(window.output[i]) ||
                    dim_value(window.output[i]) >= (dim_is(window.input[i], 0) ? 0 : 1),
                "an input of %s is too small for a window that spans %lld, with padding %s and %s",
                shape_text(context, x), (long long)window_span(&window, i),
                dim_text(context, window.before[i]), dim_text(context, window.after[i]));
    respell(&inference->attributes, &window, is_pool);
    return window;
}

Shape window_output_shape(const Window *window, const Shape *x, Dim channels) {
    Shape shape = *x;
    shape.dims[window->channel_axis] = channels;
    for (int i = 0; i < window->rank; i++)
        shape.dims[window->first_axis + i] = window->output[i];
    return shape;
}

void window_sweeps(const Window *window, Sweep sweeps[MAX_SPATIAL_RANK]) {
    int missing = MAX_SPATIAL_RANK - window->rank;
    for (int i = 0; i < missing; i++)
        sweeps[i] = (Sweep){.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1};
    for (int i = 0; i < window->rank; i++)
        sweeps[missing + i] = (Sweep){.input = dim_value(window->input[i]),
                                      .output = dim_value(window->output[i]),
                                      .kernel = window->kernel[i],
                                      .stride = window->strides[i],
                                      .dilation = window->dilations[i],
                                      .before = dim_value(window->before[i]),
                                      .after = dim_value(window->after[i])};
}

Window window_of_evaluation(const Evaluation *evaluation) {
    Shape x = type_of_tensor(evaluation->inputs[0]).shape, weights = {0};
    if (evaluation->input_count > 1)
        weights = type_of_tensor(evaluation->inputs[1]).shape;
    return resolve(evaluation->context, evaluation->op, evaluation->attributes, &x,
                   weights.rank ? &weights : NULL);
}

Taps sweep_taps(const Sweep *sweep, int64_t position, int64_t low, int64_t high) {
    int64_t origin = position * sweep->stride - sweep->before, step = sweep->dilation;
    int64_t first = origin < low ? (low - origin + step - 1) / step : 0;
    int64_t end = origin < high ? (high - origin + step - 1) / step : 0;
    end = MINIMUM(end, sweep->kernel);
    return (Taps){MINIMUM(first, end), end};
}

static bool is_channels_first(const Evaluation *evaluation) {
    return operator_has(evaluation->op, SPATIAL) && !evaluation->attributes->channels_last;
}

static Tensor with_channels_last(const Tensor *tensor) {
    return tensor_transposed(tensor, permutation_moving(tensor->rank, 1, tensor->rank - 1));
}

const void *window_gather(Evaluation *evaluation, Tensor tensor, Element element) {
    if (is_channels_first(evaluation))
        tensor = with_channels_last(&tensor);
    size_t count = (size_t)tensor_count(&tensor);
    const void *dense = tensor.data;
    if (!tensor_is_dense(&tensor)) {
        void *copy = evaluation_scratch(evaluation, count, element_size(tensor.element));
        Tensor target =
            tensor_borrow(evaluation->context, tensor.element, tensor.rank, tensor.sizes,
                          (Bytes){copy, count * element_size(tensor.element)});
        tensor_assign_shared(evaluation->context, &target, &tensor);
        dense = copy;
    }
    if (tensor.element == element)
        return dense;
    void *converted = evaluation_scratch(evaluation, count, element_size(element));
    element_convert(element, converted, tensor.element, dense, count);
    return converted;
}

void *window_staging(Evaluation *evaluation, void *result, Element element) {
    if (!is_channels_first(evaluation))
        return result;
    return evaluation_scratch(evaluation, (size_t)tensor_count(&evaluation->outputs[0]),
                              element_size(element));
}

void window_scatter(Evaluation *evaluation, const void *staging, void *result, Element element) {
    if (staging == result)
        return;
    const Tensor *output = &evaluation->outputs[0];
    Bytes bytes = {result, (size_t)tensor_count(output) * element_size(element)};
    Tensor target = tensor_borrow(evaluation->context, element, output->rank, output->sizes, bytes);
    bytes.data = staging;
    Tensor source = tensor_borrow(evaluation->context, element, output->rank,
                                  with_channels_last(&target).sizes, bytes);
    source = tensor_transposed(&source, permutation_moving(output->rank, output->rank - 1, 1));
    tensor_assign_shared(evaluation->context, &target, &source);
}
