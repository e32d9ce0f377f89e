// The text form, which docs/formats/nnf.md describes.
#pragma once

#include "formats/format.h"

extern const Format nnf_format;

// The graph of a text that stores nothing in a second file.
Graph *nnf_parse(Context *context, const char *text);

// A free size, and the word that stands for it in a text.
typedef struct {
    const char *word;
    Dim dim;
} NnfSize;
typedef VECTOR(NnfSize) NnfSizes;

// The attributes of a node, as in "axes=[1], keep_dims=true". `rank` is that of its first operand.
Attributes nnf_parse_attributes(Context *context, Operator op, int rank, const char *text,
                                NnfSizes sizes);
