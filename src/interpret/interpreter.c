#include "interpret/interpreter.h"

#include "interpret/unspecified.h"
#include "ops/rule.h"

#include <inttypes.h>

// A loop that goes on for longer is taken to be endless.
enum { MOST_LOOP_ROUNDS = 1000000 };
// Starting a node takes about as long as computing this many numbers.
enum { WORK_OF_A_NODE = 1024 };
// Made-up inputs can ask for absurd sizes, as a speed near zero does of a speech model.
enum { MOST_FREE_ELEMENTS = 1 << 25 };
// So many multiply-adds take about as long as computing one number in any other way.
enum { PRODUCTS_PER_NUMBER = 16 };

// One run of a model.
typedef struct {
    Context *context;
    Map sizes; // from a symbol to its int64_t
    int64_t loop_rounds;
    int open_loops;
    Probe *probe;               // or NULL
    Jitter *jitter;             // or NULL
    Preparations *preparations; // or NULL
    int *draws;
} Machine;

// One run of a graph or subgraph.
typedef struct {
    Machine *machine;
    const Observer *observer;
    Tensor *tensors; // by the value's id, retained while `uses_left`
    int *uses_left;
    Arena *scratch; // for one node
} Frame;

static void bind_size(Machine *machine, Dim dim, int64_t size) {
    if (dim_view(machine->context, dim).kind != DIM_SYMBOL)
        return;
    Interval range = dim_range(machine->context, dim);
    REQUIRE(machine->context, size >= range.low && size <= range.high,
            "the size '%s' can't be %" PRId64, dim_text(machine->context, dim), size);
    void **slot = map_slot(&machine->sizes, KEY_OF(dim));
    if (!*slot)
        *slot = NEW(machine->sizes.arena, int64_t);
    *(int64_t *)*slot = size;
}

static Dim bound_size(void *user, Dim symbol) {
    Machine *machine = user;
    const int64_t *size = map_find(&machine->sizes, KEY_OF(symbol));
    if (!size)
        fail_at_limit(machine->context, "nothing determines the size '%s'; %s",
                      dim_text(machine->context, symbol), dim_advice(machine->context, symbol));
    return dim_checked(machine->context, *size);
}

// Moves the reference that `tensor` holds to `replacement`.
static void exchange(Tensor *tensor, Tensor replacement) {
    buffer_retain(replacement.buffer);
    buffer_release(tensor->buffer);
    *tensor = replacement;
}

// Takes over one reference to `tensor`.
static void define(Frame *frame, const Value *value, Tensor tensor, bool binds_sizes) {
    Context *context = frame->machine->context;
    bool fits = tensor.element == value->type.element && tensor.rank == value_rank(value);
    for (int i = 0; fits && i < tensor.rank; i++) {
        Dim dim = value_shape(value)->dims[i];
        fits = !dim_is_known(dim) || dim_is(dim, tensor.sizes[i]);
        if (binds_sizes)
            bind_size(frame->machine, dim, tensor.sizes[i]);
    }
    if (!fits) {
        Type actual = type_of_tensor(&tensor);
        fail(context, "'%s' must be %s, but is %s", value->name ? value->name : "a tensor",
             type_text(context, &value->type), type_text(context, &actual));
    }
    if (tensor.encoded)
        exchange(&tensor, tensor_decoded(context, &tensor));
    Jitter *jitter = frame->machine->jitter;
    if (jitter && value->producer)
        exchange(&tensor, jitter_result(jitter, value, &tensor));
    if (frame->machine->probe)
        frame->machine->probe->met_empty_tensor |= !tensor_count(&tensor);
    if (frame->observer) {
        Tensor observed = tensor;
        frame->observer->observe(frame->observer->user, value, &observed);
        exchange(&tensor, observed);
    }
    frame->tensors[value->id] = tensor;
    FOR_EACH_USE (use, value)
        frame->uses_left[value->id]++;
    if (!value->uses)
        buffer_release(tensor.buffer);
}

static const Tensor *operand_of(const Frame *frame, const Node *node, int index) {
    const Value *value = node_input(node, index);
    if (!value)
        return NULL;
    return value->constant ? value->constant : &frame->tensors[value->id];
}

// Copies of the operands, each retained once.
static Tensor *take_operands(const Frame *frame, const Node *node, Arena *arena) {
    Tensor *tensors = NEW_ARRAY(arena, Tensor, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        tensors[i] = *operand_of(frame, node, i);
        buffer_retain(tensors[i].buffer);
    }
    return tensors;
}

static void release_all(const Tensor *tensors, int count) {
    for (int i = 0; i < count; i++)
        buffer_release(tensors[i].buffer);
}

static void release_operands(Frame *frame, const Node *node) {
    FOR_EACH_OPERAND (value, node)
        if (!value->constant && --frame->uses_left[value->id] == 0)
            buffer_release(frame->tensors[value->id].buffer);
}

static Tensor *run_graph(Machine *machine, const Graph *graph, const Tensor *inputs,
                         const Observer *observer, Arena *results_arena);

static Tensor *run_if(Frame *frame, const Node *node) {
    Tensor *operands = take_operands(frame, node, frame->scratch);
    const Graph *branch = node->graphs[tensor_integer(&operands[0], 0) ? 0 : 1];
    Tensor *results = run_graph(frame->machine, branch, operands + 1, NULL, frame->scratch);
    release_all(operands, node->input_count);
    return results;
}

static Tensor *run_loop(Frame *frame, const Node *node) {
    Machine *machine = frame->machine;
    Tensor *state = take_operands(frame, node, frame->scratch);
    Arena *round = arena_create(machine->context);
    int changing = node->output_count + 1;
    machine->open_loops++;
    for (int count = 0; tensor_integer(&state[0], 0); count++) {
        REQUIRE(machine->context,
                !machine->probe || (machine->probe->allowance -= WORK_OF_A_NODE) >= 0,
                "a loop has not ended after %d rounds", count);
        if (++machine->loop_rounds > MOST_LOOP_ROUNDS)
            fail_at_limit(machine->context, "a loop has not ended after %d rounds",
                          MOST_LOOP_ROUNDS);
        const Tensor *next = run_graph(machine, node->graphs[0], state + 1, NULL, round);
        release_all(state, changing);
        for (int i = 0; i < changing; i++)
            state[i] = next[i];
        arena_reset(round);
    }
    machine->open_loops--;
    arena_destroy(round);
    release_all(state, 1);
    release_all(state + changing, node->input_count - changing);
    return state + 1;
}

// Where a layer may leave its packed weights, or NULL.
static Buffer **slot_for(Machine *machine, const Node *node) {
    enum { MOST_BYTES = 1 << 28 };
    Preparations *preparations = machine->preparations;
    if (!preparations || !operator_has(node->op, WEIGHTED))
        return NULL;
    const Value *weights = node_input(node, 1), *bias = node_input(node, 2);
    if (!weights->constant || (bias && !bias->constant))
        return NULL;
    if (!preparations->slots.arena)
        preparations->slots.arena = arena_create(machine->context);
    Arena *arena = preparations->slots.arena;
    const void *key[] = {node, node_input(node, 0), weights, bias}; // a pass may change any
    Buffer ***slot = (Buffer ***)map_slot(&preparations->slots, KEY_OF(key));
    if (!*slot && preparations->bytes + tensor_bytes(weights->constant) <= MOST_BYTES) {
        preparations->bytes += tensor_bytes(weights->constant);
        *slot = NEW(arena, Buffer *);
        PUSH(arena, preparations->all, *slot);
    }
    return *slot;
}

void preparations_release(Preparations *preparations) {
    FOR_EACH (Buffer **, slot, preparations->all)
        buffer_release(*slot);
    if (preparations->slots.arena)
        arena_destroy(preparations->slots.arena);
    *preparations = (Preparations){0};
}

static Tensor *run_operator(Frame *frame, const Node *node) {
    Arena *arena = frame->scratch;
    const Type **types = NEW_ARRAY(arena, const Type *, node->input_count);
    const Tensor **inputs = NEW_ARRAY(arena, const Tensor *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = operand_of(frame, node, i);
        types[i] = inputs[i] ? &node_input(node, i)->type : NULL;
    }
    // The symbols that a node defines have no values yet.
    Attributes attributes = *node->attributes;
    if (operator_has(node->op, DEFINES_SYMBOLS))
        attributes.count = dim_of(0);
    else
        attributes = attributes_substituted(arena, &attributes, operators[node->op].attributes,
                                            bound_size, frame->machine);
    if (operator_has(node->op, DRAWS))
        attributes.draw = *frame->machine->draws = *frame->machine->draws % INT32_MAX + 1;
    NodeSpec spec = {.op = node->op,
                     .input_count = node->input_count,
                     .attributes = &attributes,
                     .quantization = node_output(node)->type.quantization};
    if (operator_has(node->op, OPAQUE)) { // it can only fail
        static const Type any = {ELEMENT_BOOL};
        spec.types = &any;
        spec.type_count = 1;
    }
    Machine *machine = frame->machine;
    if (machine->probe && !operator_has(node->op, OPAQUE))
        machine->probe->met_unspecified |= node_is_unspecified_on(node, inputs);
    Tensor terms = {0}, *results;
    if (machine->jitter && node->input_count && inputs[0]) {
        exchange(&terms, jitter_terms(machine->jitter, node, inputs[0]));
        inputs[0] = &terms;
    }
    evaluate_prepared(arena, &spec, types, inputs, slot_for(machine, node), &results);
    buffer_release(terms.buffer);
    for (int i = 0; node->op == OP_READ_SIZES && i < attributes.dims.count; i++)
        bind_size(frame->machine, attributes.dims.items[i], tensor_integer(results, i));
    return results;
}

// Charges a node that has run, and still has its operands, to the probe.
static void account_for(const Frame *frame, const Node *node, const Tensor *result) {
    Probe *probe = frame->machine->probe;
    int64_t count = tensor_count(result);
    if (frame->machine->open_loops)
        probe->allowance -= WORK_OF_A_NODE + count;
    REQUIRE(frame->machine->context,
            count <= MOST_FREE_ELEMENTS || shape_is_known(value_shape(node_output(node))),
            "its result grows to %" PRId64 " elements", count);
    probe->work += (double)(WORK_OF_A_NODE + count);
    if (operator_has(node->op, WEIGHTED)) {
        const Tensor *weights = operand_of(frame, node, 1);
        double depth = (double)tensor_count_between(weights, 1, weights->rank);
        probe->work += (double)tensor_count(weights) + (double)count * depth / PRODUCTS_PER_NUMBER;
    }
}

static Tensor *run_graph(Machine *machine, const Graph *graph, const Tensor *inputs,
                         const Observer *observer, Arena *results_arena) {
    Context *context = machine->context;
    Arena *arena = arena_create(context);
    Frame frame = {machine, observer, NEW_ARRAY(arena, Tensor, graph->value_count),
                   NEW_ARRAY(arena, int, graph->value_count), arena_create(context)};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        buffer_retain(inputs[i].buffer);
        define(&frame, graph->inputs.items[i], inputs[i], true);
    }
    Location location = context->location;
    FOR_EACH_NODE (node, graph) {
        node_locate(context, node);
        progress(context, "running", (double)node->id / graph->node_count);
        const Tensor *results = node->op == OP_IF     ? run_if(&frame, node)
                                : node->op == OP_LOOP ? run_loop(&frame, node)
                                                      : run_operator(&frame, node);
        if (machine->probe)
            account_for(&frame, node, &results[0]);
        release_operands(&frame, node);
        for (int i = 0; i < node->output_count; i++)
            define(&frame, node->outputs[i], results[i], operator_has(node->op, DEFINES_SYMBOLS));
        arena_reset(frame.scratch);
    }
    context->location = location;
    Tensor *outputs = take_operands(&frame, graph->result, results_arena);
    for (int i = 0; i < graph_output_count(graph); i++)
        exchange(&outputs[i], tensor_decoded(context, &outputs[i]));
    release_operands(&frame, graph->result);
    arena_destroy(frame.scratch);
    arena_destroy(arena);
    return outputs;
}

Tensor *graph_run_with(const Graph *graph, const Tensor *inputs, RunSettings settings) {
    Context *context = graph->context;
    Arena *arena = arena_create(context);
    Machine machine = {context,
                       {.arena = arena},
                       .probe = settings.probe,
                       .jitter = settings.jitter,
                       settings.preparations,
                       settings.draws ? settings.draws : &(int){0}};
    Tensor *given = COPY_ARRAY(arena, Tensor, inputs, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        if (inputs[i].buffer && !inputs[i].buffer->references) // the caller's outlive the run
            buffer_retain(inputs[i].buffer);
        if (settings.jitter)
            given[i] = jitter_input(settings.jitter, graph->inputs.items[i], &inputs[i]);
    }
    Tensor *outputs = run_graph(&machine, graph, given, settings.observer, context->arena);
    arena_destroy(arena);
    return outputs;
}

Tensor *graph_run(const Graph *graph, const Tensor *inputs, const Observer *observer) {
    return graph_run_with(graph, inputs, (RunSettings){observer});
}

void tensors_release(const Tensor *tensors, size_t count) {
    for (size_t i = 0; i < count; i++)
        buffer_release(tensors[i].buffer);
}

void graph_release_outputs(const Graph *graph, const Tensor *outputs) {
    tensors_release(outputs, (size_t)graph_output_count(graph));
}
