// Operators that take positions, which are floats and are rounded down.
#include "formats/cntk/read/reader.h"
#include "ops/ranges.h"

#include <math.h>

static Value *as_integers(Builder *builder, Value *positions, double low) {
    if (value_range(positions).low < low)
        positions = build_clip(builder, positions, low, INFINITY);
    return build_cast(builder, positions, ELEMENT_INT32);
}

// The positions come first, and address the table's first static axis. A negative one gives zeroes.
static Value *import_gather(Import *import) {
    Builder *builder = import->builder;
    CntkOperand positions = cntk_operand(import, 0), table = cntk_operand(import, 1);
    REQUIRE(import->context, !table.dynamic, "its table can't have dynamic axes");
    Value *y = BUILD(builder, OP_GATHER, table.value, as_integers(builder, positions.value, 0));
    if (value_range(positions.value).low >= 0)
        return y;
    Value *is_gap = build_with_scalar(builder, OP_LESS, positions.value, 0);
    int rank = value_rank(is_gap);
    is_gap = build_unsqueeze(builder, is_gap, axes_range(rank, rank + table.rank - 1));
    return BUILD(builder, OP_SELECT, is_gap, build_scalar_like(builder, y, 0), y);
}

static Value *import_one_hot(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "oneHotOutputSparse");
    CntkOperand x = cntk_operand(import, 0), result = {NULL, x.dynamic, x.rank + 1};
    Attributes classes = {
        .axis = cntk_axis(import->context, result, import_integer(import, "onehotAxis", 0)),
        .count = dim_of(import_positive(import, "numClass", 0))};
    Value *positions = as_integers(builder, BUILD(builder, OP_FLOOR, x.value), -1);
    return BUILD_WITH(builder, OP_ONE_HOT, &classes, positions,
                      build_scalar_like(builder, x.value, 0),
                      build_scalar_like(builder, x.value, 1));
}

const ImportRow cntk_indexing_imports[] = {
    {"Gather", import_gather},
    {"OneHot", import_one_hot},
    {0},
};
