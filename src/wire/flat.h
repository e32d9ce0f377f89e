// Reading FlatBuffers in place. Every access is checked, and fails on a corrupt file.
//
// A `slot` is a field's place in its table's declaration, from zero. A union takes two: the type,
// as uint8, and then the table. An absent table is one whose fields are all absent.
#pragma once

#include "base/tensor.h"
#include "base/text.h"

typedef struct {
    Context *context;
    Bytes file;
    size_t position; // zero if the table is absent
    Bytes slots;
} FlatTable;

// A vector of tables, or of strings.
typedef struct {
    Context *context;
    Bytes file;
    size_t position;
    size_t count;
} FlatVector;

// Whether the file carries the four letters of `identifier`. It never fails.
bool flat_has_identifier(Bytes file, const char *identifier);
FlatTable flat_root(Context *context, Bytes file);

bool flat_has(FlatTable table, int slot);
// One more than the last slot that the table could hold.
int flat_slot_count(FlatTable table);
// `element` is the field's type in the schema, and `otherwise` its default.
int64_t flat_integer(FlatTable table, int slot, Element element, int64_t otherwise);
double flat_real(FlatTable table, int slot, Element element, double otherwise);
FlatTable flat_table(FlatTable table, int slot);

// These borrow from the file, and an absent field is empty.
const char *flat_string(FlatTable table, int slot);
Bytes flat_bytes(FlatTable table, int slot);
// A vector of numbers, as a tensor of rank 1.
Tensor flat_numbers(FlatTable table, int slot, Element element);
FlatVector flat_vector(FlatTable table, int slot);

// Both fail if `index` is out of range, so it may come from the file.
FlatTable flat_table_at(FlatVector vector, int64_t index);
const char *flat_string_at(FlatVector vector, int64_t index);
