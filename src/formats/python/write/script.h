// A Python file in the making, for any of the three frameworks.
//
// One function decides whether a node can be written and writes it. The targets' `supports` calls
// it on a trial script, which records nothing, so the two cannot disagree.
//
// Text from the model reaches the file only as an identifier made by python_identifier, or quoted.
#pragma once

#include "base/map.h"
#include "base/namer.h"
#include "export/sizes.h"
#include "export/writer.h"
#include "ir/state.h"

typedef enum { PYTORCH, KERAS, TENSORFLOW, FRAMEWORK_COUNT } Framework;

// The argument for the script's framework.
#define PICK(script, pytorch, keras, tensorflow)                                                   \
    ((script)->framework == PYTORCH ? (pytorch)                                                    \
     : (script)->framework == KERAS ? (keras)                                                      \
                                    : (tensorflow))
#define FORMAT_TEXT(script, ...) string_format((script)->arena, __VA_ARGS__)

typedef struct {
    Framework framework;
    bool is_trial;
    Context *context;
    Arena *arena;
    Text members, builds, body; // of __init__, of Keras's build, and of the forward pass
    Text resets;                // the body of `reset`
    Strings pieces;             // the member that holds each piece of state
    int depth;                  // of the body's indentation
    Namer local_names, member_names;
    Writer *writer; // whose `file` this is. Its handles are local names
    Map stored;     // from a constant to the member that holds it
    Map layers;     // from a constructor and its weights to the layer's name
    NamedTensors weights;
} Script;

typedef Verdict Emitter(Script *script, const Node *node);

// names.c. An identifier like `name` that is not reserved and not yet taken.
const char *python_identifier(Script *script, Namer *names, const char *name);
// Whether Python, the written code or a framework's base class has a use for the name.
bool python_is_reserved(const void *arena, const char *name);
// The local name of an input or a result.
const char *python_variable(Script *script, const Value *value);
// The same for the left of an assignment: `_` if the value is not needed.
const char *python_target(Script *script, const Value *value);

// script.c. Appends a statement, wrapped if it is long.
void python_line(Text *text, int depth, const char *statement);
void python_statement(Script *script, const char *statement);
// Assigns an expanded template to the node's results.
Verdict python_assign(Script *script, const Node *node, const char *template);
// `a, b` for the node's results, with `_` for the unused.
const char *python_results(Script *script, const Node *node);
// In a template, $1 is operand 1, #1 the same or a plain number, $* all operands, and {name} an
// attribute. {type} and {sizes} describe the result.
const char *python_expand(Script *script, const Node *node, const char *template);
const char *python_real(Script *script, double real);
// The first element of a tensor.
const char *python_number(Script *script, const Tensor *tensor);
const char *python_type(Script *script, Element element);
const char *python_list(Script *script, Strings items);
const char *python_tuple(Script *script, Strings items);
// One number if all are the same, else a tuple.
const char *python_window(Script *script, const int *sizes, int count);
const char *python_permutation(Script *script, Permutation permutation);
const char *python_size(Script *script, Dim dim);
const char *python_shape(Script *script, const Shape *shape);
// The same with None for free sizes.
const char *python_static_shape(Script *script, const Shape *shape);
extern const SizeSteps python_size_steps;

// weights.c. A value as an expression; a constant becomes a member on first use.
const char *python_operand(Script *script, const Value *value);
const char *python_operand_permuted(Script *script, const Value *value, Permutation permutation);
// Whether a layer may keep the node's weights: constants that only such layers use.
bool python_owns_weights(const Node *node);
// Whether the operands from 1 to `last` are constant or absent.
bool python_has_constants(const Node *node, int last);
// Declares a layer for inputs of `shape`, unless one with these weights exists; gives its name.
const char *python_layer(Script *script, const Node *node, const char *constructor,
                         const Shape *shape);
// The statement that makes a member of zeroes, which the weights' file can fill.
const char *python_declaration(Script *script, const char *name, const Type *type, bool trains);
// Saves a tensor as `layer`.`field`, once.
void python_store(Script *script, const char *layer, const char *field, Tensor tensor);

// state.c. The statements with which a call begins and ends.
void python_read_state(Script *script, const Graph *graph);
void python_write_state(Script *script, const Graph *graph);

// target.c
Script script_create(Framework framework, Arena *arena);
const Target *python_target_create(Context *context, Framework framework, const char *name);
Framework python_framework(const Target *target);
// Writes a graph's statements. The sizes that they make known are forgotten afterwards.
void python_nodes(Script *script, const Graph *graph);

// templates.c. Writes a node by the first row that fits it.
Emitter python_from_template;
bool python_has_template(Framework framework, Operator op);

Emitter python_conv, python_conv_transpose, python_dense, python_pool, python_resize;
Emitter python_batch_norm, python_layer_norm, python_group_norm, python_prelu, python_dropout;
Emitter python_slice, python_pad, python_tile, python_sizes, python_read_sizes;
Emitter python_recurrent, python_if, python_loop, python_fail;

// module.c. The whole file, around the script's parts.
Text python_module(Script *script, const Graph *graph);
// helpers.c. Appends the helpers that `code` calls.
void python_append_helpers(Script *script, Text *text, const char *code);
// Whether `code` has `word` at the start of a name.
bool python_mentions(const char *code, const char *word);
