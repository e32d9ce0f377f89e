// Turns the model's names into identifiers.
#include "formats/python/write/script.h"

#include <string.h>

enum { LONGEST_NAME = 36 };

// Python's keywords, the names that the written code uses, and the members of the base classes.
static const char reserved[] =
    " and as assert async await break class continue def del elif else except finally for from"
    " global if import in is lambda l nonlocal not or pass raise return try while with yield"
    " bool float int len list max min range super tuple self inputs state torch nn keras layers ops"
    " tf np load reset fake_quantize scatter_nd_reduce"
    " non_max_suppression layer_normalization repeat_while stable_top_k"
    " apply bfloat16 buffers children compile cpu cuda double dump_patches eval extra_repr forward"
    " half ipu modules mtia parameters requires_grad share_memory state_dict to to_empty type xpu"
    " smart_apply" // which transformers adds to every module
    " zero_grad activity_regularizer autocast built call compiled count_params"
    " distribute_reduction_method distribute_strategy dtype dtype_policy evaluate export fit"
    " from_config history input input_dtype input_spec jit_compile loss losses metrics"
    " metrics_names metrics_variables name name_scope optimizer output path"
    " quantize rematerialized_call reset_metrics run_eagerly steps_per_execution stop_training"
    " submodules summary supports_jit supports_masking symbolic_call to_json"
    " variables weights with_name_scope add_loss add_metric add_variable add_weight add_module ";
static const char *const reserved_prefixes[] = {
    "build",     "compiled_",     "compute_",  "get_",       "jax_",  "load_", "make_",
    "named_",    "non_train",     "predict_",  "quantized_", "save",  "set_",  "stateless_",
    "register_", "test_",         "train",     "torch_",     "stop_", "call_", "compile_",
    "lora_",     "quantization_", "unrolled_", "variable_",  NULL};

bool python_is_reserved(const void *arena, const char *name) {
    for (const char *const *prefix = reserved_prefixes; *prefix; prefix++)
        if (string_starts_with(name, *prefix) && !strpbrk(name, "0123456789"))
            return true;
    return string_equal(name, "predict") ||
           strstr(reserved, string_format((Arena *)arena, " %s ", name));
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

// Lower-case words and single underscores. Of a long name the end is kept, which tells most.
static const char *snake_case(Script *script, const char *name) {
    Text text = {.arena = script->arena};
    bool starts_word = false;
    for (const char *c = name; *c; c++) {
        bool is_upper = *c >= 'A' && *c <= 'Z';
        if (!is_upper && !is_digit(*c) && (*c < 'a' || *c > 'z')) {
            starts_word = true;
            continue;
        }
        starts_word |= is_upper && c > name && c[-1] >= 'a' && c[-1] <= 'z';
        text_format(&text, "%s%c", starts_word && text.size ? "_" : "",
                    is_upper ? *c - 'A' + 'a' : *c);
        starts_word = false;
    }
    const char *words = text.size ? text_string(&text) : "x";
    if (text.size > LONGEST_NAME) {
        words += text.size - LONGEST_NAME;
        const char *gap = strchr(words, '_');
        words = gap ? gap + 1 : words;
    }
    return is_digit(*words) ? FORMAT_TEXT(script, "x%s", words) : words;
}

const char *python_identifier(Script *script, Namer *names, const char *name) {
    return namer_take(names, snake_case(script, name ? name : ""));
}

const char *python_variable(Script *script, const Value *value) {
    if (script->is_trial)
        return "x";
    if (!export_handle(script->writer, value))
        export_define(script->writer, value,
                      python_identifier(script, &script->local_names, value->name));
    return export_handle(script->writer, value);
}

const char *python_target(Script *script, const Value *value) {
    // Later statements may read a free size from a value that nothing else uses.
    return value->uses || !shape_is_known(value_shape(value)) ? python_variable(script, value)
                                                              : "_";
}
