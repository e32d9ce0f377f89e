// The messages of TensorFlow's files, as far as inference needs them.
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
    X(IGNORED, ANY, scomplex_val, 9)                                                               \
    X(REPEATED, INT64, int64_val, 10)                                                              \
    X(REPEATED, BOOL, bool_val, 11)                                                                \
    X(IGNORED, ANY, dcomplex_val, 12)                                                              \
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

#define ARG_DEF_FIELDS(X) X(OPTIONAL, STRING, name, 1)
PROTO_MESSAGE(ArgDef, ARG_DEF_FIELDS)

#define OP_DEF_FIELDS(X)                                                                           \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(REPEATED, MESSAGE(ArgDef), input_arg, 2)                                                     \
    X(REPEATED, MESSAGE(ArgDef), output_arg, 3)
PROTO_MESSAGE(OpDef, OP_DEF_FIELDS)

#define RET_ENTRY_FIELDS(X)                                                                        \
    X(OPTIONAL, STRING, key, 1)                                                                    \
    X(OPTIONAL, STRING, value, 2)
PROTO_MESSAGE(RetEntry, RET_ENTRY_FIELDS)

#define FUNCTION_DEF_FIELDS(X)                                                                     \
    X(OPTIONAL, MESSAGE(OpDef), signature, 1)                                                      \
    X(REPEATED, MESSAGE(NodeDef), node_def, 3)                                                     \
    X(REPEATED, MESSAGE(RetEntry), ret, 4)
PROTO_MESSAGE(FunctionDef, FUNCTION_DEF_FIELDS)

#define LIBRARY_FIELDS(X) X(REPEATED, MESSAGE(FunctionDef), function, 1)
PROTO_MESSAGE(FunctionDefLibrary, LIBRARY_FIELDS)

#define VERSION_DEF_FIELDS(X) X(OPTIONAL, INT32, producer, 1)
PROTO_MESSAGE(VersionDef, VERSION_DEF_FIELDS)

#define GRAPH_DEF_FIELDS(X)                                                                        \
    X(REPEATED, MESSAGE(NodeDef), node, 1)                                                         \
    X(OPTIONAL, MESSAGE(FunctionDefLibrary), library, 2)                                           \
    X(IGNORED, ANY, version, 3)                                                                    \
    X(OPTIONAL, MESSAGE(VersionDef), versions, 4)                                                  \
    X(IGNORED, ANY, debug_info, 5)
PROTO_MESSAGE(GraphDef, GRAPH_DEF_FIELDS)

#define TENSOR_INFO_FIELDS(X)                                                                      \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(OPTIONAL, ENUM(DataType), dtype, 2)                                                          \
    X(OPTIONAL, MESSAGE(TensorShapeProto), tensor_shape, 3)
PROTO_MESSAGE(TensorInfo, TENSOR_INFO_FIELDS)

#define TENSOR_INFO_ENTRY_FIELDS(X)                                                                \
    X(OPTIONAL, STRING, key, 1)                                                                    \
    X(OPTIONAL, MESSAGE(TensorInfo), value, 2)
PROTO_MESSAGE(TensorInfoEntry, TENSOR_INFO_ENTRY_FIELDS)

#define SIGNATURE_DEF_FIELDS(X)                                                                    \
    X(REPEATED, MESSAGE(TensorInfoEntry), inputs, 1)                                               \
    X(REPEATED, MESSAGE(TensorInfoEntry), outputs, 2)
PROTO_MESSAGE(SignatureDef, SIGNATURE_DEF_FIELDS)

#define SIGNATURE_ENTRY_FIELDS(X)                                                                  \
    X(OPTIONAL, STRING, key, 1)                                                                    \
    X(OPTIONAL, MESSAGE(SignatureDef), value, 2)
PROTO_MESSAGE(SignatureEntry, SIGNATURE_ENTRY_FIELDS)

#define META_INFO_FIELDS(X) X(REPEATED, STRING, tags, 4)
PROTO_MESSAGE(MetaInfoDef, META_INFO_FIELDS)

#define SAVER_DEF_FIELDS(X) X(OPTIONAL, STRING, restore_op_name, 3)
PROTO_MESSAGE(SaverDef, SAVER_DEF_FIELDS)

#define META_GRAPH_FIELDS(X)                                                                       \
    X(OPTIONAL, MESSAGE(MetaInfoDef), meta_info_def, 1)                                            \
    X(OPTIONAL, MESSAGE(GraphDef), graph_def, 2)                                                   \
    X(OPTIONAL, MESSAGE(SaverDef), saver_def, 3)                                                   \
    X(IGNORED, ANY, collection_def, 4)                                                             \
    X(REPEATED, MESSAGE(SignatureEntry), signature_def, 5)                                         \
    X(IGNORED, ANY, object_graph_def, 7)
PROTO_MESSAGE(MetaGraphDef, META_GRAPH_FIELDS)

#define SAVED_MODEL_FIELDS(X) X(REPEATED, MESSAGE(MetaGraphDef), meta_graphs, 2)
PROTO_MESSAGE(SavedModel, SAVED_MODEL_FIELDS)

// The values of a checkpoint's index.

#define ENDIANNESSES(X) X(BUNDLE_LITTLE, 0) X(BUNDLE_BIG, 1)
PROTO_ENUM(Endianness, "BUNDLE_", ENDIANNESSES)

#define BUNDLE_HEADER_FIELDS(X)                                                                    \
    X(OPTIONAL, INT32, num_shards, 1)                                                              \
    X(OPTIONAL, ENUM(Endianness), endianness, 2)
PROTO_MESSAGE(BundleHeaderProto, BUNDLE_HEADER_FIELDS)

#define EXTENT_FIELDS(X)                                                                           \
    X(OPTIONAL, INT64, start, 1)                                                                   \
    X(OPTIONAL, INT64, length, 2)
PROTO_MESSAGE(Extent, EXTENT_FIELDS)

#define TENSOR_SLICE_FIELDS(X) X(REPEATED, MESSAGE(Extent), extent, 1)
PROTO_MESSAGE(TensorSliceProto, TENSOR_SLICE_FIELDS)

#define BUNDLE_ENTRY_FIELDS(X)                                                                     \
    X(OPTIONAL, ENUM(DataType), dtype, 1)                                                          \
    X(OPTIONAL, MESSAGE(TensorShapeProto), shape, 2)                                               \
    X(OPTIONAL, INT32, shard_id, 3)                                                                \
    X(OPTIONAL, INT64, offset, 4)                                                                  \
    X(OPTIONAL, INT64, size, 5)                                                                    \
    X(OPTIONAL, FIXED32, crc32c, 6)                                                                \
    X(REPEATED, MESSAGE(TensorSliceProto), slices, 7)
PROTO_MESSAGE(BundleEntryProto, BUNDLE_ENTRY_FIELDS)

// The file of --custom-ops. Each of its blocks has the name, op and attr of a node.
#define CUSTOM_OPS_FIELDS(X) X(REPEATED, MESSAGE(NodeDef), custom_op, 1)
PROTO_MESSAGE(CustomOps, CUSTOM_OPS_FIELDS)
