// Slices at places that are computed.
#include "import/stablehlo/operators.h"
#include "import/stablehlo/slices.h"

#include "build/update.h"
#include "ops/indices.h"
#include "passes/rewrite.h"

static Addressing addressing_of(Import *import, const char *const names[5]) {
    return (Addressing){
        import_integers(import, names[0]), import_integers(import, names[1]),
        import_integers(import, names[2]), import_integer(import, "index_vector_dim", 0),
        import_integers(import, names[3]), import_integers(import, names[4])};
}

static Value *import_gather(Import *import) {
    Value *x = import_input(import, 0);
    Indexer indexer = stablehlo_indexer(import);
    Addressing addressing = addressing_of(
        import, (const char *[]){"offset_dims", "collapsed_slice_dims", "start_index_map",
                                 "operand_batching_dims", "start_indices_batching_dims"});
    Shape sizes = stablehlo_shape(import, "slice_sizes", 2, value_rank(x), 1);
    return stablehlo_gathered(&indexer, x, import_input(import, 1), &addressing, &sizes);
}

static Value *import_scatter(Import *import) {
    Context *context = import->context;
    REQUIRE(context, import->input_count == 3,
            "nnferry can't scatter into several tensors at once");
    Value *x = import_input(import, 0), *updates = import_input(import, 2);
    Reduction reduction = stablehlo_reduction(import, x);
    if (reduction == REDUCTION_NONE || reduction == REDUCTION_LOG_SUM_EXP) {
        Probe probe = stablehlo_probe(import, (Values){&x, 1}, false);
        Value *result = probe.results.items[0], *const *pair = probe.arguments.items;
        const Node *difference = value_made_by(result, OP_SUBTRACT);
        bool subtracts = difference && node_input(difference, 0) == pair[0] &&
                         node_input(difference, 1) == pair[1];
        if (!subtracts && result != pair[1])
            fail_at_limit(context, "nnferry scatters only by setting, adding, subtracting, "
                                   "multiplying, or taking the minimum or maximum");
        reduction = subtracts ? REDUCTION_SUM : REDUCTION_NONE;
        updates = subtracts ? BUILD(import->builder, OP_NEGATE, updates) : updates;
    }
    Indexer indexer = stablehlo_indexer(import);
    Addressing addressing = addressing_of(
        import, (const char *[]){"update_window_dims", "inserted_window_dims",
                                 "scatter_dims_to_operand_dims", "input_batching_dims",
                                 "scatter_indices_batching_dims"});
    return stablehlo_scattered(&indexer, x, import_input(import, 1), updates, &addressing,
                               reduction, true);
}

// Where a slice of `size` along `axis` starts, as a scalar that makes it fit.
static Value *start_along(Import *import, const Value *x, int axis, Value *start, Dim size) {
    Indexer indexer = stablehlo_indexer(import);
    return build_clamped(&indexer, build_reshape(import->builder, start, (Shape){0}),
                         dim_subtract(import->context, value_dim(x, axis), size));
}

static Value *positions_from(Builder *builder, Value *start, Dim count) {
    if (dim_is(count, 1))
        return build_vector(builder, start);
    return BUILD(builder, OP_ADD, build_iota(builder, start->type.element, count), start);
}

// One position is taken with a scalar, as passes/raise/recurrent.c expects of a loop.
static Value *sliced_at(Import *import, Value *x, Value *const *starts, const Shape *sizes) {
    Builder *builder = import->builder;
    for (int axis = 0; axis < sizes->rank; axis++) {
        Dim size = sizes->dims[axis], first;
        Value *start = start_along(import, x, axis, starts[axis], size);
        if (is_one_size(start, &first))
            x = build_slice(builder, x, axis, first, size);
        else if (dim_is(size, 1))
            x = build_unsqueeze(builder, build_gather(builder, x, start, axis), AXIS(axis));
        else
            x = build_gather(builder, x, positions_from(builder, start, size), axis);
    }
    return x;
}

static Value *import_dynamic_slice(Import *import) {
    Value *x = import_input(import, 0);
    Shape sizes = stablehlo_shape(import, "slice_sizes", -1, value_rank(x), 1);
    return sliced_at(import, x, stablehlo_operands(import, 1, value_rank(x)).items, &sizes);
}

// An item of a vector that was joined from scalars.
static Value *item_of(Builder *builder, Value *vector, int index) {
    const Node *joined = value_made_by(vector, OP_CONCAT);
    if (joined && dim_is(value_dim(vector, 0), joined->input_count))
        return node_input(joined, index);
    return build_index(builder, vector, 0, dim_of(index));
}

// The vector v of min(max(v, 0), room), where `room` is what x has beyond the sizes; or NULL.
static Value *unclamped(const Value *starts, const Value *x, const Shape *sizes) {
    Context *context = x->graph->context;
    const Node *upper = value_made_by(starts, OP_MINIMUM);
    const Node *lower = upper ? value_made_by(node_input(upper, 0), OP_MAXIMUM) : NULL;
    DimList room;
    double zero;
    if (!lower || !value_is_uniform(node_input(lower, 1), &zero) || zero != 0 ||
        !value_contents(node_input(upper, 1), &room) || room.count != sizes->rank)
        return NULL;
    for (int axis = 0; axis < room.count; axis++)
        if (!dim_equal(dim_add(context, room.items[axis], sizes->dims[axis]), value_dim(x, axis)))
            return NULL;
    return value_rank(node_input(lower, 0)) == 1 ? node_input(lower, 0) : NULL;
}

// With free sizes, JAX spells a dynamic_slice as a slice from clamped starts to starts + sizes.
static Value *as_dynamic_slice(Import *import, Value *x, const Shape *steps) {
    Value *starts = import_optional(import, 1), *items[MAX_RANK];
    Value *lengths = match_other(value_made_by(import_optional(import, 2), OP_ADD), starts);
    Shape ones = shape_filled(steps->rank, 1);
    DimList list;
    if (!lengths || !value_contents(lengths, &list) || list.count != steps->rank ||
        !shape_equal(steps, &ones))
        return NULL;
    Shape sizes = shape_of_list(import->context, list);
    starts = unclamped(starts, x, &sizes);
    for (int axis = 0; starts && axis < sizes.rank; axis++)
        items[axis] = item_of(import->builder, starts, axis);
    return starts ? sliced_at(import, x, items, &sizes) : NULL;
}

static Value *import_slice(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    int rank = value_rank(x);
    Attributes slice = {.steps = stablehlo_shape(import, "strides", 3, rank, 1)};
    Value *dynamic = as_dynamic_slice(import, x, &slice.steps);
    if (dynamic)
        return dynamic;
    slice.starts = stablehlo_shape(import, "start_indices", 1, rank, 0);
    slice.shape = stablehlo_shape(import, "limit_indices", 2, rank, 0);
    for (int axis = 0; axis < rank; axis++) {
        Dim step = slice.steps.dims[axis];
        REQUIRE(context, dim_required(context, step, "a stride") > 0, "a stride must be positive");
        slice.shape.dims[axis] = dim_ceil_divide(
            context, dim_subtract(context, slice.shape.dims[axis], slice.starts.dims[axis]), step);
    }
    return BUILD_WITH(import->builder, OP_SLICE, &slice, x);
}

// One row is written with a ScatterNd, as passes/raise/recurrent.c expects of a loop.
static Value *import_dynamic_update_slice(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *update = import_input(import, 1);
    REQUIRE(import->context, value_rank(update) == value_rank(x), "its update has another rank");
    Value *places[MAX_RANK] = {NULL};
    Axes partial = 0;
    for (int axis = 0; axis < value_rank(x); axis++) {
        Dim size = value_dim(update, axis);
        if (dim_equal(size, value_dim(x, axis)))
            continue;
        Value *start = start_along(import, x, axis, import_input(import, 2 + axis), size);
        places[axis] = positions_from(builder, start, size);
        partial |= AXIS(axis);
    }
    if (partial == AXIS(0) && dim_is(value_dim(update, 0), 1))
        return BUILD(builder, OP_SCATTER_ND, x, build_unsqueeze(builder, places[0], AXIS(1)),
                     update);
    if (axes_count(partial) == 1)
        return BUILD_WITH(builder, OP_SCATTER, ATTRIBUTES(.axis = axes_first(partial)), x,
                          places[axes_first(partial)], update);
    return build_update(builder, x, update, places);
}

const ImportRow stablehlo_indexing_imports[] = {
    {"dynamic_gather", import_gather},
    {"dynamic_slice", import_dynamic_slice},
    {"dynamic_update_slice", import_dynamic_update_slice},
    {"gather", import_gather},
    {"real_dynamic_slice", import_slice},
    {"scatter", import_scatter},
    {"slice", import_slice},
    {0},
};
