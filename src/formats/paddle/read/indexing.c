// Gathers and scatters.
#include "formats/paddle/read/reader.h"

// A column of indices counts as a vector.
static Value *indices_of(Import *import) {
    Value *indices = paddle_ranked(import, 1, 0, 2);
    return value_rank(indices) == 2 ? build_squeeze(import->builder, indices, AXIS(1)) : indices;
}

static Value *import_gather(Import *import) {
    Value *x = import_input(import, 0);
    int axis = paddle_axis(import, 2, "axis", 0, value_rank(x));
    return BUILD_WITH(import->builder, OP_GATHER, ATTRIBUTES(.axis = axis, .wraps = true), x,
                      indices_of(import));
}

static Value *import_gather_nd(Import *import) {
    return BUILD_WITH(import->builder, OP_GATHER_ND, ATTRIBUTES(.wraps = true),
                      import_input(import, 0), import_input(import, 1));
}

static Value *import_take_along_axis(Import *import) {
    Value *x = import_input(import, 0);
    return BUILD_WITH(import->builder, OP_GATHER_ELEMENTS,
                      ATTRIBUTES(.axis = import_axis(import, x, 1), .wraps = true), x,
                      import_input(import, 1));
}

// The variant says whether the indices end with an axis of 1, which the features replace.
static Value *import_embedding(Import *import) {
    Builder *builder = import->builder;
    Value *indices = paddle_ranked(import, 0, import->variant, MAX_RANK);
    if (import->variant)
        indices = build_squeeze(builder, indices, AXIS(value_rank(indices) - 1));
    Value *y = BUILD(builder, OP_GATHER, paddle_ranked(import, 1, 2, 2), indices);
    int64_t padding = import_integer(import, "padding_idx", -1);
    import_ignore(import, "sparse");
    if (padding < 0)
        return y;
    Value *is_padding = build_with_scalar(builder, OP_EQUAL, indices, (double)padding);
    return BUILD(builder, OP_SELECT,
                 build_unsqueeze(builder, is_padding, AXIS(value_rank(indices))),
                 build_scalar_like(builder, y, 0), y);
}

static Value *import_nonzero(Import *import) {
    return BUILD(import->builder, OP_NON_ZERO, import_input(import, 0));
}

static Value *import_masked_select(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Value *mask = build_expand(builder, import_input(import, 1), *value_shape(x));
    x = build_vector(builder, build_expand(builder, x, *value_shape(mask)));
    return BUILD(builder, OP_GATHER_ND, x,
                 BUILD(builder, OP_NON_ZERO, build_vector(builder, mask)));
}

// `values` broadcast to what `places` would gather.
static Value *scattered(Builder *builder, Value *x, Value *places, Value *values,
                        Reduction reduction) {
    Attributes scatter = {.reduction = reduction, .wraps = true};
    Shape shape = *value_shape(BUILD_WITH(builder, OP_GATHER_ND, &scatter, x, places));
    values = build_expand(builder, build_cast(builder, values, x->type.element), shape);
    return BUILD_WITH(builder, OP_SCATTER_ND, &scatter, x, places,
                      build_reshape(builder, values, shape));
}

// Unless it overwrites, a row becomes the sum of its updates.
static Value *import_scatter(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *updates = import_input(import, 2);
    Value *places = build_unsqueeze(builder, build_vector(builder, indices_of(import)), AXIS(1));
    if (import_flag(import, "overwrite", true))
        return scattered(builder, x, places, updates, REDUCTION_NONE);
    x = scattered(builder, x, places, build_scalar_like(builder, x, 0), REDUCTION_NONE);
    return scattered(builder, x, places, updates, REDUCTION_SUM);
}

static Value *import_scatter_nd_add(Import *import) {
    return scattered(import->builder, import_input(import, 0), import_input(import, 1),
                     import_input(import, 2), REDUCTION_SUM);
}

static Value *import_put_along_axis(Import *import) {
    static const char *const names[] = {"assign", "add", "mul", "multiply", "amax", "amin", NULL};
    static const Reduction reductions[] = {REDUCTION_NONE,    REDUCTION_SUM,     REDUCTION_PRODUCT,
                                           REDUCTION_PRODUCT, REDUCTION_MAXIMUM, REDUCTION_MINIMUM};
    Value *x = import_input(import, 0), *indices = import_input(import, 1);
    Attributes scatter = {.axis = import_axis(import, x, 0),
                          .reduction = reductions[import_choice(import, "reduce", names, 0)],
                          .wraps = true};
    REQUIRE(import->context, import_flag(import, "include_self", true) || !scatter.reduction,
            "nnferry reads only reductions that include the old value");
    return BUILD_WITH(
        import->builder, OP_SCATTER_ELEMENTS, &scatter, x, indices,
        build_expand(import->builder, import_input(import, 2), *value_shape(indices)));
}

// NumPy's indices for the first axes, as the last axis of one tensor. A mask stands for several.
static Value *places_of(Builder *builder, Values indices) {
    Context *context = builder->context;
    Values columns = {0};
    Shape shape = {0};
    FOR_EACH (Value *, index, indices) {
        index = index->type.element == ELEMENT_BOOL
                    ? BUILD(builder, OP_NON_ZERO, index)
                    : build_unsqueeze(builder, build_cast(builder, index, ELEMENT_INT64),
                                      AXIS(value_rank(index)));
        Shape own = shape_without(value_shape(index), AXIS(value_rank(index) - 1));
        shape = shape_broadcast(context, &shape, &own);
        PUSH(context->arena, columns, index);
    }
    FOR_EACH_ITEM (Value *, column, columns)
        *column =
            build_expand(builder, *column, shape_inserted(context, &shape, shape.rank, dim_of(1)));
    return build_concat(builder, columns.items, (int)columns.count, shape.rank);
}

static Value *import_index_put(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *values = import_input(import, 2);
    Values indices = paddle_list(import, 1);
    bool adds = import_flag(import, "accumulate", false);
    Value *mask = indices.count == 1 && indices.items[0]->type.element == ELEMENT_BOOL
                      ? indices.items[0]
                      : NULL;
    if (!mask || adds || !dim_is(shape_count(import->context, value_shape(values)), 1))
        return scattered(builder, x, places_of(builder, indices), values,
                         adds ? REDUCTION_SUM : REDUCTION_NONE);
    return BUILD(builder, OP_SELECT,
                 build_unsqueeze(builder, mask, axes_range(value_rank(mask), value_rank(x))),
                 paddle_scalar(import, 2, "value", x->type.element, 0), x);
}

const ImportRow paddle_indexing_imports[] = {
    {"gather", import_gather},
    {"index_select", import_gather},
    {"gather_nd", import_gather_nd},
    {"take_along_axis", import_take_along_axis},
    {"index_sample", import_take_along_axis},
    {"embedding", import_embedding},
    {"lookup_table", import_embedding, true},
    {"nonzero", import_nonzero},
    {"masked_select", import_masked_select},
    {"scatter", import_scatter},
    {"scatter_nd_add", import_scatter_nd_add},
    {"put_along_axis", import_put_along_axis},
    {"index_put", import_index_put},
    {0},
};
