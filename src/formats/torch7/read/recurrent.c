// Recurrent modules: those of torch-rnn and cuDNN, and those of the rnn package. Some take a whole
// sequence. The others take one step, and remember it; a Sequencer feeds them a sequence.
#include "build/cudnn.h"
#include "formats/torch7/read/model.h"
#include "import/state.h"

// What a module that takes steps remembers.
typedef struct {
    const char *name; // of the node that first used it
    Value *states[2]; // h and c
} Remembered;

struct Memory {
    Map by_module;
    bool outlasts_call; // so that it is the model's state
};

Memory *torch7_memory_create(Arena *arena, bool outlasts_call) {
    return COPY_ARRAY(arena, Memory, &((Memory){{arena}, outlasts_call}), 1);
}

static bool remembers(Import *import) {
    const char *when = import_string(import, "_remember", "neither");
    return string_equal(when, "both") || string_equal(when, "eval") ||
           import_flag(import, "remember_states", false) ||
           import_flag(import, "rememberStates", false);
}

static const char *piece_name(Import *import, const char *module, int state) {
    return string_format(import->context->arena, "%s/%c", module, "hc"[state]);
}

// A call starts from zeroes, whatever the module held when it was saved.
static Value *first_state(Import *import, const char *module, int state, Shape shape,
                          bool is_kept) {
    Type type = {ELEMENT_FLOAT32, shape};
    return is_kept ? reading_state(import->reading, piece_name(import, module, state), &type, NULL,
                                   NULL)
                   : build_filled(import->builder, type.element, &shape, 0);
}

// Modules that take a sequence.

// Its input is x, {h, x} or {c, h, x}. Its one matrix has the rows for x, and then those for h.
static Value *import_sequence(Import *import) {
    Builder *builder = import->builder;
    Operator op = (Operator)import->variant;
    REQUIRE(import->context, !import_flag(import, "maskzero", false), "maskzero is not supported");
    Values given = torch7_leaves(import->reader, import->inputs[0]);
    int states = recurrence_state_count(op);
    REQUIRE(import->context, given.count >= 1 && given.count <= (size_t)states + 1,
            "it takes a sequence, after at most %d states", states);
    Value *x = given.items[given.count - 1], *weight = torch7_weight(import, "weight");
    REQUIRE(import->context, value_rank(x) == 3 && value_rank(weight) == 2,
            "its input must have 3 axes, and its weight 2");
    Attributes attributes = {
        .batch_first = import_flag(import, "batchfirst", torch7_own(import, "hidden_dim")),
        .gate_activation = ACTIVATION_SIGMOID};
    Dim units = dim_of(value_size(weight, 1) / recurrence_gate_count(op)), inputs = value_dim(x, 2);
    REQUIRE(import->context,
            dim_equal(value_dim(weight, 0), dim_add(import->context, inputs, units)),
            "its weight doesn't fit an input of %s", shape_text(import->context, value_shape(x)));
    weight = build_move_axis(builder, weight, 0, 1);
    Value *operands[RNN_OPERAND_COUNT] = {x, build_slice(builder, weight, 1, dim_of(0), inputs),
                                          build_slice(builder, weight, 1, inputs, units),
                                          torch7_weight(import, "bias")};
    for (int i = RNN_WEIGHTS; i <= RNN_BIAS; i++)
        operands[i] =
            build_unsqueeze(builder,
                            build_gates_reordered(builder, operands[i], 0, import->row->formula,
                                                  recurrence_gates(op)),
                            AXIS(0));
    for (int i = 0; i < states; i++) {
        Shape shape = SHAPE(value_dim(x, !attributes.batch_first), units);
        Value *first = (size_t)i + 1 < given.count ? given.items[given.count - 2 - (size_t)i]
                       : remembers(import) ? first_state(import, import->node->name, i, shape, true)
                                           : NULL;
        operands[RNN_FIRST_H + i] = first ? build_unsqueeze(builder, first, AXIS(0)) : NULL;
    }
    Value *results = build_recurrence(builder, op, &attributes, operands);
    for (int i = 0; i < states && remembers(import); i++)
        reading_update_state(import->reading, piece_name(import, import->node->name, i),
                             build_squeeze(builder, value_item(results, 1 + i), AXIS(0)));
    return value_item(results, 0);
}

static Value *import_cudnn(Import *import) {
    static const char *const modes[] = {"CUDNN_RNN_RELU", "CUDNN_RNN_TANH", "CUDNN_LSTM",
                                        "CUDNN_GRU", NULL};
    Builder *builder = import->builder;
    import_choice(import, "inputMode", (const char *[]){"CUDNN_LINEAR_INPUT", NULL}, 0);
    REQUIRE(import->context,
            !remembers(import) && !import_flag(import, "inputPacked", false) &&
                !torch7_optional_weight(import, "hiddenInput") &&
                !torch7_optional_weight(import, "cellInput"),
            "states of its own and packed input are not supported");
    int layers = import_positive(import, "numLayers", 1);
    CudnnStack stack =
        cudnn_stack_open(builder, (CudnnMode)import_choice(import, "mode", modes, CUDNN_RELU),
                         import_int(import, "numDirections", 1) == 2, layers,
                         import_positive(import, "hiddenSize", 0), torch7_weight(import, "weight"));
    stack.attributes.batch_first = import_flag(import, "batchFirst", false);
    Value *x = import_input(import, 0);
    REQUIRE(import->context, value_rank(x) == 3, "its input must have 3 axes");
    for (int layer = 0; layer < layers; layer++) {
        torch7_spend(import->reader, RNN_OPERAND_COUNT);
        x = value_item(build_cudnn_layer(&stack, (Value *[RNN_OPERAND_COUNT]){x}), 0);
    }
    return x;
}

// Modules that take a step. Their cells are built from plain modules.

static Remembered *remembered_by(Import *import) {
    Memory *memory = ((Torch7 *)import->reader)->memory;
    uintptr_t address = (uintptr_t)import->node->data;
    void **slot = map_slot(&memory->by_module, KEY_OF(address));
    if (!*slot)
        *slot =
            COPY_ARRAY(import->context->arena, Remembered, &(Remembered){import->node->name}, 1);
    return *slot;
}

// The cell takes {x, h, c} and gives {h, c}, or takes {x, h} and gives h.
static Value *take_step(Import *import, Remembered *last, int states) {
    Context *context = import->context;
    Values operands = {0};
    PUSH(context->arena, operands, import->inputs[0]);
    PUSH_ALL(context->arena, operands, last->states, states);
    Value *result = torch7_apply(import, torch7_own(import, "recurrentModule"),
                                 torch7_table(context, operands));
    Values next = torch7_leaves(import->reader, result);
    REQUIRE(context, next.count == (size_t)states, "its cell must give %d tensors", states);
    for (int i = 0; i < states; i++)
        last->states[i] = next.items[i];
    return next.items[0];
}

static Value *import_step(Import *import) {
    bool is_kept = ((Torch7 *)import->reader)->memory->outlasts_call;
    int states = recurrence_state_count((Operator)import->variant);
    Remembered *last = remembered_by(import);
    Shape shape = *value_shape(import_input(import, 0));
    shape.dims[axis_checked(import->context, -1, shape.rank)] =
        dim_of(import_positive(import, "outputSize", 0));
    for (int i = 0; i < states; i++)
        if (!last->states[i])
            last->states[i] = first_state(import, last->name, i, shape, is_kept);
    Value *h = take_step(import, last, states);
    for (int i = 0; is_kept && i < states; i++)
        reading_update_state(import->reading, piece_name(import, last->name, i), last->states[i]);
    return h;
}

// Two packages have a class of this name.
static Value *import_lstm(Import *import) {
    return torch7_own(import, "recurrentModule") ? import_step(import) : import_sequence(import);
}

// Its first step has a module of its own.
static Value *import_recurrent(Import *import) {
    Remembered *last = remembered_by(import);
    REQUIRE(import->context, !((Torch7 *)import->reader)->memory->outlasts_call,
            "it is supported only in a Sequencer that forgets between calls");
    if (last->states[0])
        return take_step(import, last, 1);
    return last->states[0] =
               torch7_apply(import, torch7_own(import, "initialModule"), import->inputs[0]);
}

// The sequence is a table, or the first axis of a tensor.
static Value *import_sequencer(Import *import) {
    Torch7 *model = import->reader;
    Context *context = import->context;
    bool is_table = torch7_items(import->inputs[0]);
    Values steps =
        is_table ? torch7_table_input(import, 1) : torch7_slices(import, import->inputs[0], 0);
    Values results = {0};
    Memory *outer = model->memory;
    if (!remembers(import))
        model->memory = torch7_memory_create(context->arena, false);
    FOR_EACH (Value *, step, steps) {
        Value *result = torch7_apply(import, torch7_own(import, "module"), step);
        PUSH(context->arena, results, is_table ? result : torch7_tensor(context, result));
    }
    model->memory = outer;
    REQUIRE(context, results.count, "its sequence is empty");
    return is_table ? torch7_table(context, results)
                    : build_stack(import->builder, results.items, (int)results.count, 0);
}

// A sample whose first input is all zeroes gives zeroes. Around a cell, that clears its states.
static Value *import_mask_zero(Import *import) {
    Builder *builder = import->builder;
    Values inputs = torch7_leaves(import->reader, import->inputs[0]);
    REQUIRE(import->context, inputs.count, "its input is an empty table");
    Value *x = inputs.items[0];
    bool has_batch = value_rank(x) > torch7_integer(import, "nInputDim");
    Value *largest = build_reduce(builder, BUILD(builder, OP_ABS, x), REDUCTION_MAXIMUM,
                                  axes_range(has_batch, value_rank(x)), false);
    Value *counts = build_vector(builder, build_with_scalar(builder, OP_GREATER, largest, 0));
    Value *result =
        torch7_apply(import, torch7_item(torch7_own(import, "modules"), 0), import->inputs[0]);
    Values parts = torch7_items(result) ? *torch7_items(result) : (Values){&result, 1, 1},
           masked = {0};
    FOR_EACH (Value *, part, parts) {
        int rank = value_rank(torch7_tensor(import->context, part));
        REQUIRE(import->context, rank, "its module gives a scalar");
        PUSH(import->context->arena, masked,
             BUILD(builder, OP_SELECT, build_along_axis(builder, counts, 0, rank), part,
                   build_scalar_like(builder, part, 0)));
    }
    return torch7_items(result) ? torch7_table(import->context, masked) : masked.items[0];
}

// A formula is the order of the gates.
const ImportRow torch7_recurrent_imports[] = {
    {"nn.LSTM", import_lstm, OP_LSTM, "ifog"},
    {"nn.SeqGRU", import_sequence, OP_GRU, "rzn"},
    {"nn.SeqLSTM", import_sequence, OP_LSTM, "ifog"},
    {"nn.VanillaRNN", import_sequence, OP_RNN, "n"},
    {"nn.FastLSTM", import_step, OP_LSTM},
    {"nn.GRU", import_step, OP_GRU},
    {"nn.MaskZero", import_mask_zero},
    {"nn.Recurrent", import_recurrent},
    {"nn.Sequencer", import_sequencer},
    {"cudnn.BGRU", import_cudnn},
    {"cudnn.BLSTM", import_cudnn},
    {"cudnn.GRU", import_cudnn},
    {"cudnn.LSTM", import_cudnn},
    {"cudnn.RNN", import_cudnn},
    {"cudnn.RNNReLU", import_cudnn},
    {"cudnn.RNNTanh", import_cudnn},
    {0},
};
