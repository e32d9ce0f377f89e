// A node's operands and attributes in the forms that several formats want.
#pragma once

#include "ir/graph.h"

// The constant that a Cast or a Dequantize widens to `value`, or NULL. Float16 and quantized
// weights stay behind such a node, so that a writer can store them as they are.
Value *stored_weights_of(const Value *value);
// A transposed convolution's weights as [inputs, outputs / groups, kernel...].
Tensor weights_with_inputs_first(Context *context, const Tensor *weights, int groups);
// How often an Expand or a Tile repeats its operand along each axis of its result.
Shape repeats_of(const Node *node);

// One direction of a recurrent node's constant operands, from `first` to `last`, added up as a new
// float32 tensor whose gates are in `order` (build/recurrence.h). An absent bias counts as zeroes.
// Float16 ones may lie behind their Cast.
Tensor recurrence_constant(const Node *node, int first, int last, int direction, const char *order);
// Whether a Dense of floats has weights that are also a table for a Gather. They are stored just
// once if the layer takes them in that order.
bool layer_has_tied_weights(const Node *node);
