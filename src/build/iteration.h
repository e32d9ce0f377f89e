// Loops as formats have them: each round maps a state to the next one, and also gives a row of each
// further result. The state may hold a reader's sequences, which are handles.
#pragma once

#include "build/builder.h"

// Maps the state and a row of each scanned tensor to the next state and a row of each result.
typedef Values (*IterationStep)(Builder *builder, Values arguments, void *user);

typedef struct {
    Builder *builder;
    // Unless it is a scan, this also takes the index and a truth first, and gives a condition
    // first.
    IterationStep step;
    void *user;
    bool is_scan;
    bool stays_rolled; // however few its rounds, so that it can be raised to a recurrent layer
    Values state;
    Values scanned;   // of which each round takes a row
    Value *limit;     // the most rounds, or NULL
    Value *condition; // whether the first round runs; NULL if only the limit ends the loop
    size_t row_count;
    // These two are worked out on the way.
    bool is_counted; // it runs exactly `limit` rounds
    bool has_places; // for all rows from the start, as their number and shapes are known by then
} Iteration;

// Both give the last state and the stacked rows. A scan goes along the first axes.
Values build_iteration(Iteration *loop);
Values build_scan(Builder *builder, Values state, Values scanned, size_t row_count,
                  IterationStep step, void *user);

// Whether a scalar's value is known while building.
bool scalar_is_known(const Value *scalar, int64_t *integer);
bool values_have_handle(Values values);
Values values_part(Values values, size_t first, size_t count);
