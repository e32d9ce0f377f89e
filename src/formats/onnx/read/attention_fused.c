// The fused operators that ONNX Runtime's transformer optimizer and model builder write.
#include "formats/onnx/read/attention.h"
#include "formats/onnx/read/quantization.h"

// Their inputs grow from release to release, with no version to tell by.
static void refuse_inputs_from(Import *import, int first) {
    for (int i = first; i < import->input_count; i++)
        REQUIRE(import->context, !import->inputs[i], "input %d ('%s') is not supported", i,
                import->node->inputs.items[i]);
}

static Attributes read_last_axis_norm(Import *import, const Value *x) {
    return (Attributes){.axes = AXIS(axis_checked(import->context, -1, value_rank(x))),
                        .epsilon = import_real(import, "epsilon", 1e-12F)};
}

// The norm of input + skip + bias. The fourth output is that sum.
static Value *import_skip_norm(Import *import) {
    Builder *builder = import->builder;
    bool is_centred = import->variant == OP_LAYER_NORM;
    int bias = is_centred ? 4 : 3;
    refuse_inputs_from(import, bias + 1);
    Value *x = build_affine(builder, import_input(import, 0), NULL, import_optional(import, bias));
    Value *sum = BUILD(builder, OP_ADD, x, import_input(import, 1));
    Attributes norm = read_last_axis_norm(import, sum);
    Value *y = is_centred ? BUILD_WITH(builder, OP_LAYER_NORM, &norm, sum, import_input(import, 2),
                                       import_optional(import, 3))
                          : BUILD_WITH(builder, OP_RMS_NORM, &norm, sum, import_input(import, 2));
    return BUNDLE(import->context, y, NULL, NULL, sum);
}

// Gives the norm of the summed embeddings, the number of tokens in the mask, and the sum.
static Value *import_embed_norm(Import *import) {
    enum {
        WORDS,
        SEGMENTS,
        WORD_TABLE,
        POSITION_TABLE,
        SEGMENT_TABLE,
        SCALE,
        BIAS,
        MASK,
        POSITIONS,
        END
    };
    Builder *builder = import->builder;
    refuse_inputs_from(import, END);
    import_ignore(import, "mask_index_type");
    Value *words = onnx_ranked(import, WORDS, 2, 2);
    Value *table = onnx_ranked(import, POSITION_TABLE, 2, 2);
    Value *places = import_optional(import, POSITIONS)
                        ? BUILD(builder, OP_GATHER, table, import_input(import, POSITIONS))
                        : build_slice(builder, table, 0, dim_of(0), value_dim(words, 1));
    Value *sum = BUILD(builder, OP_ADD,
                       BUILD(builder, OP_GATHER, import_input(import, WORD_TABLE), words), places);
    if (import_optional(import, SEGMENTS))
        sum = BUILD(builder, OP_ADD, sum,
                    BUILD(builder, OP_GATHER, import_input(import, SEGMENT_TABLE),
                          import_input(import, SEGMENTS)));
    Value *counts = build_filled(builder, ELEMENT_INT32, &SHAPE(value_dim(words, 0)), 0);
    if (import_optional(import, MASK)) {
        Value *is_token = build_with_scalar(builder, OP_EQUAL, onnx_ranked(import, MASK, 2, 2), 1);
        counts = build_reduce(builder, build_cast(builder, is_token, ELEMENT_INT32), REDUCTION_SUM,
                              AXIS(1), false);
    }
    Attributes norm = read_last_axis_norm(import, sum);
    return BUNDLE(import->context,
                  BUILD_WITH(builder, OP_LAYER_NORM, &norm, sum, import_input(import, SCALE),
                             import_input(import, BIAS)),
                  counts, sum);
}

// What to add to the scores for a mask of lengths [batch], or of ones [batch, queries?, keys].
static Value *padding_penalty(Import *import, int index, const Value *key) {
    Builder *builder = import->builder;
    double penalty = import_real(import, "mask_filter_value", -10000);
    if (!import_optional(import, index))
        return NULL;
    Value *mask = onnx_ranked(import, index, 1, 3);
    Value *is_kept = NULL;
    if (value_rank(mask) == 1) {
        REQUIRE(import->context,
                dim_equal(value_dim(mask, 0), value_dim(key, 0)) ||
                    !dim_is_known(value_dim(mask, 0)),
                "a mask of start and end positions is not supported");
        is_kept = BUILD(builder, OP_LESS, build_iota(builder, ELEMENT_INT64, value_dim(key, 2)),
                        onnx_per_batch(builder, mask));
    } else {
        is_kept = build_unsqueeze(builder, build_with_scalar(builder, OP_GREATER, mask, 0),
                                  axes_range(1, 5 - value_rank(mask)));
    }
    return BUILD(builder, OP_SELECT, is_kept, build_scalar_like(builder, key, 0),
                 build_scalar_like(builder, key, penalty));
}

// Attends over `key` and `value`, which begin with a cache of `past` positions.
static Value *attend_with_padding(Import *import, OnnxAttention attention, Dim past, int mask,
                                  int bias) {
    Builder *builder = import->builder;
    Value *penalty = padding_penalty(import, mask, attention.key);
    attention.mask = penalty ? build_affine(builder, penalty, NULL, import_optional(import, bias))
                             : import_optional(import, bias);
    attention.reach =
        (AttentionReach){.first_query = build_size(builder, ELEMENT_INT64, past),
                         .behind = -1,
                         .ahead = import_flag(import, "unidirectional", false) ? 0 : -1};
    attention.scale = import_real(import, "scale", 0);
    attention.wanted_scores = SCORES_NONE;
    return onnx_join_heads(builder, onnx_attend(builder, &attention));
}

// Attention that holds its projections too, with a bias in input 2. The other integers are the
// numbers of inputs. The keys and values of its cache are stacked.
static Value *project_and_attend(Import *import, Value *x, Value *weights, int mask, int cache,
                                 int score_bias) {
    enum { BIAS = 2 };
    Builder *builder = import->builder;
    Context *context = import->context;
    REQUIRE(context,
            !import_flag(import, "do_rotary", false) &&
                !import_flag(import, "past_present_share_buffer", false),
            "rotations and shared caches are not supported in this operator");
    import_ignore(import, "rotary_embedding_dim");
    Value *bias = import_optional(import, BIAS) ? onnx_ranked(import, BIAS, 1, 1) : NULL;
    Value *past = import_optional(import, cache) ? onnx_ranked(import, cache, 5, 5) : NULL;
    Integers sizes = import_integers(import, "qkv_hidden_sizes");
    REQUIRE(context, sizes.count == 0 || sizes.count == 3,
            "attribute 'qkv_hidden_sizes' needs 3 numbers");
    Value *parts[3];
    Dim start = dim_of(0);
    for (int i = 0; i < 3; i++) {
        Dim size = dim_checked(context, sizes.count ? sizes.items[i] : value_size(weights, 1) / 3);
        Value *part = onnx_matmul(builder, x, build_slice(builder, weights, 1, start, size));
        part = build_affine(builder, part, NULL,
                            bias ? build_slice(builder, bias, 0, start, size) : NULL);
        parts[i] = onnx_split_heads(builder, part, import_positive(import, "num_heads", 0));
        if (past && i > 0)
            parts[i] = CONCAT(builder, 2, build_index(builder, past, 0, dim_of(i - 1)), parts[i]);
        start = dim_add(context, start, size);
    }
    Value *y = attend_with_padding(import, (OnnxAttention){parts[0], parts[1], parts[2]},
                                   past ? value_dim(past, 3) : dim_of(0), mask, score_bias);
    return BUNDLE(context, y, onnx_wants(import, 1) ? build_stack(builder, parts + 1, 2, 0) : NULL);
}

static Value *import_projected_attention(Import *import) {
    enum { X, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS, END };
    refuse_inputs_from(import, END);
    return project_and_attend(import, import_input(import, X), onnx_ranked(import, WEIGHTS, 2, 2),
                              MASK, PAST, SCORE_BIAS);
}

// Only the operands of the projections are quantized.
static Value *import_quantized_attention(Import *import) {
    enum { X, WEIGHTS, BIAS, SCALES, MASK = SCALES + 2, ZERO_POINTS, PAST = ZERO_POINTS + 2, END };
    refuse_inputs_from(import, END);
    Value *operands[] = {import_input(import, X), onnx_ranked(import, WEIGHTS, 2, 2)};
    for (int i = 0; i < 2; i++)
        operands[i] = build_from_levels(import->builder, operands[i],
                                        (Scaling){import_input(import, SCALES + i),
                                                  import_optional(import, ZERO_POINTS + i), -1});
    return project_and_attend(import, operands[0], operands[1], MASK, PAST, END);
}

// Keys and values that already have their heads apart get no bias.
static Value *import_multi_head_attention(Import *import) {
    enum { QUERY, KEY, VALUE, BIAS, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, END };
    Builder *builder = import->builder;
    refuse_inputs_from(import, END);
    int heads = import_positive(import, "num_heads", 0);
    Value *bias = import_optional(import, BIAS) ? onnx_ranked(import, BIAS, 1, 1) : NULL;
    Value *past = import_optional(import, PAST_KEY);
    Value *parts[3];
    Dim start = dim_of(0);
    for (int i = QUERY; i <= VALUE; i++) {
        Value *part = onnx_ranked(import, i, 3, i == QUERY ? 3 : 4);
        if (value_rank(part) == 3) {
            Dim size = value_dim(part, 2);
            part = build_affine(builder, part, NULL,
                                bias ? build_slice(builder, bias, 0, start, size) : NULL);
            part = onnx_split_heads(builder, part, heads);
            start = dim_add(import->context, start, size);
        }
        parts[i] = past && i != QUERY
                       ? CONCAT(builder, 2, import_input(import, PAST_KEY + i - KEY), part)
                       : part;
    }
    Value *y = attend_with_padding(import, (OnnxAttention){parts[QUERY], parts[KEY], parts[VALUE]},
                                   past ? value_dim(past, 2) : dim_of(0), MASK, SCORE_BIAS);
    return BUNDLE(import->context, y, parts[KEY], parts[VALUE]);
}

enum {
    GROUPED_QUERY,
    GROUPED_KEY,
    GROUPED_VALUE,
    GROUPED_PAST_KEY,
    GROUPED_PAST_VALUE,
    GROUPED_LAST_POSITIONS,
    GROUPED_TOTAL_LENGTH,
    GROUPED_COSINES,
    GROUPED_SINES,
    GROUPED_POSITIONS,
    GROUPED_SCORE_BIAS,
    GROUPED_SINKS,
    GROUPED_END,
};

// The queries, keys and values, which may all be packed into the first input.
static OnnxAttention read_grouped_heads(Import *import) {
    Builder *builder = import->builder;
    int64_t heads = import_positive(import, "num_heads", 0);
    int64_t shared = import_positive(import, "kv_num_heads", 0);
    Value *first = import_input(import, GROUPED_QUERY);
    if (import_optional(import, GROUPED_KEY))
        return (OnnxAttention){
            onnx_split_heads(builder, first, heads),
            onnx_split_heads(builder, import_input(import, GROUPED_KEY), shared),
            onnx_split_heads(builder, import_input(import, GROUPED_VALUE), shared)};
    Dim counts[] = {dim_of(heads), dim_of(shared), dim_of(shared)};
    Value *parts = onnx_split(builder, onnx_split_heads(builder, first, heads + 2 * shared), 1,
                              (DimList){3, counts});
    return (OnnxAttention){value_item(parts, 0), value_item(parts, 1), value_item(parts, 2)};
}

// A cache of `length`: what each batch entry had before position `first`, the new rows, then
// zeroes.
static Value *updated_cache(Builder *builder, Value *past, Value *rows, Value *first, Dim length) {
    Value *all = past ? CONCAT(builder, 2, past, rows) : rows;
    all = build_pad_axis(builder, all, 2, dim_of(0), dim_of(1), NULL);
    Value *position = build_along_axis(builder, build_iota(builder, ELEMENT_INT64, length), 2, 4);
    Value *row = BUILD(builder, OP_SUBTRACT, position, first);
    Value *source = BUILD(
        builder, OP_ADD,
        BUILD(builder, OP_MINIMUM, row, build_size(builder, ELEMENT_INT64, value_dim(rows, 2))),
        build_size(builder, ELEMENT_INT64, past ? value_dim(past, 2) : dim_of(0)));
    source = BUILD(builder, OP_SELECT, BUILD(builder, OP_LESS, position, first), position, source);
    source = build_reshape(builder, source, SHAPE(value_dim(first, 0), length));
    return BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = 2, .batch_dims = 1), all, source);
}

// Each batch entry says at which position it ends, so its cache may be longer than its past.
static Value *import_grouped_attention(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    refuse_inputs_from(import, GROUPED_END);
    onnx_refuse_input(import, GROUPED_POSITIONS, "position_ids");
    OnnxAttention attention = read_grouped_heads(import);
    Dim steps = value_dim(attention.query, 2);
    Value *count = build_with_scalar(
        builder, OP_ADD, onnx_per_batch(builder, import_input(import, GROUPED_LAST_POSITIONS)), 1);
    Value *first = build_with_scalar(
        builder, OP_MAXIMUM,
        BUILD(builder, OP_SUBTRACT, count, build_size(builder, ELEMENT_INT64, steps)), 0);
    bool has_neighbours = import_flag(import, "rotary_interleaved", false);
    if (import_flag(import, "do_rotary", false)) {
        Value *positions = BUILD(builder, OP_ADD, build_flatten(builder, first, 1),
                                 build_iota(builder, ELEMENT_INT64, steps));
        Value *cosines =
            BUILD(builder, OP_GATHER, import_input(import, GROUPED_COSINES), positions);
        Value *sines = BUILD(builder, OP_GATHER, import_input(import, GROUPED_SINES), positions);
        attention.query = onnx_rotate(builder, attention.query, cosines, sines, has_neighbours);
        attention.key = onnx_rotate(builder, attention.key, cosines, sines, has_neighbours);
    }
    Value *past = import_optional(import, GROUPED_PAST_KEY);
    Dim length = dim_maximum(context, onnx_dim(import, GROUPED_TOTAL_LENGTH, ANY_SIZE),
                             past ? value_dim(past, 2) : dim_of(0));
    attention.key = updated_cache(builder, past, attention.key, first, length);
    attention.value = updated_cache(builder, import_optional(import, GROUPED_PAST_VALUE),
                                    attention.value, first, length);
    int window = import_int(import, "local_window_size", -1);
    attention.reach = (AttentionReach){first, window > 0 ? window - 1 : -1,
                                       import_flag(import, "causal", true) ? 0 : -1, count};
    attention.mask = import_optional(import, GROUPED_SCORE_BIAS);
    attention.scale = import_real(import, "scale", 0);
    attention.cap = import_real(import, "softcap", 0);
    attention.may_see_nothing = window > 0;
    if (import_optional(import, GROUPED_SINKS))
        attention.sinks = build_along_axis(builder, onnx_ranked(import, GROUPED_SINKS, 1, 1), 1, 4);
    if (import_integer(import, "smooth_softmax", 0) == 1 && !attention.sinks)
        attention.sinks = build_scalar_like(builder, attention.query, 0);
    attention.wanted_scores = SCORES_NONE;
    return BUNDLE(context,
                  onnx_join_heads(builder, value_item(onnx_attend(builder, &attention), 0)),
                  attention.key, attention.value);
}

const ImportRow onnx_attention_fused_imports[] = {
    {"com.microsoft.Attention", import_projected_attention},
    {"com.microsoft.EmbedLayerNormalization", import_embed_norm},
    {"com.microsoft.GroupQueryAttention", import_grouped_attention},
    {"com.microsoft.MultiHeadAttention", import_multi_head_attention},
    {"com.microsoft.QAttention", import_quantized_attention},
    {"com.microsoft.SkipLayerNormalization", import_skip_norm, OP_LAYER_NORM},
    {"com.microsoft.SkipSimplifiedLayerNormalization", import_skip_norm, OP_RMS_NORM},
    {NULL},
};
