// The quantization that PaddleSlim leaves in a model. Its scale is the largest magnitude, and its
// levels are kept in float tensors.
#include "build/formula.h"
#include "build/scaling.h"
#include "formats/paddle/read/reader.h"

static double highest_level(Import *import) {
    int bits = import_positive(import, "bit_length", 8);
    REQUIRE(import->context, bits >= 2 && bits <= 8, "nnferry reads from 2 to 8 bits, not %d",
            bits);
    double highest = (1 << (bits - 1)) - 1;
    REQUIRE(import->context, import_real(import, "qmax", highest) == highest,
            "nnferry reads only integer levels");
    import_ignore(import, "moving_rate");
    REQUIRE(import->context, import_flag(import, "is_test", true),
            "it measures its scale, as in training; export the model for inference");
    return highest;
}

// The first way to round clips after rounding, and so reaches one level more.
static double lowest_level(Import *import, double highest, int usual_way) {
    double lowest = import_real(import, "qmin", -highest - 1);
    REQUIRE(import->context, lowest >= -highest - 1 && lowest <= 0, "its 'qmin' is %g", lowest);
    return import_int(import, "round_type", usual_way) == 0 ? lowest : -highest;
}

static Scaling scaling_of(Import *import, Value *largest, double highest) {
    Builder *builder = import->builder;
    largest = build_vector(builder, build_cast(builder, largest, ELEMENT_FLOAT32));
    return (Scaling){build_with_scalar(builder, OP_DIVIDE, largest, highest),
                     .axis = import_int(import, "quant_axis", 0)};
}

// The int8 tensor that has the numbers of `x`, or NULL.
static Value *as_levels(Builder *builder, Value *x) {
    if (value_made_by(x, OP_CAST) && node_input(x->producer, 0)->type.element == ELEMENT_INT8)
        return node_input(x->producer, 0);
    if (!x->constant)
        return x->type.element == ELEMENT_INT8 ? x : NULL;
    Value *levels = build_cast(builder, x, ELEMENT_INT8);
    Value *back = build_folded(builder, build_cast(builder, levels, x->type.element));
    double is_same = 0;
    return value_is_uniform(BUILD(builder, OP_EQUAL, x, back), &is_same) && is_same != 0 ? levels
                                                                                         : NULL;
}

static Value *dequantized(Builder *builder, Value *x, Scaling scaling) {
    Value *levels = as_levels(builder, x);
    if (levels)
        return build_from_levels(builder, levels, scaling);
    return BUILD(builder, OP_MULTIPLY, build_cast(builder, x, ELEMENT_FLOAT32),
                 build_along_axis(builder, scaling.scale, (int)scaling.axis, value_rank(x)));
}

// The variant says whether it dequantizes. Both leave their zero point unused.
static Value *import_linear(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    double highest = highest_level(import), lowest = lowest_level(import, highest, 0);
    Scaling scaling = scaling_of(import, import_input(import, 1), highest);
    if (import_flag(import, "only_observer", false))
        return x;
    if (import->variant)
        return dequantized(builder, x, scaling);
    Value *levels = build_to_levels(builder, x, scaling, ELEMENT_INT8);
    if (lowest > INT8_MIN || highest < INT8_MAX)
        levels = build_clip(builder, levels, lowest, highest);
    return build_cast(builder, levels, x->type.element);
}

static Value *rounded(Import *import, Value *largest) {
    double highest = highest_level(import);
    return build_rounded_to_levels(import->builder, import_input(import, 0),
                                   scaling_of(import, largest, highest),
                                   lowest_level(import, highest, 1), highest);
}

static Value *import_fake_with_scale(Import *import) {
    return rounded(import, import_input(import, 1));
}

// The variant says whether each channel has its own scale. One of zeroes may have any.
static Value *import_fake_abs_max(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Axes kept = import->variant ? AXIS(paddle_axis(import, -1, "quant_axis", 0, value_rank(x))) : 0;
    Value *largest = build_reduce(builder, BUILD(builder, OP_ABS, x), REDUCTION_MAXIMUM,
                                  axes_range(0, value_rank(x)) & ~kept, false);
    return rounded(import, FORMULA(builder, "m: m > 0 ? m : 1", largest));
}

const ImportRow paddle_quantization_imports[] = {
    {"quantize_linear", import_linear},
    {"dequantize_linear", import_linear, true},
    {"fake_quantize_dequantize_moving_average_abs_max", import_fake_with_scale},
    {"fake_quantize_dequantize_abs_max", import_fake_abs_max},
    {"fake_channel_wise_quantize_dequantize_abs_max", import_fake_abs_max, true},
    {0},
};
