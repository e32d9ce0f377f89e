// The Fourier transform.
#include "formats/onnx/write/writer.h"

#include <float.h>

// ONNX Runtime's error grows with the length, to 3e-3 at 44100, unless that is a power of two.
static bool needs_float64(const Value *signal) {
    enum { LONGEST_IN_FLOAT32 = 512 };
    Dim length = value_dim(signal, -2);
    return signal->type.element == ELEMENT_FLOAT32 &&
           (!dim_is_known(length) || (dim_value(length) > LONGEST_IN_FLOAT32 &&
                                      dim_value(length) & (dim_value(length) - 1)));
}

// ONNX wants a batch before the signal's axis.
static void *write_dft(Writer *writer, const Node *node) {
    int rank = value_rank(node_input(node, 0));
    Edge *x = onnx_operand(writer, node, 0);
    bool is_widened = needs_float64(node_input(node, 0));
    if (is_widened)
        x = onnx_emit_cast(writer, x, ELEMENT_FLOAT32, ELEMENT_FLOAT64);
    if (rank == 2)
        x = onnx_emit_with_axes(writer, "Unsqueeze", x, AXIS(0));
    int axis = MAXIMUM(rank, 3) - 2;
    Edge *y = onnx_opset(writer->target) >= 20
                  ? EMIT(writer, "DFT", x, NULL, onnx_scalar(writer, ELEMENT_INT64, axis))
                  : onnx_set_integer(writer, EMIT(writer, "DFT", x), "axis", axis);
    onnx_set_integer(writer, y, "inverse", node->attributes->inverse);
    if (is_widened)
        y = onnx_emit_cast(writer, y, ELEMENT_FLOAT64, ELEMENT_FLOAT32);
    return rank == 2 ? onnx_emit_with_axes(writer, "Squeeze", y, AXIS(0)) : y;
}

const ExportRow onnx_signal_exports[] = {
    {OP_DFT, "DFT", REALS, write_dft, .since = 17},
    {0},
};
