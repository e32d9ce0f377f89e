// Source operators that a program adds, and the node that its importers work on.
#pragma once

#include "formats/nnf/nnf.h"
#include "import/source.h"
#include "nnferry.h"

typedef struct {
    AddedRow added;
    nnf_importer function;
    void *user;
} Importer;

// Checks and copies `importer`, of whose row only the name and the format are set.
void importer_add(Context *context, Options *options, Importer importer);

// An nnf_value is a Value.
struct nnf_node {
    Import import;
    Value **outputs;
    int weights_taken;
    NnfSizes sizes; // those that nnf_value_size_text has named
    bool has_failed;
};
