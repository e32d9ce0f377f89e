// What the ONNX writer gives to the format's description.
#pragma once

#include "export/writer.h"

extern const Setting onnx_write_settings[];

const Target *onnx_target(Context *context, const Options *options);
void onnx_write(Writing *writing);
