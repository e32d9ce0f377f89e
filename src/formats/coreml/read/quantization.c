// Reads a program's quantization, and its compressed weights.
#include "formats/coreml/read/reader.h"

#include <math.h>

static const Tensor *constant_of(Import *import, Value *value) {
    Value *folded = build_folded(import->builder, value);
    REQUIRE(import->context, folded, "an argument that must be constant is computed");
    return folded->constant;
}

// real = scale * (stored - zero), where both have the rank of the stored tensor. Each of their
// numbers serves a block of it.
typedef struct {
    Value *scale, *zero;
} Affine;

// Scalars, or vectors that lie along `axis`.
static Affine read_affine(Import *import, const Value *x) {
    Builder *builder = import->builder;
    Value *parts[] = {coreml_argument(import, "scale"), coreml_optional(import, "zero_point")};
    parts[1] = parts[1] ? parts[1] : build_scalar(builder, ELEMENT_INT32, 0);
    int axis = import_axis(import, x, 0), rank = value_rank(x);
    Shape shape = shape_filled(rank, 1);
    for (int i = 0; i < 2; i++) {
        if (value_rank(parts[i])) {
            REQUIRE(import->context,
                    value_rank(parts[i]) == 1 &&
                        dim_equal(value_dim(parts[i], 0), value_dim(x, axis)),
                    "the scales or the zero points don't fit the axis");
            parts[i] = build_along_axis(builder, parts[i], axis, rank);
            shape.dims[axis] = value_dim(x, axis);
        }
    }
    return (Affine){build_expand(builder, parts[0], shape), build_expand(builder, parts[1], shape)};
}

// NULL if no quantization of ours says the same.
static const Quantization *as_quantization(Import *import, Affine affine, const Shape *shape,
                                           Element storage) {
    Arena *arena = import->context->arena;
    const Tensor *scales = constant_of(import, affine.scale),
                 *zeros = constant_of(import, affine.zero);
    Quantization quantization = {storage, -1, .count = (size_t)tensor_count(scales)};
    Axes varying = 0, blocked = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        varying |= scales->sizes[axis] > 1 ? AXIS(axis) : 0;
        blocked |= dim_is(shape->dims[axis], scales->sizes[axis]) ? 0 : AXIS(axis);
    }
    if (axes_count(varying) == 1 && !(varying & blocked)) {
        quantization.axis = axes_first(varying);
    } else if (varying && axes_count(blocked) == 1) {
        int axis = quantization.axis = axes_first(blocked);
        quantization.block_size =
            checked_int(import->context, dim_value(shape->dims[axis]) / scales->sizes[axis]);
    } else if (varying) {
        return NULL;
    }
    if (!element_is_integer(storage) || !element_is_integer(zeros->element))
        return NULL;
    quantization.scales = tensor_array(arena, scales, ELEMENT_FLOAT32);
    quantization.zero_points = tensor_array(arena, zeros, ELEMENT_INT32);
    for (size_t i = 0; i < quantization.count; i++)
        if (!isnormal(quantization.scales[i]) || quantization.scales[i] < 0)
            return NULL;
    return quantization_create(import->context, &quantization);
}

// Repeats each number of `x` until it has `shape`, except along the axes that broadcast.
static Value *spread(Builder *builder, Value *x, const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t count = value_size(x, axis);
        if (count == 1 || dim_is(shape->dims[axis], count))
            continue;
        int64_t block = dim_value(shape->dims[axis]) / count;
        Value *positions = build_iota(builder, ELEMENT_INT32, shape->dims[axis]);
        x = BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = axis), x,
                       build_with_scalar(builder, OP_DIVIDE, positions, (double)block));
    }
    return x;
}

// Weights are computed once, however large they become.
static Builder eager(const Import *import) {
    Builder builder = builder_for(import->builder->graph);
    builder.folds_everything = true;
    return builder;
}

static Value *dequantized(Import *import, Value *x, Affine affine) {
    Builder *builder = import->builder;
    const Quantization *quantization =
        as_quantization(import, affine, value_shape(x), x->type.element);
    if (quantization)
        return build_dequantize(builder, build_reinterpret(builder, x, quantization));
    Builder folding = eager(import);
    Value *parts[] = {x, affine.zero, affine.scale};
    for (int i = 0; i < 3; i++) {
        parts[i] = build_cast(&folding, build_constant(&folding, constant_of(import, parts[i])),
                              ELEMENT_FLOAT32);
        parts[i] = spread(&folding, parts[i], value_shape(x));
    }
    return BUILD(&folding, OP_MULTIPLY, BUILD(&folding, OP_SUBTRACT, parts[0], parts[1]), parts[2]);
}

// The variant is 1 for weights.
static Value *read_dequantize(Import *import) {
    Value *x = coreml_argument(import, import->variant ? "quantized_data" : "input");
    return dequantized(import, x, read_affine(import, x));
}

static Value *read_quantize(Import *import) {
    static const char *const names[] = {"int8", "uint8", NULL};
    Value *x = coreml_argument(import, "input");
    Element storage =
        import_choice(import, "output_dtype", names, 0) ? ELEMENT_UINT8 : ELEMENT_INT8;
    const Quantization *quantization =
        as_quantization(import, read_affine(import, x), value_shape(x), storage);
    REQUIRE(import->context, quantization, "its scales must be positive");
    return build_quantize(import->builder, x, quantization);
}

// Each of the first axes of `blocks` must cut that axis of `x` into equal parts.
static void require_blocks(Import *import, const Value *x, const Value *blocks, int further_axes) {
    bool fits = value_rank(blocks) == value_rank(x) + further_axes;
    for (int axis = 0; fits && axis < value_rank(x); axis++)
        fits = value_size(x, axis) > 0 && value_size(blocks, axis) > 0 &&
               value_size(x, axis) % value_size(blocks, axis) == 0;
    REQUIRE(import->context, fits, "blocks of %s don't fit weights of %s",
            shape_text(import->context, value_shape(blocks)),
            shape_text(import->context, value_shape(x)));
}

static Value *read_blockwise(Import *import) {
    Value *x = coreml_argument(import, "data");
    Affine affine = {coreml_argument(import, "scale"), coreml_optional(import, "offset")};
    require_blocks(import, x, affine.scale, 0);
    if (!affine.zero)
        affine.zero = build_filled(import->builder, ELEMENT_INT32, value_shape(affine.scale), 0);
    REQUIRE(import->context, shape_equal(value_shape(affine.zero), value_shape(affine.scale)),
            "the offsets and the scales differ in shape");
    return dequantized(import, x, affine);
}

// The bit fields that an argument packs into bytes, in the shape of the argument "shape".
static Value *unpacked(Import *import, const char *name, int bits) {
    Context *context = import->context;
    const Tensor *packed = constant_of(import, coreml_argument(import, name));
    Shape shape = coreml_argument_shape(import, "shape");
    int64_t sizes[MAX_RANK];
    shape_required(context, &shape, sizes, "the shape of the weights");
    int64_t count = element_count_checked(context, shape.rank, sizes);
    Bytes bytes = {tensor_array(context->arena, packed, ELEMENT_UINT8),
                   (size_t)tensor_count(packed)};
    Tensor tensor =
        tensor_borrow(context, ELEMENT_UINT8, shape.rank, sizes,
                      (Bytes){coreml_unpack(context, bytes, count, bits), (size_t)count});
    return build_constant(import->builder, &tensor);
}

// Up to iOS 17 there is one table, and the indices are packed by hand. Later each block has one.
static Value *read_palette(Import *import) {
    Builder builder = eager(import);
    Value *table = build_constant(&builder, constant_of(import, coreml_argument(import, "lut")));
    if (import_attribute(import, "shape")) {
        int bits = 1;
        while (bits < 8 && 1 << bits < value_size(table, 0))
            bits++;
        return BUILD(&builder, OP_GATHER, table,
                     build_cast(&builder, unpacked(import, "indices", bits), ELEMENT_INT32));
    }
    Value *indices =
        build_constant(&builder, constant_of(import, coreml_argument(import, "indices")));
    require_blocks(import, indices, table, 2);
    REQUIRE(import->context, value_size(table, -1) == 1, "a palette of vectors is not supported");
    import_ignore(import, "vector_axis");
    Shape blocks =
        shape_without(value_shape(table), axes_range(value_rank(indices), value_rank(table)));
    Value *starts = build_iota(&builder, ELEMENT_INT32, shape_count(import->context, &blocks));
    starts = build_with_scalar(&builder, OP_MULTIPLY, build_reshape(&builder, starts, blocks),
                               (double)value_size(table, -2));
    indices = BUILD(&builder, OP_ADD, build_cast(&builder, indices, ELEMENT_INT32),
                    spread(&builder, starts, value_shape(indices)));
    return BUILD(
        &builder, OP_GATHER,
        build_reshape(&builder, table, SHAPE(shape_count(import->context, value_shape(table)))),
        indices);
}

// Where the mask is set, the next of the numbers; elsewhere zero.
static Value *read_sparse(Import *import) {
    Builder builder = eager(import);
    Value *numbers =
        build_constant(&builder, constant_of(import, coreml_argument(import, "nonzero_data")));
    Value *mask =
        import_attribute(import, "shape")
            ? unpacked(import, "mask", 1)
            : build_constant(&builder, constant_of(import, coreml_argument(import, "mask")));
    Shape shape = *value_shape(mask), one = SIZES(1);
    mask = build_reshape(&builder, build_cast(&builder, mask, ELEMENT_INT32),
                         SHAPE(shape_count(import->context, &shape)));
    Value *positions = BUILD(&builder, OP_MULTIPLY, BUILD(&builder, OP_CUMULATIVE_SUM, mask), mask);
    numbers = CONCAT(&builder, 0, build_filled(&builder, numbers->type.element, &one, 0), numbers);
    return build_reshape(&builder, BUILD(&builder, OP_GATHER, numbers, positions), shape);
}

static Value *read_widened(Import *import) {
    import_ignore(import, "output_dtype");
    return build_cast(import->builder, coreml_argument(import, "source_val"), ELEMENT_FLOAT32);
}

const ImportRow coreml_quantization_imports[] = {
    {"quantize", read_quantize},
    {"dequantize", read_dequantize},
    {"constexpr_affine_dequantize", read_dequantize, 1},
    {"constexpr_blockwise_shift_scale", read_blockwise},
    {"constexpr_lut_to_dense", read_palette},
    {"constexpr_sparse_to_dense", read_sparse},
    {"constexpr_cast", read_widened},
    {0},
};
