// ONNX Runtime's operators on weights that are quantized in blocks.
#include "base/encoding.h"
#include "formats/onnx/read/quantization.h"

// The first `count` numbers of each of the `rows` of a constant, in which a byte may hold two.
static Value *unpacked_rows(Import *import, int index, int64_t rows, int64_t count, int bits) {
    Context *context = import->context;
    const Tensor *packed = import_constant(import, index, "the packed numbers");
    int64_t bytes = tensor_count(packed);
    REQUIRE(context, packed->element == ELEMENT_UINT8 && bytes % rows == 0,
            "input %d doesn't hold whole rows of bytes", index);
    int64_t sizes[] = {rows, bytes / rows * (8 / bits)};
    buffer_retain(packed->buffer); // the numbers borrow its bytes, and may outlive its value
    Bytes data = {tensor_array(context->arena, packed, ELEMENT_UINT8), (size_t)bytes};
    Tensor numbers = bits == 4 ? tensor_from_nibbles(context, ELEMENT_UINT4, 2, sizes, data)
                               : tensor_borrow(context, ELEMENT_UINT8, 2, sizes, data);
    return build_slice(import->builder, build_constant(import->builder, &numbers), 1, dim_of(0),
                       dim_of(count));
}

static Tensor writable_copy(Context *context, const Tensor *tensor) {
    Tensor copy = tensor_allocate(context, tensor->element, tensor->rank, tensor->sizes);
    tensor_copy_to(tensor, tensor_memory(&copy));
    return copy;
}

// Symmetric quantizers choose each scale's sign, which a Quantization can't hold. Mirroring such a
// block and its zero point within their range gives the same reals under a positive scale.
static Value *with_positive_scales(Builder *builder, Value *weights, Scaling *scaling) {
    Context *context = builder->context;
    Value *given = build_folded(builder, build_cast(builder, scaling->scale, ELEMENT_FLOAT32));
    if (!given || !weights->constant || !scaling->zero_point->constant ||
        scaling->zero_point->type.element != weights->type.element)
        return weights;
    const float *scales = tensor_array(context->arena, given->constant, ELEMENT_FLOAT32);
    int64_t positive_count = 0;
    while (positive_count < tensor_count(given->constant) && scales[positive_count] > 0)
        positive_count++;
    if (positive_count == tensor_count(given->constant))
        return weights;
    Tensor points = tensor_broadcast(scaling->zero_point->constant, 2, given->constant->sizes);
    Tensor copies[] = {writable_copy(context, weights->constant), writable_copy(context, &points),
                       writable_copy(context, given->constant)};
    uint8_t *numbers = tensor_memory(&copies[0]);
    uint8_t *zero = tensor_memory(&copies[1]);
    float *scale = tensor_memory(&copies[2]);
    int64_t ends = element_lowest(weights->type.element) + element_highest(weights->type.element);
    int64_t columns = value_size(weights, 1);
    for (int64_t row = 0; row < value_size(weights, 0); row++, numbers += columns) {
        for (int64_t first = 0; first < columns; first += scaling->block_size, scale++, zero++) {
            if (!(*scale <= 0))
                continue;
            *zero = (uint8_t)(ends - *zero);
            for (int64_t i = first; i < MINIMUM(first + scaling->block_size, columns); i++)
                numbers[i] = *scale == 0 ? *zero : (uint8_t)(ends - numbers[i]);
            *scale = *scale == 0 ? 1 : -*scale;
        }
    }
    scaling->zero_point = build_constant(builder, &copies[1]);
    scaling->scale = build_constant(builder, &copies[2]);
    return build_constant(builder, &copies[0]);
}

// Packed weights [rows, columns] in blocks along the rows, whose scales and zero points are the
// input `scales` and the next. Without zero points, the middle of the range is zero.
static Value *read_blocks(Import *import, int index, int scales, int64_t rows, int64_t columns,
                          int bits, Scaling *scaling) {
    Builder *builder = import->builder;
    int64_t blocks = (columns + scaling->block_size - 1) / scaling->block_size;
    Value *weights = unpacked_rows(import, index, rows, columns, bits);
    scaling->scale = build_reshape(builder, import_input(import, scales), SIZES(rows, blocks));
    Value *zero_points = import_optional(import, scales + 1);
    if (!zero_points)
        scaling->zero_point = build_scalar(builder, weights->type.element, 1 << (bits - 1));
    else if (zero_points->type.element == ELEMENT_UINT8)
        scaling->zero_point = unpacked_rows(import, scales + 1, rows, blocks, bits);
    else
        scaling->zero_point = build_reshape(builder, zero_points, SIZES(rows, blocks));
    return with_positive_scales(builder, weights, scaling);
}

static Value *import_block_matmul(Import *import) {
    enum { X, WEIGHTS, SCALES, ZERO_POINTS, GROUPS, BIAS };
    Builder *builder = import->builder;
    int outputs = import_positive(import, "N", 0);
    int inputs = import_positive(import, "K", 0);
    int bits = import_int(import, "bits", 4);
    REQUIRE(import->context, bits == 4 || bits == 8, "weights of %d bits are not supported", bits);
    onnx_refuse_input(import, GROUPS, "g_idx");
    import_ignore(import, "accuracy_level");
    Scaling scaling = {.axis = 1, .block_size = import_positive(import, "block_size", 0)};
    Value *weights = read_blocks(import, WEIGHTS, SCALES, outputs, inputs, bits, &scaling);
    Value *x = import_input(import, X);
    return BUILD(builder, OP_DENSE, x,
                 build_cast(builder, build_from_levels(builder, weights, scaling), x->type.element),
                 import_optional(import, BIAS));
}

// Whether a matrix of 4-bit numbers has a scale, and any zero point, for each block of each row.
static bool has_blocks_in_rows(Context *context, const Value *table, const Scaling *scaling) {
    if (element_bits(table->type.element) != 4 || value_rank(table) != 2 ||
        axis_checked(context, scaling->axis, 2) != 1)
        return false;
    Shape blocks = SHAPE(value_dim(table, 0), dim_ceil_divide(context, value_dim(table, 1),
                                                              dim_of(scaling->block_size)));
    return shape_equal(value_shape(scaling->scale), &blocks) &&
           (!scaling->zero_point || shape_equal(value_shape(scaling->zero_point), &blocks));
}

// A table of uint8 is packed along its last axis, like the weights of MatMulNBits.
static Value *import_block_gather(Import *import) {
    enum { TABLE, INDICES, SCALES, ZERO_POINTS };
    Builder *builder = import->builder;
    Value *table = import_input(import, TABLE);
    Element element = import_input(import, SCALES)->type.element;
    int bits = import_int(import, "bits", 4);
    REQUIRE(import->context, bits == 4 || (bits == 8 && table->type.element == ELEMENT_UINT8),
            "a table of %d bits is not supported", bits);
    Scaling scaling = onnx_scaling_at(import, SCALES, import_integer(import, "quantize_axis", 1));
    scaling.block_size = import_positive(import, "block_size", 128);
    if (table->type.element == ELEMENT_UINT8) {
        Value *packed = onnx_ranked(import, TABLE, 2, 2);
        int64_t rows = value_size(packed, 0), columns = value_size(packed, 1) * (8 / bits);
        REQUIRE(import->context, rows > 0 && axis_checked(import->context, scaling.axis, 2) == 1,
                "a packed table must have rows, and its blocks must lie along them");
        table = read_blocks(import, TABLE, SCALES, rows, columns, bits, &scaling);
    } else if (has_blocks_in_rows(import->context, table, &scaling)) {
        if (!scaling.zero_point)
            scaling.zero_point = build_scalar(builder, table->type.element, 0);
        table = with_positive_scales(builder, table, &scaling);
    }
    int axis =
        axis_checked(import->context, import_integer(import, "gather_axis", 0), value_rank(table));
    Value *rows = onnx_gather(builder, build_from_levels(builder, table, scaling),
                              import_input(import, INDICES), axis);
    return build_cast(builder, rows, element);
}

// The codes of bitsandbytes stand for entries of a table, so these weights become floats.
static Value *import_coded_matmul(Import *import) {
    enum { X, CODES, SCALES };
    static const float tables[2][16] = {
        {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 1 / 2.0F, 1 / 6.0F, 1 / 4.0F, -0.0F, -1 / 192.0F,
         -2 / 3.0F, -1, -1 / 3.0F, -1 / 2.0F, -1 / 6.0F, -1 / 4.0F},
        {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
         0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}};
    Builder *builder = import->builder;
    Context *context = import->context;
    int64_t kind = import_integer(import, "quant_type", -1);
    REQUIRE(context, kind == 0 || kind == 1, "attribute 'quant_type' must be 0 (FP4) or 1 (NF4)");
    import_ignore(import, "training_mode");
    int64_t sizes[] = {import_positive(import, "N", 0), import_positive(import, "K", 0)};
    int64_t count = sizes[0] * sizes[1], block = import_positive(import, "block_size", 0);
    const Tensor *packed = import_constant(import, CODES, "the packed numbers");
    const Tensor *largest = import_constant(import, SCALES, "the scales");
    REQUIRE(context,
            packed->element == ELEMENT_UINT8 && tensor_count(packed) == (count + 1) / 2 &&
                tensor_count(largest) == (count + block - 1) / block,
            "the packed numbers or their scales don't fit 'N', 'K' and 'block_size'");
    const uint8_t *codes = tensor_array(context->arena, packed, ELEMENT_UINT8);
    const float *scales = tensor_array(context->arena, largest, ELEMENT_FLOAT32);
    Tensor reals = tensor_allocate(context, ELEMENT_FLOAT32, 2, sizes);
    float *real = tensor_memory(&reals);
    for (int64_t i = 0; i < count; i++)
        real[i] = tables[kind][i % 2 ? codes[i / 2] & 15 : codes[i / 2] >> 4] * scales[i / block];
    Value *x = import_input(import, X);
    Value *weights = build_cast(builder, build_constant(builder, &reals), x->type.element);
    return BUILD(builder, OP_DENSE, x,
                 import_flag(import, "transB", true) ? weights
                                                     : build_move_axis(builder, weights, 0, 1));
}

const ImportRow onnx_quantization_blocks_imports[] = {
    {"com.microsoft.GatherBlockQuantized", import_block_gather},
    {"com.microsoft.MatMulBnb4", import_coded_matmul},
    {"com.microsoft.MatMulNBits", import_block_matmul},
    {NULL},
};
