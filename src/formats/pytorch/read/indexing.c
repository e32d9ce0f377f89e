// Gathers and scatters, and indexing with tensors as NumPy has it.
#include "formats/pytorch/read/operators.h"

#include <math.h>

static Value *import_embedding(Import *import) {
    import_ignore(import, "padding_idx scale_grad_by_freq sparse");
    return BUILD(import->builder, OP_GATHER, pytorch_value(import, "weight"),
                 pytorch_value(import, "indices"));
}

// The bags as a product with the matrix that says which row belongs to which.
static Value *import_embedding_bag(Import *import) {
    enum { SUM, MEAN, MAXIMUM };
    Builder *builder = import->builder;
    import_ignore(import, "scale_grad_by_freq sparse");
    Value *indices = pytorch_value(import, "indices"), *offsets = pytorch_value(import, "offsets");
    Value *rows = BUILD(builder, OP_GATHER, pytorch_value(import, "weight"), indices);
    Element element = rows->type.element;
    if (!import_flag(import, "include_last_offset", false))
        offsets =
            CONCAT(builder, 0, offsets, build_shape_of(builder, indices, offsets->type.element));
    Dim bags = dim_subtract(import->context, value_dim(offsets, 0), dim_of(1));
    Value *is_past = BUILD(builder, OP_GREATER_EQUAL,
                           build_iota(builder, offsets->type.element, value_dim(indices, 0)),
                           build_unsqueeze(builder, offsets, AXIS(1)));
    Value *belongs = BUILD(builder, OP_XOR, build_slice(builder, is_past, 0, dim_of(0), bags),
                           build_slice(builder, is_past, 0, dim_of(1), bags));
    int64_t padding = import_integer(import, "padding_idx", -1),
            mode = import_integer(import, "mode", SUM);
    if (padding >= 0)
        belongs = BUILD(builder, OP_AND, belongs,
                        build_with_scalar(builder, OP_NOT_EQUAL, indices, (double)padding));
    Value *shares = build_cast(builder, belongs, element);
    Value *counts = build_reduce(builder, shares, REDUCTION_SUM, AXIS(1), true);
    if (mode == MAXIMUM) {
        rows = BUILD(builder, OP_SELECT, build_unsqueeze(builder, belongs, AXIS(2)), rows,
                     build_scalar(builder, element, -INFINITY));
        return BUILD(builder, OP_SELECT, build_cast(builder, counts, ELEMENT_BOOL),
                     build_reduce(builder, rows, REDUCTION_MAXIMUM, AXIS(1), false), counts);
    }
    shares = build_affine(builder, shares, pytorch_optional(import, "per_sample_weights"), NULL);
    Value *sums = build_matmul(builder, shares, rows);
    return mode == MEAN ? BUILD(builder, OP_DIVIDE, sums, build_clip(builder, counts, 1, INFINITY))
                        : sums;
}

static Value *import_index_select(Import *import) {
    Value *x = pytorch_self(import);
    return BUILD_WITH(import->builder, OP_GATHER,
                      ATTRIBUTES(.axis = pytorch_axis(import, "dim", x, 0)), x,
                      build_vector(import->builder, pytorch_value(import, "index")));
}

static Value *import_take(Import *import) {
    return BUILD_WITH(import->builder, OP_GATHER, ATTRIBUTES(.wraps = true),
                      build_vector(import->builder, pytorch_self(import)),
                      pytorch_value(import, "index"));
}

static Value *import_gather(Import *import) {
    import_ignore(import, "sparse_grad");
    Value *x = pytorch_self(import);
    return BUILD_WITH(import->builder, OP_GATHER_ELEMENTS,
                      ATTRIBUTES(.axis = pytorch_axis(import, "dim", x, 0)), x,
                      pytorch_value(import, "index"));
}

// As gather, with the other axes broadcast.
static Value *import_take_along(Import *import) {
    Builder *builder = import->builder;
    Value *pair[] = {pytorch_self(import), pytorch_value(import, "indices")};
    for (int i = 0; i < 2 && !pytorch_argument(import, "dim"); i++)
        pair[i] = build_vector(builder, pair[i]);
    int axis = pytorch_axis(import, "dim", pair[0], 0);
    for (int i = 0; i < 2; i++) {
        Shape shape = *value_shape(pair[1 - i]);
        REQUIRE(import->context, axis < shape.rank, "its operands differ in their number of axes");
        shape.dims[axis] = dim_of(1);
        pair[i] = build_expand(builder, pair[i], shape);
    }
    return BUILD_WITH(builder, OP_GATHER_ELEMENTS, ATTRIBUTES(.axis = axis, .wraps = true), pair[0],
                      pair[1]);
}

// A scatter's operands, so that it can be run on other contents too.
typedef struct {
    int axis;
    Value *indices; // one for each update, or a vector for whole slices
    bool takes_slices, wraps;
} Places;

Value *pytorch_scatter_along(Builder *builder, Value *x, int axis, Value *positions, Value *update,
                             Reduction reduction) {
    Value *moved = BUILD_WITH(
        builder, OP_SCATTER_ND, ATTRIBUTES(.reduction = reduction, .wraps = true),
        build_move_axis(builder, x, axis, 0), build_unsqueeze(builder, positions, AXIS(1)),
        build_move_axis(builder, update, axis, 0));
    return build_move_axis(builder, moved, 0, axis);
}

// `updates` may be a scalar.
static Value *scatter(Builder *builder, Value *x, const Places *places, Value *updates,
                      Reduction reduction) {
    Shape shape = *value_shape(places->takes_slices ? x : places->indices);
    shape.dims[places->axis] = value_dim(places->indices, places->takes_slices ? 0 : places->axis);
    updates = build_expand(builder, updates, shape);
    if (places->takes_slices && reduction == REDUCTION_NONE)
        return BUILD_WITH(builder, OP_SCATTER,
                          ATTRIBUTES(.axis = places->axis, .wraps = places->wraps), x,
                          places->indices, updates);
    if (places->takes_slices)
        return pytorch_scatter_along(builder, x, places->axis, places->indices, updates, reduction);
    return BUILD_WITH(builder, OP_SCATTER_ELEMENTS,
                      ATTRIBUTES(.axis = places->axis, .reduction = reduction), x, places->indices,
                      updates);
}

static Value *scatter_reducing(Import *import, const Places *places, Value *updates) {
    static const char *const names[] = {"sum",  "add",  "prod", "multiply",
                                        "mean", "amax", "amin", NULL};
    static const Reduction reductions[] = {REDUCTION_SUM,     REDUCTION_SUM,  REDUCTION_PRODUCT,
                                           REDUCTION_PRODUCT, REDUCTION_MEAN, REDUCTION_MAXIMUM,
                                           REDUCTION_MINIMUM};
    Builder *builder = import->builder;
    int named = import_choice(import, "reduce", names, -1);
    Reduction reduction = named < 0 ? (Reduction)import->variant : reductions[named];
    Value *x = pytorch_self(import);
    bool includes_self = import_flag(import, "include_self", true);
    // An extreme may start from any of its updates, and the others from their neutral number.
    if (!includes_self) {
        bool is_extreme = reduction == REDUCTION_MAXIMUM || reduction == REDUCTION_MINIMUM;
        Value *start =
            is_extreme ? updates : build_scalar_like(builder, x, reduction == REDUCTION_PRODUCT);
        x = scatter(builder, x, places, start, REDUCTION_NONE);
    }
    if (reduction != REDUCTION_MEAN)
        return scatter(builder, x, places, updates, reduction);
    Value *counts =
        scatter(builder, build_filled(builder, x->type.element, value_shape(x), includes_self),
                places, build_scalar_like(builder, x, 1), REDUCTION_SUM);
    return BUILD(builder, element_is_float(x->type.element) ? OP_DIVIDE : OP_FLOOR_DIVIDE,
                 scatter(builder, x, places, updates, REDUCTION_SUM),
                 build_clip(builder, counts, 1, INFINITY));
}

// The source may be larger than the indices.
static Value *import_scatter(Import *import) {
    Places places = {pytorch_axis(import, "dim", pytorch_self(import), 0),
                     pytorch_value(import, "index")};
    Value *updates = pytorch_as_result(import, pytorch_argument(import, "src") ? "src" : "value");
    Attributes used = slice_of_all(value_shape(places.indices));
    if (value_rank(updates))
        updates = BUILD_WITH(import->builder, OP_SLICE, &used, updates);
    return scatter_reducing(import, &places, updates);
}

static Value *import_scatter_slices(Import *import) {
    Builder *builder = import->builder;
    Places places = {pytorch_axis(import, "dim", pytorch_self(import), 0),
                     build_vector(builder, pytorch_value(import, "index")), true,
                     .wraps = string_equal(import->row->name, "aten.index_fill")};
    Value *updates =
        pytorch_as_result(import, pytorch_argument(import, "source") ? "source" : "value");
    if (pytorch_argument(import, "alpha"))
        updates = BUILD(builder, OP_MULTIPLY, updates, pytorch_as_result(import, "alpha"));
    return scatter_reducing(import, &places, updates);
}

Value *pytorch_nonzero_columns(Builder *builder, Value *x) {
    Value *positions = BUILD(builder, OP_NON_ZERO, value_rank(x) ? x : build_vector(builder, x));
    Value *columns[MAX_RANK];
    int count = MAXIMUM(value_rank(x), 1);
    for (int i = 0; i < count; i++)
        columns[i] = build_index(builder, positions, 1, dim_of(i));
    return value_bundle(builder->context, columns, count);
}

static Value *import_nonzero(Import *import) {
    Value *x = pytorch_self(import);
    return import->variant ? pytorch_nonzero_columns(import->builder, x)
                           : BUILD(import->builder, OP_NON_ZERO, x);
}

static bool is_mask(const Value *index) {
    return index->type.element == ELEMENT_BOOL || index->type.element == ELEMENT_UINT8;
}

// x[a, :, b]: the tensors broadcast together, and their axes take the place of the indexed ones if
// those are neighbours, and otherwise come first.
typedef struct {
    Axes axes;
    int count, place;
    Value *indices[MAX_RANK];
    Shape shape; // of each index, once broadcast
} Indexing;

static Indexing indexing_of(Import *import, const Value *x) {
    Values given = pytorch_values(import, "indices");
    Indexing indexing = {0};
    int axis = 0;
    FOR_EACH (Value *, index, given) {
        REQUIRE(import->context, !index || !is_mask(index) || value_rank(index),
                "nnferry can't index with a single bool");
        Value *columns =
            index && is_mask(index) ? pytorch_nonzero_columns(import->builder, index) : index;
        axis += !index;
        for (int j = 0; index && value_item(columns, j); j++) {
            REQUIRE(import->context, axis < value_rank(x), "it has more indices than axes");
            Value *column = indexing.indices[indexing.count++] = value_item(columns, j);
            indexing.shape = shape_broadcast(import->context, &indexing.shape, value_shape(column));
            indexing.axes |= AXIS(axis++);
        }
    }
    REQUIRE(import->context, indexing.count, "it has no indices");
    int first = axes_first(indexing.axes);
    indexing.place = indexing.axes == axes_range(first, first + indexing.count) ? first : 0;
    return indexing;
}

static Value *coordinates_of(Builder *builder, const Indexing *indexing) {
    Value *parts[MAX_RANK];
    for (int i = 0; i < indexing->count; i++)
        parts[i] = build_expand(builder, build_cast(builder, indexing->indices[i], ELEMENT_INT64),
                                indexing->shape);
    return build_stack(builder, parts, indexing->count, indexing->shape.rank);
}

static Value *import_index(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    Indexing indexing = indexing_of(import, x);
    if (indexing.count == 1)
        return BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = indexing.place, .wraps = true), x,
                          *indexing.indices);
    x = build_transpose(builder, x, permutation_gathering(value_rank(x), indexing.axes, 0));
    Value *y = BUILD_WITH(builder, OP_GATHER_ND, ATTRIBUTES(.wraps = true), x,
                          coordinates_of(builder, &indexing));
    return build_transpose(
        builder, y,
        permutation_gathering(value_rank(y), axes_range(0, indexing.shape.rank), indexing.place));
}

// x[:, mask] = number, without a size that depends on data. NULL for any other assignment.
static Value *put_by_mask(Import *import, Value *x, Value *values, bool accumulates) {
    Builder *builder = import->builder;
    Values given = pytorch_values(import, "indices");
    Value *mask = NULL;
    int end = 0;
    for (size_t i = 0; i < given.count; i++) {
        if (given.items[i] && (mask || !is_mask(given.items[i])))
            return NULL;
        if (given.items[i]) {
            mask = given.items[i];
            end = (int)i + value_rank(mask);
        }
    }
    if (!mask || end > value_rank(x) ||
        !dim_is(shape_count(import->context, value_shape(values)), 1))
        return NULL;
    mask = build_unsqueeze(builder, build_cast(builder, mask, ELEMENT_BOOL),
                           axes_range(value_rank(mask), value_rank(mask) + value_rank(x) - end));
    values = build_reshape(builder, values, (Shape){0});
    return BUILD(builder, OP_SELECT, mask, accumulates ? BUILD(builder, OP_ADD, x, values) : values,
                 x);
}

static Value *import_index_put(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Value *x = pytorch_self(import), *values = pytorch_as_result(import, "values");
    bool accumulates = import_flag(import, "accumulate", false);
    Value *selected = put_by_mask(import, x, values, accumulates);
    if (selected)
        return selected;
    Indexing indexing = indexing_of(import, x);
    Shape shape = shape_without(value_shape(x), indexing.axes);
    for (int i = 0; i < indexing.shape.rank; i++)
        shape = shape_inserted(context, &shape, indexing.place + i, indexing.shape.dims[i]);
    values = build_squeeze(builder, values, axes_range(0, value_rank(values) - shape.rank));
    values = BUILD_WITH(builder, OP_EXPAND, ATTRIBUTES(.shape = shape), values);
    Axes indexed = axes_range(indexing.place, indexing.place + indexing.shape.rank);
    Permutation order = permutation_gathering(value_rank(x), indexing.axes, 0);
    Attributes put = {.reduction = accumulates ? REDUCTION_SUM : REDUCTION_NONE, .wraps = true};
    Value *y =
        BUILD_WITH(builder, OP_SCATTER_ND, &put, build_transpose(builder, x, order),
                   coordinates_of(builder, &indexing),
                   build_transpose(builder, values, permutation_gathering(shape.rank, indexed, 0)));
    return build_transpose(builder, y, permutation_inverse(order));
}

static Value *import_masked_select(Import *import) {
    Builder *builder = import->builder;
    Value *mask = pytorch_value(import, "mask");
    Value *x = build_expand(builder, pytorch_self(import), *value_shape(mask));
    mask = build_vector(builder, build_expand(builder, mask, *value_shape(x)));
    return BUILD(builder, OP_GATHER, build_vector(builder, x),
                 pytorch_nonzero_columns(builder, mask));
}

// The n-th place that the mask selects takes element n of the source. Element 0 is a spare.
static Value *import_masked_scatter(Import *import) {
    Builder *builder = import->builder;
    Value *mask =
        build_expand(builder, pytorch_value(import, "mask"), *value_shape(pytorch_self(import)));
    Value *counts = BUILD(builder, OP_CUMULATIVE_SUM,
                          build_cast(builder, build_vector(builder, mask), ELEMENT_INT32));
    Value *source = build_pad_axis(builder, build_vector(builder, pytorch_value(import, "source")),
                                   0, dim_of(1), dim_of(0), NULL);
    Value *spread =
        build_reshape(builder, BUILD(builder, OP_GATHER, source, counts), *value_shape(mask));
    return BUILD(builder, OP_SELECT, mask, spread, pytorch_self(import));
}

static Value *import_one_hot(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    Dim count = pytorch_dim(import, "num_classes", dim_of(-1));
    if (dim_is(count, -1)) {
        Value *highest =
            build_reduce(builder, x, REDUCTION_MAXIMUM, axes_range(0, value_rank(x)), false);
        count =
            dim_add(import->context, *build_contents(builder, highest, ANY_SIZE).items, dim_of(1));
    }
    return BUILD_WITH(builder, OP_ONE_HOT, ATTRIBUTES(.axis = value_rank(x), .count = count), x,
                      build_scalar(builder, ELEMENT_INT64, 0),
                      build_scalar(builder, ELEMENT_INT64, 1));
}

// For each element of the argument `name`, how many along the last axis of `row` compare so.
static Value *count_in_row(Import *import, const char *name, const char *row_name, Value *row,
                           Operator op) {
    Builder *builder = import->builder;
    Element element = pytorch_promoted(import, name, row_name);
    Value *x = build_cast(builder, pytorch_value(import, name), element);
    if (value_rank(row) > 1)
        row = build_unsqueeze(builder, row, AXIS(value_rank(row) - 1));
    Value *holds = BUILD(builder, op, build_cast(builder, row, element),
                         build_unsqueeze(builder, x, AXIS(value_rank(x))));
    return build_reduce(builder, build_cast(builder, holds, ELEMENT_INT32), REDUCTION_SUM,
                        AXIS(value_rank(holds) - 1), false);
}

// Counting needs no order, so a sorter changes nothing.
static Value *import_search_sorted(Import *import) {
    static const char *const sides[] = {"left", "right", NULL};
    import_ignore(import, "out_int32 sorter");
    const char *name = pytorch_argument(import, "boundaries") ? "boundaries" : "sorted_sequence";
    bool is_right = import_choice(import, "side", sides, import_flag(import, "right", false));
    return count_in_row(import, "self", name, pytorch_value(import, name),
                        is_right ? OP_LESS_EQUAL : OP_LESS);
}

static Value *import_is_in(Import *import) {
    import_ignore(import, "assume_unique");
    const char *name = pytorch_argument(import, "test_element") ? "test_element" : "test_elements";
    Value *count =
        count_in_row(import, pytorch_argument(import, "element") ? "element" : "elements", name,
                     build_vector(import->builder, pytorch_value(import, name)), OP_EQUAL);
    return build_with_scalar(
        import->builder, import_flag(import, "invert", false) ? OP_EQUAL : OP_NOT_EQUAL, count, 0);
}

static Value *import_put(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    Value *y = pytorch_scatter_along(
        builder, build_vector(builder, x), 0, build_vector(builder, pytorch_value(import, "index")),
        build_vector(builder, pytorch_value(import, "source")),
        import_flag(import, "accumulate", false) ? REDUCTION_SUM : REDUCTION_NONE);
    return build_reshape(builder, y, *value_shape(x));
}

// A fixed number of rows, cut or filled up.
static Value *import_nonzero_of_size(Import *import) {
    Builder *builder = import->builder;
    Value *found = BUILD(builder, OP_NON_ZERO, pytorch_self(import));
    Dim size = pytorch_dim(import, "size", dim_of(0));
    Value *filler =
        build_size(builder, ELEMENT_INT64, pytorch_dim(import, "fill_value", dim_of(-1)));
    return build_slice(builder, build_pad_axis(builder, found, 0, dim_of(0), size, filler), 0,
                       dim_of(0), size);
}

const ImportRow pytorch_indexing_imports[] = {
    {"aten._embedding_bag", import_embedding_bag},
    {"aten._embedding_bag_forward_only", import_embedding_bag},
    {"aten._unsafe_index", import_index},
    {"aten._unsafe_index_put", import_index_put},
    {"aten.argwhere", import_nonzero, false},
    {"aten.bucketize", import_search_sorted},
    {"aten.embedding", import_embedding},
    {"aten.embedding_bag", import_embedding_bag},
    {"aten.gather", import_gather},
    {"aten.index", import_index},
    {"aten.index_add", import_scatter_slices, REDUCTION_SUM},
    {"aten.index_copy", import_scatter_slices, REDUCTION_NONE},
    {"aten.index_fill", import_scatter_slices, REDUCTION_NONE},
    {"aten.index_put", import_index_put},
    {"aten.index_reduce", import_scatter_slices, REDUCTION_SUM},
    {"aten.index_select", import_index_select},
    {"aten.isin", import_is_in},
    {"aten.masked_scatter", import_masked_scatter},
    {"aten.masked_select", import_masked_select},
    {"aten.nonzero", import_nonzero, false},
    {"aten.nonzero_numpy", import_nonzero, true},
    {"aten.nonzero_static", import_nonzero_of_size},
    {"aten.one_hot", import_one_hot},
    {"aten.put", import_put},
    {"aten.scatter", import_scatter, REDUCTION_NONE},
    {"aten.scatter_add", import_scatter, REDUCTION_SUM},
    {"aten.scatter_reduce", import_scatter, REDUCTION_SUM},
    {"aten.searchsorted", import_search_sorted},
    {"aten.take", import_take},
    {"aten.take_along_dim", import_take_along},
    {NULL},
};
