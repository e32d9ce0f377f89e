// Reading and writing slices.
#include "build/update.h"
#include "formats/paddle/read/reader.h"

// The part of a tensor that a node names.
typedef struct {
    Attributes slice;
    Axes dropped; // these have one position each
    // For a dropped axis whose position depends on data: that, as a vector. The slice then takes
    // all of the axis, and so its sizes stay known.
    Value *positions[MAX_RANK];
} Part;

typedef struct {
    int first_operand; // the starts, which the ends and the steps follow
    const char *steps, *dropped;
} Spelling;

static Dim from_the_start(Context *context, Dim position, Dim size) {
    Attributes slice = slice_of_all(&SHAPE(size));
    if (dim_at_most(context, dim_of(0), position))
        return position;
    if (dim_at_most(context, position, dim_of(-1)))
        return dim_add(context, position, size);
    slice_narrow(context, &slice, 0, position, dim_of(INT64_MAX), 1);
    return slice.starts.dims[0];
}

static Part part_of(Import *import, const Value *x, Spelling spelling) {
    Context *context = import->context;
    Builder *builder = import->builder;
    int first = spelling.first_operand;
    import_ignore(import, "infer_flags");
    Integers axes = import_integers(import, "axes"),
             dropped = import_integers(import, spelling.dropped);
    Value *given_starts = paddle_vector(import, first, "starts");
    DimList starts = build_contents(builder, given_starts, ANY_INTEGER);
    DimList ends = paddle_sizes(import, first + 1, "ends", ANY_INTEGER);
    Integers steps = paddle_integers(import, first + 2, spelling.steps);
    REQUIRE(context,
            (size_t)starts.count == axes.count && ends.count == starts.count &&
                (!steps.count || steps.count == axes.count),
            "it must have a start, an end and a step for each of its %zu axes", axes.count);
    Part part = {slice_of_all(value_shape(x)),
                 axes_checked(context, dropped.items, dropped.count, value_rank(x))};
    for (int i = 0; i < starts.count; i++) {
        int axis = axis_checked(context, axes.items[i], value_rank(x));
        int64_t step = steps.count ? steps.items[i] : 1;
        // Release 2 has no other way to go backwards to the very start.
        bool is_open = step < 0 && dim_is(ends.items[i], -1) && paddle_is_protobuf(import);
        if (!axes_have(part.dropped, axis)) {
            slice_narrow(context, &part.slice, axis, starts.items[i],
                         is_open ? dim_of(INT64_MIN) : ends.items[i], step);
        } else if (dim_depends_on_data(context, starts.items[i])) {
            part.positions[axis] = build_slice(builder, given_starts, 0, dim_of(i), dim_of(1));
        } else {
            part.slice.starts.dims[axis] =
                from_the_start(context, starts.items[i], value_dim(x, axis));
            part.slice.shape.dims[axis] = dim_of(1);
        }
    }
    return part;
}

static Value *import_slice(Import *import) {
    Builder *builder = import->builder;
    if (import->input_count && import->inputs[0] && import->inputs[0]->handle) {
        REQUIRE(import->context, import_integers(import, "decrease_axis").count,
                "nnferry reads single items of a list only");
        import_ignore(import, "axes ends infer_flags");
        return paddle_import_item(import, "starts");
    }
    Value *x = import_input(import, 0);
    Part part = part_of(import, x, (Spelling){1, "strides", "decrease_axis"});
    x = BUILD_WITH(builder, OP_SLICE, &part.slice, x);
    for (int axis = 0; axis < value_rank(x); axis++)
        if (part.positions[axis])
            x = BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = axis, .wraps = true), x,
                           part.positions[axis]);
    return build_squeeze(builder, x, part.dropped);
}

// `value` broadcasts to the part without its dropped axes, and with a new axis before each of
// "none_axes". The result has the part's own shape.
static Value *spread_over(Import *import, Value *value, const Shape *shape, Axes dropped) {
    Context *context = import->context;
    Integers added = import_integers(import, "none_axes");
    Shape seen = {0};
    size_t next = 0;
    for (int axis = 0; axis <= shape->rank; axis++) {
        for (; next < added.count && (added.items[next] <= axis || axis == shape->rank); next++)
            shape_append(context, &seen, dim_of(1));
        if (axis < shape->rank && !axes_have(dropped, axis))
            shape_append(context, &seen, shape->dims[axis]);
    }
    return build_reshape(import->builder, build_expand(import->builder, value, seen), *shape);
}

// The variant is the operand that holds the starts. If that is 2, the value may be operand 1.
static Value *import_set_value(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Value *value = import->variant == 2 ? import_optional(import, 1) : NULL;
    import_ignore(import, "shape values");
    value = value ? build_cast(builder, value, x->type.element)
                  : paddle_literal(import, x->type.element);
    Part part = part_of(import, x, (Spelling){import->variant, "steps", "decrease_axes"});
    Shape shape = part.slice.shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        Dim start = part.slice.starts.dims[axis], step = part.slice.steps.dims[axis];
        if (part.positions[axis])
            shape.dims[axis] = dim_of(1);
        else if (!dim_equal(shape.dims[axis], value_dim(x, axis)) || !dim_is(step, 1))
            part.positions[axis] =
                BUILD_WITH(builder, OP_RANGE, ATTRIBUTES(.count = shape.dims[axis]),
                           build_size(builder, ELEMENT_INT32, start),
                           build_size(builder, ELEMENT_INT32, step));
    }
    if (dim_is(shape_count(import->context, &shape), 0)) {
        import_ignore(import, "none_axes");
        return x;
    }
    return build_update(builder, x, spread_over(import, value, &shape, part.dropped),
                        part.positions);
}

// A size of -1 takes the rest of an axis.
static Value *import_crop(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    Attributes slice = slice_of_all(value_shape(x));
    slice.shape = shape_of_list(context, paddle_sizes(import, 1, "shape", ANY_SIZE));
    slice.starts = shape_of_list(context, paddle_sizes(import, 2, "offsets", ANY_SIZE));
    REQUIRE(context, slice.shape.rank == value_rank(x) && slice.starts.rank == value_rank(x),
            "it must have a size and an offset for each axis");
    for (int axis = 0; axis < value_rank(x); axis++)
        if (dim_is(slice.shape.dims[axis], -1))
            slice.shape.dims[axis] =
                dim_subtract(context, value_dim(x, axis), slice.starts.dims[axis]);
    return BUILD_WITH(import->builder, OP_SLICE, &slice, x);
}

// The batch holds clips of "seg_num" frames. One share of the channels comes from the frame before,
// and the next from the frame after.
static Value *import_temporal_shift(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Value *x = import_image_input(import, 0), *parts[3];
    int axis = paddle_is_channels_last(import, "data_format") ? 4 : 2;
    Dim frames = dim_of(import_positive(import, "seg_num", 0));
    Shape shape = shape_inserted(context, value_shape(x), 1, frames);
    shape.dims[0] = dim_floor_divide(context, shape.dims[0], frames);
    Value *clips = build_reshape(builder, x, shape);
    float share = (float)import_real(import, "shift_ratio", 0.25),
          channels = (float)value_size(clips, axis);
    REQUIRE(context, share >= 0 && share <= 0.5F, "its 'shift_ratio' is %g", (double)share);
    int64_t ends[] = {0, (int64_t)(channels * share), (int64_t)(channels * 2 * share),
                      value_size(clips, axis)};
    static const int delays[] = {1, -1, 0};
    for (int i = 0; i < 3; i++)
        parts[i] = build_pad_axis(
            builder,
            build_slice(builder, clips, axis, dim_of(ends[i]), dim_of(ends[i + 1] - ends[i])), 1,
            dim_of(delays[i]), dim_of(-delays[i]), NULL);
    return build_reshape(builder, build_concat(builder, parts, 3, axis), *value_shape(x));
}

const ImportRow paddle_movement_slices_imports[] = {
    {"slice", import_slice},
    {"strided_slice", import_slice},
    {"set_value", import_set_value, 1},
    {"set_value_with_tensor", import_set_value, 2},
    {"crop", import_crop},
    {"temporal_shift", import_temporal_shift},
    {0},
};
