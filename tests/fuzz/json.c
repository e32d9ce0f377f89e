#include "wire/json.h"
#include "support/fuzzing.h"

static void walk(Json json) {
    Strings keys = json_kind(json) == JSON_OBJECT ? json_keys(json) : (Strings){0};
    for (size_t i = 0; i < keys.count; i++)
        walk(json_find(json, keys.items[i]));
    for (size_t i = 0; json_kind(json) == JSON_ARRAY && i < json_count(json); i++)
        walk(json_at(json, i));
    if (json_kind(json) == JSON_STRING)
        json_string(json);
    if (json_kind(json) == JSON_INTEGER || json_kind(json) == JSON_REAL)
        json_integer(json);
}

FUZZ(context, input) {
    walk(json_parse(context, input));
}
