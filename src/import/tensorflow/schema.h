// One node of TensorFlow, as its own graphs and TFLite's Flex operators hold it.
#pragma once

#include "wire/proto.h"

// Each type has a twin, 100 higher, for a reference to a variable.
#define DATA_TYPE(X, name, number) X(DT_##name, number) X(DT_##name##_REF, (number) + 100)
// clang-format off
#define DATA_TYPES(X)                                                                              \
    X(DT_INVALID, 0)            DATA_TYPE(X, FLOAT, 1)     DATA_TYPE(X, DOUBLE, 2)                 \
    DATA_TYPE(X, INT32, 3)      DATA_TYPE(X, UINT8, 4)     DATA_TYPE(X, INT16, 5)                  \
    DATA_TYPE(X, INT8, 6)       DATA_TYPE(X, STRING, 7)    DATA_TYPE(X, COMPLEX64, 8)              \
    DATA_TYPE(X, INT64, 9)      DATA_TYPE(X, BOOL, 10)     DATA_TYPE(X, QINT8, 11)                 \
    DATA_TYPE(X, QUINT8, 12)    DATA_TYPE(X, QINT32, 13)   DATA_TYPE(X, BFLOAT16, 14)              \
    DATA_TYPE(X, QINT16, 15)    DATA_TYPE(X, QUINT16, 16)  DATA_TYPE(X, UINT16, 17)                \
    DATA_TYPE(X, COMPLEX128, 18) DATA_TYPE(X, HALF, 19)    DATA_TYPE(X, RESOURCE, 20)              \
    DATA_TYPE(X, VARIANT, 21)   DATA_TYPE(X, UINT32, 22)   DATA_TYPE(X, UINT64, 23)
// clang-format on
PROTO_ENUM(DataType, "", DATA_TYPES)

#define SHAPE_DIM_FIELDS(X)                                                                        \
    X(OPTIONAL, INT64, size, 1)                                                                    \
    X(IGNORED, ANY, name, 2)
PROTO_MESSAGE(ShapeDim, SHAPE_DIM_FIELDS)

#define TENSOR_SHAPE_FIELDS(X)                                                                     \
    X(REPEATED, MESSAGE(ShapeDim), dim, 2)                                                         \
    X(OPTIONAL, BOOL, unknown_rank, 3)
PROTO_MESSAGE(TensorShapeProto, TENSOR_SHAPE_FIELDS)

#define TENSOR_FIELDS(X)                                                                           \
    X(OPTIONAL, ENUM(DataType), dtype, 1)                                                          \
    X(OPTIONAL, MESSAGE(TensorShapeProto), tensor_shape, 2)                                        \
    X(IGNORED, ANY, version_number, 3)                                                             \
    X(OPTIONAL, BYTES, tensor_content, 4)                                                          \
    X(REPEATED, FLOAT, float_val, 5)                                                               \
    X(REPEATED, DOUBLE, double_val, 6)                                                             \
    X(REPEATED, INT32, int_val, 7)                                                                 \
    X(REPEATED, BYTES, string_val, 8)                                                              \
    X(REPEATED, FLOAT, scomplex_val, 9)                                                            \
    X(REPEATED, INT64, int64_val, 10)                                                              \
    X(REPEATED, BOOL, bool_val, 11)                                                                \
    X(REPEATED, DOUBLE, dcomplex_val, 12)                                                          \
    X(REPEATED, INT32, half_val, 13)                                                               \
    X(IGNORED, ANY, resource_handle_val, 14)                                                       \
    X(IGNORED, ANY, variant_val, 15)                                                               \
    X(REPEATED, UINT32, uint32_val, 16)                                                            \
    X(REPEATED, UINT64, uint64_val, 17)
PROTO_MESSAGE(TensorProto, TENSOR_FIELDS)

PROTO_DECLARE(NameAttrList)

#define LIST_VALUE_FIELDS(X)                                                                       \
    X(REPEATED, BYTES, s, 2)                                                                       \
    X(REPEATED, INT64, i, 3)                                                                       \
    X(REPEATED, FLOAT, f, 4)                                                                       \
    X(REPEATED, BOOL, b, 5)                                                                        \
    X(REPEATED, ENUM(DataType), type, 6)                                                           \
    X(REPEATED, MESSAGE(TensorShapeProto), shape, 7)                                               \
    X(IGNORED, ANY, tensor, 8)                                                                     \
    X(REPEATED, MESSAGE(NameAttrList), func, 9)
PROTO_MESSAGE(ListValue, LIST_VALUE_FIELDS)

#define ATTR_VALUE_FIELDS(X)                                                                       \
    X(OPTIONAL, MESSAGE(ListValue), list, 1)                                                       \
    X(OPTIONAL, BYTES, s, 2)                                                                       \
    X(OPTIONAL, INT64, i, 3)                                                                       \
    X(OPTIONAL, FLOAT, f, 4)                                                                       \
    X(OPTIONAL, BOOL, b, 5)                                                                        \
    X(OPTIONAL, ENUM(DataType), type, 6)                                                           \
    X(OPTIONAL, MESSAGE(TensorShapeProto), shape, 7)                                               \
    X(OPTIONAL, MESSAGE(TensorProto), tensor, 8)                                                   \
    X(OPTIONAL, STRING, placeholder, 9)                                                            \
    X(OPTIONAL, MESSAGE(NameAttrList), func, 10)
PROTO_MESSAGE(AttrValue, ATTR_VALUE_FIELDS)

#define ATTR_ENTRY_FIELDS(X)                                                                       \
    X(OPTIONAL, STRING, key, 1)                                                                    \
    X(OPTIONAL, MESSAGE(AttrValue), value, 2)
PROTO_MESSAGE(AttrEntry, ATTR_ENTRY_FIELDS)

#define NAME_ATTR_LIST_FIELDS(X)                                                                   \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(REPEATED, MESSAGE(AttrEntry), attr, 2)
PROTO_MESSAGE(NameAttrList, NAME_ATTR_LIST_FIELDS)

#define NODE_DEF_FIELDS(X)                                                                         \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(OPTIONAL, STRING, op, 2)                                                                     \
    X(REPEATED, STRING, input, 3)                                                                  \
    X(IGNORED, ANY, device, 4)                                                                     \
    X(REPEATED, MESSAGE(AttrEntry), attr, 5)                                                       \
    X(IGNORED, ANY, experimental_debug_info, 6)                                                    \
    X(IGNORED, ANY, experimental_type, 7)
PROTO_MESSAGE(NodeDef, NODE_DEF_FIELDS)
