// LinearAttention: a recurrence over the tokens, whose state is a matrix for each head.
#include "build/iteration.h"
#include "formats/onnx/read/reader.h"

#include <math.h>

enum { QUERY, KEY, VALUE, PAST, DECAY, RATE };
// The update rules, in ONNX's order, are sets of these.
enum { GATED = 1, DELTA = 2 };

typedef struct {
    int rule;
    bool keeps_states;
} Recurrence;

// From the state [batch, heads, key size, value size] and a token's operands, each
// [batch, heads, rows, size], to the next state, the token's result and perhaps that state again.
static Values step(Builder *builder, Values arguments, void *user) {
    const Recurrence *recurrence = user;
    Arena *arena = builder->context->arena;
    Value **next = arguments.items;
    Value *state = *next++, *query = *next++, *key = *next++, *update = *next++;
    if (recurrence->rule & GATED)
        state = BUILD(builder, OP_MULTIPLY, state, build_move_axis(builder, *next++, 3, 2));
    if (recurrence->rule & DELTA) {
        update = BUILD(builder, OP_SUBTRACT, update, BUILD(builder, OP_MATMUL, key, state));
        update = BUILD(builder, OP_MULTIPLY, update, *next);
    }
    state = BUILD(builder, OP_ADD, state,
                  BUILD(builder, OP_MULTIPLY, build_move_axis(builder, key, 3, 2), update));
    Values results = {0};
    PUSH(arena, results, state);
    PUSH(arena, results, BUILD(builder, OP_MATMUL, query, state));
    if (recurrence->keeps_states)
        PUSH(arena, results, state);
    return results;
}

// From [batch, tokens, heads * rows * size] to float32 [tokens, batch, heads * copies, rows, size].
static Value *by_token(Import *import, int index, int64_t heads, int64_t rows, int64_t copies) {
    Builder *builder = import->builder;
    Value *x = build_cast(builder, onnx_ranked(import, index, 3, 3), ELEMENT_FLOAT32);
    Dim tokens = value_dim(x, 1), batch = value_dim(x, 0);
    Dim size = dim_of(value_size(x, 2) / (heads * rows));
    Shape shape = SHAPE(tokens, batch, dim_of(heads), dim_of(1), dim_of(rows), size);
    x = build_reshape(builder, build_move_axis(builder, x, 1, 0), shape);
    shape.dims[3] = dim_of(copies);
    return build_reshape(builder, build_expand(builder, x, shape),
                         SHAPE(tokens, batch, dim_of(heads * copies), dim_of(rows), size));
}

static Value *import_linear_attention(Import *import) {
    static const char *const rules[] = {"linear", "gated", "delta", "gated_delta", NULL};
    Builder *builder = import->builder;
    Context *context = import->context;
    Recurrence recurrence = {import_choice(import, "update_rule", rules, GATED | DELTA),
                             onnx_wants(import, 2)};
    import_ignore(import, "chunk_size");
    REQUIRE(context, import_integer(import, "state_window", 0) == 0,
            "a window of states is not supported");
    int query_heads = import_positive(import, "q_num_heads", 0);
    int key_heads = import_positive(import, "kv_num_heads", 0);
    int heads = import_int(import, "v_num_heads", 0);
    heads = heads ? heads : key_heads;
    REQUIRE(context,
            heads > 0 && heads % key_heads == 0 && query_heads % key_heads == 0 &&
                (heads == key_heads || query_heads == key_heads),
            "%d query, %d key and %d value heads don't form groups", query_heads, key_heads, heads);

    Value *key = by_token(import, KEY, key_heads, 1, heads / key_heads);
    Value *value = by_token(import, VALUE, heads, 1, 1);
    double scale = import_real(import, "scale", 0);
    Value *query = build_with_scalar(
        builder, OP_MULTIPLY,
        by_token(import, QUERY, key_heads, query_heads / key_heads, heads / key_heads),
        scale != 0 ? scale : 1 / sqrt((double)value_size(key, 4)));
    Values scanned = {0};
    PUSH(context->arena, scanned, query);
    PUSH(context->arena, scanned, key);
    PUSH(context->arena, scanned, value);
    if (recurrence.rule & GATED)
        PUSH(context->arena, scanned, BUILD(builder, OP_EXP, by_token(import, DECAY, heads, 1, 1)));
    if (recurrence.rule & DELTA) {
        bool is_shared = dim_is(value_dim(onnx_ranked(import, RATE, 3, 3), 2), 1);
        PUSH(context->arena, scanned, by_token(import, RATE, is_shared ? 1 : heads, 1, 1));
    }

    Value *past = import_optional(import, PAST);
    Dim tokens = value_dim(key, 0), batch = value_dim(key, 1);
    Shape shape = SHAPE(batch, dim_of(heads), value_dim(key, 4), value_dim(value, 4));
    Value *state = past ? build_reshape(builder, build_cast(builder, past, ELEMENT_FLOAT32), shape)
                        : build_filled(builder, ELEMENT_FLOAT32, &shape, 0);
    Values results = build_scan(import->builder, (Values){&state, 1, 1}, scanned,
                                1 + (size_t)recurrence.keeps_states, step, &recurrence);
    Dim width = dim_multiply(context, dim_of(MAXIMUM(heads, query_heads)), value_dim(value, 4));
    Value *y = build_reshape(builder, results.items[1], SHAPE(tokens, batch, width));
    Element element = import_input(import, QUERY)->type.element;
    Element kept = past ? past->type.element : element;
    return BUNDLE(context, build_cast(builder, build_move_axis(builder, y, 0, 1), element),
                  build_cast(builder, results.items[0], kept),
                  recurrence.keeps_states
                      ? build_cast(builder, build_move_axis(builder, results.items[2], 0, 1), kept)
                      : NULL);
}

const ImportRow onnx_attention_linear_imports[] = {
    {"LinearAttention", import_linear_attention},
    {"com.microsoft.LinearAttention", import_linear_attention},
    {NULL},
};
