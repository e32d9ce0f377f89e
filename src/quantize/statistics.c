#include "quantize/statistics.h"

#include "base/threads.h"
#include "kernels/vector.h"
#include "ops/window.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    DROPPED_BITS = 18,           // of a float's 23 bits of fraction
    FIRST_BIN = (127 - 24) * 32, // 2^-24; anything smaller counts as zero
    FEWEST_COUNTED = 1 << 18,    // of a value, over all samples
};

int bin_of(float real) {
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    int magnitude = (int)((bits & INT32_MAX) >> DROPPED_BITS) - FIRST_BIN;
    magnitude = MINIMUM(MAXIMUM(magnitude, 0), BINS_PER_SIGN - 1);
    return BINS_PER_SIGN + (magnitude ^ -(int)(bits >> 31));
}

double bin_centre(int bin) {
    int magnitude = bin < BINS_PER_SIGN ? BINS_PER_SIGN - 1 - bin : bin - BINS_PER_SIGN;
    uint32_t bits = (uint32_t)(2 * (magnitude + FIRST_BIN) + 1) << (DROPPED_BITS - 1);
    float real;
    memcpy(&real, &bits, sizeof real);
    return !magnitude ? 0 : bin < BINS_PER_SIGN ? -real : real;
}

// What one thread has seen of one tensor.
typedef struct {
    float low, high;
    bool has_infinity;
} Share;

typedef struct {
    Context *context;
    Statistics *all;
    Share *shares;
    uint32_t (*counts)[BIN_COUNT]; // for each thread
    size_t sample, sample_count;
    // The tensor at hand, as [outer, channels, inner].
    Statistics *current;
    const float *reals;
    size_t outer, inner, step;
} Calibration;

// A target may have put the largest float for an infinity.
static bool is_moderate(float real) {
    return fabsf(real) < FLT_MAX;
}

// Whole vectors are taken on trust, and gone over again only if their sum shows a reason.
static void measure_range(const Calibration *calibration, size_t begin, size_t end, int worker) {
    const float *reals = calibration->reals;
    NnVector lows[2], highs[2], sum = nn_splat(0);
    NN_EACH(j, 2)
    lows[j] = nn_splat(INFINITY), highs[j] = nn_splat(-INFINITY);
    size_t at = begin;
    for (; at + (size_t)2 * NN_LANES <= end; at += (size_t)2 * NN_LANES) {
        NnVector pair[] = {nn_load(reals + at), nn_load(reals + at + NN_LANES)};
        NN_EACH(j, 2)
        lows[j] = nn_min(lows[j], pair[j]), highs[j] = nn_max(highs[j], pair[j]);
        sum = nn_add(sum, nn_add(pair[0], pair[1]));
    }
    float bounds[2][NN_LANES];
    nn_store(bounds[0], nn_min(lows[0], lows[1]));
    nn_store(bounds[1], nn_max(highs[0], highs[1]));
    Share share = {INFINITY, -INFINITY};
    for (int lane = 0; lane < NN_LANES; lane++)
        share = (Share){fminf(share.low, bounds[0][lane]), fmaxf(share.high, bounds[1][lane])};
    if (isnan(nn_sum_of_lanes(sum)) || !is_moderate(share.low) || !is_moderate(share.high)) {
        share = (Share){INFINITY, -INFINITY};
        at = begin;
    }
    for (; at < end; at++)
        share = is_moderate(reals[at]) ? (Share){MINIMUM(reals[at], share.low),
                                                 MAXIMUM(reals[at], share.high), share.has_infinity}
                                       : (Share){share.low, share.high, true};
    calibration->shares[worker] = share;
}

// Of a large tensor only some numbers are counted, each for as many as it stands for. The step is
// a prime and the start moves on, so that all channels and columns are met alike.
static size_t counting_step(size_t count, size_t sample_count) {
    static const size_t steps[] = {1, 3, 7, 13, 29, 59, 127, 251, 509};
    size_t choice = 0;
    while (choice + 1 < COUNT_OF(steps) &&
           count * sample_count / steps[choice + 1] >= FEWEST_COUNTED)
        choice++;
    return steps[choice];
}

static void measure_part(void *argument, size_t begin, size_t end, int worker) {
    const Calibration *calibration = argument;
    const float *reals = calibration->reals;
    measure_range(calibration, begin, end, worker);
    uint32_t *counts = calibration->counts[worker];
    size_t step = calibration->step;
    for (size_t at = begin + (calibration->sample + step - begin % step) % step; at < end;
         at += step)
        counts[bin_of(reals[at])] += is_moderate(reals[at]);
}

// Leaves a thread's counts at zero. Each extreme stands for itself alone, whether it was met or
// not: a lone outlier would otherwise weigh many times too much, or nothing.
static void collect_counts(const Calibration *calibration, int worker) {
    const Share *share = &calibration->shares[worker];
    uint32_t *counts = calibration->counts[worker];
    double *bins = calibration->current->bins, step = (double)calibration->step;
    int lowest = bin_of(share->low), highest = bin_of(share->high);
    // -0 counts as negative here, but not in a range.
    for (int bin = MAXIMUM(lowest - 1, 0); bin <= MINIMUM(highest + 1, BIN_COUNT - 1); bin++) {
        bool is_extreme = bin == lowest || bin == highest;
        bins[bin] += is_extreme ? 1 + step * (MAXIMUM(counts[bin], 1) - 1) : step * counts[bin];
        counts[bin] = 0;
    }
}

// For each lane: the peak, the sum and the sum of squares, of `rows` vectors that are `pitch`
// apart.
static void measure_lanes(const float *reals, size_t rows, size_t pitch, NnSize count,
                          float found[3][NN_LANES]) {
    NnVector zero = nn_splat(0), peak = zero, sum = zero, squares = zero;
    for (size_t row = 0; row < rows; row++) {
        NnVector x = nn_load_some(reals + row * pitch, count);
        peak = nn_max(peak, nn_max(nn_sub(zero, x), x));
        sum = nn_add(sum, x);
        squares = nn_fma(x, x, squares);
    }
    nn_store(found[0], peak);
    nn_store(found[1], sum);
    nn_store(found[2], squares);
}

// Adds `count` lanes to the channels from `first` on, or with a `step` of 0 all to that one.
static void add_lanes(const Statistics *statistics, const float *reals, size_t rows, size_t pitch,
                      size_t count, size_t first, size_t step) {
    float found[3][NN_LANES];
    measure_lanes(reals, rows, pitch, (NnSize)count, found);
    for (size_t lane = 0, channel = first; lane < count; lane++, channel += step) {
        statistics->peaks[channel] = MAXIMUM(found[0][lane], statistics->peaks[channel]);
        statistics->sums[channel] += found[1][lane];
        statistics->squares[channel] += found[2][lane];
    }
}

// Floats hold only sums of a few rows, which also stay in the cache for the next channels.
static void measure_channels(void *argument, size_t begin, size_t end, int worker) {
    enum { ROWS = 64 };
    const Calibration *calibration = argument;
    const Statistics *statistics = calibration->current;
    size_t inner = calibration->inner, channels = (size_t)statistics->channels;
    for (size_t outer = 0; inner == 1 && outer < calibration->outer; outer += ROWS)
        for (size_t channel = begin; channel < end; channel += NN_LANES)
            add_lanes(statistics, calibration->reals + outer * channels + channel,
                      MINIMUM(calibration->outer - outer, ROWS), channels,
                      MINIMUM(end - channel, NN_LANES), channel, 1);
    for (size_t outer = 0; inner > 1 && outer < calibration->outer; outer++)
        for (size_t channel = begin; channel < end; channel++)
            for (size_t at = 0, rows, lanes; at < inner; at += rows * lanes) {
                lanes = MINIMUM(inner - at, NN_LANES);
                rows = MINIMUM((inner - at) / lanes, ROWS);
                add_lanes(statistics,
                          calibration->reals + (outer * channels + channel) * inner + at, rows,
                          lanes, lanes, channel, 0);
            }
}

static void measure_rows(Statistics *statistics, const Tensor *dense) {
    const float *reals = dense->data, *end = reals + tensor_count(dense);
    while (reals < end) {
        float top = -INFINITY;
        for (int64_t i = 0; i < dense->sizes[dense->rank - 1]; i++, reals++)
            top = MAXIMUM(*reals, top);
        statistics->least_top = fmin(statistics->least_top, top);
    }
}

static void share_out(Calibration *calibration, bool is_large, size_t count, RangeTask task) {
    if (is_large)
        parallel_for(calibration->context, count, task, calibration);
    else
        task(calibration, 0, count, 0);
}

static void record(void *user, const Value *value, Tensor *tensor) {
    Calibration *calibration = user;
    Context *context = calibration->context;
    size_t count = (size_t)tensor_count(tensor);
    if (tensor->element != ELEMENT_FLOAT32 || !count)
        return;
    Statistics *statistics = calibration->current = &calibration->all[value->id];
    if (!statistics->bins)
        statistics->bins = NEW_ARRAY(context->arena, double, BIN_COUNT);
    Tensor dense = tensor_converted(context, tensor, ELEMENT_FLOAT32);
    calibration->reals = dense.data;

    bool is_large = elements_are_worth_sharing(count);
    int workers = is_large ? MAXIMUM(context->threads, 1) : 1;
    for (int i = 0; i < workers; i++)
        calibration->shares[i] = (Share){INFINITY, -INFINITY};
    calibration->step = counting_step(count, calibration->sample_count);
    share_out(calibration, is_large, count, measure_part);
    for (int i = 0; i < workers; i++)
        collect_counts(calibration, i);
    for (const Share *share = calibration->shares; share < calibration->shares + workers; share++) {
        statistics->range.low = fmin(statistics->range.low, share->low);
        statistics->range.high = fmax(statistics->range.high, share->high);
        statistics->has_infinity |= share->has_infinity;
    }

    if (statistics->least_top > -INFINITY)
        measure_rows(statistics, &dense);
    if (statistics->channels) {
        calibration->inner = 1;
        for (int axis = statistics->axis + 1; axis < dense.rank; axis++)
            calibration->inner *= (size_t)dense.sizes[axis];
        calibration->outer = count / calibration->inner / (size_t)statistics->channels;
        statistics->count += (double)(calibration->outer * calibration->inner);
        share_out(calibration, is_large, (size_t)statistics->channels, measure_channels);
    }
    buffer_discard(dense.buffer);
}

RealRange constant_range(const Value *constant) {
    Tensor dense = tensor_converted(constant->graph->context, constant->constant, ELEMENT_FLOAT32);
    const float *reals = dense.data;
    float low = 0, high = 0;
    bool has_nan = false;
    for (int64_t i = 0, count = tensor_count(&dense); i < count; i++) {
        low = MINIMUM(reals[i], low);
        high = MAXIMUM(reals[i], high);
        has_nan |= isnan(reals[i]);
    }
    buffer_discard(dense.buffer);
    return has_nan ? (RealRange){-INFINITY, INFINITY} : (RealRange){low, high};
}

static void want_channels(Statistics *all, const Value *value, int axis) {
    Arena *arena = value->graph->context->arena;
    Statistics *statistics = &all[value->id];
    if (statistics->channels || !dim_is_known(value_dim(value, axis)))
        return;
    statistics->axis = axis;
    statistics->channels = value_size(value, axis);
    statistics->peaks = NEW_ARRAY(arena, float, statistics->channels);
    statistics->sums = NEW_ARRAY(arena, double, statistics->channels);
    statistics->squares = NEW_ARRAY(arena, double, statistics->channels);
}

const Statistics *graph_calibrate(const Graph *graph, const Samples *samples,
                                  KeptOutputs *outputs) {
    Context *context = graph->context;
    Calibration calibration = {context, NEW_ARRAY(context->arena, Statistics, graph->value_count),
                               NEW_ARRAY(context->arena, Share, MAXIMUM(context->threads, 1)),
                               arena_allocate(context->arena, (size_t)MAXIMUM(context->threads, 1),
                                              sizeof *calibration.counts),
                               .sample_count = samples->count};
    for (int i = 0; i < graph->value_count; i++)
        calibration.all[i] = (Statistics){{INFINITY, -INFINITY}, .least_top = -INFINITY};
    FOR_EACH (const Value *, constant, graph->constants)
        if (constant->uses && constant->type.element == ELEMENT_FLOAT32)
            calibration.all[constant->id].range = constant_range(constant);
    FOR_EACH_NODE (node, graph) {
        int last = value_rank(node_output(node)) - 1;
        if (node->op == OP_SOFTMAX && last >= 0 && node->attributes->axes == AXIS(last))
            calibration.all[node_input(node, 0)->id].least_top = INFINITY;
        if (!operator_has(node->op, WEIGHTED))
            continue;
        want_channels(calibration.all, node_input(node, 0), layer_channel_axis(node));
        if (!match_following_clip(node))
            want_channels(calibration.all, node_output(node), layer_channel_axis(node));
    }
    for (size_t i = 0; i < samples->count; i++) {
        calibration.sample = i;
        progress(context, "calibrating", (double)i / (double)samples->count);
        Tensor *results = samples_run(samples, i, graph, &(Observer){record, &calibration});
        if (outputs && outputs[i].is_wanted)
            outputs[i].tensors = results;
        else
            graph_release_outputs(graph, results);
    }
    return calibration.all;
}
