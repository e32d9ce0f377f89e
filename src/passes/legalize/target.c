// Helpers for a target's `supports`.
#include "passes/legalize/target.h"

Verdict verdict_on_element(const Value *value, unsigned elements) {
    static const Element choices[] = {ELEMENT_FLOAT32, ELEMENT_INT32, ELEMENT_INT64,  ELEMENT_UINT8,
                                      ELEMENT_INT8,    ELEMENT_INT16, ELEMENT_FLOAT64};
    if (!value || elements & ELEMENT_BIT(value->type.element))
        return SUPPORTED;
    if (value->type.quantization)
        return REFUSED(GAP_QUANTIZATION);
    // Best is one of the same kind that loses nothing, then any that loses nothing, then a narrower
    // one of the same kind, and last a float for an integer.
    Element lacking = value->type.element, best = ELEMENT_NONE;
    int best_score = 0;
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        Element choice = choices[i];
        bool is_akin = element_is_float(choice) == element_is_float(lacking);
        int score = element_holds(choice, lacking)          ? 3 + is_akin
                    : is_akin && element_bits(choice) >= 32 ? 2
                                                            : choice == ELEMENT_FLOAT32;
        if (elements & ELEMENT_BIT(choice) && score > best_score) {
            best = choice;
            best_score = score;
        }
    }
    return REFUSED(GAP_ELEMENT, .lacking = lacking, .element = best);
}

bool node_is_quantized(const Node *node) {
    FOR_EACH_VALUE (value, node)
        if (value->type.quantization)
            return true;
    return false;
}

bool node_is_plain_float(const Node *node) {
    return element_is_float(node_output(node)->type.element) && !node_is_quantized(node);
}

bool node_is_plain_float32(const Node *node) {
    return node_output(node)->type.element == ELEMENT_FLOAT32 && !node_is_quantized(node);
}

int node_highest_rank(const Node *node) {
    if (node->op == OP_CONCAT || node->op == OP_SPLIT) // whose many tensors have one rank
        return value_rank(node_output(node));
    int rank = 0;
    FOR_EACH_VALUE (value, node)
        rank = MAXIMUM(rank, value_rank(value));
    return rank;
}

bool target_keeps_any_state(const Target *target, const Graph *graph) {
    return true;
}
