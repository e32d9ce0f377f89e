// HDF5's two generations of B-tree. Nothing is ever looked up, so a tree is read as a list.
#pragma once

#include "wire/hdf5/file.h"

// What a tree of version 1 lists.
typedef enum { HDF5_TREE_OF_SYMBOLS, HDF5_TREE_OF_CHUNKS } Hdf5OldTree;

// What a tree of version 2 lists.
typedef enum {
    HDF5_HUGE_OBJECTS = 1,
    HDF5_FILTERED_HUGE_OBJECTS = 2,
    HDF5_LINK_NAMES = 5,
    HDF5_ATTRIBUTE_NAMES = 8,
    HDF5_CHUNKS = 10,
    HDF5_FILTERED_CHUNKS = 11,
} Hdf5Tree;

// Each record is a key of `key_size` bytes, and then the address of what the key stands for.
Hdf5Records hdf5_old_tree_records(Hdf5File *file, uint64_t address, Hdf5OldTree kind,
                                  size_t key_size);
Hdf5Records hdf5_tree_records(Hdf5File *file, uint64_t address, Hdf5Tree kind);
