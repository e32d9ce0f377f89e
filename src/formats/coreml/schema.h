// A Core ML model and its interface, whose inputs and outputs are called features.
#pragma once

#include "formats/coreml/network_schema.h"
#include "formats/coreml/program_schema.h"
#include "ir/type.h"

enum { ARRAY_FLOAT16 = 65552, ARRAY_FLOAT32 = 65568, ARRAY_FLOAT64 = 65600, ARRAY_INT32 = 131104 };
enum { COLOR_GRAY = 10, COLOR_RGB = 20, COLOR_BGR = 30 };

enum { COREML_MAX_RANK = 5 };

// The shape of the feature for a value: from one axis up to five, the first taking the excess.
static inline Shape coreml_feature_shape(Context *context, const Shape *shape) {
    int excess = shape->rank - COREML_MAX_RANK;
    if (excess <= 0)
        return shape->rank ? *shape : SIZES(1);
    Shape merged = shape_without(shape, axes_range(0, excess));
    merged.dims[0] = shape_product(context, shape, 0, excess + 1);
    return merged;
}

// The metadata entry that says what the source called each feature, and what type it had. In a
// model of several functions each has its own, with a dot and the function's name behind this.
#define COREML_INTERFACE_KEY "nnferry.interface"
static inline const char *coreml_interface_key(Arena *arena, const char *function) {
    return function ? string_format(arena, COREML_INTERFACE_KEY ".%s", function)
                    : COREML_INTERFACE_KEY;
}

#define COREML_RANGE_FIELDS(X)                                                                     \
    X(OPTIONAL, UINT64, low, 1)                                                                    \
    X(OPTIONAL, INT64, high, 2)
PROTO_MESSAGE(CoremlRange, COREML_RANGE_FIELDS)

#define COREML_RANGES_FIELDS(X) X(REPEATED, MESSAGE(CoremlRange), ranges, 1)
PROTO_MESSAGE(CoremlRanges, COREML_RANGES_FIELDS)

#define COREML_SHAPES_FIELDS(X) X(REPEATED, MESSAGE(NetIntegers), shapes, 1)
PROTO_MESSAGE(CoremlShapes, COREML_SHAPES_FIELDS)

#define COREML_ARRAY_FIELDS(X)                                                                     \
    X(REPEATED, INT64, shape, 1)                                                                   \
    X(OPTIONAL, INT32, data_type, 2)                                                               \
    X(OPTIONAL, MESSAGE(CoremlShapes), choices, 21)                                                \
    X(OPTIONAL, MESSAGE(CoremlRanges), ranges, 31)
PROTO_MESSAGE(CoremlArray, COREML_ARRAY_FIELDS)

#define COREML_IMAGE_FIELDS(X)                                                                     \
    X(OPTIONAL, INT64, width, 1)                                                                   \
    X(OPTIONAL, INT64, height, 2)                                                                  \
    X(OPTIONAL, INT32, color_space, 3)                                                             \
    X(OPTIONAL, BYTES, choices, 21)                                                                \
    X(OPTIONAL, BYTES, ranges, 31)
PROTO_MESSAGE(CoremlImage, COREML_IMAGE_FIELDS)

// The string type is an empty message.
#define COREML_DICTIONARY_FIELDS(X) X(OPTIONAL, BYTES, string_keys, 2)
PROTO_MESSAGE(CoremlDictionary, COREML_DICTIONARY_FIELDS)

#define COREML_STATE_FIELDS(X) X(OPTIONAL, MESSAGE(CoremlArray), array, 1)
PROTO_MESSAGE(CoremlState, COREML_STATE_FIELDS)

#define COREML_FEATURE_TYPE_FIELDS(X)                                                              \
    X(OPTIONAL, BYTES, string, 3)                                                                  \
    X(OPTIONAL, MESSAGE(CoremlImage), image, 4)                                                    \
    X(OPTIONAL, MESSAGE(CoremlArray), array, 5)                                                    \
    X(OPTIONAL, MESSAGE(CoremlDictionary), dictionary, 6)                                          \
    X(OPTIONAL, MESSAGE(CoremlState), state, 8)
PROTO_MESSAGE(CoremlFeatureType, COREML_FEATURE_TYPE_FIELDS)

#define COREML_FEATURE_FIELDS(X)                                                                   \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(OPTIONAL, MESSAGE(CoremlFeatureType), type, 3)
PROTO_MESSAGE(CoremlFeature, COREML_FEATURE_FIELDS)

#define COREML_ENTRY_FIELDS(X)                                                                     \
    X(OPTIONAL, STRING, key, 1)                                                                    \
    X(OPTIONAL, STRING, value, 2)
PROTO_MESSAGE(CoremlEntry, COREML_ENTRY_FIELDS)

#define COREML_METADATA_FIELDS(X)                                                                  \
    X(OPTIONAL, STRING, description, 1)                                                            \
    X(OPTIONAL, STRING, version, 2)                                                                \
    X(OPTIONAL, STRING, author, 3)                                                                 \
    X(OPTIONAL, STRING, license, 4) X(REPEATED, MESSAGE(CoremlEntry), entries, 100)
PROTO_MESSAGE(CoremlMetadata, COREML_METADATA_FIELDS)

#define COREML_FUNCTION_FIELDS(X)                                                                  \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(REPEATED, MESSAGE(CoremlFeature), inputs, 2)                                                 \
    X(REPEATED, MESSAGE(CoremlFeature), outputs, 3)                                                \
    X(OPTIONAL, STRING, class_name, 4)                                                             \
    X(OPTIONAL, STRING, probabilities_name, 5)                                                     \
    X(REPEATED, MESSAGE(CoremlFeature), states, 6)
PROTO_MESSAGE(CoremlFunction, COREML_FUNCTION_FIELDS)

// It has either `functions`, or the fields of its only function.
#define COREML_DESCRIPTION_FIELDS(X)                                                               \
    X(REPEATED, MESSAGE(CoremlFeature), inputs, 1)                                                 \
    X(REPEATED, MESSAGE(CoremlFeature), outputs, 10)                                               \
    X(OPTIONAL, STRING, class_name, 11)                                                            \
    X(OPTIONAL, STRING, probabilities_name, 12)                                                    \
    X(REPEATED, MESSAGE(CoremlFeature), states, 13)                                                \
    X(REPEATED, MESSAGE(CoremlFunction), functions, 20)                                            \
    X(OPTIONAL, STRING, usual_function, 21)                                                        \
    X(OPTIONAL, MESSAGE(CoremlMetadata), metadata, 100)
PROTO_MESSAGE(CoremlDescription, COREML_DESCRIPTION_FIELDS)

#define COREML_MODEL_FIELDS(X)                                                                     \
    X(OPTIONAL, INT32, version, 1)                                                                 \
    X(OPTIONAL, MESSAGE(CoremlDescription), description, 2)                                        \
    X(OPTIONAL, MESSAGE(Network), regressor, 303)                                                  \
    X(OPTIONAL, MESSAGE(Network), classifier, 403)                                                 \
    X(OPTIONAL, MESSAGE(Network), network, 500)                                                    \
    X(OPTIONAL, MESSAGE(MilProgram), program, 502)
PROTO_MESSAGE(CoremlModel, COREML_MODEL_FIELDS)
