// Reductions along an axis, and distances.
#include "formats/torch7/read/model.h"

// Torch has no scalars, so a vector keeps its axis.
static Value *import_reduce(Import *import) {
    Value *x = import_input(import, 0);
    int axis = torch7_axis(import, "dimension", "nInputDims", x, value_rank(x));
    Reduction reduction =
        import_flag(import, "sizeAverage", false) ? REDUCTION_MEAN : (Reduction)import->variant;
    return build_reduce(import->builder, x, reduction, AXIS(axis),
                        value_rank(x) == 1 || !import_flag(import, "squeeze", true));
}

// The row's formula gives a number for each pair of rows, a and b.
static Value *import_of_pair(Import *import) {
    Values pair = torch7_tensor_inputs(import, 2);
    return build_vector(import->builder,
                        build_formula(import->builder, import->row->formula, pair.items));
}

static Value *import_distance(Import *import) {
    Builder *builder = import->builder;
    Values pair = torch7_tensor_inputs(import, 2);
    Value *difference = BUILD(builder, OP_SUBTRACT, pair.items[0], pair.items[1]);
    return build_vector(builder,
                        torch7_norms(builder, difference, import_real(import, "norm", 2), 0));
}

const ImportRow torch7_reduction_imports[] = {
    {"nn.Max", import_reduce, REDUCTION_MAXIMUM},
    {"nn.Mean", import_reduce, REDUCTION_MEAN},
    {"nn.Min", import_reduce, REDUCTION_MINIMUM},
    {"nn.Sum", import_reduce, REDUCTION_SUM},
    {"nn.CosineDistance", import_of_pair, 0,
     "a b: Sum(a * b) / Sqrt((Sum(a * a) + 1e-12) * (Sum(b * b) + 1e-12))"},
    {"nn.DotProduct", import_of_pair, 0, "a b: Sum(a * b)"},
    {"nn.PairwiseDistance", import_distance},
    {0},
};
