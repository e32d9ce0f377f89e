// Products of matrices.
#include "build/linear_algebra.h"
#include "formats/onnx/read/reader.h"

static Value *swap_last_axes(Builder *builder, Value *x) {
    int rank = value_rank(x);
    return rank < 2 ? x : build_move_axis(builder, x, rank - 1, rank - 2);
}

static bool is_weight_matrix(const Value *value) {
    return value_rank(value) == 2 && element_is_float(value->type.element) &&
           value_is_foldable(value);
}

Value *onnx_matmul(Builder *builder, Value *a, Value *b) {
    if (is_weight_matrix(b))
        return BUILD(builder, OP_DENSE, a, swap_last_axes(builder, b));
    return build_matmul(builder, a, b);
}

static Value *import_matmul(Import *import) {
    return onnx_matmul(import->builder, import_input(import, 0), import_input(import, 1));
}

static Value *scaled(Builder *builder, Value *x, double factor) {
    if (factor == 1)
        return x;
    REQUIRE(builder->context, element_is_float(x->type.element),
            "a product of integers can't be scaled");
    return build_with_scalar(builder, OP_MULTIPLY, x, factor);
}

Value *onnx_gemm(Import *import, Value *a, Value *b, Value *c, double beta) {
    Builder *builder = import->builder;
    REQUIRE(import->context, value_rank(b) == 2, "B is %s, but it must be a matrix",
            type_text(import->context, &b->type));
    double alpha = import_real(import, "alpha", 1);
    bool has_outputs_first = import_flag(import, "transB", false);
    if (import_flag(import, "transA", false))
        a = swap_last_axes(builder, a);
    c = c && beta != 0 ? scaled(builder, c, beta) : NULL;
    if (!is_weight_matrix(b)) {
        Value *y = build_matmul(builder, a, has_outputs_first ? swap_last_axes(builder, b) : b);
        return build_affine(builder, scaled(builder, y, alpha), NULL, c);
    }
    Value *weights = has_outputs_first ? b : swap_last_axes(builder, b);
    Dim outputs = value_dim(weights, 0);
    bool is_bias = c && alpha == 1 && value_rank(c) > 0 && dim_equal(value_dim(c, -1), outputs) &&
                   dim_equal(shape_count(import->context, value_shape(c)), outputs);
    if (is_bias)
        return BUILD(builder, OP_DENSE, a, weights, build_reshape(builder, c, SHAPE(outputs)));
    return build_affine(builder, scaled(builder, BUILD(builder, OP_DENSE, a, weights), alpha), NULL,
                        c);
}

static Value *import_gemm(Import *import) {
    import_ignore(import, "broadcast");
    Value *a = onnx_opset(import) >= 29 ? onnx_ranked(import, 0, 1, MAX_RANK)
                                        : onnx_ranked(import, 0, 2, 2);
    return onnx_gemm(import, a, import_input(import, 1), import_optional(import, 2),
                     import_real(import, "beta", 1));
}

static Value *import_fused_matmul(Import *import) {
    Builder *builder = import->builder;
    static const char *const moves_rows[] = {"transBatchA", "transBatchB"};
    static const char *const swaps[] = {"transA", "transB"};
    Value *operands[2];
    for (int i = 0; i < 2; i++) {
        Value *x = import_input(import, i);
        if (import_flag(import, moves_rows[i], false) && value_rank(x) > 2)
            x = build_move_axis(builder, x, 0, value_rank(x) - 2);
        operands[i] = import_flag(import, swaps[i], false) ? swap_last_axes(builder, x) : x;
    }
    return scaled(builder, onnx_matmul(builder, operands[0], operands[1]),
                  import_real(import, "alpha", 1));
}

// y[m, s] = x[m] @ weights[groups[m, s]] + bias[groups[m, s]]
static Value *import_grouped_matmul(Import *import) {
    Builder *builder = import->builder;
    Value *x = build_unsqueeze(builder, onnx_ranked(import, 0, 2, 2), AXIS(1) | AXIS(2));
    Value *groups = onnx_ranked(import, 2, 2, 2);
    Value *weights = BUILD(builder, OP_GATHER, onnx_ranked(import, 1, 3, 3), groups);
    Value *y =
        BUILD_WITH(builder, OP_MATMUL,
                   ATTRIBUTES(.transpose_b = import_flag(import, "transB", false)), x, weights);
    Value *bias = import_optional(import, 3);
    return build_affine(builder, build_squeeze(builder, y, AXIS(2)), NULL,
                        bias ? BUILD(builder, OP_GATHER, bias, groups) : NULL);
}

static Value *import_einsum(Import *import) {
    Values operands = onnx_tensors(import);
    Attributes equation = {.equation = import_string(import, "equation", "")};
    return build_node(import->builder, &(NodeSpec){.op = OP_EINSUM,
                                                   .inputs = operands.items,
                                                   .input_count = (int)operands.count,
                                                   .attributes = &equation});
}

static Value *import_determinant(Import *import) {
    return build_determinant(import->builder, import_input(import, 0));
}

static Value *import_inverse(Import *import) {
    return build_inverse(import->builder, import_input(import, 0));
}

const ImportRow onnx_matrix_imports[] = {
    {"Det", import_determinant},
    {"Einsum", import_einsum},
    {"Gemm", import_gemm},
    {"GroupedMatMul", import_grouped_matmul},
    {"MatMul", import_matmul},
    {"com.microsoft.FusedMatMul", import_fused_matmul},
    {"com.microsoft.Inverse", import_inverse},
    {NULL},
};
