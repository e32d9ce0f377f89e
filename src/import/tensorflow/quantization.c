// Quantization that training only pretended becomes real: a Quantize, and a Dequantize.
#include "import/tensorflow/operators.h"

#include <math.h>

// The steps of one channel, in signed storage.
typedef struct {
    float scale;
    int32_t zero_point, lowest, highest;
} Grid;

// The variant of the operators that take their range from attributes.
enum { RANGE_IN_ATTRIBUTES = 1 };

static int bit_count(Import *import, int64_t bits) {
    REQUIRE(import->context, bits >= 2 && bits <= 16, "num_bits must be from 2 to 16");
    return (int)bits;
}

// `axis` is -1 for a single grid.
static Value *on_grids(Import *import, Value *x, const Grid *grids, size_t count, int axis,
                       int bits) {
    Builder *builder = import->builder;
    Arena *arena = import->context->arena;
    REQUIRE(import->context, x->type.element == ELEMENT_FLOAT32, "its input must be float32");
    Element storage = bits <= 8 ? ELEMENT_INT8 : ELEMENT_INT16;
    float *scales = NEW_ARRAY(arena, float, count);
    float *lows = NEW_ARRAY(arena, float, count), *highs = NEW_ARRAY(arena, float, count);
    int32_t *zero_points = NEW_ARRAY(arena, int32_t, count);
    bool saturates_alike = true;
    for (size_t i = 0; i < count; i++) {
        const Grid *grid = &grids[i];
        // A range of nothing leaves only zero, whatever the scale.
        scales[i] = grid->scale > 0 ? grid->scale : 1;
        zero_points[i] = grid->zero_point;
        lows[i] = (float)(grid->lowest - grid->zero_point) * grid->scale;
        highs[i] = (float)(grid->highest - grid->zero_point) * grid->scale;
        saturates_alike &= grid->scale > 0 && grid->lowest == element_lowest(storage) &&
                           grid->highest == element_highest(storage);
    }
    if (!saturates_alike && axis < 0) {
        x = build_clip(builder, x, lows[0], highs[0]);
    } else if (!saturates_alike) {
        Shape along = shape_filled(value_rank(x) - axis, 1);
        along.dims[0] = dim_of((int64_t)count);
        x = BUILD(builder, OP_MAXIMUM, x, build_floats(builder, ELEMENT_FLOAT32, &along, lows));
        x = BUILD(builder, OP_MINIMUM, x, build_floats(builder, ELEMENT_FLOAT32, &along, highs));
    }
    const Quantization *quantization =
        quantization_create(import->context, &(Quantization){.storage = storage,
                                                             .axis = axis,
                                                             .count = count,
                                                             .scales = scales,
                                                             .zero_points = zero_points});
    return build_dequantize(builder, build_quantize(builder, x, quantization));
}

// The range is moved so that zero lies on a step. The arithmetic is TensorFlow's, in float32.
static Grid nudged_grid(Context *context, float low, float high, int bits, bool is_narrow) {
    REQUIRE(context, isfinite(high - low) && (low < high || (low == 0 && high == 0)),
            "the range from %g to %g makes no sense", (double)low, (double)high);
    int32_t lowest = is_narrow, highest = (1 << bits) - 1, offset = 1 << (bits - 1);
    float scale = (high - low) / (float)(highest - lowest);
    float zero = scale > 0 ? (float)lowest - low / scale : (float)offset;
    int32_t zero_point = (int32_t)roundf(fminf(fmaxf(zero, (float)lowest), (float)highest));
    return (Grid){scale, zero_point - offset, lowest - offset, highest - offset};
}

static size_t range_operands(Import *import, const Tensor **lows, const Tensor **highs) {
    *lows = import_constant(import, 1, "the range's minimum");
    *highs = import_constant(import, 2, "the range's maximum");
    REQUIRE(import->context, tensor_count(*lows) == tensor_count(*highs) && tensor_count(*lows),
            "the minimum and the maximum must have the same shape");
    return (size_t)tensor_count(*lows);
}

Value *tensorflow_fake_quantized(Import *import, Value *x, const Tensor *lows, const Tensor *highs,
                                 int64_t bits, bool is_narrow) {
    Context *context = import->context;
    size_t count = (size_t)tensor_count(lows);
    Grid *grids = NEW_ARRAY(context->arena, Grid, count);
    for (size_t i = 0; i < count; i++)
        grids[i] =
            nudged_grid(context, (float)tensor_real(lows, (int64_t)i),
                        (float)tensor_real(highs, (int64_t)i), bit_count(import, bits), is_narrow);
    int axis = count > 1 ? axis_checked(context, -1, value_rank(x)) : -1;
    return on_grids(import, x, grids, count, axis, bit_count(import, bits));
}

static Value *import_fake_quantization(Import *import) {
    Value *x = import_input(import, 0);
    int bits = bit_count(import, import_integer(import, "num_bits", 8));
    bool is_narrow = import_flag(import, "narrow_range", false);
    if (import->variant == RANGE_IN_ATTRIBUTES) {
        Grid grid = nudged_grid(import->context, (float)import_real(import, "min", -6),
                                (float)import_real(import, "max", 6), bits, is_narrow);
        return on_grids(import, x, &grid, 1, -1, bits);
    }
    const Tensor *lows, *highs;
    range_operands(import, &lows, &highs);
    return tensorflow_fake_quantized(import, x, lows, highs, bits, is_narrow);
}

// Zero stays in the middle, and the end of the range that needs the wider steps sets them.
static Grid centred_grid(Context *context, float low, float high, Grid grid) {
    REQUIRE(context, isfinite(high - low) && low <= high, "the range from %g to %g makes no sense",
            (double)low, (double)high);
    int32_t lowest = grid.lowest - grid.zero_point, highest = grid.highest - grid.zero_point;
    grid.scale = fmaxf(lowest ? low / (float)lowest : 0, high / (float)highest);
    return grid;
}

static Value *import_quantize_and_dequantize(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = import_input(import, 0);
    bool is_third = import->input_count > 3;
    int bits = bit_count(import, is_third ? import_constant_integer(import, 3, "num_bits")
                                          : import_integer(import, "num_bits", 8));
    int32_t half = 1 << (bits - 1);
    bool is_signed = import_flag(import, "signed_input", true);
    Grid grid = {.zero_point = is_signed ? 0 : -half,
                 .lowest = -half + (import_flag(import, "narrow_range", false) && is_signed),
                 .highest = half - 1};
    import_choice(import, "round_mode", (const char *[]){"HALF_TO_EVEN", "HALF_UP", NULL}, 0);
    int axis = import_int(import, "axis", -1);
    axis = axis == -1 ? -1 : axis_checked(context, axis, value_rank(x));
    if (!import_flag(import, "range_given", is_third)) {
        Axes others = axes_range(0, value_rank(x)) & ~(axis < 0 ? 0 : AXIS(axis));
        REQUIRE(context, import->input_count > 2 && value_is_foldable(x),
                "a range that depends on the data is not supported");
        import->inputs[1] = build_reduce(builder, x, REDUCTION_MINIMUM, others, false);
        import->inputs[2] = build_reduce(builder, x, REDUCTION_MAXIMUM, others, false);
    }
    const Tensor *lows, *highs;
    size_t count = range_operands(import, &lows, &highs);
    REQUIRE(context, axis >= 0 || count == 1, "a range for each channel needs an axis");
    Grid *grids = NEW_ARRAY(context->arena, Grid, count);
    for (size_t i = 0; i < count; i++)
        grids[i] = centred_grid(context, (float)tensor_real(lows, (int64_t)i),
                                (float)tensor_real(highs, (int64_t)i), grid);
    return on_grids(import, x, grids, count, count > 1 ? axis : -1, bits);
}

// How the graph transform tool stores weights in eight bits.
static Value *import_dequantize(Import *import) {
    enum { MIN_COMBINED, MIN_FIRST, SCALED };
    static const char *const modes[] = {"MIN_COMBINED", "MIN_FIRST", "SCALED", NULL};
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    REQUIRE(import->context, element_is_integer(x->type.element), "its input must be quantized");
    REQUIRE(import->context, import_int(import, "axis", -1) == -1, "an axis is not supported");
    double low = import_constant_real(import, 1, "the range's minimum");
    double high = import_constant_real(import, 2, "the range's maximum");
    double lowest = (double)element_lowest(x->type.element);
    double highest = (double)element_highest(x->type.element);
    double scale = (high - low) / (highest - lowest);
    int mode = import_choice(import, "mode", modes, MIN_COMBINED);
    bool is_narrow = import_flag(import, "narrow_range", false);
    if (mode == MIN_FIRST && scale > 0)
        low = round(low / scale) * scale;
    if (mode == SCALED)
        scale = fmax(lowest < 0 ? low / (lowest + is_narrow) : -INFINITY, high / highest);
    Value *y =
        build_with_scalar(builder, OP_MULTIPLY, build_cast(builder, x, ELEMENT_FLOAT32), scale);
    if (mode != SCALED)
        y = build_with_scalar(builder, OP_ADD, y, low - lowest * scale);
    return build_cast(builder, y, tensorflow_element_attribute(import, "dtype", ELEMENT_FLOAT32));
}

const ImportRow tensorflow_shared_quantization_imports[] = {
    {"FakeQuantWithMinMaxArgs", import_fake_quantization, RANGE_IN_ATTRIBUTES},
    {"FakeQuantWithMinMaxVars", import_fake_quantization, 0},
    {"FakeQuantWithMinMaxVarsPerChannel", import_fake_quantization, 0},
    {"QuantizeAndDequantizeV2", import_quantize_and_dequantize, 0},
    {"QuantizeAndDequantizeV3", import_quantize_and_dequantize, 0},
    {"QuantizeAndDequantizeV4", import_quantize_and_dequantize, 0},
    {"Dequantize", import_dequantize, 0},
    {0},
};
