// nnferry run
#include "base/threads.h"
#include "codegen/compile.h"
#include "commands/command.h"
#include "commands/inputs.h"
#include "commands/load.h"
#include "wire/npy.h"

#include <stdlib.h>

enum { MOST_REPEATS = 10000 };

typedef struct {
    Reading *reading;
    const NamedTensors *data;
    Graph *graph;
    Tensor *outputs;
    double seconds;
} Run;

static void read_model(void *argument) {
    Run *run = argument;
    run->graph = load_graph(run->reading);
}

// Some models can be read only once the sizes, or the settings that they take as inputs, are known.
// The data has both. Returns whether it added anything.
static bool specialise(Run *run, bool fixes_small_inputs) {
    Reading *reading = run->reading;
    Arena *arena = reading->context->arena;
    bool has_added = false;
    FOR_EACH_ITEM (const NamedTensor, array, *run->data) {
        bool is_small = array->name && tensor_count(&array->tensor) <= MOST_TRACKED_SIZES;
        if (fixes_small_inputs && is_small)
            PUSH(arena, reading->fixed, *array);
        else if (!fixes_small_inputs)
            PUSH(arena, reading->shapes,
                 (ShapeRequest){array->name, type_of_tensor(&array->tensor).shape});
        has_added |= is_small || !fixes_small_inputs;
    }
    return has_added;
}

static void read_for_data(Run *run) {
    Context *context = run->reading->context;
    if (attempt(context, read_model, run))
        return;
    Status status = context->status;
    const char *message = string_copy(context->arena, context->message);
    if (status == STATUS_BAD_MODEL && !run->reading->unsupported.entries.count)
        for (int fixes_small_inputs = 0; fixes_small_inputs < 2; fixes_small_inputs++)
            if (specialise(run, fixes_small_inputs) && attempt(context, read_model, run))
                return;
    fail_as(context, status == STATUS_BAD_USAGE ? FAILURE_USAGE : FAILURE_PLAIN, "%s", message);
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Leaves the outputs, and the median time of a call.
static void compute(Run *run, const Tensor *inputs, size_t repeats) {
    const Program *program = graph_compile(run->graph, inputs);
    double *times = NEW_ARRAY(run->graph->context->arena, double, repeats);
    for (size_t i = 0; i < repeats; i++) {
        for (int output = 0; i > 0 && output < graph_output_count(run->graph); output++)
            buffer_release(run->outputs[output].buffer);
        double started = clock_seconds();
        run->outputs =
            program ? program_run(program, inputs, NULL) : graph_run(run->graph, inputs, NULL);
        times[i] = clock_seconds() - started;
    }
    qsort(times, repeats, sizeof *times, compare_times);
    run->seconds = times[repeats / 2];
}

static void write_outputs(const Command *command, const Run *run) {
    Context *context = command->context;
    NamedTensors outputs = {0};
    for (int i = 0; i < graph_output_count(run->graph); i++)
        PUSH(context->arena, outputs,
             (NamedTensor){run->graph->output_names.items[i], run->outputs[i]});
    bool is_single = string_equal(path_ending(command->second), ".npy");
    if (is_single && outputs.count != 1)
        fail_usage(context, "the model has %zu outputs, so they need an .npz file", outputs.count);
    Output *file = output_create(context, command->second);
    if (is_single)
        npy_write(file, run->outputs);
    else
        npz_write(file, &outputs);
}

static void report_outputs(Report *report, const Run *run) {
    enum { MOST_SHOWN = 6 };
    Context *context = run->graph->context;
    report_open(report, "outputs", '[');
    for (int i = 0; i < graph_output_count(run->graph); i++) {
        const Tensor *tensor = &run->outputs[i];
        const char *name = run->graph->output_names.items[i];
        report_open(report, NULL, '{');
        report_string(report, "name", name);
        report_string(report, "dtype", element_name(tensor->element));
        report_open(report, "shape", '[');
        for (int axis = 0; axis < tensor->rank; axis++)
            report_number(report, NULL, (double)tensor->sizes[axis]);
        report_close(report, ']');
        report_close(report, '}');

        Text first = {.arena = context->arena};
        for (int64_t at = 0; at < MINIMUM(tensor_count(tensor), MOST_SHOWN); at++)
            text_format(&first, " %.4g", tensor_real(tensor, at));
        Type type = type_of_tensor(tensor);
        report_line(report, "output", "%s: %s =%s%s", name, type_text(context, &type),
                    text_string(&first), tensor_count(tensor) > MOST_SHOWN ? " ..." : "");
    }
    report_close(report, ']');
}

void command_run(Command *command) {
    Context *context = command->context;
    Reading *reading = load_for_command(command);
    const Request *request = &command->request;
    int64_t repeats = option_integer(context, command->options, "repeat", 1, 1, MOST_REPEATS);
    NamedTensors data = load_data(context, request->data);
    Run run = {reading, &data};
    read_for_data(&run);
    if (run.graph->inputs.count && !request->data)
        fail_usage(context,
                   "run needs --data with the model's inputs, as an .npz, an .npy or an image");

    context->location.file = reading->path;
    const Tensor *inputs = given_inputs(run.graph, request, &data);
    compute(&run, inputs, (size_t)repeats);
    if (command->second)
        write_outputs(command, &run);

    Report *report = &command->report;
    text_format(&report->summary, "%s (%s)\n", reading->path, reading->format->title);
    report_string(report, "format", reading->format->name);
    report_outputs(report, &run);
    report_number(report, "run_seconds", run.seconds);
    report_line(report, "time", "%.1f ms, loading aside", 1000 * run.seconds);
}
