// Complex numbers and Fourier transforms.
#include "import/complex.h"
#include "import/stablehlo/operators.h"

#include "build/fourier.h"

static Value *import_complex(Import *import) {
    return build_complex(import->builder, import_input(import, 0), import_input(import, 1));
}

// It transforms the last axes. Only the very last is one-sided, and that has the real samples.
static Value *import_fft(Import *import) {
    enum { FORWARD, INVERSE, FROM_REAL, TO_REAL };
    Builder *builder = import->builder;
    Context *context = import->context;
    int kind = import_int(import, "fft_type", FORWARD);
    Integers lengths = import_integers(import, "fft_length");
    Value *signal = build_pairs(builder, complex_input(import, 0));
    int count = (int)lengths.count, first = value_rank(signal) - 1 - count;
    REQUIRE(context, kind >= FORWARD && kind <= TO_REAL && count && first >= 0,
            "its type and lengths don't fit its operand");
    element_count_checked(context, count, lengths.items);
    for (int step = 0; step < count; step++) {
        int i = kind == TO_REAL ? step : count - 1 - step;
        signal = build_fourier(builder, signal,
                               (Fourier){first + i, dim_of(lengths.items[i]),
                                         .is_inverse = kind == INVERSE || kind == TO_REAL,
                                         .is_one_sided = kind >= FROM_REAL && i == count - 1});
    }
    return kind == TO_REAL ? build_index(builder, signal, -1, dim_of(0))
                           : build_from_pairs(builder, signal);
}

const ImportRow stablehlo_signal_imports[] = {
    {"complex", import_complex},
    {"fft", import_fft},
    {"imag", import_complex_function, COMPLEX_IMAGINARY},
    {"real", import_complex_function, COMPLEX_REAL},
    {0},
};
