// The blocks that all the architectures are made of. Tokens' features are [batch, length, width].
#pragma once

#include "formats/huggingface/read/architectures.h"
#include "formats/huggingface/read/checkpoint.h"
#include "import/reading.h"

// How queries and keys are turned: the first `count` features of each head, in pairs half that
// apart.
typedef struct {
    int64_t count;
    Value *cosines, *sines; // [length, 1, count]; the first half of the sines is negated
} Rotation;

// What a layer's attention takes beside its weights.
typedef struct {
    const Rotation *rotation; // or NULL
    Value *mask;              // bool; or NULL if it is just causal
    Value *places;            // int32 [length]: where keys and values go in the cache; or NULL
    bool wants_last_alone;    // the results for the other tokens are not needed
} Surroundings;

typedef struct {
    Reading *reading;
    Context *context;
    Builder *builder;
    const char *config_path;
    const Architecture *architecture;
    Config config;
    Checkpoint checkpoint;
    const char *prefix; // the architecture's, or "" if the tensors are the base model's alone

    int64_t vocabulary, width, inner_width, layer_count, heads, key_heads, head_width;
    int64_t most_positions, cache_length;
    double epsilon, attention_scale;
    bool biases_attention, biases_feed;
    const char *activation;

    Value *token_table;
    Strings *matrices; // for each Module of the layers, the names of its weights so far
    Map offered;       // the values that --output may name
    Strings offered_names;
} Transformer;

static inline bool transformer_has(const Transformer *model, unsigned trait) {
    return model->architecture->traits & trait;
}

// blocks.c
// Whether the architecture has a setting that only some have, which its defaults show.
bool transformer_has_setting(const Transformer *model, const char *key);
// Reads the settings that the blocks need.
void transformer_read_sizes(Transformer *model);
// The full name of a module that is in no layer, or NULL if the architecture has none such.
const char *transformer_module(const Transformer *model, Module module);
// Says which module the next nodes come from.
void transformer_enter(Transformer *model, const char *name, const char *operation);
// The constant `name`.`ending`, with sizes as for checkpoint_take.
Value *transformer_weights(Transformer *model, const char *name, const char *ending, int rank,
                           const int64_t *sizes);
// A module's table, of so many rows.
Value *transformer_table(Transformer *model, Module module, int64_t rows);
Value *transformer_embed(Transformer *model, Value *tokens);
// `x` itself if the name is NULL.
Value *transformer_norm(Transformer *model, const char *name, Value *x);
// A dense layer with a bias. It has any number of outputs if that is 0.
Value *transformer_dense(Transformer *model, const char *name, Value *x, int64_t outputs);
// Each token's score, from the module `name` or from the token table that it is tied to.
Value *transformer_predict(Transformer *model, const char *name, Value *x, Value *bias);
Value *transformer_activate(Transformer *model, const char *activation, Value *x);
Value *transformer_layer(Transformer *model, int64_t index, Value *x, const Surroundings *around);
// Gives a value a name that --output can ask for, and returns it.
Value *transformer_offer(Transformer *model, const char *name, Value *value);

// rotation.c: for the float32 `positions`, in the layers with a window or in the others.
const Rotation *transformer_rotation(Transformer *model, Value *positions, bool has_window);

// These build a whole model of the class that ends in `head`, and return the names of its outputs.
Strings transformer_build_decoder(Transformer *model, const char *head);
Strings transformer_build_encoder(Transformer *model, const char *head);
_Noreturn void transformer_refuse_head(const Transformer *model, const char *head,
                                       const char *known);

// sentences.c: the path of sentence-transformers' list of modules, or NULL if there is none; and
// what those make of an encoder's result, which is NULL if they don't pool it.
const char *sentence_modules_path(const Transformer *model);
Value *build_sentence_embedding(Transformer *model, Value *x, Value *mask);
