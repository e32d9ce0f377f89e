#include "build/builder.h"

#include "build/fold.h"

Builder builder_for(Graph *graph) {
    return (Builder){.context = graph->context, .graph = graph};
}

Builder builder_before(Node *node) {
    Builder builder = builder_for(node->graph);
    builder.before = node;
    builder.provenance = node->provenance;
    return builder;
}

// The operands as values of the builder's graph, with a place for every optional one.
static NodeSpec with_own_operands(Builder *builder, Arena *arena, const NodeSpec *spec) {
    const OperatorInfo *info = &operators[spec->op];
    REQUIRE(builder->context,
            spec->input_count >= info->fewest_inputs && spec->input_count <= info->most_inputs,
            "%s can't take %d operands", info->name, spec->input_count);
    NodeSpec own = *spec;
    bool is_variadic = info->most_inputs == MANY;
    own.input_count = is_variadic ? spec->input_count : info->most_inputs;
    Value **inputs = NEW_ARRAY(arena, Value *, own.input_count);
    for (int i = 0; i < spec->input_count; i++) {
        bool is_optional = is_variadic ? spec->op == OP_CUSTOM : i >= info->fewest_inputs;
        REQUIRE(builder->context, spec->inputs[i] || is_optional, "%s lacks its operand %d",
                info->name, i);
        inputs[i] = spec->inputs[i] ? builder_capture(builder, spec->inputs[i]) : NULL;
    }
    own.inputs = inputs;
    return own;
}

// A rule that sees only real numbers must not simplify a change of quantization away.
static bool may_simplify(const Inference *inference) {
    const NodeSpec *spec = inference->spec;
    if (operator_rule(spec->op)->sees_storage)
        return true;
    const Quantization *result = inference->outputs.items[0].quantization;
    const Quantization *operand = spec->input_count ? spec->inputs[0]->type.quantization : NULL;
    if (!operator_has(spec->op, KEEPS_QUANTIZATION))
        return !operand && !result;
    return quantization_equal(operand, result) || (operand && result && !spec->quantization);
}

static Value *insert(Builder *builder, const Inference *inference) {
    const NodeSpec *spec = inference->spec;
    const Attributes *attributes =
        attributes_intern(builder->context, spec->attributes, operators[spec->op].attributes);
    Node *node = graph_insert_node(builder->graph, builder->before, spec->op, attributes,
                                   spec->inputs, spec->input_count, inference->outputs.items,
                                   (int)inference->outputs.count);
    node->provenance = builder->provenance;
    for (int i = 0; i < MAX_SUBGRAPHS; i++)
        node->graphs[i] = spec->graphs[i];
    return value_bundle(builder->context, node->outputs, node->output_count);
}

Value *build_node(Builder *builder, const NodeSpec *spec) {
    Arena *arena = arena_create(builder->context);
    NodeSpec own = with_own_operands(builder, arena, spec);
    const Type **types = NEW_ARRAY(arena, const Type *, own.input_count);
    for (int i = 0; i < own.input_count; i++)
        types[i] = own.inputs[i] ? &own.inputs[i]->type : NULL;
    Inference inference = infer_node(arena, &own, types);
    own.attributes = &inference.attributes;

    // A node that is built again must go on defining the symbols that it was given.
    bool has_symbols = operator_has(own.op, DEFINES_SYMBOLS) && spec->attributes &&
                       !attributes_are_known(spec->attributes, operators[own.op].attributes);
    const OperatorRule *rule = operator_rule(own.op);
    Value *result = NULL;
    if (!(operators[own.op].traits & (OPAQUE | DRAWS)) && own.op != OP_IDENTITY && !has_symbols) {
        if (rule->simplify && may_simplify(&inference))
            result = rule->simplify(builder, &own, inference.outputs.items);
        if (!result)
            result = fold_constants(builder, &inference);
        if (!result)
            result = fold_sizes(builder, &inference);
    }
    if (!result)
        result = insert(builder, &inference);
    arena_destroy(arena);
    return result;
}

NodeSpec node_spec(const Node *node) {
    Arena *arena = node->outputs[0]->graph->context->arena;
    NodeSpec spec = {.op = node->op,
                     .inputs = node_inputs(arena, node),
                     .input_count = node->input_count,
                     .attributes = node->attributes,
                     .quantization = node_output(node)->type.quantization,
                     .graphs = {node->graphs[0], node->graphs[1]}};
    // Scales along an axis follow the operand by themselves.
    if (spec.quantization && spec.quantization->axis >= 0 && operator_has(node->op, COPIES))
        spec.quantization = NULL;
    if (operator_has(node->op, OPAQUE)) {
        Type *types = NEW_ARRAY(arena, Type, node->output_count);
        for (int i = 0; i < node->output_count; i++)
            types[i] = node->outputs[i]->type;
        spec.types = types;
        spec.type_count = node->output_count;
    }
    return spec;
}

Value *build_like(Builder *builder, const Node *node, const Attributes *attributes, Value *x) {
    NodeSpec spec = node_spec(node);
    spec.inputs[0] = x;
    if (attributes)
        spec.attributes = attributes;
    return build_node(builder, &spec);
}
