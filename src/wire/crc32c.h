// Castagnoli's CRC, as checkpoints store it.
#pragma once

#include "base/common.h"

// The checksum after the rotation and offset that TensorFlow applies to a stored one.
uint32_t tensorflow_masked_crc(Bytes bytes);
