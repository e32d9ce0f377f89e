// Products of matrices.
#include "formats/tflite/write/writer.h"
#include "ops/window.h"

#include <float.h>

bool tflite_has_empty_operand(const Node *node) {
    for (int i = 0; i < 2; i++)
        for (int axis = 0; axis < value_rank(node_input(node, i)); axis++)
            if (dim_is(value_dim(node_input(node, i), axis), 0))
                return true;
    return false;
}

static Verdict check_product(const Target *target, const Node *node) {
    // onert has neither 4 bits nor several scales for weights under a float operand.
    const Quantization *weights = node_input(node, 1)->type.quantization;
    if (tflite_target_is_circle(target) && weights && !node_input(node, 0)->type.quantization &&
        (weights->count > 1 || element_bits(weights->storage) == 4))
        return REFUSED(GAP_QUANTIZATION);
    // onert ignores keep_num_dims.
    if (node->op == OP_DENSE && tflite_target_is_circle(target) &&
        value_rank(node_output(node)) != 2)
        return REFUSED(GAP_RANK, .rank = 2);
    return tflite_has_empty_operand(node) ? REFUSED(GAP_OTHER) : SUPPORTED;
}

// FULLY_CONNECTED flattens its operand by itself, though not in the GPU delegate.
static const Value *before_flattening(const Value *x) {
    const Node *reshape = value_made_by(x, OP_RESHAPE);
    bool is_flattened = reshape && value_rank(x) == 2 && node_is_static(reshape) &&
                        value_rank(node_input(reshape, 0)) >= 2 &&
                        value_rank(node_input(reshape, 0)) <= 4;
    return is_flattened ? node_input(reshape, 0) : x;
}

static void *write_dense(Writer *writer, const Node *node) {
    const Value *x = node_input(node, 0);
    bool is_hybrid = !x->type.quantization && node_input(node, 1)->type.quantization;
    BuiltinOptions options = {.keep_num_dims = (int8_t)(value_rank(x) != 2),
                              .asymmetric_quantize_inputs =
                                  (int8_t)(is_hybrid && node->attributes->asymmetric_input)};
    TfliteTensor *flat = tflite_tensor(writer, writer->target->hardware ? x : before_flattening(x));
    TfliteTensor *bias = tflite_given_bias(writer, node, &options);
    TfliteTensor *result = tflite_fused_result(writer, node, &options);
    return tflite_emit(writer, tflite_builtin_for(writer, node), &options,
                       TENSORS(flat, tflite_operand(writer, node, 1), bias), result);
}

static void *write_matmul(Writer *writer, const Node *node) {
    BuiltinOptions options = {.adj_x = (int8_t)node->attributes->transpose_a,
                              .adj_y = (int8_t)node->attributes->transpose_b};
    return tflite_emit(writer, tflite_builtin_for(writer, node), &options,
                       tflite_operands(writer, node), tflite_result(writer, node));
}

const ExportRow tflite_matrix_exports[] = {
    {OP_DENSE, BUILTIN(FULLY_CONNECTED), FLOATS, write_dense, check_product, .quantized = NARROW,
     .most_rank = XNNPACK_MOST_RANK},
    {OP_MATMUL, BUILTIN(BATCH_MATMUL), FLOATS, write_matmul, check_product,
     .quantized = INT8S | INT16S, .most_rank = 5},
    {0},
};
