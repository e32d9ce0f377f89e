// The weights of a .bin file. They have neither names nor lengths, and each array is padded to four
// bytes. A layer's main weights begin with a tag that says how they are stored.
#include "formats/ncnn/read/reader.h"

#include <float.h>
#include <math.h>
#include <string.h>

static Value *take_stored(Import *import, Element element, WeightRole role, Shape shape) {
    WeightStream *stream = import->reader;
    stream->element = element;
    Tensor tensor = weight_stream_take_stored(stream, import, role, shape);
    stream->element = ELEMENT_FLOAT32;
    stream->offset = MINIMUM((stream->offset + 3) / 4 * 4, stream->content.size);
    return build_constant(import->builder, &tensor);
}

Value *ncnn_floats(Import *import, WeightRole role, Shape shape) {
    return take_stored(import, ELEMENT_FLOAT32, role, shape);
}

// As float32, float16 or int8.
static Value *take_tagged(Import *import, WeightRole role, Shape shape) {
    enum { TABLE_LENGTH = 256 };
    WeightStream *stream = import->reader;
    uint32_t tag = NCNN_TAG_FLOAT32;
    if (stream->content.size - stream->offset >= sizeof tag) {
        memcpy(&tag, stream->content.data + stream->offset, sizeof tag);
        stream->offset += sizeof tag;
    }
    if (tag == NCNN_TAG_FLOAT32 || tag == NCNN_TAG_SCALED_FLOAT32)
        return ncnn_floats(import, role, shape);
    if (tag == NCNN_TAG_FLOAT16 || tag == NCNN_TAG_INT8)
        return take_stored(import, tag == NCNN_TAG_INT8 ? ELEMENT_INT8 : ELEMENT_FLOAT16, role,
                           shape);
    Value *table = ncnn_floats(import, role, SIZES(TABLE_LENGTH));
    Value *indices = take_stored(import, ELEMENT_UINT8, role, shape);
    Builder eager = *import->builder;
    eager.folds_everything = true;
    return BUILD(&eager, OP_GATHER, table, build_cast(&eager, indices, ELEMENT_INT32));
}

static Value *as_float32(Import *import, Value *stored) {
    REQUIRE(import->context, stored->type.element != ELEMENT_INT8,
            "its weights are int8, but it has no scales for them");
    return build_cast(import->builder, stored, ELEMENT_FLOAT32);
}

Value *ncnn_weights(Import *import, WeightRole role, Shape shape) {
    return as_float32(import, take_tagged(import, role, shape));
}

int64_t ncnn_remaining_size(Import *import, int key, int64_t others) {
    int count = ncnn_positive(import, key, 0);
    REQUIRE(import->context, count % others == 0,
            "its setting %d says that it has %d weights, but they must be a multiple of %lld", key,
            count, (long long)others);
    return count / others;
}

// ncnn multiplies by its scales to quantize. One that is 0 or infinite stands for numbers that are
// all zero.
static const Quantization *take_scales(Import *import, int stored_count, int64_t channels) {
    Context *context = import->context;
    const Tensor *factors = ncnn_floats(import, WEIGHT_FACTOR, SIZES(stored_count))->constant;
    size_t count = stored_count > 1 ? (size_t)channels : 1;
    float *scales = NEW_ARRAY(context->arena, float, count);
    for (size_t i = 0; i < count; i++) {
        float factor = (float)tensor_real(factors, (int64_t)i * stored_count / (int64_t)count);
        scales[i] = factor == 0 || isinf(factor) ? FLT_EPSILON * FLT_EPSILON : 1 / factor;
    }
    return quantization_create(context,
                               &(Quantization){ELEMENT_INT8, count > 1 ? 0 : -1, 0, count, scales});
}

// A layer that requantizes its result does so with the scale of the layer that reads it. So it is
// enough that each layer rounds its input.
NcnnOperands ncnn_operands(Import *import, Value *x, Shape shape, bool has_bias, int scale_count) {
    enum { KEY_INT8 = 8, REQUANTIZES = 100, LARGEST_LEVEL = 127 };
    Builder *builder = import->builder;
    int form = scale_count ? ncnn_int(import, KEY_INT8, 0) : 0;
    Value *weights = take_tagged(import, WEIGHT_KERNEL, shape);
    Value *bias = has_bias ? ncnn_floats(import, WEIGHT_OFFSET, SHAPE(shape.dims[0])) : NULL;
    if (!form)
        return (NcnnOperands){x, as_float32(import, weights), bias};
    const Quantization *of_weights = take_scales(import, scale_count, dim_value(shape.dims[0]));
    const Quantization *of_x = take_scales(import, 1, 1);
    if (form > REQUANTIZES)
        ncnn_floats(import, WEIGHT_FACTOR, SIZES(1));
    weights = weights->type.element == ELEMENT_INT8
                  ? build_reinterpret(builder, weights, of_weights)
                  : build_quantize(builder, weights, of_weights);
    x = build_clip(builder, x, -LARGEST_LEVEL * of_x->scales[0], INFINITY);
    return (NcnnOperands){build_dequantize(builder, build_quantize(builder, x, of_x)),
                          build_dequantize(builder, weights), bias};
}
