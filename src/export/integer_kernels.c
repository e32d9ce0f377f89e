#include "export/integer_kernels.h"

static const FixedScale litert_fixed_scales[] = {
    {OP_SIGMOID, ELEMENT_INT8, 1.0F / 256, -128},
    {OP_SIGMOID, ELEMENT_UINT8, 1.0F / 256, 0},
    {OP_SIGMOID, ELEMENT_INT16, 1.0F / 32768, 0},
    {OP_TANH, ELEMENT_INT8, 1.0F / 128, 0},
    {OP_TANH, ELEMENT_UINT8, 1.0F / 128, 128},
    {OP_TANH, ELEMENT_INT16, 1.0F / 32768, 0},
    {OP_SOFTMAX, ELEMENT_INT8, 1.0F / 256, -128},
    {OP_SOFTMAX, ELEMENT_UINT8, 1.0F / 256, 0},
    {OP_SOFTMAX, ELEMENT_INT16, 1.0F / 32768, 0},
    {OP_LOG_SOFTMAX, ELEMENT_INT8, 16.0F / 256, 127},
    {OP_LOG_SOFTMAX, ELEMENT_UINT8, 16.0F / 256, 255},
    {OP_L2_NORMALIZE, ELEMENT_INT8, 1.0F / 128, 0},
    {OP_L2_NORMALIZE, ELEMENT_UINT8, 1.0F / 128, 128},
    {0},
};

const IntegerKernels litert_integer_kernels = {
    .scalings =
        {
            [OP_CONV] = SCALING_OWN,
            [OP_CONV_TRANSPOSE] = SCALING_OWN,
            [OP_DENSE] = SCALING_OWN,
            [OP_MATMUL] = SCALING_OWN,
            [OP_ADD] = SCALING_OWN,
            [OP_MULTIPLY] = SCALING_OWN,
            [OP_LEAKY_RELU] = SCALING_OWN,
            [OP_REDUCE] = SCALING_OWN,
            [OP_SUBTRACT] = SCALING_OWN,
            [OP_SQUARED_DIFFERENCE] = SCALING_OWN,
            [OP_PRELU] = SCALING_OWN,
            [OP_ABS] = SCALING_OWN,
            [OP_RSQRT] = SCALING_OWN,
            [OP_EXP] = SCALING_OWN,
            [OP_LOG] = SCALING_OWN,
            [OP_ELU] = SCALING_OWN,
            [OP_GELU] = SCALING_OWN,
            [OP_HARD_SIGMOID] = SCALING_OWN,
            [OP_HARD_SWISH] = SCALING_OWN,
            [OP_SILU] = SCALING_OWN,
            [OP_MISH] = SCALING_OWN,
            [OP_SOFTPLUS] = SCALING_OWN,
            [OP_LSTM] = SCALING_OWN,
            [OP_GRU] = SCALING_OWN,
            [OP_SIGMOID] = SCALING_FIXED,
            [OP_TANH] = SCALING_FIXED,
            [OP_SOFTMAX] = SCALING_FIXED,
            [OP_LOG_SOFTMAX] = SCALING_FIXED,
            [OP_L2_NORMALIZE] = SCALING_FIXED,
            [OP_CLIP] = SCALING_SHARED,
            [OP_POOL] = SCALING_SHARED,
            [OP_RESIZE] = SCALING_SHARED,
            [OP_MINIMUM] = SCALING_SHARED,
            [OP_MAXIMUM] = SCALING_SHARED,
            [OP_SELECT] = SCALING_SHARED,
            [OP_ARG_REDUCE] = SCALING_SHARED,
            [OP_TOP_K] = SCALING_SHARED,
        },
    .fixed_scales = litert_fixed_scales,
    .bytes = ELEMENT_INT8,
    .wide_bias = ELEMENT_INT64,
};

// They fuse only the common operators; quantizing around another would just round more often.
const IntegerKernels fusing_integer_kernels = {
    .scalings =
        {
            [OP_CONV] = SCALING_OWN,
            [OP_CONV_TRANSPOSE] = SCALING_OWN,
            [OP_DENSE] = SCALING_OWN,
            [OP_MATMUL] = SCALING_OWN,
            [OP_ADD] = SCALING_OWN,
            [OP_MULTIPLY] = SCALING_OWN,
            [OP_LEAKY_RELU] = SCALING_OWN,
            [OP_REDUCE] = SCALING_OWN,
            [OP_SIGMOID] = SCALING_OWN,
            [OP_CLIP] = SCALING_SHARED,
            [OP_POOL] = SCALING_SHARED,
            [OP_RESIZE] = SCALING_SHARED,
        },
    // On x86, ONNX Runtime fuses around int8 only where a value has a single user.
    .bytes = ELEMENT_UINT8,
    .wide_bias = ELEMENT_INT32, // the widest that their Dequantize takes
};

const Quantization *quantization_fixed_for(Context *context, const IntegerKernels *kernels,
                                           Operator op, Element storage) {
    for (const FixedScale *row = kernels->fixed_scales; row && row->storage; row++)
        if (row->op == op && row->storage == storage)
            return quantization_single(context, storage, row->scale, row->zero_point);
    return NULL;
}
