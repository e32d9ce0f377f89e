// Products of matrices, and attention.
#include "formats/pytorch/read/operators.h"

#include "build/formula.h"
#include "build/idioms.h"
#include "build/scaling.h"
#include "ops/attention.h"
#include "ops/indices.h"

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

static Value *import_byte_product(Import *import) {
    return build_byte_product(import->builder, pytorch_self(import), pytorch_value(import, "mat2"));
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
    int first_of_three = 0; // which the older form, the variant, takes unless it is told an axis
    while (import->variant && first_of_three < value_rank(a) - 1 &&
           !dim_is(value_dim(a, first_of_three), 3))
        first_of_three++;
    int axis = pytorch_axis(import, "dim", a, import->variant ? first_of_three : -1);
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

static Value *import_chained_product(Import *import) {
    Values factors = pytorch_values(import, "tensors");
    Value *product = NULL;
    FOR_EACH (Value *, factor, factors) {
        REQUIRE(import->context, factor, "one of its tensors is None");
        product = product ? build_matmul(import->builder, product, factor) : factor;
    }
    return product;
}

static Value *import_inner_product(Import *import) {
    Value *a = pytorch_operand(import), *b = pytorch_as_result(import, "other");
    if (!value_rank(a) || !value_rank(b))
        return BUILD(import->builder, OP_MULTIPLY, a, b);
    Shape shape = {0};
    Integers last = {1, (int64_t[]){-1}};
    a = as_rows(import, a, last, &shape);
    b = as_rows(import, b, last, &shape);
    return build_reshape(
        import->builder,
        BUILD_WITH(import->builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), a, b), shape);
}

static Value *import_kronecker_product(Import *import) {
    Builder *builder = import->builder;
    Value *a = pytorch_operand(import), *b = pytorch_as_result(import, "other");
    int rank = MAXIMUM(value_rank(a), value_rank(b));
    Shape outer = shape_padded(value_shape(a), rank), inner = shape_padded(value_shape(b), rank);
    a = build_reshape(builder, a, outer);
    for (int axis = 0; axis < rank; axis++)
        a = build_repeat(builder, a, axis, inner.dims[axis]);
    return BUILD(builder, OP_MULTIPLY, a, build_tile(builder, b, outer));
}

// A mixture of experts: runs of rows, which end at `offs`, each meet a matrix of their own. Sizes
// must not depend on the data, so either every row fetches its matrix, if the rows are few, or all
// matrices meet all rows.
static Value *import_grouped_product(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "out_dtype");
    Value *x = pytorch_operand(import), *ends = pytorch_optional(import, "offs");
    Value *weights =
        pytorch_as_result(import, pytorch_argument(import, "weight") ? "weight" : "mat2");
    if (!ends)
        return build_matmul(builder, x, weights);
    REQUIRE(import->context, value_rank(x) == 2 && value_rank(weights) == 3,
            "nnferry groups only the rows of its first factor");
    Dim rows = value_dim(x, 0), groups = value_dim(weights, 0);
    Value *places = build_unsqueeze(builder, build_iota(builder, ELEMENT_INT32, rows), AXIS(1));
    Value *group = FORMULA(
        builder, "i ends n: g = Sum(Number(ends <= i)); Minimum(g, n - 1), g < n", places,
        build_cast(builder, ends, ELEMENT_INT32), build_size(builder, ELEMENT_INT32, groups));
    Value *y = NULL;
    if (dim_at_most(import->context, rows, groups)) {
        y = build_matmul(builder, build_unsqueeze(builder, x, AXIS(1)),
                         build_gather(builder, weights, value_item(group, 0), 0));
    } else {
        Value *all = BUILD(builder, OP_DENSE, x,
                           build_flatten(builder, build_move_axis(builder, weights, 1, 2), 2));
        all = build_reshape(
            builder, all,
            SHAPE(dim_multiply(import->context, rows, groups), value_dim(weights, 2)));
        y = build_gather(builder, all,
                         BUILD(builder, OP_ADD,
                               build_times_size(builder, build_vector(builder, places), groups),
                               value_item(group, 0)),
                         0);
    }
    return FORMULA(builder, "y is_used: is_used ? y : 0",
                   build_reshape(builder, y, SHAPE(rows, value_dim(weights, 2))),
                   build_unsqueeze(builder, value_item(group, 1), AXIS(1)));
}

const ImportRow pytorch_matrix_imports[] = {
    {"aten._grouped_mm", import_grouped_product},
    {"aten._int_mm", import_byte_product},
    {"aten._scaled_dot_product_flash_attention_for_cpu", import_attention},
    {"aten._trilinear", import_trilinear},
    {"aten.addbmm", import_add_product, SUMMED_BATCHES},
    {"aten.addmm", import_add_product, MATRICES},
    {"aten.addmv", import_add_product, MATRICES},
    {"aten.addr", import_add_product, OUTER},
    {"aten.baddbmm", import_add_product, MATRICES},
    {"aten.bilinear", import_bilinear},
    {"aten.bmm", import_product, MATRICES},
    {"aten.cross", import_cross, true},
    {"aten.dot", import_product, MATRICES},
    {"aten.einsum", import_einsum},
    {"aten.ger", import_product, OUTER},
    {"aten.inner", import_inner_product},
    {"aten.kron", import_kronecker_product},
    {"aten.linalg_cross", import_cross},
    {"aten.linalg_matmul", import_product, MATRICES},
    {"aten.linalg_multi_dot", import_chained_product},
    {"aten.linear", import_linear},
    {"aten.matmul", import_product, MATRICES},
    {"aten.mm", import_product, MATRICES},
    {"aten.mv", import_product, MATRICES},
    {"aten.outer", import_product, OUTER},
    {"aten.scaled_dot_product_attention", import_attention},
    {"aten.tensordot", import_tensor_dot},
    {"aten.vdot", import_product, MATRICES},
    {"transformers.grouped_mm_fallback", import_grouped_product},
    {NULL},
};
