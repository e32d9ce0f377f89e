// Protobuf's JSON form to structs.
#include "wire/proto_json.h"

#include "wire/base64.h"
#include "wire/proto_fields.h"

#include <ctype.h>

// A key is a field's name as it is, or in camel case.
static bool names_field(const char *key, const ProtoField *field) {
    Bytes name = proto_field_name(field);
    for (size_t i = 0; i < name.size; i++, key++) {
        bool is_joint = name.data[i] == '_' && *key != '_' && i + 1 < name.size;
        if ((uint8_t)*key != (is_joint ? toupper(name.data[++i]) : name.data[i]))
            return false;
    }
    return !*key;
}

// JavaScript's library may also write bytes as a list of numbers.
static Bytes read_bytes(Arena *arena, Json json) {
    if (json_kind(json) != JSON_ARRAY)
        return base64_decode(arena, json_string(json));
    uint8_t *bytes = NEW_ARRAY(arena, uint8_t, json_count(json));
    for (size_t i = 0; i < json_count(json); i++)
        bytes[i] = (uint8_t)json_integer(json_at(json, i));
    return (Bytes){bytes, json_count(json)};
}

// Any number may be in quotes, and an enum goes by its name.
static int64_t read_integer(const ProtoField *field, Json json) {
    const char *text = json_kind(json) == JSON_STRING ? json_string(json) : NULL;
    const ProtoEnum *names = text && field->enumeration ? field->enumeration() : NULL;
    for (size_t i = 0; names && i < names->count; i++)
        if (string_equal(text, names->values[i].name + names->prefix_length))
            return names->values[i].number;
    REQUIRE(json.context, !names, "'%s' has the unknown value '%s'", field->name, text);
    int64_t integer;
    return text && string_to_integer(text, &integer) ? integer : json_integer(json);
}

static double read_real(Json json) {
    double real;
    return json_kind(json) == JSON_STRING && string_to_real(json_string(json), &real)
               ? real
               : json_real(json);
}

static void read_message(ProtoStore *store, uint8_t *message, const ProtoLayout *layout, Json json);

static void read_value(ProtoStore *store, uint8_t *message, const ProtoLayout *layout,
                       const ProtoField *field, Json json) {
    uint8_t *place = proto_place(store, message, layout, field);
    if (field->nested)
        read_message(store, place, layout->nested[field - layout->schema->fields], json);
    else if (field->type == PROTO_STRING)
        proto_set_string(store, place, field, bytes_of_string(json_string(json)));
    else if (field->type == PROTO_BYTES)
        proto_set_string(store, place, field, read_bytes(store->arena, json));
    else if (field->type == PROTO_BOOL)
        *(bool *)place = json_boolean(json);
    else if (field->type == PROTO_FLOAT || field->type == PROTO_DOUBLE)
        element_convert(field->type == PROTO_FLOAT ? ELEMENT_FLOAT32 : ELEMENT_FLOAT64, place,
                        ELEMENT_FLOAT64, &(double){read_real(json)}, 1);
    else
        *(int64_t *)place = read_integer(field, json);
}

// Whether a repeated field is a map with strings for keys, which JSON holds as an object.
static bool is_map(const ProtoField *field) {
    const ProtoSchema *entry = field->nested ? field->nested() : NULL;
    return entry && entry->count == 2 && string_equal(entry->fields[0].name, "key") &&
           entry->fields[0].type == PROTO_STRING;
}

static void read_field(ProtoStore *store, uint8_t *message, const ProtoLayout *layout,
                       const ProtoField *field, Json json) {
    if (!field->is_repeated) {
        read_value(store, message, layout, field, json);
    } else if (is_map(field)) {
        const ProtoLayout *inner = layout->nested[field - layout->schema->fields];
        const ProtoField *pair = inner->schema->fields;
        Strings keys = json_keys(json);
        proto_reserve(store, message, field, keys.count);
        FOR_EACH (const char *, key, keys) {
            uint8_t *entry = proto_place(store, message, layout, field);
            proto_set_string(store, proto_place(store, entry, inner, pair), pair,
                             bytes_of_string(key));
            read_value(store, entry, inner, pair + 1, json_find(json, key));
        }
    } else {
        proto_reserve(store, message, field, json_count(json));
        for (size_t i = 0; i < json_count(json); i++)
            read_value(store, message, layout, field, json_at(json, i));
    }
}

// JSON's own limit on nesting bounds the recursion.
static void read_message(ProtoStore *store, uint8_t *message, const ProtoLayout *layout,
                         Json json) {
    const ProtoSchema *schema = layout->schema;
    Strings keys = json_keys(json);
    FOR_EACH (const char *, key, keys)
        for (const ProtoField *field = schema->fields; field < schema->fields + schema->count;
             field++)
            if (field->type != PROTO_ANY && names_field(key, field) &&
                !json_is_null(json_find(json, key)))
                read_field(store, message, layout, field, json_find(json, key));
}

void *proto_from_json(Arena *arena, const ProtoSchema *schema, Json json, size_t file_size) {
    ProtoStore store = proto_store(arena, schema, file_size);
    uint8_t *root = proto_new_message(&store, store.root);
    read_message(&store, root, store.root, json);
    return root;
}
