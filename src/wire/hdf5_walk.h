// The walk over an HDF5 file with libhdf5, which runs in a process of its own, and the list of
// records that it sends back.
#pragma once

#include "base/tensor.h"
#include "base/text.h"
#include "wire/hdf5_library.h"

enum { HDF5_MOST_DEPTH = 100 };

// A record is its kind, a name and its contents; the name and the contents each follow their size.
// Kinds and sizes are uint64_t. All but RECORD_OPEN and RECORD_CLOSE describe the object that is
// open.
typedef enum {
    RECORD_OPEN,      // a member of the object that is open
    RECORD_CLOSE,     // back to its group
    RECORD_ATTRIBUTE, // strings, each with its terminator
    RECORD_PROBLEM,   // the name says why it has no tensor
    RECORD_DATASET,   // an Hdf5Dataset, and the numbers unless they are in the image
} Hdf5Record;

typedef struct {
    int64_t element, rank, sizes[MAX_RANK];
    uint64_t size;
    uint64_t offset; // in the image, or 0
} Hdf5Dataset;

typedef struct {
    Context *context;
    Hdf5Library library;
    Bytes image;
    const char *const *unwanted;
} Hdf5Request;

// The work of an Isolation, for an Hdf5Request.
void hdf5_walk(void *request, Text *records);
