#include "quantize/recurrent.h"

#include "build/shorthand.h"
#include "ops/rule.h"
#include "passes/rewrite.h"

#include <math.h>

// What a gate's sum can be in 16 bits with 12 of fraction; and the powers of two for a cell's
// range.
enum { GATE_LIMIT = 8, LEAST_CELL_POWER = 4, MOST_CELL_POWER = 6 };

bool recurrence_has_integer_form(const Node *node, const QuantizeRequest *request) {
    const Attributes *with = node->attributes;
    for (int i = RNN_WEIGHTS; i <= RNN_RECURRENT_BIAS; i++)
        if (node_input(node, i) &&
            (!node_input(node, i)->constant || !tensor_count(node_input(node, i)->constant)))
            return false;
    return request->mode == MODE_INT8 && request->target->integer_kernels->scalings[node->op] &&
           node_is_static(node) && with->activation == ACTIVATION_TANH &&
           with->gate_activation == ACTIVATION_SIGMOID && with->limit == 0 && !with->from_circle &&
           !node_input(node, RNN_LENGTHS) && !node_input(node, RNN_PEEPHOLES);
}

static Value *spell_out(Builder *builder, Node *node, const void *request) {
    bool is_fused = node->op == OP_SVDF ||
                    (node_is_recurrent(node) && !recurrence_has_integer_form(node, request));
    return is_fused && node_is_static(node) ? operator_rule(node->op)->decompose(builder, node)
                                            : NULL;
}

bool graph_spell_out_recurrences(Graph *graph, const QuantizeRequest *request) {
    int first_new = graph->value_count;
    if (request->target->quantized_form == QUANTIZED_NODES && !request->target->keeps_recurrences)
        graph_rewrite_with(graph, spell_out, request);
    return graph->value_count > first_new;
}

void mark_cell_moves(const Graph *graph, bool *marks) {
    Arena *arena = arena_create(graph->context);
    bool *is_cell = NEW_ARRAY(arena, bool, graph->value_count);
    FOR_EACH_NODE (node, graph) {
        bool moves_cell = false;
        FOR_EACH_OPERAND (operand, node)
            moves_cell |= is_cell[operand->id] && operator_has(node->op, MOVES);
        marks[node->id] |= moves_cell;
        FOR_EACH_RESULT (result, node)
            is_cell[result->id] = moves_cell || (node->op == OP_LSTM && result == node->outputs[2]);
        const Value *first = node->op == OP_LSTM ? node_input(node, RNN_FIRST_C) : NULL;
        for (; first && first->producer && operator_has(first->producer->op, MOVES);
             first = node_input(first->producer, 0))
            marks[first->producer->id] = true;
    }
    arena_destroy(arena);
}

// The quantization of a tensor whose second axis has a row for each of the scales.
static const Quantization *by_rows(Context *context, Element storage, const float *scales,
                                   int64_t rows) {
    return quantization_create(context, &(Quantization){storage, 1, 0, (size_t)rows, scales});
}

// Stores one of the two weights and its bias, which may be absent. `step` is that of what they
// multiply.
static void store_gates(const Plan *plan, Builder *builder, int gates, float step, Value **weights,
                        Value **bias) {
    enum { BIAS_BITS = 24 };
    Context *context = builder->context;
    const Tensor *tensor = (*weights)->constant;
    const float *reals = tensor_array(plan->arena, tensor, ELEMENT_FLOAT32);
    int64_t rows = tensor->sizes[1], length = tensor->sizes[2], units = rows / gates;
    float peaks[LSTM_GATES] = {0};
    for (int64_t row = 0; row < tensor->sizes[0] * rows; row++) {
        float *peak = &peaks[row % rows / units];
        for (int64_t i = 0; i < length; i++)
            *peak = fmaxf(*peak, fabsf(reals[row * length + i]));
        if (*bias) // tiny weights take a coarser scale, or their bias wouldn't fit
            *peak = fmaxf(*peak,
                          (float)ldexp(fabs(tensor_real((*bias)->constant, row)) / step * INT8_MAX,
                                       -BIAS_BITS));
    }
    float *scales = NEW_ARRAY(plan->arena, float, rows),
          *products = NEW_ARRAY(plan->arena, float, rows);
    for (int64_t row = 0; row < rows; row++) {
        scales[row] = fmaxf(peaks[row / units], 1e-6F) / INT8_MAX;
        products[row] = scales[row] * step;
    }
    *weights = build_quantize(builder, *weights, by_rows(context, ELEMENT_INT8, scales, rows));
    *bias = *bias ? build_quantize(builder, *bias, by_rows(context, ELEMENT_INT32, products, rows))
                  : NULL;
}

// Calibration sees only the first cell and the last, so the range is generous.
static int cell_power(const Plan *plan, const Node *original) {
    const Value *first = node_input(original, RNN_FIRST_C);
    RealRange last = plan->recipe->statistics[original->outputs[2]->id].range;
    RealRange given = !first            ? last
                      : first->constant ? constant_range(first)
                                        : plan->recipe->statistics[first->id].range;
    double peak = fmax(fmax(fmax(-last.low, last.high), fmax(-given.low, given.high)), 1);
    return (int)fmin(fmax(ceil(log2(2 * peak)), LEAST_CELL_POWER), MOST_CELL_POWER);
}

Value *build_integer_recurrence(const Plan *plan, Builder *builder, const Node *original,
                                NodeSpec spec) {
    Value *operands[RNN_OPERAND_COUNT] = {0};
    for (int i = 0; i < spec.input_count; i++)
        operands[i] = spec.inputs[i];
    Attributes attributes = *spec.attributes;
    Builder eager = *builder;
    eager.folds_everything = true;
    if (operands[RNN_FIRST_H])
        operands[RNN_FIRST_H] = build_stored(builder, operands[RNN_FIRST_H], spec.quantization);
    if (original->op == OP_LSTM) {
        Shape rows = shape_without(value_shape(operands[RNN_WEIGHTS]), AXIS(2));
        Value *bias = build_filled(&eager, ELEMENT_FLOAT32, &rows, 0);
        for (int i = RNN_BIAS; i <= RNN_RECURRENT_BIAS; i++)
            bias = build_present(&eager, OP_ADD, bias, operands[i]);
        operands[RNN_BIAS] = bias;
        operands[RNN_RECURRENT_BIAS] = NULL;
        int power = cell_power(plan, original);
        Value *cell = operands[RNN_FIRST_C] ? operands[RNN_FIRST_C]
                                            : build_filled(&eager, ELEMENT_FLOAT32,
                                                           value_shape(original->outputs[2]), 0);
        operands[RNN_FIRST_C] = build_stored(
            builder, cell,
            quantization_single(builder->context, ELEMENT_INT16, ldexpf(1, power - 15), 0));
        attributes.cell_limit =
            fmin(attributes.cell_limit > 0 ? attributes.cell_limit : INFINITY, ldexp(1, power));
        attributes.limit = GATE_LIMIT;
        attributes.limits_share = true;
        attributes.hidden_low = quantization_range(spec.quantization).low;
        attributes.hidden_high = quantization_range(spec.quantization).high;
    }
    const float steps[] = {operands[RNN_X]->type.quantization->scales[0],
                           spec.quantization->scales[0]};
    for (int i = 0; i < 2; i++)
        store_gates(plan, &eager, recurrence_gate_count(original->op), steps[i],
                    &operands[RNN_WEIGHTS + i], &operands[RNN_BIAS + i]);
    spec.inputs = operands;
    spec.input_count = operators[original->op].most_inputs;
    spec.attributes = &attributes;
    return build_node(builder, &spec);
}
