// Products, inverses and factors of matrices.
#include "import/tensorflow/operators.h"

#include "build/linear_algebra.h"
#include "build/shorthand.h"
#include "import/complex.h"

static Value *import_matmul(Import *import) {
    bool is_batched = import->variant;
    Attributes attributes = {
        .transpose_a = import_flag(import, is_batched ? "adj_x" : "transpose_a", false),
        .transpose_b = import_flag(import, is_batched ? "adj_y" : "transpose_b", false)};
    Builder *builder = import->builder;
    if (import_has_complex_input(import) && !attributes.transpose_a && !attributes.transpose_b)
        return complex_import_operator(import, OP_MATMUL);
    Value *a = import_input(import, 0), *b = import_input(import, 1);
    Element element = tensorflow_element_attribute(import, "Tout", a->type.element);
    return BUILD_WITH(builder, OP_MATMUL, &attributes, build_cast(builder, a, element),
                      build_cast(builder, b, element));
}

static Value *import_einsum(Import *import) {
    if (import_has_complex_input(import))
        return complex_einsum(import, import_string(import, "equation", ""));
    for (int i = 0; i < import->input_count; i++)
        import_input(import, i);
    const char *equation = import_string(import, "equation", "");
    return build_node(import->builder, &(NodeSpec){.op = OP_EINSUM,
                                                   .inputs = import->inputs,
                                                   .input_count = import->input_count,
                                                   .attributes = ATTRIBUTES(.equation = equation)});
}

// The first input, transposed if the node asks for its adjoint.
static Value *matrix_input(Import *import) {
    Value *a = import_input(import, 0);
    int rows = axis_checked(import->context, -2, value_rank(a));
    return import_flag(import, "adjoint", false)
               ? build_move_axis(import->builder, a, rows, rows + 1)
               : a;
}

static Value *import_inverse(Import *import) {
    return build_inverse(import->builder, matrix_input(import));
}

static Value *import_solve(Import *import) {
    return build_solved(import->builder, matrix_input(import), import_input(import, 1));
}

static Value *import_determinant(Import *import) {
    return (import->variant ? build_log_determinant : build_determinant)(import->builder,
                                                                         matrix_input(import));
}

static Value *import_cholesky(Import *import) {
    return build_cholesky(import->builder, matrix_input(import));
}

const ImportRow tensorflow_shared_matrix_imports[] = {
    {"BatchMatMul", import_matmul, true},
    {"BatchMatMulV2", import_matmul, true},
    {"BatchMatMulV3", import_matmul, true},
    {"Cholesky", import_cholesky},
    {"Einsum", import_einsum},
    {"LogMatrixDeterminant", import_determinant, true},
    {"MatMul", import_matmul, false},
    {"MatrixDeterminant", import_determinant, false},
    {"MatrixInverse", import_inverse},
    {"MatrixSolve", import_solve},
    {0},
};
