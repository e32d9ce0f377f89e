// torch.linalg on small matrices: inverses, determinants, solves and Cholesky's factor.
#include "build/formula.h"
#include "build/linear_algebra.h"
#include "formats/pytorch/read/operators.h"

static Value *matrix_of(Import *import) {
    return pytorch_as_result(import, pytorch_argument(import, "A") ? "A" : "self");
}

static Value *transposed(Builder *builder, Value *x) {
    return build_move_axis(builder, x, -1, -2);
}

// The forms that end in "_ex" also say which matrices failed: here those with a result that is not
// finite, though not at which row.
static Value *with_status(Import *import, Value *y, const Value *a) {
    import_ignore(import, "check_errors");
    Builder *builder = import->builder;
    if (import->output_count == 1)
        return y;
    int batch = value_rank(a) - 2;
    Value *failures = FORMULA(builder, "y: !(Abs(y) < inf)", y);
    Shape shape = shape_without(value_shape(a), ~axes_range(0, batch));
    failures =
        build_reduce(builder, failures, REDUCTION_MAXIMUM, axes_range(batch, value_rank(y)), false);
    return BUNDLE(import->context, y, shape_equal(&shape, value_shape(failures)) ? failures : NULL);
}

static Value *import_inverse(Import *import) {
    return with_status(import, build_inverse(import->builder, matrix_of(import)),
                       matrix_of(import));
}

static Value *import_determinant(Import *import) {
    return build_determinant(import->builder, matrix_of(import));
}

// The variant says whether the sign is a result of its own.
static Value *import_log_determinant(Import *import) {
    Value *parts = build_log_determinant(import->builder, matrix_of(import));
    return import->variant ? parts
                           : FORMULA(import->builder, "sign log: sign < 0 ? nan : log",
                                     value_item(parts, 0), value_item(parts, 1));
}

// x a = b is the transpose of a' x' = b'.
static Value *solved_on_either_side(Import *import, Value *a, Value *b) {
    Builder *builder = import->builder;
    return import_flag(import, "left", true)
               ? build_solved(builder, a, b)
               : transposed(builder,
                            build_solved(builder, transposed(builder, a), transposed(builder, b)));
}

static Value *import_solve(Import *import) {
    Builder *builder = import->builder;
    Value *a = matrix_of(import), *b = pytorch_as_result(import, "B");
    Shape column =
        shape_without(value_shape(a), AXIS(axis_checked(import->context, -1, value_rank(a))));
    bool is_vector = value_rank(b) == 1 || shape_equal(value_shape(b), &column);
    Value *x = solved_on_either_side(
        import, a, is_vector ? build_unsqueeze(builder, b, AXIS(value_rank(b))) : b);
    return with_status(import, is_vector ? build_index(builder, x, -1, dim_of(0)) : x, a);
}

// The older form, which is the variant, takes b first and also gives a copy of its matrix.
static Value *import_triangular_solve(Import *import) {
    Builder *builder = import->builder;
    Value *given = matrix_of(import),
          *b = pytorch_as_result(import, import->variant ? "self" : "B");
    Value *a = build_triangular(builder, given, import_flag(import, "upper", true));
    if (import_flag(import, "unitriangular", false))
        a = FORMULA(
            builder, "a is_diagonal: is_diagonal ? 1 : a", a,
            build_identity_matrix(builder, ELEMENT_BOOL, value_dim(a, -2), value_dim(a, -1)));
    Value *x = solved_on_either_side(
        import, import_flag(import, "transpose", false) ? transposed(builder, a) : a, b);
    if (!import->variant)
        return x;
    Shape batch = *value_shape(x);
    batch.dims[batch.rank - 1] = dim_of(1);
    return BUNDLE(import->context, x, build_expand(builder, given, batch));
}

// The lower factor, which may be stored as the upper one.
static Value *as_lower(Import *import, Value *x) {
    return import_flag(import, "upper", false) ? transposed(import->builder, x) : x;
}

static Value *import_cholesky(Import *import) {
    Value *a = matrix_of(import);
    return with_status(import,
                       as_lower(import, build_cholesky(import->builder, as_lower(import, a))), a);
}

// The variant says whether it gives the inverse.
static Value *import_cholesky_solve(Import *import) {
    Builder *builder = import->builder;
    Value *factor = build_triangular(
        builder, as_lower(import, pytorch_as_result(import, import->variant ? "self" : "input2")),
        false);
    Value *half = import->variant ? build_inverse(builder, factor)
                                  : build_solved(builder, factor, pytorch_operand(import));
    return build_solved(builder, transposed(builder, factor), half);
}

// By squaring.
static Value *import_matrix_power(Import *import) {
    Builder *builder = import->builder;
    int power = import_int(import, "n", 1);
    Value *a = power < 0 ? build_inverse(builder, matrix_of(import)) : matrix_of(import), *y = NULL;
    for (; power; power /= 2, a = build_matmul(builder, a, a))
        if (power % 2)
            y = y ? build_matmul(builder, y, a) : a;
    return y ? y
             : build_expand(builder,
                            build_identity_matrix(builder, a->type.element, value_dim(a, -2),
                                                  value_dim(a, -1)),
                            *value_shape(a));
}

static Value *import_tensor_inverse(Import *import) {
    Value *x = pytorch_operand(import);
    int first = axis_checked(import->context, import_integer(import, "ind", 2), value_rank(x) + 1);
    Shape shape = shape_without(value_shape(x), axes_range(0, first));
    shape_extend(import->context, &shape, value_shape(x), 0, first);
    return build_reshape(import->builder,
                         build_inverse(import->builder, build_flatten(import->builder, x, first)),
                         shape);
}

const ImportRow pytorch_matrix_algebra_imports[] = {
    {"aten._linalg_det", import_determinant},
    {"aten._linalg_slogdet", import_log_determinant, true},
    {"aten.cholesky", import_cholesky},
    {"aten.cholesky_inverse", import_cholesky_solve, true},
    {"aten.cholesky_solve", import_cholesky_solve, false},
    {"aten.det", import_determinant},
    {"aten.inverse", import_inverse},
    {"aten.linalg_cholesky", import_cholesky},
    {"aten.linalg_cholesky_ex", import_cholesky},
    {"aten.linalg_det", import_determinant},
    {"aten.linalg_inv", import_inverse},
    {"aten.linalg_inv_ex", import_inverse},
    {"aten.linalg_matrix_power", import_matrix_power},
    {"aten.linalg_slogdet", import_log_determinant, true},
    {"aten.linalg_solve", import_solve},
    {"aten.linalg_solve_ex", import_solve},
    {"aten.linalg_solve_triangular", import_triangular_solve, false},
    {"aten.linalg_tensorinv", import_tensor_inverse},
    {"aten.logdet", import_log_determinant, false},
    {"aten.matrix_power", import_matrix_power},
    {"aten.slogdet", import_log_determinant, true},
    {"aten.triangular_solve", import_triangular_solve, true},
    {NULL},
};
