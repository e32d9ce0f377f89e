// The importers of the operators that only TensorFlow's own graphs have.
#pragma once

#include "formats/tensorflow/read/units.h"

// The first member of whatever a value's handle points to.
typedef enum { HANDLE_LIST, HANDLE_RANDOM, HANDLE_COMPLEX } HandleKind;
// NULL unless the value is a handle of that kind.
void *tensorflow_handle(const Value *value, HandleKind kind);

void tensorflow_describe_attributes(SourceNode *node, Vertex *vertex);
// The hooks of a SourceGraph.
Element tensorflow_element_of(void *reader, const char *name);
const ImportRow *tensorflow_custom_row(void *reader, const SourceNode *node);
Value *tensorflow_around(Import *import);
void tensorflow_expose(Import *import);
// Reads the file of --custom-ops.
void tensorflow_load_custom_operators(TensorflowReader *reader, const char *path);

// The vertex of a node that is no conditional or loop.
Vertex *tensorflow_vertex(const Import *import);
// A step of the fused convolutions: operand 0 resized bilinearly to the size that operand 1 holds.
Value *tensorflow_import_bilinear(Import *import);

// The contents of a variable, from the checkpoint.
Value *tensorflow_import_variable(Import *import);

// Conditionals and loops pass a list as the tensor of its items. This gives that tensor, or NULL
// for a list whose items have no shape yet. A value that is no list passes unchanged.
Value *tensorflow_list_unwrapped(Value *value);
// The inverse: `items` as a list, if `like` is one.
Value *tensorflow_list_wrapped(Context *context, const Value *like, Value *items);
// A list with zeroes for items, shaped like those of `written`, unless it has items already.
Value *tensorflow_list_shaped(Builder *builder, Value *list, Value *written);

Value *tensorflow_channel_vector(Import *import, int index, const Value *x, int axis);

int tensorflow_channel_axis(Import *import, const Value *x);
