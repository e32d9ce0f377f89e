// Reductions, running sums, and the losses.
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

// x moved along the axis in the direction of the product, with ones coming in.
static Value *shifted(Builder *builder, Value *x, const Attributes *running, int64_t distance) {
    int64_t before = running->reverse ? -distance : distance;
    Value *padded = build_pad_axis(builder, x, running->axis, dim_of(MAXIMUM(before, 0)),
                                   dim_of(MAXIMUM(-before, 0)), build_scalar_like(builder, x, 1));
    return build_slice(builder, padded, running->axis, dim_of(MAXIMUM(-before, 0)),
                       value_dim(x, running->axis));
}

// Each round doubles the number of factors in every element.
static Value *import_cumulative_product(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Attributes running = read_running(import, x);
    if (running.exclusive)
        x = shifted(builder, x, &running, 1);
    for (int64_t distance = 1; distance < value_size(x, running.axis); distance *= 2)
        x = BUILD(builder, OP_MULTIPLY, x, shifted(builder, x, &running, distance));
    return x;
}

// x - max - log1p(what the others add to the sum), which keeps the digits of a result near zero.
static Value *exact_log_softmax(Builder *builder, Value *input, Axes axes) {
    Element element = input->type.element;
    Value *x = element_bits(element) < 32 ? build_cast(builder, input, ELEMENT_FLOAT32) : input;
    x = BUILD(builder, OP_SUBTRACT, x, build_reduce(builder, x, REDUCTION_MAXIMUM, axes, true));
    Value *is_peak = build_with_scalar(builder, OP_EQUAL, x, 0);
    Value *powers = BUILD(builder, OP_SELECT, is_peak, build_scalar_like(builder, x, 0),
                          BUILD(builder, OP_EXP, x));
    Value *peaks = build_reduce(builder, build_cast(builder, is_peak, x->type.element),
                                REDUCTION_SUM, axes, true);
    Value *others = BUILD(builder, OP_ADD, build_reduce(builder, powers, REDUCTION_SUM, axes, true),
                          build_with_scalar(builder, OP_SUBTRACT, peaks, 1));
    return build_cast(builder, BUILD(builder, OP_SUBTRACT, x, BUILD(builder, OP_LOG1P, others)),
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
    Value *exact = exact_log_softmax(&builder, node_input(node, 0), node->attributes->axes);
    value_replace_uses(source, exact);
    return source == log_probabilities ? exact : log_probabilities;
}

// -weight[target] * log_probabilities[target], without the targets that are to be ignored.
static Value *likelihood_loss(Import *import, Value *log_probabilities) {
    enum { NONE, SUM, MEAN };
    static const char *const reductions[] = {"none", "sum", "mean", NULL};
    Builder *builder = import->builder;
    Value *target = import_input(import, 1);
    Value *zero = build_scalar_like(builder, log_probabilities, 0);
    Value *counts = build_filled(builder, ELEMENT_BOOL, value_shape(target), 1);
    if (import_attribute(import, "ignore_index")) {
        int64_t ignored = import_integer(import, "ignore_index", 0);
        counts = BUILD(builder, OP_NOT_EQUAL, target,
                       build_integers(builder, target->type.element, &(Shape){0}, &ignored));
        target = BUILD(builder, OP_SELECT, counts, target, build_scalar_like(builder, target, 0));
    }
    Value *chosen = BUILD_WITH(builder, OP_GATHER_ELEMENTS, ATTRIBUTES(.axis = 1, .wraps = true),
                               log_probabilities, build_unsqueeze(builder, target, AXIS(1)));
    Value *weight = import_optional(import, 2)
                        ? onnx_gather(builder, import_input(import, 2), target, 0)
                        : build_scalar_like(builder, zero, 1);
    Value *loss = BUILD(builder, OP_MULTIPLY, weight,
                        BUILD(builder, OP_NEGATE, build_squeeze(builder, chosen, AXIS(1))));
    loss = BUILD(builder, OP_SELECT, counts, loss, zero);
    int reduction = import_choice(import, "reduction", reductions, MEAN);
    if (reduction == NONE)
        return loss;
    Axes all = axes_range(0, value_rank(loss));
    loss = build_reduce(builder, loss, REDUCTION_SUM, all, false);
    if (reduction == SUM)
        return loss;
    weight = BUILD(builder, OP_SELECT, counts, weight, zero);
    return BUILD(builder, OP_DIVIDE, loss,
                 build_reduce(builder, weight, REDUCTION_SUM, all, false));
}

static Value *import_likelihood_loss(Import *import) {
    return likelihood_loss(import, with_exact_log_softmax(onnx_ranked(import, 0, 2, MAX_RANK)));
}

static Value *import_cross_entropy_loss(Import *import) {
    Value *log_probabilities =
        exact_log_softmax(import->builder, onnx_ranked(import, 0, 2, MAX_RANK), AXIS(1));
    return BUNDLE(import->context, likelihood_loss(import, log_probabilities), log_probabilities);
}

const ImportRow onnx_reduction_imports[] = {
    {"ArgMax", import_arg_reduce, REDUCTION_MAXIMUM},
    {"ArgMin", import_arg_reduce, REDUCTION_MINIMUM},
    {"CumProd", import_cumulative_product},
    {"CumSum", import_cumulative_sum},
    {"Hardmax", import_hardmax},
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
