// Writes products of matrices.
#include "formats/coreml/write/writer.h"

static Verdict check_dense(const Target *target, const Node *node) {
    if (!coreml_is_weight(node_input(node, 1)) ||
        !element_is_float(node_input(node, 0)->type.element))
        return REFUSED(GAP_OPERATOR);
    if (value_rank(node_input(node, 0)) > 3)
        return REFUSED(GAP_RANK, .rank = 3);
    return supported_if(coreml_has_stored_bias(node), GAP_BIAS);
}

static void *write_dense(Writer *writer, const Node *node) {
    static const float zero;
    Tensor no_bias = {
        coreml_file(writer)->real, 1, {value_size(node_input(node, 1), 0)}, {0}, &zero};
    Operand *bias = coreml_input(writer, node, 2);
    return EMIT_FOR(writer, export_name(writer, node), node,
                    {"weight", coreml_input(writer, node, 1)},
                    {"bias", bias ? bias : coreml_tensor(writer, &no_bias)});
}

static void *write_matmul(Writer *writer, const Node *node) {
    return EMIT_FOR(writer, export_name(writer, node), node, {"y", coreml_input(writer, node, 1)},
                    {"transpose_x", coreml_flag(writer, node->attributes->transpose_a)},
                    {"transpose_y", coreml_flag(writer, node->attributes->transpose_b)});
}

const ExportRow coreml_matrix_exports[] = {
    {OP_DENSE, "linear", REALS, write_dense, check_dense},
    {OP_MATMUL, "matmul", NUMBERS, write_matmul},
    {0},
};
