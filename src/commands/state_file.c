#include "commands/state_file.h"

#include "commands/inputs.h"
#include "verify/difference.h"
#include "wire/npy.h"

static const char *path_beside_model(Context *context, const char *path) {
    return path_with_ending(context, path, ".state.npz");
}

const char *state_file_write(const char *path, const Signatures *signatures) {
    Context *context = signatures->items[0].graph->context;
    NamedTensors arrays = {0};
    Map listed = {.arena = context->arena};
    FOR_EACH (Signature, signature, *signatures) {
        const Graph *graph = signature.graph;
        for (size_t i = 0; graph->exposes_state && i < graph->state.count; i++) {
            const char *name = state_before(graph, i)->name;
            if (!map_get(&listed, name))
                PUSH(context->arena, arrays, (NamedTensor){name, graph->state.items[i].initial});
            map_put(&listed, name, graph);
        }
    }
    if (!arrays.count)
        return NULL;
    path = path_beside_model(context, path);
    npz_write(output_create(context, path), &arrays);
    return path;
}

// From the file if it is there, and else as the source has it.
static Tensor initial_value(const NamedTensors *arrays, const Value *input, const Graph *source,
                            size_t piece) {
    Context *context = source->context;
    Numbers numbers = {source->state.items[piece].initial,
                       state_before(source, piece)->type.quantization};
    FOR_EACH_ITEM (const NamedTensor, array, *arrays)
        if (string_equal(array->name, input->name))
            numbers = (Numbers){array->tensor, input->type.quantization};
    Type type = type_of_tensor(&numbers.tensor);
    REQUIRE(context, shape_equal(&type.shape, value_shape(input)),
            "the models can't be compared: the state '%s' starts as %s, but the second model takes "
            "%s",
            input->name, type_text(context, &type), type_text(context, &input->type));
    return numbers_stored_as(context, numbers, &input->type);
}

void state_file_adopt(const char *path, Graph *graph, const Graph *source) {
    Context *context = graph->context;
    size_t count = source->state.count, first = graph_own_input_count(source);
    if (!count || graph->state.count || graph->inputs.count != source->inputs.count ||
        graph_output_count(graph) != graph_output_count(source))
        return;
    path = path_beside_model(context, path);
    NamedTensors arrays = load_data(context, file_exists(context, path) ? path : NULL);
    for (size_t i = 0; i < count; i++) {
        StatePiece piece = source->state.items[i];
        piece.initial = initial_value(&arrays, graph->inputs.items[first + i], source, i);
        buffer_retain(piece.initial.buffer);
        PUSH(context->arena, graph->state, piece);
    }
}
