// Tables for functions of one quantized byte, however many nodes they are made of.
#include "codegen/byte_arithmetic.h"
#include "codegen/fusion.h"

enum { ENTRIES = 256 };

// The values that are known as functions of the first, each by its 256 results.
typedef struct {
    const Lowering *lowering;
    Arena *arena;
    const Value *values[MOST_FUSED_NODES + 1];
    Tensor results[MOST_FUSED_NODES + 1];
    FusedNodes nodes; // node i gives value i + 1
} Tabulation;

static Tensor entries_of(const Tabulation *tabulation, Element element, const void *data) {
    return tensor_borrow(tabulation->lowering->context, element, 1, (int64_t[]){ENTRIES},
                         (Bytes){data, ENTRIES * element_size(element)});
}

// An operand's results; without an element if they are not known.
static Tensor results_of(const Tabulation *tabulation, const Value *value) {
    for (int i = 0; i <= tabulation->nodes.count; i++)
        if (tabulation->values[i] == value)
            return tabulation->results[i];
    if (!value->constant || tensor_count(value->constant) != 1)
        return (Tensor){0};
    return (Tensor){value->type.element, 1, {ENTRIES}, {0}, value->constant->data};
}

static bool is_taken(const Tabulation *tabulation, const Node *node) {
    for (int i = 0; i < tabulation->nodes.count; i++)
        if (tabulation->nodes.items[i] == node)
            return true;
    return false;
}

static bool has_one_scale_at_most(const Value *value) {
    return !value->type.quantization || value->type.quantization->axis < 0;
}

static bool can_take(const Tabulation *tabulation, const Node *node) {
    if (!operator_has(node->op, ELEMENTWISE) || tabulation->lowering->is_done[node->id] ||
        is_taken(tabulation, node) || !has_one_scale_at_most(node_output(node)) ||
        !shape_equal(value_shape(node_output(node)), value_shape(tabulation->values[0])))
        return false;
    FOR_EACH_OPERAND (operand, node)
        if (!results_of(tabulation, operand).element || !has_one_scale_at_most(operand))
            return false;
    return true;
}

// Users of a value that has very many are passed over, to bound the time.
static const Node *next_node(const Tabulation *tabulation) {
    for (int i = tabulation->nodes.count; i >= 0; i--) {
        const Use *use = tabulation->values[i]->uses;
        for (int seen = 0; use && seen < MOST_FUSED_NODES; use = use->next, seen++)
            if (can_take(tabulation, use->node))
                return use->node;
    }
    return NULL;
}

// As the node's own kernel would compute it; NULL where that is just what the interpreter does.
static const uint8_t *litert_results(const Tabulation *tabulation, const Node *node,
                                     const Tensor *operands) {
    uint8_t *results = NEW_ARRAY(tabulation->arena, uint8_t, ENTRIES);
    if (litert_maps_otherwise(node)) {
        for (int i = 0; i < ENTRIES; i++)
            results[i] = (uint8_t)litert_mapped(node, (int32_t)tensor_integer(operands, i));
        return results;
    }
    NnZipBytes zip = {{1, {ENTRIES}, {1}, {operands[0].strides[0]}, {operands[1].strides[0]}},
                      .rounding = NN_ROUNDS_TWICE};
    if (!program_runs_on_bytes(node) || !arithmetic_of(node, 0, false, &zip.sum))
        return NULL;
    kernel_run(
        tabulation->lowering->context,
        &(KernelCall){node->op == OP_MULTIPLY ? KERNEL_ZIP_MULTIPLY_INT8 : KERNEL_ZIP_SUM_INT8,
                      &zip,
                      {operands[0].data, operands[1].data, results}});
    return results;
}

static void take(Tabulation *tabulation, const Node *node) {
    enum { MOST_OPERANDS = 3 };
    Tensor operands[MOST_OPERANDS] = {0};
    const Tensor *tensors[MOST_OPERANDS];
    const Type *types[MOST_OPERANDS], *result = &node_output(node)->type;
    for (int i = 0; i < node->input_count; i++) {
        operands[i] = results_of(tabulation, node_input(node, i));
        tensors[i] = &operands[i];
        types[i] = &node_input(node, i)->type;
    }
    const void *data = lowering_rounds_once(tabulation->lowering)
                           ? NULL
                           : litert_results(tabulation, node, operands);
    if (!data) {
        NodeSpec spec = {node->op, NULL, node->input_count, node->attributes, result->quantization};
        Tensor *results;
        evaluate_node(tabulation->arena, &spec, types, tensors, &results);
        void *copy = NEW_ARRAY(tabulation->arena, int64_t, ENTRIES);
        tensor_copy_to(results, copy);
        buffer_release(results->buffer);
        data = copy;
    }
    tabulation->nodes.items[tabulation->nodes.count++] = node;
    tabulation->values[tabulation->nodes.count] = node_output(node);
    tabulation->results[tabulation->nodes.count] = entries_of(tabulation, result->element, data);
}

// Whether nothing else needs the values from `first` on, but for the last.
static bool is_closed(const Tabulation *tabulation, int first) {
    for (int i = first; i < tabulation->nodes.count; i++)
        FOR_EACH_USE (use, tabulation->values[i])
            if (!is_taken(tabulation, use->node))
                return false;
    return true;
}

ByteTable table_from(const Lowering *lowering, const Value *x, const Node *first) {
    Tabulation tabulation = {lowering, arena_create(lowering->context), {x}};
    uint8_t all[ENTRIES];
    for (int i = 0; i < ENTRIES; i++)
        all[i] = (uint8_t)i;
    tabulation.results[0] = entries_of(&tabulation, x->type.element, all);
    ByteTable table = {0};
    const Node *node = !first                         ? next_node(&tabulation)
                       : can_take(&tabulation, first) ? first
                                                      : NULL;
    for (; node && tabulation.nodes.count < MOST_FUSED_NODES; node = next_node(&tabulation)) {
        take(&tabulation, node);
        if (type_is_bytes(&node_output(node)->type) && is_closed(&tabulation, first != NULL))
            table = (ByteTable){node_output(node), tabulation.nodes,
                                tabulation.results[tabulation.nodes.count].data};
    }
    table.bytes = table.result ? arena_copy(lowering->arena, table.bytes, ENTRIES, 1) : NULL;
    arena_destroy(tabulation.arena);
    return table;
}
