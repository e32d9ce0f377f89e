// Layers that only move numbers.
#include "formats/darknet/read/reader.h"

static Value *import_route(Import *import) {
    int groups = import_positive(import, "groups", 1), group = import_int(import, "group_id", 0);
    REQUIRE(import->context, group >= 0 && group < groups, "it has no group %d among its %d", group,
            groups);
    Value **parts = NEW_ARRAY(import->context->arena, Value *, import->input_count);
    for (int i = 0; i < import->input_count; i++) {
        Value *x = darknet_image(import, i);
        int64_t channels = value_size(x, 1), size = channels / groups;
        REQUIRE(import->context, channels % groups == 0, "its %d groups don't divide %lld channels",
                groups, (long long)channels);
        parts[i] = build_slice(import->builder, x, 1, dim_of(group * size), dim_of(size));
    }
    return build_concat(import->builder, parts, import->input_count, 1);
}

// The shape with `stride` times fewer rows and columns, or more if `is_reversed`, and as many
// numbers.
static Shape reorganized(Context *context, const Shape *shape, int stride, bool is_reversed) {
    Shape result = *shape;
    for (int axis = 1; axis < 4; axis++) {
        Dim size = shape->dims[axis],
            factor = dim_of(axis == 1 ? (int64_t)stride * stride : stride);
        bool grows = (axis == 1) != is_reversed;
        REQUIRE(context, grows || !dim_is_known(size) || dim_value(size) % dim_value(factor) == 0,
                "its stride of %d doesn't divide %s", stride, shape_text(context, shape));
        result.dims[axis] = (grows ? dim_multiply : dim_floor_divide)(context, size, factor);
    }
    return result;
}

static Value *import_space_to_depth(Import *import) {
    darknet_refuse(import, "reverse");
    return BUILD_WITH(import->builder, OP_SPACE_TO_DEPTH,
                      ATTRIBUTES(.block_size = import_positive(import, "stride", 1)),
                      darknet_image(import, 0));
}

// YOLOv2's [reorg] runs space-to-depth on its input's memory as if that had larger images.
static Value *import_reorg(Import *import) {
    Builder *builder = import->builder;
    Value *x = darknet_image(import, 0);
    Attributes block = {.block_size = import_positive(import, "stride", 1)};
    if (import_integer(import, "reverse", 0))
        return BUILD_WITH(builder, OP_DEPTH_TO_SPACE, &block, x);
    Shape larger = reorganized(import->context, value_shape(x), block.block_size, true);
    Shape smaller = reorganized(import->context, value_shape(x), block.block_size, false);
    x = BUILD_WITH(builder, OP_SPACE_TO_DEPTH, &block, build_reshape(builder, x, larger));
    return build_reshape(builder, x, smaller);
}

// The centre, taken from 0..1 to -1..1 unless `noadjust`.
static Value *import_crop(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    import_ignore(import, "flip angle saturation exposure shift");
    Value *x = darknet_image(import, 0);
    for (int axis = 2; axis < 4; axis++) {
        Dim size = dim_of(import_positive(import, axis == 2 ? "crop_height" : "crop_width", 1));
        Dim margin = dim_subtract(context, value_dim(x, axis), size);
        x = build_slice(builder, x, axis, dim_floor_divide(context, margin, dim_of(2)), size);
    }
    if (import_integer(import, "noadjust", 0))
        return x;
    return build_with_scalar(builder, OP_ADD, darknet_scaled(builder, x, 2), -1);
}

const ImportRow darknet_movement_imports[] = {
    {"crop", import_crop},
    {"reorg", import_reorg},
    {"reorg3d", import_space_to_depth},
    {"route", import_route},
    {0},
};
