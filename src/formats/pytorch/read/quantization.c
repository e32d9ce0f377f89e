// What PyTorch's export quantization, its fake quantization and torchao leave around float
// operators.
#include "build/formula.h"
#include "build/scaling.h"
#include "formats/pytorch/read/operators.h"
#include "ops/ranges.h"

#include <float.h>

// How a row's scales are laid out.
enum { WHOLE_OR_ALONG_AXIS, BY_TOKEN, BY_GROUP, BY_BLOCK };

static Value *either(Import *import, const char *one, const char *several) {
    return pytorch_optional(import, pytorch_argument(import, several) ? several : one);
}

// The extent along each axis of `x` that one scale serves.
static Shape block_of(Import *import, const Value *x) {
    Shape block = import->variant == BY_BLOCK ? pytorch_shape(import, "block_size")
                                              : shape_filled(value_rank(x), 1);
    REQUIRE(import->context, block.rank == value_rank(x) && block.rank,
            "its blocks don't fit its input");
    if (import->variant != BY_BLOCK)
        block.dims[block.rank - 1] = import->variant == BY_TOKEN
                                         ? value_dim(x, -1)
                                         : pytorch_dim(import, "group_size", dim_of(128));
    return block;
}

static Scaling scaling_of(Import *import, const Value *x) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Scaling scaling = {either(import, "scale", "scales"),
                       either(import, "zero_point", "zero_points"),
                       import_integer(import, "axis", import_integer(import, "ch_axis", 0))};
    REQUIRE(context, scaling.scale, "it lacks its scale");
    if (import->variant == WHOLE_OR_ALONG_AXIS)
        return scaling;
    Shape block = block_of(import, x), counts = *value_shape(x);
    for (int axis = 0; axis < block.rank; axis++) {
        bool is_whole = dim_at_most(context, counts.dims[axis], block.dims[axis]);
        counts.dims[axis] =
            is_whole ? dim_of(1) : dim_floor_divide(context, counts.dims[axis], block.dims[axis]);
        if (is_whole || dim_is(block.dims[axis], 1))
            continue;
        REQUIRE(context, !scaling.block_size, "nnferry takes blocks along one axis only");
        scaling.block_size =
            checked_int(context, dim_required(context, block.dims[axis], "the size of a block"));
        scaling.axis = axis;
    }
    scaling.scale = build_reshape(builder, scaling.scale, counts);
    scaling.zero_point =
        scaling.zero_point ? build_reshape(builder, scaling.zero_point, counts) : NULL;
    return scaling.block_size ? scaling
                              : scaling_broadcast(builder, x, scaling.scale, scaling.zero_point);
}

static RealRange levels_of(Import *import, Element storage) {
    return (RealRange){pytorch_real(import, "quant_min", (double)element_lowest(storage)),
                       pytorch_real(import, "quant_max", (double)element_highest(storage)), true};
}

static Value *import_quantize(Import *import) {
    import_ignore(import, "output_dtype");
    Value *x = pytorch_self(import);
    Element storage = pytorch_result_element(import);
    Scaling scaling = scaling_of(import, x);
    scaling.inverts = true;
    Value *stored = build_to_levels(import->builder, x, scaling, storage);
    RealRange levels = levels_of(import, storage);
    bool is_narrowed = levels.low > (double)element_lowest(storage) ||
                       levels.high < (double)element_highest(storage);
    return is_narrowed ? build_clip(import->builder, stored, levels.low, levels.high) : stored;
}

static bool constant_fits(Builder *builder, Value *x, Element element) {
    if (!x->constant || !tensor_count(x->constant))
        return false;
    Builder eager = *builder;
    eager.folds_everything = true;
    Axes all = axes_range(0, value_rank(x));
    RealRange range = {
        tensor_real(build_reduce(&eager, x, REDUCTION_MINIMUM, all, false)->constant, 0),
        tensor_real(build_reduce(&eager, x, REDUCTION_MAXIMUM, all, false)->constant, 0), true};
    return range_fits(range, element);
}

// PyTorch holds weights of 4 bits in bytes.
static Value *import_dequantize(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "out_dtype input_dtype output_dtype");
    Value *x = pytorch_self(import);
    Scaling scaling = scaling_of(import, x);
    if (range_fits(levels_of(import, x->type.element), ELEMENT_INT4) &&
        constant_fits(builder, x, ELEMENT_INT4) &&
        (!scaling.zero_point || constant_fits(builder, scaling.zero_point, ELEMENT_INT4)))
        x = build_cast(builder, x, ELEMENT_INT4);
    return build_from_levels(builder, x, scaling);
}

// An observer that is on changes the scales as it goes.
static Value *import_fake_quantize(Import *import) {
    import_ignore(import,
                  "running_min running_max averaging_const per_row_fake_quant symmetric_quant");
    REQUIRE(import->context, pytorch_real(import, "observer_on", 0) == 0,
            "its observer is still on; call model.apply(torch.ao.quantization.disable_observer) "
            "before the export");
    Value *x = pytorch_self(import);
    Scaling scaling = scaling_of(import, x);
    RealRange levels = levels_of(import, ELEMENT_INT8);
    bool is_on =
        pytorch_real(import, "fake_quant_on", pytorch_real(import, "fake_quant_enabled", 1)) != 0;
    return is_on ? build_rounded_to_levels(import->builder, x, scaling, levels.low, levels.high)
                 : x;
}

// Each gives a scale and a zero point for data from `a` to `b`, on the levels from `low` to `high`.
#define ASYMMETRIC                                                                                 \
    "a b low high eps: s = Maximum((b - a) / (high - low), eps); s, Minimum(Maximum(low - "        \
    "Round(a / s), low), high)"
#define SYMMETRIC                                                                                  \
    "a b low high eps: s = Maximum(Maximum(-a, b) / ((high - low) / 2), eps); s, s * 0 + "         \
    "Floor((high + low + 1) / 2)"
#define UNCLIPPED                                                                                  \
    "a b low high eps: s = Maximum(Maximum(a / low, b / high), eps); s, s * 0 + Floor((high + "    \
    "low + 1) / 2)"
#define BY_NEARER_END                                                                              \
    "a b low high eps: s = Maximum((b - a) / (high - low), eps); z = low + high + a / s + b / s "  \
    "> 0 ? low - a / s : high - b / s; s, Round(Minimum(Maximum(z, low), high))"

static Value *chosen_scales(Import *import, const char *formula, Axes axes, bool keeps) {
    Builder *builder = import->builder;
    Value *x = build_cast(builder, pytorch_self(import), ELEMENT_FLOAT32);
    RealRange levels = levels_of(import, ELEMENT_INT8);
    return FORMULA(
        builder, formula,
        build_clip(builder, build_reduce(builder, x, REDUCTION_MINIMUM, axes, keeps), -FLT_MAX, 0),
        build_relu(builder, build_reduce(builder, x, REDUCTION_MAXIMUM, axes, keeps)),
        build_scalar_like(builder, x, levels.low), build_scalar_like(builder, x, levels.high),
        build_scalar_like(builder, x, pytorch_real(import, "eps", FLT_EPSILON)));
}

static Value *import_choose_for_tensor(Import *import) {
    Value *chosen = chosen_scales(import, import->row->formula,
                                  axes_range(0, value_rank(pytorch_self(import))), false);
    return BUNDLE(import->context, build_vector(import->builder, value_item(chosen, 0)),
                  build_vector(import->builder, value_item(chosen, 1)));
}

static Value *import_choose_for_tokens(Import *import) {
    return chosen_scales(import, BY_NEARER_END,
                         AXIS(axis_checked(import->context, -1, value_rank(pytorch_self(import)))),
                         true);
}

static Value *import_choose_for_blocks(Import *import) {
    static const char *const names[] = {"ASYMMETRIC", "SYMMETRIC", "SYMMETRIC_NO_CLIPPING_ERR",
                                        NULL};
    static const char *const formulas[] = {ASYMMETRIC, SYMMETRIC, UNCLIPPED};
    import_ignore(import, "scale_dtype zero_point_dtype");
    const Value *x = pytorch_self(import);
    Shape block = block_of(import, x),
          rest = shape_without(value_shape(x), shape_unit_axes(&block));
    Shape reduced = shape_without(&block, shape_unit_axes(&block));
    enum { INT8_CODE = 2 };
    REQUIRE(import->context, shape_equal(&rest, &reduced),
            "nnferry finds scales as it runs only for whole axes");
    REQUIRE(import->context,
            import_integer(import, "target_dtype", 0) == INT8_CODE ||
                pytorch_argument(import, "quant_max"),
            "it must give its levels, unless they are int8's");
    return chosen_scales(import, formulas[import_choice(import, "mapping_type", names, 0)],
                         axes_range(0, block.rank) & ~shape_unit_axes(&block),
                         import_flag(import, "keepdim", false));
}

const ImportRow pytorch_quantization_imports[] = {
    {"aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams", import_fake_quantize},
    {"aten.fake_quantize_per_channel_affine", import_fake_quantize},
    {"aten.fake_quantize_per_channel_affine_cachemask", import_fake_quantize},
    {"aten.fake_quantize_per_tensor_affine", import_fake_quantize},
    {"aten.fake_quantize_per_tensor_affine_cachemask", import_fake_quantize},
    {"aten.fused_moving_avg_obs_fake_quant", import_fake_quantize},
    {"quantized_decomposed.choose_qparams", import_choose_for_tensor, .formula = ASYMMETRIC},
    {"quantized_decomposed.choose_qparams_per_token_asymmetric", import_choose_for_tokens},
    {"quantized_decomposed.choose_qparams_symmetric", import_choose_for_tensor,
     .formula = SYMMETRIC},
    {"quantized_decomposed.dequantize_per_channel", import_dequantize},
    {"quantized_decomposed.dequantize_per_channel_group", import_dequantize, BY_GROUP},
    {"quantized_decomposed.dequantize_per_tensor", import_dequantize},
    {"quantized_decomposed.dequantize_per_token", import_dequantize, BY_TOKEN},
    {"quantized_decomposed.quantize_per_channel", import_quantize},
    {"quantized_decomposed.quantize_per_channel_group", import_quantize, BY_GROUP},
    {"quantized_decomposed.quantize_per_tensor", import_quantize},
    {"quantized_decomposed.quantize_per_token", import_quantize, BY_TOKEN},
    {"torchao.choose_qparams_affine", import_choose_for_blocks, BY_BLOCK},
    {"torchao.dequantize_affine", import_dequantize, BY_BLOCK},
    {"torchao.quantize_affine", import_quantize, BY_BLOCK},
    {NULL},
};
