#include "wire/json_value.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

JsonKind json_kind(Json json) {
    return json.value ? json.value->kind : JSON_NULL;
}

bool json_is_null(Json json) {
    return !json.value;
}

static void append_value(Text *text, const JsonValue *value) {
    if (!value) {
        text_append(text, "null");
    } else if (value->kind == JSON_STRING) {
        text_append_quoted(text, value->text);
    } else if (value->kind == JSON_ARRAY || value->kind == JSON_OBJECT) {
        text_append(text, value->kind == JSON_ARRAY ? "[" : "{");
        for (size_t i = 0; i < value->size; i++) {
            text_append(text, i ? "," : "");
            if (value->kind == JSON_OBJECT) {
                text_append_quoted(text, value->members[i].key);
                text_append(text, ":");
            }
            append_value(text, value->members[i].value);
        }
        text_append(text, value->kind == JSON_ARRAY ? "]" : "}");
    } else {
        text_append(text, value->text);
    }
}

const char *json_text(Json json) {
    Text text = {.arena = json.context->arena};
    append_value(&text, json.value);
    return text_string(&text);
}

static _Noreturn void fail_expecting(Json json, const char *wanted) {
    const char *found = json.value ? json_text(json) : "null or missing";
    fail(json.context, "'%s' should be %s, but is %.80s%s", json.key ? json.key : "the JSON text",
         wanted, found, strlen(found) > 80 ? "..." : "");
}

static void expect(Json json, bool is_right, const char *wanted) {
    if (!is_right)
        fail_expecting(json, wanted);
}

Json json_find(Json object, const char *key) {
    expect(object, !object.value || json_kind(object) == JSON_OBJECT, "an object");
    const JsonMember *member = object.value ? json_member(object.value, key) : NULL;
    return (Json){object.context, member ? member->value : NULL, key};
}

Json json_get(Json object, const char *key) {
    Json member = json_find(object, key);
    REQUIRE(object.context, member.value, "'%s' is missing from '%s'", key,
            object.key ? object.key : "the JSON text");
    return member;
}

Strings json_keys(Json object) {
    Strings keys = {0};
    if (!object.value)
        return keys;
    expect(object, json_kind(object) == JSON_OBJECT, "an object");
    for (size_t i = 0; i < object.value->size; i++)
        PUSH(object.context->arena, keys, object.value->members[i].key);
    return keys;
}

size_t json_count(Json array) {
    expect(array, !array.value || json_kind(array) == JSON_ARRAY, "a list");
    return array.value ? array.value->size : 0;
}

Json json_at(Json array, size_t index) {
    expect(array, index < json_count(array), "a longer list");
    return (Json){array.context, array.value->members[index].value, array.key};
}

bool json_boolean(Json json) {
    expect(json, json_kind(json) == JSON_BOOL, "true or false");
    return string_equal(json.value->text, "true");
}

int64_t json_integer(Json json) {
    if (json_kind(json) == JSON_REAL) {
        double real = json_real(json);
        expect(json, real == floor(real) && fabs(real) < 0x1p63, "a whole number");
        return (int64_t)real;
    }
    expect(json, json_kind(json) == JSON_INTEGER, "a whole number");
    int64_t integer;
    expect(json, string_to_integer(json.value->text, &integer), "a smaller number");
    return integer;
}

double json_real(Json json) {
    expect(json, json_kind(json) == JSON_REAL || json_kind(json) == JSON_INTEGER, "a number");
    return strtod(json.value->text, NULL);
}

const char *json_string(Json json) {
    expect(json, json_kind(json) == JSON_STRING, "a string");
    expect(json, strlen(json.value->text) == json.value->size, "a string without a zero byte");
    return json.value->text;
}

bool json_boolean_or(Json json, bool otherwise) {
    return json.value ? json_boolean(json) : otherwise;
}

int64_t json_integer_or(Json json, int64_t otherwise) {
    return json.value ? json_integer(json) : otherwise;
}

const char *json_string_or(Json json, const char *otherwise) {
    return json.value ? json_string(json) : otherwise;
}

const int64_t *json_integers(Json array) {
    int64_t *integers = NEW_ARRAY(array.context->arena, int64_t, json_count(array));
    for (size_t i = 0; i < json_count(array); i++)
        integers[i] = json_integer(json_at(array, i));
    return integers;
}
