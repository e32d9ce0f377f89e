// cuDNN's stacks of recurrent layers, which Keras calls when it is exported beside a GPU.
#include "import/tensorflow/operators.h"

#include "build/cudnn.h"
#include "build/shorthand.h"

enum { INPUT_X, INPUT_H, INPUT_C, INPUT_PARAMETERS, INPUT_LENGTHS };

// NULL if there are none, or if each is the whole sequence's.
static Value *lengths_of(Import *import, Dim steps) {
    Value *lengths = import_optional(import, INPUT_LENGTHS), *each = lengths;
    while (each && value_made_by(each, OP_EXPAND))
        each = node_input(each->producer, 0);
    DimList contents = {0};
    if (!each || !value_contents(each, &contents))
        return lengths;
    for (int i = 0; i < contents.count; i++)
        if (!dim_equal(contents.items[i], steps))
            return lengths;
    return NULL;
}

static Value *import_stack(Import *import) {
    static const char *const modes[] = {"rnn_relu", "rnn_tanh", "lstm", "gru", NULL};
    Builder *builder = import->builder;
    Context *context = import->context;
    import_ignore(import, "seed seed2");
    import_choice(import, "input_mode", (const char *[]){"linear_input", NULL}, 0);
    bool is_training = import_flag(import, "is_training", true);
    REQUIRE(context, import_real(import, "dropout", 0) == 0 || !is_training,
            "it drops values at random; export the model for inference");
    REQUIRE(context, !import_integer(import, "num_proj", 0), "a projection is not supported");
    CudnnMode mode = (CudnnMode)import_choice(import, "rnn_mode", modes, CUDNN_LSTM);
    int directions =
        1 + import_choice(import, "direction",
                          (const char *[]){"unidirectional", "bidirectional", NULL}, 0);
    // The states have the batch where the sequence has it.
    int layer_axis = !import_flag(import, "time_major", true);
    Value *x = import_input(import, INPUT_X), *h = import_input(import, INPUT_H);
    REQUIRE(context, value_rank(x) == 3 && value_rank(h) == 3,
            "its input and its state need 3 axes");
    int64_t layers = value_size(h, layer_axis) / directions, units = value_size(h, 2);
    CudnnStack stack = cudnn_stack_open(builder, mode, directions == 2, layers, units,
                                        import_input(import, INPUT_PARAMETERS));
    stack.attributes.batch_first = layer_axis;
    int state_count = recurrence_state_count(stack.op);
    Value *lengths = lengths_of(import, value_dim(x, layer_axis));
    Values last[2] = {0};
    for (int64_t layer = 0; layer < layers; layer++) {
        tensorflow_spend(import->reader, RNN_OPERAND_COUNT);
        Value *operands[RNN_OPERAND_COUNT] = {x, [RNN_LENGTHS] = lengths};
        for (int i = 0; i < state_count; i++)
            operands[RNN_FIRST_H + i] = build_slice(
                builder, build_move_axis(builder, import_input(import, INPUT_H + i), layer_axis, 0),
                0, dim_of(layer * directions), dim_of(directions));
        Value *results = build_cudnn_layer(&stack, operands);
        x = value_item(results, 0);
        for (int i = 0; i < state_count; i++)
            PUSH(context->arena, last[i],
                 build_move_axis(builder, value_item(results, 1 + i), 0, layer_axis));
    }
    Value *results[] = {x, NULL, build_scalar_like(builder, x, 0)};
    for (int i = 0; i < state_count; i++)
        results[1 + i] = build_concat(builder, last[i].items, (int)layers, layer_axis);
    return value_bundle(context, results, (int)COUNT_OF(results));
}

const ImportRow tensorflow_shared_recurrent_cudnn_imports[] = {
    {"CudnnRNN", import_stack},
    {"CudnnRNNV2", import_stack},
    {"CudnnRNNV3", import_stack},
    {0},
};
