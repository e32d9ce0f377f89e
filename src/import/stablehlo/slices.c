// Gather and scatter. Both first find, for each axis of x, where the slices start along it.
#include "import/stablehlo/slices.h"

#include "import/stablehlo/operators.h"
#include "ops/indices.h"

typedef struct {
    const Indexer *indexer;
    Builder *builder;
    Context *context;
    Shape counts;            // how many slices there are, as the indices have them
    Shape sizes;             // of one slice, along each axis of x
    Value *starts[MAX_RANK]; // along each axis of x; they broadcast to `counts`. NULL for zero
    // Where the tensor of all slices has the axes that count, and each axis of x or NO_AXIS.
    AxisList count_places, size_places;
    int rank; // of that tensor
} Slices;

// One item of each vector of indices. JAX has just joined them.
static Value *component_of(Builder *builder, Value *indices, int vector_axis, int index) {
    if (vector_axis == value_rank(indices))
        return indices;
    const Node *joined = value_made_by(indices, OP_CONCAT);
    if (joined && joined->attributes->axis == vector_axis &&
        dim_is(value_dim(indices, vector_axis), joined->input_count))
        return build_squeeze(builder, node_input(joined, index), AXIS(vector_axis));
    return build_index(builder, indices, vector_axis, dim_of(index));
}

// A vector that runs along one of `rank` axes.
static Value *positions_along(Builder *builder, Element element, Dim count, int axis, int rank) {
    Shape shape = shape_filled(rank, 1);
    shape.dims[axis] = count;
    return build_reshape(builder, build_iota(builder, element, count), shape);
}

// Returns the axes of x that advance with an axis of the indices.
static Axes find_starts(Slices *slices, const Value *x, Value *indices, const Addressing *given) {
    Builder *builder = slices->builder;
    Context *context = slices->context;
    int rank = value_rank(indices);
    int vector_axis = axis_checked(context, given->vector_axis, rank + 1);
    AxisList indexed = axis_list_checked(context, given->indexed, value_rank(x));
    AxisList batch = axis_list_checked(context, given->batch, value_rank(x));
    AxisList index_batch = axis_list_checked(context, given->index_batch, rank);
    REQUIRE(
        context,
        dim_is(vector_axis < rank ? value_dim(indices, vector_axis) : dim_of(1), indexed.count) &&
            batch.count == index_batch.count &&
            !axes_have(axis_list_set(&index_batch), vector_axis) &&
            !(axis_list_set(&indexed) & axis_list_set(&batch)),
        "its axes don't fit its indices");
    slices->counts = shape_without(value_shape(indices), AXIS(vector_axis));
    indices = build_plain_indices(builder, indices, dim_of(0), false);
    for (int i = 0; i < indexed.count; i++)
        slices->starts[indexed.items[i]] =
            build_unexpanded(builder, component_of(builder, indices, vector_axis, i));
    for (int i = 0; i < batch.count; i++)
        slices->starts[batch.items[i]] = positions_along(
            builder, indices->type.element, value_dim(x, batch.items[i]),
            index_batch.items[i] - (index_batch.items[i] > vector_axis), slices->counts.rank);
    return axis_list_set(&batch);
}

static Slices slices_of(const Indexer *indexer, const Value *x, Value *indices,
                        const Addressing *given) {
    Context *context = indexer->builder->context;
    Slices slices = {indexer, indexer->builder, context};
    Axes batch = find_starts(&slices, x, indices, given);
    AxisList dropped = axis_list_checked(context, given->dropped, value_rank(x));
    Axes kept = axes_range(0, value_rank(x)) & ~batch & ~axis_list_set(&dropped);
    slices.rank = rank_checked(context, slices.counts.rank + axes_count(kept));
    AxisList within = axis_list_checked(context, given->slice_axes, slices.rank);
    REQUIRE(context, within.count == axes_count(kept), "its axes don't fit its operand");
    slices.count_places = axis_list_of(axes_range(0, slices.rank) & ~axis_list_set(&within));
    for (int axis = 0, next = 0; axis < value_rank(x); axis++)
        axis_list_append(context, &slices.size_places,
                         axes_have(kept, axis) ? within.items[next++] : NO_AXIS);
    return slices;
}

// The positions of all the slices' elements along the axes that have starts.
typedef struct {
    Axes axes;
    Value *positions[MAX_RANK]; // for each of those axes; they broadcast to `shape`
    // The counts, and then each size of a slice along those axes that is not 1.
    Shape shape;
    AxisList places; // of the axes of `shape`, in the tensor of all slices
} Grid;

static Grid grid_of(const Slices *slices) {
    Builder *builder = slices->builder;
    Grid grid = {.shape = slices->counts, .places = slices->count_places};
    int own_axes[MAX_RANK] = {0};
    for (int axis = 0; axis < slices->sizes.rank; axis++) {
        grid.axes |= slices->starts[axis] ? AXIS(axis) : 0;
        if (!slices->starts[axis] || dim_is(slices->sizes.dims[axis], 1))
            continue;
        own_axes[axis] = grid.shape.rank;
        shape_append(slices->context, &grid.shape, slices->sizes.dims[axis]);
        axis_list_append(slices->context, &grid.places, slices->size_places.items[axis]);
    }
    for (int axis = 0; axis < slices->sizes.rank; axis++) {
        Value *start = slices->starts[axis];
        Dim size = slices->sizes.dims[axis];
        if (!start)
            continue;
        start = build_unsqueeze(builder, start, axes_range(slices->counts.rank, grid.shape.rank));
        grid.positions[axis] = dim_is(size, 1)
                                   ? start
                                   : BUILD(builder, OP_ADD, start,
                                           positions_along(builder, start->type.element, size,
                                                           own_axes[axis], grid.shape.rank));
    }
    return grid;
}

// The grid as the indices of a GatherNd or ScatterNd, whose operand has the grid's axes first.
static Value *build_tuples(Builder *builder, const Grid *grid) {
    Value *parts[MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axes_have(grid->axes, axis))
            parts[count++] = build_expand(builder, grid->positions[axis], grid->shape);
    return build_stack(builder, parts, count, grid->shape.rank);
}

// The places of the axes of x in `before`, of the grid, and of the other axes that it doesn't have.
static AxisList places_around(const Slices *slices, const Grid *grid, Axes before) {
    AxisList places = {0};
    for (int is_after = 0; is_after < 2; is_after++) {
        if (is_after)
            axis_list_extend(slices->context, &places, &grid->places);
        for (int axis = 0; axis < slices->sizes.rank; axis++)
            if (!axes_have(grid->axes, axis) && axes_have(before, axis) != is_after)
                axis_list_append(slices->context, &places, slices->size_places.items[axis]);
    }
    return places;
}

static Shape shape_of_all(const Slices *slices) {
    Shape shape = {slices->rank};
    for (int i = 0; i < slices->counts.rank; i++)
        shape.dims[slices->count_places.items[i]] = slices->counts.dims[i];
    for (int axis = 0; axis < slices->sizes.rank; axis++)
        if (slices->size_places.items[axis] != NO_AXIS)
            shape.dims[slices->size_places.items[axis]] = slices->sizes.dims[axis];
    return shape;
}

// Clamps the starts. Along an axis where all slices start at one known place, x is sliced at once.
static Value *narrowed(Slices *slices, Value *x) {
    Attributes slice = slice_of_all(value_shape(x));
    for (int axis = 0; axis < value_rank(x); axis++) {
        Value **start = &slices->starts[axis];
        Dim size = slices->sizes.dims[axis], first = dim_of(0);
        Dim last = dim_subtract(slices->context, value_dim(x, axis), size);
        if (*start)
            *start =
                build_unexpanded(slices->builder, build_clamped(slices->indexer, *start, last));
        if (*start && !is_one_size(*start, &first))
            continue;
        *start = NULL;
        slice.starts.dims[axis] = first;
        slice.shape.dims[axis] = size;
    }
    return BUILD_WITH(slices->builder, OP_SLICE, &slice, x);
}

// As in take_along_axis: all axes but one advance with the same axis of the indices.
static bool takes_elements(const Slices *slices, const Addressing *given) {
    bool takes = given->indexed.count == 1 && !given->slice_axes.count &&
                 given->vector_axis == slices->sizes.rank &&
                 slices->counts.rank == slices->sizes.rank && given->batch.count &&
                 (int)given->batch.count == slices->sizes.rank - 1 && given->indexed.items[0] >= 0;
    for (size_t i = 0; takes && i < given->batch.count; i++)
        takes = given->batch.items[i] == given->index_batch.items[i];
    return takes && slices->starts[given->indexed.items[0]];
}

Value *stablehlo_gathered(const Indexer *indexer, Value *x, Value *indices,
                          const Addressing *addressing, const Shape *sizes) {
    Builder *builder = indexer->builder;
    Slices slices = slices_of(indexer, x, indices, addressing);
    slices.sizes = *sizes;
    for (int axis = 0; axis < sizes->rank; axis++)
        if (slices.size_places.items[axis] == NO_AXIS)
            slices.sizes.dims[axis] = dim_of(1);
    x = narrowed(&slices, x);
    if (takes_elements(&slices, addressing)) {
        int axis = (int)addressing->indexed.items[0];
        return BUILD_WITH(builder, OP_GATHER_ELEMENTS, ATTRIBUTES(.axis = axis), x,
                          build_expand(builder, slices.starts[axis], slices.counts));
    }
    Grid grid = grid_of(&slices);
    AxisList places = slices.size_places;
    if (axes_count(grid.axes) == 1) {
        int axis = axes_first(grid.axes);
        Value *resized = stablehlo_resized_by_indices(builder, x, axis, grid.positions[axis]);
        x = resized ? resized : build_gather(builder, x, grid.positions[axis], axis);
        places = places_around(&slices, &grid, axes_range(0, axis));
    } else if (grid.axes) {
        x = build_transpose(builder, x, permutation_gathering(value_rank(x), grid.axes, 0));
        x = BUILD(builder, OP_GATHER_ND, x, build_tuples(builder, &grid));
        places = places_around(&slices, &grid, 0);
    }
    Shape shape = shape_of_all(&slices);
    return build_placed(builder, x, &places, &shape);
}

// Clamps each of `positions` that there is, for slices of `sizes`. Returns where that changed
// nothing, or NULL for everywhere.
static Value *clamp_all(const Slices *slices, const Value *x, const Shape *sizes,
                        Value **positions) {
    Builder *builder = slices->builder;
    Value *is_inside = NULL;
    for (int axis = 0; axis < value_rank(x); axis++) {
        Value *given = positions[axis];
        if (!given)
            continue;
        positions[axis] =
            build_clamped(slices->indexer, given,
                          dim_subtract(slices->context, value_dim(x, axis), sizes->dims[axis]));
        if (positions[axis] != given)
            is_inside = build_present(builder, OP_AND, is_inside,
                                      BUILD(builder, OP_EQUAL, positions[axis], given));
    }
    return is_inside;
}

// An axis needs indices unless the slices provably span it. One axis at least must have them.
static void complete_starts(Slices *slices, const Value *x, Element element) {
    Shape one = shape_filled(slices->counts.rank, 1);
    bool has_any = false;
    for (int axis = value_rank(x); axis-- > 0;) {
        Value **start = &slices->starts[axis];
        Dim first;
        if (!*start || (is_one_size(*start, &first) && dim_is(first, 0))) {
            bool spans = dim_equal(slices->sizes.dims[axis], value_dim(x, axis));
            *start =
                spans && (axis || has_any) ? NULL : build_filled(slices->builder, element, &one, 0);
        }
        has_any |= *start != NULL;
    }
}

// An update that is dropped must change nothing. So it becomes neutral; or, if it is of the only
// slice, what x has there; or else it goes to a spare row, which is cut off afterwards.
static Value *scatter_where(Builder *builder, Value *x, Grid *grid, Value *updates,
                            Reduction reduction, Value *is_inside, bool is_one_slice) {
    Dim rows = value_dim(x, 0);
    if (is_inside && reduction == REDUCTION_NONE && !is_one_slice) {
        Value **row = &grid->positions[axes_first(grid->axes)];
        *row = BUILD(builder, OP_SELECT, is_inside, *row,
                     build_size(builder, (*row)->type.element, rows));
        x = build_pad_axis(builder, x, 0, dim_of(0), dim_of(1), NULL);
        is_inside = NULL;
    }
    Value *tuples = build_tuples(builder, grid);
    if (is_inside)
        updates = BUILD(builder, OP_SELECT,
                        build_unsqueeze(builder, is_inside,
                                        axes_range(value_rank(is_inside), value_rank(updates))),
                        updates,
                        reduction == REDUCTION_NONE
                            ? BUILD(builder, OP_GATHER_ND, x, tuples)
                            : stablehlo_neutral(builder, x->type.element, reduction));
    x = BUILD_WITH(builder, OP_SCATTER_ND, ATTRIBUTES(.reduction = reduction), x, tuples, updates);
    return build_slice(builder, x, 0, dim_of(0), rows);
}

Value *stablehlo_scattered(const Indexer *indexer, Value *x, Value *indices, Value *updates,
                           const Addressing *addressing, Reduction reduction, bool drops_slices) {
    Builder *builder = indexer->builder;
    Context *context = builder->context;
    indices = build_plain_indices(builder, indices, dim_of(0), false);
    Slices slices = slices_of(indexer, x, indices, addressing);
    REQUIRE(context, value_rank(x) && value_rank(updates) == slices.rank,
            "its axes don't fit its updates");
    slices.sizes = axis_list_shape(&slices.size_places, value_shape(updates));
    if (dim_is(shape_count(context, value_shape(updates)), 0))
        return x;
    complete_starts(&slices, x, indices->type.element);
    Value *is_inside = drops_slices ? clamp_all(&slices, x, &slices.sizes, slices.starts) : NULL;
    Grid grid = grid_of(&slices);
    Shape elements = shape_filled(value_rank(x), 1);
    if (!drops_slices)
        is_inside = clamp_all(&slices, x, &elements, grid.positions);
    else if (is_inside)
        is_inside =
            build_unsqueeze(builder, is_inside, axes_range(slices.counts.rank, grid.shape.rank));

    View given = view_behind(builder, updates);
    AxisList places = places_around(&slices, &grid, 0);
    Permutation order = permutation_gathering(value_rank(x), grid.axes, 0);
    x = scatter_where(builder, build_transpose(builder, x, order), &grid,
                      view_expanded(builder, &given, &places), reduction, is_inside,
                      drops_slices && dim_is(shape_count(context, &slices.counts), 1));
    return build_transpose(builder, x, permutation_inverse(order));
}
