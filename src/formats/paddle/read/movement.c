// Reshaping, joining, splitting, repeating and padding.
#include "build/idioms.h"
#include "formats/paddle/read/reader.h"

static Dim *copy_of(Context *context, DimList dims) {
    return COPY_ARRAY(context->arena, Dim, dims.items, dims.count);
}

// A 0 keeps the input's size.
static Value *import_reshape(Import *import) {
    Value *x = import_input(import, 0);
    DimList given = paddle_sizes(import, 1, "shape", ANY_SIZE);
    Dim *dims = copy_of(import->context, given);
    for (int i = 0; i < MINIMUM(given.count, value_rank(x)); i++)
        if (dim_is(dims[i], 0))
            dims[i] = value_dim(x, i);
    return build_reshape_inferring(import->builder, x, (DimList){given.count, dims});
}

static Value *import_transpose(Import *import) {
    Value *x = import_input(import, 0);
    Integers axes = import_integers(import, "perm");
    int64_t order[MAX_RANK];
    for (int i = 0; i < rank_checked(import->context, (int64_t)axes.count); i++)
        order[i] = axis_checked(import->context, axes.items[i], value_rank(x));
    return build_transpose(import->builder, x,
                           permutation_checked(import->context, order, axes.count));
}

// An axis that is named stays if it is longer than 1.
static Value *import_squeeze(Import *import) {
    Value *x = import_input(import, 0);
    Integers named = paddle_integers(import, 1, "axis");
    Axes axes = 0;
    for (size_t i = 0; i < named.count && value_rank(x); i++) {
        int axis = axis_checked(import->context, named.items[i], value_rank(x));
        if (!dim_is_known(value_dim(x, axis)) || dim_is(value_dim(x, axis), 1))
            axes |= AXIS(axis);
    }
    for (int axis = 0; !named.count && axis < value_rank(x); axis++)
        axes |= value_size(x, axis) == 1 ? AXIS(axis) : 0;
    return build_squeeze(import->builder, x, axes);
}

// Each axis counts in the result so far.
static Value *import_unsqueeze(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    Integers axes = paddle_integers(import, 1, "axis");
    Shape shape = *value_shape(x);
    for (size_t i = 0; i < axes.count; i++)
        shape = shape_inserted(context, &shape,
                               axis_checked(context, axes.items[i], shape.rank + 1), dim_of(1));
    return build_reshape(import->builder, x, shape);
}

static Value *import_flatten(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    int rank = MAXIMUM(value_rank(x), 1), first = paddle_axis(import, -1, "start_axis", 1, rank);
    int end = paddle_axis(import, -1, "stop_axis", 1, rank) + 1;
    Shape all = shape_padded(value_shape(x), rank),
          kept = shape_without(&all, axes_range(first, end));
    REQUIRE(context, first < end, "its 'start_axis' is after its 'stop_axis'");
    return build_reshape(
        import->builder, x,
        shape_inserted(context, &kept, first, shape_product(context, &all, first, end)));
}

static Value *import_flatten_to_matrix(Import *import) {
    Value *x = import_input(import, 0);
    return build_flatten(import->builder, x, paddle_axis(import, -1, "axis", 1, value_rank(x) + 1));
}

// Joining and splitting

static Values tensors_of(Import *import) {
    Values parts = paddle_list(import, 0);
    REQUIRE(import->context, parts.count, "its list is empty");
    FOR_EACH (const Value *, part, parts)
        REQUIRE(import->context, part->graph, "its list holds something that is no tensor");
    return parts;
}

// An empty tensor may have any rank.
static Value *joined(Import *import, bool stacks) {
    Values given = tensors_of(import), parts = {0};
    FOR_EACH (Value *, part, given)
        if (stacks || !dim_is(shape_count(import->context, value_shape(part)), 0))
            PUSH(import->context->arena, parts, part);
    parts = parts.count ? parts : given;
    int axis = paddle_axis(import, 1, "axis", 0, value_rank(parts.items[0]) + stacks);
    return (stacks ? build_stack : build_concat)(import->builder, parts.items, (int)parts.count,
                                                 axis);
}

static Value *import_join(Import *import) {
    return joined(import, import->variant);
}

static Value *import_array_to_tensor(Import *import) {
    return joined(import, import_flag(import, "use_stack", false));
}

static Value *split_evenly(Import *import, Value *x, int axis, int count) {
    return paddle_list_of_bundle(import->context,
                                 build_split_evenly(import->builder, x, axis, count), count);
}

static Value *import_split_with_num(Import *import) {
    Value *x = import_input(import, 0);
    return split_evenly(import, x, paddle_axis(import, 1, "axis", 0, value_rank(x)),
                        import_positive(import, "num", 0));
}

// One section may be -1, for the rest.
static Value *import_split(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    int axis = paddle_axis(import, 2, "axis", 0, value_rank(x)),
        count = import_int(import, "num", 0);
    DimList sections = paddle_sizes(import, 1, "sections", ANY_SIZE);
    if (!sections.count)
        return split_evenly(import, x, axis, count);
    Dim *sizes = copy_of(context, sections), rest = value_dim(x, axis);
    for (int i = 0; i < sections.count; i++)
        rest = dim_is(sizes[i], -1) ? rest : dim_subtract(context, rest, sizes[i]);
    for (int i = 0; i < sections.count; i++)
        sizes[i] = dim_is(sizes[i], -1) ? rest : sizes[i];
    Value *parts = BUILD_WITH(import->builder, OP_SPLIT,
                              ATTRIBUTES(.axis = axis, .dims = {sections.count, sizes}), x);
    return paddle_list_of_bundle(context, parts, sections.count);
}

static Value *import_unstack(Import *import) {
    Value *x = import_input(import, 0);
    int axis = import_axis(import, x, 0), count = import_int(import, "num", 0);
    count = count > 0 ? count : checked_int(import->context, value_size(x, axis));
    Value *list = split_evenly(import, x, axis, count);
    FOR_EACH_ITEM (Value *, part, *(Values *)list->handle)
        *part = build_squeeze(import->builder, *part, AXIS(axis));
    return list;
}

// Repeating

// The variant says whether each is a vector that lies along an axis of its own.
static Value *import_broadcast_tensors(Import *import) {
    Builder *builder = import->builder;
    Values given = tensors_of(import), results = {0};
    Shape shape = {0};
    for (size_t i = 0; i < given.count; i++) {
        Value *x = given.items[i];
        if (import->variant)
            x = build_along_axis(builder, x, (int)i,
                                 rank_checked(import->context, (int64_t)given.count));
        shape = shape_broadcast(import->context, &shape, value_shape(x));
        PUSH(import->context->arena, results, x);
    }
    FOR_EACH_ITEM (Value *, result, results)
        *result = build_expand(builder, *result, shape);
    return paddle_list_of(import->context, results);
}

// A -1 keeps the input's size.
static Value *expanded(Import *import, Shape shape) {
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = dim_is(shape.dims[i], -1) ? dim_of(1) : shape.dims[i];
    return build_expand(import->builder, import_input(import, 0), shape);
}

static Value *import_expand(Import *import) {
    return expanded(import,
                    shape_of_list(import->context, paddle_sizes(import, 1, "shape", ANY_SIZE)));
}

static Value *import_expand_as(Import *import) {
    Value *like = import_optional(import, 1);
    Shape stored =
        shape_of_list(import->context, paddle_sizes(import, -1, "target_shape", ANY_SIZE));
    return expanded(import, like ? *value_shape(like) : stored);
}

static Value *import_tile(Import *import) {
    DimList times = paddle_sizes(import, 1, "repeat_times", ANY_SIZE);
    return build_tile(import->builder, import_input(import, 0),
                      shape_of_list(import->context, times));
}

static Value *import_tile_as(Import *import) {
    return BUILD_WITH(import->builder, OP_TILE,
                      ATTRIBUTES(.shape = *value_shape(import_input(import, 1))),
                      import_input(import, 0));
}

static Value *import_repeat_interleave(Import *import) {
    Value *x = import_input(import, 0);
    import_ignore(import, "output_size");
    return build_repeat(import->builder, x, import_axis(import, x, 0),
                        dim_of(import_positive(import, "repeats", 0)));
}

// Reordering

static Value *import_flip(Import *import) {
    Value *x = import_input(import, 0);
    Integers axes = paddle_integers(import, 1, "axis");
    return build_reverse(import->builder, x,
                         axes_checked(import->context, axes.items, axes.count, value_rank(x)));
}

// Without an axis it rolls the flattened tensor.
static Value *import_roll(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Integers axes = import_integers(import, "axis");
    DimList shifts = paddle_sizes(import, 1, "shifts", ANY_INTEGER);
    REQUIRE(import->context, (size_t)shifts.count == MAXIMUM(axes.count, 1),
            "it must have a shift for each axis");
    if (!axes.count)
        return build_reshape(builder,
                             build_roll(builder, build_vector(builder, x), 0, shifts.items[0]),
                             *value_shape(x));
    for (int i = 0; i < shifts.count; i++)
        x = build_roll(builder, x, axis_checked(import->context, axes.items[i], value_rank(x)),
                       shifts.items[i]);
    return x;
}

static Value *import_pixel_shuffle(Import *import) {
    const char *name = import->variant == OP_DEPTH_TO_SPACE ? "upscale_factor" : "downscale_factor";
    return BUILD_WITH(import->builder, (Operator)import->variant,
                      ATTRIBUTES(.block_size = import_positive(import, name, 1),
                                 .depth_major = true,
                                 .channels_last = paddle_is_channels_last(import, "data_format")),
                      import_image_input(import, 0));
}

static Value *import_channel_shuffle(Import *import) {
    return BUILD_WITH(import->builder, OP_CHANNEL_SHUFFLE,
                      ATTRIBUTES(.axis = paddle_is_channels_last(import, "data_format") ? 3 : 1,
                                 .groups = import_positive(import, "groups", 1)),
                      import_image_input(import, 0));
}

// The protobuf generation has one operator for both, with the attribute "lower".
static Value *import_triangle(Import *import) {
    Builder *builder = import->builder;
    Value *x = paddle_ranked(import, 0, 2, MAX_RANK);
    Value *kept = build_triangle(builder, value_dim(x, -2), value_dim(x, -1),
                                 dim_of(import_int(import, "diagonal", 0)),
                                 !import_flag(import, "lower", import->variant));
    return BUILD(builder, OP_SELECT, kept, x, build_scalar_like(builder, x, 0));
}

// Padding

// `amounts` are pairs for the axes from `first` on, `step` apart.
static Value *padded(Import *import, DimList amounts, int first, int step, int value_index) {
    static const char *const names[] = {"constant", "reflect",  "replicate",
                                        "edge",     "circular", NULL};
    static const PadMode modes[] = {PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_EDGE, PAD_WRAP};
    Value *x = import_input(import, 0);
    Shape before = {value_rank(x)}, after = {value_rank(x)};
    for (int i = 0, axis = first; i < amounts.count; i += 2, axis += step) {
        before.dims[axis] = amounts.items[i];
        after.dims[axis] = amounts.items[i + 1];
    }
    PadMode mode = modes[import_choice(import, "mode", names, 0)];
    Value *fill = paddle_scalar(import, value_index, "pad_value", x->type.element, 0);
    return build_pad(import->builder, x, before, after, mode, mode == PAD_CONSTANT ? fill : NULL);
}

static DimList paddings_of(Import *import, int index, int axes) {
    DimList amounts = paddle_sizes(import, index, "paddings", ANY_INTEGER);
    REQUIRE(import->context, amounts.count == 2 * axes, "it needs %d paddings, but has %d",
            2 * axes, amounts.count);
    return amounts;
}

static Value *import_pad(Import *import) {
    return padded(import, paddings_of(import, -1, value_rank(import_input(import, 0))), 0, 1, 1);
}

static Value *import_pad2d(Import *import) {
    import_image_input(import, 0);
    return padded(import, paddings_of(import, 1, 2),
                  paddle_is_channels_last(import, "data_format") ? 1 : 2, 1, -1);
}

// Its paddings begin with the innermost axis.
static Value *import_pad3d(Import *import) {
    paddle_ranked(import, 0, 5, 5);
    return padded(import, paddings_of(import, 1, 3),
                  paddle_is_channels_last(import, "data_format") ? 3 : 4, -1, -1);
}

const ImportRow paddle_movement_imports[] = {
    {"reshape", import_reshape},
    {"transpose", import_transpose},
    {"squeeze", import_squeeze},
    {"unsqueeze", import_unsqueeze},
    {"flatten", import_flatten},
    {"legacy_flatten", import_flatten_to_matrix},
    {"concat", import_join},
    {"stack", import_join, true},
    {"array_to_tensor", import_array_to_tensor},
    {"split", import_split},
    {"split_with_num", import_split_with_num},
    {"unstack", import_unstack},
    {"unbind", import_unstack},
    {"broadcast_tensors", import_broadcast_tensors},
    {"meshgrid", import_broadcast_tensors, true},
    {"expand", import_expand},
    {"expand_as", import_expand_as},
    {"tile", import_tile},
    {"legacy_expand_as", import_tile_as},
    {"repeat_interleave", import_repeat_interleave},
    {"flip", import_flip},
    {"roll", import_roll},
    {"pixel_shuffle", import_pixel_shuffle, OP_DEPTH_TO_SPACE},
    {"pixel_unshuffle", import_pixel_shuffle, OP_SPACE_TO_DEPTH},
    {"channel_shuffle", import_channel_shuffle},
    {"tril", import_triangle, true},
    {"triu", import_triangle},
    {"pad", import_pad},
    {"pad2d", import_pad2d},
    {"pad3d", import_pad3d},
    {0},
};
