#include "ops/convolution_int8.h"

#include <stdlib.h>

bool type_is_bytes(const Type *type) {
    return type->quantization && type->quantization->count == 1 && element_bits(type->element) == 8;
}

static int flip_of(Element element) {
    return element == ELEMENT_UINT8 ? 128 : 0;
}

NnBytes bytes_of_type(const Type *type) {
    int flip = flip_of(type->element);
    return (NnBytes){.flip = flip,
                     .zero = type->quantization->zero_points[0] - flip,
                     .low = INT8_MIN,
                     .high = INT8_MAX,
                     .scale = type->quantization->scales[0]};
}

// What every weight is more than its byte, seen as signed.
static int weight_offset(const Type *weights) {
    return flip_of(weights->element) - weights->quantization->zero_points[0];
}

bool integer_layer_fits(const IntegerLayer *layer) {
    const Quantization *factors = layer->weight_type->quantization;
    int64_t channels = layer->weights->sizes[0], count = tensor_count(layer->weights);
    if (!type_is_bytes(layer->x) || !type_is_bytes(layer->y) ||
        element_size(layer->weights->element) > 1 || count == 0)
        return false;
    for (size_t i = 0; i < factors->count; i++)
        if (factors->zero_points[i] != factors->zero_points[0])
            return false;
    int64_t largest = count / channels * UINT8_MAX * (128 + abs(weight_offset(layer->weight_type)));
    for (int64_t c = 0; c < channels; c++) {
        const Rescaling *rescaling = &layer->rescalings[c];
        if (rescaling->shift > 7 ||
            largest + llabs(rescaling->bias) > INT32_MAX >> MAXIMUM(rescaling->shift, 0))
            return false;
    }
    return true;
}

// Where an output channel's weights at one tap begin. Taps count row by row.
static const int8_t *weights_at(const IntegerLayer *layer, const Convolution *part, int64_t channel,
                                int64_t tap) {
    int64_t width = part->sweeps[2].kernel;
    return (const int8_t *)layer->weights->data + part->weight_first +
           channel * part->weight_output + tap / width * part->weight_steps[1] +
           tap % width * part->weight_steps[2];
}

static int64_t tap_count(const Convolution *part) {
    return part->sweeps[1].kernel * part->sweeps[2].kernel;
}

// `head` is the channel's place in three rows of `width` numbers.
static void put_rescaling(int32_t *head, int64_t width, const Rescaling *rescaling) {
    head[0] = (int32_t)rescaling->bias;
    head[width] = rescaling->multiplier;
    head[2 * width] = rescaling->shift;
}

static Bytes pack_panels(Arena *arena, const IntegerLayer *layer, const Convolution *part) {
    int64_t depth = tap_count(part) * part->inputs, panels = nn_blocks(part->outputs, NN_PANEL);
    int64_t panel_size = NN_INT8_PANEL_HEAD + (depth + depth % 2) * NN_PANEL;
    size_t size = (size_t)(part->groups * panels * panel_size);
    int8_t *packed = NEW_ARRAY(arena, int8_t, size);
    int flip = flip_of(layer->weights->element);
    for (int64_t c = 0; c < part->groups * part->outputs; c++) {
        int64_t n = c % part->outputs;
        int8_t *panel = packed + (c / part->outputs * panels + n / NN_PANEL) * panel_size;
        put_rescaling((int32_t *)(void *)panel + n % NN_PANEL, NN_PANEL, &layer->rescalings[c]);
        int8_t *column = panel + NN_INT8_PANEL_HEAD + 2 * (n % NN_PANEL);
        for (int64_t tap = 0, k = 0; tap < tap_count(part); tap++) {
            const int8_t *weights = weights_at(layer, part, c, tap);
            for (int64_t i = 0; i < part->inputs; i++, k++)
                column[(k & ~1) * NN_PANEL + (k & 1)] =
                    (int8_t)(weights[i * part->weight_input] ^ flip);
        }
    }
    return (Bytes){(const uint8_t *)packed, size};
}

static Bytes pack_blocks(Arena *arena, const IntegerLayer *layer, const Convolution *part) {
    int64_t block_size = (3 + nn_blocks(tap_count(part), 2)) * NN_BLOCK;
    int64_t blocks = nn_blocks(part->groups, NN_BLOCK), x_zero = bytes_of_type(layer->x).zero;
    int32_t *packed = NEW_ARRAY(arena, int32_t, blocks * block_size);
    int flip = flip_of(layer->weights->element), offset = weight_offset(layer->weight_type);
    for (int64_t i = 0; i < blocks * NN_BLOCK; i++) {
        int64_t lane = i % NN_BLOCK, c = MINIMUM(i - lane, part->groups - NN_BLOCK) + lane;
        int32_t *head = packed + i / NN_BLOCK * block_size + lane;
        Rescaling rescaling = layer->rescalings[c];
        for (int64_t tap = 0; tap < tap_count(part); tap++) {
            int16_t weight = (int16_t)((int8_t)(*weights_at(layer, part, c, tap) ^ flip) + offset);
            rescaling.bias -= x_zero * weight;
            memcpy((char *)(head + (3 + tap / 2) * NN_BLOCK) + tap % 2 * 2, &weight, sizeof weight);
        }
        put_rescaling(head, NN_BLOCK, &rescaling);
    }
    return (Bytes){(const uint8_t *)packed, (size_t)(blocks * block_size) * sizeof *packed};
}

IntegerCall integer_layer_call(Arena *arena, const IntegerLayer *layer, const Convolution *part,
                               NnGeometry shape, NnBytes y) {
    NnBytes x = bytes_of_type(layer->x);
    if (!convolution_is_depthwise(part) || part->groups < NN_BLOCK ||
        tap_count(part) > NN_MOST_TAPS)
        return (IntegerCall){KERNEL_CONV_INT8,
                             {.conv = {shape, x, y, weight_offset(layer->weight_type),
                                       layer_rounds_once(layer->op, layer->x)}},
                             pack_panels(arena, layer, part)};
    uint8_t *padding = NEW_ARRAY(arena, uint8_t, part->groups);
    memset(padding, layer->x->quantization->zero_points[0], (size_t)part->groups);
    return (IntegerCall){KERNEL_DEPTHWISE_INT8,
                         {.depthwise = {shape, x, y}},
                         pack_blocks(arena, layer, part),
                         {padding, (size_t)part->groups}};
}
