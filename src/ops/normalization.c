// Softmax and the norms.
#include "ops/normalization.h"

#include "build/shorthand.h"
#include "kernels/kernels.h"
#include "ops/lanes.h"
#include "ops/window.h"

#include <math.h>

static void infer_like_input(Inference *inference) {
    infer_require_float(inference, 0, "the input");
    infer_output(inference, infer_shared_element(inference, 0, inference->input_count),
                 inference->inputs[0]->shape);
}

static Tensor real_view(Evaluation *evaluation) {
    return evaluation_view(evaluation, 0, evaluation_element(evaluation, 0));
}

// Whether the node is the common case, which has a vectorised kernel: float32 over the last axes.
static bool has_kernel_rows(const Evaluation *evaluation, Lanes *rows) {
    const Tensor *x = evaluation->inputs[0];
    int first = x->rank - axes_count(evaluation->attributes->axes);
    *rows = lanes_between(x, first, x->rank);
    return evaluation_element(evaluation, 0) == ELEMENT_FLOAT32 &&
           evaluation->attributes->axes == axes_range(first, x->rank);
}

// Sums of squares overflow 16-bit floats, so decompositions compute them in float32.
static Value *build_widened(Builder *builder, Value *x) {
    return element_bits(x->type.element) < 32 ? build_cast(builder, x, ELEMENT_FLOAT32) : x;
}

static Value *build_squares(Builder *builder, Value *x) {
    return BUILD(builder, OP_MULTIPLY, x, x);
}

// Four partial sums, so that an addition need not wait for the one before it.
static double sum_of(const double *numbers, int64_t count) {
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int lane = 0; lane < 4; lane++)
            sums[lane] += numbers[i + lane];
    for (; i < count; i++)
        sums[0] += numbers[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

static double sum_of_squares(const Row *row) {
    return dot_product(row->numbers, row->numbers, row->length);
}

static void row_add(const Row *row, double term) {
    for (int64_t i = 0; i < row->length; i++)
        row->numbers[i] += term;
}

static void row_multiply(const Row *row, double factor) {
    for (int64_t i = 0; i < row->length; i++)
        row->numbers[i] *= factor;
}

// Softmax and LogSoftmax

static void softmax_row(const Row *row, const void *settings) {
    const Evaluation *evaluation = settings;
    double peak = -INFINITY;
    for (int64_t i = 0; i < row->length; i++)
        peak = MAXIMUM(row->numbers[i], peak);
    row_add(row, -peak);
    double *powers = evaluation->op == OP_SOFTMAX ? row->numbers : row->spare;
    for (int64_t i = 0; i < row->length; i++)
        powers[i] = exp(row->numbers[i]);
    if (evaluation->op == OP_SOFTMAX) {
        row_multiply(row, 1 / sum_of(powers, row->length));
        return;
    }
    // The peak's own 1 stays out of the sum, where it would swallow the small powers.
    for (int64_t i = 0; i < row->length; i++) {
        if (row->numbers[i] == 0) {
            powers[i] = 0;
            break;
        }
    }
    row_add(row, -log1p(sum_of(powers, row->length)));
}

static void evaluate_softmax(Evaluation *evaluation) {
    Lanes rows;
    // The kernel would round a log-probability near zero to zero.
    if (evaluation->op == OP_SOFTMAX && has_kernel_rows(evaluation, &rows)) {
        NnSoftmax softmax = {rows.outer, rows.length};
        kernel_run(evaluation->context,
                   &(KernelCall){KERNEL_SOFTMAX,
                                 &softmax,
                                 {evaluation_input(evaluation, 0, ELEMENT_FLOAT32),
                                  evaluation_output(evaluation, 0, ELEMENT_FLOAT32)},
                                 16 * (double)(rows.outer * rows.length)});
        return;
    }
    Tensor x = real_view(evaluation);
    rows_map(evaluation, &x, evaluation->attributes->axes, softmax_row, evaluation);
}

// With the maximum taken off first, no power overflows.
static Value *decompose_softmax(Builder *builder, const Node *node) {
    Value *x = node_input(node, 0);
    Axes axes = node->attributes->axes;
    Value *peak = build_reduce(builder, x, REDUCTION_MAXIMUM, axes, true);
    Value *shifted = BUILD(builder, OP_SUBTRACT, x, peak);
    Value *powers = BUILD(builder, OP_EXP, shifted);
    Value *sum = build_reduce(builder, powers, REDUCTION_SUM, axes, true);
    if (node->op == OP_SOFTMAX)
        return BUILD(builder, OP_DIVIDE, powers, sum);
    return BUILD(builder, OP_SUBTRACT, shifted, BUILD(builder, OP_LOG, sum));
}

const OperatorRule softmax_rule = {.infer = infer_like_input,
                                   .evaluate = evaluate_softmax,
                                   .decompose = decompose_softmax,
                                   .axes = AXES_OF_FIRST};
const OperatorRule log_softmax_rule = {.infer = infer_like_input,
                                       .evaluate = evaluate_softmax,
                                       .decompose = decompose_softmax,
                                       .axes = AXES_OF_FIRST};

// BatchNorm

// Every operand after the first must have one number for each position of `axis`.
static void infer_with_vectors(Inference *inference, int axis) {
    for (int i = 1; i < inference->input_count; i++) {
        if (!inference->inputs[i])
            continue;
        infer_require_rank(inference, i, 1, 1, "a parameter");
        infer_same(inference, inference->inputs[0]->shape.dims[axis],
                   inference->inputs[i]->shape.dims[0],
                   "the channels and the length of a parameter");
    }
    infer_like_input(inference);
}

static void infer_batch_norm(Inference *inference) {
    infer_with_vectors(inference, inference->attributes.axis);
}

// y = x * scales[c] + biases[c], for rows that are [repeats, channels, inner].
typedef struct {
    const double *scales, *biases; // either may be NULL
    int64_t channels, inner;
} ChannelAffine;

static void channel_affine_row(const Row *row, const void *settings) {
    const ChannelAffine *affine = settings;
    for (double *x = row->numbers; x < row->numbers + row->length;) {
        for (int64_t channel = 0; channel < affine->channels; channel++) {
            double scale = affine->scales ? affine->scales[channel] : 1;
            double bias = affine->biases ? affine->biases[channel] : 0;
            for (int64_t i = 0; i < affine->inner; i++, x++)
                *x = *x * scale + bias;
        }
    }
}

static void evaluate_batch_norm(Evaluation *evaluation) {
    int axis = evaluation->attributes->axis;
    Tensor x = real_view(evaluation);
    Lanes lanes = lanes_between(&x, axis, axis + 1);
    const double *scale = evaluation_input(evaluation, 1, ELEMENT_FLOAT64);
    const double *bias = evaluation_input(evaluation, 2, ELEMENT_FLOAT64);
    const double *mean = evaluation_input(evaluation, 3, ELEMENT_FLOAT64);
    const double *variance = evaluation_input(evaluation, 4, ELEMENT_FLOAT64);
    double *factors = NEW_ARRAY(evaluation->arena, double, lanes.length);
    double *shifts = NEW_ARRAY(evaluation->arena, double, lanes.length);
    for (int64_t i = 0; i < lanes.length; i++) {
        factors[i] = scale[i] / sqrt(variance[i] + evaluation->attributes->epsilon);
        shifts[i] = bias[i] - mean[i] * factors[i];
    }
    rows_map(evaluation, &x, axes_range(axis, x.rank), channel_affine_row,
             &(ChannelAffine){factors, shifts, lanes.length, lanes.inner});
}

// Folded if it can be, and at least float32: an epsilon vanishes beside a float16 variance.
static Value *build_parameter(Builder *builder, const Node *node, int index) {
    Value *parameter = build_widened(builder, node_input(node, index));
    Value *folded = build_folded(builder, parameter);
    return folded ? folded : parameter;
}

bool norm_scales_own_axes(const Node *norm) {
    int rank = value_rank(node_output(norm));
    for (int i = 1; i < norm->input_count; i++) {
        Shape shape = node_input(norm, i) ? *value_shape(node_input(norm, i)) : (Shape){0};
        shape = shape_padded(&shape, rank);
        if ((shape_unit_axes(&shape) | norm->attributes->axes) != axes_range(0, rank))
            return false;
    }
    return true;
}

bool batch_norm_may_distribute(const Node *node) {
    enum { MOST_DEVIATIONS = 64 };
    Builder builder = builder_before((Node *)node);
    const Value *means = build_folded(&builder, node_input(node, 3));
    const Value *variances = build_folded(&builder, node_input(node, 4));
    if (!means || !variances)
        return false;
    for (int64_t i = tensor_count(means->constant); i-- > 0;) {
        double deviation = sqrt(tensor_real(variances->constant, i) + node->attributes->epsilon);
        if (fabs(tensor_real(means->constant, i)) > MOST_DEVIATIONS * deviation)
            return false;
    }
    return true;
}

// (x - mean) * factor + bias, where factor = scale / sqrt(variance + epsilon). The mean goes into
// the bias where it may.
static Value *decompose_batch_norm(Builder *builder, const Node *node) {
    Value *x = node_input(node, 0);
    Value *variance = build_with_scalar(builder, OP_ADD, build_parameter(builder, node, 4),
                                        node->attributes->epsilon);
    Value *deviation = BUILD(builder, OP_SQRT, variance);
    Value *factor = BUILD(builder, OP_DIVIDE, build_parameter(builder, node, 1), deviation);
    Value *terms[] = {factor, build_parameter(builder, node, 2), build_parameter(builder, node, 3)};
    bool distributes = batch_norm_may_distribute(node);
    if (distributes)
        terms[1] =
            BUILD(builder, OP_SUBTRACT, terms[1], BUILD(builder, OP_MULTIPLY, terms[2], factor));
    for (size_t i = 0; i < COUNT_OF(terms) - distributes; i++)
        terms[i] = build_along_axis(builder, build_cast(builder, terms[i], x->type.element),
                                    node->attributes->axis, value_rank(x));
    return build_affine(builder, distributes ? x : BUILD(builder, OP_SUBTRACT, x, terms[2]),
                        terms[0], terms[1]);
}

const OperatorRule batch_norm_rule = {.infer = infer_batch_norm,
                                      .evaluate = evaluate_batch_norm,
                                      .decompose = decompose_batch_norm,
                                      .axes = AXES_OF_FIRST};

// LayerNorm and RmsNorm

static void infer_layer_norm(Inference *inference) {
    const Shape *shape = &inference->inputs[0]->shape;
    for (int i = 1; i < inference->input_count; i++) {
        if (!inference->inputs[i])
            continue;
        infer_require_rank(inference, i, 0, shape->rank, "a parameter");
        Shape parameter = shape_padded(&inference->inputs[i]->shape, shape->rank);
        for (int axis = 0; axis < shape->rank; axis++)
            if (!dim_is(parameter.dims[axis], 1))
                infer_same(inference, shape->dims[axis], parameter.dims[axis],
                           "the sizes of the input and of a parameter");
    }
    infer_like_input(inference);
}

static void standardize(const Row *row, bool centres, double epsilon) {
    if (centres)
        row_add(row, -sum_of(row->numbers, row->length) / (double)row->length);
    row_multiply(row, 1 / sqrt(sum_of_squares(row) / (double)row->length + epsilon));
}

// A parameter laid out like the rows of x. The step is 0 if all rows share one.
typedef struct {
    const void *numbers; // NULL if absent
    int64_t step;
} RowParameter;

static RowParameter row_parameter(Evaluation *evaluation, int index, Element element) {
    if (index >= evaluation->input_count || !evaluation->inputs[index])
        return (RowParameter){0};
    const Tensor *x = evaluation->inputs[0];
    Axes axes = evaluation->attributes->axes;
    int first = x->rank - axes_count(axes);
    Tensor view = evaluation_view(evaluation, index, element);
    view = tensor_broadcast(&view, x->rank, x->sizes);
    view = tensor_transposed(&view, permutation_gathering(x->rank, axes, first));
    bool is_shared = true;
    for (int axis = 0; axis < first; axis++)
        is_shared &= view.strides[axis] == 0 || view.sizes[axis] == 1;
    for (int axis = 0; is_shared && axis < first; axis++)
        view.sizes[axis] = 1;
    return (RowParameter){evaluation_dense(evaluation, &view),
                          is_shared ? 0 : lanes_between(&view, first, x->rank).length};
}

typedef struct {
    bool centres;
    double epsilon;
    RowParameter scale, bias;
} LayerNorm;

static void layer_norm_row(const Row *row, const void *settings) {
    const LayerNorm *norm = settings;
    const double *scale = norm->scale.numbers;
    const double *bias = norm->bias.numbers;
    standardize(row, norm->centres, norm->epsilon);
    for (int64_t i = 0; scale && i < row->length; i++)
        row->numbers[i] *= scale[row->index * norm->scale.step + i];
    for (int64_t i = 0; bias && i < row->length; i++)
        row->numbers[i] += bias[row->index * norm->bias.step + i];
}

static LayerNorm layer_norm_of(Evaluation *evaluation, Element element) {
    return (LayerNorm){evaluation->op == OP_LAYER_NORM, evaluation->attributes->epsilon,
                       row_parameter(evaluation, 1, element),
                       row_parameter(evaluation, 2, element)};
}

static bool evaluate_norm_by_kernel(Evaluation *evaluation) {
    Lanes rows;
    if (!has_kernel_rows(evaluation, &rows))
        return false;
    LayerNorm norm = layer_norm_of(evaluation, ELEMENT_FLOAT32);
    if (norm.scale.step || norm.bias.step)
        return false;
    NnNorm layer = {rows.outer, rows.length, norm.centres, (float)norm.epsilon};
    kernel_run(evaluation->context,
               &(KernelCall){KERNEL_NORM,
                             &layer,
                             {evaluation_input(evaluation, 0, ELEMENT_FLOAT32), norm.scale.numbers,
                              norm.bias.numbers, evaluation_output(evaluation, 0, ELEMENT_FLOAT32)},
                             8 * (double)(rows.outer * rows.length)});
    return true;
}

static void evaluate_layer_norm(Evaluation *evaluation) {
    if (evaluate_norm_by_kernel(evaluation))
        return;
    Tensor x = real_view(evaluation);
    LayerNorm norm = layer_norm_of(evaluation, ELEMENT_FLOAT64);
    rows_map(evaluation, &x, evaluation->attributes->axes, layer_norm_row, &norm);
}

static Value *decompose_layer_norm(Builder *builder, const Node *node) {
    Axes axes = node->attributes->axes;
    Value *x = build_widened(builder, node_input(node, 0));
    if (node->op == OP_LAYER_NORM)
        x = BUILD(builder, OP_SUBTRACT, x, build_reduce(builder, x, REDUCTION_MEAN, axes, true));
    Value *variance = build_reduce(builder, build_squares(builder, x), REDUCTION_MEAN, axes, true);
    variance = build_with_scalar(builder, OP_ADD, variance, node->attributes->epsilon);
    x = BUILD(builder, OP_MULTIPLY, x, BUILD(builder, OP_RSQRT, variance));
    return build_affine(builder, build_cast(builder, x, node_output(node)->type.element),
                        node_input(node, 1), node_input(node, 2));
}

const OperatorRule layer_norm_rule = {.infer = infer_layer_norm,
                                      .evaluate = evaluate_layer_norm,
                                      .decompose = decompose_layer_norm,
                                      .axes = AXES_OF_ALL};
const OperatorRule rms_norm_rule = {.infer = infer_layer_norm,
                                    .evaluate = evaluate_layer_norm,
                                    .decompose = decompose_layer_norm,
                                    .axes = AXES_OF_ALL};

// GroupNorm

static void infer_group_norm(Inference *inference) {
    infer_require_rank(inference, 0, 2, MAX_RANK, "the input");
    const Shape *shape = &inference->inputs[0]->shape;
    int axis = channel_axis_of(&inference->attributes, shape->rank);
    int groups = inference->attributes.groups;
    Dim channels = shape->dims[axis];
    REQUIRE(inference->context,
            groups > 0 && (!dim_is_known(channels) || dim_value(channels) % groups == 0),
            "%s channels can't be split into %d groups", dim_text(inference->context, channels),
            groups);
    infer_with_vectors(inference, axis);
}

// The input as [batch, groups, members, places] or [batch, places, groups, members].
static Shape grouped_shape(Context *context, const Shape *shape, const Attributes *attributes,
                           Axes *within_group) {
    int axis = channel_axis_of(attributes, shape->rank);
    Shape spatial = shape_without(shape, AXIS(0) | AXIS(axis));
    Dim places = shape_count(context, &spatial);
    Dim groups = dim_of(attributes->groups);
    Dim members = dim_floor_divide(context, shape->dims[axis], groups);
    *within_group = AXIS(attributes->channels_last ? 1 : 2) | AXIS(3);
    return attributes->channels_last ? SHAPE(shape->dims[0], places, groups, members)
                                     : SHAPE(shape->dims[0], groups, members, places);
}

typedef struct {
    const Attributes *attributes;
    ChannelAffine first_group;
} GroupNorm;

static void group_norm_row(const Row *row, const void *settings) {
    const GroupNorm *norm = settings;
    ChannelAffine affine = norm->first_group;
    int64_t first = row->index % norm->attributes->groups * affine.channels;
    affine.scales = affine.scales ? affine.scales + first : NULL;
    affine.biases = affine.biases ? affine.biases + first : NULL;
    standardize(row, true, norm->attributes->epsilon);
    channel_affine_row(row, &affine);
}

static void evaluate_group_norm(Evaluation *evaluation) {
    Context *context = evaluation->context;
    const Attributes *attributes = evaluation->attributes;
    Tensor x = real_view(evaluation);
    Shape shape = shape_of_sizes(x.rank, x.sizes);
    Axes axes = 0;
    Shape grouped = grouped_shape(context, &shape, attributes, &axes);
    int64_t sizes[4];
    shape_required(context, &grouped, sizes, "the input");
    x = tensor_borrow(context, x.element, 4, sizes,
                      (Bytes){evaluation_dense(evaluation, &x), tensor_bytes(&x)});
    GroupNorm norm = {attributes,
                      {evaluation_input(evaluation, 1, ELEMENT_FLOAT64),
                       evaluation_input(evaluation, 2, ELEMENT_FLOAT64),
                       sizes[attributes->channels_last ? 3 : 2],
                       attributes->channels_last ? 1 : sizes[3]}};
    rows_map(evaluation, &x, axes, group_norm_row, &norm);
}

static Value *decompose_group_norm(Builder *builder, const Node *node) {
    const Attributes *attributes = node->attributes;
    Value *x = node_input(node, 0);
    Shape shape = *value_shape(x);
    int axis = channel_axis_of(attributes, shape.rank);
    Axes axes = axes_range(1, shape.rank);
    if (dim_is(shape.dims[axis], attributes->groups))
        axes &= ~AXIS(axis);
    else if (attributes->groups > 1)
        x = build_reshape(builder, x, grouped_shape(builder->context, &shape, attributes, &axes));
    x = BUILD_WITH(builder, OP_LAYER_NORM, ATTRIBUTES(.axes = axes, .epsilon = attributes->epsilon),
                   x);
    Value *scale = build_along_axis(builder, node_input(node, 1), axis, shape.rank);
    Value *bias = build_along_axis(builder, node_input(node, 2), axis, shape.rank);
    return build_affine(builder, build_reshape(builder, x, shape), scale, bias);
}

const OperatorRule group_norm_rule = {
    .infer = infer_group_norm, .evaluate = evaluate_group_norm, .decompose = decompose_group_norm};

// L2Normalize

static void l2_normalize_row(const Row *row, const void *settings) {
    const Attributes *attributes = settings;
    double sum = sum_of_squares(row);
    row_multiply(row, 1 / sqrt(MAXIMUM(attributes->epsilon, sum)));
}

static void evaluate_l2_normalize(Evaluation *evaluation) {
    Tensor x = real_view(evaluation);
    rows_map(evaluation, &x, evaluation->attributes->axes, l2_normalize_row,
             evaluation->attributes);
}

static Value *decompose_l2_normalize(Builder *builder, const Node *node) {
    Value *x = build_widened(builder, node_input(node, 0));
    Value *sum = build_reduce(builder, build_squares(builder, x), REDUCTION_SUM,
                              node->attributes->axes, true);
    if (node->attributes->epsilon > 0)
        sum = build_with_scalar(builder, OP_MAXIMUM, sum, node->attributes->epsilon);
    x = BUILD(builder, OP_MULTIPLY, x, BUILD(builder, OP_RSQRT, sum));
    return build_cast(builder, x, node_output(node)->type.element);
}

const OperatorRule l2_normalize_rule = {.infer = infer_like_input,
                                        .evaluate = evaluate_l2_normalize,
                                        .decompose = decompose_l2_normalize,
                                        .axes = AXES_OF_FIRST};

// LocalResponseNorm

enum { LARGEST_RESPONSE_WINDOW = 1 << 12 };

static void infer_local_response_norm(Inference *inference) {
    int size = inference->attributes.neighbours;
    infer_require_rank(inference, 0, 2, MAX_RANK, "the input");
    REQUIRE(inference->context, size > 0 && size <= LARGEST_RESPONSE_WINDOW,
            "a window of %d channels is not between 1 and %d", size, LARGEST_RESPONSE_WINDOW);
    infer_like_input(inference);
}

static void local_response_row(const Row *row, const void *settings) {
    const Attributes *attributes = settings;
    for (int64_t i = 0; i < row->length; i++)
        row->spare[i] = row->numbers[i] * row->numbers[i];
    for (int64_t i = 0; i < row->length; i++) {
        int64_t first = MAXIMUM(i - (attributes->neighbours - 1) / 2, 0);
        int64_t end = MINIMUM(i + attributes->neighbours / 2 + 1, row->length);
        double mean = sum_of(row->spare + first, end - first) / attributes->neighbours;
        row->numbers[i] /=
            pow(attributes->epsilon + attributes->strength * mean, attributes->exponent);
    }
}

static void evaluate_local_response_norm(Evaluation *evaluation) {
    Tensor x = real_view(evaluation);
    rows_map(evaluation, &x, AXIS(channel_axis_of(evaluation->attributes, x.rank)),
             local_response_row, evaluation->attributes);
}

static Value *decompose_local_response_norm(Builder *builder, const Node *node) {
    const Attributes *attributes = node->attributes;
    Value *x = build_widened(builder, node_input(node, 0));
    int axis = channel_axis_of(attributes, value_rank(x));
    Dim channels = value_dim(x, axis);
    Value *squares = build_pad_axis(builder, build_squares(builder, x), axis,
                                    dim_of((attributes->neighbours - 1) / 2),
                                    dim_of(attributes->neighbours / 2), NULL);
    Value *sum = build_slice(builder, squares, axis, dim_of(0), channels);
    for (int i = 1; i < attributes->neighbours; i++)
        sum = BUILD(builder, OP_ADD, sum, build_slice(builder, squares, axis, dim_of(i), channels));
    sum =
        build_with_scalar(builder, OP_MULTIPLY, sum, attributes->strength / attributes->neighbours);
    sum = build_with_scalar(builder, OP_ADD, sum, attributes->epsilon);
    x = BUILD(builder, OP_MULTIPLY, x,
              build_with_scalar(builder, OP_POWER, sum, -attributes->exponent));
    return build_cast(builder, x, node_output(node)->type.element);
}

const OperatorRule local_response_norm_rule = {.infer = infer_local_response_norm,
                                               .evaluate = evaluate_local_response_norm,
                                               .decompose = decompose_local_response_norm};
