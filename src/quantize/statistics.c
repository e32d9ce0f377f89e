#include "quantize/statistics.h"

#include "base/threads.h"
#include "ops/window.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    DROPPED_BITS = 18,           // of a float's 23 bits of fraction
    FIRST_BIN = (127 - 24) * 32, // 2^-24; anything smaller counts as zero
    WORTH_THREADS = 1 << 16,     // elements
};

int bin_of(float real) {
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    int magnitude = (int)((bits & INT32_MAX) >> DROPPED_BITS) - FIRST_BIN;
    magnitude = MINIMUM(MAXIMUM(magnitude, 0), BINS_PER_SIGN - 1);
    return BINS_PER_SIGN + (bits >> 31 ? ~magnitude : magnitude);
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
    uint64_t bins[BIN_COUNT];
} Share;

typedef struct {
    Context *context;
    Statistics *all;
    Share *shares;
    // The tensor at hand, as [outer, channels, inner].
    Statistics *current;
    const float *reals;
    size_t outer, inner;
} Calibration;

static void count_numbers(void *argument, size_t begin, size_t end, int worker) {
    const Calibration *calibration = argument;
    Share *share = &calibration->shares[worker];
    float low = share->low, high = share->high;
    for (size_t i = begin; i < end; i++) {
        float real = calibration->reals[i];
        if (!(fabsf(real) < FLT_MAX)) { // which a target may have put for an infinity
            share->has_infinity = true;
            continue;
        }
        low = MINIMUM(real, low);
        high = MAXIMUM(real, high);
        share->bins[bin_of(real)]++;
    }
    share->low = low;
    share->high = high;
}

static void measure_channels(void *argument, size_t begin, size_t end, int worker) {
    const Calibration *calibration = argument;
    const Statistics *statistics = calibration->current;
    size_t inner = calibration->inner;
    for (size_t outer = 0; outer < calibration->outer; outer++) {
        const float *row = calibration->reals + outer * (size_t)statistics->channels * inner;
        for (size_t channel = begin; channel < end; channel++) {
            float peak = statistics->peaks[channel];
            double sum = 0, squares = 0;
            for (size_t i = 0; i < inner; i++) {
                float real = row[channel * inner + i];
                peak = MAXIMUM(fabsf(real), peak);
                sum += real;
                squares += (double)real * real;
            }
            statistics->peaks[channel] = peak;
            statistics->sums[channel] += sum;
            statistics->squares[channel] += squares;
        }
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

    bool is_large = count >= WORTH_THREADS;
    int workers = is_large ? MAXIMUM(context->threads, 1) : 1;
    for (int i = 0; i < workers; i++)
        calibration->shares[i] = (Share){INFINITY, -INFINITY};
    share_out(calibration, is_large, count, count_numbers);
    for (const Share *share = calibration->shares; share < calibration->shares + workers; share++) {
        statistics->range.low = fmin(statistics->range.low, share->low);
        statistics->range.high = fmax(statistics->range.high, share->high);
        statistics->has_infinity |= share->has_infinity;
        for (int bin = 0; bin < BIN_COUNT; bin++)
            statistics->bins[bin] += (double)(int64_t)share->bins[bin];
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

const Statistics *graph_calibrate(const Graph *graph, const Samples *samples) {
    Context *context = graph->context;
    Calibration calibration = {context, NEW_ARRAY(context->arena, Statistics, graph->value_count),
                               NEW_ARRAY(context->arena, Share, MAXIMUM(context->threads, 1))};
    for (int i = 0; i < graph->value_count; i++)
        calibration.all[i] = (Statistics){{INFINITY, -INFINITY}, .least_top = -INFINITY};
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
        progress(context, "calibrating", (double)i / (double)samples->count);
        tensors_release(samples_run(samples, i, graph, &(Observer){record, &calibration}),
                        (size_t)graph_output_count(graph));
    }
    return calibration.all;
}
