// Products, and looking rows up.
#include "formats/torch7/read/model.h"

static Value *import_linear(Import *import) {
    return BUILD(import->builder, OP_DENSE, import_input(import, 0),
                 torch7_weight(import, "weight"), torch7_optional_weight(import, "bias"));
}

static Value *import_bilinear(Import *import) {
    Builder *builder = import->builder;
    Values pair = torch7_tensor_inputs(import, 2);
    Value *y = BUILD_WITH(builder, OP_EINSUM, ATTRIBUTES(.equation = "bi,oij,bj->bo"),
                          pair.items[0], torch7_weight(import, "weight"), pair.items[1]);
    return build_present(builder, OP_ADD, y, torch7_optional_weight(import, "bias"));
}

static Value *import_matrix_product(Import *import) {
    Values pair = torch7_tensor_inputs(import, 2);
    Attributes product = {.transpose_a = import_flag(import, "transA", false),
                          .transpose_b = import_flag(import, "transB", false)};
    return BUILD_WITH(import->builder, OP_MATMUL, &product, pair.items[0], pair.items[1]);
}

static Value *import_vector_product(Import *import) {
    Builder *builder = import->builder;
    Values pair = torch7_tensor_inputs(import, 2);
    int rank = rank_checked(import->context, value_rank(pair.items[1]) + 1);
    Value *y = BUILD_WITH(builder, OP_MATMUL,
                          ATTRIBUTES(.transpose_a = import_flag(import, "trans", false)),
                          pair.items[0], build_unsqueeze(builder, pair.items[1], AXIS(rank - 1)));
    return build_squeeze(builder, y, AXIS(value_rank(y) - 1));
}

// Torch counts from 1, in tensors of any type.
static Value *positions(Import *import) {
    Value *indices = build_cast(import->builder, import_input(import, 0), ELEMENT_INT32);
    return build_with_scalar(import->builder, OP_SUBTRACT, indices, 1);
}

// With `maxNorm`, a row that is longer is first scaled down to that.
static Value *import_lookup(Import *import) {
    Builder *builder = import->builder;
    Value *rows = BUILD(builder, OP_GATHER, torch7_weight(import, "weight"), positions(import));
    if (!torch7_own(import, "maxNorm"))
        return rows;
    return FORMULA(builder, "x n most: x * (n > most ? most / (n + 1e-7) : 1)", rows,
                   torch7_norms(builder, rows, import_real(import, "normType", 2), 0),
                   build_scalar_like(builder, rows, import_real(import, "maxNorm", 0)));
}

// It counts from 0, and clears that first row.
static Value *import_masked_lookup(Import *import) {
    Builder *builder = import->builder;
    Value *weight = torch7_weight(import, "weight");
    REQUIRE(import->context, !torch7_own(import, "maxNorm"), "maxNorm is not supported");
    Value *rest = build_slice(builder, weight, 0, dim_of(1), dim_of(value_size(weight, 0) - 1));
    return BUILD(builder, OP_GATHER, build_pad_axis(builder, rest, 0, dim_of(1), dim_of(0), NULL),
                 build_cast(builder, import_input(import, 0), ELEMENT_INT32));
}

static Value *import_one_hot(Import *import) {
    Builder *builder = import->builder;
    Value *indices = positions(import);
    Attributes hot = {.axis = value_rank(indices),
                      .count = dim_of(import_positive(import, "outputSize", 0))};
    return BUILD_WITH(builder, OP_ONE_HOT, &hot, indices, build_scalar(builder, ELEMENT_FLOAT32, 0),
                      build_scalar(builder, ELEMENT_FLOAT32, 1));
}

const ImportRow torch7_matrix_imports[] = {
    {"nn.Bilinear", import_bilinear},
    {"nn.Linear", import_linear},
    {"nn.LinearNoBias", import_linear},
    {"nn.LookupTable", import_lookup},
    {"nn.LookupTableMaskZero", import_masked_lookup},
    {"nn.MM", import_matrix_product},
    {"nn.MV", import_vector_product},
    {"nn.OneHot", import_one_hot},
    {"OneHot", import_one_hot}, // char-rnn's
    {0},
};
