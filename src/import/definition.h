// --define NAME=FILE: a small model as the meaning of one node, or of all that have an operator.
//
// The model is read anew for each node, with the shapes that it has there. Its inputs take the
// node's inputs in order. Each further one takes the attribute or weight of its name, or else the
// next weight.
#pragma once

#include "import/source.h"

// Reads a model with `shape_of_input` and `use` in its Reading. Only the commands know all formats.
typedef Graph *DefinitionReader(const Reading *user, const char *path, const Reading *hooks);

struct Definition {
    ImportRow row; // has the NAME
    const char *path;
    DefinitionReader *read;
    const char *first_user, *first_settings; // NULL until a node has used it
};

Definition *definition_create(Context *context, const char *name, const char *path,
                              DefinitionReader *read);
// Advice for a node that no table has, with a .nnf file to fill in. It begins with a newline.
const char *definition_stub(Context *context, const SourceNode *node, const char *name);
