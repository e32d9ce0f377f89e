// Writes casts, quantization, and the weights that Core ML widens while it loads them.
#include "formats/coreml/write/writer.h"

bool coreml_is_weight(const Value *value) {
    return value->constant || stored_weights_of(value);
}

static bool rounds_activation(const Node *node) {
    return node->op == OP_QUANTIZE || (node->op == OP_DEQUANTIZE && !node_input(node, 0)->constant);
}

static bool widens_blocks(const Node *node) {
    const Value *x = node->op == OP_DEQUANTIZE ? node_input(node, 0) : NULL;
    return x && x->type.quantization->block_size;
}

bool coreml_needs_ios18(Graph *graph) {
    return graph_has_node(graph, widens_blocks);
}

bool coreml_needs_ios17(Graph *graph) {
    return graph_has_node(graph, rounds_activation);
}

static bool is_narrowing(const Node *cast, int most_bits) {
    Element element = cast->attributes->element;
    return element != ELEMENT_BOOL && element_bits(element) <= most_bits &&
           !cast->attributes->incidental &&
           !element_holds(element, node_input(cast, 0)->type.element);
}

static Verdict check_cast(const Target *target, const Node *node) {
    Element element = node->attributes->element;
    if (element == ELEMENT_UINT32 || element == ELEMENT_UINT64)
        return REFUSED(GAP_OTHER, "not to this element type");
    const Value *x = node_input(node, 0);
    bool is_half = x->type.element == ELEMENT_FLOAT16 && element_is_float(element) &&
                   value_rank(x) > 1 && value_rank(x) <= COREML_MAX_RANK;
    return supported_if(!x->constant || is_half, GAP_OTHER);
}

// x - count * ((x - lowest) // count)
static Operand *wrapped(Writer *writer, Operand *x, Element element) {
    Operand *count = coreml_integer(writer, 1 << element_bits(element));
    Operand *turns = EMIT(writer, "sub", x->type, {"x", x},
                          {"y", coreml_integer(writer, (int)element_lowest(element))});
    turns = EMIT(writer, "floor_div", x->type, {"x", turns}, {"y", count});
    return EMIT(writer, "sub", x->type, {"x", x},
                {"y", EMIT(writer, "mul", x->type, {"x", turns}, {"y", count})});
}

// Veltkamp's split leaves the 8 leading bits of a float32, rounded to the nearest. Numbers so large
// that it would overflow, such as a mask's, stay as they are.
static Operand *rounded_to_bfloat16(Writer *writer, Operand *x) {
    Type type = x->type, truths = {ELEMENT_BOOL, type.shape};
    Operand *factor = coreml_scalar(writer, ELEMENT_FLOAT32, 0x1p16 + 1);
    Operand *grown = EMIT(writer, "mul", type, {"x", x}, {"y", factor});
    Operand *excess = EMIT(writer, "sub", type, {"x", grown}, {"y", x});
    Operand *head = EMIT(writer, "sub", type, {"x", grown}, {"y", excess});
    Operand *fits = EMIT(writer, "less", truths, {"x", EMIT(writer, "abs", type, {"x", x})},
                         {"y", coreml_scalar(writer, ELEMENT_FLOAT32, 0x1p111)});
    return EMIT(writer, "select", type, {"cond", fits}, {"a", head}, {"b", x});
}

static Operand *write_half_weights(Writer *writer, const Node *node) {
    MilAttribute attributes[] = {
        {.key = "source_val", .value = coreml_stored_value(writer, node_input(node, 0)->constant)},
        {.key = "output_dtype", .value = coreml_string_value(writer->arena, "fp32")}};
    return coreml_emit_constant(writer, "constexpr_cast", coreml_result_type(node), attributes,
                                COUNT_OF(attributes));
}

// The carrier is wider than some elements, so a cast to those loses what it must explicitly.
static void *write_cast(Writer *writer, const Node *node) {
    if (node_input(node, 0)->constant)
        return write_half_weights(writer, node);
    Element element = node->attributes->element;
    Operand *x = coreml_input(writer, node, 0);
    bool was_integer = x->type.element == ELEMENT_INT32;
    x = coreml_cast(writer, x, coreml_carrier(element));
    if (element == ELEMENT_BFLOAT16 && is_narrowing(node, 16))
        return rounded_to_bfloat16(writer, x);
    bool wraps = was_integer && element_is_integer(element) && is_narrowing(node, 16);
    return wraps ? wrapped(writer, x, element) : x;
}

static void *write_nothing(Writer *writer, const Node *node) {
    return coreml_input(writer, node, 0);
}

static Element byte_for(Element storage) {
    return element_kind(storage) == KIND_SIGNED ? ELEMENT_INT8 : ELEMENT_UINT8;
}

// Vectors are too small to be worth storing compactly, and layers want some of them as they are.
static bool fits_quantization(const Value *value) {
    const Quantization *quantization = value->type.quantization;
    if (!quantization)
        return true;
    int bits = element_bits(quantization->storage);
    if (quantization->block_size)
        return value->constant && bits <= 8 && value_rank(value) > 1 &&
               value_size(value, quantization->axis) % quantization->block_size == 0;
    return (value->constant ? bits <= 8 && value_rank(value) > 1
                            : bits == 8 && value_rank(value) > 0);
}

static Verdict check_quantization(const Target *target, const Node *node) {
    bool requantizes = node->op == OP_QUANTIZE && node_input(node, 0)->type.quantization;
    return supported_if(!requantizes && fits_quantization(node_input(node, 0)) &&
                            fits_quantization(node_output(node)),
                        GAP_OPERATOR);
}

// The scales or the zero points: a scalar, or a vector along the axis.
static Tensor parameters(const Quantization *quantization, Element element, const void *numbers) {
    return (Tensor){element, quantization->axis >= 0, {(int64_t)quantization->count}, {1}, numbers};
}

static MilValue *zero_points(Writer *writer, const Quantization *quantization) {
    Tensor wide = parameters(quantization, ELEMENT_INT32, quantization->zero_points);
    Tensor bytes = tensor_converted(writer->context, &wide, byte_for(quantization->storage));
    return coreml_stored_value(writer, &bytes);
}

static void bind_value(Writer *writer, const char *name, const Tensor *tensor) {
    MilArgument *argument = NEW(writer->arena, MilArgument);
    PUSH(writer->arena, argument->bindings,
         (MilBinding){.value = coreml_stored_value(writer, tensor)});
    MilOperation *operation = coreml_last_operation(writer);
    PUSH(writer->arena, operation->inputs, (MilInput){.key = name, .value = argument});
}

// From iOS 18 on, such an operation has its constants as arguments, and may have 4-bit ones.
static Operand *write_blocks(Writer *writer, const Node *node) {
    const Value *stored = node_input(node, 0);
    const Quantization *quantization = stored->type.quantization;
    Tensor blocks = *stored->constant;
    blocks.sizes[quantization->axis] /= quantization->block_size;
    size_t size = quantization->count * sizeof(float);
    Operand *y = coreml_emit_constant(writer, "constexpr_blockwise_shift_scale",
                                      coreml_result_type(node), NULL, 0);
    Tensor scales = tensor_borrow(writer->context, ELEMENT_FLOAT32, blocks.rank, blocks.sizes,
                                  (Bytes){(const uint8_t *)quantization->scales, size});
    bind_value(writer, "data", stored->constant);
    bind_value(writer, "scale", &scales);
    if (!quantization_is_symmetric(quantization)) {
        Tensor offsets = tensor_borrow(writer->context, ELEMENT_INT32, blocks.rank, blocks.sizes,
                                       (Bytes){(const uint8_t *)quantization->zero_points, size});
        offsets = tensor_converted(writer->context, &offsets, quantization->storage);
        bind_value(writer, "offset", &offsets);
    }
    return y;
}

static Operand *write_quantized_weights(Writer *writer, const Node *node) {
    const Quantization *quantization = node_input(node, 0)->type.quantization;
    Tensor data = *node_input(node, 0)->constant;
    data.element = byte_for(data.element);
    Tensor scales = parameters(quantization, ELEMENT_FLOAT32, quantization->scales);
    int axis = MAXIMUM(quantization->axis, 0);
    MilAttribute attributes[] = {
        {.key = "quantized_data"}, {.key = "zero_point"}, {.key = "scale"}, {.key = "axis"}};
    attributes[0].value = coreml_stored_value(writer, &data);
    attributes[1].value = zero_points(writer, quantization);
    attributes[2].value = coreml_stored_value(writer, &scales);
    attributes[3].value = coreml_stored_value(writer, &(Tensor){ELEMENT_INT32, .data = &axis});
    return coreml_emit_constant(writer, "constexpr_affine_dequantize", coreml_result_type(node),
                                attributes, COUNT_OF(attributes));
}

static void *write_quantization(Writer *writer, const Node *node) {
    const Value *x = node_input(node, 0), *y = node_output(node);
    bool quantizes = node->op == OP_QUANTIZE;
    if (!quantizes && x->constant)
        return (widens_blocks(node) ? write_blocks : write_quantized_weights)(writer, node);
    const Quantization *quantization = (quantizes ? y : x)->type.quantization;
    Element storage = quantization->storage;
    Tensor scales = parameters(quantization, ELEMENT_FLOAT32, quantization->scales);
    Type zero_type = {storage, type_of_tensor(&scales).shape};
    MilAttribute zero = {.key = "val", .value = zero_points(writer, quantization)};
    return EMIT(writer, export_name(writer, node), ((Type){y->type.element, y->type.shape}),
                {"input", quantizes ? coreml_operand(writer, x)
                                    : coreml_cast(writer, export_handle(writer, x), storage)},
                {"scale", coreml_tensor(writer, &scales)},
                {"zero_point", coreml_emit_constant(writer, "const", zero_type, &zero, 1)},
                {"axis", scales.rank ? coreml_integer(writer, quantization->axis) : NULL},
                {"output_dtype", quantizes ? coreml_string(writer, element_name(storage)) : NULL});
}

const ExportRow coreml_quantization_exports[] = {
    {OP_CAST, "cast", 0, write_cast, check_cast},
    {OP_QUANTIZE, "quantize", 0, write_quantization, check_quantization},
    {OP_DEQUANTIZE, "dequantize", 0, write_quantization, check_quantization},
    {OP_REINTERPRET, NULL, 0, write_nothing},
    {OP_IDENTITY, NULL, 0, write_nothing},
    {0},
};
