// The front end of TensorFlow's keyword spotters: a spectrogram, and its cepstral coefficients.
#include "import/tensorflow/operators.h"

#include "build/formula.h"
#include "build/fourier.h"
#include "build/shorthand.h"

#include <math.h>

// From [samples, channels] to [channels, frames, bins], with a periodic Hann window.
static Value *import_spectrogram(Import *import) {
    Builder *builder = import->builder;
    Value *samples = import_input(import, 0);
    REQUIRE(import->context, value_rank(samples) == 2, "its input must be samples by channels");
    int64_t size = import_positive(import, "window_size", 0), length = 1;
    while (length < size)
        length *= 2;
    Value *frames = build_frames(builder, build_move_axis(builder, samples, 1, 0), 1, dim_of(size),
                                 dim_of(import_positive(import, "stride", 0)));
    Value *window = FORMULA(builder, "i n: 0.5 - 0.5 * Cos(2 * pi * i / n)",
                            build_iota(builder, ELEMENT_FLOAT64, dim_of(size)),
                            build_scalar(builder, ELEMENT_FLOAT64, (double)size));
    frames = BUILD(builder, OP_MULTIPLY, frames, build_cast(builder, window, frames->type.element));
    Value *spectrum = build_fourier(builder, build_unsqueeze(builder, frames, AXIS(3)),
                                    (Fourier){2, dim_of(length), .is_one_sided = true});
    Value *power = FORMULA(builder, "a b: a^2 + b^2", build_index(builder, spectrum, 3, dim_of(0)),
                           build_index(builder, spectrum, 3, dim_of(1)));
    return import_flag(import, "magnitude_squared", false) ? power : BUILD(builder, OP_SQRT, power);
}

// Only ratios of mels count, so the scale's factor is left out.
static double mel_of(double hertz) {
    return log1p(hertz / 700);
}

// [bands, bins]: triangles that divide the range evenly in mels, each reaching its neighbours'
// peaks.
static Value *build_filter_bank(Import *import, int64_t bands, int64_t bins) {
    Context *context = import->context;
    double low = import_real(import, "lower_frequency_limit", 20);
    double high = import_real(import, "upper_frequency_limit", 4000);
    double step = import_constant_real(import, 1, "the sample rate") / 2 / (double)(bins - 1);
    REQUIRE(context, bins > 1 && step > 0 && low >= 0 && high > low && high / step < (double)bins,
            "its frequency limits must be a range from 0 up to half the sample rate");
    int64_t sizes[] = {bands, bins};
    element_count_checked(context, 2, sizes);
    Tensor bank = tensor_allocate(context, ELEMENT_FLOAT32, 2, sizes);
    float *weights = tensor_memory(&bank);
    double spacing = (mel_of(high) - mel_of(low)) / (double)(bands + 1);
    for (int64_t bin = 0; bin < bins; bin++) {
        bool is_used = bin >= (int64_t)(1.5 + low / step) && bin <= (int64_t)(high / step);
        double place = (mel_of((double)bin * step) - mel_of(low)) / spacing - 1;
        for (int64_t band = 0; band < bands; band++)
            weights[band * bins + bin] =
                is_used ? (float)fmax(0, 1 - fabs(place - (double)band)) : 0;
    }
    return build_constant(import->builder, &bank);
}

static Value *import_cepstrum(Import *import) {
    Builder *builder = import->builder;
    Value *power = import_input(import, 0);
    int bands = import_positive(import, "filterbank_channel_count", 40);
    int count = import_positive(import, "dct_coefficient_count", 13);
    REQUIRE(import->context, count <= bands, "it has more coefficients than filters");
    Value *energies = BUILD(builder, OP_DENSE, BUILD(builder, OP_SQRT, power),
                            build_filter_bank(import, bands, value_size(power, -1)));
    Value *cosines = FORMULA(
        builder, "i j n: Sqrt(2 / n) * Cos(i * pi / n * (j + 0.5))",
        build_unsqueeze(builder, build_iota(builder, ELEMENT_FLOAT64, dim_of(count)), AXIS(1)),
        build_iota(builder, ELEMENT_FLOAT64, dim_of(bands)),
        build_scalar(builder, ELEMENT_FLOAT64, bands));
    return BUILD(builder, OP_DENSE, FORMULA(builder, "e: Log(Maximum(e, 1e-12))", energies),
                 build_folded(builder, build_cast(builder, cosines, ELEMENT_FLOAT32)));
}

const ImportRow tensorflow_shared_signal_audio_imports[] = {
    {"AudioSpectrogram", import_spectrogram},
    {"Mfcc", import_cepstrum},
    {0},
};
