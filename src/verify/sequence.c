#include "verify/sequence.h"

#include "build/shorthand.h"
#include "passes/state.h"

#include <math.h>

enum { CALLS = 4 };

// A piece that both models have.
typedef struct {
    size_t places[2];                 // in the source's state, and in the other's
    const Quantization *quantization; // of either, for one whose format stores plain integers
} Match;

typedef struct {
    const Check *check;
    VECTOR(Match) compared;
} Sequence;

static const char *name_in_call(Context *context, const char *name, int call) {
    return name && call ? string_format(context->arena, "%s, call %d", name, call + 1) : name;
}

static Value *build_sorted(Builder *builder, Value *x) {
    x = build_vector(builder, build_cast(builder, x, ELEMENT_FLOAT32));
    return value_item(BUILD_WITH(builder, OP_TOP_K,
                                 ATTRIBUTES(.count = value_dim(x, 0), .element = ELEMENT_INT64), x),
                      0);
}

// Its inputs and outputs are the graph's own, call after call. The compared pieces come last.
static Graph *unrolled(const Sequence *sequence, const Graph *graph) {
    Context *context = graph->context;
    Graph *calls = graph_create(context);
    size_t input_count = graph_own_input_count(graph);
    int output_count = graph_own_output_count(graph);
    Value **arguments = NEW_ARRAY(context->arena, Value *, graph->inputs.count);
    Value **state = arguments + input_count;
    for (size_t i = 0; i < graph->state.count; i++)
        state[i] = graph_add_constant(calls, &graph->state.items[i].initial,
                                      state_before(graph, i)->type.quantization);
    Values outputs = {0};
    Strings names = {0};
    for (int call = 0; call < CALLS; call++) {
        for (size_t i = 0; i < input_count; i++) {
            const Value *input = graph->inputs.items[i];
            arguments[i] =
                graph_add_input(calls, name_in_call(context, input->name, call), &input->type);
        }
        const Node *earlier = calls->last;
        Value **results = graph_append_copy(calls, graph, arguments);
        for (const Node *node = calls->last; node != earlier; node = node->previous)
            FOR_EACH_RESULT (result, node)
                result->name = name_in_call(context, result->name, call);
        PUSH_ALL(context->arena, outputs, results, output_count);
        for (int i = 0; i < output_count; i++)
            PUSH(context->arena, names, name_in_call(context, graph->output_names.items[i], call));
        for (size_t i = 0; i < graph->state.count; i++)
            state[i] = results[(size_t)output_count + i];
    }
    Builder builder = builder_for(calls);
    const Graph *source = sequence->check->source;
    FOR_EACH (Match, match, sequence->compared) {
        Value *piece = state[match.places[graph != source]];
        if (match.quantization && !piece->type.quantization &&
            element_is_integer(piece->type.element))
            piece = build_reinterpret(&builder, piece, match.quantization);
        PUSH(context->arena, outputs, build_sorted(&builder, piece));
        PUSH(context->arena, names, source->state.items[match.places[0]].name);
    }
    graph_set_outputs(calls, outputs.items, names.items, outputs.count);
    return calls;
}

static int64_t piece_size(const Graph *graph, size_t piece) {
    return tensor_count(&graph->state.items[piece].initial);
}

// The graph's only piece of that size whose name `other` lacks, or NO_PIECE.
static int lone_stranger(const Graph *graph, const Graph *other, int64_t size) {
    int found = NO_PIECE, count = 0;
    for (size_t i = 0; i < graph->state.count; i++)
        if (piece_size(graph, i) == size &&
            state_named(other, graph->state.items[i].name) == NO_PIECE) {
            found = (int)i;
            count++;
        }
    return count == 1 ? found : NO_PIECE;
}

// By name, or else by size. Sorting takes longer than it is worth for a language model's cache.
static void match_pieces(Sequence *sequence) {
    enum { MOST_SORTED = 1 << 20 };
    const Check *check = sequence->check;
    const Graph *source = check->source, *other = check->fitted;
    for (size_t i = 0; i < source->state.count; i++) {
        const char *name = source->state.items[i].name;
        int64_t size = piece_size(source, i);
        int piece = state_named(other, name);
        if (piece == NO_PIECE && !check->encodes_state &&
            lone_stranger(source, other, size) == (int)i)
            piece = lone_stranger(other, source, size);
        if (piece != NO_PIECE && size == piece_size(other, (size_t)piece) && size <= MOST_SORTED) {
            const Quantization *own = state_before(source, i)->type.quantization;
            PUSH(source->context->arena, sequence->compared,
                 (Match){{i, (size_t)piece},
                         own ? own : state_before(other, (size_t)piece)->type.quantization});
        } else if (!check->has_origins) {
            notice(source->context, "some state was seen only through the outputs of %d calls",
                   CALLS);
        }
    }
}

static const Graph *read_back(const Check *check, const Tensor *inputs) {
    const Sequence *sequence = check->user;
    return unrolled(sequence, sequence->check->read_back(sequence->check, inputs));
}

static const Permutation *orders_of_calls(const Sequence *sequence) {
    const Graph *source = sequence->check->source;
    const Permutation *orders = sequence->check->orders;
    Arena *arena = source->context->arena;
    VECTOR(Permutation) all = {0};
    for (int call = 0; orders && call < CALLS; call++)
        PUSH_ALL(arena, all, orders, graph_own_input_count(source));
    for (int call = 0; orders && call < CALLS; call++)
        PUSH_ALL(arena, all, orders + source->inputs.count, graph_own_output_count(source));
    for (size_t i = 0; orders && i < sequence->compared.count; i++)
        PUSH(arena, all, permutation_identity(1));
    return all.items;
}

// The findings speak of the graphs that were given, not of their copies.
static Findings for_one_call(const Sequence *sequence, Findings findings) {
    const Graph *source = sequence->check->source;
    int own = graph_own_output_count(source);
    const double *errors = findings.errors;
    findings.errors = NEW_ARRAY(source->context->arena, double, graph_output_count(source));
    for (int i = 0; i < CALLS * own; i++)
        findings.errors[i % own] = fmax(findings.errors[i % own], errors[i]);
    for (size_t i = 0; i < source->state.count; i++)
        findings.errors[(size_t)own + i] = NAN;
    errors += (ptrdiff_t)CALLS * own;
    FOR_EACH (Match, match, sequence->compared)
        findings.errors[(size_t)own + match.places[0]] = *errors++;
    FOR_EACH_ITEM (LayerError, layer, findings.layers) {
        layer->source = layer->source->origin.source ? layer->source->origin.source : layer->source;
        layer->other = layer->other->origin.source ? layer->other->origin.source : layer->other;
    }
    return findings;
}

Findings check_run_in_sequence(const Check *check) {
    const Graph *source = check->source;
    Sequence sequence = {check};
    match_pieces(&sequence);
    Check calls = *check;
    calls.source = unrolled(&sequence, source);
    calls.fitted = unrolled(&sequence, check->fitted);
    calls.has_origins = false;
    calls.orders = orders_of_calls(&sequence);
    calls.read_back = check->read_back ? read_back : NULL;
    calls.user = &sequence;
    VECTOR(Tensor) inputs = {0};
    for (int call = 0; check->inputs && call < CALLS; call++)
        PUSH_ALL(source->context->arena, inputs, check->inputs, graph_own_input_count(source));
    calls.inputs = inputs.items;
    return for_one_call(&sequence, check_run(&calls));
}

void graph_align_state(Graph *written, const Graph *fitted) {
    Context *context = written->context;
    size_t count = graph_kept_state_count(fitted);
    REQUIRE(context, written->state.count == count, "the file has %zu pieces of state, not %zu",
            written->state.count, count);
    StateLinks links = graph_state_links(written), ordered = {0};
    for (size_t i = 0; i < count; i++) {
        int piece = state_named(written, state_before(fitted, i)->name);
        piece = piece == NO_PIECE ? state_named(written, fitted->state.items[i].name) : piece;
        REQUIRE(context, piece != NO_PIECE, "the file lacks the state '%s'",
                fitted->state.items[i].name);
        PUSH(context->arena, ordered, links.items[piece]);
    }
    graph_set_state(written, ordered);
    for (size_t i = 0; i < count; i++) {
        Type type = state_before(written, i)->type;
        Permutation kept = permutation_identity(type.shape.rank);
        type.shape = *value_shape(state_before(fitted, i));
        if (!type_equal(&type, &state_before(written, i)->type))
            state_change_form(written, i, kept, &type);
    }
}
