#include "build/linear_algebra.h"

#include "build/formula.h"
#include "build/shorthand.h"

static int64_t order_of(Builder *builder, const Value *a) {
    int64_t order = value_size(a, -1);
    REQUIRE(builder->context, element_is_float(a->type.element) && value_size(a, -2) == order,
            "it needs square matrices of floats");
    if (order > LARGEST_SOLVED_MATRIX)
        fail_at_limit(builder->context, "its matrix has more than the limit of %d rows",
                      LARGEST_SOLVED_MATRIX);
    return order;
}

// int32 [rows, 1]
static Value *build_row_numbers(Builder *builder, Dim rows) {
    return build_unsqueeze(builder, build_iota(builder, ELEMENT_INT32, rows), AXIS(1));
}

Value *build_identity_matrix(Builder *builder, Element element, Dim rows, Dim columns) {
    return build_cast(builder,
                      BUILD(builder, OP_EQUAL, build_row_numbers(builder, rows),
                            build_iota(builder, ELEMENT_INT32, columns)),
                      element);
}

// Gauss and Jordan's step: it swaps the row with the largest pivot into place k, and clears column
// k in the others. Returns the pivot, [..., 1, 1], negated if rows were swapped. Where it `spares`
// a singular matrix, a pivot of zero clears nothing.
static Value *eliminate(Builder *builder, Value **matrix, int64_t k, bool spares) {
    Value *m = *matrix, *here = build_scalar(builder, ELEMENT_INT32, (double)k);
    int row_axis = value_rank(m) - 2;
    Value *rows = build_row_numbers(builder, value_dim(m, -2));
    Value *candidates = build_slice(builder, build_slice(builder, m, -1, dim_of(k), dim_of(1)), -2,
                                    dim_of(k), dim_of(value_size(m, -2) - k));
    Attributes search = {.axis = row_axis,
                         .reduction = REDUCTION_MAXIMUM,
                         .keep_dims = true,
                         .element = ELEMENT_INT32};
    Value *best = BUILD(
        builder, OP_ADD,
        BUILD_WITH(builder, OP_ARG_REDUCE, &search, BUILD(builder, OP_ABS, candidates)), here);
    Value *is_best = BUILD(builder, OP_EQUAL, rows, best);
    Value *row = build_reduce(builder, FORMULA(builder, "m is_best: is_best ? m : 0", m, is_best),
                              REDUCTION_SUM, AXIS(row_axis), true);
    Value *pivot = build_slice(builder, row, -1, dim_of(k), dim_of(1));
    row = FORMULA(builder, spares ? "row p: row / (p == 0 ? 1 : p)" : "row p: row / p", row, pivot);
    m = BUILD(builder, OP_SELECT, is_best, build_slice(builder, m, -2, dim_of(k), dim_of(1)), m);
    *matrix = FORMULA(builder, "m column row i k: i == k ? row : m - column * row", m,
                      build_slice(builder, m, -1, dim_of(k), dim_of(1)), row, rows, here);
    return FORMULA(builder, "p best k: best == k ? p : -p", pivot, best, here);
}

Value *build_solved(Builder *builder, Value *a, Value *b) {
    int64_t order = order_of(builder, a);
    Value *sides[] = {a, b};
    for (int i = 0; i < 2; i++) {
        Shape shape = *value_shape(i ? a : b);
        REQUIRE(builder->context, shape.rank >= 2, "it needs matrices");
        shape.dims[shape.rank - 1] = dim_of(1);
        sides[i] = build_expand(builder, sides[i], shape);
    }
    Value *both = build_concat(builder, sides, 2, value_rank(sides[0]) - 1);
    for (int64_t k = 0; k < order; k++)
        eliminate(builder, &both, k, false);
    return build_slice(builder, both, -1, dim_of(order), value_dim(b, -1));
}

Value *build_inverse(Builder *builder, Value *a) {
    Dim order = dim_of(order_of(builder, a));
    return build_solved(builder, a, build_identity_matrix(builder, a->type.element, order, order));
}

// [..., 1 + n]: a one, and numbers whose product is the determinant.
static Value *build_pivots(Builder *builder, Value *a) {
    int64_t order = order_of(builder, a);
    int last = value_rank(a) - 2;
    Shape shape = shape_without(value_shape(a), AXIS(last + 1));
    shape.dims[last] = dim_of(1);
    Value *pivots[1 + LARGEST_SOLVED_MATRIX] = {build_filled(builder, a->type.element, &shape, 1)};
    for (int64_t k = 0; k < order; k++)
        pivots[1 + k] = build_reshape(builder, eliminate(builder, &a, k, true), shape);
    return build_concat(builder, pivots, 1 + (int)order, last);
}

Value *build_determinant(Builder *builder, Value *a) {
    Value *pivots = build_pivots(builder, a);
    return build_reduce(builder, pivots, REDUCTION_PRODUCT, AXIS(value_rank(pivots) - 1), false);
}

Value *build_log_determinant(Builder *builder, Value *a) {
    Value *pivots = build_pivots(builder, a);
    Value *sign = build_reduce(builder, BUILD(builder, OP_SIGN, pivots), REDUCTION_PRODUCT,
                               AXIS(value_rank(pivots) - 1), false);
    return BUNDLE(builder->context, sign, FORMULA(builder, "p: Sum(Log(Abs(p)))", pivots));
}

Value *build_triangular(Builder *builder, Value *a, bool is_upper) {
    return FORMULA(
        builder, "a is_kept: is_kept ? a : 0", a,
        build_triangle(builder, value_dim(a, -2), value_dim(a, -1), dim_of(0), is_upper));
}

// Each column is what is left of a's, and its outer product is then taken off.
Value *build_cholesky(Builder *builder, Value *a) {
    int64_t order = order_of(builder, a);
    Value *columns[LARGEST_SOLVED_MATRIX], *rows = build_row_numbers(builder, dim_of(order));
    for (int64_t k = 0; k < order; k++) {
        Value *column = build_slice(builder, a, -1, dim_of(k), dim_of(1));
        columns[k] = FORMULA(builder, "c p is_below: is_below ? c / Sqrt(p) : 0", column,
                             build_slice(builder, column, -2, dim_of(k), dim_of(1)),
                             build_with_scalar(builder, OP_GREATER_EQUAL, rows, (double)k));
        a = FORMULA(builder, "a c r: a - c * r", a, columns[k],
                    build_move_axis(builder, columns[k], -1, -2));
    }
    return order ? build_concat(builder, columns, (int)order, value_rank(a) - 1) : a;
}
