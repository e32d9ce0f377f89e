// Diagonals of matrices, taken out and put in.
#include "formats/pytorch/read/operators.h"

#include <stdlib.h>

static int offset_of(Import *import) {
    return import_int(import, "offset", import_int(import, "diagonal", 0));
}

// The operand with its two axes merged into a last one, of which `positions` are the diagonal.
typedef struct {
    Permutation order;
    Value *moved, *merged, *positions;
} Diagonal;

// A variant of 1 makes the last two axes the usual ones.
static Diagonal diagonal_in(Import *import, Value *x) {
    Context *context = import->context;
    Builder *builder = import->builder;
    int rank = value_rank(x);
    int first = pytorch_axis(import, "dim1", x, import->variant ? -2 : 0),
        second = pytorch_axis(import, "dim2", x, import->variant ? -1 : 1);
    REQUIRE(context, first != second, "its two axes are the same");
    int64_t offset = (int64_t)offset_of(import) * (first < second ? 1 : -1);
    Diagonal diagonal = {permutation_gathering(rank, AXIS(first) | AXIS(second), rank - 2)};
    diagonal.moved = build_transpose(builder, x, diagonal.order);
    Dim rows = value_dim(diagonal.moved, -2), columns = value_dim(diagonal.moved, -1);
    Dim row = dim_of(MAXIMUM(-offset, 0)), column = dim_of(MAXIMUM(offset, 0));
    Dim count = dim_minimum(context, dim_subtract(context, rows, row),
                            dim_subtract(context, columns, column));
    Shape flat = shape_without(value_shape(diagonal.moved), AXIS(rank - 1));
    flat.dims[rank - 2] = dim_multiply(context, rows, columns);
    diagonal.merged = build_reshape(builder, diagonal.moved, flat);
    diagonal.positions =
        BUILD_WITH(builder, OP_RANGE, ATTRIBUTES(.count = dim_maximum(context, count, dim_of(0))),
                   build_size(builder, ELEMENT_INT32,
                              dim_add(context, dim_multiply(context, row, columns), column)),
                   build_size(builder, ELEMENT_INT32, dim_add(context, columns, dim_of(1))));
    return diagonal;
}

static Value *import_diagonal(Import *import) {
    Diagonal diagonal = diagonal_in(import, pytorch_self(import));
    return BUILD_WITH(import->builder, OP_GATHER,
                      ATTRIBUTES(.axis = value_rank(diagonal.merged) - 1), diagonal.merged,
                      diagonal.positions);
}

static Value *with_diagonal(Import *import, Value *x, Value *update) {
    Builder *builder = import->builder;
    Diagonal diagonal = diagonal_in(import, x);
    Value *merged = pytorch_scatter_along(builder, diagonal.merged, value_rank(diagonal.merged) - 1,
                                          diagonal.positions, update, REDUCTION_NONE);
    return build_transpose(builder, build_reshape(builder, merged, *value_shape(diagonal.moved)),
                           permutation_inverse(diagonal.order));
}

Value *pytorch_put_diagonal(Import *import, Value *update, int part) {
    return with_diagonal(import, pytorch_self(import), update);
}

static Value *import_diagonal_scatter(Import *import) {
    return pytorch_put_diagonal(import, pytorch_as_result(import, "src"), 0);
}

// Zeroes that have the last axis of `x` as their diagonal.
static Value *embedded(Import *import, Value *x) {
    Context *context = import->context;
    int rank = rank_checked(context, value_rank(x) + 1);
    int first = axis_checked(context, import_integer(import, "dim1", -2), rank),
        second = axis_checked(context, import_integer(import, "dim2", -1), rank);
    REQUIRE(context, first != second, "its two axes are the same");
    Dim side = dim_add(context, value_dim(x, -1), dim_of(llabs(offset_of(import))));
    Shape shape = shape_without(value_shape(x), AXIS(rank - 2));
    shape = shape_inserted(context, &shape, MINIMUM(first, second), side);
    shape = shape_inserted(context, &shape, MAXIMUM(first, second), side);
    return with_diagonal(import, build_filled(import->builder, x->type.element, &shape, 0), x);
}

static Value *import_embedded(Import *import) {
    return embedded(import, pytorch_self(import));
}

static Value *import_flat_embedded(Import *import) {
    return embedded(import, build_vector(import->builder, pytorch_self(import)));
}

static Value *import_either_way(Import *import) {
    return value_rank(pytorch_self(import)) == 1 ? import_embedded(import)
                                                 : import_diagonal(import);
}

static Value *import_trace(Import *import) {
    return build_reduce(
        import->builder,
        build_cast(import->builder, import_diagonal(import), pytorch_result_element(import)),
        REDUCTION_SUM, AXIS(0), false);
}

static Value *import_block_diagonal(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Values blocks = pytorch_values(import, "tensors");
    Dim width = dim_of(0), before = dim_of(0);
    FOR_EACH_ITEM (Value *, block, blocks) {
        REQUIRE(context, *block && value_rank(*block) <= 2, "its blocks must be matrices");
        *block = build_reshape(builder, build_cast(builder, *block, pytorch_result_element(import)),
                               shape_padded(value_shape(*block), 2));
        width = dim_add(context, width, value_dim(*block, 1));
    }
    FOR_EACH_ITEM (Value *, block, blocks) {
        Dim end = dim_add(context, before, value_dim(*block, 1));
        *block =
            build_pad_axis(builder, *block, 1, before, dim_subtract(context, width, end), NULL);
        before = end;
    }
    return build_concat(builder, blocks.items, (int)blocks.count, 0);
}

const ImportRow pytorch_movement_diagonals_imports[] = {
    {"aten.block_diag", import_block_diagonal},
    {"aten.diag", import_either_way, 1},
    {"aten.diag_embed", import_embedded, 1},
    {"aten.diagflat", import_flat_embedded, 1},
    {"aten.diagonal", import_diagonal},
    {"aten.diagonal_copy", import_diagonal},
    {"aten.diagonal_scatter", import_diagonal_scatter},
    {"aten.linalg_diagonal", import_diagonal, 1},
    {"aten.trace", import_trace},
    {NULL},
};
