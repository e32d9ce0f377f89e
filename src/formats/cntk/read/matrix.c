// Products.
#include "build/formula.h"
#include "formats/cntk/read/reader.h"

// The `x` of x * scalar, after moving that scalar into constant weights. A cell with a stabilizer
// is then a standard one.
static Value *without_factor(Builder *builder, Value *x, Value **weights) {
    const Node *product = value_made_by(x, OP_MULTIPLY);
    for (int i = 0; product && (*weights)->constant && i < 2; i++) {
        Value *factor = node_input(product, i);
        if (!factor->constant || value_rank(factor))
            continue;
        *weights = BUILD(builder, OP_MULTIPLY, *weights, factor);
        return node_input(product, !i);
    }
    return x;
}

// x [kept..., summed...] times weights [summed..., outputs...], with `output_rank` of the last.
static Value *build_times(Builder *builder, CntkOperand x, CntkOperand weights, int output_rank) {
    Context *context = builder->context;
    int summed = weights.rank - output_rank;
    REQUIRE(context, summed >= 0 && summed <= x.rank,
            "it can't keep %d axes of %s and sum the others with %s", output_rank,
            shape_text(context, value_shape(weights.value)),
            shape_text(context, value_shape(x.value)));
    Shape from = cntk_static_shape(x), matrix = cntk_static_shape(weights), result = {0};
    int kept = x.rank - summed;
    shape_extend(context, &result, &from, 0, kept);
    shape_extend(context, &result, &matrix, summed, weights.rank);
    Dim length = shape_product(context, &from, kept, x.rank);
    matrix = SHAPE(shape_product(context, &matrix, 0, summed),
                   shape_product(context, &matrix, summed, weights.rank));
    weights = (CntkOperand){
        build_reshape(builder, weights.value, cntk_shape_with(context, weights, &matrix)),
        weights.dynamic, 2};

    CntkOperand y = {.dynamic = MAXIMUM(x.dynamic, weights.dynamic)};
    if (weights.dynamic) {
        Shape rows = SHAPE(shape_product(context, &from, 0, kept), length);
        x = (CntkOperand){build_reshape(builder, x.value, cntk_shape_with(context, x, &rows)),
                          x.dynamic, 2};
        y.value = BUILD(builder, OP_MATMUL, cntk_padded(builder, x, y.dynamic, 2),
                        cntk_padded(builder, weights, y.dynamic, 2));
    } else {
        from.rank = kept;
        shape_append(context, &from, length);
        Value *rows = builder->outer ? without_factor(builder, x.value, &weights.value) : x.value;
        y.value = BUILD(builder, OP_DENSE,
                        build_reshape(builder, rows, cntk_shape_with(context, x, &from)),
                        build_transpose(builder, weights.value, PERMUTATION(1, 0)));
    }
    return build_reshape(builder, y.value, cntk_shape_with(context, y, &result));
}

// The weights come first. Their shape was already inferred when the model was saved.
static Value *import_times(Import *import) {
    enum { SUMS_OVER_STEPS = -2 };
    REQUIRE(import->context, import_int(import, "inferInputRankToMap", -1) != SUMS_OVER_STEPS,
            "nnferry reads no product that also sums over the steps");
    CntkOperand weights = cntk_operand(import, 0);
    if (import->variant) {
        REQUIRE(import->context, weights.rank <= 2, "it can transpose only a vector or a matrix");
        weights.value = cntk_padded(import->builder, weights, weights.dynamic, 2);
        weights.value =
            build_move_axis(import->builder, weights.value, weights.dynamic, weights.dynamic + 1);
        weights.rank = 2;
    }
    return build_times(import->builder, cntk_operand(import, 1), weights,
                       import_positive(import, "outputRank", 1));
}

static Value *import_cosine(Import *import) {
    Value *vectors[2];
    int dynamic = MAXIMUM(cntk_operand(import, 0).dynamic, cntk_operand(import, 1).dynamic);
    for (int i = 0; i < 2; i++) {
        CntkOperand x = cntk_operand(import, i);
        Shape sizes = cntk_static_shape(x), flat = SHAPE(shape_count(import->context, &sizes));
        x.value =
            build_reshape(import->builder, x.value, cntk_shape_with(import->context, x, &flat));
        vectors[i] = cntk_padded(import->builder, (CntkOperand){x.value, x.dynamic, 1}, dynamic, 1);
    }
    return FORMULA(import->builder,
                   "a b: size = Sqrt(Sum(a^2)) * Sqrt(Sum(b^2)); size == 0 ? 0 : Sum(a * b) / size",
                   vectors[0], vectors[1]);
}

const ImportRow cntk_matrix_imports[] = {
    {"Times", import_times},
    {"TransposeTimes", import_times, true},
    {"CosDistance", import_cosine},
    {0},
};
