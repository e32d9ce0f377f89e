// The two spellings of a quantized model: float operators between Dequantize and Quantize, and
// nodes whose own operands and results are quantized.
#pragma once

#include "passes/rewrite.h"

// Makes quantized nodes, with the same scales, of the float operators that lie between Dequantize
// and Quantize. If uint8 meets weights that integer kernels take only with int8, all of the model
// but its interface moves to int8, which changes no real number.
// With `spares_slow`, the operators that are slow in integers stay as they are.
void graph_join_quantized(Graph *graph, bool spares_slow);

// XNNPACK has no integer kernel for these, and LiteRT's own take many times as long as floats do.
bool node_is_slow_in_integers(const Node *node);

typedef enum {
    INTERFACE_FLOAT,    // quantized inputs and outputs become float32, with a notice
    INTERFACE_AS_STORED // they stay, behind a Dequantize and a Quantize
} DequantizedInterface;

// Makes a float model with float weights. The rounding of activations stays as FakeQuantize, or
// goes; then saturation stays as a Clip, because a quantized range may be all that is left of an
// activation. Returns whether anything was quantized.
bool graph_dequantize(Graph *graph, DequantizedInterface interface, bool keeps_rounding);

// Whether any activation is quantized.
bool graph_has_quantized_activations(const Graph *graph);
// Stores a quantized model's real inputs and outputs as float32, int8 or uint8.
void graph_set_interface_storage(Graph *graph, Element element);
// Holds each piece of state in the few bits that it is computed in, if it is.
void graph_narrow_state(Graph *graph, bool includes_explicit);
// Whether quantizing gives the same integers with the Clip before it as without.
bool quantization_implies_clip(const Quantization *quantization, const Node *clip);

// Moves a Reinterpret to plain integers past the nodes that only pick elements, until it meets its
// inverse.
extern const RewriteRule stored_movement_rules[];
