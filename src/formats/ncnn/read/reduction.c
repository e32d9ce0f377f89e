// Reductions and running sums.
#include "build/formula.h"
#include "formats/ncnn/read/reader.h"

static Value *import_reduction(Import *import) {
    static const struct {
        Reduction reduction;
        const char *before, *after;
    } kinds[] = {
        {REDUCTION_SUM},
        {REDUCTION_SUM, "x: Abs(x)"},
        {REDUCTION_SUM, "x: x * x"},
        {REDUCTION_MEAN},
        {REDUCTION_MAXIMUM},
        {REDUCTION_MINIMUM},
        {REDUCTION_PRODUCT},
        {REDUCTION_SUM, "x: Abs(x)"},
        {REDUCTION_L2},
        {REDUCTION_SUM, .after = "x: Log(x)"},
        {REDUCTION_LOG_SUM_EXP},
    };
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    int kind = ncnn_choice(import, 0, 0, COUNT_OF(kinds)), rank = value_rank(x);
    Axes axes = ncnn_axes(import, rank, 3);
    REQUIRE(import->context, ncnn_int(import, 5, 0) || !axes,
            "it is from a time when ncnn counted its axes otherwise, and ncnn refuses it too");
    axes = ncnn_int(import, 1, 1) || rank == 2 ? axes_range(1, rank) : axes;
    REQUIRE(import->context, axes, "it names no axis");
    x = kinds[kind].before ? FORMULA(builder, kinds[kind].before, x) : x;
    x = build_reduce(builder, x, kinds[kind].reduction, axes, ncnn_int(import, 4, 0));
    x = kinds[kind].after ? FORMULA(builder, kinds[kind].after, x) : x;
    double factor = ncnn_real(import, 2, 1);
    x = factor == 1 ? x : build_with_scalar(builder, OP_MULTIPLY, x, factor);
    return build_unsqueeze(builder, x, value_rank(x) == 1 ? AXIS(1) : 0);
}

static Value *import_cumulative_sum(Import *import) {
    Value *x = import_input(import, 0);
    int axis = ncnn_axis(import, x, ncnn_int(import, 0, 0));
    return BUILD_WITH(import->builder, OP_CUMULATIVE_SUM, ATTRIBUTES(.axis = axis), x);
}

const ImportRow ncnn_reduction_imports[] = {
    {"CumulativeSum", import_cumulative_sum},
    {"Reduction", import_reduction},
    {0},
};
