// The members of a group, which is an old one with a symbol table or a new one with links.
#pragma once

#include "wire/hdf5/header.h"

typedef struct {
    const char *name; // in the scratch arena
    bool is_hard;     // otherwise it holds a path, perhaps into another file
    uint64_t address; // of the header that a hard link leads to
    uint64_t order;   // of creation, or 0 if the group doesn't track that
} Hdf5Link;

typedef VECTOR(Hdf5Link) Hdf5Links;

// In the order of creation if that is tracked, and otherwise by name. None if it is not a group.
Hdf5Links hdf5_links(Hdf5File *file, Hdf5Header header);
