// Finding the recurrences, which are the strongly connected components of the network, by Tarjan's
// method. It finds each component after all that feed it, so the dynamic axes follow on the way.
#include "formats/cntk/read/reader.h"

typedef struct {
    Arena *arena;
    CntkFunctions path, stack, order;
    size_t count; // of the functions that were reached
} Search;

static bool is_delay(const CntkFunction *function) {
    return cntk_is(function, "PastValue") || cntk_is(function, "FutureValue");
}

static bool attribute_holds(const SourceAttribute *attribute, int64_t wanted) {
    for (size_t i = 0; attribute->integers && i < attribute->count; i++)
        if (attribute->integers[i] == wanted)
            return true;
    return false;
}

// A reduction may take dynamic axes away, and a Where says which its result has.
static int rank_by_attributes(const CntkFunction *function, int rank) {
    bool reduces = cntk_is(function, "ReduceElements");
    FOR_EACH_ITEM (const SourceAttribute, attribute, function->node.attributes) {
        if (string_equal(attribute->name, "newDynamicAxes"))
            return attribute->count > 1 ? CNTK_SEQUENCES : CNTK_BATCH;
        if (reduces && (attribute_holds(attribute, CNTK_ALL_AXES) ||
                        attribute_holds(attribute, CNTK_BATCH_AXIS)))
            return CNTK_FIXED;
        if (reduces && attribute_holds(attribute, CNTK_STEPS_AXIS))
            return MINIMUM(rank, CNTK_BATCH);
    }
    return rank;
}

static int dynamic_rank_of(const CntkFunction *function) {
    // The rank of a result, or else the operand that it takes after.
    static const struct {
        const char *operation;
        int rank;
        size_t operand;
    } rules[] = {{"SumAll", CNTK_FIXED},
                 {"UnpackBatch", CNTK_FIXED},
                 {"ToBatch", CNTK_BATCH},
                 {"UnpackSequence", CNTK_BATCH},
                 {"ToSequence", CNTK_SEQUENCES},
                 {"ToSequenceLike", CNTK_SEQUENCES},
                 {"PackedIndex", .operand = 1},
                 {"GatherPacked", .operand = 1},
                 {"ReconcileDynamicAxis", .operand = 1},
                 {"ScatterPacked", .operand = 2}};
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (cntk_is(function, rules[i].operation) && rules[i].operand < function->inputs.count)
            return rules[i].operand ? function->inputs.items[rules[i].operand]->dynamic_rank
                                    : rules[i].rank;
    int rank = CNTK_FIXED;
    FOR_EACH (const CntkTensor *, input, function->inputs)
        rank = MAXIMUM(rank, input->dynamic_rank);
    return rank_by_attributes(function, rank);
}

// The component is the top of the stack, from `first` on. A cycle without a delay is left for the
// walk to refuse.
static void close_component(Search *search, size_t first) {
    CntkLoop loop = {0};
    bool is_cycle = search->stack.count - first > 1;
    for (size_t i = first; i < search->stack.count; i++) {
        CntkFunction *function = search->stack.items[i];
        function->is_on_stack = false;
        PUSH(search->arena, search->order, function);
        if (is_cycle)
            PUSH(search->arena, loop.members, function);
        if (is_cycle && is_delay(function))
            PUSH(search->arena, loop.delays, function);
    }
    CntkLoop *kept = loop.delays.count ? COPY_ARRAY(search->arena, CntkLoop, &loop, 1) : NULL;
    while (search->stack.count > first) {
        CntkFunction *function = search->stack.items[--search->stack.count];
        function->loop = kept;
        int rank = kept ? CNTK_SEQUENCES : dynamic_rank_of(function);
        FOR_EACH (CntkTensor *, output, function->outputs)
            output->dynamic_rank = rank;
    }
}

static void enter(Search *search, CntkFunction *function) {
    function->number = function->lowest_reached = ++search->count;
    function->is_on_stack = true;
    PUSH(search->arena, search->stack, function);
    PUSH(search->arena, search->path, function);
}

static void leave(Search *search, CntkFunction *function) {
    if (--search->path.count) {
        CntkFunction *user = search->path.items[search->path.count - 1];
        user->lowest_reached = MINIMUM(user->lowest_reached, function->lowest_reached);
    }
    if (function->lowest_reached != function->number)
        return;
    size_t first = search->stack.count - 1;
    while (search->stack.items[first] != function)
        first--;
    close_component(search, first);
}

static void search_from(Search *search, CntkFunction *root, bool is_needed) {
    if (root && !root->number)
        enter(search, root);
    while (search->path.count) {
        CntkFunction *function = search->path.items[search->path.count - 1];
        if (function->next_input == function->inputs.count) {
            leave(search, function);
            continue;
        }
        CntkTensor *input = function->inputs.items[function->next_input++];
        input->is_needed |= is_needed;
        if (input->producer && !input->producer->number)
            enter(search, input->producer);
        else if (input->producer && input->producer->is_on_stack)
            function->lowest_reached = MINIMUM(function->lowest_reached, input->producer->number);
    }
}

// Whether the function works out the input's share of a cell's sums, as in x * W + b.
static bool prepares_gates(const CntkFunction *function) {
    return function && !function->loop && function->outputs.count == 1 &&
           function->outputs.items[0]->dynamic_rank == CNTK_SEQUENCES &&
           (cntk_is(function, "Times") || cntk_is(function, "Plus") || cntk_is(function, "Slice"));
}

// The product of the input and its weights lies outside the cycle, but a cell is recognised only
// with it (passes/raise/recurrent_cell.h). So it joins the loop, if nothing else uses it.
static void count_inner_uses(Arena *arena, CntkLoop *loop) {
    size_t cycle_count = loop->members.count;
    for (size_t i = 0; i < cycle_count; i++)
        loop->has_product |= cntk_is(loop->members.items[i], "Times");
    for (size_t i = 0; i < loop->members.count; i++) {
        const CntkFunction *member = loop->members.items[i];
        bool may_take = loop->has_product && !is_delay(member) && !cntk_is(member, "Times");
        FOR_EACH (CntkTensor *, input, member->inputs) {
            input->inner_use_count = input->counted_by == loop ? input->inner_use_count + 1 : 1;
            input->counted_by = loop;
            if (may_take && input->inner_use_count == input->use_count &&
                prepares_gates(input->producer)) {
                input->producer->loop = loop;
                PUSH(arena, loop->members, input->producer);
            }
        }
    }
}

static void add_outer_inputs(Arena *arena, CntkLoop *loop, SourceNode *node) {
    Map listed = {.arena = arena}, scanned = {.arena = arena};
    FOR_EACH (const CntkFunction *, member, loop->members) {
        FOR_EACH (CntkTensor *, input, member->inputs) {
            if (input->producer && input->producer->loop == loop)
                continue;
            if (!map_get(&listed, input->name))
                PUSH(arena, node->inputs, input->name);
            map_put(&listed, input->name, input);
            if (input->dynamic_rank != CNTK_SEQUENCES || is_delay(member) ||
                map_get(&scanned, input->name))
                continue;
            PUSH(arena, loop->sequences, input);
            map_put(&scanned, input->name, input);
        }
    }
}

static SourceNode describe_loop(Arena *arena, CntkLoop *loop, const SourceGraph *outer) {
    count_inner_uses(arena, loop);
    SourceNode node = {.operation = CNTK_LOOP, .data = loop};
    add_outer_inputs(arena, loop, &node);
    loop->step = *outer;
    loop->step.nodes = NEW_ARRAY(arena, SourceNode, loop->members.count);
    loop->step.node_count = 0;
    FOR_EACH (const CntkFunction *, member, loop->members) {
        loop->step.nodes[loop->step.node_count++] = member->node;
        FOR_EACH (CntkTensor *, output, member->outputs) {
            if (output->use_count == (output->counted_by == loop ? output->inner_use_count : 0))
                continue;
            PUSH(arena, loop->outputs, output);
            PUSH(arena, node.outputs, output->name);
        }
    }
    return node;
}

void cntk_describe(CntkNetwork *network, SourceGraph *graph) {
    Arena *arena = network->reading->context->arena;
    Search search = {arena};
    Strings chosen = network->reading->outputs;
    for (size_t i = 0; i < (chosen.count ? chosen.count : network->outputs.count); i++) {
        CntkTensor *output =
            chosen.count ? map_get(&network->tensors, chosen.items[i]) : network->outputs.items[i];
        if (!output)
            continue;
        output->is_needed = true;
        search_from(&search, output->producer, true);
    }
    FOR_EACH (CntkFunction *, function, network->functions)
        search_from(&search, function, false);

    // Backwards, since a loop takes in some of the functions before it.
    SourceNode *nodes = NEW_ARRAY(arena, SourceNode, search.order.count);
    size_t first = search.order.count;
    for (size_t i = search.order.count; i-- > 0;) {
        CntkFunction *function = search.order.items[i];
        if (!function->loop)
            nodes[--first] = function->node;
        else if (!function->loop->step.nodes)
            nodes[--first] = describe_loop(arena, function->loop, graph);
    }
    graph->nodes = nodes + first;
    graph->node_count = search.order.count - first;
}
