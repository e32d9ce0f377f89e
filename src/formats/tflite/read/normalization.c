// Softmax and the norms.
#include "formats/tflite/read/reader.h"

static Axes last_axis(Import *import) {
    return AXIS(axis_checked(import->context, -1, value_rank(import_input(import, 0))));
}

// Under quantization, beta only changes the scale.
static Value *import_softmax(Import *import) {
    Value *x = import_input(import, 0);
    const Quantization *stored = x->type.quantization;
    float beta = tflite_options(import)->beta;
    if (beta != 1 && stored)
        x = tflite_reinterpreted(import->builder, x,
                                 quantization_single(import->context, stored->storage,
                                                     stored->scales[0] * beta,
                                                     stored->zero_points[0]));
    else if (beta != 1)
        x = build_with_scalar(import->builder, OP_MULTIPLY, x, beta);
    return TFLITE_BUILD(import, OP_SOFTMAX, ATTRIBUTES(.axes = last_axis(import)), OPERANDS(x));
}

static Value *import_over_last_axis(Import *import) {
    Attributes attributes = {
        .axes = last_axis(import),
        .epsilon = import->variant == OP_L2_NORMALIZE ? 1e-12 : tflite_options(import)->epsilon};
    return tflite_activated(
        import, TFLITE_BUILD(import, (Operator)import->variant, &attributes, ALL_OPERANDS(import)));
}

static Value *import_local_response(Import *import) {
    const BuiltinOptions *options = tflite_options(import);
    int size = checked_int(import->context, 2 * (int64_t)options->radius + 1);
    Attributes attributes = {.neighbours = size,
                             .strength = (double)options->alpha * size,
                             .exponent = options->beta,
                             .epsilon = options->bias,
                             .channels_last = true};
    return TFLITE_BUILD(import, OP_LOCAL_RESPONSE_NORM, &attributes, ALL_OPERANDS(import));
}

// With three axes, Circle's instance norm has its channels first.
static Value *import_instance_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *vectors[2];
    bool channels_last = value_rank(x) != 3;
    Dim channels = value_dim(x, channels_last ? -1 : 1);
    for (int i = 0; i < 2; i++) {
        Value *given = import_input(import, 1 + i);
        given =
            build_reshape(builder, given, SHAPE(shape_count(import->context, value_shape(given))));
        vectors[i] = build_expand(builder, given, SHAPE(channels));
    }
    Attributes attributes = {
        .groups = checked_int(import->context,
                              dim_required(import->context, channels, "the number of channels")),
        .epsilon = tflite_options(import)->epsilon,
        .channels_last = channels_last};
    return tflite_activated(import, TFLITE_BUILD(import, OP_GROUP_NORM, &attributes,
                                                 OPERANDS(x, vectors[0], vectors[1])));
}

const ImportRow tflite_normalization_imports[] = {
    {"SOFTMAX", import_softmax, 0},
    {"LOG_SOFTMAX", import_over_last_axis, OP_LOG_SOFTMAX},
    {"L2_NORMALIZATION", import_over_last_axis, OP_L2_NORMALIZE},
    {"RMS_NORM", import_over_last_axis, OP_RMS_NORM},
    {"LOCAL_RESPONSE_NORMALIZATION", import_local_response, 0},
    {"INSTANCE_NORM", import_instance_norm, 0},
    {0},
};
