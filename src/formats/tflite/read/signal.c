// Fourier transforms.
#include "formats/tflite/read/reader.h"

// Cuts or extends an axis to `length`, and transforms [..., 2] along it.
static Value *transformed(Builder *builder, Value *pairs, int axis, int64_t length) {
    REQUIRE(builder->context, length > 0, "a transform's length must be positive");
    int last = value_rank(pairs) - 2;
    pairs = build_pad_axis(builder, pairs, axis, dim_of(0),
                           dim_subtract(builder->context, dim_of(length), value_dim(pairs, axis)),
                           NULL);
    if (length == 1)
        return pairs;
    return build_move_axis(
        builder, BUILD(builder, OP_DFT, build_move_axis(builder, pairs, axis, last)), last, axis);
}

static Value *import_fourier(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    int rank = value_rank(x);
    Integers lengths = import_constant_integers(import, 1, "the transform's lengths");
    REQUIRE(import->context, rank >= 2 && rank < MAX_RANK && lengths.count == 2,
            "it needs matrices and two lengths");
    Value *pairs = build_pad_axis(builder, build_unsqueeze(builder, x, AXIS(rank)), rank, dim_of(0),
                                  dim_of(1), NULL);
    pairs = transformed(builder, pairs, rank - 1, checked_int(import->context, lengths.items[1]));
    pairs = build_slice(builder, pairs, rank - 1, dim_of(0), dim_of(lengths.items[1] / 2 + 1));
    pairs = transformed(builder, pairs, rank - 2, checked_int(import->context, lengths.items[0]));
    Value *real = build_index(builder, pairs, rank, dim_of(0));
    return value_handle(import->context, BUNDLE(import->context, real,
                                                build_index(builder, pairs, rank, dim_of(1))));
}

static Value *complex_part(Import *import, int part) {
    REQUIRE(import->context, import->input_count && import->inputs[0] && import->inputs[0]->handle,
            "its input must come from RFFT2D");
    return value_item(import->inputs[0]->handle, part);
}

static Value *import_complex_part(Import *import) {
    return complex_part(import, import->variant);
}

static Value *import_magnitude(Import *import) {
    Builder *builder = import->builder;
    Value *real = complex_part(import, 0), *imaginary = complex_part(import, 1);
    Value *square = BUILD(builder, OP_MULTIPLY, imaginary, imaginary);
    return BUILD(builder, OP_SQRT, build_affine(builder, real, real, square));
}

const ImportRow tflite_signal_imports[] = {
    {"RFFT2D", import_fourier, 0},
    {"REAL", import_complex_part, 0},
    {"IMAG", import_complex_part, 1},
    {"COMPLEX_ABS", import_magnitude, 0},
    {0},
};
