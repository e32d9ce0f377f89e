#include "base/element.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    ElementKind kind;
    int bits;
    size_t size;
} elements[ELEMENT_COUNT] = {{"none", KIND_NONE, 0, 0},
#define X(constant, name, kind, bits, Storage) {name, kind, bits, sizeof(Storage)},
                             ELEMENTS(X)
#undef X
};

const char *element_name(Element element) {
    return elements[element].name;
}

Element element_named(const char *name) {
    for (int element = 1; element < ELEMENT_COUNT; element++)
        if (strcmp(elements[element].name, name) == 0)
            return (Element)element;
    return ELEMENT_NONE;
}

ElementKind element_kind(Element element) {
    return elements[element].kind;
}

size_t element_size(Element element) {
    return elements[element].size;
}

int element_bits(Element element) {
    return elements[element].bits;
}

bool element_is_float(Element element) {
    return element_kind(element) == KIND_FLOAT;
}

bool element_is_integer(Element element) {
    return element_kind(element) == KIND_SIGNED || element_kind(element) == KIND_UNSIGNED;
}

int64_t element_highest(Element element) {
    int bits = element_bits(element) - (element_kind(element) == KIND_SIGNED);
    return bits >= 63 ? INT64_MAX : (INT64_C(1) << bits) - 1;
}

int64_t element_lowest(Element element) {
    return element_kind(element) == KIND_SIGNED ? -element_highest(element) - 1 : 0;
}

bool element_holds(Element wide, Element narrow) {
    if (wide == narrow || narrow == ELEMENT_BOOL)
        return true;
    if (element_is_float(narrow) && !element_is_float(wide))
        return false;
    if (element_is_float(wide)) // a float's significand is at least half of its bits
        return element_bits(wide) >= 2 * element_bits(narrow);
    return narrow != ELEMENT_UINT64 && element_lowest(wide) <= element_lowest(narrow) &&
           element_highest(wide) >= element_highest(narrow);
}

static float float_of_bits(uint32_t bits) {
    float real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

static uint32_t bits_of_float(float real) {
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

float float_from_half(uint16_t half) {
    uint32_t sign = (half & 0x8000U) << 16, rest = half & 0x7FFFU;
    if (rest >= 0x7C00)
        return float_of_bits(sign | 0x7F800000U | rest << 13);
    if (rest < 0x400)
        return float_of_bits(sign | bits_of_float((float)rest * 0x1p-24F));
    return float_of_bits(sign | ((rest << 13) + ((127U - 15U) << 23)));
}

// Drops the lowest `count` bits, rounding to nearest even.
static uint32_t round_off(uint32_t bits, int count) {
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

uint16_t half_from_float(float real) {
    uint32_t sign = bits_of_float(real) >> 16 & 0x8000U;
    float magnitude = fabsf(real);
    if (!(magnitude < 65520.0F))
        return (uint16_t)(sign | (isnan(real) ? 0x7E00U : 0x7C00U));
    if (magnitude < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)lrintf(magnitude * 0x1p24F));
    return (uint16_t)(sign | round_off(bits_of_float(magnitude) - ((127U - 15U) << 23), 13));
}

static uint16_t brain_float_from_float(float real) {
    return isnan(real) ? 0x7FC0 : (uint16_t)round_off(bits_of_float(real), 16);
}

static int64_t integer_from_real(double real) {
    if (real >= 0x1p63)
        return INT64_MAX;
    return real > -0x1p63 ? (int64_t)real : isnan(real) ? 0 : INT64_MIN;
}

// Every conversion passes through a batch of doubles, for floats, or of int64, for the others.
enum { BATCH = 256 };
typedef union {
    double reals[BATCH];
    int64_t integers[BATCH];
} Batch;

#define LOAD(constant, Storage, field, expression)                                                 \
    case ELEMENT_##constant:                                                                       \
        for (size_t i = 0; i < count; i++) {                                                       \
            Storage x;                                                                             \
            memcpy(&x, source + i * sizeof x, sizeof x);                                           \
            batch->field[i] = (expression);                                                        \
        }                                                                                          \
        break

static void load(Batch *batch, Element from, const uint8_t *source, size_t count) {
    switch (from) {
        LOAD(FLOAT32, float, reals, x);
        LOAD(FLOAT16, uint16_t, reals, float_from_half(x));
        LOAD(BFLOAT16, uint16_t, reals, float_of_bits((uint32_t)x << 16));
        LOAD(FLOAT64, double, reals, x);
    case ELEMENT_INT4:
        LOAD(INT8, int8_t, integers, (int64_t)x);
        LOAD(INT16, int16_t, integers, x);
        LOAD(INT32, int32_t, integers, x);
    case ELEMENT_UINT64:
        LOAD(INT64, int64_t, integers, x);
    case ELEMENT_UINT4:
        LOAD(UINT8, uint8_t, integers, x);
        LOAD(UINT16, uint16_t, integers, x);
        LOAD(UINT32, uint32_t, integers, x);
    default:
        LOAD(BOOL, uint8_t, integers, x != 0);
    }
}

#define STORE(constant, Storage, expression)                                                       \
    case ELEMENT_##constant:                                                                       \
        for (size_t i = 0; i < count; i++) {                                                       \
            Storage x = (Storage)(expression);                                                     \
            memcpy(target + i * sizeof x, &x, sizeof x);                                           \
        }                                                                                          \
        break

static void store(const Batch *batch, Element to, uint8_t *target, size_t count) {
    switch (to) {
        STORE(FLOAT32, float, batch->reals[i]);
        STORE(FLOAT16, uint16_t, half_from_float((float)batch->reals[i]));
        STORE(BFLOAT16, uint16_t, brain_float_from_float((float)batch->reals[i]));
        STORE(FLOAT64, double, batch->reals[i]);
        STORE(INT4, int8_t, ((batch->integers[i] & 15) ^ 8) - 8);
        STORE(UINT4, uint8_t, batch->integers[i] & 15);
    case ELEMENT_INT8:
        STORE(UINT8, uint8_t, batch->integers[i]);
    case ELEMENT_INT16:
        STORE(UINT16, uint16_t, batch->integers[i]);
    case ELEMENT_INT32:
        STORE(UINT32, uint32_t, batch->integers[i]);
    case ELEMENT_INT64:
        STORE(UINT64, uint64_t, batch->integers[i]);
    default:
        STORE(BOOL, uint8_t, batch->integers[i] != 0);
    }
}

static void change_kind(Batch *batch, Element to, Element from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (to == ELEMENT_BOOL)
            batch->integers[i] = batch->reals[i] != 0;
        else if (element_is_float(from))
            batch->integers[i] = integer_from_real(batch->reals[i]);
        else if (from == ELEMENT_UINT64)
            batch->reals[i] = (double)(uint64_t)batch->integers[i];
        else
            batch->reals[i] = (double)batch->integers[i];
    }
}

void element_convert(Element to, void *target, Element from, const void *source, size_t count) {
    Batch batch;
    for (size_t done = 0; done < count; done += BATCH) {
        size_t size = MINIMUM(count - done, BATCH);
        load(&batch, from, (const uint8_t *)source + done * element_size(from), size);
        if (element_is_float(to) != element_is_float(from))
            change_kind(&batch, to, from, size);
        store(&batch, to, (uint8_t *)target + done * element_size(to), size);
    }
}
