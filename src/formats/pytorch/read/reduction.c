// Reductions, running totals and norms.
#include "build/formula.h"
#include "build/ordering.h"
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

Value *pytorch_norm(Builder *builder, Value *x, double order, Axes axes, bool keeps) {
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

// For an order of 1 or infinity, of either sign: the extreme among the sums of columns or of rows.
static Value *matrix_norm(Import *import, Value *x, double order, int rows, int columns) {
    REQUIRE(import->context, fabs(order) == 1 || isinf(order),
            "nnferry has no norm of a matrix that needs its singular values");
    Value *sums = pytorch_norm(import->builder, x, 1, AXIS(isinf(order) ? columns : rows), true);
    Value *norm =
        build_reduce(import->builder, sums, order > 0 ? REDUCTION_MAXIMUM : REDUCTION_MINIMUM,
                     AXIS(rows) | AXIS(columns), import_flag(import, "keepdim", false));
    return build_relu(import->builder, norm); // which is 0 where there are no sums
}

// Whether an order over two axes means the norm of a matrix, and whether those are the last two
// unless others are named.
enum { OF_VECTORS, OF_EITHER, OF_MATRICES };

static Value *import_norm(Import *import) {
    static const char *const names[] = {"fro", NULL};
    Value *x = pytorch_operand(import);
    static const int64_t last_two[] = {-2, -1};
    Integers listed = import_integers(import, "dim");
    if (!listed.count &&
        (import->variant == OF_MATRICES || (import->variant == OF_EITHER && value_rank(x) == 2)))
        listed = (Integers){2, last_two};
    Axes axes = listed.count && value_rank(x)
                    ? axes_checked(import->context, listed.items, listed.count, value_rank(x))
                    : axes_range(0, value_rank(x));
    const SourceAttribute *given = import_attribute(import, "ord");
    bool is_named =
        given && given->kind == SOURCE_STRINGS && import_choice(import, "ord", names, 0) == 0;
    double order = is_named ? 2 : pytorch_real(import, given ? "ord" : "p", 2);
    if (import->variant != OF_VECTORS && given && !is_named && listed.count == 2)
        return matrix_norm(import, x, order,
                           axis_checked(import->context, listed.items[0], value_rank(x)),
                           axis_checked(import->context, listed.items[1], value_rank(x)));
    return pytorch_norm(import->builder, x, order, axes, import_flag(import, "keepdim", false));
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
    return pytorch_norm(import->builder, way, pytorch_real(import, "p", 2),
                        AXIS(MAXIMUM(value_rank(way) - 1, 0)),
                        import_flag(import, "keepdim", false));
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

// An extreme also gives its latest position.
static Value *import_running(Import *import) {
    Builder *builder = import->builder;
    Value *given = pytorch_operand(import),
          *x = value_rank(given) ? given : build_vector(builder, given);
    Attributes running = {.axis = pytorch_axis(import, "dim", x, 0)};
    Value *y = build_running(builder, x, (Reduction)import->variant, &running), *positions = NULL;
    if (import->output_count > 1) {
        positions = build_along_axis(builder,
                                     build_iota(builder, ELEMENT_INT32, value_dim(x, running.axis)),
                                     running.axis, value_rank(x));
        positions = FORMULA(builder, "i x y: x == y | x != x ? i : 0", positions, x, y);
        positions =
            build_reshape(builder, build_running(builder, positions, REDUCTION_MAXIMUM, &running),
                          *value_shape(given));
    }
    return BUNDLE(import->context, build_reshape(builder, y, *value_shape(given)), positions);
}

// Each element along an axis, combined with the one before it.
static Value *with_neighbours(Builder *builder, Operator op, Value *x, int axis) {
    Context *context = builder->context;
    Dim size = value_dim(x, axis),
        count = dim_maximum(context, dim_subtract(context, size, dim_of(1)), dim_of(0));
    return BUILD(builder, op,
                 build_slice(builder, x, axis, dim_subtract(context, size, count), count),
                 build_slice(builder, x, axis, dim_of(0), count));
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
    for (int i = 0; i < order; i++)
        x = with_neighbours(builder, x->type.element == ELEMENT_BOOL ? OP_XOR : OP_SUBTRACT, x,
                            axis);
    return x;
}

static Value *import_whole_distance(Import *import) {
    Value *way = BUILD(import->builder, OP_SUBTRACT, pytorch_operand(import),
                       pytorch_as_result(import, "other"));
    return pytorch_norm(import->builder, way, pytorch_real(import, "p", 2),
                        axes_range(0, value_rank(way)), false);
}

// Shortens each slice along `dim` whose norm is too large.
static Value *import_renormalize(Import *import) {
    Value *x = pytorch_operand(import);
    Axes others = axes_range(0, value_rank(x)) & ~AXIS(pytorch_axis(import, "dim", x, 0));
    return FORMULA(import->builder, "x norm most: x * (norm > most ? most / (norm + 1e-7) : 1)", x,
                   pytorch_norm(import->builder, x, pytorch_real(import, "p", 2), others, true),
                   pytorch_as_result(import, "maxnorm"));
}

// The variant says whether it is the mean.
static Value *import_without_nans(Import *import) {
    Builder *builder = import->builder;
    Value *terms = FORMULA(builder, "x: x == x ? x : 0, Number(x == x)", pytorch_operand(import));
    Value *sum = reduce(import, value_item(terms, 0), REDUCTION_SUM);
    return import->variant
               ? BUILD(builder, OP_DIVIDE, sum, reduce(import, value_item(terms, 1), REDUCTION_SUM))
               : sum;
}

static Value *import_sum_to_size(Import *import) {
    Value *x = pytorch_operand(import);
    Shape shape = pytorch_shape(import, "size");
    REQUIRE(import->context, shape.rank <= value_rank(x),
            "its result has more axes than its input");
    Shape padded = shape_padded(&shape, value_rank(x));
    return build_reshape(
        import->builder,
        build_reduce(import->builder, x, REDUCTION_SUM, shape_unit_axes(&padded), true), shape);
}

static Value *import_vector_product(Import *import) {
    Value *terms = BUILD(import->builder, OP_MULTIPLY, pytorch_as_result(import, "x"),
                         pytorch_as_result(import, "y"));
    return build_reduce(import->builder, terms, REDUCTION_SUM,
                        AXIS(pytorch_axis(import, "dim", terms, -1)), false);
}

// The variant says whether it gives the running total.
static Value *import_trapezoids(Import *import) {
    Builder *builder = import->builder;
    Value *y = pytorch_as_result(import, "y"), *x = pytorch_find_argument(import, "x");
    int axis = pytorch_axis(import, "dim", y, -1) - value_rank(y);
    Value *widths = x ? NULL : build_scalar_like(builder, y, pytorch_real(import, "dx", 1));
    if (x)
        widths = with_neighbours(
            builder, OP_SUBTRACT,
            value_rank(x) == 1 ? build_along_axis(builder, x, axis, value_rank(y))
                               : build_reshape(builder, x,
                                               shape_padded(value_shape(x),
                                                            MAXIMUM(value_rank(x), value_rank(y)))),
            axis);
    Value *areas = FORMULA(builder, "sums widths: sums * widths / 2",
                           with_neighbours(builder, OP_ADD, y, axis), widths);
    axis += value_rank(areas);
    return import->variant ? BUILD_WITH(builder, OP_CUMULATIVE_SUM, ATTRIBUTES(.axis = axis), areas)
                           : build_reduce(builder, areas, REDUCTION_SUM, AXIS(axis), false);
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
    {"aten.cdist", import_cross_distances},
    {"aten.cosine_similarity", import_cosine_similarity},
    {"aten.count_nonzero", import_count_nonzero},
    {"aten.cummax", import_running, REDUCTION_MAXIMUM},
    {"aten.cummin", import_running, REDUCTION_MINIMUM},
    {"aten.cumprod", import_running, REDUCTION_PRODUCT},
    {"aten.cumsum", import_cumulative_sum},
    {"aten.cumulative_trapezoid", import_trapezoids, true},
    {"aten.diff", import_difference},
    {"aten.dist", import_whole_distance},
    {"aten.frobenius_norm", import_norm, OF_VECTORS},
    {"aten.linalg_matrix_norm", import_norm, OF_MATRICES},
    {"aten.linalg_norm", import_norm, OF_EITHER},
    {"aten.linalg_vecdot", import_vector_product},
    {"aten.linalg_vector_norm", import_norm, OF_VECTORS},
    {"aten.logcumsumexp", import_running, REDUCTION_LOG_SUM_EXP},
    {"aten.logsumexp", import_reduce, REDUCTION_LOG_SUM_EXP},
    {"aten.max", import_extreme, REDUCTION_MAXIMUM},
    {"aten.mean", import_reduce, REDUCTION_MEAN},
    {"aten.min", import_extreme, REDUCTION_MINIMUM},
    {"aten.nanmean", import_without_nans, true},
    {"aten.nansum", import_without_nans, false},
    {"aten.norm", import_norm, OF_VECTORS},
    {"aten.pairwise_distance", import_pairwise_distance},
    {"aten.pdist", import_own_distances},
    {"aten.prod", import_reduce, REDUCTION_PRODUCT},
    {"aten.renorm", import_renormalize},
    {"aten.special_logsumexp", import_reduce, REDUCTION_LOG_SUM_EXP},
    {"aten.std", import_variance, true},
    {"aten.std_mean", import_variance, true},
    {"aten.sum", import_reduce, REDUCTION_SUM},
    {"aten.sum_to_size", import_sum_to_size},
    {"aten.trapezoid", import_trapezoids, false},
    {"aten.trapz", import_trapezoids, false},
    {"aten.var", import_variance, false},
    {"aten.var_mean", import_variance, false},
    {NULL},
};
