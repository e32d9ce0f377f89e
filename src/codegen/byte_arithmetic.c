#include "codegen/byte_arithmetic.h"

#include <stdlib.h>

float scale_of(const Value *value) {
    return value->type.quantization->scales[0];
}

NnRatio ratio_of(double scale) {
    Rescaling rescaling = rescaling_by(scale);
    return (NnRatio){rescaling.multiplier, rescaling.shift};
}

bool ratio_fits(NnRatio ratio, int64_t largest) {
    return ratio.shift < 29 && largest < INT64_C(1) << (30 - MAXIMUM(ratio.shift + 1, 0));
}

// The largest shift with which the short way to a sum stays within 32 bits. The factors are in
// steps of y.
static int short_shift(double a_factor, double b_factor) {
    double reach = (fabs(a_factor) + fabs(b_factor)) * (UINT8_MAX + 1) + 1;
    return (int)fmin(floor(log2(0x1p31 / reach) - 1e-3), 30);
}

// `rounding` is what is added before the shift.
static NnSum short_sum(NnSum sum, int64_t a_factor, int64_t b_factor, int shift, int64_t rounding) {
    int64_t offset = rounding - a_factor * sum.a.zero - b_factor * sum.b.zero;
    return (NnSum){
        sum.a,          sum.b, sum.y, .y_ratio = {0, shift}, (int32_t)a_factor, (int32_t)b_factor,
        (int32_t)offset};
}

bool arithmetic_of(const Node *node, int first, bool rounds_once, NnSum *sum) {
    enum { FEWEST_BITS = 14 };
    const Value *a = node_input(node, first), *b = node_input(node, !first), *y = node_output(node);
    *sum = (NnSum){bytes_of_type(&a->type), bytes_of_type(&b->type), bytes_of_type(&y->type)};
    if (node->op == OP_MULTIPLY) {
        sum->y_ratio = ratio_of(rounds_once ? (double)scale_of(a) * scale_of(b) / scale_of(y)
                                            : scale_of(a) * scale_of(b) / scale_of(y));
        return ratio_fits(sum->y_ratio, (int64_t)UINT8_MAX * UINT8_MAX);
    }
    sum->a_factor = node->op == OP_SUBTRACT && first == 1 ? -1 : 1;
    sum->b_factor = node->op == OP_SUBTRACT && first == 0 ? -1 : 1;
    double a_factor = sum->a_factor * (double)scale_of(a) / scale_of(y),
           b_factor = sum->b_factor * (double)scale_of(b) / scale_of(y);
    int shift = short_shift(a_factor, b_factor);
    if (shift < FEWEST_BITS)
        return false;
    if (rounds_once) {
        *sum = short_sum(*sum, llround(ldexp(a_factor, shift)), llround(ldexp(b_factor, shift)),
                         shift, INT64_C(1) << (shift - 1));
        return true;
    }
    double common = 2 * (double)fmaxf(scale_of(a), scale_of(b));
    sum->a_ratio = ratio_of(scale_of(a) / common);
    sum->b_ratio = ratio_of(scale_of(b) / common);
    sum->y_ratio = ratio_of(common / ((double)NN_FINER * scale_of(y)));
    return sum->y_ratio.multiplier != 0;
}

static double real_of(NnRatio ratio) {
    return ldexp(ratio.multiplier, ratio.shift - 31);
}

static int32_t rescaled(int32_t sum, NnRatio ratio) {
    return nn_rescale_one(sum, ratio.multiplier, ratio.shift, false);
}

// Each pair of operands leaves an interval for what is added before the shift. This finds where all
// of those meet, for the factors just below and just above the true ones.
void shorten_sum(NnSum *sum) {
    enum { TRIALS = 4 };
    if (!sum->y_ratio.multiplier)
        return;
    double unit = real_of(sum->y_ratio) * NN_FINER;
    double a_factor = sum->a_factor * real_of(sum->a_ratio) * unit,
           b_factor = sum->b_factor * real_of(sum->b_ratio) * unit;
    int shift = short_shift(a_factor, b_factor);
    int64_t one = INT64_C(1) << shift, a_least = (int64_t)floor(ldexp(a_factor, shift)),
            b_least = (int64_t)floor(ldexp(b_factor, shift));
    int64_t lows[TRIALS] = {0}, highs[TRIALS] = {one - 1, one - 1, one - 1, one - 1};
    int32_t b_shares[UINT8_MAX + 1], low = sum->y.low - sum->y.zero,
                                     high = sum->y.high - sum->y.zero;
    for (int32_t i = 0; i <= UINT8_MAX; i++)
        b_shares[i] =
            sum->b_factor * rescaled((sum->b.low + i - sum->b.zero) * NN_FINER, sum->b_ratio);
    for (int32_t a = sum->a.low - sum->a.zero; a <= sum->a.high - sum->a.zero; a++) {
        int32_t a_share = sum->a_factor * rescaled(a * NN_FINER, sum->a_ratio);
        for (int32_t i = 0, b = sum->b.low - sum->b.zero; i <= UINT8_MAX; i++, b++) {
            int32_t steps = nn_within(rescaled(a_share + b_shares[i], sum->y_ratio), low, high);
            for (int trial = 0; trial < TRIALS; trial++) {
                int64_t needed =
                    steps * one - a * (a_least + trial % 2) - b * (b_least + trial / 2);
                lows[trial] = steps > low ? MAXIMUM(lows[trial], needed) : lows[trial];
                highs[trial] =
                    steps < high ? MINIMUM(highs[trial], needed + one - 1) : highs[trial];
            }
        }
    }
    for (int trial = 0; trial < TRIALS && sum->y_ratio.multiplier; trial++)
        if (lows[trial] <= highs[trial])
            *sum = short_sum(*sum, a_least + trial % 2, b_least + trial / 2, shift, lows[trial]);
}

bool reduction_of(const Node *node, int64_t length, bool rounds_once, NnReduceBytes *reduction) {
    const Value *x = node_input(node, 0), *y = node_output(node);
    int64_t divisor = node->attributes->reduction == REDUCTION_MEAN ? length : 1;
    NnRatio ratio =
        ratio_of((double)scale_of(x) / scale_of(y) / (double)(rounds_once ? divisor : 1));
    if (!rounds_once) { // the multiplier is divided, after growing by as many bits as that takes
                        // away
        int bits = MINIMUM(ilogb((double)divisor), 31 + ratio.shift);
        ratio =
            (NnRatio){(int32_t)(((int64_t)ratio.multiplier << bits) / divisor), ratio.shift - bits};
    }
    *reduction = (NnReduceBytes){.length = length,
                                 .rounds_once = rounds_once,
                                 bytes_of_type(&x->type),
                                 bytes_of_type(&y->type),
                                 ratio};
    return ratio_fits(ratio, UINT8_MAX * length);
}

bool softmax_of(const Node *node, NnSoftmaxBytes *softmax) {
    enum { FRACTION_BITS = 26, LARGEST_DIFFERENCE = 31, LARGEST_SHIFT = 30 };
    const Value *x = node_input(node, 0), *y = node_output(node);
    *softmax = (NnSoftmaxBytes){.x = bytes_of_type(&x->type),
                                bytes_of_type(&y->type),
                                ratio_of(fmin(ldexp(scale_of(x), FRACTION_BITS), INT32_MAX)),
                                ratio_of(1 / (double)scale_of(y))};
    if (softmax->outward.multiplier == INT32_C(1) << 30)
        softmax->outward = (NnRatio){0, softmax->outward.shift - 1};
    if (softmax->inward.shift < 1 || softmax->inward.shift > LARGEST_SHIFT ||
        softmax->outward.shift < 1 || softmax->outward.shift > LARGEST_SHIFT)
        return false;
    softmax->least =
        -(int32_t)floor(ldexp(LARGEST_DIFFERENCE, FRACTION_BITS - softmax->inward.shift));
    return true;
}

// Functions of one operand, from steps of x to steps of y.

static int32_t steps_by(double scale, int32_t steps) {
    Rescaling rescaling = rescaling_by(fabs(scale));
    return (int32_t)fmax(
        fmin(rescaled_sum(&rescaling, scale < 0 ? -steps : steps, false, false), INT16_MAX),
        INT16_MIN);
}

static int32_t requantized(const Node *node, float from, float to, int32_t steps) {
    return steps_by((double)from / to, steps);
}

static int32_t clipped(const Node *node, float from, float to, int32_t steps) {
    float low = roundf((float)node->attributes->low / to),
          high = roundf((float)node->attributes->high / to);
    return (int32_t)fmaxf(fminf(fmaxf((float)steps_by(from / to, steps), low), high), INT16_MIN);
}

static int32_t leaked(const Node *node, float from, float to, int32_t steps) {
    return steps_by(steps < 0 ? from * (float)node->attributes->slope / to : from / to, steps);
}

// A product with a ratio whose multiplier has only 16 bits. The shift is left to the caller.
static int32_t short_product(int32_t a, NnRatio ratio) {
    return nn_fraction_of(a, nn_short(nn_halved(ratio.multiplier >> 1, 15)), 15);
}

static int32_t shifted_short(int32_t a, int shift) {
    return shift < 0 ? nn_halved(a, -shift) : nn_short(a * (1 << MINIMUM(shift, 15)));
}

// In 16 bits: the gate goes from -1 at -3 to 1 at 3, and then becomes a factor from 0 to 1.
static int32_t hard_swished(const Node *node, float from, float to, int32_t steps) {
    NnRatio outward = ratio_of(from / 128 / to), inward = ratio_of(from / 128 / (3.0F / 32768));
    int32_t x = steps * 128, early = MAXIMUM(inward.shift - 1, 0);
    int32_t gate =
        shifted_short(short_product(shifted_short(x, early), inward), inward.shift - early);
    return shifted_short(((gate + 32768) >> 1) * short_product(x, outward) / 32768, outward.shift);
}

static int32_t (*const litert_maps[OP_COUNT])(const Node *node, float from, float to,
                                              int32_t steps) = {[OP_QUANTIZE] = requantized,
                                                                [OP_CLIP] = clipped,
                                                                [OP_LEAKY_RELU] = leaked,
                                                                [OP_HARD_SWISH] = hard_swished};

bool litert_maps_otherwise(const Node *node) {
    // Its hard swish loses whole steps where it makes them finer, and refuses past 128 times.
    enum { MOST_REFINEMENT = 32 };
    const Value *x = node_input(node, 0), *y = node_output(node);
    return litert_maps[node->op] && type_is_bytes(&x->type) && type_is_bytes(&y->type) &&
           (node->op != OP_HARD_SWISH || scale_of(x) < MOST_REFINEMENT * scale_of(y));
}

int32_t litert_mapped(const Node *node, int32_t stored) {
    const Value *x = node_input(node, 0), *y = node_output(node);
    NnBytes form = bytes_of_type(&y->type);
    int32_t steps = litert_maps[node->op](node, scale_of(x), scale_of(y),
                                          stored - bytes_of_type(&x->type).zero);
    return nn_within(steps + form.zero, form.low, form.high);
}

NnBytes bytes_within(const Value *value, Bounds bounds, bool rounds_once) {
    NnBytes form = bytes_of_type(&value->type), clipped = form;
    for (int is_high = 0; is_high < 2; is_high++) {
        float steps = (is_high ? bounds.high : bounds.low) / scale_of(value);
        float stored = (rounds_once ? rintf(steps) : roundf(steps)) + (float)form.zero;
        *(is_high ? &clipped.high : &clipped.low) =
            (int32_t)fminf(fmaxf(stored, (float)form.low), (float)form.high);
    }
    return clipped;
}

NnBytes lowering_fuse_byte_clip(Lowering *lowering, const Value **result) {
    const Value *unclipped = *result;
    return bytes_within(unclipped, lowering_fuse_clip(lowering, result),
                        lowering_rounds_once(lowering));
}

IntegerLayer integer_layer_of(Arena *arena, const Node *node) {
    const Value *weights = node_input(node, 1), *bias = node_input(node, 2);
    Tensor stored = *weights->constant;
    if (stored.encoded)
        stored = tensor_borrow(
            arena_context(arena), stored.element, stored.rank, stored.sizes,
            (Bytes){tensor_array(arena, &stored, stored.element), tensor_bytes(&stored)});
    IntegerLayer layer = {node->op, &node_input(node, 0)->type, &weights->type,
                          &node_output(node)->type, COPY_ARRAY(arena, Tensor, &stored, 1)};
    layer.rescalings = layer_rescalings(arena, layer.x, layer.weight_type, layer.y,
                                        bias ? bias->constant : NULL, bias ? &bias->type : NULL);
    return layer;
}
