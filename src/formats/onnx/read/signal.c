// Fourier transforms and their windows.
#include "build/fourier.h"
#include "formats/onnx/read/reader.h"

#include <math.h>

static Value *import_dft(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = onnx_ranked(import, 0, 2, MAX_RANK);
    int last = value_rank(x) - 2;
    int axis =
        import_optional(import, 2)
            ? axis_checked(context, import_constant_integer(import, 2, "the axis"), value_rank(x))
            : import_axis(import, x, onnx_opset(import) < 20 ? 1 : -2);
    REQUIRE(context, axis <= last,
            "the last axis holds the parts of a number, so it can't be transformed");
    bool is_inverse = import_flag(import, "inverse", false);
    bool is_one_sided = import_flag(import, "onesided", false);
    Dim length = value_dim(x, axis);
    if (import_optional(import, 1))
        length = onnx_dim(import, 1, ANY_SIZE);
    else if (is_inverse && is_one_sided)
        length = dim_multiply(context, dim_subtract(context, length, dim_of(1)), dim_of(2));
    return build_fourier(builder, x, (Fourier){axis, length, is_inverse, is_one_sided});
}

static Value *import_stft(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = onnx_ranked(import, 0, 2, 3);
    if (value_rank(x) == 2)
        x = build_unsqueeze(builder, x, AXIS(2));
    int step = checked_int(context, import_constant_integer(import, 1, "the frame step"));
    REQUIRE(context, step > 0, "the frame step must be positive");
    Value *window = import_optional(import, 2) ? onnx_ranked(import, 2, 1, 1) : NULL;
    Dim length = window ? value_dim(window, 0) : value_dim(x, 1);
    if (import_optional(import, 3))
        length = dim_checked(context, import_constant_integer(import, 3, "the frame length"));
    Value *framed =
        build_move_axis(builder, build_frames(builder, x, 1, length, dim_of(step)), 3, 2);
    framed = build_affine(builder, framed, build_along_axis(builder, window, 0, 2), NULL);
    return build_fourier(builder, framed,
                         (Fourier){2, length, false, import_flag(import, "onesided", true)});
}

enum { HANN, HAMMING, BLACKMAN };

// a - b * cos(t) + c * cos(2 * t), where t goes once around.
static Value *import_window(Import *import) {
    Builder *builder = import->builder;
    double terms[][3] = {
        [HANN] = {0.5, 0.5}, [HAMMING] = {25.0 / 46, 21.0 / 46}, [BLACKMAN] = {0.42, 0.5, 0.08}};
    if (import->variant == HAMMING && onnx_opset(import) >= 29) {
        terms[HAMMING][0] = import_real(import, "alpha", 0.54);
        terms[HAMMING][1] = import_real(import, "beta", 0.46);
    }
    const double *term = terms[import->variant];
    int size = checked_int(import->context, import_constant_integer(import, 0, "the size"));
    double period = (double)size - !import_flag(import, "periodic", true);
    Value *angle =
        build_with_scalar(builder, OP_MULTIPLY, build_iota(builder, ELEMENT_FLOAT64, dim_of(size)),
                          2 * M_PI / period);
    Value *y = build_scalar(builder, ELEMENT_FLOAT64, term[0]);
    for (int k = 1; k <= 2; k++) {
        Value *wave = BUILD(builder, OP_COS, build_with_scalar(builder, OP_MULTIPLY, angle, k));
        y = BUILD(builder, k == 1 ? OP_SUBTRACT : OP_ADD, y,
                  build_with_scalar(builder, OP_MULTIPLY, wave, term[k]));
    }
    return build_cast(builder, y,
                      onnx_element_attribute(import, "output_datatype", ELEMENT_FLOAT32));
}

static double mel_of(double hertz) {
    return log1p(hertz / 700);
}

// Triangles between whole bins. Their corners divide the range into `bands` + 2 steps of the mel
// scale, whose factor cancels, and so the last one lies a step short of the range's end.
static Value *import_mel_matrix(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    int64_t bands = import_constant_integer(import, 0, "the number of bands");
    int64_t length = import_constant_integer(import, 1, "the length of the transform");
    double rate = (double)import_constant_integer(import, 2, "the sample rate");
    double low = import_constant_real(import, 3, "the lowest frequency");
    double high = import_constant_real(import, 4, "the highest frequency");
    int64_t sizes[] = {length / 2 + 1, bands};
    REQUIRE(context, length > 0 && rate > 0 && low >= 0 && low <= high && isfinite(high),
            "the length and the rate must be positive, and the frequencies a range from 0 up");
    element_count_checked(context, 2, sizes);
    Tensor matrix = tensor_allocate(context, ELEMENT_FLOAT32, 2, sizes);
    float *weights = tensor_memory(&matrix);
    double step = (mel_of(high) - mel_of(low)) / (double)(bands + 2);
    for (int64_t band = 0; band < bands; band++) {
        double corners[3];
        for (int i = 0; i < 3; i++) {
            double hertz = 700 * expm1(mel_of(low) + (double)(band + i) * step);
            corners[i] = floor(((double)length + 1) * hertz / rate);
        }
        for (int64_t bin = 0; bin < sizes[0]; bin++) {
            double offset = (double)bin - corners[1];
            double reach = corners[offset < 0 ? 0 : 2] - corners[1];
            weights[bin * bands + band] = offset == 0                  ? 1
                                          : fabs(offset) < fabs(reach) ? (float)(1 - offset / reach)
                                                                       : 0;
        }
    }
    return build_cast(builder, build_constant(builder, &matrix),
                      onnx_element_attribute(import, "output_datatype", ELEMENT_FLOAT32));
}

const ImportRow onnx_signal_imports[] = {
    {"BlackmanWindow", import_window, BLACKMAN},
    {"DFT", import_dft},
    {"HammingWindow", import_window, HAMMING},
    {"HannWindow", import_window, HANN},
    {"MelWeightMatrix", import_mel_matrix},
    {"STFT", import_stft},
    {NULL},
};
