// A layer's settings by their keys, and a blob's axes by ncnn's names for them.
#include "formats/ncnn/read/reader.h"

#include <math.h>
#include <string.h>

static const char *name_of(Import *import, int key) {
    return string_format(import->context->arena, "%d", key);
}

bool ncnn_has(Import *import, int key) {
    const SourceAttribute *attribute = import_attribute(import, name_of(import, key));
    return attribute && attribute->count;
}

Integers ncnn_integers(Import *import, int key) {
    const char *name = name_of(import, key);
    const SourceAttribute *attribute = import_attribute(import, name);
    for (size_t i = 0; attribute && attribute->reals && i < attribute->count; i++)
        REQUIRE(import->context, attribute->reals[i] == 0,
                "its setting %d takes integers, and ncnn would misread the float %g; write it "
                "without a point",
                key, attribute->reals[i]);
    return import_integers(import, name);
}

int ncnn_int(Import *import, int key, int fallback) {
    ncnn_integers(import, key);
    return import_int(import, name_of(import, key), fallback);
}

int ncnn_positive(Import *import, int key, int fallback) {
    int number = ncnn_int(import, key, fallback);
    REQUIRE(import->context, number > 0, "its setting %d must be positive, but is %d", key, number);
    return number;
}

int ncnn_choice(Import *import, int key, int fallback, int end) {
    int number = ncnn_int(import, key, fallback);
    REQUIRE(import->context, number >= 0 && number < end,
            "its setting %d must be from 0 to %d, but is %d", key, end - 1, number);
    return number;
}

// ncnn takes an integer's bits for a float. Its own tools rely on that; a person never means it.
static double float_with_bits(Import *import, int key, int32_t bits) {
    float real;
    memcpy(&real, &bits, sizeof real);
    REQUIRE(import->context, !bits || isnormal(real),
            "its setting %d takes floats, and ncnn would misread the integer %d; write %d.0", key,
            bits, bits);
    return real;
}

Reals ncnn_reals(Import *import, int key) {
    const char *name = name_of(import, key);
    const SourceAttribute *attribute = import_attribute(import, name);
    Reals reals = import_reals(import, name);
    for (size_t i = 0; i < reals.count && attribute->integers; i++)
        ((double *)reals.items)[i] = float_with_bits(import, key, (int32_t)attribute->integers[i]);
    return reals;
}

double ncnn_real(Import *import, int key, double fallback) {
    import_real(import, name_of(import, key), 0); // which insists on one number
    Reals reals = ncnn_reals(import, key);
    return reals.count ? reals.items[0] : fallback;
}

int ncnn_axis(Import *import, const Value *x, int64_t axis) {
    return 1 + axis_checked(import->context, axis, value_rank(x) - 1);
}

Axes ncnn_axes(Import *import, int rank, int key) {
    Integers axes = ncnn_integers(import, key);
    return axes_checked(import->context, axes.items, axes.count, rank - 1) << 1;
}

int ncnn_axis_called(const Value *x, char letter) {
    int axis = value_rank(x) - 1;
    while (axis && ncnn_size_letter(axis - 1, value_rank(x) - 1) != letter)
        axis--;
    return axis;
}

Dim ncnn_size(const Value *x, char letter) {
    return value_dim(x, ncnn_axis_called(x, letter));
}

Value *ncnn_input(Import *import, int index, int axis_count) {
    Value *x = import_input(import, index);
    REQUIRE(import->context, value_rank(x) == axis_count + 1,
            "its input %d must have %d ax%cs beside the batch, but is %s", index, axis_count,
            axis_count == 1 ? 'i' : 'e', shape_text(import->context, value_shape(x)));
    return x;
}
