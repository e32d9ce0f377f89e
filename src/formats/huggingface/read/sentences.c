// sentence-transformers' modules, which make one vector of an encoder's result.
#include "formats/huggingface/read/transformer.h"

#include <math.h>
#include <string.h>

typedef struct {
    Builder *builder;
    Value *x;
    Value *mask; // bool [batch, length, 1]
} Pooling;

static Value *sum_over_tokens(const Pooling *pooling, Value *x) {
    return build_reduce(pooling->builder, x, REDUCTION_SUM, AXIS(1), false);
}

static Value *pool_first(const Pooling *pooling) {
    return build_index(pooling->builder, pooling->x, 1, dim_of(0));
}

static Value *pool_largest(const Pooling *pooling) {
    Builder *builder = pooling->builder;
    Value *seen = BUILD(builder, OP_SELECT, pooling->mask, pooling->x,
                        build_scalar_like(builder, pooling->x, -1e9));
    return build_reduce(builder, seen, REDUCTION_MAXIMUM, AXIS(1), false);
}

static Value *pool_sum(const Pooling *pooling, bool takes_root) {
    Builder *builder = pooling->builder;
    Value *weights = build_cast(builder, pooling->mask, ELEMENT_FLOAT32);
    Value *count = build_clip(builder, sum_over_tokens(pooling, weights), 1e-9, INFINITY);
    Value *sum = sum_over_tokens(pooling, BUILD(builder, OP_MULTIPLY, pooling->x, weights));
    return BUILD(builder, OP_DIVIDE, sum, takes_root ? BUILD(builder, OP_SQRT, count) : count);
}

static Value *pool_mean(const Pooling *pooling) {
    return pool_sum(pooling, false);
}

static Value *pool_by_root(const Pooling *pooling) {
    return pool_sum(pooling, true);
}

// Several modes are joined in this order. Later releases name the modes in one setting.
static Value *build_pooling(Transformer *model, const char *path, Pooling pooling) {
    static const struct {
        const char *name, *flag;
        Value *(*build)(const Pooling *);
    } modes[] = {{"cls", "pooling_mode_cls_token", pool_first},
                 {"max", "pooling_mode_max_tokens", pool_largest},
                 {"mean", "pooling_mode_mean_tokens", pool_mean},
                 {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", pool_by_root}};
    Context *context = model->context;
    Config config =
        config_of(config_parse(context, path),
                  "{\"pooling_mode_mean_tokens\": true, \"include_prompt\": true, "
                  "\"pooling_mode_weightedmean_tokens\": false, \"pooling_mode_lasttoken\": false}",
                  NULL);
    const char *named = json_string_or(config_find(&config, "pooling_mode"), NULL);
    Values parts = {0};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        bool is_flagged = config_flag(&config, modes[i].flag);
        if (named ? string_equal(named, modes[i].name) : is_flagged)
            PUSH(context->arena, parts, modes[i].build(&pooling));
    }
    config_finish(&config, "*embedding_dimension");
    if (!parts.count)
        fail_at_limit(context, "nnferry doesn't know the pooling '%s'." EXPORT_ADVICE,
                      named ? named : "none");
    return build_concat(model->builder, parts.items, (int)parts.count, 1);
}

const char *sentence_modules_path(const Transformer *model) {
    const char *path = path_beside(model->context, model->config_path, "modules.json");
    return file_exists(model->context, path) ? path : NULL;
}

Value *build_sentence_embedding(Transformer *model, Value *x, Value *mask) {
    Context *context = model->context;
    Builder *builder = model->builder;
    const char *path = sentence_modules_path(model);
    Json modules = config_parse(context, path);
    Value *vector = NULL;
    for (size_t i = 0; i < json_count(modules); i++) {
        context->location.file = path;
        const char *type = json_string(json_get(json_at(modules, i), "type"));
        const char *folder = json_string(json_get(json_at(modules, i), "path"));
        const char *kind =
            string_starts_with(type, "sentence_transformers.") ? strrchr(type, '.') + 1 : type;
        transformer_enter(model, folder, kind);
        if (i == 1 && string_equal(kind, "Pooling"))
            vector = build_pooling(
                model, path_beside(context, path, path_join(context, folder, "config.json")),
                (Pooling){builder, x, build_unsqueeze(builder, mask, AXIS(2))});
        else if (vector && string_equal(kind, "Normalize"))
            vector = BUILD_WITH(builder, OP_L2_NORMALIZE,
                                ATTRIBUTES(.axes = AXIS(1), .epsilon = 1e-24), vector);
        else if (i || *folder || !string_equal(kind, "Transformer"))
            fail_at_limit(context, "nnferry can't build the module '%s' there." EXPORT_ADVICE,
                          type);
    }
    context->location.file = model->config_path;
    return vector;
}
