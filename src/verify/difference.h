// How far one tensor is from another.
//
// The plain measure, max|a - b| / max|a|, lets a few large numbers hide all the others, as boxes
// hide their scores. So differences are also kept apart by the magnitude of the numbers.
#pragma once

#include "ir/type.h"

// A tensor, with what its stored numbers mean.
typedef struct {
    Tensor tensor;
    const Quantization *quantization;
} Numbers;

// A dense copy, or the tensor itself, retained once.
Tensor numbers_as_reals(Context *context, Numbers reals, Element element);
// The same numbers as a tensor of `type` stores them. The result may have a new buffer.
Tensor numbers_stored_as(Context *context, Numbers reals, const Type *type);

// Each class holds numbers 16 times as large as the one before.
enum { MAGNITUDE_CLASSES = 64 };
enum { LOCAL_LENIENCY = 10 };

typedef struct {
    // max|a - b| / max|a|. It is infinite if the counts differ, or the numbers that aren't finite.
    double error;
    // The same, but a number that is far below the largest is measured against LOCAL_LENIENCY times
    // its own magnitude. The smallest few count as the next smallest, as sums near zero by chance.
    double local_error;
    bool has_other_count;
    struct {
        double gap;   // the largest |a - b|
        double scale; // what that is measured against
    } classes[MAGNITUDE_CLASSES];
} Difference;

typedef struct {
    double slack;     // a difference up to this counts as none
    bool ignores_nan; // where `wanted` is NaN, anything will do
} Leniency;

// Over the real numbers in row-major order. Equal infinities and two NaNs agree. Plain integers
// beside quantized ones of their element are taken as stored.
Difference numbers_difference(Context *context, Numbers wanted, Numbers got, Leniency leniency);
// Widens `spread`, which starts as all zeroes, to cover a further difference from the same tensor.
void difference_include(Difference *spread, const Difference *difference);
// Whether all of `difference` that exceeds `tolerance` is of the size of `spread`. A number that
// is finite on one side alone never is.
bool difference_is_within(const Difference *difference, double tolerance, const Difference *spread);

// A difference may be this many times what rounding was seen to cause, and still be taken for it.
enum { ROUNDING_MARGIN = 4 };
