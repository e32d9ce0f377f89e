// Seeing through broadcasts and transposes.
//
// StableHLO broadcasts nothing by itself, and JAX moves axes freely. So importers don't take an
// operand as it comes. They look at the tensor behind it, compute on that, and arrange the result
// afterwards. The nodes that were looked through are then unused, and are swept away. What remains
// has the form that other frameworks give, which is the one that the passes recognise.
#pragma once

#include "import/source.h"

// Some axes of a tensor, in an order. NO_AXIS stands for a further one of size 1.
enum { NO_AXIS = -1 };
typedef struct {
    int count;
    int items[MAX_RANK];
} AxisList;

// Fails unless the numbers are distinct axes of a tensor of `rank`.
AxisList axis_list_checked(Context *context, Integers numbers, int rank);
AxisList axis_list_of(Axes axes);
Axes axis_list_set(const AxisList *list);
void axis_list_append(Context *context, AxisList *list, int axis);
void axis_list_extend(Context *context, AxisList *list, const AxisList *more);
// The sizes that `shape` has along the axes.
Shape axis_list_shape(const AxisList *list, const Shape *shape);

// A tensor of `shape` that only rearranges and repeats `base`. Each axis of the base whose size is
// not 1 is the source of one axis of the view. The view's other axes have NO_AXIS there.
typedef struct {
    Value *base;
    Shape shape;
    int sources[MAX_RANK];
} View;

View view_behind(Builder *builder, Value *value);
// The view of `shape` whose axis `places.items[i]` is axis i of `base`.
View view_placing(Value *base, const AxisList *places, const Shape *shape);
// The base with the view's axes in the given order, which must list all that have a source. Nothing
// is repeated, so an axis without a source has size 1.
Value *view_arranged(Builder *builder, const View *view, const AxisList *order);
// The same with all of the view's sizes.
Value *view_expanded(Builder *builder, const View *view, const AxisList *order);
// The tensor that the view stands for.
Value *view_value(Builder *builder, const View *view);
// The same as view_value of view_placing.
Value *build_placed(Builder *builder, Value *base, const AxisList *places, const Shape *shape);
// A value of the same rank that broadcasts to `value`.
Value *build_unexpanded(Builder *builder, Value *value);

// For an elementwise operator. view_align replaces the node's inputs by the smallest tensors that
// broadcast against each other, with their axes in the order that moves least. view_restore makes
// the node's result of what is computed from those.
typedef struct {
    AxisList order;
    Shape shape;
    Axes unrepeated; // along which some operand had its full size
} Alignment;

Alignment view_align(Import *import);
Value *view_restore(Builder *builder, const Alignment *alignment, Value *result);
