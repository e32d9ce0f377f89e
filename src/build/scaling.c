#include "build/scaling.h"

#include "build/formula.h"
#include "build/shorthand.h"
#include "ops/ranges.h"

#include <math.h>

static bool is_single(Context *context, const Value *value) {
    return dim_is(shape_count(context, value_shape(value)), 1);
}

// NULL unless the scales are constant and positive, and are one or lie along one axis or in blocks.
static const Quantization *constant_quantization(Builder *builder, const Scaling *scaling,
                                                 Element storage, int rank) {
    Context *context = builder->context;
    Value *scale = build_folded(builder, scaling->scale);
    Value *zero_point = scaling->zero_point ? build_folded(builder, scaling->zero_point) : NULL;
    if (!scale ||
        (scaling->zero_point && (!zero_point || !element_is_integer(zero_point->type.element))))
        return NULL;
    Quantization description = {
        .storage = storage, .axis = -1, .count = (size_t)tensor_count(scale->constant)};
    if (description.count != 1) {
        if (scaling->block_size == 0 && value_rank(scale) > 1)
            return NULL;
        description.axis = axis_checked(context, scaling->axis, rank);
        description.block_size = scaling->block_size;
    }
    description.scales = tensor_array(context->arena, scale->constant, ELEMENT_FLOAT32);
    for (size_t i = 0; i < description.count; i++)
        if (!(description.scales[i] > 0 && isfinite(description.scales[i])))
            return NULL;
    if (zero_point) {
        Tensor points = *zero_point->constant;
        if (tensor_count(&points) == 1) {
            points.rank = 0;
            points = tensor_broadcast(&points, 1, (int64_t[]){(int64_t)description.count});
        }
        if ((size_t)tensor_count(&points) != description.count)
            return NULL;
        description.zero_points = tensor_array(context->arena, &points, ELEMENT_INT32);
    }
    return quantization_create(context, &description);
}

// Scales or zero points as float32, in a shape that broadcasts to x.
static Value *spread(Builder *builder, Value *parameter, const Scaling *scaling, const Value *x) {
    Context *context = builder->context;
    parameter = build_cast(builder, parameter, ELEMENT_FLOAT32);
    if (is_single(context, parameter))
        return build_reshape(builder, parameter, (Shape){0});
    int axis = axis_checked(context, scaling->axis, value_rank(x));
    if (scaling->block_size == 0)
        return value_rank(parameter) == 1
                   ? build_along_axis(builder, parameter, axis, value_rank(x))
                   : parameter;
    Value *blocks = build_with_scalar(builder, OP_DIVIDE,
                                      build_iota(builder, ELEMENT_INT32, value_dim(x, axis)),
                                      scaling->block_size);
    return BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = axis), parameter, blocks);
}

Value *build_from_levels(Builder *builder, Value *x, Scaling scaling) {
    REQUIRE(builder->context, element_is_integer(x->type.element), "%s can't be dequantized",
            type_text(builder->context, &x->type));
    const Quantization *quantization =
        constant_quantization(builder, &scaling, x->type.element, value_rank(x));
    if (quantization)
        return build_dequantize(builder, build_reinterpret(builder, x, quantization));
    Value *y = build_cast(builder, x, ELEMENT_FLOAT32);
    if (scaling.zero_point)
        y = BUILD(builder, OP_SUBTRACT, y, spread(builder, scaling.zero_point, &scaling, x));
    return BUILD(builder, OP_MULTIPLY, y, spread(builder, scaling.scale, &scaling, x));
}

Value *build_to_levels(Builder *builder, Value *x, Scaling scaling, Element storage) {
    REQUIRE(builder->context, element_is_integer(storage), "it can't quantize to %s",
            element_name(storage));
    x = build_cast(builder, x, ELEMENT_FLOAT32);
    const Quantization *quantization =
        constant_quantization(builder, &scaling, storage, value_rank(x));
    if (quantization)
        return build_reinterpret(builder, build_quantize(builder, x, quantization), NULL);
    Value *y = FORMULA(builder, scaling.inverts ? "x s: Round(x * (1 / s))" : "x s: Round(x / s)",
                       x, spread(builder, scaling.scale, &scaling, x));
    if (scaling.zero_point)
        y = BUILD(builder, OP_ADD, y, spread(builder, scaling.zero_point, &scaling, x));
    y = build_clip(builder, y, (double)element_lowest(storage), (double)element_highest(storage));
    return build_cast(builder, y, storage);
}

Scaling scaling_broadcast(Builder *builder, const Value *x, Value *scale, Value *zero_point) {
    if (zero_point && !is_single(builder->context, zero_point)) {
        scale = build_expand(builder, scale, *value_shape(zero_point));
        zero_point = build_expand(builder, zero_point, *value_shape(scale));
    }
    Axes varying = axes_range(0, value_rank(scale)) & ~shape_unit_axes(value_shape(scale));
    if (axes_count(varying) != 1)
        return (Scaling){scale, zero_point};
    return (Scaling){build_vector(builder, scale),
                     zero_point ? build_vector(builder, zero_point) : NULL,
                     axes_first(varying) + value_rank(x) - value_rank(scale)};
}

// Fewer levels than the storage has are kept by clipping the reals, so the pair stays a plain one.
Value *build_rounded_to_levels(Builder *builder, Value *x, Scaling scaling, double low,
                               double high) {
    static const Element storages[] = {ELEMENT_INT8, ELEMENT_UINT8, ELEMENT_INT16, ELEMENT_UINT16,
                                       ELEMENT_INT32};
    const Element *storage = storages;
    while (storage < storages + COUNT_OF(storages) - 1 &&
           !range_fits((RealRange){low, high, true}, *storage))
        storage++;
    x = build_cast(builder, x, ELEMENT_FLOAT32);
    if (low > (double)element_lowest(*storage) || high < (double)element_highest(*storage)) {
        Value *zero = scaling.zero_point ? spread(builder, scaling.zero_point, &scaling, x)
                                         : build_scalar_like(builder, x, 0);
        x = FORMULA(builder, "x s z low high: Minimum(Maximum(x, (low - z) * s), (high - z) * s)",
                    x, spread(builder, scaling.scale, &scaling, x), zero,
                    build_scalar_like(builder, x, low), build_scalar_like(builder, x, high));
    }
    return build_from_levels(builder, build_to_levels(builder, x, scaling, *storage), scaling);
}

static bool is_byte_matrix(const Value *x) {
    return x->constant && x->type.element == ELEMENT_INT8 && !x->type.quantization &&
           value_rank(x) >= 2;
}

Value *build_whole_levels(Builder *builder, Value *x) {
    return is_byte_matrix(x)
               ? build_from_levels(builder, x, (Scaling){build_scalar(builder, ELEMENT_FLOAT32, 1)})
               : build_cast(builder, x, ELEMENT_FLOAT32);
}

Value *build_byte_product(Builder *builder, Value *a, Value *b) {
    enum { MOST_EXACT_TERMS = 512 }; // whose sum float32 holds exactly
    if (!is_byte_matrix(b) || element_bits(a->type.element) != 8 || !value_size(b, 0))
        return build_matmul(builder, build_cast(builder, a, ELEMENT_INT32),
                            build_cast(builder, b, ELEMENT_INT32));
    Value *sum = NULL;
    a = build_cast(builder, a, ELEMENT_FLOAT32);
    for (int64_t first = 0, count = value_size(b, 0); first < count; first += MOST_EXACT_TERMS) {
        Dim size = dim_of(MINIMUM(count - first, MOST_EXACT_TERMS));
        Value *part = build_matmul(
            builder, build_slice(builder, a, 1, dim_of(first), size),
            build_whole_levels(builder, build_slice(builder, b, 0, dim_of(first), size)));
        sum = build_present(builder, OP_ADD, sum, build_cast(builder, part, ELEMENT_INT32));
    }
    return sum;
}
