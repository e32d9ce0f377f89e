// What Caffe can express: float32 tensors of fixed size, and the rows of the writer.
#include "formats/caffe/write/writer.h"

const CaffeWriterRow *caffe_writer_row(Operator op) {
    static const CaffeWriterRow *const families[] = {caffe_elementwise_exports,
                                                     caffe_matrix_exports, caffe_movement_exports,
                                                     caffe_window_exports};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const CaffeWriterRow *row = families[i]; row->write; row++)
            if (row->op == op)
                return row;
    return NULL;
}

static Verdict supports(const Target *target, const Node *node) {
    (void)target;
    const CaffeWriterRow *row = caffe_writer_row(node->op);
    if (node->op == OP_CAST)
        return (Verdict){GAP_OTHER, "every tensor must be float32"};
    if (!node_is_static(node))
        return (Verdict){GAP_FREE_SIZE};
    if (!row)
        return (Verdict){GAP_OPERATOR};
    if (node_is_quantized(node))
        return (Verdict){GAP_QUANTIZATION};
    for (int i = 0; i < node->input_count; i++) {
        Verdict verdict = verdict_on_element(node_input(node, i), ELEMENT_BIT(ELEMENT_FLOAT32));
        if (verdict.gap != GAP_NONE)
            return verdict;
    }
    return row->check ? row->check(node) : SUPPORTED;
}

static bool has_operator(const Target *target, Operator op) {
    (void)target;
    return caffe_writer_row(op);
}

const Target *caffe_target(Context *context, const Options *options) {
    (void)context;
    (void)options;
    static const Target target = {.name = "Caffe",
                                  .lets_inputs_through = true,
                                  .supports = supports,
                                  .rewrites = caffe_rewrites,
                                  .quantized_form = QUANTIZED_NEVER,
                                  .has_operator = has_operator};
    return &target;
}
