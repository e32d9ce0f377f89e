#include "ops/products.h"

#include "build/shorthand.h"
#include "ops/window.h"

#include <math.h>

Value *build_spelled_out_product(Builder *builder, const Node *matmul) {
    Value *factors[2];
    for (int i = 0; i < 2; i++) {
        Value *factor = node_input(matmul, i);
        int rank = value_rank(factor);
        if (i ? matmul->attributes->transpose_b : matmul->attributes->transpose_a)
            factor = build_move_axis(builder, factor, rank - 1, rank - 2);
        factors[i] = build_unsqueeze(builder, factor, AXIS(i ? rank - 2 : rank));
    }
    Value *terms = BUILD(builder, OP_MULTIPLY, factors[0], factors[1]);
    return build_reduce(builder, terms, REDUCTION_SUM, AXIS(value_rank(terms) - 2), false);
}

Value *build_convolution_by_taps(Builder *builder, const Node *conv) {
    enum { MOST_TAPS = 1024 };
    Context *context = builder->context;
    Window window = window_of(conv);
    Value *x = node_input(conv, 0), *weights = node_input(conv, 1);
    int rank = value_rank(x);
    Dim taps = shape_product(context, value_shape(weights), 2, rank);
    if (!dim_is_known(taps) || dim_value(taps) > MOST_TAPS)
        return NULL;
    x = build_move_axis(builder, x, window.channel_axis, rank - 1);
    Shape before = {rank}, after = {rank};
    Attributes slice = slice_of_all(value_shape(x));
    for (int i = 0; i < window.rank; i++) {
        before.dims[i + 1] = window.before[i];
        after.dims[i + 1] = window.after[i];
        slice.shape.dims[i + 1] = window.output[i];
        slice.steps.dims[i + 1] = dim_of(window.strides[i]);
    }
    x = build_pad(builder, x, before, after, PAD_CONSTANT, NULL);
    Dim groups = dim_of(conv->attributes->groups), depth = value_dim(weights, 1);
    Dim places = shape_product(context, &slice.shape, 0, rank - 1), outputs = value_dim(weights, 0);
    weights = build_reshape(builder, weights,
                            SHAPE(groups, dim_floor_divide(context, outputs, groups), depth, taps));
    Value *sum = NULL;
    for (int64_t tap = 0; tap < dim_value(taps); tap++) {
        int64_t rest = tap;
        for (int i = window.rank; i-- > 0; rest /= window.kernel[i])
            slice.starts.dims[i + 1] = dim_of(rest % window.kernel[i] * window.dilations[i]);
        Value *rows = build_reshape(builder, BUILD_WITH(builder, OP_SLICE, &slice, x),
                                    SHAPE(places, groups, depth));
        Value *term = BUILD_WITH(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true),
                                 build_move_axis(builder, rows, 1, 0),
                                 build_index(builder, weights, 3, dim_of(tap)));
        sum = sum ? BUILD(builder, OP_ADD, sum, term) : term;
    }
    slice.shape.dims[rank - 1] = outputs;
    sum = build_reshape(builder, build_move_axis(builder, sum, 0, 1), slice.shape);
    return build_move_axis(builder, build_affine(builder, sum, NULL, node_input(conv, 2)), rank - 1,
                           window.channel_axis);
}

Value *build_exact_sums(Builder *builder, Value *x, double reach, double gain, LinearMap map,
                        void *user) {
    const double exact = 0x1p24;
    if (reach * gain <= exact)
        return build_cast(builder, map(user, x), ELEMENT_INT32);
    if (2 * gain > exact)
        fail_at_limit(builder->context, "its sums are too long to be computed exactly");
    double base = exp2(floor(log2(exact / gain)));
    Value *high = BUILD(builder, OP_FLOOR, build_with_scalar(builder, OP_MULTIPLY, x, 1 / base));
    Value *low =
        BUILD(builder, OP_SUBTRACT, x, build_with_scalar(builder, OP_MULTIPLY, high, base));
    Value *high_sums = build_exact_sums(builder, high, ceil(reach / base), gain, map, user);
    high_sums = build_with_scalar(builder, OP_MULTIPLY, high_sums, base);
    return BUILD(builder, OP_ADD, high_sums, build_exact_sums(builder, low, base, gain, map, user));
}
