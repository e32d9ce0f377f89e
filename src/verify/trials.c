// Making up the inputs for a check. Each input that the source accepts is a "trial".
//
// First come ordinary inputs, in one range after another until every output has shown that it
// varies. Then come inputs that provoke: other sizes, down to 1 and 0, padding, and wide ranges.
// An input that the source doesn't accept is passed over.
//
// With state, each trial is one call. The ordinary ones follow each other: each starts from the
// state that the source was left in. One more starts from made-up state, as after many calls.
#include "verify/trials.h"

#include "interpret/calls.h"
#include "ops/ranges.h"
#include "verify/difference.h"

#include <math.h>

// For the loops of one run: about a second's worth of numbers.
enum { LOOP_ALLOWANCE = 1 << 27 };
// A model whose run takes more work than this gets only the trials that are likeliest to tell.
#define MOST_WORK_OF_A_LIGHT_MODEL 4e6
// With more than this, explaining one difference takes most of a minute.
#define LEAST_WORK_OF_A_HEAVY_MODEL 2e8
// How many free sizes are made 0 and 1 on their own.
enum { MOST_SHRUNK_SIZES = 4 };

// How many calls follow the first, for a light model with state and for any other.
enum { FURTHER_LIGHT_CALLS = 5, FURTHER_CALLS = 2 };

// What has been seen of one output.
typedef struct {
    bool varies, has_number;
    double number; // the first that was finite
    bool has_elements;
    // It follows from comparisons alone. If none of them ever turns, comparing the layers still
    // checks all the numbers that they are made on.
    bool is_decided;
} Sighting;

typedef struct {
    const Trials *trials;
    Context *context;
    Sighting *sightings;
    const char *first_failure;
    int64_t allowance;
    int taken;
    bool has_ended, needs_layers;
    Tensor *carried; // inputs, of which only the state's are set

    // Of the latest run.
    SampleStyle style;
    Probe probe;
    Trial trial;
} Search;

// Whether a result is the same whatever its operands hold, as a softmax of one number is.
static bool is_provably_constant(const Value *result) {
    static const bool normalizes[OP_COUNT] = {
        [OP_SOFTMAX] = true, [OP_LOG_SOFTMAX] = true, [OP_LAYER_NORM] = true};
    const Node *node = result->producer;
    const Attributes *with = node->attributes;
    Axes units = shape_unit_axes(value_shape(result));
    if (normalizes[node->op])
        return !(with->axes & ~units);
    if (node->op == OP_CUMULATIVE_SUM)
        return with->exclusive && axes_have(units, with->axis);
    if (node->op == OP_GROUP_NORM)
        return dim_is(
            shape_product(node->graph->context, value_shape(result), 1, value_rank(result)),
            with->groups);
    if (element_is_float(type_real_element(&result->type)) && node->op != OP_CLIP)
        return false;
    RealRange range = value_range(result);
    return range.low == range.high;
}

// An output that follows from constants and sizes alone has nothing to show.
static Sighting *first_sightings(const Graph *source) {
    Arena *arena = source->context->arena;
    typedef enum { FOLLOWS_NOTHING, FOLLOWS_DECISIONS, FOLLOWS_NUMBERS } Dependence;
    Dependence *follows = NEW_ARRAY(arena, Dependence, source->value_count);
    FOR_EACH (Value *, input, source->inputs)
        follows[input->id] = FOLLOWS_NUMBERS;
    FOR_EACH_NODE (node, source) {
        Dependence most = FOLLOWS_NOTHING;
        FOR_EACH_OPERAND (operand, node)
            most = MAXIMUM(most, follows[operand->id]);
        if (operator_has(node->op, COMPARES) || node->op == OP_ARG_REDUCE ||
            (node->op == OP_CAST && node->attributes->element == ELEMENT_BOOL))
            most = MINIMUM(most, FOLLOWS_DECISIONS);
        for (int i = 0; most && i < node->output_count; i++)
            follows[node->outputs[i]->id] =
                is_provably_constant(node->outputs[i]) ? FOLLOWS_NOTHING : most;
    }
    Sighting *sightings = NEW_ARRAY(arena, Sighting, graph_output_count(source));
    for (int i = 0; i < graph_output_count(source); i++) {
        const Value *output = graph_output(source, i);
        sightings[i].is_decided = follows[output->id] == FOLLOWS_DECISIONS;
        sightings[i].varies = i >= graph_own_output_count(source) ||
                              follows[output->id] == FOLLOWS_NOTHING ||
                              dim_is(shape_count(source->context, value_shape(output)), 0);
    }
    return sightings;
}

// Returns whether the trial shows an output to vary that hadn't yet.
static bool note_outputs(Search *search) {
    bool is_news = false;
    for (int i = 0; i < graph_output_count(search->trials->source); i++) {
        Sighting *seen = &search->sightings[i];
        if (seen->varies)
            continue;
        Tensor reals =
            numbers_as_reals(search->context, (Numbers){search->trial.outputs[i]}, ELEMENT_FLOAT64);
        int64_t count = tensor_count(&reals);
        for (int64_t at = 0; at < count && !seen->varies; at++) {
            double real = ((const double *)reals.data)[at];
            if (!isfinite(real))
                continue;
            // A lone number is all that such an output can show.
            seen->varies = count == 1 || (seen->has_number && real != seen->number);
            seen->number = real;
            seen->has_number = true;
        }
        seen->has_elements |= count > 0;
        is_news |= seen->varies;
        buffer_release(reals.buffer);
    }
    return is_news;
}

static const char *weakness_of(const Search *search) {
    const Graph *source = search->trials->source;
    for (int i = 0; i < graph_output_count(source); i++) {
        const Sighting *seen = &search->sightings[i];
        if (!seen->varies)
            return string_format(search->context->arena, "the output '%s' is %s",
                                 source->output_names.items[i],
                                 seen->has_number     ? "constant"
                                 : seen->has_elements ? "not finite"
                                                      : "empty");
    }
    return NULL;
}

static void run_source(void *argument) {
    Search *search = argument;
    const Graph *source = search->trials->source;
    Tensor *inputs = graph_sample_inputs(source, search->style);
    if (!search->style.scrambles_state)
        inputs_copy_state(source, inputs, search->carried);
    search->trial.inputs = inputs;
    search->trial.outputs =
        graph_run_with(source, search->trial.inputs, (RunSettings){.probe = &search->probe});
    search->trial.has_empty_tensors = search->probe.met_empty_tensor;
    search->trial.is_heavy = search->probe.work > LEAST_WORK_OF_A_HEAVY_MODEL;
    REQUIRE(search->context, !search->probe.met_unspecified,
            "it comes upon numbers on which runtimes differ, such as the maximum of a NaN");
}

static void release_trial(const Search *search) {
    const Graph *source = search->trials->source;
    for (size_t i = 0; search->trial.inputs && i < source->inputs.count; i++)
        buffer_release(search->trial.inputs[i].buffer);
    if (search->trial.outputs)
        graph_release_outputs(source, search->trial.outputs);
}

// Returns whether the source accepts the input. If it `needs_news`, the trial is passed over unless
// it is the first, or shows more of the outputs.
static bool try_style(Search *search, SampleStyle style, bool needs_news) {
    if (search->has_ended)
        return false;
    search->style = style;
    search->probe = (Probe){search->allowance};
    search->trial = (Trial){.is_generated = true, .needs_layers = search->needs_layers};
    bool runs = attempt(search->context, run_source, search);
    if (!runs && !search->first_failure)
        search->first_failure = string_copy(search->context->arena, search->context->message);
    if (search->probe.allowance < 0) // other input is unlikely to end that loop
        search->allowance /= 8;
    if (runs && (note_outputs(search) || !needs_news || !search->taken)) {
        search->taken++;
        search->has_ended = !search->trials->take(search->trials->user, &search->trial);
    }
    if (runs && style.values < VALUE_STYLES && !style.scrambles_state)
        inputs_carry_state(search->trials->source, search->carried, search->trial.outputs);
    release_trial(search);
    return runs;
}

// Finds the first style that the source accepts, and returns the work of that run.
static double try_ordinary_styles(Search *search, SampleStyle *accepted) {
    int size_styles = graph_has_free_inputs(search->trials->source) ? SIZE_STYLES : 1;
    double work = 0;
    for (int values = 0; values <= VALUES_WIDE && (!search->taken || weakness_of(search));
         values++) {
        // Once some sizes have worked, only the values are in question.
        for (int sizes = accepted->sizes; sizes < size_styles; sizes++) {
            int taken = search->taken;
            if (!try_style(search, (SampleStyle){sizes, (ValueStyle)values}, true))
                continue;
            if (search->taken > taken)
                *accepted = search->style;
            size_styles = sizes + 1;
            work = search->probe.work;
        }
    }
    return work;
}

static void try_further_calls(Search *search, SampleStyle style, bool is_light) {
    for (style.round = 1; style.round <= (is_light ? FURTHER_LIGHT_CALLS : FURTHER_CALLS);
         style.round++)
        try_style(search, style, false);
    style.scrambles_state = true;
    try_style(search, style, false);
}

static void try_other_sizes(Search *search, SampleStyle style, bool is_light) {
    // A size that was frozen by mistake shows only at a second one.
    SampleStyle second = {style.sizes, style.values, .round = 1};
    while (second.sizes < SIZE_STYLES && !try_style(search, second, false))
        second.sizes++;
    int count = graph_count_free_sizes(search->trials->source);
    int taken = search->taken;
    for (style.shrunk_size = 1; style.shrunk_size >= 0; style.shrunk_size--) {
        style.shrunk = ALL_SYMBOLS;
        if (is_light || style.shrunk_size)
            try_style(search, style, false);
        for (style.shrunk = 1;
             is_light && count > 1 && style.shrunk <= MINIMUM(count, MOST_SHRUNK_SIZES);
             style.shrunk++)
            try_style(search, style, false);
    }
    if (second.sizes == SIZE_STYLES && search->taken == taken && !search->has_ended)
        notice(search->context, "the source runs at only one of the sizes that were tried, so only "
                                "that one was checked");
}

static bool has_plain_integer_input(const Graph *source) {
    for (size_t i = 0; i < graph_own_input_count(source); i++)
        if (!value_is_real(source->inputs.items[i]))
            return true;
    return false;
}

static void try_hard_values(Search *search, SampleStyle style, bool is_light) {
    const Graph *source = search->trials->source;
    bool has_integers = has_plain_integer_input(source);
    // A huge number that becomes a size or a count of rounds only exhausts the machine.
    bool takes_huge = has_integers && !search->trials->keeps_integers_small &&
                      !graph_count_nodes(source, OP_READ_SIZES) &&
                      !graph_count_nodes(source, OP_LOOP);
    bool has_padded =
        takes_huge && try_style(search, (SampleStyle){style.sizes, VALUES_HUGE}, false);
    if (is_light || (has_integers && !has_padded))
        try_style(search, (SampleStyle){style.sizes, VALUES_PADDED}, false);
    if (is_light) {
        try_style(search, (SampleStyle){style.sizes, VALUES_WIDE}, false);
        try_style(search, (SampleStyle){style.sizes, VALUES_ZERO}, false);
    }
    // Other numbers may yet move an output that has stood still.
    enum { MOST_FURTHER_ROUNDS = 24 };
    static const ValueStyle further[] = {VALUES_NAMED, VALUES_WIDE, VALUES_SIGNED};
    for (int round = 0; is_light && round < MOST_FURTHER_ROUNDS && weakness_of(search); round++)
        try_style(search, (SampleStyle){style.sizes, further[round % 3], 2 + round / 3}, true);
}

static void settle_decided_outputs(Search *search, SampleStyle style) {
    for (int i = 0; i < graph_output_count(search->trials->source); i++) {
        Sighting *seen = &search->sightings[i];
        bool is_stuck = !seen->varies && seen->has_number && seen->is_decided;
        search->needs_layers |= is_stuck;
        seen->varies |= is_stuck;
    }
    if (search->needs_layers)
        try_style(search, style, false);
}

static Search search_for(const Trials *trials) {
    const Graph *source = trials->source;
    Search search = {trials, source->context, first_sightings(source), .allowance = LOOP_ALLOWANCE,
                     .carried = NEW_ARRAY(source->context->arena, Tensor, source->inputs.count)};
    inputs_start_state(source, search.carried);
    return search;
}

const char *trials_generate(const Trials *trials) {
    Search search = search_for(trials);
    Arena *arena = search.context->arena;
    SampleStyle style = {0};
    bool is_light = try_ordinary_styles(&search, &style) <= MOST_WORK_OF_A_LIGHT_MODEL;
    if (!search.taken)
        return string_format(
            arena, "the source fails on generated input (%s); give real input with --data",
            search.first_failure);
    if (trials->source->state.count)
        try_further_calls(&search, style, is_light);
    if (graph_has_free_inputs(trials->source))
        try_other_sizes(&search, style, is_light);
    if (trials->source->inputs.count && !trials->is_calibrated)
        try_hard_values(&search, style, is_light);
    settle_decided_outputs(&search, style);
    tensors_release(search.carried, trials->source->inputs.count);
    const char *weakness = weakness_of(&search);
    return weakness ? string_format(arena, "%s; give real input with --data", weakness) : NULL;
}

static void run_on_data(void *argument) {
    Search *search = argument;
    search->trial =
        (Trial){search->carried, graph_run(search->trials->source, search->carried, NULL)};
}

// With state, the same input is given again, for as long as the source accepts that.
const char *trials_on_data(const Trials *trials, const Tensor *inputs) {
    const Graph *source = trials->source;
    Search search = search_for(trials);
    for (size_t i = 0; i < graph_own_input_count(source); i++)
        search.carried[i] = inputs[i];
    run_on_data(&search);
    for (int calls_left = source->state.count ? FURTHER_LIGHT_CALLS : 0;; calls_left--) {
        note_outputs(&search);
        if (!trials->take(trials->user, &search.trial) || !calls_left)
            break;
        inputs_carry_state(source, search.carried, search.trial.outputs);
        graph_release_outputs(source, search.trial.outputs);
        if (!attempt(search.context, run_on_data, &search))
            break;
    }
    const char *weakness = weakness_of(&search);
    return weakness ? string_format(search.context->arena, "%s on this data", weakness) : NULL;
}
