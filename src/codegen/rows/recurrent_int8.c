// Recurrent layers that are quantized as TFLite's integer kernels have them.
#include "build/recurrence.h"
#include "codegen/byte_arithmetic.h"

#include <stdlib.h>

enum { GATE_BITS = 12, FEWEST_CELL_BITS = 9, MOST_CELL_BITS = 15 };

static bool is_signed_bytes(const Value *value) {
    return type_is_bytes(&value->type) && value->type.element == ELEMENT_INT8;
}

static bool is_symmetric(const Value *value, Element element) {
    return value->type.element == element && value->type.quantization &&
           quantization_is_symmetric(value->type.quantization);
}

// Whether the value is a constant whose rows are `parts` equal runs, each under one scale.
static bool is_weights(const Value *value, Element element, int64_t parts) {
    const Quantization *quantization = value->type.quantization;
    if (!value->constant || !tensor_count(value->constant) || !is_symmetric(value, element) ||
        quantization->block_size ||
        (quantization->axis >= 0 && quantization->axis != value_rank(value) - 2))
        return false;
    size_t run = MAXIMUM(quantization->count / (size_t)parts, 1);
    for (size_t i = 0; i < quantization->count; i++)
        if (quantization->scales[i] != quantization->scales[i / run * run])
            return false;
    return true;
}

static float scale_of_part(const Value *weights, int part, int parts) {
    const Quantization *quantization = weights->type.quantization;
    return quantization->scales[quantization->count / (size_t)parts * (size_t)part];
}

// In units of the products of x and the weights. 0 if it is absent.
static int64_t bias_at(const Value *bias, int64_t row, double unit) {
    const Quantization *quantization = bias ? bias->type.quantization : NULL;
    double ratio =
        !bias
            ? 0
            : (quantization ? quantization->scales[row % (int64_t)quantization->count] : 1) / unit;
    return bias ? llround(fmax(
                      fmin(tensor_real(bias->constant, row) * (fabs(ratio - 1) < 1e-5 ? 1 : ratio),
                           0x1p40),
                      -0x1p40))
                : 0;
}

static bool is_bias(const Value *bias) {
    return !bias ||
           (bias->constant && (!bias->type.quantization || is_symmetric(bias, ELEMENT_INT32)));
}

// Whether the sums of rows of `length` fit, with any of the biases from `first` up to `end`.
static bool sums_fit(NnRatio ratio, int64_t length, const Value *bias, int64_t first, int64_t end,
                     double unit) {
    int64_t largest = 0;
    for (int64_t row = first; row < end; row++)
        largest = MAXIMUM(largest, llabs(bias_at(bias, row, unit)));
    return ratio_fits(ratio, largest + length * UINT8_MAX * 128);
}

// The cell has the scale of its state. Without one, its limit is about its range.
static int cell_bits(const Node *node) {
    const Value *cell = node_input(node, RNN_FIRST_C);
    int exponent = 0;
    if (!cell)
        return node->outputs[2]->uses || node->attributes->cell_limit <= 0
                   ? 0
                   : 15 - (int)ceil(log2(node->attributes->cell_limit));
    bool is_power = is_symmetric(cell, ELEMENT_INT16) && cell->type.quantization->count == 1 &&
                    frexpf(scale_of(cell), &exponent) == 0.5F;
    return is_power ? 1 - exponent : 0;
}

static bool describe_cell(const Node *node, NnRecurrentBytes *layer) {
    const Attributes *with = node->attributes;
    layer->hidden = ratio_of((float)(0x1p-30 / scale_of(node_output(node))));
    layer->cell_bits = cell_bits(node);
    double limit = with->cell_limit > 0 ? ldexp(with->cell_limit, layer->cell_bits) : INFINITY;
    layer->cell_low = (int32_t)fmax(-limit, INT16_MIN);
    layer->cell_high = (int32_t)fmin(limit, INT16_MAX);
    return with->limits_share && with->limit == 1 << (15 - GATE_BITS) &&
           layer->cell_bits >= FEWEST_CELL_BITS && layer->cell_bits <= MOST_CELL_BITS &&
           layer->hidden.shift < 0;
}

// The ratios of the gates, for the products of `operand` and the weights at `index`.
static bool describe_gates(const Node *node, const Value *operand, int index, NnRatio *ratios) {
    const Value *weights = node_input(node, index),
                *bias = node_input(node, index - RNN_WEIGHTS + RNN_BIAS);
    int gates = recurrence_gate_count(node->op);
    int64_t units = value_size(weights, 1) / gates;
    bool fits = is_weights(weights, ELEMENT_INT8, gates) && is_bias(bias) &&
                (!bias || !bias->type.quantization ||
                 (bias->type.quantization->axis && !bias->type.quantization->block_size));
    for (int part = 0; fits && part < gates * value_size(weights, 0); part++) {
        float unit = scale_of_part(weights, part % gates, gates) * scale_of(operand);
        ratios[part % gates] = ratio_of(ldexp(unit, GATE_BITS));
        fits = sums_fit(ratios[part % gates], value_size(weights, 2), bias, part * units,
                        (part + 1) * units, unit);
    }
    return fits;
}

// All but the pitches. Returns whether a kernel takes the node.
static bool describe_recurrence(const Node *node, NnRecurrentBytes *layer) {
    const Attributes *with = node->attributes;
    const Value *x = node_input(node, RNN_X), *y = node_output(node),
                *h = node_input(node, RNN_FIRST_H);
    if (!is_signed_bytes(x) || !is_signed_bytes(y) ||
        (h && !quantization_equal(h->type.quantization, y->type.quantization)) ||
        with->activation != ACTIVATION_TANH || with->gate_activation != ACTIVATION_SIGMOID ||
        node_input(node, RNN_LENGTHS) || node_input(node, RNN_PEEPHOLES))
        return false;
    *layer = (NnRecurrentBytes){value_size(x, with->batch_first),
                                value_size(x, !with->batch_first),
                                value_size(x, 2),
                                value_size(node_input(node, RNN_RECURRENT_WEIGHTS), 2),
                                .hidden = ratio_of(0x1p-8 / scale_of(y)),
                                .zero = bytes_of_type(&y->type).zero,
                                .reset_after = with->reset_after};
    bool fits = node->op == OP_LSTM ? describe_cell(node, layer)
                                    : with->limit == 0 && ratio_fits(layer->hidden, INT16_MAX + 1);
    return fits && describe_gates(node, x, RNN_WEIGHTS, layer->from_x) &&
           describe_gates(node, y, RNN_RECURRENT_WEIGHTS, layer->from_h);
}

static bool describe_svdf(const Node *node, NnSvdf *svdf) {
    const Value *x = node_input(node, SVDF_X), *y = node_output(node),
                *memory = node_input(node, SVDF_MEMORY);
    const Value *features = node_input(node, SVDF_FEATURE_WEIGHTS),
                *time = node_input(node, SVDF_TIME_WEIGHTS);
    if (!is_signed_bytes(x) || !is_signed_bytes(y) || !is_symmetric(memory, ELEMENT_INT16) ||
        memory->type.quantization->count > 1 || !is_weights(features, ELEMENT_INT8, 1) ||
        !is_weights(time, ELEMENT_INT16, 1) || !is_bias(node_input(node, SVDF_BIAS)) ||
        node->attributes->cell_limit != quantization_range(memory->type.quantization).high)
        return false;
    *svdf = (NnSvdf){value_size(x, 0),
                     value_size(x, 1),
                     value_size(time, 0),
                     value_size(time, 1),
                     node->attributes->filters,
                     ratio_of(scale_of(x) * scale_of(features) / scale_of(memory)),
                     ratio_of(scale_of(memory) * scale_of(time) / scale_of(y)),
                     bytes_of_type(&y->type)};
    return sums_fit(svdf->inward, svdf->inputs, NULL, 0, 0, 1) && svdf->outward.shift < 0 &&
           sums_fit(svdf->outward, 0, node_input(node, SVDF_BIAS), 0, value_size(y, 1),
                    scale_of(memory) * scale_of(time));
}

bool program_runs_integer_recurrence(const Node *node) {
    return node->op == OP_LSTM || node->op == OP_GRU
               ? describe_recurrence(node, &(NnRecurrentBytes){0})
               : node->op == OP_SVDF && describe_svdf(node, &(NnSvdf){0});
}

// Rows as nn_row_sums takes them. What the operand's zero point adds is taken off the `biases`.
static Operand filled_rows(Lowering *lowering, const Value *weights, const Value *operand,
                           int64_t direction, int32_t *biases) {
    int64_t length = value_size(weights, -1), pitch = nn_blocks(length, 4) * 4,
            count = value_size(weights, -2);
    const int8_t *numbers = tensor_array(lowering->arena, weights->constant, ELEMENT_INT8);
    numbers += direction * count * length;
    int8_t *rows = NEW_ARRAY(lowering->arena, int8_t, count * pitch);
    for (int64_t row = 0; row < count; row++, numbers += length) {
        memcpy(rows + row * pitch, numbers, (size_t)length);
        biases[row] -= bytes_of_type(&operand->type).zero * nn_total_of(numbers, length);
    }
    return operand_of_weights(lowering, ELEMENT_INT8, rows, (size_t)(count * pitch));
}

// Memory for result number `result`, which starts as the operand that it continues, or as `zero`.
static View continued(Lowering *lowering, int operand, int result, Element element, int32_t zero) {
    const Value *first = node_input(lowering->node, operand),
                *last = lowering->node->outputs[result];
    View view = view_of(lowering, first);
    if (!first || !state_may_be_overwritten(lowering, first) ||
        !tensor_is_contiguous(&view.tensor)) {
        Tensor like = view_like(lowering, last).tensor;
        view = view_cloned(lowering,
                           view_broadcast(first ? view : view_of_scalar(lowering, element, zero),
                                          like.rank, like.sizes));
    }
    view_bind(lowering, last, view);
    return view;
}

// Fills in the weights for x and for h, and then the biases of both.
static void add_parameters(Lowering *lowering, int64_t direction, Operand *operands) {
    const Node *node = lowering->node;
    int gates = recurrence_gate_count(node->op);
    int64_t rows = value_size(node_input(node, RNN_WEIGHTS), 1);
    int32_t *biases = NEW_ARRAY(lowering->arena, int32_t, 2 * rows);
    for (int i = 0; i < 2; i++) {
        const Value *operand = i ? node_output(node) : node_input(node, RNN_X),
                    *weights = node_input(node, RNN_WEIGHTS + i);
        for (int64_t row = 0; row < rows; row++)
            biases[i * rows + row] = (int32_t)bias_at(
                node_input(node, RNN_BIAS + i), direction * rows + row,
                scale_of_part(weights, (int)(row * gates / rows), gates) * scale_of(operand));
        operands[i] = filled_rows(lowering, weights, operand, direction, biases + i * rows);
    }
    operands[2] =
        operand_of_weights(lowering, ELEMENT_INT32, biases, 2 * (size_t)rows * sizeof *biases);
}

static void lower_gated(Lowering *lowering, const Node *node, View x, View y) {
    NnRecurrentBytes layer;
    describe_recurrence(node, &layer);
    int time = node->attributes->batch_first, state_count = recurrence_state_count(node->op);
    View states[2] = {continued(lowering, RNN_FIRST_H, 1, ELEMENT_INT8, layer.zero)};
    if (node->op == OP_LSTM)
        states[1] = continued(lowering, RNN_FIRST_C, 2, ELEMENT_INT16, 0);
    for (int direction = 0; direction < recurrence_direction_count(node->attributes); direction++) {
        View ends[] = {x, view_sliced(y, 2, direction * layer.units, layer.units, 1)};
        for (int i = 0;
             i < 2 && (direction == 1 || node->attributes->direction == DIRECTION_BACKWARD); i++)
            ends[i] = view_sliced(ends[i], time, layer.steps - 1, layer.steps, -1);
        layer.x_step = ends[0].tensor.strides[time];
        layer.x_row = ends[0].tensor.strides[!time];
        layer.y_step = ends[1].tensor.strides[time];
        layer.y_row = ends[1].tensor.strides[!time];
        Operand operands[MOST_KERNEL_OPERANDS] = {operand_of(ends[0])}, *next = operands + 4;
        add_parameters(lowering, direction, operands + 1);
        *next++ = operand_of_scratch(lowering, nn_recurrence_room(&layer));
        for (int i = 0; i < state_count; i++)
            *next++ = operand_of(view_indexed(states[i], 0, direction));
        *next = operand_of(ends[1]);
        emit_call(lowering, node->op == OP_LSTM ? KERNEL_LSTM_INT8 : KERNEL_GRU_INT8, &layer, 0,
                  operands);
    }
}

static void lower_svdf(Lowering *lowering, const Node *node, View x, View y) {
    NnSvdf svdf;
    describe_svdf(node, &svdf);
    int64_t units = svdf.features / svdf.filters;
    double unit =
        scale_of(node_input(node, SVDF_MEMORY)) * scale_of(node_input(node, SVDF_TIME_WEIGHTS));
    int32_t *biases = NEW_ARRAY(lowering->arena, int32_t, svdf.features + units);
    for (int64_t i = 0; i < units; i++)
        biases[svdf.features + i] = (int32_t)bias_at(node_input(node, SVDF_BIAS), i, unit);
    Operand features = filled_rows(lowering, node_input(node, SVDF_FEATURE_WEIGHTS),
                                   node_input(node, SVDF_X), 0, biases);
    Operand time = operand_of(view_dense(lowering, view_of_input(lowering, SVDF_TIME_WEIGHTS)));
    Operand sums = operand_of_weights(lowering, ELEMENT_INT32, biases,
                                      (size_t)(svdf.features + units) * sizeof *biases);
    Operand memory = operand_of(continued(lowering, SVDF_MEMORY, 1, ELEMENT_INT16, 0));
    EMIT(lowering, KERNEL_SVDF_INT8, &svdf, 0, operand_of(x), features, time, sums,
         operand_of_scratch(lowering, nn_svdf_room(&svdf)), memory, operand_of(y));
}

void lower_integer_recurrence(Lowering *lowering, const Node *node) {
    View x = view_dense(lowering, view_of_input(lowering, 0)),
         y = view_like(lowering, node_output(node));
    view_bind(lowering, node_output(node), y);
    (node->op == OP_SVDF ? lower_svdf : lower_gated)(lowering, node, x, y);
}
