#include "verify/compare.h"

#include "base/map.h"

#include <math.h>

// A value of the source that the other graph has too.
typedef struct {
    const Value *source;
    const Node *fitted;
    Permutation permutation;
    bool is_guessed; // the permutation is not known
} Counterpart;

typedef struct {
    Context *context;
    Arena *arena;
    Counterpart *counterparts; // by the id of the other graph's value
    // By the id of the source's value.
    bool *is_wanted;
    Tensor *kept;
    double *roundings;
    LayerErrors errors;
    bool ignores_nan;
    bool may_be_equalized;
} Matcher;

static void index_by_name(Map *names, const Graph *graph) {
    FOR_EACH_NODE (node, graph)
        FOR_EACH_RESULT (result, node)
            if (result->name)
                map_put(names, result->name, result);
}

static void find_counterparts(Matcher *matcher, const LayerComparison *comparison) {
    Map names = {.arena = matcher->arena};
    index_by_name(&names, comparison->fitted ? comparison->fitted : comparison->source);
    FOR_EACH_NODE (node, comparison->other) {
        FOR_EACH_RESULT (value, node) {
            const Value *named = value->name ? map_get(&names, value->name) : NULL;
            if (!named)
                continue;
            Counterpart counterpart = {named, named->producer,
                                       permutation_identity(value_rank(named)), true};
            if (comparison->fitted)
                counterpart =
                    (Counterpart){named->origin.source, named->producer, named->origin.permutation};
            if (counterpart.source && counterpart.source->graph == comparison->source &&
                counterpart.source->producer)
                matcher->counterparts[value->id] = counterpart;
        }
    }
    for (int i = 0; i < graph_output_count(comparison->other); i++) {
        const Value *source = graph_output(comparison->source, i);
        const Node *fitted =
            graph_output(comparison->fitted ? comparison->fitted : comparison->source, i)->producer;
        matcher->counterparts[graph_output(comparison->other, i)->id] =
            (Counterpart){source, fitted, comparison->output_orders[i]};
        if (source->constant && !matcher->kept[source->id].element) {
            matcher->kept[source->id] = *source->constant;
            buffer_retain(source->constant->buffer);
        }
    }
    for (int i = 0; i < comparison->other->value_count; i++)
        if (matcher->counterparts[i].source)
            matcher->is_wanted[matcher->counterparts[i].source->id] = true;
}

static void keep_source_value(void *user, const Value *value, Tensor *tensor) {
    Matcher *matcher = user;
    if (!matcher->is_wanted[value->id])
        return;
    matcher->kept[value->id] = *tensor;
    buffer_retain(tensor->buffer);
}

// One step of the quantization that a value has, or has just come out of; a hair more for rounding.
static double step_of(const Value *value) {
    if (value_made_by(value, OP_DEQUANTIZE) || value_made_by(value, OP_REINTERPRET))
        value = value->type.quantization ? value : node_input(value->producer, 0);
    const Quantization *quantization = value->type.quantization;
    double step = 0;
    for (size_t i = 0; quantization && i < quantization->count; i++)
        step = MAXIMUM(step, 1.01 * quantization->scales[i]);
    return step;
}

// A search for the order of the source's axes that is closest to `got`.
typedef struct {
    Context *context;
    Numbers wanted, got;
    Leniency leniency;
    int tries_left;
    Permutation trial, best;
    double error, local_error;
} Search;

static Numbers permuted_numbers(const Search *search, Permutation permutation) {
    Type type = type_of_tensor(&search->wanted.tensor);
    return (Numbers){tensor_transposed(&search->wanted.tensor, permutation),
                     quantization_permuted(search->context, search->wanted.quantization,
                                           &type.shape, permutation)};
}

static void try_order(Search *search, Permutation permutation) {
    Difference difference = numbers_difference(
        search->context, permuted_numbers(search, permutation), search->got, search->leniency);
    if (isnan(search->error) || difference.error < search->error) {
        search->error = difference.error;
        search->local_error = difference.local_error;
        search->best = permutation;
    }
}

// Finds a source axis for each of `got`'s from `axis` on. Axes of size 1 don't count.
static void search_orders(Search *search, int axis, Axes used) {
    const Tensor *wanted = &search->wanted.tensor, *got = &search->got.tensor;
    while (axis < got->rank && got->sizes[axis] == 1)
        axis++;
    int count = axes_count(used);
    for (uint8_t i = 0; i < wanted->rank && search->tries_left > 0; i++) {
        if (axes_have(used, i) || (axis < got->rank && wanted->sizes[i] != got->sizes[axis]))
            continue;
        search->trial.axes[count] = i;
        if (axis < got->rank)
            search_orders(search, axis + 1, used | AXIS(i));
        else
            count++;
    }
    if (axis == got->rank && search->tries_left-- > 0)
        try_order(search, search->trial);
}

// `wanted` as float32 in the shape of `got`, retained once. Each channel along `axis` is multiplied
// by the positive factor that brings it closest to `got`'s.
static Tensor scaled_to_fit(Context *context, Numbers wanted, Numbers got, int axis) {
    Tensor a = numbers_as_reals(context, wanted, ELEMENT_FLOAT32);
    Tensor b = numbers_as_reals(context, got, ELEMENT_FLOAT32);
    Tensor scaled = tensor_allocate(context, ELEMENT_FLOAT32, b.rank, b.sizes);
    buffer_retain(scaled.buffer);
    const float *from = a.data, *to = b.data;
    int64_t channels = b.sizes[axis], inner = tensor_count_between(&b, axis + 1, b.rank);
    Arena *arena = arena_create(context);
    double *products = NEW_ARRAY(arena, double, channels);
    double *squares = NEW_ARRAY(arena, double, channels);
    for (int64_t i = tensor_count(&b); i-- > 0;) {
        products[i / inner % channels] += (double)from[i] * to[i];
        squares[i / inner % channels] += (double)from[i] * from[i];
    }
    for (int64_t i = tensor_count(&b); i-- > 0;) {
        double factor = products[i / inner % channels] / squares[i / inner % channels];
        ((float *)tensor_memory(&scaled))[i] = (float)(factor > 0 ? factor : 1) * from[i];
    }
    arena_destroy(arena);
    buffer_release(a.buffer);
    buffer_release(b.buffer);
    return scaled;
}

// A quantizer may have multiplied each channel by a factor that the next layer divides by. Where
// such factors explain most of the error, the source's numbers take them on. A factor that the next
// layer doesn't undo shows there. Returns the new numbers' buffer, which is retained once, or NULL.
static Buffer *allow_for_equalization(Search *search) {
    enum { FEWEST_PER_CHANNEL = 4 };
    const Tensor *got = &search->got.tensor;
    const int axes[] = {got->rank - 1, 1};
    const Permutation orders[] = {search->best, PERMUTATION(0, 2, 3, 1), PERMUTATION(0, 3, 1, 2)};
    Search plain = *search;
    Buffer *kept = NULL;
    for (size_t i = 0; i < COUNT_OF(orders) * COUNT_OF(axes); i++) {
        Permutation order = orders[i / COUNT_OF(axes)];
        int axis = axes[i % COUNT_OF(axes)];
        if (order.rank != plain.wanted.tensor.rank || axis < 1 || axis >= got->rank ||
            tensor_count(got) < FEWEST_PER_CHANNEL * got->sizes[axis])
            continue;
        Tensor scaled =
            scaled_to_fit(search->context, permuted_numbers(&plain, order), search->got, axis);
        Search fit = {search->context, {scaled}, search->got, search->leniency, .error = NAN};
        try_order(&fit, permutation_identity(scaled.rank));
        bool is_better = fit.error < fmin(search->error, plain.error / 2);
        buffer_release(is_better ? kept : scaled.buffer);
        if (is_better) {
            kept = scaled.buffer;
            *search = fit;
        }
    }
    return kept;
}

static void compare_and_substitute(void *user, const Value *value, Tensor *tensor) {
    enum { MOST_ORDERS_TRIED = 24 };
    Matcher *matcher = user;
    const Counterpart *counterpart = &matcher->counterparts[value->id];
    const Value *source = counterpart->source;
    if (!source || !matcher->kept[source->id].element)
        return;
    Search search = {matcher->context,
                     {matcher->kept[source->id], source->type.quantization},
                     {*tensor, value->type.quantization},
                     {MAXIMUM(step_of(source), step_of(value)), matcher->ignores_nan},
                     MOST_ORDERS_TRIED,
                     counterpart->permutation,
                     .error = NAN};
    bool has_same_count = tensor_count(&search.wanted.tensor) == tensor_count(tensor);
    if (!counterpart->is_guessed)
        try_order(&search, counterpart->permutation);
    else if (has_same_count)
        search_orders(&search, 0, 0);
    if (isnan(search.error))
        return;
    bool may_be_scaled = matcher->may_be_equalized && counterpart->is_guessed &&
                         element_is_float(type_real_element(&value->type));
    Buffer *scaled = may_be_scaled ? allow_for_equalization(&search) : NULL;
    PUSH(matcher->context->arena, matcher->errors,
         (LayerError){source, counterpart->fitted, value, search.error, search.local_error});
    if (!has_same_count)
        return;
    Tensor stored =
        numbers_stored_as(matcher->context, permuted_numbers(&search, search.best), &value->type);
    *tensor = tensor_reshaped(matcher->context, &stored, tensor->rank, tensor->sizes);
    if (stored.buffer != tensor->buffer)
        buffer_discard(stored.buffer);
    if (scaled != tensor->buffer)
        buffer_release(scaled);
}

// In a jittered run of the source, each group of nodes starts from the exact run's numbers too.
static void measure_rounding(void *user, const Value *value, Tensor *tensor) {
    Matcher *matcher = user;
    const Tensor *exact = &matcher->kept[value->id];
    if (!exact->element)
        return;
    const Quantization *quantization = value->type.quantization;
    Difference moved = numbers_difference(matcher->context, (Numbers){*exact, quantization},
                                          (Numbers){*tensor, quantization},
                                          (Leniency){step_of(value), matcher->ignores_nan});
    matcher->roundings[value->id] = fmax(matcher->roundings[value->id], moved.error);
    if (!moved.has_other_count)
        *tensor = *exact;
}

typedef struct {
    Matcher *matcher;
    const LayerComparison *comparison;
    Jitter jitter;
} JitteredRun;

static void run_jittered(void *argument) {
    JitteredRun *run = argument;
    const Graph *source = run->comparison->source;
    RunSettings settings = {&(Observer){measure_rounding, run->matcher}, .jitter = &run->jitter};
    graph_release_outputs(source, graph_run_with(source, run->comparison->source_inputs, settings));
}

// What a program fuses away is inside a group of nodes, whose roundings add up.
static void forget_unseen(Matcher *matcher, int count) {
    bool *was_seen = NEW_ARRAY(matcher->arena, bool, count);
    FOR_EACH_ITEM (const LayerError, layer, matcher->errors)
        was_seen[layer->source->id] = true;
    for (int i = 0; i < count; i++)
        if (!was_seen[i]) {
            buffer_release(matcher->kept[i].buffer);
            matcher->kept[i] = (Tensor){0};
        }
}

static bool accepts_all(Matcher *matcher, const LayerComparison *comparison) {
    bool accepts = true;
    FOR_EACH_ITEM (LayerError, layer, matcher->errors) {
        layer->rounding = matcher->roundings[layer->source->id];
        accepts &= comparison->accepts(comparison->judge, layer);
    }
    return accepts;
}

bool graph_is_quantized_from(const Graph *other, const Graph *source) {
    const Graph *graphs[] = {other, source};
    bool has_quantized[2] = {false, false};
    for (size_t i = 0; i < COUNT_OF(graphs); i++)
        FOR_EACH_NODE (node, graphs[i])
            has_quantized[i] |= node_output(node)->type.quantization != NULL;
    return has_quantized[0] && !has_quantized[1];
}

LayerErrors compare_layers(const LayerComparison *comparison) {
    Context *context = comparison->source->context;
    Arena *arena = arena_create(context);
    int count = comparison->source->value_count;
    Matcher matcher = {context,
                       arena,
                       NEW_ARRAY(arena, Counterpart, comparison->other->value_count),
                       NEW_ARRAY(arena, bool, count),
                       NEW_ARRAY(arena, Tensor, count),
                       NEW_ARRAY(arena, double, count),
                       .ignores_nan = comparison->ignores_nan,
                       .may_be_equalized =
                           graph_is_quantized_from(comparison->other, comparison->source)};
    find_counterparts(&matcher, comparison);
    graph_run(comparison->source, comparison->source_inputs,
              &(Observer){keep_source_value, &matcher});
    Observer substitution = {compare_and_substitute, &matcher};
    if (comparison->run)
        comparison->run(comparison->user, comparison->other_inputs, &substitution);
    else
        graph_run(comparison->other, comparison->other_inputs, &substitution);
    forget_unseen(&matcher, count);
    for (int run = 0;
         comparison->accepts && !accepts_all(&matcher, comparison) && run < JITTER_RUNS; run++)
        attempt(context, run_jittered,
                &(JitteredRun){&matcher, comparison, jitter_for_run(run, false)});
    for (int i = 0; i < count; i++)
        buffer_release(matcher.kept[i].buffer);
    arena_destroy(arena);
    return matcher.errors;
}
