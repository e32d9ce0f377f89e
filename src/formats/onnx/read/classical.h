// What the operators of the domain ai.onnx.ml share.
#pragma once

#include "formats/onnx/read/reader.h"

// In the order in which TreeEnsemble numbers them.
typedef enum {
    TRANSFORM_NONE,
    TRANSFORM_SOFTMAX,
    TRANSFORM_LOGISTIC,
    TRANSFORM_SOFTMAX_ZERO,
    TRANSFORM_PROBIT,
    TRANSFORM_COUNT
} ScoreTransform;

// Input 0 as floats [batch, features]. A vector is one sample.
Value *onnx_features(Import *import);
// The numbers in an attribute, which may be a list or a tensor, or have "_as_tensor" appended.
Reals onnx_numbers(Import *import, const char *name);
// The same as a vector; NULL if there are none.
Value *onnx_number_vector(Import *import, const char *name, Element element);
// The attribute "post_transform", where it is a string.
ScoreTransform onnx_score_transform(Import *import);
Value *onnx_transformed(Builder *builder, Value *scores, ScoreTransform transform);

// How many classes a classifier names. `integers` is the name of its attribute for numbered ones.
int64_t onnx_class_count(Import *import, const char *integers);
// The label of the best score of [batch, classes]; or of the second class where a truth holds.
Value *onnx_label(Import *import, const char *integers, Value *choice);
