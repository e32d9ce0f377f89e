// nnferry view
#include "base/file.h"
#include "commands/load.h"
#include "commands/verify.h"
#include "commands/view/drawing.h"

// Single layers that were quantized are coloured by this, unless the user gives a tolerance.
#define QUANTIZED_TOLERANCE 5e-2

typedef enum { AS_HTML, AS_SVG, AS_DOT } Kind;

typedef struct {
    Command *command;
    Pair pair;
    Findings findings;
} Comparison;

static void compare(void *argument) {
    Comparison *comparison = argument;
    comparison->findings = verify_pair(comparison->command, &comparison->pair, true);
}

static const char *title_of(const Reading *reading) {
    return string_format(reading->context->arena, "%s (%s)", path_name(reading->path),
                         reading->format->title);
}

// A picture is wanted most when the two differ, so that is no failure here.
static Sheet draw_both(Command *command) {
    Context *context = command->context;
    Comparison comparison = {command, verify_load_pair(command, command->other)};
    if (!attempt(context, compare, &comparison))
        notice(context, "%s", context->message);
    if (command->mismatch)
        notice(context, "%s", command->mismatch);
    command->mismatch = NULL;
    LayerErrors errors = comparison.findings.layers;
    bool is_coarse = !command->request.tolerance &&
                     graph_is_quantized_from(comparison.pair.graphs[1], comparison.pair.graphs[0]);
    Sheet sheet = {context, .count = 2};
    if (errors.count)
        sheet.tolerance = is_coarse ? QUANTIZED_TOLERANCE : comparison.findings.tolerance;
    for (int i = 0; i < sheet.count; i++)
        sheet.drawings[i] = drawing_create(title_of(comparison.pair.readings[i]),
                                           comparison.pair.graphs[i], errors);
    return sheet;
}

static Sheet draw_one(Command *command) {
    Context *context = command->context;
    Reading *reading = load_for_command(command);
    Drawing drawing = drawing_create(title_of(reading), load_graph(reading), (LayerErrors){0});
    text_format(&command->report.summary, "%s (%s)\n", reading->path, reading->format->title);
    return (Sheet){context, {drawing}, 1};
}

static Bytes print(const Sheet *sheet, Kind kind) {
    Text text = kind == AS_HTML ? page_print(sheet) : dot_print(sheet, 0, sheet->count);
    return kind == AS_SVG ? bytes_of_string(graphviz_draw(sheet->context, text))
                          : text_bytes(&text);
}

void command_view(Command *command) {
    static const char *const endings[] = {
        [AS_HTML] = ".html", [AS_SVG] = ".svg", [AS_DOT] = ".dot", NULL};
    Context *context = command->context;
    const char *path = command->second;
    int kind = string_index(endings, path_ending(path));
    if (kind < 0)
        fail_usage(context, "the name of a drawing must end in .html, .svg or .dot, unlike '%s'",
                   path);
    Sheet sheet = command->other ? draw_both(command) : draw_one(command);
    context->location = (Location){0};
    Output *output = output_create(context, path);
    Bytes bytes = print(&sheet, (Kind)kind);
    output_write(output, bytes.data, bytes.size);
    report_string(&command->report, "file", path);
    report_number(&command->report, "bytes", (double)bytes.size);
    report_line(&command->report, "drawn", "%s (%s)", path,
                report_amount(context, (double)bytes.size, "B"));
}
