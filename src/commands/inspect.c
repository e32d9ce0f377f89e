// nnferry inspect
#include "base/tally.h"
#include "codegen/footprint.h"
#include "codegen/options.h"
#include "commands/command.h"
#include "commands/footprint.h"
#include "commands/interface.h"
#include "commands/load.h"
#include "commands/profile.h"
#include "commands/weights.h"
#include "formats/registry.h"
#include "ops/rule.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Tally operators;
    double multiplies;
    bool has_free_cost;
} Census;

static void take_census(Graph *graph, void *user) {
    Census *census = user;
    FOR_EACH_NODE (node, graph) {
        tally_add(graph->context, &census->operators, operators[node->op].name, NULL);
        double (*cost)(const Node *) = operator_rule(node->op)->cost;
        if (cost && node_is_static(node))
            census->multiplies += cost(node);
        census->has_free_cost |= cost && !node_is_static(node);
    }
}

static int compare_entries(const void *a, const void *b) {
    const TallyEntry *first = *(TallyEntry *const *)a, *second = *(TallyEntry *const *)b;
    return first->count != second->count ? second->count - first->count
                                         : strcmp(first->kind, second->kind);
}

static void report_census(Report *report, Graph *graph) {
    Context *context = graph->context;
    Census census = {0};
    graph_visit(graph, take_census, &census);
    size_t count = census.operators.entries.count;
    if (count)
        qsort(census.operators.entries.items, count, sizeof(TallyEntry *), compare_entries);
    Text list = {.arena = context->arena};
    report_open(report, "operators", '{');
    for (size_t i = 0; i < count; i++) {
        const TallyEntry *entry = census.operators.entries.items[i];
        report_number(report, entry->kind, entry->count);
        text_format(&list, "%s%d %s", i ? ", " : "", entry->count, entry->kind);
    }
    report_close(report, '}');
    report_line(report, "operators", "%d: %s", graph_count_nodes(graph, OP_COUNT),
                text_string(&list));
    WeightSizes weights = weight_sizes(graph, false);
    report_number(report, "parameters", weights.parameters);
    report_number(report, "parameter_bytes", weights.parameter_bytes);
    report_line(report, "parameters", "%s, in %s", report_amount(context, weights.parameters, ""),
                report_amount(context, weights.parameter_bytes, "B"));
    report_number(report, "macs", census.has_free_cost ? NAN : census.multiplies);
    report_line(report, "MACs", "%s",
                census.has_free_cost ? "depend on the free sizes; give --shape"
                                     : report_amount(context, census.multiplies, ""));
}

typedef struct {
    Pipeline pipeline;
    Graph *graph;
} Fitting;

static void try_fitting(void *argument) {
    Fitting *fitting = argument;
    pipeline_run(&fitting->pipeline, fitting->graph, ALL_STAGES);
}

// A refusal is a heading, an indented line for each cause, and advice. This keeps the first causes.
static const char *in_brief(Context *context, const char *message) {
    enum { MOST_CAUSES = 3 };
    Strings lines = string_split(context->arena, message, '\n');
    Text brief = {.arena = context->arena};
    int causes = 0;
    text_append(&brief, lines.count ? lines.items[0] : "");
    for (size_t i = 1; i < lines.count; i++) {
        const char *cause = lines.items[i] + strspn(lines.items[i], " "),
                   *end = strstr(cause, "): ");
        if (cause != lines.items[i] && causes++ < MOST_CAUSES)
            text_format(&brief, "%s %.*s", causes > 1 ? "," : "",
                        (int)(end ? (size_t)(end + 1 - cause) : strlen(cause)), cause);
    }
    if (causes > MOST_CAUSES)
        text_format(&brief, " and %d more", causes - MOST_CAUSES);
    return text_string(&brief);
}

// The pipeline of a conversion with no flags but the command's --narrow and, if not NULL, a
// profile.
static Pipeline pipeline_to(const Command *command, const Format *writer, const char *profile) {
    Context *context = command->context;
    Options options = {0};
    if (profile)
        PUSH(context->arena, options, (Option){"profile", profile});
    if (option_text(command->options, "narrow"))
        PUSH(context->arena, options, (Option){"narrow", ""});
    return request_parse(context, &options, writer).pipeline;
}

static void report_targets(Command *command, const Graph *graph, const Graph *fixed) {
    Context *context = command->context;
    Report *report = &command->report;
    Notice *own = context->notices; // what a target would have to say belongs to `convert`
    Strings willing = {0};
    report_open(report, "targets", '{');
    for (const Format *const *format = formats; *format; format++) {
        if (!(*format)->write)
            continue;
        Pipeline pipeline = pipeline_to(command, *format, NULL);
        bool needs_sizes = pipeline.target && pipeline.target->needs_fixed_sizes;
        Fitting fitting = {pipeline, graph_clone(needs_sizes ? fixed : graph)};
        context->notices = NULL;
        bool takes = attempt(context, try_fitting, &fitting);
        report_open(report, (*format)->name, '{');
        report_flag(report, "accepts", takes);
        report_string(report, "reason", takes ? NULL : context->message);
        report_close(report, '}');
        if (takes)
            PUSH(context->arena, willing, (*format)->name);
        else
            report_line(report, "not to", "%s: %s", (*format)->name,
                        in_brief(context, context->message));
        graph_discard(fitting.graph);
    }
    context->notices = own;
    report_close(report, '}');
    report_line(report, "converts to", "%s",
                string_join(context->arena, willing.items, willing.count));
}

typedef struct {
    Pipeline pipeline;
    Graph *graph;
    Obstacles obstacles;
} Trial;

static void try_profile(void *argument) {
    Trial *trial = argument;
    pipeline_run(&trial->pipeline, trial->graph, ALL_STAGES);
    const Target *target = trial->pipeline.target;
    target->hardware->certify(target, trial->graph, &trial->obstacles);
}

static void report_obstacles(Report *report, const Obstacles *obstacles) {
    report_open(report, "obstacles", '[');
    FOR_EACH (const Obstacle *, obstacle, obstacles->list) {
        report_open(report, NULL, '{');
        report_string(report, "reason", obstacle->reason);
        report_string(report, "advice", obstacle->advice);
        report_open(report, "layers", '[');
        for (size_t j = 0; j < obstacle->layers.count; j++)
            report_string(report, NULL, obstacle->layers.items[j]);
        report_close(report, ']');
        report_close(report, '}');
    }
    report_close(report, ']');
}

// The summary names one layer for each reason, unless this is the profile that was asked about.
static void report_profile(Command *command, const Format *format, const char *name,
                           const Graph *graph) {
    Context *context = command->context;
    Report *report = &command->report;
    Trial trial = {pipeline_to(command, format, name), graph_clone(graph)};
    if (!attempt(context, try_profile, &trial))
        obstacles_add(context, &trial.obstacles, as_one_line(context->arena, context->message),
                      NULL, "");
    bool fits = !trial.obstacles.list.count;
    report_open(report, name, '{');
    report_flag(report, "accepts", fits);
    report_obstacles(report, &trial.obstacles);
    report_close(report, '}');
    report_line(report, "profile", "%s: %s", name, fits ? "fits" : "doesn't fit");
    size_t most = option_text(command->options, "profile") ? SIZE_MAX : 1;
    for (size_t i = 0; i < trial.obstacles.list.count; i++) { // too long for report_line
        text_format(&report->summary, "%16s", "");
        text_append_in_line(&report->summary,
                            obstacle_text(context, trial.obstacles.list.items[i], most));
        text_append(&report->summary, "\n");
    }
    graph_discard(trial.graph);
}

typedef struct {
    const Request *request;
    const Reading *reading;
    Graph *graph;
} Batching;

static void try_fixing_batch(void *argument) {
    Batching *batching = argument;
    batching->graph = profile_fix_batch(batching->request, batching->reading, batching->graph);
}

// As a target that needs known sizes gets it. If that fails, the free batch is the obstacle.
static const Graph *with_fixed_batch(const Command *command, const Reading *reading) {
    Context *context = command->context;
    Notice *own = context->notices;
    context->notices = NULL;
    Batching fixed = {&command->request, reading, reading->builder->graph};
    attempt(context, try_fixing_batch, &fixed);
    context->notices = own;
    return fixed.graph;
}

static void report_profiles(Command *command, const Graph *fixed) {
    Context *context = command->context;
    const Format *format = format_writer_named(context, "tflite");
    option_choice(context, command->options, "profile", format->profiles, 0);
    const char *chosen = option_text(command->options, "profile");
    Notice *own = context->notices;
    context->notices = NULL;
    report_open(&command->report, "profiles", '{');
    for (const char *const *name = format->profiles; *name; name++)
        if (!chosen || string_equal(chosen, *name))
            report_profile(command, format, *name, fixed);
    report_close(&command->report, '}');
    context->notices = own;
}

// The memory of generated C, if a flag asks about that.
static void report_program(Command *command, const Reading *reading) {
    Context *context = command->context;
    const Options *options = command->options;
    bool is_wanted = command->request.lists_layers;
    for (const char *const *flag = program_flags; *flag; flag++)
        is_wanted |= option_text(options, *flag) != NULL;
    if (!is_wanted)
        return;
    context->location = (Location){reading->path};
    Request request = command->request;
    request.pipeline =
        pipeline_for(context, program_target(context, program_forms_of(context, options)),
                     option_text(options, "narrow"));
    Graph *graph = profile_fix_batch(&request, reading, reading->builder->graph);
    pipeline_run(&request.pipeline, graph, ALL_STAGES);
    report_footprint(&command->report,
                     program_within_budgets(graph, program_options_of(context, options)), true);
}

// Outside the list of signatures, all is about the first.
static void report_interfaces(Report *report, Readings readings) {
    Report first = report_create(report->json.arena);
    report_interface(&first, readings.items[0]->builder->graph);
    report_include(report, &first, readings.count == 1);
    if (readings.count == 1)
        return;
    report_open(report, "signatures", '[');
    FOR_EACH (const Reading *, reading, readings) {
        report_signature(report, reading->signature);
        report_interface(report, reading->builder->graph);
        report_close(report, '}');
    }
    report_close(report, ']');
    text_append(&report->summary, "of the first signature\n");
}

void command_inspect(Command *command) {
    Report *report = &command->report;
    Reading *reading = load_for_command(command);
    Readings readings = load_signatures(reading, true);
    Graph *graph = reading->builder->graph;
    text_format(&report->summary, "%s (%s)\n", reading->path, reading->format->title);
    report_string(report, "format", reading->format->name);
    report_interfaces(report, readings);
    report_metadata(report, graph);
    report_census(report, graph);
    const Graph *fixed = with_fixed_batch(command, reading);
    report_targets(command, graph, fixed);
    report_profiles(command, fixed);
    report_program(command, reading);
}
