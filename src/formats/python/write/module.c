// The frame of the file: imports, the model's class, `load` and the script's main part.
#include "formats/python/write/script.h"

// The sizes of the example input with which PyTorch exports a model that has free ones.
enum { EXAMPLE_BATCH = 2, EXAMPLE_SIZE = 64 };

// A line is written if the code has `word` and `also`, and lacks `without`. Any may be NULL.
static const struct {
    Framework framework;
    const char *word, *line, *also, *without;
} imports[] = {
    {PYTORCH, NULL, "from pathlib import Path\n\nimport torch"},
    {PYTORCH, "F.", "import torch.nn.functional as F"},
    {PYTORCH, NULL, "from safetensors.torch import load_file\nfrom torch import nn"},
    {KERAS, NULL, "from operator import attrgetter\nfrom pathlib import Path\n\nimport keras"},
    {KERAS, "np.", "import numpy as np"},
    {KERAS, "layers.", "from keras import layers, ops", "ops."},
    {KERAS, "layers.", "from keras import layers", NULL, "ops."},
    {KERAS, "ops.", "from keras import ops", NULL, "layers."},
    {KERAS, NULL, "from safetensors.numpy import load_file"},
    {TENSORFLOW, NULL,
     "from operator import attrgetter\nfrom pathlib import Path\n\nimport tensorflow as tf\n"
     "from safetensors.numpy import load_file"},
};

static const char *const class_heads[FRAMEWORK_COUNT] = {
    "class Model(nn.Module):\n"
    "    def __init__(self):\n"
    "        super().__init__()\n",
    "@keras.saving.register_keras_serializable(package=Path(__file__).stem)\n"
    "class Model(keras.Model):\n"
    "    def __init__(self, **kwargs):\n"
    "        super().__init__(**{\"autocast\": False, **kwargs})\n",
    "class Model(tf.Module):\n"
    "    def __init__(self):\n"
    "        super().__init__()\n",
};

static Values public_inputs(const Graph *graph) {
    return (Values){graph->inputs.items, graph_public_input_count(graph)};
}

static void append_forward(Script *script, Text *text, const Graph *graph) {
    Strings inputs = {0};
    bool is_packed = script->framework == KERAS && graph_public_input_count(graph) > 1;
    FOR_EACH (Value *, input, public_inputs(graph))
        PUSH(script->arena, inputs, (is_packed ? python_target : python_variable)(script, input));
    const char *names = python_list(script, inputs);
    python_line(text, 1,
                FORMAT_TEXT(script,
                            "def %s(self%s%s%s):", PICK(script, "forward", "call", "__call__"),
                            inputs.count ? ", " : "", is_packed ? "inputs" : names,
                            PICK(script, "", "", ", training=False")));
    if (is_packed)
        python_line(text, 2, FORMAT_TEXT(script, "[%s] = inputs", names));
    text_append_bytes(text, script->body.data, script->body.size);
}

static void append_load(Script *script, Text *text) {
    text_append(text, "\n\ndef load(weights=WEIGHTS):\n"
                      "    \"\"\"The model with its weights, ready for inference.\"\"\"\n"
                      "    model = Model()\n");
    text_append(text, script->framework == PYTORCH
                          ? "    model.load_state_dict(load_file(weights))\n"
                          : "    for name, value in load_file(weights).items():\n"
                            "        attrgetter(name)(model).assign(value)\n");
    text_format(text, "%s    return model%s\n", script->resets.size ? "    model.reset()\n" : "",
                PICK(script, ".eval()", "", ""));
}

static void append_pytorch_export(Script *script, Text *text, const Graph *graph) {
    Strings examples = {0};
    Strings free_axes = {0};
    bool has_free_size = false;
    FOR_EACH (Value *, input, public_inputs(graph)) {
        Type type = input->type;
        Strings axes = {0};
        for (int axis = 0; axis < type.shape.rank; axis++) {
            bool is_free = !dim_is_known(type.shape.dims[axis]);
            if (is_free)
                type.shape.dims[axis] = dim_of(axis ? EXAMPLE_SIZE : EXAMPLE_BATCH);
            PUSH(script->arena, axes, is_free ? "torch.export.Dim.AUTO" : "None");
            has_free_size |= is_free;
        }
        PUSH(script->arena, free_axes, python_tuple(script, axes));
        PUSH(script->arena, examples,
             FORMAT_TEXT(script, "torch.zeros(%s, dtype=%s)", python_shape(script, &type.shape),
                         python_type(script, type.element)));
    }
    python_line(text, 1, FORMAT_TEXT(script, "examples = %s", python_tuple(script, examples)));
    if (has_free_size)
        python_line(text, 1, FORMAT_TEXT(script, "free = %s", python_tuple(script, free_axes)));
    text_format(text,
                "    program = torch.export.export(load(), examples%s)\n"
                "    torch.export.save(program, WEIGHTS.with_suffix(\".pt2\"))\n",
                has_free_size ? ", dynamic_shapes=free" : "");
}

static void append_tensorflow_export(Script *script, Text *text, const Graph *graph) {
    Strings specifications = {0};
    FOR_EACH (Value *, input, public_inputs(graph))
        PUSH(script->arena, specifications,
             FORMAT_TEXT(script, "tf.TensorSpec(%s, %s, \"%s\")",
                         python_static_shape(script, value_shape(input)),
                         python_type(script, input->type.element), python_variable(script, input)));
    python_line(text, 1, FORMAT_TEXT(script, "inputs = [%s]", python_list(script, specifications)));
    text_append(text, "    model = load()\n"
                      "    model.serve = tf.function(model.__call__, input_signature=inputs)\n"
                      "    folder = WEIGHTS.with_suffix(\".savedmodel\")\n"
                      "    tf.saved_model.save(model, str(folder), model.serve)\n");
}

static Text model_class(Script *script, const Graph *graph) {
    Text text = {.arena = script->arena};
    text_append(&text, class_heads[script->framework]);
    text_append_bytes(&text, script->members.data, script->members.size);
    if (script->framework == KERAS) {
        text_append(&text, "        self.build(None)\n\n    def build(self, input_shape):\n");
        text_append(&text, script->builds.size ? text_string(&script->builds) : "        pass\n");
    }
    if (script->resets.size)
        text_format(&text,
                    "\n    def reset(self):\n        \"\"\"Forget all earlier calls.\"\"\"\n%s",
                    text_string(&script->resets));
    text_append(&text, "\n");
    append_forward(script, &text, graph);
    return text;
}

// A string of JSON is one of Python too.
static void append_metadata(Text *text, const Graph *graph) {
    Strings labels = metadata_labels(graph);
    Text items = {.arena = text->arena}, pairs = {.arena = text->arena};
    FOR_EACH (const char *, label, labels) {
        text_append(&items, "    ");
        text_append_quoted(&items, label);
        text_append(&items, ",\n");
    }
    MetadataList entries = metadata_plain(graph);
    FOR_EACH (Metadata, entry, entries) {
        if (labels.count && string_equal(entry.name, METADATA_LABELS))
            continue;
        text_append(&pairs, "    ");
        text_append_quoted(&pairs, entry.name);
        text_append(&pairs, ": ");
        text_append_quoted(&pairs, (const char *)entry.data.data);
        text_append(&pairs, ",\n");
    }
    if (pairs.size)
        text_format(text, "METADATA = {\n%s}\n", text_string(&pairs));
    if (items.size)
        text_format(text, "LABELS = [\n%s]\n", text_string(&items));
}

Text python_module(Script *script, const Graph *graph) {
    Text model = model_class(script, graph);
    Text code = {.arena = script->arena};
    python_append_helpers(script, &code, text_string(&model));
    text_append(&code, text_string(&model));

    Text text = {.arena = script->arena};
    text_format(&text,
                "\"\"\"A %s model, written by nnferry. Run this file to save it as %s.\"\"\"\n\n",
                PICK(script, "PyTorch", "Keras", "TensorFlow"),
                PICK(script, ".pt2", ".keras", "a SavedModel"));
    for (size_t i = 0; i < COUNT_OF(imports); i++)
        if (imports[i].framework == script->framework &&
            (!imports[i].word || python_mentions(text_string(&code), imports[i].word)) &&
            (!imports[i].also || python_mentions(text_string(&code), imports[i].also)) &&
            (!imports[i].without || !python_mentions(text_string(&code), imports[i].without)))
            text_format(&text, "%s\n", imports[i].line);
    text_append(&text, "\nWEIGHTS = Path(__file__).with_suffix(\".safetensors\")\n");
    append_metadata(&text, graph);
    text_append(&text, "\n\n");
    text_append(&text, text_string(&code));
    append_load(script, &text);
    text_append(&text, "\n\nif __name__ == \"__main__\":\n");
    if (script->framework == PYTORCH)
        append_pytorch_export(script, &text, graph);
    else if (script->framework == TENSORFLOW)
        append_tensorflow_export(script, &text, graph);
    else
        text_append(&text, "    load().save(WEIGHTS.with_suffix(\".keras\"))\n");
    return text;
}
