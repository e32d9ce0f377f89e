// Encoded tensors: those whose numbers are in memory only in another form, or not at all.
//
// Such a tensor has no `data`. Views of it cost nothing, like any others, and tensor.h decodes just
// the part that is being copied or written. So weights stay in the mapped file, as small as they
// are there, from a reader to a writer.
#pragma once

#include "base/tensor.h"

// Gives `count` numbers from position `first` on, in row-major order. It may run on any thread.
typedef void Decode(const Encoded *encoded, int64_t first, size_t count, void *target);

// Immutable, and lasts as long as the context.
struct Encoded {
    Decode *decode;
    Tensor source;       // what the numbers are made from; it may be encoded too
    int offset;          // of 4-bit numbers: what packing adds, or the sign bit when unpacking
    const float *scales; // of rounded ones: one for each `run`
    int64_t run;
    float lowest, highest;
    double step, base; // of levels
};

// Whether both are sure to give the same numbers, without decoding any.
bool encoded_is_same(const Encoded *a, const Encoded *b);

// The same numbers as float32, for a tensor of any float element.
Tensor tensor_widened(Context *context, const Tensor *tensor);
// A float32 tensor's numbers as float16.
Tensor tensor_halved(Context *context, const Tensor *tensor);
// The nearest integers to a float32 tensor's numbers, each `run` of which is divided by its scale.
// They lie within `bounds`, and `element` has 4 or 8 bits. `scales` must last
// as long as the context.
Tensor tensor_rounded(Context *context, const Tensor *reals, Element element, const int bounds[2],
                      const float *scales, int64_t run);
// The float32 numbers `base + step * level`, for a tensor of integers.
Tensor tensor_from_levels(Context *context, const Tensor *levels, double step, double base);

// Decoded, a 4-bit number takes a byte. Files hold two in each, the first in the low half. This
// gives such bytes as a uint8 vector, with `offset` added to each number.
Tensor tensor_to_nibbles(Context *context, const Tensor *tensor, int offset);
// Borrows `packed`, and fails unless it has exactly as many bytes as the sizes need.
Tensor tensor_from_nibbles(Context *context, Element element, int rank, const int64_t *sizes,
                           Bytes packed);

// Ties go to even. Unlike rintf, this needs no call where the processor lacks the instruction.
static inline float nearest_level(float steps, float lowest, float highest) {
    const float shift = 0x1.8p23F;
    steps = steps > lowest ? steps : lowest;
    return (MINIMUM(steps, highest) + shift) - shift;
}
