// Making nodes.
//
// The builder checks operands, infers types, and returns the simplest thing that has the asked-for
// meaning. That may be a constant, an operand, or another operator, so never assume that a result
// has a producer. Sizes flow through small integer tensors, and shape arithmetic leaves no nodes.
#pragma once

#include "base/map.h"
#include "ir/graph.h"

typedef struct Builder {
    Context *context;
    Graph *graph;
    Node *before;                 // new nodes go before this one, or last if NULL
    const Provenance *provenance; // given to new nodes
    bool folds_everything;        // however large the result
    struct Builder *outer;        // while building a subgraph
    Values captured;              // the outer values that the subgraph's last inputs stand for
    Map captures;
    int depth;
} Builder;

// A builder that appends to `graph`.
Builder builder_for(Graph *graph);
// A builder that inserts before `node`, and passes its provenance on.
Builder builder_before(Node *node);

typedef struct {
    Operator op;
    Value **inputs; // NULL entries are absent operands
    int input_count;
    const Attributes *attributes;     // may be NULL
    const Quantization *quantization; // of the results that are real numbers
    const Type *types;                // all results' types, for an OPAQUE operator
    int type_count;
    Graph *graphs[MAX_SUBGRAPHS];
} NodeSpec;

// The result, or a bundle if there are several.
Value *build_node(Builder *builder, const NodeSpec *spec);

#define OPERANDS(...)                                                                              \
    .inputs = (Value *[]){__VA_ARGS__}, .input_count = (int)COUNT_OF(((Value *[]){__VA_ARGS__}))
// BUILD(builder, OP_ADD, a, b)
#define BUILD(builder, operator_, ...) BUILD_WITH(builder, operator_, NULL, __VA_ARGS__)
// BUILD_WITH(builder, OP_SOFTMAX, ATTRIBUTES(.axes = AXIS(1)), x)
#define BUILD_WITH(builder, operator_, attributes_, ...)                                           \
    build_node(builder,                                                                            \
               &(NodeSpec){.op = (operator_), .attributes = (attributes_), OPERANDS(__VA_ARGS__)})

// The spec that would build `node` again, to be changed and given to build_node.
NodeSpec node_spec(const Node *node);
// `node` again with another first operand, and with other attributes unless they are NULL.
Value *build_like(Builder *builder, const Node *node, const Attributes *attributes, Value *x);

// Constants. `tensor` is borrowed, and must last as long as the context or have a buffer.
Value *build_constant(Builder *builder, const Tensor *tensor);
Value *build_quantized_constant(Builder *builder, const Tensor *tensor,
                                const Quantization *quantization);
// These convert and copy.
Value *build_scalar(Builder *builder, Element element, double real);
Value *build_integers(Builder *builder, Element element, const Shape *shape, const int64_t *data);
Value *build_floats(Builder *builder, Element element, const Shape *shape, const float *data);
Value *build_reals(Builder *builder, Element element, const Shape *shape, const double *data);
// A scalar of the element that `like` stands for.
Value *build_scalar_like(Builder *builder, const Value *like, double real);
// A tensor of any shape that holds one number.
Value *build_filled(Builder *builder, Element element, const Shape *shape, double real);

// The contents of a constant, or of one that was left unfolded because it would grow, such as
// float16 or quantized weights behind a Cast or Dequantize. Returns a plain constant, or NULL.
Value *build_folded(Builder *builder, Value *value);
// Whether build_folded would succeed, without doing the work.
bool value_is_foldable(const Value *value);
// Whether `value` is a constant, possibly expanded, with the same real number everywhere.
bool value_is_uniform(const Value *value, double *real);

// Sizes as tensors and tensors as sizes. The builder knows the contents of an integer tensor that
// follows from sizes, as long as it has no more elements than this.
enum { MOST_TRACKED_SIZES = 64 };
// A tensor of `shape` that holds `dims`; a scalar one; and the vector of a value's sizes.
Value *build_sizes(Builder *builder, Element element, const Shape *shape, const Dim *dims);
Value *build_size(Builder *builder, Element element, Dim dim);
Value *build_shape_of(Builder *builder, const Value *value, Element element);
// The contents of an integer or bool tensor, if they are constant or follow from sizes.
bool value_contents(const Value *value, DimList *contents);
// The same, but contents that depend on data become fresh symbols within `range`.
DimList build_contents(Builder *builder, Value *value, Interval range);

// Subgraphs. An operand from an outer graph is captured as a further input when it is first used.
Builder *builder_open_subgraph(Builder *outer);
// `value` as a value of the builder's own graph.
Value *builder_capture(Builder *builder, Value *value);
// Adds an input for a loop's carried value. All of them must come before the first capture.
Value *builder_add_carried(Builder *body, const Type *type);
// Ends a subgraph. A loop's body gives the next condition first.
void builder_close_subgraph(Builder *builder, Value *const *outputs, int count);

// Builds one branch of an If with `branch`, and returns its results as a value or a bundle.
typedef Value *(*BranchBuilder)(Builder *branch, bool is_then, void *user);
// A known condition builds only its branch, in place. A branch that fails to build becomes a Fail.
Value *build_if(Builder *builder, Value *condition, BranchBuilder build_branch, void *user);
// The scalar 1, whose computing fails with `message` unless the condition holds.
Value *build_one_or_failure(Builder *builder, Value *condition, Element element,
                            const char *message);
// Builds a loop's body from its carried values. Returns (next condition, next carried...) bundled.
typedef Value *(*BodyBuilder)(Builder *body, Value *const *carried, void *user);
// The last carried values. If a size changes between rounds, the body is built again with that
// size free, so `build_body` must not depend on being called once.
Value *build_loop(Builder *builder, Value *condition, Value *const *initial, int count,
                  BodyBuilder build_body, void *user);

// A new graph that does what `graph` does for inputs of the given shapes, with all that follows
// from their sizes worked out. Fails if the graph doesn't accept those shapes.
Graph *graph_specialized(const Graph *graph, const Shape *shapes);
// Builds what `graph` does to `arguments`. Returns its output, or a bundle of several.
Value *build_inlined(Builder *builder, const Graph *graph, Value *const *arguments);
