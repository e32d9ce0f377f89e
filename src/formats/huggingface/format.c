// Hugging Face's folders: config.json, with the weights in safetensors.
#include "formats/format.h"
#include "formats/huggingface/read/transformer.h"

#include <string.h>

// The hub's cache keeps a model's files in snapshots/REVISION, and refs/main names the latest.
static const char *snapshot_of(Context *context, const char *folder) {
    const char *reference = path_join(context, folder, "refs/main");
    if (!file_exists(context, reference))
        return folder;
    const char *revision = string_from_bytes(context->arena, file_map(context, reference));
    return path_inside(
        context, folder,
        string_format(context->arena, "snapshots/%.*s", (int)strcspn(revision, " \r\n"), revision));
}

static Likeness detect(Context *context, const char *path, Bytes content) {
    if (content.data && !string_equal(path_name(path), "config.json"))
        return NOT_THIS_FORMAT;
    if (content.data)
        return checkpoint_name_beside(context, path) ? SURELY_THIS_FORMAT : MAYBE_THIS_FORMAT;
    bool has_files = file_exists(context, path_join(context, path, "config.json")) ||
                     folder_exists(context, path_join(context, path, "snapshots"));
    return has_files ? MAYBE_THIS_FORMAT : NOT_THIS_FORMAT;
}

void transformer_refuse_head(const Transformer *model, const char *head, const char *known) {
    fail_at_limit(
        model->context,
        "nnferry can't build a %s%s; of that architecture's classes it knows %s." EXPORT_ADVICE,
        model->architecture->class_stem, head, known);
}

// What follows the architecture's stem in the name of the class, or NULL if none is named.
static const char *head_of(const Transformer *model) {
    Json classes = json_find(model->config.given, "architectures");
    if (!json_count(classes))
        return NULL;
    const char *name = json_string(json_at(classes, 0)), *stem = model->architecture->class_stem;
    if (!string_starts_with(name, stem))
        fail_at_limit(
            model->context,
            "nnferry can't build a %s, which is no class of the architecture '%s'." EXPORT_ADVICE,
            name, model->architecture->model_type);
    return name + strlen(stem);
}

static void open_model(Transformer *model) {
    Context *context = model->context;
    Json json = config_parse(context, model->config_path);
    if (!json_is_null(json_find(json, "auto_map")))
        fail_at_limit(
            context,
            "its 'auto_map' names Python code of its own, which nnferry never runs. If "
            "transformers has the architecture itself, remove that setting." EXPORT_ADVICE);
    if (json_is_null(json_find(json, "model_type")))
        fail_at_limit(context,
                      "it has no 'model_type', so it is no model of transformers." EXPORT_ADVICE);
    const Architecture *architecture =
        architecture_named(context, json_string(json_get(json, "model_type")));
    if (!json_is_null(json_find(json, "quantization_config")))
        fail_at_limit(context,
                      "its weights are quantized as its 'quantization_config' says, which nnferry "
                      "doesn't read; convert the float model, with --quantize");
    model->architecture = architecture;
    model->config = config_of(json, architecture->defaults, architecture->aliases);
    transformer_read_sizes(model);
    model->checkpoint = checkpoint_open(context, model->config_path, model->reading->weights);
    const char *table =
        string_format(context->arena, "%s.weight", architecture->names[TOKEN_TABLE]);
    model->prefix = checkpoint_find(&model->checkpoint, table) ? "" : architecture->prefix;
}

// Every configuration has labels, but only a classifier's mean anything.
static void read_labels(const Transformer *model) {
    Graph *graph = model->builder->graph;
    Json names = json_find(model->config.given, "id2label");
    Strings labels = {0};
    for (size_t i = 0, count = json_keys(names).count; i < count; i++) {
        Json label = json_find(names, string_format(model->context->arena, "%zu", i));
        if (json_kind(label) != JSON_STRING)
            return;
        PUSH(model->context->arena, labels, json_string(label));
    }
    if (labels.count && output_of_classes(graph, labels.count) >= 0)
        metadata_set_labels(graph, labels);
}

static void read_model(Reading *reading) {
    Context *context = reading->context;
    Transformer model = {reading, context, reading->builder, reading->path,
                         .offered = {context->arena}};
    if (!reading->content.data)
        model.config_path = path_join(context, snapshot_of(context, reading->path), "config.json");
    open_model(&model);
    bool is_encoder = transformer_has(&model, IS_ENCODER);
    Strings names = (is_encoder ? transformer_build_encoder
                                : transformer_build_decoder)(&model, head_of(&model));
    config_finish(&model.config, harmless_settings);
    checkpoint_finish(&model.checkpoint, transformer_module(&model, LAYERS));
    names = reading->outputs.count ? reading->outputs : names;
    Values outputs = {0};
    FOR_EACH (const char *, name, names) {
        REQUIRE(context, map_get(&model.offered, name),
                "--output names '%s', but the model offers only %s", name,
                string_join(context->arena, model.offered_names.items, model.offered_names.count));
        PUSH(context->arena, outputs, map_get(&model.offered, name));
    }
    reading_finish(reading, outputs.items, names.items, names.count);
    if (is_encoder)
        read_labels(&model);
}

static const Setting settings[] = {
    {"signature", "NAME", "take only this one, of a model that has several"},
    {"context", "N", "how many tokens a decoder's cache holds (default 1024)"},
    {"prefill", "N", "how many tokens a decoder's prefill takes at once (default 64)"},
    {0}};

const Format huggingface_format = {.name = "huggingface",
                                   .title = "Hugging Face",
                                   .read_settings = settings,
                                   .detect = detect,
                                   .read = read_model,
                                   .architectures = architecture_names,
                                   .has_joint_signatures = true};
