#include "import/reading.h"

#include "import/definition.h"
#include "import/state.h"

void reading_start(Reading *reading) {
    Arena *arena = reading->context->arena;
    reading->builder = NEW(arena, Builder);
    *reading->builder = builder_for(graph_create(reading->context));
    reading->cuts = reading->state_by_name = (Map){.arena = arena};
    reading->unsupported = (Tally){0};
    reading->stub = NULL;
    reading->state.count = reading->sensitive_weights.count = 0;
    reading->source_node_count = 0;
    FOR_EACH_ITEM (ShapeRequest, request, reading->shapes)
        request->was_used = false;
}

int reading_choose_signature(Reading *reading, Strings keys, const char *usual) {
    Context *context = reading->context;
    const char *asked = reading->signature;
    reading->signatures = keys;
    const char *list = keys.count ? string_join(context->arena, keys.items, keys.count) : "none";
    int chosen = !asked && keys.count && (keys.count == 1 || reading->is_one_of_all) ? 0 : -1;
    for (size_t i = 0; i < keys.count; i++)
        chosen = string_equal(keys.items[i], asked ? asked : usual) ? (int)i : chosen;
    REQUIRE(context, chosen >= 0 || !asked, "the model has no signature '%s'; it has %s", asked,
            list);
    REQUIRE(context, chosen >= 0 || !keys.count,
            "the model has several signatures; choose one with --signature: %s", list);
    if (!asked && keys.count > 1 && !reading->is_one_of_all)
        notice(context, "only the signature '%s' was read; --signature chooses among %s",
               keys.items[chosen], list);
    reading->signature = chosen < 0 ? NULL : keys.items[chosen];
    return chosen;
}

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
    FOR_EACH_ITEM (Carry, carry, reading->carries)
        *carry = (Carry){respell(arena, carry->input),
                         carry->output ? respell(arena, carry->output) : NULL};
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
    if (reading->shape_of_input)
        PUSH(context->arena, reading->shapes,
             (ShapeRequest){string_copy(context->arena, name),
                            *reading->shape_of_input(reading->use, name, element)});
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
        name = string_copy(context->arena, name);
        value = reading_carry(reading, name)
                    ? reading_state(reading, name, &type, NULL, NULL)
                    : graph_add_input(reading->builder->graph, name, &type);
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
    return string_join(graph->context->arena, graph_input_names(graph).items,
                       graph_own_input_count(graph));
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
        if (value_is_input(input) && !reading_carry(reading, name))
            PUSH(context->arena, ordered, input);
    }
    bool keeps_unused = !reading->inputs.count && !reading->outputs.count;
    size_t own_count = graph_own_input_count(graph);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        Value *input = graph->inputs.items[i];
        bool may_give_sizes = !reading->inputs.count && !shape_is_known(value_shape(input));
        bool is_needed = input->uses || may_give_sizes;
        if (i >= own_count ||
            ((is_needed || keeps_unused) && !reading_is_cut(reading, input->name)))
            PUSH(context->arena, ordered, input);
    }
    graph->inputs = ordered;
}

static void require_input(Reading *const *readings, size_t count, const char *flag,
                          const char *name) {
    Context *context = readings[0]->context;
    Strings names = {0};
    for (size_t i = 0; i < count; i++) {
        if (map_get(&readings[i]->cuts, name))
            return;
        const Graph *graph = readings[i]->builder->graph;
        PUSH_ALL(context->arena, names, graph_input_names(graph).items,
                 graph_own_input_count(graph));
    }
    fail(context, "%s names '%s', which is no input; the inputs are: %s", flag, name,
         string_join(context->arena, names.items, names.count));
}

void readings_check_flags(Reading *const *readings, size_t count) {
    const Reading *first = readings[0];
    FOR_EACH_ITEM (const ShapeRequest, request, first->shapes) {
        for (size_t i = 0; !request->name && i < count; i++) {
            const Graph *graph = readings[i]->builder->graph;
            if (graph_own_input_count(graph) != 1)
                fail_usage(first->context,
                           "--shape needs a name, as in NAME=1,3,224,224; the inputs are: %s",
                           input_names(graph));
        }
        if (request->name)
            require_input(readings, count, "--shape", request->name);
    }
    FOR_EACH_ITEM (const NamedTensor, constant, first->fixed)
        require_input(readings, count, "--set", constant->name);
    FOR_EACH_ITEM (const Carry, carry, first->carries)
        require_input(readings, count, "--carry", carry->input);
    for (size_t index = 0; index < first->definitions.count; index++) {
        bool was_used = false;
        for (size_t i = 0; i < count; i++)
            was_used |= readings[i]->definitions.items[index]->first_user != NULL;
        REQUIRE(first->context, was_used,
                "--define names '%s', but the outputs depend on no such layer or operator",
                first->definitions.items[index]->row.name);
    }
}

void reading_finish(Reading *reading, Value *const *outputs, const char *const *names,
                    size_t count) {
    Context *context = reading->context;
    reading_refuse_unsupported(reading);
    Values own = {0};
    Strings own_names = {0};
    PUSH_ALL(context->arena, own_names, names, count);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(context, outputs[i] && outputs[i]->graph,
                "the output '%s' is not a tensor; choose another with --output", names[i]);
        PUSH(context->arena, own, builder_capture(reading->builder, outputs[i]));
    }
    reading_take_carried(reading, &own, &own_names);
    REQUIRE(context, own.count || (reading->state.count && reading->is_one_of_all),
            "the model has no outputs; name one with --output");
    Graph *graph = reading->builder->graph;
    graph_set_outputs(graph, own.items, own_names.items, own.count);
    graph_set_state(graph, reading_state_links(reading));
    graph->exposes_state = reading->state_mode == STATE_EXPLICIT;
    graph_sweep(graph);
    order_inputs(reading);
    if (!reading->is_one_of_all)
        readings_check_flags(&reading, 1);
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
                  "'nnferry ops --from %s' lists those that it reads.%s",
                  reading->format_title, tally_text(context, &reading->unsupported),
                  reading->format_name, reading->stub ? reading->stub : "");
}
