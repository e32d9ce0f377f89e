// Convolutions and dense layers on quantized bytes.
#include "codegen/byte_arithmetic.h"
#include "codegen/fusion.h"
#include "codegen/rows/rows.h"

bool program_runs_integer_layer(const Node *node) {
    const Value *x = node_input(node, 0), *weights = node_input(node, 1),
                *bias = node_input(node, 2);
    if (!weights->constant || (bias && !bias->constant) ||
        !layer_is_integer(&x->type, &weights->type, &node_output(node)->type))
        return false;
    Arena *arena = arena_create(weights->graph->context);
    IntegerLayer layer = integer_layer_of(arena, node);
    bool fits = integer_layer_fits(&layer);
    arena_destroy(arena);
    return fits;
}

static int rounding_for(const Lowering *lowering, const IntegerLayer *layer) {
    bool is_exception = !lowering_rounds_once(lowering) && layer_rounds_once(layer->op, layer->x) &&
                        !lowering->options->rounds_as_micro;
    return is_exception ? NN_ROUNDS_ONCE : lowering_rounding(lowering);
}

// Takes over the sum that follows `*result`, if its other operand is there already; and returns
// that.
static const Value *fuse_sum(Lowering *lowering, const Value **result, NnSum *sum) {
    const Node *node = value_only_user(*result);
    if (!node || (node->op != OP_ADD && node->op != OP_SUBTRACT) || !program_runs_on_bytes(node))
        return NULL;
    int first = node_input(node, 1) == *result;
    const Value *other = node_input(node, !first);
    if (other == *result || !shape_equal(value_shape(other), value_shape(*result)) ||
        !lowering_has(lowering, other))
        return NULL;
    lowering_fuse(lowering, node);
    *sum = fuse_arithmetic(lowering, node, first, result);
    lowering_use(lowering, NN_SUMS);
    return other;
}

static void emit_phase(Lowering *lowering, const Layer *layer, const IntegerLayer *integers,
                       const Convolution *part, const IntegerStyle *style) {
    IntegerCall call =
        integer_layer_call(lowering->arena, integers, part, layer_geometry(layer, part), style);
    int last = kernel_infos[call.kernel].operand_count - 1;
    Operand operands[MOST_KERNEL_OPERANDS] = {
        operand_of(layer->x),
        operand_of_weights(lowering, ELEMENT_INT8, call.constants.data, call.constants.size),
        operand_of_weights(lowering, ELEMENT_INT8, call.weights.data, call.weights.size)};
    if (call.padding.size)
        operands[3] =
            operand_of_weights(lowering, ELEMENT_INT8, call.padding.data, call.padding.size);
    if (call.room)
        operands[3] = operand_of_scratch(lowering, call.room);
    operands[last - 1] = operand_of(layer->other);
    operands[last] = layer_result(layer, part);
    if (call.parameters.weight_offset)
        lowering_use(lowering, NN_UNSIGNED_BYTES);
    Step *step =
        emit_call(lowering, call.kernel, &call.parameters, convolution_work(part), operands);
    step->overwritable = style->sum ? 1U << (last - 1) : 0;
    step->height = layer->height;
}

void lower_integer_layer(Lowering *lowering, Layer *layer) {
    IntegerLayer integers = integer_layer_of(lowering->arena, lowering->node);
    const Value *result = node_output(lowering->node);
    IntegerStyle style = {rounding_for(lowering, &integers),
                          lowering_fuse_byte_clip(lowering, &result),
                          .is_compact = lowering->options->saves_space};
    lowering_use(lowering, (int)style.rounding);
    NnSum sum;
    const Value *other = layer->whole.is_transposed ? NULL : fuse_sum(lowering, &result, &sum);
    style.sum = other ? &sum : NULL;
    ByteTable table = table_from(lowering, result, NULL);
    if (table.result) {
        fusion_take_nodes(lowering, &table.nodes);
        lowering_use(lowering, NN_TABLES);
        style.table = table.bytes;
        result = table.result;
    }
    layer_place_result(lowering, layer, result, other);
    for (int64_t i = 0; i < convolution_phase_count(&layer->whole); i++) {
        Convolution part = convolution_phase(&layer->whole, i);
        emit_phase(lowering, layer, &integers, &part, &style);
    }
}
