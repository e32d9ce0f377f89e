// From an operator's geometry and quantization to the kernels' parameters.
#include "ops/convolution.h"

Convolution convolution_of(Operator op, const Window *window, int groups, const Tensor *x,
                           const Tensor *weights) {
    Convolution convolution = {.images = window ? x->sizes[0] : 1,
                               .groups = window ? groups : 1,
                               .inputs = weights->sizes[1],
                               .is_transposed = op == OP_CONV_TRANSPOSE,
                               .y_image = 1,
                               .weight_output = weights->strides[0],
                               .weight_input = weights->strides[1]};
    convolution.outputs = weights->sizes[0] / convolution.groups;
    window_sweeps(window ? window : &(Window){0}, convolution.sweeps);
    Sweep *last = &convolution.sweeps[MAX_SPATIAL_RANK - 1];
    for (int axis = 0; !window && axis < x->rank - 1; axis++)
        last->output = last->input *= x->sizes[axis];
    for (int i = MAX_SPATIAL_RANK - 1, axis = weights->rank - 1; i >= 0; i--, axis--) {
        convolution.weight_steps[i] = axis >= 2 ? weights->strides[axis] : 0;
        convolution.y_steps[i] = convolution.y_image;
        convolution.y_image *= convolution.sweeps[i].output;
    }
    return convolution;
}

static int64_t phases_along(const Convolution *convolution, int axis) {
    const Sweep *sweep = &convolution->sweeps[axis];
    return convolution->is_transposed ? MINIMUM(sweep->stride, sweep->output) : 1;
}

int64_t convolution_phase_count(const Convolution *convolution) {
    return phases_along(convolution, 0) * phases_along(convolution, 1) *
           phases_along(convolution, 2);
}

// Output remainder + j * stride reads tap k at input j + (remainder + before - k * dilation) /
// stride, if that is whole. Such taps are evenly spaced, and the last one reads the first input.
static void narrow_to_phase(Convolution *phase, int axis, int64_t remainder) {
    Sweep whole = phase->sweeps[axis];
    int64_t count = 0, last = 0, spacing = whole.stride;
    for (int64_t tap = 0; tap < whole.kernel; tap++)
        if ((remainder + whole.before - tap * whole.dilation) % whole.stride == 0) {
            spacing = count++ ? tap - last : spacing;
            last = tap;
        }
    phase->sweeps[axis] =
        (Sweep){.input = whole.input,
                .output = (whole.output - remainder + whole.stride - 1) / whole.stride,
                .kernel = count,
                .stride = 1,
                .dilation = count > 1 ? spacing * whole.dilation / whole.stride : 1,
                .before = (last * whole.dilation - remainder - whole.before) / whole.stride};
    phase->y_first += remainder * phase->y_steps[axis];
    phase->y_steps[axis] *= whole.stride;
    phase->weight_first += last * phase->weight_steps[axis];
    phase->weight_steps[axis] *= count > 1 ? -spacing : 0;
}

Convolution convolution_phase(const Convolution *convolution, int64_t index) {
    Convolution phase = *convolution;
    phase.is_transposed = false;
    for (int axis = 0; convolution->is_transposed && axis < MAX_SPATIAL_RANK; axis++) {
        narrow_to_phase(&phase, axis, index % phases_along(convolution, axis));
        index /= phases_along(convolution, axis);
    }
    return phase;
}

double convolution_work(const Convolution *convolution) {
    double work = (double)convolution->images * (double)convolution->groups *
                  (double)convolution->outputs * (double)convolution->inputs;
    for (int axis = 0; axis < MAX_SPATIAL_RANK; axis++) {
        const Sweep *sweep = &convolution->sweeps[axis];
        work *= (double)(convolution->is_transposed ? sweep->input : sweep->output) *
                (double)sweep->kernel;
    }
    return work;
}

NnGeometry convolution_geometry(const Convolution *convolution, int64_t x_pixel, int64_t y_pixel) {
    const Sweep *sweeps = convolution->sweeps;
    return (NnGeometry){.images = convolution->images,
                        .groups = convolution->groups,
                        .inputs = convolution->inputs,
                        .outputs = convolution->outputs,
                        .height = sweep_axis(&sweeps[1]),
                        .width = sweep_axis(&sweeps[2]),
                        .x = {sweeps[0].input * sweeps[1].input * sweeps[2].input * x_pixel,
                              sweeps[2].input * x_pixel, x_pixel},
                        .y = {convolution->y_image * y_pixel, convolution->y_steps[1] * y_pixel,
                              convolution->y_steps[2] * y_pixel},
                        .x_group = convolution->inputs,
                        .y_group = convolution->outputs};
}

NnGeometry product_geometry(int64_t rows, int64_t depth, int64_t columns) {
    return (NnGeometry){.images = 1,
                        .groups = 1,
                        .inputs = depth,
                        .outputs = columns,
                        .height = {1, 1, 1, 1, 1, 0},
                        .width = {rows, rows, 1, 1, 1, 0},
                        .x = {.pixel = depth},
                        .y = {.pixel = columns}};
}

NnPack convolution_packing(const Convolution *convolution) {
    return (NnPack){.groups = convolution->groups,
                    .group_stride = convolution->outputs * convolution->weight_output,
                    .columns = convolution->outputs,
                    .column_stride = convolution->weight_output,
                    .sizes = {convolution->sweeps[1].kernel, convolution->sweeps[2].kernel,
                              convolution->inputs},
                    .strides = {convolution->weight_steps[1], convolution->weight_steps[2],
                                convolution->weight_input}};
}

size_t packed_float_count(const NnPack *packing) {
    return (size_t)(packing->groups * nn_blocks(packing->columns, NN_PANEL) * NN_PANEL *
                    (1 + packing->sizes[0] * packing->sizes[1] * packing->sizes[2]));
}

bool convolution_is_depthwise(const Convolution *convolution) {
    return convolution->groups > 1 && convolution->inputs == 1 && convolution->outputs == 1;
}

size_t depthwise_float_count(const Convolution *convolution) {
    return (size_t)(nn_blocks(convolution->groups, NN_PANEL) * NN_PANEL *
                    (1 + convolution->sweeps[1].kernel * convolution->sweeps[2].kernel));
}

void depthwise_pack(const Convolution *convolution, const void *weights, const float *bias,
                    float *packed) {
    int64_t pitch = nn_blocks(convolution->groups, NN_PANEL) * NN_PANEL, bytes = sizeof(float);
    memset(packed, 0, depthwise_float_count(convolution) * sizeof(float));
    if (bias)
        memcpy(packed, bias, (size_t)convolution->groups * sizeof(float));
    for (int64_t row = 0; row < convolution->sweeps[1].kernel; row++)
        for (int64_t column = 0; column < convolution->sweeps[2].kernel; column++) {
            int64_t at = convolution->weight_first + row * convolution->weight_steps[1] +
                         column * convolution->weight_steps[2];
            packed += pitch;
            for (int64_t c = 0; c < convolution->groups; c++, at += convolution->weight_output)
                memcpy(packed + c, (const char *)weights + at * bytes, sizeof(float));
        }
}

bool layer_is_integer(const Type *x, const Type *weights, const Type *y) {
    const Quantization *factors = weights->quantization;
    return x->quantization && y->quantization && factors && x->quantization->count == 1 &&
           y->quantization->count == 1 && factors->axis <= 0 && !factors->block_size &&
           element_bits(x->element) <= 16 && element_bits(weights->element) <= 16;
}

// A bias is usually stored in units of the sum, and then its integers are taken as they are.
static int64_t bias_in_units(const Tensor *bias, const Quantization *quantization, int64_t channel,
                             double unit) {
    double units = tensor_real(bias, channel) / unit;
    if (quantization) {
        size_t index = quantization->count > 1 ? (size_t)channel : 0;
        if (quantization->block_size)
            index /= (size_t)quantization->block_size;
        double ratio = quantization->scales[index] / unit;
        units = (tensor_real(bias, channel) - quantization->zero_points[index]) *
                (fabs(ratio - 1) < 1e-5 ? 1 : ratio);
    }
    return llround(fmax(fmin(units, 0x1p52), -0x1p52));
}

Rescaling rescaling_by(double scale) {
    Rescaling rescaling = {.scale = scale};
    int64_t multiplier = llround(ldexp(frexp(scale, &rescaling.shift), 31));
    if (multiplier > INT32_MAX) {
        multiplier /= 2;
        rescaling.shift++;
    }
    if (rescaling.shift < -31)
        multiplier = rescaling.shift = 0;
    rescaling.multiplier = (int32_t)multiplier;
    return rescaling;
}

static int64_t shift_rounding_up(int64_t value, int shift) {
    return (value + (INT64_C(1) << (shift - 1))) >> shift;
}

// A 16-bit layer keeps 16 bits of the multiplier. Past the ranges in which LiteRT's arithmetic
// works, the product is exact.
double rescaled_sum(const Rescaling *rescaling, int64_t sum, bool is_wide, bool rounds_once) {
    int shift = rescaling->shift;
    if (rounds_once || shift > 7 ||
        (sum < 0 ? -sum : sum) >= INT64_C(1) << (is_wide ? 47 : 31 - MAXIMUM(shift, 0)))
        return round((double)sum * rescaling->scale);
    if (is_wide) {
        int64_t multiplier = MINIMUM(shift_rounding_up(rescaling->multiplier, 16), INT16_MAX);
        return (double)shift_rounding_up(sum * multiplier, 15 - shift);
    }
    int64_t product = shift_rounding_up(sum * rescaling->multiplier, 31 - MAXIMUM(shift, 0));
    return (double)(shift < 0 ? shift_rounding_up(product - (product < 0), -shift) : product);
}

Rescaling *layer_rescalings(Arena *arena, const Type *x, const Type *weights, const Type *y,
                            const Tensor *bias, const Type *bias_type) {
    int64_t channels = dim_value(weights->shape.dims[0]);
    Rescaling *rescalings = NEW_ARRAY(arena, Rescaling, channels);
    const Quantization *factors = weights->quantization;
    for (int64_t c = 0; c < channels; c++) {
        double unit =
            (double)x->quantization->scales[0] * factors->scales[factors->count > 1 ? c : 0];
        // For uint8, LiteRT forms the product of the scales in float32.
        rescalings[c] = rescaling_by((x->element == ELEMENT_UINT8 ? (float)unit : unit) /
                                     y->quantization->scales[0]);
        if (bias)
            rescalings[c].bias = bias_in_units(bias, bias_type->quantization, c, unit);
    }
    return rescalings;
}

bool layer_rounds_once(Operator op, const Type *x) {
    return op == OP_DENSE && x->element != ELEMENT_UINT8;
}
