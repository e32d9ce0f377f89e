// The heads of object detectors, built from the graph's own operators so that every target can run
// them. A box is two opposite corners, the lower one first.
//
// The stages keep fixed sizes and carry a count. A reader ends with detection_trimmed for the
// source's exact, variable-length form, which --max-detections makes fixed again (passes/bounding).
#pragma once

#include "import/reading.h"

// The value of --max-detections, or 0.
int detection_limit(Context *context, const Options *options);

// What a network's four numbers do to an anchor.
typedef enum {
    BOX_CENTRE_AND_SIZE, // shift the centre in units of the size, and grow the size by exp
    BOX_CORNERS,         // shift the corners
    BOX_CORNERS_BY_SIZE, // shift the corners in units of the size
} BoxCoding;

// The boxes for `offsets` [..., 4], already multiplied by any variances. The anchors are boxes, and
// broadcast against the offsets.
Value *detection_decode(Builder *builder, Value *offsets, Value *anchors, BoxCoding coding);
// BOX_CENTRE_AND_SIZE for anchors that are given as centres and sizes, each [..., 2].
Value *detection_decode_centres(Builder *builder, Value *offsets, Value *centres, Value *sizes);

// One image's candidates. A limit of 0 is none.
typedef struct {
    Value *boxes;            // [n, 4], or [n, classes, 4]
    Value *scores;           // [n, classes], without any background
    Value *overlap, *lowest; // scalars, as for NonMaxSuppression
    int64_t candidates;      // only so many of a class's best take part
    int64_t per_class, most; // how many may remain of one class, and of all
    bool ignores_inverted;   // a box whose corners are out of order overlaps nothing
    bool counts_pixels;      // a box includes both its ends, so its sides are longer by 1
} Suppression;

// At most `most` rows, of which the first `count` are real and the others hold anything.
typedef struct {
    Value *boxes, *scores; // [rows, 4] and [rows]
    Value *classes;        // int32 [rows]
    Value *count;          // an int32 scalar
    Value *places;         // int32 [rows]: which of the n boxes each is
} Detections;

// Suppresses within each class, and keeps the best of all, best first.
Detections detection_suppress(Builder *builder, const Suppression *suppression);
// For one class, with scores [n]. Each choice also scales the others' scores by
// exp(-overlap^2 / (2 sigma)). Gives the results of NonMaxSuppression, and then the chosen scores.
Value *detection_suppress_softly(Builder *builder, const Suppression *suppression, double sigma);

// `x` with exactly `rows` rows, and `filler` in those from `count` on.
Value *detection_padded(Builder *builder, Value *x, Value *count, int64_t rows, double filler);
// The first `count` rows of `x`: a size that depends on the data.
Value *detection_trimmed(Builder *builder, Value *x, Value *count);
// The int32 positions that order the float `keys` from the smallest up, with those last that are
// not `is_real`.
Value *detection_order(Builder *builder, Value *keys, Value *is_real);
// bool [rows]: whether a row is among the first `count`.
Value *detection_is_real(Builder *builder, Dim rows, Value *count);
