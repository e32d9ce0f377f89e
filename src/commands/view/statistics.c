// What the numbers of a tensor are like.
#include "commands/view/drawing.h"

#include <math.h>

enum { MOST_EXAMINED = 1 << 22, MOST_LISTED = 8, BINS = 32 };

// Halves the longest axis, by taking every other slice, until the tensor is small enough.
static Tensor thinned(Tensor tensor) {
    while (tensor_count(&tensor) > MOST_EXAMINED) {
        int longest = 0;
        for (int axis = 1; axis < tensor.rank; axis++)
            longest = tensor.sizes[axis] > tensor.sizes[longest] ? axis : longest;
        tensor = tensor_sliced(&tensor, longest, 0, (tensor.sizes[longest] + 1) / 2, 2);
    }
    return tensor;
}

static void report_numbers(Report *report, const char *key, const double *numbers, int64_t count) {
    report_open(report, key, '[');
    for (int64_t i = 0; i < count; i++)
        report_number(report, NULL, numbers[i]);
    report_close(report, ']');
}

static void report_distribution(Report *report, const double *numbers, int64_t count) {
    double lowest = INFINITY, highest = -INFINITY, sum = 0, finite = 0, zeroes = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(numbers[i]))
            continue;
        lowest = fmin(lowest, numbers[i]);
        highest = fmax(highest, numbers[i]);
        sum += numbers[i];
        zeroes += numbers[i] == 0;
        finite++;
    }
    double mean = sum / finite, squares = 0, bins[BINS] = {0};
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(numbers[i]))
            continue;
        squares += (numbers[i] - mean) * (numbers[i] - mean);
        double bin = (numbers[i] - lowest) / (highest - lowest) * BINS;
        bins[bin >= 1 ? (int)fmin(bin, BINS - 1) : 0]++;
    }
    report_number(report, "minimum", lowest);
    report_number(report, "maximum", highest);
    report_number(report, "mean", mean);
    report_number(report, "deviation", sqrt(squares / finite));
    report_number(report, "zeroes", zeroes);
    report_number(report, "not_finite", (double)count - finite);
    report_numbers(report, "histogram", bins, BINS);
}

void report_statistics(Context *context, Report *report, const Tensor *tensor) {
    Tensor sample = thinned(*tensor);
    Tensor reals = tensor_converted(context, &sample, ELEMENT_FLOAT64);
    buffer_retain(reals.buffer);
    int64_t count = tensor_count(&reals);
    report_number(report, "count", (double)tensor_count(tensor));
    report_number(report, "examined", (double)count);
    if (count <= MOST_LISTED)
        report_numbers(report, "values", reals.data, count);
    else
        report_distribution(report, reals.data, count);
    buffer_release(reals.buffer);
}
