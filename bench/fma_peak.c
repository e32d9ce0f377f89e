// Independent fused multiply-adds in registers: the most that one core can compute.
#include "kernels/vector.h"

enum { CHAINS = 12 };

// Does rounds * CHAINS * NN_LANES multiply-adds, and returns that number.
double fma_peak(long rounds, float *sink);

double fma_peak(long rounds, float *sink) {
    NnVector factor = nn_splat(sink[0]), sums[CHAINS];
    NN_EACH(i, CHAINS)
    sums[i] = nn_splat((float)i);
    for (long round = 0; round < rounds; round++)
        NN_EACH(i, CHAINS)
    sums[i] = nn_fma(factor, factor, sums[i]);
    NN_EACH(i, CHAINS)
    sink[1] += nn_sum_of_lanes(sums[i]);
    return (double)rounds * CHAINS * NN_LANES;
}
