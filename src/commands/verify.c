// nnferry verify
#include "commands/verify.h"

#include "commands/load.h"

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
    size_t inputs = first->inputs.count;
    int outputs = graph_output_count(first);
    REQUIRE(context, second->inputs.count == inputs && graph_output_count(second) == outputs,
            "the models can't be compared: the first has %zu inputs and %d outputs, and the second "
            "%zu and %d",
            inputs, outputs, second->inputs.count, graph_output_count(second));
    Permutation *orders = NEW_ARRAY(context->arena, Permutation, inputs + (size_t)outputs);
    for (size_t i = 0; i < inputs; i++)
        orders[i] = match_tensors(first->inputs.items[i], second->inputs.items[i],
                                  first->inputs.items[i]->name);
    for (int i = 0; i < outputs; i++)
        orders[inputs + (size_t)i] = match_tensors(graph_output(first, i), graph_output(second, i),
                                                   first->output_names.items[i]);
    return orders;
}

// Where the second model fixes a size that the first leaves free, the first is read again with it.
// Specializing would not do: --shape may have given two sizes to what the file calls by one name.
static bool fix_free_sizes(Reading *reading, const Graph *first, const Graph *second,
                           const Permutation *orders) {
    bool has_fixed = false;
    for (size_t i = 0; i < first->inputs.count; i++) {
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

Pair verify_load_pair(Command *command, const char *other) {
    static const Options no_options;
    Context *context = command->context;
    Pair pair = {{load_for_command(command)}};
    pair.readings[1] = load_prepare(context, &no_options, other, NULL);
    pair.graphs[0] = load_graph(pair.readings[0]);
    if (pair.readings[1]->format->lacks_interface)
        pair.readings[1]->outputs = pair.graphs[0]->output_names;
    pair.graphs[1] = load_graph(pair.readings[1]);
    return pair;
}

Findings verify_pair(Command *command, Pair *pair, bool wants_layers) {
    Reading *reading = pair->readings[0], *other = pair->readings[1];
    text_format(&command->report.summary, "%s (%s) against %s (%s)\n", other->path,
                other->format->title, reading->path, reading->format->title);
    const Permutation *orders = match_interfaces(pair->graphs[0], pair->graphs[1]);
    if (fix_free_sizes(reading, pair->graphs[0], pair->graphs[1], orders))
        pair->graphs[0] = load_graph(reading);
    return check_and_report(command, (Check){pair->graphs[0], pair->graphs[1], false, orders,
                                             .wants_layers = wants_layers,
                                             .unverifiable = reading->unverifiable});
}

void command_verify(Command *command) {
    Pair pair = verify_load_pair(command, command->second);
    verify_pair(command, &pair, false);
}
