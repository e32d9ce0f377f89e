// The geometry of Conv, ConvTranspose, Pool and ArgMaxPool.
#pragma once

#include "kernels/common.h"
#include "ops/rule.h"

// Where a tensor of `rank` has its channels, in the layout that the attributes say.
static inline int channel_axis_of(const Attributes *attributes, int rank) {
    return attributes->channels_last ? rank - 1 : 1;
}

// The same for the operand and the result of a spatial operator or of a Dense.
static inline int layer_channel_axis(const Node *node) {
    int rank = value_rank(node_output(node));
    return node->op == OP_DENSE ? rank - 1 : channel_axis_of(node->attributes, rank);
}

// Arrays have an entry for each of the `rank` spatial axes, which begin at `first_axis`.
typedef struct {
    int rank, channel_axis, first_axis;
    int kernel[MAX_SPATIAL_RANK], strides[MAX_SPATIAL_RANK], dilations[MAX_SPATIAL_RANK];
    Dim input[MAX_SPATIAL_RANK], output[MAX_SPATIAL_RANK];
    Dim before[MAX_SPATIAL_RANK], after[MAX_SPATIAL_RANK]; // the padding, with SAME resolved
    Dim overhang[MAX_SPATIAL_RANK];                        // what ceil_mode reaches past `after`
} Window;

Window window_of(const Node *node);
// Whether the padding, overhang included, provably acts as TensorFlow's VALID: no window reaches
// past the input. A ConvTranspose must neither crop nor extend its output.
bool window_is_unpadded(const Node *node);
// Whether it provably acts as TensorFlow's SAME, in which a mean never counts the padding.
bool window_is_same_upper(const Node *node);

bool window_is_dilated(const Attributes *attributes);

// From the first tap to the last, both included.
static inline int64_t window_span(const Window *window, int axis) {
    return (int64_t)(window->kernel[axis] - 1) * window->dilations[axis] + 1;
}

// The rest is for the operators themselves.

// Checks operand 0 and the attributes, and brings those to their one spelling.
Window window_infer(Inference *inference);
// `x` with the window's output sizes and with `channels`.
Shape window_output_shape(const Window *window, const Shape *x, Dim channels);

// One axis of a window at known sizes. Output o reads tap k at o * stride + k * dilation - before.
typedef struct {
    int64_t input, output, kernel, stride, dilation, before, after;
} Sweep;

static inline NnAxis sweep_axis(const Sweep *sweep) {
    return (NnAxis){sweep->input,  sweep->output,   sweep->kernel,
                    sweep->stride, sweep->dilation, sweep->before};
}

// Always three axes, of which the first ones are trivial if the window has fewer.
void window_sweeps(const Window *window, Sweep sweeps[MAX_SPATIAL_RANK]);
Window window_of_evaluation(const Evaluation *evaluation);

typedef struct {
    int64_t first, end;
} Taps;

// The taps of output `position` that lie from `low` up to, but without, `high` in the input.
Taps sweep_taps(const Sweep *sweep, int64_t position, int64_t low, int64_t high);

// A spatial operand as a dense channels-last array of `element`, until the evaluation ends.
const void *window_gather(Evaluation *evaluation, Tensor tensor, Element element);
// Channels-last memory for result 0, and the call that moves it to `result` once it is filled.
// `result` is a row-major array of `element` in the node's own layout.
void *window_staging(Evaluation *evaluation, void *result, Element element);
void window_scatter(Evaluation *evaluation, const void *staging, void *result, Element element);
