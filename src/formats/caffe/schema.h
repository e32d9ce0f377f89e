// The fields of Caffe's files that nnferry uses or may skip.
#pragma once

#include "wire/proto.h"

// Forks disagree on the numbers of their own fields, so those that have no settled one get a
// number that no file uses, and are known by name alone.
enum { TEXT_ONLY = 500000000 };

// clang-format off
#define CAFFE_PHASES(X) \
    X(CAFFE_PHASE_TRAIN, 0) X(CAFFE_PHASE_TEST, 1)
PROTO_ENUM(CaffePhase, "CAFFE_PHASE_", CAFFE_PHASES)

#define CAFFE_ELTWISE_OPERATIONS(X) \
    X(CAFFE_ELTWISE_PROD, 0) X(CAFFE_ELTWISE_SUM, 1) X(CAFFE_ELTWISE_MAX, 2)
PROTO_ENUM(CaffeEltwiseOperation, "CAFFE_ELTWISE_", CAFFE_ELTWISE_OPERATIONS)

#define CAFFE_REGIONS(X) \
    X(CAFFE_REGION_ACROSS_CHANNELS, 0) X(CAFFE_REGION_WITHIN_CHANNEL, 1)
PROTO_ENUM(CaffeRegion, "CAFFE_REGION_", CAFFE_REGIONS)

#define CAFFE_POOL_METHODS(X) \
    X(CAFFE_POOL_MAX, 0) X(CAFFE_POOL_AVE, 1) X(CAFFE_POOL_STOCHASTIC, 2)
PROTO_ENUM(CaffePoolMethod, "CAFFE_POOL_", CAFFE_POOL_METHODS)

#define CAFFE_ROUND_MODES(X) \
    X(CAFFE_ROUND_CEIL, 0) X(CAFFE_ROUND_FLOOR, 1)
PROTO_ENUM(CaffeRoundMode, "CAFFE_ROUND_", CAFFE_ROUND_MODES)

#define CAFFE_REDUCTION_OPERATIONS(X) \
    X(CAFFE_REDUCTION_SUM, 1) X(CAFFE_REDUCTION_ASUM, 2) X(CAFFE_REDUCTION_SUMSQ, 3) \
    X(CAFFE_REDUCTION_MEAN, 4)
PROTO_ENUM(CaffeReductionOperation, "CAFFE_REDUCTION_", CAFFE_REDUCTION_OPERATIONS)

#define CAFFE_CODE_TYPES(X) \
    X(CAFFE_CODE_CORNER, 1) X(CAFFE_CODE_CENTER_SIZE, 2) X(CAFFE_CODE_CORNER_SIZE, 3)
PROTO_ENUM(CaffeCodeType, "CAFFE_CODE_", CAFFE_CODE_TYPES)

#define CAFFE_V1_TYPES(X) \
    X(CAFFE_V1_NONE, 0) X(CAFFE_V1_ACCURACY, 1) X(CAFFE_V1_BNLL, 2) X(CAFFE_V1_CONCAT, 3) \
    X(CAFFE_V1_CONVOLUTION, 4) X(CAFFE_V1_DATA, 5) X(CAFFE_V1_DROPOUT, 6) \
    X(CAFFE_V1_EUCLIDEAN_LOSS, 7) X(CAFFE_V1_FLATTEN, 8) X(CAFFE_V1_HDF5_DATA, 9) \
    X(CAFFE_V1_HDF5_OUTPUT, 10) X(CAFFE_V1_IM2COL, 11) X(CAFFE_V1_IMAGE_DATA, 12) \
    X(CAFFE_V1_INFOGAIN_LOSS, 13) X(CAFFE_V1_INNER_PRODUCT, 14) X(CAFFE_V1_LRN, 15) \
    X(CAFFE_V1_MULTINOMIAL_LOGISTIC_LOSS, 16) X(CAFFE_V1_POOLING, 17) X(CAFFE_V1_RELU, 18) \
    X(CAFFE_V1_SIGMOID, 19) X(CAFFE_V1_SOFTMAX, 20) X(CAFFE_V1_SOFTMAX_LOSS, 21) \
    X(CAFFE_V1_SPLIT, 22) X(CAFFE_V1_TANH, 23) X(CAFFE_V1_WINDOW_DATA, 24) \
    X(CAFFE_V1_ELTWISE, 25) X(CAFFE_V1_POWER, 26) X(CAFFE_V1_SIGMOID_CROSS_ENTROPY_LOSS, 27) \
    X(CAFFE_V1_HINGE_LOSS, 28) X(CAFFE_V1_MEMORY_DATA, 29) X(CAFFE_V1_ARGMAX, 30) \
    X(CAFFE_V1_THRESHOLD, 31) X(CAFFE_V1_DUMMY_DATA, 32) X(CAFFE_V1_SLICE, 33) \
    X(CAFFE_V1_MVN, 34) X(CAFFE_V1_ABSVAL, 35) X(CAFFE_V1_SILENCE, 36) \
    X(CAFFE_V1_CONTRASTIVE_LOSS, 37) X(CAFFE_V1_EXP, 38) X(CAFFE_V1_DECONVOLUTION, 39)
PROTO_ENUM(CaffeV1Type, "CAFFE_V1_", CAFFE_V1_TYPES)

// Shapes, weights and rules.

#define CAFFE_SHAPE_FIELDS(X) X(REPEATED, INT64, dim, 1)
PROTO_MESSAGE(CaffeShape, CAFFE_SHAPE_FIELDS)

#define CAFFE_BLOB_FIELDS(X) \
    X(OPTIONAL, INT32, num, 1) \
    X(OPTIONAL, INT32, channels, 2) \
    X(OPTIONAL, INT32, height, 3) \
    X(OPTIONAL, INT32, width, 4) \
    X(REPEATED, FLOAT, data, 5) \
    X(IGNORED, ANY, diff, 6) \
    X(OPTIONAL, MESSAGE(CaffeShape), shape, 7) \
    X(REPEATED, DOUBLE, double_data, 8) \
    X(IGNORED, ANY, double_diff, 9)
PROTO_MESSAGE(CaffeBlob, CAFFE_BLOB_FIELDS)

#define CAFFE_FILLER_FIELDS(X) \
    X(OPTIONAL, STRING, type, 1, .text = "constant") \
    X(OPTIONAL, FLOAT, value, 2)
PROTO_MESSAGE(CaffeFiller, CAFFE_FILLER_FIELDS)

#define CAFFE_STATE_FIELDS(X) \
    X(OPTIONAL, ENUM(CaffePhase), phase, 1, CAFFE_PHASE_TEST) \
    X(OPTIONAL, INT32, level, 2) \
    X(REPEATED, STRING, stage, 3)
PROTO_MESSAGE(CaffeState, CAFFE_STATE_FIELDS)

#define CAFFE_RULE_FIELDS(X) \
    X(OPTIONAL, ENUM(CaffePhase), phase, 1) \
    X(OPTIONAL, INT32, min_level, 2) \
    X(OPTIONAL, INT32, max_level, 3) \
    X(REPEATED, STRING, stage, 4) \
    X(REPEATED, STRING, not_stage, 5)
PROTO_MESSAGE(CaffeRule, CAFFE_RULE_FIELDS)

#define CAFFE_PARAM_FIELDS(X) \
    X(OPTIONAL, STRING, name, 1) \
    X(OPTIONAL, FLOAT, lr_mult, 3, 1)
PROTO_MESSAGE(CaffeParam, CAFFE_PARAM_FIELDS)

// What data layers say about their shapes.

#define CAFFE_INPUT_FIELDS(X) X(REPEATED, MESSAGE(CaffeShape), shape, 1)
PROTO_MESSAGE(CaffeInput, CAFFE_INPUT_FIELDS)

#define CAFFE_TRANSFORM_FIELDS(X) \
    X(OPTIONAL, FLOAT, scale, 1, 1) \
    X(OPTIONAL, UINT32, crop_size, 3) \
    X(OPTIONAL, STRING, mean_file, 4) \
    X(REPEATED, FLOAT, mean_value, 5)
PROTO_MESSAGE(CaffeTransform, CAFFE_TRANSFORM_FIELDS)

#define CAFFE_DATA_FIELDS(X) \
    X(OPTIONAL, FLOAT, scale, 2, 1) \
    X(OPTIONAL, STRING, mean_file, 3) \
    X(OPTIONAL, UINT32, batch_size, 4) \
    X(OPTIONAL, UINT32, crop_size, 5)
PROTO_MESSAGE(CaffeData, CAFFE_DATA_FIELDS)

#define CAFFE_IMAGE_DATA_FIELDS(X) \
    X(OPTIONAL, UINT32, batch_size, 4, 1) \
    X(OPTIONAL, UINT32, crop_size, 5) \
    X(OPTIONAL, UINT32, new_height, 9) \
    X(OPTIONAL, UINT32, new_width, 10) \
    X(OPTIONAL, BOOL, is_color, 11, true)
PROTO_MESSAGE(CaffeImageData, CAFFE_IMAGE_DATA_FIELDS)

#define CAFFE_MEMORY_DATA_FIELDS(X) \
    X(OPTIONAL, UINT32, batch_size, 1) \
    X(OPTIONAL, UINT32, channels, 2) \
    X(OPTIONAL, UINT32, height, 3) \
    X(OPTIONAL, UINT32, width, 4)
PROTO_MESSAGE(CaffeMemoryData, CAFFE_MEMORY_DATA_FIELDS)

#define CAFFE_DUMMY_DATA_FIELDS(X) \
    X(REPEATED, MESSAGE(CaffeFiller), data_filler, 1) \
    X(REPEATED, UINT32, num, 2) \
    X(REPEATED, UINT32, channels, 3) \
    X(REPEATED, UINT32, height, 4) \
    X(REPEATED, UINT32, width, 5) \
    X(REPEATED, MESSAGE(CaffeShape), shape, 6)
PROTO_MESSAGE(CaffeDummyData, CAFFE_DUMMY_DATA_FIELDS)

// The settings of BVLC's layers.

#define CAFFE_ARG_MAX_FIELDS(X) \
    X(OPTIONAL, BOOL, out_max_val, 1) \
    X(OPTIONAL, UINT32, top_k, 2, 1) \
    X(OPTIONAL, INT32, axis, 3)
PROTO_MESSAGE(CaffeArgMax, CAFFE_ARG_MAX_FIELDS)

#define CAFFE_BATCH_NORM_FIELDS(X) \
    X(OPTIONAL, BOOL, use_global_stats, 1) \
    X(IGNORED, ANY, moving_average_fraction, 2) \
    X(OPTIONAL, FLOAT, eps, 3, 1e-5) \
    X(IGNORED, ANY, engine, TEXT_ONLY)
PROTO_MESSAGE(CaffeBatchNorm, CAFFE_BATCH_NORM_FIELDS)

#define CAFFE_BIAS_FIELDS(X) \
    X(OPTIONAL, INT32, axis, 1, 1) \
    X(OPTIONAL, INT32, num_axes, 2, 1) \
    X(OPTIONAL, MESSAGE(CaffeFiller), filler, 3)
PROTO_MESSAGE(CaffeBias, CAFFE_BIAS_FIELDS)

#define CAFFE_CLIP_FIELDS(X) \
    X(OPTIONAL, FLOAT, min, 1) \
    X(OPTIONAL, FLOAT, max, 2)
PROTO_MESSAGE(CaffeClip, CAFFE_CLIP_FIELDS)

#define CAFFE_CONCAT_FIELDS(X) \
    X(OPTIONAL, UINT32, concat_dim, 1, 1) \
    X(OPTIONAL, INT32, axis, 2, 1)
PROTO_MESSAGE(CaffeConcat, CAFFE_CONCAT_FIELDS)

#define CAFFE_CONVOLUTION_FIELDS(X) \
    X(OPTIONAL, UINT32, num_output, 1) \
    X(OPTIONAL, BOOL, bias_term, 2, true) \
    X(REPEATED, UINT32, kernel_size, 4) \
    X(OPTIONAL, UINT32, kernel_h, 11) \
    X(OPTIONAL, UINT32, kernel_w, 12) \
    X(REPEATED, UINT32, stride, 6) \
    X(OPTIONAL, UINT32, stride_h, 13) \
    X(OPTIONAL, UINT32, stride_w, 14) \
    X(REPEATED, UINT32, pad, 3) \
    X(OPTIONAL, UINT32, pad_h, 9) \
    X(OPTIONAL, UINT32, pad_w, 10) \
    X(REPEATED, UINT32, dilation, 18) \
    X(OPTIONAL, UINT32, group, 5, 1) \
    X(OPTIONAL, INT32, axis, 16, 1) \
    X(OPTIONAL, MESSAGE(CaffeFiller), weight_filler, 7) \
    X(OPTIONAL, MESSAGE(CaffeFiller), bias_filler, 8) \
    X(IGNORED, ANY, engine, 15) \
    X(IGNORED, ANY, force_nd_im2col, 17) \
    X(IGNORED, ANY, cudnn_math_override, TEXT_ONLY)
PROTO_MESSAGE(CaffeConvolution, CAFFE_CONVOLUTION_FIELDS)

#define CAFFE_CROP_FIELDS(X) \
    X(OPTIONAL, INT32, axis, 1, 2) \
    X(REPEATED, UINT32, offset, 2)
PROTO_MESSAGE(CaffeCrop, CAFFE_CROP_FIELDS)

#define CAFFE_DROPOUT_FIELDS(X) \
    X(OPTIONAL, FLOAT, dropout_ratio, 1, 0.5) \
    X(OPTIONAL, BOOL, scale_train, TEXT_ONLY, true) \
    X(IGNORED, ANY, engine, TEXT_ONLY + 1)
PROTO_MESSAGE(CaffeDropout, CAFFE_DROPOUT_FIELDS)

#define CAFFE_ELTWISE_FIELDS(X) \
    X(OPTIONAL, ENUM(CaffeEltwiseOperation), operation, 1, CAFFE_ELTWISE_SUM) \
    X(REPEATED, FLOAT, coeff, 2) \
    X(IGNORED, ANY, stable_prod_grad, 3) \
    X(IGNORED, ANY, engine, TEXT_ONLY)
PROTO_MESSAGE(CaffeEltwise, CAFFE_ELTWISE_FIELDS)

#define CAFFE_ELU_FIELDS(X) X(OPTIONAL, FLOAT, alpha, 1, 1)
PROTO_MESSAGE(CaffeElu, CAFFE_ELU_FIELDS)

#define CAFFE_EMBED_FIELDS(X) \
    X(OPTIONAL, UINT32, num_output, 1) \
    X(OPTIONAL, UINT32, input_dim, 2) \
    X(OPTIONAL, BOOL, bias_term, 3, true) \
    X(IGNORED, ANY, weight_filler, 4) \
    X(IGNORED, ANY, bias_filler, 5)
PROTO_MESSAGE(CaffeEmbed, CAFFE_EMBED_FIELDS)

#define CAFFE_EXP_FIELDS(X) \
    X(OPTIONAL, FLOAT, base, 1, -1) \
    X(OPTIONAL, FLOAT, scale, 2, 1) \
    X(OPTIONAL, FLOAT, shift, 3)
PROTO_MESSAGE(CaffeExp, CAFFE_EXP_FIELDS)

#define CAFFE_FLATTEN_FIELDS(X) \
    X(OPTIONAL, INT32, axis, 1, 1) \
    X(OPTIONAL, INT32, end_axis, 2, -1)
PROTO_MESSAGE(CaffeFlatten, CAFFE_FLATTEN_FIELDS)

#define CAFFE_INNER_PRODUCT_FIELDS(X) \
    X(OPTIONAL, UINT32, num_output, 1) \
    X(OPTIONAL, BOOL, bias_term, 2, true) \
    X(OPTIONAL, MESSAGE(CaffeFiller), weight_filler, 3) \
    X(OPTIONAL, MESSAGE(CaffeFiller), bias_filler, 4) \
    X(OPTIONAL, INT32, axis, 5, 1) \
    X(OPTIONAL, BOOL, transpose, 6)
PROTO_MESSAGE(CaffeInnerProduct, CAFFE_INNER_PRODUCT_FIELDS)

#define CAFFE_LRN_FIELDS(X) \
    X(OPTIONAL, UINT32, local_size, 1, 5) \
    X(OPTIONAL, FLOAT, alpha, 2, 1) \
    X(OPTIONAL, FLOAT, beta, 3, 0.75) \
    X(OPTIONAL, ENUM(CaffeRegion), norm_region, 4) \
    X(OPTIONAL, FLOAT, k, 5, 1) \
    X(IGNORED, ANY, engine, 6)
PROTO_MESSAGE(CaffeLrn, CAFFE_LRN_FIELDS)

#define CAFFE_MVN_FIELDS(X) \
    X(OPTIONAL, BOOL, normalize_variance, 1, true) \
    X(OPTIONAL, BOOL, across_channels, 2) \
    X(OPTIONAL, FLOAT, eps, 3, 1e-9)
PROTO_MESSAGE(CaffeMvn, CAFFE_MVN_FIELDS)

#define CAFFE_PARAMETER_FIELDS(X) X(OPTIONAL, MESSAGE(CaffeShape), shape, 1)
PROTO_MESSAGE(CaffeParameter, CAFFE_PARAMETER_FIELDS)

#define CAFFE_POOLING_FIELDS(X) \
    X(OPTIONAL, ENUM(CaffePoolMethod), pool, 1) \
    X(OPTIONAL, UINT32, kernel_size, 2) \
    X(OPTIONAL, UINT32, kernel_h, 5) \
    X(OPTIONAL, UINT32, kernel_w, 6) \
    X(OPTIONAL, UINT32, stride, 3, 1) \
    X(OPTIONAL, UINT32, stride_h, 7) \
    X(OPTIONAL, UINT32, stride_w, 8) \
    X(OPTIONAL, UINT32, pad, 4) \
    X(OPTIONAL, UINT32, pad_h, 9) \
    X(OPTIONAL, UINT32, pad_w, 10) \
    X(IGNORED, ANY, engine, 11) \
    X(OPTIONAL, BOOL, global_pooling, 12) \
    X(OPTIONAL, ENUM(CaffeRoundMode), round_mode, 13) \
    X(OPTIONAL, BOOL, ceil_mode, TEXT_ONLY, true)
PROTO_MESSAGE(CaffePooling, CAFFE_POOLING_FIELDS)

#define CAFFE_POWER_FIELDS(X) \
    X(OPTIONAL, FLOAT, power, 1, 1) \
    X(OPTIONAL, FLOAT, scale, 2, 1) \
    X(OPTIONAL, FLOAT, shift, 3)
PROTO_MESSAGE(CaffePower, CAFFE_POWER_FIELDS)

#define CAFFE_PRELU_FIELDS(X) \
    X(OPTIONAL, MESSAGE(CaffeFiller), filler, 1) \
    X(OPTIONAL, BOOL, channel_shared, 2)
PROTO_MESSAGE(CaffePrelu, CAFFE_PRELU_FIELDS)

#define CAFFE_RECURRENT_FIELDS(X) \
    X(OPTIONAL, UINT32, num_output, 1) \
    X(IGNORED, ANY, weight_filler, 2) \
    X(IGNORED, ANY, bias_filler, 3) \
    X(IGNORED, ANY, debug_info, 4) \
    X(OPTIONAL, BOOL, expose_hidden, 5)
PROTO_MESSAGE(CaffeRecurrent, CAFFE_RECURRENT_FIELDS)

#define CAFFE_REDUCTION_FIELDS(X) \
    X(OPTIONAL, ENUM(CaffeReductionOperation), operation, 1, CAFFE_REDUCTION_SUM) \
    X(OPTIONAL, INT32, axis, 2) \
    X(OPTIONAL, FLOAT, coeff, 3, 1)
PROTO_MESSAGE(CaffeReduction, CAFFE_REDUCTION_FIELDS)

#define CAFFE_RELU_FIELDS(X) \
    X(OPTIONAL, FLOAT, negative_slope, 1) \
    X(IGNORED, ANY, engine, 2)
PROTO_MESSAGE(CaffeRelu, CAFFE_RELU_FIELDS)

#define CAFFE_RESHAPE_FIELDS(X) \
    X(OPTIONAL, MESSAGE(CaffeShape), shape, 1) \
    X(OPTIONAL, INT32, axis, 2) \
    X(OPTIONAL, INT32, num_axes, 3, -1)
PROTO_MESSAGE(CaffeReshape, CAFFE_RESHAPE_FIELDS)

#define CAFFE_SCALE_FIELDS(X) \
    X(OPTIONAL, INT32, axis, 1, 1) \
    X(OPTIONAL, INT32, num_axes, 2, 1) \
    X(OPTIONAL, MESSAGE(CaffeFiller), filler, 3) \
    X(OPTIONAL, BOOL, bias_term, 4) \
    X(OPTIONAL, MESSAGE(CaffeFiller), bias_filler, 5)
PROTO_MESSAGE(CaffeScale, CAFFE_SCALE_FIELDS)

#define CAFFE_SLICE_FIELDS(X) \
    X(OPTIONAL, UINT32, slice_dim, 1, 1) \
    X(OPTIONAL, INT32, axis, 3, 1) \
    X(REPEATED, UINT32, slice_point, 2)
PROTO_MESSAGE(CaffeSlice, CAFFE_SLICE_FIELDS)

#define CAFFE_SOFTMAX_FIELDS(X) \
    X(IGNORED, ANY, engine, 1) \
    X(OPTIONAL, INT32, axis, 2, 1)
PROTO_MESSAGE(CaffeSoftmax, CAFFE_SOFTMAX_FIELDS)

#define CAFFE_SPP_FIELDS(X) \
    X(OPTIONAL, UINT32, pyramid_height, 1) \
    X(OPTIONAL, ENUM(CaffePoolMethod), pool, 2) \
    X(IGNORED, ANY, engine, 6)
PROTO_MESSAGE(CaffeSpp, CAFFE_SPP_FIELDS)

#define CAFFE_SWISH_FIELDS(X) X(OPTIONAL, FLOAT, beta, 1, 1)
PROTO_MESSAGE(CaffeSwish, CAFFE_SWISH_FIELDS)

#define CAFFE_THRESHOLD_FIELDS(X) X(OPTIONAL, FLOAT, threshold, 1)
PROTO_MESSAGE(CaffeThreshold, CAFFE_THRESHOLD_FIELDS)

#define CAFFE_TILE_FIELDS(X) \
    X(OPTIONAL, INT32, axis, 1, 1) \
    X(OPTIONAL, INT32, tiles, 2)
PROTO_MESSAGE(CaffeTile, CAFFE_TILE_FIELDS)

// The settings of the forks' layers.

#define CAFFE_PERMUTE_FIELDS(X) X(REPEATED, UINT32, order, 1)
PROTO_MESSAGE(CaffePermute, CAFFE_PERMUTE_FIELDS)

#define CAFFE_NORMALIZE_FIELDS(X) \
    X(OPTIONAL, BOOL, across_spatial, 1, true) \
    X(OPTIONAL, MESSAGE(CaffeFiller), scale_filler, 2) \
    X(OPTIONAL, BOOL, channel_shared, 3, true) \
    X(OPTIONAL, FLOAT, eps, 4, 1e-10)
PROTO_MESSAGE(CaffeNormalize, CAFFE_NORMALIZE_FIELDS)

#define CAFFE_PRIOR_BOX_FIELDS(X) \
    X(REPEATED, FLOAT, min_size, 1) \
    X(REPEATED, FLOAT, max_size, 2) \
    X(REPEATED, FLOAT, aspect_ratio, 3) \
    X(OPTIONAL, BOOL, flip, 4, true) \
    X(OPTIONAL, BOOL, clip, 5) \
    X(REPEATED, FLOAT, variance, 6) \
    X(OPTIONAL, UINT32, img_size, 7) \
    X(OPTIONAL, UINT32, img_h, 8) \
    X(OPTIONAL, UINT32, img_w, 9) \
    X(OPTIONAL, FLOAT, step, 10) \
    X(OPTIONAL, FLOAT, step_h, 11) \
    X(OPTIONAL, FLOAT, step_w, 12) \
    X(OPTIONAL, FLOAT, offset, 13, 0.5)
PROTO_MESSAGE(CaffePriorBox, CAFFE_PRIOR_BOX_FIELDS)

#define CAFFE_SUPPRESSION_FIELDS(X) \
    X(OPTIONAL, FLOAT, nms_threshold, 1, 0.3) \
    X(OPTIONAL, INT32, top_k, 2, -1) \
    X(OPTIONAL, FLOAT, eta, 3, 1)
PROTO_MESSAGE(CaffeSuppression, CAFFE_SUPPRESSION_FIELDS)

#define CAFFE_DETECTION_OUTPUT_FIELDS(X) \
    X(OPTIONAL, UINT32, num_classes, 1) \
    X(OPTIONAL, BOOL, share_location, 2, true) \
    X(OPTIONAL, INT32, background_label_id, 3) \
    X(OPTIONAL, MESSAGE(CaffeSuppression), nms_param, 4) \
    X(IGNORED, ANY, save_output_param, 5) \
    X(OPTIONAL, ENUM(CaffeCodeType), code_type, 6, CAFFE_CODE_CORNER) \
    X(OPTIONAL, INT32, keep_top_k, 7, -1) \
    X(OPTIONAL, BOOL, variance_encoded_in_target, 8) \
    X(OPTIONAL, FLOAT, confidence_threshold, 9) \
    X(IGNORED, ANY, visualize, 10) \
    X(IGNORED, ANY, visualize_threshold, 11) \
    X(IGNORED, ANY, save_file, 12) \
    X(OPTIONAL, BOOL, clip, TEXT_ONLY) \
    X(OPTIONAL, BOOL, normalized_bbox, TEXT_ONLY + 1, true)
PROTO_MESSAGE(CaffeDetectionOutput, CAFFE_DETECTION_OUTPUT_FIELDS)

#define CAFFE_PROPOSAL_FIELDS(X) \
    X(OPTIONAL, UINT32, feat_stride, 1, 16) \
    X(OPTIONAL, UINT32, base_size, 2, 16) \
    X(OPTIONAL, UINT32, min_size, 3) \
    X(REPEATED, FLOAT, ratio, 4) \
    X(REPEATED, FLOAT, scale, 5) \
    X(OPTIONAL, UINT32, pre_nms_topn, 6, 6000) \
    X(OPTIONAL, UINT32, post_nms_topn, 7, 300) \
    X(OPTIONAL, FLOAT, nms_thresh, 8, 0.7)
PROTO_MESSAGE(CaffeProposal, CAFFE_PROPOSAL_FIELDS)

#define CAFFE_ROI_POOLING_FIELDS(X) \
    X(OPTIONAL, UINT32, pooled_h, 1) \
    X(OPTIONAL, UINT32, pooled_w, 2) \
    X(OPTIONAL, FLOAT, spatial_scale, 3, 1)
PROTO_MESSAGE(CaffeRoiPooling, CAFFE_ROI_POOLING_FIELDS)

#define CAFFE_SHUFFLE_CHANNEL_FIELDS(X) X(OPTIONAL, UINT32, group, 1, 1)
PROTO_MESSAGE(CaffeShuffleChannel, CAFFE_SHUFFLE_CHANNEL_FIELDS)

#define CAFFE_INTERP_FIELDS(X) \
    X(OPTIONAL, INT32, height, 1) \
    X(OPTIONAL, INT32, width, 2) \
    X(OPTIONAL, INT32, zoom_factor, 3, 1) \
    X(OPTIONAL, INT32, shrink_factor, 4, 1) \
    X(OPTIONAL, INT32, pad_beg, 5) \
    X(OPTIONAL, INT32, pad_end, 6)
PROTO_MESSAGE(CaffeInterp, CAFFE_INTERP_FIELDS)

#define CAFFE_UPSAMPLE_FIELDS(X) \
    X(OPTIONAL, FLOAT, scale, 1, 2) \
    X(OPTIONAL, UINT32, scale_h, 2) \
    X(OPTIONAL, UINT32, scale_w, 3) \
    X(OPTIONAL, BOOL, pad_out_h, 4) \
    X(OPTIONAL, BOOL, pad_out_w, 5) \
    X(OPTIONAL, UINT32, upsample_h, 6) \
    X(OPTIONAL, UINT32, upsample_w, 7)
PROTO_MESSAGE(CaffeUpsample, CAFFE_UPSAMPLE_FIELDS)

// Layers and networks.

#define CAFFE_LAYER_FIELDS(X) \
    X(OPTIONAL, STRING, name, 1) \
    X(OPTIONAL, STRING, type, 2) \
    X(REPEATED, STRING, bottom, 3) \
    X(REPEATED, STRING, top, 4) \
    X(IGNORED, ANY, loss_weight, 5) \
    X(REPEATED, MESSAGE(CaffeParam), param, 6) \
    X(REPEATED, MESSAGE(CaffeBlob), blobs, 7) \
    X(REPEATED, MESSAGE(CaffeRule), include, 8) \
    X(REPEATED, MESSAGE(CaffeRule), exclude, 9) \
    X(IGNORED, ANY, phase, 10) \
    X(IGNORED, ANY, propagate_down, 11) \
    X(OPTIONAL, MESSAGE(CaffeTransform), transform_param, 100) \
    X(IGNORED, ANY, loss_param, 101) \
    X(IGNORED, ANY, accuracy_param, 102) \
    X(OPTIONAL, MESSAGE(CaffeArgMax), argmax_param, 103) \
    X(OPTIONAL, MESSAGE(CaffeConcat), concat_param, 104) \
    X(OPTIONAL, MESSAGE(CaffeConvolution), convolution_param, 106) \
    X(OPTIONAL, MESSAGE(CaffeData), data_param, 107) \
    X(OPTIONAL, MESSAGE(CaffeDropout), dropout_param, 108) \
    X(OPTIONAL, MESSAGE(CaffeDummyData), dummy_data_param, 109) \
    X(OPTIONAL, MESSAGE(CaffeEltwise), eltwise_param, 110) \
    X(OPTIONAL, MESSAGE(CaffeExp), exp_param, 111) \
    X(OPTIONAL, MESSAGE(CaffeImageData), image_data_param, 115) \
    X(OPTIONAL, MESSAGE(CaffeInnerProduct), inner_product_param, 117) \
    X(OPTIONAL, MESSAGE(CaffeLrn), lrn_param, 118) \
    X(OPTIONAL, MESSAGE(CaffeMemoryData), memory_data_param, 119) \
    X(OPTIONAL, MESSAGE(CaffeMvn), mvn_param, 120) \
    X(OPTIONAL, MESSAGE(CaffePooling), pooling_param, 121) \
    X(OPTIONAL, MESSAGE(CaffePower), power_param, 122) \
    X(OPTIONAL, MESSAGE(CaffeRelu), relu_param, 123) \
    X(IGNORED, ANY, sigmoid_param, 124) \
    X(OPTIONAL, MESSAGE(CaffeSoftmax), softmax_param, 125) \
    X(OPTIONAL, MESSAGE(CaffeSlice), slice_param, 126) \
    X(IGNORED, ANY, tanh_param, 127) \
    X(OPTIONAL, MESSAGE(CaffeThreshold), threshold_param, 128) \
    X(OPTIONAL, MESSAGE(CaffePrelu), prelu_param, 131) \
    X(OPTIONAL, MESSAGE(CaffeSpp), spp_param, 132) \
    X(OPTIONAL, MESSAGE(CaffeReshape), reshape_param, 133) \
    X(OPTIONAL, MESSAGE(CaffeExp), log_param, 134) \
    X(OPTIONAL, MESSAGE(CaffeFlatten), flatten_param, 135) \
    X(OPTIONAL, MESSAGE(CaffeReduction), reduction_param, 136) \
    X(OPTIONAL, MESSAGE(CaffeEmbed), embed_param, 137) \
    X(OPTIONAL, MESSAGE(CaffeTile), tile_param, 138) \
    X(OPTIONAL, MESSAGE(CaffeBatchNorm), batch_norm_param, 139) \
    X(OPTIONAL, MESSAGE(CaffeElu), elu_param, 140) \
    X(OPTIONAL, MESSAGE(CaffeBias), bias_param, 141) \
    X(OPTIONAL, MESSAGE(CaffeScale), scale_param, 142) \
    X(OPTIONAL, MESSAGE(CaffeInput), input_param, 143) \
    X(OPTIONAL, MESSAGE(CaffeCrop), crop_param, 144) \
    X(OPTIONAL, MESSAGE(CaffeParameter), parameter_param, 145) \
    X(OPTIONAL, MESSAGE(CaffeRecurrent), recurrent_param, 146) \
    X(OPTIONAL, MESSAGE(CaffeSwish), swish_param, 147) \
    X(OPTIONAL, MESSAGE(CaffeClip), clip_param, 148) \
    X(OPTIONAL, MESSAGE(CaffeShuffleChannel), shuffle_channel_param, 164) \
    X(OPTIONAL, MESSAGE(CaffeInterp), interp_param, 166) \
    X(OPTIONAL, MESSAGE(CaffePermute), permute_param, 202) \
    X(OPTIONAL, MESSAGE(CaffePriorBox), prior_box_param, 203) \
    X(OPTIONAL, MESSAGE(CaffeDetectionOutput), detection_output_param, 204) \
    X(OPTIONAL, MESSAGE(CaffeNormalize), norm_param, 206) \
    X(OPTIONAL, MESSAGE(CaffeRelu), relu6_param, 100000) \
    X(OPTIONAL, MESSAGE(CaffeRoiPooling), roi_pooling_param, 8266711) \
    X(OPTIONAL, MESSAGE(CaffeUpsample), upsample_param, TEXT_ONLY) \
    X(OPTIONAL, MESSAGE(CaffeProposal), proposal_param, TEXT_ONLY + 3) \
    X(IGNORED, ANY, mish_param, TEXT_ONLY + 1) \
    X(IGNORED, ANY, engine, TEXT_ONLY + 2)
PROTO_MESSAGE(CaffeLayer, CAFFE_LAYER_FIELDS)

// What a V1 layer has in common with a later one.
#define CAFFE_V1_SHARED_FIELDS(X) \
    X(REPEATED, STRING, bottom, 2) \
    X(REPEATED, STRING, top, 3) \
    X(OPTIONAL, STRING, name, 4) \
    X(OPTIONAL, MESSAGE(CaffeConcat), concat_param, 9) \
    X(OPTIONAL, MESSAGE(CaffeConvolution), convolution_param, 10) \
    X(OPTIONAL, MESSAGE(CaffeData), data_param, 11) \
    X(OPTIONAL, MESSAGE(CaffeDropout), dropout_param, 12) \
    X(OPTIONAL, MESSAGE(CaffeImageData), image_data_param, 15) \
    X(OPTIONAL, MESSAGE(CaffeInnerProduct), inner_product_param, 17) \
    X(OPTIONAL, MESSAGE(CaffeLrn), lrn_param, 18) \
    X(OPTIONAL, MESSAGE(CaffePooling), pooling_param, 19) \
    X(OPTIONAL, MESSAGE(CaffePower), power_param, 21) \
    X(OPTIONAL, MESSAGE(CaffeMemoryData), memory_data_param, 22) \
    X(OPTIONAL, MESSAGE(CaffeArgMax), argmax_param, 23) \
    X(OPTIONAL, MESSAGE(CaffeEltwise), eltwise_param, 24) \
    X(OPTIONAL, MESSAGE(CaffeThreshold), threshold_param, 25) \
    X(OPTIONAL, MESSAGE(CaffeDummyData), dummy_data_param, 26) \
    X(OPTIONAL, MESSAGE(CaffeRelu), relu_param, 30) \
    X(OPTIONAL, MESSAGE(CaffeSlice), slice_param, 31) \
    X(OPTIONAL, MESSAGE(CaffeMvn), mvn_param, 34) \
    X(OPTIONAL, MESSAGE(CaffeTransform), transform_param, 36) \
    X(OPTIONAL, MESSAGE(CaffeSoftmax), softmax_param, 39) \
    X(OPTIONAL, MESSAGE(CaffeExp), exp_param, 41)

#define CAFFE_V1_LAYER_FIELDS(X) \
    CAFFE_V1_SHARED_FIELDS(X) \
    X(IGNORED, ANY, layer, 1) \
    X(OPTIONAL, ENUM(CaffeV1Type), type, 5) \
    X(REPEATED, MESSAGE(CaffeBlob), blobs, 6) \
    X(REPEATED, FLOAT, blobs_lr, 7) \
    X(IGNORED, ANY, weight_decay, 8) \
    X(IGNORED, ANY, accuracy_param, 27) \
    X(REPEATED, MESSAGE(CaffeRule), include, 32) \
    X(REPEATED, MESSAGE(CaffeRule), exclude, 33) \
    X(IGNORED, ANY, loss_weight, 35) \
    X(IGNORED, ANY, tanh_param, 37) \
    X(IGNORED, ANY, sigmoid_param, 38) \
    X(IGNORED, ANY, loss_param, 42) \
    X(REPEATED, STRING, param, 1001) \
    X(IGNORED, ANY, blob_share_mode, 1002)
PROTO_MESSAGE(CaffeV1Layer, CAFFE_V1_LAYER_FIELDS)

#define CAFFE_NET_FIELDS(X) \
    X(OPTIONAL, STRING, name, 1) \
    X(REPEATED, MESSAGE(CaffeV1Layer), layers, 2) \
    X(REPEATED, STRING, input, 3) \
    X(REPEATED, INT32, input_dim, 4) \
    X(IGNORED, ANY, force_backward, 5) \
    X(OPTIONAL, MESSAGE(CaffeState), state, 6) \
    X(IGNORED, ANY, debug_info, 7) \
    X(REPEATED, MESSAGE(CaffeShape), input_shape, 8) \
    X(REPEATED, MESSAGE(CaffeLayer), layer, 100) \
    X(IGNORED, ANY, engine, TEXT_ONLY) \
    X(IGNORED, ANY, mem_param, TEXT_ONLY + 1)
PROTO_MESSAGE(CaffeNet, CAFFE_NET_FIELDS)

// A layer of each generation as a mere holder of weights, whichever fork saved it.

#define CAFFE_STORED_FIELDS(X) \
    X(OPTIONAL, STRING, name, 1) \
    X(REPEATED, MESSAGE(CaffeBlob), blobs, 7)
PROTO_MESSAGE(CaffeStored, CAFFE_STORED_FIELDS)

#define CAFFE_V0_STORED_FIELDS(X) \
    X(OPTIONAL, STRING, name, 1) \
    X(REPEATED, MESSAGE(CaffeBlob), blobs, 50)
PROTO_MESSAGE(CaffeV0Stored, CAFFE_V0_STORED_FIELDS)

#define CAFFE_V1_STORED_FIELDS(X) \
    X(OPTIONAL, MESSAGE(CaffeV0Stored), layer, 1) \
    X(OPTIONAL, STRING, name, 4) \
    X(REPEATED, MESSAGE(CaffeBlob), blobs, 6)
PROTO_MESSAGE(CaffeV1Stored, CAFFE_V1_STORED_FIELDS)

// clang-format on
