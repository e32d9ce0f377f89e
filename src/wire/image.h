// JPEG, PNG and BMP files.
#pragma once

#include "base/tensor.h"

// Whether the name ends as an image's does, even one of a format that can't be decoded.
bool path_names_image(const char *path);
// uint8 [height, width, channels], upright, as a view of a new buffer: grey for one channel, RGB
// for 3, RGBA for 4.
Tensor image_decode(Context *context, Bytes file, int channels);
