// Reductions, running totals, norms and sorting.
#include "formats/pytorch/read/operators.h"

#include <math.h>

static Value *reduce(Import *import, Value *x, Reduction reduction) {
    return build_reduce(import->builder, x, reduction, pytorch_axes(import, "dim", x),
                        import_flag(import, "keepdim", false));
}

static Value *import_reduce(Import *import) {
    return reduce(import, pytorch_operand(import), (Reduction)import->variant);
}

// Here an empty list of axes means none.
static Value *import_any_or_all(Import *import) {
    Value *x = build_cast(import->builder, pytorch_self(import), ELEMENT_BOOL);
    Value *y = reduce(import, x, (Reduction)import->variant);
    return pytorch_argument(import, "dim") && !import_integers(import, "dim").count ? x : y;
}

static Value *import_count_nonzero(Import *import) {
    Value *x = build_cast(import->builder, pytorch_self(import), ELEMENT_BOOL);
    return reduce(import, build_cast(import->builder, x, ELEMENT_INT32), REDUCTION_SUM);
}

static Value *import_position(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    int rank = value_rank(x);
    bool is_flat = !pytorch_argument(import, "dim") || !rank,
         keeps = import_flag(import, "keepdim", false);
    if (x->type.element == ELEMENT_BOOL)
        x = build_cast(builder, x, ELEMENT_INT32);
    Attributes search = {.axis = pytorch_axis(import, "dim", x, 0),
                         .reduction = (Reduction)import->variant,
                         .keep_dims = keeps,
                         .element = ELEMENT_INT64};
    Value *y = BUILD_WITH(builder, OP_ARG_REDUCE, &search, is_flat ? build_vector(builder, x) : x);
    return is_flat ? build_reshape(builder, y, shape_filled(keeps ? rank : 0, 1)) : y;
}

// Of two tensors, of a whole one, or along an axis with the positions.
static Value *import_extreme(Import *import) {
    if (pytorch_argument(import, "other")) {
        import->variant = import->variant == REDUCTION_MAXIMUM ? OP_MAXIMUM : OP_MINIMUM;
        return pytorch_import_binary(import);
    }
    return BUNDLE(import->context, import_reduce(import),
                  pytorch_argument(import, "dim") ? import_position(import) : NULL);
}

static Value *import_both_extremes(Import *import) {
    Value *x = pytorch_self(import);
    return BUNDLE(import->context, reduce(import, x, REDUCTION_MINIMUM),
                  reduce(import, x, REDUCTION_MAXIMUM));
}

// The variance, or its root if the variant says so; and the mean.
static Value *import_variance(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Value *x = pytorch_operand(import);
    Axes axes = pytorch_axes(import, "dim", x);
    double correction = pytorch_real(import, "correction", import_flag(import, "unbiased", true));
    Value *mean = build_reduce(builder, x, REDUCTION_MEAN, axes, true);
    Value *y = reduce(import, BUILD(builder, OP_SQUARED_DIFFERENCE, x, mean), REDUCTION_MEAN);
    if (correction != 0) {
        Shape reduced = shape_without(value_shape(x), axes_range(0, value_rank(x)) & ~axes);
        Value *count =
            build_cast(builder, build_size(builder, ELEMENT_INT64, shape_count(context, &reduced)),
                       ELEMENT_FLOAT32);
        Value *freedom =
            build_relu(builder, build_with_scalar(builder, OP_SUBTRACT, count, correction));
        y = BUILD(builder, OP_MULTIPLY, y,
                  build_cast(builder, BUILD(builder, OP_DIVIDE, count, freedom), x->type.element));
    }
    return BUNDLE(context, import->variant ? BUILD(builder, OP_SQRT, y) : y,
                  build_reshape(builder, mean, *value_shape(y)));
}

static Value *norm(Builder *builder, Value *x, double order, Axes axes, bool keeps) {
    if (order == 2 && axes)
        return build_reduce(builder, x, REDUCTION_L2, axes, keeps);
    x = order == 0 ? BUILD(builder, OP_ABS, BUILD(builder, OP_SIGN, x)) : BUILD(builder, OP_ABS, x);
    if (isinf(order))
        return build_reduce(builder, x, order > 0 ? REDUCTION_MAXIMUM : REDUCTION_MINIMUM, axes,
                            keeps);
    if (order == 0 || order == 1)
        return build_reduce(builder, x, REDUCTION_SUM, axes, keeps);
    x = build_reduce(builder, build_with_scalar(builder, OP_POWER, x, order), REDUCTION_SUM, axes,
                     keeps);
    return build_with_scalar(builder, OP_POWER, x, 1 / order);
}

// The variant says that an order over two axes means the norm of a matrix.
static Value *import_norm(Import *import) {
    static const char *const names[] = {"fro", NULL};
    Value *x = pytorch_operand(import);
    Axes axes = pytorch_axes(import, "dim", x);
    const SourceAttribute *given = import_attribute(import, "ord");
    double order = 2;
    if (given && given->kind == SOURCE_STRINGS) {
        import_choice(import, "ord", names, 0);
    } else {
        REQUIRE(import->context, !import->variant || !given || axes_count(axes) == 1,
                "of the norms of a matrix, nnferry has only Frobenius'");
        order = pytorch_real(import, given ? "ord" : "p", 2);
    }
    return norm(import->builder, x, order, axes, import_flag(import, "keepdim", false));
}

static Value *import_cosine_similarity(Import *import) {
    Builder *builder = import->builder;
    Value *pair[] = {pytorch_as_result(import, "x1"), pytorch_as_result(import, "x2")};
    Shape shape = shape_broadcast(import->context, value_shape(pair[0]), value_shape(pair[1]));
    Axes axes = AXIS(axis_checked(import->context, import_integer(import, "dim", 1), shape.rank));
    double least = pytorch_real(import, "eps", 1e-8);
    for (int i = 0; i < 2; i++)
        pair[i] =
            BUILD_WITH(builder, OP_L2_NORMALIZE, ATTRIBUTES(.axes = axes, .epsilon = least * least),
                       build_expand(builder, pair[i], shape));
    return build_reduce(builder, BUILD(builder, OP_MULTIPLY, pair[0], pair[1]), REDUCTION_SUM, axes,
                        false);
}

static Value *distance(Import *import, Value *a, Value *b) {
    Value *way = BUILD(import->builder, OP_SUBTRACT, a, b);
    return norm(import->builder, way, pytorch_real(import, "p", 2),
                AXIS(MAXIMUM(value_rank(way) - 1, 0)), import_flag(import, "keepdim", false));
}

static Value *import_pairwise_distance(Import *import) {
    Value *shifted = build_with_scalar(import->builder, OP_ADD, pytorch_as_result(import, "x1"),
                                       pytorch_real(import, "eps", 1e-6));
    return distance(import, shifted, pytorch_as_result(import, "x2"));
}

// Between each row of a and each row of b.
static Value *all_distances(Import *import, Value *a, Value *b) {
    REQUIRE(import->context, value_rank(a) >= 2 && value_rank(b) >= 2,
            "its inputs must be matrices");
    return distance(import, build_unsqueeze(import->builder, a, AXIS(value_rank(a) - 1)),
                    build_unsqueeze(import->builder, b, AXIS(value_rank(b) - 2)));
}

static Value *import_cross_distances(Import *import) {
    import_ignore(import, "compute_mode");
    return all_distances(import, pytorch_value(import, "x1"), pytorch_value(import, "x2"));
}

static Value *import_own_distances(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    Value *pairs = build_triangle(builder, value_dim(x, 0), value_dim(x, 0), dim_of(1), true);
    return BUILD(builder, OP_GATHER_ND, all_distances(import, x, x),
                 BUILD(builder, OP_NON_ZERO, pairs));
}

static Value *import_cumulative_sum(Import *import) {
    Value *x = pytorch_operand(import);
    int axis = pytorch_axis(import, "dim", x, 0);
    return value_rank(x)
               ? BUILD_WITH(import->builder, OP_CUMULATIVE_SUM, ATTRIBUTES(.axis = axis), x)
               : x;
}

// Each round doubles the run of elements that a place has taken in.
static Value *import_running(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_operand(import);
    int axis = pytorch_axis(import, "dim", x, 0);
    int64_t size = value_rank(x) ? value_size(x, axis) : 1;
    for (int64_t run = 1; run < size; run *= 2) {
        Value *later = BUILD(builder, (Operator)import->variant,
                             build_slice(builder, x, axis, dim_of(0), dim_of(size - run)),
                             build_slice(builder, x, axis, dim_of(run), dim_of(size - run)));
        x = CONCAT(builder, axis, build_slice(builder, x, axis, dim_of(0), dim_of(run)), later);
    }
    return x;
}

static Value *import_difference(Import *import) {
    enum { HIGHEST_ORDER = 64 };
    static const char *const names[] = {"prepend", "self", "append"};
    Builder *builder = import->builder;
    int axis = pytorch_axis(import, "dim", pytorch_self(import), -1),
        order = import_int(import, "n", 1);
    REQUIRE(import->context, order <= HIGHEST_ORDER, "its order is above %d", HIGHEST_ORDER);
    Values parts = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (pytorch_argument(import, names[i]) && (order || i == 1))
            PUSH(import->context->arena, parts, pytorch_as_result(import, names[i]));
    Value *x = build_concat(builder, parts.items, (int)parts.count, axis);
    for (int i = 0; i < order; i++) {
        Dim size = dim_subtract(import->context, value_dim(x, axis), dim_of(1));
        x = BUILD(builder, x->type.element == ELEMENT_BOOL ? OP_XOR : OP_SUBTRACT,
                  build_slice(builder, x, axis, dim_of(1), size),
                  build_slice(builder, x, axis, dim_of(0), size));
    }
    return x;
}

static Value *best(Builder *builder, Value *x, int axis, Dim count, bool is_descending) {
    if (x->type.element == ELEMENT_BOOL)
        x = build_cast(builder, x, ELEMENT_INT32);
    return BUILD_WITH(builder, OP_TOP_K,
                      ATTRIBUTES(.axis = axis, .count = count, .smallest = !is_descending,
                                 .element = ELEMENT_INT64),
                      x);
}

enum { TOP, SORT, SORTING_POSITIONS };

static Value *import_sort(Import *import) {
    import_ignore(import, "sorted stable");
    Value *x = pytorch_self(import);
    int axis = pytorch_axis(import, "dim", x, -1);
    bool is_descending = import->variant == TOP ? import_flag(import, "largest", true)
                                                : import_flag(import, "descending", false);
    Value *sorted =
        best(import->builder, x, axis, pytorch_dim(import, "k", value_dim(x, axis)), is_descending);
    return import->variant == SORTING_POSITIONS ? value_item(sorted, 1) : sorted;
}

// The k-th smallest. The median is the lower of two middle values.
static Value *import_ranked(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    if (import->output_count == 1)
        x = build_vector(builder, x);
    int axis = pytorch_axis(import, "dim", x, -1);
    Dim count = pytorch_dim(import, "k", dim_ceil_divide(context, value_dim(x, axis), dim_of(2)));
    Value *sorted = best(builder, x, axis, count, false), *results[2];
    for (int i = 0; i < 2; i++) {
        results[i] = build_index(builder, value_item(sorted, i), axis,
                                 dim_subtract(context, count, dim_of(1)));
        if (import_flag(import, "keepdim", false))
            results[i] = build_unsqueeze(builder, results[i], AXIS(axis));
    }
    return value_bundle(context, results, 2);
}

const ImportRow pytorch_reduction_imports[] = {
    {"aten._cdist_forward", import_cross_distances},
    {"aten._pdist_forward", import_own_distances},
    {"aten.all", import_any_or_all, REDUCTION_MINIMUM},
    {"aten.amax", import_reduce, REDUCTION_MAXIMUM},
    {"aten.amin", import_reduce, REDUCTION_MINIMUM},
    {"aten.aminmax", import_both_extremes},
    {"aten.any", import_any_or_all, REDUCTION_MAXIMUM},
    {"aten.argmax", import_position, REDUCTION_MAXIMUM},
    {"aten.argmin", import_position, REDUCTION_MINIMUM},
    {"aten.argsort", import_sort, SORTING_POSITIONS},
    {"aten.cdist", import_cross_distances},
    {"aten.cosine_similarity", import_cosine_similarity},
    {"aten.count_nonzero", import_count_nonzero},
    {"aten.cummax", import_running, OP_MAXIMUM},
    {"aten.cummin", import_running, OP_MINIMUM},
    {"aten.cumprod", import_running, OP_MULTIPLY},
    {"aten.cumsum", import_cumulative_sum},
    {"aten.diff", import_difference},
    {"aten.frobenius_norm", import_norm, false},
    {"aten.kthvalue", import_ranked},
    {"aten.linalg_norm", import_norm, true},
    {"aten.linalg_vector_norm", import_norm, false},
    {"aten.logsumexp", import_reduce, REDUCTION_LOG_SUM_EXP},
    {"aten.max", import_extreme, REDUCTION_MAXIMUM},
    {"aten.mean", import_reduce, REDUCTION_MEAN},
    {"aten.median", import_ranked},
    {"aten.min", import_extreme, REDUCTION_MINIMUM},
    {"aten.norm", import_norm, false},
    {"aten.pairwise_distance", import_pairwise_distance},
    {"aten.pdist", import_own_distances},
    {"aten.prod", import_reduce, REDUCTION_PRODUCT},
    {"aten.sort", import_sort, SORT},
    {"aten.std", import_variance, true},
    {"aten.std_mean", import_variance, true},
    {"aten.sum", import_reduce, REDUCTION_SUM},
    {"aten.topk", import_sort, TOP},
    {"aten.var", import_variance, false},
    {"aten.var_mean", import_variance, false},
    {NULL},
};
