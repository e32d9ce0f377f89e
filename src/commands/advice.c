#include "commands/advice.h"

#include "commands/load.h"
#include "commands/profile.h"
#include "verify/sample.h"

#include <stdio.h>
#include <string.h>

typedef enum {
    FIXES_SIZES = 1,
    LIMITS_DETECTIONS = 2,
    NARROWS = 4,
    ALL_HELPING_FLAGS = 7
} HelpingFlag;

typedef struct {
    const Command *failed;
    Reading *reading;
    const Graph *graph; // as it was read, since the passes have changed the one that failed
    unsigned possible;  // HelpingFlags
    SampleStyle style;
    Strings shapes; // values for --shape that fix every free size in that style
    // Of the latest try.
    unsigned tried;
    Text flags;
    const Narrowing *narrowing;
} Advisor;

// Fails if the model can't be read at the sizes of the style. Advice is to be followed as it is
// printed, so this and try_flags read the file with the very flags.
static void choose_shapes(void *argument) {
    Advisor *advisor = argument;
    const Graph *graph = advisor->graph;
    Context *context = graph->context;
    const Shape *shapes = graph_sample_shapes(graph, advisor->style);
    Reading *reading =
        load_prepare(context, advisor->failed->options, advisor->failed->model, NULL);
    advisor->shapes = (Strings){0};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        Text text = {.arena = context->arena};
        text_format(&text, "%s=", input->name);
        for (int axis = 0; axis < shapes[i].rank; axis++)
            text_format(&text, "%s%s", axis ? "," : "", dim_text(context, shapes[i].dims[axis]));
        if (shape_is_known(value_shape(input)))
            continue;
        PUSH(context->arena, advisor->shapes, text_string(&text));
        PUSH(context->arena, reading->shapes, (ShapeRequest){input->name, shapes[i]});
    }
    load_graph(reading);
    advisor->possible |= FIXES_SIZES;
}

static void add_flag(Advisor *advisor, Options *options, const char *name, const char *value) {
    PUSH(advisor->flags.arena, *options, (Option){name, value});
    text_format(&advisor->flags, " --%s%s%s", name, *value ? " " : "", value);
}

static void try_flags(void *argument) {
    Advisor *advisor = argument;
    Context *context = advisor->failed->context;
    Options options = *advisor->failed->options;
    options.capacity = options.count; // so that a new flag goes into a copy
    advisor->flags = (Text){.arena = context->arena};
    for (size_t i = 0; advisor->tried & FIXES_SIZES && i < advisor->shapes.count; i++)
        add_flag(advisor, &options, "shape", advisor->shapes.items[i]);
    if (advisor->tried & LIMITS_DETECTIONS)
        add_flag(advisor, &options, "max-detections", "100");
    if (advisor->tried & NARROWS)
        add_flag(advisor, &options, "narrow", "");
    Graph *graph = load_graph(load_prepare(context, &options, advisor->failed->model, NULL));
    Pipeline pipeline = request_parse(context, &options, advisor->failed->request.writer).pipeline;
    // Past the present obstacle, the model may turn out to need --narrow as well.
    if (pipeline.target && !pipeline.target->narrowing->is_allowed)
        advisor->narrowing = pipeline.target->narrowing;
    pipeline_run(&pipeline, graph, ALL_STAGES);
    profile_certify(pipeline.target, graph);
}

static bool defines_sizes(const Node *node) {
    return operator_has(node->op, DEFINES_SYMBOLS) && !node_is_static(node);
}

// Returns the advice, or "".
static const char *find_advice(Advisor *advisor, const char *cause) {
    Context *context = advisor->failed->context;
    bool offers_sizes = strstr(cause, "--shape");
    advisor->graph = load_graph(advisor->reading);
    if (!option_text(advisor->failed->options, "max-detections") &&
        graph_has_node(advisor->graph, defines_sizes))
        advisor->possible |= LIMITS_DETECTIONS;
    bool may_fix =
        graph_has_free_inputs(advisor->graph) && !option_text(advisor->failed->options, "shape");
    while (may_fix && advisor->style.sizes < SIZE_STYLES &&
           !attempt(context, choose_shapes, advisor))
        advisor->style.sizes++;
    const char *remainder = NULL;
    for (advisor->tried = 1; advisor->tried <= ALL_HELPING_FLAGS; advisor->tried++) {
        if (advisor->narrowing && advisor->narrowing->is_needed && !advisor->narrowing->is_allowed)
            advisor->possible |= NARROWS;
        if (advisor->tried & ~advisor->possible)
            continue;
        if (attempt(context, try_flags, advisor))
            return string_format(
                context->arena, "\nIt converts with%s%s", text_string(&advisor->flags),
                advisor->tried == NARROWS ? "" : " (other numbers may do as well)");
        if (advisor->tried == FIXES_SIZES && offers_sizes)
            remainder = string_copy(context->arena, context->message);
    }
    return remainder ? string_format(context->arena, "\nBut with --shape alone, this is left: %s",
                                     remainder)
                     : "";
}

void refuse_with_advice(const Command *command, Reading *reading) {
    Context *context = command->context;
    const Target *target = command->request.pipeline.target;
    Advisor advisor = {command, reading, .narrowing = target ? target->narrowing : NULL};
    const char *cause = string_copy(context->arena, context->message);
    Status status = context->status;
    Location location = context->location;
    const char *advice = status == STATUS_BAD_USAGE ? "" : find_advice(&advisor, cause);
    (void)snprintf(context->message, sizeof context->message, "%s%s", cause, advice);
    context->status = status;
    context->location = location;
    fail_again(context);
}
