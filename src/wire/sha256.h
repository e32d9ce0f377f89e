// SHA-256, by which a generated file names its source.
#pragma once

#include "base/arena.h"
#include "base/common.h"

// The 64 hexadecimal digits that `sha256sum` prints.
const char *sha256_text(Arena *arena, Bytes bytes);
