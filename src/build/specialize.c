// Building a graph again for inputs of other sizes. The builder then works out all that follows.
#include "build/builder.h"

typedef struct {
    Builder *builder;
    Value **copies; // by the id of the original
    Map *sizes;     // from a symbol of the original to the Dim that it has become
} Copying;

static Dim renamed(void *sizes, Dim symbol) {
    const Dim *dim = map_find(sizes, KEY_OF(symbol));
    return dim ? *dim : symbol;
}

static void record(const Copying *copying, const Value *original, Value *copy, bool defines_sizes) {
    Context *context = copying->builder->context;
    REQUIRE(context, copy && copy->graph && value_rank(copy) == value_rank(original),
            "an argument doesn't fit a subgraph's input, which is %s",
            type_text(context, &original->type));
    copying->copies[original->id] = copy;
    for (int i = 0; defines_sizes && i < value_rank(original); i++) {
        Dim dim = value_dim(original, i);
        if (dim_view(context, dim).kind == DIM_SYMBOL)
            *map_slot(copying->sizes, KEY_OF(dim)) = (void *)&value_shape(copy)->dims[i];
    }
}

static Value **copied_operands(const Copying *copying, const Node *node) {
    Value **operands = node_inputs(copying->builder->context->arena, node);
    for (int i = 0; i < node->input_count; i++)
        if (operands[i] && copying->copies[operands[i]->id])
            operands[i] = copying->copies[operands[i]->id];
    return operands;
}

static Value *copy_graph(Builder *builder, const Graph *graph, Value *const *arguments, Map *sizes);

typedef struct {
    const Node *node;
    Value **arguments;
    Map *sizes;
} Owner;

static Value *copy_branch(Builder *branch, bool is_then, void *user) {
    const Owner *owner = user;
    return copy_graph(branch, owner->node->graphs[!is_then], owner->arguments, owner->sizes);
}

static Value *copy_body(Builder *body, Value *const *carried, void *user) {
    const Owner *owner = user;
    Value **arguments =
        COPY_ARRAY(body->context->arena, Value *, owner->arguments, owner->node->input_count - 1);
    for (int i = 0; i < owner->node->output_count; i++)
        arguments[i] = carried[i];
    return copy_graph(body, owner->node->graphs[0], arguments, owner->sizes);
}

static Value *copy_node(const Copying *copying, const Node *node) {
    Builder *builder = copying->builder;
    Context *context = builder->context;
    Value **operands = copied_operands(copying, node);
    Owner owner = {node, operands + 1, copying->sizes};
    if (node->op == OP_IF)
        return build_if(builder, operands[0], copy_branch, &owner);
    if (node->op == OP_LOOP)
        return build_loop(builder, operands[0], operands + 1, node->output_count, copy_body,
                          &owner);
    if (node->op == OP_READ_SIZES) {
        DimList symbols = node->attributes->dims;
        DimList read = build_contents(builder, operands[0], dim_range(context, symbols.items[0]));
        for (int i = 0; i < symbols.count && i < read.count; i++)
            *map_slot(copying->sizes, KEY_OF(symbols.items[i])) = (void *)&read.items[i];
        return operands[0];
    }
    Attributes attributes = attributes_substituted(
        context->arena, node->attributes, operators[node->op].attributes, renamed, copying->sizes);
    if (operator_has(node->op, DEFINES_SYMBOLS))
        attributes.count = dim_of(0);
    NodeSpec spec = node_spec(node);
    spec.inputs = operands;
    spec.attributes = &attributes;
    for (int i = 0; i < spec.type_count; i++) {
        Shape *shape = (Shape *)&spec.types[i].shape;
        for (int axis = 0; axis < shape->rank; axis++)
            shape->dims[axis] = dim_substitute(context, shape->dims[axis], renamed, copying->sizes);
    }
    return build_node(builder, &spec);
}

static Value *copy_graph(Builder *builder, const Graph *graph, Value *const *arguments,
                         Map *sizes) {
    Context *context = builder->context;
    Copying copying = {builder, NEW_ARRAY(context->arena, Value *, graph->value_count), sizes};
    for (size_t i = 0; i < graph->inputs.count; i++)
        record(&copying, graph->inputs.items[i], arguments[i], true);
    const Provenance *provenance = builder->provenance;
    FOR_EACH_NODE (node, graph) {
        builder->provenance = node->provenance ? node->provenance : provenance;
        Value *results = copy_node(&copying, node);
        for (int i = 0; i < node->output_count; i++) {
            Value *copy = value_item(results, i);
            record(&copying, node->outputs[i], copy, operator_has(node->op, DEFINES_SYMBOLS));
            if (!copy->name)
                copy->name = node->outputs[i]->name;
        }
    }
    builder->provenance = provenance;
    Value **outputs = copied_operands(&copying, graph->result);
    for (int i = 0; i < graph_output_count(graph); i++)
        outputs[i] = builder_capture(builder, outputs[i]);
    return value_bundle(context, outputs, graph_output_count(graph));
}

// Inputs may share a free size, or have sizes that follow from one.
static void require_accepted(const Value *input, const Shape *shape, Map *sizes) {
    Context *context = input->graph->context;
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim declared = value_dim(input, axis), given = shape->dims[axis];
        Interval allowed = dim_range(context, declared), range = dim_range(context, given);
        REQUIRE(context,
                dim_equal(dim_substitute(context, declared, renamed, sizes), given) &&
                    range.high >= allowed.low && range.low <= allowed.high,
                "the input '%s' is %s, and can't have the shape %s", input->name,
                type_text(context, &input->type), shape_text(context, shape));
    }
}

Graph *graph_specialized(const Graph *graph, const Shape *shapes) {
    Context *context = graph->context;
    Graph *special = graph_create_like(graph);
    Map sizes = {.arena = context->arena};
    Builder builder = builder_for(special);
    Copying interface = {&builder, NEW_ARRAY(context->arena, Value *, graph->value_count), &sizes};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        Type type = {input->type.element, shapes[i], input->type.quantization};
        record(&interface, input, graph_add_input(special, input->name, &type), true);
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        require_accepted(graph->inputs.items[i], &shapes[i], &sizes);

    Value *results = copy_graph(&builder, graph, special->inputs.items, &sizes);
    size_t count = (size_t)graph_output_count(graph);
    graph_set_outputs(special, count == 1 ? &results : results->items, graph->output_names.items,
                      count);
    graph_sweep(special);
    return special;
}

Value *build_inlined(Builder *builder, const Graph *graph, Value *const *arguments) {
    return copy_graph(builder, graph, arguments, &(Map){.arena = builder->context->arena});
}
