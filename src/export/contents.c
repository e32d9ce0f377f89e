#include "export/contents.h"

// Those of the same hash form a chain.
typedef struct Contents {
    Tensor tensor;
    void *slot;
    struct Contents *next;
} Contents;

void **contents_slot(Map *contents, const Tensor *tensor) {
    uint64_t hash = tensor_hash(tensor);
    void **chain = map_slot(contents, KEY_OF(hash));
    for (Contents *known = *chain; known; known = known->next)
        if (tensor_equal(&known->tensor, tensor))
            return &known->slot;
    Contents *added = NEW(contents->arena, Contents);
    *added = (Contents){*tensor, NULL, *chain};
    buffer_retain(tensor->buffer);
    *chain = added;
    return &added->slot;
}
