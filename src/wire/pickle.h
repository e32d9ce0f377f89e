// Python's pickles, read as data. Nothing is ever looked up or called: a call stays a record of
// what would have been called, and with which arguments.
#pragma once

#include "base/arena.h"

typedef enum {
    PICKLE_NONE,
    PICKLE_TRUTH, // in `integer`
    PICKLE_INTEGER,
    PICKLE_REAL,
    PICKLE_TEXT,       // or bytes
    PICKLE_NAME,       // of a class or function, as in "torch._utils._rebuild_tensor_v2"
    PICKLE_LIST,       // or a tuple
    PICKLE_DICTIONARY, // its items are keys and values in turn
    PICKLE_CALL,      // its items are what is called, the arguments, and whatever is set afterwards
    PICKLE_REFERENCE, // to something outside the pickle, which its only item describes
} PickleKind;

// An object may be among its own items, so whoever walks them must bound the depth.
typedef struct Pickle {
    PickleKind kind;
    int64_t integer;
    double real;
    const char *text; // of a text or a name
    VECTOR(struct Pickle *) items;
} Pickle;

// Reads the binary protocols, from 2 on.
const Pickle *pickle_parse(Context *context, Bytes bytes);
// An item, and a dictionary's value for a key. Both give None if there is no such.
const Pickle *pickle_at(const Pickle *pickle, size_t index);
const Pickle *pickle_find(const Pickle *dictionary, const char *key);
// The arguments, if it is a call of that name; or else NULL.
const Pickle *pickle_call_of(const Pickle *pickle, const char *name);
