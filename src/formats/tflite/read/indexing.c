// StableHLO's gather, scatter, padding and windowed reduction, for which LiteRT has kernels.
#include "formats/tflite/read/reader.h"

#include "build/fourier.h"
#include "build/shorthand.h"

// The slots of their options.
enum {
    GATHER_WINDOW_AXES,
    GATHER_DROPPED_AXES,
    GATHER_INDEXED_AXES,
    GATHER_VECTOR_AXIS,
    GATHER_SIZES
};
enum { SCATTER_WINDOW_AXES = 1, SCATTER_BODY = 6 }; // followed by the same three as in a gather
enum { PAD_BEFORE, PAD_AFTER, PAD_BETWEEN };
enum {
    WINDOW_SIZES,
    WINDOW_STRIDES,
    WINDOW_SPREADS,
    WINDOW_DILATIONS,
    WINDOW_PADDING,
    WINDOW_BODY
};

// `count` is -1 for any number up to the highest rank.
static Integers option_list(Import *import, int slot, int count) {
    Tensor list = flat_numbers(tflite_operation(import)->stablehlo_options, slot, ELEMENT_INT64);
    REQUIRE(import->context, count < 0 ? list.sizes[0] <= MAX_RANK : list.sizes[0] == count,
            "its options don't fit its input's axes");
    return (Integers){(size_t)list.sizes[0],
                      tensor_array(import->context->arena, &list, ELEMENT_INT64)};
}

static Axes option_axes(Import *import, int slot) {
    Integers list = option_list(import, slot, -1);
    Axes axes = 0;
    for (size_t i = 0; i < list.count; i++)
        axes |= AXIS(axis_checked(import->context, list.items[i], MAX_RANK));
    return axes;
}

// What the subgraph in an option does with its two scalars. If it has no operator, the second wins.
static Reduction option_reduction(Import *import, int slot) {
    static const struct {
        Builtin builtins[3];
        Reduction reduction;
    } known[] = {
        {{BUILTIN_STABLEHLO_ADD, BUILTIN_ADD, BUILTIN_ADD}, REDUCTION_SUM},
        {{BUILTIN_STABLEHLO_MULTIPLY, BUILTIN_MUL, BUILTIN_MUL}, REDUCTION_PRODUCT},
        {{BUILTIN_STABLEHLO_MAXIMUM, BUILTIN_MAXIMUM, BUILTIN_STABLEHLO_OR}, REDUCTION_MAXIMUM},
        {{BUILTIN_STABLEHLO_MINIMUM, BUILTIN_MINIMUM, BUILTIN_STABLEHLO_AND}, REDUCTION_MINIMUM}};
    const TfliteSubgraph *body =
        tflite_subgraph(import, (int)flat_integer(tflite_operation(import)->stablehlo_options, slot,
                                                  ELEMENT_INT32, 0));
    size_t choices = import_input(import, 0)->type.element == ELEMENT_BOOL ? 3 : 2;
    for (size_t i = 0; i < COUNT_OF(known) && body->operators.count == 1; i++)
        for (size_t j = 0; j < choices; j++)
            if (known[i].builtins[j] == body->operators.items[0]->builtin)
                return known[i].reduction;
    REQUIRE(import->context, !body->operators.count,
            "its subgraph must be one sum, product, maximum or minimum");
    return REDUCTION_NONE;
}

// Windows of the first input, each of which starts where a vector of the second says.
typedef struct {
    Axes window_axes; // of the tensor that holds all windows; its others count them
    Axes dropped;     // the input's axes, of size 1 in a window, that this tensor lacks
    Shape counts;     // the sizes of the axes that count
    Shape sizes;      // of one window, for each axis of the input
    // The rest is set by place_windows. The order has the axes that need an index first.
    Permutation order;
    Value *starts; // [windows, axes that need an index]
} Windows;

static Windows read_windows(Import *import, int first_slot) {
    return (Windows){option_axes(import, first_slot + GATHER_WINDOW_AXES),
                     option_axes(import, first_slot + GATHER_DROPPED_AXES)};
}

static void place_windows(Import *import, Windows *windows, int first_slot) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = import_input(import, 0), *starts = import_input(import, 1);
    int64_t given = flat_integer(tflite_operation(import)->stablehlo_options,
                                 first_slot + GATHER_VECTOR_AXIS, ELEMENT_INT64, 0);
    int vector_axis = axis_checked(context, given, value_rank(starts) + 1);
    if (vector_axis == value_rank(starts))
        starts = build_unsqueeze(builder, starts, AXIS(vector_axis));
    windows->counts = shape_without(value_shape(starts), AXIS(vector_axis));
    int last = value_rank(starts) - 1;
    starts = build_flatten(builder, build_move_axis(builder, starts, vector_axis, last), last);
    Integers indexed = option_list(import, first_slot + GATHER_INDEXED_AXES,
                                   checked_int(context, value_size(starts, 1)));
    Axes placed = option_axes(import, first_slot + GATHER_INDEXED_AXES);
    int64_t order[2 * MAX_RANK];
    size_t count = 0;
    for (; count < indexed.count; count++)
        order[count] = indexed.items[count];
    // An axis of which a window takes only the beginning needs an index too, which is zero.
    for (int is_whole = 0; is_whole < 2; is_whole++) {
        if (is_whole)
            starts = build_pad_axis(builder, starts, 1, dim_of(0),
                                    dim_of((int64_t)(count - indexed.count)), NULL);
        for (int axis = 0; axis < value_rank(x); axis++)
            if (!axes_have(placed, axis) &&
                dim_equal(windows->sizes.dims[axis], value_dim(x, axis)) == is_whole)
                order[count++] = axis;
    }
    REQUIRE(context, count == (size_t)value_rank(x), "its options don't fit its input's axes");
    windows->order = permutation_checked(context, order, count);
    windows->starts = starts;
}

// The first of `shape`'s sizes in the windows' order, one for each index, less those of `less`.
static Value *indexed_sizes(Builder *builder, const Windows *windows, const Shape *shape,
                            const Shape *less) {
    Dim sizes[MAX_RANK];
    for (int i = 0; i < value_size(windows->starts, 1); i++) {
        int axis = windows->order.axes[i];
        sizes[i] = dim_subtract(builder->context, shape->dims[axis], less->dims[axis]);
    }
    return build_sizes(builder, windows->starts->type.element,
                       &SHAPE(value_dim(windows->starts, 1)), sizes);
}

// [windows, a window's sizes along the indexed axes..., indices]
static Value *build_places(Builder *builder, const Windows *windows) {
    int count = (int)value_size(windows->starts, 1);
    Shape grid = {count};
    Value *offsets[MAX_RANK];
    for (int i = 0; i < count; i++)
        grid.dims[i] = windows->sizes.dims[windows->order.axes[i]];
    for (int i = 0; i < count; i++)
        offsets[i] = build_expand(
            builder,
            build_along_axis(builder,
                             build_iota(builder, windows->starts->type.element, grid.dims[i]), i,
                             count),
            grid);
    return BUILD(builder, OP_ADD,
                 build_unsqueeze(builder, windows->starts, axes_range(1, 1 + count)),
                 build_stack(builder, offsets, count, count));
}

// The windows' order, behind an axis that counts them.
static Permutation counted_order(const Windows *windows) {
    Permutation order = permutation_identity(windows->order.rank + 1);
    for (int i = 0; i < windows->order.rank; i++)
        order.axes[1 + i] = (uint8_t)(1 + windows->order.axes[i]);
    return order;
}

// From the tensor that holds all windows to one that has the counting axes first.
static Permutation counting_first(Context *context, const Windows *windows, int rank) {
    REQUIRE(context, !(windows->window_axes & ~axes_range(0, rank)),
            "its options don't fit its input's axes");
    return permutation_gathering(rank, axes_range(0, rank) & ~windows->window_axes, 0);
}

// A start is clamped so that its window fits.
static Value *import_gather(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = import_input(import, 0);
    rank_checked(context, value_rank(x) + 1);
    Windows windows = read_windows(import, GATHER_WINDOW_AXES);
    Integers sizes = option_list(import, GATHER_SIZES, value_rank(x));
    element_count_checked(context, value_rank(x), sizes.items);
    windows.sizes = shape_of_sizes(value_rank(x), sizes.items);
    place_windows(import, &windows, GATHER_WINDOW_AXES);
    windows.starts = BUILD(builder, OP_MINIMUM, build_relu(builder, windows.starts),
                           indexed_sizes(builder, &windows, value_shape(x), &windows.sizes));
    Value *all = BUILD(builder, OP_GATHER_ND, build_transpose(builder, x, windows.order),
                       build_places(builder, &windows));
    all = build_transpose(builder, all, permutation_inverse(counted_order(&windows)));
    Shape shape = windows.counts, kept = shape_without(&windows.sizes, windows.dropped);
    for (int axis = 0; axis < kept.rank; axis++)
        shape_append(context, &shape, kept.dims[axis]);
    return build_transpose(builder, build_reshape(builder, all, shape),
                           permutation_inverse(counting_first(context, &windows, shape.rank)));
}

// An update that lies outside is dropped: it goes to a spare row, which is then cut off.
static Value *import_scatter(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = import_input(import, 0), *updates = import_input(import, 2);
    rank_checked(context, value_rank(x) + 1);
    Windows windows = read_windows(import, SCATTER_WINDOW_AXES);
    updates =
        build_transpose(builder, updates, counting_first(context, &windows, value_rank(updates)));
    int next = value_rank(updates) - axes_count(windows.window_axes);
    for (int axis = 0; axis < value_rank(x); axis++)
        shape_append(context, &windows.sizes,
                     axes_have(windows.dropped, axis) ? dim_of(1) : value_dim(updates, next++));
    place_windows(import, &windows, SCATTER_WINDOW_AXES);
    updates = build_reshape(
        builder, updates, shape_inserted(context, &windows.sizes, 0, value_dim(windows.starts, 0)));
    Value *places = build_places(builder, &windows);
    Shape ones = shape_filled(value_rank(x), 1);
    Value *last = indexed_sizes(builder, &windows, value_shape(x), &ones);
    Value *clamped = BUILD(builder, OP_MINIMUM, build_relu(builder, places), last);
    Value *is_inside = build_reduce(builder, BUILD(builder, OP_EQUAL, places, clamped),
                                    REDUCTION_MINIMUM, AXIS(value_rank(places) - 1), true);
    x = build_transpose(builder, x, windows.order);
    Value *spare = build_pad_axis(
        builder,
        build_sizes(builder, places->type.element, &SHAPE(dim_of(1)), value_shape(x)->dims), 0,
        dim_of(0), dim_of(value_size(places, -1) - 1), NULL);
    Value *all = BUILD_WITH(builder, OP_SCATTER_ND,
                            ATTRIBUTES(.reduction = option_reduction(import, SCATTER_BODY)),
                            build_pad_axis(builder, x, 0, dim_of(0), dim_of(1), NULL),
                            BUILD(builder, OP_SELECT, is_inside, places, spare),
                            build_transpose(builder, updates, counted_order(&windows)));
    return build_transpose(builder, build_slice(builder, all, 0, dim_of(0), value_dim(x, 0)),
                           permutation_inverse(windows.order));
}

// The second input goes before, between and after the elements along an axis.
static Value *padded(Import *import, Value *x, int axis, int64_t before, int64_t between,
                     int64_t after) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *fill = tensorflow_scalar(import, 1);
    REQUIRE(context, checked_int(context, between) >= 0, "its spacing can't be negative");
    if (between) {
        Shape shape = *value_shape(x);
        shape.dims[axis] = dim_multiply(context, shape.dims[axis], dim_of(between + 1));
        x = build_pad_axis(builder, build_unsqueeze(builder, x, AXIS(axis + 1)), axis + 1,
                           dim_of(0), dim_of(between), fill);
        x = build_reshape(builder, x, shape);
    }
    return build_pad_axis(builder, x, axis, dim_of(checked_int(context, before)),
                          dim_of(checked_int(context, after) - between), fill);
}

static Value *import_pad(Import *import) {
    Value *x = import_input(import, 0);
    int rank = value_rank(x);
    Integers before = option_list(import, PAD_BEFORE, rank),
             after = option_list(import, PAD_AFTER, rank),
             between = option_list(import, PAD_BETWEEN, rank);
    for (int axis = 0; axis < rank; axis++)
        x = padded(import, x, axis, before.items[axis], between.items[axis], after.items[axis]);
    return x;
}

static int64_t window_option(Import *import, int slot, int axis) {
    int64_t number = option_list(import, slot, value_rank(import_input(import, 0))).items[axis];
    REQUIRE(import->context, number > 0, "its sizes, strides and dilations must be positive");
    return checked_int(import->context, number);
}

// Reduces along one axis after the other, and takes the initial value in last.
static Value *import_reduce_window(Import *import) {
    static const Operator operators_of[] = {[REDUCTION_SUM] = OP_ADD,
                                            [REDUCTION_PRODUCT] = OP_MULTIPLY,
                                            [REDUCTION_MAXIMUM] = OP_MAXIMUM,
                                            [REDUCTION_MINIMUM] = OP_MINIMUM};
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = import_input(import, 0);
    Reduction reduction = option_reduction(import, WINDOW_BODY);
    REQUIRE(context, reduction != REDUCTION_NONE, "its subgraph is empty");
    int rank = value_rank(x);
    const int64_t *padding = option_list(import, WINDOW_PADDING, 2 * rank).items;
    for (int axis = 0; axis < rank; axis++, padding += 2)
        x = padded(import, x, axis, padding[0], window_option(import, WINDOW_SPREADS, axis) - 1,
                   padding[1]);
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = window_option(import, WINDOW_SIZES, axis),
                stride = window_option(import, WINDOW_STRIDES, axis),
                dilation = window_option(import, WINDOW_DILATIONS, axis);
        if (size == 1 && stride == 1)
            continue;
        x = build_frames(builder, x, axis, dim_of((size - 1) * dilation + 1), dim_of(stride));
        Attributes taps = slice_of_all(value_shape(x));
        slice_narrow(context, &taps, rank, dim_of(0), dim_of(INT64_MAX), dilation);
        x = build_reduce(builder, BUILD_WITH(builder, OP_SLICE, &taps, x), reduction, AXIS(rank),
                         false);
    }
    Operator op = x->type.element != ELEMENT_BOOL  ? operators_of[reduction]
                  : reduction == REDUCTION_MAXIMUM ? OP_OR
                                                   : OP_AND;
    return BUILD(builder, op, x, tensorflow_scalar(import, 1));
}

const ImportRow tflite_indexing_imports[] = {
    {"STABLEHLO_GATHER", import_gather},
    {"STABLEHLO_PAD", import_pad},
    {"STABLEHLO_REDUCE_WINDOW", import_reduce_window},
    {"STABLEHLO_SCATTER", import_scatter},
    {0},
};
