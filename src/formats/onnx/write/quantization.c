// QuantizeLinear and DequantizeLinear. Quantized nodes have been put between the two.
#include "formats/onnx/write/writer.h"

enum { OPSET_OF_BLOCKS = 21, NEWEST_QUANTIZED_IN_RUNTIME = 27 };

static Edge *write_conversion(Writer *writer, const char *operation, Edge *x, const Type *stored,
                              Element storage) {
    Context *context = writer->context;
    const Quantization *quantization = stored->quantization;
    if (onnx_opset(writer->target) > NEWEST_QUANTIZED_IN_RUNTIME)
        notice(context, "ONNX Runtime 1.32 runs quantized models only up to --opset %d",
               NEWEST_QUANTIZED_IN_RUNTIME);
    int axis = quantization->axis, block_size = quantization->block_size;
    int64_t sizes[MAX_RANK] = {(int64_t)quantization->count};
    int rank = axis >= 0;
    if (block_size) {
        rank = stored->shape.rank;
        shape_required(context, &stored->shape, sizes, "a tensor that is quantized in blocks");
        sizes[axis] = (sizes[axis] + block_size - 1) / block_size;
    }
    Tensor scales = tensor_borrow(
        context, ELEMENT_FLOAT32, rank, sizes,
        (Bytes){(const uint8_t *)quantization->scales, quantization->count * sizeof(float)});
    Tensor zero_points = tensor_borrow(
        context, ELEMENT_INT32, rank, sizes,
        (Bytes){(const uint8_t *)quantization->zero_points, quantization->count * sizeof(int32_t)});
    zero_points = tensor_converted(context, &zero_points, storage);
    // ONNX Runtime's precise mode for x86 rewrites the zero points of int8 weights, and fails on
    // those that two layers share.
    bool is_rewritten = x->constant && storage == ELEMENT_INT8;
    Edge *y = EMIT(writer, operation, x, onnx_constant(writer, &scales),
                   (is_rewritten ? onnx_unshared_constant : onnx_constant)(writer, &zero_points));
    if (axis >= 0)
        onnx_set_integer(writer, y, "axis", axis);
    return block_size ? onnx_set_integer(writer, y, "block_size", block_size) : y;
}

// Constants of 4 bits take a whole byte in an opset that has no smaller element.
static Element written_storage(const Value *stored, int opset) {
    Element element = stored->type.element;
    if (!stored->constant || element_bits(element) != 4 || opset >= OPSET_OF_BLOCKS)
        return element;
    return element == ELEMENT_INT4 ? ELEMENT_INT8 : ELEMENT_UINT8;
}

static void *write_dequantize(Writer *writer, const Node *node) {
    const Value *stored = node_input(node, 0);
    Element storage = written_storage(stored, onnx_opset(writer->target));
    Edge *x = storage == stored->type.element ? onnx_operand(writer, node, 0)
                                              : onnx_operand_as(writer, node, 0, storage);
    return write_conversion(writer, "DequantizeLinear", x, &stored->type, storage);
}

static void *write_quantize(Writer *writer, const Node *node) {
    const Type *stored = &node_output(node)->type;
    Edge *x = node_input(node, 0)->type.quantization ? write_dequantize(writer, node)
                                                     : onnx_operand(writer, node, 0);
    return write_conversion(writer, "QuantizeLinear", x, stored, stored->element);
}

static bool can_convert(const Value *value, bool is_read, int opset) {
    const Quantization *quantization = value->type.quantization;
    if (!quantization)
        return true;
    if (opset < 10 || (opset < 13 && quantization->axis >= 0))
        return false;
    Element storage = written_storage(value, opset);
    if (storage == ELEMENT_INT32)
        return is_read && quantization_is_symmetric(quantization) && !quantization->block_size;
    if (opset >= OPSET_OF_BLOCKS)
        return element_bits(storage) <= 16;
    return element_bits(storage) == 8 && !quantization->block_size;
}

static Verdict check_conversion(const Target *target, const Node *node) {
    int opset = onnx_opset(target);
    if (can_convert(node_input(node, 0), true, opset) &&
        can_convert(node_output(node), false, opset))
        return SUPPORTED;
    return REFUSED(GAP_OPERATOR, opset < OPSET_OF_BLOCKS
                                     ? NULL
                                     : "ONNX has no such quantization; try --dequantize");
}

const ExportRow onnx_quantization_exports[] = {
    {OP_QUANTIZE, "QuantizeLinear", 0, write_quantize, check_conversion},
    {OP_DEQUANTIZE, "DequantizeLinear", 0, write_dequantize, check_conversion},
    {0},
};
