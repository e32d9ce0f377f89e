// The flags that change a model's interface, and what the summary says of its metadata.
#pragma once

#include "commands/report.h"
#include "formats/format.h"
#include "passes/interface/interface.h"

InterfaceRequest interface_request_parse(Context *context, const Options *options);
// The keys of the plain entries, in the summary, and their texts, in the JSON.
void report_metadata(Report *report, const Graph *graph);
// Adds a notice for what the writer has no place for.
void note_lost_metadata(const Graph *graph, const Format *writer);
