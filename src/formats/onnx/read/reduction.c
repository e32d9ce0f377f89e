// Reductions, running sums, and the losses.
#include "build/losses.h"
#include "build/ordering.h"
#include "formats/onnx/read/reader.h"

static Value *reduce(Import *import, Value *x, Reduction reduction) {
    Integers list = onnx_list(import, "axes", 1);
    Axes axes = axes_checked(import->context, list.items, list.count, value_rank(x));
    if (!import_flag(import, "noop_with_empty_axes", false) && list.count == 0)
        axes = axes_range(0, value_rank(x));
    bool keep_dims = import_flag(import, "keepdims", true);
    if (axes == 0)
        return reduction == REDUCTION_L2 ? BUILD(import->builder, OP_ABS, x) : x;
    return build_reduce(import->builder, x, reduction, axes, keep_dims);
}

static Value *import_reduce(Import *import) {
    return reduce(import, import_input(import, 0), (Reduction)import->variant);
}

static Value *import_reduce_l1(Import *import) {
    return reduce(import, BUILD(import->builder, OP_ABS, import_input(import, 0)), REDUCTION_SUM);
}

static Value *import_reduce_log_sum(Import *import) {
    return BUILD(import->builder, OP_LOG, reduce(import, import_input(import, 0), REDUCTION_SUM));
}

static Value *import_reduce_sum_square(Import *import) {
    Value *x = import_input(import, 0);
    return reduce(import, BUILD(import->builder, OP_MULTIPLY, x, x), REDUCTION_SUM);
}

static Value *import_arg_reduce(Import *import) {
    Value *x = import_input(import, 0);
    Attributes search = {.axis = import_axis(import, x, 0),
                         .reduction = (Reduction)import->variant,
                         .keep_dims = import_flag(import, "keepdims", true),
                         .picks_last = import_flag(import, "select_last_index", false),
                         .element = ELEMENT_INT64};
    return BUILD_WITH(import->builder, OP_ARG_REDUCE, &search, x);
}

// Before opset 13 it works on all axes from `axis` on, as one.
static Value *import_hardmax(Import *import) {
    Builder *builder = import->builder;
    Value *input = import_input(import, 0);
    bool flattens = onnx_opset(import) < 13;
    Value *x = flattens ? build_flatten(builder, input, import_axis(import, input, 1)) : input;
    int axis = flattens ? 1 : import_axis(import, x, -1);
    Attributes search = {.axis = axis, .reduction = REDUCTION_MAXIMUM, .element = ELEMENT_INT32};
    Value *y =
        BUILD_WITH(builder, OP_ONE_HOT, ATTRIBUTES(.axis = axis, .count = value_dim(x, axis)),
                   BUILD_WITH(builder, OP_ARG_REDUCE, &search, x), build_scalar_like(builder, x, 0),
                   build_scalar_like(builder, x, 1));
    return build_reshape(builder, y, *value_shape(input));
}

static Attributes read_running(Import *import, const Value *x) {
    int64_t axis = import_constant_integer(import, 1, "the axis");
    return (Attributes){.axis = axis_checked(import->context, axis, value_rank(x)),
                        .exclusive = import_flag(import, "exclusive", false),
                        .reverse = import_flag(import, "reverse", false)};
}

static Value *import_cumulative_sum(Import *import) {
    Value *x = import_input(import, 0);
    Attributes running = read_running(import, x);
    return BUILD_WITH(import->builder, OP_CUMULATIVE_SUM, &running, x);
}

static Value *import_running(Import *import) {
    Value *x = import_input(import, 0);
    Attributes running = read_running(import, x);
    return build_running(import->builder, x, (Reduction)import->variant, &running);
}

static Value *import_running_log_sum(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Element element = x->type.element;
    Value *wide = element_bits(element) < 32 ? build_cast(builder, x, ELEMENT_FLOAT32) : x;
    Attributes running = {.axis = import_axis(import, x, 0)};
    return build_cast(builder, build_running(builder, wide, REDUCTION_LOG_SUM_EXP, &running),
                      element);
}

// A good model's loss is tiny, and the LogSoftmax of every runtime rounds it to zero. So one that
// leads to a loss is spelled out.
static Value *with_exact_log_softmax(Value *log_probabilities) {
    Value *source = log_probabilities;
    while (value_made_by(source, OP_RESHAPE) || value_made_by(source, OP_TRANSPOSE) ||
           value_made_by(source, OP_IDENTITY))
        source = node_input(source->producer, 0);
    Node *node = value_made_by(source, OP_LOG_SOFTMAX);
    if (!node)
        return log_probabilities;
    Builder builder = builder_before(node);
    Value *exact = build_exact_log_softmax(&builder, node_input(node, 0), node->attributes->axes);
    value_replace_uses(source, exact);
    return source == log_probabilities ? exact : log_probabilities;
}

static Value *likelihood_loss(Import *import, Value *log_probabilities) {
    static const char *const names[] = {"none", "sum", "mean", NULL};
    static const Reduction reductions[] = {REDUCTION_NONE, REDUCTION_SUM, REDUCTION_MEAN};
    int64_t ignored = import_integer(import, "ignore_index", 0);
    Likelihood loss = {log_probabilities, import_input(import, 1), import_optional(import, 2),
                       import_attribute(import, "ignore_index") ? &ignored : NULL,
                       reductions[import_choice(import, "reduction", names, 2)]};
    return build_likelihood_loss(import->builder, &loss);
}

static Value *import_likelihood_loss(Import *import) {
    return likelihood_loss(import, with_exact_log_softmax(onnx_ranked(import, 0, 2, MAX_RANK)));
}

static Value *import_cross_entropy_loss(Import *import) {
    Value *log_probabilities =
        build_exact_log_softmax(import->builder, onnx_ranked(import, 0, 2, MAX_RANK), AXIS(1));
    return BUNDLE(import->context, likelihood_loss(import, log_probabilities), log_probabilities);
}

const ImportRow onnx_reduction_imports[] = {
    {"ArgMax", import_arg_reduce, REDUCTION_MAXIMUM},
    {"ArgMin", import_arg_reduce, REDUCTION_MINIMUM},
    {"CumProd", import_running, REDUCTION_PRODUCT},
    {"CumSum", import_cumulative_sum},
    {"Hardmax", import_hardmax},
    {"LogCumSumExp", import_running_log_sum},
    {"NegativeLogLikelihoodLoss", import_likelihood_loss},
    {"ReduceL1", import_reduce_l1},
    {"ReduceL2", import_reduce, REDUCTION_L2},
    {"ReduceLogSum", import_reduce_log_sum},
    {"ReduceLogSumExp", import_reduce, REDUCTION_LOG_SUM_EXP},
    {"ReduceMax", import_reduce, REDUCTION_MAXIMUM},
    {"ReduceMean", import_reduce, REDUCTION_MEAN},
    {"ReduceMin", import_reduce, REDUCTION_MINIMUM},
    {"ReduceProd", import_reduce, REDUCTION_PRODUCT},
    {"ReduceSum", import_reduce, REDUCTION_SUM},
    {"ReduceSumSquare", import_reduce_sum_square},
    {"SoftmaxCrossEntropyLoss", import_cross_entropy_loss},
    {NULL},
};
