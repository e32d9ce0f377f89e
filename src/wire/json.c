#include "wire/json.h"

#include <json_object.h>
#include <json_object_iterator.h>
#include <json_tokener.h>
#include <limits.h>
#include <math.h>
#include <string.h>

static void free_tokener(void *tokener) {
    json_tokener_free(tokener);
}

static void free_value(void *value) {
    json_object_put(value);
}

static _Noreturn void fail_at(Context *context, Bytes text, size_t offset, const char *cause) {
    size_t line = 1, column = 1;
    for (size_t i = 0; i < MINIMUM(offset, text.size); i++) {
        line += text.data[i] == '\n';
        column = text.data[i] == '\n' ? 1 : column + 1;
    }
    fail(context, "line %zu, column %zu: this is not valid JSON: %s", line, column, cause);
}

Json json_parse(Context *context, Bytes text) {
    if (bytes_start_with(text, "\xEF\xBB\xBF"))
        text = (Bytes){text.data + 3, text.size - 3};
    REQUIRE(context, text.size < INT_MAX, "JSON text is larger than the limit of 2 GB");
    json_tokener *tokener = json_tokener_new_ex(JSON_MAX_DEPTH);
    if (!tokener)
        fail_fatally(context, "out of memory");
    Resource *handle = context_defer(context, free_tokener, tokener);

    json_object *value = json_tokener_parse_ex(tokener, (const char *)text.data, (int)text.size);
    size_t end = json_tokener_get_parse_end(tokener);
    if (json_tokener_get_error(tokener) == json_tokener_continue)
        value = json_tokener_parse_ex(tokener, "", 1); // a terminator ends a last number
    enum json_tokener_error error = json_tokener_get_error(tokener);
    context_defer(context, free_value, value);
    resource_release(handle);
    if (error != json_tokener_success)
        fail_at(context, text, end, json_tokener_error_desc(error));
    for (; end < text.size; end++)
        if (text.data[end] > ' ')
            fail_at(context, text, end, "more follows its end");
    return (Json){context, value};
}

JsonKind json_kind(Json json) {
    static const JsonKind kinds[] = {
        [json_type_null] = JSON_NULL,     [json_type_boolean] = JSON_BOOL,
        [json_type_int] = JSON_INTEGER,   [json_type_double] = JSON_REAL,
        [json_type_string] = JSON_STRING, [json_type_array] = JSON_ARRAY,
        [json_type_object] = JSON_OBJECT};
    return kinds[json_object_get_type(json.value)];
}

bool json_is_null(Json json) {
    return !json.value;
}

const char *json_text(Json json) {
    const char *text = json_object_to_json_string_ext(json.value, JSON_C_TO_STRING_NOSLASHESCAPE);
    if (!text)
        fail_fatally(json.context, "out of memory");
    return string_copy(json.context->arena, text);
}

static void expect(Json json, bool is_right, const char *wanted) {
    if (is_right)
        return;
    const char *found = json.value ? json_text(json) : "null or missing";
    fail(json.context, "'%s' should be %s, but is %.80s%s", json.key ? json.key : "the JSON text",
         wanted, found, strlen(found) > 80 ? "..." : "");
}

Json json_find(Json object, const char *key) {
    expect(object, !object.value || json_kind(object) == JSON_OBJECT, "an object");
    return (Json){object.context, json_object_object_get(object.value, key), key};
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
    struct json_object_iterator at = json_object_iter_begin(object.value);
    struct json_object_iterator end = json_object_iter_end(object.value);
    for (; !json_object_iter_equal(&at, &end); json_object_iter_next(&at))
        PUSH(object.context->arena, keys, json_object_iter_peek_name(&at));
    return keys;
}

size_t json_count(Json array) {
    expect(array, !array.value || json_kind(array) == JSON_ARRAY, "a list");
    return array.value ? json_object_array_length(array.value) : 0;
}

Json json_at(Json array, size_t index) {
    expect(array, index < json_count(array), "a longer list");
    return (Json){array.context, json_object_array_get_idx(array.value, index), array.key};
}

bool json_boolean(Json json) {
    expect(json, json_kind(json) == JSON_BOOL, "true or false");
    return json_object_get_boolean(json.value);
}

int64_t json_integer(Json json) {
    if (json_kind(json) == JSON_REAL) {
        double real = json_object_get_double(json.value);
        expect(json, real == floor(real) && fabs(real) < 0x1p63, "a whole number");
        return (int64_t)real;
    }
    expect(json, json_kind(json) == JSON_INTEGER, "a whole number");
    expect(json, json_object_get_uint64(json.value) <= INT64_MAX, "a smaller number");
    return json_object_get_int64(json.value);
}

double json_real(Json json) {
    expect(json, json_kind(json) == JSON_REAL || json_kind(json) == JSON_INTEGER, "a number");
    return json_object_get_double(json.value);
}

const char *json_string(Json json) {
    expect(json, json_kind(json) == JSON_STRING, "a string");
    const char *string = json_object_get_string(json.value);
    expect(json, strlen(string) == (size_t)json_object_get_string_len(json.value),
           "a string without a zero byte");
    return string;
}

bool json_boolean_or(Json json, bool otherwise) {
    return json.value ? json_boolean(json) : otherwise;
}

int64_t json_integer_or(Json json, int64_t otherwise) {
    return json.value ? json_integer(json) : otherwise;
}

double json_real_or(Json json, double otherwise) {
    return json.value ? json_real(json) : otherwise;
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
