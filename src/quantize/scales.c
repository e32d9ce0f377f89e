#include "quantize/scales.h"

#include "base/encoding.h"
#include "base/threads.h"

#include <math.h>
#include <string.h>

// So that a product of scales stays a normal float.
#define SMALLEST_SCALE 1e-12F

// Sums are kept in so many lanes, of which compilers make vectors.
enum { LANES = 8 };

int weight_highest(const WeightFormat *format) {
    return format->largest ? format->largest : (int)element_highest(format->storage);
}

int weight_lowest(const WeightFormat *format) {
    return -weight_highest(format) - (format->storage != ELEMENT_INT8);
}

typedef struct {
    const WeightFormat *format;
    const Tensor *reals;
    size_t length, run; // of a row; and of the weights that share a scale
    size_t pitch;       // of the rows below, which end in zeroes up to whole lanes
    float *rows;        // one for each thread
    const float *importances;
    float *scales;
} Search;

// The least scale under which no weight is cut off. It is NaN if some weight is not finite.
static float covering_scale(const WeightFormat *format, const float *reals, size_t count) {
    float highs[LANES] = {0}, lows[LANES] = {0}, zeroes[LANES] = {0}, high = 0, low = 0, zero = 0;
    for (size_t at = 0; at < count; at += LANES)
        for (size_t i = 0; i < LANES; i++) {
            highs[i] = MAXIMUM(reals[at + i], highs[i]);
            lows[i] = MINIMUM(reals[at + i], lows[i]);
            zeroes[i] += reals[at + i] * 0;
        }
    for (size_t i = 0; i < LANES; i++) {
        high = MAXIMUM(highs[i], high);
        low = MINIMUM(lows[i], low);
        zero += zeroes[i];
    }
    float scale = MAXIMUM(high / (float)weight_highest(format), low / (float)weight_lowest(format));
    return MAXIMUM(scale, SMALLEST_SCALE) + zero;
}

// With few levels, it pays to cut off the largest weights, and the more so the longer the run is.
// Each trial gives levels, and those give the scale that suits them best.
static float least_squares_scale(const WeightFormat *format, const float *reals,
                                 const float *importances, size_t count, float covering) {
    enum { TRIALS = 10 };
    float lowest = (float)weight_lowest(format), highest = (float)weight_highest(format);
    float best = covering, most_explained = 0, step = count <= 128 ? 0.035F : 0.07F;
    for (int trial = 0; trial < TRIALS; trial++) {
        float inverse = 1 / (covering * (1.1F - step * (float)trial));
        float products[LANES] = {0}, squares[LANES] = {0}, product = 0, square = 0;
        for (size_t at = 0; at < count; at += LANES)
            for (size_t i = 0; i < LANES; i++) {
                float level = nearest_level(reals[at + i] * inverse, lowest, highest);
                products[i] += importances[at + i] * level * reals[at + i];
                squares[i] += importances[at + i] * level * level;
            }
        for (size_t i = 0; i < LANES; i++) {
            product += products[i];
            square += squares[i];
        }
        if (square > 0 && product / square * product > most_explained) {
            best = product / square;
            most_explained = best * product;
        }
    }
    return best;
}

// LiteRT stores the scales of blocks as float16, and computes with them as bfloat16.
static float shortened(const WeightFormat *format, float scale) {
    uint32_t bits;
    scale = format->block_size ? fminf(fmaxf(scale, 0x1p-24F), 65280) : scale;
    memcpy(&bits, &scale, sizeof bits);
    bits = (bits + (format->storage == ELEMENT_INT8 ? 0xFFFFU : 0x8000U)) & 0xFFFF0000U;
    memcpy(&scale, &bits, sizeof scale);
    return format->block_size ? float_from_half(half_from_float(scale)) : scale;
}

static void search_rows(void *argument, size_t begin, size_t end, int worker) {
    const Search *search = argument;
    const WeightFormat *format = search->format;
    float *reals = search->rows + (size_t)worker * search->pitch;
    for (size_t row = begin; row < end; row++) {
        tensor_read(search->reals, (int64_t)(row * search->length), search->length, reals);
        for (size_t at = 0; at < search->length; at += search->run) {
            float scale = covering_scale(format, reals + at, search->run);
            if (isfinite(scale) && format->storage != ELEMENT_INT8)
                scale = least_squares_scale(format, reals + at, search->importances + at,
                                            search->run, scale);
            if (isfinite(scale) && format->least_scales)
                scale = fmaxf(scale, format->least_scales[row]);
            if (isfinite(scale) && (format->block_size || format->has_short_scales))
                scale = shortened(format, scale);
            search->scales[(row * search->length + at) / search->run] = scale;
        }
    }
}

const Quantization *weight_scales(Context *context, const Tensor *reals,
                                  const WeightFormat *format) {
    size_t count = (size_t)tensor_count(reals);
    REQUIRE(context, count, "its weights are empty");
    Arena *arena = arena_create(context);
    size_t rows = (size_t)reals->sizes[0], length = count / rows, pitch = length + LANES;
    size_t run = format->block_size ? (size_t)format->block_size : length;
    float *importances = NEW_ARRAY(arena, float, pitch);
    for (size_t i = 0; i < length; i++)
        importances[i] = format->importances ? format->importances[i] : 1;
    Search search = {format,      reals,
                     length,      run,
                     pitch,       NEW_ARRAY(arena, float, (size_t)context->threads *pitch),
                     importances, NEW_ARRAY(arena, float, count / run)};
    parallel_for(context, rows, search_rows, &search);
    for (size_t i = 0; i < count / run; i++)
        REQUIRE(context, isfinite(search.scales[i]), "its weights are not all finite");
    const Quantization *quantization = quantization_create(
        context, &(Quantization){format->storage, format->block_size ? reals->rank - 1 : 0,
                                 format->block_size, count / run, search.scales});
    arena_destroy(arena);
    return quantization;
}

Tensor weight_levels(Context *context, const Tensor *reals, const WeightFormat *format,
                     const Quantization *quantization) {
    return tensor_rounded(context, reals, format->storage,
                          (int[]){weight_lowest(format), weight_highest(format)},
                          quantization->scales, tensor_count(reals) / (int64_t)quantization->count);
}

bool target_takes_blocks(Context *context, const Target *target, int block_size) {
    enum { ROWS = 4, BLOCKS = 2 };
    static const float scales[ROWS * BLOCKS] = {1, 1, 1, 1, 1, 1, 1, 1};
    Builder builder = builder_for(graph_create(context));
    int64_t length = (int64_t)BLOCKS * block_size;
    Tensor levels =
        tensor_broadcast(&(Tensor){ELEMENT_INT4, .data = ""}, 2, (int64_t[]){ROWS, length});
    Value *stored = build_quantized_constant(
        &builder, &levels,
        quantization_create(
            context, &(Quantization){ELEMENT_INT4, 1, block_size, COUNT_OF(scales), scales}));
    Value *x = graph_add_input(builder.graph, "x", &(Type){ELEMENT_FLOAT32, SIZES(1, length)});
    return target->supports(target, BUILD(&builder, OP_DENSE, x, stored)->producer).gap ==
               GAP_NONE ||
           target->supports(target, build_dequantize(&builder, stored)->producer).gap == GAP_NONE;
}
