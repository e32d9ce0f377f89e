// From a graph to a program: the order of the nodes, fusions, branches and loops.
#include "codegen/lowering.h"

void lowering_use(Lowering *lowering, int feature) {
    lowering->program->features |= UINT32_C(1) << feature;
}

bool lowering_rounds_once(const Lowering *lowering) {
    return lowering->program->graph->rounds_once;
}

int lowering_rounding(const Lowering *lowering) {
    return !lowering_rounds_once(lowering)             ? NN_ROUNDS_TWICE
           : lowering->options->processor->saves_space ? NN_ROUNDS_ONCE
                                                       : NN_ROUNDS_AS_FLOAT;
}

bool lowering_has(const Lowering *lowering, const Value *value) {
    return !value->producer || lowering->is_done[value->producer->id];
}

const Value *lowering_fuse(Lowering *lowering, const Node *node) {
    lowering->is_done[node->id] = true;
    lowering->provenance =
        provenance_join(lowering->context, lowering->provenance, node->provenance);
    return node_output(node);
}

Bounds lowering_fuse_clip(Lowering *lowering, const Value **result) {
    const Node *clip = value_only_user(*result);
    if (!clip || clip->op != OP_CLIP || !type_equal(&(*result)->type, &node_output(clip)->type))
        return (Bounds){-INFINITY, INFINITY};
    *result = lowering_fuse(lowering, clip);
    return (Bounds){(float)clip->attributes->low, (float)clip->attributes->high};
}

static View *lower_graph(Lowering *lowering, const Graph *graph, const View *inputs);

// Returns the step's number. An ELSE or an END is paired with `opener`.
static size_t emit_control(Lowering *lowering, StepKind kind, View condition, size_t opener) {
    Program *program = lowering->program;
    Step step = {.kind = kind,
                 .operands = {operand_of(condition)},
                 .partner = opener,
                 .node = lowering->node,
                 .provenance = lowering->provenance};
    PUSH(lowering->arena, program->steps, step);
    if (kind == STEP_ELSE || kind == STEP_END)
        program->steps.items[opener].partner = program->steps.count - 1;
    return program->steps.count - 1;
}

static View *operand_views(Lowering *lowering, const Node *node) {
    View *views = NEW_ARRAY(lowering->arena, View, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        views[i] = view_of(lowering, node_input(node, i));
    return views;
}

static void lower_if(Lowering *lowering, const Node *node) {
    const View *operands = operand_views(lowering, node);
    FOR_EACH_RESULT (result, node)
        view_bind(lowering, result, view_like(lowering, result));
    size_t opener = emit_control(lowering, STEP_IF, view_placed(lowering, operands[0]), 0);
    for (int branch = 0; branch < 2; branch++) {
        const View *results = lower_graph(lowering, node->graphs[branch], operands + 1);
        const Node *last = node->graphs[branch]->last;
        for (int i = 0; i < node->output_count && !(last && last->op == OP_FAIL); i++)
            emit_copy(lowering, results[i], view_of(lowering, node->outputs[i]));
        opener = emit_control(lowering, branch ? STEP_END : STEP_ELSE, (View){0}, opener);
    }
}

static void lower_loop(Lowering *lowering, const Node *node) {
    View *state = operand_views(lowering, node);
    int changing = node->output_count + 1;
    for (int i = 0; i < changing; i++) {
        state[i] = view_cloned(lowering, state[i]);
        state[i].block->is_mutable = true;
    }
    size_t opener = emit_control(lowering, STEP_WHILE, state[0], 0);
    View *next = lower_graph(lowering, node->graphs[0], state + 1);
    for (int i = 0; i < changing; i++) // it may be a view of what is about to be overwritten
        if (next[i].block && next[i].block->is_mutable)
            next[i] = view_cloned(lowering, next[i]);
    for (int i = 0; i < changing; i++)
        emit_copy(lowering, next[i], state[i]);
    emit_control(lowering, STEP_END, (View){0}, opener);
    for (int i = 0; i < node->output_count; i++)
        view_bind(lowering, node->outputs[i], state[i + 1]);
}

static void lower_empty(Lowering *lowering, const Node *node) {
    FOR_EACH_RESULT (result, node)
        view_bind(lowering, result, view_like(lowering, result));
}

static void lower_fail(Lowering *lowering, const Node *node) {
    EMIT(lowering, KERNEL_SET_STATUS, &(NnStatus){NN_IMPOSSIBLE_BRANCH}, 0,
         operand_of_status(lowering));
    lower_empty(lowering, node);
}

// Operators that are not listed are elementwise.
static const Lower lowerings[OP_COUNT] = {
    [OP_CONV] = lower_convolution,
    [OP_CONV_TRANSPOSE] = lower_convolution,
    [OP_DENSE] = lower_convolution,
    [OP_ROUND_BLOCKS] = lower_round_blocks,
    [OP_MATMUL] = lower_matmul,
    [OP_ATTENTION] = lower_attention,
    [OP_POOL] = lower_pool,
    [OP_LSTM] = lower_recurrence,
    [OP_GRU] = lower_recurrence,
    [OP_SELECT] = lower_select,
    [OP_CAST] = lower_cast,
    [OP_REINTERPRET] = lower_reshape,
    [OP_IDENTITY] = lower_reshape,
    [OP_RESHAPE] = lower_reshape,
    [OP_TRANSPOSE] = lower_transpose,
    [OP_SLICE] = lower_slice,
    [OP_SPLIT] = lower_split,
    [OP_EXPAND] = lower_expand,
    [OP_CONCAT] = lower_concat,
    [OP_CHANNEL_SHUFFLE] = lower_channel_shuffle,
    [OP_PAD] = lower_pad,
    [OP_GATHER] = lower_gather,
    [OP_SCATTER] = lower_slice_scatter,
    [OP_SCATTER_ND] = lower_scatter,
    [OP_REDUCE] = lower_reduce,
    [OP_ARG_REDUCE] = lower_ranking,
    [OP_TOP_K] = lower_ranking,
    [OP_SOFTMAX] = lower_softmax,
    [OP_LOG_SOFTMAX] = lower_softmax,
    [OP_LAYER_NORM] = lower_norm,
    [OP_RMS_NORM] = lower_norm,
    [OP_NON_MAX_SUPPRESSION] = lower_suppression,
    [OP_IF] = lower_if,
    [OP_LOOP] = lower_loop,
    [OP_FAIL] = lower_fail,
};

bool program_lowers(Operator op) {
    return lowerings[op] != NULL;
}

static Lower lowering_for(Context *context, const Node *node) {
    bool is_empty = node->op != OP_FAIL;
    FOR_EACH_RESULT (result, node)
        is_empty &= dim_is(shape_count(context, value_shape(result)), 0);
    if (is_empty)
        return lower_empty;
    if (program_expands(node))
        return lower_expansion;
    if (program_runs_blocks(node))
        return lower_dense_blocks;
    if (program_runs_integer_recurrence(node))
        return lower_integer_recurrence;
    if (node->op != OP_POOL && program_runs_on_bytes(node))
        return lower_on_bytes;
    if (!lowerings[node->op] && program_runs_int16(node))
        return lower_int16_map;
    REQUIRE(context, lowerings[node->op] || program_maps(node), "there is no kernel for this %s",
            operators[node->op].name);
    return lowerings[node->op] ? lowerings[node->op] : lower_elementwise;
}

// The results that a node's steps have completed, and that no fused node has used up.
static void add_checkpoints(Lowering *lowering) {
    Program *program = lowering->program;
    FOR_EACH (const Value *, value, lowering->bound) {
        View view = view_of(lowering, value);
        if (view.tensor.element && value->uses && lowering->is_done[value->producer->id] &&
            !lowering->is_done[value->uses->node->id] && tensor_count(&view.tensor) > 0)
            PUSH(lowering->arena, program->checkpoints,
                 (Checkpoint){program->steps.count, value, operand_of(view), view.tensor});
    }
}

static View *lower_graph(Lowering *lowering, const Graph *graph, const View *inputs) {
    Lowering outer = *lowering;
    Location location = lowering->context->location;
    Arena *scratch = arena_create(lowering->context);
    memset(&lowering->bound, 0, sizeof lowering->bound);
    lowering->views = NEW_ARRAY(scratch, View, graph->value_count);
    lowering->is_done = NEW_ARRAY(scratch, bool, graph->node_count);
    for (size_t i = 0; i < graph->inputs.count; i++)
        view_bind(lowering, graph->inputs.items[i], inputs[i]);
    size_t count = 0;
    bool is_outermost = graph == lowering->program->graph;
    const Node **nodes =
        nodes_in_order(scratch, graph, is_outermost && lowering->options->saves_space, &count);
    for (size_t i = 0; i < count; i++) {
        const Node *node = nodes[i];
        FOR_EACH_VALUE (value, node)
            if (value->type.quantization && value->type.element == ELEMENT_UINT8)
                lowering_use(lowering, NN_UNSIGNED_BYTES);
        node_locate(lowering->context, node);
        lowering->node = node;
        lowering->provenance = node->provenance;
        lowering->bound.count = 0;
        size_t first_step = lowering->program->steps.count;
        if (!lowering->is_done[node->id])
            lowering_for(lowering->context, node)(lowering, node);
        lowering->is_done[node->id] = true;
        if (is_outermost && lowering->program->steps.count > first_step)
            add_checkpoints(lowering);
    }
    View *outputs = operand_views(lowering, graph->result);
    arena_destroy(scratch);
    outer.weights = lowering->weights;
    *lowering = outer;
    lowering->context->location = location;
    return outputs;
}

static View interface_view(Lowering *lowering, const Value *value, Space space, int index) {
    View view = view_like(lowering, value);
    Program *program = lowering->program;
    view.block->space = lowering->options->holds_interface ? SPACE_WORKSPACE : space;
    view.block->index = index;
    view.block->is_mutable = true; // so that it stays where it is
    if (space == SPACE_INPUT)
        PUSH(lowering->arena, program->inputs, operand_of(view));
    else
        PUSH(lowering->arena, program->outputs, operand_of(view));
    return view;
}

// The earlier program's weights keep their places.
static void inherit_weights(Lowering *lowering, const Program *earlier) {
    FOR_EACH (const Block *, block, earlier->weights) {
        Block *own =
            operand_of_weights(lowering, ELEMENT_INT8, block->data, (size_t)block->size).block;
        own->offset = block->offset;
        own->is_placed = true;
        PUSH(lowering->arena, lowering->program->weights, own);
    }
    lowering->program->weight_bytes = earlier->weight_bytes;
}

const Program *program_create(const Graph *graph, ProgramOptions options) {
    Context *context = graph->context;
    Program *program = NEW(context->arena, Program);
    program->graph = graph;
    program->options = options;
    Lowering lowering = {context,           context->arena,   program,
                         &program->options, {context->arena}, {context->arena}};
    if (options.earlier)
        inherit_weights(&lowering, options.earlier);
    size_t input_count = graph_public_input_count(graph);
    int output_count = graph_public_output_count(graph);
    View *inputs = NEW_ARRAY(context->arena, View, graph->inputs.count);
    open_state(&lowering, inputs + input_count);
    for (int i = 0; i < (int)input_count; i++)
        inputs[i] = interface_view(&lowering, graph->inputs.items[i], SPACE_INPUT, i);
    View *results = lower_graph(&lowering, graph, inputs);
    for (int i = 0; i < output_count; i++) {
        View output = interface_view(&lowering, graph_output(graph, i), SPACE_OUTPUT, i);
        if (!view_move_into(results[i], output))
            emit_copy(&lowering, results[i], output);
    }
    close_state(&lowering, inputs + input_count, results + output_count);
    program_form_bands(context, program);
    program_plan(context, program);
    if (program->state_bytes) {
        program->state = buffer_create(context, (size_t)program->state_bytes);
        buffer_retain(program->state);
        program_reset(program);
    }
    if (options.keeps_workspace) {
        program->workspace = buffer_create(context, (size_t)program->workspace_bytes);
        buffer_retain(program->workspace);
        memset(program->workspace->data, 0, program->workspace->size);
    }
    return program;
}
