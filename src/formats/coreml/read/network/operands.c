// The weights, windows and axes of an older network's layers.
#include "formats/coreml/read/network/operands.h"

const ProtoField *coreml_net_kind(const NetLayer *layer) {
    const ProtoSchema *schema = SCHEMA(NetLayer);
    for (const ProtoField *field = schema->fields; field < schema->fields + schema->count; field++)
        if (field->type == PROTO_NESTED && ((const uint8_t *)layer)[field->flag_offset])
            return field;
    return NULL;
}

const void *coreml_net_settings(const NetLayer *layer) {
    return *(const void *const *)((const uint8_t *)layer + coreml_net_kind(layer)->offset);
}

void coreml_net_require_understood(Import *import, const ProtoHeader *header) {
    REQUIRE(import->context, !header->unknown, "its field %u is not supported",
            header->unknown->number);
}

// Codes of up to 8 bits, the highest bit first, index a table or are scaled along `axis`.
static Tensor decoded(Context *context, const NetWeights *weights, int rank, const int64_t *sizes,
                      int axis) {
    const NetQuantization *code = weights->quantization;
    const ProtoFloats *table = &code->table->values, *scale = &code->linear->scale,
                      *bias = &code->linear->bias;
    Bytes bytes = weights->codes.bytes;
    size_t count = (size_t)element_count_checked(context, rank, sizes), bits = (size_t)code->bits;
    REQUIRE(context, bits >= 1 && bits <= 8 && bytes.size == (count * bits + 7) / 8,
            "the quantized weights don't fit their shape");
    REQUIRE(context,
            code->has.table
                ? table->count >= (size_t)1 << bits
                : scale->count == bias->count &&
                      (scale->count == 1 || (rank && scale->count == (size_t)sizes[axis])),
            "the weights' table or scales have the wrong length");
    size_t run = (size_t)element_count_checked(context, MAXIMUM(rank - axis - 1, 0),
                                               sizes + axis + (rank > 0));
    float *reals = NEW_ARRAY(context->arena, float, count);
    for (size_t i = 0; i < count; i++) {
        unsigned number = 0;
        for (size_t bit = i * bits; bit < (i + 1) * bits; bit++)
            number = number << 1 | (bytes.data[bit / 8] >> (7 - bit % 8) & 1U);
        size_t row = code->has.table ? 0 : i / run % scale->count;
        reals[i] = code->has.table ? table->items[number]
                                   : scale->items[row] * (float)number + bias->items[row];
    }
    return tensor_borrow(context, ELEMENT_FLOAT32, rank, sizes,
                         (Bytes){(const uint8_t *)reals, count * sizeof *reals});
}

Value *coreml_net_weights_along(Import *import, const NetWeights *weights, int rank,
                                const int64_t *sizes, int axis) {
    Context *context = import->context;
    Tensor tensor =
        weights->codes.bytes.size ? decoded(context, weights, rank, sizes, axis)
        : weights->halves.bytes.size
            ? tensor_borrow(context, ELEMENT_FLOAT16, rank, sizes, weights->halves.bytes)
            : tensor_borrow(context, ELEMENT_FLOAT32, rank, sizes,
                            PROTO_ARRAY_BYTES(weights->floats));
    return build_cast(import->builder, build_constant(import->builder, &tensor), ELEMENT_FLOAT32);
}

Value *coreml_net_weights(Import *import, const NetWeights *weights, int rank,
                          const int64_t *sizes) {
    return coreml_net_weights_along(import, weights, rank, sizes, 0);
}

Value *coreml_net_vector(Import *import, const NetWeights *weights, int64_t count) {
    return coreml_net_weights(import, weights, 1, &count);
}

int coreml_net_channel_axis(Import *import, const Value *x) {
    return axis_checked(import->context, -3, value_rank(x));
}

Value *coreml_net_unbatched(Import *import, Value *y) {
    Shape shape = *value_shape(import_input(import, 0));
    for (int axis = -3; axis < 0; axis++)
        shape.dims[shape.rank + axis] = value_dim(y, axis);
    return build_reshape(import->builder, y, shape);
}

Value *coreml_net_batched(Import *import) {
    Value *x = import_input(import, 0);
    Dim batch =
        shape_product(import->context, value_shape(x), 0, coreml_net_channel_axis(import, x));
    return build_reshape(import->builder, x,
                         SHAPE(batch, value_dim(x, -3), value_dim(x, -2), value_dim(x, -1)));
}

void coreml_net_pair(Import *import, ProtoIntegers list, int fallback, int *pair) {
    REQUIRE(import->context, list.count == 0 || list.count == 2, "a window has %zu sizes",
            list.count);
    for (int i = 0; i < 2; i++)
        pair[i] = list.count ? checked_int(import->context, list.items[i]) : fallback;
}

Attributes coreml_net_borders(Import *import, const NetBorders *borders, const NetMode *same) {
    Attributes window = {0};
    REQUIRE(import->context, borders->edges.count == 0 || borders->edges.count == 2,
            "the padding is for %zu axes", borders->edges.count);
    for (size_t i = 0; i < borders->edges.count; i++) {
        window.pads_before[i] = checked_int(import->context, borders->edges.items[i].start);
        window.pads_after[i] = checked_int(import->context, borders->edges.items[i].end);
    }
    if (same && !same->header.is_absent)
        window.padding = same->mode ? PADDING_SAME_LOWER : PADDING_SAME_UPPER;
    return window;
}
