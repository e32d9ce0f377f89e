// Binary protobuf to structs. Each message is walked twice: once to size its lists exactly, and
// once to fill them.
#include "wire/proto_fields.h"

#include <string.h>

typedef struct {
    ProtoStore store;
    const uint8_t *start;
} Decoder;

static inline Bytes take(Bytes *rest, size_t size) {
    Bytes front = {rest->data, size};
    *rest = (Bytes){rest->data + size, rest->size - size};
    return front;
}

static inline bool take_varint(Bytes *rest, uint64_t *value) {
    if (rest->size && *rest->data < 0x80) {
        *value = *take(rest, 1).data;
        return true;
    }
    uint64_t bits = 0;
    for (size_t i = 0; i < MINIMUM(rest->size, 10); i++) {
        bits |= (uint64_t)(rest->data[i] & 0x7F) << 7 * i;
        if (rest->data[i] < 0x80) {
            take(rest, i + 1);
            *value = bits;
            return true;
        }
    }
    return false;
}

static inline bool take_bits(Bytes *rest, WireType wire, uint64_t *bits) {
    if (wire == WIRE_VARINT || wire == WIRE_DELIMITED)
        return take_varint(rest, bits);
    size_t size = wire == WIRE_FIXED32 ? 4 : 8;
    if ((wire != WIRE_FIXED32 && wire != WIRE_FIXED64) || rest->size < size)
        return false;
    *bits = 0;
    memcpy(bits, take(rest, size).data, size);
    return true;
}

static inline __attribute__((always_inline)) bool take_record(Bytes *rest, ProtoRecord *record) {
    Bytes left = *rest;
    uint64_t tag;
    if (!take_varint(&left, &tag) || tag < 8 || tag > UINT32_MAX)
        return false;
    *record = (ProtoRecord){(uint32_t)(tag >> 3), (WireType)(tag & 7)};
    if (!take_bits(&left, record->wire, &record->bits))
        return false;
    if (record->wire == WIRE_DELIMITED) {
        if (record->bits > left.size)
            return false;
        record->bytes = take(&left, (size_t)record->bits);
    }
    *rest = left;
    return true;
}

bool proto_take_varint(Bytes *rest, uint64_t *value) {
    return take_varint(rest, value);
}

bool proto_take_record(Bytes *rest, ProtoRecord *record) {
    return take_record(rest, record);
}

static _Noreturn void fail_at(const Decoder *decoder, const uint8_t *at, const char *cause) {
    fail(arena_context(decoder->store.arena),
         "%s near byte %td; the file is truncated, corrupt or of another kind", cause,
         at - decoder->start);
}

// Fields mostly come in order, so the search starts where the last one ended.
static const ProtoField *find_field(const ProtoSchema *schema, uint32_t number, size_t *index) {
    for (size_t tried = 0; tried < schema->count; tried++) {
        if (schema->fields[*index].number == number)
            return &schema->fields[*index];
        *index = *index + 1 == schema->count ? 0 : *index + 1;
    }
    return NULL;
}

static bool is_packed(const ProtoField *field, const ProtoRecord *record) {
    return field->is_repeated && record->wire == WIRE_DELIMITED &&
           proto_traits[field->type].wire != WIRE_DELIMITED;
}

static void reserve_lists(Decoder *decoder, const ProtoSchema *schema, uint8_t *message,
                          Bytes rest) {
    uint32_t counts[PROTO_MAX_FIELDS];
    memset(counts, 0, schema->count * sizeof *counts);
    size_t index = 0;
    for (ProtoRecord record; take_record(&rest, &record);) {
        const ProtoField *field = find_field(schema, record.number, &index);
        if (!field || field->type == PROTO_ANY || is_packed(field, &record))
            continue;
        if (record.wire != proto_traits[field->type].wire)
            fail_at(decoder, rest.data,
                    string_format(decoder->store.arena, "the field '%s' has the wrong type",
                                  field->name));
        counts[index] += field->is_repeated;
    }
    if (rest.size)
        fail_at(decoder, rest.data, "a protobuf field is broken or cut short");
    for (size_t i = 0; i < schema->count; i++)
        if (counts[i])
            proto_reserve(&decoder->store, message, &schema->fields[i], counts[i]);
}

static void set_number(uint8_t *place, ProtoType type, uint64_t bits) {
    const ProtoTraits *traits = &proto_traits[type];
    if (type == PROTO_BOOL)
        bits = bits != 0;
    if (traits->highest <= UINT32_MAX && type != PROTO_DOUBLE)
        bits &= UINT32_MAX;
    if (type == PROTO_SINT32 || type == PROTO_SINT64)
        bits = bits >> 1 ^ (0 - (bits & 1));
    if (traits->lowest == INT32_MIN)
        bits = (uint64_t)(int64_t)(int32_t)bits;
    memcpy(place, &bits, traits->size);
}

static size_t count_packed(WireType wire, Bytes bytes) {
    if (wire != WIRE_VARINT)
        return bytes.size / (wire == WIRE_FIXED32 ? 4 : 8);
    size_t count = 0;
    for (size_t i = 0; i < bytes.size; i++)
        count += bytes.data[i] < 0x80;
    return count;
}

static void decode_packed(Decoder *decoder, uint8_t *message, const ProtoField *field, Bytes rest) {
    const ProtoTraits *traits = &proto_traits[field->type];
    ProtoList *list = (ProtoList *)(message + field->offset);
    size_t count = count_packed(traits->wire, rest);
    message[field->flag_offset] = true;
    if ((field->type == PROTO_FLOAT || field->type == PROTO_DOUBLE) && !list->capacity) {
        *list = (ProtoList){(uint8_t *)take(&rest, count * traits->size).data, count, count};
    } else {
        proto_reserve(&decoder->store, message, field, count);
        for (uint64_t bits; take_bits(&rest, traits->wire, &bits);)
            set_number(list->items + list->count++ * traits->size, field->type, bits);
    }
    if (rest.size)
        fail_at(decoder, rest.data, "a list of numbers is broken");
}

static void decode_message(Decoder *decoder, const ProtoLayout *layout, uint8_t *message,
                           Bytes rest, int depth) {
    REQUIRE(arena_context(decoder->store.arena), depth <= PROTO_MAX_DEPTH,
            "messages are nested deeper than the limit of %d", PROTO_MAX_DEPTH);
    ((ProtoHeader *)message)->source = rest;
    reserve_lists(decoder, layout->schema, message, rest);
    size_t index = 0;
    for (ProtoRecord record; take_record(&rest, &record);) {
        const ProtoField *field = find_field(layout->schema, record.number, &index);
        if (!field) {
            proto_add_unknown(&decoder->store, message, (ProtoUnknown){.number = record.number});
        } else if (field->type == PROTO_ANY) {
            message[field->flag_offset] = true;
        } else if (is_packed(field, &record)) {
            decode_packed(decoder, message, field, record.bytes);
        } else {
            uint8_t *place = proto_place(&decoder->store, message, layout, field);
            if (field->nested)
                decode_message(decoder, layout->nested[index], place, record.bytes, depth + 1);
            else if (record.wire == WIRE_DELIMITED)
                proto_set_string(&decoder->store, place, field, record.bytes);
            else
                set_number(place, field->type, record.bits);
        }
    }
}

void *proto_decode(Arena *arena, const ProtoSchema *schema, Bytes bytes) {
    Decoder decoder = {proto_store(arena, schema, bytes.size), bytes.data};
    uint8_t *message = proto_new_message(&decoder.store, decoder.store.root);
    decode_message(&decoder, decoder.store.root, message, bytes, 1);
    return message;
}
