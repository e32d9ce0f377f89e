// The layers that compute without weights.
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

static Value *import_each(Import *import) {
    import_input(import, 0);
    return value_bundle(import->context, import->inputs, import->input_count);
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

const ImportRow nntrainer_elementwise_imports[] = {
    {"activation", import_identity},
    // its key is one that every layer has
    {"add", import_directly, OP_ADD},
    {"addition", import_variadic, OP_ADD},
    {"attention", import_attention},
    {"constant_derivative", import_identity},
    {"cos", import_directly, OP_COS},
    {"cross_sigmoid", import_directly, OP_SIGMOID},
    {"cross_softmax", import_softmax},
    {"divide", import_directly, OP_DIVIDE},
    {"dropout", import_dropout},
    {"identity", import_each},
    {"input", import_model_input},
    {"matmul", import_directly, OP_MATMUL},
    {"mse", import_identity},
    {"multiout", import_copies},
    {"multiply", import_directly, OP_MULTIPLY},
    {"negative", import_directly, OP_NEGATE},
    {"positional_encoding", import_positional_encoding},
    {"pow", import_power},
    {"preprocess_flip", import_augmentation},
    {"preprocess_l2norm", import_l2_norm},
    {"preprocess_translate", import_augmentation},
    {"reduce_mean", import_reduce, REDUCTION_MEAN},
    {"reduce_sum", import_reduce, REDUCTION_SUM},
    {"sin", import_directly, OP_SIN},
    {"sqrt", import_directly, OP_SQRT},
    {"subtract", import_directly, OP_SUBTRACT},
    {"tan", import_directly, OP_TAN},
    {0},
};
