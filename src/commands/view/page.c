// The HTML file: page.html, then the pictures, what is known of each box as JSON, and page.js.
#include "commands/view/drawing.h"

#include "base/map.h"
#include "ir/print.h"

#include <string.h>

extern const unsigned char page_html[], page_js[];

typedef struct {
    Context *context;
    Report data;
    Map numbers; // from a constant to its place among `weights`, since layers may share it
    VECTOR(const Value *) weights;
} Page;

static size_t number_of(Page *page, const Value *weights) {
    void **slot = map_slot(&page->numbers, KEY_OF(weights));
    if (!*slot) {
        *slot = COPY_ARRAY(page->context->arena, size_t, &page->weights.count, 1);
        PUSH(page->context->arena, page->weights, weights);
    }
    return *(size_t *)*slot;
}

static void report_value(Page *page, const Value *value) {
    if (!value)
        return;
    const Value *weights = drawing_weights(value);
    value = weights ? weights : value;
    report_open(&page->data, NULL, '{');
    report_string(&page->data, "name", value->name);
    report_string(&page->data, "type", type_text(page->context, &value->type));
    if (weights)
        report_number(&page->data, "weights", (double)number_of(page, weights));
    report_close(&page->data, '}');
}

static void report_box(Page *page, const Box *box) {
    Report *data = &page->data;
    const Node *node = box->node;
    report_open(data, NULL, '{');
    report_string(data, "kind", box->kind);
    report_string(data, "name", box->name);
    report_string(data, "sources", node ? node_sources_text(page->context, node) : NULL);
    report_string(data, "reason", box->reason);
    if (box->compared) {
        report_number(data, "error", box->error);
        report_number(data, "group", box->compared->id);
        report_string(data, "compared", box->compared->name);
    }
    Strings attributes = node ? node_attribute_texts(node) : (Strings){0};
    report_open(data, "attributes", '[');
    for (size_t i = 0; i < attributes.count; i++)
        report_string(data, NULL, attributes.items[i]);
    report_close(data, ']');
    report_open(data, "inputs", '[');
    for (int i = 0; node && i < node->input_count; i++)
        report_value(page, node_input(node, i));
    report_close(data, ']');
    report_open(data, "outputs", '[');
    for (int i = 0; i < (node ? node->output_count : 1); i++)
        report_value(page, node ? node->outputs[i] : box->value);
    report_close(data, ']');
    report_close(data, '}');
}

static void report_legend(Report *data, double tolerance) {
    report_open(data, "legend", '[');
    for (const ErrorColour *step = error_colours; tolerance > 0 && step->colour; step++) {
        report_open(data, NULL, '{');
        report_number(data, "limit", step->tolerances * tolerance);
        report_string(data, "colour", step->colour);
        report_close(data, '}');
    }
    report_close(data, ']');
}

static const char *describe(const Sheet *sheet) {
    Arena *arena = sheet->context->arena;
    Page page = {sheet->context, {{arena}, {arena}}, {.arena = arena}};
    Report *data = &page.data;
    report_open(data, NULL, '{');
    report_legend(data, sheet->tolerance);
    report_open(data, "models", '[');
    for (const Drawing *drawing = sheet->drawings; drawing < sheet->drawings + sheet->count;
         drawing++) {
        report_open(data, NULL, '{');
        report_string(data, "title", drawing->title);
        report_open(data, "boxes", '[');
        for (size_t i = 0; i < drawing->boxes.count; i++)
            report_box(&page, &drawing->boxes.items[i]);
        report_close(data, ']');
        report_close(data, '}');
    }
    report_close(data, ']');
    report_open(data, "weights", '[');
    for (size_t i = 0; i < page.weights.count; i++) {
        progress(sheet->context, "examining weights", (double)i / (double)page.weights.count);
        report_open(data, NULL, '{');
        report_statistics(sheet->context, data, page.weights.items[i]->constant);
        report_close(data, '}');
    }
    report_close(data, ']');
    report_close(data, '}');
    return text_string(&data->json);
}

Text page_print(const Sheet *sheet) {
    Text text = {.arena = sheet->context->arena};
    text_append(&text, (const char *)page_html);
    for (int side = 0; side < sheet->count; side++) {
        const char *picture = graphviz_draw(sheet->context, dot_print(sheet, side, side + 1));
        text_format(&text, "<section class=\"pane\">\n%s</section>\n", strstr(picture, "<svg"));
    }
    // Without a "<", no name can end the element.
    text_append(&text, "</main>\n<script id=\"data\" type=\"application/json\">");
    for (const char *rest = describe(sheet); *rest; rest++)
        text_append_bytes(&text, *rest == '<' ? "\\u003c" : rest, *rest == '<' ? 6 : 1);
    text_format(&text, "</script>\n<script>\n%s</script>\n</html>\n", (const char *)page_js);
    return text;
}
