// The protobuf schema of CNTK 2. It says nothing of networks: a model is a tree of dictionaries.
#pragma once

#include "wire/proto.h"

typedef enum {
    CNTK_NONE,
    CNTK_BOOL,
    CNTK_INT,
    CNTK_SIZE,
    CNTK_FLOAT,
    CNTK_DOUBLE,
    CNTK_STRING,
    CNTK_SHAPE,
    CNTK_AXIS,
    CNTK_LIST,
    CNTK_DICTIONARY,
    CNTK_ARRAY,
} CntkKind;

// The fastest axis comes first.
#define CNTK_SHAPE_FIELDS(X) X(REPEATED, INT64, sizes, 1)
PROTO_MESSAGE(CntkShape, CNTK_SHAPE_FIELDS)

#define CNTK_AXIS_FIELDS(X)                                                                        \
    X(OPTIONAL, INT32, index, 1)                                                                   \
    X(OPTIONAL, STRING, name, 2)                                                                   \
    X(OPTIONAL, BOOL, is_ordered, 3)
PROTO_MESSAGE(CntkAxis, CNTK_AXIS_FIELDS)

#define CNTK_FLOATS_FIELDS(X) X(REPEATED, FLOAT, numbers, 1)
PROTO_MESSAGE(CntkFloats, CNTK_FLOATS_FIELDS)

#define CNTK_DOUBLES_FIELDS(X) X(REPEATED, DOUBLE, numbers, 1)
PROTO_MESSAGE(CntkDoubles, CNTK_DOUBLES_FIELDS)

#define CNTK_ARRAY_FIELDS(X)                                                                       \
    X(OPTIONAL, INT32, data_type, 1)                                                               \
    X(OPTIONAL, INT32, storage_format, 2)                                                          \
    X(OPTIONAL, MESSAGE(CntkShape), shape, 3)                                                      \
    X(OPTIONAL, MESSAGE(CntkFloats), floats, 4)                                                    \
    X(OPTIONAL, MESSAGE(CntkDoubles), doubles, 5)
PROTO_MESSAGE(CntkArray, CNTK_ARRAY_FIELDS)

PROTO_DECLARE(CntkList)
PROTO_DECLARE(CntkDictionary)

#define CNTK_VALUE_FIELDS(X)                                                                       \
    X(IGNORED, ANY, version, 1)                                                                    \
    X(OPTIONAL, INT32, kind, 2)                                                                    \
    X(OPTIONAL, BOOL, truth, 3)                                                                    \
    X(OPTIONAL, INT32, integer, 4)                                                                 \
    X(OPTIONAL, INT64, size, 5)                                                                    \
    X(OPTIONAL, FLOAT, single, 6)                                                                  \
    X(OPTIONAL, DOUBLE, real, 7)                                                                   \
    X(OPTIONAL, STRING, text, 8)                                                                   \
    X(OPTIONAL, MESSAGE(CntkShape), shape, 9)                                                      \
    X(OPTIONAL, MESSAGE(CntkAxis), axis, 10)                                                       \
    X(OPTIONAL, MESSAGE(CntkList), list, 11)                                                       \
    X(OPTIONAL, MESSAGE(CntkDictionary), dictionary, 12)                                           \
    X(OPTIONAL, MESSAGE(CntkArray), array, 13)
PROTO_MESSAGE(CntkValue, CNTK_VALUE_FIELDS)

#define CNTK_LIST_FIELDS(X) X(REPEATED, MESSAGE(CntkValue), values, 1)
PROTO_MESSAGE(CntkList, CNTK_LIST_FIELDS)

#define CNTK_ENTRY_FIELDS(X)                                                                       \
    X(OPTIONAL, STRING, key, 1)                                                                    \
    X(OPTIONAL, MESSAGE(CntkValue), value, 2)
PROTO_MESSAGE(CntkEntry, CNTK_ENTRY_FIELDS)

#define CNTK_DICTIONARY_FIELDS(X)                                                                  \
    X(IGNORED, ANY, version, 1)                                                                    \
    X(REPEATED, MESSAGE(CntkEntry), entries, 2)
PROTO_MESSAGE(CntkDictionary, CNTK_DICTIONARY_FIELDS)
