// Turning a graph's nodes into steps and edges.
#include "export/operands.h"
#include "formats/onnx/write/writer.h"
#include "passes/legalize/names.h"

Edge *onnx_emit(Writer *writer, const char *operation, Edge *const *inputs, size_t count) {
    while (count && !inputs[count - 1])
        count--;
    Step *step = NEW(writer->arena, Step);
    step->proto.op_type = operation;
    step->scope = onnx_file(writer)->scope;
    step->node = writer->node;
    step->inputs = (Edges){COPY_ARRAY(writer->arena, Edge *, inputs, count), count, count};
    PUSH(writer->arena, onnx_file(writer)->scope->steps, step);
    return onnx_add_result(writer, &(Edge){.step = step});
}

Edge *onnx_add_result(Writer *writer, Edge *first) {
    Edge *edge = NEW(writer->arena, Edge);
    edge->step = first->step;
    PUSH(writer->arena, edge->step->outputs, edge);
    return edge;
}

void *onnx_emit_plainly(Writer *writer, const Node *node) {
    Edge **inputs = NEW_ARRAY(writer->arena, Edge *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = onnx_operand(writer, node, i);
    return onnx_emit(writer, export_name(writer, node), inputs, (size_t)node->input_count);
}

Edge *onnx_emit_cast(Writer *writer, Edge *x, Element from, Element to) {
    if (from == to)
        return x;
    return onnx_set_integer(writer, EMIT(writer, "Cast", x), "to", onnx_data_type(to));
}

Edge *onnx_emit_transpose(Writer *writer, Edge *x, Permutation permutation) {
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

Edge *onnx_emit_with_sizes(Writer *writer, const char *operation, Edge *x, const char *name,
                           DimList sizes, int since) {
    if (onnx_opset(writer->target) >= since)
        return EMIT(writer, operation, x, export_sizes(writer, sizes.items, sizes.count));
    return onnx_set_sizes(writer, EMIT(writer, operation, x), name, sizes);
}

Edge *onnx_emit_with_axes(Writer *writer, const char *operation, Edge *x, Axes axes) {
    Dim list[MAX_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axes_have(axes, axis))
            list[count++] = dim_of(axis);
    static const char *const early[] = {"Squeeze", "Unsqueeze", "ReduceSum", NULL};
    return onnx_emit_with_sizes(writer, operation, x, "axes", (DimList){count, list},
                                string_index(early, operation) >= 0 ? 13 : 18);
}

OnnxAttribute *onnx_add_attribute(Writer *writer, Edge *result, const char *name,
                                  OnnxAttributeType type) {
    OnnxNode *proto = &result->step->proto;
    PUSH(writer->arena, proto->attribute, (OnnxAttribute){.name = name, .type = type});
    return &proto->attribute.items[proto->attribute.count - 1];
}

Edge *onnx_set_integer(Writer *writer, Edge *result, const char *name, int64_t integer) {
    OnnxAttribute *attribute = onnx_add_attribute(writer, result, name, ONNX_ATTRIBUTE_INT);
    PROTO_SET(attribute, i, integer);
    return result;
}

Edge *onnx_set_real(Writer *writer, Edge *result, const char *name, double real) {
    OnnxAttribute *attribute = onnx_add_attribute(writer, result, name, ONNX_ATTRIBUTE_FLOAT);
    PROTO_SET(attribute, f, (float)real);
    return result;
}

Edge *onnx_set_text(Writer *writer, Edge *result, const char *name, const char *text) {
    OnnxAttribute *attribute = onnx_add_attribute(writer, result, name, ONNX_ATTRIBUTE_STRING);
    PROTO_SET(attribute, s, (ProtoBytes){bytes_of_string(text)});
    return result;
}

Edge *onnx_set_integers(Writer *writer, Edge *result, const char *name, const int *integers,
                        int count) {
    OnnxAttribute *attribute = onnx_add_attribute(writer, result, name, ONNX_ATTRIBUTE_INTS);
    PUSH_ALL(writer->arena, attribute->ints, integers, count);
    return result;
}

Edge *onnx_set_sizes(Writer *writer, Edge *result, const char *name, DimList sizes) {
    OnnxAttribute *attribute = onnx_add_attribute(writer, result, name, ONNX_ATTRIBUTE_INTS);
    for (int i = 0; i < sizes.count; i++)
        PUSH(writer->arena, attribute->ints, dim_required(writer->context, sizes.items[i], name));
    return result;
}

Edge *onnx_unshared_constant(Writer *writer, const Tensor *tensor) {
    buffer_retain(tensor->buffer);
    Edge *edge = NEW(writer->arena, Edge);
    edge->constant = COPY_ARRAY(writer->arena, Tensor, tensor, 1);
    PUSH(writer->arena, onnx_file(writer)->initializers, edge);
    return edge;
}

Edge *onnx_constant(Writer *writer, const Tensor *tensor) {
    uint64_t hash = tensor_hash(tensor);
    Edge **first = (Edge **)map_slot(&onnx_file(writer)->constants, KEY_OF(hash));
    for (Edge *edge = *first; edge; edge = edge->next_alike)
        if (tensor_equal(edge->constant, tensor))
            return edge;
    Edge *edge = onnx_unshared_constant(writer, tensor);
    edge->next_alike = *first;
    return *first = edge;
}

Edge *onnx_scalar(Writer *writer, Element element, double real) {
    return onnx_constant(writer, build_scalar(onnx_file(writer)->builder, element, real)->constant);
}

Edge *onnx_integers(Writer *writer, const int64_t *integers, int count) {
    Bytes bytes = {(const uint8_t *)COPY_ARRAY(writer->arena, int64_t, integers, count),
                   (size_t)count * sizeof *integers};
    Tensor tensor = tensor_borrow(writer->context, ELEMENT_INT64, 1, (int64_t[]){count}, bytes);
    return onnx_constant(writer, &tensor);
}

void onnx_define(Writer *writer, Value *value, Edge *edge) {
    export_define(writer, value, edge);
    PUSH(writer->arena, onnx_file(writer)->defined, value);
    if (!edge->name)
        edge->name = value->name;
    if (!edge->type)
        edge->type = &value->type;
    sizes_note_shape(writer, edge, value_shape(value));
}

static void write_node(Writer *writer, const Node *node) {
    Edge *result = export_node(writer, node);
    if (result)
        onnx_define(writer, node_output(node), result);
}

Edge *onnx_edge(Writer *writer, Value *value) {
    if (!value)
        return NULL;
    Edge *edge = export_handle(writer, value);
    if (edge)
        return edge;
    if (value->constant)
        onnx_define(writer, value, onnx_constant(writer, value->constant));
    else
        write_node(writer, value->producer);
    return export_handle(writer, value);
}

Edge *onnx_operand(Writer *writer, const Node *node, int index) {
    return onnx_edge(writer, node_input(node, index));
}

Edge *onnx_operand_as(Writer *writer, const Node *node, int index, Element element) {
    Value *operand = node_input(node, index);
    if (!operand || !operand->constant)
        return operand ? onnx_emit_cast(writer, onnx_edge(writer, operand), operand->type.element,
                                        element)
                       : NULL;
    Tensor converted = tensor_converted(writer->context, operand->constant, element);
    return onnx_constant(writer, &converted);
}

Value *onnx_move_weights(Writer *writer, Value *weights, Operator op, const Attributes *attributes,
                         Value *indices) {
    Value *stored = stored_weights_of(weights);
    const Quantization *quantization = stored ? stored->type.quantization : NULL;
    if (quantization && quantization->axis >= 0 && op != OP_TRANSPOSE)
        stored = NULL;
    Value *operands[] = {stored ? stored : weights, indices};
    NodeSpec spec = {op, operands, indices ? 2 : 1, attributes};
    Value *moved = build_node(onnx_file(writer)->builder, &spec);
    return stored ? build_like(onnx_file(writer)->builder, weights->producer, NULL, moved) : moved;
}

Scope *onnx_open_scope(Writer *writer, const char *name, Edge *condition) {
    Scope *scope = NEW(writer->arena, Scope);
    *scope = (Scope){.outer = onnx_file(writer)->scope, .name = name, .condition = condition};
    sizes_open_scope(writer, &onnx_size_steps);
    onnx_file(writer)->scope = scope;
    return scope;
}

Edge *onnx_add_input(Writer *writer, const char *name, const Type *type) {
    Edge *edge = NEW(writer->arena, Edge);
    *edge = (Edge){.type = type, .name = name, .is_interface = true};
    PUSH(writer->arena, onnx_file(writer)->scope->inputs, edge);
    return edge;
}

static void write_with_builder(Writer *writer, const Node *node) {
    Builder builder = builder_before((Node *)node), *outer = onnx_file(writer)->builder;
    onnx_file(writer)->builder = &builder;
    write_node(writer, node);
    onnx_file(writer)->builder = outer;
}

void onnx_write_nodes(Writer *writer, const Graph *graph) {
    export_nodes(writer, graph, write_with_builder);
}

void onnx_close_scope(Writer *writer, const Graph *graph) {
    Scope *scope = onnx_file(writer)->scope;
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
    onnx_file(writer)->scope = scope->outer;
    sizes_close_scope(writer);
}
