// The text form as a format. ir/print.c does the printing.
#include "formats/format.h"
#include "formats/nnf/nnf.h"
#include "formats/nnf/read/parser.h"
#include "ir/print.h"
#include "wire/safetensors.h"

typedef struct {
    Context *context;
    Bytes content;
    bool begins_with_version;
} Glance;

static void glance_at(void *argument) {
    Glance *glance = argument;
    Scanner scanner = scanner_start(glance->context->arena, glance->content);
    glance->begins_with_version = bytes_are(scanner.token.text, "nnf");
}

static Likeness detect(Context *context, const char *path, Bytes content) {
    enum { LONGEST_HEADING = 1 << 16 };
    Glance glance = {context, {content.data, MINIMUM(content.size, LONGEST_HEADING)}};
    if (attempt(context, glance_at, &glance) && glance.begins_with_version)
        return SURELY_THIS_FORMAT;
    // The parser says best what is wrong with a file that was meant to be one.
    return string_ends_with(path, ".nnf") ? MAYBE_THIS_FORMAT : NOT_THIS_FORMAT;
}

static void write_text(Writing *writing) {
    Context *context = writing->context;
    Text text = {.arena = context->arena};
    Safetensors stored = {0};
    graph_print(&text, writing->graph, &stored.tensors);
    output_write(output_create(context, writing->path), text.data, text.size);
    if (stored.tensors.count)
        safetensors_write(output_create(context, nnf_stored_path(context, writing->path)), &stored);
}

Graph *nnf_parse(Context *context, const char *text) {
    Reading reading = {context, .format = &nnf_format, .content = bytes_of_string(text)};
    reading_start(&reading);
    nnf_read(&reading);
    return reading.builder->graph;
}

const Format nnf_format = {.name = "nnf",
                           .title = "nnferry text",
                           .endings = ".nnf",
                           .detect = detect,
                           .read = nnf_read,
                           .holds_metadata = true,
                           .write = write_text};
