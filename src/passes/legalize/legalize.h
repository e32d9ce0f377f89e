// The legalizer, which replaces each node that a target refuses until none is left.
#pragma once

#include "passes/legalize/target.h"

// Fails with a list of all that can't be expressed, unless the target has `hardware`, whose
// certificate then does that.
void graph_legalize(Graph *graph, const Target *target);
// Only the part of that which gives spatial operators the target's layout, between Transposes.
void graph_move_to_layout(Graph *graph, const Target *target);
// As graph_rewrite, but a rewrite is undone if it builds a node that the target refuses.
void graph_rewrite_legally(Graph *graph, const Target *target, const RewriteRule *const *lists);
// Adds every node that the target refuses.
void graph_find_obstacles(Graph *graph, const Target *target, Obstacles *obstacles);
