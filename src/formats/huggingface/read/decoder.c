// Models that predict the next token: their signatures, their cache and their masks.
#include "formats/huggingface/read/transformer.h"

enum { USUAL_CONTEXT = 1024, USUAL_PREFILL = 64, LONGEST_CONTEXT = 1 << 20 };

// It has no cache, takes any length, and gives the logits after every token.
static const char scoring[] = "score";

typedef struct {
    Transformer *model;
    Value *places;    // int32 [length], or NULL without a cache
    Value *positions; // the same as float32, which holds them exactly
    int64_t window;   // or 0
    // For the layers without a window, and with one. Each is made when it is first needed.
    Surroundings surroundings[2];
    bool is_made[2];
} Decoder;

static void choose_context(Transformer *model) {
    Context *context = model->context;
    int64_t most = model->most_positions;
    model->cache_length = option_integer(context, model->reading->options, "context",
                                         MINIMUM(most, USUAL_CONTEXT), 1, LONGEST_CONTEXT);
    REQUIRE(context, model->cache_length <= most || !transformer_module(model, POSITION_TABLE),
            "the model has only %lld positions; give a --context of at most that", (long long)most);
    if (model->cache_length > most)
        notice(context, "the model was trained on %lld positions, fewer than --context",
               (long long)most);
}

// A target that holds only one graph gets one that does the work of both signatures.
static Dim choose_length(Transformer *model) {
    static const char *keys[] = {"prefill", "decode"};
    Reading *reading = model->reading;
    int64_t prefill =
        option_integer(model->context, reading->options, "prefill",
                       MINIMUM(model->cache_length, USUAL_PREFILL), 1, LONGEST_CONTEXT);
    if (prefill > model->cache_length)
        fail_usage(
            model->context,
            "--prefill %lld is more than the context of %lld tokens; give a longer --context",
            (long long)prefill, (long long)model->cache_length);
    if (string_equal(reading->signature, scoring) ||
        (!reading->signature && !reading->is_one_of_all))
        return dim_symbol(model->context, "length");
    Strings signatures = {keys, COUNT_OF(keys), COUNT_OF(keys)};
    return dim_of(reading_choose_signature(reading, signatures, keys[0]) == 0 ? prefill : 1);
}

// Every runtime stops at a look-up past a table's end, whereas some move a write so that it fits.
// So the positions come from a table.
static Value *build_checked(const Transformer *model, Value *places) {
    Value *table = build_iota(model->builder, ELEMENT_FLOAT32, dim_of(model->cache_length));
    return BUILD(model->builder, OP_GATHER, table, places);
}

// A negative position would count from the end in ONNX, and in C let later tokens into the cache.
// So it becomes one past the end.
static void read_positions(Decoder *decoder, Dim length) {
    Transformer *model = decoder->model;
    Builder *builder = model->builder;
    Value *first =
        reading_input(model->reading, "position", ELEMENT_INT32, &SHAPE(dim_of(1)), NULL);
    transformer_enter(model, "position", "a place in the context");
    first = BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_LESS, first, 0),
                  build_scalar_like(builder, first, (double)model->cache_length), first);
    decoder->places = BUILD(builder, OP_ADD, first, build_iota(builder, ELEMENT_INT32, length));
    decoder->positions = build_checked(model, decoder->places);
}

// NULL where being causal is enough.
static Value *build_mask(const Decoder *decoder, bool has_window) {
    Transformer *model = decoder->model;
    Builder *builder = model->builder;
    has_window &= decoder->window < model->cache_length;
    if (!decoder->places && !has_window)
        return NULL;
    transformer_enter(model, "mask", "Attention");
    Value *keys = decoder->places
                      ? build_iota(builder, ELEMENT_FLOAT32, dim_of(model->cache_length))
                      : decoder->positions;
    Value *queries = build_unsqueeze(builder, decoder->positions, AXIS(1));
    Value *mask = BUILD(builder, OP_LESS_EQUAL, keys, queries);
    if (!has_window)
        return mask;
    Value *forgotten = build_with_scalar(builder, OP_SUBTRACT, queries, (double)decoder->window);
    return BUILD(builder, OP_AND, mask, BUILD(builder, OP_GREATER, keys, forgotten));
}

// The entry for a layer in a list that has one for each, or null if there is no list.
static Json entry_for(Transformer *model, const char *key, int64_t layer) {
    Json list = config_find(&model->config, key);
    REQUIRE(model->context, json_is_null(list) || json_count(list) == (size_t)model->layer_count,
            "the setting '%s' must have an entry for each of the %lld layers", key,
            (long long)model->layer_count);
    return json_is_null(list) ? list : json_at(list, (size_t)layer);
}

static int64_t read_window(Transformer *model) {
    Config *config = &model->config;
    Windows windows = model->architecture->windows;
    bool has_size =
        windows != WINDOWS_NEVER && !json_is_null(config_find(config, "sliding_window"));
    bool is_used = windows != WINDOWS_IN_LATER_LAYERS || config_flag(config, "use_sliding_window");
    return has_size && is_used ? config_size(config, "sliding_window", 0) : 0;
}

static bool layer_has_window(const Decoder *decoder, int64_t layer) {
    Transformer *model = decoder->model;
    Windows windows = model->architecture->windows;
    bool is_usual = decoder->window != 0;
    if (windows == WINDOWS_IN_LATER_LAYERS)
        is_usual &= layer >= json_integer(config_find(&model->config, "max_window_layers"));
    if (windows == WINDOWS_BY_PATTERN)
        is_usual = (layer + 1) % config_size(&model->config, "sliding_window_pattern", 6) != 0;
    const char *usual = is_usual ? "sliding_attention" : "full_attention";
    const char *kind = json_string_or(entry_for(model, "layer_types", layer), usual);
    bool has_window = string_equal(kind, "sliding_attention");
    bool is_known = (has_window ? decoder->window != 0 : string_equal(kind, "full_attention")) &&
                    (windows != WINDOWS_ALWAYS || has_window == is_usual);
    if (!is_known)
        fail_at_limit(
            model->context,
            "nnferry can't build a layer of the type '%s' with these settings." EXPORT_ADVICE,
            kind);
    return has_window;
}

static bool layer_rotates(Transformer *model, int64_t layer) {
    if (!transformer_has_setting(model, "no_rope_layer_interval"))
        return true;
    int64_t interval = config_size(&model->config, "no_rope_layer_interval", 0);
    return json_integer_or(entry_for(model, "no_rope_layers", layer), (layer + 1) % interval) != 0;
}

static Surroundings surroundings_of(Decoder *decoder, int64_t layer) {
    Transformer *model = decoder->model;
    bool has_window = layer_has_window(decoder, layer);
    Surroundings *shared = &decoder->surroundings[has_window];
    if (!decoder->is_made[has_window]) {
        if (!transformer_module(model, POSITION_TABLE))
            shared->rotation = transformer_rotation(model, decoder->positions, has_window);
        shared->mask = build_mask(decoder, has_window);
        decoder->is_made[has_window] = true;
    }
    return (Surroundings){layer_rotates(model, layer) ? shared->rotation : NULL, shared->mask,
                          decoder->places, decoder->places && layer == model->layer_count - 1};
}

// Rounding the values' matrices costs by far the most for each weight. Next come the layers that
// are closest to the result, and the keys'.
static void list_sensitive_weights(const Transformer *model) {
    static const struct {
        Module module;
        double first, end; // as shares of the layers, from the last one back
    } order[] = {{VALUE_PROJECTION, 0, 1},   {DOWN_PROJECTION, 0, 0.03},
                 {UP_PROJECTION, 0, 0.03},   {WORD_PROJECTION, 0, 1},
                 {KEY_PROJECTION, 0, 1},     {DOWN_PROJECTION, 0.03, 0.33},
                 {UP_PROJECTION, 0.03, 0.33}};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        Strings names = model->matrices[order[i].module];
        for (size_t back = 0; back < names.count; back++) {
            double share = (double)back / (double)names.count;
            if (share >= order[i].first && share < order[i].end)
                PUSH(model->context->arena, model->reading->sensitive_weights,
                     names.items[names.count - 1 - back]);
        }
    }
}

static Value *build_logits(Transformer *model, Value *x) {
    Builder *builder = model->builder;
    x = transformer_norm(model, transformer_module(model, LAST_NORM), x);
    x = transformer_predict(model, "lm_head", transformer_offer(model, "last_hidden_state", x),
                            NULL);
    const char *key = "final_logit_softcapping";
    if (!transformer_has_setting(model, key) || json_is_null(config_find(&model->config, key)))
        return x;
    double cap = config_real(&model->config, key, 0);
    return build_with_scalar(builder, OP_MULTIPLY,
                             BUILD(builder, OP_TANH, build_with_scalar(builder, OP_DIVIDE, x, cap)),
                             cap);
}

Strings transformer_build_decoder(Transformer *model, const char *head) {
    Reading *reading = model->reading;
    Builder *builder = model->builder;
    if (head && !string_equal(head, "ForCausalLM") && !string_equal(head, "LMHeadModel"))
        transformer_refuse_head(model, head, "the one that predicts the next token");
    if (sentence_modules_path(model))
        fail_at_limit(
            model->context,
            "nnferry takes sentence-transformers' modules only after an encoder." EXPORT_ADVICE);
    choose_context(model);
    Dim length = choose_length(model);
    Value *tokens =
        reading_input(reading, "tokens", ELEMENT_INT32, &SHAPE(dim_of(1), length), NULL);
    if (dim_is_known(length) && !dim_equal(length, value_dim(tokens, -1)))
        fail_usage(model->context, "--shape can't change a decoder's signatures; give --prefill");
    REQUIRE(model->context, dim_is(value_dim(tokens, 0), 1),
            "a decoder takes one text at a time, so its tokens are [1, length]");
    Decoder decoder = {model, .window = read_window(model)};
    if (string_equal(reading->signature, scoring))
        decoder.positions =
            build_checked(model, build_iota(builder, ELEMENT_INT32, value_dim(tokens, 1)));
    else
        read_positions(&decoder, value_dim(tokens, 1));

    Value *x = transformer_embed(model, tokens);
    if (transformer_module(model, POSITION_TABLE)) {
        Value *table = transformer_table(model, POSITION_TABLE, model->most_positions);
        x = BUILD(builder, OP_ADD, x,
                  BUILD(builder, OP_GATHER, table,
                        build_cast(builder, decoder.positions, ELEMENT_INT32)));
    }
    for (int64_t layer = 0; layer < model->layer_count; layer++) {
        Surroundings around = surroundings_of(&decoder, layer);
        x = transformer_layer(model, layer, x, &around);
    }
    transformer_offer(model, "logits", build_logits(model, x));
    reading->scoring_signature = scoring;
    reading->context_length = model->cache_length;
    list_sensitive_weights(model);
    Strings outputs = {0};
    PUSH(model->context->arena, outputs, "logits");
    return outputs;
}
