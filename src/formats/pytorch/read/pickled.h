// Tensors in the pickles that PyTorch writes. A pickle says where the numbers are, and nothing in
// it is run.
#pragma once

#include "build/builder.h"
#include "wire/pickle.h"
#include "wire/zip.h"

// How a tensor lies in memory.
typedef struct {
    int rank;
    int64_t sizes[MAX_RANK], strides[MAX_RANK];
} Placement;
// The tensor that lies so in `storage`, from its element `first` on. If `is_complex`, it gets a
// last axis for the two parts. `name` is for failures.
Tensor pytorch_view_storage(Context *context, Element element, bool is_complex, Placement placement,
                            int64_t first, Bytes storage, const char *name);

// The entries of an archive that hold the numbers of one pickle.
typedef struct {
    const Zip *zip;
    const char *folder; // ends with a slash
    Map contents;       // by key, so that tied weights share their bytes
} Storages;

typedef struct {
    const char *key; // of its storage
    Element element;
    bool is_complex;
    Placement placement;
    int64_t first;
    const Pickle *quantizer; // NULL for plain numbers
} PickledTensor;

// False for an object that is no tensor.
bool pytorch_describe_pickled(Context *context, const Pickle *object, PickledTensor *tensor);
// A constant. That of a complex tensor holds pairs.
Value *pytorch_build_pickled(Builder *builder, Storages *storages, const PickledTensor *tensor);

// An object in an archive of torch.save.
typedef struct {
    Storages *storages;
    const Pickle *object;
} Saved;

Saved pytorch_open_saved(Context *context, Bytes archive);
// A constant; or for a subclass of Tensor, as torchao's weights are, a handle.
Value *pytorch_build_saved(Builder *builder, Saved saved);
// The same for an attribute of such a handle.
Value *pytorch_inner_tensor(Builder *builder, const Value *subclass, const char *attribute);
