// Attention and RotaryEmbedding.
#include "formats/onnx/read/attention.h"
#include "build/idioms.h"
#include "ops/attention.h"

#include <math.h>

Value *onnx_split_heads(Builder *builder, Value *x, int64_t heads) {
    REQUIRE(builder->context, value_rank(x) == 3 && heads > 0, "%s can't be split into heads",
            type_text(builder->context, &x->type));
    Dim size = dim_floor_divide(builder->context, value_dim(x, 2), dim_of(heads));
    x = build_reshape(builder, x, SHAPE(value_dim(x, 0), value_dim(x, 1), dim_of(heads), size));
    return build_move_axis(builder, x, 2, 1);
}

Value *onnx_join_heads(Builder *builder, Value *x) {
    Dim size = dim_multiply(builder->context, value_dim(x, 1), value_dim(x, 3));
    return build_reshape(builder, build_move_axis(builder, x, 1, 2),
                         SHAPE(value_dim(x, 0), value_dim(x, 2), size));
}

Value *onnx_per_batch(Builder *builder, Value *vector) {
    Shape shape = shape_filled(4, 1);
    shape.dims[0] = shape_count(builder->context, value_shape(vector));
    return build_reshape(builder, build_cast(builder, vector, ELEMENT_INT64), shape);
}

// Which keys each query reaches, or NULL for all.
static Value *reach_mask(Builder *builder, const AttentionReach *reach, Dim queries, Dim keys) {
    if (reach->behind < 0 && reach->ahead < 0 && !reach->key_count)
        return NULL;
    Value *key = build_iota(builder, ELEMENT_INT64, keys);
    Value *query = build_unsqueeze(builder, build_iota(builder, ELEMENT_INT64, queries), AXIS(1));
    Value *lead =
        BUILD(builder, OP_SUBTRACT, key, BUILD(builder, OP_ADD, query, reach->first_query));
    Value *mask = reach->key_count ? BUILD(builder, OP_LESS, key, reach->key_count) : NULL;
    if (reach->ahead >= 0)
        mask = build_present(builder, OP_AND, mask,
                             build_with_scalar(builder, OP_LESS_EQUAL, lead, (double)reach->ahead));
    if (reach->behind >= 0)
        mask = build_present(
            builder, OP_AND, mask,
            build_with_scalar(builder, OP_GREATER_EQUAL, lead, -(double)reach->behind));
    return mask;
}

// Masks scores, or another mask. Both may be NULL.
static Value *masked(Builder *builder, Value *x, Value *mask) {
    if (!x || !mask || x->type.element == ELEMENT_BOOL)
        return build_present(builder, OP_AND, x, mask);
    if (mask->type.element != ELEMENT_BOOL)
        return BUILD(builder, OP_ADD, x, mask);
    return BUILD(builder, OP_SELECT, mask, x, build_scalar_like(builder, x, -INFINITY));
}

static Value *zero_where_blind(Builder *builder, Value *y, Value *mask) {
    Axes keys = AXIS(value_rank(mask) - 1);
    if (mask->type.element != ELEMENT_BOOL)
        mask = build_with_scalar(builder, OP_NOT_EQUAL, mask, -INFINITY);
    Value *sees = build_reduce(builder, mask, REDUCTION_MAXIMUM, keys, true);
    double always = 0;
    if (value_is_uniform(sees, &always) && always != 0)
        return y;
    return BUILD(builder, OP_SELECT, sees, y, build_scalar_like(builder, y, 0));
}

// Gives each head of the queries its own copy of the keys or values that it shares.
static Value *repeated_heads(Builder *builder, Value *x, Dim heads) {
    Shape shape = *value_shape(x);
    REQUIRE(builder->context, !dim_is(shape.dims[1], 0), "the keys have no heads");
    Dim copies = dim_floor_divide(builder->context, heads, shape.dims[1]);
    shape.dims[1] = heads;
    return build_reshape(builder, build_repeat(builder, x, 1, copies), shape);
}

static Value *softmax_with_sinks(Builder *builder, Value *scores, Value *sinks) {
    Dim keys = value_dim(scores, 3);
    if (sinks) {
        Shape column = *value_shape(scores);
        column.dims[3] = dim_of(1);
        scores = CONCAT(builder, 3, scores, build_expand(builder, sinks, column));
    }
    scores = BUILD_WITH(builder, OP_SOFTMAX, ATTRIBUTES(.axes = AXIS(3)), scores);
    return build_slice(builder, scores, 3, dim_of(0), keys);
}

// For what the Attention operator can't express.
static Value *attend_in_steps(Builder *builder, const OnnxAttention *attention, Value *mask,
                              double scale) {
    Dim heads = value_dim(attention->query, 1);
    Value *stages[SCORES_NONE + 1] = {0};
    Value *scores = BUILD_WITH(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true),
                               attention->query, repeated_heads(builder, attention->key, heads));
    scores = stages[SCORES_RAW] = build_with_scalar(builder, OP_MULTIPLY, scores, scale);
    if (attention->cap > 0) {
        scores =
            BUILD(builder, OP_TANH, build_with_scalar(builder, OP_DIVIDE, scores, attention->cap));
        scores = build_with_scalar(builder, OP_MULTIPLY, scores, attention->cap);
    }
    stages[SCORES_CAPPED] = scores;
    scores = stages[SCORES_MASKED] = masked(builder, scores, mask);
    scores = softmax_with_sinks(builder, scores, attention->sinks);
    if (mask && attention->may_see_nothing)
        scores = zero_where_blind(builder, scores, mask);
    stages[SCORES_NORMALISED] = scores;
    return BUNDLE(
        builder->context,
        BUILD(builder, OP_MATMUL, scores, repeated_heads(builder, attention->value, heads)),
        stages[attention->wanted_scores]);
}

Value *onnx_attend(Builder *builder, const OnnxAttention *attention) {
    Value *query = attention->query;
    AttentionReach reach = attention->reach;
    bool needs_steps =
        attention->cap > 0 || attention->sinks || attention->wanted_scores != SCORES_NONE;
    double first = 0;
    Attributes settings = {
        .scale = attention->scale != 0 ? attention->scale : 1 / sqrt((double)value_size(query, 3)),
        .causal = !needs_steps && !attention->mask && !reach.key_count && reach.ahead == 0 &&
                  reach.behind < 0 && value_is_uniform(reach.first_query, &first) && first == 0};
    if (settings.causal)
        reach.ahead = -1;
    Value *mask =
        masked(builder, attention->mask,
               reach_mask(builder, &reach, value_dim(query, 2), value_dim(attention->key, 2)));
    if (needs_steps)
        return attend_in_steps(builder, attention, mask, settings.scale);
    return (attention->may_see_nothing ? build_guarded_attention : build_attention)(
        builder, &settings, query, attention->key, attention->value, mask);
}

// The input with its heads apart, and after its cache if it has one.
static Value *head_operand(Import *import, int index, const char *head_count, Value *past) {
    Value *x = onnx_ranked(import, index, 3, 4);
    import_ignore(import, head_count);
    if (value_rank(x) == 3)
        x = onnx_split_heads(import->builder, x, import_positive(import, head_count, 0));
    return past ? CONCAT(import->builder, 2, past, x) : x;
}

// Keys past the end of a short mask are masked.
static Value *read_mask(Import *import, int index, const Value *key) {
    Builder *builder = import->builder;
    if (!import_optional(import, index))
        return NULL;
    Value *mask = onnx_ranked(import, index, 1, 4);
    bool is_bool = mask->type.element == ELEMENT_BOOL;
    if (!is_bool)
        mask = build_cast(builder, mask, key->type.element);
    Dim missing = dim_subtract(import->context, value_dim(key, 2), value_dim(mask, -1));
    if (!dim_at_most(import->context, dim_of(0), missing) ||
        (onnx_opset(import) < 24 && dim_is(value_dim(mask, -1), 1)))
        return mask;
    return build_pad_axis(builder, mask, value_rank(mask) - 1, dim_of(0), missing,
                          build_scalar_like(builder, mask, is_bool ? 0 : -INFINITY));
}

static Value *import_attention(Import *import) {
    enum { QUERY, KEY, VALUE, PAST_KEY = MASK + 1, PAST_VALUE, KEY_COUNTS };
    Builder *builder = import->builder;
    Value *past = import_optional(import, PAST_KEY);
    Value *counts = import_optional(import, KEY_COUNTS);
    int64_t stage = import_integer(import, "qk_matmul_output_mode", SCORES_RAW);
    REQUIRE(import->context, stage >= 0 && stage < SCORES_NONE,
            "there is no such 'qk_matmul_output_mode'");
    import_ignore(import, "softmax_precision");
    OnnxAttention attention = {
        .query = head_operand(import, QUERY, "q_num_heads", NULL),
        .key = head_operand(import, KEY, "kv_num_heads", past),
        .value = head_operand(import, VALUE, "kv_num_heads", import_optional(import, PAST_VALUE)),
        .reach = {.first_query =
                      build_size(builder, ELEMENT_INT64, past ? value_dim(past, 2) : dim_of(0)),
                  .behind = import_int(import, "left_window_size", -1),
                  .ahead = import_int(import, "right_window_size", -1),
                  .key_count = counts ? onnx_per_batch(builder, counts) : NULL},
        .scale = import_real(import, "scale", 0),
        .cap = import_real(import, "softcap", 0),
        .wanted_scores = onnx_wants(import, 3) ? (ScoreStage)stage : SCORES_NONE};
    REQUIRE(import->context, attention.scale != 0 || !import_attribute(import, "scale"),
            "a scale of 0 is not supported");
    attention.mask = read_mask(import, MASK, attention.key);
    attention.may_see_nothing = attention.mask || counts || attention.reach.behind >= 0;
    if (import_flag(import, "is_causal", false))
        attention.reach.ahead = 0;
    if (counts && !past)
        attention.reach.first_query =
            BUILD(builder, OP_SUBTRACT, attention.reach.key_count,
                  build_size(builder, ELEMENT_INT64, value_dim(attention.query, 2)));
    Value *results = onnx_attend(builder, &attention);
    Value *y = value_item(results, 0);
    return BUNDLE(import->context,
                  value_rank(import_input(import, QUERY)) == 3 ? onnx_join_heads(builder, y) : y,
                  attention.key, attention.value, value_item(results, 1));
}

// The scores or probabilities, after the subgraph `name` if the node has one.
static Value *modified(Import *import, const char *name, Value *x) {
    if (!import_attribute(import, name))
        return x;
    Values results =
        onnx_inline(import, import->builder, onnx_subgraph(import, name), (Values){&x, 1});
    REQUIRE(import->context, results.count == 1, "the subgraph '%s' must have one output", name);
    return results.items[0];
}

static Value *import_flex_attention(Import *import) {
    Builder *builder = import->builder;
    Element element = onnx_ranked(import, 0, 4, 4)->type.element;
    Element wide = onnx_element_attribute(import, "softmax_precision",
                                          element == ELEMENT_FLOAT64 ? element : ELEMENT_FLOAT32);
    Value *query = build_cast(builder, import_input(import, 0), wide), *shared[2];
    for (int i = 0; i < 2; i++)
        shared[i] =
            repeated_heads(builder, build_cast(builder, onnx_ranked(import, 1 + i, 4, 4), wide),
                           value_dim(query, 1));
    Value *scores =
        BUILD_WITH(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), query, shared[0]);
    scores =
        build_with_scalar(builder, OP_MULTIPLY, scores,
                          import_real(import, "scale", 1 / sqrt((double)value_size(query, 3))));
    scores = softmax_with_sinks(builder, modified(import, "score_mod", scores), NULL);
    return build_cast(builder,
                      BUILD(builder, OP_MATMUL, modified(import, "prob_mod", scores), shared[1]),
                      element);
}

static Value *every_other(Builder *builder, Value *x, int64_t first, Dim count) {
    Attributes slice = slice_of_all(value_shape(x));
    slice_narrow(builder->context, &slice, 3, dim_of(first),
                 dim_add(builder->context, count, count), 2);
    return BUILD_WITH(builder, OP_SLICE, &slice, x);
}

Value *onnx_rotate(Builder *builder, Value *heads, Value *cosines, Value *sines,
                   bool has_neighbours) {
    Context *context = builder->context;
    REQUIRE(context, value_rank(cosines) == 3 && value_rank(sines) == 3,
            "the cosines and sines don't fit the positions");
    int64_t pairs = value_size(cosines, 2);
    int64_t rest = value_size(heads, 3) - 2 * pairs;
    REQUIRE(context, rest >= 0, "there are more angles than pairs in a head");
    Dim half = dim_of(pairs);
    Value *a = has_neighbours ? every_other(builder, heads, 0, half)
                              : build_slice(builder, heads, 3, dim_of(0), half);
    Value *b = has_neighbours ? every_other(builder, heads, 1, half)
                              : build_slice(builder, heads, 3, half, half);
    cosines = build_unsqueeze(builder, cosines, AXIS(1));
    sines = build_unsqueeze(builder, sines, AXIS(1));
    Value *turned[] = {BUILD(builder, OP_SUBTRACT, BUILD(builder, OP_MULTIPLY, a, cosines),
                             BUILD(builder, OP_MULTIPLY, b, sines)),
                       BUILD(builder, OP_ADD, BUILD(builder, OP_MULTIPLY, a, sines),
                             BUILD(builder, OP_MULTIPLY, b, cosines))};
    Shape shape = *value_shape(heads);
    shape.dims[3] = dim_of(2 * pairs);
    Value *y = has_neighbours ? build_reshape(builder, build_stack(builder, turned, 2, 4), shape)
                              : build_concat(builder, turned, 2, 3);
    return rest ? CONCAT(builder, 3, y,
                         build_slice(builder, heads, 3, dim_of(2 * pairs), dim_of(rest)))
                : y;
}

// The cosines or sines for each position, as many as there are pairs to rotate.
static Value *angle_table(Import *import, int index, Value *positions, int64_t pairs) {
    Value *table = positions
                       ? onnx_gather(import->builder, import_input(import, index), positions, 0)
                       : onnx_ranked(import, index, 3, 3);
    return build_slice(import->builder, table, value_rank(table) - 1, dim_of(0), dim_of(pairs));
}

// ONNX Runtime's operator takes the positions before the tables, and may be given just the first
// position. It can also tell the number of heads from the tables.
static Value *import_rotary_embedding(Import *import) {
    Builder *builder = import->builder;
    bool is_microsoft = import->variant;
    Value *x = onnx_ranked(import, 0, 3, 4);
    int tables = is_microsoft ? 2 : 1;
    Value *positions = is_microsoft ? import_input(import, 1) : import_optional(import, 3);
    int64_t head_count = import_int(import, "num_heads", 0);
    if (is_microsoft && head_count == 0 && value_size(import_input(import, tables), 1) > 0)
        head_count = value_size(x, -1) / (2 * value_size(import_input(import, tables), 1));
    REQUIRE(import->context,
            import_real(import, "scale", 1) == 1 &&
                !import_flag(import, "is_packed_batching", false),
            "scaled and packed rotations are not supported");
    Value *heads = value_rank(x) == 3 ? onnx_split_heads(builder, x, head_count) : x;
    if (is_microsoft && value_rank(positions) < 2)
        positions = BUILD(builder, OP_ADD, build_reshape(builder, positions, SIZES(1, 1)),
                          build_iota(builder, positions->type.element, value_dim(heads, 2)));
    int64_t rotated = import_int(import, "rotary_embedding_dim", 0);
    int64_t pairs = (rotated ? rotated : value_size(heads, 3)) / 2;
    Value *y = onnx_rotate(builder, heads, angle_table(import, tables, positions, pairs),
                           angle_table(import, tables + 1, positions, pairs),
                           import_flag(import, "interleaved", false));
    return value_rank(x) == 3 ? onnx_join_heads(builder, y) : y;
}

const ImportRow onnx_attention_imports[] = {
    {"Attention", import_attention},
    {"RotaryEmbedding", import_rotary_embedding, false},
    {"ai.onnx.preview.FlexAttention", import_flex_attention},
    {"com.microsoft.RotaryEmbedding", import_rotary_embedding, true},
    {NULL},
};
