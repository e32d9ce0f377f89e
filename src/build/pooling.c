#include "build/pooling.h"

#include "build/idioms.h"
#include "build/shorthand.h"
#include "ops/ranges.h"

#include <math.h>

bool adaptive_pool_is_window(const Value *x, const Shape *counts, Attributes *window) {
    for (int i = 0; i < counts->rank; i++) {
        Dim size = value_dim(x, i + (window->channels_last ? 1 : 2)), count = counts->dims[i];
        bool is_same = dim_equal(size, count);
        if (!is_same && (!dim_is_known(size) || !dim_is_known(count) || dim_value(count) < 1 ||
                         dim_value(size) % dim_value(count) || dim_value(size) > INT32_MAX))
            return false;
        window->kernel[i] = window->strides[i] =
            is_same ? 1 : (int)(dim_value(size) / dim_value(count));
    }
    return true;
}

// bool [count, size]: bin i runs from floor(i * size / count) up to ceil((i + 1) * size / count).
// So it has place j if j * count - i * size lies between -count and size.
static Value *bin_members(Builder *builder, Dim size, Dim count) {
    Context *context = builder->context;
    Value *offsets = build_strided_positions(
        builder, &SHAPE(count, size), &SHAPE(dim_subtract(context, dim_of(0), size), count), count);
    Value *limit = build_size(builder, ELEMENT_INT32, dim_add(context, size, count));
    return BUILD(builder, OP_AND, build_with_scalar(builder, OP_GREATER, offsets, 0),
                 BUILD(builder, OP_LESS, offsets, limit));
}

static bool is_listable(Dim size) {
    enum { LONGEST_AXIS = 1 << 16 };
    return dim_is_known(size) && dim_value(size) > 0 && dim_value(size) <= LONGEST_AXIS;
}

// Pools the last axis, whose size is known, by gathering each bin. Bins differ in length by one
// at most. A short one is filled up with its last place again, or for a mean with a zero.
static Value *pool_gathered(Builder *builder, Value *x, int64_t count, Reduction reduction) {
    Context *context = builder->context;
    int last = value_rank(x) - 1;
    int64_t size = value_size(x, last), longest = 0;
    bool is_mean = reduction == REDUCTION_MEAN, needs_zero = false;
    int64_t *lengths = NEW_ARRAY(context->arena, int64_t, (size_t)count);
    for (int64_t i = 0; i < count; i++) {
        lengths[i] = ((i + 1) * size + count - 1) / count - i * size / count;
        longest = MAXIMUM(longest, lengths[i]);
    }
    int64_t *places = NEW_ARRAY(context->arena, int64_t, (size_t)(count * longest));
    for (int64_t i = 0; i < count; i++) {
        needs_zero |= is_mean && lengths[i] < longest;
        for (int64_t j = 0; j < longest; j++)
            places[i * longest + j] =
                is_mean && j >= lengths[i] ? size : i * size / count + MINIMUM(j, lengths[i] - 1);
    }
    Shape bins = shape_without(value_shape(x), AXIS(last));
    shape_append(context, &bins, dim_of(count));
    shape_append(context, &bins, dim_of(longest));
    if (needs_zero)
        x = build_pad_axis(builder, x, last, dim_of(0), dim_of(1),
                           build_scalar_like(builder, x, 0));
    x = BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = last), x,
                   build_integers(builder, ELEMENT_INT32, &SHAPE(dim_of(count * longest)), places));
    x = build_reduce(builder, build_reshape(builder, x, bins), is_mean ? REDUCTION_SUM : reduction,
                     AXIS(last + 1), false);
    return is_mean ? BUILD(builder, OP_DIVIDE, x,
                           build_integers(builder, x->type.element, &SHAPE(dim_of(count)), lengths))
                   : x;
}

// A mean is a product with a matrix only if `is_finite`, since a weight of zero would turn one
// infinity into a NaN in every other bin.
static Value *pool_bins(Builder *builder, Value *x, int axis, Dim count, Reduction reduction,
                        bool is_finite) {
    if (dim_is(count, 1))
        return build_reduce(builder, x, reduction, AXIS(axis), true);
    Dim size = value_dim(x, axis);
    int rank = value_rank(x);
    bool is_mean = reduction == REDUCTION_MEAN;
    x = build_move_axis(builder, x, axis, -1);
    if (!(is_mean && is_finite) && is_listable(size) && is_listable(count))
        return build_move_axis(builder, pool_gathered(builder, x, dim_value(count), reduction), -1,
                               axis);
    Value *members = bin_members(builder, size, count);
    Value *weights = build_cast(builder, members, x->type.element);
    if (is_mean && is_finite) {
        Value *lengths = build_reduce(builder, weights, REDUCTION_SUM, AXIS(1), true);
        x = BUILD(builder, OP_DENSE, x, BUILD(builder, OP_DIVIDE, weights, lengths));
    } else {
        x = BUILD(builder, OP_SELECT, members, build_unsqueeze(builder, x, AXIS(rank - 1)),
                  build_scalar_like(builder, x, is_mean ? 0 : -INFINITY));
        x = build_reduce(builder, x, is_mean ? REDUCTION_SUM : reduction, AXIS(rank), false);
        if (is_mean)
            x = BUILD(builder, OP_DIVIDE, x,
                      build_reduce(builder, weights, REDUCTION_SUM, AXIS(1), false));
    }
    return build_move_axis(builder, x, -1, axis);
}

Value *build_adaptive_pool(Builder *builder, Value *x, const Shape *counts, Reduction reduction,
                           bool channels_last) {
    Attributes window = {.reduction = reduction, .channels_last = channels_last};
    int first = channels_last ? 1 : 2;
    if (dim_is(shape_count(builder->context, counts), 1))
        return build_reduce(builder, x, reduction, axes_range(first, first + counts->rank), true);
    if (adaptive_pool_is_window(x, counts, &window))
        return BUILD_WITH(builder, OP_POOL, &window, x);
    bool is_finite = value_is_finite(x, false, NULL);
    for (int i = counts->rank; i-- > 0;)
        if (!dim_equal(value_dim(x, first + i), counts->dims[i]))
            x = pool_bins(builder, x, first + i, counts->dims[i], reduction, is_finite);
    return x;
}

Value *build_unpooled(Builder *builder, Value *x, Value *positions, Shape shape, int first) {
    Shape planes = SHAPE(shape_product(builder->context, &shape, 0, first),
                         shape_product(builder->context, &shape, first, shape.rank));
    Value *y =
        BUILD_WITH(builder, OP_SCATTER_ELEMENTS, ATTRIBUTES(.axis = 1),
                   build_filled(builder, x->type.element, &planes, 0),
                   build_flatten(builder, positions, first), build_flatten(builder, x, first));
    return build_reshape(builder, y, shape);
}
