// The outputs of a graph that doesn't name them.
#include "import/graphdef/interface.h"
#include "import/graphdef/places.h"

#include <string.h>

#define TRAINING "Apply* ResourceApply* SparseApply* ResourceSparseApply*"
#define HOUSEKEEPING                                                                               \
    TRAINING " Assign* NoOp Assert Save* Restore* MergeV2Checkpoints ShardedFilename "             \
             "IsVariableInitialized VarIsInitializedOp ScalarSummary HistogramSummary "            \
             "ImageSummary TensorSummary* MergeSummary QueueEnqueue* MakeIterator Stack*"

bool tensorflow_is_source(const Vertex *vertex) {
    return !vertex->unit->function &&
           tensorflow_is(vertex, "Placeholder PlaceholderV2 IteratorGetNext IteratorGetNextSync "
                                 "QueueDequeue*");
}

typedef struct {
    bool is_fed, is_auxiliary, is_used;
    bool reaches_layer; // its numbers do, on their way from an input
    bool is_predicted;  // it comes from a layer
    bool is_scored;     // it comes from a label or from a loss
    bool is_continued;  // some user of it is predicted, and not scored
} Role;

// Marks what depends on an input, and what serves only training, saving or logging.
static Role *roles_of(Unit *unit) {
    Role *roles = NEW_ARRAY(unit->reader->arena, Role, unit->vertex_count);
    FOR_EACH (Vertex *, vertex, unit->order) {
        Role *role = &roles[vertex - unit->vertices];
        bool is_text = tensorflow_vertex_attribute(vertex, "dtype")->type == DT_STRING;
        // An Exit may come before its loop's body in this order, so it is taken to be fed.
        role->is_fed = tensorflow_is_source(vertex) || tensorflow_is(vertex, "Exit") ||
                       (!is_text && tensorflow_is(vertex, "PlaceholderWithDefault"));
        role->is_auxiliary = tensorflow_is(vertex, HOUSEKEEPING) ||
                             string_starts_with(vertex->node->name, "gradients") ||
                             strstr(vertex->node->name, "/gradients/");
        for (size_t edge = 0, count = tensorflow_input_count(vertex); edge < count; edge++) {
            Vertex *source = tensorflow_edge(vertex, edge).vertex;
            role->is_fed |= source && roles[source - unit->vertices].is_fed;
            role->is_auxiliary |= source && roles[source - unit->vertices].is_auxiliary;
        }
    }
    for (size_t i = 0; i < unit->vertex_count; i++)
        for (size_t edge = 0; edge < unit->vertices[i].node->input.count; edge++) {
            Vertex *source = tensorflow_edge(&unit->vertices[i], edge).vertex;
            if (source && !roles[i].is_auxiliary)
                roles[source - unit->vertices].is_used = true;
        }
    return roles;
}

#define LAYERS                                                                                     \
    "Conv* Depthwise* MatMul BatchMatMul* Einsum BlockLSTM* LSTMBlock* GRUBlock* CudnnRNN*"
#define LOSSES "SoftmaxCrossEntropy* SparseSoftmaxCrossEntropy* CTCLoss* L2Loss"

// Whether an operand's numbers, and not just its shape, go into the result.
static bool takes_numbers(const Vertex *vertex) {
    return !tensorflow_is(vertex, "Shape ShapeN Size Rank ZerosLike OnesLike");
}

// A label is an input that reaches no layer. What a network predicts is the last that it computes
// without one. If nothing even uses such a tensor, it is there to be the output.
static Strings predictions_of(Unit *unit, Role *roles) {
    Arena *arena = unit->reader->arena;
    Map model_inputs = {arena};
    for (size_t i = unit->order.count; i-- > 0;) {
        Vertex *vertex = unit->order.items[i];
        const Role *role = &roles[vertex - unit->vertices];
        bool leads_on = !role->is_auxiliary && takes_numbers(vertex) &&
                        (role->reaches_layer || tensorflow_is(vertex, LAYERS));
        for (size_t edge = 0; leads_on && edge < tensorflow_input_count(vertex); edge++) {
            Port port = tensorflow_edge(vertex, edge);
            if (port.vertex)
                roles[port.vertex - unit->vertices].reaches_layer = true;
            *map_slot(&model_inputs, KEY_OF(port)) = unit;
        }
    }
    FOR_EACH (Vertex *, vertex, unit->order) {
        Role *role = &roles[vertex - unit->vertices];
        size_t count = takes_numbers(vertex) ? tensorflow_input_count(vertex) : 0;
        role->is_predicted = role->is_fed && tensorflow_is(vertex, LAYERS);
        role->is_scored = role->is_auxiliary || tensorflow_is(vertex, LOSSES);
        for (size_t edge = 0; edge < count; edge++) {
            Port port = tensorflow_edge(vertex, edge);
            const Role *source = port.vertex ? &roles[port.vertex - unit->vertices] : &(Role){0};
            role->is_predicted |= source->is_predicted;
            role->is_scored |=
                source->is_scored || (port.vertex && tensorflow_is_source(port.vertex) &&
                                      !map_find(&model_inputs, KEY_OF(port)));
        }
        for (size_t edge = 0; role->is_predicted && !role->is_scored && edge < count; edge++)
            if (tensorflow_edge(vertex, edge).vertex)
                roles[tensorflow_edge(vertex, edge).vertex - unit->vertices].is_continued = true;
    }
    Strings unused = {0}, used = {0};
    for (size_t i = 0; i < unit->vertex_count; i++) {
        Strings *list = roles[i].is_used ? &used : &unused;
        if (roles[i].is_predicted && !roles[i].is_scored && !roles[i].is_continued &&
            !unit->vertices[i].place)
            PUSH(arena, *list, unit->vertices[i].name);
    }
    return unused.count ? unused : used;
}

static const char *suggestion(Unit *unit, Role *roles) {
    Strings names = predictions_of(unit, roles);
    Text text = {.arena = unit->reader->arena};
    for (size_t i = 0; i < MINIMUM(names.count, (size_t)MOST_TRACKED_SIZES); i++)
        text_format(&text, "%s --output %s",
                    i ? "" : "\nWhat it predicts is most likely:", names.items[i]);
    return text_string(&text);
}

Strings tensorflow_likely_outputs(TensorflowReader *reader) {
    Unit *unit = reader->main;
    tensorflow_analyse(unit);
    Role *roles = roles_of(unit);
    Strings fed = {0}, fixed = {0}, exits = {0};
    bool trains = false, has_variables = false;
    for (size_t i = 0; i < unit->vertex_count; i++) {
        const Vertex *vertex = &unit->vertices[i];
        trains |= tensorflow_is(vertex, TRAINING);
        has_variables |= tensorflow_is(vertex, "Variable VariableV2 VarHandleOp");
        if (roles[i].is_used || roles[i].is_auxiliary || vertex->place ||
            tensorflow_is_source(vertex) || tensorflow_is(vertex, "Switch PlaceholderWithDefault"))
            continue;
        Strings *list = tensorflow_is(vertex, "Exit") ? &exits : roles[i].is_fed ? &fed : &fixed;
        PUSH(reader->arena, *list, vertex->name);
    }
    Strings ends = fed.count ? fed : exits.count ? exits : fixed;
    REQUIRE(reader->context, ends.count && !trains && (ends.count == 1 || !has_variables),
            "it is not clear which tensors are the outputs%s. Name each with --output. Those that "
            "nothing else uses: %s%s",
            trains ? ", since the graph also trains" : "",
            string_join(reader->arena, ends.items, ends.count), suggestion(unit, roles));
    return ends;
}
