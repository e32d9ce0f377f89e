#include "wire/cursor.h"

#include "wire/proto.h"

#include <string.h>

void cursor_require(const Cursor *cursor, bool condition) {
    REQUIRE(cursor->context, condition, "%s", cursor->complaint);
}

Bytes cursor_take(Cursor *cursor, uint64_t size) {
    cursor_require(cursor, size <= cursor->rest.size);
    Bytes front = {cursor->rest.data, (size_t)size};
    if (size) // the data of empty bytes may be NULL
        cursor->rest = (Bytes){front.data + size, cursor->rest.size - front.size};
    return front;
}

uint64_t cursor_take_number(Cursor *cursor, size_t size) {
    return little_endian_at(cursor_take(cursor, size).data, size);
}

uint64_t cursor_take_varint(Cursor *cursor) {
    uint64_t number;
    cursor_require(cursor, proto_take_varint(&cursor->rest, &number));
    return number;
}

uint64_t little_endian_at(const uint8_t *place, size_t size) {
    uint64_t number = 0;
    memcpy(&number, place, size);
    return number;
}
