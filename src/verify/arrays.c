#include "verify/arrays.h"

#include <string.h>

static bool names_tensor(const char *key, const char *name) {
    return key && (string_equal(key, name) ||
                   (string_starts_with(key, name) && string_equal(key + strlen(name), ":0")) ||
                   (string_starts_with(name, key) && string_equal(name + strlen(key), ":0")));
}

const Tensor *array_for_input(const Graph *graph, const NamedTensors *arrays, size_t index,
                              const char *flag) {
    Context *context = graph->context;
    const char *name = graph->inputs.items[index]->name;
    Strings keys = {0};
    for (size_t i = 0; i < arrays->count; i++) {
        if (names_tensor(arrays->items[i].name, name))
            return &arrays->items[i].tensor;
        PUSH(context->arena, keys, arrays->items[i].name ? arrays->items[i].name : "one array");
    }
    // numpy.savez calls arrays without a name arr_0, arr_1...
    bool is_positional =
        arrays->count == graph->inputs.count &&
        (arrays->count == 1 || string_starts_with(arrays->items[index].name, "arr_"));
    REQUIRE(context, is_positional, "%s has no array for the input '%s'; it has: %s", flag, name,
            string_join(context->arena, keys.items, keys.count));
    return &arrays->items[index].tensor;
}
