#include "commands/report.h"

#include "ir/state.h"
#include "passes/interface/image.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void begin_member(Report *report, const char *key) {
    text_append(&report->json, report->follows_member ? ", " : "");
    report->follows_member = true;
    if (key) {
        text_append_quoted(&report->json, key);
        text_append(&report->json, ": ");
    }
}

Report report_create(Arena *arena) {
    return (Report){{.arena = arena}, {.arena = arena}};
}

Report report_take(Report *report) {
    Report taken = *report;
    *report = report_create(report->json.arena);
    return taken;
}

void report_include(Report *report, const Report *part, bool with_lines) {
    if (part->json.size) {
        begin_member(report, NULL);
        text_append_bytes(&report->json, part->json.data, part->json.size);
    }
    if (with_lines && part->summary.size)
        text_append_bytes(&report->summary, part->summary.data, part->summary.size);
}

void report_string(Report *report, const char *key, const char *string) {
    begin_member(report, key);
    if (string)
        text_append_quoted(&report->json, string);
    else
        text_append(&report->json, "null");
}

void report_number(Report *report, const char *key, double number) {
    begin_member(report, key);
    if (isfinite(number))
        text_append_double(&report->json, number);
    else
        text_append(&report->json, "null");
}

void report_flag(Report *report, const char *key, bool flag) {
    begin_member(report, key);
    text_append(&report->json, flag ? "true" : "false");
}

void report_open(Report *report, const char *key, char bracket) {
    begin_member(report, key);
    text_append_bytes(&report->json, &bracket, 1);
    report->follows_member = false;
}

void report_close(Report *report, char bracket) {
    text_append_bytes(&report->json, &bracket, 1);
    report->follows_member = true;
}

void report_line(Report *report, const char *label, const char *format, ...) {
    char line[MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_format(&report->summary, "  %-11s ", label);
    text_append_in_line(&report->summary, line);
    text_append(&report->summary, "\n");
}

const char *as_one_line(Arena *arena, const char *message) {
    Text line = {.arena = arena};
    for (; *message; message++) {
        text_append_bytes(&line, *message == '\n' ? " " : message, 1);
        message += *message == '\n' ? strspn(message + 1, " ") : 0;
    }
    return text_string(&line);
}

// A notice without its quoted names and its numbers.
static const char *kind_of_notice(Arena *arena, const char *text) {
    Text kind = {.arena = arena};
    for (const char *at = text; *at; at++) {
        const char *end =
            *at == '\'' && (at == text || at[-1] == ' ') ? strchr(at + 1, '\'') : NULL;
        if (end)
            at = end;
        else if (!isdigit((unsigned char)*at))
            text_append_bytes(&kind, at, 1);
    }
    return text_string(&kind);
}

void report_notices(Report *report, const Notice *notices) {
    enum { MOST_ALIKE = 3 };
    Arena *arena = report->json.arena;
    Map kinds = {arena};
    int hidden = 0;
    report_open(report, "notices", '[');
    for (const Notice *each = notices; each; each = each->next) {
        int **seen = (int **)map_slot(&kinds, bytes_of_string(kind_of_notice(arena, each->text)));
        *seen = *seen ? *seen : NEW(arena, int);
        report_string(report, NULL, each->text);
        if (++**seen <= MOST_ALIKE)
            report_line(report, "note", "%s", as_one_line(arena, each->text));
        else
            hidden++;
    }
    report_close(report, ']');
    if (hidden)
        report_line(report, "note", "and %d more like those; --json lists all", hidden);
}

static Dim list_symbol(void *user, Dim symbol) {
    Text *list = user;
    const char *name =
        string_format(list->arena, " %s,", dim_text(arena_context(list->arena), symbol));
    if (!strstr(text_string(list), name))
        text_append(list, name);
    return symbol;
}

// A long formula shows only what it depends on, as in `f(height, width)`.
static const char *brief_type_text(Context *context, const Type *type) {
    enum { LONGEST_FORMULA = 40 };
    Text text = {.arena = context->arena};
    text_format(&text, "%s[", element_name(type->element));
    for (int axis = 0; axis < type->shape.rank; axis++) {
        const char *size = dim_text(context, type->shape.dims[axis]);
        Text symbols = {.arena = context->arena};
        dim_substitute(context, type->shape.dims[axis], list_symbol, &symbols);
        if (strlen(size) > LONGEST_FORMULA && strlen(size) > symbols.size)
            size = dim_depends_on_data(context, type->shape.dims[axis])
                       ? "f(the data)"
                       : string_format(context->arena, "f(%.*s)", (int)symbols.size - 2,
                                       symbols.data + 1);
        text_format(&text, "%s%s", axis ? ", " : "", size);
    }
    text_append(&text, "]");
    return text_string(&text);
}

// Leaves its object open, and returns how the summary shows its type.
static const char *open_tensor(Report *report, const char *name, const Value *value) {
    Context *context = value->graph->context;
    const Quantization *quantization = value->type.quantization;
    const char *scale = "";
    report_open(report, NULL, '{');
    report_string(report, "name", name);
    report_string(report, "dtype", element_name(value->type.element));
    report_open(report, "shape", '[');
    for (int i = 0; i < value_rank(value); i++) {
        Dim dim = value_dim(value, i);
        DimView view = dim_view(context, dim);
        if (dim_is_known(dim))
            report_number(report, NULL, (double)dim_value(dim));
        else
            report_string(report, NULL, view.name ? view.name : dim_text(context, dim));
    }
    report_close(report, ']');
    if (quantization && quantization->count == 1) {
        report_number(report, "scale", quantization->scales[0]);
        report_number(report, "zero_point", quantization->zero_points[0]);
        scale = string_format(context->arena, ", scale %g, zero point %d", quantization->scales[0],
                              quantization->zero_points[0]);
    }
    return string_format(context->arena, "%s%s", brief_type_text(context, &value->type), scale);
}

// What the app must do to a picture for this input, if that is known.
static const char *image_text(const Value *input) {
    Context *context = input->graph->context;
    PixelScaling scaling = metadata_scaling(input->graph, input->name);
    int channels = image_layout(value_shape(input)).channels;
    if (!scaling.is_given || !channels)
        return "";
    if (input->type.element == ELEMENT_UINT8 && type_stores_pixels(&input->type, &scaling))
        scaling = (PixelScaling){{0}, {1, 1, 1, 1}, scaling.is_bgr};
    return string_format(context->arena, ", %s", scaling_text(context, &scaling, channels));
}

// Tensors of one type, which share a line if there are many.
typedef struct {
    const char *type;
    Strings names;
} Group;

static void report_tensors(Report *report, const Graph *graph, bool are_inputs) {
    Arena *arena = graph->context->arena;
    const char *label = are_inputs ? "input" : "output";
    size_t count =
        are_inputs ? graph_public_input_count(graph) : (size_t)graph_public_output_count(graph);
    VECTOR(Group *) groups = {0};
    Map by_type = {arena};
    report_open(report, are_inputs ? "inputs" : "outputs", '[');
    for (size_t i = 0; i < count; i++) {
        const Value *value = are_inputs ? graph->inputs.items[i] : graph_output(graph, (int)i);
        const char *name = are_inputs ? value->name : graph->output_names.items[i];
        const char *type = open_tensor(report, name, value);
        report_close(report, '}');
        if (are_inputs && count <= MOST_LINES)
            type = string_format(arena, "%s%s", type, image_text(value));
        Group *group = count > MOST_LINES ? map_get(&by_type, type) : NULL;
        if (!group) {
            group = COPY_ARRAY(arena, Group, &(Group){type}, 1);
            map_put(&by_type, type, group);
            PUSH(arena, groups, group);
        }
        PUSH(arena, group->names, name);
    }
    report_close(report, ']');
    for (size_t i = 0; i < MINIMUM(groups.count, (size_t)MOST_LINES); i++) {
        Strings names = groups.items[i]->names;
        count -= names.count;
        report_line(report, label, "%s: %s",
                    names.count <= 3
                        ? string_join(arena, names.items, names.count)
                        : string_format(arena, "%s, %s ... %s (%zu)", names.items[0],
                                        names.items[1], names.items[names.count - 1], names.count),
                    groups.items[i]->type);
    }
    if (count)
        report_line(report, label, "and %zu more; --json lists all", count);
}

// A model may have hundreds of pieces, which matter little to its user unless they are explicit.
static void report_state(Report *report, const Graph *graph) {
    enum { MOST_SHOWN = 4 };
    size_t count = graph->state.count;
    double bytes = 0;
    report_open(report, "state", '[');
    for (size_t i = 0; i < count; i++) {
        const Value *before = state_before(graph, i);
        const char *text = open_tensor(report, graph->state.items[i].name, before);
        if (graph->exposes_state) {
            report_string(report, "input", before->name);
            report_string(report, "output", state_after_name(graph, i));
            if (i < MOST_LINES)
                report_line(report, "state", "in as %s, out as %s", before->name,
                            state_after_name(graph, i));
        } else if (count <= MOST_SHOWN) {
            report_line(report, "state", "%s: %s", graph->state.items[i].name, text);
        }
        report_close(report, '}');
        bytes += (double)tensor_bytes(&graph->state.items[i].initial);
    }
    report_close(report, ']');
    if (count > (graph->exposes_state ? MOST_LINES : (size_t)MOST_SHOWN))
        report_line(report, "state", "%zu pieces, in %s", count,
                    report_amount(graph->context, bytes, "B"));
}

void report_interface(Report *report, const Graph *graph) {
    report_tensors(report, graph, true);
    report_tensors(report, graph, false);
    report_state(report, graph);
}

void report_signature(Report *report, const char *name) {
    report_open(report, NULL, '{');
    report_string(report, "name", name);
    text_append(&report->summary, "signature ");
    text_append_in_line(&report->summary, name);
    text_append(&report->summary, "\n");
}

const char *report_amount(Context *context, double amount, const char *unit) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    size_t prefix = 0;
    for (; amount >= 1000 && prefix + 1 < COUNT_OF(prefixes); prefix++)
        amount /= 1000;
    return string_format(context->arena, "%.*f%s%s%s", prefix ? 1 : 0, amount,
                         prefix || *unit ? " " : "", prefixes[prefix], unit);
}
