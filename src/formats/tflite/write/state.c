// State as resource variables, or as the variable tensors of the fused layer that it belongs to.
#include "build/recurrence.h"
#include "formats/tflite/write/writer.h"
#include "ops/rule.h"

static bool only_renames(const Node *node) {
    return node->op == OP_RESHAPE || node->op == OP_IDENTITY;
}

// The piece that `value` is left in through such nodes, or NO_PIECE. With `may_fork`, others may
// use it too.
static int piece_left_in(const Value *value, bool may_fork) {
    int piece = NO_PIECE;
    FOR_EACH_USE (use, value) {
        int found = only_renames(use->node) ? piece_left_in(node_output(use->node), may_fork)
                                            : state_left_by(use);
        if (!may_fork && (found == NO_PIECE || piece != NO_PIECE))
            return NO_PIECE;
        piece = piece == NO_PIECE ? found : piece;
    }
    return piece;
}

static int fused_piece_count(const Node *node) {
    return node->op == OP_LSTM ? 2 : node->op == OP_RNN || node->op == OP_SVDF;
}

// A variable tensor starts from zero, and nothing but its layer can read it. But an LSTM's or an
// RNN's last h is also the end of y.
int tflite_fused_piece(const Node *node, int index) {
    const Graph *graph = node->graph;
    const Value *first = node_input(node, operator_rule(node->op)->first_continued + index);
    if (!graph || !first)
        return NO_PIECE;
    int piece = piece_left_in(node->outputs[1 + index], node->op != OP_SVDF && !index);
    while (!first->uses->next && first->producer && only_renames(first->producer))
        first = node_input(first->producer, 0);
    return piece != NO_PIECE && !first->uses->next && first == state_before(graph, (size_t)piece) &&
                   !state_is_pinned(graph, (size_t)piece) &&
                   state_starts_at_zero(graph, (size_t)piece)
               ? piece
               : NO_PIECE;
}

static bool *find_fused_pieces(Arena *arena, const Target *target, const Graph *graph) {
    bool *is_fused = NEW_ARRAY(arena, bool, graph->state.count);
    FOR_EACH_NODE (node, graph)
        if (fused_piece_count(node) && target->supports(target, node).gap == GAP_NONE)
            for (int i = 0; i < fused_piece_count(node); i++)
                is_fused[tflite_fused_piece(node, i)] = true;
    return is_fused;
}

// Circle's runtimes, and some hardware, have fused layers but no resource variables.
bool tflite_keeps_state(const Target *target, const Graph *graph) {
    if (!tflite_target_is_circle(target) && tflite_has_builtin(target, BUILTIN_VAR_HANDLE))
        return true;
    const bool *is_fused = find_fused_pieces(graph->context->arena, target, graph);
    for (size_t i = 0; i < graph->state.count; i++)
        if (!is_fused[i])
            return false;
    return true;
}

TfliteTensor *tflite_variable_tensor(Writer *writer, const Node *node, int index, Shape shape) {
    const Value *first = node_input(node, operator_rule(node->op)->first_continued + index);
    TfliteTensor *tensor =
        tflite_temporary(writer, (Type){first->type.element, shape, first->type.quantization});
    int piece =
        first->uses ? tflite_fused_piece(node, index) : NO_PIECE; // not on a profile's trial
    tensor->name = piece == NO_PIECE ? NULL : state_before(node->graph, (size_t)piece)->name;
    tensor->is_variable = true;
    return tensor;
}

static TfliteTensor *emit_handle(Writer *writer, const char *name) {
    TfliteTensor *handle = tflite_temporary(writer, (Type){0});
    handle->tensor_type = TENSOR_TYPE_RESOURCE;
    return tflite_emit(writer, BUILTIN_VAR_HANDLE, OPTIONS_OF(.container = "", .shared_name = name),
                       (TfliteTensors){0}, handle);
}

// One piece's operators, which are emitted among the others as soon as they can or must be.
typedef struct {
    TfliteTensor *handle, *before, *after;
    bool is_read;
} Access;

static void emit_read(Writer *writer, Access *access) {
    if (access && !access->is_read)
        tflite_emit(writer, BUILTIN_READ_VARIABLE, NULL, TENSORS(access->handle), access->before);
    if (access)
        access->is_read = true;
}

// A variable is read as late and assigned as early as can be, so that its copies live briefly.
static void interleave(Writer *writer, TfliteOperator *const *operations, size_t count,
                       const Map *reads, const Map *assignments) {
    for (size_t i = 0; i < count; i++) {
        FOR_EACH (const TfliteTensor *, input, operations[i]->inputs)
            emit_read(writer, map_find(reads, KEY_OF(input)));
        PUSH(writer->arena, tflite_file(writer)->subgraph->operators, operations[i]);
        FOR_EACH (const TfliteTensor *, output, operations[i]->outputs) {
            Access *access = map_find(assignments, KEY_OF(output));
            emit_read(writer, access);
            if (access)
                tflite_emit_many(writer, BUILTIN_ASSIGN_VARIABLE, NULL,
                                 TENSORS(access->handle, access->after), (TfliteTensors){0});
        }
    }
}

void tflite_add_variables(Writer *writer, const Graph *graph) {
    TfliteSubgraph *subgraph = tflite_file(writer)->subgraph;
    TfliteSubgraph lowered = *subgraph;
    subgraph->operators.count = subgraph->operators.capacity = 0;
    const bool *is_fused = find_fused_pieces(writer->arena, writer->target, graph);
    Map reads = {.arena = writer->arena}, assignments = reads;
    for (size_t i = 0; i < graph->state.count; i++) {
        if (is_fused[i])
            continue;
        if (!reads.count)
            tflite_emit_many(writer, BUILTIN_CALL_ONCE, NULL, (TfliteTensors){0},
                             (TfliteTensors){0});
        const Value *before = state_before(graph, i);
        Access *access = NEW(writer->arena, Access);
        *access =
            (Access){emit_handle(writer, graph->state.items[i].name), tflite_tensor(writer, before),
                     tflite_tensor(writer, state_after(graph, i))};
        *map_slot(&reads, KEY_OF(access->before)) = access;
        if (!state_is_unchanged(graph, i) || !before->uses->next)
            *map_slot(&assignments, KEY_OF(access->after)) = access;
        PUSH(writer->arena, tflite_file(writer)->model->variables,
             (TfliteInitialValue){graph->state.items[i].name, before->type,
                                  state_starts_at_zero(graph, i) ? NULL
                                                                 : &graph->state.items[i].initial});
    }
    interleave(writer, lowered.operators.items, lowered.operators.count, &reads, &assignments);
}

// A large cache of zeroes would make the file as large.
static TfliteTensor *emit_initial_value(Writer *writer, const TfliteInitialValue *variable) {
    enum { MOST_STORED_ZEROES = 1 << 14 };
    const Type *type = &variable->type;
    Tensor zeroes = state_zeroes(writer->context, type);
    if (variable->contents || tensor_bytes(&zeroes) <= MOST_STORED_ZEROES ||
        !(ELEMENT_BIT(type->element) & (FLOATS | INT8S | INT32S)))
        return tflite_constant(writer, variable->contents ? variable->contents : &zeroes,
                               type->quantization);
    return tflite_emit(writer, BUILTIN_FILL, NULL,
                       TENSORS(export_sizes(writer, type->shape.dims, type->shape.rank),
                               tflite_real(writer, type, 0)),
                       tflite_temporary(writer, *type));
}

void tflite_add_initializer(const Writer *main) {
    TfliteModel *model = tflite_file(main)->model;
    if (!model->variables.count)
        return;
    FOR_EACH (const TfliteSubgraph *, subgraph, model->subgraphs)
        if (subgraph->operators.count && subgraph->operators.items[0]->builtin == BUILTIN_CALL_ONCE)
            subgraph->operators.items[0]->options.init_subgraph_index = (int)model->subgraphs.count;
    Writer *writer = tflite_open_subgraph(main, "initialize", NULL);
    Map done = {.arena = writer->arena};
    FOR_EACH_ITEM (const TfliteInitialValue, variable, model->variables) {
        if (map_get(&done, variable->name))
            continue;
        map_put(&done, variable->name, variable);
        TfliteTensor *value = emit_initial_value(writer, variable);
        tflite_emit_many(writer, BUILTIN_ASSIGN_VARIABLE, NULL,
                         TENSORS(emit_handle(writer, variable->name), value), (TfliteTensors){0});
    }
}
