#include "import/reading.h"

static ShapeRequest *find_request(Reading *reading, const char *name) {
    for (size_t i = reading->shapes.count; i-- > 0;)
        if (string_equal(reading->shapes.items[i].name, name))
            return &reading->shapes.items[i];
    return NULL;
}

const Shape *reading_requested_shape(Reading *reading, const char *name) {
    ShapeRequest *request = find_request(reading, name);
    if (!request)
        return NULL;
    request->was_used = true;
    return &request->shape;
}

void reading_respell_requests(Reading *reading, const char *(*respell)(Arena *, const char *)) {
    Arena *arena = reading->context->arena;
    for (size_t i = 0; i < reading->inputs.count; i++)
        reading->inputs.items[i] = respell(arena, reading->inputs.items[i]);
    for (size_t i = 0; i < reading->outputs.count; i++)
        reading->outputs.items[i] = respell(arena, reading->outputs.items[i]);
    for (size_t i = 0; i < reading->shapes.count; i++)
        if (reading->shapes.items[i].name)
            reading->shapes.items[i].name = respell(arena, reading->shapes.items[i].name);
    for (size_t i = 0; i < reading->fixed.count; i++)
        if (reading->fixed.items[i].name)
            reading->fixed.items[i].name = respell(arena, reading->fixed.items[i].name);
}

bool reading_is_cut(const Reading *reading, const char *name) {
    return strings_have(reading->inputs, name);
}

// The constant that --set makes of an input, or NULL.
static Value *fixed_input(Reading *reading, const char *name, const Type *type, bool has_shape) {
    Builder *builder = reading->builder;
    for (size_t i = 0; i < reading->fixed.count; i++) {
        const Tensor *given = &reading->fixed.items[i].tensor;
        if (!string_equal(reading->fixed.items[i].name, name))
            continue;
        Tensor stored = tensor_converted(reading->context, given, type->element);
        Value *value = build_quantized_constant(builder, &stored, type->quantization);
        if (!has_shape || value_rank(value) == type->shape.rank)
            return value;
        if (tensor_count(given) == 1)
            return build_expand(builder, build_reshape(builder, value, (Shape){0}), type->shape);
        return build_reshape(builder, value, type->shape);
    }
    return NULL;
}

Value *reading_input(Reading *reading, const char *name, Element element, const Shape *declared,
                     const Quantization *quantization) {
    Context *context = reading->context;
    REQUIRE(context, !map_get(&reading->cuts, name), "the model has two inputs called '%s'", name);
    Type type = {element, declared ? *declared : (Shape){0}, quantization};
    Value *value = fixed_input(reading, name, &type, declared);
    if (!value) {
        ShapeRequest *nameless = find_request(reading, NULL);
        if (nameless && !nameless->was_used && !find_request(reading, name))
            nameless->was_used = true;
        else
            nameless = NULL;
        const Shape *shape = nameless ? &nameless->shape : reading_requested_shape(reading, name);
        REQUIRE(
            context, shape || declared,
            "the file gives no shape for the input '%s'; give one, as in --shape %s=1,224,224,3",
            name, name);
        REQUIRE(context, !shape || !declared || shape->rank == declared->rank,
                "--shape gives the input '%s' the shape %s, but it has %d axes: %s", name,
                shape_text(context, shape), declared->rank, shape_text(context, declared));
        type.shape = shape ? *shape : *declared;
        value = graph_add_input(reading->builder->graph, string_copy(context->arena, name), &type);
    }
    map_put(&reading->cuts, name, value);
    return value;
}

Value *reading_name(Reading *reading, const char *name, Value *value) {
    if (!value || !value->graph)
        return value;
    if (!value->name)
        value->name = name;
    // A Reinterpret goes when it meets its inverse, and the same integers live on in its operand.
    Value *stored = value_made_by(value, OP_REINTERPRET) ? node_input(value->producer, 0) : NULL;
    if (stored && !stored->name)
        stored->name = name;
    bool is_replaced = reading_is_cut(reading, name);
    for (size_t i = 0; i < reading->fixed.count; i++)
        is_replaced |= string_equal(reading->fixed.items[i].name, name);
    if (!is_replaced || value->graph != reading->builder->graph)
        return value;
    Value *input = map_get(&reading->cuts, name);
    if (input)
        return input;
    // Behind the cut nothing defines the old symbols, so each free size becomes one of its own.
    Shape shape = *value_shape(value);
    for (int i = 0; i < shape.rank; i++)
        if (!dim_is_known(shape.dims[i]) &&
            dim_view(reading->context, shape.dims[i]).kind != DIM_SYMBOL)
            shape.dims[i] = dim_fresh(reading->context, "size", ANY_SIZE);
    return reading_input(reading, name, value->type.element, &shape, value->type.quantization);
}

static const char *input_names(const Graph *graph) {
    Strings names = graph_input_names(graph);
    return string_join(graph->context->arena, names.items, names.count);
}

// Those that --input names come first. The others stay only if an output needs them.
static void order_inputs(Reading *reading) {
    Context *context = reading->context;
    Graph *graph = reading->builder->graph;
    Values ordered = {0};
    FOR_EACH (const char *, name, reading->inputs) {
        Value *input = map_get(&reading->cuts, name);
        REQUIRE(context, input,
                "--input names '%s', but the outputs depend on no such tensor; the inputs are: %s",
                name, input_names(graph));
        for (size_t j = 0; j < ordered.count; j++)
            if (ordered.items[j] == input)
                fail_usage(context, "--input names '%s' twice", name);
        if (value_is_input(input))
            PUSH(context->arena, ordered, input);
    }
    bool keeps_unused = !reading->inputs.count && !reading->outputs.count;
    FOR_EACH (Value *, input, graph->inputs) {
        bool may_give_sizes = !reading->inputs.count && !shape_is_known(value_shape(input));
        bool is_needed = input->uses || may_give_sizes;
        if ((is_needed || keeps_unused) && !reading_is_cut(reading, input->name))
            PUSH(context->arena, ordered, input);
    }
    graph->inputs = ordered;
}

static void check_flags_applied(Reading *reading) {
    Context *context = reading->context;
    const Graph *graph = reading->builder->graph;
    FOR_EACH_ITEM (const ShapeRequest, request, reading->shapes) {
        if (!request->name && graph->inputs.count != 1)
            fail_usage(context, "--shape needs a name, as in NAME=1,3,224,224; the inputs are: %s",
                       input_names(graph));
        REQUIRE(context, !request->name || map_get(&reading->cuts, request->name),
                "--shape names '%s', which is no input; the inputs are: %s", request->name,
                input_names(graph));
    }
    for (size_t i = 0; i < reading->fixed.count; i++)
        REQUIRE(context, map_get(&reading->cuts, reading->fixed.items[i].name),
                "--set names '%s', which is no input; the inputs are: %s",
                reading->fixed.items[i].name, input_names(graph));
}

void reading_finish(Reading *reading, Value *const *outputs, const char *const *names,
                    size_t count) {
    Context *context = reading->context;
    reading_refuse_unsupported(reading);
    REQUIRE(context, count, "the model has no outputs; name one with --output");
    Value **own = NEW_ARRAY(context->arena, Value *, count);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(context, outputs[i] && outputs[i]->graph,
                "the output '%s' is not a tensor; choose another with --output", names[i]);
        own[i] = builder_capture(reading->builder, outputs[i]);
    }
    Graph *graph = reading->builder->graph;
    graph_set_outputs(graph, own, names, count);
    graph_sweep(graph);
    order_inputs(reading);
    check_flags_applied(reading);
}

const char *reading_weights_path(Reading *reading, const char *endings) {
    Context *context = reading->context;
    if (reading->weights)
        return reading->weights;
    Strings choices = string_split(context->arena, endings, ' ');
    for (size_t i = 0; i < choices.count; i++) {
        const char *path = path_with_ending(context, reading->path, choices.items[i]);
        if (!string_equal(path, reading->path) && file_exists(context, path))
            return path;
    }
    const char *folder = path_folder(context, reading->path);
    Strings names = folder_list(context, folder), fitting = {0};
    for (size_t i = 0; i < names.count; i++)
        for (size_t j = 0; j < choices.count; j++)
            if (string_ends_with(names.items[i], choices.items[j]) &&
                !string_equal(names.items[i], path_name(reading->path)))
                PUSH(context->arena, fitting, names.items[i]);
    REQUIRE(context, fitting.count <= 1,
            "several files beside it could hold its weights (%s); choose one with --weights",
            string_join(context->arena, fitting.items, fitting.count));
    return fitting.count ? path_join(context, folder, fitting.items[0]) : NULL;
}

void reading_note_unsupported(Reading *reading, const char *operation, const char *node) {
    tally_add(reading->context, &reading->unsupported, operation, node);
}

void reading_refuse_unsupported(Reading *reading) {
    Context *context = reading->context;
    if (!reading->unsupported.entries.count)
        return;
    context->location = (Location){context->location.file};
    fail_at_limit(context,
                  "nnferry can't read these %s operators:%s\nCut them off with --output, or with "
                  "--input and its --shape; "
                  "'nnferry ops --from %s' lists those that it reads.",
                  reading->format_title, tally_text(context, &reading->unsupported),
                  reading->format_name);
}
