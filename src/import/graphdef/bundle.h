// Checkpoints: an index file, which is a sorted table of names, and shards that hold the numbers.
#pragma once

#include "import/tensorflow/messages.h"

typedef struct Bundle Bundle;

// Reads PREFIX.index. Shards are opened when they are first needed.
Bundle *tensorflow_bundle_open(Context *context, const char *prefix);
bool tensorflow_bundle_has(const Bundle *bundle, const char *key);
// A view of the tensor, whose checksum has been checked. One that was saved in pieces is joined.
Tensor tensorflow_bundle_tensor(Bundle *bundle, const char *key);
