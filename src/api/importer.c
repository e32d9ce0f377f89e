#include "api/importer.h"

#include "formats/registry.h"

static Value *import_added(Import *import) {
    Context *context = import->context;
    const Importer *importer = (const Importer *)import->row;
    nnf_node node = {*import};
    if (import->graph->expose)
        import->graph->expose(&node.import);
    int count = node.import.output_count;
    node.outputs = NEW_ARRAY(context->arena, Value *, count);
    importer->function(importer->user, &node);
    if (node.has_failed)
        fail_again(context);
    REQUIRE(context, count && node.outputs[0], "its importer has not set output 0");
    return value_bundle(context, node.outputs, count);
}

void importer_add(Context *context, Options *options, Importer importer) {
    AddedRow *added = &importer.added;
    if (!added->format || !added->row.name || !importer.function)
        fail_usage(context, "an added operator needs a format, a name and an importer");
    const Format *format = format_reader_named(context, added->format);
    if (!format->operators)
        fail_usage(context, "%s holds the graph's own operators, so none can be added to it",
                   format->name);
    *added = (AddedRow){{string_copy(context->arena, added->row.name), import_added},
                        format->name,
                        options->added_rows};
    options->added_rows = &COPY_ARRAY(context->arena, Importer, &importer, 1)->added;
}
