// OptimizedRNNStack: layers of cuDNN's cells, with all their parameters in one tensor.
#include "build/cudnn.h"
#include "formats/cntk/read/reader.h"

static Value *import_stack(Import *import) {
    enum { MOST_LAYERS = 256 };
    static const char *const cells[] = {"rnnReLU", "rnnTanh", "lstm", "gru", NULL}; // as CudnnMode
    Builder *builder = import->builder;
    Context *context = import->context;
    int count = import_positive(import, "numLayers", 1);
    REQUIRE(context, count <= MOST_LAYERS, "it has more than %d layers", MOST_LAYERS);
    CudnnMode mode = (CudnnMode)import_choice(import, "recurrentOp", cells, CUDNN_LSTM);
    bool is_bidirectional = import_flag(import, "bidirectional", false);
    CudnnStack stack =
        cudnn_stack_open(builder, mode, is_bidirectional, count,
                         import_positive(import, "hiddenSize", 0), import_input(import, 1));
    stack.attributes.batch_first = true;
    CntkOperand x = cntk_sequences(import, 0);
    Shape sizes = cntk_static_shape(x), flat = SHAPE(shape_count(context, &sizes));
    Value *y = build_reshape(builder, x.value, cntk_shape_with(context, x, &flat));
    for (int i = 0; i < count; i++)
        y = value_item(build_cudnn_layer(&stack, (Value *[RNN_OPERAND_COUNT]){[RNN_X] = y}), 0);
    return y;
}

const ImportRow cntk_recurrent_stack_imports[] = {
    {"OptimizedRNNStack", import_stack},
    {0},
};
