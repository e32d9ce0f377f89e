// Substitutes that move pixels by a convolution whose weights are ones and zeroes.
//
// Zero times infinity is NaN. So those that need zeroes among their weights take only an operand
// that is finite whenever the model's inputs are. On such an operand they are exact.
#include "export/substitutes.h"
#include "ops/ranges.h"

#include <math.h>
#include <string.h>

static bool is_image(const Value *x) {
    return value_rank(x) == 4 && shape_is_known(value_shape(x)) &&
           x->type.element == ELEMENT_FLOAT32;
}

static bool is_finite_image(const Value *x) {
    return is_image(x) && value_is_finite(x, true, NULL);
}

// Zeroes, for the caller to put a few numbers in.
static float *blank_weights(Builder *builder, Tensor *tensor, int64_t outputs, int64_t inputs,
                            int64_t height, int64_t width) {
    const int64_t sizes[] = {outputs, inputs, height, width};
    element_count_checked(builder->context, 4, sizes);
    *tensor = tensor_allocate(builder->context, ELEMENT_FLOAT32, 4, sizes);
    return memset(tensor_memory(tensor), 0, tensor_bytes(tensor));
}

// A depthwise convolution that copies the pixels that its window meets. Its weights are all ones.
static Value *copy_pixels(Builder *builder, Value *x, Attributes window) {
    Tensor ones;
    window.groups = (int)value_size(x, 1);
    float *numbers = blank_weights(builder, &ones, window.groups, 1, 1, 1);
    for (int i = 0; i < window.groups; i++)
        numbers[i] = 1;
    return BUILD_WITH(builder, OP_CONV, &window, x, build_constant(builder, &ones));
}

static Value *pad_channels(Builder *builder, Value *x, int64_t before, int64_t after) {
    Tensor selection;
    int64_t channels = value_size(x, 1);
    float *numbers = blank_weights(builder, &selection, before + channels + after, channels, 1, 1);
    for (int64_t i = 0; i < channels; i++)
        numbers[(before + i) * channels + i] = 1;
    return BUILD(builder, OP_CONV, x, build_constant(builder, &selection));
}

Value *substitute_pad_by_conv(Builder *builder, Node *node, const Verdict *verdict) {
    const Attributes *given = node->attributes;
    Value *x = node_input(node, 0);
    double fill = 0;
    if (!is_image(x) || given->pad_mode != PAD_CONSTANT || !node_is_static(node) ||
        !dim_equal(value_dim(x, 0), value_dim(node_output(node), 0)) ||
        (node_input(node, 1) && (!value_is_uniform(node_input(node, 1), &fill) || fill != 0)))
        return NULL;
    bool pads_channels = !dim_equal(value_dim(x, 1), value_dim(node_output(node), 1));
    if (pads_channels && !is_finite_image(x))
        return NULL;
    if (pads_channels)
        x = pad_channels(builder, x, dim_value(given->before.dims[1]),
                         dim_value(given->after.dims[1]));
    if (shape_equal(value_shape(x), value_shape(node_output(node))))
        return x;
    Attributes window = {0};
    for (int i = 0; i < 2; i++) {
        window.pads_before[i] = checked_int(builder->context, dim_value(given->before.dims[i + 2]));
        window.pads_after[i] = checked_int(builder->context, dim_value(given->after.dims[i + 2]));
    }
    return copy_pixels(builder, x, window);
}

Value *substitute_steps_by_conv(Builder *builder, Node *node, const Verdict *verdict) {
    Attributes cut = *node->attributes, window = {0};
    if (!is_image(node_input(node, 0)) || !node_is_static(node))
        return NULL;
    for (int axis = 0; axis < 4; axis++) {
        int64_t step = dim_value(cut.steps.dims[axis]), size = dim_value(cut.shape.dims[axis]);
        if (step < 1 || size < 1 || (axis < 2 && step > 1))
            return NULL;
        cut.shape.dims[axis] = dim_of((size - 1) * step + 1);
        cut.steps.dims[axis] = dim_of(1);
        if (axis >= 2)
            window.strides[axis - 2] = checked_int(builder->context, step);
    }
    return copy_pixels(builder, build_like(builder, node, &cut, node_input(node, 0)), window);
}

// Between blocks of pixels and channels. Where a block's channels are neighbours, each group has
// one shallow channel.
Value *substitute_blocks_by_conv(Builder *builder, Node *node, const Verdict *verdict) {
    Value *x = node_input(node, 0);
    if (!is_finite_image(x))
        return NULL;
    bool deepens = node->op == OP_SPACE_TO_DEPTH, is_grouped = node->attributes->depth_major;
    int size = node->attributes->block_size;
    int64_t taps = (int64_t)size * size, shallow = value_size(deepens ? x : node_output(node), 1);
    int64_t groups = is_grouped ? shallow : 1, outputs = value_size(node_output(node), 1);
    int64_t inputs = value_size(x, 1) / groups;
    Tensor weights;
    float *numbers = blank_weights(builder, &weights, outputs, inputs, size, size);
    for (int64_t channel = 0; channel < shallow; channel++) {
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t deep = is_grouped ? channel * taps + tap : tap * shallow + channel;
            int64_t output = deepens ? deep : channel, input = (deepens ? channel : deep) % inputs;
            numbers[(output * inputs + input) * taps + tap] = 1;
        }
    }
    return BUILD_WITH(builder, deepens ? OP_CONV : OP_CONV_TRANSPOSE,
                      ATTRIBUTES(.strides = {size, size}, .groups = (int)groups), x,
                      build_constant(builder, &weights));
}

// Zeroes between the taps.
Value *substitute_dilated_weights(Builder *builder, Node *node, const Verdict *verdict) {
    const Value *weights = node_input(node, 1);
    Attributes with = *node->attributes;
    if (!weights->constant || !is_finite_image(weights) ||
        (with.dilations[0] == 1 && with.dilations[1] == 1))
        return NULL;
    const int64_t *sizes = weights->constant->sizes;
    Tensor wide;
    blank_weights(builder, &wide, sizes[0], sizes[1], (sizes[2] - 1) * with.dilations[0] + 1,
                  (sizes[3] - 1) * with.dilations[1] + 1);
    Tensor taps = wide;
    for (int i = 0; i < 2; i++) {
        taps = tensor_sliced(&taps, i + 2, 0, sizes[i + 2], with.dilations[i]);
        with.dilations[i] = 1;
    }
    tensor_assign(&taps, weights->constant);
    return BUILD_WITH(builder, node->op, &with, node_input(node, 0), build_constant(builder, &wide),
                      node_input(node, 2));
}

// Where the output pixel at `phase` of a block of `factor` lies, relative to the block's own input
// pixel; NAN if that differs from block to block.
static double offset_of_phase(const Attributes *resize, int phase, int factor) {
    if (resize->coordinates == COORDINATES_ALIGN_CORNERS)
        return NAN;
    if (resize->coordinates == COORDINATES_ASYMMETRIC)
        return (double)phase / factor;
    return (phase + 0.5) / factor - (resize->coordinates == COORDINATES_PIXEL_CENTRE ? 0 : 0.5);
}

static double nearest_of(double offset, Rounding rounding) {
    if (rounding == ROUNDING_FLOOR || rounding == ROUNDING_CEIL)
        return rounding == ROUNDING_FLOOR ? floor(offset) : ceil(offset);
    return rounding == ROUNDING_HALF_UP ? floor(offset + 0.5) : ceil(offset - 0.5);
}

enum { LARGEST_FACTOR = 64 };

// What one input pixel gives to the outputs of its own block, and of the blocks on either side.
typedef struct {
    int factor;
    float shares[3 * LARGEST_FACTOR];
    int first, end; // of those that aren't zero
} Spread;

static bool spread_along(const Node *node, int axis, Spread *spread) {
    const Attributes *resize = node->attributes;
    int64_t from = value_size(node_input(node, 0), axis), to = value_size(node_output(node), axis);
    if (!from || to % from || to < from || to / from > LARGEST_FACTOR)
        return false;
    int factor = (int)(to / from);
    if (resize->scales[axis] != 0 && resize->scales[axis] != (float)factor)
        return false;
    *spread = (Spread){factor, .first = 3 * factor};
    for (int i = 0; i < 3 * factor; i++) {
        int block = i / factor - 1;
        double offset =
            axes_have(resize->axes, axis) ? offset_of_phase(resize, i % factor, factor) : 0;
        if (isnan(offset))
            return false;
        if (resize->interpolation == INTERPOLATION_NEAREST)
            offset = nearest_of(offset, resize->rounding);
        spread->shares[i] = (float)fmax(0, 1 - fabs(block + offset));
        if (spread->shares[i] != 0) {
            spread->first = MINIMUM(spread->first, i);
            spread->end = i + 1;
        }
    }
    return true;
}

// Enlarging by whole factors is a depthwise Deconvolution, over repeated edges where it blends.
Value *substitute_resize_by_conv(Builder *builder, Node *node, const Verdict *verdict) {
    Value *x = node_input(node, 0);
    Spread spreads[2];
    if (!is_finite_image(x) || !node_is_static(node) ||
        node->attributes->axes & ~axes_range(2, 4) ||
        node->attributes->interpolation == INTERPOLATION_CUBIC ||
        !spread_along(node, 2, &spreads[0]) || !spread_along(node, 3, &spreads[1]))
        return NULL;
    Attributes window = {.groups = (int)value_size(x, 1)};
    Shape edges = {4};
    for (int i = 0; i < 2; i++) {
        const Spread *spread = &spreads[i];
        int factor = spread->factor, edge = spread->first < factor || spread->end > 2 * factor;
        edges.dims[i + 2] = dim_of(edge);
        window.strides[i] = factor;
        window.pads_before[i] = (edge + 1) * factor - spread->first;
        window.pads_after[i] = spread->end + (edge - 2) * factor;
    }
    Tensor weights;
    float *numbers =
        blank_weights(builder, &weights, window.groups, 1, spreads[0].end - spreads[0].first,
                      spreads[1].end - spreads[1].first);
    for (int channel = 0; channel < window.groups; channel++)
        for (int row = spreads[0].first; row < spreads[0].end; row++)
            for (int column = spreads[1].first; column < spreads[1].end; column++)
                *numbers++ = spreads[0].shares[row] * spreads[1].shares[column];
    return BUILD_WITH(builder, OP_CONV_TRANSPOSE, &window,
                      build_pad(builder, x, edges, edges, PAD_EDGE, NULL),
                      build_constant(builder, &weights));
}
