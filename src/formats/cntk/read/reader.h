// What the importers of CNTK's operators share.
#pragma once

#include "formats/cntk/read/network.h"

// The operator of the node that stands for a whole recurrence.
#define CNTK_LOOP "Recurrence"

// A tensor with its first `dynamic` axes the dynamic ones, and `rank` static ones behind them.
typedef struct {
    Value *value;
    int dynamic, rank;
} CntkOperand;

static inline CntkNetwork *cntk_network_of(const Import *import) {
    return import->reader;
}

static inline const CntkFunction *cntk_function(const Import *import) {
    return import->node->data;
}

// variables.c
// --shape says whether a placeholder is a sequence. And since early releases gave every input an
// axis of steps, a --shape without that axis takes it away.
void cntk_settle_dynamic_axes(const Reading *reading, CntkTensor *input);
Value *cntk_find_variable(void *reader, Scope *scope, const char *name);

// operands.c
CntkOperand cntk_operand(Import *import, int index);
// One that must be a batch of sequences.
CntkOperand cntk_sequences(Import *import, int index);
// The operand with axes of size 1 added, up to these numbers of dynamic and static axes.
Value *cntk_padded(Builder *builder, CntkOperand x, int dynamic, int rank);
// Reshapes the node's inputs so that they broadcast as in NumPy. Returns the first.
Value *cntk_align_inputs(Import *import);
// The sizes of the dynamic axes, followed by `sizes`.
Shape cntk_shape_with(Context *context, CntkOperand x, const Shape *sizes);
Shape cntk_static_shape(CntkOperand x);
// The graph's axis for a static one of CNTK, where 0 is the last and -1 the first.
int cntk_axis(Context *context, CntkOperand x, int64_t stored);
// The same for an index that may also stand for dynamic axes, or for all the static ones.
Axes cntk_axes(Context *context, CntkOperand x, int64_t stored);
// For an operator that works on each column of a matrix: the axes of a column. That is a whole
// sample, but of a tensor without dynamic axes only the last axis.
Axes cntk_column_axes(CntkOperand x);
// The numbers of the attribute `several`, or else the one of `single`.
Integers cntk_list(Import *import, const char *single, const char *several);
// `x` with its batch and its steps as one axis, even if it has neither, and then `sizes`.
Value *cntk_samples(Builder *builder, CntkOperand x, const Shape *sizes);

// recurrent.c: notes the unsupported operators in a loop.
void cntk_look_inside(void *reader, const SourceNode *node);
