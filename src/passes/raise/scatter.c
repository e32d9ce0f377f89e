// Raising the write into a cache: a ScatterNd of whole slices, at places that are computed.
#include "passes/legalize/target.h"
#include "passes/raise/raise.h"

// Exporters move the axis that is written along to the front, and back again afterwards.
// It assumes nothing: both operators put the same slices in the same order.
static Value *raise_scatter(Builder *builder, Node *node) {
    Value *x = node_input(node, 0), *indices = node_input(node, 1);
    if (node->attributes->reduction != REDUCTION_NONE || value_is_foldable(indices) ||
        !dim_is(value_dim(indices, -1), 1) || node_is_quantized(node))
        return NULL;
    Shape rows = *value_shape(x);
    rows.dims[0] = shape_count(builder->context, value_shape(indices));
    const Node *moved = value_made_by(x, OP_TRANSPOSE);
    Permutation order = moved ? moved->attributes->permutation : permutation_identity(rows.rank);
    Value *updates = build_transpose(builder, build_reshape(builder, node_input(node, 2), rows),
                                     permutation_inverse(order));
    Value *written = BUILD_WITH(
        builder, OP_SCATTER, ATTRIBUTES(.axis = order.axes[0], .wraps = node->attributes->wraps),
        moved ? node_input(moved, 0) : x, build_vector(builder, indices), updates);
    return build_transpose(builder, written, order);
}

const RewriteRule scatter_rules[] = {{OP_SCATTER_ND, raise_scatter}, {0}};
