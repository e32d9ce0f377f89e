// Darknet's layers. Where OpenCV computes something else, these follow Darknet, which trained them.
#include "formats/darknet/read/reader.h"

#include <math.h>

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

static Value *scaled(Builder *builder, Value *x, double factor) {
    return factor == 1 ? x : build_with_scalar(builder, OP_MULTIPLY, x, factor);
}

static Value *import_activation(Import *import) {
    static const struct {
        const char *name;
        Operator op;
        Attributes attributes;
        double gain; // of the result, above 1
    } activations[] = {
        {"linear", OP_IDENTITY},
        {"logistic", OP_SIGMOID},
        {"tanh", OP_TANH},
        {"swish", OP_SILU},
        {"mish", OP_MISH},
        {"relu", OP_CLIP, {.high = INFINITY}},
        {"relu6", OP_CLIP, {.high = 6}},
        {"hardtan", OP_CLIP, {.low = -1, .high = 1}},
        {"leaky", OP_LEAKY_RELU, {.alpha = 0.1}},
        {"revleaky", OP_LEAKY_RELU, {.alpha = 0.1}},
        {"relie", OP_LEAKY_RELU, {.alpha = 0.01}},
        {"ramp", OP_LEAKY_RELU, {.alpha = 0.1 / 1.1}, 0.1},
        {"elu", OP_ELU, {.alpha = 1}},
        {"selu", OP_ELU, {.alpha = 1.6732, .scale = 1.0507}},
        {"gelu", OP_GELU, {.approximate = true}},
    };
    const char *names[COUNT_OF(activations) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(activations); i++)
        names[i] = activations[i].name;
    int choice = import_choice(import, "activation", names, 0);
    Value *y = BUILD_WITH(import->builder, activations[choice].op, &activations[choice].attributes,
                          import_input(import, 0));
    return scaled(import->builder, y, 1 + activations[choice].gain);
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

// Over all of an image's numbers, or over equal runs of them.
static Value *import_softmax(Import *import) {
    Builder *builder = import->builder;
    darknet_refuse(import, "spatial");
    import_ignore(import, "noloss");
    Value *x = import_input(import, 0);
    int groups = import_positive(import, "groups", 1);
    double temperature = import_real(import, "temperature", 1);
    Value *runs = build_flatten(builder, x, 1);
    if (groups > 1)
        runs = build_reshape_inferring(
            builder, x, (DimList){3, (Dim[]){value_dim(x, 0), dim_of(groups), dim_of(-1)}});
    if (temperature != 1)
        runs = build_with_scalar(builder, OP_DIVIDE, runs, temperature);
    runs = BUILD_WITH(builder, OP_SOFTMAX, ATTRIBUTES(.axes = AXIS(value_rank(runs) - 1)), runs);
    return build_reshape(builder, runs, *value_shape(x));
}

static Value *import_route(Import *import) {
    int groups = import_positive(import, "groups", 1), group = import_int(import, "group_id", 0);
    REQUIRE(import->context, group >= 0 && group < groups, "it has no group %d among its %d", group,
            groups);
    Value **parts = NEW_ARRAY(import->context->arena, Value *, import->input_count);
    for (int i = 0; i < import->input_count; i++) {
        Value *x = darknet_image(import, i);
        int64_t channels = value_size(x, 1), size = channels / groups;
        REQUIRE(import->context, channels % groups == 0, "its %d groups don't divide %lld channels",
                groups, (long long)channels);
        parts[i] = build_slice(import->builder, x, 1, dim_of(group * size), dim_of(size));
    }
    return build_concat(import->builder, parts, import->input_count, 1);
}

// A larger image is sampled, as the ResNets of the original Darknet need. Surplus channels are
// dropped, and missing ones are zero.
static Value *fitted_to(Import *import, Value *x, const Value *like) {
    Context *context = import->context;
    Attributes slice = slice_of_all(value_shape(x));
    for (int axis = 2; axis < 4; axis++) {
        Dim has = value_dim(x, axis), wanted = value_dim(like, axis);
        if (!dim_is_known(has) || !dim_is_known(wanted) || dim_equal(has, wanted))
            continue;
        REQUIRE(context, dim_value(wanted) > 0 && dim_value(has) > dim_value(wanted),
                "it adds the smaller image %s to %s", shape_text(context, value_shape(x)),
                shape_text(context, value_shape(like)));
        slice.steps.dims[axis] = dim_of(dim_value(has) / dim_value(wanted));
        slice.shape.dims[axis] = wanted;
    }
    x = BUILD_WITH(import->builder, OP_SLICE, &slice, x);
    Dim missing = dim_of(value_size(like, 1) - value_size(x, 1));
    return build_pad_axis(import->builder, x, 1, dim_of(0), missing, NULL);
}

static Value *import_shortcut(Import *import) {
    Builder *builder = import->builder;
    import_choice(import, "weights_type", (const char *[]){"none", NULL}, 0);
    import_ignore(import, "weights_normalization");
    Value *x = darknet_image(import, 0);
    Value *sum = scaled(builder, x, import_real(import, "alpha", 1));
    for (int i = 1; i < import->input_count; i++) {
        Value *other = fitted_to(import, darknet_image(import, i), x);
        sum = BUILD(builder, OP_ADD, sum, scaled(builder, other, import_real(import, "beta", 1)));
    }
    return sum;
}

// Multiplies the layer `from` by the previous one, which has size 1 along the variant's axes.
static Value *import_product(Import *import) {
    Context *context = import->context;
    Axes shared = (Axes)import->variant;
    if (shared && import_integer(import, "scale_wh", 0))
        shared = AXIS(1);
    Value *factors = darknet_image(import, 0), *x = darknet_image(import, 1);
    Shape wanted = *value_shape(x);
    for (int axis = 1; axis < 4; axis++)
        wanted.dims[axis] = axes_have(shared, axis) ? dim_of(1) : wanted.dims[axis];
    REQUIRE(context, import->input_count == 2, "its 'from' must name one layer");
    REQUIRE(context, shape_may_equal(value_shape(factors), &wanted),
            "the previous layer must give %s, but gives %s", shape_text(context, &wanted),
            shape_text(context, value_shape(factors)));
    return BUILD(import->builder, OP_MULTIPLY, x, factors);
}

static Value *import_upsample(Import *import) {
    Value *x = darknet_image(import, 0);
    Dim stride = dim_of(import_positive(import, "stride", 2));
    Attributes resize = {.shape = *value_shape(x), .axes = AXIS(2) | AXIS(3)};
    for (int axis = 2; axis < 4; axis++)
        resize.shape.dims[axis] = dim_multiply(import->context, value_dim(x, axis), stride);
    x = scaled(import->builder, x, import_real(import, "scale", 1));
    return BUILD_WITH(import->builder, OP_RESIZE, &resize, x);
}

// The shape with `stride` times fewer rows and columns, or more if `is_reversed`, and as many
// numbers.
static Shape reorganized(Context *context, const Shape *shape, int stride, bool is_reversed) {
    Shape result = *shape;
    for (int axis = 1; axis < 4; axis++) {
        Dim size = shape->dims[axis],
            factor = dim_of(axis == 1 ? (int64_t)stride * stride : stride);
        bool grows = (axis == 1) != is_reversed;
        REQUIRE(context, grows || !dim_is_known(size) || dim_value(size) % dim_value(factor) == 0,
                "its stride of %d doesn't divide %s", stride, shape_text(context, shape));
        result.dims[axis] = (grows ? dim_multiply : dim_floor_divide)(context, size, factor);
    }
    return result;
}

static Value *import_space_to_depth(Import *import) {
    darknet_refuse(import, "reverse");
    return BUILD_WITH(import->builder, OP_SPACE_TO_DEPTH,
                      ATTRIBUTES(.size = import_positive(import, "stride", 1)),
                      darknet_image(import, 0));
}

// YOLOv2's [reorg] runs space-to-depth on its input's memory as if that had larger images.
static Value *import_reorg(Import *import) {
    Builder *builder = import->builder;
    Value *x = darknet_image(import, 0);
    Attributes block = {.size = import_positive(import, "stride", 1)};
    if (import_integer(import, "reverse", 0))
        return BUILD_WITH(builder, OP_DEPTH_TO_SPACE, &block, x);
    Shape larger = reorganized(import->context, value_shape(x), block.size, true);
    Shape smaller = reorganized(import->context, value_shape(x), block.size, false);
    x = BUILD_WITH(builder, OP_SPACE_TO_DEPTH, &block, build_reshape(builder, x, larger));
    return build_reshape(builder, x, smaller);
}

// The centre, taken from 0..1 to -1..1 unless `noadjust`.
static Value *import_crop(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    import_ignore(import, "flip angle saturation exposure shift");
    Value *x = darknet_image(import, 0);
    for (int axis = 2; axis < 4; axis++) {
        Dim size = dim_of(import_positive(import, axis == 2 ? "crop_height" : "crop_width", 1));
        Dim margin = dim_subtract(context, value_dim(x, axis), size);
        x = build_slice(builder, x, axis, dim_floor_divide(context, margin, dim_of(2)), size);
    }
    if (import_integer(import, "noadjust", 0))
        return x;
    return build_with_scalar(builder, OP_ADD, scaled(builder, x, 2), -1);
}

static Value *import_dropout(Import *import) {
    import_ignore(import, "dropblock dropblock_size_rel dropblock_size_abs");
    return BUILD_WITH(import->builder, OP_DROPOUT,
                      ATTRIBUTES(.rate = import_real(import, "probability", 0.2)),
                      import_input(import, 0));
}

static Value *import_cost(Import *import) {
    import_ignore(import, "type scale ratio noobj thresh");
    return import_identity(import);
}

const ImportRow darknet_layers[] = {
    {"activation", import_activation},
    {"avgpool", import_global_pool},
    {"batchnorm", import_batch_norm},
    {"connected", import_connected},
    {"convolutional", import_convolution},
    {"cost", import_cost},
    {"crop", import_crop},
    {"dropout", import_dropout},
    {"local_avgpool", import_pool, REDUCTION_MEAN},
    {"maxpool", import_pool, REDUCTION_MAXIMUM},
    {"reorg", import_reorg},
    {"reorg3d", import_space_to_depth},
    {"route", import_route},
    {"sam", import_product, 0},
    {"scale_channels", import_product, AXIS(2) | AXIS(3)},
    {"shortcut", import_shortcut},
    {"softmax", import_softmax},
    {"upsample", import_upsample},
    {0},
};
