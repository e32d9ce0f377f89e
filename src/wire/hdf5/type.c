#include "wire/hdf5/type.h"

enum { INTEGER = 0, FLOAT = 1, STRING = 3, OPAQUE = 5, VARIABLE_LENGTH = 9 };
// The flags of a number. The padding is that of its unused bits.
enum { IS_BIG_ENDIAN = 1, PADS_WITH_ONES = 6, IS_SIGNED = 8, IS_VAX = 64 };
enum { NORMALIZATION = 48, IMPLIED_ONE = 32 };
// What the lowest four flags say of a string, and of a type of variable length.
enum { SPACE_PADDED = 2, IS_STRING = 1 };
enum { HAS_LIMITS = 1, NULL_SPACE = 2 };

static const char *const class_names[] = {"integers of an unusual size",
                                          "floats of an unusual form",
                                          "times",
                                          "strings",
                                          "bit fields",
                                          "opaque data",
                                          "compound data",
                                          "references",
                                          "an enumeration",
                                          "data of variable length",
                                          "arrays",
                                          "complex numbers"};

// Unused high bits are zero, so an unsigned number may have some.
static Element integer_element(Cursor *properties, uint64_t flags, uint64_t size) {
    uint64_t offset = cursor_take_number(properties, 2);
    uint64_t precision = cursor_take_number(properties, 2);
    if (offset || (precision != 8 * size && flags & (IS_SIGNED | PADS_WITH_ONES)))
        return ELEMENT_NONE;
    for (Element element = ELEMENT_FLOAT32; element < ELEMENT_COUNT; element++)
        if (element_kind(element) == (flags & IS_SIGNED ? KIND_SIGNED : KIND_UNSIGNED) &&
            (uint64_t)element_bits(element) == 8 * size)
            return element;
    return ELEMENT_NONE;
}

// The fields must be where IEEE 754 has them, though the mantissa may lack its lowest bits.
static Element float_element(Cursor *properties, uint64_t flags, uint64_t size) {
    static const struct {
        Element element;
        uint8_t exponent_size;
    } floats[] = {
        {ELEMENT_FLOAT16, 5}, {ELEMENT_BFLOAT16, 8}, {ELEMENT_FLOAT32, 8}, {ELEMENT_FLOAT64, 11}};
    cursor_take(properties, 4); // the offset and the precision, which the fields imply
    const uint8_t *fields = cursor_take(properties, 4).data;
    unsigned exponent = fields[0], exponent_size = fields[1], mantissa_end = fields[2] + fields[3];
    uint64_t sign = flags >> 8 & 255, bias = cursor_take_number(properties, 4);
    if (flags & IS_VAX || (flags & NORMALIZATION) != IMPLIED_ONE || sign != 8 * size - 1 ||
        exponent + exponent_size != sign || mantissa_end != exponent)
        return ELEMENT_NONE;
    for (size_t i = 0; i < COUNT_OF(floats); i++)
        if (size == element_size(floats[i].element) && exponent_size == floats[i].exponent_size &&
            bias == (1U << (exponent_size - 1)) - 1)
            return floats[i].element;
    return ELEMENT_NONE;
}

// The versions of this message differ only in classes that are not read.
Hdf5Type hdf5_parse_type(const Hdf5File *file, Bytes message) {
    Cursor cursor = hdf5_cursor(file, message);
    uint64_t class = cursor_take_number(&cursor, 1) & 15;
    uint64_t flags = cursor_take_number(&cursor, 3);
    Hdf5Type type = {.name = class < COUNT_OF(class_names) ? class_names[class] : "an unknown type",
                     .size = cursor_take_number(&cursor, 4)};
    hdf5_require(file, type.size);
    if (class == INTEGER || class == FLOAT) {
        type.element =
            (class == FLOAT ? float_element : integer_element)(&cursor, flags, type.size);
        type.kind = type.element ? HDF5_NUMBER : HDF5_OTHER;
        type.is_big_endian = flags & IS_BIG_ENDIAN && type.size > 1;
    } else if (class == STRING) {
        type.kind = HDF5_FIXED_STRING;
        type.is_padded_with_spaces = (flags & 15) == SPACE_PADDED;
    } else if (class == VARIABLE_LENGTH && (flags & 15) == IS_STRING) {
        type.kind = HDF5_VARIABLE_STRING;
    } else if (class == OPAQUE) {
        type.kind = HDF5_OPAQUE;
    }
    return type;
}

Hdf5Space hdf5_parse_space(const Hdf5File *file, Bytes message) {
    Cursor cursor = hdf5_cursor(file, message);
    unsigned version = hdf5_take_version(file, &cursor, "dataspace", 1, 2);
    Hdf5Space space = {(int)cursor_take_number(&cursor, 1)};
    uint64_t flags = cursor_take_number(&cursor, 1);
    bool is_null = cursor_take_number(&cursor, version == 1 ? 5 : 1) == NULL_SPACE && version == 2;
    hdf5_require(file, space.rank <= (is_null ? 0 : HDF5_MOST_AXES));
    space.count = !is_null;
    for (int axis = 0; axis < space.rank; axis++) {
        space.sizes[axis] = hdf5_take_length(file, &cursor);
        space.count = hdf5_product(space.count, space.sizes[axis]);
    }
    for (int axis = 0; axis < space.rank; axis++) {
        space.limits[axis] =
            flags & HAS_LIMITS ? hdf5_take_length(file, &cursor) : space.sizes[axis];
        hdf5_require(file, space.limits[axis] >= space.sizes[axis]);
    }
    return space;
}
