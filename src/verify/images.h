// Photographs as a model's input.
#pragma once

#include "passes/interface/image.h"

// Decodes an image, stretches it to the input's size, scales it as `image_scaling` says and repeats
// it along the batch. The result has a new buffer.
Tensor image_as_input(const Value *input, Bytes file, const Images *images);
