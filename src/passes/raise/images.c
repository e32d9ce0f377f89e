// Recognising an average pool in a sum over windows, and an enlargement in repeated pixels.
#include "ops/window.h"
#include "passes/legalize/target.h"
#include "passes/pattern.h"
#include "passes/raise/raise.h"

#include <math.h>

// Whether `divisor` is how many taps of each window lie inside the image: `area` times the pool of
// ones.
static bool counts_taps(Builder *builder, const Node *pool, double area, Value *divisor) {
    enum { LARGEST_IMAGE = 1 << 22 };
    Shape plane = *value_shape(node_input(pool, 0));
    plane.dims[0] = plane.dims[channel_axis_of(pool->attributes, plane.rank)] = dim_of(1);
    PatternMatch match = {0};
    double one;
    if (pattern_matches(divisor, "Multiply(p=Pool(o), #a)", &match))
        return NUMBER(match, 'a') == area &&
               BOUND(match, 'p')->producer->attributes == pool->attributes &&
               value_is_uniform(BOUND(match, 'o'), &one) && one == 1 &&
               shape_equal(value_shape(BOUND(match, 'o')), &plane);
    if (!divisor->constant || !shape_is_known(&plane) ||
        dim_value(shape_count(builder->context, &plane)) > LARGEST_IMAGE)
        return false;
    Builder eager = *builder;
    eager.folds_everything = true;
    Value *shares =
        build_like(&eager, pool, NULL, build_filled(&eager, divisor->type.element, &plane, 1));
    const Tensor *ratios = BUILD(&eager, OP_DIVIDE, divisor, shares)->constant;
    for (int64_t i = tensor_count(ratios); i-- > 0;)
        if (!(fabs(tensor_real(ratios, i) - area) <= 1e-6 * area))
            return false;
    return true;
}

// The graph has a sum over windows as their mean times their area.
static Value *raise_average_pool(Builder *builder, Node *node) {
    PatternMatch match = {0};
    if (!pattern_matches(node_output(node), "Divide(Multiply(p=Pool(x), #a), d)", &match) ||
        !type_equal(&BOUND(match, 'p')->type, &node_output(node)->type))
        return NULL;
    const Node *pool = BOUND(match, 'p')->producer;
    double area = NUMBER(match, 'a'), divisor;
    if (value_is_uniform(BOUND(match, 'd'), &divisor) && divisor == area && isnormal(area))
        return node_output(pool);
    Attributes inside = *pool->attributes;
    inside.counts_padding = false;
    if (inside.reduction != REDUCTION_MEAN || !pool->attributes->counts_padding ||
        !counts_taps(builder, pool, area, BOUND(match, 'd')))
        return NULL;
    return build_like(builder, pool, &inside, BOUND(match, 'x'));
}

// What an Expand does to its operand's elements in row-major order, whatever their shape: each run
// of `run` elements comes `times` times.
typedef struct {
    Dim run, times;
} Repeat;

// Adds the repeats of the Expand behind a Reshape, innermost first. Returns its operand, or NULL.
static Value *take_repeats(const Value *value, Repeat repeats[2], int *count) {
    PatternMatch match = {0};
    if (!pattern_matches(value, "Reshape(e=Expand(u=Reshape(x)))", &match))
        return NULL;
    const Shape *after = value_shape(BOUND(match, 'e'));
    Shape before = shape_padded(value_shape(BOUND(match, 'u')), after->rank);
    for (int axis = after->rank; axis-- > 0;) {
        if (dim_equal(before.dims[axis], after->dims[axis]))
            continue;
        if (*count == 2 || !dim_is(before.dims[axis], 1) || !dim_is_known(after->dims[axis]))
            return NULL;
        repeats[(*count)++] = (Repeat){
            shape_product(value->graph->context, &before, axis, before.rank), after->dims[axis]};
    }
    return BOUND(match, 'u');
}

// Each pixel is repeated, and each row: in one Expand, or first the rows and then the pixels. In
// both cases a row is repeated as long as it was at first.
static Value *raise_enlargement(Builder *builder, Node *node) {
    Context *context = builder->context;
    const Shape *shape = value_shape(node_output(node));
    Repeat repeats[2];
    int count = 0;
    Value *x = shape->rank == 4 && node_is_plain_float(node)
                   ? take_repeats(node_output(node), repeats, &count)
                   : NULL;
    if (x && count == 1)
        x = take_repeats(x, repeats, &count);
    for (int height = 1; x && count == 2 && height <= 2; height++) {
        Shape small = *shape;
        bool fits = true;
        for (int i = 0, axis = height + 1; i < 2 && fits; i++, axis--) {
            fits = dim_value(repeats[i].times) > 0 &&
                   dim_is(dim_floor_modulo(context, shape->dims[axis], repeats[i].times), 0) &&
                   dim_equal(repeats[i].run, shape_product(context, &small, axis + 1, 4));
            if (fits)
                small.dims[axis] = dim_floor_divide(context, shape->dims[axis], repeats[i].times);
        }
        if (fits)
            return BUILD_WITH(builder, OP_RESIZE,
                              ATTRIBUTES(.shape = *shape, .axes = axes_range(height, height + 2),
                                         .coordinates = COORDINATES_PIXEL_CENTRE),
                              build_reshape(builder, x, small));
    }
    return NULL;
}

const RewriteRule image_rules[] = {
    {OP_DIVIDE, raise_average_pool}, {OP_RESHAPE, raise_enlargement}, {0}};
