#include "base/encoding.h"

#include <string.h>

// A decoder reads so many numbers of its source at a time. Its loops go over whole blocks, whose
// constant length lets compilers make vectors of them.
enum { BATCH = 4096, BLOCK = 32 };

static size_t whole_blocks(size_t count) {
    return (count + BLOCK - 1) / BLOCK * BLOCK;
}

// Fills `batch` up to a whole block.
static void read_batch(const Encoded *encoded, int64_t first, size_t count, void *batch) {
    size_t size = element_size(encoded->source.element);
    tensor_read(&encoded->source, first, count, batch);
    memset((uint8_t *)batch + count * size, 0, (whole_blocks(count) - count) * size);
}

// Runs the statement for each batch of `size` numbers, after `done` of the `count`.
#define FOR_EACH_BATCH(count)                                                                      \
    for (size_t done = 0, size; (size = MINIMUM((count)-done, BATCH)); done += size)

static void decode_brain_floats(const Encoded *encoded, int64_t first, size_t count, void *target) {
    uint16_t halves[BATCH];
    uint32_t words[BATCH];
    FOR_EACH_BATCH (count) {
        read_batch(encoded, first + (int64_t)done, size, halves);
        for (size_t at = 0; at < size; at += BLOCK)
            for (size_t i = 0; i < BLOCK; i++)
                words[at + i] = (uint32_t)halves[at + i] << 16;
        memcpy((uint8_t *)target + done * sizeof *words, words, size * sizeof *words);
    }
}

static void convert(const Encoded *encoded, int64_t first, size_t count, Element element,
                    uint8_t *target) {
    double batch[BATCH];
    FOR_EACH_BATCH (count) {
        tensor_read(&encoded->source, first + (int64_t)done, size, batch);
        element_convert(element, target + done * element_size(element), encoded->source.element,
                        batch, size);
    }
}

static void decode_floats(const Encoded *encoded, int64_t first, size_t count, void *target) {
    convert(encoded, first, count, ELEMENT_FLOAT32, target);
}

static void decode_halves(const Encoded *encoded, int64_t first, size_t count, void *target) {
    convert(encoded, first, count, ELEMENT_FLOAT16, target);
}

static void decode_levels(const Encoded *encoded, int64_t first, size_t count, void *target) {
    float reals[BATCH];
    FOR_EACH_BATCH (count) {
        decode_floats(encoded, first + (int64_t)done, size, reals);
        for (size_t i = 0; i < size; i++)
            reals[i] = (float)(reals[i] * encoded->step + encoded->base);
        memcpy((uint8_t *)target + done * sizeof *reals, reals, size * sizeof *reals);
    }
}

static void round_block(const float *restrict reals, int8_t *restrict levels, float inverse,
                        float lowest, float highest) {
    for (size_t i = 0; i < BLOCK; i++)
        levels[i] = (int8_t)(int32_t)nearest_level(reals[i] * inverse, lowest, highest);
}

static void decode_rounded(const Encoded *encoded, int64_t first, size_t count, void *target) {
    float reals[BATCH + BLOCK];
    int8_t levels[BATCH + BLOCK];
    FOR_EACH_BATCH (count) {
        int64_t start = first + (int64_t)done, run = start / encoded->run;
        tensor_read(&encoded->source, start, size, reals);
        memset(reals + size, 0, BLOCK * sizeof *reals);
        // A block that overhangs its run is overwritten by the next.
        for (size_t at = 0, end; at < size; at = end, run++) {
            end = MINIMUM((size_t)((run + 1) * encoded->run - start), size);
            for (; at < end; at += BLOCK)
                round_block(reals + at, levels + at, 1 / encoded->scales[run], encoded->lowest,
                            encoded->highest);
        }
        memcpy((int8_t *)target + done, levels, size);
    }
}

static void decode_packing(const Encoded *encoded, int64_t first, size_t count, void *target) {
    uint8_t numbers[2 * BATCH], bytes[BATCH], offset = (uint8_t)encoded->offset;
    FOR_EACH_BATCH (count) {
        int64_t start = 2 * (first + (int64_t)done);
        size_t present = MINIMUM(2 * size, (size_t)(tensor_count(&encoded->source) - start));
        tensor_read(&encoded->source, start, present, numbers);
        memset(numbers + present, 0, 2 * whole_blocks(size) - present);
        for (size_t at = 0; at < size; at += BLOCK)
            for (size_t i = 0; i < BLOCK; i++)
                bytes[at + i] = (uint8_t)(((numbers[2 * (at + i)] + offset) & 15) |
                                          (numbers[2 * (at + i) + 1] + offset) << 4);
        memcpy((uint8_t *)target + done, bytes, size);
    }
}

static void decode_nibbles(const Encoded *encoded, int64_t first, size_t count, void *target) {
    uint8_t bytes[BATCH / 2 + BLOCK], numbers[2 * sizeof bytes], sign = (uint8_t)encoded->offset;
    FOR_EACH_BATCH (count) {
        size_t start = (size_t)first + done, pairs = (start % 2 + size + 1) / 2;
        read_batch(encoded, (int64_t)(start / 2), pairs, bytes);
        for (size_t at = 0; at < pairs; at += BLOCK)
            for (size_t i = 0; i < BLOCK; i++) {
                numbers[2 * (at + i)] = (uint8_t)(((bytes[at + i] & 15) ^ sign) - sign);
                numbers[2 * (at + i) + 1] = (uint8_t)((bytes[at + i] >> 4 ^ sign) - sign);
            }
        memcpy((uint8_t *)target + done, numbers + start % 2, size);
    }
}

bool encoded_is_same(const Encoded *a, const Encoded *b) {
    if (a == b || !a || !b)
        return a == b;
    return a->decode == b->decode && a->offset == b->offset && a->scales == b->scales &&
           a->run == b->run && a->lowest == b->lowest && a->highest == b->highest &&
           a->step == b->step && a->base == b->base && tensor_is_same_view(&a->source, &b->source);
}

// It shares its source's buffer, so whoever retains the one keeps the other.
static Tensor encoded_tensor(Context *context, Element element, int rank, const int64_t *sizes,
                             const Encoded *encoded) {
    Tensor tensor = tensor_outline(context, element, rank, sizes);
    tensor.encoded = COPY_ARRAY(context->arena, Encoded, encoded, 1);
    tensor.buffer = encoded->source.buffer;
    return tensor;
}

Tensor tensor_widened(Context *context, const Tensor *tensor) {
    if (tensor->element == ELEMENT_FLOAT32)
        return *tensor;
    Decode *decode = tensor->element == ELEMENT_BFLOAT16 ? decode_brain_floats : decode_floats;
    return encoded_tensor(context, ELEMENT_FLOAT32, tensor->rank, tensor->sizes,
                          &(Encoded){decode, *tensor});
}

Tensor tensor_from_levels(Context *context, const Tensor *levels, double step, double base) {
    return encoded_tensor(context, ELEMENT_FLOAT32, levels->rank, levels->sizes,
                          &(Encoded){decode_levels, *levels, .step = step, .base = base});
}

Tensor tensor_halved(Context *context, const Tensor *tensor) {
    return encoded_tensor(context, ELEMENT_FLOAT16, tensor->rank, tensor->sizes,
                          &(Encoded){decode_halves, *tensor});
}

Tensor tensor_rounded(Context *context, const Tensor *reals, Element element, const int bounds[2],
                      const float *scales, int64_t run) {
    return encoded_tensor(context, element, reals->rank, reals->sizes,
                          &(Encoded){decode_rounded, *reals, .scales = scales, run,
                                     (float)bounds[0], (float)bounds[1]});
}

Tensor tensor_to_nibbles(Context *context, const Tensor *tensor, int offset) {
    return encoded_tensor(context, ELEMENT_UINT8, 1, &(int64_t){(tensor_count(tensor) + 1) / 2},
                          &(Encoded){decode_packing, *tensor, offset});
}

Tensor tensor_from_nibbles(Context *context, Element element, int rank, const int64_t *sizes,
                           Bytes packed) {
    size_t count = (size_t)element_count_checked(context, rank, sizes);
    REQUIRE(context, packed.size == (count + 1) / 2, "%zu 4-bit numbers can't take %zu bytes",
            count, packed.size);
    Tensor bytes =
        tensor_borrow(context, ELEMENT_UINT8, 1, &(int64_t){(int64_t)packed.size}, packed);
    return encoded_tensor(context, element, rank, sizes,
                          &(Encoded){decode_nibbles, bytes, element == ELEMENT_INT4 ? 8 : 0});
}
