// ONNX: recognising its files, and the tables of its reader.
#include "formats/format.h"
#include "formats/onnx/read/reader.h"
#include "formats/onnx/write/file.h"

enum { IR_VERSION_FIELD = 1, GRAPH_FIELD = 7, HIGHEST_PLAUSIBLE_IR_VERSION = 99 };

// A model has a small version number and a graph. Files begin with the version, which is how a
// truncated one is recognised.
static Likeness detect(Context *context, const char *path, Bytes content) {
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

// Operators of other domains go by "domain.Name".
IMPORT_TABLES(onnx_imports, onnx_aliases_imports, onnx_attention_imports,
              onnx_attention_fused_imports, onnx_attention_linear_imports, onnx_classical_imports,
              onnx_classical_trees_imports, onnx_control_imports, onnx_control_sequences_imports,
              onnx_detection_imports, onnx_elementwise_imports, onnx_elementwise_random_imports,
              onnx_indexing_imports, onnx_matrix_imports, onnx_movement_imports,
              onnx_normalization_imports, onnx_quantization_imports,
              onnx_quantization_blocks_imports, onnx_quantization_packing_imports,
              onnx_quantization_qonnx_imports, onnx_recurrent_imports, onnx_reduction_imports,
              onnx_sampling_imports, onnx_signal_imports, onnx_window_imports);

const Format onnx_format = {
    .name = "onnx",
    .title = "ONNX",
    .endings = ".onnx",
    .detect = detect,
    .read = onnx_read,
    .operators = onnx_imports,
    .write_settings = onnx_write_settings,
    .target = onnx_target,
    .holds_metadata = true,
    .write = onnx_write,
};
