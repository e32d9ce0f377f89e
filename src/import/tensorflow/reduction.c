// Reductions and rankings.
#include "build/ordering.h"
#include "import/tensorflow/operators.h"

static Value *import_reduce(Import *import) {
    Value *x = import_input(import, 0);
    Axes axes = tensorflow_axes(import, 1, value_rank(x));
    bool keep_dims = import_flag(import, "keep_dims", false);
    if (!axes)
        return import->variant == REDUCTION_L2 ? BUILD(import->builder, OP_ABS, x) : x;
    return build_reduce(import->builder, x, (Reduction)import->variant, axes, keep_dims);
}

static Value *import_l2_loss(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Value *sum = build_reduce(builder, BUILD(builder, OP_MULTIPLY, x, x), REDUCTION_SUM,
                              axes_range(0, value_rank(x)), false);
    return build_with_scalar(builder, OP_MULTIPLY, sum, 0.5);
}

static Value *import_arg_reduce(Import *import) {
    Value *x = import_input(import, 0);
    Attributes attributes = {
        .axis = tensorflow_axis(import, 1, value_rank(x)),
        .reduction = (Reduction)import->variant,
        .element = tensorflow_element_attribute(import, "output_type", ELEMENT_INT64)};
    return BUILD_WITH(import->builder, OP_ARG_REDUCE, &attributes, x);
}

static Value *import_top_k(Import *import) {
    Value *x = import_input(import, 0);
    Attributes attributes = {
        .axis = axis_checked(import->context, -1, value_rank(x)),
        .count = import->variant ? tensorflow_dim(import, 1, ANY_SIZE)
                                 : dim_checked(import->context, import_integer(import, "k", -1)),
        .element = tensorflow_element_attribute(import, "index_type", ELEMENT_INT32)};
    return BUILD_WITH(import->builder, OP_TOP_K, &attributes, x);
}

static Attributes scan_attributes(Import *import) {
    return (Attributes){.axis = tensorflow_axis(import, 1, value_rank(import_input(import, 0))),
                        .exclusive = import_flag(import, "exclusive", false),
                        .reverse = import_flag(import, "reverse", false)};
}

static Value *import_cumulative_sum(Import *import) {
    Attributes attributes = scan_attributes(import);
    return BUILD_WITH(import->builder, OP_CUMULATIVE_SUM, &attributes, import_input(import, 0));
}

static Value *import_running(Import *import) {
    Attributes scan = scan_attributes(import);
    return build_running(import->builder, import_input(import, 0), (Reduction)import->variant,
                         &scan);
}

static Value *import_softmax(Import *import) {
    Value *x = import_input(import, 0);
    Axes last = AXIS(axis_checked(import->context, -1, value_rank(x)));
    return BUILD_WITH(import->builder, (Operator)import->variant, ATTRIBUTES(.axes = last), x);
}

// The loss, and its gradient.
static Value *import_cross_entropy(Import *import) {
    Builder *builder = import->builder;
    Value *logits = import_input(import, 0), *labels = import_input(import, 1);
    REQUIRE(import->context, value_rank(logits) == 2, "the logits must be a matrix");
    if (import->variant)
        labels = BUILD_WITH(
            builder, OP_ONE_HOT, ATTRIBUTES(.axis = 1, .count = value_dim(logits, 1)), labels,
            build_scalar_like(builder, logits, 0), build_scalar_like(builder, logits, 1));
    Value *logs = BUILD_WITH(builder, OP_LOG_SOFTMAX, ATTRIBUTES(.axes = AXIS(1)), logits);
    Value *sum = build_reduce(builder, BUILD(builder, OP_MULTIPLY, labels, logs), REDUCTION_SUM,
                              AXIS(1), false);
    return BUNDLE(import->context, BUILD(builder, OP_NEGATE, sum),
                  BUILD(builder, OP_SUBTRACT, BUILD(builder, OP_EXP, logs), labels));
}

// Where each value would go in its sorted row: the number of entries that compare as the variant.
static Value *import_search_sorted(Import *import) {
    Builder *builder = import->builder;
    Value *sorted = import_input(import, 0), *values = import_input(import, 1);
    REQUIRE(import->context, value_rank(sorted) == 2 && value_rank(values) == 2,
            "its inputs must be matrices");
    Value *before =
        BUILD(builder, (Operator)import->variant, build_unsqueeze(builder, sorted, AXIS(1)),
              build_unsqueeze(builder, values, AXIS(2)));
    Element element = tensorflow_element_attribute(import, "out_type", ELEMENT_INT32);
    return build_reduce(builder, build_cast(builder, before, element), REDUCTION_SUM, AXIS(2),
                        false);
}

const ImportRow tensorflow_shared_reduction_imports[] = {
    {"Sum", import_reduce, REDUCTION_SUM},
    {"Mean", import_reduce, REDUCTION_MEAN},
    {"Prod", import_reduce, REDUCTION_PRODUCT},
    {"Max", import_reduce, REDUCTION_MAXIMUM},
    {"Min", import_reduce, REDUCTION_MINIMUM},
    {"Any", import_reduce, REDUCTION_MAXIMUM},
    {"All", import_reduce, REDUCTION_MINIMUM},
    {"EuclideanNorm", import_reduce, REDUCTION_L2},
    {"L2Loss", import_l2_loss, 0},
    {"ArgMax", import_arg_reduce, REDUCTION_MAXIMUM},
    {"ArgMin", import_arg_reduce, REDUCTION_MINIMUM},
    {"TopK", import_top_k, false},
    {"TopKV2", import_top_k, true},
    {"Cumsum", import_cumulative_sum, 0},
    {"Cumprod", import_running, REDUCTION_PRODUCT},
    {"CumulativeLogsumexp", import_running, REDUCTION_LOG_SUM_EXP},
    {"Softmax", import_softmax, OP_SOFTMAX},
    {"LogSoftmax", import_softmax, OP_LOG_SOFTMAX},
    {"SoftmaxCrossEntropyWithLogits", import_cross_entropy, false},
    {"SparseSoftmaxCrossEntropyWithLogits", import_cross_entropy, true},
    {"LowerBound", import_search_sorted, OP_LESS},
    {"UpperBound", import_search_sorted, OP_LESS_EQUAL},
    {0},
};
