#include "quantize/divergence.h"

#include <math.h>

typedef struct {
    double divergence, signal, noise;
    int64_t agreements, rows;
} Sums;

static int64_t place_of_largest(const float *logits, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        best = logits[i] > logits[best] ? i : best;
    return best;
}

static void add_row(Sums *sums, const float *exact, const float *other, int64_t count) {
    int64_t best = place_of_largest(exact, count), other_best = place_of_largest(other, count);
    double total = 0, other_total = 0, gaps = 0;
    for (int64_t i = 0; i < count; i++) {
        float own = exact[i] - exact[best], theirs = other[i] - other[other_best],
              weight = expf(own);
        total += weight;
        other_total += expf(theirs);
        gaps += (double)weight * (own - theirs);
        sums->signal += (double)exact[i] * exact[i];
        sums->noise += (double)(exact[i] - other[i]) * (exact[i] - other[i]);
    }
    sums->divergence += gaps / total + log(other_total / total);
    sums->agreements += best == other_best;
    sums->rows++;
}

double measure_divergence(const Graph *exact, const Graph *other, const Tensor *samples,
                          size_t count, OutputCost *cost) {
    Context *context = exact->context;
    Sums sums = {0};
    for (size_t i = 0; i < count; i++) {
        const Tensor *wanted = graph_run(exact, &samples[i], NULL),
                     *got = graph_run(other, &samples[i], NULL);
        Arena *arena = arena_create(context);
        const float *a = tensor_array(arena, wanted, ELEMENT_FLOAT32),
                    *b = tensor_array(arena, got, ELEMENT_FLOAT32);
        int64_t length = wanted->sizes[wanted->rank - 1];
        for (int64_t at = 0; at < tensor_count(wanted); at += length)
            add_row(&sums, a + at, b + at, length);
        arena_destroy(arena);
        graph_release_outputs(exact, wanted);
        graph_release_outputs(other, got);
    }
    double snr = 10 * log10(sums.signal / sums.noise);
    *cost = (OutputCost){snr, snr, (double)sums.agreements / (double)sums.rows};
    return sums.divergence / (double)sums.rows;
}
