// The messages of TensorFlow's files, as far as inference needs them.
#pragma once

#include "import/tensorflow/schema.h"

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
