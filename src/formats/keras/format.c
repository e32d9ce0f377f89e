// Keras's files: which holds the architecture, which the weights, and who wrote them.
#include "formats/format.h"
#include "formats/keras/read/call.h"
#include "wire/zip.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { JSON_BYTES_TO_DETECT = 4096 };

typedef struct {
    Json architecture;
    const Hdf5Object *weights; // NULL if there is no file of them
    const char *version;       // may be NULL
} Contents;

static const Hdf5Object *read_weights(Context *context, Bytes image) {
    static const char *const unwanted[] = {"optimizer", "optimizer_weights", NULL};
    return hdf5_read(context, image, unwanted);
}

static const Hdf5Object *read_weights_file(Context *context, const char *path) {
    const char *model = context->location.file;
    Bytes image = file_map(context, path);
    context->location.file = path;
    const Hdf5Object *weights = read_weights(context, image);
    context->location.file = model;
    return weights;
}

// A member of a .keras archive, or of a folder that is one unpacked.
static Bytes archive_member(const Reading *reading, const Zip *zip, const char *name) {
    Context *context = reading->context;
    return zip ? zip_get(zip, name) : file_map(context, path_inside(context, reading->path, name));
}

static Contents read_archive(Reading *reading) {
    Context *context = reading->context;
    const Zip *zip = zip_detect(reading->content) ? zip_open(context, reading->content) : NULL;
    Json metadata = json_parse(context, archive_member(reading, zip, "metadata.json"));
    Contents contents = {json_parse(context, archive_member(reading, zip, "config.json")),
                         .version = json_string_or(json_find(metadata, "keras_version"), NULL)};
    if (!reading->weights)
        contents.weights = read_weights(context, archive_member(reading, zip, "model.weights.h5"));
    return contents;
}

static Contents read_hdf5(Reading *reading) {
    Context *context = reading->context;
    const Hdf5Object *file = read_weights(context, reading->content);
    const char *architecture = hdf5_string(file, "model_config");
    REQUIRE(context, architecture,
            "this HDF5 file has no architecture, at most weights. Give the JSON file from "
            "model.to_json() as the model, and this one with --weights");
    return (Contents){json_parse(context, bytes_of_string(architecture)), file,
                      hdf5_string(file, "keras_version")};
}

static Contents read_json(Reading *reading) {
    Json architecture = json_parse(reading->context, reading->content);
    return (Contents){architecture,
                      .version = json_string_or(json_find(architecture, "keras_version"), NULL)};
}

static Contents read_contents(Reading *reading) {
    Contents contents;
    if (hdf5_has_signature(reading->content))
        contents = read_hdf5(reading);
    else if (zip_detect(reading->content) || folder_exists(reading->context, reading->path))
        contents = read_archive(reading);
    else
        contents = read_json(reading);
    if (!contents.weights || reading->weights) {
        const char *path = reading_weights_path(reading, ".h5 .hdf5");
        contents.weights = path ? read_weights_file(reading->context, path) : NULL;
    }
    return contents;
}

// Early Keras 1 doesn't give its version, nor does Keras 3 in JSON; but that names modules.
static int major_version(const Contents *contents) {
    if (contents->version && contents->version[0] >= '1' && contents->version[0] <= '9')
        return MINIMUM(contents->version[0] - '0', 3);
    return json_is_null(json_find(contents->architecture, "module")) ? 1 : 3;
}

// A Keras 3 file that doesn't say is taken to be of the last release before masks changed again.
static void read_release(Keras *keras, const Contents *contents) {
    enum { LARGEST_NUMBER = 999 };
    keras->version = major_version(contents);
    keras->minor_version = keras->version >= 3 ? KERAS_SEQUENCES_DROP_MASKS - 1 : 0;
    char *rest = contents->version ? strchr(contents->version, '.') : NULL;
    int *numbers[] = {&keras->minor_version, &keras->patch_version};
    for (size_t i = 0; i < COUNT_OF(numbers) && rest && *rest == '.'; i++) {
        unsigned long number = strtoul(rest + 1, &rest, 10);
        *numbers[i] = (int)MINIMUM(number, LARGEST_NUMBER);
    }
    // From 2.4 on, Keras 2 is tf.keras under another name.
    keras->is_standalone =
        (keras->version == 1 || (keras->version == 2 && keras->minor_version < 4)) &&
        !(rest && string_ends_with(rest, "-tf"));
}

// The name of any weight in the file, or NULL.
static const char *first_weight_name(const Hdf5Object *file) {
    const Hdf5Object *inner = hdf5_find(file, "model_weights"), *root = inner ? inner : file;
    for (size_t i = 0; root && i < root->member_names.count; i++) {
        const Strings *names =
            hdf5_strings(map_get(&root->members, root->member_names.items[i]), "weight_names");
        if (names && names->count)
            return names->items[0];
    }
    return NULL;
}

// The weights tell best, since it is their kernels that may be flipped. Keras 1 doesn't record its
// backend, but only TensorFlow ends the name of every weight in ":0".
static bool was_trained_on_theano(Keras *keras, const Contents *contents) {
    static const char *const backends[] = {"tensorflow", "theano", NULL};
    Context *context = keras->context;
    int chosen = option_choice(context, keras->reading->options, "keras-backend", backends, -1);
    if (chosen >= 0)
        return chosen;
    const char *backend = hdf5_string(contents->weights, "backend");
    if (!backend)
        backend = json_string_or(json_find(contents->architecture, "backend"), NULL);
    if (backend)
        return string_equal(backend, "theano");
    const char *name = keras->version == 1 ? first_weight_name(contents->weights) : NULL;
    keras->guesses_backend = keras->version == 1 && contents->weights && !name;
    return name ? !string_ends_with(name, ":0") : keras->has_theano_ordering;
}

static Value *import_cut_lambda(Import *import) {
    import_ignore(import, "function_type output_shape_type output_shape");
    return keras_input(import);
}

// For a node that no table has. Keras 1 takes a Lambda to keep its input's shape unless it is told
// another, and the shape is all that is needed of one that is cut off.
static const ImportRow *note_python(void *reader, const SourceNode *node) {
    static const ImportRow cut_lambda = {"Lambda", import_cut_lambda};
    const Layer *layer = keras_call_of(node)->layer;
    const Keras *keras = reader;
    if (keras->version == 1 && string_equal(layer->class_name, "Lambda") &&
        reading_is_cut(keras->reading, layer->name) &&
        string_equal(argument_string(argument_find(&layer->config, "output_shape_type")), "raw") &&
        !argument_find(&layer->config, "output_shape")->kind)
        return &cut_lambda;
    ((Keras *)reader)->needs_python |= layer->may_be_python && layer->kind != LAYER_OPERATOR;
    return NULL;
}

typedef struct {
    Keras *keras;
    Scope *scope;
    Strings outputs;
} Walk;

static void walk(void *argument) {
    const Walk *job = argument;
    Keras *keras = job->keras;
    SourceGraph graph = {keras->nodes.items,
                         keras->nodes.count,
                         .reader = keras,
                         .fallback = note_python,
                         .around = keras_import_call,
                         .expose = keras_expose,
                         .weight = keras_added_weight,
                         .weight_named = keras_added_weight_named};
    source_import_model(keras->reading, &graph, job->scope, job->outputs);
}

static void read_keras(Reading *reading) {
    Context *context = reading->context;
    Map empty = {.arena = context->arena};
    Keras keras = {context, reading, .shared_layers = empty, .masks = empty,
                   .output_names = namer_create(context->arena)};
    Contents contents = read_contents(reading);
    read_release(&keras, &contents);
    Layer *model = keras_parse_layer(&keras, contents.architecture);
    keras.is_theano = was_trained_on_theano(&keras, &contents);
    keras.has_weights = contents.weights != NULL;
    keras_find_weights(&keras, model, contents.weights);

    Walk job = {&keras, scope_create(reading->builder, NULL)};
    job.outputs = keras_flatten(&keras, model, job.scope);
    if (attempt(context, walk, &job))
        return;
    size_t size = strlen(context->message);
    if (keras.needs_python)
        (void)snprintf(
            context->message + size, sizeof context->message - size,
            "\nA Lambda or custom layer holds Python, which is never run. Define it, or export a "
            "SavedModel with model.export() and convert that");
    fail_again(context);
}

static bool mentions(Bytes text, const char *word) {
    return memmem(text.data, text.size, word, strlen(word)) != NULL;
}

static Likeness detect(Context *context, const char *path, Bytes content) {
    if (!content.size)
        return file_exists(context, path_join(context, path, "model.weights.h5"))
                   ? SURELY_THIS_FORMAT
                   : NOT_THIS_FORMAT;
    if (hdf5_has_signature(content))
        return SURELY_THIS_FORMAT;
    Bytes head = {content.data, MINIMUM(content.size, (size_t)JSON_BYTES_TO_DETECT)};
    Bytes tail = {content.data + content.size - head.size, head.size};
    bool is_like = zip_detect(content)
                       ? mentions(tail, "model.weights.") || mentions(head, "keras_version")
                       : mentions(head, "\"class_name\"") && mentions(head, "\"config\"");
    return is_like ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
}

static const Setting settings[] = {
    {"keras-backend", "NAME",
     "tensorflow or theano, if the weights were trained on another than saved them"},
    {0},
};

IMPORT_TABLES(keras_imports, keras_attention_imports, keras_control_imports,
              keras_elementwise_imports, keras_elementwise_activations_imports,
              keras_elementwise_layers_imports, keras_elementwise_merging_imports,
              keras_indexing_imports, keras_matrix_imports, keras_movement_imports,
              keras_movement_layers_imports, keras_normalization_imports,
              keras_quantization_imports, keras_recurrent_imports, keras_reduction_imports,
              keras_sampling_imports, keras_signal_imports, keras_window_imports);

const Format keras_format = {
    .name = "keras",
    .title = "Keras",
    .endings = ".keras .h5 .hdf5 .json",
    .read_settings = settings,
    .detect = detect,
    .read = read_keras,
    .operators = keras_imports,
};
