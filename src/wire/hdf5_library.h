// The part of libhdf5 that we use, loaded on first use.
//
// The declarations are ours, so that building needs no HDF5 and one program works with every
// release from 1.10 on. They cover only functions that all those releases spell alike.
#pragma once

#include "base/context.h"

// A negative one stands for a failure.
typedef int64_t Hdf5Id;

// Called for each link or attribute. A link's `info` begins with its kind, as an int.
typedef int (*Hdf5Visitor)(Hdf5Id owner, const char *name, const void *info, void *user);
typedef int (*Hdf5ErrorPrinter)(Hdf5Id stack, void *user);

// How the library gets at a file that is in memory.
typedef struct {
    void *(*allocate)(size_t size, int occasion, void *user);
    void *(*copy)(void *target, const void *source, size_t size, int occasion, void *user);
    void *(*reallocate)(void *image, size_t size, int occasion, void *user);
    int (*release)(void *image, int occasion, void *user);
    void *(*copy_user)(void *user);
    int (*release_user)(void *user);
    void *user;
} Hdf5ImageCallbacks;

enum { HDF5_DEFAULT = 0, HDF5_READ_ONLY = 0, HDF5_BY_NAME = 0, HDF5_ANY_ORDER = 2 };
enum { HDF5_HARD_LINK = 0, HDF5_GROUP = 2, HDF5_DATASET = 5 };
enum { HDF5_INTEGER = 0, HDF5_FLOAT = 1, HDF5_STRING = 3, HDF5_OPAQUE = 5 };
enum { HDF5_LITTLE_ENDIAN = 0, HDF5_UNSIGNED = 0, HDF5_CONTIGUOUS = 1, HDF5_VIRTUAL = 3 };

#define HDF5_FUNCTIONS(X)                                                                          \
    X(int, H5open, (void))                                                                         \
    X(int, H5get_libversion, (unsigned *, unsigned *, unsigned *))                                 \
    X(int, H5Eset_auto2, (Hdf5Id, Hdf5ErrorPrinter, void *))                                       \
    X(int, H5PLset_loading_state, (unsigned))                                                      \
    X(int, H5Iget_type, (Hdf5Id))                                                                  \
    X(int, H5Idec_ref, (Hdf5Id))                                                                   \
    X(Hdf5Id, H5Pcreate, (Hdf5Id))                                                                 \
    X(int, H5Pset_fapl_core, (Hdf5Id, size_t, unsigned))                                           \
    X(int, H5Pset_file_image_callbacks, (Hdf5Id, Hdf5ImageCallbacks *))                            \
    X(int, H5Pset_file_image, (Hdf5Id, const void *, size_t))                                      \
    X(int, H5Pget_layout, (Hdf5Id))                                                                \
    X(int, H5Pget_external_count, (Hdf5Id))                                                        \
    X(Hdf5Id, H5Fopen, (const char *, unsigned, Hdf5Id))                                           \
    X(Hdf5Id, H5Oopen, (Hdf5Id, const char *, Hdf5Id))                                             \
    X(int, H5Literate, (Hdf5Id, int, int, uint64_t *, Hdf5Visitor, void *))                        \
    X(int, H5Aiterate2, (Hdf5Id, int, int, uint64_t *, Hdf5Visitor, void *))                       \
    X(Hdf5Id, H5Aopen, (Hdf5Id, const char *, Hdf5Id))                                             \
    X(Hdf5Id, H5Aget_type, (Hdf5Id))                                                               \
    X(Hdf5Id, H5Aget_space, (Hdf5Id))                                                              \
    X(int, H5Aread, (Hdf5Id, Hdf5Id, void *))                                                      \
    X(Hdf5Id, H5Dget_type, (Hdf5Id))                                                               \
    X(Hdf5Id, H5Dget_space, (Hdf5Id))                                                              \
    X(Hdf5Id, H5Dget_create_plist, (Hdf5Id))                                                       \
    X(uint64_t, H5Dget_offset, (Hdf5Id))                                                           \
    X(uint64_t, H5Dget_storage_size, (Hdf5Id))                                                     \
    X(int, H5Dread, (Hdf5Id, Hdf5Id, Hdf5Id, Hdf5Id, Hdf5Id, void *))                              \
    X(int, H5Sget_simple_extent_ndims, (Hdf5Id))                                                   \
    X(int, H5Sget_simple_extent_dims, (Hdf5Id, uint64_t *, uint64_t *))                            \
    X(int64_t, H5Sget_simple_extent_npoints, (Hdf5Id))                                             \
    X(Hdf5Id, H5Tcopy, (Hdf5Id))                                                                   \
    X(int, H5Tget_class, (Hdf5Id))                                                                 \
    X(size_t, H5Tget_size, (Hdf5Id))                                                               \
    X(size_t, H5Tget_ebias, (Hdf5Id))                                                              \
    X(int, H5Tget_sign, (Hdf5Id))                                                                  \
    X(int, H5Tget_order, (Hdf5Id))                                                                 \
    X(int, H5Tset_order, (Hdf5Id, int))                                                            \
    X(int, H5Tis_variable_str, (Hdf5Id))

typedef struct {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define X(Result, name, parameters) Result(*name) parameters;
    HDF5_FUNCTIONS(X)
#undef X
    const Hdf5Id *file_access_class;
} Hdf5Library;

// Fails with advice if the library is not installed. Calls nothing in it.
Hdf5Library hdf5_library_load(Context *context);
// Makes it silent and turns its plugins off, for the whole process.
void hdf5_library_start(Context *context, const Hdf5Library *library);
