// The numbers of a dataset.
#pragma once

#include "base/tensor.h"
#include "wire/hdf5/header.h"

// Sets `tensor`, or returns why the object has none. Opaque elements of two bytes are taken for
// `opaque`, unless that is ELEMENT_NONE.
const char *hdf5_read_dataset(Hdf5File *file, Hdf5Header header, Element opaque, Tensor *tensor);
