// Complex numbers and Fourier transforms.
#include "import/tensorflow/operators.h"

#include "build/fourier.h"
#include "build/shorthand.h"
#include "import/complex.h"

Element tensorflow_part_element(int64_t type) {
    return type == DT_COMPLEX64    ? ELEMENT_FLOAT32
           : type == DT_COMPLEX128 ? ELEMENT_FLOAT64
                                   : ELEMENT_NONE;
}

// A complex tensor is read as a real one with a last axis of two parts.
Value *tensorflow_constant(Builder *builder, const TensorProto *proto) {
    Context *context = builder->context;
    Element part = tensorflow_part_element(proto->dtype);
    const Tensor *given_apart = proto->tensor_content.tensor;
    if (given_apart) { // so that narrow weights stay behind a Cast
        Value *numbers = build_cast(builder, build_constant(builder, given_apart),
                                    part ? part : tensorflow_element(context, proto->dtype));
        return part ? build_from_pairs(builder, numbers) : numbers;
    }
    if (!part) {
        Tensor tensor = tensorflow_tensor(context, proto);
        return build_constant(builder, &tensor);
    }
    int64_t sizes[MAX_RANK + 1];
    int rank = tensorflow_sizes(context, proto->tensor_shape, sizes);
    Shape shape = shape_of_sizes(rank, sizes);
    shape_append(context, &shape, dim_of(2));
    sizes[rank] = 2;
    Bytes bytes = proto->tensor_content.bytes.size ? proto->tensor_content.bytes
                  : part == ELEMENT_FLOAT32        ? PROTO_ARRAY_BYTES(proto->scomplex_val)
                                                   : PROTO_ARRAY_BYTES(proto->dcomplex_val);
    if (!bytes.size)
        return build_from_pairs(builder, build_filled(builder, part, &shape, 0));
    int repeated = bytes.size == 2 * element_size(part) ? rank : 0; // one number may stand for all
    Tensor pairs = tensor_borrow(context, part, rank + 1 - repeated, sizes + repeated, bytes);
    return build_from_pairs(builder, build_expand(builder, build_constant(builder, &pairs), shape));
}

static Value *import_complex(Import *import) {
    return build_complex(import->builder, import_input(import, 0), import_input(import, 1));
}

// A variant is the number of axes, with these.
enum { AXIS_COUNT = 3, INVERSE = 4, REAL = 8 };

// A real transform takes the lengths, and only its last axis is one-sided. So that axis comes first
// on the way there, and last on the way back.
static Value *import_transform(Import *import) {
    Builder *builder = import->builder;
    int count = import->variant & AXIS_COUNT;
    bool is_inverse = import->variant & INVERSE, is_real = import->variant & REAL;
    Value *signal = build_pairs(builder, complex_input(import, 0));
    int first = axis_checked(import->context, -count, value_rank(signal) - 1);
    const Dim *lengths = is_real
                             ? tensorflow_dims(import, 1, count, (Interval){1, MAX_ELEMENTS}).items
                             : value_shape(signal)->dims + first;
    for (int step = 0; step < count; step++) {
        int i = is_inverse ? step : count - 1 - step;
        signal =
            build_fourier(builder, signal,
                          (Fourier){first + i, lengths[i], is_inverse, is_real && i == count - 1});
    }
    return build_from_pairs(builder, signal);
}

const ImportRow tensorflow_shared_signal_imports[] = {
    {"Angle", import_complex_function, COMPLEX_ANGLE},
    {"Complex", import_complex},
    {"ComplexAbs", import_complex_function, COMPLEX_LENGTH},
    {"Conj", import_complex_function, COMPLEX_CONJUGATE},
    {"Imag", import_complex_function, COMPLEX_IMAGINARY},
    {"Real", import_complex_function, COMPLEX_REAL},
    {"FFT", import_transform, 1},
    {"FFT2D", import_transform, 2},
    {"FFT3D", import_transform, 3},
    {"RFFT", import_transform, REAL | 1},
    {"RFFT2D", import_transform, REAL | 2},
    {"RFFT3D", import_transform, REAL | 3},
    {"IFFT", import_transform, INVERSE | 1},
    {"IFFT2D", import_transform, INVERSE | 2},
    {"IFFT3D", import_transform, INVERSE | 3},
    {"IRFFT", import_transform, INVERSE | REAL | 1},
    {"IRFFT2D", import_transform, INVERSE | REAL | 2},
    {"IRFFT3D", import_transform, INVERSE | REAL | 3},
    {0},
};
