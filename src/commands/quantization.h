// --quantize as a step of `convert`, and its part of the report.
#pragma once

#include "commands/command.h"

typedef struct {
    QuantizeRequest request;
    QuantizationCost cost;
    double float_bytes; // of the source's weights
} Quantizing;

// Takes a source that is through STAGE_PREPARE, and gives a model that is ready for STAGE_FIT.
Graph *quantize_as_requested(const Request *request, const Graph *source, Quantizing *quantizing);
// An input for the quantized model from real data, or NULL if none was given.
const Tensor *quantizing_inputs(const Quantizing *quantizing, const Graph *quantized);
// Sets command->mismatch if --min-snr was not reached. `weight_bytes` is the Writing's.
void report_quantization(Command *command, const Quantizing *quantizing, const Graph *fitted,
                         int64_t weight_bytes);
// As the member `snr`. JSON has no infinity, and null means that nothing was measured.
void report_snr(Report *report, double snr);
