// Fourier transforms.
#include "build/complex.h"
#include "build/formula.h"
#include "build/fourier.h"
#include "formats/pytorch/read/operators.h"

// The bits of a variant. A Hermitian transform is the conjugate of the one in the other direction.
enum { INVERSE = 1, ONE_SIDED = 2, TWO_AXES = 4, ALL_AXES = 8, HERMITIAN = 16 };

// The power of the length by which the result is divided, in halves. ATen's own forms give it as a
// number.
static int scaling_of(Import *import, bool is_inverse) {
    static const char *const names[] = {"backward", "ortho", "forward", NULL};
    int forward = import_choice(import, "norm", names, 0);
    return import_int(import, "normalization", is_inverse ? 2 - forward : forward);
}

static Value *scaled_transform(Builder *builder, Value *pairs, Fourier transform, int scaling) {
    pairs = build_fourier(builder, pairs, transform);
    double power = transform.is_inverse - scaling / 2.0;
    if (power == 0)
        return pairs;
    Value *count = build_cast(builder, build_size(builder, ELEMENT_INT32, transform.length),
                              pairs->type.element);
    return BUILD(builder, OP_MULTIPLY, pairs, build_with_scalar(builder, OP_POWER, count, power));
}

// Only the last of the axes is one-sided: it goes first on the way there, and last on the way back.
static Value *import_transform(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    bool is_hermitian = import->variant & HERMITIAN;
    Value *x = pytorch_maybe_complex(import, "self");
    x = build_pairs(builder, is_hermitian ? build_conjugate(builder, x) : x);
    int rank = value_rank(x) - 1;
    bool is_inverse = !import_flag(import, "forward", !(import->variant & INVERSE));
    bool is_one_sided = import_flag(import, "onesided", import->variant & ONE_SIDED);
    int scaling = scaling_of(import, is_inverse != is_hermitian);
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
        Fourier transform = {axis, value_dim(x, axis), is_inverse, is_one_sided && i == count - 1};
        if (is_inverse && transform.is_one_sided)
            transform.length = pytorch_dim(
                import, "last_dim_size",
                dim_multiply(context, dim_subtract(context, transform.length, dim_of(1)),
                             dim_of(2)));
        if (lengths.count && !dim_is(lengths.items[i], -1))
            transform.length = lengths.items[i];
        x = scaled_transform(builder, x, transform, scaling);
    }
    x = build_from_pairs(builder, x);
    return is_hermitian ? build_conjugate(builder, x) : x;
}

typedef struct {
    int64_t length, hop;
    Value *window; // a short one sits in the middle of its frame
} Framing;

static Framing read_framing(Import *import) {
    Builder *builder = import->builder;
    int length = import_int(import, "n_fft", 0), used = import_int(import, "win_length", length);
    int hop = import_int(import, "hop_length", length / 4);
    REQUIRE(import->context, used > 0 && used <= length && hop > 0, "its lengths are not valid");
    Value *window =
        pytorch_argument(import, "window")
            ? pytorch_as_result(import, "window")
            : build_filled(builder, pytorch_result_element(import), &SHAPE(dim_of(used)), 1);
    return (Framing){length, hop,
                     build_pad_axis(builder, window, 0, dim_of((length - used) / 2),
                                    dim_of((length - used + 1) / 2), NULL)};
}

// torch.stft has padded the signal already.
static Value *import_short_time(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    Framing framing = read_framing(import);
    REQUIRE(import->context, value_rank(x) && !import_flag(import, "align_to_window", false),
            "nnferry can't align it to the window");
    int axis = value_rank(x);
    x = BUILD(builder, OP_MULTIPLY,
              build_frames(builder, x, axis - 1, dim_of(framing.length), dim_of(framing.hop)),
              framing.window);
    x = scaled_transform(
        builder, build_pairs(builder, x),
        (Fourier){axis, dim_of(framing.length), false, import_flag(import, "onesided", true)},
        import_flag(import, "normalized", false));
    x = build_move_axis(builder, x, axis, axis - 1);
    return import_flag(import, "return_complex", false) ? build_from_pairs(builder, x) : x;
}

// The windowed frames are added up, and divided by what the squared window adds up to.
static Value *import_inverse_short_time(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    REQUIRE(context, !import_flag(import, "return_complex", false),
            "nnferry gives only a real signal");
    import_ignore(import, "onesided"); // of a spectrum with both sides, it takes one
    Framing framing = read_framing(import);
    Value *x = build_move_axis(builder, build_pairs(builder, pytorch_maybe_complex(import, "self")),
                               -3, -2);
    Fourier back = {value_rank(x) - 2, dim_of(framing.length), true, true};
    x = build_from_pairs(
        builder, scaled_transform(builder, x, back, 2 - import_flag(import, "normalized", false)));
    Value *squares = build_expand(builder, FORMULA(builder, "w: w^2", framing.window),
                                  SHAPE(value_dim(x, -2), dim_of(1)));
    Value *sums[] = {BUILD(builder, OP_MULTIPLY, x, framing.window), squares};

    Dim start = dim_of(import_flag(import, "center", true) ? framing.length / 2 : 0), length = {0};
    for (int i = 0; i < 2; i++) {
        sums[i] = build_overlap_add(builder, sums[i], framing.hop);
        Dim rest = dim_subtract(context, value_dim(sums[i], -1), start);
        length = pytorch_dim(import, "length", dim_subtract(context, rest, start));
        sums[i] = build_slice(builder, sums[i], -1, start, dim_minimum(context, length, rest));
    }
    x = BUILD(builder, OP_DIVIDE, sums[0], sums[1]);
    return build_pad_axis(builder, x, -1, dim_of(0),
                          dim_subtract(context, length, value_dim(x, -1)), NULL);
}

const ImportRow pytorch_signal_imports[] = {
    {"aten._fft_c2c", import_transform},
    {"aten._fft_c2r", import_transform, INVERSE | ONE_SIDED},
    {"aten._fft_r2c", import_transform, ONE_SIDED},
    {"aten.fft_fft", import_transform},
    {"aten.fft_fft2", import_transform, TWO_AXES},
    {"aten.fft_fftn", import_transform, ALL_AXES},
    {"aten.fft_hfft", import_transform, HERMITIAN | INVERSE | ONE_SIDED},
    {"aten.fft_hfft2", import_transform, HERMITIAN | INVERSE | ONE_SIDED | TWO_AXES},
    {"aten.fft_hfftn", import_transform, HERMITIAN | INVERSE | ONE_SIDED | ALL_AXES},
    {"aten.fft_ifft", import_transform, INVERSE},
    {"aten.fft_ifft2", import_transform, INVERSE | TWO_AXES},
    {"aten.fft_ifftn", import_transform, INVERSE | ALL_AXES},
    {"aten.fft_ihfft", import_transform, HERMITIAN | ONE_SIDED},
    {"aten.fft_ihfft2", import_transform, HERMITIAN | ONE_SIDED | TWO_AXES},
    {"aten.fft_ihfftn", import_transform, HERMITIAN | ONE_SIDED | ALL_AXES},
    {"aten.fft_irfft", import_transform, INVERSE | ONE_SIDED},
    {"aten.fft_irfft2", import_transform, INVERSE | ONE_SIDED | TWO_AXES},
    {"aten.fft_irfftn", import_transform, INVERSE | ONE_SIDED | ALL_AXES},
    {"aten.fft_rfft", import_transform, ONE_SIDED},
    {"aten.fft_rfft2", import_transform, ONE_SIDED | TWO_AXES},
    {"aten.fft_rfftn", import_transform, ONE_SIDED | ALL_AXES},
    {"aten.istft", import_inverse_short_time},
    {"aten.stft", import_short_time},
    {NULL},
};
