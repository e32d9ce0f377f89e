#include "wire/proto_fields.h"

#include <string.h>

enum { BASE_BUDGET = 256 << 20, BUDGET_PER_BYTE = 64 };

const ProtoTraits proto_traits[] = {
    [PROTO_DOUBLE] = {WIRE_FIXED64, sizeof(double)},
    [PROTO_FLOAT] = {WIRE_FIXED32, sizeof(float)},
    [PROTO_INT64] = {WIRE_VARINT, sizeof(int64_t), INT64_MIN, INT64_MAX},
    [PROTO_UINT64] = {WIRE_VARINT, sizeof(int64_t), 0, UINT64_MAX},
    [PROTO_INT32] = {WIRE_VARINT, sizeof(int64_t), INT32_MIN, INT32_MAX},
    [PROTO_FIXED64] = {WIRE_FIXED64, sizeof(int64_t), 0, UINT64_MAX},
    [PROTO_FIXED32] = {WIRE_FIXED32, sizeof(int64_t), 0, UINT32_MAX},
    [PROTO_BOOL] = {WIRE_VARINT, sizeof(bool), 0, 1},
    [PROTO_STRING] = {WIRE_DELIMITED, sizeof(const char *)},
    [PROTO_NESTED] = {WIRE_DELIMITED},
    [PROTO_BYTES] = {WIRE_DELIMITED, sizeof(ProtoBytes)},
    [PROTO_UINT32] = {WIRE_VARINT, sizeof(int64_t), 0, UINT32_MAX},
    [PROTO_ENUMERATED] = {WIRE_VARINT, sizeof(int64_t), INT32_MIN, INT32_MAX},
    [PROTO_SFIXED32] = {WIRE_FIXED32, sizeof(int64_t), INT32_MIN, INT32_MAX},
    [PROTO_SFIXED64] = {WIRE_FIXED64, sizeof(int64_t), INT64_MIN, INT64_MAX},
    [PROTO_SINT32] = {WIRE_VARINT, sizeof(int64_t), INT32_MIN, INT32_MAX},
    [PROTO_SINT64] = {WIRE_VARINT, sizeof(int64_t), INT64_MIN, INT64_MAX},
};

size_t proto_item_size(const ProtoField *field) {
    return field->nested ? field->nested()->size : proto_traits[field->type].size;
}

Bytes proto_field_name(const ProtoField *field) {
    Bytes name = bytes_of_string(field->name);
    name.size -= name.data[name.size - 1] == '_';
    return name;
}

const char *proto_enum_name(const ProtoEnum *enumeration, int64_t number) {
    for (size_t i = 0; i < enumeration->count; i++)
        if (enumeration->values[i].number == number)
            return enumeration->values[i].name + enumeration->prefix_length;
    return NULL;
}

// Any value but a message.
typedef union {
    ProtoBytes bytes;
    const char *string;
    int64_t integer;
    double wide;
    float narrow;
    bool flag;
} Scalar;

static Scalar default_of(const ProtoField *field) {
    switch (field->type) {
    case PROTO_BYTES:
        return (Scalar){.bytes = {bytes_of_string(field->text ? field->text : "")}};
    case PROTO_STRING:
        return (Scalar){.string = field->text ? field->text : ""};
    case PROTO_DOUBLE:
        return (Scalar){.wide = field->initial};
    case PROTO_FLOAT:
        return (Scalar){.narrow = (float)field->initial};
    case PROTO_BOOL:
        return (Scalar){.flag = field->initial != 0};
    default:
        return (Scalar){.integer = (int64_t)field->initial};
    }
}

static ProtoLayout *lay_out(Map *known, const ProtoSchema *schema) {
    uintptr_t key = (uintptr_t)schema;
    void **slot = map_slot(known, KEY_OF(key));
    if (*slot)
        return *slot;
    ProtoLayout *layout = *slot = NEW(known->arena, ProtoLayout);
    layout->schema = schema;
    layout->absent = NEW_ARRAY(known->arena, uint8_t, schema->size);
    layout->nested = NEW_ARRAY(known->arena, ProtoLayout *, schema->count);
    ((ProtoHeader *)layout->absent)->is_absent = true;
    for (size_t i = 0; i < schema->count; i++) {
        const ProtoField *field = &schema->fields[i];
        if (field->nested)
            layout->nested[i] = lay_out(known, field->nested());
        if (field->is_repeated)
            continue;
        Scalar initial = default_of(field);
        if (field->nested)
            memcpy(layout->absent + field->offset, &layout->nested[i]->absent, sizeof(void *));
        else
            memcpy(layout->absent + field->offset, &initial, proto_item_size(field));
    }
    return layout;
}

ProtoStore proto_store(Arena *arena, const ProtoSchema *schema, size_t file_size) {
    Map known = {.arena = arena};
    size_t most = (SIZE_MAX - BASE_BUDGET) / BUDGET_PER_BYTE;
    return (ProtoStore){arena, BASE_BUDGET + BUDGET_PER_BYTE * MINIMUM(file_size, most),
                        lay_out(&known, schema)};
}

static void *allocate(ProtoStore *store, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > store->budget)
        fail(arena_context(store->arena),
             "the file holds far more messages than a model of its size can; it is corrupt");
    store->budget -= bytes;
    return arena_allocate(store->arena, count, size);
}

static uint8_t *start_message(uint8_t *message, const ProtoLayout *layout) {
    memcpy(message, layout->absent, layout->schema->size);
    ((ProtoHeader *)message)->is_absent = false;
    return message;
}

uint8_t *proto_new_message(ProtoStore *store, const ProtoLayout *layout) {
    return start_message(allocate(store, 1, layout->schema->size), layout);
}

void *proto_defaults(Arena *arena, const ProtoSchema *schema) {
    ProtoStore store = proto_store(arena, schema, 0);
    return proto_new_message(&store, store.root);
}

void proto_reserve(ProtoStore *store, uint8_t *message, const ProtoField *field, size_t count) {
    ProtoList *list = (ProtoList *)(message + field->offset);
    if (count <= list->capacity - list->count)
        return;
    size_t size = proto_item_size(field);
    size_t capacity = list->count + MAXIMUM(count, list->count);
    uint8_t *items = allocate(store, capacity, size);
    if (list->count)
        memcpy(items, list->items, list->count * size);
    list->items = items;
    list->capacity = capacity;
}

uint8_t *proto_place(ProtoStore *store, uint8_t *message, const ProtoLayout *layout,
                     const ProtoField *field) {
    const ProtoLayout *nested = layout->nested[field - layout->schema->fields];
    uint8_t *member = message + field->offset;
    bool was_present = message[field->flag_offset];
    message[field->flag_offset] = true;
    if (field->is_repeated) {
        proto_reserve(store, message, field, 1);
        ProtoList *list = (ProtoList *)member;
        uint8_t *item = list->items + list->count++ * proto_item_size(field);
        return nested ? start_message(item, nested) : item;
    }
    if (!nested)
        return member;
    uint8_t *inner = was_present ? NULL : proto_new_message(store, nested);
    if (inner)
        memcpy(member, &inner, sizeof inner);
    memcpy(&inner, member, sizeof inner);
    return inner;
}

void proto_set_string(ProtoStore *store, uint8_t *place, const ProtoField *field, Bytes bytes) {
    if (field->type == PROTO_BYTES) {
        *(ProtoBytes *)place = (ProtoBytes){bytes};
        return;
    }
    REQUIRE(arena_context(store->arena), !bytes.size || !memchr(bytes.data, 0, bytes.size),
            "the text in a field '%s' holds a zero byte; the file is corrupt", field->name);
    *(const char **)place = string_from_bytes(store->arena, bytes);
}

void proto_add_unknown(ProtoStore *store, uint8_t *message, ProtoUnknown unknown) {
    ProtoHeader *header = (ProtoHeader *)message;
    const ProtoUnknown *last = header->unknown;
    if (last && last->number == unknown.number && string_equal(last->name, unknown.name))
        return;
    unknown.next = header->unknown;
    header->unknown = memcpy(allocate(store, 1, sizeof unknown), &unknown, sizeof unknown);
}

ProtoBytes proto_contents(const ProtoField *field, const uint8_t *item) {
    if (field->type == PROTO_BYTES)
        return *(const ProtoBytes *)item;
    const char *string = *(const char *const *)item;
    return (ProtoBytes){bytes_of_string(string ? string : "")};
}

static bool is_zero_or_default(const ProtoField *field, const uint8_t *item) {
    static const Scalar zero;
    if (proto_traits[field->type].wire == WIRE_DELIMITED) {
        ProtoBytes contents = proto_contents(field, item);
        return !contents.tensor &&
               (!contents.bytes.size || (field->text && bytes_are(contents.bytes, field->text)));
    }
    Scalar initial = default_of(field);
    size_t size = proto_item_size(field);
    return memcmp(item, &zero, size) == 0 || memcmp(item, &initial, size) == 0;
}

ProtoValues proto_values(const uint8_t *message, const ProtoField *field) {
    ProtoValues values = {message + field->offset, 0, proto_item_size(field)};
    if (field->is_repeated) {
        const ProtoList *list = (const ProtoList *)values.items;
        if (field->type == PROTO_FLOAT)
            values.tensor = ((const ProtoFloats *)list)->tensor;
        if (field->type == PROTO_DOUBLE)
            values.tensor = ((const ProtoDoubles *)list)->tensor;
        values.items = list->items;
        values.count = values.tensor ? (size_t)tensor_count(values.tensor) : list->count;
    } else if (field->nested) {
        memcpy(&values.items, message + field->offset, sizeof values.items);
        values.count = values.items && !((const ProtoHeader *)values.items)->is_absent;
    } else if (field->type != PROTO_ANY) {
        values.count = message[field->flag_offset] || !is_zero_or_default(field, values.items);
    }
    return values;
}
