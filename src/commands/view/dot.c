// Drawings in Graphviz's language.
#include "commands/view/drawing.h"

#include <math.h>
#include <string.h>

enum { LONGEST_LABEL = 34, LONGEST_TOOLTIP = 600, LARGE_DRAWING = 400 };

// At most the last `most` bytes, which tell most of a name. In a string Graphviz reads both
// entities and backslashes.
static void append_escaped(Text *text, const char *string, size_t most) {
    Text printable = {.arena = text->arena};
    text_append_printable(&printable, string);
    const char *rest = text_string(&printable);
    if (printable.size > most) {
        text_append(text, "...");
        for (rest += printable.size - most; (*rest & 0xC0) == 0x80;)
            rest++;
    }
    for (; *rest; rest++) {
        bool is_not_in_xml =
            string_starts_with(rest, "\xEF\xBF\xBE") || string_starts_with(rest, "\xEF\xBF\xBF");
        rest += is_not_in_xml ? 2 : 0;
        if (strchr("&<>\"", *rest))
            text_format(text, "&#%d;", *rest);
        else if (*rest == '\\')
            text_append(text, "\\\\");
        else
            text_append_bytes(text, is_not_in_xml ? "?" : *rest == '\n' ? " " : rest, 1);
    }
}

const ErrorColour error_colours[] = {
    {0.1, "#d3ecd5"}, {1, "#f3f0b8"}, {100, "#f9c48a"}, {INFINITY, "#f08a80"}, {0}};

static const char *colour_of(const Sheet *sheet, const Box *box) {
    if (sheet->tolerance > 0) {
        const ErrorColour *step = error_colours;
        while (step->colour && !(box->error <= step->tolerances * sheet->tolerance))
            step++;
        return step->colour ? step->colour : "#f1f3f5";
    }
    if (!box->node)
        return "#ffffff";
    Operator op = box->node->op;
    if (operator_has(op, WEIGHTED) || op == OP_MATMUL || op == OP_ATTENTION)
        return "#cfe2f8";
    if (operator_has(op, ELEMENTWISE))
        return "#fdeccd";
    return operator_has(op, COPIES) ? "#e9ecef" : "#d9efdc";
}

static void print_line(Text *text, const char *line) {
    text_append(text, *line ? "\\n" : "");
    append_escaped(text, line, LONGEST_LABEL);
}

// Shapes stand in the boxes, since labels on long arrows make Graphviz slow, or make it crash.
static void print_box(Text *text, const Sheet *sheet, int side, size_t index) {
    const Box *box = &sheet->drawings[side].boxes.items[index];
    text_format(text, "  m%db%zu [id=\"m%db%zu\", fillcolor=\"%s\", label=\"%s", side, index, side,
                index, colour_of(sheet, box), box->kind);
    print_line(text, box->name);
    if (box->value)
        print_line(text, shape_text(sheet->context, value_shape(box->value)));
    if (!isnan(box->error))
        print_line(text, string_format(text->arena, "error %.1e", box->error));
    text_append(text, "\"");
    if (!box->node)
        text_append(text, ", penwidth=2");
    if (box->reason) {
        text_append(text, ", color=\"#8e44ad\", penwidth=2, tooltip=\"");
        append_escaped(text, box->reason, LONGEST_TOOLTIP);
        text_append(text, "\"");
    }
    text_append(text, "];\n");
}

static void print_drawing(Text *text, const Sheet *sheet, int side) {
    const Drawing *drawing = &sheet->drawings[side];
    int depth = 0;
    for (size_t i = 0; i < drawing->boxes.count; i++) {
        const Box *box = &drawing->boxes.items[i];
        for (; depth > box->depth - (box->frame != NULL); depth--)
            text_append(text, "  }\n");
        if (box->frame)
            text_format(text, "  subgraph cluster_m%db%zu { label=\"%s\";\n", side, i, box->frame);
        depth = box->depth;
        print_box(text, sheet, side, i);
    }
    for (; depth > 0; depth--)
        text_append(text, "  }\n");
    FOR_EACH_ITEM (const Arrow, arrow, drawing->arrows)
        text_format(text, "  m%db%zu -> m%db%zu%s;\n", side, arrow->from, side, arrow->to,
                    arrow->enters_subgraph ? " [style=dashed]" : "");
}

Text dot_print(const Sheet *sheet, int first, int end) {
    Text text = {.arena = sheet->context->arena};
    text_append(&text, "digraph model {\n"
                       "  graph [fontname=Helvetica, color=\"#adb5bd\", ranksep=0.25];\n"
                       "  node [fontname=Helvetica, fontsize=10, shape=box, margin=\"0.1,0.04\",\n"
                       "        style=\"filled,rounded\", color=\"#495057\"];\n"
                       "  edge [arrowsize=0.6, color=\"#868e96\"];\n");
    for (int side = first; side < end; side++) {
        // Graphviz's last refinements take far longer than its layout.
        if (sheet->drawings[side].boxes.count > LARGE_DRAWING)
            text_append(&text, "  graph [nslimit=2, nslimit1=2, mclimit=0.2, splines=polyline];\n");
    }
    for (int side = first; side < end; side++) {
        if (end - first > 1) {
            text_format(&text, "  subgraph cluster_m%d { label=\"", side);
            append_escaped(&text, sheet->drawings[side].title, LONGEST_TOOLTIP);
            text_append(&text, "\";\n");
        }
        print_drawing(&text, sheet, side);
        text_append(&text, end - first > 1 ? "  }\n" : "");
    }
    text_append(&text, "}\n");
    return text;
}
