// Protocol buffers, binary and text, to and from the structs of wire/proto_schema.h:
//
//     const Net *net = proto_decode(arena, SCHEMA(Net), bytes);
#pragma once

#include "wire/proto_schema.h"

// The largest message that other programs will read.
#define PROTO_MAX_SIZE ((uint64_t)INT32_MAX)

// The result lives in `arena` and borrows from `bytes`. An enum keeps a number that it doesn't
// list.
void *proto_decode(Arena *arena, const ProtoSchema *schema, Bytes bytes);
// The same for the text format. A failure gives the line and column.
void *proto_parse(Arena *arena, const ProtoSchema *schema, Bytes text);
// A message as a reader would find it in an empty file.
void *proto_defaults(Arena *arena, const ProtoSchema *schema);

// Fields go out in the order of the schema's list, and repeated numbers are packed.
uint64_t proto_size(Context *context, const ProtoSchema *schema, const void *message);
// Both fail beyond PROTO_MAX_SIZE.
void proto_write(Output *output, const ProtoSchema *schema, const void *message);
Bytes proto_encode(Arena *arena, const ProtoSchema *schema, const void *message);
void proto_print(Text *text, const ProtoSchema *schema, const void *message);

// The name in the text format, or NULL.
const char *proto_enum_name(const ProtoEnum *enumeration, int64_t number);
// The memory of a ProtoFloats, ProtoDoubles or ProtoIntegers, as tensor_borrow wants it.
#define PROTO_ARRAY_BYTES(array)                                                                   \
    ((Bytes){(const uint8_t *)(array).items, (array).count * sizeof *(array).items})

// Walking a binary message without a schema, as in telling one format from another.

typedef enum { WIRE_VARINT, WIRE_FIXED64, WIRE_DELIMITED, WIRE_FIXED32 = 5 } WireType;

typedef struct {
    uint32_t number;
    WireType wire;
    uint64_t bits; // the value, unless it is delimited
    Bytes bytes;   // the value, if it is
} ProtoRecord;

// Both take from the front of `rest`. At its end, or at bad data, they return false and leave it.
bool proto_take_record(Bytes *rest, ProtoRecord *record);
bool proto_take_varint(Bytes *rest, uint64_t *value);
