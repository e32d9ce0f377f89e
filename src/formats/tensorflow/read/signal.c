// Fourier transforms, as spectrograms use them. Complex numbers can only pass between these
// operators, as tensors with a last axis of the real and the imaginary part.
#include "formats/tensorflow/read/operators.h"

typedef struct {
    HandleKind kind;
    Value *pairs;
} Complex;

static Value *complex_value(Context *context, Value *pairs) {
    Complex complex_numbers = {HANDLE_COMPLEX, pairs};
    return value_handle(context, COPY_ARRAY(context->arena, Complex, &complex_numbers, 1));
}

static Value *complex_input(Import *import) {
    const Complex *input =
        import->input_count ? tensorflow_handle(import->inputs[0], HANDLE_COMPLEX) : NULL;
    REQUIRE(import->context, input, "its input must come from Complex or a Fourier transform");
    return input->pairs;
}

static Value *import_complex(Import *import) {
    Builder *builder = import->builder;
    Value *real = import_input(import, 0), *imaginary = import_input(import, 1);
    Value *parts[] = {build_expand(builder, real, *value_shape(imaginary)),
                      build_expand(builder, imaginary, *value_shape(real))};
    return complex_value(import->context, build_stack(builder, parts, 2, value_rank(parts[0])));
}

static Value *import_part(Import *import) {
    Value *pairs = complex_input(import);
    return build_index(import->builder, pairs, value_rank(pairs) - 1, dim_of(import->variant));
}

static Value *import_magnitude(Import *import) {
    Value *pairs = complex_input(import);
    return build_reduce(import->builder, pairs, REDUCTION_L2, AXIS(value_rank(pairs) - 1), false);
}

static Value *import_transform(Import *import) {
    return complex_value(import->context,
                         BUILD_WITH(import->builder, OP_DFT, ATTRIBUTES(.inverse = import->variant),
                                    complex_input(import)));
}

// The signal is cut to the length, and the result stops at its middle.
static Value *import_real_transform(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    int64_t length = import_constant_integer(import, 1, "fft_length");
    int axis = axis_checked(import->context, -1, value_rank(x));
    REQUIRE(import->context, length > 0 && length <= MAX_ELEMENTS, "fft_length is out of range");
    x = build_unsqueeze(builder, build_slice(builder, x, axis, dim_of(0), dim_of(length)),
                        AXIS(axis + 1));
    Value *all =
        BUILD(builder, OP_DFT, build_pad_axis(builder, x, axis + 1, dim_of(0), dim_of(1), NULL));
    return complex_value(import->context,
                         build_slice(builder, all, axis, dim_of(0), dim_of(length / 2 + 1)));
}

const ImportRow tensorflow_signal_imports[] = {
    {"Complex", import_complex, 0},     {"Real", import_part, 0},
    {"Imag", import_part, 1},           {"ComplexAbs", import_magnitude, 0},
    {"FFT", import_transform, false},   {"IFFT", import_transform, true},
    {"RFFT", import_real_transform, 0}, {0},
};
