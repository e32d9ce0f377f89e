// The Fourier transform.
#include "formats/onnx/write/writer.h"

#include <float.h>

// ONNX wants a batch before the signal's axis.
static void *write_dft(Writer *writer, const Node *node) {
    int rank = value_rank(node_input(node, 0));
    Edge *x = onnx_operand(writer, node, 0);
    if (rank == 2)
        x = onnx_emit_with_axes(writer, "Unsqueeze", x, AXIS(0));
    int axis = MAXIMUM(rank, 3) - 2;
    Edge *y = onnx_opset(writer->target) >= 20
                  ? EMIT(writer, "DFT", x, NULL, onnx_scalar(writer, ELEMENT_INT64, axis))
                  : onnx_set_integer(writer, EMIT(writer, "DFT", x), "axis", axis);
    onnx_set_integer(writer, y, "inverse", node->attributes->inverse);
    return rank == 2 ? onnx_emit_with_axes(writer, "Squeeze", y, AXIS(0)) : y;
}

const ExportRow onnx_signal_exports[] = {
    {OP_DFT, "DFT", REALS, write_dft, .since = 17},
    {0},
};
