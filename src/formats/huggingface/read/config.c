#include "formats/huggingface/read/config.h"

#include "base/file.h"

#include <math.h>
#include <string.h>

enum { LARGEST_SIZE = 1 << 30 };

Config config_of(Json given, const char *defaults, const char *aliases) {
    return (Config){given,
                    json_parse(given.context, bytes_of_string(defaults ? defaults : "null")),
                    aliases,
                    {given.context->arena}};
}

Json config_parse(Context *context, const char *path) {
    context->location = (Location){0};
    Bytes content = file_map(context, path);
    context->location.file = path;
    Json json = json_parse(context, content);
    REQUIRE(context, !json_is_null(json), "it holds no settings");
    return json;
}

static const char *spelling_of(const Config *config, const char *key) {
    Arena *arena = config->read.arena;
    const char *start = string_format(arena, "%s=", key);
    Strings aliases = string_split(arena, config->aliases ? config->aliases : "", ' ');
    FOR_EACH (const char *, alias, aliases)
        if (string_starts_with(alias, start))
            return alias + strlen(start);
    return key;
}

Json config_find(Config *config, const char *key) {
    key = spelling_of(config, key);
    map_put(&config->read, key, config);
    Json found = json_find(config->given, key);
    bool is_absent = json_is_null(found) && !strings_have(json_keys(config->given), key);
    return is_absent ? json_find(config->defaults, key) : found;
}

static Json find_number(Config *config, const char *key, bool is_required) {
    Json found = config_find(config, key);
    REQUIRE(found.context, !is_required || !json_is_null(found), "the setting '%s' is missing",
            spelling_of(config, key));
    return found;
}

int64_t config_size(Config *config, const char *key, int64_t otherwise) {
    int64_t size = json_integer_or(find_number(config, key, !otherwise), otherwise);
    REQUIRE(config->given.context, size > 0 && size <= LARGEST_SIZE,
            "the setting '%s' must be a size from 1 to 2^30, not %lld", spelling_of(config, key),
            (long long)size);
    return size;
}

double config_real(Config *config, const char *key, double otherwise) {
    Json found = find_number(config, key, otherwise == 0);
    double real = json_is_null(found) ? otherwise : json_real(found);
    REQUIRE(found.context, isfinite(real) && real >= 0, "the setting '%s' can't be %g",
            spelling_of(config, key), real);
    return real;
}

bool config_flag(Config *config, const char *key) {
    return json_boolean_or(config_find(config, key), false);
}

bool patterns_match(Arena *arena, const char *patterns, const char *word) {
    Strings list = string_split(arena, patterns, ' ');
    FOR_EACH (const char *, pattern, list) {
        bool is_start = string_ends_with(pattern, "*");
        if (*pattern == '*' ? string_ends_with(word, pattern + 1)
            : is_start      ? !strncmp(word, pattern, strlen(pattern) - 1)
                            : string_equal(word, pattern))
            return true;
    }
    return false;
}

void config_finish(const Config *config, const char *harmless) {
    enum { LONGEST_SHOWN = 60 };
    Context *context = config->given.context;
    Arena *scratch = arena_create(context);
    Strings keys = json_keys(config->given);
    FOR_EACH (const char *, key, keys) {
        Json value = json_find(config->given, key);
        arena_reset(scratch);
        if (map_get(&config->read, key) || json_is_null(value) ||
            patterns_match(scratch, harmless, key))
            continue;
        if (!string_equal(json_text(value), json_text(json_find(config->defaults, key))))
            fail_at_limit(context,
                          "nnferry doesn't understand the setting '%s': %.*s" EXPORT_ADVICE, key,
                          LONGEST_SHOWN, json_text(value));
    }
    arena_destroy(scratch);
}
