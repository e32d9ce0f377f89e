// The layers without weights.
#include "formats/nntrainer/read/reader.h"

#include <float.h>
#include <math.h>

#define SAMPLE_AXES (AXIS(1) | AXIS(2) | AXIS(3))

static Value *less_reduced(Builder *builder, Value *x, Reduction reduction, Axes axes) {
    return BUILD(builder, OP_SUBTRACT, x, build_reduce(builder, x, reduction, axes, true));
}

// `normalization` takes the whole batch to 0..1. `standardization` centres each sample and divides
// it by its L2 norm over its count, which is not its deviation.
static Value *import_model_input(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    if (import_flag(import, "normalization", false)) {
        x = less_reduced(builder, x, REDUCTION_MINIMUM, axes_range(0, 4));
        Value *range = build_reduce(builder, x, REDUCTION_MAXIMUM, axes_range(0, 4), true);
        x = BUILD(builder, OP_DIVIDE, x, build_with_scalar(builder, OP_MAXIMUM, range, FLT_MIN));
    }
    if (import_flag(import, "standardization", false)) {
        Dim count = shape_product(import->context, value_shape(x), 1, 4);
        x = less_reduced(builder, x, REDUCTION_MEAN, SAMPLE_AXES);
        Value *norm = build_reduce(builder, x, REDUCTION_L2, SAMPLE_AXES, true);
        Value *size =
            build_cast(builder, build_size(builder, ELEMENT_INT32, count), ELEMENT_FLOAT32);
        x = BUILD(builder, OP_DIVIDE, x, BUILD(builder, OP_DIVIDE, norm, size));
    }
    return x;
}

static Value *import_pooling(Import *import) {
    static const char *const kinds[] = {"max", "average", "global_max", "global_average", NULL};
    int kind = import_choice(import, "pooling", kinds, -1);
    REQUIRE(import->context, kind >= 0, "it lacks the key 'pooling'");
    Value *x = import_input(import, 0);
    Attributes window = {.reduction = kind % 2 ? REDUCTION_MEAN : REDUCTION_MAXIMUM,
                         .dilations = {1, 1}};
    if (string_starts_with(kinds[kind], "global")) {
        import_ignore(import, "pool_size stride padding");
        return build_reduce(import->builder, x, window.reduction, AXIS(2) | AXIS(3), true);
    }
    nntrainer_pair(import, "pool_size", 0, window.kernel);
    nntrainer_pair(import, "stride", 1, window.strides);
    nntrainer_pad(import, &window, window.kernel);
    return BUILD_WITH(import->builder, OP_POOL, &window, x);
}

static Value *import_upsample(Import *import) {
    Value *x = import_input(import, 0);
    int factors[2];
    nntrainer_pair(import, "kernel_size", 0, factors);
    Attributes resize = {.shape = *value_shape(x), .axes = AXIS(2) | AXIS(3)};
    if (import_choice(import, "upsample", (const char *[]){"nearest", "bilinear", NULL}, 0)) {
        resize.interpolation = INTERPOLATION_LINEAR;
        resize.coordinates = COORDINATES_HALF_PIXEL;
    }
    for (int i = 0; i < 2; i++)
        resize.shape.dims[2 + i] =
            dim_multiply(import->context, value_dim(x, 2 + i), dim_of(factors[i]));
    return BUILD_WITH(import->builder, OP_RESIZE, &resize, x);
}

static Value *import_flatten(Import *import) {
    int first = import_positive(import, "start_dimension", 1);
    int last = import_positive(import, "end_dimension", 3);
    REQUIRE(import->context, first <= last && last <= 3, "it can't merge the axes %d to %d", first,
            last);
    return nntrainer_flattened(import->builder, import_input(import, 0), first, last);
}

static Value *import_reshape(Import *import) {
    Value *x = import_input(import, 0);
    const char *target = import_string(import, "target_shape", "");
    if (string_equal(target, "-1"))
        return nntrainer_flattened(import->builder, x, 1, 3);
    Shape shape = nntrainer_shape(import->context, target);
    shape.dims[0] = value_dim(x, 0);
    return build_reshape(import->builder, x, shape);
}

static Value *import_permute(Import *import) {
    Integers given = import_integers(import, "direction");
    REQUIRE(import->context, given.count == 3, "it needs 'direction' as an order of 1, 2 and 3");
    int64_t axes[] = {0, given.items[0], given.items[1], given.items[2]};
    return build_transpose(import->builder, import_input(import, 0),
                           permutation_checked(import->context, axes, 4));
}

// Positions count from 1.
static Value *import_slice(Import *import) {
    int axis = nntrainer_axis(import, 0);
    int start = import_positive(import, "start_index", 0);
    int end = import_positive(import, "end_index", 0);
    return build_slice(import->builder, import_input(import, 0), axis, dim_of(start - 1),
                       dim_of(end - start));
}

static Value *import_concat(Import *import) {
    int axis = nntrainer_axis(import, dim_is(value_dim(import_input(import, 0), 1), 1) ? 1 : 3);
    return build_concat(import->builder, import->inputs, import->input_count, axis);
}

static Value *import_split(Import *import) {
    Value *x = import_input(import, 0);
    int axis = nntrainer_axis(import, 0);
    int64_t count = import_attribute(import, "split_number")
                        ? import_positive(import, "split_number", 0)
                        : value_size(x, axis);
    REQUIRE(import->context, count <= NNTRAINER_MOST_OUTPUTS, "it has too many outputs");
    return build_split_evenly(import->builder, x, axis, (int)count);
}

static Value *import_each(Import *import) {
    import_input(import, 0);
    return value_bundle(import->context, import->inputs, import->input_count);
}

static Value *import_multiout(Import *import) {
    Value **copies = NEW_ARRAY(import->context->arena, Value *, import->output_count);
    for (int i = 0; i < import->output_count; i++)
        copies[i] = import_input(import, 0);
    return value_bundle(import->context, copies, import->output_count);
}

// Without `split_number`, the groups are the least divisor of the channels.
static Value *import_channel_shuffle(Import *import) {
    Value *x = import_input(import, 0);
    int groups = import_int(import, "split_number", 0);
    int channels = checked_int(import->context, value_size(x, 1));
    for (int divisor = 2; !groups && divisor <= channels / divisor; divisor++)
        groups = channels % divisor ? 0 : divisor;
    REQUIRE(import->context, groups > 1, "it needs a split_number that divides its channels");
    return BUILD_WITH(import->builder, OP_CHANNEL_SHUFFLE, ATTRIBUTES(.axis = 1, .groups = groups),
                      x);
}

static Value *import_reduce(Import *import) {
    return build_reduce(import->builder, import_input(import, 0), (Reduction)import->variant,
                        AXIS(nntrainer_axis(import, 0)), true);
}

static Value *import_power(Import *import) {
    return build_with_scalar(import->builder, OP_POWER, import_input(import, 0),
                             import_real(import, "exponent", 1));
}

static Value *import_softmax(Import *import) {
    return BUILD_WITH(import->builder, OP_SOFTMAX, ATTRIBUTES(.axes = AXIS(3)),
                      import_input(import, 0));
}

static Value *import_dropout(Import *import) {
    return BUILD_WITH(import->builder, OP_DROPOUT,
                      ATTRIBUTES(.rate = import_real(import, "dropout_rate", 0)),
                      import_input(import, 0));
}

static Value *import_augmentation(Import *import) {
    import_ignore(import, "flip_direction random_translate");
    return import_identity(import);
}

// x / (norm + epsilon)
static Value *import_l2_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Value *norm = build_reduce(builder, x, REDUCTION_L2, SAMPLE_AXES, true);
    return BUILD(builder, OP_DIVIDE, x,
                 build_with_scalar(builder, OP_ADD, norm, import_real(import, "epsilon", 0.001)));
}

// The inputs are the queries, the values, and the keys if those are not the values.
static Value *import_attention(Import *import) {
    Value *values = import_input(import, 1);
    Value *keys = import->input_count > 2 ? import_input(import, 2) : values;
    bool is_scaled = import_flag(import, "scaled_dot_product", false);
    Attributes attributes = {.scale = is_scaled ? 1 / sqrt((double)value_size(keys, 3)) : 1,
                             .causal = import_flag(import, "causal_mask", false)};
    return BUILD_WITH(import->builder, OP_ATTENTION, &attributes, import_input(import, 0), keys,
                      values);
}

// Adds sin(time / 10000^(feature / width)) to each even feature, and the cosine to the next one.
static Value *import_positional_encoding(Import *import) {
    import_ignore(import, "max_timestep");
    Value *x = import_input(import, 0);
    int64_t sizes[] = {value_size(x, 2), value_size(x, 3)};
    Tensor table = tensor_allocate(import->context, ELEMENT_FLOAT32, 2, sizes);
    float *numbers = tensor_memory(&table);
    for (int64_t time = 0; time < sizes[0]; time++) {
        for (int64_t feature = 0; feature < sizes[1]; feature++) {
            double angle = (double)time / pow(10000, (double)(feature & ~1) / (double)sizes[1]);
            *numbers++ = (float)(feature % 2 ? cos(angle) : sin(angle));
        }
    }
    return BUILD(import->builder, OP_ADD, x, build_constant(import->builder, &table));
}

const ImportRow nntrainer_plain_layers[] = {
    {"activation", import_identity}, // its key is one that every layer has
    {"add", import_directly, OP_ADD},
    {"addition", import_sum_of_inputs},
    {"attention", import_attention},
    {"channel_shuffle", import_channel_shuffle},
    {"concat", import_concat},
    {"constant_derivative", import_identity},
    {"cos", import_directly, OP_COS},
    {"cross_sigmoid", import_directly, OP_SIGMOID},
    {"cross_softmax", import_softmax},
    {"divide", import_directly, OP_DIVIDE},
    {"dropout", import_dropout},
    {"flatten", import_flatten},
    {"identity", import_each},
    {"input", import_model_input},
    {"matmul", import_directly, OP_MATMUL},
    {"mse", import_identity},
    {"multiout", import_multiout},
    {"multiply", import_directly, OP_MULTIPLY},
    {"negative", import_directly, OP_NEGATE},
    {"permute", import_permute},
    {"pooling2d", import_pooling},
    {"positional_encoding", import_positional_encoding},
    {"pow", import_power},
    {"preprocess_flip", import_augmentation},
    {"preprocess_l2norm", import_l2_norm},
    {"preprocess_translate", import_augmentation},
    {"reduce_mean", import_reduce, REDUCTION_MEAN},
    {"reduce_sum", import_reduce, REDUCTION_SUM},
    {"reshape", import_reshape},
    {"sin", import_directly, OP_SIN},
    {"slice", import_slice},
    {"split", import_split},
    {"sqrt", import_directly, OP_SQRT},
    {"subtract", import_directly, OP_SUBTRACT},
    {"tan", import_directly, OP_TAN},
    {"upsample2d", import_upsample},
    {0},
};
