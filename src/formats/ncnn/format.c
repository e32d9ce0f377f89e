// ncnn: recognising a .param file, and its flags.
#include "formats/format.h"
#include "formats/ncnn/read/reader.h"
#include "formats/ncnn/write/writer.h"

#include <ctype.h>

// The .param file whose weights the path holds, or NULL. Those are bare numbers, so only the names
// can tell.
static const char *model_beside(Context *context, const char *path) {
    const char *model = path_with_ending(context, path, ".param");
    return string_ends_with(path, ".bin") && file_exists(context, model) ? model : NULL;
}

static bool has_magic(Bytes content) {
    Bytes text = without_byte_order_mark(content);
    while (text.size && isspace(*text.data))
        text = (Bytes){text.data + 1, text.size - 1};
    return bytes_start_with(text, NCNN_MAGIC) || ncnn_is_binary(content);
}

static Likeness detect(Context *context, const char *path, Bytes content) {
    if (has_magic(content))
        return SURELY_THIS_FORMAT;
    return string_ends_with(path, ".param") || model_beside(context, path) ? MAYBE_THIS_FORMAT
                                                                           : NOT_THIS_FORMAT;
}

static void read_model(Reading *reading) {
    const char *model = model_beside(reading->context, reading->path);
    REQUIRE(reading->context, !model || has_magic(reading->content),
            "this holds only weights; give the model's file, %s", model);
    ncnn_read(reading);
}

IMPORT_TABLES(ncnn_imports, ncnn_attention_imports, ncnn_detection_imports,
              ncnn_elementwise_imports, ncnn_matrix_imports, ncnn_movement_imports,
              ncnn_normalization_imports, ncnn_recurrent_imports, ncnn_reduction_imports,
              ncnn_sampling_imports, ncnn_window_imports);

static const Setting read_settings[] = {RANDOM_WEIGHTS_SETTING, {0}};

const Format ncnn_format = {
    .name = "ncnn",
    .title = "ncnn",
    .endings = ".param",
    .read_settings = read_settings,
    .detect = detect,
    .read = read_model,
    .operators = ncnn_imports,
    .target = ncnn_target,
    .write = ncnn_write,
    .lacks_interface = true,
};
