// Layers that only move numbers.
#include "build/idioms.h"
#include "formats/caffe/read/reader.h"

#include <limits.h>

static Value *import_split(Import *import) {
    caffe_require_bottoms(import, 1, 1);
    return import_copies(import);
}

static Value *import_concat(Import *import) {
    const CaffeConcat *given = caffe_layer(import)->concat_param;
    caffe_require_bottoms(import, 1, INT_MAX);
    int axis = caffe_axis(import, import_input(import, 0),
                          given->has.concat_dim ? given->concat_dim : given->axis);
    return build_concat(import->builder, import->inputs, import->input_count, axis);
}

static Value *import_slice(Import *import) {
    Context *context = import->context;
    const CaffeSlice *given = caffe_layer(import)->slice_param;
    Value *x = caffe_bottom(import);
    int axis = caffe_axis(import, x, given->has.slice_dim ? given->slice_dim : given->axis);
    int count = import->output_count;
    Dim total = value_dim(x, axis), start = dim_of(0);
    if (!given->slice_point.count) {
        REQUIRE(context, !dim_is_known(total) || dim_value(total) % count == 0,
                "%s can't be cut into %d equal parts", dim_text(context, total), count);
        return build_split_evenly(import->builder, x, axis, count);
    }
    REQUIRE(context, given->slice_point.count + 1 == (size_t)count,
            "it has %zu slice points for %d tops", given->slice_point.count, count);
    Dim *sizes = NEW_ARRAY(context->arena, Dim, count);
    for (int i = 0; i < count; i++) {
        Dim end = i + 1 < count ? dim_of(given->slice_point.items[i]) : total;
        REQUIRE(context, !dim_at_most(context, end, start),
                "its slice points must rise, and stay below %s", dim_text(context, total));
        sizes[i] = dim_subtract(context, end, start);
        start = end;
    }
    return BUILD_WITH(import->builder, OP_SPLIT, ATTRIBUTES(.axis = axis, .dims = {count, sizes}),
                      x);
}

static Value *import_crop(Import *import) {
    Context *context = import->context;
    const CaffeCrop *given = caffe_layer(import)->crop_param;
    caffe_require_bottoms(import, 2, 2);
    Value *x = import_input(import, 0), *like = import_input(import, 1);
    int first = caffe_axis(import, x, given->axis), rank = value_rank(x);
    size_t count = given->offset.count;
    REQUIRE(context, value_rank(like) == rank, "its bottoms must have equally many axes");
    REQUIRE(context, count <= 1 || count == (size_t)(rank - first),
            "it has %zu offsets for %d axes", count, rank - first);
    Attributes slice = slice_of_all(value_shape(x));
    for (int axis = first; axis < rank; axis++) {
        Dim start = dim_of(count ? given->offset.items[count > 1 ? axis - first : 0] : 0);
        Dim end = dim_add(context, start, value_dim(like, axis));
        REQUIRE(context,
                !dim_at_most(context, dim_add(context, value_dim(x, axis), dim_of(1)), end),
                "it crops up to %s along axis %d, but its bottom is %s", dim_text(context, end),
                axis, shape_text(context, value_shape(x)));
        slice.starts.dims[axis] = start;
        slice.shape.dims[axis] = value_dim(like, axis);
    }
    return BUILD_WITH(import->builder, OP_SLICE, &slice, x);
}

static Value *import_flatten(Import *import) {
    const CaffeFlatten *given = caffe_layer(import)->flatten_param;
    Value *x = caffe_bottom(import);
    int first = caffe_axis(import, x, given->axis),
        end = caffe_axis(import, x, given->end_axis) + 1;
    REQUIRE(import->context, first < end, "its end_axis comes before its axis");
    Shape shape = shape_without(value_shape(x), axes_range(first + 1, end));
    shape.dims[first] = shape_product(import->context, value_shape(x), first, end);
    return build_reshape(import->builder, x, shape);
}

// The new sizes replace `num_axes` axes from `axis` on. A 0 copies the size in its place.
static Value *import_reshape(Import *import) {
    Context *context = import->context;
    const CaffeReshape *given = caffe_layer(import)->reshape_param;
    Value *x = caffe_bottom(import);
    int rank = value_rank(x);
    int64_t first = given->axis >= 0 ? given->axis : rank + given->axis + 1;
    int64_t end = given->num_axes == -1 ? rank : first + given->num_axes;
    REQUIRE(context, first >= 0 && first <= end && end <= rank,
            "its axis and num_axes lie outside its bottom %s", shape_text(context, value_shape(x)));
    Shape shape = caffe_sizes(x, 0, (int)first);
    FOR_EACH (int64_t, size, given->shape->dim)
        shape_append(context, &shape, size ? dim_checked(context, size) : value_dim(x, shape.rank));
    shape_extend(context, &shape, value_shape(x), (int)end, rank);
    return build_reshape_inferring(import->builder, x, (DimList){shape.rank, shape.dims});
}

static Value *import_tile(Import *import) {
    const CaffeTile *given = caffe_layer(import)->tile_param;
    Value *x = caffe_bottom(import);
    int axis = caffe_axis(import, x, given->axis);
    Shape times = shape_filled(value_rank(x), 1);
    times.dims[axis] = dim_of(caffe_positive(import, given->tiles, "tiles"));
    return build_tile(import->builder, x, times);
}

// The axes that the order leaves out follow in their own order.
static Value *import_permute(Import *import) {
    const CaffePermute *given = caffe_layer(import)->permute_param;
    caffe_require_settings(import, &given->header);
    Value *x = caffe_bottom(import);
    Permutation order = {0};
    Axes named = 0;
    for (size_t i = 0; i < given->order.count; i++) {
        int axis = caffe_axis(import, x, given->order.items[i]);
        REQUIRE(import->context, !axes_have(named, axis), "its order has axis %d twice", axis);
        named |= AXIS(axis);
        order.axes[order.rank++] = (uint8_t)axis;
    }
    for (int axis = 0; axis < value_rank(x); axis++)
        if (!axes_have(named, axis))
            order.axes[order.rank++] = (uint8_t)axis;
    return build_transpose(import->builder, x, order);
}

static Value *import_shuffle(Import *import) {
    const CaffeShuffleChannel *given = caffe_layer(import)->shuffle_channel_param;
    caffe_require_settings(import, &given->header);
    Value *x = caffe_bottom(import);
    return BUILD_WITH(import->builder, OP_CHANNEL_SHUFFLE,
                      ATTRIBUTES(.axis = caffe_axis(import, x, 1),
                                 .groups = caffe_positive(import, given->group, "group")),
                      x);
}

static Value *import_reindex(Import *import) {
    caffe_require_bottoms(import, 2, 2);
    REQUIRE(import->context, value_rank(import_input(import, 1)) == 1,
            "its second bottom must have one axis");
    return BUILD(import->builder, OP_GATHER, import_input(import, 0),
                 build_cast(import->builder, import_input(import, 1), ELEMENT_INT32));
}

// Keeps the items of the batch for which the last bottom is not zero.
static Value *import_filter(Import *import) {
    Builder *builder = import->builder;
    caffe_require_bottoms(import, 2, INT_MAX);
    int count = import->input_count - 1;
    Value *selector = import_input(import, count);
    selector = build_reshape(builder, selector, SHAPE(value_dim(selector, 0)));
    Value *places = build_squeeze(builder, BUILD(builder, OP_NON_ZERO, selector), AXIS(1));
    Value **tops = NEW_ARRAY(import->context->arena, Value *, count);
    for (int i = 0; i < count; i++)
        tops[i] = BUILD(builder, OP_GATHER, import_input(import, i), places);
    return value_bundle(import->context, tops, count);
}

const ImportRow caffe_movement_imports[] = {
    {"Split", import_split, 0},
    {"Concat", import_concat, 0},
    {"Slice", import_slice, 0},
    {"Crop", import_crop, 0},
    {"Flatten", import_flatten, 0},
    {"Reshape", import_reshape, 0},
    {"Tile", import_tile, 0},
    {"Permute", import_permute, 0},
    {"ShuffleChannel", import_shuffle, 0},
    {"BatchReindex", import_reindex, 0},
    {"Filter", import_filter, 0},
    {0},
};
