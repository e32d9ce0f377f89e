// What the parts of this pass share. A tensor's *twin* is its padded form, and an axis *varies* if
// its size is not known.
#pragma once

#include "passes/rewrite.h"

// Positions are sorted as float32, which counts exactly up to here.
enum { LARGEST_CAPACITY = 1 << 24 };

// One symbol.
typedef struct {
    Dim bounded;    // another symbol, whose range is as narrow as can be proved
    Dim same;       // an earlier symbol that always has this one's value, or else this one
    int64_t needed; // no result depends on the rows past so many
    Value *size;    // an int32 scalar, from where the walk has met its definition on
} DataSize;

typedef struct {
    Context *context;
    Map sizes; // by symbol
    Map twins; // by the value that each one stands for
    Map ramps; // the constants that count rows, so that each is stored once
} Bounds;

// One node that is being rebuilt.
typedef struct {
    Bounds *bounds;
    Builder *builder;
    const Node *node;
    Value **operands; // the twins
} Step;

// In capacities.c.
void bounds_measure(Bounds *bounds, const Graph *graph);
DataSize *bounds_size(Bounds *bounds, Dim symbol);
bool bounds_equal(Bounds *bounds, Dim a, Dim b);
// These fail if there is no bound.
Dim capacity_of(Bounds *bounds, Dim dim);
Shape capacities_of(Bounds *bounds, const Shape *shape);

// In rows.c.
Axes varying_axes(const Value *value);
enum { MIXES_ROWS = -1 };
// The axis of the node's results whose row i follows from just row i of an operand's `axis`.
int row_axis(const Node *node, int operand, int axis);
// The varying axes of an operand that have no such axis.
Axes mixed_axes(const Node *node, int index);

// In bounding.c: whether the node's twin can be built as the node is spelled.
bool node_has_twin(const Node *node);
// In spellings.c: what makes that so, or makes the twin cheaper.
extern const RewriteRule spelling_rules[];

// In padded.c. Positions and sizes are int32.
Value *padded_size(const Step *step, Dim dim);
// 0, 1, ... up to the capacity of `dim`.
Value *padded_positions(const Step *step, Dim dim);
// Cuts or extends `x` to a known shape.
Value *padded_resized(const Step *step, Value *x, const Shape *shape);
// Which elements of a twin of `shape` are real, going by `axes` alone; NULL if none of them varies.
// It broadcasts against the twin.
Value *padded_mask(const Step *step, const Shape *shape, Axes axes);
// `x`, with `filler` wherever `mask` is false. Accepts a NULL mask.
Value *padded_filled(const Step *step, Value *x, Value *mask, double filler);
// The rows of `x` at `positions`, which are first moved into its range.
Value *padded_taken(const Step *step, Value *x, int axis, Value *positions);
// `count` positions, which begin with those where the bool vector `mask` is true.
Value *padded_compaction(const Step *step, Value *mask, Dim count);

// In movement.c: the operators that move rows along a varying axis.
Value *padded_reshape(Step *step), *padded_slice(Step *step), *padded_concat(Step *step),
    *padded_pad(Step *step), *padded_tile(Step *step), *padded_scatter(Step *step);
