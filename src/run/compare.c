#include "run/compare.h"

#include "base/map.h"

#include <math.h>

Tensor numbers_as_reals(Context *context, Numbers reals, Element element) {
    Tensor tensor = reals.tensor;
    if (reals.quantization) {
        tensor = tensor_allocate(context, ELEMENT_FLOAT32, tensor.rank, tensor.sizes);
        dequantize_to(context, &reals.tensor, reals.quantization, tensor_memory(&tensor));
    }
    Tensor converted = tensor_converted(context, &tensor, element);
    buffer_retain(converted.buffer);
    if (reals.quantization)
        buffer_discard(tensor.buffer);
    return converted;
}

static bool are_both_stored(Numbers reals, Element element, const Quantization *quantization) {
    return reals.tensor.element == element && (!reals.quantization || !quantization);
}

double numbers_error(Context *context, Numbers wanted, Numbers got, double slack) {
    int64_t count = tensor_count(&wanted.tensor);
    if (count != tensor_count(&got.tensor))
        return INFINITY;
    if (are_both_stored(wanted, got.tensor.element, got.quantization)) {
        slack = slack > 0 && (wanted.quantization || got.quantization) ? 1 : slack;
        wanted.quantization = got.quantization = NULL;
    }
    Tensor a = numbers_as_reals(context, wanted, ELEMENT_FLOAT64),
           b = numbers_as_reals(context, got, ELEMENT_FLOAT64);
    double largest = 0, worst = 0;
    for (int64_t i = 0; i < count; i++) {
        double p = ((const double *)a.data)[i], q = ((const double *)b.data)[i];
        if (isfinite(p) && isfinite(q)) {
            largest = MAXIMUM(largest, fabs(p));
            worst = MAXIMUM(worst, fabs(p - q) - slack);
        } else if (p != q && !(isnan(p) && isnan(q))) {
            worst = INFINITY;
        }
    }
    buffer_release(a.buffer);
    buffer_release(b.buffer);
    return largest > 0 ? worst / largest : worst;
}

Tensor numbers_stored_as(Context *context, Numbers reals, const Type *type) {
    if (are_both_stored(reals, type->element, type->quantization) ||
        (reals.quantization && quantization_equal(reals.quantization, type->quantization)))
        return reals.tensor;
    Tensor plain = numbers_as_reals(context, reals, type_real_element(type));
    Tensor stored = tensor_allocate(context, type->element, plain.rank, plain.sizes);
    if (type->quantization)
        quantize_to(plain.data, type->quantization, &stored);
    else
        tensor_copy_to(&plain, tensor_memory(&stored));
    buffer_release(plain.buffer);
    return stored;
}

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
    bool *is_wanted;           // these two by the id of the source's value
    Tensor *kept;
    LayerErrors errors;
} Matcher;

static void index_by_name(Map *names, const Graph *graph) {
    FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]->name)
                map_put(names, node->outputs[i]->name, node->outputs[i]);
}

static void find_counterparts(Matcher *matcher, const LayerComparison *comparison) {
    Map names = {.arena = matcher->arena};
    index_by_name(&names, comparison->fitted ? comparison->fitted : comparison->source);
    FOR_EACH_NODE (node, comparison->other) {
        for (int i = 0; i < node->output_count; i++) {
            const Value *value = node->outputs[i],
                        *named = value->name ? map_get(&names, value->name) : NULL;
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
        if (source->constant && !matcher->kept[source->id].data) {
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
    double slack;
    int tries_left;
    Permutation trial, best;
    double error;
} Search;

static Numbers permuted_numbers(const Search *search, Permutation permutation) {
    Type type = type_of_tensor(&search->wanted.tensor);
    return (Numbers){tensor_transposed(&search->wanted.tensor, permutation),
                     quantization_permuted(search->context, search->wanted.quantization,
                                           &type.shape, permutation)};
}

static void try_order(Search *search, Permutation permutation) {
    double error = numbers_error(search->context, permuted_numbers(search, permutation),
                                 search->got, search->slack);
    if (isnan(search->error) || error < search->error) {
        search->error = error;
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

static void compare_and_substitute(void *user, const Value *value, Tensor *tensor) {
    enum { MOST_ORDERS_TRIED = 24 };
    Matcher *matcher = user;
    const Counterpart *counterpart = &matcher->counterparts[value->id];
    const Value *source = counterpart->source;
    if (!source || !matcher->kept[source->id].data)
        return;
    Search search = {matcher->context,
                     {matcher->kept[source->id], source->type.quantization},
                     {*tensor, value->type.quantization},
                     MAXIMUM(step_of(source), step_of(value)),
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
    PUSH(matcher->context->arena, matcher->errors,
         (LayerError){source, counterpart->fitted, value, search.error});
    if (!has_same_count)
        return;
    Tensor stored =
        numbers_stored_as(matcher->context, permuted_numbers(&search, search.best), &value->type);
    *tensor = tensor_reshaped(matcher->context, &stored, tensor->rank, tensor->sizes);
    if (stored.buffer != tensor->buffer)
        buffer_discard(stored.buffer);
}

LayerErrors compare_layers(const LayerComparison *comparison) {
    Context *context = comparison->source->context;
    Arena *arena = arena_create(context);
    int count = comparison->source->value_count;
    Matcher matcher = {context, arena,
                       NEW_ARRAY(arena, Counterpart, comparison->other->value_count),
                       NEW_ARRAY(arena, bool, count), NEW_ARRAY(arena, Tensor, count)};
    find_counterparts(&matcher, comparison);
    graph_run(comparison->source, comparison->source_inputs,
              &(Observer){keep_source_value, &matcher});
    Observer substitution = {compare_and_substitute, &matcher};
    if (comparison->run)
        comparison->run(comparison->user, comparison->other_inputs, &substitution);
    else
        graph_run(comparison->other, comparison->other_inputs, &substitution);
    for (int i = 0; i < count; i++)
        buffer_release(matcher.kept[i].buffer);
    arena_destroy(arena);
    return matcher.errors;
}
