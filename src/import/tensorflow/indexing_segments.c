// Reductions over the rows that share an id. The variant is the Reduction.
#include "import/tensorflow/operators.h"

#include "build/formula.h"
#include "build/shorthand.h"

#include <float.h>

// What a segment without members holds.
static Value *neutral_value(Import *import, Element element) {
    bool is_maximum = import->variant == REDUCTION_MAXIMUM;
    if (!is_maximum && import->variant != REDUCTION_MINIMUM)
        return build_scalar(import->builder, element, import->variant == REDUCTION_PRODUCT);
    if (element_is_integer(element))
        return build_integers(
            import->builder, element, &(Shape){0},
            &(int64_t){is_maximum ? element_lowest(element) : element_highest(element)});
    REQUIRE(import->context, element == ELEMENT_FLOAT32, "its data must be float32 or integers");
    return build_scalar(import->builder, element, is_maximum ? -FLT_MAX : FLT_MAX);
}

// Negative ids are dropped, by way of a spare segment in front.
static Value *reduce_segments(Import *import, Value *data, Value *ids, Dim count,
                              Reduction reduction, Value *start) {
    Builder *builder = import->builder;
    Context *context = import->context;
    REQUIRE(context, value_rank(ids) <= value_rank(data), "the ids have too many axes");
    Shape rest = shape_without(value_shape(data), axes_range(0, value_rank(ids)));
    Shape shape = shape_inserted(context, &rest, 0, dim_add(context, count, dim_of(1)));
    ids = build_with_scalar(builder, OP_MAXIMUM, build_with_scalar(builder, OP_ADD, ids, 1), 0);
    Value *all = BUILD_WITH(builder, OP_SCATTER_ND, ATTRIBUTES(.reduction = reduction),
                            build_expand(builder, start, shape),
                            build_unsqueeze(builder, ids, AXIS(value_rank(ids))), data);
    return build_slice(builder, all, 0, dim_of(1), count);
}

// A row's formula finishes each segment from its number of members.
static Value *segments_of(Import *import, Value *data, Value *ids, int count_input) {
    Builder *builder = import->builder;
    Dim count;
    if (import_optional(import, count_input)) {
        count = tensorflow_dim(import, count_input, ANY_SIZE);
    } else {
        Value *highest =
            build_reduce(builder, ids, REDUCTION_MAXIMUM, axes_range(0, value_rank(ids)), false);
        count = build_contents(builder, build_with_scalar(builder, OP_ADD, highest, 1), ANY_SIZE)
                    .items[0];
    }
    Element element = data->type.element;
    Value *result = reduce_segments(import, data, ids, count, (Reduction)import->variant,
                                    neutral_value(import, element));
    if (!import->row->formula)
        return result;
    Value *members = reduce_segments(import, build_filled(builder, element, value_shape(ids), 1),
                                     ids, count, REDUCTION_SUM, build_scalar(builder, element, 0));
    return FORMULA(builder, import->row->formula, result,
                   build_along_axis(builder, members, 0, value_rank(result)));
}

static Value *import_segments(Import *import) {
    return segments_of(import, import_input(import, 0), import_input(import, 1), 2);
}

// The rows are picked first.
static Value *import_sparse_segments(Import *import) {
    import_ignore(import, "sparse_gradient");
    Value *rows =
        BUILD(import->builder, OP_GATHER, import_input(import, 0), import_input(import, 1));
    return segments_of(import, rows, import_input(import, 2), 3);
}

static const char mean[] = "sum n: sum / Maximum(n, 1)",
                  by_root[] = "sum n: sum / Sqrt(Maximum(n, 1))",
                  zero_if_empty[] = "x n: n == 0 ? 0 : x";

const ImportRow tensorflow_shared_indexing_segments_imports[] = {
    {"SegmentMax", import_segments, REDUCTION_MAXIMUM, zero_if_empty},
    {"SegmentMean", import_segments, REDUCTION_SUM, mean},
    {"SegmentMin", import_segments, REDUCTION_MINIMUM, zero_if_empty},
    {"SegmentProd", import_segments, REDUCTION_PRODUCT},
    {"SegmentSum", import_segments, REDUCTION_SUM},
    {"SparseSegmentMean", import_sparse_segments, REDUCTION_SUM, mean},
    {"SparseSegmentMeanWithNumSegments", import_sparse_segments, REDUCTION_SUM, mean},
    {"SparseSegmentSqrtN", import_sparse_segments, REDUCTION_SUM, by_root},
    {"SparseSegmentSqrtNWithNumSegments", import_sparse_segments, REDUCTION_SUM, by_root},
    {"SparseSegmentSum", import_sparse_segments, REDUCTION_SUM},
    {"SparseSegmentSumWithNumSegments", import_sparse_segments, REDUCTION_SUM},
    {"UnsortedSegmentMax", import_segments, REDUCTION_MAXIMUM},
    {"UnsortedSegmentMin", import_segments, REDUCTION_MINIMUM},
    {"UnsortedSegmentProd", import_segments, REDUCTION_PRODUCT},
    {"UnsortedSegmentSum", import_segments, REDUCTION_SUM},
    {0},
};
