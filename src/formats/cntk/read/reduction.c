// Reductions and rankings. Positions are floats.
#include "formats/cntk/read/reader.h"

// The row-major position of the first extreme among neighbouring axes, which go.
static Value *build_position(Builder *builder, Value *x, Reduction reduction, Axes axes) {
    Context *context = builder->context;
    int first = axes ? axes_first(axes) : value_rank(x), end = first + axes_count(axes);
    REQUIRE(context, axes == axes_range(first, end), "its axes must be neighbours");
    Shape rest = shape_without(value_shape(x), axes);
    Dim count = shape_product(context, value_shape(x), first, end);
    return BUILD_WITH(builder, OP_ARG_REDUCE,
                      ATTRIBUTES(.axis = first, .reduction = reduction, .element = ELEMENT_INT32),
                      build_reshape(builder, x, shape_inserted(context, &rest, first, count)));
}

static Value *import_reduce(Import *import) {
    enum { FIRST_POSITION = 6 };
    static const char *const names[] = {"Sum",    "Mean",   "Prod",   "Max", "Min",
                                        "LogSum", "Argmax", "Argmin", NULL};
    static const Reduction reductions[] = {
        REDUCTION_SUM,     REDUCTION_MEAN,        REDUCTION_PRODUCT, REDUCTION_MAXIMUM,
        REDUCTION_MINIMUM, REDUCTION_LOG_SUM_EXP, REDUCTION_MAXIMUM, REDUCTION_MINIMUM};
    Builder *builder = import->builder;
    CntkOperand x = cntk_operand(import, 0);
    int kind = import_choice(import, "reductionOpName", names, 0);
    Integers listed = cntk_list(import, "axis", "axisVec");
    Axes axes = 0;
    bool takes_all = false;
    for (size_t i = 0; i < listed.count; i++) {
        axes |= cntk_axes(import->context, x, listed.items[i]);
        takes_all |= listed.items[i] == CNTK_STATIC_AXES || listed.items[i] == CNTK_ALL_AXES;
    }
    // A dynamic axis is never kept.
    bool keeps = import_flag(import, "reductionKeepDimensions", !takes_all);
    Shape shape = *value_shape(x.value);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axes_have(axes, axis) ? dim_of(1) : shape.dims[axis];
    shape = shape_without(&shape, keeps ? axes & axes_range(0, x.dynamic) : axes);
    Value *y = kind < FIRST_POSITION ? build_reduce(builder, x.value, reductions[kind], axes, keeps)
                                     : build_position(builder, x.value, reductions[kind], axes);
    return build_reshape(builder, build_cast(builder, y, x.value->type.element), shape);
}

static Value *import_sum_all(Import *import) {
    Value *x = import_input(import, 0);
    return build_reduce(import->builder, x, REDUCTION_SUM, axes_range(0, value_rank(x)), false);
}

static Value *import_hardmax(Import *import) {
    Builder *builder = import->builder;
    CntkOperand x = cntk_operand(import, 0);
    Value *best = build_position(builder, x.value, REDUCTION_MAXIMUM, cntk_column_axes(x));
    Attributes classes = {.axis = value_rank(best),
                          .count = shape_product(import->context, value_shape(x.value),
                                                 value_rank(best), value_rank(x.value))};
    Value *y =
        BUILD_WITH(builder, OP_ONE_HOT, &classes, best, build_scalar_like(builder, x.value, 0),
                   build_scalar_like(builder, x.value, 1));
    return build_reshape(builder, y, *value_shape(x.value));
}

static Value *import_top_k(Import *import) {
    CntkOperand x = cntk_operand(import, 0);
    Attributes top = {.axis = cntk_axis(import->context, x, import_integer(import, "axis", 0)),
                      .count = dim_of(import_positive(import, "numItems", 0)),
                      .element = ELEMENT_INT32};
    Value *best = BUILD_WITH(import->builder, OP_TOP_K, &top, x.value);
    return BUNDLE(import->context, value_item(best, 0),
                  build_cast(import->builder, value_item(best, 1), x.value->type.element));
}

const ImportRow cntk_reduction_imports[] = {
    {"ReduceElements", import_reduce},
    {"SumAll", import_sum_all},
    {"Hardmax", import_hardmax},
    {"TopK", import_top_k},
    {0},
};
