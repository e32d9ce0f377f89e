// OptimizedRNNStack: layers of cuDNN's cells, with all their parameters in one tensor.
//
// That holds the input's and the recurrent weights of each layer and direction in turn, and then
// their two biases in the same order.
#include "build/recurrence.h"
#include "formats/cntk/read/reader.h"

typedef struct {
    Builder *builder;
    Value *all; // a vector
    int64_t next;
} Parameters;

static Value *take(Parameters *parameters, Shape shape) {
    Context *context = parameters->builder->context;
    int64_t count = dim_required(context, shape_count(context, &shape), "the size of its input");
    REQUIRE(context, count <= value_size(parameters->all, 0) - parameters->next,
            "it has too few parameters for its layers");
    Value *part = build_slice(parameters->builder, parameters->all, 0, dim_of(parameters->next),
                              dim_of(count));
    parameters->next += count;
    return build_reshape(parameters->builder, part, shape);
}

// Fills in two neighbouring operands, which the parameters hold for one direction after the other.
static void take_pair(Parameters *parameters, Operator op, int directions, const Shape shapes[2],
                      Value **operands) {
    Value *parts[2][2];
    for (int direction = 0; direction < directions; direction++)
        for (int i = 0; i < 2; i++)
            parts[i][direction] = take(parameters, shapes[i]);
    for (int i = 0; i < 2; i++) {
        operands[i] = build_stack(parameters->builder, parts[i], directions, 0);
        if (op == OP_GRU)
            operands[i] = build_gates_reordered(parameters->builder, operands[i], 1, "rzn", "zrn");
    }
}

static Value *import_stack(Import *import) {
    enum { MOST_LAYERS = 256 };
    static const char *const cells[] = {"lstm", "gru", "rnnTanh", "rnnReLU", NULL};
    static const Operator ops[] = {OP_LSTM, OP_GRU, OP_RNN, OP_RNN};
    Builder *builder = import->builder;
    Context *context = import->context;
    int cell = import_choice(import, "recurrentOp", cells, 0);
    int directions = import_flag(import, "bidirectional", false) ? 2 : 1;
    int count = import_positive(import, "numLayers", 1);
    REQUIRE(context, count <= MOST_LAYERS, "it has more than %d layers", MOST_LAYERS);
    int64_t units = import_positive(import, "hiddenSize", 0);
    int64_t rows = units * recurrence_gate_count(ops[cell]);
    Attributes layer = {.direction = directions == 2 ? DIRECTION_BOTH : DIRECTION_FORWARD,
                        .batch_first = true,
                        .activation = string_equal(cells[cell], "rnnReLU") ? ACTIVATION_RELU
                                                                           : ACTIVATION_TANH,
                        .gate_activation = ACTIVATION_SIGMOID,
                        .reset_after = ops[cell] == OP_GRU};

    CntkOperand x = cntk_sequences(import, 0);
    Shape sizes = cntk_static_shape(x), flat = SHAPE(shape_count(context, &sizes));
    Parameters parameters = {builder, build_vector(builder, import_input(import, 1))};
    Value **operands = NEW_ARRAY(context->arena, Value *, (size_t)count * RNN_OPERAND_COUNT);
    for (size_t i = 0; i < (size_t)count; i++) {
        Shape shapes[] = {SHAPE(dim_of(rows), i ? dim_of(units * directions) : flat.dims[0]),
                          SIZES(rows, units)};
        take_pair(&parameters, ops[cell], directions, shapes,
                  &operands[i * RNN_OPERAND_COUNT + RNN_WEIGHTS]);
    }
    Value *y = build_reshape(builder, x.value, cntk_shape_with(context, x, &flat));
    for (int i = 0; i < count; i++, operands += RNN_OPERAND_COUNT) {
        take_pair(&parameters, ops[cell], directions, (Shape[]){SIZES(rows), SIZES(rows)},
                  &operands[RNN_BIAS]);
        operands[RNN_X] = y;
        y = value_item(build_recurrence(builder, ops[cell], &layer, operands), 0);
    }
    REQUIRE(context, parameters.next == value_size(parameters.all, 0),
            "it has more parameters than its layers take");
    return y;
}

const ImportRow cntk_recurrent_stack_imports[] = {
    {"OptimizedRNNStack", import_stack},
    {0},
};
