// The order of the layers in the weights file.
//
// NNTrainer searches depth-first along the consumers, from each layer in the order of the text,
// records a layer once its consumers are done, and reverses the record. So of two branches the
// later one is stored first. A wrong order would leave the file's size as it is.
#include "formats/nntrainer/read/reader.h"

#include <stdlib.h>

IMPORT_TABLES(nntrainer_weightless_imports, nntrainer_elementwise_imports,
              nntrainer_movement_imports, nntrainer_sampling_imports);

typedef struct {
    NntrainerLayer *layer;
    size_t group;    // of the output that it reads: groups are visited in rising order
    size_t position; // in the text
} Successor;

typedef struct {
    NntrainerLayer *layer;
    Successor *successors;
    size_t next;
    bool is_done;
} Visit;

bool nntrainer_may_have_weights(const NntrainerLayer *layer) {
    return !import_row_named(nntrainer_weightless_imports, layer->type) &&
           !string_equal(layer->type, "backbone_tflite");
}

static int compare_successors(const void *left, const void *right) {
    const Successor *a = left, *b = right;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

// An output with several consumers gets a `multiout` layer directly after its producer, so those
// are visited first, output by output in the order of first use.
static Successor *successors_of(Arena *arena, const NntrainerLayer *layer) {
    const NntrainerLinks *consumers = &layer->consumers;
    Successor *successors = NEW_ARRAY(arena, Successor, consumers->count);
    Map first_users = {.arena = arena};
    for (size_t i = 0; i < consumers->count; i++) {
        successors[i] = (Successor){consumers->items[i].layer, SIZE_MAX, i};
        void **slot = map_slot(&first_users, KEY_OF(consumers->items[i].output));
        Successor *first = *slot;
        if (first)
            successors[i].group = first->group = first->position;
        else
            *slot = &successors[i];
    }
    qsort(successors, consumers->count, sizeof *successors, compare_successors);
    return successors;
}

NntrainerLayers nntrainer_storage_order(Context *context, const NntrainerLayers *layers) {
    Arena *arena = arena_create(context);
    size_t free_places = layers->count;
    NntrainerLayers order = {NEW_ARRAY(context->arena, NntrainerLayer *, free_places), free_places,
                             free_places};
    Map visits = {.arena = arena};
    VECTOR(Visit *) stack = {0};
    for (size_t root = 0; root < layers->count || stack.count;) {
        Visit *top = stack.count ? stack.items[stack.count - 1] : NULL;
        if (top && top->next == top->layer->consumers.count) {
            top->is_done = true;
            order.items[--free_places] = top->layer;
            stack.count--;
            continue;
        }
        NntrainerLayer *layer = top ? top->successors[top->next++].layer : layers->items[root++];
        Visit *visit = map_get(&visits, layer->section->name);
        REQUIRE(context, !visit || visit->is_done, "line %d: [%s] depends on its own result",
                layer->section->line, layer->section->name);
        if (visit)
            continue;
        visit = NEW(arena, Visit);
        *visit = (Visit){layer, successors_of(arena, layer)};
        map_put(&visits, layer->section->name, visit);
        PUSH(arena, stack, visit);
    }
    arena_destroy(arena);
    return order;
}
