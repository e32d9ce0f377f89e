// VHLO, the frozen dialect in which StableHLO is stored: its types and attributes, decoded.
#pragma once

#include "import/source.h"
#include "wire/mlir.h"

enum { FREE_SIZE = -1 };

typedef struct {
    Element element; // of each part, if it is complex
    bool is_complex;
    int rank;
    int64_t sizes[MAX_RANK];
} VhloType;

bool vhlo_owns(const char *dialect);
// Fails unless it is a tensor of numbers that the graph can hold.
VhloType vhlo_type(const MlirFile *file, const MlirEntry *entry);
// Whether a value has the type's element, its rank and those of its sizes that both know.
bool vhlo_type_admits(const VhloType *type, Value *value);
const char *vhlo_type_text(Context *context, const VhloType *type);

// An operation's name. It keeps its version only if that is newer than nnferry knows.
const char *vhlo_operation_name(Arena *arena, const MlirOperation *operation);
// Adds an operation's attributes to a node. Enumerations become their numbers, and dictionaries of
// settings their items. The `other` of each is its MlirEntry.
void vhlo_describe_attributes(const MlirFile *file, const MlirOperation *operation,
                              SourceNode *node);
// The constant that an attribute holds, or NULL if it is no tensor.
Value *vhlo_constant(const MlirFile *file, Builder *builder, const MlirEntry *tensor);
// For an array of dictionaries, such as a function has for its arguments: the string under `key` in
// each, or NULL.
Strings vhlo_strings_under(const MlirFile *file, const MlirEntry *array, const char *key);
// The name that a location gives, or NULL. Accepts NULL.
const char *vhlo_location_name(const MlirFile *file, const MlirEntry *location);
