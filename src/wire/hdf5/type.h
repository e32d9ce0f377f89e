// The two messages that describe an array, be it a dataset or an attribute: the type of its
// elements, and its shape.
#pragma once

#include "base/element.h"
#include "wire/hdf5/file.h"

enum { HDF5_MOST_AXES = 32 };

typedef enum {
    HDF5_OTHER,
    HDF5_NUMBER,
    HDF5_OPAQUE,
    HDF5_FIXED_STRING,
    HDF5_VARIABLE_STRING
} Hdf5Kind;

typedef struct {
    Hdf5Kind kind;
    const char *name; // of its class, for messages
    uint64_t size;
    Element element; // of a number
    bool is_big_endian;
    bool is_padded_with_spaces; // of a fixed string
} Hdf5Type;

typedef struct {
    int rank;
    uint64_t sizes[HDF5_MOST_AXES];
    uint64_t limits[HDF5_MOST_AXES]; // how far each axis may grow
    uint64_t count;                  // of elements. At rank 0 it is 1, or 0 if there is no value
} Hdf5Space;

Hdf5Type hdf5_parse_type(const Hdf5File *file, Bytes message);
Hdf5Space hdf5_parse_space(const Hdf5File *file, Bytes message);
