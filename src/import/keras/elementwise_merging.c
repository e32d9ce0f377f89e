// Layers that make one tensor of several.
#include "import/keras/call.h"

typedef struct {
    int count;
    Value **values, **masks;
    int mask_count; // that are not NULL
} Operands;

static Operands read_operands(Import *import) {
    Arena *arena = import->context->arena;
    const Argument *list = keras_argument(import, 0, "inputs");
    // Keras 2 writes a list of one tensor as it writes that tensor.
    Arguments items = {0};
    for (size_t i = 0; i < (list->kind == ARGUMENT_TENSOR ? 1 : list->items.count); i++)
        PUSH(arena, items,
             (Argument *)(list->kind == ARGUMENT_TENSOR ? list : argument_at(list, i)));
    Operands operands = {(int)items.count, NEW_ARRAY(arena, Value *, items.count),
                         NEW_ARRAY(arena, Value *, items.count)};
    REQUIRE(import->context, items.count, "it is given no input");
    bool is_mask_given = keras_argument(import, BY_NAME, "mask")->kind;
    bool sees_masks = keras_version(import) < 3 || keras_has(import, KERAS_LISTS_PASS_MASKS);
    for (size_t i = 0; i < items.count; i++) {
        Value *value = keras_value(import, items.items[i], ELEMENT_NONE);
        REQUIRE(import->context, value, "one of its inputs is None");
        operands.values[i] = keras_autocast(import, value);
        if (sees_masks)
            operands.masks[i] =
                is_mask_given ? keras_input_mask(import, i) : keras_mask_of(import, items.items[i]);
        operands.mask_count += operands.masks[i] != NULL;
    }
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 1; i < items.count; i++)
            keras_promote(import->builder, &operands.values[0], &operands.values[i]);
    return operands;
}

static Value *merged_mask(Import *import, const Operands *operands) {
    bool needs_any = keras_has(import, KERAS_MERGES_KEEP_ANY_STEP);
    if (needs_any && operands->mask_count < operands->count)
        return NULL;
    Value *mask = NULL;
    for (int i = 0; i < operands->count; i++)
        if (operands->masks[i])
            mask =
                mask ? BUILD(import->builder, needs_any ? OP_OR : OP_AND, mask, operands->masks[i])
                     : operands->masks[i];
    return mask;
}

// x where its mask is true, or if it has none.
static Value *unless_masked(Builder *builder, Value *mask, Value *x, Value *otherwise) {
    return mask ? BUILD(builder, OP_SELECT, build_unsqueeze(builder, mask, AXIS(value_rank(mask))),
                        x, otherwise)
                : x;
}

// Newer releases leave masked steps out of a product, a minimum and a maximum.
static Value *merge_unmasked_steps(Import *import, Operator op, const Operands *operands) {
    Builder *builder = import->builder;
    Value *one = build_scalar_like(builder, operands->values[0], 1);
    Value *mask = operands->masks[0];
    Value *y = unless_masked(builder, op == OP_MULTIPLY ? mask : NULL, operands->values[0], one);
    for (int i = 1; i < operands->count; i++) {
        Value *x = unless_masked(builder, operands->masks[i], operands->values[i],
                                 op == OP_MULTIPLY ? one : y);
        y = BUILD(builder, op, op == OP_MULTIPLY ? y : unless_masked(builder, mask, y, x), x);
        mask = mask && operands->masks[i] ? BUILD(builder, OP_OR, mask, operands->masks[i]) : NULL;
    }
    return unless_masked(builder, op == OP_MULTIPLY ? mask : NULL, y,
                         build_scalar_like(builder, y, 0));
}

// An input of lower rank gets its further axes right after the batch.
static Value *import_elementwise(Import *import) {
    Builder *builder = import->builder;
    Operator op = (Operator)import->variant;
    Operands operands = read_operands(import);
    int rank = 0;
    for (int i = 0; i < operands.count; i++)
        rank = MAXIMUM(rank, value_rank(operands.values[i]));
    for (int i = 0; i < operands.count; i++)
        if (value_rank(operands.values[i]))
            operands.values[i] =
                build_unsqueeze(builder, operands.values[i],
                                axes_range(1, 1 + rank - value_rank(operands.values[i])));
    keras_set_mask(import, 0, merged_mask(import, &operands));
    if (operands.mask_count && keras_has(import, KERAS_MERGES_KEEP_ANY_STEP) && op != OP_ADD &&
        op != OP_SUBTRACT)
        return merge_unmasked_steps(import, op, &operands);
    Value *y = operands.values[0];
    for (int i = 1; i < operands.count; i++)
        y = BUILD(builder, op, y, operands.values[i]);
    if (!string_equal(import->row->name, "Average"))
        return y;
    if (!element_is_float(y->type.element))
        y = build_cast(builder, y, ELEMENT_FLOAT32);
    return build_with_scalar(builder, OP_DIVIDE, y, operands.count);
}

static Value *import_concatenate(Import *import) {
    Builder *builder = import->builder;
    Operands operands = read_operands(import);
    int last = value_rank(operands.values[0]) - 1;
    int axis = keras_axis(import, BY_NAME, "axis", last + 1, -1);
    Value *y = build_concat(builder, operands.values, operands.count, axis);
    for (int i = 0; operands.mask_count && i < operands.count; i++) {
        Shape steps = shape_without(value_shape(operands.values[i]), AXIS(last));
        if (!operands.masks[i])
            operands.masks[i] = build_filled(builder, ELEMENT_BOOL, &steps, true);
    }
    if (operands.mask_count) {
        operands.mask_count = operands.count;
        keras_set_mask(import, 0,
                       axis == last ? merged_mask(import, &operands)
                                    : build_concat(builder, operands.masks, operands.count, axis));
    }
    return y;
}

// For each sample, sums over one axis of each input. The other axes follow each other.
static Value *import_dot(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Operands operands = read_operands(import);
    Integers axes = import_integers(import, "axes");
    REQUIRE(context, operands.count == 2 && (axes.count == 1 || axes.count == 2),
            "it takes two tensors, and an axis for each");
    Shape shape = SHAPE(value_dim(operands.values[0], 0));
    for (size_t i = 0; i < 2; i++) {
        Value *x = operands.values[i];
        int last = value_rank(x) - 1;
        int axis = axis_checked(context, axes.items[i % axes.count], last + 1);
        REQUIRE(context, axis, "it can't sum over the batch");
        Attributes norm = {.axes = AXIS(axis),
                           .epsilon = keras_version(import) >= 3 ? 1e-14 : 1e-12};
        if (import_flag(import, "normalize", false))
            x = BUILD_WITH(builder, OP_L2_NORMALIZE, &norm, x);
        x = build_move_axis(builder, x, axis, last);
        shape_extend(context, &shape, value_shape(x), 1, last);
        Dim rows = shape_product(context, value_shape(x), 1, last);
        operands.values[i] =
            build_reshape(builder, x, SHAPE(value_dim(x, 0), rows, value_dim(x, last)));
    }
    if (shape.rank == 1)
        shape_append(context, &shape, dim_of(1));
    Value *y = BUILD_WITH(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), operands.values[0],
                          operands.values[1]);
    return build_reshape(builder, y, shape);
}

const ImportRow keras_elementwise_merging_imports[] = {
    {"Add", import_elementwise, OP_ADD},
    {"Subtract", import_elementwise, OP_SUBTRACT},
    {"Multiply", import_elementwise, OP_MULTIPLY},
    {"Average", import_elementwise, OP_ADD},
    {"Maximum", import_elementwise, OP_MAXIMUM},
    {"Minimum", import_elementwise, OP_MINIMUM},
    {"Concatenate", import_concatenate},
    {"Dot", import_dot},
    {0},
};
