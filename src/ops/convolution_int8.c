#include "ops/convolution_int8.h"

#include <stdlib.h>

enum { LARGEST_SHIFT = 7, TABLE_BYTES = 256, FEWEST_FILTERED_CHANNELS = 8 };

bool type_is_bytes(const Type *type) {
    return type->quantization && type->quantization->count == 1 && element_bits(type->element) == 8;
}

NnBytes bytes_of_type(const Type *type) {
    return (NnBytes){type->quantization->zero_points[0], (int32_t)element_lowest(type->element),
                     (int32_t)element_highest(type->element)};
}

static int flip_of(Element element) {
    return element == ELEMENT_UINT8 ? 128 : 0;
}

// What every weight is more than its byte, seen as signed.
static int weight_offset(const Type *weights) {
    return flip_of(weights->element) - weights->quantization->zero_points[0];
}

// The least and the greatest sum that a channel can have, with its bias.
typedef struct {
    int64_t low, high;
} SumRange;

static SumRange sum_range(const IntegerLayer *layer, int64_t channel, NnBytes x) {
    const Tensor *weights = layer->weights;
    int flip = flip_of(weights->element), offset = weight_offset(layer->weight_type);
    int64_t sizes[] = {1, 1, 1}, strides[] = {0, 0, 0}, positive = 0, negative = 0;
    for (int axis = 1; axis < weights->rank; axis++) {
        sizes[axis - 1] = weights->sizes[axis];
        strides[axis - 1] = weights->strides[axis];
    }
    const int8_t *first = (const int8_t *)weights->data + channel * weights->strides[0];
    for (int64_t k = 0; k < sizes[2]; k++)
        for (int64_t j = 0; j < sizes[1]; j++)
            for (int64_t i = 0; i < sizes[0]; i++) {
                int weight =
                    (int8_t)(first[i * strides[0] + j * strides[1] + k * strides[2]] ^ flip) +
                    offset;
                positive += MAXIMUM(weight, 0);
                negative += MINIMUM(weight, 0);
            }
    int64_t below = MINIMUM(x.low - x.zero, 0), above = MAXIMUM(x.high - x.zero, 0),
            bias = layer->rescalings[channel].bias;
    return (SumRange){bias + positive * below + negative * above,
                      bias + positive * above + negative * below};
}

NnBytes integer_channel_range(const IntegerLayer *layer, int64_t channel, NnBytes x) {
    SumRange range = sum_range(layer, channel, x);
    const Rescaling *rescaling = &layer->rescalings[channel];
    NnBytes y = bytes_of_type(layer->y);
    double low = fmin(rescaled_sum(rescaling, range.low, false, false),
                      rescaled_sum(rescaling, range.low, false, true));
    double high = fmax(rescaled_sum(rescaling, range.high, false, false),
                       rescaled_sum(rescaling, range.high, false, true));
    return (NnBytes){y.zero, (int32_t)fmin(fmax(low + y.zero, y.low), y.high),
                     (int32_t)fmin(fmax(high + y.zero, y.low), y.high)};
}

static bool channel_is_constant(const IntegerLayer *layer, int64_t channel) {
    NnBytes range = integer_channel_range(layer, channel, bytes_of_type(layer->x));
    return range.low == range.high;
}

// As nn_rescale_one requires. Most channels pass without a look at their weights.
static bool channel_fits(const IntegerLayer *layer, int64_t channel) {
    const Rescaling *rescaling = &layer->rescalings[channel];
    int64_t depth = tensor_count_between(layer->weights, 1, layer->weights->rank);
    int64_t reach = depth * UINT8_MAX * (128 + abs(weight_offset(layer->weight_type)));
    if (rescaling->shift > LARGEST_SHIFT || reach > INT32_MAX)
        return false;
    int64_t limit = INT64_C(1) << (30 - MAXIMUM(rescaling->shift + 1, 0));
    if (reach + llabs(rescaling->bias) < limit)
        return true;
    SumRange range = sum_range(layer, channel, bytes_of_type(layer->x));
    return range.low > -limit && range.high < limit;
}

bool integer_layer_fits(const IntegerLayer *layer) {
    const Quantization *factors = layer->weight_type->quantization;
    if (!type_is_bytes(layer->x) || !type_is_bytes(layer->y) || layer->weights->rank > 4 ||
        element_size(layer->weights->element) > 1 || tensor_count(layer->weights) == 0)
        return false;
    for (size_t i = 0; i < factors->count; i++)
        if (factors->zero_points[i] != factors->zero_points[0])
            return false;
    // A channel whose weights training has starved may have an enormous bias. It is packed as a
    // constant.
    for (int64_t c = 0; c < layer->weights->sizes[0]; c++)
        if (!channel_fits(layer, c) &&
            (weight_offset(layer->weight_type) || !channel_is_constant(layer, c)))
            return false;
    return true;
}

// One call's constants while they are packed.
typedef struct {
    const IntegerLayer *layer;
    const Convolution *part;
    IntegerCall call;
    int64_t group_pitch, width; // in channels as they are filled up: of one group, and of all
    int8_t *bytes, *weights;
} Packing;

static bool is_compact(Kernel kernel) {
    return kernel == KERNEL_CONV_COMPACT || kernel == KERNEL_DEPTHWISE_COMPACT;
}

static Kernel kernel_for(const IntegerLayer *layer, const Convolution *part, bool wants_compact) {
    int64_t rows = part->sweeps[1].kernel, taps = rows * part->sweeps[2].kernel;
    if (convolution_is_depthwise(part) && taps > 0) {
        if (!wants_compact && part->groups >= FEWEST_FILTERED_CHANNELS &&
            rows <= (int64_t)4 * NN_MOST_FOURS && !weight_offset(layer->weight_type))
            return KERNEL_DEPTHWISE_INT8;
        if (taps <= NN_MOST_TAPS)
            return KERNEL_DEPTHWISE_COMPACT;
    }
    return wants_compact ? KERNEL_CONV_COMPACT : KERNEL_CONV_INT8;
}

// Where the kernel wants the weight of a channel at position `k` of (row, column, input). The
// channel counts as filled up.
static int64_t weight_place(const Packing *packing, int64_t channel, int64_t k, int64_t row,
                            int64_t column) {
    const NnGeometry *shape = &packing->call.parameters.shape;
    switch (packing->call.kernel) {
    case KERNEL_CONV_INT8:
        return (channel / NN_PANEL * shape->height.kernel * nn_line(shape) + (k & -4)) * NN_PANEL +
               channel % NN_PANEL * 4 + (k & 3);
    case KERNEL_DEPTHWISE_INT8:
        return ((row / 4 * shape->width.kernel + column) * packing->width + channel) * 4 + row % 4;
    case KERNEL_CONV_COMPACT:
        return channel * nn_row_length(shape) + k;
    default:
        return k * packing->width + channel;
    }
}

static int64_t weight_bytes(const Packing *packing) {
    const NnGeometry *shape = &packing->call.parameters.shape;
    Kernel kernel = packing->call.kernel;
    return packing->width * (kernel == KERNEL_DEPTHWISE_COMPACT ? nn_depth(shape)
                             : kernel == KERNEL_DEPTHWISE_INT8
                                 ? 4 * nn_blocks(shape->height.kernel, 4) * shape->width.kernel
                             : kernel == KERNEL_CONV_INT8 ? shape->height.kernel * nn_line(shape)
                                                          : nn_row_length(shape));
}

// Returns the sum of the bytes.
static int64_t pack_weights(const Packing *packing, int64_t channel, int64_t place) {
    const Convolution *part = packing->part;
    int8_t *packed = packing->weights;
    int flip = flip_of(packing->layer->weights->element);
    // A dense kernel's weights are in runs of four, which lie evenly apart.
    int64_t total = 0, k = 0, next_run = weight_place(packing, 0, 4, 0, 0);
    bool has_runs =
        packing->call.kernel == KERNEL_CONV_INT8 || packing->call.kernel == KERNEL_CONV_COMPACT;
    for (int64_t row = 0; row < part->sweeps[1].kernel; row++)
        for (int64_t column = 0; column < part->sweeps[2].kernel; column++) {
            if (packing->call.kernel == KERNEL_CONV_INT8 && !column)
                k = row * nn_line(&packing->call.parameters.shape);
            const int8_t *weights = (const int8_t *)packing->layer->weights->data +
                                    part->weight_first + channel * part->weight_output +
                                    row * part->weight_steps[1] + column * part->weight_steps[2];
            int8_t *first = packed + weight_place(packing, place, has_runs ? 0 : k, row, column);
            for (int64_t i = 0, count = part->inputs, step = part->weight_input; i < count;
                 i++, k++) {
                int8_t weight = (int8_t)(weights[i * step] ^ flip);
                first[has_runs ? (k >> 2) * next_run + (k & 3) : 0] = weight;
                total += weight;
            }
        }
    return total;
}

static void pack_channel(const Packing *packing, int64_t channel) {
    const IntegerLayer *layer = packing->layer;
    const NnConvInt8 *parameters = &packing->call.parameters;
    const NnFinish *finish = &parameters->finish;
    int64_t outputs = packing->part->outputs,
            place = channel / outputs * packing->group_pitch + channel % outputs;
    Rescaling rescaling = layer->rescalings[channel];
    int64_t total = 0;

    if (channel_fits(layer, channel)) {
        total = pack_weights(packing, channel, place);
    } else {

        rescaling = rescaling_by(1);
        rescaling.bias = integer_channel_range(layer, channel, parameters->x).low - finish->y.zero;
    }
    int zero = parameters->x.zero -
               (packing->call.kernel == KERNEL_DEPTHWISE_COMPACT ? 0 : flip_of(layer->x->element));
    int32_t *biases = (int32_t *)(void *)packing->bytes;
    biases[place] = (int32_t)(rescaling.bias - zero * (total + parameters->weight_offset *
                                                                   nn_depth(&parameters->shape)));
    if (!is_compact(packing->call.kernel))
        biases[packing->width + place] = (int32_t)(128 * total);
    place = finish->has_one_scale ? 0 : place;
    const float factor = (float)rescaling.scale;
    memcpy(packing->bytes + finish->multipliers_at + 4 * place,
           finish->rounding == NN_ROUNDS_AS_FLOAT ? (const void *)&factor : &rescaling.multiplier,
           4);
    if (finish->shifts_at)
        packing->bytes[finish->shifts_at + place] = (int8_t)rescaling.shift;
}

static bool has_one_scale(const IntegerLayer *layer) {
    for (int64_t c = 0; c < layer->weights->sizes[0]; c++)
        if (layer->rescalings[c].scale != layer->rescalings[0].scale || !channel_fits(layer, c))
            return false;
    return true;
}

// Returns where a part of `bytes` bytes goes, which is 0 if it has none.
static NnSize reserve(int64_t *size, int64_t bytes, int64_t alignment) {
    int64_t place = nn_blocks(*size, alignment) * alignment;
    *size = place + bytes;
    return bytes ? place : 0;
}

// Fills in where the parts of the constants are, and returns their size.
static int64_t arrange(Packing *packing, const IntegerStyle *style) {
    NnConvInt8 *parameters = &packing->call.parameters;
    NnFinish *finish = &parameters->finish;
    bool is_small = is_compact(packing->call.kernel),
         is_float = style->rounding == NN_ROUNDS_AS_FLOAT;
    finish->has_one_scale = is_small && !is_float && has_one_scale(packing->layer);
    int64_t size = (is_small ? 4 : 8) * packing->width,
            scales = finish->has_one_scale ? 1 : packing->width;
    finish->multipliers_at = reserve(&size, 4 * scales, 4);
    // Whole vectors of biases and multipliers are loaded at the last channel.
    int64_t loaded = size + (packing->call.kernel == KERNEL_CONV_COMPACT && finish->has_one_scale
                                 ? 0
                                 : (int64_t)4 * NN_PANEL);
    finish->shifts_at = reserve(&size, is_float ? 0 : scales, 1);
    finish->sum_at = reserve(&size, style->sum ? sizeof(NnSum) : 0, 4);
    finish->table_at = reserve(&size, style->table ? TABLE_BYTES : 0, 1);

    return MAXIMUM(size, loaded);
}

IntegerCall integer_layer_call(Arena *arena, const IntegerLayer *layer, const Convolution *part,
                               NnGeometry shape, const IntegerStyle *style) {
    Kernel kernel = kernel_for(layer, part, style->is_compact);
    NnConvInt8 parameters = {shape,
                             {style->rounding, .y = style->y},
                             bytes_of_type(layer->x),
                             .weight_offset = weight_offset(layer->weight_type)};
    Packing packing = {layer, part, {kernel, parameters}};
    packing.group_pitch =
        kernel == KERNEL_CONV_INT8 ? nn_blocks(part->outputs, NN_PANEL) * NN_PANEL : part->outputs;
    packing.width = kernel == KERNEL_DEPTHWISE_INT8 ? nn_blocks(part->groups, NN_PANEL) * NN_PANEL
                                                    : part->groups * packing.group_pitch;
    size_t size = (size_t)arrange(&packing, style);
    packing.bytes = (int8_t *)NEW_ARRAY(arena, int32_t, size / 4 + 1);
    packing.weights = (int8_t *)NEW_ARRAY(arena, int32_t, weight_bytes(&packing) / 4 + 1);
    for (int64_t channel = 0; channel < part->groups * part->outputs; channel++)
        pack_channel(&packing, channel);
    IntegerCall call = packing.call;
    if (style->sum)
        memcpy(packing.bytes + call.parameters.finish.sum_at, style->sum, sizeof(NnSum));
    if (style->table)
        memcpy(packing.bytes + call.parameters.finish.table_at, style->table, TABLE_BYTES);
    call.constants = (Bytes){(const uint8_t *)packing.bytes, size};
    call.weights = (Bytes){(const uint8_t *)packing.weights, (size_t)weight_bytes(&packing)};
    call.room = kernel == KERNEL_CONV_COMPACT ? nn_compact_room(&shape) : 0;
    if (kernel == KERNEL_DEPTHWISE_COMPACT)
        call.padding = (Bytes){memset(NEW_ARRAY(arena, uint8_t, part->groups), parameters.x.zero,
                                      (size_t)part->groups),
                               (size_t)part->groups};
    return call;
}
