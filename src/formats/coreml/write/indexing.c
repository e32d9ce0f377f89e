// Writes gathers and scatters.
#include "formats/coreml/write/writer.h"

// Core ML wants every argument spelled out, and iOS 17 added these two.
static Operand *validation(Writer *writer) {
    bool may_be_wrong = !node_input(writer->node, 1)->constant;
    return coreml_file(writer)->release >= IOS_17 ? coreml_flag(writer, may_be_wrong) : NULL;
}

static Verdict check_gather(const Target *target, const Node *node) {
    const Value *x = node_input(node, 0), *indices = node_input(node, 1);
    if (node->attributes->batch_dims)
        return REFUSED(GAP_OPERATOR);
    for (int axis = 0; node->op == OP_GATHER_ELEMENTS && axis < value_rank(x); axis++)
        if (axis != node->attributes->axis &&
            !dim_equal(value_dim(x, axis), value_dim(indices, axis)))
            return REFUSED(GAP_OPERATOR);
    return supported_if(!node->attributes->wraps, GAP_NEGATIVE_INDEX);
}

static void *write_gather(Writer *writer, const Node *node) {
    return EMIT_FOR(
        writer, export_name(writer, node), node, {"indices", coreml_input(writer, node, 1)},
        {"axis", node->op == OP_GATHER_ND ? NULL : coreml_integer(writer, node->attributes->axis)},
        {"batch_dims", node->op == OP_GATHER_ELEMENTS ? NULL : coreml_integer(writer, 0)},
        {"validate_indices", validation(writer)});
}

static const char *const scatter_modes[] = {
    [REDUCTION_NONE] = "update", [REDUCTION_SUM] = "add",     [REDUCTION_PRODUCT] = "mul",
    [REDUCTION_MAXIMUM] = "max", [REDUCTION_MINIMUM] = "min", [REDUCTION_LOG_SUM_EXP] = NULL};

static Verdict check_scatter(const Target *target, const Node *node) {
    return scatter_modes[node->attributes->reduction]
               ? supported_if(!node->attributes->wraps, GAP_NEGATIVE_INDEX)
               : REFUSED(GAP_OPERATOR);
}

static void *write_scatter(Writer *writer, const Node *node) {
    return EMIT(
        writer, export_name(writer, node), coreml_result_type(node),
        {"data", coreml_input(writer, node, 0)}, {"indices", coreml_input(writer, node, 1)},
        {"updates", coreml_input(writer, node, 2)},
        {"axis", node->op == OP_SCATTER ? coreml_integer(writer, node->attributes->axis) : NULL},
        {"mode", coreml_string(writer, scatter_modes[node->attributes->reduction])},
        {"validate_indices", validation(writer)});
}

const ExportRow coreml_indexing_exports[] = {
    {OP_GATHER, "gather", NUMBERS, write_gather, check_gather},
    {OP_GATHER_ELEMENTS, "gather_along_axis", NUMBERS, write_gather, check_gather},
    {OP_GATHER_ND, "gather_nd", NUMBERS, write_gather, check_gather},
    {OP_SCATTER, "scatter", NUMBERS, write_scatter, check_scatter},
    {OP_SCATTER_ND, "scatter_nd", NUMBERS, write_scatter, check_scatter},
    {0},
};
