#include "quantize/recipe.h"

// A provenance may be deep, and may share its parts.
static bool has_layer_among(Arena *arena, const Provenance *root, const Map *names) {
    VECTOR(const Provenance *) pending = {0};
    Map seen = {.arena = arena};
    PUSH(arena, pending, root);
    while (pending.count) {
        const Provenance *provenance = pending.items[--pending.count];
        void **slot = map_slot(&seen, KEY_OF(provenance));
        if (!provenance || *slot)
            continue;
        *slot = &seen;
        if (provenance->name && map_get(names, provenance->name))
            return true;
        PUSH(arena, pending, provenance->first);
        PUSH(arena, pending, provenance->second);
    }
    return false;
}

bool node_is_among(const Node *node, const Map *names) {
    if (!names->count)
        return false;
    const char *result = node_output(node)->name;
    if (map_get(names, node_name(node)) || (result && map_get(names, result)))
        return true;
    Arena *arena = arena_create(node->graph->context);
    bool is_among = has_layer_among(arena, node->provenance, names);
    arena_destroy(arena);
    return is_among;
}

Graph *recipe_build(const Recipe *recipe) {
    QuantizeMode mode = recipe->request->mode;
    if (mode_is_integer(mode))
        return build_integer_model(recipe);
    return mode == MODE_FP16 ? build_half_model(recipe) : build_narrow_weights_model(recipe);
}
