// Making names unique, by putting a number behind one that is taken.
#pragma once

#include "base/map.h"
#include "base/text.h"

typedef struct {
    Map taken;   // a caller may add names, and may store anything but NULL under them
    Map numbers; // for each name that was wanted twice, the last number that was tried behind it
    size_t last_number; // that was tried behind any name
    // These may be changed.
    Arena *arena;                                            // for the names that it makes
    const char *separator;                                   // before the number
    bool (*is_reserved)(const void *user, const char *name); // NULL if nothing is
    const void *user;
} Namer;

// The separator starts as "_".
Namer namer_create(Arena *arena);
bool namer_is_free(const Namer *namer, const char *name);
// Takes `wanted` if it is free, and otherwise the first free one of `wanted_1`, `wanted_2`...
const char *namer_take(Namer *namer, const char *wanted);
// The same with numbers from `first` on.
const char *namer_take_from(Namer *namer, const char *wanted, size_t first);
// The same, but it always adds a number.
const char *namer_take_numbered(Namer *namer, const char *stem, size_t first);
