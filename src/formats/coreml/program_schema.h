// The messages of an ML Program, whose language is called MIL.
#pragma once

#include "ir/operator.h"
#include "wire/proto.h"

enum {
    MIL_BOOL = 1,
    MIL_STRING = 2,
    MIL_FLOAT16 = 10,
    MIL_FLOAT32 = 11,
    MIL_FLOAT64 = 12,
    MIL_INT8 = 21,
    MIL_INT16 = 22,
    MIL_INT32 = 23,
    MIL_INT64 = 24,
    MIL_INT4 = 25,
    MIL_UINT8 = 31,
    MIL_UINT16 = 32,
    MIL_UINT32 = 33,
    MIL_UINT4 = 35,
    MIL_UINT2 = 36,
    MIL_UINT1 = 37,
    MIL_UINT6 = 38,
    MIL_UINT3 = 39,
};

PROTO_DECLARE(MilBlock)
PROTO_DECLARE(MilType)
PROTO_DECLARE(MilValue)

#define MIL_KNOWN_SIZE_FIELDS(X) X(OPTIONAL, UINT64, size, 1)
PROTO_MESSAGE(MilKnownSize, MIL_KNOWN_SIZE_FIELDS)

#define MIL_FREE_SIZE_FIELDS(X) X(OPTIONAL, BOOL, variadic, 1)
PROTO_MESSAGE(MilFreeSize, MIL_FREE_SIZE_FIELDS)

#define MIL_DIMENSION_FIELDS(X)                                                                    \
    X(OPTIONAL, MESSAGE(MilKnownSize), constant, 1)                                                \
    X(OPTIONAL, MESSAGE(MilFreeSize), unknown, 2)
PROTO_MESSAGE(MilDimension, MIL_DIMENSION_FIELDS)

#define MIL_TENSOR_TYPE_FIELDS(X)                                                                  \
    X(OPTIONAL, INT32, data_type, 1)                                                               \
    X(OPTIONAL, INT64, rank, 2)                                                                    \
    X(REPEATED, MESSAGE(MilDimension), dimensions, 3)
PROTO_MESSAGE(MilTensorType, MIL_TENSOR_TYPE_FIELDS)

#define MIL_LIST_TYPE_FIELDS(X)                                                                    \
    X(OPTIONAL, MESSAGE(MilType), item, 1)                                                         \
    X(OPTIONAL, MESSAGE(MilDimension), length, 2)
PROTO_MESSAGE(MilListType, MIL_LIST_TYPE_FIELDS)

#define MIL_DICTIONARY_TYPE_FIELDS(X)                                                              \
    X(OPTIONAL, MESSAGE(MilType), key, 1)                                                          \
    X(OPTIONAL, MESSAGE(MilType), value, 2)
PROTO_MESSAGE(MilDictionaryType, MIL_DICTIONARY_TYPE_FIELDS)

#define MIL_STATE_TYPE_FIELDS(X) X(OPTIONAL, MESSAGE(MilType), wrapped, 1)
PROTO_MESSAGE(MilStateType, MIL_STATE_TYPE_FIELDS)

#define MIL_TYPE_FIELDS(X)                                                                         \
    X(OPTIONAL, MESSAGE(MilTensorType), tensor, 1)                                                 \
    X(OPTIONAL, MESSAGE(MilListType), list, 2)                                                     \
    X(OPTIONAL, MESSAGE(MilDictionaryType), dictionary, 4)                                         \
    X(OPTIONAL, MESSAGE(MilStateType), state, 5)
PROTO_MESSAGE(MilType, MIL_TYPE_FIELDS)

#define MIL_VARIABLE_FIELDS(X)                                                                     \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(OPTIONAL, MESSAGE(MilType), type, 2)
PROTO_MESSAGE(MilVariable, MIL_VARIABLE_FIELDS)

#define MIL_FLOATS_FIELDS(X) X(REPEATED, FLOAT, values, 1)
PROTO_MESSAGE(MilFloats, MIL_FLOATS_FIELDS)

#define MIL_INTEGERS_FIELDS(X) X(REPEATED, INT64, values, 1)
PROTO_MESSAGE(MilIntegers, MIL_INTEGERS_FIELDS)

#define MIL_BOOLS_FIELDS(X) X(REPEATED, BOOL, values, 1)
PROTO_MESSAGE(MilBools, MIL_BOOLS_FIELDS)

#define MIL_STRINGS_FIELDS(X) X(REPEATED, STRING, values, 1)
PROTO_MESSAGE(MilStrings, MIL_STRINGS_FIELDS)

#define MIL_BYTES_FIELDS(X) X(OPTIONAL, BYTES, values, 1)
PROTO_MESSAGE(MilBytes, MIL_BYTES_FIELDS)

#define MIL_TENSOR_FIELDS(X)                                                                       \
    X(OPTIONAL, MESSAGE(MilFloats), floats, 1)                                                     \
    X(OPTIONAL, MESSAGE(MilIntegers), ints, 2)                                                     \
    X(OPTIONAL, MESSAGE(MilBools), bools, 3)                                                       \
    X(OPTIONAL, MESSAGE(MilStrings), strings, 4)                                                   \
    X(OPTIONAL, MESSAGE(MilIntegers), long_ints, 5)                                                \
    X(OPTIONAL, MESSAGE(MilBytes), bytes, 7)
PROTO_MESSAGE(MilTensor, MIL_TENSOR_FIELDS)

#define MIL_LIST_FIELDS(X) X(REPEATED, MESSAGE(MilValue), values, 1)
PROTO_MESSAGE(MilList, MIL_LIST_FIELDS)

#define MIL_IMMEDIATE_FIELDS(X)                                                                    \
    X(OPTIONAL, MESSAGE(MilTensor), tensor, 1)                                                     \
    X(OPTIONAL, MESSAGE(MilList), list, 3)
PROTO_MESSAGE(MilImmediate, MIL_IMMEDIATE_FIELDS)

#define MIL_BLOB_FIELDS(X)                                                                         \
    X(OPTIONAL, STRING, file_name, 1)                                                              \
    X(OPTIONAL, UINT64, offset, 2)
PROTO_MESSAGE(MilBlob, MIL_BLOB_FIELDS)

#define MIL_VALUE_FIELDS(X)                                                                        \
    X(OPTIONAL, MESSAGE(MilType), type, 2)                                                         \
    X(OPTIONAL, MESSAGE(MilImmediate), immediate, 3)                                               \
    X(OPTIONAL, MESSAGE(MilBlob), blob, 5)
PROTO_MESSAGE(MilValue, MIL_VALUE_FIELDS)

#define MIL_BINDING_FIELDS(X)                                                                      \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(OPTIONAL, MESSAGE(MilValue), value, 2)
PROTO_MESSAGE(MilBinding, MIL_BINDING_FIELDS)

#define MIL_ARGUMENT_FIELDS(X) X(REPEATED, MESSAGE(MilBinding), bindings, 1)
PROTO_MESSAGE(MilArgument, MIL_ARGUMENT_FIELDS)

#define MIL_INPUT_FIELDS(X)                                                                        \
    X(OPTIONAL, STRING, key, 1)                                                                    \
    X(OPTIONAL, MESSAGE(MilArgument), value, 2)
PROTO_MESSAGE(MilInput, MIL_INPUT_FIELDS)

#define MIL_ATTRIBUTE_FIELDS(X)                                                                    \
    X(OPTIONAL, STRING, key, 1)                                                                    \
    X(OPTIONAL, MESSAGE(MilValue), value, 2)
PROTO_MESSAGE(MilAttribute, MIL_ATTRIBUTE_FIELDS)

#define MIL_OPERATION_FIELDS(X)                                                                    \
    X(OPTIONAL, STRING, type, 1)                                                                   \
    X(REPEATED, MESSAGE(MilInput), inputs, 2)                                                      \
    X(REPEATED, MESSAGE(MilVariable), outputs, 3)                                                  \
    X(REPEATED, MESSAGE(MilBlock), blocks, 4)                                                      \
    X(REPEATED, MESSAGE(MilAttribute), attributes, 5)
PROTO_MESSAGE(MilOperation, MIL_OPERATION_FIELDS)

#define MIL_BLOCK_FIELDS(X)                                                                        \
    X(REPEATED, MESSAGE(MilVariable), inputs, 1)                                                   \
    X(REPEATED, STRING, outputs, 2)                                                                \
    X(REPEATED, MESSAGE(MilOperation), operations, 3)
PROTO_MESSAGE(MilBlock, MIL_BLOCK_FIELDS)

#define MIL_BLOCK_ENTRY_FIELDS(X)                                                                  \
    X(OPTIONAL, STRING, key, 1)                                                                    \
    X(OPTIONAL, MESSAGE(MilBlock), value, 2)
PROTO_MESSAGE(MilBlockEntry, MIL_BLOCK_ENTRY_FIELDS)

#define MIL_FUNCTION_FIELDS(X)                                                                     \
    X(REPEATED, MESSAGE(MilVariable), inputs, 1)                                                   \
    X(OPTIONAL, STRING, opset, 2)                                                                  \
    X(REPEATED, MESSAGE(MilBlockEntry), blocks, 3)
PROTO_MESSAGE(MilFunction, MIL_FUNCTION_FIELDS)

#define MIL_FUNCTION_ENTRY_FIELDS(X)                                                               \
    X(OPTIONAL, STRING, key, 1)                                                                    \
    X(OPTIONAL, MESSAGE(MilFunction), value, 2)
PROTO_MESSAGE(MilFunctionEntry, MIL_FUNCTION_ENTRY_FIELDS)

#define MIL_PROGRAM_FIELDS(X)                                                                      \
    X(OPTIONAL, INT64, version, 1)                                                                 \
    X(REPEATED, MESSAGE(MilFunctionEntry), functions, 2)
PROTO_MESSAGE(MilProgram, MIL_PROGRAM_FIELDS)

// The weight file is a header, and then a record and the data for each tensor, all aligned.
enum { BLOB_ALIGNMENT = 64, BLOB_FILE_VERSION = 2 };
enum { BLOB_FLOAT16 = 1, BLOB_FLOAT32, BLOB_UINT8, BLOB_INT8, BLOB_INT4 = 8, BLOB_UINT4 = 11 };
#define BLOB_SENTINEL UINT32_C(0xDEADBEEF)

typedef struct {
    uint32_t sentinel, data_type;
    uint64_t size, offset;
    uint64_t unused_bits; // at the end of numbers that are packed
} BlobRecord;

// The order of a recurrent operation's gates, in the letters of build/recurrence.h.
static inline const char *coreml_gate_order(Operator op) {
    return op == OP_LSTM ? "ifog" : op == OP_GRU ? "rnz" : "n";
}
