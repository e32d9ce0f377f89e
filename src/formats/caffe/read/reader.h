// What the files of the Caffe reader share.
#pragma once

#include "build/shorthand.h"
#include "formats/caffe/schema.h"
#include "import/random_weights.h"
#include "import/source.h"

// The numbers of the two lists of layers in a binary network.
enum { CAFFE_V1_LAYERS_FIELD = 2, CAFFE_LAYERS_FIELD = 100 };

typedef struct {
    const CaffeBlob *items;
    size_t count;
} CaffeBlobs;

typedef struct {
    const char *path; // NULL if there is no file
    Map layers;       // CaffeBlobs by the name of a layer
    bool is_random;
    bool is_cut_short;
} CaffeWeights;

typedef struct {
    Reading *reading;
    CaffeNet *net;  // with all its layers in `layer`
    bool is_binary; // the topology comes from a caffemodel
    CaffeWeights weights;
    int blobs_taken; // by the layer that is being imported
    Map feeds;       // the data layer behind each of their tops
    Map counts;      // under --max-detections, the count that goes with each head's tensor
} CaffeReader;

void caffe_read(Reading *reading);

// network.c
bool caffe_is_text(Bytes content);
// Parses either form, and brings V1 layers into today's.
CaffeNet *caffe_load_net(Reading *reading);
// Whether the layer's rules admit it to the network at test time.
bool caffe_layer_is_active(const CaffeNet *net, const CaffeLayer *layer);
// Fails on a field of the layer that nnferry doesn't know, unless it only serves training.
void caffe_refuse_unknown_fields(Context *context, const CaffeLayer *layer);

// inputs.c
// Whether the layer feeds the network from outside.
bool caffe_is_data_layer(const CaffeLayer *layer);
// Defines the inputs that the network's header and its Input layers declare.
void caffe_declare_inputs(CaffeReader *reader, Scope *scope);
// The top of another data layer, as SourceGraph's `find`: labels never become inputs.
Value *caffe_find_feed(void *user, Scope *scope, const char *name);
Shape caffe_shape(Context *context, const CaffeShape *shape);

// weights.c
void caffe_open_weights(CaffeReader *reader);
// The layer's next blob, which must have the shape. `filler` may be NULL.
Value *caffe_blob(Import *import, WeightRole role, Shape shape, const CaffeFiller *filler);
// The same as SourceGraph's `weight`.
Value *caffe_added_blob(Import *import, int index, const Shape *shape);
// The blobs that the files hold for a layer; none if they lack it.
CaffeBlobs caffe_stored_blobs(const CaffeReader *reader, const CaffeLayer *layer);
Shape caffe_blob_shape(Context *context, const CaffeBlob *blob);
// After each layer, and after the last one: fail on weights that were left over or are damaged.
void caffe_check_blobs_taken(Import *import);
void caffe_check_weights_whole(const CaffeReader *reader);

// For the layers, in reader.c.
static inline const CaffeLayer *caffe_layer(const Import *import) {
    return import->node->data;
}

// Fails unless the layer has from `fewest` to `most` bottoms.
void caffe_require_bottoms(Import *import, int fewest, int most);
// The only bottom; and a bottom that must be [batch, channels, height, width].
Value *caffe_bottom(Import *import);
// For a fork's layer: a caffemodel may hold its settings under a number of that fork's own.
void caffe_require_settings(Import *import, const ProtoHeader *settings);
// A setting that must be from 1 to what an int holds.
int caffe_positive(Import *import, int64_t number, const char *name);
// An axis of `x`, where a negative one counts from the end.
int caffe_axis(Import *import, const Value *x, int64_t axis);
// The sizes of `x` from axis `first` up to, but without, `end`.
Shape caffe_sizes(const Value *x, int first, int end);
// x * scale + shift, without the steps that change nothing.
Value *caffe_scale_and_shift(Builder *builder, Value *x, double scale, double shift);
