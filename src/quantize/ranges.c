// Choosing a range from a histogram.
#include "quantize/statistics.h"

#include <math.h>

#define PERCENTILE_TAIL 1e-5

// One end of the range, seen as positive: `sign` is 1 for the upper and -1 for the lower.
typedef struct {
    const double *bins;
    int sign;
    double extreme;
} Side;

// Level 0 is the bin at zero, and higher ones lie further out.
static int bin_at(const Side *side, int level) {
    return side->sign > 0 ? BINS_PER_SIGN + level : BINS_PER_SIGN - 1 - level;
}

static double magnitude_at(const Side *side, int level) {
    return fmin(side->sign * bin_centre(bin_at(side, level)), side->extreme);
}

// Zeroes are stored exactly whatever the range.
static double nonzero_count(const double *bins) {
    double count = 0;
    for (int bin = 0; bin < BIN_COUNT; bin++)
        count += bins[bin];
    return count - bins[BINS_PER_SIGN] - bins[BINS_PER_SIGN - 1];
}

static double percentile_bound(const Side *side) {
    double left = PERCENTILE_TAIL * nonzero_count(side->bins);
    int level = BINS_PER_SIGN - 1;
    while (level > 0 && (left -= side->bins[bin_at(side, level)]) >= 0)
        level--;
    return level ? magnitude_at(side, MINIMUM(level + 1, BINS_PER_SIGN - 1)) : 0;
}

// Minimises count * step^2 / 12, the noise of rounding, plus the squares of what is cut off.
static double least_squares_bound(const Side *side, double other_bound, double steps) {
    double rounding = nonzero_count(side->bins) / (12 * steps * steps);
    double best = side->extreme, least = rounding * pow(best + other_bound, 2);
    double count = 0, sum = 0, squares = 0; // of the numbers beyond the bound
    for (int level = BINS_PER_SIGN - 1; level > 0; level--) {
        double bound = magnitude_at(side, level), here = side->bins[bin_at(side, level)];
        double cut = squares - 2 * bound * sum + bound * bound * count;
        double error = rounding * (bound + other_bound) * (bound + other_bound) + cut;
        if (error < least) {
            least = error;
            best = bound;
        }
        count += here;
        sum += here * bound;
        squares += here * bound * bound;
    }
    return best;
}

RealRange range_by_method(RangeMethod method, const double *bins, RealRange seen, double steps) {
    Side lower = {bins, -1, fmax(-seen.low, 0)}, upper = {bins, 1, fmax(seen.high, 0)};
    double below = lower.extreme, above = upper.extreme;
    if (method == RANGES_PERCENTILE) {
        below = percentile_bound(&lower);
        above = percentile_bound(&upper);
    }
    for (int round = 0; method == RANGES_LEAST_SQUARES && round < 2; round++) {
        above = least_squares_bound(&upper, below, steps);
        below = least_squares_bound(&lower, above, steps);
    }
    return (RealRange){-below, above};
}
