// Writing FlatBuffers. Make each object before the one that refers to it:
//
//     FlatFields tensor = {0};
//     flat_set_integer(&tensor, TENSOR_BUFFER, ELEMENT_UINT32, index, 0);
//     flat_set_object(&tensor, TENSOR_NAME, flat_make_string(builder, name));
//     FlatObject made = flat_make_table(builder, &tensor);
//
// Tables, strings and small vectors gather in memory. Weights only get a place behind them, and are
// streamed when the file is written. The same calls give the same bytes.
#pragma once

#include "base/tensor.h"

enum { FLAT_MAX_SLOTS = 32, FLAT_MAX_ALIGNMENT = 64 };
// Offsets reach no further. Larger files need flat_append.
#define FLAT_MAX_SIZE ((uint64_t)INT32_MAX)

typedef struct FlatBuilder FlatBuilder;

// A string, vector or table that was made. All zeroes is none.
typedef struct {
    int64_t position;
} FlatObject;
typedef VECTOR(FlatObject) FlatObjects;

// The fields of a table to be made. All zeroes has none.
typedef struct {
    struct {
        uint8_t kind, size;
        uint64_t bits;
    } slots[FLAT_MAX_SLOTS];
} FlatFields;

FlatBuilder *flat_builder_create(Arena *arena);

// `element` is the field's type in the schema. A value equal to the default is left out.
void flat_set_integer(FlatFields *fields, int slot, Element element, int64_t value,
                      int64_t otherwise);
void flat_set_real(FlatFields *fields, int slot, Element element, double value, double otherwise);
void flat_set_object(FlatFields *fields, int slot, FlatObject object);
// A uint64 field that will hold where appended data lies in the file.
void flat_set_file_offset(FlatFields *fields, int slot, FlatObject appended);

FlatObject flat_make_table(FlatBuilder *builder, const FlatFields *fields);
FlatObject flat_make_string(FlatBuilder *builder, const char *string);
// A vector of tables or of strings.
FlatObject flat_make_vector(FlatBuilder *builder, const FlatObject *objects, size_t count);
// A vector of `element`, from numbers that are `given` in memory.
FlatObject flat_make_numbers(FlatBuilder *builder, Element element, Element given,
                             const void *numbers, size_t count);

// A vector of the row-major bytes of `tensor`, whose data must last until the file is written.
// `alignment` is a power of two, up to FLAT_MAX_ALIGNMENT.
FlatObject flat_make_blob(FlatBuilder *builder, const Tensor *tensor, size_t alignment);
// The same bytes as no vector, but as bare data for flat_set_file_offset. It may lie at any
// distance. Make all blobs first: they must lie within FLAT_MAX_SIZE.
FlatObject flat_append(FlatBuilder *builder, const Tensor *tensor, size_t alignment);

// How large the file is with what has been made so far.
uint64_t flat_size(const FlatBuilder *builder);
// Writes the file, front to back, to an empty output. `identifier` is four letters.
void flat_write(FlatBuilder *builder, FlatObject root, const char *identifier, Output *output);
// The same as bytes in the arena, for a small one without appended data.
Bytes flat_finish(const FlatBuilder *builder, FlatObject root, const char *identifier);
