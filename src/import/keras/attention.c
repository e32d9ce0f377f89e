// The attention layers.
#include "build/idioms.h"
#include "import/keras/call.h"

#include <math.h>

static double very_low(const Value *like) {
    return like->type.element == ELEMENT_FLOAT16 ? -3e4 : -1e9;
}

Value *keras_mask_scores(Builder *builder, Value *scores, Value *mask) {
    return BUILD(builder, OP_SELECT, mask, scores,
                 build_scalar_like(builder, scores, very_low(scores)));
}

// A mask of steps, as one of rows or of columns of the scores.
static Value *spread(Builder *builder, Value *mask, bool is_of_queries) {
    return mask
               ? build_unsqueeze(builder, mask, AXIS(MAXIMUM(value_rank(mask) - !is_of_queries, 0)))
               : NULL;
}

static Value *causal_mask(Builder *builder, Dim queries, Dim keys) {
    return build_triangle(builder, queries, keys, dim_of(0), false);
}

// Since `change`, a query that may attend to nothing gets no weights; before, even ones.
static Value *masked_softmax(Import *import, Value *scores, Value *mask, KerasChange change) {
    Builder *builder = import->builder;
    Value *weights =
        BUILD_WITH(builder, OP_SOFTMAX, ATTRIBUTES(.axes = AXIS(value_rank(scores) - 1)),
                   mask ? keras_mask_scores(builder, scores, mask) : scores);
    return mask && keras_has(import, change)
               ? BUILD(builder, OP_SELECT, mask, weights, build_scalar_like(builder, weights, 0))
               : weights;
}

static Value *single_head_scores(Import *import, Value *query, Value *key) {
    static const char *const modes[] = {"dot", "concat", NULL};
    Builder *builder = import->builder;
    bool is_additive = import->variant;
    Shape scalar = {0};
    Value *scale = keras_weight(import, "scale", is_additive ? SHAPE(value_dim(key, -1)) : scalar);
    if (!import_choice(import, "score_mode", modes, 0) && !is_additive) {
        Value *scores = BUILD_WITH(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), query, key);
        return build_affine(builder, scores, scale, NULL);
    }
    int rank = value_rank(query);
    REQUIRE(import->context, rank >= 2 && value_rank(key) == rank, "its inputs differ in rank");
    Value *sums = BUILD(builder, OP_ADD, build_unsqueeze(builder, query, AXIS(rank - 1)),
                        build_unsqueeze(builder, key, AXIS(rank - 2)));
    Value *terms =
        BUILD(builder, OP_TANH, build_affine(builder, sums, is_additive ? NULL : scale, NULL));
    terms = build_affine(builder, terms, is_additive ? scale : NULL, NULL);
    return build_affine(builder, build_reduce(builder, terms, REDUCTION_SUM, AXIS(rank), false),
                        keras_weight(import, "concat_score_weight", scalar), NULL);
}

// Takes [query, value] or [query, value, key].
static Value *import_single_head(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "use_scale return_attention_scores");
    keras_require_no_dropout(import, "dropout");
    const Argument *inputs = keras_argument(import, 0, "inputs");
    Value *operands[3];
    for (size_t i = 0; i < 3; i++) {
        const Argument *input = argument_at(inputs, i < inputs->items.count ? i : 1);
        REQUIRE(import->context, input->kind, "it takes a query and a value");
        operands[i] = keras_autocast(import, keras_value(import, input, ELEMENT_NONE));
    }
    Value *scores = single_head_scores(import, operands[0], operands[2]);
    Value *mask = spread(builder, keras_input_mask(import, 1), false);
    if (keras_integer(import, BY_NAME, "use_causal_mask", 0) + import_flag(import, "causal", false))
        mask = build_present(builder, OP_AND, mask,
                             causal_mask(builder, value_dim(scores, -2), value_dim(scores, -1)));
    Value *weights = masked_softmax(import, scores, mask, KERAS_ATTENTION_CLEARS_MASKED);
    Value *y = BUILD(builder, OP_MATMUL, weights, operands[1]);
    Value *query_mask = spread(builder, keras_input_mask(import, 0), true);
    if (query_mask)
        y = BUILD(builder, OP_SELECT, query_mask, y, build_scalar_like(builder, y, 0));
    Value *results = BUNDLE(import->context, y, weights);
    bool passes_mask = keras_version(import) < 3 || keras_has(import, KERAS_LISTS_PASS_MASKS);
    return passes_mask ? keras_keep_mask(import, results) : results;
}

// Applies the weights under `part`, which map the last `input_rank` axes of x to `outputs`.
static Value *project(Import *import, const char *part, Value *x, int input_rank, Shape outputs) {
    Context *context = import->context;
    Builder *builder = import->builder;
    int kept = value_rank(x) - input_rank;
    Shape kernel_shape = shape_without(value_shape(x), axes_range(0, kept));
    Shape flat = shape_without(value_shape(x), axes_range(kept, value_rank(x)));
    Shape result = flat;
    shape_append(context, &flat, shape_count(context, &kernel_shape));
    for (int i = 0; i < outputs.rank; i++) {
        shape_append(context, &kernel_shape, outputs.dims[i]);
        shape_append(context, &result, outputs.dims[i]);
    }
    Value *kernel =
        keras_weight(import, string_format(context->arena, "%s/kernel", part), kernel_shape);
    Value *bias = keras_weight(import, string_format(context->arena, "%s/bias", part), outputs);
    kernel =
        build_transpose(builder, build_flatten(builder, kernel, input_rank), PERMUTATION(1, 0));
    bias = bias ? build_reshape(builder, bias, SHAPE(value_dim(kernel, 0))) : NULL;
    return build_reshape(
        builder, BUILD(builder, OP_DENSE, build_reshape(builder, x, flat), kernel, bias), result);
}

// From [..., heads, size] to [other axes..., heads, attended axes..., size].
static Permutation heads_first(int rank, Axes attended) {
    return permutation_gathering(rank, attended, rank - 1 - axes_count(attended));
}

// The same, with the attended axes as one.
static Value *as_sequences(Builder *builder, Value *x, Axes attended) {
    int rank = value_rank(x);
    int first = rank - 1 - axes_count(attended);
    x = build_transpose(builder, x, heads_first(rank, attended));
    Shape shape = shape_without(value_shape(x), axes_range(first + 1, rank - 1));
    shape.dims[first] = shape_product(builder->context, value_shape(x), first, rank - 1);
    return build_reshape(builder, x, shape);
}

static Value *mask_for(Import *import, const char *keyword, const Argument *tensor) {
    Value *given = keras_value(import, keras_argument(import, BY_NAME, keyword), ELEMENT_NONE);
    return given ? build_cast(import->builder, given, ELEMENT_BOOL) : keras_mask_of(import, tensor);
}

// What each query may attend to, apart from causality: NULL, or as many axes as the scores have.
static Value *allowed_pairs(Import *import, const Argument *const *inputs, const Value *query,
                            const Value *key) {
    Builder *builder = import->builder;
    Value *mask = spread(builder, mask_for(import, "query_mask", inputs[0]), true);
    mask = build_present(builder, OP_AND, mask,
                         spread(builder, mask_for(import, "value_mask", inputs[1]), false));
    mask = build_present(builder, OP_AND, mask,
                         spread(builder, mask_for(import, "key_mask", inputs[2]), false));
    int64_t window = import_int(import, "sliding_window", 0);
    for (int side = 0; window && side < 2; side++)
        mask = build_present(builder, OP_AND, mask,
                             build_triangle(builder, value_dim(query, -2), value_dim(key, -2),
                                            dim_of(side ? 1 - window : window - 1), side));
    int position = keras_version(import) >= 3 ? BY_NAME : 3;
    Value *given =
        keras_value(import, keras_argument(import, position, "attention_mask"), ELEMENT_NONE);
    mask = build_present(builder, OP_AND, mask,
                         given ? build_cast(builder, given, ELEMENT_BOOL) : NULL);
    while (mask && value_rank(mask) < value_rank(query))
        mask = build_unsqueeze(builder, mask, AXIS(MAXIMUM(value_rank(mask) - 2, 0)));
    return mask;
}

// Gives (result, weights), both by heads; the weights only if they had to be computed.
static Value *attend(Import *import, Value *query, Value *key, Value *value, Value *mask) {
    Builder *builder = import->builder;
    Attributes attention = {.scale = 1 / sqrt((double)value_size(query, -1)),
                            .causal = import_flag(import, "use_causal_mask", false)};
    // With dropout, Keras 3 takes the path that clears the weights of a masked query.
    bool needs_weights = import_flag(import, "return_attention_scores", false) ||
                         (mask && keras_has(import, KERAS_SOFTMAX_CLEARS_MASKED) &&
                          (import_real(import, "dropout", 0) > 0 || value_rank(query) != 4));
    if (attention.causal && (mask || needs_weights)) {
        mask = build_present(builder, OP_AND, mask,
                             causal_mask(builder, value_dim(query, -2), value_dim(key, -2)));
        attention.causal = false;
    }
    if (!needs_weights) {
        // Unlike a bool mask, this gives even weights to a query that may attend to nothing.
        Value *penalty =
            mask ? keras_mask_scores(builder, build_scalar_like(builder, query, 0), mask) : NULL;
        return BUILD_WITH(builder, OP_ATTENTION, &attention, query, key, value, penalty);
    }
    int head_axis = value_rank(query) - 3;
    int64_t sharing = value_size(query, head_axis) / value_size(key, head_axis);
    Value *scores = BUILD_WITH(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true),
                               build_with_scalar(builder, OP_MULTIPLY, query, attention.scale),
                               build_repeat(builder, key, head_axis, dim_of(sharing)));
    Value *weights = masked_softmax(import, scores, mask, KERAS_SOFTMAX_CLEARS_MASKED);
    return BUNDLE(import->context,
                  BUILD(builder, OP_MATMUL, weights,
                        build_repeat(builder, value, head_axis, dim_of(sharing))),
                  weights);
}

// The shapes [heads, size] of the projected query, key and value.
static void read_heads(Import *import, Shape *shapes) {
    bool is_grouped = import->variant;
    int64_t heads = keras_size(import, is_grouped ? "num_query_heads" : "num_heads");
    int64_t key_heads = is_grouped ? keras_size(import, "num_key_value_heads") : heads;
    int64_t size = keras_size(import, is_grouped ? "head_dim" : "key_dim");
    shapes[0] = SIZES(heads, size);
    shapes[1] = SIZES(key_heads, import_int(import, "value_dim", (int)size));
    shapes[2] = SIZES(key_heads, size);
}

static Value *project_output(Import *import, Value *y, Value *query) {
    Builder *builder = import->builder;
    if (import_flag(import, "use_gate", false)) {
        Value *gate =
            project(import, "gate_dense", query, 1, SHAPE(value_dim(y, -2), value_dim(y, -1)));
        y = BUILD(builder, OP_MULTIPLY, y, BUILD(builder, OP_SIGMOID, gate));
    }
    Integers sizes = import_integers(import, "output_shape");
    Shape shape = sizes.count ? shape_checked(import->context, sizes.items, sizes.count)
                              : SHAPE(value_dim(query, -1));
    return project(import, "output_dense", y, 2, shape);
}

static void pass_masks_on(Import *import, const Argument *const *inputs) {
    Keras *keras = import->reader;
    keras_set_mask(import, 0, mask_for(import, "query_mask", inputs[0]));
    for (int i = 0; keras_has(import, KERAS_ATTENTION_TAKES_MASKS) && !import->variant && i < 3;
         i++)
        if (inputs[i]->kind == ARGUMENT_TENSOR)
            map_put(&keras->masks, inputs[i]->text, NULL);
}

static Value *import_multi_head(Import *import) {
    static const char *const names[] = {"query", "value", "key"};
    static const char *const parts[] = {"query_dense", "value_dense", "key_dense"};
    Context *context = import->context;
    Builder *builder = import->builder;
    import_ignore(import, "use_bias query_shape key_shape value_shape softmax_robust_masking");
    keras_require_no_dropout(import, "dropout");
    Value *query = keras_real_input(import);
    int rank = value_rank(query);
    Axes attended = keras_axes(import, BY_NAME, "attention_axes", rank, axes_range(1, rank - 1));
    REQUIRE(context, attended && !axes_have(attended, rank - 1), "it has no axis to attend over");
    Shape heads[3];
    read_heads(import, heads);
    const Argument *inputs[3];
    Value *projected[3];
    Value *sequences[3];
    for (int i = 0; i < 3; i++) {
        inputs[i] = keras_argument(import, i, names[i]);
        inputs[i] = i == 2 && !inputs[i]->kind ? inputs[1] : inputs[i];
        Value *x = keras_value(import, inputs[i], ELEMENT_NONE);
        REQUIRE(context, x && value_rank(x) == rank, "'%s' must have %d axes", names[i], rank);
        projected[i] = project(import, parts[i], keras_autocast(import, x), 1, heads[i]);
        sequences[i] = as_sequences(builder, projected[i], attended);
    }
    Value *mask = allowed_pairs(import, inputs, sequences[0], sequences[2]);
    REQUIRE(context,
            axes_count(attended) == 1 || (!mask && !import_flag(import, "use_causal_mask", false)),
            "a mask over several attention axes is not supported");
    pass_masks_on(import, inputs);
    Value *results = attend(import, sequences[0], sequences[2], sequences[1], mask);

    Permutation order = heads_first(rank + 1, attended);
    Shape shape = shape_permuted(value_shape(projected[0]), order);
    shape.dims[rank] = heads[1].dims[1];
    Value *y = build_transpose(builder, build_reshape(builder, value_item(results, 0), shape),
                               permutation_inverse(order));
    Value *weights = value_item(results, 1);
    shape = shape_without(&shape, AXIS(rank));
    for (int axis = 0; weights && axis < rank; axis++)
        if (axes_have(attended, axis))
            shape_append(context, &shape, value_dim(projected[2], axis));
    y = project_output(import, y, query);
    return weights ? BUNDLE(context, y, build_reshape(builder, weights, shape)) : y;
}

const ImportRow keras_attention_imports[] = {
    {"Attention", import_single_head, false},
    {"AdditiveAttention", import_single_head, true},
    {"MultiHeadAttention", import_multi_head, false},
    {"GroupedQueryAttention", import_multi_head, true},
    {0},
};
