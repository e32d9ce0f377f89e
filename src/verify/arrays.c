#include "verify/arrays.h"

#include "ir/state.h"

#include <string.h>

static bool names_tensor(const char *key, const char *name) {
    return key && (string_equal(key, name) ||
                   (string_starts_with(key, name) && string_equal(key + strlen(name), ":0")) ||
                   (string_starts_with(name, key) && string_equal(name + strlen(key), ":0")));
}

const Tensor *array_named(const NamedTensors *arrays, const char *name) {
    FOR_EACH_ITEM (const NamedTensor, array, *arrays)
        if (names_tensor(array->name, name))
            return &array->tensor;
    return NULL;
}

const Tensor *array_for(const NamedTensors *arrays, const char *name, size_t index, size_t count) {
    // numpy.savez calls arrays without a name arr_0, arr_1...
    bool is_positional = arrays->count == count &&
                         (count == 1 || string_starts_with(arrays->items[index].name, "arr_"));
    const Tensor *named = array_named(arrays, name);
    return named || !is_positional ? named : &arrays->items[index].tensor;
}

const Tensor *array_for_input(const Graph *graph, const NamedTensors *arrays, size_t index,
                              const char *flag) {
    Context *context = graph->context;
    const char *name = graph->inputs.items[index]->name;
    const Tensor *found = array_for(arrays, name, index, graph_own_input_count(graph));
    if (found)
        return found;
    Strings keys = {0};
    FOR_EACH_ITEM (const NamedTensor, array, *arrays)
        PUSH(context->arena, keys, array->name ? array->name : "one array");
    fail(context, "%s has no array for the input '%s'; it has: %s", flag, name,
         string_join(context->arena, keys.items, keys.count));
}
