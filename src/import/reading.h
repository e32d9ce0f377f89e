// What all readers share: the interface of the model, with the user's changes to it.
#pragma once

#include "base/file.h"
#include "base/options.h"
#include "base/tally.h"
#include "build/shorthand.h"
#include "ir/state.h"

// One --shape. A name is NULL if the user gave none.
typedef struct {
    const char *name;
    Shape shape;
    bool was_used;
} ShapeRequest;

// One --carry. The output is NULL for an input that the model changes in place.
typedef struct {
    const char *input, *output;
} Carry;

typedef enum { STATE_KEEP, STATE_EXPLICIT, STATE_RESET } StateMode; // --state

typedef struct ImportRow ImportRow;
typedef struct ReadState ReadState;
typedef struct Definition Definition;

// One model that is being read.
typedef struct {
    Context *context;
    const Options *options;
    const struct Format *format; // for the commands; the three that follow are copied from it
    const char *format_name, *format_title;
    const ImportRow *const *operators;
    const char *path;
    Bytes content;       // empty for a folder
    const char *weights; // --weights, or NULL
    Builder *builder;    // of the outermost graph

    Strings inputs, outputs; // --input and --output; a reader may add some
    VECTOR(ShapeRequest) shapes;
    NamedTensors fixed; // inputs that become constants
    VECTOR(Carry) carries;
    StateMode state_mode;
    VECTOR(Definition *) definitions; // see import/definition.h
    // For a model that is such a definition: gives each of its inputs a shape, in their order.
    const Shape *(*shape_of_input)(void *use, const char *name, Element element);
    void *use;

    const char *signature; // to read; if NULL, reading_choose_signature sets it
    Strings signatures;    // all that the model has, the one that was read among them
    // The caller reads the other signatures too. So whatever one of them changes is state, a flag
    // need not apply to this one, and it is left to the caller to settle the state.
    bool is_one_of_all;
    // For a model that predicts tokens: a further signature, which takes
    // int32 [1, length] and gives the logits after each token. Otherwise it is NULL.
    const char *scoring_signature;
    int64_t context_length;
    Strings sensitive_weights; // the names of those that most deserve more bits, in that order
    int source_node_count;
    // Set when the numbers follow the source only loosely, or not at all, with the reason.
    const char *unverifiable;

    Tally unsupported;
    const char *stub;          // of a definition for one of those, or NULL
    Map cuts;                  // what each declared input has become
    VECTOR(ReadState *) state; // see import/state.h
    Map state_by_name;
} Reading;

// Makes the reading ready for its format's `read`, with a new graph.
void reading_start(Reading *reading);
// For a format with signatures: the position among `keys` of the one to read, or -1 if there are
// none. It is the one that was asked for, or else the one called `usual`, or the only one.
int reading_choose_signature(Reading *reading, Strings keys, const char *usual);

// For a format with several spellings of a name: respells those that the user gave in flags.
void reading_respell_requests(Reading *reading, const char *(*respell)(Arena *, const char *));
// Declares an input of the model, in the model's order. `declared` is NULL if the file gives no
// shape, and has symbols for free sizes. --shape, --set and --carry apply, so the result may be a
// constant, or state.
Value *reading_input(Reading *reading, const char *name, Element element, const Shape *declared,
                     const Quantization *quantization);
// Whether the user named this tensor with --input; and the shape given for it, or NULL.
bool reading_is_cut(const Reading *reading, const char *name);
const Shape *reading_requested_shape(Reading *reading, const char *name);
// Names a tensor of the source. Returns the value that its users must get, which is a new input if
// the user cut the graph there.
Value *reading_name(Reading *reading, const char *name, Value *value);
// Sets the outputs, puts the inputs in the order of --input, and checks that every flag applied.
void reading_finish(Reading *reading, Value *const *outputs, const char *const *names,
                    size_t count);

// The last of these for readings of all signatures: each flag must have applied to one of them.
void readings_check_flags(Reading *const *readings, size_t count);

// The second file of a pair: --weights, or the file beside the model that has one of the `endings`
// (as in ".caffemodel .bin") and either has the model's stem or is the only such file. NULL if
// there is none.
const char *reading_weights_path(Reading *reading, const char *endings);

// Records an operator that the reader lacks; and fails with all of them, if there are any.
void reading_note_unsupported(Reading *reading, const char *operation, const char *node);
void reading_refuse_unsupported(Reading *reading);
