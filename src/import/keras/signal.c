// STFTSpectrogram, which keeps its transform as the kernels of two convolutions.
#include "import/keras/call.h"

typedef enum {
    MODE_LOG,
    MODE_MAGNITUDE,
    MODE_PSD,
    MODE_REAL,
    MODE_IMAGINARY,
    MODE_ANGLE,
    MODE_BOTH
} Mode;

static int64_t frequency_count(Import *import, int frame) {
    int64_t length = import_int(import, "fft_length", 0);
    if (!length)
        for (length = 1; length < frame;)
            length *= 2;
    return length / 2 + 1;
}

// From signals [n, time, 1] to [n, frames, frequencies]; NULL if the layer lacks that kernel.
static Value *transform(Import *import, const char *name, Value *signals) {
    static const char *const paddings[] = {"valid", "same", NULL};
    int frame = (int)keras_size(import, "frame_length");
    Attributes window = {.channels_last = true,
                         .padding = import_choice(import, "padding", paddings, 0)
                                        ? PADDING_SAME_UPPER
                                        : PADDING_EXPLICIT};
    keras_window(import, "frame_step", 1, MAXIMUM(frame / 2, 1), window.strides);
    Value *kernel = keras_weight(import, name, SIZES(frame, 1, frequency_count(import, frame)));
    return kernel ? BUILD_WITH(import->builder, OP_CONV, &window, signals,
                               build_transpose(import->builder, kernel, PERMUTATION(2, 1, 0)))
                  : NULL;
}

static Value *combine(Builder *builder, Mode mode, Value *real, Value *imaginary) {
    if (!real || !imaginary)
        return real ? real : imaginary;
    if (mode == MODE_ANGLE)
        return BUILD(builder, OP_ATAN2, imaginary, real);
    if (mode == MODE_BOTH)
        return CONCAT(builder, 2, real, imaginary);
    Value *power =
        build_affine(builder, real, real, BUILD(builder, OP_MULTIPLY, imaginary, imaginary));
    if (mode == MODE_PSD) {
        // Every frequency but the first and the last stands for its negative too.
        Value *inner = build_pad_axis(builder, power, 2, dim_of(-1), dim_of(-1), NULL);
        return BUILD(builder, OP_ADD, power,
                     build_pad_axis(builder, inner, 2, dim_of(1), dim_of(1), NULL));
    }
    Value *magnitude =
        BUILD(builder, OP_SQRT, build_with_scalar(builder, OP_MAXIMUM, power, KERAS_EPSILON));
    return mode == MODE_LOG ? BUILD(builder, OP_LOG, magnitude) : magnitude;
}

static Value *import_spectrogram(Import *import) {
    static const char *const modes[] = {"log",  "magnitude", "psd",  "real",
                                        "imag", "angle",     "stft", NULL};
    Context *context = import->context;
    Builder *builder = import->builder;
    import_ignore(import, "window periodic scaling");
    bool channels_last = keras_channels_last(import);
    Value *x = keras_input(import);
    REQUIRE(context, value_rank(x) == 3, "its input must have 3 axes");
    x = channels_last ? build_move_axis(builder, x, 2, 1) : x;
    Dim batch = value_dim(x, 0);
    Dim channels = value_dim(x, 1);
    x = build_unsqueeze(builder, build_flatten(builder, x, 2), AXIS(2));
    Value *real = transform(import, "real_kernel", x);
    Value *y = combine(builder, (Mode)import_choice(import, "mode", modes, MODE_LOG), real,
                       transform(import, "imag_kernel", x));
    Dim frames = value_dim(y, 1);
    Dim features = dim_multiply(context, channels, value_dim(y, 2));
    y = build_reshape(builder, y, SHAPE(batch, channels, frames, value_dim(y, 2)));
    if (import_flag(import, "expand_dims", false))
        return channels_last ? build_move_axis(builder, y, 1, 3) : y;
    y = build_reshape(builder, build_move_axis(builder, y, 2, 1), SHAPE(batch, frames, features));
    return channels_last ? y : build_move_axis(builder, y, 2, 1);
}

const ImportRow keras_signal_imports[] = {
    {"STFTSpectrogram", import_spectrogram},
    {0},
};
