#include "verify/difference.h"

#include <math.h>
#include <string.h>

enum { OCTAVES = 256, OCTAVES_PER_CLASS = OCTAVES / MAGNITUDE_CLASSES };
// Of the numbers that aren't zero, one in so many may be too small to be measured against itself.
enum { SMALLEST_SHARE = 64 };
// Functions such as the logarithm and GELU are good to the last place of 1, however small their
// result. So beside larger numbers, none is measured against less than this.
#define SMALLEST_MAGNITUDE 1e-3

Tensor numbers_as_reals(Context *context, Numbers reals, Element element) {
    Tensor tensor = reals.tensor;
    if (reals.quantization) {
        tensor = tensor_allocate(context, ELEMENT_FLOAT32, tensor.rank, tensor.sizes);
        dequantize_to(context, &reals.tensor, reals.quantization, tensor_memory(&tensor));
    }
    Tensor converted = tensor_converted(context, &tensor, element);
    buffer_retain(converted.buffer);
    if (reals.quantization)
        buffer_discard(tensor.buffer);
    return converted;
}

static bool are_both_stored(Numbers reals, Element element, const Quantization *quantization) {
    return reals.tensor.element == element && (!reals.quantization || !quantization);
}

Tensor numbers_stored_as(Context *context, Numbers reals, const Type *type) {
    if (are_both_stored(reals, type->element, type->quantization) ||
        (reals.quantization && quantization_equal(reals.quantization, type->quantization)))
        return reals.tensor;
    Tensor plain = numbers_as_reals(context, reals, type_real_element(type));
    Tensor stored = tensor_allocate(context, type->element, plain.rank, plain.sizes);
    if (type->quantization)
        quantize_to(plain.data, type->quantization, &stored);
    else
        tensor_copy_to(&plain, tensor_memory(&stored));
    buffer_release(plain.buffer);
    return stored;
}

// The binary exponent, shifted and clamped to lie below OCTAVES.
static int octave_of(double magnitude) {
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    int octave = (int)(bits >> 52 & 0x7FF) - 1023 + OCTAVES / 2;
    return MAXIMUM(MINIMUM(octave, OCTAVES - 1), 0);
}

typedef struct {
    double smallest, largest; // no number is measured against less, or against more
} Magnitudes;

static Magnitudes magnitudes_of(const double *reals, int64_t count) {
    int64_t counts[OCTAVES] = {0}, nonzero = 0;
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        if (reals[i] == 0 || !isfinite(reals[i]))
            continue;
        largest = MAXIMUM(largest, fabs(reals[i]));
        counts[octave_of(reals[i])]++;
        nonzero++;
    }
    if (!nonzero)
        return (Magnitudes){1, 1};
    int octave = 0;
    for (int64_t skipped = nonzero / SMALLEST_SHARE; (skipped -= counts[octave]) >= 0;)
        octave++;
    return (Magnitudes){fmax(ldexp(1, octave - OCTAVES / 2), SMALLEST_MAGNITUDE), largest};
}

// Doubles can't tell all 64-bit integers apart, so those are subtracted as integers.
static void subtract_integers(Context *context, Numbers wanted, Numbers got, double *gaps) {
    Element element = wanted.tensor.element;
    Tensor a = numbers_as_reals(context, wanted, element),
           b = numbers_as_reals(context, got, element);
    uint64_t flip = element == ELEMENT_INT64 ? UINT64_C(1) << 63 : 0;
    for (int64_t i = tensor_count(&a); i-- > 0;) {
        uint64_t p = ((const uint64_t *)a.data)[i] ^ flip, q = ((const uint64_t *)b.data)[i] ^ flip;
        gaps[i] = (double)(p > q ? p - q : q - p);
    }
    buffer_release(a.buffer);
    buffer_release(b.buffer);
}

// |a - b| for each pair, in a new buffer that is retained once.
static Tensor gaps_between(Context *context, Numbers wanted, const double *reals, Numbers got,
                           bool ignores_nan) {
    Tensor result = tensor_allocate(context, ELEMENT_FLOAT64, got.tensor.rank, got.tensor.sizes);
    buffer_retain(result.buffer);
    double *gaps = tensor_memory(&result);
    if (element_is_integer(wanted.tensor.element) && element_bits(wanted.tensor.element) == 64 &&
        !wanted.quantization && got.tensor.element == wanted.tensor.element) {
        subtract_integers(context, wanted, got, gaps);
        return result;
    }
    Tensor others = numbers_as_reals(context, got, ELEMENT_FLOAT64);
    for (int64_t i = tensor_count(&result); i-- > 0;) {
        double p = reals[i], q = ((const double *)others.data)[i];
        bool agrees = p == q || (isnan(p) && (ignores_nan || isnan(q)));
        gaps[i] = agrees ? 0 : isfinite(p) && isfinite(q) ? fabs(p - q) : INFINITY;
    }
    buffer_release(others.buffer);
    return result;
}

Difference numbers_difference(Context *context, Numbers wanted, Numbers got, Leniency leniency) {
    int64_t count = tensor_count(&wanted.tensor);
    if (count != tensor_count(&got.tensor))
        return (Difference){INFINITY, INFINITY, .has_other_count = true};
    double slack = leniency.slack;
    if (are_both_stored(wanted, got.tensor.element, got.quantization)) {
        slack = slack > 0 && (wanted.quantization || got.quantization) ? 1 : slack;
        wanted.quantization = got.quantization = NULL;
    }
    Tensor reals = numbers_as_reals(context, wanted, ELEMENT_FLOAT64);
    Tensor gaps = gaps_between(context, wanted, reals.data, got, leniency.ignores_nan);
    Magnitudes magnitudes = magnitudes_of(reals.data, count);
    Difference difference = {0};
    for (int64_t i = 0; i < count; i++) {
        double gap = ((const double *)gaps.data)[i] - slack;
        double own = fabs(((const double *)reals.data)[i]);
        if (gap <= 0)
            continue;
        own = own > magnitudes.smallest ? own : magnitudes.smallest;
        int group = octave_of(own) / OCTAVES_PER_CLASS;
        if (gap > difference.classes[group].gap) {
            difference.classes[group].gap = gap;
            difference.classes[group].scale = fmin(LOCAL_LENIENCY * own, magnitudes.largest);
        }
    }
    for (int group = 0; group < MAGNITUDE_CLASSES; group++) {
        double gap = difference.classes[group].gap;
        difference.error = fmax(difference.error, gap / magnitudes.largest);
        if (gap > 0)
            difference.local_error =
                fmax(difference.local_error, gap / difference.classes[group].scale);
    }
    buffer_release(reals.buffer);
    buffer_release(gaps.buffer);
    return difference;
}

void difference_include(Difference *spread, const Difference *difference) {
    spread->error = fmax(spread->error, difference->error);
    spread->local_error = fmax(spread->local_error, difference->local_error);
    spread->has_other_count |= difference->has_other_count;
    for (int group = 0; group < MAGNITUDE_CLASSES; group++)
        if (difference->classes[group].gap > spread->classes[group].gap)
            spread->classes[group] = difference->classes[group];
}

bool difference_is_within(const Difference *difference, double tolerance,
                          const Difference *spread) {
    if (difference->has_other_count)
        return spread->has_other_count;
    // What moves smaller numbers, or those of the next class, may move these as far.
    double reach = spread->classes[0].gap;
    for (int group = 0; group < MAGNITUDE_CLASSES; group++) {
        double gap = difference->classes[group].gap;
        reach = fmax(reach, spread->classes[MINIMUM(group + 1, MAGNITUDE_CLASSES - 1)].gap);
        if (isinf(gap) ||
            (gap > tolerance * difference->classes[group].scale && gap > ROUNDING_MARGIN * reach))
            return false;
    }
    return true;
}
