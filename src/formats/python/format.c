// The three formats that are Python source with a safetensors file beside it.
#include "formats/format.h"
#include "formats/python/write/script.h"
#include "wire/safetensors.h"

#include <string.h>

static void write_return(Script *script, const Graph *graph) {
    Strings outputs = {0};
    FOR_EACH_AMONG(output, graph->result, 0, graph_public_output_count(graph)) {
        const char *text = python_operand(script, output);
        // Keras widens and narrows integers by rules of its own.
        if (script->framework == KERAS && element_is_integer(output->type.element))
            text = FORMAT_TEXT(script, "ops.cast(%s, %s)", text,
                               python_type(script, output->type.element));
        PUSH(script->arena, outputs, text);
    }
    python_statement(
        script, FORMAT_TEXT(script, "return %s",
                            outputs.count == 1 ? outputs.items[0] : python_tuple(script, outputs)));
}

static void write_source(Writing *writing) {
    Context *context = writing->context;
    const char *path = writing->path;
    if (!string_ends_with(path, ".py"))
        fail_usage(context, "the name of a Python file must end in .py, unlike '%s'", path);
    const Graph *graph = writing->graph;
    Script script = script_create(python_framework(writing->target), context->arena);
    Writer writer = writer_create(context->arena, writing->target, &script);
    script.writer = &writer;
    REQUIRE(context, graph_public_input_count(graph) || script.framework != KERAS,
            "a Keras model needs an input, and this one has none");
    FOR_EACH (Value *, input, graph->inputs)
        python_variable(&script, input);
    python_read_state(&script, graph);
    python_nodes(&script, graph);
    python_write_state(&script, graph);
    write_return(&script, graph);

    Text text = python_module(&script, graph);
    output_write(output_create(context, path), text.data, text.size);
    const char *weights =
        FORMAT_TEXT(&script, "%.*s.safetensors", (int)(strlen(path) - strlen(".py")), path);
    safetensors_write(output_create(context, weights), &(Safetensors){.tensors = script.weights});
}

#define SOURCE_FORMAT(word, framework, label)                                                      \
    static const Target *word##_target(Context *context, const Options *options) {                 \
        return python_target_create(context, framework, label);                                    \
    }                                                                                              \
    const Format word##_source_format = {.name = #word,                                            \
                                         .title = label " source",                                 \
                                         .endings = ".py",                                         \
                                         .target = word##_target,                                  \
                                         .holds_metadata = true,                                   \
                                         .write = write_source}

SOURCE_FORMAT(pytorch, PYTORCH, "PyTorch");
SOURCE_FORMAT(keras, KERAS, "Keras");
SOURCE_FORMAT(tensorflow, TENSORFLOW, "TensorFlow");
