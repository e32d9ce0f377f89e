#include "base/map.h"

#include "base/text.h"

#include <string.h>

typedef struct MapEntry {
    uint64_t hash;
    Bytes key; // no data in a free entry
    void *value;
} MapEntry;

static uint64_t mix(uint64_t state, uint64_t word) {
    state = (state ^ word) * 0x9E3779B97F4A7C15U;
    return state ^ state >> 29;
}

uint64_t hash_bytes(Bytes bytes, uint64_t seed) {
    uint64_t state = mix(seed, bytes.size), word;
    size_t at = 0;
    for (; at + sizeof word <= bytes.size; at += sizeof word) {
        memcpy(&word, bytes.data + at, sizeof word);
        state = mix(state, word);
    }
    for (word = 0; at < bytes.size; at++)
        word = word << 8 | bytes.data[at];
    return mix(mix(state, word), seed);
}

// The arena's address varies between runs, so a file can't be made of names that collide.
static uint64_t hash_key(const Map *map, Bytes key) {
    return hash_bytes(key, (uintptr_t)map->arena);
}

// The entry that holds `key`, or the free one where it belongs.
static MapEntry *probe(const Map *map, Bytes key, uint64_t hash) {
    for (size_t i = (size_t)hash;; i++) {
        MapEntry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key.data || (entry->hash == hash && bytes_equal(entry->key, key)))
            return entry;
    }
}

static void grow(Map *map) {
    Map grown = *map;
    grown.capacity = map->capacity ? 2 * map->capacity : 16;
    grown.entries = NEW_ARRAY(map->arena, MapEntry, grown.capacity);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].key.data)
            *probe(&grown, map->entries[i].key, map->entries[i].hash) = map->entries[i];
    *map = grown;
}

void *map_find(const Map *map, Bytes key) {
    return map->count ? probe(map, key, hash_key(map, key))->value : NULL;
}

void **map_slot(Map *map, Bytes key) {
    if (4 * map->count >= 3 * map->capacity)
        grow(map);
    uint64_t hash = hash_key(map, key);
    MapEntry *entry = probe(map, key, hash);
    if (!entry->key.data) {
        entry->key = (Bytes){arena_copy(map->arena, key.data, key.size, 1), key.size};
        entry->hash = hash;
        map->count++;
    }
    return &entry->value;
}

void *map_get(const Map *map, const char *key) {
    return map_find(map, bytes_of_string(key));
}

void map_put(Map *map, const char *key, const void *value) {
    *map_slot(map, bytes_of_string(key)) = (void *)value;
}
