#include "commands/weights.h"

#include "export/contents.h"

typedef struct {
    WeightSizes sizes;
    Map seen;
    bool merely_equal;
} Weighing;

static void weigh(Graph *graph, void *user) {
    Weighing *weighing = user;
    FOR_EACH (const Value *, constant, graph->constants) {
        if (!constant->uses)
            continue;
        const Tensor *tensor = constant->constant;
        const int64_t memory[] = {(int64_t)(intptr_t)tensor->data, tensor_count(tensor)};
        void **slot = weighing->merely_equal ? contents_slot(&weighing->seen, tensor)
                                             : map_slot(&weighing->seen, KEY_OF(memory));
        if (*slot)
            continue;
        *slot = weighing;
        const Quantization *quantization = constant->type.quantization;
        double count = (double)tensor_count(tensor);
        double bytes =
            count *
            (element_bits(tensor->element) == 4 ? 0.5 : (double)element_size(tensor->element));
        weighing->sizes.bytes +=
            bytes + (quantization ? (double)quantization->count * sizeof(float) : 0);
        if (value_is_real(constant) && value_rank(constant)) {
            weighing->sizes.parameters += count;
            weighing->sizes.parameter_bytes += bytes;
        }
    }
}

WeightSizes weight_sizes(const Graph *graph, bool merely_equal) {
    Weighing weighing = {.seen = {graph->context->arena}, .merely_equal = merely_equal};
    graph_visit((Graph *)graph, weigh, &weighing);
    return weighing.sizes;
}
