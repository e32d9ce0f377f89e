// TFLite; Circle, which is TFLite with a few operators more; and nnpackage, a folder around either.
#include "formats/format.h"
#include "formats/tflite/profiles/profile.h"
#include "formats/tflite/read/reader.h"
#include "formats/tflite/write/writer.h"
#include "wire/json.h"

#include <string.h>

#define MANIFEST "metadata/MANIFEST"
#define PACKAGED_MODEL "model.circle"

IMPORT_TABLES(tflite_imports, tflite_control_imports, tflite_custom_imports,
              tflite_elementwise_imports, tflite_matrix_imports, tflite_movement_imports,
              tflite_normalization_imports, tflite_recurrent_imports,
              tflite_custom_landmarks_imports, tflite_indexing_imports, tflite_variable_imports,
              tflite_window_imports);

static const Setting read_settings[] = {
    {"signature", "NAME", "take only this one, of a model that has several"},
    {0},
};

static Likeness detect_tflite(Context *context, const char *path, Bytes content) {
    return flat_has_identifier(content, TFLITE_IDENTIFIER) ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
}

static Likeness detect_circle(Context *context, const char *path, Bytes content) {
    return flat_has_identifier(content, CIRCLE_IDENTIFIER) ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
}

static Likeness detect_package(Context *context, const char *path, Bytes content) {
    return !content.size && file_exists(context, path_join(context, path, MANIFEST))
               ? SURELY_THIS_FORMAT
               : NOT_THIS_FORMAT;
}

static void read_content(Reading *reading, Bytes content) {
    REQUIRE(reading->context,
            flat_has_identifier(content, TFLITE_IDENTIFIER) ||
                flat_has_identifier(content, CIRCLE_IDENTIFIER),
            "this is no TFLite or Circle model: it lacks their identifier");
    tflite_read(reading, content);
}

static void read_file(Reading *reading) {
    read_content(reading, reading->content);
}

static void read_package(Reading *reading) {
    Context *context = reading->context;
    Json models = json_get(
        json_parse(context, file_map(context, path_join(context, reading->path, MANIFEST))),
        "models");
    REQUIRE(context, json_count(models) == 1, "the package holds %zu models; name the file of one",
            json_count(models));
    read_content(reading, file_map(context, path_inside(context, reading->path,
                                                        json_string(json_at(models, 0)))));
}

static void write_file(Writing *writing) {
    tflite_write(writing, output_create(writing->context, writing->path));
}

static void write_package(Writing *writing) {
    static const char manifest[] = "{\n"
                                   "  \"major-version\": \"1\",\n"
                                   "  \"minor-version\": \"0\",\n"
                                   "  \"patch-version\": \"0\",\n"
                                   "  \"models\": [\"" PACKAGED_MODEL "\"],\n"
                                   "  \"model-types\": [\"circle\"]\n"
                                   "}\n";
    output_write(output_create_in_package(writing->context, writing->path, MANIFEST), manifest,
                 strlen(manifest));
    tflite_write(writing,
                 output_create_in_package(writing->context, writing->path, PACKAGED_MODEL));
}

const Format tflite_format = {
    .name = "tflite",
    .title = "TFLite",
    .endings = ".tflite .lite",
    .read_settings = read_settings,
    .detect = detect_tflite,
    .read = read_file,
    .operators = tflite_imports,
    .target = tflite_profiled_target,
    .profiles = tflite_profile_names,
    .holds_signatures = true,
    .holds_metadata = true,
    .own_metadata = TFLITE_METADATA_FORMAT,
    .write = write_file,
};

const Format circle_format = {
    .name = "circle",
    .title = "Circle",
    .endings = ".circle",
    .read_settings = read_settings,
    .detect = detect_circle,
    .read = read_file,
    .operators = tflite_imports,
    .target = circle_target,
    .holds_metadata = true,
    .own_metadata = TFLITE_METADATA_FORMAT,
    .write = write_file,
};

const Format nnpackage_format = {
    .name = "nnpackage",
    .title = "nnpackage",
    .endings = ".nnpackage .nnpkg",
    .read_settings = read_settings,
    .detect = detect_package,
    .read = read_package,
    .operators = tflite_imports,
    .target = circle_target,
    .holds_metadata = true,
    .own_metadata = TFLITE_METADATA_FORMAT,
    .write = write_package,
};
