// Products of matrices.
#include "formats/ncnn/read/reader.h"

// A matrix whose rows fit is multiplied row by row. Any other blob is flattened.
static Value *import_inner_product(Import *import) {
    Value *x = import_input(import, 0);
    int outputs = ncnn_positive(import, 0, 0);
    int64_t inputs = ncnn_remaining_size(import, 2, outputs);
    if (value_rank(x) != 3 || !dim_is(value_dim(x, 2), inputs))
        x = build_flatten(import->builder, x, 1);
    NcnnOperands given =
        ncnn_operands(import, x, SIZES(outputs, inputs), ncnn_int(import, 1, 0), outputs);
    return ncnn_activated(import,
                          BUILD(import->builder, OP_DENSE, given.x, given.weights, given.bias));
}

// [1, rows, columns]. A blob of three axes has its rows along the first.
static Value *next_matrix(Import *import, int *next) {
    Value *x = import_input(import, (*next)++);
    int rank = value_rank(x);
    return build_reshape(import->builder, x,
                         SHAPE(dim_of(1), value_dim(x, rank > 2), value_dim(x, rank - 1)));
}

// What is added to a product of `rows` by `columns`, or NULL.
static Value *gemm_addend(Import *import, int next, Dim rows, Dim columns) {
    Builder *builder = import->builder;
    int kind = ncnn_int(import, 10, 0);
    if (ncnn_int(import, 6, 0)) {
        REQUIRE(import->context, kind >= -1 && kind <= 4, "its setting 10 must be from -1 to 4");
        Dim height = kind >= 1 && kind <= 3 ? dim_of(ncnn_positive(import, 7, 0)) : dim_of(1);
        Dim width = kind >= 3 ? dim_of(ncnn_positive(import, 8, 0)) : dim_of(1);
        return kind < 0 ? NULL
                        : ncnn_weights(import, WEIGHT_OFFSET,
                                       kind == 4 ? SHAPE(width) : SHAPE(height, width));
    }
    Value *addend = import_optional(import, next);
    bool is_column = addend && value_rank(addend) == 2 && dim_equal(value_dim(addend, 1), rows) &&
                     !dim_equal(rows, columns);
    return is_column ? build_unsqueeze(builder, addend, AXIS(2)) : addend;
}

// alpha * (A B + beta * C), where each of the three is an input or is stored.
static Value *import_gemm(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "7 8 9 12 20 21 22"); // the sizes of inputs, packing and tiles
    Attributes with = {.transpose_a = ncnn_int(import, 2, 0),
                       .transpose_b = ncnn_int(import, 3, 0)};
    Value *factors[2];
    int next = 0;
    for (int i = 0; i < 2; i++) {
        if (!ncnn_int(import, 4 + i, 0)) {
            factors[i] = next_matrix(import, &next);
            continue;
        }
        int outer = ncnn_positive(import, 7 + i, 0), inner = ncnn_positive(import, 9, 0);
        bool has_outer_first = i ? with.transpose_b : !with.transpose_a;
        factors[i] = ncnn_weights(import, WEIGHT_KERNEL,
                                  has_outer_first ? SIZES(outer, inner) : SIZES(inner, outer));
    }
    Value *y = BUILD_WITH(builder, OP_MATMUL, &with, factors[0], factors[1]);
    Shape shape = SHAPE(dim_of(1), value_dim(y, -2), value_dim(y, -1));
    double alpha = ncnn_real(import, 0, 1), beta = ncnn_real(import, 1, 1);
    Value *addend = gemm_addend(import, next, shape.dims[1], shape.dims[2]);
    if (addend && beta != 1)
        addend = build_with_scalar(builder, OP_MULTIPLY, addend, beta);
    y = build_reshape(builder, build_affine(builder, y, NULL, addend), shape);
    y = alpha == 1 ? y : build_with_scalar(builder, OP_MULTIPLY, y, alpha);
    y = ncnn_int(import, 14, 0) ? build_move_axis(builder, y, 1, 2) : y;
    ncnn_choice(import, 13, 0, 2); // both mean float32
    return ncnn_int(import, 11, 0) ? build_unsqueeze(builder, y, AXIS(2)) : y;
}

static Value *without_batch(Import *import, int index) {
    return build_squeeze(import->builder, import_input(import, index), AXIS(0));
}

static Value *with_batch(Builder *builder, Value *x) {
    return build_unsqueeze(builder, x, value_rank(x) ? AXIS(0) : axes_range(0, 2));
}

static Value *import_matmul(Import *import) {
    Builder *builder = import->builder;
    Value *a = import_input(import, 0), *b = import_input(import, 1);
    bool is_swapped = ncnn_int(import, 0, 0) && value_rank(b) > 2;
    if (value_rank(a) > 2 && value_rank(b) > 2)
        return BUILD_WITH(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = is_swapped), a, b);
    b = without_batch(import, 1);
    b = is_swapped ? build_move_axis(builder, b, value_rank(b) - 1, value_rank(b) - 2) : b;
    return with_batch(builder, build_matmul(builder, without_batch(import, 0), b));
}

// The equation is stored as the codes of its characters.
static Value *import_einsum(Import *import) {
    Context *context = import->context;
    Integers codes = ncnn_integers(import, 0);
    char *equation = NEW_ARRAY(context->arena, char, codes.count + 1);
    for (size_t i = 0; i < codes.count; i++)
        equation[i] = (char)(codes.items[i] & 0x7F);
    for (int i = 0; i < import->input_count; i++)
        import->inputs[i] = without_batch(import, i);
    NodeSpec spec = {OP_EINSUM, import->inputs, import->input_count,
                     ATTRIBUTES(.equation = equation)};
    return with_batch(import->builder, build_node(import->builder, &spec));
}

const ImportRow ncnn_matrix_imports[] = {
    {"Einsum", import_einsum},
    {"Gemm", import_gemm},
    {"InnerProduct", import_inner_product},
    {"MatMul", import_matmul},
    {0},
};
