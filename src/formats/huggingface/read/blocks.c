// Embeddings, norms, dense layers, attention, and a whole layer.
#include "formats/huggingface/read/transformer.h"
#include "import/state.h"
#include "ops/attention.h"

#include <math.h>

enum { MOST_LAYERS = 1024, WIDEST_HEAD = 65536 };

bool transformer_has_setting(const Transformer *model, const char *key) {
    return strings_have(json_keys(model->config.defaults), key);
}

void transformer_read_sizes(Transformer *model) {
    Config *config = &model->config;
    bool is_centred = transformer_has(model, CENTRES_NORMS);
    model->vocabulary = config_size(config, "vocab_size", 0);
    model->width = config_size(config, "hidden_size", 0);
    model->inner_width = config_size(config, "intermediate_size", 4 * model->width);
    model->layer_count = config_size(config, "num_hidden_layers", 0);
    model->heads = config_size(config, "num_attention_heads", 0);
    model->key_heads = config_size(config, "num_key_value_heads", model->heads);
    model->head_width = config_size(config, "head_dim", MAXIMUM(model->width / model->heads, 1));
    model->most_positions = config_size(config, "max_position_embeddings", 0);
    model->epsilon = config_real(config, is_centred ? "layer_norm_eps" : "rms_norm_eps", 0);
    model->activation = json_string(config_find(config, "hidden_act"));
    REQUIRE(model->context, model->heads % model->key_heads == 0,
            "%lld heads can't share %lld key heads", (long long)model->heads,
            (long long)model->key_heads);
    if (model->layer_count > MOST_LAYERS)
        fail_at_limit(model->context, "it has more than the limit of %d layers", MOST_LAYERS);
    if (model->head_width > WIDEST_HEAD)
        fail_at_limit(model->context, "a head has more than the limit of %d features", WIDEST_HEAD);

    double spread = (double)model->head_width;
    if (transformer_has_setting(model, "query_pre_attn_scalar"))
        spread = (double)config_size(config, "query_pre_attn_scalar", 0);
    if (transformer_has_setting(model, "scale_attn_weights") &&
        !config_flag(config, "scale_attn_weights"))
        spread = 1;
    model->attention_scale = 1 / sqrt(spread);
    bool asks = transformer_has(model, HAS_BIAS_SETTINGS);
    model->biases_attention = is_centred || (asks && config_flag(config, "attention_bias"));
    model->biases_feed = is_centred || (asks && transformer_has_setting(model, "mlp_bias") &&
                                        config_flag(config, "mlp_bias"));
    model->matrices = NEW_ARRAY(model->context->arena, Strings, MODULE_COUNT);
}

const char *transformer_module(const Transformer *model, Module module) {
    const char *name = model->architecture->names[module];
    return name && module <= POOLER
               ? string_format(model->context->arena, "%s%s", model->prefix, name)
               : name;
}

void transformer_enter(Transformer *model, const char *name, const char *operation) {
    model->builder->provenance = provenance_create(model->context, name, operation);
}

static const char *joined(const Transformer *model, const char *name, const char *ending) {
    return string_format(model->context->arena, "%s.%s", name, ending);
}

static Value *build_named(Transformer *model, const char *name, Tensor tensor) {
    Value *constant = build_constant(model->builder, &tensor);
    constant->name = name;
    return constant;
}

Value *transformer_weights(Transformer *model, const char *name, const char *ending, int rank,
                           const int64_t *sizes) {
    name = joined(model, name, ending);
    return build_named(model, name, checkpoint_take(&model->checkpoint, name, rank, sizes));
}

Value *transformer_table(Transformer *model, Module module, int64_t rows) {
    const char *name = transformer_module(model, module);
    transformer_enter(model, name, "Embedding");
    return transformer_weights(model, name, "weight", 2, (int64_t[]){rows, model->width});
}

Value *transformer_embed(Transformer *model, Value *tokens) {
    model->token_table = transformer_table(model, TOKEN_TABLE, model->vocabulary);
    Value *x = BUILD(model->builder, OP_GATHER, model->token_table, tokens);
    return transformer_has(model, SCALES_EMBEDDINGS)
               ? build_with_scalar(model->builder, OP_MULTIPLY, x, sqrt((double)model->width))
               : x;
}

// Names the value after its module, as PyTorch would.
static Value *named(Value *value, const char *name) {
    value->name = value->name ? value->name : name;
    return value;
}

Value *transformer_norm(Transformer *model, const char *name, Value *x) {
    if (!name)
        return x;
    Builder *builder = model->builder;
    bool is_centred = transformer_has(model, CENTRES_NORMS);
    transformer_enter(model, name, is_centred ? "LayerNorm" : "RMSNorm");
    int64_t size = value_size(x, -1);
    Value *scale = transformer_weights(model, name, "weight", 1, &size);
    if (transformer_has(model, ADDS_ONE_TO_NORMS))
        scale = build_with_scalar(builder, OP_ADD, scale, 1);
    Attributes norm = {.axes = AXIS(value_rank(x) - 1), .epsilon = model->epsilon};
    return named(is_centred ? BUILD_WITH(builder, OP_LAYER_NORM, &norm, x, scale,
                                         transformer_weights(model, name, "bias", 1, &size))
                            : BUILD_WITH(builder, OP_RMS_NORM, &norm, x, scale),
                 name);
}

// A dense layer of its own, or `outputs` of the `total` that a joined one has, from `first` on.
typedef struct {
    const char *name, *part;
    int64_t outputs, first, total;
    bool has_bias;
} Projection;

static Value *build_projection(Transformer *model, Projection layer, Value *x, Strings *matrices) {
    const char *own = layer.part ? joined(model, layer.name, layer.part) : layer.name;
    bool is_turned = transformer_has(model, STORES_INPUTS_FIRST);
    int64_t sizes[2];
    sizes[is_turned] = layer.part ? layer.total : layer.outputs;
    sizes[!is_turned] = value_size(x, -1);
    Tensor weights =
        checkpoint_take(&model->checkpoint, joined(model, layer.name, "weight"), 2, sizes);
    weights = tensor_transposed(&weights, permutation_moving(2, is_turned, 0));
    Value *operands[2] = {0};
    for (int i = 0; i <= layer.has_bias; i++) {
        const char *ending = i ? "bias" : "weight";
        Tensor whole = i ? checkpoint_take(&model->checkpoint, joined(model, layer.name, ending), 1,
                                           weights.sizes)
                         : weights;
        operands[i] = build_named(
            model, joined(model, own, ending),
            layer.part ? tensor_sliced(&whole, 0, layer.first, layer.outputs, 1) : whole);
    }
    if (matrices)
        PUSH(model->context->arena, *matrices, operands[0]->name);
    transformer_enter(model, own, "Linear");
    return named(BUILD(model->builder, OP_DENSE, x, operands[0], operands[1]), own);
}

Value *transformer_dense(Transformer *model, const char *name, Value *x, int64_t outputs) {
    return build_projection(model, (Projection){name, NULL, outputs, .has_bias = true}, x, NULL);
}

// Of two matrices, transformers ties the one to the other only if they are the same already.
Value *transformer_predict(Transformer *model, const char *name, Value *x, Value *bias) {
    Value *weights = model->token_table;
    bool is_tied = config_flag(&model->config, "tie_word_embeddings");
    if (!is_tied || checkpoint_find(&model->checkpoint, joined(model, name, "weight"))) {
        Value *own = transformer_weights(model, name, "weight", 2, weights->constant->sizes);
        weights = is_tied && tensor_equal(own->constant, weights->constant) ? weights : own;
    }
    PUSH(model->context->arena, model->matrices[WORD_PROJECTION], weights->name);
    transformer_enter(model, name, "Linear");
    return BUILD(model->builder, OP_DENSE, x, weights, bias);
}

Value *transformer_activate(Transformer *model, const char *activation, Value *x) {
    static const struct {
        const char *names;
        Operator op;
        Attributes attributes;
    } activations[] = {{"silu swish", OP_SILU},
                       {"gelu gelu_python", OP_GELU},
                       {"gelu_new gelu_fast gelu_pytorch_tanh", OP_GELU, {.approximate = true}},
                       {"relu", OP_CLIP, {.high = INFINITY}},
                       {"tanh", OP_TANH}};
    for (size_t i = 0; i < COUNT_OF(activations); i++)
        if (patterns_match(model->context->arena, activations[i].names, activation))
            return BUILD_WITH(model->builder, activations[i].op, &activations[i].attributes, x);
    fail_at_limit(model->context, "nnferry doesn't know the activation '%s'." EXPORT_ADVICE,
                  activation);
}

Value *transformer_offer(Transformer *model, const char *name, Value *value) {
    map_put(&model->offered, name, value);
    PUSH(model->context->arena, model->offered_names, name);
    return value;
}

// One layer that is being built.
typedef struct {
    Transformer *model;
    const char *name;
    int64_t index;
    const Surroundings *around;
} Layer;

static const char *module_of(const Layer *layer, Module module) {
    const char *name = layer->model->architecture->names[module];
    return name ? joined(layer->model, layer->name, name) : NULL;
}

static Value *normalized(const Layer *layer, Module module, Value *x) {
    return transformer_norm(layer->model, module_of(layer, module), x);
}

static Value *projected(const Layer *layer, Module module, Value *x, int64_t outputs,
                        bool has_bias) {
    Projection projection = {module_of(layer, module), NULL, outputs, .has_bias = has_bias};
    return build_projection(layer->model, projection, x, &layer->model->matrices[module]);
}

// The `count` modules that follow `whole` in the list, which may be stored as that one.
static void project_together(const Layer *layer, Module whole, int count, const char *const *parts,
                             const int64_t *outputs, bool has_bias, Value *x, Value **results) {
    Projection projection = {module_of(layer, whole), .has_bias = has_bias};
    for (int i = 0; i < count; i++)
        projection.total += outputs[i];
    for (int i = 0; i < count; projection.first += outputs[i++]) {
        Module module = whole + 1 + (Module)i;
        projection.part = parts[i];
        projection.outputs = outputs[i];
        results[i] = projection.name ? build_projection(layer->model, projection, x,
                                                        &layer->model->matrices[module])
                                     : projected(layer, module, x, outputs[i], has_bias);
    }
}

// For [batch, length, heads, features].
static Value *rotated(Builder *builder, const Rotation *rotation, Value *x) {
    Dim half = dim_of(rotation->count / 2), count = dim_of(rotation->count);
    Dim rest = dim_of(value_size(x, 3) - rotation->count);
    Value *swapped = CONCAT(builder, 3, build_slice(builder, x, 3, half, half),
                            build_slice(builder, x, 3, dim_of(0), half));
    Value *straight = BUILD(builder, OP_MULTIPLY, build_slice(builder, x, 3, dim_of(0), count),
                            rotation->cosines);
    Value *y =
        BUILD(builder, OP_ADD, straight, BUILD(builder, OP_MULTIPLY, swapped, rotation->sines));
    return dim_is(rest, 0) ? y : CONCAT(builder, 3, y, build_slice(builder, x, 3, count, rest));
}

// The whole cache, once `x` is in it.
static Value *cached(const Layer *layer, const char *part, Value *x) {
    Transformer *model = layer->model;
    const char *name =
        string_format(model->context->arena, "%s_%lld", part, (long long)layer->index);
    Type type = x->type;
    type.shape.dims[2] = dim_of(model->cache_length);
    Value *all = BUILD_WITH(model->builder, OP_SCATTER, ATTRIBUTES(.axis = 2),
                            reading_state(model->reading, name, &type, NULL, NULL),
                            layer->around->places, x);
    reading_update_state(model->reading, name, all);
    return all;
}

static Value *attended(const Layer *layer, Value *x) {
    static const char *const parts[] = {"query", "key", "value"};
    Transformer *model = layer->model;
    Builder *builder = model->builder;
    const Surroundings *around = layer->around;
    int64_t shared = model->key_heads * model->head_width;
    const int64_t outputs[] = {model->heads * model->head_width, shared, shared};
    Value *heads[VALUES + 1];
    project_together(layer, JOINED_PROJECTION, COUNT_OF(parts), parts, outputs,
                     model->biases_attention || transformer_has(model, BIASES_QUERIES), x, heads);
    for (int i = QUERIES; i <= VALUES; i++) {
        Value *head =
            build_reshape(builder, heads[i],
                          SHAPE(value_dim(x, 0), value_dim(x, 1),
                                dim_of(outputs[i] / model->head_width), dim_of(model->head_width)));
        head = i == VALUES ? head : normalized(layer, QUERY_NORM + (Module)i, head);
        transformer_enter(model, layer->name, "Attention");
        head = i == VALUES || !around->rotation ? head : rotated(builder, around->rotation, head);
        head = build_move_axis(builder, head, 2, 1);
        heads[i] = i == QUERIES || !around->places ? head : cached(layer, parts[i], head);
    }
    Attributes attention = {.scale = model->attention_scale, .causal = !around->mask};
    if (transformer_has_setting(model, "scale_attn_by_inverse_layer_idx") &&
        config_flag(&model->config, "scale_attn_by_inverse_layer_idx"))
        attention.scale /= (double)(layer->index + 1);
    Value *y = build_attention(builder, &attention, heads[QUERIES], heads[KEYS], heads[VALUES],
                               around->mask);
    return build_reshape(builder, build_move_axis(builder, y, 1, 2),
                         SHAPE(value_dim(x, 0), value_dim(x, 1), dim_of(outputs[QUERIES])));
}

static Value *fed_forward(const Layer *layer, Value *x) {
    static const char *const parts[] = {"gate", "up"};
    Transformer *model = layer->model;
    Value *inner[2] = {0};
    if (module_of(layer, JOINED_FEED) || module_of(layer, GATE_PROJECTION))
        project_together(layer, JOINED_FEED, COUNT_OF(parts), parts,
                         (int64_t[]){model->inner_width, model->inner_width}, model->biases_feed, x,
                         inner);
    else
        inner[0] = projected(layer, UP_PROJECTION, x, model->inner_width, model->biases_feed);
    x = build_present(model->builder, OP_MULTIPLY,
                      transformer_activate(model, model->activation, inner[0]), inner[1]);
    return projected(layer, DOWN_PROJECTION, x, model->width, model->biases_feed);
}

static Value *last_if_wanted(const Layer *layer, Value *x) {
    Dim last = dim_subtract(layer->model->context, value_dim(x, 1), dim_of(1));
    return layer->around->wants_last_alone
               ? build_slice(layer->model->builder, x, 1, last, dim_of(1))
               : x;
}

Value *transformer_layer(Transformer *model, int64_t index, Value *x, const Surroundings *around) {
    Builder *builder = model->builder;
    Layer layer = {model,
                   string_format(model->context->arena, "%s.%lld",
                                 transformer_module(model, LAYERS), (long long)index),
                   index, around};
    Value *y =
        last_if_wanted(&layer, attended(&layer, normalized(&layer, NORM_BEFORE_ATTENTION, x)));
    x = last_if_wanted(&layer, x);
    y = projected(&layer, OUTPUT_PROJECTION, y, model->width, model->biases_attention);
    x = BUILD(builder, OP_ADD, x, normalized(&layer, NORM_AFTER_ATTENTION, y));
    x = normalized(&layer, NORM_OF_FIRST_SUM, x);
    y = fed_forward(&layer, normalized(&layer, NORM_BEFORE_FEED, x));
    x = BUILD(builder, OP_ADD, x, normalized(&layer, NORM_AFTER_FEED, y));
    return named(normalized(&layer, NORM_OF_SECOND_SUM, x), layer.name);
}
