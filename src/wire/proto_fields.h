// Access to a message through its table, for the four protobuf codecs.
#pragma once

#include "base/map.h"
#include "wire/proto.h"

// The start of every repeated member.
typedef struct __attribute__((may_alias)) {
    uint8_t *items;
    size_t count, capacity;
} ProtoList;

typedef struct {
    WireType wire;
    uint8_t size; // in memory
    int64_t lowest;
    uint64_t highest;
} ProtoTraits;

extern const ProtoTraits proto_traits[];

size_t proto_item_size(const ProtoField *field);
// The name in the text format.
Bytes proto_field_name(const ProtoField *field);

// A schema with its defaults worked out, and with the layouts of its nested messages.
typedef struct ProtoLayout {
    const ProtoSchema *schema;
    uint8_t *absent;
    struct ProtoLayout **nested; // by field
} ProtoLayout;

// Builds the messages of one file, within a budget: two bytes can ask for a struct of thousands.
typedef struct {
    Arena *arena;
    size_t budget;
    const ProtoLayout *root;
} ProtoStore;

ProtoStore proto_store(Arena *arena, const ProtoSchema *schema, size_t file_size);
uint8_t *proto_new_message(ProtoStore *store, const ProtoLayout *layout);
// Makes room for `count` more items.
void proto_reserve(ProtoStore *store, uint8_t *message, const ProtoField *field, size_t count);
// Marks a field as present and returns where its value, or its next item, goes. For a nested
// message that is the message itself, ready to be filled.
uint8_t *proto_place(ProtoStore *store, uint8_t *message, const ProtoLayout *layout,
                     const ProtoField *field);
void proto_set_string(ProtoStore *store, uint8_t *place, const ProtoField *field, Bytes bytes);
void proto_add_unknown(ProtoStore *store, uint8_t *message, ProtoUnknown unknown);

// What is to be written of a field: `count` items side by side, or a tensor of floating numbers.
typedef struct {
    const uint8_t *items;
    size_t count, item_size;
    const Tensor *tensor;
} ProtoValues;

ProtoValues proto_values(const uint8_t *message, const ProtoField *field);
// The contents of a string or bytes item.
ProtoBytes proto_contents(const ProtoField *field, const uint8_t *item);
