// Sorting, and what follows from it: ranks, quantiles, distinct items and histograms.
#include "build/formula.h"
#include "build/ordering.h"
#include "formats/pytorch/read/operators.h"

#include <math.h>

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

static Value *import_sort_first_axis(Import *import) {
    return value_item(build_sorted(import->builder, pytorch_self(import), 0), 0);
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

// The input's lanes along `dim`, or all of it, as sorted rows in which the NaNs come last.
typedef struct {
    Value *sorted, *positions; // [lanes, length]
    Value *counts;             // float32 [lanes, 1]: of the numbers that are no NaNs
    Shape shape;               // of a result with one number for each lane
} Ranking;

static Ranking ranking_of(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    Axes axes = pytorch_axes(import, "dim", x);
    Ranking ranking = {.shape = *value_shape(build_reduce(builder, x, REDUCTION_MAXIMUM, axes,
                                                          import_flag(import, "keepdim", false)))};
    int kept = value_rank(x) - axes_count(axes);
    x = build_flatten(builder,
                      build_transpose(builder, x, permutation_gathering(value_rank(x), axes, kept)),
                      kept);
    Value *is_number = BUILD(builder, OP_EQUAL, x, x);
    ranking.positions = value_item(
        build_sorted(
            builder,
            element_is_float(x->type.element) ? FORMULA(builder, "x: x == x ? x : inf", x) : x, 1),
        1);
    ranking.sorted =
        BUILD_WITH(builder, OP_GATHER_ELEMENTS, ATTRIBUTES(.axis = 1), x, ranking.positions);
    ranking.counts = build_reduce(builder, build_cast(builder, is_number, ELEMENT_FLOAT32),
                                  REDUCTION_SUM, AXIS(1), true);
    return ranking;
}

static Value *at_ranks(Builder *builder, Value *rows, Value *ranks) {
    return BUILD_WITH(builder, OP_GATHER_ELEMENTS, ATTRIBUTES(.axis = 1), rows,
                      build_cast(builder, ranks, ELEMENT_INT32));
}

static Value *import_median_of_numbers(Import *import) {
    Builder *builder = import->builder;
    Ranking ranking = ranking_of(import);
    Value *middle = FORMULA(builder, "n: Floor(Maximum(n - 1, 0) / 2)", ranking.counts);
    return BUNDLE(
        import->context,
        build_reshape(builder, at_ranks(builder, ranking.sorted, middle), ranking.shape),
        build_reshape(builder, at_ranks(builder, ranking.positions, middle), ranking.shape));
}

// The variant says whether it passes over NaNs.
static Value *import_quantile(Import *import) {
    static const char *const names[] = {"linear", "lower", "higher", "midpoint", "nearest", NULL};
    static const char *const ranks[] = {"r: r", "r: Floor(r)", "r: Ceil(r)",
                                        "r: (Floor(r) + Ceil(r)) / 2", "r: Round(r)"};
    Builder *builder = import->builder;
    Ranking ranking = ranking_of(import);
    Value *shares = build_cast(builder, pytorch_value(import, "q"), ELEMENT_FLOAT32);
    Value *rank = FORMULA(builder, "q n: q * Maximum(n - 1, 0)", shares, ranking.counts);
    rank = FORMULA(builder, ranks[import_choice(import, "interpolation", names, 0)], rank);
    Value *below = BUILD(builder, OP_FLOOR, rank);
    Value *y = FORMULA(builder, "a b t: a + (b - a) * t", at_ranks(builder, ranking.sorted, below),
                       at_ranks(builder, ranking.sorted, BUILD(builder, OP_CEIL, rank)),
                       build_cast(builder, BUILD(builder, OP_SUBTRACT, rank, below),
                                  ranking.sorted->type.element));
    if (!import->variant)
        y = FORMULA(builder, "y n all: n < all ? nan : y", y, ranking.counts,
                    build_cast(builder,
                               build_size(builder, ELEMENT_INT32, value_dim(ranking.sorted, 1)),
                               ELEMENT_FLOAT32));
    return build_reshape(builder, build_move_axis(builder, y, 1, 0),
                         value_rank(shares) ? shape_inserted(import->context, &ranking.shape, 0,
                                                             value_dim(shares, 0))
                                            : ranking.shape);
}

// The variant is the order. On a CPU, PyTorch sorts whether it is asked to or not.
static Value *import_unique(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "sorted");
    Value *x = pytorch_self(import),
          *nothing = build_filled(builder, ELEMENT_INT64, &SHAPE(dim_of(0)), 0);
    bool has_axis = pytorch_argument(import, "dim");
    Unique unique = build_unique(builder, has_axis ? x : build_vector(builder, x),
                                 pytorch_axis(import, "dim", x, 0), (UniqueOrder)import->variant);
    bool has_inverse = import_flag(import, "return_inverse", false),
         has_counts = import_flag(import, "return_counts", false);
    return BUNDLE(import->context, unique.items,
                  has_axis      ? unique.inverse
                  : has_inverse ? build_reshape(builder, unique.inverse, *value_shape(x))
                                : nothing,
                  has_axis || has_counts ? unique.counts : nothing);
}

// How much of `weights` falls into each of the bins. Both are vectors.
static Value *tally(Builder *builder, Value *bins, Value *weights, Dim count) {
    return pytorch_scatter_along(builder,
                                 build_filled(builder, weights->type.element, &SHAPE(count), 0), 0,
                                 bins, weights, REDUCTION_SUM);
}

// Equal bounds stand for those of the data.
static Value *import_histogram(Import *import) {
    Builder *builder = import->builder;
    Value *x = build_vector(builder, pytorch_self(import));
    x = element_is_float(x->type.element) ? x : build_cast(builder, x, ELEMENT_FLOAT32);
    int count = import_positive(import, "bins", 100);
    double low = pytorch_real(import, "min", 0), high = pytorch_real(import, "max", 0);
    Value *bounds = BUNDLE(import->context, build_scalar_like(builder, x, low),
                           build_scalar_like(builder, x, high));
    if (low == high && !dim_is(value_dim(x, 0), 0))
        bounds = FORMULA(builder, "a b: margin = Number(a == b); a - margin, b + margin",
                         build_reduce(builder, x, REDUCTION_MINIMUM, AXIS(0), false),
                         build_reduce(builder, x, REDUCTION_MAXIMUM, AXIS(0), false));
    Value *votes = FORMULA(
        builder,
        "x a b n: counts = x >= a & x <= b;"
        "counts ? Minimum(Floor((x - a) * n / (b - a)), n - 1) : 0, Number(counts)",
        x, value_item(bounds, 0), value_item(bounds, 1), build_scalar_like(builder, x, count));
    return tally(builder, build_cast(builder, value_item(votes, 0), ELEMENT_INT32),
                 value_item(votes, 1), dim_of(count));
}

static Value *import_bin_count(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import), *weights = pytorch_optional(import, "weights");
    Value *highest = build_reduce(
        builder,
        build_pad_axis(builder, FORMULA(builder, "x: x + 1", x), 0, dim_of(1), dim_of(0), NULL),
        REDUCTION_MAXIMUM, AXIS(0), false);
    Dim count = dim_maximum(import->context, *build_contents(builder, highest, ANY_SIZE).items,
                            pytorch_dim(import, "minlength", dim_of(0)));
    return tally(builder, x,
                 weights ? weights : build_filled(builder, ELEMENT_INT32, value_shape(x), 1),
                 count);
}

const ImportRow pytorch_reduction_ordering_imports[] = {
    {"aten._unique2", import_unique, UNIQUE_SORTED},
    {"aten.argsort", import_sort, SORTING_POSITIONS},
    {"aten.bincount", import_bin_count},
    {"aten.histc", import_histogram},
    {"aten.kthvalue", import_ranked},
    {"aten.median", import_ranked},
    {"aten.msort", import_sort_first_axis},
    {"aten.nanmedian", import_median_of_numbers},
    {"aten.nanquantile", import_quantile, true},
    {"aten.quantile", import_quantile, false},
    {"aten.sort", import_sort, SORT},
    {"aten.topk", import_sort, TOP},
    {"aten.unique_consecutive", import_unique, UNIQUE_IN_RUNS},
    {"aten.unique_dim", import_unique, UNIQUE_SORTED},
    {NULL},
};
