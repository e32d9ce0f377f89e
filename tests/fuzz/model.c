// Any model file, through its reader and the passes to a writer, which the file's length chooses.
#include "support/fuzzing.h"

#include "driver/load.h"
#include "driver/pipeline.h"
#include "driver/registry.h"
#include "ops/validate.h"

#include <stdlib.h>

// Without a file the reader finds no weights beside it, and the output is never committed.
FUZZ(context, input) {
    static const Options options;
    static const char *const writers[] = {"tflite", "onnx", "nnf"};
    Reading reading = {context, &options, format_detect(context, "model", input),
                       "/nonexistent/model", input};
    Graph *graph = load_graph(&reading);
    Pipeline pipeline = {context, &options,
                         format_writer_named(context, writers[input.size % COUNT_OF(writers)])};
    pipeline_run(&pipeline, graph);
    graph_validate(graph);
    const char *folder = getenv("TMPDIR");
    const char *path = path_join(context, folder ? folder : "/tmp", "nnferry-fuzz");
    pipeline.writer->write(
        &(Writing){context, &options, path, graph, pipeline.target, pipeline.writer});
}
