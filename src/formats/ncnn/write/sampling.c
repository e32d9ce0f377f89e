// Resizing, and sampling on a grid.
#include "formats/ncnn/write/writer.h"
#include "ops/resize.h"

// A Resize is linear, so resizing an identity matrix gives the weights of a Dense for each axis.
static Value *substitute_resize_by_products(Builder *builder, Node *node, const Verdict *verdict) {
    enum { MOST_WEIGHTS = 1 << 22 };
    const Attributes *whole = node->attributes;
    Value *x = node_input(node, 0);
    int axes[MAX_RANK], count = axes_list(whole->axes, axes), last = value_rank(x) - 1;
    for (int i = 0; i < count; i++) {
        Dim from = value_dim(x, axes[i]), to = whole->shape.dims[axes[i]];
        if (!dim_is_known(from) || !dim_is_known(to) ||
            dim_value(from) > MOST_WEIGHTS / MAXIMUM(dim_value(from), dim_value(to)))
            return NULL;
    }
    builder->folds_everything = true;
    for (int i = count - 1; i >= 0; i--) {
        Dim from = value_dim(x, axes[i]);
        Value *places = build_iota(builder, ELEMENT_FLOAT32, from);
        Value *diagonal =
            BUILD(builder, OP_EQUAL, build_unsqueeze(builder, places, AXIS(1)), places);
        Attributes one = *whole;
        one.axes = AXIS(0);
        one.shape = SHAPE(whole->shape.dims[axes[i]], from);
        for (int axis = 0; axis < MAX_RANK; axis++)
            one.scales[axis] = axis ? 0 : whole->scales[axes[i]];
        Value *weights =
            BUILD_WITH(builder, OP_RESIZE, &one, build_cast(builder, diagonal, ELEMENT_FLOAT32));
        x = BUILD(builder, OP_DENSE, build_move_axis(builder, x, axes[i], last), weights);
        x = build_move_axis(builder, x, last, axes[i]);
    }
    return x;
}

// The scale that gives an axis its new size, or 0. It is a whole number, or for a free size the
// node's own if float32 applies that exactly.
static double scale_of(const Node *node, int axis) {
    enum { LARGEST_FACTOR = 32 }; // up to here, float32's 1 / factor leads to the right taps
    Context *context = node_output(node)->graph->context;
    Dim from = value_dim(node_input(node, 0), axis), to = value_dim(node_output(node), axis);
    for (int64_t factor = 1; factor <= LARGEST_FACTOR; factor++)
        if (dim_equal(dim_multiply(context, from, dim_of(factor)), to))
            return (double)factor;
    double scale = node->attributes->scales[axis];
    Dim scaled;
    bool is_exact = !dim_is_known(from) && resize_scales_exactly(context, scale, from, &scaled);
    return is_exact && dim_equal(scaled, to) ? scale : 0;
}

// Whether the node maps positions by its own scales, as Interp does when it is given those.
static bool follows_scales(const Node *node, Coordinates coordinates) {
    const Attributes *with = node->attributes;
    bool follows =
        with->coordinates == coordinates &&
        (with->interpolation != INTERPOLATION_NEAREST || with->rounding == ROUNDING_FLOOR);
    for (int axis = axes_first(with->axes); axis < with->shape.rank; axis++)
        follows &= with->scales[axis] != 0 && with->scales[axis] == scale_of(node, axis);
    return follows;
}

// Whether ncnn's arithmetic reads the right taps along one axis, and none outside it.
static bool axis_fits(const Node *node, int axis, bool aligns_corners) {
    enum { LONGEST_AXIS = 1 << 20 };
    Interpolation interpolation = node->attributes->interpolation;
    Dim from = value_dim(node_input(node, 0), axis), to = value_dim(node_output(node), axis);
    if (interpolation != INTERPOLATION_NEAREST)
        return (!dim_is_known(from) || dim_value(from) >= 2 * interpolation_reach(interpolation)) &&
               !(aligns_corners && dim_is(to, 1));
    if (!dim_is_known(from) || !dim_is_known(to))
        return true;
    int64_t size = dim_value(from), count = dim_value(to), position = 0;
    while (position < MINIMUM(count, LONGEST_AXIS) &&
           ncnn_nearest_tap(position, (float)size / (float)count, size) == position * size / count)
        position++;
    return position == count;
}

// Interp's kind, which is 0 if none has the node's meaning.
typedef struct {
    int kind;
    bool aligns_corners;
} ResizeForm;

// Interp resizes the last axis of a matrix, or the last two of an image.
static int first_resized_axis(const Node *node) {
    return MINIMUM(axes_first(node->attributes->axes), value_rank(node_output(node)) - 1);
}

static ResizeForm resize_form(const Node *node) {
    const Attributes *with = node->attributes;
    const Shape *shape = value_shape(node_input(node, 0));
    Axes axes = axes_range(first_resized_axis(node), shape->rank);
    if (with->excludes_outside && with->interpolation == INTERPOLATION_CUBIC)
        return (ResizeForm){0};
    if (!(axes & ~shape_unit_axes(shape))) // one pixel is spread alike by every kind
        return (ResizeForm){1};
    bool is_nearest = with->interpolation == INTERPOLATION_NEAREST;
    Coordinates usual = is_nearest ? COORDINATES_ASYMMETRIC : COORDINATES_HALF_PIXEL;
    bool aligns = !resize_agrees_with(node, usual, ROUNDING_FLOOR) && !follows_scales(node, usual);
    bool fits = !aligns || (!is_nearest &&
                            resize_agrees_with(node, COORDINATES_ALIGN_CORNERS, ROUNDING_FLOOR));
    fits &= !with->antialias || is_nearest;
    fits &= with->interpolation != INTERPOLATION_CUBIC || with->cubic_coefficient == -0.75;
    for (int axis = axes_first(axes); axis < shape->rank; axis++)
        fits = fits && axis_fits(node, axis, aligns);
    return (ResizeForm){fits ? (int)with->interpolation + 1 : 0, aligns};
}

static Verdict check_resize(const Target *target, const Node *node) {
    if (!node->attributes->axes || first_resized_axis(node) < value_rank(node_output(node)) - 2)
        return REFUSED(GAP_LAYOUT);
    return resize_form(node).kind ? SUPPORTED
                                  : REFUSED(GAP_OTHER, .substitute = substitute_resize_by_products);
}

static Shape planes_shape(Context *context, const Value *value, int first) {
    Shape shape = SHAPE(shape_product(context, value_shape(value), 0, first));
    shape_extend(context, &shape, value_shape(value), first, value_rank(value));
    return shape;
}

// Scales are preferred to sizes, so that the file suits other sizes too.
static void *write_resize(Writer *writer, const Node *node) {
    Context *context = writer->context;
    int first = first_resized_axis(node);
    Shape from = planes_shape(context, node_input(node, 0), first);
    Shape to = planes_shape(context, node_output(node), first);
    ResizeForm form = resize_form(node);
    Blob *y = ADD_LAYER(writer, "Interp", to, ncnn_operand(writer, 0, from));
    Dim sizes[] = {to.dims[to.rank - 1], to.dims[to.rank - 2]}; // the width first
    int last = value_rank(node_output(node)) - 1;
    double across = scale_of(node, last), down = first < last ? scale_of(node, first) : 1;
    ncnn_set(writer, 0, form.kind);
    if (across != 0 && down != 0) {
        ncnn_set_real(writer, 1, down);
        ncnn_set_real(writer, 2, across);
    } else if (dim_is_known(sizes[0]) && dim_is_known(sizes[1])) {
        ncnn_set(writer, 3, dim_value(sizes[1]));
        ncnn_set(writer, 4, dim_value(sizes[0]));
    } else {
        ncnn_set_expression(writer, 9, sizes, 2);
    }
    ncnn_set(writer, 6, form.aligns_corners);
    return y;
}

// ncnn's nearest sample takes ties away from zero, where the graph's takes them to even. It also
// reflects only once.
static Verdict check_grid_sample(const Target *target, const Node *node) {
    Frame frame = ncnn_frame(node);
    return supported_if(frame.rank == 4 && frame.skipped &&
                            node->attributes->pad_mode != PAD_REFLECT &&
                            node->attributes->interpolation != INTERPOLATION_NEAREST,
                        GAP_OTHER);
}

static void *write_grid_sample(Writer *writer, const Node *node) {
    const Attributes *with = node->attributes;
    Frame frame = ncnn_frame(node);
    Blob *x = ncnn_framed_operand(writer, frame, 0);
    Blob *y = ADD_LAYER(writer, "GridSample", ncnn_framed(frame, value_shape(node_output(node))), x,
                        ncnn_framed_operand(writer, frame, 1));
    ncnn_set(writer, 0, with->interpolation == INTERPOLATION_LINEAR ? 1 : 3);
    ncnn_set(writer, 1, with->pad_mode == PAD_CONSTANT ? 1 : 2);
    ncnn_set(writer, 2, with->coordinates == COORDINATES_ALIGN_CORNERS);
    return y;
}

const ExportRow ncnn_sampling_exports[] = {
    {OP_RESIZE, .write = write_resize, check_resize},
    {OP_GRID_SAMPLE, .write = write_grid_sample, check_grid_sample},
    {0},
};
