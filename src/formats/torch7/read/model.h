// A tree of Torch7's modules on its way in.
//
// Each module takes one value and gives one: a tensor, or a table of values. A node's data is its
// module, and its attributes are the module's plain fields.
#pragma once

#include "base/namer.h"
#include "build/formula.h"
#include "build/shorthand.h"
#include "formats/torch7/read/objects.h"
#include "import/source.h"

enum { TORCH7_MOST_DEPTH = 200 };

typedef struct Memory Memory;

typedef struct {
    Reading *reading;
    Context *context;
    Namer names;
    Map constants;  // Value, by its Object
    Memory *memory; // of the recurrent modules
    int64_t budget; // of further nodes and fields, since a module may be used many times over
    int depth;
} Torch7;

// How a container, by the variant of its row, uses its modules. The row's function then gets their
// results as its inputs.
typedef enum {
    CONTAINER_CHAIN = 1, // each on the result of the one before
    CONTAINER_WRAPPER,   // the first alone, or the one in the field that is the row's formula
    CONTAINER_JOIN,      // each on the whole input
    CONTAINER_FAN,       // the same, giving a table
    CONTAINER_EACH,      // each on one item of the input, giving a table
    CONTAINER_GRAPH,     // as nngraph's nodes say
    CONTAINER_LANGUAGE,  // torch-rnn's chain, which sets its Views anew for each input
} Container;
extern const ImportRow torch7_control_imports[];

// flatten.c

typedef struct {
    SourceGraph graph;
    const char *output;
    Map indices; // has the names of the tensors that are looked up in a table
} Flattened;

// Several inputs are a table. The names of the nodes begin with `path`.
Flattened torch7_flatten(Torch7 *model, const Object *module, const char *path, Strings inputs);
// NULL unless the module is a container.
const ImportRow *torch7_container_row(const Object *module);
// The first module within it, or the one that the row names.
const Object *torch7_wrapped_module(const Object *module, const ImportRow *row);
// What the `data` of an nngraph node calls it, or NULL.
const char *torch7_annotated_name(const Object *data);
// For a row that learns only from its input how to use a module: what that gives for `input`.
Value *torch7_apply(Import *import, const Object *module, Value *input);
void torch7_spend(Torch7 *model, size_t amount);

// interface.c: builds the model whose outermost module this is, and finishes the reading.
void torch7_import_model(Reading *reading, const Object *module);

// fields.c

// The class of a module, or NULL for anything else.
const char *torch7_class(const Object *object);
void torch7_describe_fields(Context *context, SourceNode *node, const Object *module);
// SourceGraph's hooks.
Value *torch7_import_node(Import *import);
void torch7_expose(Import *import);

// A field of the node's module, or NULL.
const Object *torch7_own(const Import *import, const char *key);
// A field that holds a tensor, as float32. If there is none, the first gives NULL.
Value *torch7_optional_weight(Import *import, const char *key);
Value *torch7_weight(Import *import, const char *key);
// A whole number that the module must have.
int torch7_integer(Import *import, const char *key);
// A field that is an axis of a tensor of `rank`, counted from 1 or back from -1. It counts from the
// second axis if the field `rank_key`, which may be NULL, says that a sample has fewer than `x`.
int torch7_axis(Import *import, const char *key, const char *rank_key, const Value *x, int rank);
// The input with `rank` axes, of which it may lack the batch; and a result as that input has it.
Value *torch7_batched_input(Import *import, int rank);
Value *torch7_as_input(Import *import, Value *y);

// Tables.
Value *torch7_table(Context *context, Values items);
// NULL for a tensor.
const Values *torch7_items(const Value *value);
// The input, which must be a table of at least `fewest` values; or of as many tensors.
Values torch7_table_input(Import *import, size_t fewest);
Values torch7_tensor_inputs(Import *import, size_t fewest);
// Fails unless the value is a tensor.
Value *torch7_tensor(Context *context, Value *value);
// The tensors of a value, through all its tables.
Values torch7_leaves(Torch7 *model, Value *value);
// The slices of `x` along an axis.
Values torch7_slices(Import *import, Value *x, int axis);

// normalization.c: (sum(|x| ^ power) + epsilon) ^ (1 / power) along the last axis, which stays.
Value *torch7_norms(Builder *builder, Value *x, double power, double epsilon);

// recurrent.c
Memory *torch7_memory_create(Arena *arena, bool outlasts_call);
