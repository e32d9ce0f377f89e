// A hash map from byte strings to pointers. It has no order, so no output depends on a hash.
#pragma once

#include "base/arena.h"

// Start one as `Map map = {.arena = arena}`.
typedef struct {
    Arena *arena;
    struct MapEntry *entries;
    size_t count, capacity;
} Map;

// NULL if `key` is absent.
void *map_find(const Map *map, Bytes key);
// Where the value of `key` is kept, until the next insertion. A new key is copied, and holds NULL.
void **map_slot(Map *map, Bytes key);

// The same, for terminated strings.
void *map_get(const Map *map, const char *key);
void map_put(Map *map, const char *key, const void *value);

// Any object without padding, such as a pointer or an integer, as a key.
#define KEY_OF(object) ((Bytes){(const uint8_t *)&(object), sizeof(object)})

uint64_t hash_bytes(Bytes bytes, uint64_t seed);
