#include "formats/tflite/schema.h"

#include <math.h>

enum {
#define X(kind, name) KIND_OF_##name = OPTION_##kind,
    TFLITE_OPTION_FIELDS(X)
#undef X
};

#define FIELD_OR(name, otherwise)                                                                  \
    { #name, (OptionKind)KIND_OF_##name, offsetof(BuiltinOptions, name), otherwise }
#define FIELD(name) FIELD_OR(name, 0)
#define OPTIONS(name, union_type, ...)                                                             \
    static const OptionField fields_##name[] = {__VA_ARGS__};                                      \
    static const OptionTable table_##name = {#name "Options", union_type,                          \
                                             (int)COUNT_OF(fields_##name), fields_##name};
#include "formats/tflite/options.def"
#undef OPTIONS

static const OptionTable table_None = {.name = "NONE"};

enum { LOWEST_CODE = BUILTIN_ATTENTION };

static const BuiltinInfo builtins[] = {
#define BUILTIN(name, code, options) [(code)-LOWEST_CODE] = {#name, &table_##options},
#include "formats/tflite/builtins.def"
#undef BUILTIN
};

const BuiltinInfo *tflite_builtin(int64_t code) {
    if (code < LOWEST_CODE || code >= (int64_t)COUNT_OF(builtins) + LOWEST_CODE)
        return NULL;
    const BuiltinInfo *info = &builtins[code - LOWEST_CODE];
    return info->name ? info : NULL;
}

// By TensorType. Those that no element stands for have only a name.
static const struct {
    Element element;
    const char *name;
} tensor_types[] = {
    {ELEMENT_FLOAT32, NULL},       {ELEMENT_FLOAT16, NULL},
    {ELEMENT_INT32, NULL},         {ELEMENT_UINT8, NULL},
    {ELEMENT_INT64, NULL},         {ELEMENT_NONE, "string"},
    {ELEMENT_BOOL, NULL},          {ELEMENT_INT16, NULL},
    {ELEMENT_NONE, "complex64"},   {ELEMENT_INT8, NULL},
    {ELEMENT_FLOAT64, NULL},       {ELEMENT_NONE, "complex128"},
    {ELEMENT_UINT64, NULL},        {ELEMENT_NONE, "resource"},
    {ELEMENT_NONE, "variant"},     {ELEMENT_UINT32, NULL},
    {ELEMENT_UINT16, NULL},        {ELEMENT_INT4, NULL},
    {ELEMENT_BFLOAT16, NULL},      {ELEMENT_NONE, "int2"},
    {ELEMENT_UINT4, NULL},         {ELEMENT_NONE, "float8_e4m3fn"},
    {ELEMENT_NONE, "float8_e5m2"},
};

static bool is_tensor_type(int64_t code) {
    return code >= 0 && code < (int64_t)COUNT_OF(tensor_types);
}

Element tflite_element(int64_t tensor_type) {
    return is_tensor_type(tensor_type) ? tensor_types[tensor_type].element : ELEMENT_NONE;
}

int tflite_tensor_type(Element element) {
    for (int code = 0; element != ELEMENT_NONE && is_tensor_type(code); code++)
        if (tensor_types[code].element == element)
            return code;
    return -1;
}

const char *tflite_tensor_type_name(int64_t tensor_type) {
    if (!is_tensor_type(tensor_type))
        return "unknown";
    const char *name = tensor_types[tensor_type].name;
    return name ? name : element_name(tensor_types[tensor_type].element);
}

static const struct {
    double low, high;
} fused_bounds[] = {
    [FUSED_RELU] = {0, INFINITY}, [FUSED_RELU_N1_TO_1] = {-1, 1}, [FUSED_RELU6] = {0, 6}};

bool tflite_fused_bounds(int activation, double *low, double *high) {
    if (activation < FUSED_RELU || activation > FUSED_RELU6)
        return false;
    *low = fused_bounds[activation].low;
    *high = fused_bounds[activation].high;
    return true;
}

int tflite_fused_activation(double low, double high) {
    for (int activation = FUSED_RELU; activation <= FUSED_RELU6; activation++)
        if (fused_bounds[activation].low == low && fused_bounds[activation].high == high)
            return activation;
    return FUSED_NONE;
}

const ResizeRule tflite_resize_rules[RESIZE_RULE_COUNT] = {
    {false, false, COORDINATES_ASYMMETRIC, COORDINATES_ASYMMETRIC, ROUNDING_FLOOR},
    {false, true, COORDINATES_HALF_PIXEL, COORDINATES_PIXEL_CENTRE, ROUNDING_FLOOR},
    {true, false, COORDINATES_ALIGN_CORNERS, COORDINATES_ALIGN_CORNERS, ROUNDING_HALF_UP},
};

const Quantization *tflite_bias_quantization(Context *context, Element storage,
                                             const Quantization *x, const Quantization *weights) {
    float *scales = NEW_ARRAY(context->arena, float, weights->count);
    for (size_t i = 0; i < weights->count; i++)
        scales[i] = x->scales[0] * weights->scales[i];
    return quantization_create(context, &(Quantization){storage, weights->count > 1 ? 0 : -1,
                                                        .count = weights->count, .scales = scales});
}
