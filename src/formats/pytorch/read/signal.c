// Fourier transforms.
#include "formats/pytorch/read/operators.h"

#include "build/idioms.h"

// The bits of a variant. A one-sided transform has real numbers on the side of the signal.
enum { INVERSE = 1, ONE_SIDED = 2, TWO_AXES = 4, ALL_AXES = 8 };

// The power of the length by which the result is divided, in halves. ATen's own forms give it as a
// number.
static int scaling_of(Import *import, bool is_inverse) {
    static const char *const names[] = {"backward", "ortho", "forward", NULL};
    int forward = import_choice(import, "norm", names, 0);
    return import_int(import, "normalization", is_inverse ? 2 - forward : forward);
}

// Transforms one axis of pairs, at `length` samples. Dft itself divides only its inverse.
static Value *transform_axis(Builder *builder, Value *x, int axis, Dim length, int kind,
                             int scaling) {
    int last = value_rank(x) - 2;
    x = build_move_axis(builder, x, axis, last);
    x = kind == (INVERSE | ONE_SIDED)
            ? build_real_inverse_fourier(builder, x, length)
            : build_fourier(builder, build_signal_of_length(builder, x, length), kind & INVERSE,
                            kind & ONE_SIDED);
    double power = (kind & INVERSE ? 1 : 0) - scaling / 2.0;
    if (power != 0) {
        Value *count =
            build_cast(builder, build_size(builder, ELEMENT_INT32, length), x->type.element);
        x = BUILD(builder, OP_MULTIPLY, x, build_with_scalar(builder, OP_POWER, count, power));
    }
    return build_move_axis(builder, x, last, axis);
}

static Value *from_pairs(Builder *builder, Value *pairs) {
    return dim_is(value_dim(pairs, -1), 1)
               ? build_squeeze(builder, pairs, AXIS(value_rank(pairs) - 1))
               : pytorch_complex_from_pairs(builder, pairs);
}

// Only the last of the axes is one-sided: it goes first on the way there, and last on the way back.
static Value *import_transform(Import *import) {
    Context *context = import->context;
    Value *x = pytorch_pairs(import);
    int rank = value_rank(x) - 1;
    bool is_inverse = !import_flag(import, "forward", !(import->variant & INVERSE));
    bool is_one_sided = import_flag(import, "onesided", import->variant & ONE_SIDED);
    int scaling = scaling_of(import, is_inverse);
    Integers axes = import_integers(import, "dim");
    DimList lengths = pytorch_dims(import, pytorch_argument(import, "s") ? "s" : "n");
    int count = import->variant & ALL_AXES   ? (lengths.count ? lengths.count : rank)
                : import->variant & TWO_AXES ? 2
                                             : 1;
    count = axes.count ? rank_checked(context, (int64_t)axes.count) : count;
    REQUIRE(context, !lengths.count || lengths.count == count, "it has %d lengths for %d axes",
            lengths.count, count);
    for (int step = 0; step < count; step++) {
        int i = is_inverse ? step : count - 1 - step;
        int axis = axis_checked(context, axes.count ? axes.items[i] : i - count, rank);
        int kind = (is_inverse ? INVERSE : 0) | (is_one_sided && i == count - 1 ? ONE_SIDED : 0);
        Dim length = value_dim(x, axis);
        if (kind == (INVERSE | ONE_SIDED))
            length = pytorch_dim(
                import, "last_dim_size",
                dim_multiply(context, dim_subtract(context, length, dim_of(1)), dim_of(2)));
        if (lengths.count && !dim_is(lengths.items[i], -1))
            length = lengths.items[i];
        x = transform_axis(import->builder, x, axis, length, kind, scaling);
    }
    return from_pairs(import->builder, x);
}

// torch.stft has padded the signal already. A short window sits in the middle of its frame.
static Value *import_short_time(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Value *x = pytorch_self(import), *window = pytorch_optional(import, "window");
    int64_t length = import_int(import, "n_fft", 0),
            used = import_int(import, "win_length", (int)length);
    int64_t hop = import_int(import, "hop_length", (int)length / 4);
    REQUIRE(context, used > 0 && used <= length && hop > 0, "its lengths are not valid");
    REQUIRE(context, value_rank(x) && !import_flag(import, "align_to_window", false),
            "nnferry can't align it to the window");
    window = window ? pytorch_as_result(import, "window")
                    : build_filled(builder, x->type.element, &SHAPE(dim_of(used)), 1);
    window = build_pad_axis(builder, window, 0, dim_of((length - used) / 2),
                            dim_of((length - used + 1) / 2), NULL);
    int axis = value_rank(x);
    x = BUILD(builder, OP_MULTIPLY,
              pytorch_frames(builder, x, axis - 1, dim_of(length), dim_of(hop)), window);
    x = transform_axis(builder, build_unsqueeze(builder, x, AXIS(axis + 1)), axis, dim_of(length),
                       import_flag(import, "onesided", true) ? ONE_SIDED : 0,
                       import_flag(import, "normalized", false));
    x = build_move_axis(builder, x, axis, axis - 1);
    return import_flag(import, "return_complex", false) ? from_pairs(builder, x) : x;
}

const ImportRow pytorch_signal_imports[] = {
    {"aten._fft_c2c", import_transform},
    {"aten._fft_c2r", import_transform, INVERSE | ONE_SIDED},
    {"aten._fft_r2c", import_transform, ONE_SIDED},
    {"aten.fft_fft", import_transform},
    {"aten.fft_fft2", import_transform, TWO_AXES},
    {"aten.fft_fftn", import_transform, ALL_AXES},
    {"aten.fft_ifft", import_transform, INVERSE},
    {"aten.fft_ifft2", import_transform, INVERSE | TWO_AXES},
    {"aten.fft_ifftn", import_transform, INVERSE | ALL_AXES},
    {"aten.fft_irfft", import_transform, INVERSE | ONE_SIDED},
    {"aten.fft_irfft2", import_transform, INVERSE | ONE_SIDED | TWO_AXES},
    {"aten.fft_irfftn", import_transform, INVERSE | ONE_SIDED | ALL_AXES},
    {"aten.fft_rfft", import_transform, ONE_SIDED},
    {"aten.fft_rfft2", import_transform, ONE_SIDED | TWO_AXES},
    {"aten.fft_rfftn", import_transform, ONE_SIDED | ALL_AXES},
    {"aten.stft", import_short_time},
    {NULL},
};
