// Layers that move elements about. A row's variant is its number of spatial axes.
#include "import/keras/call.h"

static Value *import_reshape(Import *import) {
    Value *x = keras_input(import);
    DimList target = keras_dims(import, keras_argument(import, BY_NAME, "target_shape"));
    Shape shape = SHAPE(value_dim(x, 0));
    for (int i = 0; i < target.count; i++)
        shape_append(import->context, &shape, target.items[i]);
    return build_reshape_inferring(import->builder, x, (DimList){shape.rank, shape.dims});
}

static Value *import_flatten(Import *import) {
    Value *x = keras_input(import);
    if (!keras_channels_last(import) && value_rank(x) > 2)
        x = build_move_axis(import->builder, x, 1, value_rank(x) - 1);
    REQUIRE(import->context, value_rank(x), "its input has no batch axis");
    return build_flatten(import->builder, x, 1);
}

static Value *import_permute(Import *import) {
    Integers order = import_integers(import, "dims");
    int64_t *axes = NEW_ARRAY(import->context->arena, int64_t, order.count + 1);
    for (size_t i = 0; i < order.count; i++)
        axes[i + 1] = order.items[i];
    return build_transpose(import->builder, keras_input(import),
                           permutation_checked(import->context, axes, order.count + 1));
}

static Value *import_repeat_vector(Import *import) {
    Value *x = keras_input(import);
    Shape shape = SHAPE(value_dim(x, 0), dim_of(keras_size(import, "n")), value_dim(x, 1));
    return build_expand(import->builder, build_unsqueeze(import->builder, x, AXIS(1)), shape);
}

// One amount for all, one for each axis, or one for each end of each axis.
static Value *pad_spatial_axes(Import *import, const char *name, int sign) {
    Value *x = keras_input(import);
    size_t rank = (size_t)import->variant;
    Integers amounts = import_integers(import, name);
    REQUIRE(import->context, value_rank(x) == import->variant + 2, "its input must have %d axes",
            import->variant + 2);
    REQUIRE(import->context,
            amounts.count == 1 || amounts.count == rank || amounts.count == 2 * rank,
            "'%s' must be %zu pairs of numbers", name, rank);
    size_t first = keras_channels_last(import) ? 1 : 2;
    Shape ends[2] = {shape_filled(value_rank(x), 0), shape_filled(value_rank(x), 0)};
    for (size_t i = 0; i < 2 * rank; i++) {
        int amount = checked_int(import->context, amounts.items[i * amounts.count / (2 * rank)]);
        REQUIRE(import->context, amount >= 0, "'%s' must not be negative", name);
        ends[i % 2].dims[first + i / 2] = dim_of((int64_t)sign * amount);
    }
    return build_pad(import->builder, x, ends[0], ends[1], PAD_CONSTANT, NULL);
}

static Value *import_zero_padding(Import *import) {
    REQUIRE(import->context,
            !keras_is_before(import, 1, 1, 1) ||
                import_integers(import, "padding").count <= (size_t)import->variant,
            "before 1.1.1 Keras took one amount of padding for each axis, and ignored any more");
    return pad_spatial_axes(import, "padding", 1);
}

static Value *import_cropping(Import *import) {
    return pad_spatial_axes(import, "cropping", -1);
}

const ImportRow keras_movement_layers_imports[] = {
    {"Reshape", import_reshape},
    {"Flatten", import_flatten},
    {"Permute", import_permute},
    {"RepeatVector", import_repeat_vector},
    {"ZeroPadding1D", import_zero_padding, 1},
    {"ZeroPadding2D", import_zero_padding, 2},
    {"ZeroPadding3D", import_zero_padding, 3},
    {"Cropping1D", import_cropping, 1},
    {"Cropping2D", import_cropping, 2},
    {"Cropping3D", import_cropping, 3},
    {0},
};
