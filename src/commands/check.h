// What a check has found, and how the summary and the JSON say it.
#pragma once

#include "commands/report.h"
#include "verify/compare.h"

// In rising order of how bad it is.
typedef enum { OUTCOME_PASSED, OUTCOME_ROUNDING, OUTCOME_UNCHECKED, OUTCOME_MISMATCH } Outcome;

typedef struct {
    Outcome outcome;
    const char *reason; // NULL if it has passed
    const char *layer;  // the first that differs, or NULL
    double tolerance;
    double *errors; // the worst of each output
    LayerErrors layers;
    int trial_count;
} Findings;

// The source's layers that a value stands for, as in `'conv1' (Conv), 'bn1' (BatchNormalization)`.
const char *layer_text(Context *context, const LayerError *layer);
void report_findings(Report *report, const Graph *source, const Findings *findings,
                     bool lists_layers);
// Reports that no check was asked for.
void report_check_skipped(Report *report);
