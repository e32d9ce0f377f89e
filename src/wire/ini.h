// INI text: `[section]` lines with `key = value` lines below them.
//
// `#` and `;` begin a comment, except inside a quoted value, and a final backslash joins the next
// line. What letter case and repeated names mean is left to the format.
#pragma once

#include "base/text.h"

typedef struct {
    const char *key, *value; // without the white space and the quotes around them
    int line;
} IniEntry;

typedef struct {
    const char *name;
    int line;
    VECTOR(IniEntry) entries;
} IniSection;
typedef VECTOR(IniSection) IniSections;

// Takes a byte-order mark and any line ending. A failure gives the line and column.
IniSections ini_parse(Context *context, Bytes text);
// Whether some line opens a section called `name`, in any case. It stops at the first byte that is
// not text, and never fails.
bool ini_has_section(Bytes text, const char *name);
// The items between a value's commas, without white space. Empty ones are left out.
Strings ini_items(Arena *arena, const char *value);
