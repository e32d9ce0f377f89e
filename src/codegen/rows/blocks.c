// RoundBlocks, and the dense layers that compute from its bytes (kernels/blocks.h).
#include "base/threads.h"
#include "codegen/fusion.h"
#include "codegen/rows/rows.h"

static uint32_t bits_of(float real) {
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

// How many adjacent weights share a scale.
static int64_t run_of(const Value *weights) {
    return tensor_count(weights->constant) / (int64_t)weights->type.quantization->count;
}

bool program_runs_blocks(const Node *node) {
    if (node->op != OP_DENSE || !value_made_by(node_input(node, 0), OP_ROUND_BLOCKS))
        return false;
    const Value *weights = node_input(node, 1), *bias = node_input(node, 2);
    const Quantization *quantization = weights->type.quantization;
    if (!quantization || !weights->constant || !tensor_count(weights->constant) ||
        (bias && bias->type.element != ELEMENT_FLOAT32) || node_output(node)->type.quantization)
        return false;
    int block_size = quantization->block_size;
    bool fits = (quantization->storage == ELEMENT_INT4 || quantization->storage == ELEMENT_INT8) &&
                quantization->axis == (block_size != 0) && block_size % NN_BLOCK == 0 &&
                value_size(weights, 1) % MAXIMUM(block_size, 1) == 0 &&
                quantization_is_symmetric(quantization);
    for (size_t i = 0; fits && i < quantization->count; i++)
        fits = !(bits_of(quantization->scales[i]) & UINT16_MAX);
    return fits;
}

// Returns the blocks; or, if there is a `y`, fills that with floats.
static View emit_rounding(Lowering *lowering, View x, View y) {
    x = view_as_matrix(lowering, x);
    NnRoundBlocks rounding = {x.tensor.sizes[0], x.tensor.sizes[1] / NN_BLOCK, x.tensor.strides[0]};
    int64_t sizes[] = {nn_blocks(rounding.rows, NN_BLOCK_ROWS) * NN_BLOCK_ROWS, rounding.blocks,
                       sizeof(NnRoundedBlock)};
    View blocks = y.block ? (View){0} : view_create(lowering, ELEMENT_INT8, 3, sizes);
    EMIT(lowering, KERNEL_ROUND_BLOCKS, &rounding, 8 * tensor_count(&x.tensor), operand_of(x),
         operand_of(blocks), operand_of(y));
    return blocks;
}

void lower_round_blocks(Lowering *lowering, const Node *node) {
    const Value *result = node_output(node);
    bool needs_floats = false;
    FOR_EACH_USE (use, result)
        needs_floats |= use != use->node->inputs || !program_runs_blocks(use->node);
    View y = needs_floats ? view_like(lowering, result) : (View){0};
    View blocks = emit_rounding(lowering, view_of_input(lowering, 0), y);
    if (needs_floats)
        view_bind(lowering, result, y);
    else // it isn't the value as others would see it, so it makes no checkpoint
        lowering->views[result->id] = blocks;
}

typedef struct {
    const Value *weights;
    int64_t panel_bytes;
    uint8_t *packed;
} Packing;

static void pack_row(const Packing *packing, int64_t row) {
    const Value *weights = packing->weights;
    int64_t length = weights->constant->sizes[1], run = run_of(weights),
            lane = row % NN_BLOCK_OUTPUTS;
    int bits = element_bits(weights->type.element);
    uint8_t *to = packing->packed + row / NN_BLOCK_OUTPUTS * packing->panel_bytes;
    for (int64_t at = row * length; at < (row + 1) * length;) {
        int8_t levels[NN_BLOCK];
        tensor_read(weights->constant, at, NN_BLOCK, levels);
        for (int i = 0; i < NN_BLOCK; i += 32 / bits, to += (ptrdiff_t)4 * NN_BLOCK_OUTPUTS)
            for (int j = 0; j < 4; j++)
                to[4 * lane + j] =
                    (uint8_t)(bits == 8 ? levels[i + j]
                                        : (levels[i + j] + 8) | (levels[i + j + 4] + 8) << 4);
        at += NN_BLOCK;
        if (at % run)
            continue;
        uint16_t scale =
            (uint16_t)(bits_of(weights->type.quantization->scales[at / run - 1]) >> 16);
        memcpy(to + lane % 16 * 4 + lane / 16 * 2, &scale, sizeof scale);
        to += NN_BLOCK_OUTPUTS * sizeof scale;
    }
}

static void pack_rows(void *argument, size_t begin, size_t end, int worker) {
    for (size_t row = begin; row < end; row++)
        pack_row(argument, (int64_t)row);
}

static Operand packed_blocks(Lowering *lowering, const Value *weights) {
    int64_t rows = value_size(weights, 0), length = value_size(weights, 1);
    int64_t row_bytes =
        length * element_bits(weights->type.element) / 8 + length / run_of(weights) * 2;
    Packing packing = {weights, row_bytes * NN_BLOCK_OUTPUTS};
    Buffer *packed = buffer_create(
        lowering->context, (size_t)(nn_blocks(rows, NN_BLOCK_OUTPUTS) * packing.panel_bytes));
    packing.packed = memset(packed->data, 0, packed->size);
    parallel_for(lowering->context, (size_t)rows, pack_rows, &packing);
    return operand_of_buffer(lowering, ELEMENT_INT8, packed);
}

void lower_dense_blocks(Lowering *lowering, const Node *node) {
    const Value *weights = node_input(node, 1);
    View x = view_of_input(lowering, 0);
    if (x.tensor.element == ELEMENT_FLOAT32) // rounding again changes nothing
        x = emit_rounding(lowering, x, (View){0});
    Operand bias = operand_of(view_dense(lowering, view_of_input(lowering, 2)));
    Fusion fusion =
        fusion_after(lowering, node_output(node), FUSES_SUM | FUSES_STEPS | FUSES_OPERANDS);
    Operand constants = fusion_take(lowering, &fusion);
    Operand other = operand_of(view_dense(lowering, view_of(lowering, fusion.other)));
    View y = view_like(lowering, fusion.result);
    int64_t outputs = value_size(weights, 0), rows = tensor_count(&y.tensor) / outputs;
    NnDenseBlocks layer = {rows,
                           value_size(weights, 1) / NN_BLOCK,
                           run_of(weights) / NN_BLOCK,
                           outputs,
                           outputs,
                           fusion.epilogue};
    Kernel kernel =
        weights->type.element == ELEMENT_INT4 ? KERNEL_DENSE_BLOCKS_INT4 : KERNEL_DENSE_BLOCKS_INT8;
    EMIT(lowering, kernel, &layer, rows * tensor_count(weights->constant), operand_of(x),
         packed_blocks(lowering, weights), bias, constants, other, operand_of(y))
        ->overwritable = fusion.epilogue.adds_other ? 1U << 4 : 0;
    view_bind(lowering, fusion.result, y);
}
