#include "formats/cntk/read/dictionary.h"

const CntkValue *cntk_find(const CntkDictionary *dictionary, const char *key, CntkKind kind) {
    FOR_EACH_ITEM (const CntkEntry, entry, dictionary->entries)
        if (entry->value->kind == kind && string_equal(entry->key, key))
            return entry->value;
    return NULL;
}

const CntkValue *cntk_get(Context *context, const CntkDictionary *dictionary, const char *key,
                          CntkKind kind) {
    const CntkValue *value = cntk_find(dictionary, key, kind);
    REQUIRE(context, value, "the file is damaged or cut short: an entry '%s' is missing", key);
    return value;
}

Strings cntk_strings(Context *context, const CntkDictionary *dictionary, const char *key) {
    const CntkList *list = cntk_get(context, dictionary, key, CNTK_LIST)->list;
    Strings strings = {0};
    FOR_EACH_ITEM (const CntkValue, value, list->values)
        PUSH(context->arena, strings, value->text);
    return strings;
}

const char *cntk_name(const CntkDictionary *dictionary) {
    const CntkValue *name = cntk_find(dictionary, "name", CNTK_STRING);
    return name && *name->text ? name->text : NULL;
}

Element cntk_element(Context *context, int64_t data_type) {
    static const Element elements[] = {
        [1] = ELEMENT_FLOAT32, [2] = ELEMENT_FLOAT64, [4] = ELEMENT_FLOAT16};
    REQUIRE(context, (uint64_t)data_type < COUNT_OF(elements) && elements[data_type],
            "nnferry reads CNTK's floating-point types, but not its data type %lld",
            (long long)data_type);
    return elements[data_type];
}

Tensor cntk_tensor(Context *context, const CntkArray *array) {
    REQUIRE(context, array->storage_format == 0, "nnferry reads no sparse weights");
    int rank = rank_checked(context, (int64_t)array->shape->sizes.count);
    int64_t sizes[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        sizes[axis] = array->shape->sizes.items[rank - 1 - axis];
        REQUIRE(context, sizes[axis] >= 0,
                "a parameter has no size yet: apply the model to an input before saving it");
    }
    Element element = cntk_element(context, array->data_type);
    if (element == ELEMENT_FLOAT64)
        return tensor_borrow(context, element, rank, sizes,
                             PROTO_ARRAY_BYTES(array->doubles->numbers));
    // float16 is stored as float32.
    Tensor stored = tensor_borrow(context, ELEMENT_FLOAT32, rank, sizes,
                                  PROTO_ARRAY_BYTES(array->floats->numbers));
    return element == ELEMENT_FLOAT32 ? stored : tensor_converted(context, &stored, element);
}

static bool is_real(const CntkValue *value) {
    return value->kind == CNTK_FLOAT || value->kind == CNTK_DOUBLE;
}

static bool is_number(const CntkValue *value) {
    return (value->kind >= CNTK_BOOL && value->kind <= CNTK_DOUBLE) || value->kind == CNTK_AXIS;
}

static int64_t integer_of(const CntkValue *value) {
    const CntkAxis *axis = value->axis;
    if (value->kind == CNTK_AXIS)
        return axis->index == CNTK_BATCH_AXIS && axis->is_ordered ? CNTK_STEPS_AXIS : axis->index;
    return value->kind == CNTK_BOOL  ? value->truth
           : value->kind == CNTK_INT ? value->integer
                                     : value->size;
}

static double real_of(const CntkValue *value) {
    if (!is_real(value))
        return (double)integer_of(value);
    return value->kind == CNTK_FLOAT ? value->single : value->real;
}

static SourceAttribute attribute_of(Context *context, const char *name, const CntkValue *value) {
    Arena *arena = context->arena;
    if (value->kind == CNTK_STRING)
        return (SourceAttribute){name, SOURCE_STRINGS, 1, .strings = &value->text};
    if (value->kind == CNTK_SHAPE)
        return (SourceAttribute){name, SOURCE_NUMBERS, value->shape->sizes.count,
                                 .integers = value->shape->sizes.items};
    if (value->kind == CNTK_ARRAY) {
        Tensor tensor = cntk_tensor(context, value->array);
        return (SourceAttribute){name, SOURCE_TENSOR, 1,
                                 .tensor = COPY_ARRAY(arena, Tensor, &tensor, 1)};
    }
    size_t count = value->kind == CNTK_LIST ? value->list->values.count : 1;
    const CntkValue *items = value->kind == CNTK_LIST ? value->list->values.items : value;
    int64_t *integers = NEW_ARRAY(arena, int64_t, count);
    double *reals = NEW_ARRAY(arena, double, count);
    bool has_reals = false;
    for (size_t i = 0; i < count; i++) {
        if (!is_number(&items[i]))
            return (SourceAttribute){name, SOURCE_OTHER, .other = value};
        has_reals |= is_real(&items[i]);
        integers[i] = integer_of(&items[i]);
        reals[i] = real_of(&items[i]);
    }
    return (SourceAttribute){name, SOURCE_NUMBERS, count, has_reals ? NULL : integers, reals};
}

void cntk_add_attributes(Context *context, SourceNode *node, const CntkDictionary *attributes) {
    FOR_EACH_ITEM (const CntkEntry, entry, attributes->entries)
        if (entry->value->kind != CNTK_NONE)
            PUSH(context->arena, node->attributes, attribute_of(context, entry->key, entry->value));
}
