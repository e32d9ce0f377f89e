// The graph: nodes in topological order, over values that have one producer and a list of uses.
//
// Make nodes with build/builder.h, which infers their types. Everything here lives as long as the
// context, except that a constant lets go of its buffer when it is swept away.
#pragma once

#include "ir/operator.h"

typedef struct Graph Graph;
typedef struct Node Node;
typedef struct Value Value;
typedef VECTOR(Value *) Values;

// One operand of a node.
typedef struct Use {
    Value *value; // NULL for an optional operand that is absent
    Node *node;
    struct Use *previous, *next; // among the value's uses
} Use;

// The value of the source graph that a value equals: transpose that by `permutation`, then reshape.
typedef struct {
    const Value *source;
    Permutation permutation;
} Origin;

// A tensor: a node's result, a constant, or an input of the graph.
// Outside any graph there are two more kinds, which are never operands: a bundle of the several
// results of one node, and a handle to something of a reader's own, such as a list of tensors.
struct Value {
    Type type;
    Graph *graph;
    Node *producer;
    const Tensor *constant;
    Use *uses;
    int id;           // below graph->value_count: an index for a pass's own tables
    const char *name; // the source's, if it has one. For a writer, every value has a unique one
    Origin origin;
    const RealRange *range; // what has been proved of its numbers (ops/ranges.h), or NULL
    Value **items;          // of a bundle
    int item_count;
    void *handle;
    bool is_complex; // a handle of build/complex.h
};

// The layers of the source that a node came from: one, or the union of two sets.
typedef struct Provenance {
    const char *name, *operation;
    const struct Provenance *first, *second;
} Provenance;

enum { MAX_SUBGRAPHS = 2, MAX_GRAPH_DEPTH = 32 };

struct Node {
    Operator op;
    int id;                        // below graph->node_count
    int input_count, output_count; // absent optional inputs count
    Use *inputs;
    Value **outputs;
    const Attributes *attributes; // interned
    Graph *graphs[MAX_SUBGRAPHS];
    const Provenance *provenance;
    Graph *graph; // NULL once erased
    Node *previous, *next;
};

// Something of the source that no operator expresses, for writers that can keep it.
typedef struct {
    const char *format; // the only format that understands it, or NULL for plain text
    const char *name;
    Bytes data;
} Metadata;

// One thing that a model remembers between calls. ir/state.h explains it.
typedef struct {
    const char *name;  // unique among the pieces. In all signatures of a model it means the same
    Tensor initial;    // as stored; often a view that repeats one number
    Permutation order; // that makes it of the piece as it was read
    bool is_shared;    // with another signature
} StatePiece;
typedef VECTOR(StatePiece) StatePieces;

struct Graph {
    Context *context;
    const char *name; // may be NULL
    Node *first, *last;
    Values inputs;
    Node *result; // its operands are the outputs
    Strings output_names;
    StatePieces state;  // its last inputs and outputs
    bool exposes_state; // the state is explicit: the caller carries it
    // Its quantized nodes were float ones between a Dequantize and a Quantize, and so mean a single
    // rounding. Otherwise they mean what LiteRT's integer kernels do.
    bool rounds_once;
    Values constants; // may include unused ones
    VECTOR(Metadata) metadata;
    int value_count, node_count;   // ever made
    int operator_counts[OP_COUNT]; // of its nodes, without those of subgraphs
};

#define FOR_EACH_NODE(node, graph) for (Node *node = (graph)->first; (node); (node) = (node)->next)
#define FOR_EACH_USE(use, value) for (Use *use = (value)->uses; (use); (use) = (use)->next)
// Over the operands that a node has, its results, and both.
#define FOR_EACH_OPERAND(value, node) FOR_EACH_AMONG(value, node, 0, (node)->input_count)
#define FOR_EACH_RESULT(value, node) FOR_EACH_AMONG(value, node, (node)->input_count, INT32_MAX)
#define FOR_EACH_VALUE(value, node) FOR_EACH_AMONG(value, node, 0, INT32_MAX)
#define FOR_EACH_AMONG(value, node, first, end)                                                    \
    for (int value##_place = (first); value##_place >= 0; value##_place = -1)                      \
        for (Value * value; ((value) = node_next_value(node, &value##_place, end));)

Graph *graph_create(Context *context);
// An empty graph that is to become a copy of `graph`. It has that one's name, metadata and state.
Graph *graph_create_like(const Graph *graph);
Value *graph_add_input(Graph *graph, const char *name, const Type *type);
// The same, for an input that the caller will put into the list, or make a piece of state.
Value *graph_add_unlisted_input(Graph *graph, const char *name, const Type *type);
// Retains the tensor's buffer. `quantization` may be NULL.
Value *graph_add_constant(Graph *graph, const Tensor *tensor, const Quantization *quantization);
Strings graph_input_names(const Graph *graph);
// Sets all outputs at once. A subgraph needs no `names`.
void graph_set_outputs(Graph *graph, Value *const *values, const char *const *names, size_t count);
// Links a node in before `before`, or last. Its types are taken on trust: this is for the builder.
Node *graph_insert_node(Graph *graph, Node *before, Operator op, const Attributes *attributes,
                        Value *const *inputs, int input_count, const Type *types, int type_count);
// A deep copy that shares the constants' memory. Each value's origin is the value that it copies,
// unless that has an origin already.
Graph *graph_clone(const Graph *graph);
// Appends such copies of the nodes of `graph`, with `arguments` for its inputs. Returns its
// outputs.
Value **graph_append_copy(Graph *target, const Graph *graph, Value *const *arguments);
// Erases the nodes and constants that no output needs, in subgraphs too.
void graph_sweep(Graph *graph);
// Lets go of the weights of a graph that won't be used again.
void graph_discard(Graph *graph);
// Erases only the unused ones among graph->constants from `first` on.
void graph_sweep_constants(Graph *graph, size_t first);
// Calls `visit` on every subgraph, innermost first, and then on `graph`.
void graph_visit(Graph *graph, void (*visit)(Graph *, void *user), void *user);
// Whether some node passes the test. Subgraphs count.
bool graph_has_node(const Graph *graph, bool (*test)(const Node *));
// How many nodes have the operator, or any if it is OP_COUNT. Subgraphs count.
int graph_count_nodes(const Graph *graph, Operator op);

static inline int graph_output_count(const Graph *graph) {
    return graph->result->input_count;
}

static inline Value *graph_output(const Graph *graph, int index) {
    return graph->result->inputs[index].value;
}

// NULL if the operand is absent.
static inline Value *node_input(const Node *node, int index) {
    return index < node->input_count ? node->inputs[index].value : NULL;
}

static inline Value *node_output(const Node *node) {
    return node->outputs[0];
}

// For FOR_EACH_AMONG: the first value from `place` on and before `end`, counting the operands and
// then the results; or NULL.
static inline Value *node_next_value(const Node *node, int *place, int end) {
    while (*place < MINIMUM(end, node->input_count + node->output_count)) {
        int index = (*place)++, result = index - node->input_count;
        Value *value = result < 0 ? node->inputs[index].value : node->outputs[result];
        if (value)
            return value;
    }
    return NULL;
}

// The operands as an array in `arena`.
Value **node_inputs(Arena *arena, const Node *node);
void node_set_input(Node *node, int index, Value *value);
// Gives the uses of each result to the matching item of `replacement`, which must have its type,
// and erases the node with whatever only it needed. Names, origins and provenance pass to the new.
void node_replace(Node *node, Value *replacement);
// Erases a node whose results are unused, with whatever only it needed.
void node_erase(Node *node);
// Whether some result has a use.
bool node_is_used(const Node *node);
// Whether all its types and attributes are free of symbols.
bool node_is_static(const Node *node);
// The first source layer, or the operator's name; never NULL.
const char *node_name(const Node *node);
// As in `'conv1' (Conv), 'bn1' (BatchNormalization)`.
const char *node_sources_text(Context *context, const Node *node);
// Makes failures name the node's source layer.
void node_locate(Context *context, const Node *node);

const Provenance *provenance_create(Context *context, const char *name, const char *operation);
// Either may be NULL.
const Provenance *provenance_join(Context *context, const Provenance *a, const Provenance *b);

static inline int value_rank(const Value *value) {
    return value->type.shape.rank;
}

// How many axes operand 0 has beside its batch and its channels.
static inline int node_spatial_rank(const Node *node) {
    return value_rank(node_input(node, 0)) - 2;
}

static inline const Shape *value_shape(const Value *value) {
    return &value->type.shape;
}

// A negative axis counts from the end. Fails if there is no such axis.
Dim value_dim(const Value *value, int axis);
// The same as an integer; fails, pointing to --shape, if the size is free.
int64_t value_size(const Value *value, int axis);
// The producer if it has the operator, else NULL. Accepts NULL.
Node *value_made_by(const Value *value, Operator op);
// The node that has all the uses, or NULL. For an output of the graph that is its Result.
Node *value_only_user(const Value *value);
// Whether it holds floats, or integers that stand for them. Accepts NULL.
bool value_is_real(const Value *value);
bool value_is_input(const Value *value);
bool value_is_output(const Value *value);
void value_replace_uses(Value *old, Value *replacement);

// A bundle of the values, or the only one. Items may be NULL.
Value *value_bundle(Context *context, Value *const *items, int count);
#define BUNDLE(context, ...)                                                                       \
    value_bundle(context, (Value *[]){__VA_ARGS__}, (int)COUNT_OF(((Value *[]){__VA_ARGS__})))
// A bundle's item, where any other value is its own item 0. NULL past the last.
Value *value_item(Value *value, int index);
Value *value_handle(Context *context, void *handle);
