// The operators of keras.ops and the functions of TensorFlow that reduce or rank.
#include "import/keras/call.h"

static Axes reduced_axes(Import *import, const Value *x) {
    int rank = value_rank(x);
    return keras_axes(import, 1, "axis reduction_indices", rank, axes_range(0, rank));
}

static bool keeps_dims(Import *import) {
    return keras_integer(import, BY_NAME, "keepdims keep_dims", false);
}

static Value *import_reduce(Import *import) {
    Value *x = keras_input(import);
    bool is_numpy = string_starts_with(import->row->name, "ops.");
    if (is_numpy && import->variant == REDUCTION_MEAN)
        x = keras_real_input(import);
    if (is_numpy && x->type.element == ELEMENT_BOOL && import->variant <= REDUCTION_PRODUCT)
        x = build_cast(import->builder, x, ELEMENT_INT32);
    return build_reduce(import->builder, x, (Reduction)import->variant, reduced_axes(import, x),
                        keeps_dims(import));
}

static Value *import_reduce_logically(Import *import) {
    Value *x = build_cast(import->builder, keras_input(import), ELEMENT_BOOL);
    return build_reduce(import->builder, x, (Reduction)import->variant, reduced_axes(import, x),
                        keeps_dims(import));
}

static Value *import_norm(Import *import) {
    const Argument *order = keras_argument(import, BY_NAME, "ord");
    Value *x = keras_real_input(import);
    bool is_of_vectors = axes_count(reduced_axes(import, x)) == 1;
    REQUIRE(import->context,
            !order->kind || string_equal(argument_string(order), "euclidean") ||
                (order->real == 2 && is_of_vectors),
            "only the Euclidean norm is supported");
    return import_reduce(import);
}

enum { VARIANCE, DEVIATION };

static Value *import_spread(Import *import) {
    Value *x = keras_real_input(import);
    Value *variance =
        keras_variance(import->builder, x, reduced_axes(import, x), keeps_dims(import));
    return import->variant == DEVIATION ? BUILD(import->builder, OP_SQRT, variance) : variance;
}

// Without an axis, keras.ops works on the flattened tensor and TensorFlow on the first axis.
static Value *input_and_axis(Import *import, int *axis) {
    Value *x = keras_input(import);
    if (string_starts_with(import->row->name, "ops.") && !keras_argument(import, 1, "axis")->kind)
        x = build_reshape(import->builder, x, SHAPE(shape_count(import->context, value_shape(x))));
    *axis = keras_axis(import, 1, "axis dimension", value_rank(x), 0);
    return x;
}

static Value *import_position(Import *import) {
    bool is_numpy = string_starts_with(import->row->name, "ops.");
    Attributes search = {
        .reduction = (Reduction)import->variant,
        .keep_dims = keeps_dims(import),
        .element = keras_element(import, "output_type", is_numpy ? ELEMENT_INT32 : ELEMENT_INT64)};
    REQUIRE(import->context, !search.keep_dims || keras_argument(import, 1, "axis")->kind,
            "keepdims needs an axis");
    Value *x = input_and_axis(import, &search.axis);
    return BUILD_WITH(import->builder, OP_ARG_REDUCE, &search, x);
}

static Value *import_cumulative_sum(Import *import) {
    Attributes sum = {.exclusive = import_flag(import, "exclusive", false),
                      .reverse = import_flag(import, "reverse", false)};
    Value *x = input_and_axis(import, &sum.axis);
    x = build_cast(import->builder, x, keras_element(import, "dtype", x->type.element));
    return BUILD_WITH(import->builder, OP_CUMULATIVE_SUM, &sum, x);
}

static Value *import_top_k(Import *import) {
    import_ignore(import, "is_stable");
    REQUIRE(import->context, import_flag(import, "sorted", true),
            "sorted=False leaves the order open");
    Value *x = keras_input(import);
    Attributes top = {.axis = axis_checked(import->context, -1, value_rank(x)),
                      .count = dim_of(keras_integer(import, 1, "k", 1)),
                      .element = keras_element(import, "index_type", ELEMENT_INT32)};
    return BUILD_WITH(import->builder, OP_TOP_K, &top, x);
}

const ImportRow keras_reduction_imports[] = {
    {"ops.Sum", import_reduce, REDUCTION_SUM},
    {"tf.reduce_sum", import_reduce, REDUCTION_SUM},
    {"ops.Mean", import_reduce, REDUCTION_MEAN},
    {"tf.reduce_mean", import_reduce, REDUCTION_MEAN},
    {"ops.Prod", import_reduce, REDUCTION_PRODUCT},
    {"tf.reduce_prod", import_reduce, REDUCTION_PRODUCT},
    {"ops.Max", import_reduce, REDUCTION_MAXIMUM},
    {"ops.Amax", import_reduce, REDUCTION_MAXIMUM},
    {"tf.reduce_max", import_reduce, REDUCTION_MAXIMUM},
    {"ops.Min", import_reduce, REDUCTION_MINIMUM},
    {"ops.Amin", import_reduce, REDUCTION_MINIMUM},
    {"tf.reduce_min", import_reduce, REDUCTION_MINIMUM},
    {"ops.Logsumexp", import_reduce, REDUCTION_LOG_SUM_EXP},
    {"tf.reduce_logsumexp", import_reduce, REDUCTION_LOG_SUM_EXP},
    {"ops.Any", import_reduce_logically, REDUCTION_MAXIMUM},
    {"tf.reduce_any", import_reduce_logically, REDUCTION_MAXIMUM},
    {"ops.All", import_reduce_logically, REDUCTION_MINIMUM},
    {"tf.reduce_all", import_reduce_logically, REDUCTION_MINIMUM},
    {"ops.Norm", import_norm, REDUCTION_L2},
    {"tf.norm", import_norm, REDUCTION_L2},
    {"ops.Var", import_spread, VARIANCE},
    {"tf.reduce_variance", import_spread, VARIANCE},
    {"ops.Std", import_spread, DEVIATION},
    {"tf.reduce_std", import_spread, DEVIATION},
    {"ops.Argmax", import_position, REDUCTION_MAXIMUM},
    {"tf.argmax", import_position, REDUCTION_MAXIMUM},
    {"ops.Argmin", import_position, REDUCTION_MINIMUM},
    {"tf.argmin", import_position, REDUCTION_MINIMUM},
    {"ops.Cumsum", import_cumulative_sum},
    {"tf.cumsum", import_cumulative_sum},
    {"ops.TopK", import_top_k},
    {"tf.top_k", import_top_k},
    {0},
};
