// Activations, and the layers that combine two images.
#include "formats/darknet/read/reader.h"

#include "build/formula.h"

#include <math.h>

static Value *import_activation(Import *import) {
    static const struct {
        const char *name;
        Operator op;
        Attributes attributes;
        double gain;         // of the result, above 1
        const char *formula; // in the place of the operator
    } activations[] = {
        {"linear", OP_IDENTITY},
        {"logistic", OP_SIGMOID},
        {"tanh", OP_TANH},
        {"swish", OP_SILU},
        {"silu", OP_SILU},
        {"mish", OP_MISH},
        {"hard_mish", .formula = "x: x * Minimum(Maximum(x / 2 + 1, 0), 1)"},
        {"relu", OP_CLIP, {.high = INFINITY}},
        {"relu6", OP_CLIP, {.high = 6}},
        {"hardtan", OP_CLIP, {.low = -1, .high = 1}},
        {"leaky", OP_LEAKY_RELU, {.slope = 0.1}},
        {"revleaky", OP_LEAKY_RELU, {.slope = 0.1}},
        {"relie", OP_LEAKY_RELU, {.slope = 0.01}},
        {"ramp", OP_LEAKY_RELU, {.slope = 0.1 / 1.1}, 0.1},
        {"elu", OP_ELU, {.slope = 1}},
        {"selu", OP_ELU, {.slope = 1.6732, .scale = 1.0507}},
        {"gelu", OP_GELU, {.approximate = true}},
    };
    const char *names[COUNT_OF(activations) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(activations); i++)
        names[i] = activations[i].name;
    int choice = import_choice(import, "activation", names, 0);
    if (activations[choice].formula)
        return FORMULA(import->builder, activations[choice].formula, import_input(import, 0));
    Value *y = BUILD_WITH(import->builder, activations[choice].op, &activations[choice].attributes,
                          import_input(import, 0));
    return darknet_scaled(import->builder, y, 1 + activations[choice].gain);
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
    Value *sum = darknet_scaled(builder, x, import_real(import, "alpha", 1));
    for (int i = 1; i < import->input_count; i++) {
        Value *other = fitted_to(import, darknet_image(import, i), x);
        sum = BUILD(builder, OP_ADD, sum,
                    darknet_scaled(builder, other, import_real(import, "beta", 1)));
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

// YOLOR's "implicit knowledge": a learned number for each channel. The variant is its WeightRole.
static Value *import_implicit(Import *import) {
    import_ignore(import, "mean std");
    REQUIRE(import->context, import_positive(import, "atoms", 1) == 1, "its 'atoms' must be 1");
    return weight_stream_take(&((DarknetNetwork *)import->reader)->weights, import,
                              (WeightRole)import->variant,
                              SIZES(1, import_positive(import, "filters", 128), 1, 1));
}

// Adds such numbers to the previous layer, or multiplies it by them.
static Value *import_with_channels(Import *import) {
    REQUIRE(import->context, import->input_count == 2, "its 'from' must name one layer");
    return BUILD(import->builder, (Operator)import->variant, darknet_image(import, 0),
                 darknet_image(import, 1));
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

const ImportRow darknet_elementwise_imports[] = {
    {"activation", import_activation},
    {"control_channels", import_with_channels, OP_MULTIPLY},
    {"cost", import_cost},
    {"dropout", import_dropout},
    {"implicit", import_implicit, WEIGHT_OFFSET},
    {"implicit_add", import_implicit, WEIGHT_OFFSET},
    {"implicit_mul", import_implicit, WEIGHT_FACTOR},
    {"sam", import_product, 0},
    {"scale_channels", import_product, AXIS(2) | AXIS(3)},
    {"shift_channels", import_with_channels, OP_ADD},
    {"shortcut", import_shortcut},
    {"softmax", import_softmax},
    {0},
};
