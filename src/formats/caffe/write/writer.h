// What the files of the Caffe writer share.
#pragma once

#include "base/namer.h"
#include "export/writer.h"
#include "formats/caffe/schema.h"

// A layer's top. Its name is provisional until its node has been written.
typedef struct {
    const char *name;
    Shape shape;
    size_t layer, top;
} Top;

// A Writer's `file`. Its handles are Tops.
typedef struct {
    CaffeNet net;
    Namer names;
    Strings discarded; // tops that only a Silence layer reads
    Strings forked;    // the types of the layers that BVLC Caffe lacks
} CaffeFile;

static inline CaffeFile *caffe_file(const Writer *writer) {
    return writer->file;
}

// The row's layer, without settings.
void *caffe_write_plainly(Writer *writer, const Node *node);
const Target *caffe_target(Context *context, const Options *options);
void caffe_write(Writing *writing);

// The top of a value, and of the current node's operand. A constant becomes a Parameter layer.
Top *caffe_top_of(Writer *writer, const Value *value);
Top *caffe_operand(Writer *writer, int index);
// Appends a layer with one top of `shape`, or of the node's result if that is NULL. `settings` is
// copied, and has all but the layer's name, bottoms and tops.
Top *caffe_add(Writer *writer, const CaffeLayer *settings, Top *const *bottoms, int count,
               const Shape *shape);
#define ADD_LAYER(writer, shape, bottom, ...)                                                      \
    caffe_add(writer, &(CaffeLayer){__VA_ARGS__}, (Top *[]){bottom}, 1, shape)
// A lasting message for a layer's settings.
#define SETTINGS(writer, Type, ...) COPY_ARRAY((writer)->arena, Type, (&(Type){__VA_ARGS__}), 1)
// Gives the layer of `top` one more top, or a blob.
Top *caffe_add_top(Writer *writer, const Top *top, const Shape *shape);
void caffe_add_blob(Writer *writer, const Top *top, Tensor tensor);
// Says that `top`, which no layer has read yet, holds `value`.
void caffe_define(Writer *writer, const Value *value, Top *top);
// Records a layer's type for the summary.
const char *caffe_forked(Writer *writer, const char *type);
CaffeShape *caffe_shape_message(Writer *writer, const Shape *shape);

// From movement.c. Both give `x` itself if there is nothing to do.
Top *caffe_reshaped(Writer *writer, Top *x, const Shape *shape);
// The part of `x` that has `shape` and begins at `starts`.
Top *caffe_trimmed(Writer *writer, Top *x, const Shape *starts, const Shape *shape);
// From elementwise.c: (x * scale + shift) ^ power.
Top *caffe_power(Writer *writer, Top *x, double scale, double shift, double power);
// From window.c: whether a Reshape is left to the InnerProduct behind it.
bool caffe_is_flattened_for_dense(const Node *node);

Verdict caffe_check_weights(const Target *target, const Node *node);
