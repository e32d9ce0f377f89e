#include "commands/written.h"

#include "commands/load.h"
#include "formats/registry.h"
#include "verify/sequence.h"

typedef struct {
    Writing *writing;
    Signature signature;
    Graph *graph; // as it was last read back
} Written;

static bool has_same_sizes(const Graph *graph, const Tensor *inputs) {
    for (size_t i = 0; i < graph_own_input_count(graph); i++) {
        Type type = type_of_tensor(&inputs[i]);
        if (!shape_equal(&type.shape, value_shape(graph->inputs.items[i])))
            return false;
    }
    return true;
}

static bool lacks_batch(const Written *written) {
    return written->writing->target && written->writing->target->lacks_batch;
}

// `shape` as the reader of such a target has a tensor of the interface: with a batch of 1 in front,
// unless that is what the file has left out.
static Shape with_batch(const Value *value, Shape shape) {
    bool had_batch = value_rank(value) > 1 && dim_is(value_dim(value, 0), 1);
    return shape_padded(&shape, MAXIMUM(shape.rank + !had_batch, 2));
}

// What the reader made, between Reshapes that give it the interface of `fitted`.
static Graph *without_added_batches(const Graph *read, const Graph *fitted) {
    Arena *arena = read->context->arena;
    Builder builder = builder_for(graph_create_like(read));
    Value **arguments = NEW_ARRAY(arena, Value *, read->inputs.count);
    for (size_t i = 0; i < read->inputs.count; i++) {
        const Value *input = read->inputs.items[i];
        Type type = input->type;
        int added = type.shape.rank - value_rank(fitted->inputs.items[i]);
        type.shape = shape_without(&type.shape, axes_range(0, added));
        arguments[i] = build_reshape(&builder, graph_add_input(builder.graph, input->name, &type),
                                     input->type.shape);
    }
    Value **outputs = graph_append_copy(builder.graph, read, arguments);
    for (int i = 0; i < graph_output_count(read); i++) {
        int added = value_rank(outputs[i]) - value_rank(graph_output(fitted, i));
        outputs[i] = build_squeeze(&builder, outputs[i], axes_range(0, added));
    }
    graph_set_outputs(builder.graph, outputs, read->output_names.items, read->output_names.count);
    return builder.graph;
}

static Reading *prepare_reading(const Written *written, const Tensor *inputs) {
    static const Options no_options;
    const Graph *fitted = written->signature.graph;
    Context *context = fitted->context;
    const Format *writer = written->writing->format;
    const Format *reader =
        writer->read ? writer : format_reader_named(context, writer->read_back_as);
    Reading *reading = load_prepare(context, &no_options, written->writing->path, reader);
    reading->signature = written->signature.name;
    reading->is_one_of_all = true; // so that its state stays as the file has it
    for (size_t i = 0; i < graph_public_input_count(fitted); i++) {
        const Value *input = fitted->inputs.items[i];
        if (writer->lacks_interface) // naming the outputs would drop an input that they don't need
            PUSH(context->arena, reading->inputs, input->name);
        Shape shape = type_of_tensor(&inputs[i]).shape;
        if (!shape_is_known(value_shape(input)))
            PUSH(context->arena, reading->shapes,
                 (ShapeRequest){input->name,
                                lacks_batch(written) ? with_batch(input, shape) : shape});
    }
    if (writer->lacks_interface)
        reading->outputs = fitted->output_names;
    return reading;
}

// Reads the staged file at the sizes of `inputs`.
static const Graph *read_back(const Check *check, const Tensor *inputs) {
    Written *last = check->user;
    if (last->graph && has_same_sizes(last->graph, inputs))
        return last->graph;
    const Graph *fitted = last->signature.graph;
    Reading *reading = prepare_reading(last, inputs);
    Graph *graph = load_graph(reading);
    readings_check_flags(&reading, 1);
    graph_align_state(graph, fitted);
    REQUIRE(graph->context,
            graph->inputs.count == fitted->inputs.count &&
                graph_output_count(graph) == graph_output_count(fitted),
            "the file has %zu inputs and %d outputs", graph->inputs.count,
            graph_output_count(graph));
    return last->graph = lacks_batch(last) ? without_added_batches(graph, fitted) : graph;
}

static Tensor *run_written(void *user, const Tensor *inputs, const Observer *observer) {
    const Written *written = user;
    return written->writing->format->run_written(&written->signature, inputs, observer);
}

bool target_is_narrowed(const Target *target) {
    return target && target->narrowing->is_allowed && target->narrowing->is_needed;
}

Check check_of_fitted(const Graph *source, const Graph *fitted, const Reading *reading,
                      const Pipeline *pipeline) {
    return (Check){source,
                   fitted,
                   true,
                   pipeline->interface_orders,
                   .unverifiable = reading->unverifiable,
                   .is_narrowed = target_is_narrowed(pipeline->target),
                   .takes_small_integers = pipeline->target && pipeline->target->lacks_64_bits};
}

Findings check_written(Command *command, Check check, Writing *writing, Signature signature) {
    const Format *format = writing->format;
    check.user = &(Written){writing, signature};
    check.encodes_state =
        writing->target && writing->target->encode_state && graph_kept_state_count(check.source);
    if (format->run_written)
        check.run = run_written;
    else if (format->read || format->read_back_as)
        check.read_back = read_back;
    Findings findings = check_and_report(command, check);
    if (findings.trial_count && !check.run && !check.read_back)
        notice(command->context,
               "what was checked is the graph that the file was written from, not the file itself");
    return findings;
}
