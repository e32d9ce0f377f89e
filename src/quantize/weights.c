#include "quantize/weights.h"

#include "base/threads.h"
#include "ops/window.h"

#include <math.h>

// So that a product of scales stays a normal float.
#define SMALLEST_SCALE 1e-12F

// Each run of `length` weights gets a scale.
typedef struct {
    const WeightFormat *format;
    const float *reals;
    int8_t *levels;
    float *scales;
    size_t length;
    size_t taps; // adjacent weights that see neighbouring pixels of one channel
} Rounder;

// Ties go to even. Unlike rintf, this needs no call where the processor lacks the instruction.
static float nearest_level(float steps, float lowest, float highest) {
    const float shift = 0x1.8p23F;
    steps = steps > lowest ? steps : lowest;
    return (MINIMUM(steps, highest) + shift) - shift;
}

static float peak_of(const float *reals, size_t count) {
    float peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = MAXIMUM(fabsf(reals[i]), peak);
    return peak;
}

// With few levels, it pays to cut off the largest weights.
static float least_squares_scale(const float *reals, size_t count, float lowest, float highest) {
    enum { TRIALS = 12 };
    float peak = MAXIMUM(peak_of(reals, count), SMALLEST_SCALE), best = 0, least = INFINITY;
    for (int trial = 0; trial < TRIALS; trial++) {
        float scale = peak / highest * (1 - 0.05F * (float)trial), inverse = 1 / scale, error = 0;
        for (size_t i = 0; i < count; i++) {
            float steps = reals[i] * inverse, off = steps - nearest_level(steps, lowest, highest);
            error += off * off;
        }
        if (!trial || error * scale * scale < least) {
            least = error * scale * scale;
            best = scale;
        }
    }
    return best;
}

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

static void round_runs(void *argument, size_t begin, size_t end, int worker) {
    const Rounder *rounder = argument;
    const WeightFormat *format = rounder->format;
    size_t length = rounder->length;
    // LiteRT's int8 kernels want weights that can be negated.
    float highest = (float)(format->largest ? format->largest : element_highest(format->storage));
    float lowest = format->storage == ELEMENT_INT8 ? -highest : -highest - 1;
    for (size_t run = begin; run < end; run++) {
        const float *reals = rounder->reals + run * length;
        int8_t *levels = rounder->levels + run * length;
        float scale = format->storage == ELEMENT_INT8
                          ? peak_of(reals, length) / highest
                          : least_squares_scale(reals, length, lowest, highest);
        scale = fmaxf(fmaxf(scale, SMALLEST_SCALE),
                      format->least_scales ? format->least_scales[run] : 0);
        if (format->block_size) // LiteRT stores these scales as float16
            scale = float_from_half(half_from_float(fminf(fmaxf(scale, 0x1p-24F), 65504)));
        float inverse = 1 / scale;
        rounder->scales[run] = scale;
        for (size_t i = 0; i < length; i++)
            levels[i] = (int8_t)nearest_level(reals[i] * inverse, lowest, highest);
        for (size_t i = 0; rounder->taps > 1 && i < length; i += rounder->taps)
            balance_kernel(reals + i, levels + i, rounder->taps, inverse, highest);
    }
}

Value *build_stored_weights(Builder *builder, const Value *weights, const WeightFormat *format) {
    Context *context = builder->context;
    Arena *arena = arena_create(context);
    Tensor dense = tensor_converted(context, weights->constant, ELEMENT_FLOAT32);
    Tensor stored = tensor_allocate(context, format->storage, dense.rank, dense.sizes);
    size_t count = (size_t)tensor_count(&dense);
    REQUIRE(context, count, "its weights are empty");
    size_t length =
        format->block_size ? (size_t)format->block_size : count / (size_t)dense.sizes[0];
    size_t taps = format->block_size || dense.rank < 3 ? 1 : length / (size_t)dense.sizes[1];
    Rounder rounder = {
        format, dense.data, tensor_memory(&stored), NEW_ARRAY(arena, float, count / length),
        length, taps};
    parallel_for(context, count / length, round_runs, &rounder);
    Quantization quantization = {format->storage, format->block_size ? dense.rank - 1 : 0,
                                 format->block_size, count / length, rounder.scales};
    Value *result =
        build_quantized_constant(builder, &stored, quantization_create(context, &quantization));
    buffer_discard(dense.buffer);
    arena_destroy(arena);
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
