// The inputs that the user gives: arrays, or an image.
#pragma once

#include "formats/format.h"
#include "verify/images.h"

// From --mean, --std and --bgr.
PixelScaling option_pixel_scaling(Context *context, const Options *options);
// Fails if one of those is given without an image to apply it to.
void options_check_images(Context *context, const Options *options);
// A tensor for each input from --data, retained once. `arrays` is what load_data gave, or NULL.
Tensor *given_inputs(const Graph *graph, const Options *options, const NamedTensors *arrays);
