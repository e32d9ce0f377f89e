// The messages of the neural networks that came before ML Programs.
#pragma once

#include "wire/proto.h"

#define NET_LINEAR_CODE_FIELDS(X)                                                                  \
    X(REPEATED, FLOAT, scale, 1)                                                                   \
    X(REPEATED, FLOAT, bias, 2)
PROTO_MESSAGE(NetLinearCode, NET_LINEAR_CODE_FIELDS)

#define NET_FLOATS_FIELDS(X) X(REPEATED, FLOAT, values, 1)
PROTO_MESSAGE(NetFloats, NET_FLOATS_FIELDS)

#define NET_QUANTIZATION_FIELDS(X)                                                                 \
    X(OPTIONAL, UINT64, bits, 1)                                                                   \
    X(OPTIONAL, MESSAGE(NetLinearCode), linear, 101)                                               \
    X(OPTIONAL, MESSAGE(NetFloats), table, 102)
PROTO_MESSAGE(NetQuantization, NET_QUANTIZATION_FIELDS)

#define NET_WEIGHTS_FIELDS(X)                                                                      \
    X(REPEATED, FLOAT, floats, 1)                                                                  \
    X(OPTIONAL, BYTES, halves, 2)                                                                  \
    X(OPTIONAL, BYTES, codes, 30)                                                                  \
    X(OPTIONAL, MESSAGE(NetQuantization), quantization, 40)
PROTO_MESSAGE(NetWeights, NET_WEIGHTS_FIELDS)

#define NET_EDGE_FIELDS(X)                                                                         \
    X(OPTIONAL, UINT64, start, 1)                                                                  \
    X(OPTIONAL, UINT64, end, 2)
PROTO_MESSAGE(NetEdge, NET_EDGE_FIELDS)

#define NET_BORDERS_FIELDS(X) X(REPEATED, MESSAGE(NetEdge), edges, 10)
PROTO_MESSAGE(NetBorders, NET_BORDERS_FIELDS)

#define NET_VALID_FIELDS(X) X(OPTIONAL, MESSAGE(NetBorders), borders, 1)
PROTO_MESSAGE(NetValid, NET_VALID_FIELDS)

#define NET_MODE_FIELDS(X) X(OPTIONAL, INT32, mode, 1)
PROTO_MESSAGE(NetMode, NET_MODE_FIELDS)

#define NET_COMPLETE_FIELDS(X) X(REPEATED, UINT64, amounts, 10)
PROTO_MESSAGE(NetComplete, NET_COMPLETE_FIELDS)

// Serves all the layers and activations that take no more than two numbers.
#define NET_SCALARS_FIELDS(X)                                                                      \
    X(OPTIONAL, FLOAT, alpha, 1)                                                                   \
    X(OPTIONAL, FLOAT, beta, 2)
PROTO_MESSAGE(NetScalars, NET_SCALARS_FIELDS)

#define NET_CONVOLUTION_FIELDS(X)                                                                  \
    X(OPTIONAL, UINT64, outputs, 1)                                                                \
    X(OPTIONAL, UINT64, kernel_channels, 2)                                                        \
    X(OPTIONAL, UINT64, groups, 10)                                                                \
    X(REPEATED, UINT64, kernel, 20)                                                                \
    X(REPEATED, UINT64, strides, 30)                                                               \
    X(REPEATED, UINT64, dilations, 40)                                                             \
    X(OPTIONAL, MESSAGE(NetValid), valid, 50)                                                      \
    X(OPTIONAL, MESSAGE(NetMode), same, 51)                                                        \
    X(OPTIONAL, BOOL, is_transposed, 60)                                                           \
    X(OPTIONAL, BOOL, has_bias, 70)                                                                \
    X(OPTIONAL, MESSAGE(NetWeights), weights, 90)                                                  \
    X(OPTIONAL, MESSAGE(NetWeights), bias, 91)                                                     \
    X(REPEATED, UINT64, output_shape, 100)
PROTO_MESSAGE(NetConvolution, NET_CONVOLUTION_FIELDS)

#define NET_POOLING_FIELDS(X)                                                                      \
    X(OPTIONAL, INT32, type, 1)                                                                    \
    X(REPEATED, UINT64, kernel, 10)                                                                \
    X(REPEATED, UINT64, strides, 20)                                                               \
    X(OPTIONAL, MESSAGE(NetValid), valid, 30)                                                      \
    X(OPTIONAL, MESSAGE(NetMode), same, 31)                                                        \
    X(OPTIONAL, MESSAGE(NetComplete), complete, 32)                                                \
    X(OPTIONAL, BOOL, excludes_padding, 50)                                                        \
    X(OPTIONAL, BOOL, is_global, 60)
PROTO_MESSAGE(NetPooling, NET_POOLING_FIELDS)

#define NET_SLOPES_FIELDS(X) X(OPTIONAL, MESSAGE(NetWeights), alpha, 1)
PROTO_MESSAGE(NetSlopes, NET_SLOPES_FIELDS)

#define NET_ACTIVATION_FIELDS(X)                                                                   \
    X(OPTIONAL, MESSAGE(NetScalars), linear, 5)                                                    \
    X(OPTIONAL, MESSAGE(NetScalars), relu, 10)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), leaky_relu, 15)                                               \
    X(OPTIONAL, MESSAGE(NetSlopes), prelu, 25)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), tanh, 30)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), sigmoid, 40)                                                  \
    X(OPTIONAL, MESSAGE(NetScalars), hard_sigmoid, 41)                                             \
    X(OPTIONAL, MESSAGE(NetScalars), elu, 50)                                                      \
    X(OPTIONAL, MESSAGE(NetScalars), softsign, 60)                                                 \
    X(OPTIONAL, MESSAGE(NetScalars), softplus, 70)
PROTO_MESSAGE(NetActivation, NET_ACTIVATION_FIELDS)

#define NET_INNER_PRODUCT_FIELDS(X)                                                                \
    X(OPTIONAL, UINT64, inputs, 1)                                                                 \
    X(OPTIONAL, UINT64, outputs, 2)                                                                \
    X(OPTIONAL, BOOL, has_bias, 10)                                                                \
    X(OPTIONAL, MESSAGE(NetWeights), weights, 20)                                                  \
    X(OPTIONAL, MESSAGE(NetWeights), bias, 21)
PROTO_MESSAGE(NetInnerProduct, NET_INNER_PRODUCT_FIELDS)

#define NET_BATCH_NORM_FIELDS(X)                                                                   \
    X(OPTIONAL, UINT64, channels, 1)                                                               \
    X(OPTIONAL, BOOL, computes_statistics, 5)                                                      \
    X(OPTIONAL, BOOL, is_instance_norm, 6)                                                         \
    X(OPTIONAL, FLOAT, epsilon, 10)                                                                \
    X(OPTIONAL, MESSAGE(NetWeights), gamma, 15)                                                    \
    X(OPTIONAL, MESSAGE(NetWeights), beta, 16)                                                     \
    X(OPTIONAL, MESSAGE(NetWeights), mean, 17)                                                     \
    X(OPTIONAL, MESSAGE(NetWeights), variance, 18)
PROTO_MESSAGE(NetBatchNorm, NET_BATCH_NORM_FIELDS)

#define NET_PADDING_FIELDS(X)                                                                      \
    X(OPTIONAL, MESSAGE(NetScalars), constant, 1)                                                  \
    X(OPTIONAL, MESSAGE(NetScalars), reflection, 2)                                                \
    X(OPTIONAL, MESSAGE(NetScalars), replication, 3)                                               \
    X(OPTIONAL, MESSAGE(NetBorders), borders, 10)
PROTO_MESSAGE(NetPadding, NET_PADDING_FIELDS)

#define NET_UPSAMPLE_FIELDS(X)                                                                     \
    X(REPEATED, UINT64, factors, 1)                                                                \
    X(OPTIONAL, INT32, mode, 5)                                                                    \
    X(OPTIONAL, INT32, linear_mode, 6)                                                             \
    X(REPEATED, FLOAT, fractional_factors, 7)
PROTO_MESSAGE(NetUpsample, NET_UPSAMPLE_FIELDS)

#define NET_UNARY_FIELDS(X)                                                                        \
    X(OPTIONAL, INT32, type, 1)                                                                    \
    X(OPTIONAL, FLOAT, alpha, 2)                                                                   \
    X(OPTIONAL, FLOAT, epsilon, 3)                                                                 \
    X(OPTIONAL, FLOAT, shift, 4)                                                                   \
    X(OPTIONAL, FLOAT, scale, 5)
PROTO_MESSAGE(NetUnary, NET_UNARY_FIELDS)

#define NET_CONSTANT_FIELDS(X)                                                                     \
    X(REPEATED, UINT64, shape, 1)                                                                  \
    X(OPTIONAL, MESSAGE(NetWeights), data, 2)
PROTO_MESSAGE(NetConstant, NET_CONSTANT_FIELDS)

#define NET_CONCAT_FIELDS(X) X(OPTIONAL, BOOL, along_sequence, 100)
PROTO_MESSAGE(NetConcat, NET_CONCAT_FIELDS)

#define NET_INTEGERS_FIELDS(X) X(REPEATED, INT64, values, 1)
PROTO_MESSAGE(NetIntegers, NET_INTEGERS_FIELDS)

#define NET_AXIS_FIELDS(X)                                                                         \
    X(OPTIONAL, INT64, axis, 1)                                                                    \
    X(OPTIONAL, BOOL, interleaves, 2)
PROTO_MESSAGE(NetAxis, NET_AXIS_FIELDS)

#define NET_MATRIX_PRODUCT_FIELDS(X)                                                               \
    X(OPTIONAL, BOOL, transposes_a, 1)                                                             \
    X(OPTIONAL, BOOL, transposes_b, 2)                                                             \
    X(OPTIONAL, UINT64, inputs, 5)                                                                 \
    X(OPTIONAL, UINT64, outputs, 6)                                                                \
    X(OPTIONAL, BOOL, has_bias, 7)                                                                 \
    X(OPTIONAL, MESSAGE(NetWeights), weights, 8)                                                   \
    X(OPTIONAL, MESSAGE(NetWeights), bias, 9)
PROTO_MESSAGE(NetMatrixProduct, NET_MATRIX_PRODUCT_FIELDS)

#define NET_LAYER_FIELDS(X)                                                                        \
    X(OPTIONAL, STRING, name, 1)                                                                   \
    X(REPEATED, STRING, inputs, 2)                                                                 \
    X(REPEATED, STRING, outputs, 3)                                                                \
    X(IGNORED, ANY, input_types, 4)                                                                \
    X(IGNORED, ANY, output_types, 5)                                                               \
    X(IGNORED, ANY, is_updatable, 10)                                                              \
    X(OPTIONAL, MESSAGE(NetConvolution), convolution, 100)                                         \
    X(OPTIONAL, MESSAGE(NetPooling), pooling, 120)                                                 \
    X(OPTIONAL, MESSAGE(NetActivation), activation, 130)                                           \
    X(OPTIONAL, MESSAGE(NetInnerProduct), inner_product, 140)                                      \
    X(OPTIONAL, MESSAGE(NetBatchNorm), batch_norm, 160)                                            \
    X(OPTIONAL, MESSAGE(NetScalars), softmax, 175)                                                 \
    X(OPTIONAL, MESSAGE(NetPadding), padding, 200)                                                 \
    X(OPTIONAL, MESSAGE(NetUpsample), upsample, 210)                                               \
    X(OPTIONAL, MESSAGE(NetUnary), unary, 220)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), add, 230)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), multiply, 231)                                                \
    X(OPTIONAL, MESSAGE(NetMode), flatten, 301)                                                    \
    X(OPTIONAL, MESSAGE(NetConcat), concat, 320)                                                   \
    X(OPTIONAL, MESSAGE(NetScalars), add_broadcastable, 880)                                       \
    X(OPTIONAL, MESSAGE(NetScalars), divide_broadcastable, 890)                                    \
    X(OPTIONAL, MESSAGE(NetScalars), multiply_broadcastable, 900)                                  \
    X(OPTIONAL, MESSAGE(NetAxis), softmax_nd, 950)                                                 \
    X(OPTIONAL, MESSAGE(NetAxis), concat_nd, 980)                                                  \
    X(OPTIONAL, MESSAGE(NetIntegers), transpose, 985)                                              \
    X(OPTIONAL, MESSAGE(NetMatrixProduct), matrix_product, 1045)                                   \
    X(OPTIONAL, MESSAGE(NetConstant), constant_nd, 1070)                                           \
    X(OPTIONAL, MESSAGE(NetIntegers), reshape_static, 1140)
PROTO_MESSAGE(NetLayer, NET_LAYER_FIELDS)

#define NET_SCALER_FIELDS(X)                                                                       \
    X(OPTIONAL, FLOAT, scale, 10)                                                                  \
    X(OPTIONAL, FLOAT, blue, 20)                                                                   \
    X(OPTIONAL, FLOAT, green, 21)                                                                  \
    X(OPTIONAL, FLOAT, red, 22)                                                                    \
    X(OPTIONAL, FLOAT, gray, 30)
PROTO_MESSAGE(NetScaler, NET_SCALER_FIELDS)

#define NET_PREPROCESSING_FIELDS(X)                                                                \
    X(OPTIONAL, STRING, feature, 1)                                                                \
    X(OPTIONAL, MESSAGE(NetScaler), scaler, 10)                                                    \
    X(OPTIONAL, MESSAGE(NetFloats), mean_image, 11)
PROTO_MESSAGE(NetPreprocessing, NET_PREPROCESSING_FIELDS)

#define NET_STRINGS_FIELDS(X) X(REPEATED, STRING, values, 1)
PROTO_MESSAGE(NetStrings, NET_STRINGS_FIELDS)

// A classifier and a regressor have the same fields as a plain network.
#define NETWORK_FIELDS(X)                                                                          \
    X(REPEATED, MESSAGE(NetLayer), layers, 1)                                                      \
    X(REPEATED, MESSAGE(NetPreprocessing), preprocessing, 2)                                       \
    X(OPTIONAL, INT32, exact_arrays, 5)                                                            \
    X(OPTIONAL, INT32, exact_images, 6)                                                            \
    X(OPTIONAL, MESSAGE(NetStrings), string_labels, 100)                                           \
    X(OPTIONAL, MESSAGE(NetIntegers), integer_labels, 101)                                         \
    X(OPTIONAL, STRING, probabilities, 200)
PROTO_MESSAGE(Network, NETWORK_FIELDS)
