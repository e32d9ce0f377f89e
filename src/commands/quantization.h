// The flags of --quantize, and its part of the report.
#pragma once

#include "passes/pipeline.h"
#include "quantize/quantize.h"
#include "verify/check.h"

typedef struct {
    QuantizeRequest request;
    QuantizationCost cost;
    double float_bytes; // of the source's weights
} Quantizing;

// Fails on flags that don't go together. Returns whether --quantize was given.
bool quantization_is_requested(Context *context, const Options *options);
// Gives the quantized model, in which the pipeline has only the fitting left to do.
Graph *quantize_for_pipeline(Pipeline *pipeline, const Graph *source, Quantizing *quantizing);
// An input for the quantized model from real data, or NULL if none was given.
const Tensor *quantizing_inputs(const Quantizing *quantizing, const Graph *quantized);
// Sets command->mismatch if --min-snr was not reached.
void report_quantization(Command *command, const Quantizing *quantizing, const Graph *graph);
