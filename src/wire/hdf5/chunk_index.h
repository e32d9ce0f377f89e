// A chunked dataset is cut into boxes of one shape, and has one of six kinds of index to find them.
#pragma once

#include "wire/hdf5/type.h"

// The values are those of the layout message.
typedef enum {
    HDF5_INDEX_OLD_TREE,
    HDF5_INDEX_SINGLE,
    HDF5_INDEX_IMPLICIT,
    HDF5_INDEX_FIXED_ARRAY,
    HDF5_INDEX_EXTENSIBLE_ARRAY,
    HDF5_INDEX_TREE,
    HDF5_INDEX_COUNT
} Hdf5Index;

typedef struct {
    uint64_t number; // in row-major order, among the chunks that the dataset reaches into
    uint64_t address, packed_size;
    uint32_t skipped_filters;
} Hdf5Chunk;

typedef VECTOR(Hdf5Chunk) Hdf5Chunks;

typedef struct {
    const Hdf5Space *space;         // which is not empty
    uint64_t sizes[HDF5_MOST_AXES]; // of a chunk; none is 0
    uint64_t chunk_size;            // in bytes
    bool is_filtered;
    Hdf5Index index;
    Hdf5Chunk start; // has the address of the index, or all about the single chunk
} Hdf5Chunking;

// How many chunks the dataset reaches into along an axis.
uint64_t hdf5_chunks_along(const Hdf5Chunking *chunking, int axis);
// Those that were written, by rising number.
Hdf5Chunks hdf5_list_chunks(Hdf5File *file, const Hdf5Chunking *chunking);
