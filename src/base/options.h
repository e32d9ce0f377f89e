// The flags that a call was given, and their values as numbers and choices.
#pragma once

#include "base/text.h"

// A flag of one format, without its dashes. A list ends with one that has no name.
typedef struct {
    const char *name;
    const char *value; // what the help calls its value, or NULL for a switch
    const char *help;
} Setting;

// The flags that were given, in order, as (name, value). A switch's value is "".
typedef struct {
    const char *name, *value;
} Option;
typedef struct {
    Option *items;
    size_t count, capacity;
    const struct AddedRow *added_rows; // by a program or a plugin, the latest first
} Options;

bool settings_have(const Setting *list, const char *name);

// The last value given for a flag, or NULL; and all of them.
const char *option_text(const Options *options, const char *name);
Strings option_texts(Context *context, const Options *options, const char *name);
// These fail as wrong usage if the value is no such number or none of the choices (ended by NULL).
int64_t option_integer(Context *context, const Options *options, const char *name, int64_t fallback,
                       int64_t low, int64_t high);
double option_real(Context *context, const Options *options, const char *name, double fallback);
int option_choice(Context *context, const Options *options, const char *name,
                  const char *const *choices, int fallback);
