#include "wire/hdf5/bit_filters.h"

#include <math.h>
#include <string.h>

// A stream whose bytes give their highest bit first. Past its end it gives zeroes.
typedef struct {
    Bytes bytes;
    uint64_t taken;
} Bits;

enum { WINDOW = 56 };

static bool is_overrun(const Bits *bits) {
    return bits->taken > 8 * (uint64_t)bits->bytes.size;
}

// What comes next, from the highest bit down. More than WINDOW bits of it are valid.
static inline uint64_t peek(const Bits *bits) {
    uint64_t word = 0, at = bits->taken / 8;
    if (at + sizeof word <= bits->bytes.size)
        memcpy(&word, bits->bytes.data + at, sizeof word);
    else if (at < bits->bytes.size)
        memcpy(&word, bits->bytes.data + at, bits->bytes.size - (size_t)at);
    return __builtin_bswap64(word) << bits->taken % 8;
}

// At most WINDOW bits.
static inline uint64_t take_bits(Bits *bits, unsigned count) {
    uint64_t number = peek(bits) >> 1 >> (63 - count);
    bits->taken += count;
    return number;
}

// At most 64 bits.
static inline uint64_t take_many_bits(Bits *bits, unsigned count) {
    if (count <= WINDOW)
        return take_bits(bits, count);
    uint64_t high = take_bits(bits, count - 32);
    return high << 32 | take_bits(bits, 32);
}

// The number of zeroes before the next one.
static inline uint64_t take_unary(Bits *bits) {
    uint64_t start = bits->taken, word;
    while (!(word = peek(bits)) && !is_overrun(bits))
        bits->taken += WINDOW;
    bits->taken += (unsigned)__builtin_clzll(word | 1) + 1;
    return bits->taken - start - 1;
}

static inline void store(uint8_t *target, uint64_t number, size_t size, bool is_big_endian) {
    if (is_big_endian)
        number = __builtin_bswap64(number) >> (64 - 8 * size);
    for (size_t i = 0; i < size; i++)
        target[i] = (uint8_t)(number >> 8 * i);
}

static bool numbers_fit(const Hdf5Step *step, size_t count, size_t size) {
    return size >= 1 && size <= sizeof(uint64_t) && count <= step->capacity / size;
}

// Only the bits of each number that its type uses are stored.
Bytes hdf5_undo_n_bit(const Hdf5Step *step) {
    enum { USES_ALL_BITS = 1, COUNT, CLASS, SIZE, IS_BIG_ENDIAN, PRECISION, OFFSET };
    if (hdf5_setting(step, USES_ALL_BITS))
        return step->source;
    size_t count = hdf5_setting(step, COUNT), size = hdf5_setting(step, SIZE);
    unsigned precision = hdf5_setting(step, PRECISION), offset = hdf5_setting(step, OFFSET);
    bool is_big_endian = hdf5_setting(step, IS_BIG_ENDIAN);
    if (!numbers_fit(step, count, size) || !precision || (uint64_t)precision + offset > 8 * size)
        return (Bytes){0};
    Bits bits = {step->source};
    for (size_t i = 0; i < count; i++)
        store(step->target + i * size, take_many_bits(&bits, precision) << offset, size,
              is_big_endian);
    return is_overrun(&bits) ? (Bytes){0} : (Bytes){step->target, count * size};
}

// The bits of the float `steps / scale + least`, computed in the precision that it has.
static uint64_t scaled_float(uint64_t steps, double scale, uint64_t least, size_t size) {
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } number = {least};
    if (size == sizeof(float))
        number.narrow += (float)steps / (float)scale;
    else
        number.wide += (double)steps / scale;
    return number.bits;
}

// Each number is stored as its distance from the least, in as few bits as the largest needs. For a
// float the distance counts steps of a power of ten. All ones stand for the fill value.
Bytes hdf5_undo_scale_offset(const Hdf5Step *step) {
    enum { FACTOR = 1, COUNT, IS_FLOAT, SIZE, IS_SIGNED, IS_BIG_ENDIAN, HAS_FILL, FILL };
    enum { LEAST_AT = 5, HEADER_SIZE = 21 };
    size_t count = hdf5_setting(step, COUNT), size = hdf5_setting(step, SIZE);
    bool is_float = hdf5_setting(step, IS_FLOAT), has_fill = hdf5_setting(step, HAS_FILL);
    bool is_big_endian = hdf5_setting(step, IS_BIG_ENDIAN);
    int32_t factor = (int32_t)hdf5_setting(step, FACTOR);
    if (!is_float && (size_t)factor == 8 * size)
        return step->source;
    if (!numbers_fit(step, count, size) || step->source.size < HEADER_SIZE)
        return (Bytes){0};
    unsigned width = (unsigned)little_endian_at(step->source.data, 4);
    uint64_t least = little_endian_at(step->source.data + LEAST_AT, 8);
    uint64_t fill = hdf5_setting(step, FILL) | (uint64_t)hdf5_setting(step, FILL + 1) << 32;
    double scale = size == sizeof(float) ? (double)powf(10, (float)factor) : pow(10, factor);
    Bits bits = {{step->source.data + HEADER_SIZE, step->source.size - HEADER_SIZE}};
    if (width > 8 * size || (uint64_t)count * width > 8 * (uint64_t)bits.bytes.size)
        return (Bytes){0};
    for (size_t i = 0; i < count; i++) {
        uint64_t number = take_many_bits(&bits, width);
        if (width == 8 * size) // nothing could be saved, so the numbers are there as they were
            number = little_endian_at(bits.bytes.data + i * size, size);
        else if (has_fill && number == (UINT64_C(1) << width) - 1)
            number = fill;
        else
            number = is_float ? scaled_float(number, scale, least, size) : number + least;
        store(step->target + i * size, number, size, is_big_endian);
    }
    return (Bytes){step->target, count * size};
}

// szip is the Rice coding of the standard CCSDS 121.0. Samples come in lines, and a line in blocks,
// each of which picks its own code. With prediction, a line begins with a plain sample, and the
// others tell their difference from the one before.

enum { LONGEST_BLOCK = 64, LONGEST_LINE = 4096, BLOCKS_IN_SEGMENT = 64 };

typedef struct {
    Bits bits;
    unsigned sample_bits, code_bits;
    size_t block_size, blocks_in_line;
    bool predicts;
} Rice;

// One unary number stands for two small samples, by its place in the triangle of their sums.
static void take_pairs(Rice *rice, uint32_t *block, size_t first) {
    for (size_t i = 0; i < rice->block_size; i += 2) {
        uint64_t second = take_unary(&rice->bits), sum = 0;
        while (second > sum)
            second -= ++sum;
        if (i >= first)
            block[i] = (uint32_t)(sum - second);
        block[i + 1] = (uint32_t)second;
    }
}

// The number of blocks in a run of zeroes that begins at block `index` of its line.
static uint64_t take_run(Rice *rice, size_t index) {
    enum { REST_OF_SEGMENT = 5 };
    uint64_t count = take_unary(&rice->bits) + 1;
    if (count == REST_OF_SEGMENT)
        return MINIMUM(rice->blocks_in_line - index, BLOCKS_IN_SEGMENT - index % BLOCKS_IN_SEGMENT);
    return count - (count > REST_OF_SEGMENT);
}

// Decodes block `index` of a line that starts as zeroes. Returns how many blocks that stood for.
static uint64_t take_block(Rice *rice, uint32_t *line, size_t index) {
    Bits *bits = &rice->bits;
    uint32_t *block = line + index * rice->block_size;
    unsigned code = (unsigned)take_bits(bits, rice->code_bits);
    bool has_pairs = !code && take_bits(bits, 1), is_plain = code == (1U << rice->code_bits) - 1;
    size_t first = rice->predicts && !index;
    if (first)
        block[0] = (uint32_t)take_bits(bits, rice->sample_bits);
    if (has_pairs) {
        take_pairs(rice, block, first);
        return 1;
    }
    if (!code)
        return take_run(rice, index);
    // The high parts of all samples come first, in unary, and then their low bits.
    unsigned low_bits = is_plain ? rice->sample_bits : code - 1;
    for (size_t i = first; !is_plain && i < rice->block_size; i++)
        block[i] = (uint32_t)(take_unary(bits) << low_bits);
    for (size_t i = first; low_bits && i < rice->block_size; i++)
        block[i] |= (uint32_t)take_bits(bits, low_bits);
    return 1;
}

// Differences are numbered 0, -1, 1, -2, 2... as far as both signs are possible.
static uint32_t add_difference(uint32_t previous, uint32_t code, uint32_t most) {
    uint32_t distance = code / 2 + code % 2;
    if (distance <= MINIMUM(previous, most - previous))
        return code % 2 ? previous - distance : previous + distance;
    return previous <= most / 2 ? code : most - code;
}

static bool take_line(Rice *rice, uint32_t *line, size_t count) {
    memset(line, 0, count * sizeof *line);
    for (uint64_t index = 0; index * rice->block_size < count;)
        index += take_block(rice, line, (size_t)index);
    for (size_t i = 1; rice->predicts && i < count; i++)
        line[i] = add_difference(line[i - 1], line[i], UINT32_MAX >> (32 - rice->sample_bits));
    return !is_overrun(&rice->bits);
}

Bytes hdf5_undo_szip(const Hdf5Step *step) {
    enum { OPTIONS, BLOCK_SIZE, PIXEL_BITS, LINE_SIZE };
    enum { IS_BIG_ENDIAN = 16, PREDICTS = 32 };
    unsigned options = hdf5_setting(step, OPTIONS), pixel_bits = hdf5_setting(step, PIXEL_BITS);
    size_t block_size = hdf5_setting(step, BLOCK_SIZE), line_size = hdf5_setting(step, LINE_SIZE);
    // Wide pixels are coded as bytes: all their first bytes, then all their second, and so on.
    size_t planes = pixel_bits == 32 || pixel_bits == 64 ? pixel_bits / 8 : 1;
    unsigned sample_bits = planes > 1 ? 8 : pixel_bits;
    if (step->source.size < 4 || !sample_bits || sample_bits > 32 || !block_size ||
        block_size % 2 || block_size > LONGEST_BLOCK || !line_size || line_size > LONGEST_LINE)
        return (Bytes){0};
    size_t sample_size = sample_bits > 16 ? 4 : sample_bits > 8 ? 2 : 1;
    size_t size = (size_t)little_endian_at(step->source.data, 4), stride = planes * sample_size;
    if (size > step->capacity || size % stride)
        return (Bytes){0};

    Rice rice = {{{step->source.data + 4, step->source.size - 4}},
                 sample_bits,
                 3 + hdf5_log2(sample_size),
                 block_size,
                 (size_t)hdf5_divide_up(line_size, block_size),
                 options & PREDICTS};
    uint32_t line[LONGEST_LINE + LONGEST_BLOCK] = {0};
    for (size_t left = size / sample_size, at = 0; left;) {
        size_t count = MINIMUM(left, line_size);
        if (!take_line(&rice, line, count))
            return (Bytes){0};
        for (size_t i = 0; i < count; i++) {
            store(step->target + at, line[i], sample_size, options & IS_BIG_ENDIAN);
            at = at + stride < size ? at + stride : at + stride - size + 1;
        }
        left -= count;
    }
    return (Bytes){step->target, size};
}
