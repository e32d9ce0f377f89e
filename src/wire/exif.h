// How a camera says that its picture is to be turned.
#pragma once

#include "base/tensor.h"

// A view of `pixels`, [height, width, channels], as the EXIF data of their JPEG or PNG file wants
// them shown. Data that is absent or damaged leaves them as they are, as it does in a viewer.
Tensor exif_upright(Bytes file, const Tensor *pixels);
