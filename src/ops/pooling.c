// Pool and ArgMaxPool.
#include "base/threads.h"
#include "build/shorthand.h"
#include "kernels/kernels.h"
#include "ops/window.h"

#include <math.h>

// A decomposition has a Slice for each tap of each axis.
enum { MOST_SLICED_TAPS = 1024 };

static void infer_pool(Inference *inference) {
    const Type *x = inference->inputs[0];
    Reduction reduction = inference->attributes.reduction;
    bool finds_position = inference->op == OP_ARG_MAX_POOL;
    REQUIRE(inference->context,
            finds_position || reduction == REDUCTION_MAXIMUM || reduction == REDUCTION_MEAN,
            "a pool takes either the maximum or the mean");
    if (reduction == REDUCTION_MEAN || element_bits(x->element) > 32)
        infer_require_float(inference, 0, "the input");
    Window window = window_infer(inference);
    infer_output(inference, finds_position ? ELEMENT_INT64 : x->element,
                 window_output_shape(&window, &x->shape, x->shape.dims[window.channel_axis]));
}

// Doubles hold every element that a pool takes, and sums of stored integers, exactly.
typedef struct {
    Sweep sweeps[MAX_SPATIAL_RANK];
    int64_t channels;
    const double *x;
    double *y;
    int64_t *positions; // of the maxima, if they are wanted
    bool is_mean, counts_padding, rounds;
    double lowest, zero; // the maximum of nothing, and what padding that counts stands for
} Pooling;

static void take_tap(const Pooling *pooling, int64_t pixel, const double *x, int64_t position) {
    double *y = pooling->y + pixel * pooling->channels;
    if (pooling->is_mean) {
        for (int64_t c = 0; c < pooling->channels; c++)
            y[c] += x[c];
    } else if (!pooling->positions) {
        for (int64_t c = 0; c < pooling->channels; c++)
            y[c] = x[c] > y[c] ? x[c] : y[c];
    } else {
        int64_t *positions = pooling->positions + pixel * pooling->channels;
        for (int64_t c = 0; c < pooling->channels; c++)
            if (x[c] > y[c] || positions[c] < 0) {
                y[c] = x[c];
                positions[c] = position;
            }
    }
}

static void pool_pixel(const Pooling *pooling, int64_t pixel) {
    const Sweep *sweeps = pooling->sweeps;
    int64_t origins[MAX_SPATIAL_RANK], image = pixel, volume = 1;
    Taps taps[MAX_SPATIAL_RANK];
    double inside = 1, counted = 1;
    for (int i = MAX_SPATIAL_RANK - 1; i >= 0; i--) {
        const Sweep *sweep = &sweeps[i];
        int64_t position = image % sweep->output;
        image /= sweep->output;
        volume *= sweep->input;
        origins[i] = position * sweep->stride - sweep->before;
        taps[i] = sweep_taps(sweep, position, 0, sweep->input);
        Taps padded = sweep_taps(sweep, position, -sweep->before, sweep->input + sweep->after);
        inside *= (double)(taps[i].end - taps[i].first);
        counted *= (double)(padded.end - padded.first);
    }
    double *y = pooling->y + pixel * pooling->channels;
    for (int64_t c = 0; c < pooling->channels; c++) {
        y[c] = pooling->is_mean ? 0 : pooling->lowest;
        if (pooling->positions)
            pooling->positions[pixel * pooling->channels + c] = -1;
    }
    for (int64_t d = taps[0].first; d < taps[0].end; d++)
        for (int64_t h = taps[1].first; h < taps[1].end; h++)
            for (int64_t w = taps[2].first; w < taps[2].end; w++) {
                int64_t at = origins[0] + d * sweeps[0].dilation;
                at = at * sweeps[1].input + origins[1] + h * sweeps[1].dilation;
                at = at * sweeps[2].input + origins[2] + w * sweeps[2].dilation;
                take_tap(pooling, pixel, pooling->x + (image * volume + at) * pooling->channels,
                         at);
            }
    double divisor = pooling->counts_padding ? counted : MAXIMUM(inside, 1);
    for (int64_t c = 0; pooling->is_mean && c < pooling->channels; c++) {
        double mean = (y[c] + (divisor - inside) * pooling->zero) / divisor;
        y[c] = pooling->rounds ? round(mean) : mean;
    }
}

static void pool_pixels(void *argument, size_t begin, size_t end, int worker) {
    for (size_t pixel = begin; pixel < end; pixel++)
        pool_pixel(argument, (int64_t)pixel);
}

static Pooling start_pooling(Evaluation *evaluation, Tensor x) {
    Window window = window_of_evaluation(evaluation);
    Pooling pooling = {.channels = x.sizes[window.channel_axis],
                       .x = window_gather(evaluation, x, ELEMENT_FLOAT64),
                       .is_mean = evaluation->attributes->reduction == REDUCTION_MEAN,
                       .counts_padding = evaluation->attributes->counts_padding,
                       .lowest = element_is_float(x.element) ? -(double)INFINITY
                                                             : (double)element_lowest(x.element)};
    window_sweeps(&window, pooling.sweeps);
    return pooling;
}

static void run_pooling(Evaluation *evaluation, Pooling *pooling) {
    int64_t pixels = tensor_count(&evaluation->outputs[0]) / pooling->channels;
    parallel_for(evaluation->context, (size_t)pixels, pool_pixels, pooling);
}

static Tensor real_operand(Evaluation *evaluation) {
    return evaluation_view(evaluation, 0, type_real_element(evaluation->input_types[0]));
}

// The maximum of a plane of float32 or of stored bytes, by the kernels. Returns whether it is one.
static bool pick_by_kernel(Evaluation *evaluation, Tensor x, bool is_stored) {
    Window window = window_of_evaluation(evaluation);
    if (evaluation->attributes->reduction != REDUCTION_MAXIMUM || window.rank != 2 ||
        (is_stored ? element_bits(x.element) != 8 : x.element != ELEMENT_FLOAT32))
        return false;
    Sweep sweeps[MAX_SPATIAL_RANK];
    window_sweeps(&window, sweeps);
    NnAxis height = sweep_axis(&sweeps[1]), width = sweep_axis(&sweeps[2]);
    int64_t channels = x.sizes[window.channel_axis];
    NnPool pool = {{x.sizes[0],
                    channels,
                    1,
                    1,
                    height,
                    width,
                    {height.input * width.input * channels, width.input * channels, channels},
                    {height.output * width.output * channels, width.output * channels, channels}},
                   .x = {.low = is_stored ? (int32_t)element_lowest(x.element) : 0}};
    void *result = is_stored ? tensor_memory(evaluation_stored_output(evaluation, 0))
                             : evaluation_output(evaluation, 0, x.element);
    void *staging = window_staging(evaluation, result, x.element);
    kernel_run(evaluation->context,
               &(KernelCall){is_stored ? KERNEL_POOL_INT8 : KERNEL_POOL,
                             &pool,
                             {window_gather(evaluation, x, x.element), staging},
                             2 * (double)tensor_count(&x)});
    window_scatter(evaluation, staging, result, x.element);
    return true;
}

// Under one quantization the stored integers are pooled, and a mean rounds away from zero.
static void evaluate_pool(Evaluation *evaluation) {
    const Quantization *quantization = evaluation->input_types[0]->quantization;
    bool is_stored = quantization && quantization->count == 1 &&
                     quantization_equal(quantization, evaluation->output_types[0].quantization);
    Tensor x = is_stored ? *evaluation->inputs[0] : real_operand(evaluation);
    if (pick_by_kernel(evaluation, x, is_stored))
        return;
    Pooling pooling = start_pooling(evaluation, x);
    pooling.rounds = is_stored;
    pooling.zero = is_stored ? quantization->zero_points[0] : 0;
    size_t count = (size_t)tensor_count(&evaluation->outputs[0]);
    pooling.y = evaluation_scratch(evaluation, count, sizeof(double));
    run_pooling(evaluation, &pooling);

    void *result = is_stored ? tensor_memory(evaluation_stored_output(evaluation, 0))
                             : evaluation_output(evaluation, 0, x.element);
    void *staging = window_staging(evaluation, result, x.element);
    element_convert(x.element, staging, ELEMENT_FLOAT64, pooling.y, count);
    window_scatter(evaluation, staging, result, x.element);
}

static void evaluate_arg_max_pool(Evaluation *evaluation) {
    Pooling pooling = start_pooling(evaluation, real_operand(evaluation));
    void *result = evaluation_output(evaluation, 0, ELEMENT_INT64);
    pooling.positions = window_staging(evaluation, result, ELEMENT_INT64);
    pooling.y = evaluation_scratch(evaluation, (size_t)tensor_count(&evaluation->outputs[0]),
                                   sizeof(double));
    run_pooling(evaluation, &pooling);
    window_scatter(evaluation, pooling.positions, result, ELEMENT_INT64);
}

// Pads spatial axis `i` with `fill`, or with zeroes, as far as any window reaches.
static Value *build_padded(Builder *builder, Value *x, const Window *window, int i, Value *fill) {
    return build_pad_axis(builder, x, window->first_axis + i, window->before[i],
                          dim_add(builder->context, window->after[i], window->overhang[i]), fill);
}

// What one tap of every window sees along spatial axis `i`.
static Value *build_tap(Builder *builder, Value *padded, const Window *window, int i, int tap) {
    Attributes slice = slice_of_all(value_shape(padded));
    int axis = window->first_axis + i;
    slice.starts.dims[axis] = dim_of((int64_t)tap * window->dilations[i]);
    slice.shape.dims[axis] = window->output[i];
    slice.steps.dims[axis] = dim_of(window->strides[i]);
    return BUILD_WITH(builder, OP_SLICE, &slice, padded);
}

static Value *build_combined_taps(Builder *builder, Operator op, Value *padded,
                                  const Window *window, int i) {
    Value *y = build_tap(builder, padded, window, i, 0);
    for (int tap = 1; tap < window->kernel[i]; tap++)
        y = BUILD(builder, op, y, build_tap(builder, padded, window, i, tap));
    return y;
}

// How many taps of each window count along spatial axis `i`: the pooled sum of ones.
static Value *build_divisor(Builder *builder, const Node *node, const Window *window, int i) {
    Value *x = node_input(node, 0);
    int axis = window->first_axis + i;
    bool counts_padding = node->attributes->counts_padding;
    if (dim_is(window->overhang[i], 0) &&
        (counts_padding || (dim_is(window->before[i], 0) && dim_is(window->after[i], 0))))
        return build_scalar_like(builder, x, window->kernel[i]);
    Shape shape = shape_filled(value_rank(x), 1);
    shape.dims[axis] = window->input[i];
    Value *ones = build_filled(builder, x->type.element, &shape, 1);
    ones = build_pad_axis(builder, ones, axis, window->before[i], window->after[i],
                          counts_padding ? build_scalar_like(builder, x, 1) : NULL);
    ones = build_pad_axis(builder, ones, axis, dim_of(0), window->overhang[i], NULL);
    return build_clip(builder, build_combined_taps(builder, OP_ADD, ones, window, i), 1, INFINITY);
}

static Value *build_lowest(Builder *builder, const Value *x) {
    Element element = x->type.element;
    return build_scalar_like(builder, x,
                             element_is_float(element) ? -(double)INFINITY
                                                       : (double)element_lowest(element));
}

static bool can_be_sliced(const Window *window) {
    for (int i = 0; i < window->rank; i++)
        if (window->kernel[i] > MOST_SLICED_TAPS)
            return false;
    return true;
}

// Both reductions separate, so each axis is pooled by itself.
static Value *decompose_pool(Builder *builder, const Node *node) {
    Window window = window_of(node);
    if (!can_be_sliced(&window))
        return NULL;
    bool is_mean = node->attributes->reduction == REDUCTION_MEAN;
    Value *y = node_input(node, 0), *divisor = NULL;
    for (int i = 0; i < window.rank; i++) {
        y = build_padded(builder, y, &window, i, is_mean ? NULL : build_lowest(builder, y));
        y = build_combined_taps(builder, is_mean ? OP_ADD : OP_MAXIMUM, y, &window, i);
        if (is_mean)
            divisor =
                build_affine(builder, build_divisor(builder, node, &window, i), divisor, NULL);
    }
    return is_mean ? BUILD(builder, OP_DIVIDE, y, divisor) : y;
}

// Positions travel with the values, innermost axis first, so that the first maximum wins.
static Value *decompose_arg_max_pool(Builder *builder, const Node *node) {
    Window window = window_of(node);
    if (!can_be_sliced(&window))
        return NULL;
    Value *best = node_input(node, 0);
    Shape plane = *value_shape(best);
    plane.dims[0] = plane.dims[window.channel_axis] = dim_of(1);
    Value *where = build_iota(builder, ELEMENT_INT64, shape_count(builder->context, &plane));
    where = build_reshape(builder, where, plane);
    for (int i = window.rank - 1; i >= 0; i--) {
        Value *values = build_padded(builder, best, &window, i, build_lowest(builder, best));
        Value *positions =
            build_padded(builder, where, &window, i, build_scalar_like(builder, where, -1));
        best = build_tap(builder, values, &window, i, 0);
        where = build_tap(builder, positions, &window, i, 0);
        for (int tap = 1; tap < window.kernel[i]; tap++) {
            Value *value = build_tap(builder, values, &window, i, tap);
            Value *wins = BUILD(builder, OP_OR, BUILD(builder, OP_GREATER, value, best),
                                build_with_scalar(builder, OP_LESS, where, 0));
            best = BUILD(builder, OP_MAXIMUM, best, value);
            where = BUILD(builder, OP_SELECT, wins, build_tap(builder, positions, &window, i, tap),
                          where);
        }
    }
    return build_expand(builder, where, *value_shape(node_output(node)));
}

const OperatorRule pool_rule = {
    .infer = infer_pool, .evaluate = evaluate_pool, .decompose = decompose_pool};
const OperatorRule arg_max_pool_rule = {
    .infer = infer_pool, .evaluate = evaluate_arg_max_pool, .decompose = decompose_arg_max_pool};
