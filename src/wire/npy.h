// NumPy's .npy and .npz files. Pickled objects are refused.
//
// NumPy lacks some elements: bfloat16 is written as float32, and 4-bit numbers as 8-bit ones.
#pragma once

#include "base/tensor.h"

bool npy_detect(Bytes file);
// Borrows from `file` where it can. An array in Fortran order becomes a strided view.
Tensor npy_read(Context *context, Bytes file);
void npy_write(Output *output, const Tensor *tensor);

// Both keep the order of the arrays.
NamedTensors npz_read(Context *context, Bytes file);
void npz_write(Output *output, const NamedTensors *tensors);
