// What the files of the NNTrainer reader share. Every tensor is [batch, channels, height, width].
#pragma once

#include "build/shorthand.h"
#include "import/weight_stream.h"

enum { NNTRAINER_MOST_OUTPUTS = 1 << 12 }; // of one layer

// A section's keys, in lower case and with the last value of each.
typedef struct {
    const char *name;
    const char *file; // the backbone that it comes from, or NULL
    int line;
    Strings keys;
    Map values;
} NntrainerSection;

typedef struct NntrainerLayer NntrainerLayer;

typedef struct {
    NntrainerLayer *layer;
    int output; // of the producer
} NntrainerLink;
typedef VECTOR(NntrainerLink) NntrainerLinks;

struct NntrainerLayer {
    NntrainerSection *section;
    const char *type;
    bool is_entry; // it reads inputs of the model
    NntrainerLinks producers, consumers;
};
typedef VECTOR(NntrainerLayer *) NntrainerLayers;

typedef struct {
    NntrainerSection *model;
    NntrainerLayers layers;  // in the order of the text, with backbones in place
    NntrainerLayers stored;  // in the order of the weights file
    NntrainerLayers entries; // in the order of the model's inputs
} NntrainerDescription;

// Reads the INI file and its backbones, and connects the layers.
NntrainerDescription nntrainer_describe(Reading *reading);
// The layers in the order of the weights file. Fails on a cycle.
NntrainerLayers nntrainer_storage_order(Context *context, const NntrainerLayers *layers);
// True also for a type that is not known.
bool nntrainer_may_have_weights(const NntrainerLayer *layer);

// NULL if the key is absent.
const char *nntrainer_value(const NntrainerSection *section, const char *key);
// The same as a list, in lower case and without spaces and brackets.
Strings nntrainer_items(Context *context, const NntrainerSection *section, const char *key);
const char *nntrainer_lower_case(Arena *arena, const char *string);
// From up to four sizes joined by colons, as in "3:32:32".
Shape nntrainer_shape(Context *context, const char *text);

typedef struct {
    WeightStream weights;
    Element weight_element, activation_element;
} NntrainerNetwork;

static inline WeightStream *nntrainer_weights(Import *import) {
    return &((NntrainerNetwork *)import->reader)->weights;
}

// The key `axis`, from 1 to 3, likewise.
int nntrainer_axis(Import *import, int fallback);
// A height and a width, likewise.
void nntrainer_pair(Import *import, const char *key, int fallback, int *pair);
// Sets the pads of a window that has its kernel, strides and dilations, from the key `padding`.
void nntrainer_pad(Import *import, Attributes *window, const int *kernel);
// The next tensor as a bias, or NULL under `disable_bias`.
Value *nntrainer_bias(Import *import, Dim count);
// x times the next matrix, plus the bias after it.
Value *nntrainer_dense(Import *import, Value *x, Dim outputs);
// Applies the key `activation`.
Value *nntrainer_activated(Import *import, Value *x);
// Merges the axes from `first` to `last` into the last of them.
Value *nntrainer_flattened(Builder *builder, Value *x, int first, int last);

Value *nntrainer_take(Import *import, WeightRole role, Shape shape);
