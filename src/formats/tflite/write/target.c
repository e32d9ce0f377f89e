// TFLite and Circle as targets: the writer's rows, asked whether they take a node.
#include "formats/tflite/write/writer.h"

typedef struct {
    bool is_circle;
    const WriterRow *rows[OP_COUNT];
} Dialect;

static const WriterRow *const common_tables[] = {
    tflite_control_exports,    tflite_detection_exports,     tflite_elementwise_exports,
    tflite_conversion_exports, tflite_indexing_exports,      tflite_matrix_exports,
    tflite_movement_exports,   tflite_normalization_exports, tflite_recurrent_exports,
    tflite_reduction_exports,  tflite_sampling_exports,      tflite_window_exports};

const WriterRow *tflite_common_row(Operator op) {
    for (size_t i = 0; i < COUNT_OF(common_tables); i++)
        for (const WriterRow *row = common_tables[i]; row->write; row++)
            if (row->op == op)
                return row;
    return NULL;
}

const WriterRow *tflite_row(const Target *target, Operator op) {
    return ((const Dialect *)target->settings)->rows[op];
}

bool tflite_target_is_circle(const Target *target) {
    return ((const Dialect *)target->settings)->is_circle;
}

static Verdict supports(const Target *target, const Node *node) {
    const WriterRow *row = tflite_row(target, node->op);
    if (!row)
        return REFUSED(GAP_OPERATOR);
    Verdict verdict = row->check ? row->check(target, node) : SUPPORTED;
    if (verdict.gap != GAP_NONE)
        return verdict;
    if (row->most_rank && node_highest_rank(node) > row->most_rank)
        return NEEDS_RANK(row->most_rank);
    if (!row->elements)
        return SUPPORTED;
    if (!node_is_quantized(node))
        return verdict_on_element(node_input(node, row->main_operand), row->elements);
    return operator_has(node->op, WEIGHTED) ? tflite_check_quantized_weights(node)
                                            : tflite_check_scales(row, node);
}

static bool has_operator(const Target *target, Operator op) {
    return tflite_row(target, op) != NULL;
}

static void add_rows(Dialect *dialect, const WriterRow *rows) {
    for (const WriterRow *row = rows; row->write; row++)
        dialect->rows[row->op] = row;
}

static const Target *make_target(Context *context, bool is_circle) {
    Dialect *dialect = NEW(context->arena, Dialect);
    dialect->is_circle = is_circle;
    for (size_t i = 0; i < COUNT_OF(common_tables); i++)
        add_rows(dialect, common_tables[i]);
    if (is_circle)
        add_rows(dialect, circle_rows);
    Target *target = NEW(context->arena, Target);
    *target = (Target){.name = is_circle ? "Circle" : "TFLite",
                       .supports = supports,
                       .lets_inputs_through = true,
                       .channels_last = true,
                       .shuffles_slowly = true,
                       .rewrites = tflite_rewrites,
                       .fusions = tflite_fusions,
                       .has_operator = has_operator,
                       .settings = dialect};
    return target;
}

const Target *tflite_target(Context *context, const Options *options) {
    (void)options;
    return make_target(context, false);
}

const Target *circle_target(Context *context, const Options *options) {
    (void)options;
    return make_target(context, true);
}
