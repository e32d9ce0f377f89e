// Convolutions, pools, and the other layers with weights.
#include "formats/darknet/read/reader.h"

Value *darknet_image(Import *import, int index) {
    Value *x = import_input(import, index);
    if (value_rank(x) == 2)
        return build_unsqueeze(import->builder, x, AXIS(2) | AXIS(3));
    REQUIRE(import->context, value_rank(x) == 4, "its input must have 4 axes, but is %s",
            type_text(import->context, &x->type));
    return x;
}

void darknet_refuse(Import *import, const char *keys) {
    Strings list = string_split(import->context->arena, keys, ' ');
    for (size_t i = 0; i < list.count; i++)
        REQUIRE(import->context, import_real(import, list.items[i], 0) == 0,
                "nnferry can't convert a layer with '%s'", list.items[i]);
}

static Value *take(Import *import, WeightRole role, Shape shape) {
    return weight_stream_take(&((DarknetNetwork *)import->reader)->weights, import, role, shape);
}

// Reads the rest of a batch norm that has `bias`, and keeps all four for import_batch_norm.
static void take_statistics(Import *import, Value *bias) {
    DarknetNetwork *network = import->reader;
    network->statistics.bias = bias;
    network->statistics.scale = take(import, WEIGHT_FACTOR, *value_shape(bias));
    network->statistics.mean = take(import, WEIGHT_OFFSET, *value_shape(bias));
    network->statistics.variance =
        weight_stream_take_variances(&network->weights, import, value_dim(bias, 0));
}

// The bias that the layer itself adds: none if a batch norm follows, which then gets it.
static Value *own_bias(Import *import, Value *bias) {
    if (!import_integer(import, "batch_normalize", 0))
        return bias;
    take_statistics(import, bias);
    return NULL;
}

static Attributes strided(Import *import) {
    int stride = import_positive(import, "stride", 1);
    return (Attributes){.strides = {import_positive(import, "stride_y", stride),
                                    import_positive(import, "stride_x", stride)}};
}

static Value *import_convolution(Import *import) {
    Context *context = import->context;
    darknet_refuse(import, "binary xnor bin_output antialiasing flipped coordconv cbn");
    import_ignore(import,
                  "dot angle grad_centr assisted_excitation sway rotate stretch stretch_sway");
    REQUIRE(context, !import_attribute(import, "share_index"),
            "nnferry can't convert a layer with 'share_index'");
    Value *x = darknet_image(import, 0);
    int filters = import_positive(import, "filters", 1), size = import_positive(import, "size", 1);
    int dilation = import_positive(import, "dilation", 1);
    int padding = import_int(import, "padding", 0);
    padding = import_integer(import, "pad", 0) ? size / 2 : padding;
    dilation = size == 1 ? 1 : dilation;
    // Darknet sizes the result as if there were no dilation.
    REQUIRE(context, dilation == 1 || (size % 2 && padding == size / 2),
            "with dilation, Darknet's result makes sense only for an odd size and pad=1");
    Attributes window = strided(import);
    window.groups = import_positive(import, "groups", 1);
    for (int i = 0; i < 2; i++) {
        window.dilations[i] = dilation;
        window.pads_before[i] = checked_int(context, (int64_t)padding * dilation);
        window.pads_after[i] = window.pads_before[i];
    }
    int64_t channels = value_size(x, 1);
    REQUIRE(context, channels % window.groups == 0, "its %d groups don't divide its %lld channels",
            window.groups, (long long)channels);
    Value *bias = own_bias(import, take(import, WEIGHT_OFFSET, SIZES(filters)));
    Value *kernel =
        take(import, WEIGHT_KERNEL, SIZES(filters, channels / window.groups, size, size));
    return BUILD_WITH(import->builder, OP_CONV, &window, x, kernel, bias);
}

static Value *import_connected(Import *import) {
    DarknetNetwork *network = import->reader;
    Value *x = build_flatten(import->builder, import_input(import, 0), 1);
    Dim outputs = dim_of(import_positive(import, "output", 1)), inputs = value_dim(x, 1);
    Value *bias = take(import, WEIGHT_OFFSET, SHAPE(outputs));
    Value *matrix = network->transposes_matrices
                        ? weight_stream_take_transposed(&network->weights, import, outputs, inputs)
                        : take(import, WEIGHT_KERNEL, SHAPE(outputs, inputs));
    return BUILD(import->builder, OP_DENSE, x, matrix, own_bias(import, bias));
}

static Value *import_batch_norm(Import *import) {
    const DarknetNetwork *network = import->reader;
    Value *x = import_input(import, 0);
    if (!((const DarknetOrigin *)import->node->data)->is_appended)
        take_statistics(import, take(import, WEIGHT_OFFSET, SHAPE(value_dim(x, 1))));
    return BUILD_WITH(import->builder, OP_BATCH_NORM,
                      ATTRIBUTES(.axis = 1, .epsilon = network->epsilon), x,
                      network->statistics.scale, network->statistics.bias, network->statistics.mean,
                      network->statistics.variance);
}

Value *darknet_scaled(Builder *builder, Value *x, double factor) {
    return factor == 1 ? x : build_with_scalar(builder, OP_MULTIPLY, x, factor);
}

// `padding` is the total of both sides.
static Value *import_pool(Import *import) {
    darknet_refuse(import, "maxpool_depth antialiasing maxpool_zero_nonmax");
    Attributes window = strided(import);
    int size = import_positive(import, "size", import_positive(import, "stride", 1));
    int padding = import_int(import, "padding", size - 1);
    import_ignore(import, "pad"); // often typed, and read by neither Darknet nor OpenCV
    window.reduction = (Reduction)import->variant;
    for (int i = 0; i < 2; i++) {
        window.kernel[i] = size;
        window.pads_before[i] = padding / 2;
        window.pads_after[i] = padding - padding / 2;
    }
    return BUILD_WITH(import->builder, OP_POOL, &window, darknet_image(import, 0));
}

static Value *import_global_pool(Import *import) {
    return build_reduce(import->builder, darknet_image(import, 0), REDUCTION_MEAN,
                        AXIS(2) | AXIS(3), true);
}

static Value *import_upsample(Import *import) {
    Value *x = darknet_image(import, 0);
    Dim stride = dim_of(import_positive(import, "stride", 2));
    Attributes resize = {.shape = *value_shape(x), .axes = AXIS(2) | AXIS(3)};
    for (int axis = 2; axis < 4; axis++)
        resize.shape.dims[axis] = dim_multiply(import->context, value_dim(x, axis), stride);
    x = darknet_scaled(import->builder, x, import_real(import, "scale", 1));
    return BUILD_WITH(import->builder, OP_RESIZE, &resize, x);
}

const ImportRow darknet_window_imports[] = {
    {"avgpool", import_global_pool},
    {"batchnorm", import_batch_norm},
    {"connected", import_connected},
    {"convolutional", import_convolution},
    {"local_avgpool", import_pool, REDUCTION_MEAN},
    {"maxpool", import_pool, REDUCTION_MAXIMUM},
    {"upsample", import_upsample},
    {0},
};
