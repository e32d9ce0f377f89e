// What the files of the ncnn reader share.
//
// In the graph a blob has one more axis, a batch of 1, in front. A layer's settings are attributes
// whose names are their keys, as in "0".
#pragma once

#include "formats/ncnn/schema.h"
#include "import/weight_stream.h"

// text.c
// Whether the file is the form of a .param that ncnn2mem makes.
bool ncnn_is_binary(Bytes content);
// All the layers, those of the type Input too. A node's `data` is its line, as an int.
SourceGraph ncnn_parse(Context *context, Bytes file);

// network.c. An Import's `reader` is the WeightStream.
void ncnn_read(Reading *reading);

// settings.c
bool ncnn_has(Import *import, int key);
int ncnn_int(Import *import, int key, int fallback);
// One that must be 1 or more, and one that must be below `end` and not negative.
int ncnn_positive(Import *import, int key, int fallback);
int ncnn_choice(Import *import, int key, int fallback, int end);
double ncnn_real(Import *import, int key, double fallback);
Integers ncnn_integers(Import *import, int key);
Reals ncnn_reals(Import *import, int key);
// The graph's axis for one of the blob's, which counts from the end if it is negative.
int ncnn_axis(Import *import, const Value *x, int64_t axis);
Axes ncnn_axes(Import *import, int rank, int key);
// The graph's axis that ncnn calls 'w', 'h', 'd' or 'c', or 0 if the blob has none; and its size,
// which is then 1.
int ncnn_axis_called(const Value *x, char letter);
Dim ncnn_size(const Value *x, char letter);
// An input that must be a blob of so many axes.
Value *ncnn_input(Import *import, int index, int axis_count);
// Whether the setting is an expression. Its results, which may be none, go to `sizes`.
bool ncnn_expression(Import *import, int key, Shape *sizes);

// weights.c. The next weights as float32: with a tag, and bare.
Value *ncnn_weights(Import *import, WeightRole role, Shape shape);
Value *ncnn_floats(Import *import, WeightRole role, Shape shape);
// The size that makes `others` times it the count of weights under `key`.
int64_t ncnn_remaining_size(Import *import, int key, int64_t others);
// The operands of a convolution or an inner product, which may compute in int8.
typedef struct {
    Value *x, *weights, *bias;
} NcnnOperands;
// `scale_count` is how many scales its weights have in int8, or 0 if the layer has no such form.
NcnnOperands ncnn_operands(Import *import, Value *x, Shape shape, bool has_bias, int scale_count);

// elementwise.c: the layer's fused activation.
Value *ncnn_activated(Import *import, Value *x);
