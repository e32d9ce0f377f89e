// Writes a graph as a function of the program.
#include "formats/coreml/write/writer.h"

static const char *const opsets[] = {
    [IOS_16] = "CoreML6", [IOS_17] = "CoreML7", [IOS_18] = "CoreML8"};

static Operand *converted(Writer *writer, Operand *x, Element element, Shape shape) {
    return coreml_reshape(writer, coreml_cast(writer, x, element), shape);
}

// Only the results of the last operation can be renamed, since nothing refers to them yet.
static Operand *named(Writer *writer, Operand *operand, const char *name, size_t first_new) {
    const MilOperation *last = coreml_file(writer)->scope->block.operations.count > first_new
                                   ? coreml_last_operation(writer)
                                   : NULL;
    bool is_new = false;
    for (size_t i = 0; last && last->inputs.count && i < last->outputs.count; i++)
        is_new |= operand->variable == &last->outputs.items[i];
    if (!is_new)
        operand = EMIT(writer, "identity", operand->type, {"x", operand});
    operand->variable->name = name;
    return operand;
}

// A row gives all of a node's results, side by side.
static void write_node(Writer *writer, const Node *node) {
    CoremlFile *file = coreml_file(writer);
    size_t first_new = file->scope->block.operations.count;
    file->real =
        node_output(node)->type.element == ELEMENT_FLOAT16 ? ELEMENT_FLOAT16 : ELEMENT_FLOAT32;
    Operand *results = export_node(writer, node);
    bool is_passed_on = file->scope->block.operations.count == first_new;
    for (int i = 0; i < node->output_count; i++) {
        Value *value = node->outputs[i];
        Operand *result = &results[i];
        const char *feature = map_find(&file->features, KEY_OF(value));
        if (feature) {
            Type type = coreml_feature_type(writer->context, &value->type);
            named(writer, converted(writer, result, type.element, type.shape), feature, first_new);
        } else if (is_passed_on || coreml_is_weight(value)) {
            value->name = NULL;
        } else {
            const char *name = coreml_unique_name(writer, value->name);
            result = named(writer, result, name, first_new);
            // Bare stored integers don't compare with the real numbers of a quantized value.
            value->name = value->type.quantization && node->op != OP_QUANTIZE ? NULL : name;
        }
        export_define(writer, value, result);
        sizes_note_shape(writer, result, &result->type.shape);
    }
}

void coreml_write_nodes(Writer *writer, const Graph *graph) {
    export_nodes(writer, graph, write_node);
}

// A function must give something, even if it is only there to change the state.
static void add_idle_output(Writer *writer, CoremlFunction *interface) {
    Operand *zero = coreml_integers(writer, &(int){0}, 1);
    const char *name = EMIT(writer, "identity", zero->type, {"x", zero})->variable->name;
    CoremlFeature feature = {.name = name, .type = NEW(writer->arena, CoremlFeatureType)};
    feature.type->array = NEW(writer->arena, CoremlArray);
    feature.type->array->data_type = ARRAY_INT32;
    PUSH(writer->arena, feature.type->array->shape, 1);
    PUSH(writer->arena, interface->outputs, feature);
    PUSH(writer->arena, coreml_file(writer)->scope->block.outputs, name);
}

MilFunction *coreml_write_function(Writer *writer, const Graph *graph, CoremlFunction *interface,
                                   bool is_first) {
    Arena *arena = writer->arena;
    MilFunction *function = NEW(arena, MilFunction);
    function->opset = opsets[coreml_file(writer)->release];
    coreml_open_block(writer);
    for (size_t i = 0; i < graph_public_input_count(graph); i++) {
        const Value *value = graph->inputs.items[i];
        const ImageInput *image = coreml_image_input(writer, value);
        Operand *input = coreml_declare(writer, interface->inputs.items[i].name,
                                        image ? image->pixels
                                              : coreml_feature_type(writer->context, &value->type));
        PUSH(arena, function->inputs, *input->variable);
        sizes_note_shape(writer, input, &input->type.shape);
        export_define(writer, value,
                      converted(writer, image ? coreml_preprocess(writer, image, input) : input,
                                coreml_carrier(value->type.element), value->type.shape));
    }
    for (int i = 0; i < graph_public_output_count(graph); i++) {
        const Value *output = graph_output(graph, i);
        *map_slot(&coreml_file(writer)->features, KEY_OF(output)) =
            (void *)interface->outputs.items[i].name;
        PUSH(arena, coreml_file(writer)->scope->block.outputs, interface->outputs.items[i].name);
    }
    coreml_read_states(writer, graph, function);
    coreml_write_nodes(writer, graph);
    coreml_write_states(writer, graph);
    if (!interface->outputs.count)
        add_idle_output(writer, interface);
    else if (is_first)
        coreml_add_classifier(writer, graph, interface);
    MilBlock *block = NEW(arena, MilBlock);
    *block = coreml_close_block(writer);
    PUSH(arena, function->blocks, (MilBlockEntry){.key = function->opset, .value = block});
    return function;
}
