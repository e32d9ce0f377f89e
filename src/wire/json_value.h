// The tree that json_parse.c builds and json.c looks into.
#pragma once

#include "base/map.h"
#include "wire/json.h"

typedef struct {
    const char *key; // NULL in an array
    const struct JsonValue *value;
} JsonMember;

// Null is the null pointer.
typedef struct JsonValue {
    JsonKind kind;
    uint32_t size; // of `text` or `members`
    union {
        const char *text; // terminated; a string has no escapes, and the rest is as in the file
        const JsonMember *members;
    };
    const Map *index; // from a key to its JsonMember, in a large object
} JsonValue;

// NULL if the object lacks the key.
const JsonMember *json_member(const JsonValue *object, const char *key);
