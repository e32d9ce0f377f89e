// Reads the layers of the older neural networks. Channels are the third axis from the back.
#include "formats/coreml/reader.h"

#include <math.h>

static const NetLayer *layer_of(const Import *import) {
    return import->node->data;
}

static void require_understood(Import *import, const ProtoHeader *header) {
    REQUIRE(import->context, !header->unknown, "its field %u is not supported",
            header->unknown->number);
}

// Codes of up to 8 bits, the highest bit first, index a table or are scaled for each row.
static Tensor decoded(Context *context, const NetWeights *weights, int rank, const int64_t *sizes) {
    const NetQuantization *code = weights->quantization;
    const ProtoFloats *table = &code->table->values, *scale = &code->linear->scale,
                      *bias = &code->linear->bias;
    Bytes bytes = weights->codes.bytes;
    size_t count = (size_t)element_count_checked(context, rank, sizes), bits = (size_t)code->bits;
    REQUIRE(context, bits >= 1 && bits <= 8 && bytes.size == (count * bits + 7) / 8,
            "the quantized weights don't fit their shape");
    REQUIRE(context,
            code->has.table ? table->count >= (size_t)1 << bits
                            : scale->count == bias->count &&
                                  (scale->count == 1 || scale->count == (size_t)sizes[0]),
            "the weights' table or scales have the wrong length");
    float *reals = NEW_ARRAY(context->arena, float, count);
    for (size_t i = 0; i < count; i++) {
        unsigned number = 0;
        for (size_t bit = i * bits; bit < (i + 1) * bits; bit++)
            number = number << 1 | (bytes.data[bit / 8] >> (7 - bit % 8) & 1U);
        size_t row = code->has.table ? 0 : i / (count / scale->count);
        reals[i] = code->has.table ? table->items[number]
                                   : scale->items[row] * (float)number + bias->items[row];
    }
    return tensor_borrow(context, ELEMENT_FLOAT32, rank, sizes,
                         (Bytes){(const uint8_t *)reals, count * sizeof *reals});
}

static Value *weights_of(Import *import, const NetWeights *weights, int rank,
                         const int64_t *sizes) {
    Context *context = import->context;
    Tensor tensor =
        weights->codes.bytes.size ? decoded(context, weights, rank, sizes)
        : weights->halves.bytes.size
            ? tensor_borrow(context, ELEMENT_FLOAT16, rank, sizes, weights->halves.bytes)
            : tensor_borrow(context, ELEMENT_FLOAT32, rank, sizes,
                            PROTO_ARRAY_BYTES(weights->floats));
    return build_cast(import->builder, build_constant(import->builder, &tensor), ELEMENT_FLOAT32);
}

static Value *vector_of(Import *import, const NetWeights *weights, int64_t count) {
    return weights_of(import, weights, 1, &count);
}

static int channel_axis(Import *import, const Value *x) {
    return axis_checked(import->context, -3, value_rank(x));
}

// `y`'s last three axes behind the leading axes of the layer's input; and that input with one.
static Value *unbatched(Import *import, Value *y) {
    Shape shape = *value_shape(import_input(import, 0));
    for (int axis = -3; axis < 0; axis++)
        shape.dims[shape.rank + axis] = value_dim(y, axis);
    return build_reshape(import->builder, y, shape);
}

static Value *batched(Import *import) {
    Value *x = import_input(import, 0);
    Dim batch = shape_product(import->context, value_shape(x), 0, channel_axis(import, x));
    return build_reshape(import->builder, x,
                         SHAPE(batch, value_dim(x, -3), value_dim(x, -2), value_dim(x, -1)));
}

static void read_pair(Import *import, ProtoIntegers list, int fallback, int *pair) {
    REQUIRE(import->context, list.count == 0 || list.count == 2, "a window has %zu sizes",
            list.count);
    for (int i = 0; i < 2; i++)
        pair[i] = list.count ? checked_int(import->context, list.items[i]) : fallback;
}

static Attributes read_borders(Import *import, const NetBorders *borders, const NetMode *same) {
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

static Value *read_convolution(Import *import) {
    const NetConvolution *conv = layer_of(import)->convolution;
    REQUIRE(import->context, import->input_count == 1, "computed weights are not supported");
    Attributes window = read_borders(import, conv->valid->borders, conv->same);
    int kernel[2];
    read_pair(import, conv->kernel, 3, kernel);
    read_pair(import, conv->strides, 1, window.strides);
    read_pair(import, conv->dilations, 1, window.dilations);
    window.groups = MAXIMUM(checked_int(import->context, conv->groups), 1);
    int64_t sizes[] = {conv->outputs, conv->kernel_channels, kernel[0], kernel[1]};
    if (conv->is_transposed) {
        REQUIRE(import->context, conv->weights->quantization->linear->scale.count <= 1,
                "a deconvolution with a scale for each channel is not supported");
        sizes[0] = conv->kernel_channels;
        sizes[1] = conv->outputs / window.groups;
    }
    Value *weights = weights_of(import, conv->weights, 4, sizes);
    if (conv->is_transposed)
        weights = coreml_transposed_weights(import->builder, weights, window.groups);
    Value *y = BUILD_WITH(import->builder, conv->is_transposed ? OP_CONV_TRANSPOSE : OP_CONV,
                          &window, batched(import), weights,
                          conv->has_bias ? vector_of(import, conv->bias, conv->outputs) : NULL);
    for (size_t i = 0; conv->is_transposed && i < MINIMUM(conv->output_shape.count, 2); i++)
        REQUIRE(import->context, dim_is(value_dim(y, 2 + (int)i), conv->output_shape.items[i]),
                "an output shape that changes the padding is not supported");
    return unbatched(import, y);
}

static Value *read_pooling(Import *import) {
    const NetPooling *pool = layer_of(import)->pooling;
    REQUIRE(import->context, pool->type == 0 || pool->type == 1, "L2 pooling is not supported");
    Reduction reduction = pool->type ? REDUCTION_MEAN : REDUCTION_MAXIMUM;
    if (pool->is_global)
        return unbatched(import, build_reduce(import->builder, batched(import), reduction,
                                              AXIS(2) | AXIS(3), true));
    Attributes window = read_borders(import, pool->valid->borders, pool->same);
    read_pair(import, pool->kernel, 3, window.kernel);
    read_pair(import, pool->strides, 1, window.strides);
    if (pool->has.complete) {
        read_pair(import, pool->complete->amounts, 0, window.pads_before);
        read_pair(import, pool->complete->amounts, 0, window.pads_after);
    }
    window.ceil_mode = pool->has.complete;
    window.reduction = reduction;
    window.counts_padding = reduction == REDUCTION_MEAN && !pool->excludes_padding;
    return unbatched(import, BUILD_WITH(import->builder, OP_POOL, &window, batched(import)));
}

static Value *read_activation(Import *import) {
    Builder *builder = import->builder;
    const NetActivation *kind = layer_of(import)->activation;
    Value *x = import_input(import, 0);
    require_understood(import, &kind->header);
    if (kind->has.linear)
        return build_with_scalar(builder, OP_ADD,
                                 build_with_scalar(builder, OP_MULTIPLY, x, kind->linear->alpha),
                                 kind->linear->beta);
    if (kind->has.relu)
        return build_relu(builder, x);
    if (kind->has.prelu) {
        const NetWeights *slopes = kind->prelu->alpha;
        int axis = channel_axis(import, x);
        bool is_shared = slopes->floats.count == 1 || slopes->halves.bytes.size == 2;
        Value *vector = vector_of(import, slopes, is_shared ? 1 : value_size(x, axis));
        return BUILD(builder, OP_PRELU, x, build_along_axis(builder, vector, axis, value_rank(x)));
    }
    const struct {
        const NetScalars *scalars;
        Operator op;
    } kinds[] = {
        {kind->leaky_relu, OP_LEAKY_RELU},     {kind->tanh, OP_TANH}, {kind->sigmoid, OP_SIGMOID},
        {kind->hard_sigmoid, OP_HARD_SIGMOID}, {kind->elu, OP_ELU},   {kind->softsign, OP_SOFTSIGN},
        {kind->softplus, OP_SOFTPLUS}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (!kinds[i].scalars->header.is_absent)
            return BUILD_WITH(
                builder, kinds[i].op,
                ATTRIBUTES(.alpha = kinds[i].scalars->alpha, .beta = kinds[i].scalars->beta), x);
    fail(import->context, "the activation has no function");
}

// From rank 4 on, the last three axes are the inputs together.
static Value *read_inner_product(Import *import) {
    Builder *builder = import->builder;
    const NetInnerProduct *layer = layer_of(import)->inner_product;
    require_understood(import, &layer->header);
    Value *weights =
        weights_of(import, layer->weights, 2, (int64_t[]){layer->outputs, layer->inputs});
    Value *bias = layer->has_bias ? vector_of(import, layer->bias, layer->outputs) : NULL;
    if (value_rank(import_input(import, 0)) < 4)
        return BUILD(builder, OP_DENSE, import_input(import, 0), weights, bias);
    Value *y = BUILD(builder, OP_DENSE, build_flatten(builder, batched(import), 1), weights, bias);
    return unbatched(import, build_unsqueeze(builder, y, AXIS(2) | AXIS(3)));
}

static Value *read_matrix_product(Import *import) {
    const NetMatrixProduct *layer = layer_of(import)->matrix_product;
    require_understood(import, &layer->header);
    if (import->input_count == 2)
        return BUILD_WITH(
            import->builder, OP_MATMUL,
            ATTRIBUTES(.transpose_a = layer->transposes_a, .transpose_b = layer->transposes_b),
            import_input(import, 0), import_input(import, 1));
    return BUILD(import->builder, OP_DENSE, import_input(import, 0),
                 weights_of(import, layer->weights, 2, (int64_t[]){layer->outputs, layer->inputs}),
                 layer->has_bias ? vector_of(import, layer->bias, layer->outputs) : NULL);
}

static Value *read_batch_norm(Import *import) {
    const NetBatchNorm *norm = layer_of(import)->batch_norm;
    Value *scale = vector_of(import, norm->gamma, norm->channels),
          *bias = vector_of(import, norm->beta, norm->channels);
    Attributes attributes = {.epsilon = norm->epsilon == 0 ? 1e-5 : norm->epsilon};
    Value *x = batched(import);
    if (norm->computes_statistics) {
        REQUIRE(import->context, norm->is_instance_norm,
                "statistics of the batch are not supported");
        attributes.groups = checked_int(import->context, norm->channels);
        return unbatched(import,
                         BUILD_WITH(import->builder, OP_GROUP_NORM, &attributes, x, scale, bias));
    }
    attributes.axis = 1;
    return unbatched(import, BUILD_WITH(import->builder, OP_BATCH_NORM, &attributes, x, scale, bias,
                                        vector_of(import, norm->mean, norm->channels),
                                        vector_of(import, norm->variance, norm->channels)));
}

static Value *read_softmax(Import *import) {
    const NetLayer *layer = layer_of(import);
    Value *x = import_input(import, 0);
    int axis = axis_checked(import->context, layer->has.softmax ? -3 : layer->softmax_nd->axis,
                            value_rank(x));
    return BUILD_WITH(import->builder, OP_SOFTMAX, ATTRIBUTES(.axes = AXIS(axis)), x);
}

static Value *read_padding(Import *import) {
    const NetPadding *pad = layer_of(import)->padding;
    Value *x = import_input(import, 0);
    Attributes window = read_borders(import, pad->borders, NULL);
    Shape before = shape_filled(value_rank(x), 0), after = before;
    for (int i = 0; i < 2; i++) {
        int axis = axis_checked(import->context, i - 2, value_rank(x));
        before.dims[axis] = dim_of(window.pads_before[i]);
        after.dims[axis] = dim_of(window.pads_after[i]);
    }
    PadMode mode = pad->has.reflection    ? PAD_REFLECT
                   : pad->has.replication ? PAD_EDGE
                                          : PAD_CONSTANT;
    return build_pad(
        import->builder, x, before, after, mode,
        mode == PAD_CONSTANT ? build_scalar_like(import->builder, x, pad->constant->alpha) : NULL);
}

static Value *read_upsample(Import *import) {
    static const Coordinates modes[] = {COORDINATES_ASYMMETRIC, COORDINATES_ALIGN_CORNERS,
                                        COORDINATES_HALF_PIXEL};
    const NetUpsample *layer = layer_of(import)->upsample;
    REQUIRE(import->context,
            !layer->fractional_factors.count && (uint64_t)layer->linear_mode < COUNT_OF(modes),
            "only whole factors are supported");
    Value *x = batched(import);
    Attributes resize = {.shape = *value_shape(x),
                         .axes = AXIS(2) | AXIS(3),
                         .interpolation =
                             layer->mode ? INTERPOLATION_LINEAR : INTERPOLATION_NEAREST,
                         .coordinates = modes[layer->mode ? layer->linear_mode : 0]};
    int factors[2];
    read_pair(import, layer->factors, 1, factors);
    for (int i = 0; i < 2; i++)
        resize.shape.dims[2 + i] =
            dim_multiply(import->context, value_dim(x, 2 + i), dim_of(factors[i]));
    return unbatched(import, BUILD_WITH(import->builder, OP_RESIZE, &resize, x));
}

// A function of scale * x + shift.
static Value *read_unary(Import *import) {
    static const Operator functions[] = {OP_SQRT, OP_RSQRT, OP_DIVIDE, OP_POWER,
                                         OP_EXP,  OP_LOG,   OP_ABS,    OP_CLIP};
    Builder *builder = import->builder;
    const NetUnary *layer = layer_of(import)->unary;
    REQUIRE(import->context, (uint64_t)layer->type < COUNT_OF(functions),
            "the function is unknown");
    Operator op = functions[layer->type];
    Value *x = build_with_scalar(builder, OP_MULTIPLY, import_input(import, 0),
                                 layer->scale == 0 ? 1 : layer->scale);
    x = build_with_scalar(builder, OP_ADD, x, layer->shift);
    if (op == OP_RSQRT || op == OP_DIVIDE)
        x = build_with_scalar(builder, OP_ADD, x, layer->epsilon == 0 ? 1e-6 : layer->epsilon);
    return op == OP_CLIP     ? build_clip(builder, x, layer->alpha, INFINITY)
           : op == OP_DIVIDE ? build_scalar_with(builder, op, 1, x)
           : op == OP_POWER  ? build_with_scalar(builder, op, x, layer->alpha)
                             : BUILD(builder, op, x);
}

// A single input is combined with the layer's own number.
static Value *read_arithmetic(Import *import) {
    const NetLayer *layer = layer_of(import);
    Value *y = import_input(import, 0);
    if (import->input_count == 1)
        return build_with_scalar(import->builder, (Operator)import->variant, y,
                                 layer->has.add ? layer->add->alpha : layer->multiply->alpha);
    for (int i = 1; i < import->input_count; i++)
        y = BUILD(import->builder, (Operator)import->variant, y, import_input(import, i));
    return y;
}

static Value *read_flatten(Import *import) {
    Builder *builder = import->builder;
    Value *x = batched(import);
    x = layer_of(import)->flatten->mode ? build_move_axis(builder, x, 1, 3) : x;
    return unbatched(import,
                     build_unsqueeze(builder, build_flatten(builder, x, 1), AXIS(2) | AXIS(3)));
}

static Value *read_concat(Import *import) {
    const NetLayer *layer = layer_of(import);
    REQUIRE(import->context, !layer->concat->along_sequence && !layer->concat_nd->interleaves,
            "joining sequences and interleaving are not supported");
    int axis = axis_checked(import->context, layer->has.concat ? -3 : layer->concat_nd->axis,
                            value_rank(import_input(import, 0)));
    return build_concat(import->builder, import->inputs, import->input_count, axis);
}

static Value *read_transpose(Import *import) {
    ProtoIntegers axes = layer_of(import)->transpose->values;
    return build_transpose(import->builder, import_input(import, 0),
                           permutation_checked(import->context, axes.items, axes.count));
}

static Value *read_constant(Import *import) {
    const NetConstant *layer = layer_of(import)->constant_nd;
    return weights_of(import, layer->data,
                      rank_checked(import->context, (int64_t)layer->shape.count),
                      layer->shape.items);
}

static Value *read_reshape(Import *import) {
    ProtoIntegers sizes = layer_of(import)->reshape_static->values;
    Shape shape = {0};
    for (size_t i = 0; i < sizes.count; i++)
        shape_append(import->context, &shape, dim_checked(import->context, sizes.items[i]));
    return build_reshape_inferring(import->builder, import_input(import, 0),
                                   (DimList){shape.rank, shape.dims});
}

const ImportRow coreml_network_readers[] = {
    {"convolution layer", read_convolution},
    {"pooling layer", read_pooling},
    {"activation layer", read_activation},
    {"inner_product layer", read_inner_product},
    {"batch_norm layer", read_batch_norm},
    {"softmax layer", read_softmax},
    {"softmax_nd layer", read_softmax},
    {"padding layer", read_padding},
    {"upsample layer", read_upsample},
    {"unary layer", read_unary},
    {"add layer", read_arithmetic, OP_ADD},
    {"multiply layer", read_arithmetic, OP_MULTIPLY},
    {"add_broadcastable layer", read_arithmetic, OP_ADD},
    {"multiply_broadcastable layer", read_arithmetic, OP_MULTIPLY},
    {"divide_broadcastable layer", read_arithmetic, OP_DIVIDE},
    {"matrix_product layer", read_matrix_product},
    {"flatten layer", read_flatten},
    {"concat layer", read_concat},
    {"concat_nd layer", read_concat},
    {"transpose layer", read_transpose},
    {"constant_nd layer", read_constant},
    {"reshape_static layer", read_reshape},
    {0},
};
