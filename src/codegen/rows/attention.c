// Attention in one kernel.
#include "ops/attention.h"
#include "codegen/rows/rows.h"
#include "passes/legalize/target.h"

enum { RANK = 4, FEWEST_QUERIES_TO_PACK = 4 };

bool program_runs_attention(const Node *node) {
    const Value *mask = node_input(node, MASK), *keys = node_input(node, KEYS);
    FOR_EACH_OPERAND (operand, node)
        if (dim_is(shape_count(node->graph->context, value_shape(operand)), 0))
            return false;
    return node_is_plain_float32(node) && value_rank(keys) <= RANK &&
           value_size(keys, -2) <= NN_MOST_SCORES - NN_PANEL &&
           (!mask || (value_rank(mask) > 0 && value_size(mask, -1) == value_size(keys, -2)));
}

// An operand as [batches, heads, rows, columns]. Where `heads` or `rows` is 0, it keeps its own.
static View operand_by_head(Lowering *lowering, int index, int64_t batches, int64_t heads,
                            int64_t rows) {
    View view = view_with_rows(lowering, view_of_input(lowering, index));
    Shape shape = shape_padded(value_shape(node_input(lowering->node, index)), RANK);
    return view_broadcast(view, RANK,
                          (int64_t[]){batches, heads ? heads : dim_value(shape.dims[1]),
                                      rows ? rows : dim_value(shape.dims[2]),
                                      dim_value(shape.dims[3])});
}

static NnHeads heads_of(View view) {
    return (NnHeads){view.tensor.strides[0], view.tensor.strides[1], view.tensor.strides[2]};
}

// Each head as the second factor of a product, whose columns run along `axis`.
static Operand packed_heads(Lowering *lowering, View view, int axis, NnHeads *pitch) {
    const int64_t *sizes = view.tensor.sizes, *strides = view.tensor.strides;
    int depth_axis = axis == 2 ? 3 : 2;
    NnPack packing = {sizes[0] * sizes[1],
                      strides[1],
                      sizes[axis],
                      strides[axis],
                      {1, 1, sizes[depth_axis]},
                      {0, 0, strides[depth_axis]},
                      sizes[1],
                      strides[0]};
    NnSize each = (NnSize)packed_float_count(&packing) / packing.groups;
    *pitch = (NnHeads){sizes[1] * each, each};
    return packed_weights(lowering, &packing, view, (View){0});
}

// The same for both the keys and the values, as far as the mask shows them in each call.
static void pack_seen(Lowering *lowering, NnAttention *attention, View mask, Operand *keys,
                      Operand *values) {
    int64_t heads = attention->heads / attention->sharing;
    const int64_t each[] = {nn_packed_head(attention->depth, attention->keys),
                            nn_packed_head(attention->keys, attention->width)};
    Operand packed[2];
    for (int i = 0; i < 2; i++)
        packed[i] = operand_of(view_create(lowering, ELEMENT_FLOAT32, 3,
                                           (int64_t[]){attention->batches, heads, each[i]}));
    EMIT(lowering, KERNEL_PACK_SEEN, attention, 8 * packed[0].block->size, *keys, *values,
         operand_of(mask), packed[0], packed[1]);
    attention->k = (NnHeads){heads * each[0], each[0]};
    attention->v = (NnHeads){heads * each[1], each[1]};
    *keys = packed[0];
    *values = packed[1];
}

void lower_attention(Lowering *lowering, const Node *node) {
    Shape shape = shape_padded(value_shape(node_output(node)), RANK);
    int64_t sizes[RANK];
    shape_required(lowering->context, &shape, sizes, "a size");
    int64_t batches = sizes[0], heads = sizes[1], queries = sizes[2], width = sizes[3];
    View q = operand_by_head(lowering, QUERIES, batches, heads, 0),
         k = operand_by_head(lowering, KEYS, batches, 0, 0);
    View v = operand_by_head(lowering, VALUES, batches, 0, 0);
    View mask = node_input(node, MASK) ? operand_by_head(lowering, MASK, batches, heads, queries)
                                       : (View){0};
    // The heads of a query lie side by side, as the layer that follows wants them.
    View y =
        view_create(lowering, ELEMENT_FLOAT32, RANK, (int64_t[]){batches, queries, heads, width});
    y = view_transposed(y, PERMUTATION(0, 2, 1, 3));
    NnAttention attention = {batches,
                             heads,
                             heads / k.tensor.sizes[1],
                             queries,
                             k.tensor.sizes[2],
                             k.tensor.sizes[3],
                             width,
                             heads_of(q),
                             heads_of(k),
                             heads_of(v),
                             heads_of(mask),
                             heads_of(y),
                             .is_packed = queries >= FEWEST_QUERIES_TO_PACK,
                             .is_causal = node->attributes->causal,
                             .has_bools = mask.tensor.element == ELEMENT_BOOL,
                             .scale = (float)node->attributes->scale};
    Operand keys = operand_of(k), values = operand_of(v);
    if (attention.is_packed && attention.has_bools) {
        pack_seen(lowering, &attention, mask, &keys, &values);
    } else if (attention.is_packed) {
        keys = packed_heads(lowering, k, 2, &attention.k);
        values = packed_heads(lowering, v, 3, &attention.v);
    }
    EMIT(lowering, KERNEL_ATTENTION, &attention, operator_rule(node->op)->cost(node), operand_of(q),
         keys, values, operand_of(mask), operand_of(y));
    while (y.tensor.rank > value_rank(node_output(node)))
        y = view_indexed(y, 0, 0);
    view_bind(lowering, node_output(node), y);
}
