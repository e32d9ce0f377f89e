// What the files of the ncnn writer share.
//
// A value is held by a blob that has the same numbers in the same order, but in any shape. Each
// layer asks for its operands in the shapes that it needs, and only then is a Reshape written. So
// the graph's own Reshapes cost nothing, and neither do its batch axis and its ranks above four.
// A bool is held as a float that is 0 or 1.
#pragma once

#include "base/namer.h"
#include "export/writer.h"
#include "formats/ncnn/schema.h"

typedef struct Blob {
    Shape shape;
    const Value *value;  // that it is named after, or NULL
    struct Blob *origin; // that it is a Reshape of, or itself
    size_t layer;        // that makes it
    // For each of its readers, the name of the output that it is, or NULL for a layer.
    Strings readers;
    const char *name;
} Blob;

// One reader's use of a blob.
typedef struct {
    Blob *blob;
    size_t reader;
} Bottom;

typedef struct {
    const char *type;
    const char *stem; // of the names that no value gives
    VECTOR(Bottom) bottoms;
    VECTOR(Blob *) tops;
    Text settings;
} Layer;

// A Writer's `file`. Its handles are Blobs.
typedef struct {
    VECTOR(Layer) layers;
    Output *weights;
    Map views;   // from a constant or an origin, and a shape, to the blob
    Map holders; // from a free size to the latest blob that has it
} NcnnFile;

// target.c
const Target *ncnn_target(Context *context, const Options *options);
// The numbers of a constant, which stay float16 if they are stored so; or NULL. Accepts NULL.
const Tensor *ncnn_constant(const Value *value);
// Whether each operand from `first` up to `end` is such a constant, or is absent.
bool ncnn_has_constants(const Node *node, int first, int end);
// How a node that works on whole tensors sees them: they are padded to `rank`, and lose the first
// `skipped` axes, which is one if there is a batch of 1 that the node leaves alone.
typedef struct {
    int rank, skipped;
} Frame;
Frame ncnn_frame(const Node *node);
Shape ncnn_framed(Frame frame, const Shape *shape);
// The check of a row that goes by the node's frame.
Verdict ncnn_check_frame(const Target *target, const Node *node);

// layers.c. Settings and weights go to the layer that was added last.
Blob *ncnn_add(Writer *writer, const char *type, Shape shape, Blob *const *bottoms, int count);
#define ADD_LAYER(writer, type, shape, ...)                                                        \
    ncnn_add(writer, type, shape, (Blob *[]){__VA_ARGS__}, (int)COUNT_OF(((Blob *[]){__VA_ARGS__})))
// A layer whose result has the shape of its only operand.
Blob *ncnn_apply(Writer *writer, const char *type, Blob *x);
Blob *ncnn_add_top(Writer *writer, Shape shape);
void ncnn_set(Writer *writer, int key, int64_t integer);
void ncnn_set_real(Writer *writer, int key, double real);
void ncnn_set_integers(Writer *writer, int key, const int64_t *integers, int count);
void ncnn_set_reals(Writer *writer, int key, const double *reals, int count);
// The known sizes of a blob. ncnn takes an absent one as 0.
void ncnn_set_sizes(Writer *writer, const Shape *shape);
// A list of sizes that ncnn computes as it runs. The layer gets the bottoms that this takes.
void ncnn_set_expression(Writer *writer, int key, const Dim *dims, int count);
// Weights with a tag, in float16 if they have that; and bare ones, which are float32.
void ncnn_add_weights(Writer *writer, const Tensor *tensor);
void ncnn_add_floats(Writer *writer, const Tensor *tensor);
// The bare floats of an operand, broadcast to `shape`. An absent one is `fallback` everywhere.
void ncnn_add_operand(Writer *writer, int index, Shape shape, float fallback);

// blobs.c
// A shape as the interface has it: without a batch of 1, and with at least one axis.
Shape ncnn_natural_shape(const Shape *shape);
// [all before `axis`, `axis`, all after it]
Shape ncnn_around(Context *context, const Shape *shape, int axis);
Blob *ncnn_reshaped(Writer *writer, Blob *x, Shape shape);
Blob *ncnn_blob(Writer *writer, const Value *value, Shape shape);
// An operand of the current node: in `shape`, in the frame, and in whatever shape it has.
Blob *ncnn_operand(Writer *writer, int index, Shape shape);
Blob *ncnn_framed_operand(Writer *writer, Frame frame, int index);
Blob *ncnn_any_operand(Writer *writer, int index);
// The same as rows of `width` numbers, along any number of axes.
Blob *ncnn_rows_operand(Writer *writer, int index, Dim width);
void ncnn_define(Writer *writer, const Value *value, Blob *blob);

// elementwise.c
void *ncnn_write_plainly(Writer *writer, const Node *node);
// Lets the last layer, which gives `result`, apply the activation that follows the current node.
// Returns what the node's row must.
void *ncnn_fuse_activation(Writer *writer, Blob *result);
// matrix.c: the node's weights and bias, applied to all of `x`.
void *ncnn_inner_product(Writer *writer, Blob *x);

// file.c
void ncnn_write(Writing *writing);
