#include "formats/onnx/read/reader.h"
#include "formats/onnx/write/file.h"

enum { IR_VERSION_FIELD = 1, GRAPH_FIELD = 7, HIGHEST_PLAUSIBLE_IR_VERSION = 99 };

// A model has a small version number and a graph. Files begin with the version, which is how a
// truncated one is recognised.
static Likeness detect(Context *context, const char *path, Bytes content) {
    (void)context;
    (void)path;
    bool has_version = false;
    bool has_graph = false;
    ProtoRecord record;
    while (proto_take_record(&content, &record)) {
        if (record.number == IR_VERSION_FIELD)
            has_version = record.wire == WIRE_VARINT && record.bits <= HIGHEST_PLAUSIBLE_IR_VERSION;
        has_graph |= record.number == GRAPH_FIELD && record.wire == WIRE_DELIMITED;
    }
    if (!has_version)
        return NOT_THIS_FORMAT;
    return has_graph && content.size == 0 ? SURELY_THIS_FORMAT : MAYBE_THIS_FORMAT;
}

const ImportRow *const onnx_operators[] = {
    onnx_control_rows,
    onnx_elementwise_rows,
    onnx_convolution_rows,
    onnx_movement_rows,
    onnx_matrix_rows,
    onnx_normalization_rows,
    onnx_indexing_rows,
    onnx_reduction_rows,
    onnx_image_rows,
    onnx_quantization_rows,
    onnx_recurrent_rows,
    onnx_sequence_rows,
    onnx_attention_rows,
    onnx_transformer_rows,
    onnx_signal_rows,
    onnx_block_rows,
    onnx_fused_rows,
    onnx_linear_attention_rows,
    NULL,
};

const Format onnx_format = {
    .name = "onnx",
    .title = "ONNX",
    .endings = ".onnx",
    .detect = detect,
    .read = onnx_read,
    .operators = onnx_operators,
    .write_settings = onnx_write_settings,
    .target = onnx_target,
    .write = onnx_write,
};
