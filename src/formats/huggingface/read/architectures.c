#include "formats/huggingface/read/architectures.h"

// clang-format off
#define LLAMA_FRAME                                                                                \
    [TOKEN_TABLE] = "embed_tokens", [LAYERS] = "layers", [LAST_NORM] = "norm",                     \
    [NORM_BEFORE_ATTENTION] = "input_layernorm", [OUTPUT_PROJECTION] = "self_attn.o_proj",         \
    [DOWN_PROJECTION] = "mlp.down_proj"
#define LLAMA_PROJECTIONS                                                                          \
    [QUERY_PROJECTION] = "self_attn.q_proj", [KEY_PROJECTION] = "self_attn.k_proj",                \
    [VALUE_PROJECTION] = "self_attn.v_proj", [GATE_PROJECTION] = "mlp.gate_proj",                  \
    [UP_PROJECTION] = "mlp.up_proj"
#define HEAD_NORMS [QUERY_NORM] = "self_attn.q_norm", [KEY_NORM] = "self_attn.k_norm"
#define BERT_BODY                                                                                  \
    [TOKEN_TABLE] = "embeddings.word_embeddings",                                                  \
    [POSITION_TABLE] = "embeddings.position_embeddings",                                           \
    [TYPE_TABLE] = "embeddings.token_type_embeddings", [EMBEDDING_NORM] = "embeddings.LayerNorm",  \
    [LAYERS] = "encoder.layer", [QUERY_PROJECTION] = "attention.self.query",                       \
    [KEY_PROJECTION] = "attention.self.key", [VALUE_PROJECTION] = "attention.self.value",          \
    [OUTPUT_PROJECTION] = "attention.output.dense",                                                \
    [NORM_OF_FIRST_SUM] = "attention.output.LayerNorm", [UP_PROJECTION] = "intermediate.dense",    \
    [DOWN_PROJECTION] = "output.dense", [NORM_OF_SECOND_SUM] = "output.LayerNorm",                 \
    [POOLER] = "pooler.dense"

static const char *const llama[MODULE_COUNT] = {
    LLAMA_FRAME, LLAMA_PROJECTIONS, [NORM_BEFORE_FEED] = "post_attention_layernorm"};
static const char *const qwen3[MODULE_COUNT] = {
    LLAMA_FRAME, LLAMA_PROJECTIONS, HEAD_NORMS, [NORM_BEFORE_FEED] = "post_attention_layernorm"};
static const char *const gemma3[MODULE_COUNT] = {
    LLAMA_FRAME, LLAMA_PROJECTIONS, HEAD_NORMS, [NORM_AFTER_ATTENTION] = "post_attention_layernorm",
    [NORM_BEFORE_FEED] = "pre_feedforward_layernorm", [NORM_AFTER_FEED] = "post_feedforward_layernorm"};
static const char *const phi3[MODULE_COUNT] = {
    LLAMA_FRAME, [JOINED_PROJECTION] = "self_attn.qkv_proj", [JOINED_FEED] = "mlp.gate_up_proj",
    [NORM_BEFORE_FEED] = "post_attention_layernorm"};
static const char *const gpt2[MODULE_COUNT] = {
    [TOKEN_TABLE] = "wte", [POSITION_TABLE] = "wpe", [LAYERS] = "h", [LAST_NORM] = "ln_f",
    [NORM_BEFORE_ATTENTION] = "ln_1", [JOINED_PROJECTION] = "attn.c_attn",
    [OUTPUT_PROJECTION] = "attn.c_proj", [NORM_BEFORE_FEED] = "ln_2", [UP_PROJECTION] = "mlp.c_fc",
    [DOWN_PROJECTION] = "mlp.c_proj"};
static const char *const bert[MODULE_COUNT] = {
    BERT_BODY, [CLASSIFIER] = "classifier", [WORD_HIDDEN] = "cls.predictions.transform.dense",
    [WORD_NORM] = "cls.predictions.transform.LayerNorm", [WORD_PROJECTION] = "cls.predictions.decoder",
    [WORD_BIAS] = "cls.predictions"};
static const char *const roberta[MODULE_COUNT] = {
    BERT_BODY, [CLASS_HIDDEN] = "classifier.dense", [CLASSIFIER] = "classifier.out_proj",
    [WORD_HIDDEN] = "lm_head.dense", [WORD_NORM] = "lm_head.layer_norm",
    [WORD_PROJECTION] = "lm_head.decoder", [WORD_BIAS] = "lm_head"};
static const char *const distilbert[MODULE_COUNT] = {
    [TOKEN_TABLE] = "embeddings.word_embeddings", [POSITION_TABLE] = "embeddings.position_embeddings",
    [EMBEDDING_NORM] = "embeddings.LayerNorm", [LAYERS] = "transformer.layer",
    [QUERY_PROJECTION] = "attention.q_lin", [KEY_PROJECTION] = "attention.k_lin",
    [VALUE_PROJECTION] = "attention.v_lin", [OUTPUT_PROJECTION] = "attention.out_lin",
    [NORM_OF_FIRST_SUM] = "sa_layer_norm", [UP_PROJECTION] = "ffn.lin1", [DOWN_PROJECTION] = "ffn.lin2",
    [NORM_OF_SECOND_SUM] = "output_layer_norm", [CLASS_HIDDEN] = "pre_classifier",
    [CLASSIFIER] = "classifier", [WORD_HIDDEN] = "vocab_transform", [WORD_NORM] = "vocab_layer_norm",
    [WORD_PROJECTION] = "vocab_projector", [WORD_BIAS] = "vocab_projector"};

#define JSON(...) "{" #__VA_ARGS__ "}"
#define ROBERTA_DEFAULTS                                                                           \
    JSON("hidden_act": "gelu", "layer_norm_eps": 1e-12, "max_position_embeddings": 512,            \
         "type_vocab_size": 2, "pad_token_id": 1, "tie_word_embeddings": true, "is_decoder": false, \
         "add_cross_attention": false, "position_embedding_type": "absolute")

static const Architecture architectures[] = {
    {"llama", "Llama", "model.", llama, HAS_BIAS_SETTINGS, WINDOWS_NEVER,
     JSON("hidden_act": "silu", "rms_norm_eps": 1e-6, "max_position_embeddings": 2048,
          "mlp_bias": false, "rope_interleaved": false)},
    {"smollm3", "SmolLM3", "model.", llama, HAS_BIAS_SETTINGS, WINDOWS_NEVER,
     JSON("hidden_act": "silu", "rms_norm_eps": 1e-6, "max_position_embeddings": 32768,
          "num_key_value_heads": 4, "tie_word_embeddings": true, "mlp_bias": false, "rope_theta": 2e6,
          "no_rope_layer_interval": 4, "use_sliding_window": false)},
    {"mistral", "Mistral", "model.", llama, 0, WINDOWS_ALWAYS,
     JSON("hidden_act": "silu", "rms_norm_eps": 1e-6, "max_position_embeddings": 131072,
          "num_key_value_heads": 8, "sliding_window": 4096, "attention_bias": false)},
    {"qwen2", "Qwen2", "model.", llama, BIASES_QUERIES, WINDOWS_IN_LATER_LAYERS,
     JSON("hidden_act": "silu", "rms_norm_eps": 1e-6, "max_position_embeddings": 32768,
          "num_key_value_heads": 32, "sliding_window": 4096, "max_window_layers": 28, "use_mrope": false)},
    {"qwen3", "Qwen3", "model.", qwen3, HAS_BIAS_SETTINGS, WINDOWS_IN_LATER_LAYERS,
     JSON("hidden_act": "silu", "rms_norm_eps": 1e-6, "max_position_embeddings": 32768,
          "num_key_value_heads": 32, "head_dim": 128, "sliding_window": 4096, "max_window_layers": 28)},
    {"gemma3_text", "Gemma3", "model.", gemma3,
     HAS_BIAS_SETTINGS | ADDS_ONE_TO_NORMS | SCALES_EMBEDDINGS | ROTATES_LOCALLY, WINDOWS_BY_PATTERN,
     JSON("hidden_activation": "gelu_pytorch_tanh", "rms_norm_eps": 1e-6, "rope_theta": 1e6,
          "max_position_embeddings": 131072, "num_key_value_heads": 4, "head_dim": 256,
          "query_pre_attn_scalar": 256, "sliding_window": 4096, "tie_word_embeddings": true,
          "final_logit_softcapping": null, "use_bidirectional_attention": false),
     "hidden_act=hidden_activation"},
    {"phi3", "Phi3", "model.", phi3, ROTATES_IN_PART, WINDOWS_ALWAYS,
     JSON("hidden_act": "silu", "rms_norm_eps": 1e-5, "max_position_embeddings": 4096,
          "original_max_position_embeddings": 4096, "attention_bias": false, "mlp_bias": false,
          "lm_head_bias": false)},
    {"gpt2", "GPT2", "transformer.", gpt2, CENTRES_NORMS | STORES_INPUTS_FIRST, WINDOWS_NEVER,
     JSON("activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "n_positions": 1024,
          "vocab_size": 50257, "n_embd": 768, "n_layer": 12, "n_head": 12, "tie_word_embeddings": true,
          "scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false,
          "add_cross_attention": false),
     "hidden_size=n_embd num_hidden_layers=n_layer num_attention_heads=n_head "
     "intermediate_size=n_inner max_position_embeddings=n_positions "
     "hidden_act=activation_function layer_norm_eps=layer_norm_epsilon"},
    {"bert", "Bert", "bert.", bert, IS_ENCODER | CENTRES_NORMS, WINDOWS_NEVER,
     JSON("hidden_act": "gelu", "layer_norm_eps": 1e-12, "max_position_embeddings": 512,
          "type_vocab_size": 2, "tie_word_embeddings": true, "is_decoder": false,
          "add_cross_attention": false, "position_embedding_type": "absolute")},
    {"roberta", "Roberta", "roberta.", roberta, IS_ENCODER | CENTRES_NORMS | COUNTS_FROM_PADDING,
     WINDOWS_NEVER, ROBERTA_DEFAULTS},
    {"xlm-roberta", "XLMRoberta", "roberta.", roberta, IS_ENCODER | CENTRES_NORMS | COUNTS_FROM_PADDING,
     WINDOWS_NEVER, ROBERTA_DEFAULTS},
    {"distilbert", "DistilBert", "distilbert.", distilbert,
     IS_ENCODER | CENTRES_NORMS | CLASSIFIES_BY_RELU, WINDOWS_NEVER,
     JSON("activation": "gelu", "layer_norm_eps": 1e-12, "max_position_embeddings": 512,
          "tie_word_embeddings": true),
     "hidden_size=dim num_hidden_layers=n_layers num_attention_heads=n_heads "
     "intermediate_size=hidden_dim hidden_act=activation"},
};

const char harmless_settings[] =
    // About the file, and about labels.
    "_* architectures model_type transformers* dtype torch_dtype name_or_path is_llama_config "
    "id2label label2id num_labels problem_type finetuning_task tokenizer_class unsloth_* "
    "sbert_ce_* sentence_transformers "
    // For training. The fixed positions that a model may start from are among its weights.
    "*dropout *dropout_prob *pdrop initializer_range gradient_checkpointing pretraining_tp "
    "sinusoidal_pos_embds tie_weights_ directionality pooler_* summary_* "
    // For generating, and for how PyTorch is to run it.
    "*_token_id *_token_ids task_specific_params use_cache cache_implementation output_* "
    "return_dict torchscript chunk_size_feed_forward reorder_and_upcast_attn n_ctx max_length "
    "do_sample temperature top_k top_p";
// clang-format on

Strings architecture_names(Arena *arena) {
    Strings names = {0};
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        PUSH(arena, names, architectures[i].model_type);
    return names;
}

const Architecture *architecture_named(Context *context, const char *model_type) {
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        if (string_equal(architectures[i].model_type, model_type))
            return &architectures[i];
    Strings known = architecture_names(context->arena);
    fail_at_limit(context, "nnferry can't build the architecture '%s'; it knows %s." EXPORT_ADVICE,
                  model_type, string_join(context->arena, known.items, known.count));
}
