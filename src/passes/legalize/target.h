// A target: what a format can express, as data for the passes.
//
// The legalizer asks the target for a verdict on each node. A refusal names a gap, which is the
// kind of thing that is wrong, and the legalizer looks for a substitute: other nodes with the same
// results. Writers don't fill this in by hand, but give rows to export/writer.h.
#pragma once

#include "passes/legalize/obstacles.h"
#include "passes/rewrite.h"

// Why a target refuses a node. general.h has a substitute for each kind from GAP_QUANTIZATION to
// GAP_NEGATIVE_INDEX, and whatever no substitute helps is decomposed.
typedef enum {
    GAP_NONE,
    GAP_OPERATOR,
    GAP_QUANTIZATION,
    GAP_ELEMENT,
    GAP_RANK,
    GAP_LAYOUT,
    GAP_PADDING,
    GAP_GROUPS,
    GAP_BROADCAST,
    GAP_BIAS,
    GAP_NEGATIVE_INDEX,
    GAP_FREE_SIZE, // the user may have to give --shape
    GAP_OTHER,
    GAP_FINAL, // nothing may be tried, since even the decomposition would be wrong there
} Gap;

typedef struct Target Target;
typedef struct Verdict Verdict;

// Builds what replaces the results of a refused node, before that node, and returns it as a value
// or a bundle. It returns NULL, having built nothing, if it doesn't apply.
typedef Value *Substitute(Builder *builder, Node *node, const Verdict *verdict);

// A target's answer on one node.
struct Verdict {
    Gap gap;
    const char *reason;       // for the user, if nothing helps; NULL for the gap's usual wording
    Substitute *substitute;   // to try before those that the target lists, or NULL
    Element lacking, element; // for GAP_ELEMENT: what the node has, and what would do
    int rank;                 // for GAP_RANK: what would do
    const Target *target;     // filled in for the substitutes
};

#define SUPPORTED ((Verdict){GAP_NONE})
// REFUSED(GAP_PADDING), REFUSED(GAP_OTHER, "not backwards") or REFUSED(GAP_RANK, .rank = 4)
#define REFUSED(...) ((Verdict){__VA_ARGS__})

static inline Verdict supported_if(bool condition, Gap otherwise) {
    return condition ? SUPPORTED : REFUSED(otherwise);
}

// A list ends with a row that has no substitute.
typedef struct {
    Operator op; // or ANY_OPERATOR
    Substitute *substitute;
    Gap gap; // the only one that it is tried for; GAP_NONE for any
} SubstituteRow;

// How a target holds a quantized model: as nodes with quantized operands and results; as float
// nodes between Dequantize and Quantize; or not at all, so that all but its interface is
// dequantized.
typedef enum { QUANTIZED_NODES, QUANTIZED_PAIRS, QUANTIZED_NEVER } QuantizedForm;

// What one conversion knows about --narrow.
typedef struct {
    bool is_allowed; // the flag was given
    bool is_needed;  // some node can be written only with it
} Narrowing;

// The kind of hardware that --profile narrows a target to.
typedef struct {
    const char *name, *title;
    bool needs_integers;
    // Adds all that keeps a fitted graph, with its names assigned, from the hardware. Returns how
    // many operators it has if there is nothing.
    int (*certify)(const Target *target, Graph *graph, Obstacles *obstacles);
    bool lacks_bytes; // so an image is floats
} Hardware;

struct Target {
    const char *name; // as in "TFLite has no ..."
    // Must look only at the node itself and at what produces its operands. The layout pass also
    // asks about permuted stand-ins for a node, which are in no graph and have no uses.
    Verdict (*supports)(const Target *target, const Node *node);
    bool channels_last;    // the layout of spatial operators; `supports` need not check it
    bool shuffles_slowly;  // so a ChannelShuffle is best taken into the weights that follow it
    bool is_trainable;     // batch norms and dropout stay, and weights are not folded together
    bool computes_float64; // it adds and multiplies in float64, so a decomposition loses nothing
    bool lacks_64_bits;    // no tensor of the file has them, whatever `supports` says
    Narrowing *narrowing;  // set by pipeline_for
    bool needs_fixed_sizes;
    // Its files leave out a first axis of size 1, and its reader puts one before every tensor. A
    // batch that is a model's only free size becomes 1.
    bool lacks_batch;
    bool has_image_type;    // so its writer scales the pixels of an --image input
    bool keeps_recurrences; // spelled out, each of their steps would be code of its own
    // Tried in order on a refused node, before the general substitutes. May be NULL.
    const SubstituteRow *substitutes;
    // Applied last, with the layout settled: the format's, its hardware's, and NULL to end them.
    // What they build must be supported.
    const RewriteRule *fusions[3];
    bool lets_inputs_through; // an input can also be an output under its own name
    // Whether the file can hold this graph's state, which otherwise becomes explicit. NULL if
    // never.
    bool (*keeps_state)(const Target *target, const Graph *graph);
    // Replaces the pieces that it can't hold as they are by some that it can. May be NULL.
    void (*encode_state)(const Target *target, Graph *graph);
    QuantizedForm quantized_form;
    bool stores_float16; // for QUANTIZED_NEVER: its weights may be float16 all the same
    const struct IntegerKernels *integer_kernels; // NULL for QUANTIZED_NEVER
    // Its int8 kernels may saturate if a stored weight is further from zero than this. 0 for none.
    int largest_weight;
    // Its usual runtime has only plain loops for the nodes that are `node_is_slow_in_integers`.
    bool has_slow_integer_kernels;
    // It holds narrow weights only for a Dequantize, and plain bytes in 32 bits.
    bool widens_while_loading;
    // For `nnferry ops`: whether some nodes with this operator are supported.
    bool (*has_operator)(const Target *target, Operator op);
    const struct Dialect *dialect; // of a target that is made of rows (export/writer.h)
    const void *settings;          // the target's own
    const Hardware *hardware;      // NULL without a profile
};

// For a target that holds any state.
bool target_keeps_any_state(const Target *target, const Graph *graph);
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
