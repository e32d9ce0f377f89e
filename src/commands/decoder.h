// --quantize for a model that predicts tokens, and its part of the report.
#pragma once

#include "commands/command.h"
#include "quantize/decoder.h"

// Rounds the weights for all signatures. NULL unless the model is such a one, and the request is
// for narrow weights.
const DecoderWeights *decoder_weights_as_requested(const Request *request, const Reading *reading);
void report_decoder_weights(Command *command, const DecoderWeights *weights);
