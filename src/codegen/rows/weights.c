// Weights that stay narrow in the program, and become floats just before each use.
#include "codegen/lowering.h"

// Adjacent weights share a scale, and there is no zero point.
static bool is_in_runs(const Tensor *tensor, const Quantization *quantization) {
    for (size_t i = 0; i < quantization->count; i++)
        if (quantization->zero_points[i])
            return false;
    int64_t outer = 1;
    for (int axis = 0; axis < quantization->axis; axis++)
        outer *= tensor->sizes[axis];
    if (!quantization->block_size)
        return outer == 1;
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

void lower_expansion(Lowering *lowering, const Node *node) {
    const Value *stored = node_input(node, 0);
    const Tensor *tensor = stored->constant;
    const Quantization *quantization = stored->type.quantization;
    int64_t runs = quantization ? (int64_t)quantization->count : tensor->sizes[0];
    NnExpand expansion = {runs, tensor_count(tensor) / runs, element_bits(tensor->element)};
    Operand numbers = tensor->element == ELEMENT_INT4
                          ? operand_of_buffer(lowering, ELEMENT_INT8,
                                              tensor_to_nibbles(lowering->context, tensor).buffer)
                          : operand_of(view_dense(lowering, view_of(lowering, stored)));
    Operand scales = {0};
    if (quantization)
        scales = operand_of_weights(lowering, ELEMENT_FLOAT32, quantization->scales,
                                    quantization->count * sizeof(float));
    View y = view_like(lowering, node_output(node));
    EMIT(lowering, KERNEL_EXPAND, &expansion, 8 * tensor_count(tensor), numbers, scales,
         operand_of(y));
    view_bind(lowering, node_output(node), y);
}
