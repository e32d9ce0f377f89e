#include "export/writer.h"

const ExportRow *export_row(const Target *target, Operator op) {
    return target->dialect->rows[op];
}

static bool has_operator(const Target *target, Operator op) {
    const ExportRow *row = export_row(target, op);
    return row && row->since <= target->dialect->version;
}

// The first gap that is found decides which substitute is tried. The element comes last, because
// the Casts that it brings would have to be mended in all the other ways too.
static Verdict supports(const Target *target, const Node *node) {
    const Dialect *dialect = target->dialect;
    const ExportRow *row = export_row(target, node->op);
    Verdict verdict = dialect->check_first ? dialect->check_first(target, node) : SUPPORTED;
    if (verdict.gap != GAP_NONE)
        return verdict;
    if (!has_operator(target, node->op))
        return REFUSED(GAP_OPERATOR);
    verdict = row->check ? row->check(target, node) : SUPPORTED;
    if (verdict.gap != GAP_NONE)
        return verdict;
    int most_rank = row->most_rank ? row->most_rank : dialect->most_rank;
    if (most_rank && node_highest_rank(node) > most_rank)
        return REFUSED(GAP_RANK, .rank = most_rank);
    if (!row->elements)
        return SUPPORTED;
    return dialect->check_quantized && node_is_quantized(node)
               ? dialect->check_quantized(row, node)
               : verdict_on_element(node_input(node, row->main_operand), row->elements);
}

Target *export_target(Context *context, const Target *description, const Dialect *dialect) {
    Dialect *indexed = COPY_ARRAY(context->arena, Dialect, dialect, 1);
    for (const ExportRow *const *table = dialect->tables; *table; table++)
        for (const ExportRow *row = *table; row->name || row->write; row++)
            indexed->rows[row->op] = row;
    Target *target = COPY_ARRAY(context->arena, Target, description, 1);
    target->dialect = indexed;
    target->supports = supports;
    target->has_operator = has_operator;
    return target;
}

Writer writer_create(Arena *arena, const Target *target, void *file) {
    return (Writer){arena_context(arena), arena, target, file, .handles = {arena}};
}

void export_nodes(Writer *writer, const Graph *graph, void (*visit)(Writer *, const Node *)) {
    Location location = writer->context->location;
    const Node *outer = writer->node;
    FOR_EACH_NODE (node, graph) {
        if (node->output_count && export_handle(writer, node_output(node)))
            continue;
        node_locate(writer->context, node);
        writer->node = node;
        visit(writer, node);
    }
    writer->node = outer;
    writer->context->location = location;
}

static const ExportRow *required_row(const Writer *writer, const Node *node) {
    const ExportRow *row = export_row(writer->target, node->op);
    REQUIRE(writer->context, row, "%s has no %s", writer->target->name, operators[node->op].name);
    return row;
}

void *export_node(Writer *writer, const Node *node) {
    const ExportRow *row = required_row(writer, node);
    return (row->write ? row->write : writer->target->dialect->write_plainly)(writer, node);
}

const char *export_name(const Writer *writer, const Node *node) {
    return required_row(writer, node)->name;
}

void *export_handle(const Writer *writer, const Value *value) {
    return map_find(&writer->handles, KEY_OF(value));
}

void export_define(Writer *writer, const Value *value, const void *handle) {
    *map_slot(&writer->handles, KEY_OF(value)) = (void *)handle;
}
