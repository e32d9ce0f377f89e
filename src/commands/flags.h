// The flags that commands take: the common ones and those of each format.
#pragma once

#include "formats/format.h"

// Fails as wrong usage unless a flag has this name, and has a value exactly if it takes one.
void flag_check(Context *context, const char *name, const char *value);
// Fails as wrong usage if a flag is not for the command.
void flags_check_command(Context *context, const Options *options, const char *command);
// Fails as wrong usage if a format's flag is for neither of these. Either may be NULL.
void flags_check_formats(Context *context, const Options *options, const Setting *first,
                         const Setting *second);
