// Reads an older network's products of matrices, and its embeddings.
#include "formats/coreml/read/network/operands.h"

// From rank 4 on, the last three axes are the inputs together.
static Value *read_inner_product(Import *import) {
    Builder *builder = import->builder;
    const NetInnerProduct *layer = layer_of(import)->inner_product;
    coreml_net_require_understood(import, &layer->header);
    Value *weights =
        coreml_net_weights(import, layer->weights, 2, (int64_t[]){layer->outputs, layer->inputs});
    Value *bias = layer->has_bias ? coreml_net_vector(import, layer->bias, layer->outputs) : NULL;
    if (value_rank(import_input(import, 0)) < 4)
        return BUILD(builder, OP_DENSE, import_input(import, 0), weights, bias);
    Value *y = BUILD(builder, OP_DENSE, build_flatten(builder, coreml_net_batched(import), 1),
                     weights, bias);
    return coreml_net_unbatched(import, build_unsqueeze(builder, y, AXIS(2) | AXIS(3)));
}

static Value *read_matrix_product(Import *import) {
    const NetMatrixProduct *layer = layer_of(import)->matrix_product;
    coreml_net_require_understood(import, &layer->header);
    if (import->input_count == 2)
        return BUILD_WITH(
            import->builder, OP_MATMUL,
            ATTRIBUTES(.transpose_a = layer->transposes_a, .transpose_b = layer->transposes_b),
            import_input(import, 0), import_input(import, 1));
    return BUILD(
        import->builder, OP_DENSE, import_input(import, 0),
        coreml_net_weights(import, layer->weights, 2, (int64_t[]){layer->outputs, layer->inputs}),
        layer->has_bias ? coreml_net_vector(import, layer->bias, layer->outputs) : NULL);
}

// The table is stored with a column for each index. The variant is 1 for the layer whose input
// ends in [1, 1, 1] rather than [1].
static Value *read_embedding(Import *import) {
    Builder *builder = import->builder;
    const NetEmbedding *layer = coreml_net_settings(layer_of(import));
    Value *x = import_input(import, 0);
    int first = axis_checked(import->context, import->variant ? -3 : -1, value_rank(x));
    x = build_cast(builder, build_squeeze(builder, x, axes_range(first, value_rank(x))),
                   ELEMENT_INT32);
    Value *table =
        coreml_net_weights(import, layer->weights, 2, (int64_t[]){layer->width, layer->count});
    Value *y = BUILD(builder, OP_GATHER, build_move_axis(builder, table, 1, 0), x);
    if (layer->has_bias || layer->has_old_bias)
        y = BUILD(builder, OP_ADD, y, coreml_net_vector(import, layer->bias, layer->width));
    return import->variant ? build_unsqueeze(builder, y, axes_range(first + 1, first + 3)) : y;
}

const ImportRow coreml_network_matrix_imports[] = {
    {"inner_product layer", read_inner_product},
    {"matrix_product layer", read_matrix_product},
    {"embedding layer", read_embedding, 1},
    {"embedding_nd layer", read_embedding},
    {0},
};
