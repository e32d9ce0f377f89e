// Walking a tensor as [outer, length, inner], where `length` stands for the axes that an operator
// works along. A lane is the `length` numbers at one outer and one inner position.
#pragma once

#include "ops/rule.h"

typedef struct {
    int64_t outer, length, inner;
} Lanes;

// The axes from `first` up to, but without, `end` make the length.
Lanes lanes_between(const Tensor *tensor, int first, int end);
// A row-major array of the tensor's own element, whose lanes run along `axes` and follow each other
// in the order of the other axes. It is a copy only if it has to be.
const void *lanes_gather(Evaluation *evaluation, const Tensor *tensor, Axes axes, Lanes *lanes);
// A row-major copy in scratch memory, or the tensor's own data if that is dense already.
const void *evaluation_dense(Evaluation *evaluation, const Tensor *tensor);
// The element of the real numbers of an operand.
Element evaluation_element(const Evaluation *evaluation, int index);

// One lane as doubles, to be changed in place.
typedef struct {
    double *numbers;
    double *spare; // as many again, not initialised
    int64_t length;
    int64_t index; // row-major over the other axes
} Row;

// Runs on any thread, so it must not fail or allocate.
typedef void (*RowFunction)(const Row *row, const void *settings);

// Makes result 0 from `x`, a float operand or a reshaped view of it, one lane at a time.
void rows_map(Evaluation *evaluation, const Tensor *x, Axes axes, RowFunction function,
              const void *settings);

double dot_product(const double *a, const double *b, int64_t count);
