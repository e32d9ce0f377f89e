#include "driver/check.h"

#include "driver/inputs.h"
#include "run/sample.h"

#include <math.h>

// For the loops of a run on generated input: about a second's worth of numbers.
enum { LOOP_ALLOWANCE = 1 << 27 };

// In rising order of how bad it is.
typedef enum { OUTCOME_PASSED, OUTCOME_ROUNDING, OUTCOME_UNCHECKED, OUTCOME_MISMATCH } Outcome;

// One input, and what the source makes of it.
typedef struct {
    const Graph *source;
    SampleStyle style;
    const Tensor *inputs, *outputs;
    const char *weakness; // why agreeing on it would prove little, or NULL
    int64_t allowance;    // what is left of it, on generated input
} Trial;

typedef struct {
    Context *context;
    const Check *check;
    double tolerance, integer_tolerance;
    bool wants_layers;
    const Trial *trial; // the one being compared

    Outcome outcome;
    const char *reason, *layer;
    double *errors; // the worst of each output
    LayerErrors layers;
    int trial_count;
} Checker;

static const char *weakness_of(const Graph *source, const Tensor *outputs) {
    Context *context = source->context;
    for (int i = 0; i < graph_output_count(source); i++) {
        const Value *value = graph_output(source, i);
        if (value->constant || value_made_by(value, OP_SIZES))
            continue;
        Tensor tensor = tensor_converted(context, &outputs[i], ELEMENT_FLOAT64);
        const double *reals = tensor.data;
        int64_t count = tensor_count(&tensor);
        bool is_finite = true, varies = count == 1;
        for (int64_t at = 0; at < count; at++) {
            is_finite &= isfinite(reals[at]) != 0;
            varies |= reals[at] != reals[0];
        }
        buffer_discard(tensor.buffer);
        if (!is_finite || !varies)
            return string_format(context->arena, "the output '%s' is %s",
                                 source->output_names.items[i],
                                 !is_finite ? "not finite"
                                 : count    ? "constant"
                                            : "empty");
    }
    return NULL;
}

static void run_source(void *argument) {
    Trial *trial = argument;
    if (trial->inputs) {
        trial->outputs = graph_run(trial->source, trial->inputs, NULL);
    } else {
        trial->inputs = graph_sample_inputs(trial->source, trial->style);
        trial->outputs = graph_run_within(trial->source, trial->inputs, &trial->allowance);
    }
    trial->weakness = weakness_of(trial->source, trial->outputs);
}

// The best generated input: one without a weakness, or else one that runs, or else none.
static Trial find_trial(const Graph *source) {
    Context *context = source->context;
    Trial best = {0};
    const char *first_failure = NULL;
    int64_t allowance = LOOP_ALLOWANCE;
    int size_styles = graph_has_free_inputs(source) ? SIZE_STYLES : 1;
    for (int values = 0; values < VALUE_STYLES; values++) {
        // Once some sizes have worked, only the values are in question.
        for (int sizes = best.style.sizes; sizes < size_styles; sizes++) {
            Trial trial = {source, {sizes, values}, .allowance = allowance};
            if (attempt(context, run_source, &trial)) {
                best = !trial.weakness || !best.outputs ? trial : best;
                size_styles = sizes + 1;
            } else if (!first_failure) {
                first_failure = string_copy(context->arena, context->message);
            }
            if (trial.allowance < 0) // other input is unlikely to end that loop
                allowance /= 8;
        }
        if (best.outputs && !best.weakness)
            break;
    }
    if (!best.outputs)
        best.weakness = string_format(context->arena, "the source fails on generated input (%s)",
                                      first_failure);
    return best;
}

static void conclude(Checker *checker, Outcome outcome, const char *reason) {
    if (outcome <= checker->outcome)
        return;
    checker->outcome = outcome;
    checker->reason = reason;
}

static Permutation order_of(const Check *check, size_t index, const Value *value) {
    return check->orders ? check->orders[index] : permutation_identity(value_rank(value));
}

static Numbers transposed_numbers(const Value *value, const Tensor *tensor, Permutation order) {
    return (Numbers){tensor_transposed(tensor, order),
                     quantization_permuted(value->graph->context, value->type.quantization,
                                           value_shape(value), order)};
}

static double tolerance_for(const Checker *checker, const Value *value) {
    return element_is_float(type_real_element(&value->type)) ? checker->tolerance
                                                             : checker->integer_tolerance;
}

// The worst error among the outputs that pass their tolerance, or 0 if none does.
static double compare_outputs(Checker *checker, const Graph *other, const Tensor *outputs,
                              const Permutation *orders) {
    const Graph *source = checker->check->source;
    double excess = 0;
    for (int i = 0; i < graph_output_count(source); i++) {
        const Value *value = graph_output(source, i);
        Numbers wanted = transposed_numbers(value, &checker->trial->outputs[i], orders[i]);
        Type wanted_type = type_of_tensor(&wanted.tensor), got_type = type_of_tensor(&outputs[i]);
        // Rounding can change how many boxes pass a threshold. That is an infinite error, which the
        // layers must explain.
        bool is_other_selection = !shape_is_known(value_shape(value)) &&
                                  tensor_count(&wanted.tensor) != tensor_count(&outputs[i]);
        REQUIRE(checker->context,
                is_other_selection || shape_equal(&wanted_type.shape, &got_type.shape),
                "the output '%s' has the shape %s instead of %s", source->output_names.items[i],
                shape_text(checker->context, &got_type.shape),
                shape_text(checker->context, &wanted_type.shape));
        double error =
            numbers_error(checker->context, wanted,
                          (Numbers){outputs[i], graph_output(other, i)->type.quantization}, 0);
        checker->errors[i] = MAXIMUM(checker->errors[i], error);
        excess = error > tolerance_for(checker, value) ? MAXIMUM(excess, error) : excess;
    }
    return excess;
}

static const char *layer_text(Context *context, const LayerError *layer) {
    const Node *node =
        layer->fitted && layer->fitted->provenance ? layer->fitted : layer->source->producer;
    return node ? node_sources_text(context, node) : "an output";
}

// Tells a fault from rounding that the model amplifies.
static void explain_excess(Checker *checker, double excess) {
    Context *context = checker->context;
    for (size_t i = 0; i < checker->layers.count; i++) {
        const LayerError *layer = &checker->layers.items[i];
        if (layer->error <= tolerance_for(checker, layer->source))
            continue;
        const Node *producer = layer->source->producer;
        checker->layer = producer ? node_name(producer) : layer->source->name;
        conclude(checker, OUTCOME_MISMATCH,
                 string_format(
                     context->arena,
                     "the numbers differ by %.2g, beyond the tolerance of %g. The first value "
                     "that differs is '%s' (by %.2g), from %s",
                     excess, checker->tolerance, layer->source->name ? layer->source->name : "",
                     layer->error, layer_text(context, layer)));
        return;
    }
    conclude(checker, OUTCOME_ROUNDING,
             "every layer agrees on the source's own values, so the rest is rounding that the "
             "model amplifies");
}

static void compare_trial(void *argument) {
    Checker *checker = argument;
    Context *context = checker->context;
    const Check *check = checker->check;
    const Graph *source = check->source;
    size_t input_count = source->inputs.count;
    Tensor *inputs = NEW_ARRAY(context->arena, Tensor, input_count);
    for (size_t i = 0; i < input_count; i++) {
        const Value *input = source->inputs.items[i];
        inputs[i] = numbers_stored_as(
            context,
            transposed_numbers(input, &checker->trial->inputs[i], order_of(check, i, input)),
            &check->fitted->inputs.items[i]->type);
        buffer_retain(inputs[i].buffer);
    }
    Permutation *orders = NEW_ARRAY(context->arena, Permutation, graph_output_count(source));
    for (int i = 0; i < graph_output_count(source); i++)
        orders[i] = order_of(check, input_count + (size_t)i, graph_output(source, i));

    const Graph *other = check->read_back ? check->read_back(check, inputs) : check->fitted;
    double excess = compare_outputs(checker, other,
                                    check->run ? check->run(check->user, inputs, NULL)
                                               : graph_run(other, inputs, NULL),
                                    orders);
    if (excess == 0 && !checker->wants_layers && !check->measurements)
        return;
    checker->layers = compare_layers(&(LayerComparison){
        source, other, checker->trial->inputs, inputs, check->has_origins ? check->fitted : NULL,
        orders, check->run, check->user});
    if (excess > 0)
        explain_excess(checker, excess);
}

// Returns whether the numbers agree.
static bool compare(Checker *checker, const Trial *trial) {
    Context *context = checker->context;
    checker->trial = trial;
    checker->trial_count++;
    if (!attempt(context, compare_trial, checker))
        conclude(checker, OUTCOME_MISMATCH,
                 string_format(context->arena,
                               "the two don't agree on an input that the first accepts: %s",
                               context->message));
    return checker->outcome != OUTCOME_MISMATCH;
}

static void check_on_generated_input(Checker *checker) {
    Context *context = checker->context;
    const Graph *source = checker->check->source;
    Trial first = find_trial(source);
    if (first.weakness)
        conclude(checker, OUTCOME_UNCHECKED,
                 string_format(context->arena, "%s; give real input with --data", first.weakness));
    if (!first.outputs || !compare(checker, &first) || !graph_has_free_inputs(source))
        return;
    // A size that was frozen by mistake shows only at a second one.
    for (int sizes = first.style.sizes; sizes < SIZE_STYLES; sizes++) {
        Trial second = {source, {sizes, first.style.values, 1}, .allowance = LOOP_ALLOWANCE};
        if (attempt(context, run_source, &second)) {
            compare(checker, &second);
            return;
        }
    }
    notice(
        context,
        "the source runs at only one of the sizes that were tried, so only that one was checked");
}

static bool has_half_precision(const Graph *graph) {
    FOR_EACH_NODE (node, graph)
        if (element_is_float(node_output(node)->type.element) &&
            element_size(node_output(node)->type.element) == 2)
            return true;
    return false;
}

static void report_layers(Report *report, const Checker *checker) {
    report_open(report, "layers", '[');
    for (size_t i = 0; i < checker->layers.count; i++) {
        const LayerError *layer = &checker->layers.items[i];
        report_open(report, NULL, '{');
        report_string(report, "value", layer->source->name);
        report_string(report, "layer",
                      layer->source->producer ? node_name(layer->source->producer) : NULL);
        report_number(report, "error", layer->error);
        report_close(report, '}');
        report_line(report, "layer", "%-8.1e %s", layer->error,
                    layer_text(checker->context, layer));
    }
    report_close(report, ']');
}

static void report_outcome(Report *report, const Checker *checker) {
    static const char *const words[] = {"passed", "rounding", "unchecked", "mismatch"};
    const Graph *source = checker->check->source;
    double worst = checker->trial_count ? 0 : NAN;
    report_open(report, "verification", '{');
    report_string(report, "status", words[checker->outcome]);
    report_string(report, "reason", checker->reason);
    report_string(report, "layer", checker->layer);
    report_number(report, "tolerance", checker->tolerance);
    report_number(report, "trials", checker->trial_count);
    report_open(report, "outputs", '[');
    for (int i = 0; i < graph_output_count(source) && checker->trial_count; i++) {
        report_open(report, NULL, '{');
        report_string(report, "name", source->output_names.items[i]);
        report_number(report, "error", checker->errors[i]);
        report_close(report, '}');
        worst = MAXIMUM(worst, checker->errors[i]);
    }
    report_close(report, ']');
    report_number(report, "error", worst);
    if (checker->wants_layers)
        report_layers(report, checker);
    report_close(report, '}');

    if (checker->outcome == OUTCOME_UNCHECKED)
        report_line(report, "unchecked", "%s", checker->reason);
    else
        report_line(report, checker->outcome == OUTCOME_MISMATCH ? "mismatch" : "verified",
                    "largest error %.1e (tolerance %g)%s%s%s", worst, checker->tolerance,
                    checker->trial_count > 1 ? ", at two sizes" : "",
                    checker->outcome == OUTCOME_ROUNDING ? "; " : "",
                    checker->outcome == OUTCOME_ROUNDING ? checker->reason : "");
}

void check_and_report(Command *command, const Check *check) {
    Context *context = command->context;
    const Graph *source = check->source;
    double usual = has_half_precision(source) || has_half_precision(check->fitted) ? 1e-2 : 1e-4;
    Checker checker = {context,
                       check,
                       option_real(context, command->options, "tolerance", usual),
                       option_real(context, command->options, "tolerance", 0),
                       option_text(command->options, "layers") != NULL,
                       .errors = NEW_ARRAY(context->arena, double, graph_output_count(source))};
    if (checker.tolerance < 0)
        fail_usage(context, "--tolerance can't be negative");
    Location location = context->location;
    context->location = (Location){0};
    if (check->unverifiable) {
        conclude(&checker, OUTCOME_UNCHECKED, check->unverifiable);
    } else if (graph_count_nodes(source, OP_CUSTOM) ||
               graph_count_nodes(check->fitted, OP_CUSTOM)) {
        conclude(&checker, OUTCOME_UNCHECKED,
                 "the model has custom operators, which nnferry can't run, so it was not verified");
    } else if (check->inputs || option_text(command->options, "data")) {
        Trial trial = {source, .inputs = check->inputs
                                             ? check->inputs
                                             : given_inputs(source, command->options, NULL)};
        run_source(&trial);
        if (trial.weakness)
            conclude(&checker, OUTCOME_UNCHECKED,
                     string_format(context->arena, "%s on this data", trial.weakness));
        compare(&checker, &trial);
    } else {
        check_on_generated_input(&checker);
    }
    context->location = location;
    if (check->caveat && checker.trial_count)
        notice(context, "%s", check->caveat);
    report_outcome(&command->report, &checker);
    if (check->measurements)
        *check->measurements = (Measurements){checker.layers, checker.tolerance};
    if (checker.outcome == OUTCOME_MISMATCH)
        command->mismatch = checker.reason;
}

void check_report_skipped(Command *command) {
    report_open(&command->report, "verification", '{');
    report_string(&command->report, "status", "skipped");
    report_close(&command->report, '}');
    report_line(&command->report, "unchecked", "--no-verify was given");
}
