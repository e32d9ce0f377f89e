// Photographs as a model's input.
#pragma once

#include "ir/graph.h"

enum { MOST_IMAGE_CHANNELS = 4 };

// A pixel p, from 0 to 255, becomes (p - mean) / deviation. Both are in the model's channel order.
typedef struct {
    double mean[MOST_IMAGE_CHANNELS], deviation[MOST_IMAGE_CHANNELS];
    bool is_bgr;
    bool is_given; // by the user, in any part
} PixelScaling;

// Decodes an image, stretches it to the input's size and repeats it along the batch. The result
// has a new buffer. A uint8 input takes the pixels as they are unless a scaling is given.
Tensor image_as_input(const Value *input, Bytes file, const PixelScaling *scaling);
