// What can be proved about a value's numbers, and about what becomes of them.
//
// Each question looks at a bounded part of the graph, and gets the cautious answer if that part
// doesn't settle it.
#pragma once

#include "ir/graph.h"

// The analyses assume that no tensor of free size has this many elements, and that no loop has this
// many rounds. Targets without 64-bit integers couldn't count many more.
#define LARGEST_COUNT 0x1p29

// Bounds on the real numbers of a value, other than NaN.
RealRange value_range(const Value *value);
// Works out the ranges of all integer values, and leaves them in the values, where they outlive
// rewriting. It also uses what value_range can't see: an index lies within its axis, a loop's
// counter counts, and if `trusts_masks` an input that is only used as a mask holds 0 or 1.
void graph_note_ranges(Graph *graph, bool trusts_masks);
// Whether `element` holds every number of the range exactly.
bool range_fits(RealRange range, Element element);

// The size of the axis that an operand indexes, if it is an index that the node requires to be
// valid.
bool node_indexes_with(const Node *node, int index, Dim *size);
// Whether the node treats an operand as only 0 or 1: it casts it to bool, or subtracts it from 1.
bool node_takes_as_mask(const Node *node, int index);

// Whether no step towards the value makes an infinity or a NaN of finite numbers, short of
// overflowing. The search ends at a layer with weights, and at an input, which counts as finite
// only if `trusts_inputs`. If `shared` is given, only a layer whose operand is `shared` ends the
// search, and the search goes on through any other.
bool value_is_finite(const Value *value, bool trusts_inputs, const Value *shared);
// Whether the value soon meets an operator that jumps, such as Floor or a comparison, where its
// last bit can decide the result.
bool value_meets_step(const Value *value);

// Whether a Cast loses nothing, or nothing that matters to a cast of its result to `next`.
bool cast_can_be_skipped(const Node *cast, Element next);
