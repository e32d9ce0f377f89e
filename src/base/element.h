// The types of a tensor's elements, and conversion between them.
#pragma once

#include "base/common.h"

typedef enum { KIND_NONE, KIND_FLOAT, KIND_SIGNED, KIND_UNSIGNED, KIND_BOOL } ElementKind;

// Constant, name, kind, bits, and the C type that holds one. A 4-bit number takes a whole byte
// once it is decoded (base/encoding.h).
#define ELEMENTS(X)                                                                                \
    X(FLOAT32, "float32", KIND_FLOAT, 32, float)                                                   \
    X(FLOAT16, "float16", KIND_FLOAT, 16, uint16_t)                                                \
    X(BFLOAT16, "bfloat16", KIND_FLOAT, 16, uint16_t)                                              \
    X(FLOAT64, "float64", KIND_FLOAT, 64, double)                                                  \
    X(INT4, "int4", KIND_SIGNED, 4, int8_t)                                                        \
    X(INT8, "int8", KIND_SIGNED, 8, int8_t)                                                        \
    X(INT16, "int16", KIND_SIGNED, 16, int16_t)                                                    \
    X(INT32, "int32", KIND_SIGNED, 32, int32_t)                                                    \
    X(INT64, "int64", KIND_SIGNED, 64, int64_t)                                                    \
    X(UINT4, "uint4", KIND_UNSIGNED, 4, uint8_t)                                                   \
    X(UINT8, "uint8", KIND_UNSIGNED, 8, uint8_t)                                                   \
    X(UINT16, "uint16", KIND_UNSIGNED, 16, uint16_t)                                               \
    X(UINT32, "uint32", KIND_UNSIGNED, 32, uint32_t)                                               \
    X(UINT64, "uint64", KIND_UNSIGNED, 64, uint64_t)                                               \
    X(BOOL, "bool", KIND_BOOL, 1, uint8_t)

typedef enum {
    ELEMENT_NONE,
#define X(constant, ...) ELEMENT_##constant,
    ELEMENTS(X)
#undef X
        ELEMENT_COUNT
} Element;

// A set of elements.
#define ELEMENT_BIT(element) (1U << (element))

const char *element_name(Element element);
// ELEMENT_NONE for an unknown name.
Element element_named(const char *name);
ElementKind element_kind(Element element);
size_t element_size(Element element);
int element_bits(Element element);
bool element_is_float(Element element);
bool element_is_integer(Element element);
// The range of an integer or bool element; uint64's is cut at INT64_MAX.
int64_t element_lowest(Element element);
int64_t element_highest(Element element);
// Whether every `narrow` value is also a `wide` value.
bool element_holds(Element wide, Element narrow);

// Converts `count` adjacent elements, which may be unaligned. Floats round to nearest even, become
// integers by dropping the fraction, and saturate at 64 bits; integers wrap; nonzero is true.
void element_convert(Element to, void *target, Element from, const void *source, size_t count);

float float_from_half(uint16_t half);
uint16_t half_from_float(float real);
