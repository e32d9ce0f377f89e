#include "import/stablehlo/vhlo.h"

#include "build/complex.h"

#include <inttypes.h>
#include <string.h>

// No attribute that nnferry reads has a longer list, and no useful name is longer.
enum { LONGEST_LIST = 256, LONGEST_NAME = 200 };

// The codes with which entries begin.
enum { BUILTIN_DICTIONARY = 1, BUILTIN_STRING = 2, BUILTIN_NAMED_LOCATION = 14 };
enum {
    CODE_ARRAY = 1,
    CODE_BOOL = 2,
    CODE_DIRECTION = 3,
    CODE_COMPARISON = 4,
    CODE_DICTIONARY = 6,
    CODE_FFT = 7,
    CODE_FLOAT = 8,
    CODE_INTEGER = 9,
    CODE_STRING = 14,
    CODE_TENSOR = 15,
    CODE_TYPE = 17
};
enum {
    TYPE_COMPLEX = 1,
    TYPE_TENSOR = 20,
    TYPE_BOUNDED_TENSOR = 21,
    TYPE_TOKEN = 22,
    TYPE_QUANTIZED = 24,
    TYPE_QUANTIZED_ALONG_AXIS = 30,
    TYPE_NONE = 33
};
#define NO_CODE UINT64_MAX

#define CONVOLUTION_AXES                                                                           \
    "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "         \
    "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension "     \
    "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "      \
    "output_spatial_dimensions "
#define CONVOLUTION_WINDOW "- rhs_dilation window_reversal window_strides"

// Properties are stored without names, in the alphabetical order of those. A dash stands for one
// that can't change the result, such as a wish for precision or a promise about indices.
static const char *const property_names[][2] = {
    {"batch_norm_inference_v1 batch_norm_training_v1", "epsilon feature_index"},
    {"broadcast_in_dim_v1", "broadcast_dimensions"},
    {"call_v1", "callee"},
    {"cbrt_v2 cosine_v2 dot_v1 exp2_v1 exponential_v2 exponential_minus_one_v2 log_v2 log2_v1 "
     "log_plus_one_v2 logistic_v2 rsqrt_v2 sine_v2 sqrt_v2 tan_v2 tanh_v2",
     "-"},
    {"compare_v1", "compare_type comparison_direction"},
    {"composite_v1 composite_v2", "composite_attributes decomposition name -"},
    {"concatenate_v1 get_dimension_size_v1", "dimension"},
    {"constant_v1", "value"},
    {"convolution_v1 dynamic_conv_v1", CONVOLUTION_AXES "padding " CONVOLUTION_WINDOW},
    {"custom_call_v1", "- backend_config call_target_name called_computations - - - -"},
    {"custom_call_v2", "- backend_config call_target_name called_computations - - - - -"},
    {"dot_general_v1", "lhs_batching_dimensions lhs_contracting_dimensions - "
                       "rhs_batching_dimensions rhs_contracting_dimensions"},
    {"dot_general_v2", "- - lhs_batching_dimensions - lhs_contracting_dimensions - - - "
                       "rhs_batching_dimensions - rhs_contracting_dimensions -"},
    {"dot_general_v3",
     "- - block_scaling_config lhs_batching_dimensions - lhs_contracting_dimensions - - - "
     "rhs_batching_dimensions - rhs_contracting_dimensions - sparsity_config"},
    {"dynamic_broadcast_in_dim_v1", "broadcast_dimensions - -"},
    {"dynamic_conv_v2", CONVOLUTION_AXES CONVOLUTION_WINDOW},
    {"dynamic_gather_v1", "collapsed_slice_dims index_vector_dim - offset_dims start_index_map"},
    {"dynamic_gather_v2", "collapsed_slice_dims index_vector_dim - offset_dims "
                          "operand_batching_dims start_index_map start_indices_batching_dims"},
    {"dynamic_iota_v1 iota_v1", "iota_dimension"},
    {"dynamic_slice_v1", "slice_sizes"},
    {"fft_v1", "fft_length fft_type"},
    {"func_v1", "arg_attrs - res_attrs sym_name -"},
    {"gather_v1",
     "collapsed_slice_dims index_vector_dim - offset_dims slice_sizes start_index_map"},
    {"gather_v2", "collapsed_slice_dims index_vector_dim - offset_dims operand_batching_dims "
                  "slice_sizes start_index_map start_indices_batching_dims"},
    {"pad_v1", "edge_padding_high edge_padding_low interior_padding"},
    {"reduce_v1 reverse_v1", "dimensions"},
    {"reduce_precision_v1", "exponent_bits mantissa_bits"},
    {"reduce_window_v1",
     "base_dilations padding window_dilations window_dimensions window_strides"},
    {"scatter_v1",
     "index_vector_dim - inserted_window_dims scatter_dims_to_operand_dims - update_window_dims"},
    {"scatter_v2",
     "index_vector_dim - input_batching_dims inserted_window_dims scatter_dims_to_operand_dims "
     "scatter_indices_batching_dims - update_window_dims"},
    {"slice_v1", "limit_indices start_indices strides"},
    {"sort_v1", "dimension -"},
    {"transpose_v1", "permutation"},
};

// The dashes above by their names, which files from before 2024 have.
static const char idle_attributes[] =
    "api_version has_side_effect indices_are_sorted is_stable known_expanding_dimensions "
    "known_nonexpanding_dimensions operand_layouts output_operand_aliases precision_config "
    "result_layouts unique_indices xla_shape";
// Dictionaries whose items are the settings of a composite or a custom call.
static const char setting_holders[] =
    "backend_config composite_attributes mhlo.attributes mhlo.backend_config";

static bool is_among(const char *word, const char *words) {
    size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

bool vhlo_owns(const char *dialect) {
    return string_equal(dialect, "vhlo");
}

// The entry's code, with the cursor behind it; or NO_CODE if the entry is another dialect's.
static uint64_t open_entry(const MlirFile *file, const MlirEntry *entry, const char *dialect,
                           Cursor *cursor) {
    *cursor = mlir_cursor(file, entry->bytes);
    return string_equal(entry->dialect, dialect) ? mlir_take_number(cursor) : NO_CODE;
}

static Element element_of_code(uint64_t code) {
    static const uint8_t elements[] = {
        [0] = ELEMENT_BOOL,    [2] = ELEMENT_BFLOAT16, [3] = ELEMENT_FLOAT16,
        [4] = ELEMENT_FLOAT32, [5] = ELEMENT_FLOAT64,  [9] = ELEMENT_INT64,
        [10] = ELEMENT_INT4,   [11] = ELEMENT_INT8,    [12] = ELEMENT_INT16,
        [13] = ELEMENT_INT32,  [14] = ELEMENT_INT64,   [15] = ELEMENT_UINT4,
        [16] = ELEMENT_UINT8,  [17] = ELEMENT_UINT16,  [18] = ELEMENT_UINT32,
        [19] = ELEMENT_UINT64};
    return code < COUNT_OF(elements) ? (Element)elements[code] : ELEMENT_NONE;
}

// Takes a type's index, and goes on inside that type.
static uint64_t enter_type(const MlirFile *file, Cursor *cursor) {
    return open_entry(file, mlir_take_type(file, cursor), "vhlo", cursor);
}

// The code of a tensor's element, with the sizes put into `type`.
static uint64_t take_tensor_type(const MlirFile *file, Cursor *cursor, VhloType *type) {
    type->rank = rank_checked(file->context, (int64_t)mlir_take_count(cursor));
    for (int i = 0; i < type->rank; i++) {
        int64_t size = mlir_take_signed(cursor);
        cursor_require(cursor, size == INT64_MIN || (size >= 0 && size <= MAX_ELEMENTS));
        type->sizes[i] = size == INT64_MIN ? FREE_SIZE : size;
    }
    uint64_t code = enter_type(file, cursor);
    type->is_complex = code == TYPE_COMPLEX;
    return type->is_complex ? enter_type(file, cursor) : code;
}

VhloType vhlo_type(const MlirFile *file, const MlirEntry *entry) {
    Context *context = file->context;
    Cursor cursor;
    VhloType type = {0};
    uint64_t code = open_entry(file, entry, "vhlo", &cursor);
    REQUIRE(context, code != TYPE_TOKEN,
            "it passes a token, which orders effects such as printing; export it without those");
    REQUIRE(context, code == TYPE_TENSOR || code == TYPE_BOUNDED_TENSOR,
            "it has a value that is no tensor of known rank");
    if (code == TYPE_BOUNDED_TENSOR)
        mlir_take_attribute(file, &cursor);
    code = take_tensor_type(file, &cursor, &type);
    type.element = element_of_code(code);
    if (!type.element)
        fail_at_limit(context, "nnferry can't read StableHLO's %s",
                      code == TYPE_QUANTIZED || code == TYPE_QUANTIZED_ALONG_AXIS
                          ? "quantized types; export the float model, and use --quantize"
                          : "floats of 8 bits or fewer, or integers of 2 bits");
    return type;
}

bool vhlo_type_admits(const VhloType *type, Value *value) {
    if (!value || value->is_complex != type->is_complex)
        return false;
    const Value *tensor = value->is_complex ? complex_parts(value).real : value;
    bool admits =
        tensor->graph && tensor->type.element == type->element && value_rank(tensor) == type->rank;
    for (int i = 0; admits && i < type->rank; i++)
        admits = type->sizes[i] == FREE_SIZE || !dim_is_known(value_dim(tensor, i)) ||
                 dim_is(value_dim(tensor, i), type->sizes[i]);
    return admits;
}

const char *vhlo_type_text(Context *context, const VhloType *type) {
    Text text = {.arena = context->arena};
    text_format(&text, "%s%s[", type->is_complex ? "complex " : "", element_name(type->element));
    for (int i = 0; i < type->rank; i++) {
        text_append(&text, i ? ", " : "");
        if (type->sizes[i] == FREE_SIZE)
            text_append(&text, "?");
        else
            text_format(&text, "%" PRId64, type->sizes[i]);
    }
    text_append(&text, "]");
    return text_string(&text);
}

// NULL if the table lacks the operation.
static const char *property_names_of(const MlirOperation *operation) {
    for (size_t i = 0; i < COUNT_OF(property_names); i++)
        if (is_among(operation->name, property_names[i][0]))
            return property_names[i][1];
    return NULL;
}

const char *vhlo_operation_name(Arena *arena, const MlirOperation *operation) {
    const char *version = strrchr(operation->name, '_');
    if (!vhlo_owns(operation->dialect) || !version)
        return string_format(arena, "%s.%s", operation->dialect, operation->name);
    if (!string_equal(version, "_v1") && !property_names_of(operation))
        return operation->name;
    return string_from_bytes(
        arena, (Bytes){(const uint8_t *)operation->name, (size_t)(version - operation->name)});
}

// Bools may be packed as bits, and a 4-bit number takes a byte whose upper half means nothing.
static Tensor unpacked(Context *context, Element element, int64_t count, Bytes stored) {
    bool is_packed = (size_t)count != stored.size;
    REQUIRE(context,
            !is_packed || (element == ELEMENT_BOOL && (size_t)(count + 7) / 8 == stored.size),
            "a constant doesn't have as many bytes as its type needs");
    Tensor tensor = tensor_allocate(context, element, 1, &count);
    int8_t *numbers = tensor_memory(&tensor);
    int sign = element == ELEMENT_INT4 ? 8 : 0, mask = element == ELEMENT_BOOL ? 1 : 15;
    for (int64_t i = 0; i < count; i++) {
        int bits = is_packed ? stored.data[i / 8] >> i % 8 : stored.data[i];
        numbers[i] = (int8_t)(((bits & mask) ^ sign) - sign);
    }
    return tensor;
}

// A tensor attribute's numbers as a vector. If they are all the same, only one is stored.
static Tensor take_numbers(const MlirFile *file, Cursor *cursor, VhloType *type) {
    Context *context = file->context;
    *type = vhlo_type(file, mlir_take_type(file, cursor));
    Bytes stored = cursor_take(cursor, mlir_take_number(cursor));
    int64_t count = element_count_checked(context, type->rank, type->sizes);
    size_t parts = type->is_complex ? 2 : 1;
    bool is_one = stored.size == parts * element_size(type->element);
    if (is_one && type->element == ELEMENT_BOOL && count <= 8)
        is_one = stored.data[0] == 0xff;
    count = (is_one ? 1 : count) * (int64_t)parts;
    return element_bits(type->element) < 8
               ? unpacked(context, type->element, count, stored)
               : tensor_borrow(context, type->element, 1, &count, stored);
}

Value *vhlo_constant(const MlirFile *file, Builder *builder, const MlirEntry *tensor) {
    Context *context = file->context;
    Cursor cursor;
    if (open_entry(file, tensor, "vhlo", &cursor) != CODE_TENSOR)
        return NULL;
    VhloType type;
    Tensor numbers = take_numbers(file, &cursor, &type);
    Shape shape = shape_of_sizes(type.rank, type.sizes);
    int64_t part_count = type.is_complex ? 2 : 1, count = numbers.sizes[0] / part_count;
    Value *parts[2] = {NULL};
    for (int i = 0; i < part_count; i++) {
        Tensor part = tensor_sliced(&numbers, 0, count ? i : 0, count, part_count);
        part = tensor_reshaped(context, &part, count == 1 ? 0 : type.rank, type.sizes);
        parts[i] = BUILD_WITH(builder, OP_EXPAND, ATTRIBUTES(.shape = shape),
                              build_constant(builder, &part));
    }
    return type.is_complex ? build_complex(builder, parts[0], parts[1]) : parts[0];
}

// NULL unless the attribute is a string.
static const char *string_of(const MlirFile *file, const MlirEntry *entry, size_t longest) {
    Cursor cursor;
    if (open_entry(file, entry, "vhlo", &cursor) != CODE_STRING &&
        open_entry(file, entry, "builtin", &cursor) != BUILTIN_STRING)
        return NULL;
    Bytes string = mlir_take_string(file, &cursor);
    return string.size <= longest ? (const char *)string.data : NULL;
}

// A number is stored as its type and its bits.
static void describe_number(const MlirFile *file, Cursor *cursor, SourceAttribute *attribute) {
    Arena *arena = file->context->arena;
    Element element =
        element_of_code(open_entry(file, mlir_take_type(file, cursor), "vhlo", &(Cursor){0}));
    if (!element)
        return;
    int64_t bits = element_size(element) == 1 ? (int64_t)cursor_take_number(cursor, 1)
                                              : mlir_take_signed(cursor);
    bool is_real = element_is_float(element);
    void *number = NEW(arena, int64_t);
    element_convert(is_real ? ELEMENT_FLOAT64 : ELEMENT_INT64, number, element, &bits, 1);
    attribute->kind = SOURCE_NUMBERS;
    attribute->reals = is_real ? number : NULL;
    attribute->integers = is_real ? NULL : number;
}

static void describe_list(const MlirFile *file, Cursor *cursor, SourceAttribute *attribute) {
    Context *context = file->context;
    Cursor ahead = *cursor;
    VhloType type = vhlo_type(file, mlir_take_type(file, &ahead));
    int64_t count = element_count_checked(context, type.rank, type.sizes);
    if (count > LONGEST_LIST || type.is_complex)
        return;
    Tensor numbers = take_numbers(file, cursor, &type);
    numbers = tensor_broadcast(&numbers, 1, &count);
    attribute->kind = SOURCE_NUMBERS;
    attribute->count = (size_t)count;
    if (element_is_float(type.element))
        attribute->reals = tensor_array(context->arena, &numbers, ELEMENT_FLOAT64);
    else
        attribute->integers = tensor_array(context->arena, &numbers, ELEMENT_INT64);
}

static void describe_strings(const MlirFile *file, Cursor *cursor, SourceAttribute *attribute) {
    size_t count = mlir_take_count(cursor);
    if (count > MAX_RANK)
        return;
    const char **strings = NEW_ARRAY(file->context->arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        if (!(strings[i] = string_of(file, mlir_take_attribute(file, cursor), LONGEST_NAME)))
            return;
    *attribute = (SourceAttribute){attribute->name, SOURCE_STRINGS, count, .strings = strings,
                                   .other = attribute->other};
}

static SourceAttribute attribute_of(const MlirFile *file, const char *name,
                                    const MlirEntry *entry) {
    enum { LONGEST_STRING = 1 << 12 };
    Arena *arena = file->context->arena;
    SourceAttribute attribute = {name, SOURCE_OTHER, 1, .other = entry};
    const char *string = string_of(file, entry, LONGEST_STRING);
    Cursor cursor;
    uint64_t code = open_entry(file, entry, "vhlo", &cursor);
    if (string) {
        attribute.kind = SOURCE_STRINGS;
        attribute.strings = COPY_ARRAY(arena, const char *, &string, 1);
    } else if (code == CODE_BOOL || code == CODE_DIRECTION || code == CODE_COMPARISON ||
               code == CODE_FFT) {
        attribute.kind = SOURCE_NUMBERS;
        attribute.integers =
            COPY_ARRAY(arena, int64_t, &(int64_t){(int64_t)mlir_take_number(&cursor)}, 1);
    } else if (code == CODE_INTEGER || code == CODE_FLOAT) {
        describe_number(file, &cursor, &attribute);
    } else if (code == CODE_TENSOR && !string_equal(name, "value")) {
        describe_list(file, &cursor, &attribute);
    } else if (code == CODE_ARRAY) {
        describe_strings(file, &cursor, &attribute);
    }
    // An attribute that is absent is stored as empty, or as the type "none".
    attribute.was_read = attribute.kind == SOURCE_STRINGS
                             ? (string ? !*string : !attribute.count)
                             : code == CODE_TYPE && enter_type(file, &cursor) == TYPE_NONE;
    return attribute;
}

// How many items a dictionary has, with the cursor at the first; or -1 for any other attribute.
static int open_dictionary(const MlirFile *file, const MlirEntry *entry, Cursor *cursor) {
    if (open_entry(file, entry, "vhlo", cursor) != CODE_DICTIONARY &&
        open_entry(file, entry, "builtin", cursor) != BUILTIN_DICTIONARY)
        return -1;
    size_t count = mlir_take_count(cursor);
    REQUIRE(file->context, count <= LONGEST_LIST, "it has more than %d attributes", LONGEST_LIST);
    return (int)count;
}

static const MlirEntry *take_item(const MlirFile *file, Cursor *cursor, const char **key) {
    *key = string_of(file, mlir_take_attribute(file, cursor), LONGEST_NAME);
    cursor_require(cursor, *key);
    return mlir_take_attribute(file, cursor);
}

// A name with a dot belongs to another dialect, and MLIR lets any pass discard such an attribute.
static void describe(const MlirFile *file, const char *name, const MlirEntry *entry,
                     SourceNode *node) {
    Arena *arena = file->context->arena;
    Cursor cursor;
    int count = is_among(name, setting_holders) ? open_dictionary(file, entry, &cursor) : -1;
    for (int i = 0; i < count; i++) {
        const MlirEntry *item = take_item(file, &cursor, &name);
        PUSH(arena, node->attributes, attribute_of(file, name, item));
    }
    if (count < 0 && !strpbrk(name, ".-") && !is_among(name, idle_attributes))
        PUSH(arena, node->attributes, attribute_of(file, name, entry));
}

static void describe_properties(const MlirFile *file, const MlirOperation *operation,
                                SourceNode *node) {
    Arena *arena = file->context->arena;
    const char *known = property_names_of(operation);
    Strings names = string_split(arena, known ? known : "", ' ');
    // One that has no name here is an attribute that no importer understands.
    Cursor cursor = mlir_cursor(file, operation->properties);
    for (size_t i = 0; cursor.rest.size && i < LONGEST_LIST; i++) {
        const char *name =
            i < names.count ? names.items[i] : string_format(arena, "property_%zu", i);
        describe(file, name, mlir_take_attribute(file, &cursor), node);
    }
}

void vhlo_describe_attributes(const MlirFile *file, const MlirOperation *operation,
                              SourceNode *node) {
    if (!vhlo_owns(operation->dialect))
        return;
    if (operation->properties.size)
        describe_properties(file, operation, node);
    Cursor cursor;
    int count = operation->attributes ? open_dictionary(file, operation->attributes, &cursor) : 0;
    for (int i = 0; i < count; i++) {
        const char *name;
        const MlirEntry *entry = take_item(file, &cursor, &name);
        describe(file, name, entry, node);
    }
}

Strings vhlo_strings_under(const MlirFile *file, const MlirEntry *array, const char *key) {
    Strings strings = {0};
    Cursor items, cursor;
    bool is_array = open_entry(file, array, "vhlo", &items) == CODE_ARRAY;
    for (size_t left = is_array ? mlir_take_count(&items) : 0; left > 0; left--) {
        const char *found = NULL, *name;
        for (int i = open_dictionary(file, mlir_take_attribute(file, &items), &cursor); i > 0;
             i--) {
            const MlirEntry *item = take_item(file, &cursor, &name);
            found = string_equal(name, key) ? string_of(file, item, LONGEST_NAME) : found;
        }
        PUSH(file->context->arena, strings, found);
    }
    return strings;
}

// JAX may wrap the location in one that has the name of the primitive and a colon.
const char *vhlo_location_name(const MlirFile *file, const MlirEntry *location) {
    for (int depth = 0; location && depth < 2; depth++) {
        Cursor cursor;
        if (open_entry(file, location, "builtin", &cursor) != BUILTIN_NAMED_LOCATION)
            return NULL;
        const char *name = string_of(file, mlir_take_attribute(file, &cursor), LONGEST_NAME);
        if (name && *name && !string_ends_with(name, ":"))
            return name;
        location = mlir_take_attribute(file, &cursor);
    }
    return NULL;
}
