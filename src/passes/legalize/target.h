// What a writer can express, as data for the one legaliser.
#pragma once

#include "passes/legalize/obstacles.h"
#include "passes/rewrite.h"

// Why a target refuses a node. Each kind has a general remedy, which is named here.
typedef enum {
    GAP_NONE,
    GAP_OPERATOR,     // decompose it
    GAP_QUANTIZATION, // dequantize its operands and quantize its results
    GAP_ELEMENT,      // compute in the verdict's `element` instead of its `lacking` one, if that is
                      // harmless or accepted (passes/legalize/narrowing.h)
    GAP_RANK,         // reshape operand 0 to the verdict's `rank`, merging or adding axes
    GAP_LAYOUT,       // transpose: a spatial node or a Resize to the target's layout, and any other
                      // so that its `axis` or `axes` become one last axis
    GAP_PADDING,      // move a window's padding and ceil_mode into a Pad or Slice of its own
    GAP_GROUPS,       // one convolution for each group
    GAP_BROADCAST,    // expand the operands to one shape
    GAP_BIAS,         // add the bias separately
    GAP_NEGATIVE_INDEX, // make the indices positive, and clear `wraps`
    GAP_FREE_SIZE,      // none: the user must give --shape
    GAP_OTHER,          // none, beyond the target's own rewrites
    GAP_FINAL,          // none at all: even its decomposition would be wrong there
} Gap;

typedef struct {
    Gap gap;
    const char *reason; // for the user, if nothing helps; NULL for the gap's usual wording
    Element lacking, element;
    int rank;
    Rewrite substitute; // tried before all else, or NULL
} Verdict;

#define SUPPORTED ((Verdict){GAP_NONE})

// How a target holds a quantized model: as nodes with quantized operands and results; as float
// nodes between Dequantize and Quantize; or not at all, so that all but its interface is
// dequantized.
typedef enum { QUANTIZED_NODES, QUANTIZED_PAIRS, QUANTIZED_NEVER } QuantizedForm;

typedef struct Target Target;

// The kind of hardware that --profile narrows a target to.
typedef struct {
    const char *name, *title;
    bool needs_integers;
    // Adds all that keeps a fitted graph, with its names assigned, from the hardware. Returns how
    // many operators it has if there is nothing.
    int (*certify)(const Target *target, Graph *graph, Obstacles *obstacles);
} Hardware;

struct Target {
    const char *name; // as in "TFLite has no ..."
    // Must look only at the node itself and at what produces its operands. The layout pass also
    // asks about permuted stand-ins for a node, which are in no graph and have no uses.
    Verdict (*supports)(const Target *target, const Node *node);
    bool channels_last;    // the layout of spatial operators; `supports` need not check it
    bool shuffles_slowly;  // so a ChannelShuffle is best taken into the weights that follow it
    bool is_trainable;     // batch norms and dropout stay, and weights are not folded together
    bool computes_float64; // at least its basic arithmetic, so that decomposing can keep the bits
    bool lacks_64_bits;    // no tensor of the file has them, whatever `supports` says
    bool *has_narrowed;    // NULL without --narrow; set when that has made a difference
    // Tried on a refused node before the general remedy. When neither helps, the node is
    // decomposed.
    const RewriteRule *rewrites;
    // Applied last, with the layout settled. What they build must be supported.
    const RewriteRule *fusions;
    bool lets_inputs_through; // an input can also be an output under its own name
    QuantizedForm quantized_form;
    int largest_weight; // in magnitude, that its kernels multiply by bytes exactly; 0 for any int8
    // For `nnferry ops`: whether some nodes with this operator are supported.
    bool (*has_operator)(const Target *target, Operator op);
    const void *settings;     // the target's own, such as an opset
    const Hardware *hardware; // NULL without a profile
};

// Rewrites a simplified graph until the target supports every node, in the layout that needs the
// fewest transposes. Fails with a list of all that can't be expressed, unless the target has
// `hardware`, whose certificate then does that.
void graph_fit(Graph *graph, const Target *target);
// Adds every node that the target refuses.
void graph_find_obstacles(Graph *graph, const Target *target, Obstacles *obstacles);
// As in "Gelu (no such operator)".
const char *verdict_text(Context *context, const char *operation, const Verdict *verdict);

// For `supports`: GAP_ELEMENT, with the closest choice, unless the value's element is in the set
// of ELEMENT_BITs. An absent value is supported.
Verdict verdict_on_element(const Value *value, unsigned elements);
// Whether any operand or result is quantized.
bool node_is_quantized(const Node *node);
// Whether the node gives floats, or float32, and nothing about it is quantized.
bool node_is_plain_float(const Node *node);
bool node_is_plain_float32(const Node *node);
// The highest rank among operands and results.
int node_highest_rank(const Node *node);
