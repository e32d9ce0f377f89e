// Runs the result on each trial, and tells a fault from rounding that the model amplifies.
//
// A difference beyond the tolerance is taken for rounding only if two things are shown. The source
// itself moves as far when its own values move by a rounding step (interpret/jitter.h). And every
// layer of the result, given the source's own values, agrees with the source's layer
// (verify/compare.h).
#include "verify/check.h"

#include "ir/state.h"
#include "verify/trials.h"

#include <math.h>

#define USUAL_TOLERANCE 1e-4
#define COARSE_TOLERANCE 1e-2 // for float16

typedef struct {
    Context *context;
    const Check *check;
    Findings findings;
    bool is_lenient; // --tolerance accepts more than is usual, so small numbers may be lost

    // Of the trial that is being compared.
    const Trial *trial;
    Tensor *inputs;      // as the result takes them
    Permutation *orders; // of the outputs
    Difference *differences, *spreads;
    Jitter jitter;
} Checker;

static void conclude(Checker *checker, Outcome outcome, const char *reason) {
    if (outcome <= checker->findings.outcome)
        return;
    checker->findings.outcome = outcome;
    checker->findings.reason = reason;
}

// `index` counts the inputs and then the outputs.
static Permutation order_of(const Check *check, size_t index, const Value *value) {
    const Graph *source = check->source;
    size_t inputs = source->inputs.count;
    size_t end = index < inputs ? inputs : inputs + (size_t)graph_output_count(source);
    if (index + source->state.count >= end) {
        size_t piece = index + source->state.count - end;
        return permutation_then(permutation_inverse(source->state.items[piece].order),
                                check->fitted->state.items[piece].order);
    }
    return check->orders ? check->orders[index] : permutation_identity(value_rank(value));
}

static Numbers transposed_numbers(const Value *value, const Tensor *tensor, Permutation order) {
    return (Numbers){tensor_transposed(tensor, order),
                     quantization_permuted(value->graph->context, value->type.quantization,
                                           value_shape(value), order)};
}

static double tolerance_for(const Checker *checker, const Value *value) {
    bool is_real = element_is_float(type_real_element(&value->type));
    return is_real || checker->check->tolerance ? checker->findings.tolerance : 0;
}

static Difference output_difference(const Checker *checker, int index, Numbers got) {
    const Value *value = graph_output(checker->check->source, index);
    return numbers_difference(
        checker->context,
        transposed_numbers(value, &checker->trial->outputs[index], checker->orders[index]), got,
        (Leniency){.ignores_nan = checker->trial->is_generated});
}

static void compare_outputs(Checker *checker, const Graph *other, const Tensor *outputs) {
    const Graph *source = checker->check->source;
    for (int i = 0; i < graph_output_count(source); i++) {
        Tensor wanted = tensor_transposed(&checker->trial->outputs[i], checker->orders[i]);
        if (!outputs[i].element) {
            checker->findings.errors[i] = NAN;
            continue;
        }
        Type wanted_type = type_of_tensor(&wanted), got_type = type_of_tensor(&outputs[i]);
        // Rounding can change how many boxes pass a threshold.
        bool is_other_selection = !shape_is_known(value_shape(graph_output(source, i))) &&
                                  tensor_count(&wanted) != tensor_count(&outputs[i]);
        REQUIRE(checker->context,
                is_other_selection || shape_equal(&wanted_type.shape, &got_type.shape),
                "the output '%s' has the shape %s instead of %s", source->output_names.items[i],
                shape_text(checker->context, &got_type.shape),
                shape_text(checker->context, &wanted_type.shape));
        Numbers got = {outputs[i], other ? graph_output(other, i)->type.quantization : NULL};
        // A format whose interface has no scales gives the source's integers.
        if (!got.quantization && got.tensor.element == wanted.element)
            got.quantization = transposed_numbers(graph_output(source, i),
                                                  &checker->trial->outputs[i], checker->orders[i])
                                   .quantization;
        checker->differences[i] = output_difference(checker, i, got);
        checker->spreads[i] = (Difference){0};
        checker->findings.errors[i] =
            fmax(checker->findings.errors[i], checker->differences[i].error);
    }
}

// The worst plain error among the outputs that exceed their tolerance, or 0 if none does.
static double excess_of(const Checker *checker) {
    double excess = 0;
    for (int i = 0; i < graph_output_count(checker->check->source); i++)
        if (checker->differences[i].error >
            tolerance_for(checker, graph_output(checker->check->source, i)))
            excess = fmax(excess, checker->differences[i].error);
    return excess;
}

// Whether rounding decides if the source's output is finite, as it does at 0 / 0. Then an infinite
// difference shows no fault, and nothing else can be seen beside it.
static bool is_on_edge(const Checker *checker, int output) {
    const Difference *difference = &checker->differences[output],
                     *spread = &checker->spreads[output];
    return isinf(difference->error) && !difference->has_other_count && isinf(spread->error) &&
           !spread->has_other_count;
}

// The first output whose difference is neither tolerated nor of the size of its spread, or -1.
static int unexplained_output(const Checker *checker) {
    for (int i = 0; i < graph_output_count(checker->check->source); i++) {
        const Difference *difference = &checker->differences[i];
        double tolerance = tolerance_for(checker, graph_output(checker->check->source, i));
        bool is_accepted = checker->is_lenient && difference->error <= tolerance;
        if (!is_accepted && !is_on_edge(checker, i) &&
            !difference_is_within(difference, tolerance, &checker->spreads[i]))
            return i;
    }
    return -1;
}

static void widen_spreads(void *argument) {
    Checker *checker = argument;
    const Graph *source = checker->check->source;
    const Tensor *outputs =
        graph_run_with(source, checker->trial->inputs, (RunSettings){.jitter = &checker->jitter});
    for (int i = 0; i < graph_output_count(source); i++) {
        Difference moved = output_difference(
            checker, i,
            transposed_numbers(graph_output(source, i), &outputs[i], checker->orders[i]));
        difference_include(&checker->spreads[i], &moved);
    }
    graph_release_outputs(source, outputs);
}

static bool accepts_layer(const void *checker, const LayerError *layer) {
    return layer->error <= tolerance_for(checker, layer->source) ||
           (isfinite(layer->error) && layer->error <= ROUNDING_MARGIN * layer->rounding) ||
           (isinf(layer->error) && isinf(layer->rounding));
}

static const LayerError *first_rejected(const Checker *checker, const LayerErrors *layers) {
    for (size_t i = 0; i < layers->count; i++)
        if (!accepts_layer(checker, &layers->items[i]))
            return &layers->items[i];
    return NULL;
}

static const LayerError *worst_locally(const LayerErrors *layers) {
    const LayerError *worst = NULL;
    for (size_t i = 0; i < layers->count; i++)
        if (layers->items[i].local_error > (worst ? worst->local_error : 0))
            worst = &layers->items[i];
    return worst;
}

static void conclude_mismatch(Checker *checker, const char *reason) {
    // Made-up numbers say nothing about whether 32 bits will do for the real ones.
    if (checker->check->is_narrowed && checker->trial->is_generated)
        conclude(checker, OUTCOME_UNCHECKED,
                 "32 bits are too few for the generated input; give real input with --data");
    else
        conclude(checker, OUTCOME_MISMATCH, reason);
}

const char *layer_text(Context *context, const LayerError *layer) {
    const Node *node =
        layer->fitted && layer->fitted->provenance ? layer->fitted : layer->source->producer;
    return node ? node_sources_text(context, node) : "an output";
}

static void blame_layer(Checker *checker, const LayerError *rejected, int output) {
    Context *context = checker->context;
    Findings *findings = &checker->findings;
    Text reason = {.arena = context->arena};
    if (excess_of(checker) > 0)
        text_format(&reason, "the numbers differ by %.2g, beyond the tolerance of %g",
                    excess_of(checker), findings->tolerance);
    else if (output < 0)
        text_append(&reason, "the outputs are constant and agree, but the layers don't");
    else
        text_format(&reason, "the smaller numbers of the output '%s' differ by %.2g of their size",
                    checker->check->source->output_names.items[output],
                    checker->differences[output].local_error * LOCAL_LENIENCY);
    const LayerError *layer = rejected ? rejected : worst_locally(&findings->layers);
    if (layer) {
        const Node *producer = layer->source->producer;
        findings->layer = producer ? node_name(producer) : layer->source->name;
        text_format(&reason, ". The %s is '%s' (by %.2g), from %s",
                    rejected ? "first value that differs" : "value that differs most",
                    layer->source->name ? layer->source->name : "", layer->error,
                    layer_text(context, layer));
    }
    conclude_mismatch(checker, text_string(&reason));
}

// The first output whose difference rounding doesn't explain, or -1.
static int measure_rounding(Checker *checker) {
    bool has_excess = excess_of(checker) > 0;
    // Small numbers may be what is left of a difference, which the input's own rounding moves.
    for (int run = 0; run < JITTER_RUNS && unexplained_output(checker) >= 0; run++) {
        checker->jitter = jitter_for_run(run, !has_excess);
        attempt(checker->context, widen_spreads, checker);
    }
    return unexplained_output(checker);
}

// Stored outputs have no layers to compare.
static void judge_expected(Checker *checker) {
    compare_outputs(checker, NULL, checker->check->expected);
    int output = measure_rounding(checker);
    if (output >= 0)
        conclude(
            checker, OUTCOME_MISMATCH,
            string_format(
                checker->context->arena,
                "the output '%s' differs from the expected one by %.2g, beyond the "
                "tolerance of %g",
                checker->check->source->output_names.items[output],
                fmax(checker->differences[output].error, checker->differences[output].local_error),
                tolerance_for(checker, graph_output(checker->check->source, output))));
    else if (excess_of(checker) > 0)
        conclude(checker, OUTCOME_ROUNDING,
                 "the model moves as far when its own values move by a rounding step");
}

static void judge(Checker *checker, const Graph *other) {
    const Check *check = checker->check;
    bool has_excess = excess_of(checker) > 0;
    int unexplained = measure_rounding(checker);
    bool lists_layers = check->wants_layers && checker->findings.trial_count == 1;
    bool judges_layers = has_excess || checker->trial->needs_layers;
    if (!judges_layers && unexplained < 0 && !lists_layers)
        return;
    LayerErrors layers = compare_layers(
        &(LayerComparison){check->source, other, checker->trial->inputs, checker->inputs,
                           check->has_origins ? check->fitted : NULL, checker->orders, check->run,
                           check->user, checker->trial->is_generated,
                           judges_layers && unexplained < 0 ? accepts_layer : NULL, checker});
    const LayerError *rejected = first_rejected(checker, &layers);
    bool differs = unexplained >= 0 || (judges_layers && rejected);
    if (lists_layers || differs)
        checker->findings.layers = layers;
    bool has_edge = false;
    for (int i = 0; i < graph_output_count(check->source); i++)
        has_edge |= is_on_edge(checker, i);
    if (differs)
        blame_layer(checker, rejected, unexplained);
    else if (has_edge)
        conclude(checker, OUTCOME_UNCHECKED,
                 "every layer agrees, but a rounding step decides whether the source's output is "
                 "finite; give other input with --data");
    else if (has_excess)
        conclude(checker, OUTCOME_ROUNDING,
                 "the source moves as far when its own values move by a rounding step, and every "
                 "layer agrees");
}

static void compare_initial_state(Checker *checker, const Graph *other) {
    const Graph *source = checker->check->source;
    for (size_t i = 0; i < source->state.count; i++) {
        const Value *before = state_before(source, i);
        Permutation order = order_of(checker->check, graph_own_input_count(source) + i, before);
        Difference difference = numbers_difference(
            checker->context, transposed_numbers(before, &source->state.items[i].initial, order),
            (Numbers){other->state.items[i].initial, state_before(other, i)->type.quantization},
            (Leniency){0});
        if (difference.local_error > tolerance_for(checker, before))
            conclude(checker, OUTCOME_MISMATCH,
                     string_format(checker->context->arena,
                                   "the state '%s' starts from numbers that differ by %.2g",
                                   source->state.items[i].name, difference.error));
    }
}

static void compare_trial(void *argument) {
    Checker *checker = argument;
    const Check *check = checker->check;
    const Graph *source = check->source;
    if (check->expected) {
        judge_expected(checker);
        return;
    }
    for (size_t i = 0; i < source->inputs.count; i++) {
        const Value *input = source->inputs.items[i];
        Tensor stored = numbers_stored_as(
            checker->context,
            transposed_numbers(input, &checker->trial->inputs[i], order_of(check, i, input)),
            &check->fitted->inputs.items[i]->type);
        buffer_retain(stored.buffer);
        buffer_release(checker->inputs[i].buffer);
        checker->inputs[i] = stored;
    }
    const Graph *other =
        check->read_back ? check->read_back(check, checker->inputs) : check->fitted;
    if (checker->findings.trial_count == 1) // a file leaves explicit state to its caller
        compare_initial_state(checker, other->state.count ? other : check->fitted);
    const Tensor *outputs = check->run ? check->run(check->user, checker->inputs, NULL)
                                       : graph_run(other, checker->inputs, NULL);
    compare_outputs(checker, other, outputs);
    judge(checker, other);
}

static bool take_trial(void *user, const Trial *trial) {
    Checker *checker = user;
    Context *context = checker->context;
    checker->trial = trial;
    checker->findings.trial_count++;
    bool is_compared = attempt(context, compare_trial, checker);
    if (is_compared && checker->check->expected) // they are those of the first call
        return false;
    if (is_compared)
        return trial->is_heavy ? checker->findings.outcome == OUTCOME_PASSED
                               : checker->findings.outcome != OUTCOME_MISMATCH;
    const char *cause = string_copy(context->arena, context->message);
    // Formats differ on whether a tensor may be empty, and an error is no wrong answer.
    if (trial->has_empty_tensors && checker->findings.trial_count > 1) {
        checker->findings.trial_count--;
        notice(context, "at sizes that leave a tensor empty, the result may stop with an error");
        return true;
    }
    REQUIRE(context, !context->has_met_limit, "the result can't be checked: %s%s", cause,
            checker->check->has_origins ? "\n--no-verify writes it all the same." : "");
    conclude_mismatch(checker,
                      string_format(context->arena,
                                    "the two don't agree on an input that the first accepts: %s",
                                    cause));
    return checker->findings.outcome != OUTCOME_MISMATCH;
}

static bool gives_half_precision(const Node *node) {
    Element element = node_output(node)->type.element;
    return element_is_float(element) && element_size(element) == 2;
}

static double usual_tolerance(const Check *check) {
    bool has_half = graph_has_node(check->source, gives_half_precision) ||
                    (!check->encodes_state && graph_has_node(check->fitted, gives_half_precision));
    return has_half ? COARSE_TOLERANCE : USUAL_TOLERANCE;
}

static Checker checker_for(const Check *check) {
    const Graph *source = check->source;
    Context *context = source->context;
    int count = graph_output_count(source);
    Checker checker = {context,
                       check,
                       {.tolerance = check->tolerance ? *check->tolerance : usual_tolerance(check),
                        .errors = NEW_ARRAY(context->arena, double, count)},
                       .inputs = NEW_ARRAY(context->arena, Tensor, source->inputs.count),
                       .orders = NEW_ARRAY(context->arena, Permutation, count),
                       .differences = NEW_ARRAY(context->arena, Difference, count),
                       .spreads = NEW_ARRAY(context->arena, Difference, count)};
    checker.is_lenient = checker.findings.tolerance > usual_tolerance(check);
    for (int i = 0; i < count; i++)
        checker.orders[i] =
            order_of(check, source->inputs.count + (size_t)i, graph_output(source, i));
    return checker;
}

// Returns why the outcome proves little, or NULL.
static const char *run_trials(Checker *checker) {
    const Check *check = checker->check;
    if (check->unverifiable)
        return check->unverifiable;
    if (graph_count_nodes(check->source, OP_CUSTOM) || graph_count_nodes(check->fitted, OP_CUSTOM))
        return "the model has custom operators, which nnferry can't run";
    Trials trials = {check->source, check->is_narrowed || check->takes_small_integers, take_trial,
                     checker,
                     !check->has_origins && graph_is_quantized_from(check->fitted, check->source)};
    return check->inputs ? trials_on_data(&trials, check->inputs) : trials_generate(&trials);
}

Findings check_run(const Check *check) {
    Checker checker = checker_for(check);
    Location location = checker.context->location;
    checker.context->location = (Location){0};
    const char *weakness = run_trials(&checker);
    if (weakness)
        conclude(&checker, OUTCOME_UNCHECKED, weakness);
    checker.context->location = location;
    return checker.findings;
}
