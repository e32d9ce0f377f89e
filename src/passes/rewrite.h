// Changing a graph by small local rules.
#pragma once

#include "build/shorthand.h"

// Returns what replaces the node's results, as a value or a bundle, or NULL to decline. The builder
// inserts before the node. A rule finishes every check before it builds anything.
typedef Value *(*Rewrite)(Builder *builder, Node *node);

#define ANY_OPERATOR OP_COUNT

// A list of rules ends with one that has no function.
typedef struct {
    Operator op;
    Rewrite rewrite;
} RewriteRule;

// Applies the lists, of which the last is NULL, to all nodes until no rule has anything left to do.
// Subgraphs are included.
void graph_rewrite(Graph *graph, const RewriteRule *const *lists);

// The same, but a rewrite is undone unless `accepts` holds for every node that it builds.
void graph_rewrite_guarded(Graph *graph, const RewriteRule *const *lists,
                           bool (*accepts)(const void *user, const Node *node), const void *user);
// The same with one rule for all operators, which is given `user`.
void graph_rewrite_with(Graph *graph,
                        Value *(*rule)(Builder *builder, Node *node, const void *user),
                        const void *user);

// For matching. The producer of `value` if it has the operator and only one node uses the value.
Node *match_private(const Value *value, Operator op);
// If one operand of a binary node is uniformly `real`, and doesn't enlarge the other, the other
// one. It may be the first only if the operator commutes. Accepts NULL.
Value *match_scalar(const Node *node, double *real);
// The operand of a binary node that isn't `known`, or NULL if neither is. Accepts NULL.
Value *match_other(const Node *node, const Value *known);
// For a writer that fuses activations: the Clip that is the only user of the node's result and
// has its type, or NULL.
Node *match_following_clip(const Node *node);
