// Masking, scaling, and the layers that act only in training.
#include "import/keras/call.h"

// The number of boundaries that are not above x.
static Value *import_discretization(Import *import) {
    static const char *const modes[] = {"int", NULL};
    Builder *builder = import->builder;
    import_ignore(import, "num_bins epsilon sparse");
    import_choice(import, "output_mode", modes, 0);
    Value *x = build_cast(builder, keras_input(import), ELEMENT_FLOAT32);
    Axes last = AXIS(value_rank(x));
    Value *is_past = BUILD(builder, OP_GREATER_EQUAL, build_unsqueeze(builder, x, last),
                           keras_operand(import, BY_NAME, "bin_boundaries", ELEMENT_FLOAT32));
    Value *count = build_reduce(builder, build_cast(builder, is_past, ELEMENT_INT32), REDUCTION_SUM,
                                last, false);
    return keras_version(import) >= 3 ? count : build_cast(builder, count, ELEMENT_INT64);
}

static Value *import_masking(Import *import) {
    Builder *builder = import->builder;
    Value *x = keras_input(import);
    Axes last = AXIS(axis_checked(import->context, -1, value_rank(x)));
    Value *differs =
        build_with_scalar(builder, OP_NOT_EQUAL, x, import_real(import, "mask_value", 0));
    Value *mask = build_reduce(builder, differs, REDUCTION_MAXIMUM, last, true);
    keras_set_mask(import, 0, build_squeeze(builder, mask, last));
    return BUILD(builder, OP_SELECT, mask, x, build_scalar_like(builder, x, 0));
}

static Value *import_identity_layer(Import *import) {
    import_ignore(import, "l1 l2");
    return keras_keep_mask(import, keras_input(import));
}

static Value *import_dropout(Import *import) {
    keras_require_inference(import);
    import_ignore(import, "noise_shape data_format");
    Attributes dropout = {.rate = import_real(import, "rate", 0)};
    return keras_keep_mask(import,
                           BUILD_WITH(import->builder, OP_DROPOUT, &dropout, keras_input(import)));
}

// Noise and augmentation, whose settings all concern training.
static Value *import_training_aid(Import *import) {
    keras_require_inference(import);
    for (size_t i = 0; i < import->node->attributes.count; i++)
        import->node->attributes.items[i].was_read = true;
    Value *x = keras_real_input(import);
    return import->variant ? keras_keep_mask(import, x) : x;
}

// Two layers that ConvNeXt and Inception-ResNet bring with them in keras.applications.
static Value *import_layer_scale(Import *import) {
    import_ignore(import, "init_values");
    Value *gamma = keras_weight(import, "gamma", SIZES(keras_size(import, "projection_dim")));
    return BUILD(import->builder, OP_MULTIPLY, keras_input(import), gamma);
}

static Value *import_scaled_residual(Import *import) {
    const Argument *pair = keras_argument(import, 0, "inputs");
    Value *x = keras_value(import, argument_at(pair, 0), ELEMENT_NONE);
    Value *residual = keras_value(import, argument_at(pair, 1), ELEMENT_NONE);
    REQUIRE(import->context, x && residual && pair->items.count == 2, "it takes two tensors");
    double scale = import_real(import, "scale", 1);
    return BUILD(import->builder, OP_ADD, x,
                 build_with_scalar(import->builder, OP_MULTIPLY, residual, scale));
}

static Value *import_stochastic_depth(Import *import) {
    keras_require_inference(import);
    import_ignore(import, "drop_path_rate");
    return keras_input(import);
}

enum { DROPS_MASK, KEEPS_MASK };

const ImportRow keras_elementwise_layers_imports[] = {
    {"Discretization", import_discretization},
    {"Masking", import_masking},
    {"Identity", import_identity_layer},
    {"ActivityRegularization", import_identity_layer},
    {"Dropout", import_dropout},
    {"SpatialDropout1D", import_dropout},
    {"SpatialDropout2D", import_dropout},
    {"SpatialDropout3D", import_dropout},
    {"AlphaDropout", import_training_aid, KEEPS_MASK},
    {"GaussianDropout", import_training_aid, KEEPS_MASK},
    {"GaussianNoise", import_training_aid, KEEPS_MASK},
    {"AugMix", import_training_aid, DROPS_MASK},
    {"CutMix", import_training_aid, DROPS_MASK},
    {"MixUp", import_training_aid, DROPS_MASK},
    {"RandAugment", import_training_aid, DROPS_MASK},
    {"RandomBrightness", import_training_aid, DROPS_MASK},
    {"RandomColorDegeneration", import_training_aid, DROPS_MASK},
    {"RandomColorJitter", import_training_aid, DROPS_MASK},
    {"RandomContrast", import_training_aid, DROPS_MASK},
    {"RandomElasticTransform", import_training_aid, DROPS_MASK},
    {"RandomErasing", import_training_aid, DROPS_MASK},
    {"RandomFlip", import_training_aid, DROPS_MASK},
    {"RandomGaussianBlur", import_training_aid, DROPS_MASK},
    {"RandomGrayscale", import_training_aid, DROPS_MASK},
    {"RandomHeight", import_training_aid, DROPS_MASK},
    {"RandomHue", import_training_aid, DROPS_MASK},
    {"RandomInvert", import_training_aid, DROPS_MASK},
    {"RandomPerspective", import_training_aid, DROPS_MASK},
    {"RandomPosterization", import_training_aid, DROPS_MASK},
    {"RandomRotation", import_training_aid, DROPS_MASK},
    {"RandomSaturation", import_training_aid, DROPS_MASK},
    {"RandomSharpness", import_training_aid, DROPS_MASK},
    {"RandomShear", import_training_aid, DROPS_MASK},
    {"RandomTranslation", import_training_aid, DROPS_MASK},
    {"RandomWidth", import_training_aid, DROPS_MASK},
    {"RandomZoom", import_training_aid, DROPS_MASK},
    {"LayerScale", import_layer_scale},
    {"CustomScaleLayer", import_scaled_residual},
    {"StochasticDepth", import_stochastic_depth},
    {0},
};
