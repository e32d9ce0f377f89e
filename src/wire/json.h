// Reading JSON, through accessors that fail with a message which names the key.
// To write JSON, use text_append_quoted.
#pragma once

#include "base/text.h"

enum { JSON_MAX_DEPTH = 256, JSON_MOST_VALUES = 8 << 20 };

// A key that is absent counts as null.
typedef enum {
    JSON_NULL,
    JSON_BOOL,
    JSON_INTEGER,
    JSON_REAL,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT
} JsonKind;

// A value and its strings live as long as the context.
typedef struct {
    Context *context;
    const struct JsonValue *value;
    const char *key; // the nearest one above it, for messages
} Json;

// Takes a byte-order mark, and Python's NaN and Infinity. A failure gives the line and column.
Json json_parse(Context *context, Bytes text);

JsonKind json_kind(Json json);
bool json_is_null(Json json);

// If `object` is null or lacks the key, json_find gives null and json_get fails.
Json json_find(Json object, const char *key);
Json json_get(Json object, const char *key);
// In the order of the text. Null has none.
Strings json_keys(Json object);

// Null counts as an empty array.
size_t json_count(Json array);
Json json_at(Json array, size_t index);

// These fail on any other kind. A real with no fraction is an integer, and an integer is a real.
bool json_boolean(Json json);
int64_t json_integer(Json json);
double json_real(Json json);
const char *json_string(Json json);

// The same, with a value for null.
bool json_boolean_or(Json json, bool otherwise);
int64_t json_integer_or(Json json, int64_t otherwise);
const char *json_string_or(Json json, const char *otherwise);

// An array of integers, of which there are json_count.
const int64_t *json_integers(Json array);
// The value as compact JSON.
const char *json_text(Json json);
