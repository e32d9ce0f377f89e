#include "commands/check.h"

#include "commands/inputs.h"
#include "verify/sequence.h"

#include <math.h>

static void report_layers(Context *context, Report *report, const LayerErrors *layers) {
    report_open(report, "layers", '[');
    FOR_EACH_ITEM (const LayerError, layer, *layers) {
        report_open(report, NULL, '{');
        report_string(report, "value", layer->source->name);
        report_string(report, "layer",
                      layer->source->producer ? node_name(layer->source->producer) : NULL);
        report_number(report, "error", layer->error);
        report_close(report, '}');
        report_line(report, "layer", "%-8.1e %s", layer->error, layer_text(context, layer));
    }
    report_close(report, ']');
}

static void report_findings(Report *report, const Graph *source, const Findings *findings,
                            bool lists_layers) {
    static const char *const words[] = {"passed", "rounding", "unchecked", "mismatch"};
    double worst = findings->trial_count ? 0 : NAN;
    report_open(report, "verification", '{');
    report_string(report, "status", words[findings->outcome]);
    report_string(report, "reason", findings->reason);
    report_string(report, "layer", findings->layer);
    report_number(report, "tolerance", findings->tolerance);
    report_number(report, "trials", findings->trial_count);
    report_open(report, "outputs", '[');
    for (int i = 0; i < graph_output_count(source) && findings->trial_count; i++) {
        if (isnan(findings->errors[i]))
            continue; // the other side lacks it, or has a piece of state in no comparable form
        report_open(report, NULL, '{');
        report_string(report, "name", source->output_names.items[i]);
        report_number(report, "error", findings->errors[i]);
        report_close(report, '}');
        worst = MAXIMUM(worst, findings->errors[i]);
    }
    report_close(report, ']');
    report_number(report, "error", worst);
    if (lists_layers)
        report_layers(source->context, report, &findings->layers);
    report_close(report, '}');

    Text line = {.arena = source->context->arena};
    text_format(&line, "largest error %.1e (tolerance %g)", worst, findings->tolerance);
    if (findings->trial_count > 1)
        text_format(&line, ", in %d trials", findings->trial_count);
    if (findings->outcome == OUTCOME_ROUNDING)
        text_format(&line, "; %s", findings->reason);
    if (findings->outcome == OUTCOME_UNCHECKED)
        report_line(report, "unchecked", "%s", findings->reason);
    else
        report_line(report, findings->outcome == OUTCOME_MISMATCH ? "mismatch" : "verified", "%s",
                    text_string(&line));
}

Findings check_and_report(Command *command, Check check) {
    const Request *request = &command->request;
    if (!check.inputs && request->data)
        check.inputs = given_inputs(check.source, request, NULL);
    check.tolerance = request->tolerance;
    check.wants_layers |= request->lists_layers;
    bool has_state = check.source->state.count || check.fitted->state.count;
    bool pieces_correspond = check.has_origins && !check.encodes_state;
    Findings findings =
        has_state && !pieces_correspond ? check_run_in_sequence(&check) : check_run(&check);
    report_findings(&command->report, check.source, &findings, request->lists_layers);
    if (findings.outcome == OUTCOME_MISMATCH)
        command->mismatch = findings.reason;
    return findings;
}

void report_check_skipped(Report *report) {
    report_open(report, "verification", '{');
    report_string(report, "status", "skipped");
    report_close(report, '}');
    report_line(report, "unchecked", "--no-verify was given");
}
