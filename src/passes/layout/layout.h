// Choosing the order of every value's axes so that the fewest Transposes remain.
#pragma once

#include "passes/legalize/target.h"

// Spatial operators stay as they are. With a `target`, no node becomes one that it refuses.
void graph_settle_layout(Graph *graph, const Target *target);

// Gives the image inputs and outputs channels last, or first. Returns for each input and then each
// output the permutation that makes it of the old one.
const Permutation *graph_set_interface_layout(Graph *graph, bool channels_last);

// The order of a Reshape's result that goes with `given`, an order of its operand, if there is one:
// the axes that it merges must stay adjacent and in order. Swapping the shapes asks the reverse.
bool reshape_carries(Context *context, const Shape *from, const Shape *to, Permutation given,
                     Permutation *carried);

// Takes a ChannelShuffle into the weights of the convolutions that follow it.
extern const RewriteRule unshuffle_rules[];
