// The `extra_files` that were saved with a model, as its metadata.
#include "formats/pytorch/read/program.h"
#include "passes/interface/metadata.h"

#include <string.h>

void pytorch_read_extras(Graph *graph, const Zip *zip, const char *folder) {
    Context *context = graph->context;
    const char *start = string_format(context->arena, "%sextra/", folder);
    FOR_EACH_ITEM (const ZipEntry, entry, zip->entries) {
        if (!string_starts_with(entry->name, start) || !entry->size)
            continue;
        const char *name = entry->name + strlen(start);
        Bytes content = zip_contents(zip, entry);
        if (string_equal(name, "config.txt") && metadata_add_object(graph, content))
            continue; // that is where Ultralytics keeps its keys
        if (bytes_are_plain_text(context, content))
            PUSH(context->arena, graph->metadata, (Metadata){NULL, name, content});
        else
            notice(context, "the extra file '%s' is not text, and was left out", name);
    }
}
