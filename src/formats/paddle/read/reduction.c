// Reductions, running totals and orderings.
#include "build/formula.h"
#include "build/ordering.h"
#include "formats/paddle/read/reader.h"

#include <math.h>

// With no axis given, all are reduced. A scalar counts as having one.
static Axes reduced_axes(Import *import, const Value *x, const char *flag_for_all) {
    Integers axes = paddle_integers(import, 1, "axis");
    if (import_flag(import, flag_for_all, false) || !axes.count || !value_rank(x))
        return axes_range(0, value_rank(x));
    return axes_checked(import->context, axes.items, axes.count, value_rank(x));
}

static Value *reduced(Import *import, Value *x, Reduction reduction, const char *flag_for_all) {
    bool keeps = import_flag(import, "keepdim", import_flag(import, "keep_dim", false));
    return build_reduce(import->builder, x, reduction, reduced_axes(import, x, flag_for_all),
                        keeps);
}

// Releases differ in the element of a sum of narrow integers, so the file's declaration counts.
static Value *import_reduce(Import *import) {
    const PaddleVariable *declared = ((const PaddleNodeData *)import->node->data)->result;
    Value *x = import_input(import, 0);
    bool is_declared = import->variant == REDUCTION_SUM && declared && declared->element;
    Element element =
        paddle_element(import, "dtype", is_declared ? declared->element : x->type.element);
    return reduced(import, build_cast(import->builder, x, element), (Reduction)import->variant,
                   "reduce_all");
}

static Value *import_p_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    double order = import_real(import, "porder", 2);
    import_ignore(import, "epsilon");
    if (order == 2)
        return reduced(import, x, REDUCTION_L2, "asvector");
    if (isinf(order))
        return reduced(import, BUILD(builder, OP_ABS, x),
                       order > 0 ? REDUCTION_MAXIMUM : REDUCTION_MINIMUM, "asvector");
    Value *p = build_scalar_like(builder, x, order);
    Value *terms = FORMULA(builder, order == 0 ? "x p: Number(x != 0)" : "x p: Abs(x)^p", x, p);
    Value *sum = reduced(import, terms, REDUCTION_SUM, "asvector");
    return order == 0 ? sum : FORMULA(builder, "sum p: sum^(1 / p)", sum, p);
}

// The input, flattened if the node says so, and the axis to work along.
static Value *along_axis(Import *import, const char *name, int *axis) {
    Value *x = import_input(import, 0);
    if (import_flag(import, "flatten", false)) {
        paddle_integers(import, 1, name);
        *axis = 0;
        return build_vector(import->builder, x);
    }
    *axis = paddle_axis(import, 1, name, -1, value_rank(x));
    return x;
}

static Value *import_arg_reduce(Import *import) {
    Attributes choice = {.reduction = (Reduction)import->variant,
                         .keep_dims = import_flag(import, "keepdims", false),
                         .element = paddle_element(import, "dtype", ELEMENT_INT64)};
    Value *x = along_axis(import, "axis", &choice.axis);
    Value *y = BUILD_WITH(import->builder, OP_ARG_REDUCE, &choice, x);
    int rank = value_rank(import_input(import, 0));
    return choice.keep_dims && rank != value_rank(x)
               ? build_reshape(import->builder, y, shape_filled(rank, 1))
               : y;
}

static Value *import_running(Import *import) {
    Attributes running = {.exclusive = import_flag(import, "exclusive", false),
                          .reverse = import_flag(import, "reverse", false)};
    bool is_sum = import->variant == REDUCTION_SUM;
    Value *x = along_axis(import, is_sum ? "axis" : "dim", &running.axis);
    return is_sum ? BUILD_WITH(import->builder, OP_CUMULATIVE_SUM, &running, x)
                  : build_running(import->builder, x, (Reduction)import->variant, &running);
}

static Value *import_topk(Import *import) {
    Value *x = import_input(import, 0);
    import_ignore(import, "sorted");
    return BUILD_WITH(
        import->builder, OP_TOP_K,
        ATTRIBUTES(.axis = import_axis(import, x, -1), .count = paddle_size(import, 1, "k", 1),
                   .smallest = !import_flag(import, "largest", true), .element = ELEMENT_INT64),
        x);
}

static Value *import_argsort(Import *import) {
    Value *x = import_input(import, 0);
    int axis = import_axis(import, x, -1);
    import_ignore(import, "stable");
    return BUILD_WITH(import->builder, OP_TOP_K,
                      ATTRIBUTES(.axis = axis, .count = value_dim(x, axis),
                                 .smallest = !import_flag(import, "descending", false),
                                 .element = ELEMENT_INT64),
                      x);
}

// The maximum of each run of `groups` channels.
static Value *import_maxout(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    int axis = import_axis(import, x, 1);
    Dim groups = dim_of(import_positive(import, "groups", 0));
    Shape shape = shape_inserted(context, value_shape(x), axis + 1, groups);
    shape.dims[axis] = dim_floor_divide(context, shape.dims[axis], groups);
    return build_reduce(import->builder, build_reshape(import->builder, x, shape),
                        REDUCTION_MAXIMUM, AXIS(axis + 1), false);
}

const ImportRow paddle_reduction_imports[] = {
    {"sum", import_reduce, REDUCTION_SUM},
    {"mean", import_reduce, REDUCTION_MEAN},
    {"mean_all", import_reduce, REDUCTION_MEAN},
    {"prod", import_reduce, REDUCTION_PRODUCT},
    {"max", import_reduce, REDUCTION_MAXIMUM},
    {"amax", import_reduce, REDUCTION_MAXIMUM},
    {"any", import_reduce, REDUCTION_MAXIMUM},
    {"min", import_reduce, REDUCTION_MINIMUM},
    {"amin", import_reduce, REDUCTION_MINIMUM},
    {"all", import_reduce, REDUCTION_MINIMUM},
    {"logsumexp", import_reduce, REDUCTION_LOG_SUM_EXP},
    {"frobenius_norm", import_reduce, REDUCTION_L2},
    {"p_norm", import_p_norm},
    {"argmax", import_arg_reduce, REDUCTION_MAXIMUM},
    {"argmin", import_arg_reduce, REDUCTION_MINIMUM},
    {"cumsum", import_running, REDUCTION_SUM},
    {"cumprod", import_running, REDUCTION_PRODUCT},
    {"topk", import_topk},
    {"argsort", import_argsort},
    {"maxout", import_maxout},
    {0},
};
