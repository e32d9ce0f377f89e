#include "commands/report.h"

#include "ir/state.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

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

// Leaves its object open, and returns how the summary shows it.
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
    return string_format(context->arena, "%s: %s%s", name, type_text(context, &value->type), scale);
}

static void report_tensor(Report *report, const char *label, const char *name, const Value *value) {
    report_line(report, label, "%s", open_tensor(report, name, value));
    report_close(report, '}');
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
            report_line(report, "state", "in as %s, out as %s", before->name,
                        state_after_name(graph, i));
        } else if (count <= MOST_SHOWN) {
            report_line(report, "state", "%s", text);
        }
        report_close(report, '}');
        bytes += (double)tensor_bytes(&graph->state.items[i].initial);
    }
    report_close(report, ']');
    if (graph_kept_state_count(graph) > MOST_SHOWN)
        report_line(report, "state", "%zu pieces, in %s", count,
                    report_amount(graph->context, bytes, "B"));
}

void report_interface(Report *report, const Graph *graph) {
    report_open(report, "inputs", '[');
    for (size_t i = 0; i < graph_public_input_count(graph); i++)
        report_tensor(report, "input", graph->inputs.items[i]->name, graph->inputs.items[i]);
    report_close(report, ']');
    report_open(report, "outputs", '[');
    for (int i = 0; i < graph_public_output_count(graph); i++)
        report_tensor(report, "output", graph->output_names.items[i], graph_output(graph, i));
    report_close(report, ']');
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
