// Pack and Unpack: small codes in a stream of bits, the least significant first.
#include "formats/onnx/read/reader.h"

enum { MOST_DIGITS = 63 };

// `group_size` codes are the digits of one number in base `radix`, which takes `group_bits` bits.
typedef struct {
    int radix, group_size, group_bits;
} Packing;

static Packing read_packing(Import *import) {
    Context *context = import->context;
    if (import_attribute(import, "bits")) {
        int bits = import_positive(import, "bits", 0);
        REQUIRE(context, bits <= 8, "a code can't have %d bits", bits);
        return (Packing){1 << bits, 1, bits};
    }
    Packing packing = {import_positive(import, "radix", 0),
                       import_positive(import, "group_size", 0)};
    REQUIRE(context, packing.radix >= 2 && packing.radix <= 256, "the radix must be from 2 to 256");
    int64_t count = 1;
    for (int i = 0; i < packing.group_size; i++) {
        REQUIRE(context, count <= INT64_MAX / packing.radix, "a group doesn't fit into int64");
        count *= packing.radix;
    }
    while ((count - 1) >> packing.group_bits)
        packing.group_bits++;
    return packing;
}

static Value *place_values(Builder *builder, int base, int count) {
    int64_t powers[MOST_DIGITS] = {1};
    for (int i = 1; i < count; i++)
        powers[i] = powers[i - 1] * base;
    return build_integers(builder, ELEMENT_INT64, &SHAPE(dim_of(count)), powers);
}

// Each number along the last axis becomes `count` digits.
static Value *digits_of(Builder *builder, Value *numbers, int base, int count) {
    int rank = value_rank(numbers);
    Shape shape = *value_shape(numbers);
    shape.dims[rank - 1] = dim_multiply(builder->context, shape.dims[rank - 1], dim_of(count));
    Value *shifted = BUILD(builder, OP_FLOOR_DIVIDE, build_unsqueeze(builder, numbers, AXIS(rank)),
                           place_values(builder, base, count));
    return build_reshape(builder, build_with_scalar(builder, OP_FLOOR_MODULO, shifted, base),
                         shape);
}

// The inverse. A last number that lacks digits gets zeroes.
static Value *numbers_of(Builder *builder, Value *digits, int base, int count) {
    Context *context = builder->context;
    int last = value_rank(digits) - 1;
    Shape shape = *value_shape(digits);
    Dim numbers = shape.dims[last] = dim_ceil_divide(context, shape.dims[last], dim_of(count));
    Dim lacking = dim_subtract(context, dim_multiply(context, numbers, dim_of(count)),
                               value_dim(digits, last));
    shape_append(context, &shape, dim_of(count));
    digits = build_reshape(builder, build_pad_axis(builder, digits, last, dim_of(0), lacking, NULL),
                           shape);
    return build_reduce(builder,
                        BUILD(builder, OP_MULTIPLY, digits, place_values(builder, base, count)),
                        REDUCTION_SUM, AXIS(last + 1), false);
}

static int word_bits(Import *import, Element word) {
    REQUIRE(import->context, word == ELEMENT_UINT8 || word == ELEMENT_UINT32,
            "its words must be uint8 or uint32, not %s", element_name(word));
    return element_bits(word);
}

static Value *import_pack(Import *import) {
    Builder *builder = import->builder;
    Packing packing = read_packing(import);
    Element word = onnx_element_attribute(import, "output_type", ELEMENT_UINT8);
    Value *x = import_input(import, 0);
    int axis = import_axis(import, x, -1), last = value_rank(x) - 1;
    x = build_cast(builder, build_move_axis(builder, x, axis, last), ELEMENT_INT64);
    Value *groups = numbers_of(builder, x, packing.radix, packing.group_size);
    Value *words = numbers_of(builder, digits_of(builder, groups, 2, packing.group_bits), 2,
                              word_bits(import, word));
    return build_move_axis(builder, build_cast(builder, words, word), last, axis);
}

static Value *import_unpack(Import *import) {
    Builder *builder = import->builder;
    Packing packing = read_packing(import);
    Value *x = import_input(import, 0);
    int axis = import_axis(import, x, -1), last = value_rank(x) - 1;
    Value *words = build_cast(builder, build_move_axis(builder, x, axis, last), ELEMENT_INT64);
    Value *bits = digits_of(builder, words, 2, word_bits(import, x->type.element));
    Value *codes = digits_of(builder, numbers_of(builder, bits, 2, packing.group_bits),
                             packing.radix, packing.group_size);
    codes = build_slice(builder, codes, last, dim_of(0), onnx_dim(import, 1, ANY_SIZE));
    return build_move_axis(builder, build_cast(builder, codes, ELEMENT_UINT8), last, axis);
}

const ImportRow onnx_quantization_packing_imports[] = {
    {"Pack", import_pack},
    {"Unpack", import_unpack},
    {NULL},
};
