// Bytes as text, in which JSON holds them.
#pragma once

#include "base/text.h"

// Takes the standard alphabet and the one for URLs, with or without padding. Fails on anything
// else.
Bytes base64_decode(Arena *arena, const char *encoded);
