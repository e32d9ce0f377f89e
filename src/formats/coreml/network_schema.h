// The neural networks that came before ML Programs.
#pragma once

#include "formats/coreml/layer_schema.h"

// A layer has one of these members. One that does what an operation of a program does has its name,
// with `_dynamic` after it if that is the second layer of the name.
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
    X(OPTIONAL, MESSAGE(NetEmbedding), embedding, 150)                                             \
    X(OPTIONAL, MESSAGE(NetBatchNorm), batch_norm, 160)                                            \
    X(OPTIONAL, MESSAGE(NetMeanNorm), mean_norm, 165)                                              \
    X(OPTIONAL, MESSAGE(NetScalars), l2_norm, 170)                                                 \
    X(OPTIONAL, MESSAGE(NetScalars), softmax, 175)                                                 \
    X(OPTIONAL, MESSAGE(NetResponseNorm), local_response_norm, 180)                                \
    X(OPTIONAL, MESSAGE(NetCrop), crop, 190)                                                       \
    X(OPTIONAL, MESSAGE(NetPadding), padding, 200)                                                 \
    X(OPTIONAL, MESSAGE(NetUpsample), upsample, 210)                                               \
    X(OPTIONAL, MESSAGE(NetResize), resize_bilinear, 211)                                          \
    X(OPTIONAL, MESSAGE(NetUnary), unary, 220)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), add, 230)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), multiply, 231)                                                \
    X(OPTIONAL, MESSAGE(NetScalars), average, 240)                                                 \
    X(OPTIONAL, MESSAGE(NetScale), scale, 245)                                                     \
    X(OPTIONAL, MESSAGE(NetScale), bias, 250)                                                      \
    X(OPTIONAL, MESSAGE(NetScalars), max, 260)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), min, 261)                                                     \
    X(OPTIONAL, MESSAGE(NetMode), dot, 270)                                                        \
    X(OPTIONAL, MESSAGE(NetReduce), reduce, 280)                                                   \
    X(OPTIONAL, MESSAGE(NetConstant), constant, 290)                                               \
    X(OPTIONAL, MESSAGE(NetReshape), reshape, 300)                                                 \
    X(OPTIONAL, MESSAGE(NetMode), flatten, 301)                                                    \
    X(OPTIONAL, MESSAGE(NetIntegers), permute, 310)                                                \
    X(OPTIONAL, MESSAGE(NetConcat), concat, 320)                                                   \
    X(OPTIONAL, MESSAGE(NetMode), split_channels, 330)                                             \
    X(OPTIONAL, MESSAGE(NetReorganize), reorganize, 345)                                           \
    X(OPTIONAL, MESSAGE(NetSlice), slice, 350)                                                     \
    X(OPTIONAL, MESSAGE(NetSimpleRecurrent), simple_recurrent, 400)                                \
    X(OPTIONAL, MESSAGE(NetGru), gru, 410)                                                         \
    X(OPTIONAL, MESSAGE(NetLstm), lstm, 420)                                                       \
    X(OPTIONAL, MESSAGE(NetLstm), bidirectional_lstm, 430)                                         \
    X(OPTIONAL, MESSAGE(NetScalars), identity, 600)                                                \
    X(OPTIONAL, MESSAGE(NetRange), range, 635)                                                     \
    X(OPTIONAL, MESSAGE(NetRange), range_dynamic, 640)                                             \
    X(OPTIONAL, MESSAGE(NetScalars), clip, 660)                                                    \
    X(OPTIONAL, MESSAGE(NetScalars), ceil, 665)                                                    \
    X(OPTIONAL, MESSAGE(NetScalars), floor, 670)                                                   \
    X(OPTIONAL, MESSAGE(NetScalars), sign, 680)                                                    \
    X(OPTIONAL, MESSAGE(NetScalars), round, 685)                                                   \
    X(OPTIONAL, MESSAGE(NetScalars), exp2, 700)                                                    \
    X(OPTIONAL, MESSAGE(NetScalars), sin, 710)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), cos, 715)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), tan, 720)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), asin, 730)                                                    \
    X(OPTIONAL, MESSAGE(NetScalars), acos, 735)                                                    \
    X(OPTIONAL, MESSAGE(NetScalars), atan, 740)                                                    \
    X(OPTIONAL, MESSAGE(NetScalars), sinh, 750)                                                    \
    X(OPTIONAL, MESSAGE(NetScalars), cosh, 755)                                                    \
    X(OPTIONAL, MESSAGE(NetScalars), tanh, 760)                                                    \
    X(OPTIONAL, MESSAGE(NetScalars), atanh, 780)                                                   \
    X(OPTIONAL, MESSAGE(NetScalars), erf, 790)                                                     \
    X(OPTIONAL, MESSAGE(NetMode), gelu, 795)                                                       \
    X(OPTIONAL, MESSAGE(NetScalars), equal, 815)                                                   \
    X(OPTIONAL, MESSAGE(NetScalars), not_equal, 820)                                               \
    X(OPTIONAL, MESSAGE(NetScalars), less, 825)                                                    \
    X(OPTIONAL, MESSAGE(NetScalars), less_equal, 827)                                              \
    X(OPTIONAL, MESSAGE(NetScalars), greater, 830)                                                 \
    X(OPTIONAL, MESSAGE(NetScalars), greater_equal, 832)                                           \
    X(OPTIONAL, MESSAGE(NetScalars), logical_or, 840)                                              \
    X(OPTIONAL, MESSAGE(NetScalars), logical_xor, 845)                                             \
    X(OPTIONAL, MESSAGE(NetScalars), logical_not, 850)                                             \
    X(OPTIONAL, MESSAGE(NetScalars), logical_and, 855)                                             \
    X(OPTIONAL, MESSAGE(NetScalars), minimum, 870)                                                 \
    X(OPTIONAL, MESSAGE(NetScalars), maximum, 875)                                                 \
    X(OPTIONAL, MESSAGE(NetScalars), add_broadcastable, 880)                                       \
    X(OPTIONAL, MESSAGE(NetScalars), pow, 885)                                                     \
    X(OPTIONAL, MESSAGE(NetScalars), divide_broadcastable, 890)                                    \
    X(OPTIONAL, MESSAGE(NetScalars), floor_div, 895)                                               \
    X(OPTIONAL, MESSAGE(NetScalars), multiply_broadcastable, 900)                                  \
    X(OPTIONAL, MESSAGE(NetScalars), sub, 905)                                                     \
    X(OPTIONAL, MESSAGE(NetTile), tile, 920)                                                       \
    X(OPTIONAL, MESSAGE(NetAxis), stack, 925)                                                      \
    X(OPTIONAL, MESSAGE(NetAxis), gather, 930)                                                     \
    X(OPTIONAL, MESSAGE(NetScatter), scatter, 935)                                                 \
    X(OPTIONAL, MESSAGE(NetScalars), gather_nd, 940)                                               \
    X(OPTIONAL, MESSAGE(NetMode), scatter_nd, 945)                                                 \
    X(OPTIONAL, MESSAGE(NetAxis), softmax_nd, 950)                                                 \
    X(OPTIONAL, MESSAGE(NetAxis), gather_along_axis, 952)                                          \
    X(OPTIONAL, MESSAGE(NetScatter), scatter_along_axis, 954)                                      \
    X(OPTIONAL, MESSAGE(NetFlags), reverse, 960)                                                   \
    X(OPTIONAL, MESSAGE(NetSplit), split, 975)                                                     \
    X(OPTIONAL, MESSAGE(NetAxis), concat_nd, 980)                                                  \
    X(OPTIONAL, MESSAGE(NetIntegers), transpose, 985)                                              \
    X(OPTIONAL, MESSAGE(NetSliceByIndex), slice_by_index, 995)                                     \
    X(OPTIONAL, MESSAGE(NetSliceByIndex), slice_by_index_dynamic, 1000)                            \
    X(OPTIONAL, MESSAGE(NetTop), topk, 1015)                                                       \
    X(OPTIONAL, MESSAGE(NetArgReduce), argmin, 1020)                                               \
    X(OPTIONAL, MESSAGE(NetArgReduce), argmax, 1025)                                               \
    X(OPTIONAL, MESSAGE(NetEmbedding), embedding_nd, 1040)                                         \
    X(OPTIONAL, MESSAGE(NetMatrixProduct), matrix_product, 1045)                                   \
    X(OPTIONAL, MESSAGE(NetScalars), shape, 1065)                                                  \
    X(OPTIONAL, MESSAGE(NetConstant), constant_nd, 1070)                                           \
    X(OPTIONAL, MESSAGE(NetFill), fill_like, 1080)                                                 \
    X(OPTIONAL, MESSAGE(NetFill), fill_static, 1085)                                               \
    X(OPTIONAL, MESSAGE(NetFill), fill, 1090)                                                      \
    X(OPTIONAL, MESSAGE(NetScalars), broadcast_like, 1100)                                         \
    X(OPTIONAL, MESSAGE(NetIntegers), broadcast_static, 1105)                                      \
    X(OPTIONAL, MESSAGE(NetScalars), broadcast_dynamic, 1110)                                      \
    X(OPTIONAL, MESSAGE(NetAxes), squeeze, 1120)                                                   \
    X(OPTIONAL, MESSAGE(NetAxes), expand_dims, 1125)                                               \
    X(OPTIONAL, MESSAGE(NetAxis), flatten2d, 1130)                                                 \
    X(OPTIONAL, MESSAGE(NetScalars), reshape_like, 1135)                                           \
    X(OPTIONAL, MESSAGE(NetIntegers), reshape_static, 1140)                                        \
    X(OPTIONAL, MESSAGE(NetScalars), reshape_dynamic, 1145)                                        \
    X(OPTIONAL, MESSAGE(NetIntegers), reshape_in_rank, 1150)                                       \
    X(OPTIONAL, MESSAGE(NetPad), pad, 1155)                                                        \
    X(OPTIONAL, MESSAGE(NetReduceAxes), reduce_l1_norm, 1250)                                      \
    X(OPTIONAL, MESSAGE(NetReduceAxes), reduce_l2_norm, 1255)                                      \
    X(OPTIONAL, MESSAGE(NetReduceAxes), reduce_max, 1260)                                          \
    X(OPTIONAL, MESSAGE(NetReduceAxes), reduce_min, 1265)                                          \
    X(OPTIONAL, MESSAGE(NetReduceAxes), reduce_sum, 1270)                                          \
    X(OPTIONAL, MESSAGE(NetReduceAxes), reduce_prod, 1275)                                         \
    X(OPTIONAL, MESSAGE(NetReduceAxes), reduce_mean, 1280)                                         \
    X(OPTIONAL, MESSAGE(NetReduceAxes), reduce_log_sum, 1285)                                      \
    X(OPTIONAL, MESSAGE(NetReduceAxes), reduce_sum_square, 1290)                                   \
    X(OPTIONAL, MESSAGE(NetReduceAxes), reduce_log_sum_exp, 1295)                                  \
    X(OPTIONAL, MESSAGE(NetBand), band_part, 1315)                                                 \
    X(OPTIONAL, MESSAGE(NetScalars), select, 1330)                                                 \
    X(OPTIONAL, MESSAGE(NetLayerNorm), layer_norm, 1350)                                           \
    X(OPTIONAL, MESSAGE(NetOneHot), one_hot, 1450)                                                 \
    X(OPTIONAL, MESSAGE(NetCumulativeSum), cumsum, 1455)                                           \
    X(OPTIONAL, MESSAGE(NetScalars), clamped_relu, 1460)                                           \
    X(OPTIONAL, MESSAGE(NetSort), sort, 1461)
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
