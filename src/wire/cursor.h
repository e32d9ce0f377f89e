// Reading binary records from front to back, without ever passing their end.
#pragma once

#include "base/context.h"

typedef struct {
    Context *context;
    Bytes rest;            // what has not been taken yet
    const char *complaint; // the failure's message if too little is left
} Cursor;

Bytes cursor_take(Cursor *cursor, uint64_t size);
// An unsigned little-endian number of `size` bytes, at most 8.
uint64_t cursor_take_number(Cursor *cursor, size_t size);
// A number in protobuf's encoding, with seven bits to a byte.
uint64_t cursor_take_varint(Cursor *cursor);
// Fails with the complaint unless the condition holds.
void cursor_require(const Cursor *cursor, bool condition);

// The same number as cursor_take_number gives, from a place that the caller knows to be there.
uint64_t little_endian_at(const uint8_t *place, size_t size);
