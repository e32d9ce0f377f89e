// A schema with one field of every kind, for the tests and the fuzz targets of protobuf.
#pragma once

#include "wire/proto.h"

#define SAMPLE_COLOURS(X) X(COLOUR_RED, 0) X(COLOUR_GREEN, 1) X(COLOUR_BLUE, -2)
PROTO_ENUM(Colour, "COLOUR_", SAMPLE_COLOURS)

PROTO_DECLARE(Sample)
#define SAMPLE_FIELDS(X)                                                                           \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(OPTIONAL, INT32, small, 2, 7)                                                                \
    X(OPTIONAL, UINT64, large, 3)                                                                  \
    X(OPTIONAL, SINT32, zigzag, 4)                                                                 \
    X(OPTIONAL, SFIXED32, fixed, 5)                                                                \
    X(OPTIONAL, FLOAT, float_, 6, 1e-5)                                                            \
    X(OPTIONAL, DOUBLE, wide, 7)                                                                   \
    X(OPTIONAL, BOOL, flag, 8, true)                                                               \
    X(OPTIONAL, ENUM(Colour), colour, 9, COLOUR_GREEN)                                             \
    X(OPTIONAL, BYTES, data, 10)                                                                   \
    X(OPTIONAL, STRING, filler, 11, .text = "constant")                                            \
    X(OPTIONAL, MESSAGE(Sample), inner, 12)                                                        \
    X(REPEATED, MESSAGE(Sample), children, 13)                                                     \
    X(REPEATED, INT64, sizes, 14)                                                                  \
    X(REPEATED, FLOAT, floats, 15)                                                                 \
    X(REPEATED, DOUBLE, doubles, 16)                                                               \
    X(REPEATED, STRING, names, 17)                                                                 \
    X(REPEATED, BOOL, flags, 18)                                                                   \
    X(REPEATED, BYTES, blobs, 19)                                                                  \
    X(REPEATED, FIXED64, words, 20)                                                                \
    X(IGNORED, ANY, comment, 21)
PROTO_MESSAGE(Sample, SAMPLE_FIELDS)
