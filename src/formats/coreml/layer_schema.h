// The settings and weights of the layers of the neural networks that came before ML Programs.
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

#define NET_SLOPES_FIELDS(X)                                                                       \
    X(OPTIONAL, MESSAGE(NetWeights), alpha, 1)                                                     \
    X(OPTIONAL, MESSAGE(NetWeights), beta, 2)
PROTO_MESSAGE(NetSlopes, NET_SLOPES_FIELDS)

#define NET_ACTIVATION_FIELDS(X)                                                                   \
    X(OPTIONAL, MESSAGE(NetScalars), linear, 5)                                                    \
    X(OPTIONAL, MESSAGE(NetScalars), relu, 10)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), leaky_relu, 15)                                               \
    X(OPTIONAL, MESSAGE(NetScalars), thresholded_relu, 20)                                         \
    X(OPTIONAL, MESSAGE(NetSlopes), prelu, 25)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), tanh, 30)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), scaled_tanh, 31)                                              \
    X(OPTIONAL, MESSAGE(NetScalars), sigmoid, 40)                                                  \
    X(OPTIONAL, MESSAGE(NetScalars), hard_sigmoid, 41)                                             \
    X(OPTIONAL, MESSAGE(NetScalars), elu, 50)                                                      \
    X(OPTIONAL, MESSAGE(NetScalars), softsign, 60)                                                 \
    X(OPTIONAL, MESSAGE(NetScalars), softplus, 70)                                                 \
    X(OPTIONAL, MESSAGE(NetSlopes), scaled_softplus, 71)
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
    X(OPTIONAL, BOOL, interleave, 2)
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

#define NET_EMBEDDING_FIELDS(X)                                                                    \
    X(OPTIONAL, UINT64, count, 1)                                                                  \
    X(OPTIONAL, UINT64, width, 2)                                                                  \
    X(OPTIONAL, BOOL, has_bias, 3)                                                                 \
    X(OPTIONAL, BOOL, has_old_bias, 10)                                                            \
    X(OPTIONAL, MESSAGE(NetWeights), weights, 20)                                                  \
    X(OPTIONAL, MESSAGE(NetWeights), bias, 21)
PROTO_MESSAGE(NetEmbedding, NET_EMBEDDING_FIELDS)

#define NET_MEAN_NORM_FIELDS(X)                                                                    \
    X(OPTIONAL, BOOL, across_channels, 1)                                                          \
    X(OPTIONAL, BOOL, divides, 2)                                                                  \
    X(OPTIONAL, FLOAT, epsilon, 3)
PROTO_MESSAGE(NetMeanNorm, NET_MEAN_NORM_FIELDS)

#define NET_LAYER_NORM_FIELDS(X)                                                                   \
    X(REPEATED, INT64, shape, 1)                                                                   \
    X(OPTIONAL, FLOAT, epsilon, 2)                                                                 \
    X(OPTIONAL, MESSAGE(NetWeights), gamma, 3)                                                     \
    X(OPTIONAL, MESSAGE(NetWeights), beta, 4)
PROTO_MESSAGE(NetLayerNorm, NET_LAYER_NORM_FIELDS)

#define NET_CROP_FIELDS(X)                                                                         \
    X(OPTIONAL, MESSAGE(NetBorders), borders, 1)                                                   \
    X(REPEATED, UINT64, offsets, 5)
PROTO_MESSAGE(NetCrop, NET_CROP_FIELDS)

#define NET_RESIZE_FIELDS(X)                                                                       \
    X(REPEATED, UINT64, sizes, 1)                                                                  \
    X(OPTIONAL, MESSAGE(NetMode), sampling, 2)
PROTO_MESSAGE(NetResize, NET_RESIZE_FIELDS)

// A bias layer has just the first two.
#define NET_SCALE_FIELDS(X)                                                                        \
    X(REPEATED, UINT64, shape, 1)                                                                  \
    X(OPTIONAL, MESSAGE(NetWeights), weights, 2)                                                   \
    X(OPTIONAL, BOOL, has_bias, 3)                                                                 \
    X(REPEATED, UINT64, bias_shape, 4)                                                             \
    X(OPTIONAL, MESSAGE(NetWeights), bias, 5)
PROTO_MESSAGE(NetScale, NET_SCALE_FIELDS)

#define NET_REDUCE_FIELDS(X)                                                                       \
    X(OPTIONAL, INT32, mode, 1)                                                                    \
    X(OPTIONAL, FLOAT, epsilon, 2)                                                                 \
    X(OPTIONAL, INT32, axes, 3)
PROTO_MESSAGE(NetReduce, NET_REDUCE_FIELDS)

#define NET_RESHAPE_FIELDS(X)                                                                      \
    X(REPEATED, INT64, shape, 1)                                                                   \
    X(OPTIONAL, INT32, channels_last, 2)
PROTO_MESSAGE(NetReshape, NET_RESHAPE_FIELDS)

#define NET_REORGANIZE_FIELDS(X)                                                                   \
    X(OPTIONAL, INT32, mode, 1)                                                                    \
    X(OPTIONAL, UINT64, size, 2)
PROTO_MESSAGE(NetReorganize, NET_REORGANIZE_FIELDS)

#define NET_SLICE_FIELDS(X)                                                                        \
    X(OPTIONAL, INT64, start, 1)                                                                   \
    X(OPTIONAL, INT64, end, 2)                                                                     \
    X(OPTIONAL, UINT64, step, 3)                                                                   \
    X(OPTIONAL, INT32, axis, 4)
PROTO_MESSAGE(NetSlice, NET_SLICE_FIELDS)

#define NET_FLAGS_FIELDS(X) X(REPEATED, BOOL, values, 1)
PROTO_MESSAGE(NetFlags, NET_FLAGS_FIELDS)

#define NET_FILL_FIELDS(X)                                                                         \
    X(OPTIONAL, FLOAT, value, 1)                                                                   \
    X(REPEATED, UINT64, shape, 2)
PROTO_MESSAGE(NetFill, NET_FILL_FIELDS)

#define NET_RANGE_FIELDS(X)                                                                        \
    X(OPTIONAL, FLOAT, end, 1)                                                                     \
    X(OPTIONAL, FLOAT, start, 2)                                                                   \
    X(OPTIONAL, FLOAT, step, 3)
PROTO_MESSAGE(NetRange, NET_RANGE_FIELDS)

#define NET_ARG_REDUCE_FIELDS(X)                                                                   \
    X(OPTIONAL, INT64, axis, 1)                                                                    \
    X(OPTIONAL, BOOL, drops_axis, 2)
PROTO_MESSAGE(NetArgReduce, NET_ARG_REDUCE_FIELDS)

#define NET_SIMPLE_RECURRENT_FIELDS(X)                                                             \
    X(OPTIONAL, UINT64, inputs, 1)                                                                 \
    X(OPTIONAL, UINT64, units, 2)                                                                  \
    X(OPTIONAL, MESSAGE(NetActivation), activation, 10)                                            \
    X(OPTIONAL, BOOL, gives_all, 15)                                                               \
    X(OPTIONAL, BOOL, has_bias, 20)                                                                \
    X(OPTIONAL, MESSAGE(NetWeights), weights, 30)                                                  \
    X(OPTIONAL, MESSAGE(NetWeights), recurrent, 31)                                                \
    X(OPTIONAL, MESSAGE(NetWeights), bias, 32)                                                     \
    X(OPTIONAL, BOOL, reverses, 100)
PROTO_MESSAGE(NetSimpleRecurrent, NET_SIMPLE_RECURRENT_FIELDS)

#define NET_GRU_FIELDS(X)                                                                          \
    X(OPTIONAL, UINT64, inputs, 1)                                                                 \
    X(OPTIONAL, UINT64, units, 2)                                                                  \
    X(REPEATED, MESSAGE(NetActivation), activations, 10)                                           \
    X(OPTIONAL, BOOL, gives_all, 15)                                                               \
    X(OPTIONAL, BOOL, has_bias, 20)                                                                \
    X(OPTIONAL, MESSAGE(NetWeights), weights_z, 30)                                                \
    X(OPTIONAL, MESSAGE(NetWeights), weights_r, 31)                                                \
    X(OPTIONAL, MESSAGE(NetWeights), weights_n, 32)                                                \
    X(OPTIONAL, MESSAGE(NetWeights), recurrent_z, 50)                                              \
    X(OPTIONAL, MESSAGE(NetWeights), recurrent_r, 51)                                              \
    X(OPTIONAL, MESSAGE(NetWeights), recurrent_n, 52)                                              \
    X(OPTIONAL, MESSAGE(NetWeights), bias_z, 70)                                                   \
    X(OPTIONAL, MESSAGE(NetWeights), bias_r, 71)                                                   \
    X(OPTIONAL, MESSAGE(NetWeights), bias_n, 72)                                                   \
    X(OPTIONAL, BOOL, reverses, 100)
PROTO_MESSAGE(NetGru, NET_GRU_FIELDS)

#define NET_LSTM_SETTINGS_FIELDS(X)                                                                \
    X(OPTIONAL, BOOL, gives_all, 10)                                                               \
    X(OPTIONAL, BOOL, has_bias, 20)                                                                \
    X(OPTIONAL, BOOL, adds_forget_bias, 30)                                                        \
    X(OPTIONAL, BOOL, has_peepholes, 40)                                                           \
    X(OPTIONAL, BOOL, couples_gates, 50)                                                           \
    X(OPTIONAL, FLOAT, cell_limit, 60)
PROTO_MESSAGE(NetLstmSettings, NET_LSTM_SETTINGS_FIELDS)

#define NET_LSTM_WEIGHTS_FIELDS(X)                                                                 \
    X(OPTIONAL, MESSAGE(NetWeights), weights_i, 1)                                                 \
    X(OPTIONAL, MESSAGE(NetWeights), weights_f, 2)                                                 \
    X(OPTIONAL, MESSAGE(NetWeights), weights_g, 3)                                                 \
    X(OPTIONAL, MESSAGE(NetWeights), weights_o, 4)                                                 \
    X(OPTIONAL, MESSAGE(NetWeights), recurrent_i, 20)                                              \
    X(OPTIONAL, MESSAGE(NetWeights), recurrent_f, 21)                                              \
    X(OPTIONAL, MESSAGE(NetWeights), recurrent_g, 22)                                              \
    X(OPTIONAL, MESSAGE(NetWeights), recurrent_o, 23)                                              \
    X(OPTIONAL, MESSAGE(NetWeights), bias_i, 40)                                                   \
    X(OPTIONAL, MESSAGE(NetWeights), bias_f, 41)                                                   \
    X(OPTIONAL, MESSAGE(NetWeights), bias_g, 42)                                                   \
    X(OPTIONAL, MESSAGE(NetWeights), bias_o, 43)                                                   \
    X(OPTIONAL, MESSAGE(NetWeights), peephole_i, 60)                                               \
    X(OPTIONAL, MESSAGE(NetWeights), peephole_f, 61)                                               \
    X(OPTIONAL, MESSAGE(NetWeights), peephole_o, 62)
PROTO_MESSAGE(NetLstmWeights, NET_LSTM_WEIGHTS_FIELDS)

// For one direction and for two.
#define NET_LSTM_FIELDS(X)                                                                         \
    X(OPTIONAL, UINT64, inputs, 1)                                                                 \
    X(OPTIONAL, UINT64, units, 2)                                                                  \
    X(REPEATED, MESSAGE(NetActivation), activations, 10)                                           \
    X(REPEATED, MESSAGE(NetActivation), backward_activations, 11)                                  \
    X(OPTIONAL, MESSAGE(NetLstmSettings), settings, 15)                                            \
    X(REPEATED, MESSAGE(NetLstmWeights), directions, 20)                                           \
    X(OPTIONAL, BOOL, reverses, 100)
PROTO_MESSAGE(NetLstm, NET_LSTM_FIELDS)

#define NET_SORT_FIELDS(X)                                                                         \
    X(OPTIONAL, INT64, axis, 1)                                                                    \
    X(OPTIONAL, BOOL, descends, 2)
PROTO_MESSAGE(NetSort, NET_SORT_FIELDS)

// The fields of the remaining messages are named after the arguments of a program's operations.

#define NET_RESPONSE_NORM_FIELDS(X)                                                                \
    X(OPTIONAL, FLOAT, alpha, 1)                                                                   \
    X(OPTIONAL, FLOAT, beta, 2)                                                                    \
    X(OPTIONAL, UINT64, size, 3)                                                                   \
    X(OPTIONAL, FLOAT, k, 4)
PROTO_MESSAGE(NetResponseNorm, NET_RESPONSE_NORM_FIELDS)

#define NET_AXES_FIELDS(X)                                                                         \
    X(REPEATED, INT64, axes, 1)                                                                    \
    X(OPTIONAL, BOOL, takes_all, 2)
PROTO_MESSAGE(NetAxes, NET_AXES_FIELDS)

#define NET_REDUCE_AXES_FIELDS(X)                                                                  \
    X(REPEATED, INT64, axes, 1)                                                                    \
    X(OPTIONAL, BOOL, keep_dims, 2)                                                                \
    X(OPTIONAL, BOOL, takes_all, 3)
PROTO_MESSAGE(NetReduceAxes, NET_REDUCE_AXES_FIELDS)

#define NET_SCATTER_FIELDS(X)                                                                      \
    X(OPTIONAL, INT64, axis, 1)                                                                    \
    X(OPTIONAL, INT32, mode, 2)
PROTO_MESSAGE(NetScatter, NET_SCATTER_FIELDS)

#define NET_TILE_FIELDS(X) X(REPEATED, UINT64, reps, 1)
PROTO_MESSAGE(NetTile, NET_TILE_FIELDS)

#define NET_SPLIT_FIELDS(X)                                                                        \
    X(OPTIONAL, INT64, axis, 1)                                                                    \
    X(OPTIONAL, UINT64, num_splits, 2)                                                             \
    X(REPEATED, UINT64, split_sizes, 3)
PROTO_MESSAGE(NetSplit, NET_SPLIT_FIELDS)

#define NET_SLICE_BY_INDEX_FIELDS(X)                                                               \
    X(REPEATED, INT64, begin, 1)                                                                   \
    X(REPEATED, BOOL, begin_mask, 2)                                                               \
    X(REPEATED, INT64, end, 3)                                                                     \
    X(REPEATED, BOOL, end_mask, 4)                                                                 \
    X(REPEATED, INT64, stride, 5)                                                                  \
    X(REPEATED, BOOL, squeeze_mask, 6)
PROTO_MESSAGE(NetSliceByIndex, NET_SLICE_BY_INDEX_FIELDS)

#define NET_TOP_FIELDS(X)                                                                          \
    X(OPTIONAL, INT64, axis, 1)                                                                    \
    X(OPTIONAL, UINT64, k, 2)                                                                      \
    X(OPTIONAL, BOOL, ascending, 3)
PROTO_MESSAGE(NetTop, NET_TOP_FIELDS)

#define NET_PAD_FIELDS(X)                                                                          \
    X(OPTIONAL, FLOAT, constant_val, 1)                                                            \
    X(REPEATED, UINT64, pad, 2)
PROTO_MESSAGE(NetPad, NET_PAD_FIELDS)

#define NET_BAND_FIELDS(X)                                                                         \
    X(OPTIONAL, INT64, lower, 1)                                                                   \
    X(OPTIONAL, INT64, upper, 2)
PROTO_MESSAGE(NetBand, NET_BAND_FIELDS)

#define NET_ONE_HOT_FIELDS(X)                                                                      \
    X(OPTIONAL, UINT64, one_hot_vector_size, 1)                                                    \
    X(OPTIONAL, INT64, axis, 2)                                                                    \
    X(OPTIONAL, FLOAT, on_value, 3)                                                                \
    X(OPTIONAL, FLOAT, off_value, 4)
PROTO_MESSAGE(NetOneHot, NET_ONE_HOT_FIELDS)

#define NET_CUMULATIVE_SUM_FIELDS(X)                                                               \
    X(OPTIONAL, INT64, axis, 1)                                                                    \
    X(OPTIONAL, BOOL, exclusive, 2)                                                                \
    X(OPTIONAL, BOOL, reverse, 3)
PROTO_MESSAGE(NetCumulativeSum, NET_CUMULATIVE_SUM_FIELDS)
