// Rotary positions. Pair i of a head's features turns by the position times a frequency, which is
// theta ^ (-2 i / count) until a kind of scaling stretches it for a longer context.
#include "formats/huggingface/read/transformer.h"

#include <math.h>

#define TURN 6.283185307179586

typedef struct {
    Transformer *model;
    Config config;
    double theta;
    int64_t pairs, first_length; // the context that it was trained on before any stretching
    double *frequencies;
    double amplitude;
} Rotary;

static double within_unit(double real) {
    return fmin(fmax(real, 0), 1);
}

static double stretch_of(Rotary *rotary, double otherwise) {
    double factor = config_real(&rotary->config, "factor", otherwise);
    REQUIRE(rotary->model->context, factor > 0, "the rotary 'factor' must be positive");
    return factor;
}

static double implied_stretch(const Rotary *rotary) {
    return (double)rotary->model->most_positions / (double)rotary->first_length;
}

// Past `length`, every new token would change the frequencies of those in the cache.
static void require_within(const Rotary *rotary, int64_t length) {
    REQUIRE(rotary->model->context, rotary->model->cache_length <= length,
            "its rotary positions change their scale past %lld tokens, which a cache can't follow; "
            "give a --context of at most that",
            (long long)length);
}

static void scale_by_default(Rotary *rotary) {
}

static void scale_linearly(Rotary *rotary) {
    double factor = stretch_of(rotary, 0);
    for (int64_t i = 0; i < rotary->pairs; i++)
        rotary->frequencies[i] /= factor;
}

static void scale_dynamically(Rotary *rotary) {
    stretch_of(rotary, 0);
    require_within(rotary, rotary->model->most_positions);
}

// Pairs that turn often within the first length stay, slow ones are stretched, and the rest blend.
static void scale_as_llama3(Rotary *rotary) {
    double factor = stretch_of(rotary, 0), low = config_real(&rotary->config, "low_freq_factor", 0);
    double high = config_real(&rotary->config, "high_freq_factor", 0);
    for (int64_t i = 0; i < rotary->pairs; i++) {
        double turns = (double)rotary->first_length * rotary->frequencies[i] / TURN;
        double kept = high > low ? within_unit((turns - low) / (high - low)) : turns >= low;
        rotary->frequencies[i] *= kept + (1 - kept) / factor;
    }
}

// The pair that turns so often within the first length.
static double pair_turning(Rotary *rotary, const char *key, double otherwise) {
    double turns = config_real(&rotary->config, key, otherwise);
    return (double)rotary->pairs *
           log((double)rotary->first_length / ((turns > 0 ? turns : otherwise) * TURN)) /
           log(rotary->theta);
}

static double yarn_amplitude(double factor, double weight) {
    return factor > 1 ? 1 + 0.1 * weight * log(factor) : 1;
}

// Much the same, but it blends by the pairs' numbers.
static void scale_as_yarn(Rotary *rotary) {
    Config *config = &rotary->config;
    double factor = stretch_of(rotary, implied_stretch(rotary));
    double low = pair_turning(rotary, "beta_fast", 32), high = pair_turning(rotary, "beta_slow", 1);
    bool truncates = json_boolean_or(config_find(config, "truncate"), true);
    low = fmax(truncates ? floor(low) : low, 0);
    high = fmin(truncates ? ceil(high) : high, 2 * (double)rotary->pairs - 1);
    for (int64_t i = 0; i < rotary->pairs; i++) {
        double stretched = within_unit(((double)i - low) / (high == low ? 0.001 : high - low));
        rotary->frequencies[i] *= 1 - stretched + stretched / factor;
    }
    double weights[2];
    for (int i = 0; i < 2; i++) {
        Json weight = config_find(config, i ? "mscale_all_dim" : "mscale");
        weights[i] = json_is_null(weight) ? 0 : json_real(weight);
    }
    bool has_both = weights[0] != 0 && weights[1] != 0;
    rotary->amplitude = config_real(config, "attention_factor",
                                    yarn_amplitude(factor, has_both ? weights[0] : 1) /
                                        yarn_amplitude(factor, has_both ? weights[1] : 0));
}

static void scale_as_longrope(Rotary *rotary) {
    Config *config = &rotary->config;
    require_within(rotary, rotary->first_length);
    config_find(config, "long_factor");
    Json factors = config_find(config, "short_factor");
    REQUIRE(factors.context, json_count(factors) == (size_t)rotary->pairs,
            "'short_factor' must have %lld numbers", (long long)rotary->pairs);
    for (int64_t i = 0; i < rotary->pairs; i++)
        rotary->frequencies[i] /= json_real(json_at(factors, (size_t)i));
    double factor = fmax(stretch_of(rotary, implied_stretch(rotary)), 1);
    rotary->amplitude = config_real(config, "attention_factor",
                                    sqrt(1 + log(factor) / log((double)rotary->first_length)));
}

static void scale(Rotary *rotary) {
    static const struct {
        const char *name;
        void (*apply)(Rotary *);
    } kinds[] = {{"default", scale_by_default},  {"linear", scale_linearly},
                 {"dynamic", scale_dynamically}, {"llama3", scale_as_llama3},
                 {"yarn", scale_as_yarn},        {"longrope", scale_as_longrope}};
    const char *kind = json_string_or(config_find(&rotary->config, "type"), "default");
    kind = json_string_or(config_find(&rotary->config, "rope_type"), kind);
    if (transformer_has(rotary->model, ROTATES_IN_PART) &&
        (string_equal(kind, "su") || string_equal(kind, "yarn")))
        kind = "longrope";
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (string_equal(kind, kinds[i].name)) {
            kinds[i].apply(rotary);
            return;
        }
    fail_at_limit(rotary->model->context,
                  "nnferry doesn't know the rotary scaling '%s'." EXPORT_ADVICE, kind);
}

// Release 5 of transformers has all the settings in rope_parameters. Release 4 has the scaling in
// rope_scaling, and the rest beside it.
static Rotary read_settings(Transformer *model, bool has_window) {
    Config *outer = &model->config;
    Json settings = config_find(outer, "rope_parameters"),
         scaling = config_find(outer, "rope_scaling");
    bool is_nested = transformer_has(model, ROTATES_LOCALLY), is_local = is_nested && has_window;
    double theta = config_real(outer, "rope_theta", 10000);
    if (is_nested) {
        double local_theta = config_real(outer, "rope_local_base_freq", 10000);
        theta = is_local ? local_theta : theta;
        REQUIRE(model->context,
                json_is_null(settings) ||
                    (json_is_null(scaling) && !json_is_null(json_find(settings, "full_attention"))),
                "'rope_parameters' must have a part for each kind of layer, and no 'rope_scaling' "
                "beside it");
        settings = json_find(settings, is_local ? "sliding_attention" : "full_attention");
    }
    Rotary rotary = {model,
                     config_of(is_local || json_is_null(scaling) ? settings : scaling, NULL, NULL),
                     .amplitude = 1};
    rotary.theta = config_real(&rotary.config, "rope_theta", theta);
    rotary.first_length = config_size(
        outer, "original_max_position_embeddings",
        config_size(&rotary.config, "original_max_position_embeddings", model->most_positions));
    double share = config_real(&rotary.config, "partial_rotary_factor",
                               config_real(outer, "partial_rotary_factor", 1));
    REQUIRE(model->context, share == 1 || transformer_has(model, ROTATES_IN_PART),
            "this architecture has no 'partial_rotary_factor' but 1");
    int64_t count = (int64_t)((double)model->head_width * fmin(share, 1));
    REQUIRE(model->context, count > 0 && count % 2 == 0 && share <= 1 && rotary.theta > 0,
            "its rotary settings don't give pairs of features a frequency each");
    rotary.pairs = count / 2;
    return rotary;
}

const Rotation *transformer_rotation(Transformer *model, Value *positions, bool has_window) {
    Arena *arena = model->context->arena;
    Builder *builder = model->builder;
    Rotary rotary = read_settings(model, has_window);
    int64_t count = 2 * rotary.pairs;
    rotary.frequencies = NEW_ARRAY(arena, double, rotary.pairs);
    for (int64_t i = 0; i < rotary.pairs;
         i++) // in float32, whose errors the model was trained with
        rotary.frequencies[i] = 1 / powf((float)rotary.theta, (float)(2 * i) / (float)count);
    scale(&rotary);
    config_finish(&rotary.config, "");

    float *frequencies = NEW_ARRAY(arena, float, count), *signs = NEW_ARRAY(arena, float, count);
    for (int64_t i = 0; i < count; i++) {
        REQUIRE(model->context,
                fabs(rotary.frequencies[i % rotary.pairs]) < 0x1p64 && rotary.amplitude < 0x1p64,
                "its rotary settings give numbers that are not finite");
        frequencies[i] = (float)rotary.frequencies[i % rotary.pairs];
        signs[i] = (float)(i < rotary.pairs ? -rotary.amplitude : rotary.amplitude);
    }
    transformer_enter(model, "rotary_emb", "RotaryEmbedding");
    Value *angles =
        BUILD(builder, OP_MULTIPLY, build_unsqueeze(builder, positions, AXIS(1) | AXIS(2)),
              build_floats(builder, ELEMENT_FLOAT32, &SHAPE(dim_of(count)), frequencies));
    Rotation rotation = {
        count,
        build_with_scalar(builder, OP_MULTIPLY, BUILD(builder, OP_COS, angles), rotary.amplitude)};
    rotation.sines = BUILD(builder, OP_MULTIPLY, BUILD(builder, OP_SIN, angles),
                           build_floats(builder, ELEMENT_FLOAT32, &SHAPE(dim_of(count)), signs));
    return COPY_ARRAY(arena, Rotation, &rotation, 1);
}
