// A folder holds no graph, only the name of an architecture. Each one that nnferry knows is a row
// of data, which chooses among the blocks that they all share.
#pragma once

#include "formats/huggingface/read/config.h"

// The modules that a transformer may have, in the order in which they act.
typedef enum {
    TOKEN_TABLE,
    POSITION_TABLE, // without one, queries and keys are rotated
    TYPE_TABLE,
    EMBEDDING_NORM,
    LAYERS, // the names from here to LAST_NORM follow this one and the layer's number
    NORM_BEFORE_ATTENTION,
    JOINED_PROJECTION, // the next three in one
    QUERY_PROJECTION,
    KEY_PROJECTION,
    VALUE_PROJECTION,
    QUERY_NORM,
    KEY_NORM,
    OUTPUT_PROJECTION,
    NORM_AFTER_ATTENTION,
    NORM_OF_FIRST_SUM,
    NORM_BEFORE_FEED,
    JOINED_FEED, // the next two in one
    GATE_PROJECTION,
    UP_PROJECTION,
    DOWN_PROJECTION,
    NORM_AFTER_FEED,
    NORM_OF_SECOND_SUM,
    LAST_NORM,
    // Of an encoder's heads. Only the first is a part of the base model.
    POOLER,
    CLASS_HIDDEN, // without one, a text is classified from the pooler's result
    CLASSIFIER,
    WORD_HIDDEN,
    WORD_NORM,
    WORD_PROJECTION,
    WORD_BIAS,
    MODULE_COUNT
} Module;

enum {
    IS_ENCODER = 1 << 0,
    CENTRES_NORMS = 1 << 1,     // LayerNorm rather than RmsNorm, and every layer has a bias
    BIASES_QUERIES = 1 << 2,    // and keys and values, whatever the settings say
    HAS_BIAS_SETTINGS = 1 << 3, // attention_bias, and mlp_bias if its defaults have that
    STORES_INPUTS_FIRST = 1 << 4,
    ADDS_ONE_TO_NORMS = 1 << 5,
    SCALES_EMBEDDINGS = 1 << 6,   // by the root of their length
    COUNTS_FROM_PADDING = 1 << 7, // positions skip padding, and start after its token
    ROTATES_LOCALLY = 1 << 8,     // layers with a window have rotary settings of their own
    ROTATES_IN_PART = 1 << 9,     // it has a partial_rotary_factor, and calls longrope yarn or su
    CLASSIFIES_BY_RELU = 1 << 10,
};

// Which layers see only a window, if `layer_types` doesn't say.
typedef enum {
    WINDOWS_NEVER,
    WINDOWS_ALWAYS,
    WINDOWS_IN_LATER_LAYERS, // from max_window_layers on, under use_sliding_window
    WINDOWS_BY_PATTERN,      // all but every so many
} Windows;

typedef struct {
    const char *model_type, *class_stem;
    const char *prefix;       // of the base model's tensors, in a model with a head
    const char *const *names; // of each Module; NULL if it has none such
    unsigned traits;
    Windows windows;
    // As JSON, for the settings that a file may leave out. A setting that the blocks don't ask for
    // is accepted with this value alone.
    const char *defaults;
    const char *aliases; // see Config
} Architecture;

// Fails if the model's type is not known.
Strings architecture_names(Arena *arena);
const Architecture *architecture_named(Context *context, const char *model_type);
// The settings that make no difference to what any model computes, for config_finish.
extern const char harmless_settings[];
