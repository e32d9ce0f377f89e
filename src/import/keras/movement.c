// The operators of keras.ops and the functions of TensorFlow that move elements about.
#include "build/idioms.h"
#include "import/keras/call.h"

static DimList dims_at(Import *import, int position, const char *names) {
    const Argument *argument = keras_argument(import, position, names);
    REQUIRE(import->context, argument->kind, "the argument '%s' is missing", names);
    return keras_dims(import, argument);
}

static int64_t known(Import *import, Dim dim) {
    return dim_required(import->context, dim, "this argument");
}

static Value *import_shape(Import *import) {
    return build_shape_of(import->builder, keras_input(import),
                          keras_element(import, "out_type", ELEMENT_INT32));
}

static Value *import_reshape(Import *import) {
    return build_reshape_inferring(import->builder, keras_input(import),
                                   dims_at(import, 1, "newshape shape"));
}

static Value *import_expand_dims(Import *import) {
    Value *x = keras_input(import);
    int rank = rank_checked(import->context, value_rank(x) + dims_at(import, 1, "axis dim").count);
    return build_unsqueeze(import->builder, x, keras_axes(import, 1, "axis dim", rank, 0));
}

static Value *import_squeeze(Import *import) {
    Value *x = keras_input(import);
    Axes axes = keras_axes(import, 1, "axis", value_rank(x), 0);
    REQUIRE(import->context, axes || shape_is_known(value_shape(x)),
            "which axes it drops depends on free sizes. Fix them with --shape");
    return build_squeeze(import->builder, x, axes ? axes : shape_unit_axes(value_shape(x)));
}

static Value *import_transpose(Import *import) {
    Value *x = keras_input(import);
    int rank = value_rank(x);
    import_ignore(import, "conjugate");
    const Argument *given = keras_argument(import, 1, "axes perm");
    DimList order = keras_dims(import, given);
    REQUIRE(import->context, !given->kind || order.count == rank, "it needs %d axes", rank);
    int64_t axes[MAX_RANK];
    for (int i = 0; i < rank; i++)
        axes[i] = given->kind ? axis_checked(import->context, known(import, order.items[i]), rank)
                              : rank - 1 - i;
    return build_transpose(import->builder, x,
                           permutation_checked(import->context, axes, (size_t)rank));
}

static Value *import_swap_axes(Import *import) {
    Value *x = keras_input(import);
    int first = keras_axis(import, BY_NAME, "axis1", value_rank(x), 0);
    int second = keras_axis(import, BY_NAME, "axis2", value_rank(x), 0);
    Permutation swap = permutation_identity(value_rank(x));
    swap.axes[first] = (uint8_t)second;
    swap.axes[second] = (uint8_t)first;
    return build_transpose(import->builder, x, swap);
}

static Value *import_move_axis(Import *import) {
    Value *x = keras_input(import);
    return build_move_axis(import->builder, x,
                           keras_axis(import, BY_NAME, "source", value_rank(x), 0),
                           keras_axis(import, BY_NAME, "destination", value_rank(x), 0));
}

enum { ALONG_OLD_AXIS, ALONG_NEW_AXIS };

static Value *import_join(Import *import) {
    const Argument *list = keras_argument(import, 0, "xs x values");
    int count = (int)list->items.count;
    Arguments tensors = argument_tensors(import->context->arena, list);
    REQUIRE(import->context, count && tensors.count, "it takes a list of tensors");
    Value *like = keras_required(import, tensors.items[0], NULL);
    Value **parts = NEW_ARRAY(import->context->arena, Value *, count);
    for (int i = 0; i < 2 * count; i++) {
        if (i < count)
            parts[i] = keras_required(import, argument_at(list, (size_t)i), like);
        keras_promote(import->builder, &parts[i % count], &like);
    }
    int axis = keras_axis(import, 1, "axis", value_rank(parts[0]) + import->variant, 0);
    return (import->variant == ALONG_NEW_AXIS ? build_stack : build_concat)(import->builder, parts,
                                                                            count, axis);
}

enum { BY_SIZES, BY_POSITIONS };

// Into so many equal parts; or by a list, as the variant says.
static Value *import_split(Import *import) {
    Context *context = import->context;
    import_ignore(import, "num num_or_size_splits");
    Value *x = keras_input(import);
    int axis = keras_axis(import, 2, "axis", value_rank(x), 0);
    const Argument *how = keras_argument(import, 1, "indices_or_sections num_or_size_splits");
    if (how->kind == ARGUMENT_INTEGER) {
        REQUIRE(context, how->integer > 0 && how->integer <= UINT16_MAX, "it can't make %lld parts",
                (long long)how->integer);
        return build_split_evenly(import->builder, x, axis, (int)how->integer);
    }
    DimList given = keras_dims(import, how);
    Dim *sizes = NEW_ARRAY(context->arena, Dim, given.count + 1);
    Dim total = dim_of(0);
    int open = given.count;
    for (int i = 0; i < given.count; i++) {
        if (import->variant == BY_SIZES && dim_is(given.items[i], -1)) {
            open = i;
            continue;
        }
        sizes[i] = import->variant == BY_SIZES ? given.items[i]
                                               : dim_subtract(context, given.items[i], total);
        total = dim_add(context, total, sizes[i]);
    }
    sizes[open] = dim_subtract(context, value_dim(x, axis), total);
    Attributes split = {.axis = axis, .dims = {given.count + import->variant, sizes}};
    return BUILD_WITH(import->builder, OP_SPLIT, &split, x);
}

static Value *import_unstack(Import *import) {
    import_ignore(import, "num");
    Value *x = keras_input(import);
    int axis = keras_axis(import, BY_NAME, "axis", value_rank(x), 0);
    Value **parts = NEW_ARRAY(import->context->arena, Value *, import->output_count);
    for (int i = 0; i < import->output_count; i++)
        parts[i] = build_index(import->builder, x, axis, dim_of(i));
    return value_bundle(import->context, parts, import->output_count);
}

static Dim bound(Import *import, const Argument *slice, const char *key, int64_t otherwise) {
    const Argument *given = argument_find(slice, key);
    if (!given->kind)
        return dim_of(otherwise);
    DimList dims = keras_dims(import, given);
    REQUIRE(import->context, dims.count == 1, "a slice's %s must be one number", key);
    return dims.items[0];
}

// One item of an index, as NumPy has them.
typedef struct {
    ArgumentKind kind; // NONE adds an axis, and INTEGER drops one
    Dim start, stop;
    int64_t step;
} Subscript;

static Value *subscript(Import *import, Value *x, const Subscript *items, int count) {
    Context *context = import->context;
    int spare = value_rank(x);
    for (int i = 0; i < count; i++)
        spare -= items[i].kind == ARGUMENT_SLICE || items[i].kind == ARGUMENT_INTEGER;
    REQUIRE(context, spare >= 0, "the index has more items than the tensor has axes");
    Attributes slice = slice_of_all(value_shape(x));
    Shape shape = {0};
    int axis = 0;
    for (int i = 0; i <= count; i++) {
        Subscript item = i < count ? items[i] : (Subscript){ARGUMENT_ELLIPSIS};
        if (item.kind == ARGUMENT_NONE) {
            shape_append(context, &shape, dim_of(1));
        } else if (item.kind == ARGUMENT_ELLIPSIS) {
            for (; spare; spare--)
                shape_append(context, &shape, slice.shape.dims[axis++]);
        } else if (item.kind == ARGUMENT_SLICE) {
            REQUIRE(context, item.step, "a slice's step must not be zero");
            slice_narrow(context, &slice, axis, item.start, item.stop, item.step);
            shape_append(context, &shape, slice.shape.dims[axis++]);
        } else {
            bool is_from_end = dim_is_known(item.start) && dim_value(item.start) < 0;
            slice.starts.dims[axis] =
                dim_add(context, item.start, is_from_end ? value_dim(x, axis) : dim_of(0));
            slice.shape.dims[axis++] = dim_of(1);
        }
    }
    return build_reshape(import->builder, BUILD_WITH(import->builder, OP_SLICE, &slice, x), shape);
}

static Value *import_get_item(Import *import) {
    Value *x = keras_input(import);
    const Argument *key = keras_argument(import, 1, "key slice_spec");
    int count = key->kind == ARGUMENT_LIST ? (int)key->items.count : 1;
    Subscript *items = NEW_ARRAY(import->context->arena, Subscript, count);
    for (int i = 0; i < count; i++) {
        const Argument *item = key->kind == ARGUMENT_LIST ? argument_at(key, (size_t)i) : key;
        items[i].kind = item->kind;
        if (item->kind == ARGUMENT_SLICE) {
            int64_t step = known(import, bound(import, item, "step", 1));
            items[i].start = bound(import, item, "start", step > 0 ? 0 : INT64_MAX);
            items[i].stop = bound(import, item, "stop", step > 0 ? INT64_MAX : INT64_MIN);
            items[i].step = step;
        } else if (item->kind && item->kind != ARGUMENT_ELLIPSIS) {
            REQUIRE(import->context,
                    !key->element && item->kind != ARGUMENT_BOOL &&
                        !value_rank(keras_required(import, item, NULL)),
                    "indexing with an array is not supported");
            items[i] = (Subscript){ARGUMENT_INTEGER, keras_dims(import, item).items[0]};
        }
    }
    return subscript(import, x, items, count);
}

static bool has_bit(Import *import, const char *mask, int bit) {
    return (uint64_t)import_integer(import, mask, 0) >> bit & 1;
}

static Value *import_strided_slice(Import *import) {
    import_ignore(import, "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask");
    DimList starts = dims_at(import, 1, "begin");
    DimList stops = dims_at(import, 2, "end");
    const Argument *given = keras_argument(import, 3, "strides");
    DimList steps = keras_dims(import, given);
    int count = starts.count;
    Subscript items[2 * MAX_RANK];
    REQUIRE(import->context,
            count <= (int)COUNT_OF(items) && stops.count == count &&
                (!given->kind || steps.count == count),
            "its bounds differ in length");
    for (int i = 0; i < count; i++) {
        int64_t step = given->kind ? known(import, steps.items[i]) : 1;
        items[i] = (Subscript){ARGUMENT_SLICE, starts.items[i], stops.items[i], step};
        if (has_bit(import, "ellipsis_mask", i))
            items[i].kind = ARGUMENT_ELLIPSIS;
        else if (has_bit(import, "new_axis_mask", i))
            items[i].kind = ARGUMENT_NONE;
        else if (has_bit(import, "shrink_axis_mask", i))
            items[i].kind = ARGUMENT_INTEGER;
        else if (has_bit(import, "begin_mask", i))
            items[i].start = dim_of(step > 0 ? 0 : INT64_MAX);
        if (has_bit(import, "end_mask", i))
            items[i].stop = dim_of(step > 0 ? INT64_MAX : INT64_MIN);
    }
    return subscript(import, keras_input(import), items, count);
}

// A size of -1 takes the rest.
static Value *import_slice(Import *import) {
    Value *x = keras_input(import);
    DimList starts = dims_at(import, 1, "begin start_indices");
    DimList sizes = dims_at(import, 2, "size shape");
    REQUIRE(import->context, starts.count == value_rank(x) && sizes.count == starts.count,
            "it needs a start and a size for each axis");
    for (int axis = 0; axis < starts.count; axis++) {
        Dim rest = dim_subtract(import->context, value_dim(x, axis), starts.items[axis]);
        x = build_slice(import->builder, x, axis, starts.items[axis],
                        dim_is(sizes.items[axis], -1) ? rest : sizes.items[axis]);
    }
    return x;
}

static Value *import_reverse(Import *import) {
    Value *x = keras_input(import);
    int rank = value_rank(x);
    return build_reverse(import->builder, x,
                         keras_axes(import, 1, "axis", rank, axes_range(0, rank)));
}

static Value *import_roll(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Value *x = keras_input(import);
    DimList shifts = dims_at(import, 1, "shift");
    if (shifts.count == 1 && keras_argument(import, 2, "axis")->kind == ARGUMENT_NONE) {
        Value *flat = build_roll(builder, build_flatten(builder, x, 0), 1, shifts.items[0]);
        return build_reshape(builder, flat, *value_shape(x));
    }
    DimList axes = dims_at(import, 2, "axis");
    REQUIRE(context, shifts.count == 1 || shifts.count == axes.count,
            "it needs a shift for each axis");
    for (int i = 0; i < axes.count; i++) {
        int axis = axis_checked(context, known(import, axes.items[i]), value_rank(x));
        x = build_roll(builder, x, axis, shifts.items[i % shifts.count]);
    }
    return x;
}

static Value *import_pad(Import *import) {
    static const char *const modes[] = {"constant", "reflect",   "symmetric", "CONSTANT",
                                        "REFLECT",  "SYMMETRIC", NULL};
    Value *x = keras_input(import);
    int rank = value_rank(x);
    DimList amounts =
        dims_at(import, keras_version(import) >= 3 ? BY_NAME : 1, "pad_width paddings");
    REQUIRE(import->context, amounts.count == 1 || amounts.count == 2 || amounts.count == 2 * rank,
            "it needs two amounts for each axis");
    Shape ends[2] = {{rank}, {rank}};
    for (int i = 0; i < 2 * rank; i++)
        ends[i % 2].dims[i / 2] = amounts.items[i % amounts.count];
    PadMode mode = (PadMode)(import_choice(import, "mode", modes, 0) % 3);
    const Argument *fill =
        keras_argument(import, keras_version(import) >= 3 ? 1 : 2, "constant_values");
    return build_pad(import->builder, x, ends[0], ends[1], mode,
                     mode == PAD_CONSTANT ? keras_value(import, fill, x->type.element) : NULL);
}

static Value *import_tile(Import *import) {
    Value *x = keras_input(import);
    return build_tile(import->builder, x,
                      shape_of_list(import->context, dims_at(import, 1, "repeats multiples")));
}

Value *keras_flattened_unless_axis(Import *import, int position) {
    Value *x = keras_input(import);
    return keras_argument(import, position, "axis")->kind
               ? x
               : build_reshape(import->builder, x,
                               SHAPE(shape_count(import->context, value_shape(x))));
}

static Value *import_repeat(Import *import) {
    Value *x = keras_flattened_unless_axis(import, 2);
    return build_repeat(import->builder, x, keras_axis(import, 2, "axis", value_rank(x), 0),
                        dim_checked(import->context, keras_integer(import, 1, "repeats", 1)));
}

static Value *import_broadcast(Import *import) {
    return build_expand(import->builder, keras_input(import),
                        shape_of_list(import->context, dims_at(import, 1, "shape")));
}

// The variant is the number to fill with.
static Value *import_filled_like(Import *import) {
    import_ignore(import, "optimize");
    Value *x = keras_input(import);
    return build_filled(import->builder, keras_element(import, "dtype", x->type.element),
                        value_shape(x), import->variant);
}

static Value *import_range(Import *import) {
    Builder *builder = import->builder;
    Value *start = keras_operand(import, 0, "start", ELEMENT_NONE);
    Element element = keras_element(import, "dtype", start->type.element);
    start = build_cast(builder, start, element);
    Value *end = keras_value(import, keras_argument(import, 1, "limit"), element);
    Value *step = keras_value(import, keras_argument(import, 2, "delta"), element);
    return build_range(builder, end ? start : build_scalar(builder, element, 0),
                       end ? build_cast(builder, end, element) : start,
                       step ? build_cast(builder, step, element)
                            : build_scalar(builder, element, 1));
}

const ImportRow keras_movement_imports[] = {
    {"tf.shape", import_shape},
    {"ops.Reshape", import_reshape},
    {"tf.reshape", import_reshape},
    {"ops.ExpandDims", import_expand_dims},
    {"tf.expand_dims", import_expand_dims},
    {"ops.Squeeze", import_squeeze},
    {"tf.squeeze", import_squeeze},
    {"ops.Transpose", import_transpose},
    {"tf.transpose", import_transpose},
    {"ops.Swapaxes", import_swap_axes},
    {"ops.Moveaxis", import_move_axis},
    {"ops.Concatenate", import_join, ALONG_OLD_AXIS},
    {"tf.concat", import_join, ALONG_OLD_AXIS},
    {"ops.Stack", import_join, ALONG_NEW_AXIS},
    {"tf.stack", import_join, ALONG_NEW_AXIS},
    {"ops.Split", import_split, BY_POSITIONS},
    {"tf.split", import_split, BY_SIZES},
    {"ops.Unstack", import_unstack},
    {"tf.unstack", import_unstack},
    {"ops.GetItem", import_get_item},
    {"tf.getitem", import_get_item},
    {"tf.strided_slice", import_strided_slice},
    {"ops.Slice", import_slice},
    {"tf.slice", import_slice},
    {"ops.Flip", import_reverse},
    {"tf.reverse", import_reverse},
    {"ops.Roll", import_roll},
    {"tf.roll", import_roll},
    {"ops.Pad", import_pad},
    {"tf.pad", import_pad},
    {"ops.Tile", import_tile},
    {"tf.tile", import_tile},
    {"ops.Repeat", import_repeat},
    {"tf.repeat", import_repeat},
    {"ops.BroadcastTo", import_broadcast},
    {"tf.broadcast_to", import_broadcast},
    {"ops.ZerosLike", import_filled_like, 0},
    {"tf.zeros_like", import_filled_like, 0},
    {"ops.OnesLike", import_filled_like, 1},
    {"tf.ones_like", import_filled_like, 1},
    {"tf.range", import_range},
    {0},
};
