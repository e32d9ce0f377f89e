// Keras's files: which holds the architecture, which the weights, and who wrote them.
#include "formats/format.h"
#include "import/keras/importer.h"
#include "wire/zip.h"

#include <string.h>

enum { JSON_BYTES_TO_DETECT = 4096 };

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

static KerasContents read_archive(Reading *reading) {
    Context *context = reading->context;
    const Zip *zip = zip_detect(reading->content) ? zip_open(context, reading->content) : NULL;
    Json metadata = json_parse(context, archive_member(reading, zip, "metadata.json"));
    KerasContents contents = {json_parse(context, archive_member(reading, zip, "config.json")),
                              .version =
                                  json_string_or(json_find(metadata, "keras_version"), NULL)};
    if (!reading->weights)
        contents.weights = read_weights(context, archive_member(reading, zip, "model.weights.h5"));
    return contents;
}

static KerasContents read_hdf5(Reading *reading) {
    Context *context = reading->context;
    const Hdf5Object *file = read_weights(context, reading->content);
    const char *architecture = hdf5_string(file, "model_config");
    REQUIRE(context, architecture,
            "this HDF5 file has no architecture, at most weights. Give the JSON file from "
            "model.to_json() as the model, and this one with --weights");
    return (KerasContents){json_parse(context, bytes_of_string(architecture)), file,
                           hdf5_string(file, "keras_version")};
}

static KerasContents read_json(Reading *reading) {
    Json architecture = json_parse(reading->context, reading->content);
    return (KerasContents){
        architecture, .version = json_string_or(json_find(architecture, "keras_version"), NULL)};
}

static KerasContents read_contents(Reading *reading) {
    KerasContents contents;
    if (zip_detect(reading->content) || folder_exists(reading->context, reading->path))
        contents = read_archive(reading);
    else if (hdf5_has_signature(reading->content))
        contents = read_hdf5(reading);
    else
        contents = read_json(reading);
    if (!contents.weights || reading->weights) {
        const char *path = reading_weights_path(reading, ".h5 .hdf5");
        contents.weights = path ? read_weights_file(reading->context, path) : NULL;
    }
    return contents;
}

static void read_keras(Reading *reading) {
    KerasContents contents = read_contents(reading);
    keras_import_model(reading, &contents);
}

// By what its files are named: an archive's, or with a NULL `zip` the folder's.
static bool holds_model(Context *context, const char *path, const Zip *zip) {
    static const char *const names[] = {"model.weights.h5", "metadata.json"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (zip ? !zip_find(zip, names[i])
                : !file_exists(context, path_join(context, path, names[i])))
            return false;
    return true;
}

static Likeness detect_archive(Context *context, const char *path, Bytes content) {
    const Zip *zip = zip_try_open(context, content);
    if (zip && holds_model(context, path, zip))
        return SURELY_THIS_FORMAT;
    // The reader says what is wrong with one that is damaged or incomplete.
    return string_equal_in_any_case(path_ending(path), ".keras") ? MAYBE_THIS_FORMAT
                                                                 : NOT_THIS_FORMAT;
}

static Likeness detect(Context *context, const char *path, Bytes content) {
    if (!content.size)
        return holds_model(context, path, NULL) ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
    if (zip_detect(content))
        return detect_archive(context, path, content);
    Bytes head = {content.data, MINIMUM(content.size, (size_t)JSON_BYTES_TO_DETECT)};
    bool is_json = bytes_contain(head, "\"class_name\"") && bytes_contain(head, "\"config\"");
    return is_json || hdf5_has_signature(content) ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
}

static const Setting settings[] = {
    {"keras-backend", "NAME",
     "tensorflow or theano, if the weights were trained on another than saved them"},
    {0},
};

const Format keras_format = {
    .name = "keras",
    .title = "Keras",
    .endings = ".keras .h5 .hdf5 .json",
    .pair = ".json .h5 .hdf5",
    .read_settings = settings,
    .detect = detect,
    .read = read_keras,
    .operators = keras_imports,
};
