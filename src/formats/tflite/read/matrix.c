// Products of matrices.
#include "formats/tflite/read/reader.h"

static Value *import_dense(Import *import) {
    const BuiltinOptions *options = tflite_options(import);
    REQUIRE(import->context, !options->weights_format, "nnferry can't read shuffled weights");
    Value *x = import_input(import, 0),
          *weights = tflite_layer_weights(import, 1, 0, PERMUTATION(0, 1));
    Dim width = value_dim(weights, 1);
    if (!options->keep_num_dims && (value_rank(x) != 2 || !dim_equal(value_dim(x, 1), width)))
        x = build_reshape_inferring(import->builder, x, (DimList){2, (Dim[]){dim_of(-1), width}});
    const Quantization *hybrid = x->type.quantization ? NULL : weights->type.quantization;
    return tflite_build_layer(
        import, OP_DENSE,
        ATTRIBUTES(.asymmetric_input = hybrid && options->asymmetric_quantize_inputs), x, weights,
        2);
}

static Value *import_matmul(Import *import) {
    const BuiltinOptions *options = tflite_options(import);
    return TFLITE_BUILD(import, OP_MATMUL,
                        ATTRIBUTES(.transpose_a = options->adj_x, .transpose_b = options->adj_y),
                        ALL_OPERANDS(import));
}

const ImportRow tflite_matrix_imports[] = {
    {"FULLY_CONNECTED", import_dense, 0},
    {"BATCH_MATMUL", import_matmul, 0},
    {0},
};
