// Operators that make a tensor from numbers and sizes, or overwrite one.
#include "formats/pytorch/read/operators.h"

#include <math.h>

// The variant is the number to fill with, where no argument gives one. Empty tensors hold zeroes.
static Value *import_filled(Import *import) {
    static const char *const contents[] = {"fill_value", "value", "src", "s"};
    Builder *builder = import->builder;
    import_ignore(import, "stride physical_layout");
    const Value *like = pytorch_optional(import, "self");
    Shape shape = like ? *value_shape(like) : (Shape){0};
    if (pytorch_argument(import, "size"))
        shape = pytorch_shape(import, "size");
    for (size_t i = 0; i < COUNT_OF(contents); i++)
        if (pytorch_argument(import, contents[i]))
            return build_expand(builder, pytorch_as_result(import, contents[i]), shape);
    return build_filled(builder, pytorch_result_element(import), &shape, import->variant);
}

// Counts in the element of the bounds, so that whole ones keep the length an expression of sizes.
static Value *import_range(Import *import) {
    static const char *const names[] = {"start", "step", "end"};
    Builder *builder = import->builder;
    Value *numbers[3];
    bool is_real = false;
    for (int i = 0; i < 3; i++) {
        numbers[i] = i == 2 || pytorch_argument(import, names[i])
                         ? pytorch_value(import, names[i])
                         : build_scalar(builder, ELEMENT_INT64, i);
        is_real |= element_is_float(numbers[i]->type.element);
    }
    // Integers begin and step by whole numbers. Only int64 also counts by them.
    Element element = pytorch_result_element(import);
    is_real &= element != ELEMENT_INT64;
    for (int i = 0; i < 3; i++)
        numbers[i] = build_cast(builder, numbers[i], is_real ? ELEMENT_FLOAT64 : ELEMENT_INT64);
    if (!is_real)
        return build_range(builder, numbers[0], numbers[2], numbers[1]);
    // The rounded quotient decides, which an exact floor division would not give.
    Value *steps =
        BUILD(builder, OP_DIVIDE, BUILD(builder, OP_SUBTRACT, numbers[2], numbers[0]), numbers[1]);
    steps = build_cast(builder, BUILD(builder, OP_CEIL, steps), ELEMENT_INT64);
    for (int i = 0; i < 2 && !element_is_float(element); i++)
        numbers[i] = build_cast(builder, numbers[i], ELEMENT_INT64);
    return BUILD_WITH(builder, OP_RANGE,
                      ATTRIBUTES(.count = *build_contents(builder, steps, ANY_SIZE).items),
                      numbers[0], numbers[1]);
}

// float64: 0, 1 / parts, 2 / parts... where no parts count as one.
static Value *fractions(Builder *builder, Dim count, Dim parts) {
    Value *divisor =
        build_size(builder, ELEMENT_INT64, dim_maximum(builder->context, parts, dim_of(1)));
    return BUILD(builder, OP_DIVIDE, build_iota(builder, ELEMENT_FLOAT64, count),
                 build_cast(builder, divisor, ELEMENT_FLOAT64));
}

static Value *import_evenly_spaced(Import *import) {
    Builder *builder = import->builder;
    Dim count = pytorch_dim(import, "steps", dim_of(0));
    Value *start = build_cast(builder, pytorch_value(import, "start"), ELEMENT_FLOAT64);
    Value *end = build_cast(builder, pytorch_value(import, "end"), ELEMENT_FLOAT64);
    REQUIRE(import->context, element_is_float(pytorch_result_element(import)),
            "nnferry makes it only in a floating-point type");
    Value *y = build_affine(
        builder, fractions(builder, count, dim_subtract(import->context, count, dim_of(1))),
        BUILD(builder, OP_SUBTRACT, end, start), start);
    return import->variant
               ? build_scalar_with(builder, OP_POWER, pytorch_real(import, "base", 10), y)
               : y;
}

static Value *import_identity_matrix(Import *import) {
    Builder *builder = import->builder;
    Dim rows = pytorch_dim(import, "n", dim_of(0));
    return BUILD(builder, OP_EQUAL,
                 build_unsqueeze(builder, build_iota(builder, ELEMENT_INT32, rows), AXIS(1)),
                 build_iota(builder, ELEMENT_INT32, pytorch_dim(import, "m", rows)));
}

// alpha - beta * cos(t), where t goes once around. The variant is alpha in hundredths.
static Value *import_window(Import *import) {
    Builder *builder = import->builder;
    int64_t length = pytorch_integer(import, "window_length", 0);
    double usual = import->variant / 100.0;
    double alpha = pytorch_real(import, "alpha", usual),
           beta = pytorch_real(import, "beta", 1 - usual);
    REQUIRE(import->context, length >= 0, "its length is negative");
    Value *turns =
        fractions(builder, dim_of(length), dim_of(length - !import_flag(import, "periodic", true)));
    Value *wave = BUILD(builder, OP_COS, build_with_scalar(builder, OP_MULTIPLY, turns, 2 * M_PI));
    return length == 1 ? wave
                       : build_scalar_with(builder, OP_SUBTRACT, alpha,
                                           build_with_scalar(builder, OP_MULTIPLY, wave, beta));
}

const ImportRow pytorch_movement_creation_imports[] = {
    {"aten.arange", import_range},
    {"aten.copy", import_filled},
    {"aten.empty", import_filled},
    {"aten.empty_like", import_filled},
    {"aten.empty_permuted", import_filled},
    {"aten.empty_strided", import_filled},
    {"aten.eye", import_identity_matrix},
    {"aten.fill", import_filled},
    {"aten.full", import_filled},
    {"aten.full_like", import_filled},
    {"aten.hamming_window", import_window, 54},
    {"aten.hann_window", import_window, 50},
    {"aten.linspace", import_evenly_spaced, false},
    {"aten.logspace", import_evenly_spaced, true},
    {"aten.new_empty", import_filled},
    {"aten.new_empty_strided", import_filled},
    {"aten.new_full", import_filled},
    {"aten.new_ones", import_filled, 1},
    {"aten.new_zeros", import_filled},
    {"aten.ones", import_filled, 1},
    {"aten.ones_like", import_filled, 1},
    {"aten.scalar_tensor", import_filled},
    {"aten.zero", import_filled},
    {"aten.zeros", import_filled},
    {"aten.zeros_like", import_filled},
    {NULL},
};
