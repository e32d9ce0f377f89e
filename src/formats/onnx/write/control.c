// Conditions, loops, failures and custom operators.
#include "formats/onnx/write/writer.h"

#include "wire/flex.h"

#define CUSTOM_DOMAIN "custom"

static Edge *define_results(Writer *writer, const Node *node, Edge *first) {
    for (int i = 1; i < node->output_count; i++)
        onnx_define(writer, node->outputs[i], onnx_add_result(writer, first));
    return node->output_count ? first : NULL;
}

// A subgraph's inputs from `first` on are the node's operands, which ONNX lets it see directly.
static void write_subgraph(Writer *writer, const Node *node, const Graph *graph, int first) {
    for (int i = first; i < (int)graph->inputs.count; i++)
        onnx_define(writer, graph->inputs.items[i], onnx_operand(writer, node, 1 + i));
    onnx_write_nodes(writer, graph);
    onnx_close_scope(writer, graph);
}

static void *write_if(Writer *writer, const Node *node) {
    static const char *const names[] = {"then_branch", "else_branch"};
    Edge *condition = onnx_operand(writer, node, 0);
    Edge *first = EMIT(writer, "If", condition);
    for (int i = 0; i < 2; i++) {
        first->step->subgraphs[i] = onnx_open_scope(writer, names[i], condition);
        write_subgraph(writer, node, node->graphs[i], 0);
    }
    return define_results(writer, node, first);
}

// Before opset 11, both branches must give the same shapes.
static Verdict check_if(const Target *target, const Node *node) {
    for (int i = 0; onnx_opset(target) < 11 && i < node->output_count; i++)
        if (!shape_equal(value_shape(graph_output(node->graphs[0], i)),
                         value_shape(graph_output(node->graphs[1], i))))
            return REFUSED(GAP_OTHER);
    return SUPPORTED;
}

static void *write_loop(Writer *writer, const Node *node) {
    static const Type counter = {ELEMENT_INT64}, flag = {ELEMENT_BOOL};
    const Graph *body = node->graphs[0];
    int carried = node->output_count;
    Edge **inputs = NEW_ARRAY(writer->arena, Edge *, 2 + carried); // there is no trip count
    for (int i = 0; i <= carried; i++)
        inputs[1 + i] = onnx_operand(writer, node, i);
    Edge *first = onnx_emit(writer, "Loop", inputs, 2 + (size_t)carried);

    Scope *scope = onnx_open_scope(writer, "body", NULL);
    first->step->subgraphs[0] = scope;
    onnx_add_input(writer, "round", &counter);
    scope->condition = onnx_add_input(writer, "goes_on", &flag);
    for (int i = 0; i < carried; i++) {
        Value *input = body->inputs.items[i];
        onnx_define(writer, input, onnx_add_input(writer, input->name, &input->type));
    }
    write_subgraph(writer, node, body, carried);
    return define_results(writer, node, first);
}

// ONNX can't raise an error, so a Gather reads past an end. Its index depends on the condition, so
// that no runtime folds it while loading, and it is named with the message, which a runtime shows.
static void *write_fail(Writer *writer, const Node *node) {
    Edge *condition = onnx_file(writer)->scope->condition;
    REQUIRE(writer->context, condition, "%s", node->attributes->message);
    Edge *index =
        EMIT(writer, "Add", onnx_emit_cast(writer, condition, ELEMENT_BOOL, ELEMENT_INT64),
             onnx_scalar(writer, ELEMENT_INT64, 1));
    Edge *nothing = EMIT(writer, "Gather", INTEGER_LIST(writer, 0), index);
    nothing->step->wanted_name = node->attributes->message;
    FOR_EACH_RESULT (result, node) {
        Type *type = COPY_ARRAY(writer->arena, Type, &result->type, 1);
        for (int axis = 0; axis < type->shape.rank; axis++)
            if (!size_is_computable(writer, type->shape.dims[axis]))
                type->shape.dims[axis] = dim_of(1);
        Edge *filled = EMIT(writer, "Expand", nothing,
                            export_sizes(writer, type->shape.dims, type->shape.rank));
        filled = onnx_emit_cast(writer, filled, ELEMENT_INT64, type->element);
        filled->type = type;
        onnx_define(writer, result, filled);
    }
    return NULL;
}

static OnnxAttributeType list_type_of(const Flex *vector) {
    OnnxAttributeType type = ONNX_ATTRIBUTE_INTS;
    for (size_t i = 0; i < vector->members.count; i++) {
        FlexKind kind = vector->members.items[i].kind;
        bool is_text = kind == FLEX_STRING || kind == FLEX_BLOB;
        if (kind == FLEX_VECTOR || kind == FLEX_MAP || kind == FLEX_NULL ||
            (i > 0 && is_text != (type == ONNX_ATTRIBUTE_STRINGS)))
            return ONNX_ATTRIBUTE_UNDEFINED;
        if (is_text || kind == FLEX_REAL)
            type = is_text ? ONNX_ATTRIBUTE_STRINGS : ONNX_ATTRIBUTE_FLOATS;
    }
    return type;
}

static void set_list_option(Writer *writer, Edge *result, const Flex *option) {
    OnnxAttributeType type = list_type_of(option);
    REQUIRE(writer->context, option->kind == FLEX_VECTOR && type != ONNX_ATTRIBUTE_UNDEFINED,
            "no ONNX attribute can hold the nested option '%s'", option->key);
    OnnxAttribute *attribute = onnx_add_attribute(writer, result, option->key, type);
    FOR_EACH_ITEM (const Flex, item, option->members) {
        if (type == ONNX_ATTRIBUTE_INTS)
            PUSH(writer->arena, attribute->ints, item->integer);
        else if (type == ONNX_ATTRIBUTE_FLOATS)
            PUSH(writer->arena, attribute->floats, (float)item->real);
        else
            PUSH(writer->arena, attribute->strings, (ProtoBytes){item->bytes});
    }
}

static void set_option(Writer *writer, Edge *result, const Flex *option) {
    if (option->kind == FLEX_BOOL || option->kind == FLEX_INTEGER) {
        onnx_set_integer(writer, result, option->key, option->integer);
    } else if (option->kind == FLEX_REAL) {
        onnx_set_real(writer, result, option->key, option->real);
    } else if (option->kind == FLEX_STRING || option->kind == FLEX_BLOB) {
        OnnxAttribute *attribute =
            onnx_add_attribute(writer, result, option->key, ONNX_ATTRIBUTE_STRING);
        PROTO_SET(attribute, s, (ProtoBytes){option->bytes});
    } else if (option->kind != FLEX_NULL) {
        set_list_option(writer, result, option);
    }
}

static Verdict check_custom(const Target *target, const Node *node) {
    return node->attributes->undeclared
               ? REFUSED(GAP_FINAL, "a custom operator of TFLite, which no ONNX runtime has")
               : SUPPORTED;
}

static void *write_custom(Writer *writer, const Node *node) {
    Edge *first = onnx_emit_plainly(writer, node);
    first->step->proto.op_type = node->attributes->custom_name;
    first->step->proto.domain = CUSTOM_DOMAIN;
    if (node->attributes->custom_options.size) {
        Flex options = flex_decode(writer->arena, node->attributes->custom_options);
        REQUIRE(writer->context, options.kind == FLEX_MAP,
                "the options of the custom operator have no names, which ONNX needs");
        for (size_t i = 0; i < options.members.count; i++)
            set_option(writer, first, &options.members.items[i]);
    }
    return define_results(writer, node, first);
}

const ExportRow onnx_control_exports[] = {
    {OP_IF, "If", 0, write_if, check_if},
    {OP_LOOP, "Loop", 0, write_loop},
    {OP_FAIL, .write = write_fail},
    {OP_CUSTOM, .write = write_custom, .check = check_custom},
    {0},
};
