// The nodes that flatten.c leaves at the edges of nested models and wrappers.
#include "import/keras/call.h"

static Value *operand_at(Import *import, int position) {
    return keras_operand(import, position, "", ELEMENT_NONE);
}

static Value *mask_at(Import *import, int position) {
    return keras_mask_of(import, keras_argument(import, position, ""));
}

static int operand_count(const Import *import) {
    return (int)keras_call_of(import->node)->positional.items.count;
}

// The variant says whether it ends a recurrent layer.
static Value *import_results(Import *import) {
    int count = operand_count(import);
    Value **results = NEW_ARRAY(import->context->arena, Value *, count);
    for (int i = 0; i < count; i++) {
        results[i] = operand_at(import, i);
        if (!import->variant || !keras_has(import, KERAS_SEQUENCES_DROP_MASKS))
            keras_set_mask(import, i, mask_at(import, i));
    }
    return value_bundle(import->context, results, count);
}

// A nested model casts what it is given, and adds or drops a last axis of 1 to get the rank right.
static Value *import_input_layer(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "sparse ragged optional");
    Value *x = operand_at(import, 0);
    size_t wanted = keras_argument(import, BY_NAME, "batch_shape batch_input_shape")->items.count;
    int rank = value_rank(x);
    if (wanted == (size_t)rank + 1)
        x = build_unsqueeze(builder, x, AXIS(rank));
    if (wanted && wanted + 1 == (size_t)rank && dim_is(value_dim(x, -1), 1))
        x = build_squeeze(builder, x, AXIS(rank - 1));
    return keras_keep_mask(import,
                           build_cast(builder, x, keras_element(import, "dtype", x->type.element)));
}

static Value *fold_time(Builder *builder, Value *x) {
    Shape shape = shape_without(value_shape(x), AXIS(0));
    shape.dims[0] = dim_multiply(builder->context, value_dim(x, 1), value_dim(x, 0));
    return build_reshape(builder, x, shape);
}

static Value *unfold_time(Builder *builder, Value *x, const Value *sequence) {
    Shape shape = shape_inserted(builder->context, value_shape(x), 0, value_dim(sequence, 0));
    shape.dims[1] = value_dim(sequence, 1);
    return build_reshape(builder, x, shape);
}

// Before the wrapped layer: its inputs. After it: the first input again, and its outputs.
static Value *import_time_distributed(Import *import) {
    Builder *builder = import->builder;
    bool folds = import_flag(import, "folds", false);
    Value *sequence = operand_at(import, 0);
    Value *outer_mask = keras_input_mask(import, 0);
    Values results = {0};
    for (int i = !folds; i < operand_count(import); i++) {
        Value *x = operand_at(import, i);
        Value *mask = i ? mask_at(import, i) : outer_mask;
        if (folds)
            mask = mask && value_rank(mask) > 2 ? fold_time(builder, mask) : NULL;
        else if (mask && keras_version(import) < 3)
            mask = unfold_time(builder, mask, sequence);
        else if (outer_mask && keras_version(import) < 3)
            mask = build_reduce(builder, outer_mask, REDUCTION_MAXIMUM,
                                axes_range(2, value_rank(outer_mask)), false);
        else
            mask = keras_has(import, KERAS_SEQUENCES_DROP_MASKS) ? NULL : outer_mask;
        keras_set_mask(import, (int)results.count, mask);
        PUSH(import->context->arena, results,
             folds ? fold_time(builder, x) : unfold_time(builder, x, sequence));
    }
    return value_bundle(import->context, results.items, (int)results.count);
}

// Takes both halves' outputs, and then their states.
static Value *import_bidirectional(Import *import) {
    static const char *const modes[] = {"concat", "sum", "ave", "mul", NULL};
    static const Operator merges[] = {OP_CONCAT, OP_ADD, OP_ADD, OP_MULTIPLY};
    Builder *builder = import->builder;
    Arena *arena = import->context->arena;
    const Call *call = keras_call_of(import->node);
    Value *forward = operand_at(import, 0);
    Value *backward = operand_at(import, 1);
    const Argument *inner = &call->layer->parts.items[0]->config;
    if (!call->keeps_time_order &&
        argument_is_true(argument_find(inner, "return_sequences"), false))
        backward = build_reverse(builder, backward, AXIS(1));

    int mode = import_choice(import, "merge_mode", modes, -1);
    Values results = {0};
    if (mode < 0) {
        PUSH(arena, results, forward);
        PUSH(arena, results, backward);
        keras_set_mask(import, 1, mask_at(import, 0));
    } else {
        Value *merged = mode ? BUILD(builder, merges[mode], forward, backward)
                             : CONCAT(builder, value_rank(forward) - 1, forward, backward);
        if (string_equal(modes[mode], "ave"))
            merged = build_with_scalar(builder, OP_MULTIPLY, merged, 0.5);
        PUSH(arena, results, merged);
    }
    keras_set_mask(import, 0, mask_at(import, 0));
    for (int i = 2; i < operand_count(import); i++)
        PUSH(arena, results, operand_at(import, i));
    return value_bundle(import->context, results.items, (int)results.count);
}

const ImportRow keras_control_imports[] = {
    {"InputLayer", import_input_layer},
    {"Functional", import_results},
    {"Sequential", import_results},
    {"Pipeline", import_results},
    {"RNN", import_results, true},
    {"SpectralNormalization", import_results},
    {"TimeDistributed", import_time_distributed},
    {"Bidirectional", import_bidirectional},
    {0},
};
