// Weights that are subclasses of Tensor, as torchao's are. Each is an archive of torch.save, whose
// pickle says where its plain tensors are. Nothing in it is run.
#pragma once

#include "build/builder.h"

// A constant; or for a subclass, a handle.
Value *pytorch_unpickle(Builder *builder, Bytes archive);
// The same for an attribute of such a handle.
Value *pytorch_inner_tensor(Builder *builder, const Value *subclass, const char *attribute);
