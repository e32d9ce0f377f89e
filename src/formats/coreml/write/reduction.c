// Writes reductions and rankings.
#include "formats/coreml/write/writer.h"

static Operand *index_type(Writer *writer) {
    return coreml_file(writer)->release >= IOS_17 ? coreml_string(writer, "int32") : NULL;
}

static Verdict check_reduce(const Target *target, const Node *node) {
    Reduction reduction = node->attributes->reduction;
    bool needs_reals = reduction == REDUCTION_MEAN || reduction >= REDUCTION_L2;
    return needs_reals ? coreml_check_real(target, node) : SUPPORTED;
}

static void *write_reduce(Writer *writer, const Node *node) {
    static const char *const names[] = {[REDUCTION_SUM] = "reduce_sum",
                                        [REDUCTION_MEAN] = "reduce_mean",
                                        [REDUCTION_PRODUCT] = "reduce_prod",
                                        [REDUCTION_MAXIMUM] = "reduce_max",
                                        [REDUCTION_MINIMUM] = "reduce_min",
                                        [REDUCTION_L2] = "reduce_l2_norm",
                                        [REDUCTION_LOG_SUM_EXP] = "reduce_log_sum_exp"};
    const Attributes *attributes = node->attributes;
    return EMIT_FOR(writer, names[attributes->reduction], node,
                    {"axes", coreml_axes(writer, attributes->axes)},
                    {"keep_dims", coreml_flag(writer, attributes->keep_dims)});
}

static Verdict check_arg_reduce(const Target *target, const Node *node) {
    return supported_if(!node->attributes->picks_last, GAP_OPERATOR);
}

static void *write_arg_reduce(Writer *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    return EMIT_FOR(writer,
                    attributes->reduction == REDUCTION_MAXIMUM ? export_name(writer, node)
                                                               : "reduce_argmin",
                    node, {"axis", coreml_integer(writer, attributes->axis)},
                    {"keep_dims", coreml_flag(writer, attributes->keep_dims)},
                    {"output_dtype", index_type(writer)});
}

static Verdict check_top(const Target *target, const Node *node) {
    const Attributes *top = node->attributes;
    return supported_if(dim_is_known(top->count) ||
                            dim_equal(top->count, value_dim(node_input(node, 0), top->axis)),
                        GAP_FREE_SIZE);
}

// The count of a topk is a constant, so an axis of free size is sorted whole.
static Operand *write_sort(Writer *writer, const Node *node) {
    Type values = coreml_result_type(node);
    Operand *axis = coreml_integer(writer, node->attributes->axis);
    Operand *order = EMIT(writer, "argsort", ((Type){ELEMENT_INT32, values.shape}),
                          {"x", coreml_input(writer, node, 0)}, {"axis", axis},
                          {"ascending", coreml_flag(writer, node->attributes->smallest)});
    Operand *sorted =
        EMIT_FOR(writer, "gather_along_axis", node, {"indices", order}, {"axis", axis},
                 {"validate_indices",
                  coreml_file(writer)->release >= IOS_17 ? coreml_flag(writer, false) : NULL});
    return COPY_ARRAY(writer->arena, Operand, ((Operand[]){*sorted, *order}), 2);
}

static void *write_top(Writer *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    if (!dim_is_known(attributes->count))
        return write_sort(writer, node);
    Type values = coreml_result_type(node), types[] = {values, {ELEMENT_INT32, values.shape}};
    Operand *yes = coreml_flag(writer, true);
    return coreml_emit(
        writer, export_name(writer, node), types, 2,
        ARGUMENTS({"x", coreml_input(writer, node, 0)},
                  {"k", coreml_scalar(writer, ELEMENT_INT64, (double)dim_value(attributes->count))},
                  {"axis", coreml_integer(writer, attributes->axis)},
                  {"ascending", coreml_flag(writer, attributes->smallest)}, {"sort", yes},
                  {"return_indices", yes}, {"output_indices_dtype", index_type(writer)}));
}

static void *write_cumulative_sum(Writer *writer, const Node *node) {
    return EMIT_FOR(writer, export_name(writer, node), node,
                    {"axis", coreml_integer(writer, node->attributes->axis)},
                    {"exclusive", coreml_flag(writer, node->attributes->exclusive)},
                    {"reverse", coreml_flag(writer, node->attributes->reverse)});
}

const ExportRow coreml_reduction_exports[] = {
    {OP_REDUCE, "reduce", NUMBERS, write_reduce, check_reduce},
    {OP_ARG_REDUCE, "reduce_argmax", NUMBERS, write_arg_reduce, check_arg_reduce},
    {OP_TOP_K, "topk", NUMBERS, write_top, check_top},
    {OP_CUMULATIVE_SUM, "cumsum", NUMBERS, write_cumulative_sum},
    {0},
};
