// Matrix products.
#include "build/formula.h"
#include "build/linear_algebra.h"
#include "formats/paddle/read/reader.h"

static Value *transposed_if(Import *import, Value *x, const char *flag) {
    bool swaps = import_flag(import, flag, false) && value_rank(x) > 1;
    return swaps ? build_move_axis(import->builder, x, -1, -2) : x;
}

static Value *import_matmul(Import *import) {
    Builder *builder = import->builder;
    Value *y = build_matmul(builder, transposed_if(import, import_input(import, 0), "transpose_x"),
                            transposed_if(import, import_input(import, 1), "transpose_y"));
    REQUIRE(import->context, import_integer(import, "head_number", 1) == 1,
            "nnferry reads no product of several heads");
    double factor = import_real(import, "alpha", 1);
    return factor == 1 ? y : build_with_scalar(builder, OP_MULTIPLY, y, factor);
}

static Value *import_linear(Import *import) {
    Value *weights = transposed_if(import, import_input(import, 1), "transpose_weight");
    return build_affine(import->builder,
                        build_matmul(import->builder, import_input(import, 0), weights), NULL,
                        import_optional(import, 2));
}

static int leading_axes(Import *import, const Value *x, const char *name) {
    int count = import_positive(import, name, 1);
    REQUIRE(import->context, count <= value_rank(x), "its '%s' is beyond its input's axes", name);
    return count;
}

// Each operand is a matrix, whose rows are its leading axes.
static Value *flattened_product(Import *import, const char *x_name, const char *y_name) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *y = import_input(import, 1);
    int rows = leading_axes(import, x, x_name), inner = leading_axes(import, y, y_name);
    Shape kept = {0};
    shape_extend(context, &kept, value_shape(x), 0, rows);
    Shape left = shape_inserted(context, &kept, rows,
                                shape_product(context, value_shape(x), rows, value_rank(x)));
    shape_extend(context, &kept, value_shape(y), inner, value_rank(y));
    return build_reshape(
        builder,
        build_matmul(builder, build_reshape(builder, x, left), build_flatten(builder, y, inner)),
        kept);
}

static Value *import_matmul_with_flatten(Import *import) {
    return flattened_product(import, "x_num_col_dims", "y_num_col_dims");
}

static Value *import_fc(Import *import) {
    Builder *builder = import->builder;
    REQUIRE(import->context, !import_flag(import, "padding_weights", false),
            "nnferry reads no padded weights");
    Value *bias = import_optional(import, 2);
    Value *y = build_affine(builder, flattened_product(import, "in_num_col_dims", ""), NULL,
                            bias ? build_vector(builder, bias) : NULL);
    bool has_relu = import_choice(import, "activation_type", (const char *[]){"", "relu", NULL}, 0);
    return has_relu ? build_relu(builder, y) : y;
}

static Value *import_addmm(Import *import) {
    Value *x = import_input(import, 0);
    return FORMULA(import->builder, "x product alpha beta: beta * x + alpha * product", x,
                   build_matmul(import->builder, import_input(import, 1), import_input(import, 2)),
                   paddle_scalar(import, -1, "alpha", x->type.element, 1),
                   paddle_scalar(import, -1, "beta", x->type.element, 1));
}

static Value *import_einsum(Import *import) {
    Values operands = paddle_list(import, 0);
    return build_node(import->builder,
                      &(NodeSpec){OP_EINSUM, operands.items, (int)operands.count,
                                  ATTRIBUTES(.equation = import_string(import, "equation", ""))});
}

static Value *import_inverse(Import *import) {
    return build_inverse(import->builder, paddle_ranked(import, 0, 2, MAX_RANK));
}

const ImportRow paddle_matrix_imports[] = {
    {"matmul", import_matmul},
    {"bmm", import_matmul},
    {"mv", import_matmul},
    {"inverse", import_inverse},
    {"linear_v2", import_linear},
    {"matmul_with_flatten", import_matmul_with_flatten},
    {"fc", import_fc},
    {"addmm", import_addmm},
    {"dot", import_formula, .formula = "Sum(x * y)"},
    {"einsum", import_einsum},
    {0},
};
