// Keras 1 had other names for most layers and settings. Its weights are laid out differently too,
// which the rows for convolutions and recurrent layers see to.
#include "import/keras/model.h"

static const char *const class_names[][2] = {
    {"Convolution1D", "Conv1D"},       {"Convolution2D", "Conv2D"},
    {"Convolution3D", "Conv3D"},       {"AtrousConvolution1D", "Conv1D"},
    {"AtrousConvolution2D", "Conv2D"}, {"SeparableConvolution2D", "SeparableConv2D"},
    {"TimeDistributedDense", "Dense"},
};

static const char *const merge_modes[][2] = {
    {"sum", "Add"},     {"mul", "Multiply"},       {"ave", "Average"},
    {"max", "Maximum"}, {"concat", "Concatenate"}, {"dot", "Dot"},
};

// A setting that becomes nothing has no bearing on inference.
static const char *const setting_names[][2] = {
    {"output_dim", "units"},
    {"bias", "use_bias"},
    {"nb_filter", "filters"},
    {"filter_length", "kernel_size"},
    {"subsample", "strides"},
    {"subsample_length", "strides"},
    {"stride", "strides"},
    {"atrous_rate", "dilation_rate"},
    {"border_mode", "padding"},
    {"pool_length", "pool_size"},
    {"length", "size"},
    {"inner_activation", "recurrent_activation"},
    {"consume_less", "implementation"},
    {"p", "rate"},
    {"sigma", "stddev"},
    {"input_dtype", "dtype"},
    {"init"},
    {"inner_init"},
    {"forget_bias_init"},
    {"dropout"},
    {"dropout_W"},
    {"dropout_U"},
    {"input_length"},
    {"input_dim"},
    {"nb_row"},
    {"nb_col"},
    {"kernel_dim1"},
    {"kernel_dim2"},
    {"kernel_dim3"},
    {"dim_ordering"},
};

// A Merge with a function, or of whole models, keeps its name and is refused by it.
static void upgrade_merge(Keras *keras, Layer *layer) {
    Argument old = layer->config;
    const char *mode = argument_string(argument_find(&old, "mode"));
    const char *operation = keras_renamed(merge_modes, COUNT_OF(merge_modes), mode);
    if (operation == mode || layer->parts.count)
        return;
    layer->operation = operation;
    layer->config = (Argument){ARGUMENT_DICTIONARY};
    if (string_equal(mode, "concat"))
        argument_set(keras->context->arena, &layer->config, "axis",
                     *argument_find(&old, "concat_axis"));
    if (string_equal(mode, "dot"))
        argument_set(keras->context->arena, &layer->config, "axes",
                     *argument_find(&old, "dot_axes"));
}

void keras_upgrade_layer(Keras *keras, Layer *layer) {
    static const char *const kernel_keys[] = {"nb_row", "nb_col", "kernel_dim1", "kernel_dim2",
                                              "kernel_dim3"};
    Arena *arena = keras->context->arena;
    if (string_equal(layer->operation, "Merge")) {
        upgrade_merge(keras, layer);
        return;
    }
    layer->operation = keras_renamed(class_names, COUNT_OF(class_names), layer->operation);
    Argument old = layer->config;
    layer->config = (Argument){ARGUMENT_DICTIONARY};
    bool is_embedding = string_equal(layer->operation, "Embedding");
    FOR_EACH (Argument, setting, old.items) {
        if (!is_embedding || !string_ends_with(setting.key, "put_dim"))
            setting.key = keras_renamed(setting_names, COUNT_OF(setting_names), setting.key);
        if (setting.key)
            PUSH(arena, layer->config.items, setting);
    }

    Argument kernel = {ARGUMENT_LIST};
    for (size_t i = 0; i < COUNT_OF(kernel_keys); i++)
        if (argument_find(&old, kernel_keys[i])->kind)
            PUSH(arena, kernel.items, *argument_find(&old, kernel_keys[i]));
    if (kernel.items.count)
        argument_set(arena, &layer->config, "kernel_size", kernel);
    const char *ordering = argument_string(argument_find(&old, "dim_ordering"));
    if (!ordering)
        return;
    bool is_first = string_equal(ordering, "th");
    *(is_first ? &keras->has_theano_ordering : &keras->has_tensorflow_ordering) = true;
    argument_set(arena, &layer->config, "data_format",
                 argument_of_string(is_first ? "channels_first" : "channels_last"));
}
