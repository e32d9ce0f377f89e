// Models that read a whole text at once, and their heads.
#include "formats/huggingface/read/transformer.h"

typedef struct {
    Transformer *model;
    Value *x;
    Strings outputs;
} Encoder;

static void add_output(Encoder *encoder, const char *name, Value *value) {
    transformer_offer(encoder->model, name, value);
    PUSH(encoder->model->context->arena, encoder->outputs, name);
}

// A dense layer and its activation, on each text's first token.
static Value *build_pooled(Encoder *encoder, Module module) {
    Transformer *model = encoder->model;
    Value *first = build_index(model->builder, encoder->x, 1, dim_of(0));
    return transformer_activate(
        model, transformer_has(model, CLASSIFIES_BY_RELU) ? "relu" : "tanh",
        transformer_dense(model, transformer_module(model, module), first, model->width));
}

static bool has_tensor(const Transformer *model, const char *module, const char *ending) {
    return module && checkpoint_find(&model->checkpoint,
                                     string_format(model->context->arena, "%s.%s", module, ending));
}

static void give_features(Encoder *encoder) {
    PUSH(encoder->model->context->arena, encoder->outputs, "last_hidden_state");
    if (has_tensor(encoder->model, transformer_module(encoder->model, POOLER), "weight"))
        add_output(encoder, "pooler_output", build_pooled(encoder, POOLER));
}

static void classify_texts(Encoder *encoder) {
    Transformer *model = encoder->model;
    Value *pooled =
        build_pooled(encoder, transformer_module(model, CLASS_HIDDEN) ? CLASS_HIDDEN : POOLER);
    add_output(encoder, "logits",
               transformer_dense(model, transformer_module(model, CLASSIFIER), pooled, 0));
}

static void classify_tokens(Encoder *encoder) {
    add_output(encoder, "logits", transformer_dense(encoder->model, "classifier", encoder->x, 0));
}

static void find_answers(Encoder *encoder) {
    Builder *builder = encoder->model->builder;
    Value *both = transformer_dense(encoder->model, "qa_outputs", encoder->x, 2);
    add_output(encoder, "start_logits", build_index(builder, both, 2, dim_of(0)));
    add_output(encoder, "end_logits", build_index(builder, both, 2, dim_of(1)));
}

// RoBERTa's head has an activation of its own. The bias may be stored under either of two names.
static void predict_words(Encoder *encoder) {
    Transformer *model = encoder->model;
    const char *projection = transformer_module(model, WORD_PROJECTION);
    Value *x =
        transformer_dense(model, transformer_module(model, WORD_HIDDEN), encoder->x, model->width);
    x = transformer_activate(
        model, transformer_has(model, COUNTS_FROM_PADDING) ? "gelu" : model->activation, x);
    x = transformer_norm(model, transformer_module(model, WORD_NORM), x);
    const char *biased =
        has_tensor(model, projection, "bias") ? projection : transformer_module(model, WORD_BIAS);
    Value *bias = transformer_weights(model, biased, "bias", 1, &model->vocabulary);
    add_output(encoder, "logits", transformer_predict(model, projection, x, bias));
}

static void build_head(Encoder *encoder, const char *head) {
    static const struct {
        const char *ending;
        void (*build)(Encoder *);
    } heads[] = {{"Model", give_features},
                 {"ForSequenceClassification", classify_texts},
                 {"ForTokenClassification", classify_tokens},
                 {"ForQuestionAnswering", find_answers},
                 {"ForMaskedLM", predict_words}};
    Strings known = {0};
    Arena *arena = encoder->model->context->arena;
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        if (string_equal(head, heads[i].ending)) {
            heads[i].build(encoder);
            return;
        }
        PUSH(arena, known, heads[i].ending);
    }
    transformer_refuse_head(encoder->model, head, string_join(arena, known.items, known.count));
}

static Value *build_positions(Transformer *model, Value *tokens) {
    Builder *builder = model->builder;
    Value *table = transformer_table(model, POSITION_TABLE, model->most_positions);
    Dim length = value_dim(tokens, 1);
    bool skips = transformer_has(model, COUNTS_FROM_PADDING);
    double padding = skips ? checked_int(model->context,
                                         json_integer(config_find(&model->config, "pad_token_id")))
                           : -1;
    int64_t most = model->most_positions - (int64_t)padding - 1;
    REQUIRE(model->context, !dim_is_known(length) || dim_value(length) <= most,
            "the model takes at most %lld tokens", (long long)most);
    if (!skips)
        return BUILD(builder, OP_GATHER, table, build_iota(builder, ELEMENT_INT32, length));
    Value *counts = build_cast(builder, build_with_scalar(builder, OP_NOT_EQUAL, tokens, padding),
                               ELEMENT_INT32);
    counts = BUILD(builder, OP_MULTIPLY,
                   BUILD_WITH(builder, OP_CUMULATIVE_SUM, ATTRIBUTES(.axis = 1), counts), counts);
    return BUILD(builder, OP_GATHER, table, build_with_scalar(builder, OP_ADD, counts, padding));
}

// RoBERTa's tokenizer gives no types, so all of its tokens have the first.
static Value *build_types(Transformer *model, const Shape *shape) {
    Value *types =
        transformer_has(model, COUNTS_FROM_PADDING)
            ? build_scalar(model->builder, ELEMENT_INT32, 0)
            : reading_input(model->reading, "token_type_ids", ELEMENT_INT32, shape, NULL);
    Value *table =
        transformer_table(model, TYPE_TABLE, config_size(&model->config, "type_vocab_size", 0));
    return BUILD(model->builder, OP_GATHER, table, types);
}

// The other inputs have the shape of the first, so one --shape serves for all.
Strings transformer_build_encoder(Transformer *model, const char *head) {
    Context *context = model->context;
    Builder *builder = model->builder;
    if (option_text(model->reading->options, "context") ||
        option_text(model->reading->options, "prefill"))
        fail_usage(
            context,
            "--context and --prefill are for decoders; an encoder's sizes are set with --shape");
    reading_choose_signature(model->reading, (Strings){0}, "");
    Value *tokens =
        reading_input(model->reading, "input_ids", ELEMENT_INT32,
                      &SHAPE(dim_symbol(context, "batch"), dim_symbol(context, "length")), NULL);
    Value *given =
        reading_input(model->reading, "attention_mask", ELEMENT_INT32, value_shape(tokens), NULL);
    Value *x = transformer_embed(model, tokens), *mask = build_cast(builder, given, ELEMENT_BOOL);
    if (transformer_module(model, TYPE_TABLE))
        x = BUILD(builder, OP_ADD, x, build_types(model, value_shape(tokens)));
    x = BUILD(builder, OP_ADD, x, build_positions(model, tokens));
    x = transformer_norm(model, transformer_module(model, EMBEDDING_NORM), x);
    Surroundings around = {.mask = build_unsqueeze(builder, mask, AXIS(1) | AXIS(2))};
    for (int64_t layer = 0; layer < model->layer_count; layer++)
        x = transformer_layer(model, layer, x, &around);

    Encoder encoder = {model, transformer_offer(model, "last_hidden_state", x)};
    config_flag(&model->config, "tie_word_embeddings"); // which matters to one head alone
    Value *sentence =
        sentence_modules_path(model) ? build_sentence_embedding(model, x, mask) : NULL;
    if (sentence)
        add_output(&encoder, "sentence_embedding", sentence);
    else
        build_head(&encoder, head ? head : "Model");
    return encoder.outputs;
}
