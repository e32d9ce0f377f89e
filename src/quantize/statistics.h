// Calibration: what numbers each value of a float graph takes on the samples.
#pragma once

#include "passes/legalize/quantized.h"
#include "quantize/quantize.h"

// The histogram's bins are the leading bits of a float, 32 to an octave. So it needs no range in
// advance, one pass fills it, and a mask of -1e9 costs the other numbers no resolution.
enum { BINS_PER_SIGN = 48 * 32, BIN_COUNT = 2 * BINS_PER_SIGN };

// A larger number has a later bin.
int bin_of(float real);
// 0 for the two bins around zero.
double bin_centre(int bin);

typedef struct {
    // Of the finite numbers; `low` is above `high` if there were none. A constant has only this,
    // and it is
    // its constant_range.
    RealRange range;
    bool has_infinity;
    double *bins; // NULL for a value that isn't float32 or was never computed
    // For the operand of a Softmax, the lowest maximum that any row had; otherwise -INFINITY.
    double least_top;
    // Only for the operand and the result of a layer with weights, along its channels.
    int axis;
    int64_t channels;
    float *peaks; // of the magnitudes
    double *sums, *squares, count;
} Statistics;

typedef struct {
    bool is_wanted;
    Tensor *tensors;
} KeptOutputs;

// Of a constant's numbers and zero; everything if one is a NaN.
RealRange constant_range(const Value *constant);

// By the id of each value. `outputs` is NULL, or has room for those of each sample.
const Statistics *graph_calibrate(const Graph *graph, const Samples *samples, KeptOutputs *outputs);

// The range to spread over `steps`, for numbers that lie in `seen` as `bins` says.
RealRange range_by_method(RangeMethod method, const double *bins, RealRange seen, double steps);
