// HDF5's heaps, which hold objects of any size. The local heap has the names in an old group, the
// global heap strings of variable length, and a fractal heap links, attributes or shared messages.
#pragma once

#include "wire/hdf5/file.h"

// All of its contents, in which an object is known by its offset.
Bytes hdf5_local_heap(const Hdf5File *file, uint64_t address);

// Object number `index` in the collection at `address`.
Bytes hdf5_global_object(Hdf5File *file, uint64_t address, uint64_t index);

typedef struct Hdf5Heap Hdf5Heap;

const Hdf5Heap *hdf5_fractal_heap(Hdf5File *file, uint64_t address);
// The object that an `identifier` stands for. It may lie in the scratch arena. Fails for a NULL
// heap.
Bytes hdf5_heap_object(Hdf5File *file, const Hdf5Heap *heap, Bytes identifier);
