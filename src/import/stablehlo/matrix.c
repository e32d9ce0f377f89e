// dot_general, as one MatMul. Its result has the batch axes, then the left operand's other axes,
// and then the right's.
#include "import/stablehlo/operators.h"

typedef struct {
    View view;
    AxisList batch, inner; // the axes that both operands have; the inner ones are summed over
    AxisList stacked;      // axes of its own that stay apart, and along which the other broadcasts
    AxisList rows;         // the rest, which become one axis
    int places[MAX_RANK];  // of its axes in the result
} Factor;

// Appends the operand's own axes to `shape`, and for the left operand the batch axes before them.
static Factor factor_of(Import *import, int side, Shape *shape) {
    Context *context = import->context;
    Value *x = build_cast(import->builder, import_input(import, side),
                          stablehlo_result_type(import, 0).element);
    int rank = value_rank(x);
    Factor factor = {
        view_behind(import->builder, x),
        stablehlo_axes(import, side ? "rhs_batching_dimensions" : "lhs_batching_dimensions", rank),
        stablehlo_axes(import, side ? "rhs_contracting_dimensions" : "lhs_contracting_dimensions",
                       rank)};
    if (import->variant && rank) // a plain product of vectors or matrices
        factor.inner = (AxisList){1, {side ? 0 : rank - 1}};
    factor.rows = axis_list_of(axes_range(0, rank) & ~axis_list_set(&factor.batch) &
                               ~axis_list_set(&factor.inner));
    for (int i = 0; i < factor.batch.count; i++) {
        factor.places[factor.batch.items[i]] = i;
        if (!side)
            shape_append(context, shape, value_dim(x, factor.batch.items[i]));
    }
    for (int i = 0; i < factor.rows.count; i++) {
        factor.places[factor.rows.items[i]] = shape->rank;
        shape_append(context, shape, value_dim(x, factor.rows.items[i]));
    }
    return factor;
}

static void stack_axes(Factor *factor, Axes axes) {
    factor->stacked = axis_list_of(axes);
    factor->rows = axis_list_of(axis_list_set(&factor->rows) & ~axes);
}

static Axes long_rows(const Factor *factor) {
    return axis_list_set(&factor->rows) & ~shape_unit_axes(&factor->view.shape);
}

// In grouped-query attention an operand has positions, and heads that share a key head. Merging the
// two would hide the pattern, so the shorter axis stays apart; of equal ones, the outer in memory.
static void stack_group(Context *context, Factor *factor) {
    AxisList axes = axis_list_of(long_rows(factor));
    int64_t lengths[2];
    for (int i = 0; i < 2; i++)
        lengths[i] = dim_range(context, factor->view.shape.dims[axes.items[i]]).high;
    const int *sources = factor->view.sources;
    bool is_second = lengths[0] == lengths[1] ? sources[axes.items[1]] < sources[axes.items[0]]
                                              : lengths[1] < lengths[0];
    stack_axes(factor, AXIS(axes.items[is_second]));
}

// [batch..., stacked..., rows, inner], or with the last two swapped. `missing` axes of size 1 stand
// for the stacked ones of the other factor. A batch axis may have size 1 too.
static Value *build_matrices(Builder *builder, const Factor *factor, int missing,
                             bool is_inner_first) {
    Context *context = builder->context;
    AxisList order = factor->batch;
    axis_list_extend(context, &order, &factor->stacked);
    for (int i = 0; i < missing; i++)
        axis_list_append(context, &order, NO_AXIS);
    int leading = order.count;
    axis_list_extend(context, &order, is_inner_first ? &factor->inner : &factor->rows);
    int middle = order.count;
    axis_list_extend(context, &order, is_inner_first ? &factor->rows : &factor->inner);
    Value *x = view_arranged(builder, &factor->view, &order);
    Shape whole = axis_list_shape(&order, &factor->view.shape);
    for (int axis = 0; axis < order.count; axis++)
        if (axis < leading || !dim_is(value_dim(x, axis), 1))
            whole.dims[axis] = value_dim(x, axis);
    Shape shape = shape_without(&whole, axes_range(leading, whole.rank));
    shape_append(context, &shape, shape_product(context, &whole, leading, middle));
    shape_append(context, &shape, shape_product(context, &whole, middle, whole.rank));
    return build_reshape(builder, build_expand(builder, x, whole), shape);
}

static bool has_inner_first(const Factor *factor) {
    return factor->inner.count && factor->rows.count &&
           factor->inner.items[0] < factor->rows.items[factor->rows.count - 1];
}

static void append_places(Context *context, const Factor *factor, const AxisList *axes,
                          AxisList *places) {
    for (int i = 0; i < axes->count; i++)
        axis_list_append(context, places, factor->places[axes->items[i]]);
}

static Value *build_product(Builder *builder, const Factor *a, const Factor *b, Shape shape) {
    Context *context = builder->context;
    bool has_weights = !a->batch.count && value_is_foldable(b->view.base);
    Attributes swaps = {.transpose_a = !has_weights && has_inner_first(a),
                        .transpose_b = b->inner.count && !has_inner_first(b)};
    Value *left = build_matrices(builder, a, b->stacked.count, swaps.transpose_a);
    Value *right =
        build_matrices(builder, b, a->batch.count ? a->stacked.count : 0, !swaps.transpose_b);
    Value *product = a->inner.count ? BUILD_WITH(builder, OP_MATMUL, &swaps, left, right)
                                    : BUILD(builder, OP_MULTIPLY, left, right);
    AxisList places = {0};
    append_places(context, a, &a->batch, &places);
    append_places(context, a, &a->stacked, &places);
    append_places(context, b, &b->stacked, &places);
    int leading = places.count;
    append_places(context, a, &a->rows, &places);
    append_places(context, b, &b->rows, &places);
    for (int axis = 0; axis < leading; axis++)
        if (!dim_is(value_dim(product, axis), 1))
            shape.dims[places.items[axis]] = value_dim(product, axis);
    Shape apart = axis_list_shape(&places, &shape);
    for (int axis = 0; axis < leading; axis++)
        apart.dims[axis] = value_dim(product, axis);
    return build_placed(builder, build_reshape(builder, product, apart), &places, &shape);
}

// The product as a Resize along a's inner axis, if b holds the weights of one; or NULL.
static Value *build_resized(Builder *builder, const Factor *a, const Factor *b,
                            const Shape *shape) {
    if (a->inner.count != 1 || b->rows.count != 1 || !b->view.base->constant)
        return NULL;
    View view = a->view;
    int inner = a->inner.items[0];
    Value *resized = view.sources[inner] == NO_AXIS
                         ? NULL
                         : stablehlo_resized_by_weights(builder, view.base, view.sources[inner],
                                                        build_matrices(builder, b, 0, true));
    if (!resized)
        return NULL;
    view = (View){resized, *shape};
    for (int axis = 0; axis < a->view.shape.rank; axis++)
        view.sources[axis == inner ? b->places[b->rows.items[0]] : a->places[axis]] =
            a->view.sources[axis];
    return view_value(builder, &view);
}

// The order of the sums is free, so it becomes the one in which a has its axes in memory.
static void order_inner_axes(Factor *a, Factor *b) {
    const int *sources = a->view.sources;
    for (int i = 1; i < a->inner.count; i++) {
        for (int j = i; j > 0 && sources[a->inner.items[j - 1]] > sources[a->inner.items[j]]; j--) {
            for (int side = 0; side < 2; side++) {
                int *items = (side ? b : a)->inner.items, moved = items[j];
                items[j] = items[j - 1];
                items[j - 1] = moved;
            }
        }
    }
}

// The variant is set for `dot`.
static Value *import_product(Import *import) {
    Context *context = import->context;
    Shape shape = {0};
    Factor left = factor_of(import, 0, &shape), right = factor_of(import, 1, &shape);
    REQUIRE(context, left.batch.count == right.batch.count && left.inner.count == right.inner.count,
            "its operands don't have the same numbers of shared axes");
    if (left.batch.count == 2 && axes_count(long_rows(&left)) * axes_count(long_rows(&right)) == 2)
        stack_group(context, axes_count(long_rows(&left)) == 2 ? &left : &right);
    if (left.batch.count)
        return build_product(import->builder, &left, &right, shape);

    // As in a Dense layer, weights go to the right, and the other operand keeps its leading axes.
    bool swaps = value_is_foldable(left.view.base) && !value_is_foldable(right.view.base);
    Factor *a = swaps ? &right : &left, *b = swaps ? &left : &right;
    Value *resized = build_resized(import->builder, a, b, &shape);
    if (resized)
        return resized;
    order_inner_axes(a, b);
    if (a->rows.count)
        stack_axes(a, axis_list_set(&a->rows) & ~AXIS(a->rows.items[a->rows.count - 1]));
    return build_product(import->builder, a, b, shape);
}

const ImportRow stablehlo_matrix_imports[] = {
    {"dot", import_product, true},
    {"dot_general", import_product, false},
    {0},
};
