// Scales and zero points, and converting between stored integers and real numbers.
#include "base/threads.h"
#include "ir/type.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

const Quantization *quantization_create(Context *context, const Quantization *description) {
    Quantization *copy = COPY_ARRAY(context->arena, Quantization, description, 1);
    REQUIRE(context, element_is_integer(copy->storage), "a tensor of %s can't be quantized",
            element_name(copy->storage));
    REQUIRE(context, copy->count == 1 || (copy->count > 1 && copy->axis >= 0),
            "a quantized tensor has %zu scales and no axis for them", copy->count);
    REQUIRE(context, copy->block_size >= 0, "a quantized tensor has blocks of size %d",
            copy->block_size);
    if (copy->count == 1) {
        copy->axis = -1;
        copy->block_size = 0;
    }
    copy->scales = COPY_ARRAY(context->arena, float, copy->scales, copy->count);
    copy->zero_points = copy->zero_points
                            ? COPY_ARRAY(context->arena, int32_t, copy->zero_points, copy->count)
                            : shared_zeroes(context, copy->count * sizeof(int32_t));
    int64_t lowest = element_lowest(copy->storage), highest = element_highest(copy->storage);
    for (size_t i = 0; i < copy->count; i++) {
        REQUIRE(context, isfinite(copy->scales[i]), "a quantization scale is %g", copy->scales[i]);
        REQUIRE(context, copy->zero_points[i] >= lowest && copy->zero_points[i] <= highest,
                "the zero point %" PRId32 " is outside the range of %s", copy->zero_points[i],
                element_name(copy->storage));
    }
    return copy;
}

const Quantization *quantization_single(Context *context, Element storage, float scale,
                                        int64_t zero_point) {
    int32_t narrow = checked_int(context, zero_point);
    return quantization_create(context, &(Quantization){storage, -1, 0, 1, &scale, &narrow});
}

RealRange quantization_range(const Quantization *quantization) {
    RealRange range = {INFINITY, -INFINITY};
    double lowest = (double)element_lowest(quantization->storage);
    double highest = (double)element_highest(quantization->storage);
    for (size_t i = 0; i < quantization->count; i++) {
        double scale = quantization->scales[i], zero = quantization->zero_points[i];
        range.low = fmin(range.low, scale * (lowest - zero));
        range.high = fmax(range.high, scale * (highest - zero));
    }
    return range;
}

bool quantization_is_symmetric(const Quantization *quantization) {
    for (size_t i = 0; i < quantization->count; i++)
        if (quantization->zero_points[i])
            return false;
    return true;
}

bool quantization_equal(const Quantization *a, const Quantization *b) {
    if (!a || !b || a == b)
        return a == b;
    bool same = a->storage == b->storage && a->axis == b->axis && a->block_size == b->block_size &&
                a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = a->scales[i] == b->scales[i] && a->zero_points[i] == b->zero_points[i];
    return same;
}

static const void *permuted_blocks(Context *context, const Quantization *quantization,
                                   const void *words, const Shape *shape, Permutation permutation) {
    int64_t sizes[MAX_RANK];
    shape_required(context, shape, sizes, "the size of a tensor that is quantized in blocks");
    int64_t *length = &sizes[quantization->axis];
    *length = (*length + quantization->block_size - 1) / quantization->block_size;
    Tensor blocks = tensor_borrow(context, ELEMENT_INT32, shape->rank, sizes,
                                  (Bytes){words, quantization->count * sizeof(int32_t)});
    blocks = tensor_transposed(&blocks, permutation);
    return tensor_array(context->arena, &blocks, ELEMENT_INT32);
}

const Quantization *quantization_permuted(Context *context, const Quantization *quantization,
                                          const Shape *shape, Permutation permutation) {
    if (!quantization || quantization->axis < 0)
        return quantization;
    Quantization *moved = COPY_ARRAY(context->arena, Quantization, quantization, 1);
    moved->axis = permuted_axis(permutation, quantization->axis);
    if (moved->block_size) {
        moved->scales = permuted_blocks(context, quantization, moved->scales, shape, permutation);
        moved->zero_points =
            permuted_blocks(context, quantization, moved->zero_points, shape, permutation);
    }
    return moved;
}

// Walks the scales of a tensor's elements in row-major order.
typedef struct {
    int64_t inner, length, block_size, blocks;
    int64_t offset, position, outer;
} ScaleWalk;

static ScaleWalk start_walk(const Tensor *tensor, const Quantization *quantization) {
    ScaleWalk walk = {.inner = 1, .length = 1, .block_size = quantization->block_size};
    for (int i = quantization->axis + 1; i < tensor->rank; i++)
        walk.inner *= tensor->sizes[i];
    if (quantization->axis >= 0)
        walk.length = tensor->sizes[quantization->axis];
    if (walk.block_size)
        walk.blocks = (walk.length + walk.block_size - 1) / walk.block_size;
    return walk;
}

static inline int64_t next_scale(ScaleWalk *walk) {
    int64_t index = walk->position;
    if (walk->block_size)
        index =
            (walk->outer * walk->blocks + index / walk->block_size) * walk->inner + walk->offset;
    if (++walk->offset == walk->inner) {
        walk->offset = 0;
        if (++walk->position == walk->length) {
            walk->position = 0;
            walk->outer++;
        }
    }
    return index;
}

enum { BATCH = 512, BLOCK = 32, BYTE_OFFSET = 128 };

// Activations are nearly always bytes with one scale, and get loops that compilers make vectors of.
static bool is_plain_bytes(const Quantization *quantization) {
    return quantization->count == 1 && element_bits(quantization->storage) == 8;
}

// What turns a stored byte into an unsigned one with the same order.
static int flip_of(const Quantization *quantization) {
    return quantization->storage == ELEMENT_INT8 || quantization->storage == ELEMENT_INT4
               ? BYTE_OFFSET
               : 0;
}

static inline void dequantize_bytes(const uint8_t *restrict bytes, float *restrict reals,
                                    size_t count, const Quantization *quantization) {
    int flip = flip_of(quantization), zero = quantization->zero_points[0] + flip;
    float scale = quantization->scales[0];
    for (size_t i = 0; i < count; i++)
        reals[i] = (float)((bytes[i] ^ flip) - zero) * scale;
}

// Adding 1.5 * 2^23 rounds half to even, and leaves the integer in the float's low bits.
static inline void quantize_bytes(const float *restrict reals, uint8_t *restrict bytes,
                                  size_t count, const Quantization *quantization) {
    int flip = flip_of(quantization), zero = quantization->zero_points[0] + flip;
    float scale = quantization->scales[0];
    for (size_t i = 0; i < count; i++) {
        float steps = reals[i] / scale, shifted = steps + 0x1.8p23F;
        int32_t bits;
        memcpy(&bits, &shifted, sizeof bits);
        int32_t level = MAXIMUM(bits, 0) - 0x4B400000 + zero;
        level = MINIMUM(MAXIMUM(level, 0), UINT8_MAX);
        int32_t is_number = -((bits & INT32_MAX) <= 0x7F800000);
        bytes[i] = (uint8_t)(((level & is_number) | (zero & ~is_number)) ^ flip);
    }
}

typedef struct {
    const Tensor *stored;
    const Quantization *quantization;
    size_t run; // of adjacent numbers that share a scale
    float *reals;
} Runs;

// Weights of a byte or less, in runs of whole blocks, are the other case that is worth vectors.
// Returns 0 for anything else.
static size_t run_of(const Tensor *stored, const Quantization *quantization) {
    int axis = quantization->axis, block_size = quantization->block_size;
    bool has_runs =
        block_size ? axis == stored->rank - 1 && stored->sizes[axis] % block_size == 0 : axis == 0;
    size_t run = (size_t)tensor_count(stored) / quantization->count;
    return has_runs && element_size(stored->element) == 1 && run % BLOCK == 0 ? run : 0;
}

static void dequantize_runs(void *argument, size_t begin, size_t end, int worker) {
    const Runs *runs = argument;
    const Quantization *all = runs->quantization;
    uint8_t bytes[8 * BATCH];
    size_t last = end * runs->run, index = begin, left = runs->run;
    for (size_t done = begin * runs->run, size; done < last; done += size) {
        size = MINIMUM(last - done, sizeof bytes);
        tensor_read(runs->stored, (int64_t)done, size, bytes);
        for (size_t at = 0; at < size; at += BLOCK) {
            dequantize_bytes(bytes + at, runs->reals + done + at, BLOCK,
                             &(Quantization){all->storage, .scales = all->scales + index,
                                             all->zero_points + index});
            left -= BLOCK;
            index += !left;
            left = left ? left : runs->run;
        }
    }
}

void dequantize_to(Context *context, const Tensor *stored, const Quantization *quantization,
                   float *reals) {
    Runs runs = {stored, quantization, run_of(stored, quantization), reals};
    if (runs.run && elements_are_worth_sharing((size_t)tensor_count(stored))) {
        parallel_for(context, quantization->count, dequantize_runs, &runs);
        return;
    }
    Tensor ordered = tensor_converted(context, stored, stored->element);
    ScaleWalk walk = start_walk(stored, quantization);
    size_t count = (size_t)tensor_count(stored), size = element_size(stored->element);
    int64_t integers[BATCH];
    size_t done = 0;
    for (; is_plain_bytes(quantization) && done + BLOCK <= count; done += BLOCK)
        dequantize_bytes((const uint8_t *)ordered.data + done, reals + done, BLOCK, quantization);
    for (; done < count; done += BATCH) {
        size_t batch = MINIMUM(count - done, BATCH);
        element_convert(ELEMENT_INT64, integers, stored->element,
                        (const uint8_t *)ordered.data + done * size, batch);
        for (size_t i = 0; i < batch; i++) {
            int64_t at = next_scale(&walk);
            double offset = (double)integers[i] - quantization->zero_points[at];
            reals[done + i] = (float)offset * quantization->scales[at];
        }
    }
    if (ordered.buffer != stored->buffer)
        buffer_discard(ordered.buffer);
}

void quantize_to(const float *reals, const Quantization *quantization, const Tensor *stored) {
    ScaleWalk walk = start_walk(stored, quantization);
    size_t count = (size_t)tensor_count(stored), size = element_size(stored->element);
    double lowest = (double)element_lowest(stored->element);
    double highest = (double)element_highest(stored->element), rounded[BATCH];
    size_t done = 0;
    for (; is_plain_bytes(quantization) && done + BLOCK <= count; done += BLOCK)
        quantize_bytes(reals + done, (uint8_t *)tensor_memory(stored) + done, BLOCK, quantization);
    for (; done < count; done += BATCH) {
        size_t batch = MINIMUM(count - done, BATCH);
        for (size_t i = 0; i < batch; i++) {
            int64_t at = next_scale(&walk);
            float steps = rintf(reals[done + i] / quantization->scales[at]);
            double level = (isnan(steps) ? 0.0 : steps) + quantization->zero_points[at];
            rounded[i] = level < lowest ? lowest : MINIMUM(level, highest);
        }
        element_convert(stored->element, (uint8_t *)tensor_memory(stored) + done * size,
                        ELEMENT_FLOAT64, rounded, batch);
    }
}
