// FlexBuffers, in which TFLite's custom operators keep their options.
#pragma once

#include "base/text.h"

enum { FLEX_MAX_DEPTH = 32 };

typedef enum {
    FLEX_NULL,
    FLEX_BOOL,
    FLEX_INTEGER,
    FLEX_REAL,
    FLEX_STRING,
    FLEX_BLOB,
    FLEX_VECTOR,
    FLEX_MAP
} FlexKind;

typedef struct Flex {
    FlexKind kind;
    const char *key; // of a map's item
    // A number or bool that was read has both. To write one, set the one that its kind names.
    int64_t integer;
    double real;
    Bytes bytes;                 // of a string or blob
    VECTOR(struct Flex) members; // of a vector or map
    bool is_typed;               // a vector of one kind of number, stored without a type for each
} Flex;

// The result borrows its keys, strings and blobs from `bytes`.
Flex flex_decode(Arena *arena, Bytes bytes);
// NULL if `map` is no map, or lacks the key.
const Flex *flex_find(const Flex *map, const char *key);
// A map's items may come in any order.
Bytes flex_encode(Arena *arena, const Flex *root);
