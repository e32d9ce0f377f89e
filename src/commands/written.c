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
        if (!shape_is_known(value_shape(input)))
            PUSH(context->arena, reading->shapes,
                 (ShapeRequest){input->name, type_of_tensor(&inputs[i]).shape});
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
    return last->graph = graph;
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
