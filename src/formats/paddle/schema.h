// The protobuf generation of PaddlePaddle's programs.
#pragma once

#include "wire/proto_schema.h"

#define PADDLE_TYPES(X)                                                                            \
    X(PADDLE_BOOL, 0)                                                                              \
    X(PADDLE_INT16, 1)                                                                             \
    X(PADDLE_INT32, 2)                                                                             \
    X(PADDLE_INT64, 3)                                                                             \
    X(PADDLE_FP16, 4)                                                                              \
    X(PADDLE_FP32, 5)                                                                              \
    X(PADDLE_FP64, 6)                                                                              \
    X(PADDLE_DENSE_TENSOR, 7)                                                                      \
    X(PADDLE_DENSE_TENSOR_ARRAY, 13)                                                               \
    X(PADDLE_UINT8, 20)                                                                            \
    X(PADDLE_INT8, 21)                                                                             \
    X(PADDLE_BF16, 22)
PROTO_ENUM(PaddleType, "PADDLE_", PADDLE_TYPES)

#define PADDLE_TENSOR_DESC_FIELDS(X)                                                               \
    X(OPTIONAL, ENUM(PaddleType), data_type, 1)                                                    \
    X(REPEATED, INT64, dims, 2)
PROTO_MESSAGE(PaddleTensorDesc, PADDLE_TENSOR_DESC_FIELDS)

#define PADDLE_DENSE_DESC_FIELDS(X) X(OPTIONAL, MESSAGE(PaddleTensorDesc), tensor, 1)
PROTO_MESSAGE(PaddleDenseDesc, PADDLE_DENSE_DESC_FIELDS)

#define PADDLE_VAR_TYPE_FIELDS(X)                                                                  \
    X(OPTIONAL, ENUM(PaddleType), type, 1)                                                         \
    X(OPTIONAL, MESSAGE(PaddleDenseDesc), dense_tensor, 3)
PROTO_MESSAGE(PaddleVarType, PADDLE_VAR_TYPE_FIELDS)

#define PADDLE_VAR_DESC_FIELDS(X)                                                                  \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(OPTIONAL, MESSAGE(PaddleVarType), type, 2)                                                   \
    X(OPTIONAL, BOOL, persistable, 3)
PROTO_MESSAGE(PaddleVarDesc, PADDLE_VAR_DESC_FIELDS)

#define PADDLE_SCALAR_FIELDS(X)                                                                    \
    X(OPTIONAL, BOOL, b, 2)                                                                        \
    X(OPTIONAL, INT64, i, 3)                                                                       \
    X(OPTIONAL, DOUBLE, r, 4)
PROTO_MESSAGE(PaddleScalar, PADDLE_SCALAR_FIELDS)

#define PADDLE_ATTR_FIELDS(X)                                                                      \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(OPTIONAL, INT32, i, 3)                                                                       \
    X(OPTIONAL, FLOAT, f, 4)                                                                       \
    X(OPTIONAL, STRING, s, 5)                                                                      \
    X(REPEATED, INT32, ints, 6)                                                                    \
    X(REPEATED, FLOAT, floats, 7)                                                                  \
    X(REPEATED, STRING, strings, 8)                                                                \
    X(OPTIONAL, BOOL, b, 10)                                                                       \
    X(REPEATED, BOOL, bools, 11)                                                                   \
    X(OPTIONAL, INT32, block_idx, 12)                                                              \
    X(OPTIONAL, INT64, l, 13)                                                                      \
    X(REPEATED, INT64, longs, 15)                                                                  \
    X(REPEATED, DOUBLE, float64s, 16)                                                              \
    X(OPTIONAL, STRING, var_name, 17)                                                              \
    X(REPEATED, STRING, vars_name, 18)                                                             \
    X(OPTIONAL, DOUBLE, float64, 19)                                                               \
    X(OPTIONAL, MESSAGE(PaddleScalar), scalar, 20)                                                 \
    X(REPEATED, MESSAGE(PaddleScalar), scalars, 21)
PROTO_MESSAGE(PaddleAttr, PADDLE_ATTR_FIELDS)

#define PADDLE_SLOT_FIELDS(X)                                                                      \
    X(OPTIONAL, STRING, parameter, 1)                                                              \
    X(REPEATED, STRING, arguments, 2)
PROTO_MESSAGE(PaddleSlot, PADDLE_SLOT_FIELDS)

#define PADDLE_OP_DESC_FIELDS(X)                                                                   \
    X(REPEATED, MESSAGE(PaddleSlot), inputs, 1)                                                    \
    X(REPEATED, MESSAGE(PaddleSlot), outputs, 2)                                                   \
    X(OPTIONAL, STRING, type, 3)                                                                   \
    X(REPEATED, MESSAGE(PaddleAttr), attrs, 4)
PROTO_MESSAGE(PaddleOpDesc, PADDLE_OP_DESC_FIELDS)

#define PADDLE_BLOCK_DESC_FIELDS(X)                                                                \
    X(REPEATED, MESSAGE(PaddleVarDesc), vars, 3)                                                   \
    X(REPEATED, MESSAGE(PaddleOpDesc), ops, 4)
PROTO_MESSAGE(PaddleBlockDesc, PADDLE_BLOCK_DESC_FIELDS)

#define PADDLE_PROGRAM_DESC_FIELDS(X) X(REPEATED, MESSAGE(PaddleBlockDesc), blocks, 1)
PROTO_MESSAGE(PaddleProgramDesc, PADDLE_PROGRAM_DESC_FIELDS)
