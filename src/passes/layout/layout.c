// The layout solver.
//
// Look through the existing Transposes, and the graph is a set of tensors, called "junctions" here.
// Each has some "ends": its producer and its users. Every end holds the tensor in some order of
// axes, and the junction costs one Transpose for each order beyond the first. A node that can
// compute in any order is a "choice", and its "label" decides the orders at its ends.
//
// Labels improve in rounds. From each disagreement, the labels that would agree spread as far as
// they can; then a minimum cut decides which choices adopt their proposal. At the end every
// labelled node is wrapped in Transposes, which cancel wherever ends agree. So any labelling is
// correct, and all that the solver decides is the cost.
//
// The count of Transposes matters first, and their bytes second. Every node with an axis rule is a
// choice. An order crosses a Reshape if the merged axes stay adjacent, a flattened Dense takes it
// into its weights, and MatMul absorbs a swap of its last two axes. A piece of state that nobody
// else sees is a choice too, with one end where a call finds it and one where it leaves it.
#include "passes/layout/layout.h"

#include "passes/layout/min_cut.h"
#include "passes/layout/permute.h"
#include "passes/simplify/simplify.h"
#include "passes/state.h"

enum { MOST_ROUNDS = 24, REMEMBERED_PROPOSALS = 4 };
// Count comes first and bytes second. Moving only axes of size 1 takes a Reshape, which is cheap.
#define TRANSPOSE_COST (INT64_C(1) << 36)
#define MOST_BYTES (INT64_C(1) << 30)
#define RESHAPE_COST 64

typedef enum {
    CHOICE_NODE,     // a node with an axis rule; the label permutes its frame
    CHOICE_RESHAPE,  // the label orders its operand and its result
    CHOICE_ABSORBER, // one operand that its user can take in some other orders for free
    CHOICE_STATE     // a piece of state; it has no node
} ChoiceKind;

typedef struct {
    Permutation in, out;
} Label;

typedef struct End End;
typedef struct Choice Choice;

typedef struct {
    const Value *value;
    End *ends, *last_end; // the producer comes first, so its order is the first to be proposed
    int claimed;          // the last round in which a proposal passed through it
} Junction;

struct End {
    Junction *junction;
    Choice *choice; // NULL if its order is fixed
    End *next_of_junction, *next_of_choice;
    Permutation base; // from the junction's value to the tensor that the node sees now
    Axes present;     // in the node's frame
    bool is_result;
    bool is_exact; // it would need a Reshape if axes of size 1 were elsewhere
};

struct Choice {
    ChoiceKind kind;
    Node *node;
    size_t piece; // of CHOICE_STATE
    End *ends;
    Label label, proposal;
    int claimed, vertex; // the round of `proposal`; its vertex in the cut, or 0 if it is no change
    uint64_t tried[REMEMBERED_PROPOSALS];
    unsigned tried_count;
    // The order that the target was last asked about, which each of many operands would ask again.
    uint64_t asked;
    bool is_supported;
};

typedef struct {
    Context *context;
    const Target *target;
    Arena *arena, *scratch; // for the whole pass and for one round
    Junction **junction_of; // by the value's id
    VECTOR(Junction *) junctions;
    VECTOR(Choice *) choices;
    VECTOR(Choice *) frontier;
    int round;
} Solver;

static Choice *add_choice(Solver *solver, ChoiceKind kind, Node *node, int in_rank, int out_rank) {
    Choice *choice = NEW(solver->arena, Choice);
    *choice = (Choice){kind, node,
                       .label = {permutation_identity(in_rank), permutation_identity(out_rank)}};
    PUSH(solver->arena, solver->choices, choice);
    return choice;
}

static bool is_plain_transpose(const Node *node) {
    const Quantization *quantization =
        node && node->op == OP_TRANSPOSE ? node_input(node, 0)->type.quantization : NULL;
    return node && node->op == OP_TRANSPOSE &&
           quantization_equal(quantization, node_output(node)->type.quantization);
}

static void add_end(Solver *solver, const Value *value, End end) {
    if (!value || value_rank(value) < 2 || value_is_foldable(value))
        return;
    end.base = permutation_identity(value_rank(value));
    for (; is_plain_transpose(value->producer); value = node_input(value->producer, 0))
        end.base = permutation_then(value->producer->attributes->permutation, end.base);
    if (!solver->junction_of[value->id]) {
        Junction *junction = solver->junction_of[value->id] = NEW(solver->arena, Junction);
        junction->value = value;
        PUSH(solver->arena, solver->junctions, junction);
    }
    end.junction = solver->junction_of[value->id];
    end.next_of_choice = end.choice ? end.choice->ends : NULL;
    End *added = COPY_ARRAY(solver->arena, End, &end, 1);
    *(end.junction->ends ? &end.junction->last_end->next_of_junction : &end.junction->ends) = added;
    end.junction->last_end = added;
    if (end.choice)
        end.choice->ends = added;
}

static bool takes_swapped_operand(const Solver *solver, const Node *node, int index) {
    if (node->op != OP_MATMUL || !solver->target)
        return node->op == OP_MATMUL;
    Node trial = *node;
    Attributes swapped = *node->attributes;
    *(index ? &swapped.transpose_b : &swapped.transpose_a) ^= true;
    trial.attributes = &swapped;
    return solver->target->supports(solver->target, &trial).gap == GAP_NONE;
}

static void add_node(Solver *solver, Node *node) {
    if (is_plain_transpose(node) ||
        (node->output_count == 1 && value_is_foldable(node_output(node))))
        return;
    bool is_reshape = node->op == OP_RESHAPE,
         feeds_dense = is_reshape && flattened_for_dense(node) > 0;
    const Quantization *quantization = is_reshape ? node_input(node, 0)->type.quantization : NULL;
    Choice *choice = NULL;
    if (is_reshape && !feeds_dense && (!quantization || quantization->axis < 0))
        choice = add_choice(solver, CHOICE_RESHAPE, node, value_rank(node_input(node, 0)),
                            value_rank(node_output(node)));
    else if (node_can_permute(node) && frame_rank(node) > 1)
        choice = add_choice(solver, CHOICE_NODE, node, frame_rank(node), 0);
    bool has_frame = choice && choice->kind == CHOICE_NODE;
    for (int i = 0; i < node->input_count; i++) {
        const Value *operand = node_input(node, i);
        End end = {.choice = choice, .is_exact = !is_reshape};
        if (has_frame) {
            end.present = frame_of_operand(node, i);
            end.choice = end.present ? choice : NULL;
            end.is_exact = !end.present || axes_count(end.present) == frame_rank(node);
        } else if (feeds_dense || takes_swapped_operand(solver, node, i)) {
            end.choice = add_choice(solver, CHOICE_ABSORBER, node, value_rank(operand), 0);
        }
        add_end(solver, operand, end);
    }
    FOR_EACH_RESULT (result, node)
        add_end(solver, result,
                (End){.choice = choice,
                      .present = has_frame ? frame_of_results(node) : 0,
                      .is_result = true,
                      .is_exact = !is_reshape});
}

// The order of the junction's axes at an end.
static Permutation order_at(const End *end, bool adopts) {
    if (!end->choice)
        return end->base;
    const Label *label = adopts ? &end->choice->proposal : &end->choice->label;
    if (end->choice->kind == CHOICE_NODE)
        return permutation_then(end->base, permutation_restricted(label->in, end->present));
    return permutation_then(end->base, end->is_result ? label->out : label->in);
}

// A number that tells orders apart, where the axes in `ignored` don't count.
static uint64_t order_key(Permutation order, Axes ignored) {
    uint64_t key = 0;
    for (int i = 0; i < order.rank; i++)
        if (!axes_have(ignored, order.axes[i]))
            key = key << 4 | (order.axes[i] + 1U);
    return key;
}

static Axes unit_axes(const Junction *junction) {
    return shape_unit_axes(value_shape(junction->value));
}

static bool agrees(const End *end, Permutation order, bool is_exact) {
    Axes ignored = is_exact && end->is_exact ? 0 : unit_axes(end->junction);
    return order_key(order_at(end, false), ignored) == order_key(order, ignored);
}

static bool absorbs(const Node *node, Permutation permutation) {
    int rank = permutation.rank;
    int fixed = node->op == OP_MATMUL ? rank - 2 : flattened_for_dense(node);
    for (int i = 0; i < fixed; i++)
        if (permutation.axes[i] != i)
            return false;
    return true;
}

// The label with which the end's choice would hold its junction in `order`, if it can.
static bool label_for(Solver *solver, const End *end, Permutation order, Label *label) {
    const Node *node = end->choice->node;
    Permutation own = permutation_then(permutation_inverse(end->base), order);
    *label = end->choice->label;
    if (end->choice->kind == CHOICE_ABSORBER || end->choice->kind == CHOICE_STATE) {
        label->in = own;
        return !node || absorbs(node, own);
    }
    if (end->choice->kind == CHOICE_RESHAPE) {
        const Shape *operand = value_shape(node_input(node, 0)),
                    *result = value_shape(node_output(node));
        *(end->is_result ? &label->out : &label->in) = own;
        return end->is_result ? reshape_carries(solver->context, result, operand, own, &label->in)
                              : reshape_carries(solver->context, operand, result, own, &label->out);
    }
    // The axes that this end lacks keep their places.
    uint8_t frame_axes[MAX_RANK] = {0};
    for (int axis = 0, count = 0; axis < label->in.rank; axis++)
        if (axes_have(end->present, axis))
            frame_axes[count++] = (uint8_t)axis;
    for (int i = 0, taken = 0; i < label->in.rank; i++)
        if (axes_have(end->present, label->in.axes[i]))
            label->in.axes[i] = frame_axes[own.axes[taken++]];
    if (node->op == OP_DENSE)
        return label->in.axes[label->in.rank - 1] == label->in.rank - 1;
    if (!solver->target || operator_has(node->op, ELEMENTWISE))
        return true;
    Choice *choice = end->choice;
    if (choice->asked != order_key(label->in, 0))
        choice->is_supported =
            target_supports_permuted(solver->target, node, label->in, solver->scratch);
    choice->asked = order_key(label->in, 0);
    return choice->is_supported;
}

static uint64_t label_key(const Label *label) {
    return order_key(label->in, 0) * 31 + order_key(label->out, 0);
}

static bool was_tried(const Choice *choice, const Label *label) {
    for (unsigned i = 0; i < MINIMUM(choice->tried_count, REMEMBERED_PROPOSALS); i++)
        if (choice->tried[i] == label_key(label))
            return true;
    return false;
}

// Asks the junction's other ends for `order`. Those that have it already are held to it for this
// round.
static void propose_at(Solver *solver, Junction *junction, Permutation order, bool is_exact) {
    junction->claimed = solver->round;
    for (const End *end = junction->ends; end; end = end->next_of_junction) {
        Choice *choice = end->choice;
        if (!choice || choice->claimed == solver->round)
            continue;
        if (agrees(end, order, is_exact)) {
            if (is_exact || axes_count(unit_axes(junction)) + 1 < order.rank)
                choice->claimed = solver->round;
        } else if (label_for(solver, end, order, &choice->proposal)) {
            choice->claimed = solver->round;
            choice->tried[choice->tried_count++ % REMEMBERED_PROPOSALS] =
                label_key(&choice->proposal);
            PUSH(solver->arena, solver->frontier, choice);
        }
    }
}

// Whether `from`'s order is news to another end of its junction, and one that it could take.
static bool is_seed(Solver *solver, const End *from) {
    Permutation order = order_at(from, false);
    for (const End *end = from->junction->ends; end; end = end->next_of_junction) {
        Label label;
        if (end->choice && end->choice->claimed != solver->round &&
            !agrees(end, order, from->is_exact) && label_for(solver, end, order, &label) &&
            !was_tried(end->choice, &label))
            return true;
    }
    return false;
}

static const End *find_seed(Solver *solver, const Junction *junction, bool is_fixed) {
    enum { MOST_ORDERS = 8 };
    uint64_t seen[MOST_ORDERS];
    int seen_count = 0;
    for (const End *end = junction->ends; end && seen_count < MOST_ORDERS;
         end = end->next_of_junction) {
        if (!end->choice != is_fixed || (end->choice && end->choice->vertex))
            continue;
        int i = 0;
        seen[seen_count] = order_key(order_at(end, false), 0) << 1 | end->is_exact;
        while (seen[i] != seen[seen_count])
            i++;
        if (i == seen_count && ++seen_count && is_seed(solver, end))
            return end;
    }
    return NULL;
}

// Spreads proposals from every disagreement, those with a fixed end first, and gives each choice
// that has one a vertex.
static void propose(Solver *solver, Network *network) {
    for (int is_fixed = 1; is_fixed >= 0; is_fixed--) {
        FOR_EACH (Junction *, junction, solver->junctions) {
            const End *seed =
                junction->claimed == solver->round ? NULL : find_seed(solver, junction, is_fixed);
            if (!seed)
                continue;
            size_t next = solver->frontier.count;
            propose_at(solver, junction, order_at(seed, false), seed->is_exact);
            for (; next < solver->frontier.count; next++) {
                Choice *choice = solver->frontier.items[next];
                choice->vertex = network_add_vertex(network);
                for (const End *end = choice->ends; end; end = end->next_of_choice)
                    if (end->junction->claimed != solver->round)
                        propose_at(solver, end->junction, order_at(end, true), end->is_exact);
            }
        }
    }
}

// One order of one junction. It is paid for if any end has it.
typedef struct {
    uint64_t key;
    bool is_certain;
    int if_kept, if_adopted; // vertices that stand for "some end has it by keeping", "by adopting"
} Charge;
typedef VECTOR(Charge) Charges;

static Charge *charge_for(Arena *arena, Charges *charges, uint64_t key) {
    for (size_t i = 0; i < charges->count; i++)
        if (charges->items[i].key == key)
            return &charges->items[i];
    PUSH(arena, *charges, (Charge){key});
    return &charges->items[charges->count - 1];
}

// The source's side of the cut keeps its label, and the sink's adopts. An order that one end has by
// keeping and another by adopting is charged twice, which can only make the cut cautious.
static void add_charges(Solver *solver, Network *network, const Junction *junction, bool is_exact,
                        int64_t cost) {
    Axes ignored = is_exact ? 0 : unit_axes(junction);
    Charges charges = {0};
    for (int is_open = 0; is_open < 2; is_open++) {
        for (const End *end = junction->ends; end; end = end->next_of_junction) {
            int vertex = end->choice ? end->choice->vertex : 0;
            uint64_t kept = order_key(order_at(end, false), ignored);
            uint64_t adopted = vertex ? order_key(order_at(end, true), ignored) : kept;
            if ((is_exact && !end->is_exact) || (kept != adopted) != is_open)
                continue;
            Charge *charge = charge_for(solver->scratch, &charges, kept);
            charge->is_certain |= !is_open;
            if (!is_open)
                continue;
            if (!charge->is_certain && !charge->if_kept)
                network_add_arc(network, charge->if_kept = network_add_vertex(network), CUT_SINK,
                                cost);
            if (!charge->is_certain)
                network_add_arc(network, vertex, charge->if_kept, UNCUTTABLE);
            charge = charge_for(solver->scratch, &charges, adopted);
            if (!charge->is_certain && !charge->if_adopted)
                network_add_arc(network, CUT_SOURCE,
                                charge->if_adopted = network_add_vertex(network), cost);
            if (!charge->is_certain)
                network_add_arc(network, charge->if_adopted, vertex, UNCUTTABLE);
        }
    }
}

// About how large a tensor is, where a free size counts as a middling one.
static int64_t estimate_bytes(const Value *value) {
    int64_t bytes = (int64_t)element_size(value->type.element);
    for (int i = 0; i < value_rank(value); i++) {
        Dim dim = value_dim(value, i);
        bytes = MINIMUM(bytes * (dim_is_known(dim) ? MINIMUM(dim_value(dim), MOST_BYTES) : 16),
                        MOST_BYTES);
    }
    return bytes;
}

typedef enum { NOTHING_PROPOSED, NOTHING_ADOPTED, IMPROVED } Outcome;

static Outcome improve(Solver *solver) {
    arena_reset(solver->scratch);
    Network network = network_create(solver->scratch);
    solver->round++;
    solver->frontier.count = 0;
    propose(solver, &network);
    if (!solver->frontier.count)
        return NOTHING_PROPOSED;
    FOR_EACH (const Junction *, junction, solver->junctions) {
        if (junction->claimed != solver->round)
            continue;
        add_charges(solver, &network, junction, false,
                    TRANSPOSE_COST + estimate_bytes(junction->value));
        if (unit_axes(junction))
            add_charges(solver, &network, junction, true, RESHAPE_COST);
    }
    const bool *adopts = network_cut(&network);
    Outcome outcome = NOTHING_ADOPTED;
    FOR_EACH (Choice *, choice, solver->frontier) {
        if (adopts[choice->vertex]) {
            choice->label = choice->proposal;
            outcome = IMPROVED;
        }
        choice->vertex = 0;
    }
    return outcome;
}

// What was turned down may be worth taking once its neighbours have changed.
static void solve(Solver *solver) {
    bool has_improved = false;
    while (solver->round < MOST_ROUNDS) {
        Outcome outcome = improve(solver);
        if (outcome == NOTHING_PROPOSED && !has_improved)
            return;
        has_improved = outcome == IMPROVED || (has_improved && outcome != NOTHING_PROPOSED);
        for (size_t i = 0; outcome == NOTHING_PROPOSED && i < solver->choices.count; i++)
            solver->choices.items[i]->tried_count = 0;
    }
}

// An absorber is left with a Transpose before it, which the movement rules fold in.
static void apply(Graph *graph, const Choice *choice) {
    Node *node = choice->node;
    const Label *label = &choice->label;
    if (choice->kind == CHOICE_STATE && !permutation_is_identity(label->in)) {
        Type type = state_before(graph, choice->piece)->type;
        type.shape = shape_permuted(&type.shape, label->in);
        state_change_form(graph, choice->piece, label->in, &type);
    }
    if (!node || choice->kind == CHOICE_ABSORBER || !node->graph ||
        (permutation_is_identity(label->in) && permutation_is_identity(label->out)))
        return;
    Builder builder = builder_before(node);
    node_locate(builder.context, node);
    if (choice->kind == CHOICE_NODE) {
        node_replace(node, build_permuted(&builder, node, label->in));
        return;
    }
    Value *x = build_transpose(&builder, node_input(node, 0), label->in);
    x = build_like(&builder, node,
                   ATTRIBUTES(.shape = shape_permuted(value_shape(node_output(node)), label->out)),
                   x);
    node_replace(node, build_transpose(&builder, x, permutation_inverse(label->out)));
}

// For each piece, or NULL where its order is fixed.
static Choice **add_state(Solver *solver, const Graph *graph) {
    Choice **choices = NEW_ARRAY(solver->arena, Choice *, graph->state.count);
    for (size_t i = 0; i < graph->state.count; i++) {
        if (state_is_pinned(graph, i))
            continue;
        choices[i] = add_choice(solver, CHOICE_STATE, NULL, value_rank(state_before(graph, i)), 0);
        choices[i]->piece = i;
    }
    return choices;
}

static void settle(Graph *graph, void *target) {
    Context *context = graph->context;
    Location location = context->location;
    Solver solver = {context, target, arena_create(context), arena_create(context)};
    solver.junction_of = NEW_ARRAY(solver.arena, Junction *, graph->value_count);
    Choice **state = add_state(&solver, graph);
    for (size_t i = 0, own = graph_own_input_count(graph); i < graph->inputs.count; i++)
        add_end(&solver, graph->inputs.items[i],
                (End){.choice = i < own ? NULL : state[i - own], .is_exact = true});
    FOR_EACH_NODE (node, graph)
        add_node(&solver, node);
    for (int i = 0, own = graph_own_output_count(graph); i < graph_output_count(graph); i++)
        add_end(&solver, graph_output(graph, i),
                (End){.choice = i < own ? NULL : state[i - own], .is_exact = true});
    solve(&solver);
    FOR_EACH (const Choice *, choice, solver.choices)
        apply(graph, choice);
    arena_destroy(solver.scratch);
    arena_destroy(solver.arena);
    context->location = location;
}

static Value *merge_transposes(Builder *builder, Node *node) {
    bool merges = is_plain_transpose(node) && is_plain_transpose(node_input(node, 0)->producer);
    return merges ? build_like(builder, node, NULL, node_input(node, 0)) : NULL;
}

void graph_settle_layout(Graph *graph, const Target *target) {
    static const RewriteRule rules[] = {{OP_TRANSPOSE, merge_transposes}, {0}};
    if (!graph_count_nodes(graph, OP_TRANSPOSE))
        return;
    graph_visit(graph, settle, (void *)target);
    graph_rewrite(graph, (const RewriteRule *[]){rules, NULL});
    graph_share_common(graph);
}
