// Reads a program's products of matrices.
#include "formats/coreml/read/reader.h"

#include <math.h>

static Value *read_linear(Import *import) {
    return BUILD(import->builder, OP_DENSE, coreml_argument(import, "x"),
                 coreml_argument(import, "weight"), coreml_optional(import, "bias"));
}

static Value *matrix_operand(Import *import, const char *name, const char *flag) {
    Value *x = coreml_argument(import, name);
    int rank = value_rank(x);
    return import_flag(import, flag, false) && rank > 1
               ? build_move_axis(import->builder, x, rank - 1, rank - 2)
               : x;
}

static Value *read_matmul(Import *import) {
    Value *x = matrix_operand(import, "x", "transpose_x");
    return build_matmul(import->builder, x, matrix_operand(import, "y", "transpose_y"));
}

static Value *read_attention(Import *import) {
    Value *query = coreml_argument(import, "query");
    return BUILD_WITH(import->builder, OP_ATTENTION,
                      ATTRIBUTES(.scale = 1 / sqrt((double)value_size(query, -1))), query,
                      coreml_argument(import, "key"), coreml_argument(import, "value"),
                      coreml_optional(import, "attn_mask"));
}

static Value *read_einsum(Import *import) {
    Values operands = coreml_argument_list(import, "values");
    return build_node(import->builder,
                      &(NodeSpec){OP_EINSUM, operands.items, (int)operands.count,
                                  ATTRIBUTES(.equation = import_string(import, "equation", ""))});
}

const ImportRow coreml_matrix_imports[] = {
    {"linear", read_linear},
    {"matmul", read_matmul},
    {"scaled_dot_product_attention", read_attention},
    {"einsum", read_einsum},
    {0},
};
