// The text form, which docs/formats/nnf.md describes.
#pragma once

#include "formats/format.h"

extern const Format nnf_format;

// The graph of a text that stores nothing in a second file.
Graph *nnf_parse(Context *context, const char *text);
