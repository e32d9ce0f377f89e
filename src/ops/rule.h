// What a family of operators provides for each of them: its shape rule, how its axes move, how to
// compute it and how to spell it with simpler ones.
#pragma once

#include "build/builder.h"

// A node that is about to be made, or to be run at known sizes.
typedef struct {
    Context *context;
    Operator op;
    Attributes attributes; // the rule brings them to their one spelling
    // NULL for an absent operand. Quantized ones show as plain float32, unless the operator's rule
    // `sees_storage`; the builder quantizes the results afterwards.
    const Type **inputs;
    int input_count;
    const NodeSpec *spec; // without operands when the node is only being run
    VECTOR(Type) outputs;
    Arena *arena;
} Inference;

// Adds a result.
void infer_output(Inference *inference, Element element, Shape shape);
// The element that all operands from `first` up to, but without, `end` share.
Element infer_shared_element(Inference *inference, int first, int end);
// These fail, naming `what`, unless the condition holds.
void infer_require_float(Inference *inference, int input, const char *what);
void infer_require_integer(Inference *inference, int input, const char *what);
void infer_require_rank(Inference *inference, int input, int lowest, int highest, const char *what);
// Two sizes that must be equal: fails if they can't be, and returns the better known one. What
// can't be proved now is checked when the node runs, since the rule is applied again at known
// sizes.
Dim infer_same(Inference *inference, Dim a, Dim b, const char *what);
// The builder has checked `axis` and `axes` against operand 0, unless the rule `checks_own_axes`.

// A node being computed. Its shape rule has passed at exactly these sizes, and no result is empty.
typedef struct {
    Context *context;
    Operator op;
    const Attributes *attributes; // free of symbols
    int input_count, output_count;
    const Tensor **inputs; // as stored: strided views, maybe unaligned; NULL if absent
    const Type **input_types;
    Tensor *outputs; // their elements and sizes are set, but they have no data yet
    const Type *output_types;
    Arena *arena; // for small things, until the evaluation ends
    struct Scratch *scratch;
    // If not NULL, this node will be computed again with the same operands after its first. A rule
    // may leave a retained buffer here with what it has prepared from those, and finds it the next
    // time.
    Buffer **prepared;
} Evaluation;

// For a rule that `takes_encoded`, where it needs their memory after all.
void evaluation_decode_operands(Evaluation *evaluation);
// An operand's real numbers as a row-major array of `element`, or NULL if it is absent.
const void *evaluation_input(Evaluation *evaluation, int index, Element element);
// The same as a tensor, which keeps its strides if it needs no conversion.
Tensor evaluation_view(Evaluation *evaluation, int index, Element element);
// An operand's stored numbers, converted to how result 0 is stored if that differs.
Tensor evaluation_operand_as_result(Evaluation *evaluation, int index);
// Row-major memory for a result's real numbers as `element`, not initialised. They are converted or
// quantized to the result's type afterwards.
void *evaluation_output(Evaluation *evaluation, int index, Element element);
// A result's own memory, for numbers as they are stored. To return a view of an operand instead,
// assign it to outputs[index]. A rule that DEFINES_SYMBOLS sets the sizes before either.
Tensor *evaluation_stored_output(Evaluation *evaluation, int index);
// Aligned memory, not initialised, until the evaluation ends.
void *evaluation_scratch(Evaluation *evaluation, size_t count, size_t size);

// How an operator follows a permutation of its operand's axes. Attributes follow by their kind.
typedef enum {
    AXES_FIXED,   // it doesn't
    AXES_OF_ALL,  // all operands, aligned at their last axis, and all results
    AXES_OF_FIRST // operand 0 and all results; a result of lower rank lacks `axis` or `axes`
} AxisRule;

typedef struct {
    void (*infer)(Inference *inference);
    // Without one, the operator is computed through its decomposition.
    void (*evaluate)(Evaluation *evaluation);
    // The same results from simpler operators, or NULL if this node has no such form. The node is
    // not quantized, and the builder inserts before it. Decompositions form no cycle.
    Value *(*decompose)(Builder *builder, const Node *node);
    // Something simpler than the node that would be made, or NULL. It is a matter of form alone,
    // such as a Reshape to the same shape; what needs to see a value's users is a pass.
    Value *(*simplify)(Builder *builder, const NodeSpec *spec, const Type *results);
    AxisRule axes;
    bool sees_storage, checks_own_axes;
    // Its operands may be encoded (base/encoding.h). Any other rule gets them decoded.
    bool takes_encoded;
    // If not 0, the results from 1 on continue the operands from this one on. Where such an
    // operand is quantized, its result is stored in the same way.
    int first_continued;
    // Multiply-accumulates of a static node.
    double (*cost)(const Node *node);
} OperatorRule;

#define OPERATOR(constant, name, fewest, most, rule, ...) extern const OperatorRule rule;
#include "ir/operators.def" // NOLINT(readability-redundant-declaration)
#undef OPERATOR

const OperatorRule *operator_rule(Operator op);

// Applies the shape rule and quantizes the results. `types` are the operands', as stored.
Inference infer_node(Arena *arena, const NodeSpec *spec, const Type *const *types);
// Computes a node whose attributes are free of symbols, checking it at the operands' own sizes.
// `types` give the operands' quantization. Each result is retained once; returns how many there
// are.
int evaluate_node(Arena *arena, const NodeSpec *spec, const Type *const *types,
                  const Tensor *const *inputs, Tensor **results);
// The same, with the evaluation's `prepared`.
int evaluate_prepared(Arena *arena, const NodeSpec *spec, const Type *const *types,
                      const Tensor *const *inputs, Buffer **prepared, Tensor **results);
