// ncnn: recognising a .param file, and its flags.
#include "formats/format.h"
#include "formats/ncnn/read/reader.h"
#include "formats/ncnn/write/writer.h"

#include <ctype.h>

static Likeness detect(Context *context, const char *path, Bytes content) {
    Bytes text = without_byte_order_mark(content);
    while (text.size && isspace(*text.data))
        text = (Bytes){text.data + 1, text.size - 1};
    if (bytes_start_with(text, NCNN_MAGIC) || ncnn_is_binary(content))
        return SURELY_THIS_FORMAT;
    return string_ends_with(path, ".param") ? MAYBE_THIS_FORMAT : NOT_THIS_FORMAT;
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
    .read = ncnn_read,
    .operators = ncnn_imports,
    .target = ncnn_target,
    .write = ncnn_write,
    .lacks_interface = true,
};
