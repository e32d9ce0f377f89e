// A JSON object of settings, none of which may go unread.
#pragma once

#include "base/map.h"
#include "wire/json.h"

typedef struct {
    Json given, defaults; // the defaults are for keys that are absent, and may be null
    const char *aliases;  // as in "hidden_size=n_embd ...": how this object spells a key; or NULL
    Map read;
} Config;

Config config_of(Json given, const char *defaults, const char *aliases);
// A file's top object. Failures name that file until the location changes.
Json config_parse(Context *context, const char *path);

// Null if the key is null, or absent without a default.
Json config_find(Config *config, const char *key);
// A positive integer, and a finite number. If `otherwise` is 0, the key must be there.
int64_t config_size(Config *config, const char *key, int64_t otherwise);
double config_real(Config *config, const char *key, double otherwise);
bool config_flag(Config *config, const char *key);

// Fails if some key has not been read, unless it is null, has its default, or is among `harmless`.
// That is a list with spaces, in which a word may begin or end with a star.
void config_finish(const Config *config, const char *harmless);

// Whether such a list has the word.
bool patterns_match(Arena *arena, const char *patterns, const char *word);

// The end of a message that refuses a model.
#define EXPORT_ADVICE "\nExport the model with torch.export instead, and convert the .pt2 file."
