// Products of matrices, and attention.
#include "formats/pytorch/read/operators.h"

#include "build/idioms.h"
#include "ops/attention.h"

#include <math.h>

static Value *import_linear(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import), *weights = pytorch_value(import, "weight");
    Value *bias = pytorch_optional(import, "bias");
    if (value_rank(weights) != 2)
        return build_affine(builder, build_matmul(builder, x, weights), NULL, bias);
    if (!bias || shape_equal(value_shape(bias), &SHAPE(value_dim(weights, 0))))
        return BUILD(builder, OP_DENSE, x, weights, bias);
    return BUILD(builder, OP_ADD, BUILD(builder, OP_DENSE, x, weights), bias);
}

enum { MATRICES, SUMMED_BATCHES, OUTER };

// Of the last two tensors among the arguments, whose names vary.
static Value *import_product(Import *import) {
    static const char *const names[] = {"self",  "input",  "mat", "mat1", "batch1", "vec1",
                                        "other", "tensor", "vec", "mat2", "batch2", "vec2"};
    Builder *builder = import->builder;
    Value *a = NULL, *b = NULL;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (pytorch_argument(import, names[i])) {
            a = b;
            b = pytorch_as_result(import, names[i]);
        }
    }
    REQUIRE(import->context, a, "it lacks a factor");
    if (import->variant == OUTER)
        return BUILD(builder, OP_MULTIPLY, build_unsqueeze(builder, a, AXIS(1)), b);
    Value *product = build_matmul(builder, a, b);
    return import->variant == MATRICES
               ? product
               : build_reduce(builder, product, REDUCTION_SUM, AXIS(0), false);
}

// beta * self + alpha * product. A beta of 0 hides even a NaN in self.
static Value *import_add_product(Import *import) {
    Builder *builder = import->builder;
    double alpha = pytorch_real(import, "alpha", 1), beta = pytorch_real(import, "beta", 1);
    Value *product = import_product(import), *addend = pytorch_operand(import);
    if (alpha != 1)
        product = build_with_scalar(builder, OP_MULTIPLY, product, alpha);
    if (beta != 1)
        addend = build_with_scalar(builder, OP_MULTIPLY, addend, beta);
    return beta == 0 ? product : BUILD(builder, OP_ADD, product, addend);
}

static Value *import_einsum(Import *import) {
    import_ignore(import, "path");
    Values operands = pytorch_values(import, "tensors");
    const char *equation = import_string(import, "equation", "");
    return build_node(import->builder, &(NodeSpec){.op = OP_EINSUM,
                                                   .inputs = operands.items,
                                                   .input_count = (int)operands.count,
                                                   .attributes = ATTRIBUTES(.equation = equation)});
}

static Value *import_bilinear(Import *import) {
    Value *y = BUILD_WITH(import->builder, OP_EINSUM, ATTRIBUTES(.equation = "...i,oij,...j->...o"),
                          pytorch_value(import, "input1"), pytorch_value(import, "weight"),
                          pytorch_value(import, "input2"));
    return build_affine(import->builder, y, NULL, pytorch_optional(import, "bias"));
}

// What a bilinear layer decomposes into: three factors, each given some new axes, and a sum.
static Value *import_trilinear(Import *import) {
    static const char *const names[][2] = {{"i1", "expand1"}, {"i2", "expand2"}, {"i3", "expand3"}};
    import_ignore(import, "unroll_dim");
    Value *y = NULL;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Value *x = pytorch_value(import, names[i][0]);
        Integers added = import_integers(import, names[i][1]);
        int rank = rank_checked(import->context, value_rank(x) + (int64_t)added.count);
        x = build_unsqueeze(import->builder, x,
                            axes_checked(import->context, added.items, added.count, rank));
        y = build_affine(import->builder, x, y, NULL);
    }
    return build_reduce(import->builder, y, REDUCTION_SUM, pytorch_axes(import, "sumdim", y),
                        false);
}

// x as a matrix of its other axes, which are appended to `kept`, by the listed ones.
static Value *as_rows(Import *import, Value *x, Integers listed, Shape *kept) {
    Context *context = import->context;
    int rank = value_rank(x), count = 0;
    Axes summed = axes_checked(context, listed.items, listed.count, rank);
    int64_t order[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        if (!axes_have(summed, i)) {
            order[count++] = i;
            shape_append(context, kept, value_dim(x, i));
        }
    }
    for (int i = count; i < rank; i++)
        order[i] = axis_checked(context, listed.items[i - count], rank);
    x = build_transpose(import->builder, x, permutation_checked(context, order, (size_t)rank));
    return build_flatten(import->builder, x, count);
}

static Value *import_tensor_dot(Import *import) {
    Shape shape = {0};
    Value *a = as_rows(import, pytorch_self(import), import_integers(import, "dims_self"), &shape);
    Value *b = as_rows(import, pytorch_value(import, "other"),
                       import_integers(import, "dims_other"), &shape);
    return build_reshape(
        import->builder,
        BUILD_WITH(import->builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), a, b), shape);
}

static Value *import_cross(Import *import) {
    Builder *builder = import->builder;
    Value *a = pytorch_self(import), *b = pytorch_value(import, "other");
    int axis = pytorch_axis(import, "dim", a, -1);
    Value *products[2];
    for (int i = 0; i < 2; i++)
        products[i] = BUILD(builder, OP_MULTIPLY, build_roll(builder, a, axis, dim_of(2 - i)),
                            build_roll(builder, b, axis, dim_of(1 + i)));
    return BUILD(builder, OP_SUBTRACT, products[0], products[1]);
}

static Value *import_attention(Import *import) {
    static const char *const names[] = {"query", "key", "value"};
    Builder *builder = import->builder;
    if (pytorch_real(import, "dropout_p", 0) != 0)
        pytorch_refuse_training(import);
    import_ignore(import, "enable_gqa");
    Value *operands[3];
    int rank = 0;
    for (int i = 0; i < 3; i++)
        rank = MAXIMUM(rank, value_rank(operands[i] = pytorch_as_result(import, names[i])));
    for (int i = 0; i < 3; i++)
        operands[i] =
            build_reshape(builder, operands[i], shape_padded(value_shape(operands[i]), rank));
    Attributes attention = {.causal = import_flag(import, "is_causal", false)};
    attention.scale = pytorch_argument(import, "scale")
                          ? pytorch_real(import, "scale", 1)
                          : 1 / sqrt((double)value_size(operands[0], -1));
    Value *mask = pytorch_optional(import, "attn_mask");
    if (mask && mask->type.element != ELEMENT_BOOL)
        mask = pytorch_as_result(import, "attn_mask");
    return build_guarded_attention(builder, &attention, operands[QUERIES], operands[KEYS],
                                   operands[VALUES], mask);
}

const ImportRow pytorch_matrix_imports[] = {
    {"aten._scaled_dot_product_flash_attention_for_cpu", import_attention},
    {"aten._trilinear", import_trilinear},
    {"aten.addbmm", import_add_product, SUMMED_BATCHES},
    {"aten.addmm", import_add_product, MATRICES},
    {"aten.addmv", import_add_product, MATRICES},
    {"aten.addr", import_add_product, OUTER},
    {"aten.baddbmm", import_add_product, MATRICES},
    {"aten.bilinear", import_bilinear},
    {"aten.bmm", import_product, MATRICES},
    {"aten.dot", import_product, MATRICES},
    {"aten.einsum", import_einsum},
    {"aten.ger", import_product, OUTER},
    {"aten.linalg_cross", import_cross},
    {"aten.linalg_matmul", import_product, MATRICES},
    {"aten.linear", import_linear},
    {"aten.matmul", import_product, MATRICES},
    {"aten.mm", import_product, MATRICES},
    {"aten.mv", import_product, MATRICES},
    {"aten.outer", import_product, OUTER},
    {"aten.scaled_dot_product_attention", import_attention},
    {"aten.tensordot", import_tensor_dot},
    {"aten.vdot", import_product, MATRICES},
    {NULL},
};
