#include "import/stablehlo/views.h"

enum { LONGEST_CHAIN = 8, MOST_OPERANDS = 3 };

AxisList axis_list_checked(Context *context, Integers numbers, int rank) {
    AxisList list = {0};
    for (size_t i = 0; i < numbers.count; i++) {
        int axis = axis_checked(context, numbers.items[i], rank);
        REQUIRE(context, !axes_have(axis_list_set(&list), axis), "it names axis %d twice", axis);
        axis_list_append(context, &list, axis);
    }
    return list;
}

AxisList axis_list_of(Axes axes) {
    AxisList list = {0};
    list.count = axes_list(axes, list.items);
    return list;
}

Axes axis_list_set(const AxisList *list) {
    Axes axes = 0;
    for (int i = 0; i < list->count; i++)
        axes |= list->items[i] == NO_AXIS ? 0 : AXIS(list->items[i]);
    return axes;
}

void axis_list_append(Context *context, AxisList *list, int axis) {
    rank_checked(context, list->count + 1);
    list->items[list->count++] = axis;
}

void axis_list_extend(Context *context, AxisList *list, const AxisList *more) {
    for (int i = 0; i < more->count; i++)
        axis_list_append(context, list, more->items[i]);
}

Shape axis_list_shape(const AxisList *list, const Shape *shape) {
    Shape sizes = {list->count};
    for (int i = 0; i < list->count; i++)
        sizes.dims[i] = list->items[i] == NO_AXIS ? dim_of(1) : shape->dims[list->items[i]];
    return sizes;
}

static AxisList all_axes(int rank) {
    return axis_list_of(axes_range(0, rank));
}

static Axes long_axes(const Value *value) {
    return axes_range(0, value_rank(value)) & ~shape_unit_axes(value_shape(value));
}

View view_placing(Value *base, const AxisList *places, const Shape *shape) {
    Context *context = base->graph->context;
    View view = {base, *shape};
    for (int axis = 0; axis < MAX_RANK; axis++)
        view.sources[axis] = NO_AXIS;
    REQUIRE(context, places->count == value_rank(base), "its axes don't fit its operand");
    for (int axis = 0; axis < places->count; axis++) {
        int place = places->items[axis];
        if (!axes_have(long_axes(base), axis))
            continue;
        REQUIRE(context, place != NO_AXIS && place < shape->rank && view.sources[place] == NO_AXIS,
                "its axes don't fit its operand");
        view.sources[place] = axis;
    }
    return view;
}

// For each long axis of a node's result, the axis of its operand that it is, or NO_AXIS. False if
// the node does more than rearrange and repeat.
static bool find_sources(const Node *node, int *sources) {
    if (node->op != OP_TRANSPOSE && node->op != OP_EXPAND && node->op != OP_RESHAPE)
        return false;
    const Value *x = node_input(node, 0), *y = node_output(node);
    Axes left = long_axes(x);
    for (int axis = 0; axis < value_rank(y); axis++) {
        if (!axes_have(long_axes(y), axis))
            continue;
        int source = node->op == OP_TRANSPOSE ? node->attributes->permutation.axes[axis]
                     : node->op == OP_EXPAND  ? axis + value_rank(x) - value_rank(y)
                     : left                   ? axes_first(left)
                                              : NO_AXIS;
        sources[axis] = source >= 0 && axes_have(left, source) ? source : NO_AXIS;
        if (node->op == OP_RESHAPE &&
            (source < 0 || !dim_equal(value_dim(x, source), value_dim(y, axis))))
            return false;
        left &= sources[axis] == NO_AXIS ? ~(Axes)0 : ~AXIS(source);
    }
    return !left && !x->type.quantization;
}

// The builder folds the broadcast of a constant into strides of zero.
static void shrink_constant(Builder *builder, View *view) {
    Tensor distinct = *view->base->constant;
    bool repeats = false;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int source = view->sources[axis];
        if (source != NO_AXIS && distinct.sizes[source] > 1 && !distinct.strides[source]) {
            distinct.sizes[source] = 1;
            view->sources[axis] = NO_AXIS;
            repeats = true;
        }
    }
    if (repeats)
        view->base = build_constant(builder, &distinct);
}

View view_behind(Builder *builder, Value *value) {
    AxisList axes = all_axes(value_rank(value));
    View view = view_placing(value, &axes, value_shape(value));
    int sources[MAX_RANK] = {0};
    for (int i = 0;
         i < LONGEST_CHAIN && view.base->producer && find_sources(view.base->producer, sources);
         i++) {
        view.base = node_input(view.base->producer, 0);
        for (int axis = 0; axis < view.shape.rank; axis++)
            if (view.sources[axis] != NO_AXIS)
                view.sources[axis] = sources[view.sources[axis]];
    }
    if (view.base->constant && !view.base->type.quantization)
        shrink_constant(builder, &view);
    return view;
}

// The axes of the base that the view's axes in that order come from.
static AxisList sources_in(const View *view, const AxisList *order) {
    AxisList sources = *order;
    for (int i = 0; i < order->count; i++)
        if (order->items[i] != NO_AXIS)
            sources.items[i] = view->sources[order->items[i]];
    return sources;
}

static bool is_rising(const AxisList *sources) {
    for (int i = 0, last = NO_AXIS; i < sources->count; i++) {
        if (sources->items[i] != NO_AXIS && sources->items[i] < last)
            return false;
        last = MAXIMUM(last, sources->items[i]);
    }
    return true;
}

// Axes of size 1 go where the result has them if the ranks agree, and otherwise stay.
static Permutation permutation_for(const Value *base, const AxisList *sources) {
    Permutation permutation = permutation_identity(value_rank(base));
    Axes places = long_axes(base), units = shape_unit_axes(value_shape(base));
    for (int i = 0; i < sources->count; i++) {
        int source = sources->items[i];
        if (sources->count == permutation.rank) {
            permutation.axes[i] = (uint8_t)(source == NO_AXIS ? axes_first(units) : source);
            units &= ~AXIS(permutation.axes[i]);
        } else if (source != NO_AXIS) {
            permutation.axes[axes_first(places)] = (uint8_t)source;
            places &= places - 1;
        }
    }
    return permutation;
}

Value *view_arranged(Builder *builder, const View *view, const AxisList *order) {
    AxisList sources = sources_in(view, order);
    Value *x = view->base;
    Axes listed = axis_list_set(&sources);
    int listed_count = 0;
    for (int i = 0; i < sources.count; i++)
        listed_count += sources.items[i] != NO_AXIS;
    REQUIRE(builder->context, listed == long_axes(x) && listed_count == axes_count(listed),
            "its axes don't fit its operand");
    Shape shape = axis_list_shape(&sources, value_shape(x));
    if (is_rising(&sources))
        return build_reshape(builder, x, shape);
    if (sources.count >= value_rank(x))
        return build_reshape(builder, build_transpose(builder, x, permutation_for(x, &sources)),
                             shape);
    // Axes of size 1 are dropped first, so that the Transpose has the lower rank.
    Permutation permutation = permutation_identity(sources.count);
    int slots[MAX_RANK] = {0};
    axes_list(axes_range(0, shape.rank) & ~shape_unit_axes(&shape), slots);
    for (int i = 0; i < sources.count; i++)
        if (sources.items[i] != NO_AXIS)
            permutation.axes[i] =
                (uint8_t)slots[axes_count(listed & axes_range(0, sources.items[i]))];
    x = build_reshape(builder, x, shape_permuted(&shape, permutation_inverse(permutation)));
    return build_transpose(builder, x, permutation);
}

Value *view_expanded(Builder *builder, const View *view, const AxisList *order) {
    return BUILD_WITH(builder, OP_EXPAND, ATTRIBUTES(.shape = axis_list_shape(order, &view->shape)),
                      view_arranged(builder, view, order));
}

Value *view_value(Builder *builder, const View *view) {
    AxisList axes = all_axes(view->shape.rank);
    return view_expanded(builder, view, &axes);
}

Value *build_placed(Builder *builder, Value *base, const AxisList *places, const Shape *shape) {
    View view = view_placing(base, places, shape);
    return view_value(builder, &view);
}

Value *build_unexpanded(Builder *builder, Value *value) {
    View view = view_behind(builder, value);
    AxisList axes = all_axes(value_rank(value));
    return view_arranged(builder, &view, &axes);
}

// Elementwise operators

static Axes sourced_axes(const View *view) {
    Axes axes = 0;
    for (int axis = 0; axis < view->shape.rank; axis++)
        axes |= view->sources[axis] == NO_AXIS ? 0 : AXIS(axis);
    return axes;
}

// The order in which the view's base has the axes.
static AxisList order_of_base(const View *view) {
    AxisList order = {value_rank(view->base)};
    for (int i = 0; i < order.count; i++)
        order.items[i] = NO_AXIS;
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->sources[axis] != NO_AXIS)
            order.items[view->sources[axis]] = axis;
    return order;
}

// Whether NumPy's broadcasting puts the base's axes in that order.
static bool is_in_order(const View *view, const AxisList *order) {
    AxisList sources = sources_in(view, order);
    int missing = order->count - value_rank(view->base);
    for (int i = 0; i < order->count; i++)
        if (sources.items[i] != NO_AXIS && sources.items[i] != i - missing)
            return false;
    return missing >= 0;
}

// An operand that has all the axes costs more to move than a smaller one, and a constant nothing.
static int cost_of_order(const View *views, int count, const AxisList *order, Axes all) {
    int cost = 0;
    for (const View *view = views; view < views + count; view++) {
        AxisList sources = sources_in(view, order);
        if (!value_is_foldable(view->base) && !is_in_order(view, order))
            cost += (is_rising(&sources) ? 1 : 4) * (sourced_axes(view) == all ? 2 : 1);
    }
    return cost;
}

static AxisList cheapest_order(const View *views, int count, int rank) {
    Axes all = 0;
    for (int i = 0; i < count; i++)
        all |= sourced_axes(&views[i]);
    AxisList best = all_axes(rank);
    for (const View *view = views; view < views + count; view++) {
        AxisList order = order_of_base(view);
        if (sourced_axes(view) == all &&
            cost_of_order(views, count, &order, all) < cost_of_order(views, count, &best, all))
            best = order;
    }
    return best;
}

// A constant loses its leading axes of size 1, so that a single number becomes a scalar.
static Value *aligned(Builder *builder, const View *view, AxisList order) {
    if (!value_is_foldable(view->base))
        return is_in_order(view, &order) ? view->base : view_arranged(builder, view, &order);
    AxisList sources = sources_in(view, &order), rest = {0};
    for (int i = 0; i < order.count; i++)
        if (rest.count || sources.items[i] != NO_AXIS)
            rest.items[rest.count++] = order.items[i];
    return view_arranged(builder, view, &rest);
}

// The bounds of a clamp and the condition of a select may be scalars.
Alignment view_align(Import *import) {
    Context *context = import->context;
    int count = import->input_count;
    REQUIRE(context, count > 0 && count <= MOST_OPERANDS, "it can't take %d operands", count);
    Alignment alignment = {0};
    View views[MOST_OPERANDS];
    for (int i = 0; i < count; i++) {
        views[i] = view_behind(import->builder, import_input(import, i));
        const Shape *shape = &views[i].shape;
        if (!alignment.shape.rank)
            alignment.shape = *shape;
        REQUIRE(context, !shape->rank || shape_may_equal(shape, &alignment.shape),
                "its operands have the shapes %s and %s", shape_text(context, &alignment.shape),
                shape_text(context, shape));
        for (int axis = 0; axis < shape->rank; axis++)
            if (views[i].sources[axis] != NO_AXIS &&
                dim_equal(shape->dims[axis], value_dim(views[i].base, views[i].sources[axis])))
                alignment.unrepeated |= AXIS(axis);
    }
    alignment.order = cheapest_order(views, count, alignment.shape.rank);
    for (int i = 0; i < count; i++)
        import->inputs[i] = aligned(import->builder, &views[i], alignment.order);
    return alignment;
}

Value *view_restore(Builder *builder, const Alignment *alignment, Value *result) {
    AxisList places = {0};
    for (int i = MAXIMUM(alignment->order.count - value_rank(result), 0);
         i < alignment->order.count; i++)
        places.items[places.count++] = alignment->order.items[i];
    View view = view_placing(result, &places, &alignment->shape);
    // Two spellings of one free size must not leave an Expand from the one to the other.
    for (int axis = 0; axis < view.shape.rank; axis++)
        if (axes_have(alignment->unrepeated, axis) && view.sources[axis] != NO_AXIS)
            view.shape.dims[axis] = value_dim(result, view.sources[axis]);
    return view_value(builder, &view);
}
