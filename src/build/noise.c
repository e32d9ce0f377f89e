#include "build/noise.h"

#include "build/formula.h"
#include "build/shorthand.h"

Value *build_noise(Builder *builder, Shape shape, bool is_normal) {
    // Not every runtime can draw a scalar.
    Attributes noise = {.shape = shape_padded(&shape, MAXIMUM(shape.rank, 1)), .normal = is_normal};
    return build_reshape(builder, build_node(builder, &(NodeSpec){OP_RANDOM, .attributes = &noise}),
                         shape);
}

Value *build_spread_noise(Builder *builder, Shape shape, bool is_normal, double scale,
                          double shift) {
    Value *noise =
        build_with_scalar(builder, OP_MULTIPLY, build_noise(builder, shape, is_normal), scale);
    return build_with_scalar(builder, OP_ADD, noise, shift);
}

Value *build_whole_noise(Builder *builder, Shape shape, Value *count) {
    return FORMULA(builder, "u n: Minimum(Floor(u * n), n - 1)", build_noise(builder, shape, false),
                   count);
}

// Gumbel's way: with this noise on the logits, the largest are a fair draw.
Value *build_drawn_classes(Builder *builder, Value *logits, Dim count, bool replaces) {
    int last = axis_checked(builder->context, -1, value_rank(logits));
    Shape shape = *value_shape(logits);
    if (replaces) {
        logits = build_unsqueeze(builder, logits, AXIS(last));
        shape = shape_inserted(builder->context, &shape, last++, count);
    }
    Value *merits =
        FORMULA(builder, "u logits: logits - Log(-Log(Maximum(u, 1e-30)))",
                build_noise(builder, shape, false), build_cast(builder, logits, ELEMENT_FLOAT32));
    Attributes best = {
        .axis = last, .count = count, .reduction = REDUCTION_MAXIMUM, .element = ELEMENT_INT32};
    return replaces ? BUILD_WITH(builder, OP_ARG_REDUCE, &best, merits)
                    : value_item(BUILD_WITH(builder, OP_TOP_K, &best, merits), 1);
}
