// Conv, ConvTranspose and Dense at known sizes, as the interpreter and the program both see them.
#pragma once

#include "kernels/kernels.h"
#include "ops/window.h"

// A convolution over channels-last arrays with three spatial axes.
typedef struct {
    int64_t images, groups, inputs, outputs; // channels count within a group
    Sweep sweeps[MAX_SPATIAL_RANK];
    bool is_transposed;
    // Where the results go, counted in pixels of the whole output.
    int64_t y_first, y_image, y_steps[MAX_SPATIAL_RANK];
    // Where the weights are, counted in elements of their tensor.
    int64_t weight_first, weight_output, weight_input, weight_steps[MAX_SPATIAL_RANK];
} Convolution;

// `window` is NULL for a Dense, which is a convolution over one row of pixels. Of the tensors, only
// sizes and strides are used.
Convolution convolution_of(Operator op, const Window *window, int groups, const Tensor *x,
                           const Tensor *weights);
// A transposed convolution is a plain one for each remainder of the output position by the stride,
// with the taps that reach it. A plain convolution is its own only phase.
int64_t convolution_phase_count(const Convolution *convolution);
Convolution convolution_phase(const Convolution *convolution, int64_t index);
double convolution_work(const Convolution *convolution);

#define NO_EPILOGUE ((NnEpilogue){.low = -INFINITY, .high = INFINITY})

// The last two axes of a plain convolution for the kernels, with pixels so many elements apart.
NnGeometry convolution_geometry(const Convolution *convolution, int64_t x_pixel, int64_t y_pixel);
// The same for the product of dense matrices [rows, depth] and [depth, columns].
NnGeometry product_geometry(int64_t rows, int64_t depth, int64_t columns);
// How nn_pack prepares its weights for nn_conv, from weight_first on, and how many floats result.
NnPack convolution_packing(const Convolution *convolution);
size_t packed_float_count(const NnPack *packing);
bool convolution_is_depthwise(const Convolution *convolution);
// Packs floats, which may be unaligned, for nn_depthwise. `bias` may be NULL.
size_t depthwise_float_count(const Convolution *convolution);
void depthwise_pack(const Convolution *convolution, const void *weights, const float *bias,
                    float *packed);

// Whether a layer of these types computes with stored integers.
bool layer_is_integer(const Type *x, const Type *weights, const Type *y);

// What takes one output channel's sum of products of integers to the result's quantization.
typedef struct {
    int64_t bias; // in units of the sum
    double scale;
    int32_t multiplier; // scale = multiplier * 2 ^ (shift - 31), to 31 bits
    int shift;
} Rescaling;

// Without a bias. A scale below 2 ^ -32 has no multiplier.
Rescaling rescaling_by(double scale);
// What LiteRT's reference kernels make of a sum, in steps from the zero point. `is_wide` is for a
// layer of int16.
double rescaled_sum(const Rescaling *rescaling, int64_t sum, bool is_wide, bool rounds_once);
// One for each output channel. `bias` and its type may be NULL.
Rescaling *layer_rescalings(Arena *arena, const Type *x, const Type *weights, const Type *y,
                            const Tensor *bias, const Type *bias_type);
// Whether a layer's sums are rounded once on their way to the result's scale. LiteRT's reference
// kernels do so for a signed Dense. In other layers they round after multiplying and after
// shifting.
bool layer_rounds_once(Operator op, const Type *x);

// The `evaluate` of all three operators.
void convolution_evaluate(Evaluation *evaluation);
// Checks the bias, and that all operands share the element that is returned.
Element convolution_infer_operands(Inference *inference);
