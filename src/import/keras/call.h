// What the rows of the Keras reader share: a call's arguments, its layer's weights, and masks.
//
// A layer's settings and a call's keywords are both attributes of the node, so the accessors of
// import/source.h apply to them. Those here also take an argument by position, and `names` lists
// its spellings in the several versions, as in "x2 y".
#pragma once

#include "build/shorthand.h"
#include "import/keras/model.h"

enum { BY_NAME = -1 };

// keras.config.epsilon()
#define KERAS_EPSILON 1e-7

Call *keras_call_of(const SourceNode *node);
int keras_version(const Import *import);
// Whether the model was saved by an earlier release than this.
bool keras_is_before(const Import *import, int major, int minor, int patch);
bool keras_is_on_theano(const Import *import);
bool keras_is_on_tfjs(const Import *import);
// What Keras 3 has changed about masks, each with the minor version that did.
typedef enum {
    KERAS_LISTS_PASS_MASKS = 4,         // a layer that takes a list of tensors gives a mask at all
    KERAS_MERGES_KEEP_ANY_STEP = 4,     // that one of the inputs has, where Keras 2 needs all
    KERAS_ATTENTION_TAKES_MASKS = 8,    // off its inputs, for later layers too
    KERAS_SOFTMAX_CLEARS_MASKED = 10,   // even a whole row, which used to come out even
    KERAS_SEQUENCES_DROP_MASKS = 16,    // recurrent layers and TimeDistributed pass no mask on
    KERAS_ATTENTION_CLEARS_MASKED = 16, // as Softmax does, in Attention and AdditiveAttention
} KerasChange;
// Whether the release that saved the model had the change.
bool keras_has(const Import *import, KerasChange change);
// Runs a row, and checks that it has understood the whole call.
Value *keras_import_call(Import *import);
// SourceGraph's hooks for an added row.
void keras_expose(Import *import);
Value *keras_added_weight(Import *import, int index, const Shape *shape);
int keras_added_weight_named(Import *import, const char *name);
// Fails if the model calls the layer with training=True.
void keras_require_inference(Import *import);
// The same, unless the rate of dropout that the setting `key` gives is zero.
void keras_require_no_dropout(Import *import, const char *key);

// None if the call lacks the argument.
const Argument *keras_argument(Import *import, int position, const char *names);
// A tensor, a number, or nested lists of them, as a value; NULL for None. Plain numbers take the
// element `like` if they can.
Value *keras_value(Import *import, const Argument *argument, Element like);
// The same where None is an error. `like` may be NULL.
Value *keras_required(Import *import, const Argument *argument, const Value *like);
// The same for an argument that the call must have.
Value *keras_operand(Import *import, int position, const char *names, Element like);
// The first argument. A layer casts floats to its own element, and the second casts any number.
Value *keras_input(Import *import);
Value *keras_real_input(Import *import);
// `x` as a layer takes it.
Value *keras_autocast(Import *import, Value *x);
// A number or a flat list, in which tensors that follow from sizes may stand. None is -1.
DimList keras_dims(Import *import, const Argument *argument);
int64_t keras_integer(Import *import, int position, const char *names, int64_t fallback);
double keras_real(Import *import, int position, const char *names, double fallback);
// An axis or a list of them; `fallback` for None.
Axes keras_axes(Import *import, int position, const char *names, int rank, Axes fallback);
int keras_axis(Import *import, int position, const char *names, int rank, int fallback);
Element keras_element(Import *import, const char *names, Element fallback);
// Reads `data_format`.
bool keras_channels_last(Import *import);
// `count` positive numbers from a list of them, or from one for all. A fallback of 0 requires them.
void keras_window(Import *import, const char *name, int count, int fallback, int *sizes);
// A positive size that the layer must have.
int64_t keras_size(Import *import, const char *name);

bool keras_has_weight(Import *import, const char *name);
// A weight, in the layer's element, or NULL if the layer's settings say that it has no such one.
// Fails, naming it, if the file lacks it or has it in another shape.
Value *keras_weight(Import *import, const char *name, Shape shape);

// A weight that the layer must have, as the file holds it. `shape` may be NULL.
const Tensor *keras_stored(Import *import, const char *name, const Shape *shape);

// The mask that travels with a tensor, or NULL.
Value *keras_mask_of(Import *import, const Argument *tensor);
// The bool mask for input `index` of the layer: from the keyword `mask`, or else the tensor's own.
Value *keras_input_mask(Import *import, size_t index);
void keras_set_mask(Import *import, int output, Value *mask);
// Gives the first output the first input's mask, and returns `result`.
Value *keras_keep_mask(Import *import, Value *result);

// elementwise_activations.c: applies the activation that the setting `key` names, or else
// `fallback`.
Value *keras_activate(Import *import, const char *key, const char *fallback, Value *x);
// The slope of hard_sigmoid, which Keras 3 changed.
double keras_hard_sigmoid_slope(const Import *import);
// window.c: the window of a convolution with `rank` spatial axes, and the kernel's size.
Attributes keras_convolution_window(Import *import, int rank, int *kernel);
// The weight `name` as a Conv takes it.
Value *keras_kernel(Import *import, const char *name, const Attributes *window, int rank,
                    const int *kernel, int64_t inputs, int64_t outputs);
// quantization.c: `x`, rounded if the layer has a Quantizer at that place.
Value *keras_rounded(Import *import, const char *place, Value *x);
// The rest concern a layer's Storage. A weight of two axes, which may be stored as integers:
Value *keras_matrix(Import *import, const char *name, Shape shape, int channel_axis);
// The product of `x` with an int8 kernel of `shape`.
Value *keras_quantized_einsum(Import *import, const char *equation, Value *x, Shape shape);
// `x` as the layer rounds it, if it does, with a scale for each slice that a product sums.
Value *keras_rounded_input(Import *import, Value *x, Axes summed);

// attention.c: `scores` with a very low number wherever `mask` is false.
Value *keras_mask_scores(Builder *builder, Value *scores, Value *mask);
// elementwise.c: brings two operands to the element that NumPy would compute in.
void keras_promote(Builder *builder, Value **a, Value **b);
Value *keras_variance(Builder *builder, Value *x, Axes axes, bool keep_dims);

// Two operands of one element. A plain number takes the other's, if it can.
void keras_read_pair(Import *import, int position, const char *first, const char *second,
                     Value **pair);

// Without an axis, an operator works on the flattened tensor.
Value *keras_flattened_unless_axis(Import *import, int position);
// The same for the first two arguments, under their usual names.
void keras_read_operands(Import *import, Value **pair);
