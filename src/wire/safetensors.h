// The safetensors format. It has no 4-bit integers, so they are written as 8-bit ones.
#pragma once

#include "base/tensor.h"

typedef struct {
    const char *key, *value;
} SafetensorsNote;

typedef struct {
    NamedTensors tensors; // in the order of the header
    VECTOR(SafetensorsNote) metadata;
} Safetensors;

bool safetensors_detect(Bytes file);
// The tensors borrow from `file`.
Safetensors safetensors_read(Context *context, Bytes file);
void safetensors_write(Output *output, const Safetensors *contents);
