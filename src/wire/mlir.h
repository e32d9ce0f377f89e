// MLIR's bytecode, of versions 0 to 6: its tables, and its tree of operations.
//
// Attributes and types stay as they are stored, since each dialect has its own encoding for them.
// Everything is borrowed from the file or lives in the context's arena.
#pragma once

#include "base/text.h"
#include "wire/cursor.h"

// An attribute or a type.
typedef struct {
    const char *dialect; // "" for one that is stored as text
    Bytes bytes;
} MlirEntry;

// An operation's result, or a region's argument.
typedef struct {
    size_t number; // in the order of definition within the file
    const MlirEntry *type;
    const MlirEntry *location; // of an argument; may be NULL
} MlirValue;
typedef VECTOR(const MlirValue *) MlirValues;

typedef struct MlirOperation MlirOperation;

// A region of one block, or of none. Regions with branches between blocks are refused.
typedef struct {
    MlirValues arguments;
    VECTOR(const MlirOperation *) operations;
} MlirRegion;

struct MlirOperation {
    const char *dialect, *name;
    const MlirEntry *location;
    const MlirEntry *attributes; // a dictionary, or NULL
    Bytes properties;            // its own attributes, without names, from version 5 on
    MlirValues operands, results;
    VECTOR(MlirRegion) regions;
    size_t first_inner, inner_count; // the numbers of all values that its regions define
};

typedef struct {
    Context *context;
    const char *producer;
    VECTOR(Bytes) strings; // each is followed by a zero
    VECTOR(MlirEntry) attributes, types;
    MlirRegion top;
    size_t operation_count;
} MlirFile;

bool mlir_is_bytecode(Bytes content);
const MlirFile *mlir_parse(Context *context, Bytes content);

// For decoding an entry or an operation's properties.
Cursor mlir_cursor(const MlirFile *file, Bytes bytes);
uint64_t mlir_take_number(Cursor *cursor);
int64_t mlir_take_signed(Cursor *cursor);
// The length of a list whose items follow, and take at least a byte each.
size_t mlir_take_count(Cursor *cursor);
// These take an index into one of the file's tables.
Bytes mlir_take_string(const MlirFile *file, Cursor *cursor);
const MlirEntry *mlir_take_attribute(const MlirFile *file, Cursor *cursor);
const MlirEntry *mlir_take_type(const MlirFile *file, Cursor *cursor);
