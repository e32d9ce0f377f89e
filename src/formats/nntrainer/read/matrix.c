// Dense layers and embeddings. Each reads its weights in the order of the file.
#include "formats/nntrainer/read/reader.h"

Value *nntrainer_take(Import *import, WeightRole role, Shape shape) {
    return weight_stream_take(nntrainer_weights(import), import, role, shape);
}

static Value *take_matrix(Import *import, Dim outputs, Dim inputs) {
    return weight_stream_take_transposed(nntrainer_weights(import), import, outputs, inputs);
}

Value *nntrainer_bias(Import *import, Dim count) {
    return import_flag(import, "disable_bias", false)
               ? NULL
               : nntrainer_take(import, WEIGHT_OFFSET, SHAPE(count));
}

Value *nntrainer_dense(Import *import, Value *x, Dim outputs) {
    Value *matrix = take_matrix(import, outputs, value_dim(x, -1));
    return BUILD(import->builder, OP_DENSE, x, matrix, nntrainer_bias(import, outputs));
}

// It acts on the width alone. LoRA's two factors are multiplied into the matrix.
static Value *import_fully_connected(Import *import) {
    Builder *builder = import->builder;
    NntrainerNetwork *network = import->reader;
    Value *x = import_input(import, 0);
    Dim units = dim_of(import_positive(import, "unit", 0)), width = value_dim(x, 3);
    Value *matrix = take_matrix(import, units, width);
    Element element = network->weights.element;
    network->weights.element = network->activation_element;
    Value *bias = nntrainer_bias(import, units);
    network->weights.element = element;
    if (import_attribute(import, "lora_rank")) {
        int rank = import_positive(import, "lora_rank", 0);
        double factor = import_real(import, "lora_alpha", rank) / rank;
        Value *down = take_matrix(import, dim_of(rank), width);
        Value *up = take_matrix(import, units, dim_of(rank));
        up = build_with_scalar(builder, OP_MULTIPLY, up, factor);
        matrix = BUILD(builder, OP_ADD, matrix, build_matmul(builder, up, down));
    }
    import_ignore(import, "lora_alpha");
    return BUILD(builder, OP_DENSE, x, matrix, bias);
}

// The indices come as floats, along the width.
static Value *import_embedding(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    REQUIRE(import->context, dim_is(value_dim(x, 1), 1) && dim_is(value_dim(x, 2), 1),
            "its input must have the shape 1:1:length");
    import_ignore(import, "disable_bias");
    Value *table = nntrainer_take(
        import, WEIGHT_KERNEL,
        SIZES(import_positive(import, "in_dim", 0), import_positive(import, "out_dim", 0)));
    return BUILD(builder, OP_GATHER, table,
                 build_squeeze(builder, build_cast(builder, x, ELEMENT_INT32), AXIS(2)));
}

static Value *import_weight(Import *import) {
    import_ignore(import, "weight_name");
    return nntrainer_take(import, WEIGHT_FACTOR,
                          nntrainer_shape(import->context, import_string(import, "dim", "")));
}

const ImportRow nntrainer_matrix_imports[] = {
    {"embedding", import_embedding},
    {"fully_connected", import_fully_connected},
    {"weight", import_weight},
    {0},
};
