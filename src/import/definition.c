#include "import/definition.h"

enum { MOST_INPUTS_OF_A_STUB = 8 };

// One node's use of a definition.
typedef struct {
    Import *import;
    Values arguments;
    int inputs_taken, weights_taken;
    Strings unnamed_weights; // the inputs that took a weight by its position alone
} Application;

static Value *attribute_value(Import *import, const SourceAttribute *attribute, Element element) {
    Context *context = import->context;
    if (attribute->value)
        return attribute->value;
    REQUIRE(context, attribute->kind == SOURCE_NUMBERS || attribute->kind == SOURCE_STRINGS,
            "the attribute '%s' is no number", attribute->name);
    Reals reals = import_reals(import, attribute->name);
    Shape shape = reals.count == 1 ? (Shape){0} : SHAPE(dim_of((int64_t)reals.count));
    return build_reals(import->builder, element, &shape, reals.items);
}

static Value *next_argument(Application *application, const char *name, Element element) {
    Import *import = application->import;
    while (application->inputs_taken < import->input_count) {
        Value *input = import_optional(import, application->inputs_taken++);
        if (input)
            return input;
    }
    const SourceAttribute *attribute = import_attribute(import, name);
    if (attribute)
        return attribute_value(import, attribute, element);
    REQUIRE(import->context, import->graph->weight,
            "the node has no input or attribute for the definition's input '%s'", name);
    int position = application->weights_taken++;
    int index = import->graph->weight_named ? import->graph->weight_named(import, name) : -1;
    if (index < 0)
        PUSH(import->context->arena, application->unnamed_weights, name);
    return import->graph->weight(import, index < 0 ? position : index, NULL);
}

static const Shape *shape_of_input(void *use, const char *name, Element element) {
    Application *application = use;
    Context *context = application->import->context;
    Value *argument =
        build_dequantize(application->import->builder, next_argument(application, name, element));
    REQUIRE(context, argument->type.element == element,
            "the definition's input '%s' is %s, but is given %s", name, element_name(element),
            type_text(context, &argument->type));
    PUSH(context->arena, application->arguments, argument);
    return value_shape(argument);
}

// Marks the attributes that the definition hasn't taken as understood, and describes them.
static const char *settle_attributes(Import *import) {
    Text text = {.arena = import->context->arena};
    FOR_EACH_ITEM (SourceAttribute, attribute, import->node->attributes) {
        bool is_plain = attribute->kind == SOURCE_NUMBERS || attribute->kind == SOURCE_STRINGS;
        for (size_t i = 0; is_plain && !attribute->was_read && i < attribute->count; i++) {
            text_format(&text, i ? "," : " %s=", attribute->name);
            if (attribute->kind == SOURCE_STRINGS)
                text_append(&text, attribute->strings[i]);
            else
                text_format(&text, "%.9g", import_real_at(import, attribute, i));
        }
        attribute->was_read = true;
    }
    return text_string(&text);
}

// One definition can't stand for nodes that differ in a setting which it doesn't see.
static void require_like_first(Import *import, Definition *definition) {
    const char *settings = settle_attributes(import);
    if (!definition->first_user) {
        definition->first_user = import->context->location.node;
        definition->first_settings = settings;
    }
    REQUIRE(
        import->context, string_equal(settings, definition->first_settings),
        "it shares a definition with '%s', but its attributes (%s ) differ from that one's (%s ). "
        "Give the "
        "definition an input named after each that differs, or define each node by its own name",
        definition->first_user, settings, definition->first_settings);
}

// Messages and the written file are to speak of the model's node, not of the definition's.
static void forget_names(Graph *graph, void *user) {
    FOR_EACH_NODE (node, graph) {
        node->provenance = NULL;
        FOR_EACH_RESULT (result, node)
            result->name = NULL;
    }
}

static Value *import_defined(Import *import) {
    Context *context = import->context;
    Definition *definition = (Definition *)import->row;
    if (import->graph->expose)
        import->graph->expose(import);
    Application application = {import};
    Graph *graph =
        definition->read(import->reading, definition->path,
                         &(Reading){.shape_of_input = shape_of_input, .use = &application});
    REQUIRE(context, !graph->state.count && graph->inputs.count == application.arguments.count,
            "its definition may have no state");
    for (int i = application.inputs_taken; i < import->input_count; i++)
        REQUIRE(context, !import->inputs[i], "it has %d inputs, but its definition takes %d",
                import->input_count, application.inputs_taken);
    Strings unnamed = application.unnamed_weights;
    if (unnamed.count > 1)
        notice(
            context,
            "the definition of '%s' takes %s to be its weights in the order in which it made them",
            definition->row.name, string_join(context->arena, unnamed.items, unnamed.count));
    require_like_first(import, definition);
    graph_visit(graph, forget_names, NULL);
    return build_inlined(import->builder, graph, application.arguments.items);
}

Definition *definition_create(Context *context, const char *name, const char *path,
                              DefinitionReader *read) {
    Definition definition = {{name, import_defined}, path, read};
    return COPY_ARRAY(context->arena, Definition, &definition, 1);
}

static void append_numbered(Text *text, const char *before, const char *after, size_t count) {
    for (size_t i = 0; i < MINIMUM(count, MOST_INPUTS_OF_A_STUB); i++)
        text_format(text, i ? "%s%zu%s" : "%s%.0zu%s", before, i ? i + 1 : 0, after);
}

const char *definition_stub(Context *context, const SourceNode *node, const char *name) {
    Text text = {.arena = context->arena};
    text_format(&text,
                "\nOr fill in this stub, and give it as --define '%s=layer.nnf':\n    nnf 1\n",
                name);
    append_numbered(&text, "    input x", ": float32\n", node->inputs.count);
    text_append(&text, "    # A further input gets the attribute or weight of its name, or else "
                       "the next weight.\n");
    append_numbered(&text, "    y", " = ...\n", MAXIMUM(node->outputs.count, 1));
    append_numbered(&text, "    output y", "\n", MAXIMUM(node->outputs.count, 1));
    text.data[--text.size] = 0;
    return text_string(&text);
}
