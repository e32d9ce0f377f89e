// Operators that write to computed places, and NonZero, which finds places.
#include "build/shorthand.h"
#include "ops/indices.h"
#include "ops/lanes.h"

#include <math.h>
#include <string.h>

// The operator that combines an update with what was there; OP_COUNT where it overwrites.
static Operator combining_operator(Reduction reduction) {
    static const Operator combining[] = {[REDUCTION_NONE] = OP_COUNT,
                                         [REDUCTION_SUM] = OP_ADD,
                                         [REDUCTION_PRODUCT] = OP_MULTIPLY,
                                         [REDUCTION_MAXIMUM] = OP_MAXIMUM,
                                         [REDUCTION_MINIMUM] = OP_MINIMUM};
    return combining[reduction];
}

static void infer_scatter(Inference *inference, const Shape *addressed) {
    Context *context = inference->context;
    const Type *x = inference->inputs[0];
    const Type *updates = inference->inputs[2];
    Reduction reduction = inference->attributes.reduction;
    REQUIRE(context, reduction <= REDUCTION_MINIMUM && reduction != REDUCTION_MEAN,
            "a scatter can only overwrite, add, multiply or take the maximum or minimum");
    REQUIRE(context, updates->element == x->element, "%s updates don't fit a %s input",
            element_name(updates->element), element_name(x->element));
    infer_require_rank(inference, 2, addressed->rank, addressed->rank, "the updates");
    for (int axis = 0; axis < addressed->rank; axis++)
        infer_same(inference, addressed->dims[axis], updates->shape.dims[axis],
                   "the sizes of the updates and of what the indices address");
    infer_output(inference, x->element, x->shape);
}

static double combine_reals(Reduction reduction, double a, double b) {
    if (reduction == REDUCTION_SUM || reduction == REDUCTION_PRODUCT)
        return reduction == REDUCTION_SUM ? a + b : a * b;
    return isnan(b) || (reduction == REDUCTION_MAXIMUM ? b > a : b < a) ? b : a;
}

static uint64_t combine_integers(Reduction reduction, bool is_signed, uint64_t a, uint64_t b) {
    if (reduction == REDUCTION_SUM || reduction == REDUCTION_PRODUCT)
        return reduction == REDUCTION_SUM ? a + b : a * b;
    bool is_greater = is_signed ? (int64_t)b > (int64_t)a : b > a;
    return is_greater == (reduction == REDUCTION_MAXIMUM) ? b : a;
}

// Of several updates that overwrite one place, the last stays.
static void scatter_blocks(Evaluation *evaluation, Blocks blocks) {
    Reduction reduction = evaluation->attributes->reduction;
    Element element = evaluation_element(evaluation, 0);
    bool is_signed = element_kind(element) == KIND_SIGNED;
    if (reduction != REDUCTION_NONE)
        element = element_is_float(element) ? ELEMENT_FLOAT64
                  : is_signed               ? ELEMENT_INT64
                                            : ELEMENT_UINT64;
    Tensor x = evaluation_view(evaluation, 0, element);
    const char *updates = evaluation_input(evaluation, 2, element);
    char *result = evaluation_output(evaluation, 0, element);
    size_t size = (size_t)blocks.length * element_size(element);
    tensor_copy_to(&x, result);
    for (size_t i = 0; i < (size_t)blocks.count; i++) {
        void *target = result + (size_t)blocks.numbers[i] * size;
        const void *source = updates + i * size;
        if (reduction == REDUCTION_NONE) {
            memcpy(target, source, size);
        } else if (element == ELEMENT_FLOAT64) {
            double *reals = target;
            for (int64_t j = 0; j < blocks.length; j++)
                reals[j] = combine_reals(reduction, reals[j], ((const double *)source)[j]);
        } else {
            uint64_t *bits = target;
            for (int64_t j = 0; j < blocks.length; j++)
                bits[j] =
                    combine_integers(reduction, is_signed, bits[j], ((const uint64_t *)source)[j]);
        }
    }
}

// ScatterElements

static void infer_scatter_elements(Inference *inference) {
    infer_element_indices(inference);
    infer_scatter(inference, &inference->inputs[1]->shape);
}

static void evaluate_scatter_elements(Evaluation *evaluation) {
    scatter_blocks(evaluation, blocks_of_elements(evaluation));
}

static Value *decompose_scatter_elements(Builder *builder, const Node *node) {
    Value *x = node_input(node, 0);
    Value *places = build_flat_element_indices(builder, node);
    places = build_flatten(builder, places, value_rank(places));
    Value *flat = build_vector(builder, x);
    flat = BUILD_WITH(builder, OP_SCATTER_ND, ATTRIBUTES(.reduction = node->attributes->reduction),
                      flat, places, build_vector(builder, node_input(node, 2)));
    return build_reshape(builder, flat, *value_shape(x));
}

const OperatorRule scatter_elements_rule = {.infer = infer_scatter_elements,
                                            .evaluate = evaluate_scatter_elements,
                                            .decompose = decompose_scatter_elements,
                                            .axes = AXES_OF_ALL};

// ScatterNd

static void infer_scatter_nd(Inference *inference) {
    Shape addressed = infer_nd_indices(inference);
    infer_scatter(inference, &addressed);
}

static void evaluate_scatter_nd(Evaluation *evaluation) {
    scatter_blocks(evaluation, blocks_of_nd(evaluation));
}

// Whether the indices go through a box of x in row-major order. If so, `box` slices it out.
static bool indices_cover_box(Arena *arena, const Tensor *indices, const Shape *shape,
                              Attributes *box) {
    int depth = (int)indices->sizes[indices->rank - 1];
    int64_t total = tensor_count(indices);
    if (total == 0)
        return false;
    const int64_t *first = tensor_array(arena, indices, ELEMENT_INT64);
    const int64_t *last = first + total - depth;
    int64_t place[MAX_RANK];
    *box = slice_of_all(shape);
    for (int axis = 0; axis < depth; axis++) {
        Dim size = shape->dims[axis];
        if (first[axis] < 0 || last[axis] < first[axis] ||
            last[axis] >= (dim_is_known(size) ? dim_value(size) : MAX_ELEMENTS))
            return false;
        place[axis] = first[axis];
        box->starts.dims[axis] = dim_of(first[axis]);
        box->shape.dims[axis] = dim_of(last[axis] - first[axis] + 1);
    }
    for (const int64_t *next = first + depth; next <= last; next += depth) {
        int axis = depth - 1;
        for (; axis >= 0 && ++place[axis] > last[axis]; axis--)
            place[axis] = first[axis];
        if (axis < 0 || memcmp(place, next, (size_t)depth * sizeof *place) != 0)
            return false;
    }
    return true;
}

// x with `patch` in place of `box`, where x has been cut down to the box on the axes before `axis`.
static Value *build_patched(Builder *builder, Value *x, const Attributes *box, int axis,
                            Value *patch) {
    Context *context = builder->context;
    if (axis == value_rank(x))
        return patch;
    Dim start = box->starts.dims[axis];
    Dim end = dim_add(context, start, box->shape.dims[axis]);
    Dim rest = dim_subtract(context, value_dim(x, axis), end);
    Value *parts[3];
    int count = 0;
    if (!dim_is(start, 0))
        parts[count++] = build_slice(builder, x, axis, dim_of(0), start);
    Value *middle = build_slice(builder, x, axis, start, box->shape.dims[axis]);
    parts[count++] = build_patched(builder, middle, box, axis + 1, patch);
    if (!dim_is(rest, 0))
        parts[count++] = build_slice(builder, x, axis, end, rest);
    return build_concat(builder, parts, count, axis);
}

static Value *decompose_scatter_nd(Builder *builder, const Node *node) {
    Value *x = node_input(node, 0);
    Value *updates = node_input(node, 2);
    Reduction reduction = node->attributes->reduction;
    Value *indices = build_plain_nd_indices(builder, node_input(node, 1), value_shape(x), 0,
                                            node->attributes->wraps);
    Value *folded = build_folded(builder, indices);
    Arena *arena = arena_create(builder->context);
    Attributes box;
    bool is_box = folded && indices_cover_box(arena, folded->constant, value_shape(x), &box);
    arena_destroy(arena);
    if (is_box && (reduction == REDUCTION_NONE || x->type.element != ELEMENT_BOOL)) {
        Value *patch = build_reshape(builder, updates, box.shape);
        if (reduction != REDUCTION_NONE)
            patch = BUILD(builder, combining_operator(reduction),
                          BUILD_WITH(builder, OP_SLICE, &box, x), patch);
        return build_patched(builder, x, &box, 0, patch);
    }
    if (!node->attributes->wraps && indices == node_input(node, 1))
        return NULL;
    return BUILD_WITH(builder, OP_SCATTER_ND, ATTRIBUTES(.reduction = reduction), x, indices,
                      updates);
}

const OperatorRule scatter_nd_rule = {
    .infer = infer_scatter_nd, .evaluate = evaluate_scatter_nd, .decompose = decompose_scatter_nd};

// Scatter

static void infer_slice_scatter(Inference *inference) {
    infer_require_integer(inference, 1, "the indices");
    infer_require_rank(inference, 1, 1, 1, "the indices");
    Shape addressed = inference->inputs[0]->shape;
    addressed.dims[inference->attributes.axis] = inference->inputs[1]->shape.dims[0];
    inference->attributes.reduction = REDUCTION_NONE;
    infer_scatter(inference, &addressed);
}

static void evaluate_slice_scatter(Evaluation *evaluation) {
    const int64_t *indices = evaluation_input(evaluation, 1, ELEMENT_INT64);
    int axis = evaluation->attributes->axis;
    Lanes lanes = lanes_between(evaluation->inputs[0], axis, axis + 1);
    int64_t count = evaluation->inputs[1]->sizes[0];
    int64_t *numbers =
        evaluation_scratch(evaluation, (size_t)(lanes.outer * count), sizeof *numbers);
    for (int64_t i = 0; i < lanes.outer * count; i++)
        numbers[i] =
            i / count * lanes.length + index_checked(evaluation, indices[i % count], lanes.length);
    scatter_blocks(evaluation, (Blocks){numbers, lanes.outer * count, lanes.inner});
}

static Value *decompose_slice_scatter(Builder *builder, const Node *node) {
    int axis = node->attributes->axis;
    Value *x = build_move_axis(builder, node_input(node, 0), axis, 0);
    Value *indices = build_unsqueeze(builder, node_input(node, 1), AXIS(1));
    Value *updates = build_move_axis(builder, node_input(node, 2), axis, 0);
    x = BUILD_WITH(builder, OP_SCATTER_ND, ATTRIBUTES(.wraps = node->attributes->wraps), x, indices,
                   updates);
    return build_move_axis(builder, x, 0, axis);
}

const OperatorRule scatter_rule = {.infer = infer_slice_scatter,
                                   .evaluate = evaluate_slice_scatter,
                                   .decompose = decompose_slice_scatter};

// OneHot

static void infer_one_hot(Inference *inference) {
    Context *context = inference->context;
    Attributes *attributes = &inference->attributes;
    const Shape *indices = &inference->inputs[0]->shape;
    infer_require_integer(inference, 0, "the indices");
    infer_require_rank(inference, 1, 0, 0, "the value for off");
    infer_require_rank(inference, 2, 0, 0, "the value for on");
    REQUIRE(context, dim_range(context, attributes->count).high >= 0, "there can't be %s classes",
            dim_text(context, attributes->count));
    attributes->axis = axis_checked(context, attributes->axis, indices->rank + 1);
    infer_output(inference, infer_shared_element(inference, 1, 3),
                 shape_inserted(context, indices, attributes->axis, attributes->count));
}

static void evaluate_one_hot(Evaluation *evaluation) {
    const Attributes *attributes = evaluation->attributes;
    Element element = evaluation_element(evaluation, 1);
    size_t size = element_size(element);
    const int64_t *indices = evaluation_input(evaluation, 0, ELEMENT_INT64);
    const void *off = evaluation_input(evaluation, 1, element);
    const void *on = evaluation_input(evaluation, 2, element);
    Lanes lanes = lanes_between(&evaluation->outputs[0], attributes->axis, attributes->axis + 1);
    char *target = evaluation_output(evaluation, 0, element);
    for (int64_t outer = 0; outer < lanes.outer; outer++, indices += lanes.inner) {
        for (int64_t i = 0; i < lanes.length; i++) {
            for (int64_t inner = 0; inner < lanes.inner; inner++, target += size) {
                bool is_on = indices[inner] == i ||
                             (attributes->wraps && indices[inner] == i - lanes.length);
                memcpy(target, is_on ? on : off, size);
            }
        }
    }
}

static Value *decompose_one_hot(Builder *builder, const Node *node) {
    const Attributes *attributes = node->attributes;
    Value *indices =
        build_plain_indices(builder, node_input(node, 0), attributes->count, attributes->wraps);
    indices = build_unsqueeze(builder, indices, AXIS(attributes->axis));
    Value *classes = build_iota(builder, indices->type.element, attributes->count);
    classes = build_along_axis(builder, classes, attributes->axis, value_rank(indices));
    return BUILD(builder, OP_SELECT, BUILD(builder, OP_EQUAL, indices, classes),
                 node_input(node, 2), node_input(node, 1));
}

const OperatorRule one_hot_rule = {.infer = infer_one_hot,
                                   .evaluate = evaluate_one_hot,
                                   .decompose = decompose_one_hot,
                                   .checks_own_axes = true};

// NonZero

static void infer_non_zero(Inference *inference) {
    Context *context = inference->context;
    const Shape *shape = &inference->inputs[0]->shape;
    Dim *count = &inference->attributes.count;
    if (dim_is(*count, 0))
        *count = dim_of_data(context, "nonzero",
                             (Interval){0, dim_range(context, shape_count(context, shape)).high});
    infer_output(inference, ELEMENT_INT64, SHAPE(*count, dim_of(shape->rank)));
}

static void evaluate_non_zero(Evaluation *evaluation) {
    const Tensor *x = evaluation->inputs[0];
    const uint8_t *is_set = evaluation_input(evaluation, 0, ELEMENT_BOOL);
    int64_t total = tensor_count(x);
    int64_t count = 0;
    for (int64_t i = 0; i < total; i++)
        count += is_set[i] != 0;
    evaluation->outputs[0].sizes[0] = count;
    int64_t *positions = evaluation_output(evaluation, 0, ELEMENT_INT64);
    for (int64_t i = 0; i < total; i++) {
        if (!is_set[i])
            continue;
        int64_t rest = i;
        for (int axis = x->rank - 1; axis >= 0; axis--) {
            positions[axis] = rest % x->sizes[axis];
            rest /= x->sizes[axis];
        }
        positions += x->rank;
    }
}

const OperatorRule non_zero_rule = {.infer = infer_non_zero, .evaluate = evaluate_non_zero};
