// Layers that were trained for quantization, and those that Keras 3 has quantized.
#include "base/encoding.h"
#include "build/formula.h"
#include "build/scaling.h"
#include "import/keras/call.h"
#include "import/tensorflow/operators.h"

Value *keras_rounded(Import *import, const char *place, Value *x) {
    Arena *arena = import->context->arena;
    FOR_EACH_ITEM (const Quantizer, quantizer, keras_call_of(import->node)->layer->quantizers) {
        if (!string_equal(quantizer->place, place))
            continue;
        const Tensor *lows = keras_stored(import, string_format(arena, "%s_min", place), NULL);
        const Tensor *highs = keras_stored(import, string_format(arena, "%s_max", place), NULL);
        REQUIRE(import->context,
                !x->items && tensor_count(lows) && tensor_count(lows) == tensor_count(highs),
                "the range of its quantizer '%s' is malformed", place);
        return tensorflow_fake_quantized(import, x, lows, highs, quantizer->bits,
                                         quantizer->is_narrow);
    }
    return x;
}

static Value *stored_part(Import *import, const char *name, const char *ending,
                          const Shape *shape) {
    return build_constant(
        import->builder,
        keras_stored(import, string_format(import->context->arena, "%s%s", name, ending), shape));
}

// Four-bit numbers lie in pairs along the last axis, which is padded to an even size.
static Value *stored_levels(Import *import, const char *name, Shape shape, int bits) {
    Context *context = import->context;
    int last = shape.rank - 1;
    Shape packed = shape;
    packed.dims[last] = dim_ceil_divide(context, shape.dims[last], dim_of(8 / bits));
    Tensor levels = *keras_stored(import, name, &packed);
    REQUIRE(context, levels.element == ELEMENT_INT8, "weight '%s' holds %s, not int8", name,
            element_name(levels.element));
    if (bits == 4) {
        Bytes bytes = {tensor_array(context->arena, &levels, ELEMENT_INT8), tensor_bytes(&levels)};
        levels.sizes[last] *= 2;
        levels = tensor_from_nibbles(context, ELEMENT_INT4, levels.rank, levels.sizes, bytes);
        levels = tensor_sliced(&levels, last, 0, dim_value(shape.dims[last]), 1);
    }
    return build_constant(import->builder, &levels);
}

// A scale for each channel is a divisor, and one for each block is a factor.
Value *keras_matrix(Import *import, const char *name, Shape shape, int channel_axis) {
    Builder *builder = import->builder;
    Storage storage = keras_call_of(import->node)->layer->storage;
    if (!storage.bits)
        return keras_weight(import, name, shape);
    Value *levels = stored_levels(import, name, shape, storage.bits);
    if (!storage.block_size) {
        Value *divisors = stored_part(import, name, "_scale", &SHAPE(shape.dims[channel_axis]));
        return build_from_levels(
            builder, levels, (Scaling){FORMULA(builder, "d: 1 / d", divisors), NULL, channel_axis});
    }
    int axis = !channel_axis;
    const Tensor *blocks = keras_stored(import, "g_idx", &SHAPE(shape.dims[axis]));
    for (int64_t i = 0; i < tensor_count(blocks); i++)
        REQUIRE(import->context, tensor_integer(blocks, i) == i / storage.block_size,
                "its blocks are out of order");
    shape.dims[axis] =
        dim_ceil_divide(import->context, shape.dims[axis], dim_of(storage.block_size));
    return build_from_levels(builder, levels,
                             (Scaling){stored_part(import, name, "_scale", &shape),
                                       stored_part(import, name, "_zero", &shape), axis,
                                       (int)storage.block_size});
}

Value *keras_quantized_einsum(Import *import, const char *equation, Value *x, Shape shape) {
    Builder *builder = import->builder;
    Value *levels = build_whole_levels(builder, stored_levels(import, "kernel", shape, 8));
    return BUILD(builder, OP_DIVIDE,
                 BUILD_WITH(builder, OP_EINSUM, ATTRIBUTES(.equation = equation), x, levels),
                 stored_part(import, "kernel", "_scale", NULL));
}

// Without settings, int8 rounds the input and int4 doesn't.
Value *keras_rounded_input(Import *import, Value *x, Axes summed) {
    Builder *builder = import->builder;
    int bits = keras_call_of(import->node)->layer->storage.bits;
    const Argument *settings =
        argument_find(keras_argument(import, BY_NAME, "quantization_config"), "config");
    const Argument *quantizer = argument_find(settings, "activation_quantizer");
    if (!bits || (settings->kind ? !quantizer->kind : bits != 8))
        return x;
    const Argument *own = argument_find(quantizer, "config"),
                   *range = argument_find(own, "value_range");
    const Argument *epsilon = argument_find(own, "epsilon");
    REQUIRE(import->context,
            !quantizer->kind ||
                string_equal(argument_string(argument_find(quantizer, "class_name")),
                             "AbsMaxQuantizer"),
            "the quantizer of its input is Python, which is never run");
    double low = range->kind ? argument_at(range, 0)->real : -INT8_MAX;
    double high = range->kind ? argument_at(range, 1)->real : INT8_MAX;
    Value *largest =
        build_reduce(builder, BUILD(builder, OP_ABS, x), REDUCTION_MAXIMUM, summed, true);
    Value *factor = build_scalar_with(
        builder, OP_DIVIDE, high,
        build_with_scalar(builder, OP_ADD, largest, epsilon->kind ? epsilon->real : KERAS_EPSILON));
    Value *levels =
        build_clip(builder, FORMULA(builder, "x f: Round(x * f)", x, factor), low, high);
    return BUILD(builder, OP_DIVIDE, levels, factor);
}

// Its quantizer rounds the output, as any layer's may.
static Value *import_quantize_layer(Import *import) {
    import_ignore(import, "quantizer");
    return keras_input(import);
}

const ImportRow keras_quantization_imports[] = {
    {"QuantizeLayer", import_quantize_layer},
    {0},
};
