// nnferry verify
#include "commands/verify.h"

#include "commands/inputs.h"
#include "commands/load.h"
#include "commands/state_file.h"
#include "verify/arrays.h"

// The two may differ as --io-layout makes them.
static Permutation match_tensors(const Value *first, const Value *second, const char *name) {
    Context *context = first->graph->context;
    const Permutation choices[] = {permutation_identity(value_rank(first)), PERMUTATION(0, 2, 3, 1),
                                   PERMUTATION(0, 3, 1, 2)};
    for (size_t i = 0; i < (value_rank(first) == 4 ? COUNT_OF(choices) : 1); i++) {
        Shape shape = shape_permuted(value_shape(first), choices[i]);
        if (!shape_may_equal(&shape, value_shape(second)))
            continue;
        if (i > 0)
            notice(context, "'%s' has its channels %s in the second model", name,
                   i == 1 ? "last" : "first");
        return choices[i];
    }
    fail(context, "the models can't be compared: '%s' is %s in the first and %s in the second",
         name, type_text(context, &first->type), type_text(context, &second->type));
}

static const Permutation *match_interfaces(const Graph *first, const Graph *second) {
    Context *context = first->context;
    size_t inputs = graph_own_input_count(first);
    int outputs = graph_own_output_count(first);
    REQUIRE(context,
            graph_own_input_count(second) == inputs && graph_own_output_count(second) == outputs,
            "the models can't be compared: the first has %zu inputs and %d outputs, and the second "
            "%zu and %d",
            inputs, outputs, graph_own_input_count(second), graph_own_output_count(second));
    Permutation *orders = NEW_ARRAY(context->arena, Permutation,
                                    first->inputs.count + (size_t)graph_output_count(first));
    for (size_t i = 0; i < inputs; i++)
        orders[i] = match_tensors(first->inputs.items[i], second->inputs.items[i],
                                  first->inputs.items[i]->name);
    for (int i = 0; i < outputs; i++)
        orders[first->inputs.count + (size_t)i] = match_tensors(
            graph_output(first, i), graph_output(second, i), first->output_names.items[i]);
    return orders;
}

// Where the second model fixes a size that the first leaves free, the first is read again with it.
// Specializing would not do: --shape may have given two sizes to what the file calls by one name.
static bool fix_free_sizes(Reading *reading, const Graph *first, const Graph *second,
                           const Permutation *orders) {
    bool has_fixed = false;
    for (size_t i = 0; i < graph_own_input_count(first); i++) {
        const Value *input = first->inputs.items[i];
        Shape shape = *value_shape(input);
        Shape other =
            shape_permuted(value_shape(second->inputs.items[i]), permutation_inverse(orders[i]));
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = dim_is_known(other.dims[axis]) ? other.dims[axis] : shape.dims[axis];
        if (shape_equal(&shape, value_shape(input)))
            continue;
        PUSH(reading->context->arena, reading->shapes, (ShapeRequest){input->name, shape});
        has_fixed = true;
    }
    return has_fixed;
}

static void load_second(Pair *pair) {
    Reading *reading = pair->readings[1];
    if (reading->format->lacks_interface)
        reading->outputs = pair->graphs[0]->output_names;
    Graph *graph = load_graph(reading);
    state_file_adopt(reading->path, graph, pair->graphs[0]);
    pair->graphs[1] = graph;
}

static void read_model(void *reading) {
    load_graph(reading);
}

static Reading *prepare_as_it_is(Context *context, const char *path) {
    static const Options no_options;
    return load_prepare(context, &no_options, path, NULL);
}

static bool has_several_signatures(Context *context, const char *path) {
    Reading *glance = prepare_as_it_is(context, path);
    glance->is_one_of_all = true;
    if (settings_have(glance->format->read_settings, "signature"))
        attempt(context, read_model, glance);
    return glance->signatures.count > 1;
}

Pair verify_load_pair(Command *command, const char *other) {
    Pair pair = {{load_for_command(command)}};
    pair.graphs[0] = load_graph_as_called(pair.readings[0]);
    pair.readings[1] = prepare_as_it_is(command->context, other);
    // A file that was written from one signature may call it anything, or have none.
    if (pair.readings[0]->signatures.count > 1 && has_several_signatures(command->context, other))
        pair.readings[1]->signature = pair.readings[0]->signature;
    load_second(&pair);
    return pair;
}

// Gives the first model the front that --image gave the second. Returns whether it changed.
static bool take_pixels_like(Command *command, Graph *first, const Graph *second) {
    InterfaceRequest *request = &command->request.pipeline.interface;
    for (size_t i = 0; i < graph_own_input_count(first); i++) {
        const Value *input = first->inputs.items[i], *other = second->inputs.items[i];
        REQUIRE(command->context,
                strings_have(request->images.names, input->name) ||
                    input->type.element == ELEMENT_UINT8 || other->type.element != ELEMENT_UINT8 ||
                    input_takes_pixels(input) || !input_takes_pixels(other),
                "the models can't be compared: only the second takes pixels for '%s'. Give the "
                "--image, --mean and --std that made it",
                input->name);
    }
    if (!request->images.names.count)
        return false;
    interface_check_names(request, &first, 1);
    graph_take_pixels(first, &request->images, NULL);
    return true;
}

Findings verify_pair(Command *command, Pair *pair, bool wants_layers) {
    Reading *reading = pair->readings[0], *other = pair->readings[1];
    text_format(&command->report.summary, "%s (%s) against %s (%s)\n", other->path,
                other->format->title, reading->path, reading->format->title);
    const Permutation *orders = match_interfaces(pair->graphs[0], pair->graphs[1]);
    if (fix_free_sizes(reading, pair->graphs[0], pair->graphs[1], orders))
        pair->graphs[0] = load_graph_as_called(reading);
    if (take_pixels_like(command, reading->builder->graph, pair->graphs[1]))
        orders = match_interfaces(pair->graphs[0], pair->graphs[1]);
    return check_and_report(command, (Check){pair->graphs[0], pair->graphs[1], false, orders,
                                             .wants_layers = wants_layers,
                                             .unverifiable = reading->unverifiable});
}

static Pair pair_of_signature(Reading *first, Readings others) {
    FOR_EACH (Reading *, other, others) {
        if (!string_equal(other->signature, first->signature))
            continue;
        Graph *graph = first->builder->graph;
        graph->state.count = graph_kept_state_count(graph);
        state_file_adopt(other->path, other->builder->graph, graph);
        return (Pair){{first, other}, {graph, other->builder->graph}};
    }
    fail(first->context, "the models can't be compared: the second has no signature '%s'",
         first->signature);
}

// Outside the list of signatures, the JSON has the worst check.
static void verify_signatures(Command *command, Readings firsts) {
    Report *report = &command->report, worst = {0};
    Readings others = load_signatures(prepare_as_it_is(command->context, command->second), true);
    Strings paths = data_for_signatures(command->request.data, firsts);
    Outcome worst_outcome = OUTCOME_PASSED;
    report_open(report, "signatures", '[');
    for (size_t i = 0; i < firsts.count; i++) {
        Command own = *command;
        own.report = report_create(command->context->arena);
        own.request.data = paths.items[i];
        Pair pair = pair_of_signature(firsts.items[i], others);
        Outcome outcome = verify_pair(&own, &pair, false).outcome;
        report_signature(report, firsts.items[i]->signature);
        report_include(report, &own.report, true);
        report_close(report, '}');
        if (i && outcome <= worst_outcome)
            continue;
        worst = own.report;
        worst_outcome = outcome;
        command->mismatch =
            own.mismatch ? string_format(command->context->arena, "in the signature '%s', %s",
                                         firsts.items[i]->signature, own.mismatch)
                         : NULL;
    }
    report_close(report, ']');
    report_include(report, &worst, false);
}

// Arrays go by name, or by position where they have none of their own.
static Tensor *expected_outputs(const Graph *graph, const char *path) {
    Context *context = graph->context;
    NamedTensors arrays = load_data(context, path);
    size_t count = (size_t)graph_own_output_count(graph), matched = 0;
    Tensor *outputs = NEW_ARRAY(context->arena, Tensor, graph_output_count(graph));
    Strings keys = {0}, missing = {0};
    FOR_EACH_ITEM (const NamedTensor, array, arrays)
        PUSH(context->arena, keys, array->name ? array->name : "one array");
    for (size_t i = 0; i < count; i++) {
        const Tensor *array = array_for(&arrays, graph->output_names.items[i], i, count);
        if (!array) {
            PUSH(context->arena, missing, graph->output_names.items[i]);
            continue;
        }
        outputs[i] = *array;
        buffer_retain(array->buffer);
        matched++;
    }
    REQUIRE(context, matched && matched >= arrays.count,
            "--expect has %s, but the model's outputs are %s",
            keys.count ? string_join(context->arena, keys.items, keys.count) : "no arrays",
            string_join(context->arena, graph->output_names.items, count));
    if (missing.count)
        notice(context, "--expect has nothing for %s",
               string_join(context->arena, missing.items, missing.count));
    return outputs;
}

static void verify_expected(Command *command, Reading *reading) {
    Context *context = command->context;
    const Request *request = &command->request;
    NamedTensors data = load_data(context, request->data);
    Graph *graph = load_graph_for_data(reading, &data, true);
    if (graph_own_input_count(graph) && !request->data)
        fail_usage(context, "--expect needs --data, with the inputs that gave those outputs");
    text_format(&command->report.summary, "%s (%s) against %s\n", reading->path,
                reading->format->title, request->expected);
    const char *unverifiable = graph_count_nodes(graph, OP_RANDOM)
                                   ? "the model draws random numbers, so no two runs agree"
                                   : reading->unverifiable;
    check_and_report(command,
                     (Check){graph, graph, true, .inputs = given_inputs(graph, request, &data),
                             .expected = expected_outputs(graph, request->expected),
                             .unverifiable = unverifiable});
}

void command_verify(Command *command) {
    bool expects = option_text(command->options, "expect");
    if (expects == (command->second != NULL))
        fail_usage(command->context,
                   expects ? "verify takes a second model or --expect, not both"
                           : "a model is missing: verify compares two, or one with --expect");
    Reading *first = load_for_command(command);
    if (expects) {
        verify_expected(command, first);
        return;
    }
    Readings firsts = {0};
    if (settings_have(first->format->read_settings, "signature") &&
        has_several_signatures(command->context, command->second))
        firsts = load_signatures(first, true);
    if (firsts.count > 1) {
        verify_signatures(command, firsts);
        return;
    }
    Pair pair = verify_load_pair(command, command->second);
    verify_pair(command, &pair, false);
}
