// The layers with weights, other than those over sequences. Each reads its tensors in file order.
#include "formats/nntrainer/read/reader.h"

static Value *take(Import *import, WeightRole role, Shape shape) {
    return weight_stream_take(nntrainer_weights(import), import, role, shape);
}

static Value *take_matrix(Import *import, Dim outputs, Dim inputs) {
    return weight_stream_take_transposed(nntrainer_weights(import), import, outputs, inputs);
}

Value *nntrainer_bias(Import *import, Dim count) {
    return import_flag(import, "disable_bias", false) ? NULL
                                                      : take(import, WEIGHT_OFFSET, SHAPE(count));
}

Value *nntrainer_dense(Import *import, Value *x, Dim outputs) {
    Value *matrix = take_matrix(import, outputs, value_dim(x, -1));
    return BUILD(import->builder, OP_DENSE, x, matrix, nntrainer_bias(import, outputs));
}

// It acts on the width alone. LoRA's two factors are multiplied into the matrix.
static Value *import_fully_connected(Import *import) {
    Builder *builder = import->builder;
    NntrainerNetwork *network = import->reader;
    Value *x = import_input(import, 0);
    Dim units = dim_of(import_positive(import, "unit", 0)), width = value_dim(x, 3);
    Value *matrix = take_matrix(import, units, width);
    Element element = network->weights.element;
    network->weights.element = network->activation_element;
    Value *bias = nntrainer_bias(import, units);
    network->weights.element = element;
    if (import_attribute(import, "lora_rank")) {
        int rank = import_positive(import, "lora_rank", 0);
        double factor = import_real(import, "lora_alpha", rank) / rank;
        Value *down = take_matrix(import, dim_of(rank), width);
        Value *up = take_matrix(import, units, dim_of(rank));
        up = build_with_scalar(builder, OP_MULTIPLY, up, factor);
        matrix = BUILD(builder, OP_ADD, matrix, build_matmul(builder, up, down));
    }
    import_ignore(import, "lora_alpha");
    return BUILD(builder, OP_DENSE, x, matrix, bias);
}

static Value *take_kernel(Import *import, Attributes *window, const int *kernel) {
    nntrainer_pad(import, window, kernel);
    return take(import, WEIGHT_KERNEL,
                SIZES(import_positive(import, "filters", 0), value_size(import_input(import, 0), 1),
                      kernel[0], kernel[1]));
}

static Value *import_conv2d(Import *import) {
    Attributes window = {0};
    int sizes[2];
    nntrainer_pair(import, "kernel_size", 0, sizes);
    nntrainer_pair(import, "stride", 1, window.strides);
    nntrainer_pair(import, "dilation", 1, window.dilations);
    Value *kernel = take_kernel(import, &window, sizes);
    return BUILD_WITH(import->builder, (Operator)import->variant, &window, import_input(import, 0),
                      kernel, nntrainer_bias(import, value_dim(kernel, 0)));
}

// It takes `disable_bias`, but stores and adds its bias all the same.
static Value *import_conv1d(Import *import) {
    Value *x = import_input(import, 0);
    REQUIRE(import->context, dim_is(value_dim(x, 2), 1), "its input must have a height of 1");
    import_ignore(import, "disable_bias");
    Attributes window = {.strides = {1, import_positive(import, "stride", 1)},
                         .dilations = {1, import_positive(import, "dilation", 1)}};
    Value *kernel =
        take_kernel(import, &window, (int[]){1, import_positive(import, "kernel_size", 0)});
    return BUILD_WITH(import->builder, OP_CONV, &window, x, kernel,
                      take(import, WEIGHT_OFFSET, SHAPE(value_dim(kernel, 0))));
}

static Value *import_batch_norm(Import *import) {
    import_ignore(import, "momentum");
    Value *x = import_input(import, 0);
    Attributes norm = {.axis = nntrainer_axis(import, dim_is(value_dim(x, 1), 1) ? 3 : 1),
                       .epsilon = import_real(import, "epsilon", 0.001)};
    Shape vector = SHAPE(value_dim(x, norm.axis));
    Value *mean = take(import, WEIGHT_OFFSET, vector);
    Value *variance =
        weight_stream_take_variances(nntrainer_weights(import), import, vector.dims[0]);
    Value *gamma = take(import, WEIGHT_FACTOR, vector);
    Value *beta = take(import, WEIGHT_OFFSET, vector);
    return BUILD_WITH(import->builder, OP_BATCH_NORM, &norm, x, gamma, beta, mean, variance);
}

static Value *import_layer_norm(Import *import) {
    Value *x = import_input(import, 0);
    Integers axes = import_integers(import, "axis");
    Attributes norm = {.axes = axes_checked(import->context, axes.items, axes.count, 4),
                       .epsilon = import_real(import, "epsilon", 0.001)};
    REQUIRE(import->context, norm.axes && !axes_have(norm.axes, 0),
            "it needs 'axis' as a list of 1, 2 or 3");
    Shape shape = {0};
    for (int axis = axes_first(norm.axes); axis < 4; axis++)
        shape_append(import->context, &shape,
                     axes_have(norm.axes, axis) ? value_dim(x, axis) : dim_of(1));
    Value *gamma = take(import, WEIGHT_FACTOR, shape);
    Value *beta = take(import, WEIGHT_OFFSET, shape);
    return BUILD_WITH(import->builder, OP_LAYER_NORM, &norm, x, gamma, beta);
}

// The indices come as floats, along the width.
static Value *import_embedding(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    REQUIRE(import->context, dim_is(value_dim(x, 1), 1) && dim_is(value_dim(x, 2), 1),
            "its input must have the shape 1:1:length");
    import_ignore(import, "disable_bias");
    Value *table =
        take(import, WEIGHT_KERNEL,
             SIZES(import_positive(import, "in_dim", 0), import_positive(import, "out_dim", 0)));
    return BUILD(builder, OP_GATHER, table,
                 build_squeeze(builder, build_cast(builder, x, ELEMENT_INT32), AXIS(2)));
}

static Value *import_weight(Import *import) {
    import_ignore(import, "weight_name");
    return take(import, WEIGHT_FACTOR,
                nntrainer_shape(import->context, import_string(import, "dim", "")));
}

const ImportRow nntrainer_weighted_layers[] = {
    {"batch_normalization", import_batch_norm},
    {"conv1d", import_conv1d},
    {"conv2d", import_conv2d, OP_CONV},
    {"conv2dtranspose", import_conv2d, OP_CONV_TRANSPOSE},
    {"embedding", import_embedding},
    {"fully_connected", import_fully_connected},
    {"layer_normalization", import_layer_norm},
    {"weight", import_weight},
    {0},
};
