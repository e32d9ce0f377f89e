// Layers whose weights are plain rows, and weights that stay narrow in the program.
//
// Where every user can, it reads them as they are. Otherwise they become floats in the workspace,
// just before they are used.
#include "build/recurrence.h"
#include "codegen/rows/rows.h"

enum { GROUP_OF_NIBBLES = 32, MOST_RESHAPES = 4 };

// Adjacent weights share a scale, and there is no zero point.
static bool is_in_runs(const Tensor *tensor, const Quantization *quantization) {
    if (!quantization_is_symmetric(quantization))
        return false;
    if (!quantization->block_size)
        return quantization->axis < 0 || tensor_count_between(tensor, 0, quantization->axis) == 1;
    return quantization->axis == tensor->rank - 1 &&
           tensor->sizes[quantization->axis] % quantization->block_size == 0;
}

bool program_expands(const Node *node) {
    const Value *stored = node_input(node, 0);
    const Tensor *tensor = stored ? stored->constant : NULL;
    // A depthwise kernel is small, and quick only with weights that were packed beforehand.
    if (!tensor || tensor->rank < 2 || !tensor_count(tensor) ||
        (tensor->rank > 2 && tensor->sizes[1] == 1) ||
        node_output(node)->type.element != ELEMENT_FLOAT32)
        return false;
    if (node->op == OP_CAST)
        return tensor->element == ELEMENT_FLOAT16;
    return node->op == OP_DEQUANTIZE &&
           (tensor->element == ELEMENT_INT8 || tensor->element == ELEMENT_INT4) &&
           is_in_runs(tensor, stored->type.quantization);
}

static NarrowWeights narrow_weights_behind(const Node *expansion) {
    const Value *stored = node_input(expansion, 0);
    const Quantization *quantization = stored->type.quantization;
    return (NarrowWeights){*stored->constant, quantization ? quantization->scales : NULL,
                           tensor_count(stored->constant) /
                               (quantization ? (int64_t)quantization->count : 1)};
}

// A scale must hold for whole rows, or for blocks of a Dense's that the kernel can step through.
static bool reads_narrow(const Lowering *lowering, const Use *use, int64_t run) {
    const Node *node = use->node;
    const Value *weights = use->value;
    int64_t index = use - node->inputs, length = value_rank(weights) ? value_size(weights, -1) : 0;
    if (node->op == OP_LSTM || node->op == OP_GRU) {
        const Value *bias = node_input(node, RNN_RECURRENT_BIAS);
        return run % length == 0 && (index == RNN_WEIGHTS ||
                                     (index == RNN_RECURRENT_WEIGHTS && (!bias || bias->constant)));
    }
    if (index != 1 || !layer_reads_narrow(lowering, node))
        return false;
    length =
        dim_value(shape_product(lowering->context, value_shape(weights), 1, value_rank(weights)));
    return run % length == 0 ||
           (node->op == OP_DENSE && length % run == 0 && run % GROUP_OF_NIBBLES == 0);
}

// Marks the Reshapes on the way as done if `is_settled`.
static bool all_read_narrow(Lowering *lowering, const Value *weights, int64_t run, int depth,
                            bool is_settled) {
    FOR_EACH_USE (use, weights) {
        bool renames = use->node->op == OP_RESHAPE && depth < MOST_RESHAPES;
        if (renames ? !all_read_narrow(lowering, node_output(use->node), run, depth + 1, is_settled)
                    : !reads_narrow(lowering, use, run))
            return false;
        lowering->is_done[use->node->id] |= renames && is_settled;
    }
    return true;
}

const NarrowWeights *narrow_weights_of(const Lowering *lowering, const Value *value) {
    if (view_of(lowering, value).tensor.element)
        return NULL;
    const Node *node = value->producer;
    while (node->op == OP_RESHAPE)
        node = node_input(node, 0)->producer;
    NarrowWeights narrow = narrow_weights_behind(node);
    int64_t sizes[MAX_RANK];
    shape_required(lowering->context, value_shape(value), sizes, "a size");
    narrow.stored = tensor_reshaped(lowering->context, &narrow.stored, value_rank(value), sizes);
    return COPY_ARRAY(lowering->arena, NarrowWeights, &narrow, 1);
}

// In the order of `ordered`. Numbers of 4 bits get a byte each unless they come in whole groups.
static Operand stored_weights(Lowering *lowering, Tensor ordered, bool has_whole_groups,
                              int *bits) {
    *bits =
        ordered.element == ELEMENT_INT4 && !has_whole_groups ? 8 : element_bits(ordered.element);
    ordered.element = ordered.element == ELEMENT_INT4 ? ELEMENT_INT8 : ordered.element;
    if (*bits != 4)
        return operand_of(view_dense(lowering, (View){ordered}));
    Tensor dense = tensor_converted(lowering->context, &ordered, ELEMENT_INT8);
    Buffer *packed = buffer_create(lowering->context, (size_t)tensor_count(&dense) / 2);
    const uint8_t *numbers = dense.data;
    uint8_t *bytes = packed->data;
    for (size_t group = 0; group < packed->size;
         group += GROUP_OF_NIBBLES / 2, numbers += GROUP_OF_NIBBLES)
        for (size_t i = 0; i < GROUP_OF_NIBBLES / 2; i++)
            bytes[group + i] =
                (uint8_t)((numbers[i] & 15) | numbers[i + GROUP_OF_NIBBLES / 2] << 4);
    if (dense.buffer != ordered.buffer)
        buffer_discard(dense.buffer);
    return operand_of_buffer(lowering, ELEMENT_INT8, packed);
}

// One for every `length` weights.
static Operand scales_for(Lowering *lowering, const NarrowWeights *narrow, int64_t length) {
    int64_t count = tensor_count(&narrow->stored) / length;
    if (!narrow->scales)
        return (Operand){0};
    float *scales = NEW_ARRAY(lowering->arena, float, count);
    for (int64_t i = 0; i < count; i++)
        scales[i] = narrow->scales[i * length / narrow->run];
    return operand_of_weights(lowering, ELEMENT_FLOAT32, scales, (size_t)count * sizeof *scales);
}

void lower_expansion(Lowering *lowering, const Node *node) {
    NarrowWeights narrow = narrow_weights_behind(node);
    if (all_read_narrow(lowering, node_output(node), narrow.run, 0, false)) {
        all_read_narrow(lowering, node_output(node), narrow.run, 0, true);
        return;
    }
    int bits = 0;
    int64_t count = tensor_count(&narrow.stored),
            length = MINIMUM(narrow.run, count / narrow.stored.sizes[0]);
    Operand numbers =
        stored_weights(lowering, narrow.stored, length % GROUP_OF_NIBBLES == 0, &bits);
    View y = view_like(lowering, node_output(node));
    EMIT(lowering, KERNEL_WIDEN_WEIGHTS, (&(NnWiden){count / length, length, bits}), 8 * count,
         numbers, scales_for(lowering, &narrow, length), operand_of(y));
    view_bind(lowering, node_output(node), y);
}

void emit_by_rows(Lowering *lowering, const Layer *layer) {
    static const Kernel kernels[] = {[4] = KERNEL_CONV_ROWS_INT4,
                                     [8] = KERNEL_CONV_ROWS_INT8,
                                     [16] = KERNEL_CONV_ROWS_FLOAT16,
                                     [32] = KERNEL_CONV_ROWS};
    const NarrowWeights *narrow = layer->narrow;
    NnConvRows conv = {layer_geometry(layer, &layer->whole), layer->epilogue};
    View view = narrow ? (View){narrow->stored} : layer->weights;
    view = view_transposed(view, permutation_moving(view.tensor.rank, 1, view.tensor.rank - 1));
    int bits = 32;
    int64_t depth = nn_depth(&conv.shape);
    Operand weights = narrow ? stored_weights(lowering, view.tensor,
                                              conv.shape.inputs % GROUP_OF_NIBBLES == 0, &bits)
                             : operand_of(view_dense(lowering, view));
    conv.block = narrow && narrow->run < depth ? narrow->run : 0;
    Operand scales =
        narrow ? scales_for(lowering, narrow, conv.block ? conv.block : depth) : (Operand){0};
    Operand bias = operand_of(view_dense(lowering, layer->bias));
    Operand zeros = lowering->node->op == OP_CONV ? operand_of_zeros(lowering, conv.shape.inputs)
                                                  : (Operand){0};
    Step *step = EMIT(lowering, kernels[bits], &conv, 2 * convolution_work(&layer->whole),
                      operand_of(layer->x), weights, scales, bias, zeros, layer->constants,
                      operand_of(layer->other), operand_of(layer->y));
    step->overwritable = conv.epilogue.adds_other ? 1U << 6 : 0;
    step->height = layer->height;
}
