// Operators that pick or place elements by index.
#include "build/ordering.h"
#include "import/tensorflow/operators.h"

#include <float.h>

static Value *import_gather(Import *import) {
    Value *x = import_input(import, 0), *indices = import_input(import, 1);
    int batch_dims = import_int(import, "batch_dims", 0);
    batch_dims += batch_dims < 0 ? value_rank(indices) : 0;
    int axis = import->variant ? tensorflow_axis(import, 2, value_rank(x)) : batch_dims;
    return BUILD_WITH(import->builder, OP_GATHER,
                      ATTRIBUTES(.axis = axis_checked(import->context, axis, value_rank(x)),
                                 .batch_dims = batch_dims),
                      x, indices);
}

static void require_strict_indices(Import *import) {
    import_choice(import, "bad_indices_policy", (const char *[]){"", "DEFAULT", "ERROR", NULL}, 0);
}

static Value *import_gather_nd(Import *import) {
    require_strict_indices(import);
    return BUILD(import->builder, OP_GATHER_ND, import_input(import, 0), import_input(import, 1));
}

static Value *scatter(Builder *builder, Value *x, Value *indices, Value *updates,
                      Reduction reduction) {
    return BUILD_WITH(builder, OP_SCATTER_ND, ATTRIBUTES(.reduction = reduction), x, indices,
                      updates);
}

static Value *import_scatter(Import *import) {
    require_strict_indices(import);
    Value *updates = import_input(import, 1);
    Shape shape = tensorflow_shape(import, 2);
    return scatter(import->builder, build_filled(import->builder, updates->type.element, &shape, 0),
                   import_input(import, 0), updates, REDUCTION_SUM);
}

static Value *import_tensor_scatter(Import *import) {
    require_strict_indices(import);
    Value *updates = import_input(import, 2);
    if (string_ends_with(import->row->name, "Sub"))
        updates = BUILD(import->builder, OP_NEGATE, updates);
    return scatter(import->builder, import_input(import, 0), import_input(import, 1), updates,
                   (Reduction)import->variant);
}

// The same for a variable, which has no other threads to keep out.
static Value *import_variable_scatter(Import *import) {
    import_ignore(import, "use_locking");
    return import_tensor_scatter(import);
}

// Each index stands for a slice along the first axis, and one number may stand for all updates.
static Value *import_slice_scatter(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *indices = import_input(import, 1);
    Shape shape = *value_shape(indices);
    for (int axis = 1; axis < value_rank(x); axis++)
        shape_append(import->context, &shape, value_dim(x, axis));
    import->inputs[2] = build_expand(builder, import_input(import, 2), shape);
    import->inputs[1] = build_unsqueeze(builder, indices, AXIS(value_rank(indices)));
    return import_tensor_scatter(import);
}

static Value *import_sparse_to_dense(Import *import) {
    Builder *builder = import->builder;
    Value *indices = import_input(import, 0);
    if (value_rank(indices) < 2)
        indices = build_flatten(builder, indices, value_rank(indices));
    Value *dense = build_expand(builder, tensorflow_scalar(import, 3), tensorflow_shape(import, 1));
    Value *values = build_expand(builder, import_input(import, 2), SHAPE(value_dim(indices, 0)));
    return scatter(builder, dense, indices, values, REDUCTION_NONE);
}

static Value *import_one_hot(Import *import) {
    Value *indices = import_input(import, 0);
    Attributes attributes = {.axis =
                                 axis_checked(import->context, import_integer(import, "axis", -1),
                                              value_rank(indices) + 1),
                             .count = tensorflow_dim(import, 1, ANY_SIZE)};
    return BUILD_WITH(import->builder, OP_ONE_HOT, &attributes, indices,
                      tensorflow_scalar(import, 3), tensorflow_scalar(import, 2));
}

static Value *import_where(Import *import) {
    return BUILD(import->builder, OP_NON_ZERO, import_input(import, 0));
}

// The items of x that y lacks, and their positions.
static Value *import_difference(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *y = import_input(import, 1);
    REQUIRE(import->context, value_rank(x) == 1 && value_rank(y) == 1, "it takes vectors");
    Value *differs = BUILD(builder, OP_NOT_EQUAL, build_unsqueeze(builder, x, AXIS(1)), y);
    Value *is_kept = build_reduce(builder, differs, REDUCTION_MINIMUM, AXIS(1), false);
    Value *positions = build_squeeze(builder, BUILD(builder, OP_NON_ZERO, is_kept), AXIS(1));
    Element element = tensorflow_element_attribute(import, "out_idx", ELEMENT_INT32);
    return BUNDLE(import->context, BUILD(builder, OP_GATHER, x, positions),
                  build_cast(builder, positions, element));
}

static Value *import_inverse_permutation(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Value *positions = build_iota(builder, x->type.element, value_dim(x, 0));
    return scatter(builder, positions, build_unsqueeze(builder, x, AXIS(1)), positions,
                   REDUCTION_NONE);
}

// With DynamicStitch, this is how an embedding is looked up in a partitioned variable.
static Value *import_partition(Import *import) {
    Builder *builder = import->builder;
    Value *data = import_input(import, 0), *labels = import_input(import, 1);
    int count = MINIMUM(import_int(import, "num_partitions", 0), import->output_count);
    REQUIRE(import->context, count > 0, "it has no partitions");
    Value **parts = NEW_ARRAY(import->context->arena, Value *, count);
    for (int i = 0; i < count; i++)
        parts[i] =
            BUILD(builder, OP_GATHER_ND, data,
                  BUILD(builder, OP_NON_ZERO, build_with_scalar(builder, OP_EQUAL, labels, i)));
    return value_bundle(import->context, parts, count);
}

// Its inputs are some tensors of indices, and then the data for each.
static Value *import_stitch(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    int count = MAXIMUM(import->input_count / 2, 1);
    Value **indices = NEW_ARRAY(context->arena, Value *, count);
    Value **rows = NEW_ARRAY(context->arena, Value *, count);
    Shape shape = {0};
    for (int i = 0; i < count; i++) {
        Value *own = import_input(import, i), *data = import_input(import, count + i);
        Dim length = shape_count(context, value_shape(own));
        shape = shape_without(value_shape(data), axes_range(0, value_rank(own)));
        shape = shape_inserted(context, &shape, 0, length);
        indices[i] = build_reshape(builder, own, SHAPE(length, dim_of(1)));
        rows[i] = build_reshape(builder, data, shape);
    }
    Value *all = build_concat(builder, indices, count, 0);
    Value *highest = build_reduce(builder, all, REDUCTION_MAXIMUM, axes_range(0, 2), false);
    shape.dims[0] =
        dim_add(context, build_contents(builder, highest, ANY_SIZE).items[0], dim_of(1));
    return scatter(builder, build_filled(builder, rows[0]->type.element, &shape, 0), all,
                   build_concat(builder, rows, count, 0), REDUCTION_NONE);
}

static Value *import_reverse_sequence(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    int rank = value_rank(x);
    int time = axis_checked(import->context, import_integer(import, "seq_dim", 0), rank);
    int batch = axis_checked(import->context, import_integer(import, "batch_dim", 0), rank);
    REQUIRE(import->context, time != batch, "seq_dim and batch_dim are the same axis");
    Permutation to_front = permutation_gathering(rank, AXIS(time) | AXIS(batch), 0);
    Value *reversed =
        BUILD_WITH(builder, OP_REVERSE_SEQUENCE, ATTRIBUTES(.batch_first = batch < time),
                   build_transpose(builder, x, to_front), import_input(import, 1));
    return build_transpose(builder, reversed, permutation_inverse(to_front));
}

// A negative limit keeps the whole triangle.
static Value *import_band(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *kept = NULL;
    for (int is_upper_limit = 0; is_upper_limit < 2; is_upper_limit++) {
        int64_t limit = import_constant_integer(import, 1 + is_upper_limit, "the band's width");
        if (limit < 0)
            continue;
        Value *side = build_triangle(builder, value_dim(x, -2), value_dim(x, -1),
                                     dim_checked(import->context, is_upper_limit ? limit : -limit),
                                     !is_upper_limit);
        kept = kept ? BUILD(builder, OP_AND, kept, side) : side;
    }
    return kept ? BUILD(builder, OP_SELECT, kept, x, build_scalar_like(builder, x, 0)) : x;
}

// The later versions can address other diagonals, with the input `offset`.
static void require_main_diagonal(Import *import, int offset) {
    import_ignore(import, "align");
    double real;
    REQUIRE(import->context,
            import->input_count <= offset ||
                (value_is_uniform(import_input(import, offset), &real) && real == 0),
            "only the main diagonal is supported");
}

static Value *identity_mask(Builder *builder, Dim rows, Dim columns) {
    Value *row = build_unsqueeze(builder, build_iota(builder, ELEMENT_INT32, rows), AXIS(1));
    return BUILD(builder, OP_EQUAL, row, build_iota(builder, ELEMENT_INT32, columns));
}

// `x` with its diagonal replaced.
static Value *with_diagonal(Builder *builder, Value *x, Value *diagonal, Dim rows, Dim columns) {
    int last = axis_checked(builder->context, -1, value_rank(diagonal));
    Dim missing = dim_subtract(builder->context, columns, value_dim(diagonal, last));
    Value *row = build_pad_axis(builder, diagonal, last, dim_of(0), missing, NULL);
    return BUILD(builder, OP_SELECT, identity_mask(builder, rows, columns),
                 build_unsqueeze(builder, row, AXIS(last)), x);
}

static Value *import_diagonal_matrix(Import *import) {
    require_main_diagonal(import, 1);
    Value *diagonal = import_input(import, 0);
    Value *background = build_scalar_like(import->builder, diagonal, 0);
    Dim sizes[] = {value_dim(diagonal, -1), value_dim(diagonal, -1)};
    if (import->input_count > 1) {
        background = tensorflow_scalar(import, 4);
        for (int i = 0; i < 2; i++) {
            Dim size = tensorflow_dim(import, 2 + i, (Interval){-1, INT64_MAX});
            sizes[i] = dim_is(size, -1) ? sizes[i] : size;
        }
    }
    return with_diagonal(import->builder, background, diagonal, sizes[0], sizes[1]);
}

static Value *import_set_diagonal(Import *import) {
    require_main_diagonal(import, 2);
    Value *x = import_input(import, 0);
    return with_diagonal(import->builder, x, import_input(import, 1), value_dim(x, -2),
                         value_dim(x, -1));
}

// In a flattened matrix the diagonal's elements are one more than a row apart.
static Value *import_diagonal_part(Import *import) {
    require_main_diagonal(import, 1);
    Context *context = import->context;
    Value *x = import_input(import, 0);
    Dim rows = value_dim(x, -2), columns = dim_of(value_size(x, -1));
    int axis = value_rank(x) - 2;
    Shape flat = shape_without(value_shape(x), AXIS(axis + 1));
    flat.dims[axis] = dim_multiply(context, rows, columns);
    Attributes slice = slice_of_all(&flat);
    slice.shape.dims[axis] = dim_minimum(context, rows, columns);
    slice.steps.dims[axis] = dim_add(context, columns, dim_of(1));
    return BUILD_WITH(import->builder, OP_SLICE, &slice, build_reshape(import->builder, x, flat));
}

// A row of coordinates for each of the sizes.
static Value *import_unravel(Import *import) {
    Builder *builder = import->builder;
    Value *rest = import_input(import, 0), *coordinates[MAX_RANK];
    Shape shape = tensorflow_shape(import, 1);
    REQUIRE(import->context, shape.rank, "it has no sizes");
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        Value *size = build_size(builder, rest->type.element, shape.dims[axis]);
        coordinates[axis] = axis ? BUILD(builder, OP_FLOOR_MODULO, rest, size) : rest;
        rest = BUILD(builder, OP_FLOOR_DIVIDE, rest, size);
    }
    return build_stack(builder, coordinates, shape.rank, 0);
}

// The variant says whether it takes an axis.
static Value *import_unique(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    bool has_axis = import->variant &&
                    !dim_is(shape_count(import->context, value_shape(import_input(import, 1))), 0);
    REQUIRE(import->context, has_axis || value_rank(x) == 1, "its input must be a vector");
    Unique unique = build_unique(
        builder, x, has_axis ? tensorflow_axis(import, 1, value_rank(x)) : 0, UNIQUE_AS_MET);
    Element element = tensorflow_element_attribute(import, "out_idx", ELEMENT_INT32);
    return BUNDLE(import->context, unique.items, build_cast(builder, unique.inverse, element),
                  build_cast(builder, unique.counts, element));
}

const ImportRow tensorflow_shared_indexing_imports[] = {
    {"Gather", import_gather, false},
    {"GatherV2", import_gather, true},
    {"ResourceGather", import_gather, false},
    {"GatherNd", import_gather_nd, 0},
    {"ResourceGatherNd", import_gather_nd, 0},
    {"ScatterNd", import_scatter, 0},
    {"TensorScatterUpdate", import_tensor_scatter, REDUCTION_NONE},
    {"TensorScatterAdd", import_tensor_scatter, REDUCTION_SUM},
    {"TensorScatterSub", import_tensor_scatter, REDUCTION_SUM},
    {"TensorScatterMax", import_tensor_scatter, REDUCTION_MAXIMUM},
    {"TensorScatterMin", import_tensor_scatter, REDUCTION_MINIMUM},
    {"ResourceScatterNdUpdate", import_variable_scatter, REDUCTION_NONE},
    {"ResourceScatterNdAdd", import_variable_scatter, REDUCTION_SUM},
    {"ResourceScatterNdSub", import_variable_scatter, REDUCTION_SUM},
    {"ResourceScatterNdMax", import_variable_scatter, REDUCTION_MAXIMUM},
    {"ResourceScatterNdMin", import_variable_scatter, REDUCTION_MINIMUM},
    {"ResourceScatterUpdate", import_slice_scatter, REDUCTION_NONE},
    {"ResourceScatterAdd", import_slice_scatter, REDUCTION_SUM},
    {"ResourceScatterSub", import_slice_scatter, REDUCTION_SUM},
    {"ResourceScatterMul", import_slice_scatter, REDUCTION_PRODUCT},
    {"ResourceScatterMax", import_slice_scatter, REDUCTION_MAXIMUM},
    {"ResourceScatterMin", import_slice_scatter, REDUCTION_MINIMUM},
    {"SparseToDense", import_sparse_to_dense, 0},
    {"OneHot", import_one_hot, 0},
    {"Where", import_where, 0},
    {"ListDiff", import_difference, 0},
    {"InvertPermutation", import_inverse_permutation, 0},
    {"DynamicPartition", import_partition, 0},
    {"DynamicStitch", import_stitch, 0},
    {"ParallelDynamicStitch", import_stitch, 0},
    {"ReverseSequence", import_reverse_sequence, 0},
    {"MatrixBandPart", import_band, 0},
    {"MatrixDiag", import_diagonal_matrix, 0},
    {"MatrixDiagV3", import_diagonal_matrix, 0},
    {"MatrixSetDiag", import_set_diagonal, 0},
    {"MatrixSetDiagV3", import_set_diagonal, 0},
    {"MatrixDiagPart", import_diagonal_part, 0},
    {"MatrixDiagPartV3", import_diagonal_part, 0},
    {"UnravelIndex", import_unravel, 0},
    {"Unique", import_unique, false},
    {"UniqueV2", import_unique, true},
    {"UniqueWithCounts", import_unique, false},
    {"UniqueWithCountsV2", import_unique, true},
    {0},
};
