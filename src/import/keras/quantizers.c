// What a model's JSON says of quantization: the wrappers of TensorFlow's Model Optimization
// Toolkit, and the dtype policies of Keras 3. quantization.c builds what is listed here.
#include "import/keras/model.h"

#include <string.h>

static void add_weight(Keras *keras, Layer *layer, const char *stem, const char *ending) {
    Arena *arena = keras->context->arena;
    PUSH(arena, layer->weights, (Weight){string_format(arena, "%s%s", stem, ending)});
}

// Keras 3

// As in "int8_from_float32", or "int4/128" for blocks of that size.
bool keras_parse_storage(Keras *keras, Layer *layer, const char *policy) {
    static const char *const kinds[] = {"Dense", "Embedding", "EinsumDense", NULL};
    int kind = string_index(kinds, layer->operation);
    const char *mode = string_from_bytes(keras->context->arena,
                                         (Bytes){(const uint8_t *)policy, strcspn(policy, "_")});
    int64_t size = 0;
    if (kind >= 0 && string_equal(mode, "int8"))
        layer->storage.bits = 8;
    else if (kind >= 0 && !string_equal(layer->operation, "EinsumDense") &&
             string_starts_with(mode, "int4/") &&
             string_to_integer(mode + strlen("int4/"), &size) && (size > 0 || size == -1) &&
             size <= INT32_MAX)
        layer->storage = (Storage){4, MAXIMUM(size, 0)};
    return layer->storage.bits;
}

static void list_scales(Keras *keras, Layer *layer) {
    const char *main = layer->weights.items[0].name;
    add_weight(keras, layer, main, "_scale");
    if (layer->storage.block_size) {
        add_weight(keras, layer, main, "_zero");
        add_weight(keras, layer, "g_idx", "");
    }
}

// The toolkit

static void add_quantizer(Keras *keras, Layer *layer, Quantizer quantizer) {
    PUSH(keras->context->arena, layer->quantizers, quantizer);
    add_weight(keras, layer, quantizer.place, "_min");
    add_weight(keras, layer, quantizer.place, "_max");
}

static int64_t bits_in(const Argument *settings, const char *key) {
    const Argument *bits = argument_find(settings, key);
    return bits->kind ? bits->integer : 8;
}

static void list_input_quantizer(Keras *keras, Layer *layer) {
    static const char *const kinds[] = {"AllValuesQuantizer", "LastValueQuantizer",
                                        "MovingAverageQuantizer", NULL};
    const Argument *quantizer = argument_find(&layer->config, "quantizer");
    const Argument *settings = argument_find(quantizer, "config");
    const char *kind = argument_string(argument_find(quantizer, "class_name"));
    if (kind && string_index(kinds, kind) < 0)
        layer->problem = string_format(keras->context->arena,
                                       "its quantizer, %s, is Python, which is never run", kind);
    if (kind)
        add_quantizer(
            keras, layer,
            (Quantizer){"output", bits_in(settings, "num_bits"),
                        argument_is_true(argument_find(settings, "narrow_range"), false)});
    add_weight(keras, layer, "optimizer_step", "");
}

// The first wrapper lists a weight that it rounds after the others.
static void move_last(Layer *layer, const char *name) {
    Weight *weights = layer->weights.items;
    for (size_t i = 0; i + 1 < layer->weights.count; i++) {
        if (string_equal(weights[i].name, name)) {
            Weight moved = weights[i];
            weights[i] = weights[i + 1];
            weights[i + 1] = moved;
        }
    }
}

// The wrapper has put an object of its own in the place of the activation.
static void unwrap_activation(Keras *keras, Layer *layer, int64_t bits) {
    static const char *const before[] = {"softmax", "sigmoid", "tanh", "gelu", NULL};
    static const char *const after[] = {"linear", "relu", "swish", "gelu", NULL};
    const Layer *wrapper = keras_part(layer, "activation");
    if (!wrapper || !string_equal(wrapper->class_name, "QuantizeAwareActivation"))
        return;
    const Layer *inner = keras_part(wrapper, "activation");
    const char *name = argument_string(argument_find(&wrapper->config, "activation"));
    if (!name && !(inner && string_equal(inner->class_name, "NoOpActivation")))
        return;
    layer->parts.count = 0;
    argument_set(keras->context->arena, &layer->config, "activation",
                 argument_of_string(name ? name : "linear"));
    if (name && string_index(before, name) >= 0)
        add_quantizer(keras, layer, (Quantizer){"pre_activation", bits});
    if (name && string_index(after, name) >= 0)
        add_quantizer(keras, layer, (Quantizer){"post_activation", bits});
}

// `scheme` is the name of the configuration's class, without its number of bits.
static bool quantizes_output(const Layer *layer, const char *scheme, const Argument *settings) {
    static const char *const rounded[] = {"relu", "swish", "gelu", "relu6", NULL};
    bool is_asked = argument_is_true(argument_find(settings, "quantize_output"), true);
    const char *activation = argument_string(argument_find(&layer->config, "activation"));
    return is_asked && (!string_equal(scheme, "ActivationQuantizeConfig") ||
                        (activation && string_index(rounded, activation) >= 0));
}

static void unwrap(Keras *keras, Layer *layer) {
    static const char *const schemes[] = {
        "QuantizeConfig",           "ConvQuantizeConfig",   "ConvTransposeQuantizeConfig",
        "ActivationQuantizeConfig", "OutputQuantizeConfig", NULL};
    const Layer wrapper = *layer, *inner = keras_part(&wrapper, "layer");
    REQUIRE(keras->context, inner, "layer '%s' wraps no layer", layer->name);
    *layer = *inner;
    layer->name = wrapper.name;
    layer->role = NULL;
    const Argument *configuration = argument_find(&wrapper.config, "quantize_config");
    const Argument *settings = argument_find(configuration, "config");
    const char *kind = argument_string(argument_find(configuration, "class_name"));
    bool is_default = kind && (string_starts_with(kind, "Default8Bit") ||
                               string_starts_with(kind, "DefaultNBit"));
    const char *scheme = is_default ? kind + strlen("Default8Bit") : "";
    if (string_index(schemes, scheme) < 0 && !string_equal(kind, "NoOpQuantizeConfig"))
        layer->problem = string_format(keras->context->arena,
                                       "how it is quantized (%s) is Python, which is never run. "
                                       "Export a SavedModel and convert that",
                                       kind ? kind : "unnamed");

    Strings rounded = {0};
    FOR_EACH_ITEM (const Argument, attribute, argument_find(settings, "weight_attrs")->items) {
        const char *name = argument_string(attribute) ? argument_string(attribute) : "";
        bool is_kernel = string_starts_with(layer->operation, "DepthwiseConv");
        PUSH(keras->context->arena, rounded, is_kernel ? "kernel" : name);
        if (string_equal(wrapper.class_name, "QuantizeWrapper"))
            move_last(layer, rounded.items[rounded.count - 1]);
    }
    add_weight(keras, layer, "optimizer_step", "");
    FOR_EACH (const char *, name, rounded)
        add_quantizer(keras, layer, (Quantizer){name, bits_in(settings, "num_bits_weight"), true});
    int64_t bits = bits_in(settings, "num_bits_activation");
    unwrap_activation(keras, layer, bits);
    if (is_default && quantizes_output(layer, scheme, settings))
        add_quantizer(keras, layer, (Quantizer){"output", bits});
}

void keras_list_quantizers(Keras *keras, Layer *layer) {
    if (layer->storage.bits)
        list_scales(keras, layer);
    else if (string_equal(layer->class_name, "QuantizeLayer"))
        list_input_quantizer(keras, layer);
    else if (string_equal(layer->class_name, "QuantizeWrapper") ||
             string_equal(layer->class_name, "QuantizeWrapperV2"))
        unwrap(keras, layer);
}
