// nnferry convert
#include "base/threads.h"
#include "commands/advice.h"
#include "commands/check.h"
#include "commands/flags.h"
#include "commands/inputs.h"
#include "commands/load.h"
#include "commands/profile.h"
#include "commands/quantization.h"
#include "formats/registry.h"

static void check_interface(const Graph *written, const Graph *fitted) {
    Context *context = written->context;
    REQUIRE(context,
            written->inputs.count == fitted->inputs.count &&
                graph_output_count(written) == graph_output_count(fitted),
            "the file has %zu inputs and %d outputs", written->inputs.count,
            graph_output_count(written));
}

typedef struct {
    Writing *writing;
    Graph *graph; // as it was last read back
} Written;

static bool has_same_sizes(const Graph *graph, const Tensor *inputs) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        Type type = type_of_tensor(&inputs[i]);
        if (!shape_equal(&type.shape, value_shape(graph->inputs.items[i])))
            return false;
    }
    return true;
}

// Reads the staged file at the sizes of `inputs`.
static const Graph *read_back(const Check *check, const Tensor *inputs) {
    static const Options no_options;
    Written *last = check->user;
    if (last->graph && has_same_sizes(last->graph, inputs))
        return last->graph;
    const Writing *writing = last->writing;
    Context *context = writing->context;
    const Format *writer = writing->format;
    const Format *reader =
        writer->read ? writer : format_reader_named(context, writer->read_back_as);
    Reading *reading = load_prepare(context, &no_options, writing->path, reader);
    for (size_t i = 0; i < writing->graph->inputs.count; i++) {
        const Value *input = writing->graph->inputs.items[i];
        if (writer->lacks_interface) // naming the outputs would drop an input that they don't need
            PUSH(context->arena, reading->inputs, input->name);
        if (!shape_is_known(value_shape(input)))
            PUSH(context->arena, reading->shapes,
                 (ShapeRequest){input->name, type_of_tensor(&inputs[i]).shape});
    }
    if (writer->lacks_interface)
        reading->outputs = writing->graph->output_names;
    Graph *written = load_graph(reading);
    check_interface(written, writing->graph);
    return last->graph = written;
}

static Tensor *run_written(void *user, const Tensor *inputs, const Observer *observer) {
    Writing *writing = ((Written *)user)->writing;
    return writing->format->run_written(writing, inputs, observer);
}

// Whether --narrow has made a difference.
static bool is_narrowed(const Target *target) {
    return target && target->narrowing->is_allowed && target->narrowing->is_needed;
}

// The check of a graph that `pipeline` has fitted.
static Check check_of_fitted(const Graph *source, const Graph *fitted, const Reading *reading,
                             const Pipeline *pipeline) {
    return (Check){source,
                   fitted,
                   true,
                   pipeline->interface_orders,
                   .unverifiable = reading->unverifiable,
                   .is_narrowed = is_narrowed(pipeline->target),
                   .takes_small_integers = pipeline->target && pipeline->target->lacks_64_bits};
}

static void check_written(Command *command, const Graph *source, const Reading *reading,
                          Writing *writing, const Tensor *inputs) {
    const Format *format = writing->format;
    Check check = check_of_fitted(source, writing->graph, reading, &command->request.pipeline);
    check.user = &(Written){writing};
    check.inputs = inputs;
    if (format->run_written)
        check.run = run_written;
    else if (format->read || format->read_back_as)
        check.read_back = read_back;
    if (check_and_report(command, check).trial_count && !check.run && !check.read_back)
        notice(command->context,
               "what was checked is the graph that the file was written from, not the file itself");
}

typedef struct {
    Pipeline *pipeline;
    Graph *graph;
    unsigned stages;
} Fitting;

static void run_passes(void *argument) {
    const Fitting *fitting = argument;
    pipeline_run(fitting->pipeline, fitting->graph, fitting->stages);
}

// The dump is committed at once, since it is wanted most when this or what follows fails.
static void fit(const Command *command, Reading *reading, Fitting fitting) {
    bool fits = attempt(command->context, run_passes, &fitting);
    if (fitting.pipeline->dump)
        outputs_commit(command->context);
    if (!fits)
        refuse_with_advice(command, reading);
}

// A quantized file is checked against the quantized graph. That leaves the rewrites before the
// rounding, so they are checked on a float conversion of their own.
static void check_float_conversion(Command *command, const Graph *source, Reading *reading) {
    Graph *graph = graph_clone(source);
    Pipeline pipeline = command->request.pipeline;
    pipeline.dump = NULL;
    fit(command, reading, (Fitting){&pipeline, graph, ALL_STAGES & ~STAGE_PREPARE});
    Command aside = *command;
    aside.report = (Report){{.arena = command->context->arena}, {.arena = command->context->arena}};
    check_and_report(&aside, check_of_fitted(source, graph, reading, &pipeline));
    if (aside.mismatch)
        *command = aside;
    graph_discard(graph);
}

static void report_conversion(Command *command, const Reading *reading, const Writing *writing,
                              int read_count) {
    Report *report = &command->report;
    const Graph *graph = writing->graph;
    double bytes = (double)outputs_size(command->context);
    text_format(&report->summary, "%s (%s) -> %s (%s, %s)\n", reading->path, reading->format->title,
                writing->path, writing->format->title, report_amount(command->context, bytes, "B"));
    report_string(report, "from", reading->format->name);
    report_string(report, "to", writing->format->name);
    report_string(report, "file", writing->path);
    report_number(report, "bytes", bytes);
    report_interface(report, graph);

    int before = reading->source_node_count ? reading->source_node_count : read_count;
    int after = writing->operator_count, transposes = writing->transpose_count;
    report_number(report, "operators_before", before);
    report_number(report, "operators_after", after);
    report_number(report, "transposes", transposes);
    report_line(report, "operators", "%d -> %d, with %d transpose%s", before, after, transposes,
                transposes == 1 ? "" : "s");
}

static void name_the_cause(Command *command) {
    if (command->mismatch)
        command->mismatch =
            string_format(command->context->arena, "%s\nNothing was written. %s", command->mismatch,
                          is_narrowed(command->request.pipeline.target)
                              ? "The 32 bits that --narrow accepts may be too few for this data."
                              : "This is a fault in nnferry; please report it.");
}

// Parses the flags, and finds the model's format.
static Reading *prepare(Command *command, const char *path) {
    Context *context = command->context;
    const Options *options = command->options;
    const char *to = option_text(options, "to");
    const Format *writer = to ? format_writer_named(context, to) : format_writer_for(context, path);
    command->request = request_parse(context, options, writer);
    if (string_equal(command->request.dump_path, path))
        fail_usage(context, "--dump-passes needs a file of its own, not the output");
    Reading *reading = load_prepare(context, options, command->model, NULL);
    flags_check_formats(context, options, reading->format->read_settings, writer->write_settings);
    return reading;
}

void command_convert(Command *command) {
    Context *context = command->context;
    const char *path = path_trimmed(context, command->second);
    Reading *reading = prepare(command, path);
    Request *request = &command->request;
    Pipeline *pipeline = &request->pipeline;
    const Target *target = pipeline->target;

    Graph *source = load_graph(reading);
    context->location.file = reading->path;
    if (target && target->hardware)
        source = profile_fix_batch(request, reading, source);
    int read_count = graph_count_nodes(source, OP_COUNT);
    load_data(context, request->data); // so that the output can't take its place
    pipeline->dump = request->dump_path ? output_create(context, request->dump_path) : NULL;
    pipeline_dump(pipeline, source, "reading");
    pipeline_run(pipeline, source, STAGE_PREPARE);

    Quantizing quantizing = {0};
    if (request->quantize && request->verifies)
        check_float_conversion(command, source, reading);
    if (command->mismatch) {
        name_the_cause(command);
        return;
    }
    if (request->quantize)
        source = quantize_as_requested(request, source, &quantizing);

    Graph *graph = request->verifies ? graph_clone(source) : source;
    // The quantizer has made the earlier stages of a quantized model.
    unsigned stages = request->quantize ? STAGE_FIT | STAGE_NAME : ALL_STAGES & ~STAGE_PREPARE;
    fit(command, reading, (Fitting){pipeline, graph, stages});
    int certified = profile_certify(target, graph);

    Writing writing = {context,
                       command->options,
                       path,
                       graph,
                       target,
                       request->writer,
                       .operator_count = graph_count_nodes(graph, OP_COUNT),
                       .transpose_count = graph_count_nodes(graph, OP_TRANSPOSE)};
    request->writer->write(&writing);
    report_conversion(command, reading, &writing, read_count);
    profile_report(&command->report, target, certified);

    if (request->verifies)
        check_written(command, source, reading, &writing,
                      request->quantize ? quantizing_inputs(&quantizing, source) : NULL);
    else
        report_check_skipped(&command->report);
    name_the_cause(command);
    if (request->quantize)
        report_quantization(command, &quantizing, &writing);
    double seconds = clock_seconds() - command->started;
    report_number(&command->report, "seconds", seconds);
    report_line(&command->report, "time", "%.0f ms", 1000 * seconds);
}
