#include "formats/pytorch/script/likeness.h"

// Numbers the sizes that depend on data, in the order in which one side shows them.
typedef struct {
    Context *context;
    Map numbered;
} Side;

typedef struct {
    Side sides[2];
    Map partners; // the second side's value for each of the first's
} Comparison;

static Dim numbered_symbol(void *user, Dim symbol) {
    Side *side = user;
    Arena *arena = side->context->arena;
    if (!dim_depends_on_data(side->context, symbol))
        return symbol;
    if (!map_find(&side->numbered, KEY_OF(symbol))) {
        const char *name = string_format(arena, "size #%zu", side->numbered.count);
        *map_slot(&side->numbered, KEY_OF(symbol)) = (void *)name;
    }
    return dim_symbol(side->context, map_find(&side->numbered, KEY_OF(symbol)));
}

static const Attributes *numbered_attributes(Side *side, const Node *node) {
    const Attribute *list = operators[node->op].attributes;
    Attributes attributes =
        attributes_substituted(side->context->arena, node->attributes, list, numbered_symbol, side);
    return attributes_intern(side->context, &attributes, list);
}

static bool pair_up(Comparison *comparison, Value *a, Value *b) {
    Type types[] = {a->type, b->type};
    for (int i = 0; i < 2; i++)
        for (int axis = 0; axis < types[i].shape.rank; axis++)
            types[i].shape.dims[axis] =
                dim_substitute(comparison->sides[i].context, types[i].shape.dims[axis],
                               numbered_symbol, &comparison->sides[i]);
    *map_slot(&comparison->partners, KEY_OF(a)) = b;
    return type_equal(&types[0], &types[1]);
}

static bool have_like_operands(const Comparison *comparison, const Node *a, const Node *b) {
    bool is_alike = a->input_count == b->input_count;
    for (int i = 0; i < a->input_count && is_alike; i++) {
        const Value *left = node_input(a, i), *right = node_input(b, i);
        is_alike = left && right && left->constant && right->constant
                       ? type_equal(&left->type, &right->type) &&
                             tensor_equal(left->constant, right->constant)
                       : !left == !right && map_find(&comparison->partners, KEY_OF(left)) == right;
    }
    return is_alike;
}

static bool have_like_nodes(Comparison *comparison, const Graph *a, const Graph *b);

static bool are_like_nodes(Comparison *comparison, const Node *a, const Node *b) {
    bool is_alike = a->op == b->op && a->output_count == b->output_count &&
                    have_like_operands(comparison, a, b) &&
                    numbered_attributes(&comparison->sides[0], a) ==
                        numbered_attributes(&comparison->sides[1], b);
    for (int i = 0; i < MAX_SUBGRAPHS && is_alike && a->graphs[i]; i++) {
        const Graph *left = a->graphs[i], *right = b->graphs[i];
        is_alike = left->inputs.count == right->inputs.count;
        for (size_t j = 0; j < left->inputs.count && is_alike; j++)
            is_alike = pair_up(comparison, left->inputs.items[j], right->inputs.items[j]);
        is_alike = is_alike && have_like_nodes(comparison, left, right);
    }
    for (int i = 0; i < a->output_count && is_alike; i++)
        is_alike = pair_up(comparison, a->outputs[i], b->outputs[i]);
    return is_alike;
}

static bool have_like_nodes(Comparison *comparison, const Graph *a, const Graph *b) {
    const Node *left = a->first, *right = b->first;
    for (; left && right; left = left->next, right = right->next)
        if (!are_like_nodes(comparison, left, right))
            return false;
    return !left && !right && have_like_operands(comparison, a->result, b->result);
}

bool subgraphs_are_alike(const Builder *a, const Builder *b) {
    Context *context = a->context;
    Arena *arena = context->arena;
    Comparison comparison = {{{context, {arena}}, {context, {arena}}}, {arena}};
    FOR_EACH (const Value *, outer, a->captured) {
        const Value *own = map_find(&a->captures, KEY_OF(outer));
        *map_slot(&comparison.partners, KEY_OF(own)) = map_find(&b->captures, KEY_OF(outer));
    }
    graph_sweep(a->graph);
    graph_sweep(b->graph);
    return have_like_nodes(&comparison, a->graph, b->graph);
}
