// The keys that several layers have.
#include "formats/nntrainer/read/reader.h"

#include <math.h>

int nntrainer_axis(Import *import, int fallback) {
    int axis = import_positive(import, "axis", fallback);
    REQUIRE(import->context, axis <= 3, "its axis must be 1, 2 or 3, but is %d", axis);
    return axis;
}

void nntrainer_pair(Import *import, const char *key, int fallback, int *pair) {
    Integers given = import_integers(import, key);
    for (size_t i = 0; i < 2; i++) {
        pair[i] = given.count == 2 ? checked_int(import->context, given.items[i]) : fallback;
        REQUIRE(import->context, pair[i] > 0 && (!given.count || given.count == 2),
                "it needs '%s' as a positive height and width, as in 2,2", key);
    }
}

// `valid`, `same`, one amount, an amount for each axis, or one for each side. A conv1d has the
// width alone, and also `causal`.
void nntrainer_pad(Import *import, Attributes *window, const int *kernel) {
    Context *context = import->context;
    bool is_flat = string_equal(import->row->name, "conv1d");
    const SourceAttribute *given = import_attribute(import, "padding");
    const char *word = given && given->count == 1 ? given->strings[0] : "";
    bool is_causal = is_flat && string_equal(word, "causal");
    if (!given || string_equal(word, "valid"))
        return;
    if (string_equal(word, "same") && !string_equal(import->row->name, "conv2dtranspose")) {
        window->padding = PADDING_SAME_UPPER;
    } else if (string_equal(word, "same") || is_causal) {
        for (int i = 0; i < 2; i++) {
            int64_t stride = window->strides[i];
            int64_t rest = stride > 1 ? value_size(import_input(import, 0), 2 + i) % stride : 0;
            int64_t reach = (kernel[i] - 1) * (int64_t)window->dilations[i] + 1;
            int total = checked_int(context, MAXIMUM(reach - (rest ? rest : stride), 0));
            window->pads_before[i] = is_causal ? total : total / 2;
            window->pads_after[i] = total - window->pads_before[i];
        }
    } else {
        Integers amounts = import_integers(import, "padding");
        size_t sides = is_flat ? 2 : 4;
        REQUIRE(context, amounts.count && sides % amounts.count == 0,
                "its padding must be valid, same, or %s numbers", is_flat ? "1 or 2" : "1, 2 or 4");
        for (size_t side = 0; side < sides; side++) {
            int amount = checked_int(context, amounts.items[side * amounts.count / sides]);
            REQUIRE(context, amount >= 0, "its padding must not be negative");
            (side % 2 ? window->pads_after : window->pads_before)[is_flat + side / 2] = amount;
        }
    }
}

Value *nntrainer_activated(Import *import, Value *x) {
    static const struct {
        const char *name;
        Operator op;
        Attributes attributes;
    } activations[] = {
        {"relu", OP_CLIP, {.high = INFINITY}},
        {"sigmoid", OP_SIGMOID},
        {"tanh", OP_TANH},
        {"softmax", OP_SOFTMAX, {.axes = AXIS(3)}},
        {"leaky_relu", OP_LEAKY_RELU, {.slope = 0.01}},
        {"elu", OP_ELU, {.slope = 1}},
        {"selu", OP_ELU, {.slope = 1.67326324, .scale = 1.05070098}},
        {"softplus", OP_SOFTPLUS},
        {"swish", OP_SILU},
        {"mish", OP_MISH},
        {"gelu", OP_GELU},
        {"tanh_gelu", OP_GELU, {.approximate = true}},
    };
    enum { SIGMOID_GELU = COUNT_OF(activations), NONE };
    const char *names[NONE + 2] = {[SIGMOID_GELU] = "sigmoid_gelu", [NONE] = "none"};
    for (size_t i = 0; i < COUNT_OF(activations); i++)
        names[i] = activations[i].name;
    Builder *builder = import->builder;
    int choice = import_choice(import, "activation", names, NONE);
    if (choice == NONE)
        return x;
    if (choice == SIGMOID_GELU)
        return BUILD(builder, OP_MULTIPLY, x,
                     BUILD(builder, OP_SIGMOID, build_with_scalar(builder, OP_MULTIPLY, x, 1.702)));
    return BUILD_WITH(builder, activations[choice].op, &activations[choice].attributes, x);
}

Value *nntrainer_flattened(Builder *builder, Value *x, int first, int last) {
    Shape shape = *value_shape(x);
    shape.dims[last] = shape_product(builder->context, &shape, first, last + 1);
    for (int axis = first; axis < last; axis++)
        shape.dims[axis] = dim_of(1);
    return build_reshape(builder, x, shape);
}
