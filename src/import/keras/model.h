// A Keras model on its way in: a tree of layers, then their weights, then one flat list of calls.
#pragma once

#include "base/namer.h"
#include "import/keras/argument.h"
#include "import/source.h"
#include "wire/hdf5.h"

typedef struct {
    const char *name; // as in "kernel" or "query_dense/bias"
    bool is_trainable;
    const Hdf5Object *stored; // NULL if the file lacks it
    Value *value;             // once it is built
} Weight;

// What a layer is given in one call.
typedef struct {
    Argument positional, keywords;
    int64_t output_count; // as far as its model uses them
} Invocation;

// Where quantization-aware training rounds. The range is in the weights PLACE_min and PLACE_max.
typedef struct {
    const char *place; // the name of a weight, or "pre_activation", "post_activation" or "output"
    int64_t bits;
    bool is_narrow;
} Quantizer;

// How Keras 3 has stored a layer's main weight.
typedef struct {
    int bits;           // 8 or 4; or 0 for floats
    int64_t block_size; // 0 for one scale to a channel
} Storage;

typedef enum { LAYER_PLAIN, LAYER_OPERATOR, LAYER_SEQUENTIAL, LAYER_FUNCTIONAL } LayerKind;

typedef struct Layer Layer;
typedef VECTOR(Layer *) Layers;

struct Layer {
    LayerKind kind;
    const char *name;
    const char *class_name; // as Keras has it
    const char *operation;  // the name of its row
    Argument config;        // in the words of Keras 2 and 3, without the layers inside
    VECTOR(Invocation) invocations;
    Element element; // of its variables
    Element mixed;   // what Keras computes in, if that is narrower
    bool is_trainable;
    bool may_be_python; // for all that the file says

    // The layers of a model, or what another layer wraps. The `role` of a part is its owner's
    // Python attribute, or NULL for an item of a list.
    Layers parts;
    const char *role;
    Argument inputs, outputs; // of a functional model
    Argument constants;       // of a TensorFlow graph node: operands, by position
    Layer *original;          // itself, or the first mention of a layer that models share

    VECTOR(Weight) weights;
    VECTOR(Quantizer) quantizers;
    Storage storage;
    bool has_run;        // as a stateful layer
    const char *problem; // why it can't be used, should an output need it
};

// The data of a SourceNode.
typedef struct {
    Layer *layer;
    Argument positional; // its tensors have their final names, as have those of the attributes
    uint32_t positions_read;
    bool is_training;
    bool keeps_time_order; // of its output, though it reads a sequence backwards
} Call;

typedef struct {
    Context *context;
    Reading *reading;
    int version; // 1, 2 or 3
    int minor_version, patch_version;
    bool is_standalone;   // Keras 1 or 2 with a backend of its own, and not tf.keras
    bool is_on_tfjs;      // one such backend, in effect, with a few ways of its own
    bool is_theano;       // which flips kernels and pads in its own way
    bool guesses_backend; // Keras 1 tells it only by the names of weights, and the file has none
    bool has_theano_ordering, has_tensorflow_ordering; // some layer of Keras 1 says "th", or "tf"
    bool has_weights;                                  // there is a file of them
    bool needs_python; // an output needs a layer that may be Python, and no table has it
    size_t layer_count;
    Map shared_layers;
    Map masks; // Value, by the name of the tensor that carries it
    VECTOR(SourceNode) nodes;
    Namer output_names;
} Keras;

// architecture.c: the model, or any layer, that `description` stands for.
Layer *keras_parse_layer(Keras *keras, Json description);
// NULL if no part has the role.
Layer *keras_part(const Layer *layer, const char *role);
// As in "conv2d_transpose".
const char *keras_snake_case(Arena *arena, const char *class_name);

// The second name in the row of `table` that has `name` first; or else `name`.
const char *keras_renamed(const char *const (*table)[2], size_t count, const char *name);

// version1.c: rewrites a layer of Keras 1 in the words of Keras 2.
void keras_upgrade_layer(Keras *keras, Layer *layer);
// quantizers.c: makes a wrapper of quantization-aware training into the layer that it wraps, and
// lists the further weights of a quantized layer. The first says whether it knows the dtype policy.
bool keras_parse_storage(Keras *keras, Layer *layer, const char *policy);
void keras_list_quantizers(Keras *keras, Layer *layer);

// operator_layers.c: gives a layer that wraps a TensorFlow function the row of that function.
void keras_unwrap_operator(Keras *keras, Layer *layer);
// The arguments of that function, for a layer that holds a node of a graph and is given `tensors`.
Argument keras_graph_operands(Keras *keras, const Layer *layer, const Argument *tensors);

// weights.c: lists the weights that a layer must have, and finds those of a whole model.
void keras_list_weights(Keras *keras, Layer *layer);
void keras_find_weights(Keras *keras, Layer *model, const Hdf5Object *file);
// Whether only an added row knows the layer, which then has as many weights as the file holds for
// it.
bool keras_adopts_weights(const Keras *keras, const Layer *layer);
// weights_named.c: finds the weights of a TensorFlow.js model.
void keras_find_named_weights(Keras *keras, Layer *model, const NamedTensors *weights);

// flatten.c: declares the inputs in `scope`, fills keras->nodes, and returns the outputs' names.
Strings keras_flatten(Keras *keras, Layer *model, Scope *scope);
