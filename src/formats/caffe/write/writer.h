// What the files of the Caffe writer share.
#pragma once

#include "formats/caffe/schema.h"
#include "formats/format.h"

// A layer's top. Its name is provisional until its node has been written.
typedef struct {
    const char *name;
    Shape shape;
    size_t layer, top;
} Top;

typedef struct {
    Context *context;
    Arena *arena;
    const Node *node; // that is being written
    CaffeNet net;
    Top **tops;        // by the id of a value; NULL until it is written
    Map names;         // those that are taken
    Strings discarded; // tops that only a Silence layer reads
    Strings forked;    // the types of the layers that BVLC Caffe lacks
} CaffeWriter;

typedef struct {
    Operator op;
    // Gives the top that holds the node's result, or NULL if it has called caffe_define itself.
    Top *(*write)(CaffeWriter *writer, const Node *node);
    Verdict (*check)(const Node *node); // NULL if every float32 node will do
    const char *type;                   // for functions that serve several rows
} CaffeWriterRow;

// Each ends with a row that has no function.
extern const CaffeWriterRow caffe_elementwise_exports[], caffe_matrix_exports[],
    caffe_movement_exports[], caffe_window_exports[];
extern const RewriteRule caffe_rewrites[];

const CaffeWriterRow *caffe_writer_row(Operator op);
const Target *caffe_target(Context *context, const Options *options);
void caffe_write(Writing *writing);

// The top of a value, and of the current node's operand. A constant becomes a Parameter layer.
Top *caffe_top_of(CaffeWriter *writer, const Value *value);
Top *caffe_operand(CaffeWriter *writer, int index);
// Appends a layer with one top of `shape`, or of the node's result if that is NULL. `settings` is
// copied, and has all but the layer's name, bottoms and tops.
Top *caffe_add(CaffeWriter *writer, const CaffeLayer *settings, Top *const *bottoms, int count,
               const Shape *shape);
#define ADD_LAYER(writer, shape, bottom, ...)                                                      \
    caffe_add(writer, &(CaffeLayer){__VA_ARGS__}, (Top *[]){bottom}, 1, shape)
// A lasting message for a layer's settings.
#define SETTINGS(writer, Type, ...) COPY_ARRAY((writer)->arena, Type, (&(Type){__VA_ARGS__}), 1)
// Gives the layer of `top` one more top, or a blob.
Top *caffe_add_top(CaffeWriter *writer, const Top *top, const Shape *shape);
void caffe_add_blob(CaffeWriter *writer, const Top *top, Tensor tensor);
// Says that `top`, which no layer has read yet, holds `value`.
void caffe_define(CaffeWriter *writer, const Value *value, Top *top);
// Records a layer's type for the summary.
const char *caffe_forked(CaffeWriter *writer, const char *type);
CaffeShape *caffe_shape_message(CaffeWriter *writer, const Shape *shape);

// From movement.c. Both give `x` itself if there is nothing to do.
Top *caffe_reshaped(CaffeWriter *writer, Top *x, const Shape *shape);
// The part of `x` that has `shape` and begins at `starts`.
Top *caffe_trimmed(CaffeWriter *writer, Top *x, const Shape *starts, const Shape *shape);
// From elementwise.c: (x * scale + shift) ^ power.
Top *caffe_power(CaffeWriter *writer, Top *x, double scale, double shift, double power);
// From window.c: whether a Reshape is left to the InnerProduct behind it.
bool caffe_is_flattened_for_dense(const Node *node);

Verdict caffe_check_weights(const Node *node);
