// An HDF5 file as a plain tree.
#pragma once

#include "base/map.h"
#include "base/tensor.h"
#include "base/text.h"

// A group or a dataset.
typedef struct Hdf5Object {
    const char *path;     // from the root, without a leading slash
    Map members;          // Hdf5Object, by name
    Strings member_names; // in the order of creation if the file tracks that, and otherwise sorted
    Map attributes;       // Strings, by name. Attributes of other types are left out
    Tensor tensor;        // of a dataset. It borrows the image unless it is chunked or big-endian
    const char *problem;  // why the object has no tensor, as in "it is a group"; or NULL
} Hdf5Object;

// The signature is at the start, or after a user block. So a container that holds an HDF5 file at
// just such an offset passes too.
bool hdf5_has_signature(Bytes image);
// The root. Its members in `unwanted`, a list that ends with NULL, are not read. No other file is
// ever opened: links and storage that lead outside `image` become problems.
const Hdf5Object *hdf5_read(Context *context, Bytes image, const char *const *unwanted);

// The object at a `path` below `group`, or NULL. Accepts a NULL group.
const Hdf5Object *hdf5_find(const Hdf5Object *group, const char *path);
// NULL if there is no such attribute. Accepts a NULL object.
const Strings *hdf5_strings(const Hdf5Object *object, const char *attribute);
const char *hdf5_string(const Hdf5Object *object, const char *attribute);
