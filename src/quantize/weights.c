#include "quantize/weights.h"

#include "ops/window.h"

#include <math.h>

// Neighbouring pixels are alike, so what counts most is the sum of a kernel's errors. The taps that
// were closest to a tie are rounded the other way until that sum is within half a step.
static void balance_kernel(const float *reals, int8_t *levels, size_t taps, float inverse,
                           float highest) {
    float sum = 0;
    for (size_t i = 0; i < taps; i++)
        sum += (float)levels[i] - reals[i] * inverse;
    for (size_t round = 0; round < taps && fabsf(sum) > 0.5F; round++) {
        float direction = sum > 0 ? 1 : -1, largest = 0;
        size_t chosen = taps;
        for (size_t i = 0; i < taps; i++) {
            float error = direction * ((float)levels[i] - reals[i] * inverse);
            if (error > largest && direction * (float)levels[i] > -highest) {
                largest = error;
                chosen = i;
            }
        }
        // The sum must gain more than the tap itself loses.
        if (chosen == taps || 2 * fabsf(sum) - 1 < 0.5F * (1 - 2 * largest))
            return;
        levels[chosen] = (int8_t)((float)levels[chosen] - direction);
        sum -= direction;
    }
}

Value *build_stored_weights(Builder *builder, const Value *weights, const WeightFormat *format) {
    Context *context = builder->context;
    Tensor dense = tensor_converted(context, weights->constant, ELEMENT_FLOAT32);
    const Quantization *quantization = weight_scales(context, &dense, format);
    Tensor levels = weight_levels(context, &dense, format, quantization);
    levels = tensor_decoded(context, &levels);
    size_t count = (size_t)tensor_count(&dense), run = count / quantization->count;
    size_t taps = format->block_size || dense.rank < 3 ? 1 : run / (size_t)dense.sizes[1];
    for (size_t i = 0; taps > 1 && i < count; i += taps)
        balance_kernel((const float *)dense.data + i, (int8_t *)tensor_memory(&levels) + i, taps,
                       1 / quantization->scales[i / run], (float)weight_highest(format));
    Value *result = build_quantized_constant(builder, &levels, quantization);
    buffer_discard(dense.buffer);
    return result;
}

// The rounded weights add (stored - weights) * mean(x) to each channel's mean.
Value *build_corrected_bias(Builder *builder, const Recipe *recipe, const Node *original,
                            const Value *stored, Value *bias) {
    if (!recipe->corrects_biases || original->graph != recipe->graph ||
        original->op == OP_CONV_TRANSPOSE || (bias && !bias->constant))
        return bias;
    const Statistics *x = &recipe->statistics[node_input(original, 0)->id];
    if (x->count == 0 || x->has_infinity || x->axis != layer_channel_axis(original))
        return bias;
    Arena *arena = arena_create(builder->context);
    const Tensor *weights = node_input(original, 1)->constant;
    const float *reals = tensor_array(arena, weights, ELEMENT_FLOAT32);
    const int8_t *levels = stored->constant->data;
    const Quantization *quantization = stored->type.quantization;
    int64_t outputs = weights->sizes[0], inputs = weights->sizes[1], count = tensor_count(weights);
    int64_t taps = count / outputs / inputs, run = count / (int64_t)quantization->count;
    int64_t outputs_per_group = outputs / (x->channels / inputs);
    float *corrected = NEW_ARRAY(arena, float, outputs);
    for (int64_t output = 0, at = 0; output < outputs; output++) {
        const double *sums = x->sums + output / outputs_per_group * inputs;
        double drift = 0;
        for (int64_t input = 0; input < inputs; input++) {
            float scale = quantization->scales[quantization->block_size ? at / run : output];
            float error = 0;
            for (int64_t end = at + taps; at < end; at++)
                error += (float)levels[at] * scale - reals[at];
            drift += error * sums[input];
        }
        corrected[output] =
            (float)((bias ? tensor_real(bias->constant, output) : 0) - drift / x->count);
    }
    Value *result = build_floats(builder, ELEMENT_FLOAT32, &SHAPE(dim_of(outputs)), corrected);
    arena_destroy(arena);
    return result;
}
