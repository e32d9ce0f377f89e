// tf.keras records a TensorFlow function that is called on its tensors as a layer: by the
// function's name from TensorFlow 2.4 on, and before that as a node of a graph. Both get the row of
// the function, as in "tf.reduce_mean".
#include "import/keras/model.h"
#include "wire/base64.h"

#include <string.h>

// The graph operators whose function is not simply their name in snake case.
static const char *const function_names[][2] = {
    {"AddV2", "add"},
    {"Sub", "subtract"},
    {"Mul", "multiply"},
    {"RealDiv", "truediv"},
    {"FloorMod", "floormod"},
    {"Neg", "negative"},
    {"Sum", "reduce_sum"},
    {"Mean", "reduce_mean"},
    {"Prod", "reduce_prod"},
    {"Max", "reduce_max"},
    {"Min", "reduce_min"},
    {"ArgMax", "argmax"},
    {"ArgMin", "argmin"},
    {"MatMul", "matmul"},
    {"BatchMatMul", "matmul"},
    {"BatchMatMulV2", "matmul"},
    {"ConcatV2", "concat"},
    {"Pack", "stack"},
    {"Unpack", "unstack"},
    {"GatherV2", "gather"},
    {"SelectV2", "where"},
    {"MirrorPad", "pad"},
    {"ResizeBilinear", "image.resize_bilinear"},
    {"ResizeNearestNeighbor", "image.resize_nearest_neighbor"},
};

static const char *const argument_names[][2] = {
    {"DstT", "dtype"},
    {"squeeze_dims", "axis"},
    {"adj_x", "transpose_a"},
    {"adj_y", "transpose_b"},
    {"num_split", "num_or_size_splits"},
};

// The same function is exported under many names. These two meant something else in TensorFlow 1.
static const char *short_name(const char *function) {
    static const char *const aliases[][2] = {
        {"eq", "equal"}, {"ne", "not_equal"}, {"floordiv", "floor_div"}, {"divide", "truediv"}};
    static const char *const changed[] = {"compat.v1.image.resize", "compat.v1.where", NULL};
    static const char *const prefixes[] = {"compat.v1.", "compat.v2.", "math.",
                                           "nn.",        "linalg.",    "__operators__."};
    for (size_t i = 0; string_index(changed, function) < 0 && i < COUNT_OF(prefixes); i++)
        if (string_starts_with(function, prefixes[i]))
            function += strlen(prefixes[i]);
    return keras_renamed(aliases, COUNT_OF(aliases), function);
}

// An AttrValue as protobuf's JSON has it: one field, named after its type.
static Argument attribute_value(Arena *arena, const Argument *field) {
    static const char *const types[][2] = {{"DT_FLOAT", "float32"},  {"DT_HALF", "float16"},
                                           {"DT_DOUBLE", "float64"}, {"DT_INT32", "int32"},
                                           {"DT_INT64", "int64"},    {"DT_UINT8", "uint8"},
                                           {"DT_BOOL", "bool"}};
    if (field->kind == ARGUMENT_DICTIONARY)
        return field->items.count ? attribute_value(arena, argument_at(field, 0))
                                  : (Argument){ARGUMENT_NONE};
    Argument value = argument_copy(arena, field);
    Arguments leaves = argument_leaves(arena, &value);
    for (size_t i = 0; i < leaves.count; i++) {
        const char *text = argument_string(leaves.items[i]);
        int64_t integer = 0;
        if (text && string_equal(field->key, "i") && string_to_integer(text, &integer))
            *leaves.items[i] = argument_of_integer(integer);
        if (text && string_equal(field->key, "s"))
            leaves.items[i]->text = string_from_bytes(arena, base64_decode(arena, text));
        if (text && string_equal(field->key, "type"))
            leaves.items[i]->text = keras_renamed(types, COUNT_OF(types), text);
    }
    return value;
}

// These repeat what the operands show, or concern gradients and devices.
static bool is_redundant(const char *key) {
    return key[0] == 'T' || key[0] == '_' || string_starts_with(key, "grad_") ||
           string_equal(key, "N") || string_equal(key, "SrcT") || string_equal(key, "Index");
}

static const char *unwrap_node(Arena *arena, Layer *layer, const Argument *node) {
    const Argument *attributes = argument_find(node, "attr");
    FOR_EACH_ITEM (const Argument, attribute, attributes->items)
        if (attribute->key && !is_redundant(attribute->key))
            argument_set(arena, &layer->config,
                         keras_renamed(argument_names, COUNT_OF(argument_names), attribute->key),
                         attribute_value(arena, attribute));
    const char *operation = argument_string(argument_find(node, "op"));
    if (!operation)
        return NULL;
    return keras_snake_case(arena,
                            keras_renamed(function_names, COUNT_OF(function_names), operation));
}

void keras_unwrap_operator(Keras *keras, Layer *layer) {
    static const char *const classes[] = {"TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer",
                                          NULL};
    Arena *arena = keras->context->arena;
    if (string_index(classes, layer->operation) < 0)
        return;
    Argument config = layer->config;
    layer->kind = LAYER_OPERATOR;
    layer->config = (Argument){ARGUMENT_DICTIONARY};
    layer->constants = *argument_find(&config, "constants");
    const char *function = argument_string(argument_find(&config, "function"));
    function = function ? short_name(function)
                        : unwrap_node(arena, layer, argument_find(&config, "node_def"));
    REQUIRE(keras->context, function, "layer '%s' names no function", layer->name);
    layer->operation = string_format(arena, "tf.%s", function);
}

Argument keras_graph_operands(Keras *keras, const Layer *layer, const Argument *tensors) {
    static const char *const variadic[] = {"tf.concat", "tf.stack", "tf.add_n", NULL};
    Arena *arena = keras->context->arena;
    Arguments inputs = argument_tensors(arena, tensors);
    Argument operands = {ARGUMENT_LIST};
    for (size_t taken = 0;;) {
        const Argument *constant =
            argument_find(&layer->constants, string_format(arena, "%zu", operands.items.count));
        if (!constant->kind && taken == inputs.count)
            break;
        PUSH(arena, operands.items, constant->kind ? *constant : *inputs.items[taken++]);
    }
    size_t count = operands.items.count;
    Argument arranged = {ARGUMENT_LIST};
    if (count && string_index(variadic, layer->operation) >= 0) {
        operands.items.count -= string_equal(layer->operation, "tf.concat");
        PUSH(arena, arranged.items, operands);
        if (operands.items.count < count)
            PUSH(arena, arranged.items, operands.items.items[count - 1]);
    } else if (count == 2 && string_equal(layer->operation, "tf.split")) {
        PUSH(arena, arranged.items, operands.items.items[1]);
        PUSH(arena, arranged.items, *argument_find(&layer->config, "num_or_size_splits"));
        PUSH(arena, arranged.items, operands.items.items[0]);
    }
    return arranged.items.count ? arranged : operands;
}
