// nnferry view
#include "base/file.h"
#include "commands/flags.h"
#include "commands/load.h"
#include "commands/verify.h"
#include "commands/view/drawing.h"

typedef enum { AS_HTML, AS_SVG, AS_DOT } Kind;

typedef struct {
    Command *command;
    Pair pair;
    Measurements measurements;
} Comparison;

static void compare(void *argument) {
    Comparison *comparison = argument;
    verify_pair(comparison->command, &comparison->pair, &comparison->measurements);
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
    LayerErrors errors = comparison.measurements.layers;
    Sheet sheet = {context, .count = 2,
                   .tolerance = errors.count ? comparison.measurements.tolerance : 0};
    for (int i = 0; i < sheet.count; i++)
        sheet.drawings[i] = drawing_create(title_of(comparison.pair.readings[i]),
                                           comparison.pair.graphs[i], errors);
    return sheet;
}

static Sheet draw_one(Command *command) {
    Context *context = command->context;
    Reading *reading = load_prepare(context, command->options, command->model, NULL);
    flags_check_formats(context, command->options, reading->format->read_settings, NULL);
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
