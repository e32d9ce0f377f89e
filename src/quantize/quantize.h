// Making a float model smaller, and measuring what that costs.
#pragma once

#include "passes/legalize/target.h"
#include "quantize/samples.h"

typedef enum {
    MODE_FP16,
    MODE_INT8_WEIGHTS,
    MODE_INT4_WEIGHTS,
    MODE_INT8,
    MODE_INT16 // activations; the weights are int8
} QuantizeMode;

// How an activation's range is chosen. BEST tries the others and compares the model's outputs.
typedef enum { RANGES_BEST, RANGES_MIN_MAX, RANGES_PERCENTILE, RANGES_LEAST_SQUARES } RangeMethod;

typedef struct {
    QuantizeMode mode;
    const Target *target;
    Output *dump; // --dump-passes, or NULL
    const Samples *samples;
    // Of the real inputs and outputs: float32, int8 or uint8. With an integer one, nothing that the
    // target can compute in integers stays float for the sake of accuracy.
    Element interface;
    RangeMethod ranges;
    int block_size;                  // of weights that share a scale; 0 for a whole channel
    bool equalizes, corrects_biases; // where that helps
    Strings kept;                    // layers of the source that stay float
    double least_snr;                // in dB, or NAN
} QuantizeRequest;

// In dB. With more noise than this a model is taken to be ruined, unless the request says
// otherwise.
enum { LEAST_USEFUL_SNR = 10 };

typedef struct {
    double snr;            // in dB; infinite if nothing differs
    double typical_snr;    // the mean of each sample's own
    double agreement;      // on the top class, or NAN for an output that isn't a list of classes
    bool has_lost_numbers; // some that were finite no longer are
} OutputCost;

typedef struct {
    const char *name;
    double snr; // of its result, when its operands are the float model's
} LayerCost;

typedef struct {
    size_t sample_count;      // that the rest was measured on; it may be 0
    OutputCost *outputs;      // one for each
    VECTOR(LayerCost) layers; // the worst first
    Strings spared;           // for `least_snr`, or LEAST_USEFUL_SNR
    Strings float_layers;     // in an integer model, for whatever reason
    RangeMethod ranges;
    bool is_equalized, has_corrected_biases;
    bool falls_short; // of that figure
} QuantizationCost;

static inline bool mode_is_integer(QuantizeMode mode) {
    return mode == MODE_INT8 || mode == MODE_INT16;
}

// Takes a simplified graph, which it uses up, and gives one that is ready for STAGE_FIT.
Graph *graph_quantize(Graph *graph, const QuantizeRequest *request, QuantizationCost *cost);
