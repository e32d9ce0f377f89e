// Turning a graph's nodes into steps and edges.
#include "export/names.h"
#include "formats/onnx/write/writer.h"

Edge *onnx_emit(OnnxWriter *writer, const char *operation, Edge *const *inputs, size_t count) {
    while (count && !inputs[count - 1])
        count--;
    Step *step = NEW(writer->arena, Step);
    step->proto.op_type = operation;
    step->scope = writer->scope;
    step->node = writer->node;
    step->inputs = (Edges){COPY_ARRAY(writer->arena, Edge *, inputs, count), count, count};
    PUSH(writer->arena, writer->scope->steps, step);
    return onnx_add_result(writer, &(Edge){.step = step});
}

Edge *onnx_add_result(OnnxWriter *writer, Edge *first) {
    Edge *edge = NEW(writer->arena, Edge);
    edge->step = first->step;
    PUSH(writer->arena, edge->step->outputs, edge);
    return edge;
}

static const WriterRow *row_of(const OnnxWriter *writer, const Node *node) {
    const WriterRow *row = ((const OnnxSettings *)writer->target->settings)->rows[node->op];
    REQUIRE(writer->context, row, "ONNX has no %s", operators[node->op].name);
    return row;
}

const char *onnx_operator_name(const OnnxWriter *writer, const Node *node) {
    return row_of(writer, node)->name;
}

Edge *onnx_emit_plainly(OnnxWriter *writer, const Node *node) {
    Edge **inputs = NEW_ARRAY(writer->arena, Edge *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = onnx_operand(writer, node, i);
    return onnx_emit(writer, onnx_operator_name(writer, node), inputs, (size_t)node->input_count);
}

Edge *onnx_emit_cast(OnnxWriter *writer, Edge *x, Element from, Element to) {
    if (from == to)
        return x;
    return onnx_set_integer(writer, EMIT(writer, "Cast", x), "to", onnx_data_type(to));
}

Edge *onnx_emit_transpose(OnnxWriter *writer, Edge *x, Permutation permutation) {
    if (x->step && x->step->permutation.rank) {
        permutation = permutation_then(x->step->permutation, permutation);
        x = x->step->inputs.items[0];
    }
    if (permutation_is_identity(permutation))
        return x;
    int axes[MAX_RANK] = {0};
    for (int i = 0; i < permutation.rank; i++)
        axes[i] = permutation.axes[i];
    Edge *y = EMIT(writer, "Transpose", x);
    y->step->permutation = permutation;
    return onnx_set_integers(writer, y, "perm", axes, permutation.rank);
}

Edge *onnx_emit_with_axes(OnnxWriter *writer, const char *operation, Edge *x, Axes axes) {
    return EMIT(writer, operation, x, onnx_axes(writer, axes));
}

OnnxAttribute *onnx_add_attribute(OnnxWriter *writer, Edge *result, const char *name,
                                  OnnxAttributeType type) {
    OnnxNode *proto = &result->step->proto;
    PUSH(writer->arena, proto->attribute, (OnnxAttribute){.name = name, .type = type});
    return &proto->attribute.items[proto->attribute.count - 1];
}

Edge *onnx_set_integer(OnnxWriter *writer, Edge *result, const char *name, int64_t integer) {
    OnnxAttribute *attribute = onnx_add_attribute(writer, result, name, ONNX_ATTRIBUTE_INT);
    PROTO_SET(attribute, i, integer);
    return result;
}

Edge *onnx_set_real(OnnxWriter *writer, Edge *result, const char *name, double real) {
    OnnxAttribute *attribute = onnx_add_attribute(writer, result, name, ONNX_ATTRIBUTE_FLOAT);
    PROTO_SET(attribute, f, (float)real);
    return result;
}

Edge *onnx_set_text(OnnxWriter *writer, Edge *result, const char *name, const char *text) {
    OnnxAttribute *attribute = onnx_add_attribute(writer, result, name, ONNX_ATTRIBUTE_STRING);
    PROTO_SET(attribute, s, (ProtoBytes){bytes_of_string(text)});
    return result;
}

Edge *onnx_set_integers(OnnxWriter *writer, Edge *result, const char *name, const int *integers,
                        int count) {
    OnnxAttribute *attribute = onnx_add_attribute(writer, result, name, ONNX_ATTRIBUTE_INTS);
    for (int i = 0; i < count; i++)
        PUSH(writer->arena, attribute->ints, integers[i]);
    return result;
}

Edge *onnx_unshared_constant(OnnxWriter *writer, const Tensor *tensor) {
    buffer_retain(tensor->buffer);
    Edge *edge = NEW(writer->arena, Edge);
    edge->constant = COPY_ARRAY(writer->arena, Tensor, tensor, 1);
    PUSH(writer->arena, writer->initializers, edge);
    return edge;
}

Edge *onnx_constant(OnnxWriter *writer, const Tensor *tensor) {
    uint64_t hash = tensor_hash(tensor);
    Edge **first = (Edge **)map_slot(&writer->constants, KEY_OF(hash));
    for (Edge *edge = *first; edge; edge = edge->next_alike)
        if (tensor_equal(edge->constant, tensor))
            return edge;
    Edge *edge = onnx_unshared_constant(writer, tensor);
    edge->next_alike = *first;
    return *first = edge;
}

Edge *onnx_scalar(OnnxWriter *writer, Element element, double real) {
    return onnx_constant(writer, build_scalar(writer->builder, element, real)->constant);
}

Edge *onnx_integers(OnnxWriter *writer, const int64_t *integers, int count) {
    Bytes bytes = {(const uint8_t *)COPY_ARRAY(writer->arena, int64_t, integers, count),
                   (size_t)count * sizeof *integers};
    Tensor tensor = tensor_borrow(writer->context, ELEMENT_INT64, 1, (int64_t[]){count}, bytes);
    return onnx_constant(writer, &tensor);
}

Edge *onnx_axes(OnnxWriter *writer, Axes axes) {
    int64_t list[MAX_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axes_have(axes, axis))
            list[count++] = axis;
    return onnx_integers(writer, list, count);
}

void onnx_define(OnnxWriter *writer, Value *value, Edge *edge) {
    *map_slot(&writer->edges, KEY_OF(value)) = edge;
    PUSH(writer->arena, writer->defined, value);
    if (!edge->name)
        edge->name = value->name;
    if (!edge->type)
        edge->type = &value->type;
    onnx_note_shape(writer, edge, value_shape(value));
}

static void write_node(OnnxWriter *writer, const Node *node) {
    const WriterRow *row = row_of(writer, node);
    Edge *result = row->write ? row->write(writer, node) : onnx_emit_plainly(writer, node);
    if (result)
        onnx_define(writer, node_output(node), result);
}

Edge *onnx_edge(OnnxWriter *writer, Value *value) {
    if (!value)
        return NULL;
    Edge *edge = map_find(&writer->edges, KEY_OF(value));
    if (edge)
        return edge;
    if (value->constant)
        onnx_define(writer, value, onnx_constant(writer, value->constant));
    else
        write_node(writer, value->producer);
    return map_find(&writer->edges, KEY_OF(value));
}

Edge *onnx_operand(OnnxWriter *writer, const Node *node, int index) {
    return onnx_edge(writer, node_input(node, index));
}

Edge *onnx_operand_as(OnnxWriter *writer, const Node *node, int index, Element element) {
    Value *operand = node_input(node, index);
    if (!operand || !operand->constant)
        return operand ? onnx_emit_cast(writer, onnx_edge(writer, operand), operand->type.element,
                                        element)
                       : NULL;
    Tensor converted = tensor_converted(writer->context, operand->constant, element);
    return onnx_constant(writer, &converted);
}

Value *onnx_move_weights(OnnxWriter *writer, Value *weights, Operator op,
                         const Attributes *attributes, Value *indices) {
    const Node *widening = weights->producer;
    bool is_widened = widening && (widening->op == OP_CAST || widening->op == OP_DEQUANTIZE) &&
                      node_input(widening, 0)->constant;
    const Quantization *quantization =
        is_widened ? node_input(widening, 0)->type.quantization : NULL;
    if (quantization && quantization->axis >= 0 && op != OP_TRANSPOSE)
        is_widened = false;
    Value *operands[] = {is_widened ? node_input(widening, 0) : weights, indices};
    NodeSpec spec = {op, operands, indices ? 2 : 1, attributes};
    Value *moved = build_node(writer->builder, &spec);
    return is_widened ? build_like(writer->builder, widening, NULL, moved) : moved;
}

Scope *onnx_open_scope(OnnxWriter *writer, const char *name, Edge *condition) {
    Scope *scope = NEW(writer->arena, Scope);
    *scope = (Scope){.outer = writer->scope, .name = name, .condition = condition};
    scope->size_sources.arena = scope->size_vectors.arena = writer->arena;
    writer->scope = scope;
    return scope;
}

Edge *onnx_add_input(OnnxWriter *writer, const char *name, const Type *type) {
    Edge *edge = NEW(writer->arena, Edge);
    *edge = (Edge){.type = type, .name = name, .is_interface = true};
    PUSH(writer->arena, writer->scope->inputs, edge);
    return edge;
}

void onnx_write_nodes(OnnxWriter *writer, const Graph *graph) {
    const Node *outer_node = writer->node;
    Builder *outer_builder = writer->builder;
    FOR_EACH_NODE (node, graph) {
        if (node->output_count && map_find(&writer->edges, KEY_OF(node->outputs[0])))
            continue;
        Builder builder = builder_before(node);
        writer->builder = &builder;
        writer->node = node;
        node_locate(writer->context, node);
        write_node(writer, node);
    }
    writer->node = outer_node;
    writer->builder = outer_builder;
}

void onnx_close_scope(OnnxWriter *writer, const Graph *graph) {
    Scope *scope = writer->scope;
    for (int i = 0; i < graph_output_count(graph); i++) {
        Value *output = graph_output(graph, i);
        Edge *edge = onnx_edge(writer, output);
        if (!scope->outer && output_is_namesake_input(output))
            edge = onnx_edge(writer, node_input(output->producer, 0));
        else if (!edge->step || edge->step->scope != scope || edge->is_interface)
            edge = EMIT(writer, "Identity", edge);
        edge->is_interface = true;
        if (!scope->outer || !edge->type)
            edge->type = &output->type;
        if (!scope->outer)
            edge->name = graph->output_names.items[i];
        PUSH(writer->arena, scope->outputs, edge);
    }
    writer->scope = scope->outer;
}
