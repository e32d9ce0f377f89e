// A folder's tensors, from one safetensors file or from several.
#pragma once

#include "base/map.h"
#include "base/tensor.h"

typedef struct {
    Context *context;
    NamedTensors tensors;
    Map by_name, taken;
} Checkpoint;

// The usual name that the weights or their index have, or NULL. `config` is config.json's path.
const char *checkpoint_name_beside(Context *context, const char *config);
// `weights` is --weights or NULL.
Checkpoint checkpoint_open(Context *context, const char *config, const char *weights);
// NULL if there is none. The names that norms had in the first releases are found too.
const NamedTensor *checkpoint_find(const Checkpoint *checkpoint, const char *name);
// As float32, still in the file. Fails unless it has these sizes, of which a 0 stands for any.
Tensor checkpoint_take(Checkpoint *checkpoint, const char *name, int rank, const int64_t *sizes);
// Fails if a tensor whose name has that start has not been taken, and is no mere buffer.
void checkpoint_finish(const Checkpoint *checkpoint, const char *start);
