// The parts of ONNX's protobuf schema that are read or written, and its element types.
#pragma once

#include "wire/proto.h"

// The versions of the standard operator set that are understood.
enum { ONNX_NEWEST_OPSET = 29 };

#define ONNX_DATA_TYPES(X)                                                                         \
    X(ONNX_TYPE_UNDEFINED, 0)                                                                      \
    X(ONNX_TYPE_FLOAT, 1)                                                                          \
    X(ONNX_TYPE_UINT8, 2)                                                                          \
    X(ONNX_TYPE_INT8, 3)                                                                           \
    X(ONNX_TYPE_UINT16, 4)                                                                         \
    X(ONNX_TYPE_INT16, 5)                                                                          \
    X(ONNX_TYPE_INT32, 6)                                                                          \
    X(ONNX_TYPE_INT64, 7)                                                                          \
    X(ONNX_TYPE_STRING, 8)                                                                         \
    X(ONNX_TYPE_BOOL, 9)                                                                           \
    X(ONNX_TYPE_FLOAT16, 10)                                                                       \
    X(ONNX_TYPE_DOUBLE, 11)                                                                        \
    X(ONNX_TYPE_UINT32, 12)                                                                        \
    X(ONNX_TYPE_UINT64, 13)                                                                        \
    X(ONNX_TYPE_COMPLEX64, 14)                                                                     \
    X(ONNX_TYPE_COMPLEX128, 15)                                                                    \
    X(ONNX_TYPE_BFLOAT16, 16)                                                                      \
    X(ONNX_TYPE_FLOAT8E4M3FN, 17)                                                                  \
    X(ONNX_TYPE_FLOAT8E4M3FNUZ, 18)                                                                \
    X(ONNX_TYPE_FLOAT8E5M2, 19)                                                                    \
    X(ONNX_TYPE_FLOAT8E5M2FNUZ, 20)                                                                \
    X(ONNX_TYPE_UINT4, 21)                                                                         \
    X(ONNX_TYPE_INT4, 22)                                                                          \
    X(ONNX_TYPE_FLOAT4E2M1, 23)                                                                    \
    X(ONNX_TYPE_FLOAT8E8M0, 24)                                                                    \
    X(ONNX_TYPE_UINT2, 25)                                                                         \
    X(ONNX_TYPE_INT2, 26)                                                                          \
    X(ONNX_TYPE_FLOAT6E2M3, 27)                                                                    \
    X(ONNX_TYPE_FLOAT6E3M2, 28)
PROTO_ENUM(OnnxDataType, "ONNX_TYPE_", ONNX_DATA_TYPES)

#define ONNX_ATTRIBUTE_TYPES(X)                                                                    \
    X(ONNX_ATTRIBUTE_UNDEFINED, 0)                                                                 \
    X(ONNX_ATTRIBUTE_FLOAT, 1)                                                                     \
    X(ONNX_ATTRIBUTE_INT, 2)                                                                       \
    X(ONNX_ATTRIBUTE_STRING, 3)                                                                    \
    X(ONNX_ATTRIBUTE_TENSOR, 4)                                                                    \
    X(ONNX_ATTRIBUTE_GRAPH, 5)                                                                     \
    X(ONNX_ATTRIBUTE_FLOATS, 6)                                                                    \
    X(ONNX_ATTRIBUTE_INTS, 7)                                                                      \
    X(ONNX_ATTRIBUTE_STRINGS, 8)                                                                   \
    X(ONNX_ATTRIBUTE_TENSORS, 9)                                                                   \
    X(ONNX_ATTRIBUTE_GRAPHS, 10)                                                                   \
    X(ONNX_ATTRIBUTE_SPARSE_TENSOR, 11)                                                            \
    X(ONNX_ATTRIBUTE_SPARSE_TENSORS, 12)                                                           \
    X(ONNX_ATTRIBUTE_TYPE_PROTO, 13)                                                               \
    X(ONNX_ATTRIBUTE_TYPE_PROTOS, 14)
PROTO_ENUM(OnnxAttributeType, "ONNX_ATTRIBUTE_", ONNX_ATTRIBUTE_TYPES)

#define ONNX_DATA_LOCATIONS(X)                                                                     \
    X(ONNX_LOCATION_DEFAULT, 0)                                                                    \
    X(ONNX_LOCATION_EXTERNAL, 1)
PROTO_ENUM(OnnxDataLocation, "ONNX_LOCATION_", ONNX_DATA_LOCATIONS)

PROTO_DECLARE(OnnxGraph)
PROTO_DECLARE(OnnxType)

#define ONNX_ENTRY_FIELDS(X)                                                                       \
    X(OPTIONAL, STRING, key, 1)                                                                    \
    X(OPTIONAL, STRING, value, 2)
PROTO_MESSAGE(OnnxEntry, ONNX_ENTRY_FIELDS)

#define ONNX_OPSET_FIELDS(X)                                                                       \
    X(OPTIONAL, STRING, domain, 1)                                                                 \
    X(OPTIONAL, INT64, version, 2)
PROTO_MESSAGE(OnnxOpset, ONNX_OPSET_FIELDS)

// The keys of `external_data` are "location", "offset" and "length".
#define ONNX_TENSOR_FIELDS(X)                                                                      \
    X(REPEATED, INT64, dims, 1)                                                                    \
    X(OPTIONAL, INT32, data_type, 2)                                                               \
    X(REPEATED, FLOAT, float_data, 4)                                                              \
    X(REPEATED, INT32, int32_data, 5)                                                              \
    X(IGNORED, ANY, string_data, 6)                                                                \
    X(REPEATED, INT64, int64_data, 7)                                                              \
    X(OPTIONAL, STRING, name, 8)                                                                   \
    X(OPTIONAL, BYTES, raw_data, 9)                                                                \
    X(REPEATED, DOUBLE, double_data, 10)                                                           \
    X(REPEATED, UINT64, uint64_data, 11)                                                           \
    X(IGNORED, ANY, doc_string, 12)                                                                \
    X(REPEATED, MESSAGE(OnnxEntry), external_data, 13)                                             \
    X(OPTIONAL, ENUM(OnnxDataLocation), data_location, 14)                                         \
    X(IGNORED, ANY, metadata_props, 16)
PROTO_MESSAGE(OnnxTensor, ONNX_TENSOR_FIELDS)

#define ONNX_SPARSE_TENSOR_FIELDS(X)                                                               \
    X(OPTIONAL, MESSAGE(OnnxTensor), values, 1)                                                    \
    X(OPTIONAL, MESSAGE(OnnxTensor), indices, 2)                                                   \
    X(REPEATED, INT64, dims, 3)
PROTO_MESSAGE(OnnxSparseTensor, ONNX_SPARSE_TENSOR_FIELDS)

#define ONNX_DIMENSION_FIELDS(X)                                                                   \
    X(OPTIONAL, INT64, dim_value, 1)                                                               \
    X(OPTIONAL, STRING, dim_param, 2)                                                              \
    X(IGNORED, ANY, denotation, 3)
PROTO_MESSAGE(OnnxDimension, ONNX_DIMENSION_FIELDS)

#define ONNX_SHAPE_FIELDS(X) X(REPEATED, MESSAGE(OnnxDimension), dim, 1)
PROTO_MESSAGE(OnnxShape, ONNX_SHAPE_FIELDS)

#define ONNX_TENSOR_TYPE_FIELDS(X)                                                                 \
    X(OPTIONAL, INT32, elem_type, 1)                                                               \
    X(OPTIONAL, MESSAGE(OnnxShape), shape, 2)
PROTO_MESSAGE(OnnxTensorType, ONNX_TENSOR_TYPE_FIELDS)

// Of a sequence, or of an optional value.
#define ONNX_CONTAINER_TYPE_FIELDS(X) X(OPTIONAL, MESSAGE(OnnxType), elem_type, 1)
PROTO_MESSAGE(OnnxContainerType, ONNX_CONTAINER_TYPE_FIELDS)

#define ONNX_TYPE_FIELDS(X)                                                                        \
    X(OPTIONAL, MESSAGE(OnnxTensorType), tensor_type, 1)                                           \
    X(OPTIONAL, MESSAGE(OnnxContainerType), sequence_type, 4)                                      \
    X(IGNORED, ANY, map_type, 5)                                                                   \
    X(IGNORED, ANY, denotation, 6)                                                                 \
    X(IGNORED, ANY, opaque_type, 7)                                                                \
    X(IGNORED, ANY, sparse_tensor_type, 8)                                                         \
    X(OPTIONAL, MESSAGE(OnnxContainerType), optional_type, 9)
PROTO_MESSAGE(OnnxType, ONNX_TYPE_FIELDS)

#define ONNX_VALUE_INFO_FIELDS(X)                                                                  \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(OPTIONAL, MESSAGE(OnnxType), type, 2)                                                        \
    X(IGNORED, ANY, doc_string, 3)                                                                 \
    X(IGNORED, ANY, metadata_props, 4)
PROTO_MESSAGE(OnnxValueInfo, ONNX_VALUE_INFO_FIELDS)

#define ONNX_ATTRIBUTE_FIELDS(X)                                                                   \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(OPTIONAL, FLOAT, f, 2)                                                                       \
    X(OPTIONAL, INT64, i, 3)                                                                       \
    X(OPTIONAL, BYTES, s, 4)                                                                       \
    X(OPTIONAL, MESSAGE(OnnxTensor), t, 5)                                                         \
    X(OPTIONAL, MESSAGE(OnnxGraph), g, 6)                                                          \
    X(REPEATED, FLOAT, floats, 7)                                                                  \
    X(REPEATED, INT64, ints, 8)                                                                    \
    X(REPEATED, BYTES, strings, 9)                                                                 \
    X(IGNORED, ANY, tensors, 10)                                                                   \
    X(IGNORED, ANY, graphs, 11)                                                                    \
    X(IGNORED, ANY, doc_string, 13)                                                                \
    X(IGNORED, ANY, tp, 14)                                                                        \
    X(IGNORED, ANY, type_protos, 15)                                                               \
    X(OPTIONAL, ENUM(OnnxAttributeType), type, 20)                                                 \
    X(OPTIONAL, STRING, ref_attr_name, 21)                                                         \
    X(OPTIONAL, MESSAGE(OnnxSparseTensor), sparse_tensor, 22)                                      \
    X(IGNORED, ANY, sparse_tensors, 23)
PROTO_MESSAGE(OnnxAttribute, ONNX_ATTRIBUTE_FIELDS)

#define ONNX_NODE_FIELDS(X)                                                                        \
    X(REPEATED, STRING, input, 1)                                                                  \
    X(REPEATED, STRING, output, 2)                                                                 \
    X(OPTIONAL, STRING, name, 3)                                                                   \
    X(OPTIONAL, STRING, op_type, 4)                                                                \
    X(REPEATED, MESSAGE(OnnxAttribute), attribute, 5)                                              \
    X(IGNORED, ANY, doc_string, 6)                                                                 \
    X(OPTIONAL, STRING, domain, 7)                                                                 \
    X(OPTIONAL, STRING, overload, 8)                                                               \
    X(IGNORED, ANY, metadata_props, 9)                                                             \
    X(IGNORED, ANY, device_configurations, 10)
PROTO_MESSAGE(OnnxNode, ONNX_NODE_FIELDS)

#define ONNX_GRAPH_FIELDS(X)                                                                       \
    X(REPEATED, MESSAGE(OnnxNode), node, 1)                                                        \
    X(OPTIONAL, STRING, name, 2)                                                                   \
    X(REPEATED, MESSAGE(OnnxTensor), initializer, 5)                                               \
    X(IGNORED, ANY, doc_string, 10)                                                                \
    X(REPEATED, MESSAGE(OnnxValueInfo), input, 11)                                                 \
    X(REPEATED, MESSAGE(OnnxValueInfo), output, 12)                                                \
    X(REPEATED, MESSAGE(OnnxValueInfo), value_info, 13)                                            \
    X(IGNORED, ANY, quantization_annotation, 14)                                                   \
    X(REPEATED, MESSAGE(OnnxSparseTensor), sparse_initializer, 15)                                 \
    X(IGNORED, ANY, metadata_props, 16)
PROTO_MESSAGE(OnnxGraph, ONNX_GRAPH_FIELDS)

// `attribute` names the attributes without a default, and `attribute_proto` holds the others.
#define ONNX_FUNCTION_FIELDS(X)                                                                    \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(REPEATED, STRING, input, 4)                                                                  \
    X(REPEATED, STRING, output, 5)                                                                 \
    X(REPEATED, STRING, attribute, 6)                                                              \
    X(REPEATED, MESSAGE(OnnxNode), node, 7)                                                        \
    X(IGNORED, ANY, doc_string, 8)                                                                 \
    X(REPEATED, MESSAGE(OnnxOpset), opset_import, 9)                                               \
    X(OPTIONAL, STRING, domain, 10)                                                                \
    X(REPEATED, MESSAGE(OnnxAttribute), attribute_proto, 11)                                       \
    X(IGNORED, ANY, value_info, 12)                                                                \
    X(OPTIONAL, STRING, overload, 13)                                                              \
    X(IGNORED, ANY, metadata_props, 14)
PROTO_MESSAGE(OnnxFunction, ONNX_FUNCTION_FIELDS)

#define ONNX_MODEL_FIELDS(X)                                                                       \
    X(OPTIONAL, INT64, ir_version, 1)                                                              \
    X(OPTIONAL, STRING, producer_name, 2)                                                          \
    X(OPTIONAL, STRING, producer_version, 3)                                                       \
    X(OPTIONAL, STRING, domain, 4)                                                                 \
    X(OPTIONAL, INT64, model_version, 5)                                                           \
    X(OPTIONAL, STRING, doc_string, 6)                                                             \
    X(OPTIONAL, MESSAGE(OnnxGraph), graph, 7)                                                      \
    X(REPEATED, MESSAGE(OnnxOpset), opset_import, 8)                                               \
    X(REPEATED, MESSAGE(OnnxEntry), metadata_props, 14)                                            \
    X(IGNORED, ANY, training_info, 20)                                                             \
    X(REPEATED, MESSAGE(OnnxFunction), functions, 25)                                              \
    X(IGNORED, ANY, configuration, 26)
PROTO_MESSAGE(OnnxModel, ONNX_MODEL_FIELDS)

// ELEMENT_NONE for a type that the graph has no element for.
Element onnx_element(int64_t data_type);
// Every element has one.
OnnxDataType onnx_data_type(Element element);

// The orders of an LSTM's gates and peepholes, in the letters of build/recurrence.h.
#define ONNX_LSTM_GATES "iofg"
#define ONNX_PEEPHOLES "iof"
