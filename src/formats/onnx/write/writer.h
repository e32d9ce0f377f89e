// The inside of the ONNX writer.
//
// Each node becomes a few steps, which are ONNX nodes joined by edges. Steps get their names, and
// are dropped if nothing uses them, only when the file is assembled. So a node may be written in a
// form that reaches past the nodes before it.
#pragma once

#include "export/sizes.h"
#include "formats/onnx/schema.h"

typedef struct Step Step;
typedef struct Scope Scope;

// A tensor of the file: a step's result, an initializer, or an input.
typedef struct Edge {
    Step *step;
    const Tensor *constant;
    const Type *type; // NULL if it is not declared
    const char *name; // only the preferred one, until the file is assembled
    bool is_interface, is_used, is_named;
    struct Edge *next_alike; // among the constants with one hash
} Edge;
typedef VECTOR(Edge *) Edges;

struct Step {
    OnnxNode proto; // without names and subgraphs
    Edges inputs;   // NULL for an absent one
    Edges outputs;
    Scope *scope, *subgraphs[MAX_SUBGRAPHS];
    const Node *node;
    const char *wanted_name; // NULL for that of its node
    // Of a Transpose or of a change of shape, so that the next one can start from the same operand.
    Permutation permutation;
    const Shape *reshaped_from;
};

// One ONNX graph. It sees the edges of those around it.
struct Scope {
    Scope *outer;
    const char *name; // of the attribute that holds it
    VECTOR(Step *) steps;
    Edges inputs, outputs;
    Edge *condition; // under which it runs
};

// A Writer's `file`. Its handles are Edges.
typedef struct {
    Scope *scope;
    // Inserts before the node that is being written. What it builds is written when its edge is
    // asked for, and is not fitted to the target, so it serves only to move and cast operands.
    Builder *builder;
    Map constants; // by their hash
    Values defined;
    Edges initializers;
} OnnxFile;

static inline OnnxFile *onnx_file(const Writer *writer) {
    return writer->file;
}

static inline int onnx_opset(const Target *target) {
    return target->dialect->version;
}

// The context of a target's conversion. A node that is being judged may be in no graph.
Context *onnx_context(const Target *target);

// The elements that ONNX Runtime computes on a CPU. For float16 it casts by itself.
enum {
    FLOATS = ELEMENT_BIT(ELEMENT_FLOAT32) | ELEMENT_BIT(ELEMENT_FLOAT16),
    REALS = FLOATS | ELEMENT_BIT(ELEMENT_FLOAT64),
    INDICES = ELEMENT_BIT(ELEMENT_INT32) | ELEMENT_BIT(ELEMENT_INT64),
    BYTES = ELEMENT_BIT(ELEMENT_INT8) | ELEMENT_BIT(ELEMENT_UINT8),
    SHORTS = ELEMENT_BIT(ELEMENT_INT16) | ELEMENT_BIT(ELEMENT_UINT16),
    WIDE_UNSIGNED = ELEMENT_BIT(ELEMENT_UINT32) | ELEMENT_BIT(ELEMENT_UINT64),
    INTEGERS = INDICES | BYTES | SHORTS | WIDE_UNSIGNED,
    NUMBERS = REALS | INTEGERS,
    BOOLS = ELEMENT_BIT(ELEMENT_BOOL),
    STORABLE = NUMBERS | BOOLS | ELEMENT_BIT(ELEMENT_BFLOAT16),
};

extern const SubstituteRow onnx_substitutes[];
extern const RewriteRule onnx_fusions[];

// steps.c
Edge *onnx_emit(Writer *writer, const char *operation, Edge *const *inputs, size_t count);
#define EMIT(writer, operation, ...)                                                               \
    onnx_emit(writer, operation, (Edge *[]){__VA_ARGS__}, COUNT_OF(((Edge *[]){__VA_ARGS__})))
// The ONNX operator of the node's row, on all the operands.
void *onnx_emit_plainly(Writer *writer, const Node *node);
Edge *onnx_emit_quotient(Writer *writer, Edge *a, Edge *b);
Edge *onnx_emit_cast(Writer *writer, Edge *x, Element from, Element to);
Edge *onnx_emit_transpose(Writer *writer, Edge *x, Permutation permutation);
// An operator of `x` and a list of sizes, which is an operand from the opset `since` on. Before
// that it is the attribute `name`, and the sizes must be known.
Edge *onnx_emit_with_sizes(Writer *writer, const char *operation, Edge *x, const char *name,
                           DimList sizes, int since);
// The same for the axes of Squeeze, Unsqueeze and the reductions.
Edge *onnx_emit_with_axes(Writer *writer, const char *operation, Edge *x, Axes axes);
// For integers: what is left of `a` after the quotient that is rounded toward zero.
Edge *onnx_emit_remainder(Writer *writer, Edge *a, Edge *b);
// From `start` up to `end` along one axis, in Python's terms.
Edge *onnx_emit_slice(Writer *writer, Edge *x, int axis, int64_t start, int64_t end);
// Gives the step of `first` one more result.
Edge *onnx_add_result(Writer *writer, Edge *first);

// These set an attribute of the step that gives `result`, and return that edge.
Edge *onnx_set_integer(Writer *writer, Edge *result, const char *name, int64_t integer);
Edge *onnx_set_real(Writer *writer, Edge *result, const char *name, double real);
Edge *onnx_set_text(Writer *writer, Edge *result, const char *name, const char *text);
Edge *onnx_set_integers(Writer *writer, Edge *result, const char *name, const int *integers,
                        int count);
Edge *onnx_set_sizes(Writer *writer, Edge *result, const char *name, DimList sizes);
// An attribute to be filled in.
OnnxAttribute *onnx_add_attribute(Writer *writer, Edge *result, const char *name,
                                  OnnxAttributeType type);

// Initializers, of which equal ones are one edge.
Edge *onnx_constant(Writer *writer, const Tensor *tensor);
Edge *onnx_unshared_constant(Writer *writer, const Tensor *tensor);
Edge *onnx_scalar(Writer *writer, Element element, double real);
Edge *onnx_integers(Writer *writer, const int64_t *integers, int count);
#define INTEGER_LIST(writer, ...)                                                                  \
    onnx_integers(writer, (int64_t[]){__VA_ARGS__}, (int)COUNT_OF(((int64_t[]){__VA_ARGS__})))

// The edge of a value or of an operand; NULL for an absent one.
Edge *onnx_edge(Writer *writer, Value *value);
Edge *onnx_operand(Writer *writer, const Node *node, int index);
Edge *onnx_operand_as(Writer *writer, const Node *node, int index, Element element);
void onnx_define(Writer *writer, Value *value, Edge *edge);
// Builds a node that moves the elements of `weights`, before any Cast or Dequantize that widens
// them, so that they stay one initializer. `indices` may be NULL.
Value *onnx_move_weights(Writer *writer, Value *weights, Operator op, const Attributes *attributes,
                         Value *indices);

// Starts a graph inside the present one; writes nodes into it; and ends it.
Scope *onnx_open_scope(Writer *writer, const char *name, Edge *condition);
Edge *onnx_add_input(Writer *writer, const char *name, const Type *type);
void onnx_write_nodes(Writer *writer, const Graph *graph);
void onnx_close_scope(Writer *writer, const Graph *graph);

// substitutes.c: these serve opsets that lack the node's own operator, or its form.
Substitute onnx_compare_by_order, onnx_extreme_by_select, onnx_round_by_floor, onnx_scatter_by_rows,
    onnx_overhang_as_padding;

// sizes.c
extern const SizeSteps onnx_size_steps;
// An int64 scalar.
Edge *onnx_size_scalar(Writer *writer, Dim dim);
// `x`, of the shape `from`, reshaped with as few steps as its free sizes allow.
Edge *onnx_emit_reshape(Writer *writer, Edge *x, const Shape *from, const Shape *to);

// attention.c: for an Attention whose mask ONNX Runtime would misread.
Value *onnx_lift_lowest_mask(Builder *builder, Node *node);

// On x86 without VNNI, ONNX Runtime adds pairs of uint8 times int8 in 16 bits, which saturate
// unless the weights stay within this.
enum { ONNX_LARGEST_SIGNED_WEIGHT = 64 };
Value *onnx_store_unsigned(Builder *builder, Node *dequantize);

// names.c: drops the steps that nothing uses, and names the other steps and their edges.
// Counts those that are left in `writing`.
void onnx_settle_names(Writer *writer, Scope *main, Writing *writing);

Edge *onnx_with_axis(Writer *writer, const Node *node, Edge *result);
