// Computing Conv, ConvTranspose and Dense: with the tuned kernels where they apply, and otherwise
// with plain loops over doubles, which hold sums of quantized products exactly.
#include "base/threads.h"
#include "ops/convolution_int8.h"

static Convolution describe(const Evaluation *evaluation, const Tensor *weights) {
    if (evaluation->op == OP_DENSE)
        return convolution_of(OP_DENSE, NULL, 1, evaluation->inputs[0], weights);
    Window window = window_of_evaluation(evaluation);
    return convolution_of(evaluation->op, &window, evaluation->attributes->groups,
                          evaluation->inputs[0], weights);
}

static const void *optional_bias(Evaluation *evaluation, Element element) {
    return evaluation->input_count > 2 ? evaluation_input(evaluation, 2, element) : NULL;
}

// Whether the weights may be packed once for all runs.
static bool can_prepare(const Evaluation *evaluation, const Convolution *whole) {
    return evaluation->prepared && !whole->is_transposed && evaluation->inputs[1]->rank <= 4;
}

static void *prepared_memory(Evaluation *evaluation, size_t size) {
    if (!*evaluation->prepared)
        buffer_retain(*evaluation->prepared = buffer_create(evaluation->context, size));
    return (*evaluation->prepared)->data;
}

typedef struct {
    Evaluation *evaluation;
    const float *x, *bias, *zeros;
    const char *weights;
    float *packed, *y;
    bool is_packed; // by an earlier run
} FloatOperands;

static void pack_floats(const FloatOperands *operands, const Convolution *part, int64_t depth_tap,
                        const float *bias) {
    NnPack packing = convolution_packing(part);
    int64_t first = part->weight_first + depth_tap * part->weight_steps[0];
    kernel_run(
        operands->evaluation->context,
        &(KernelCall){KERNEL_PACK,
                      &packing,
                      {operands->weights + first * (int64_t)sizeof(float), bias, operands->packed},
                      8 * (double)packed_float_count(&packing)});
}

// The kernel knows two axes. Along a third, every plane starts as the bias and gains tap after tap.
static void convolve_planes(const FloatOperands *operands, const Convolution *part,
                            const NnConv *layer, float *y) {
    const Sweep *depth = &part->sweeps[0];
    int64_t x_plane = layer->shape.height.input * layer->shape.x.row;
    int64_t y_plane = part->y_steps[0] * part->groups * part->outputs;
    Convolution tapless = *part;
    tapless.sweeps[1].kernel = 0;
    NnConv bias_layer = *layer, tap_layer = *layer;
    tap_layer.epilogue.adds_other = true;
    bias_layer.shape.height.kernel = 0;
    for (int64_t tap = -1; tap < depth->kernel; tap++) {
        bool is_bias = tap < 0;
        pack_floats(operands, is_bias ? &tapless : part, MAXIMUM(tap, 0),
                    is_bias ? operands->bias : NULL);
        for (int64_t plane = 0; plane < depth->output; plane++) {
            int64_t source =
                is_bias ? 0 : plane * depth->stride + tap * depth->dilation - depth->before;
            float *sum = y + plane * y_plane;
            if (is_bias || (source >= 0 && source < depth->input))
                kernel_run(operands->evaluation->context,
                           &(KernelCall){KERNEL_CONV,
                                         is_bias ? &bias_layer : &tap_layer,
                                         {operands->x + source * x_plane, operands->packed,
                                          operands->zeros, NULL, sum, sum},
                                         convolution_work(part) / (double)depth->output});
        }
    }
}

static bool is_planar(const Convolution *part) {
    const Sweep *depth = &part->sweeps[0];
    return depth->input == 1 && depth->output == 1 && depth->kernel == 1 && depth->before == 0;
}

static void convolve_floats(const FloatOperands *operands, const Convolution *part) {
    Context *context = operands->evaluation->context;
    int64_t channels = part->groups * part->outputs;
    NnConv layer = {convolution_geometry(part, part->groups * part->inputs, channels), NO_EPILOGUE};
    float *y = operands->y + part->y_first * channels;
    if (!is_planar(part)) {
        convolve_planes(operands, part, &layer, y);
    } else if (convolution_is_depthwise(part)) {
        if (!operands->is_packed)
            depthwise_pack(part, operands->weights, operands->bias, operands->packed);
        kernel_run(context, &(KernelCall){KERNEL_DEPTHWISE,
                                          &layer,
                                          {operands->x, operands->packed, NULL, NULL, y},
                                          2 * convolution_work(part)});
    } else {
        if (!operands->is_packed)
            pack_floats(operands, part, 0, operands->bias);
        kernel_run(context,
                   &(KernelCall){KERNEL_CONV,
                                 &layer,
                                 {operands->x, operands->packed, operands->zeros, NULL, NULL, y},
                                 convolution_work(part)});
    }
}

static void evaluate_floats(Evaluation *evaluation) {
    Tensor weights = evaluation_view(evaluation, 1, ELEMENT_FLOAT32);
    Convolution whole = describe(evaluation, &weights);
    NnPack packing = convolution_packing(&whole);
    void *result = evaluation_output(evaluation, 0, ELEMENT_FLOAT32);
    size_t count = convolution_is_depthwise(&whole) && is_planar(&whole) && !whole.is_transposed
                       ? depthwise_float_count(&whole)
                       : packed_float_count(&packing);
    bool is_kept = can_prepare(evaluation, &whole), is_packed = is_kept && *evaluation->prepared;
    FloatOperands operands = {
        .evaluation = evaluation,
        .x = window_gather(evaluation, evaluation_view(evaluation, 0, ELEMENT_FLOAT32),
                           ELEMENT_FLOAT32),
        .bias = optional_bias(evaluation, ELEMENT_FLOAT32),
        .zeros = NEW_ARRAY(evaluation->arena, float, whole.inputs),
        .weights = weights.data,
        .packed = is_kept ? prepared_memory(evaluation, count * sizeof(float))
                          : evaluation_scratch(evaluation, count, sizeof(float)),
        .is_packed = is_packed,
        .y = window_staging(evaluation, result, ELEMENT_FLOAT32)};
    for (int64_t i = 0; i < convolution_phase_count(&whole); i++) {
        Convolution part = convolution_phase(&whole, i);
        convolve_floats(&operands, &part);
    }
    window_scatter(evaluation, operands.y, result, ELEMENT_FLOAT32);
}

// The weights have their inputs innermost.
typedef struct {
    Convolution part;
    const double *x, *weights;
    double *y;
} PlainSums;

static void add_tap(const Convolution *part, const double *x, const double *weights, double *y) {
    for (int64_t group = 0; group < part->groups; group++, x += part->inputs)
        for (int64_t n = 0; n < part->outputs; n++, weights += part->weight_output) {
            double sum = 0;
            for (int64_t k = 0; k < part->inputs; k++)
                sum += x[k] * weights[k];
            *y++ += sum;
        }
}

static void sum_pixel(const PlainSums *sums, int64_t pixel) {
    const Convolution *part = &sums->part;
    const Sweep *sweeps = part->sweeps;
    int64_t origins[MAX_SPATIAL_RANK], image = pixel, target = part->y_first;
    Taps taps[MAX_SPATIAL_RANK];
    for (int i = MAX_SPATIAL_RANK - 1; i >= 0; i--) {
        int64_t position = image % sweeps[i].output;
        image /= sweeps[i].output;
        target += position * part->y_steps[i];
        origins[i] = position * sweeps[i].stride - sweeps[i].before;
        taps[i] = sweep_taps(&sweeps[i], position, 0, sweeps[i].input);
    }
    double *y = sums->y + (target + image * part->y_image) * part->groups * part->outputs;
    memset(y, 0, (size_t)(part->groups * part->outputs) * sizeof *y);
    for (int64_t d = taps[0].first; d < taps[0].end; d++)
        for (int64_t h = taps[1].first; h < taps[1].end; h++)
            for (int64_t w = taps[2].first; w < taps[2].end; w++) {
                int64_t at = image * sweeps[0].input + origins[0] + d * sweeps[0].dilation;
                at = at * sweeps[1].input + origins[1] + h * sweeps[1].dilation;
                at = at * sweeps[2].input + origins[2] + w * sweeps[2].dilation;
                int64_t tap = part->weight_first + d * part->weight_steps[0] +
                              h * part->weight_steps[1] + w * part->weight_steps[2];
                add_tap(part, sums->x + at * part->groups * part->inputs, sums->weights + tap, y);
            }
}

static void sum_pixels(void *argument, size_t begin, size_t end, int worker) {
    for (size_t pixel = begin; pixel < end; pixel++)
        sum_pixel(argument, (int64_t)pixel);
}

// `values` less the zero points, which are one or are for equal runs of them.
static const double *centred(Evaluation *evaluation, const double *values, const Tensor *tensor,
                             const Quantization *quantization) {
    if (!quantization)
        return values;
    size_t count = (size_t)tensor_count(tensor), run = count / quantization->count;
    double *differences = evaluation_scratch(evaluation, count, sizeof(double));
    for (size_t i = 0; i < quantization->count; i++)
        for (size_t j = i * run; j < (i + 1) * run; j++)
            differences[j] = values[j] - quantization->zero_points[i];
    return differences;
}

// The channels-last sums of products, without the bias. The quantizations may be NULL.
static double *plain_sums(Evaluation *evaluation, Tensor x, const Quantization *x_quantization,
                          Tensor weights, const Quantization *weight_quantization) {
    Permutation inputs_last = permutation_moving(weights.rank, 1, weights.rank - 1);
    Tensor view = tensor_transposed(&weights, inputs_last);
    Bytes bytes = {tensor_array(evaluation->arena, &view, ELEMENT_FLOAT64),
                   (size_t)tensor_count(&view) * sizeof(double)};
    view = tensor_borrow(evaluation->context, ELEMENT_FLOAT64, view.rank, view.sizes, bytes);
    view = tensor_transposed(&view, permutation_inverse(inputs_last));
    Convolution whole = describe(evaluation, &view);
    PlainSums sums = {
        .x = centred(evaluation, window_gather(evaluation, x, ELEMENT_FLOAT64), &x, x_quantization),
        .weights = centred(evaluation, view.data, &view, weight_quantization),
        .y = evaluation_scratch(evaluation, (size_t)tensor_count(&evaluation->outputs[0]),
                                sizeof(double))};
    for (int64_t i = 0; i < convolution_phase_count(&whole); i++) {
        sums.part = convolution_phase(&whole, i);
        const Sweep *sweeps = sums.part.sweeps;
        int64_t pixels = whole.images * sweeps[0].output * sweeps[1].output * sweeps[2].output;
        parallel_for(evaluation->context, (size_t)pixels, sum_pixels, &sums);
    }
    return sums.y;
}

static void deliver(Evaluation *evaluation, const double *values, void *result, Element element) {
    void *staging = window_staging(evaluation, result, element);
    element_convert(element, staging, ELEMENT_FLOAT64, values,
                    (size_t)tensor_count(&evaluation->outputs[0]));
    window_scatter(evaluation, staging, result, element);
}

static void evaluate_plainly(Evaluation *evaluation, Element element) {
    double *sums = plain_sums(evaluation, evaluation_view(evaluation, 0, element), NULL,
                              evaluation_view(evaluation, 1, element), NULL);
    const double *bias = optional_bias(evaluation, ELEMENT_FLOAT64);
    int64_t count = tensor_count(&evaluation->outputs[0]);
    for (int64_t i = 0; bias && i < count; i++)
        sums[i] += bias[i % evaluation->inputs[1]->sizes[0]];
    deliver(evaluation, sums, evaluation_output(evaluation, 0, element), element);
}

// A call whose data lasts as long as the preparation does.
static IntegerCall integer_call(Evaluation *evaluation, const IntegerLayer *layer,
                                const Convolution *part, NnGeometry shape, bool is_kept) {
    enum { HEAD = (sizeof(IntegerCall) + 63) / 64 * 64 }; // keeps the weights aligned
    if (is_kept && *evaluation->prepared) {
        IntegerCall call = *(const IntegerCall *)prepared_memory(evaluation, 0);
        call.parameters.shape = shape;
        return call;
    }
    IntegerStyle style = {layer_rounds_once(layer->op, layer->x) ? NN_ROUNDS_ONCE : NN_ROUNDS_TWICE,
                          bytes_of_type(layer->y)};
    IntegerCall call = integer_layer_call(evaluation->arena, layer, part, shape, &style);
    if (is_kept) {
        Bytes *parts[] = {&call.weights, &call.constants, &call.padding};
        uint8_t *memory =
            prepared_memory(evaluation, HEAD + call.weights.size + 4 + call.constants.size + 4 +
                                            call.padding.size + 4);
        for (size_t i = 0, at = HEAD; i < COUNT_OF(parts); at += (parts[i++]->size + 3) / 4 * 4)
            if (parts[i]->size)
                parts[i]->data = memcpy(memory + at, parts[i]->data, parts[i]->size);
        memcpy(memory, &call, sizeof call);
    }
    return call;
}

static void evaluate_bytes(Evaluation *evaluation, const IntegerLayer *layer) {
    Convolution whole = describe(evaluation, layer->weights);
    int64_t channels = whole.groups * whole.outputs;
    const void *x = window_gather(evaluation, *evaluation->inputs[0], layer->x->element);
    void *result = tensor_memory(evaluation_stored_output(evaluation, 0));
    int8_t *staging = window_staging(evaluation, result, layer->y->element);
    for (int64_t i = 0; i < convolution_phase_count(&whole); i++) {
        Convolution part = convolution_phase(&whole, i);
        NnGeometry shape = convolution_geometry(&part, whole.groups * whole.inputs, channels);
        IntegerCall call =
            integer_call(evaluation, layer, &part, shape, can_prepare(evaluation, &whole));
        KernelCall run = {call.kernel,
                          &call.parameters,
                          {x, call.constants.data, call.weights.data, call.padding.data},
                          convolution_work(&part)};
        run.operands[kernel_infos[call.kernel].operand_count - 1] =
            staging + part.y_first * channels;
        kernel_run(evaluation->context, &run);
    }
    window_scatter(evaluation, staging, result, layer->y->element);
}

static void evaluate_integers(Evaluation *evaluation) {
    const Type *x = evaluation->input_types[0], *y = &evaluation->output_types[0];
    Type weights = type_of_tensor(evaluation->inputs[1]);
    weights.quantization = evaluation->input_types[1]->quantization;
    const Tensor *bias = evaluation->input_count > 2 ? evaluation->inputs[2] : NULL;
    bool is_prepared =
        evaluation->prepared && *evaluation->prepared && tensor_count(evaluation->inputs[0]) > 0;
    const Rescaling *rescalings = is_prepared
                                      ? NULL
                                      : layer_rescalings(evaluation->arena, x, &weights, y, bias,
                                                         bias ? evaluation->input_types[2] : NULL);
    IntegerLayer layer = {evaluation->op, x, &weights, y, evaluation->inputs[1], rescalings};
    if (is_prepared || (weights.shape.rank <= 4 && tensor_count(evaluation->inputs[0]) > 0 &&
                        integer_layer_fits(&layer))) {
        evaluate_bytes(evaluation, &layer);
        return;
    }
    double *sums = plain_sums(evaluation, *evaluation->inputs[0], x->quantization,
                              *evaluation->inputs[1], weights.quantization);
    int64_t count = tensor_count(&evaluation->outputs[0]);
    int64_t channels = evaluation->inputs[1]->sizes[0];
    bool is_wide = element_bits(x->element) > 8, once = layer_rounds_once(evaluation->op, x);
    double low = (double)element_lowest(y->element), high = (double)element_highest(y->element);
    for (double *pixel = sums; pixel < sums + count; pixel += channels)
        for (int64_t c = 0; c < channels; c++) {
            int64_t sum = (int64_t)pixel[c] + rescalings[c].bias;
            double stored =
                rescaled_sum(&rescalings[c], sum, is_wide, once) + y->quantization->zero_points[0];
            pixel[c] = MINIMUM(MAXIMUM(stored, low), high);
        }
    deliver(evaluation, sums, tensor_memory(evaluation_stored_output(evaluation, 0)), y->element);
}

void convolution_evaluate(Evaluation *evaluation) {
    const Type *const *types = evaluation->input_types;
    Element element = type_real_element(types[0]);
    if (layer_is_integer(types[0], types[1], &evaluation->output_types[0])) {
        evaluation_decode_operands(evaluation);
        evaluate_integers(evaluation);
    } else if (element_is_float(element) && element != ELEMENT_FLOAT64) {
        evaluate_floats(evaluation);
    } else {
        evaluate_plainly(evaluation, element);
    }
}
