// What the parts of the text form's parser share. Each `nnf_take_` function consumes what it names.
#pragma once

#include "import/reading.h"
#include "wire/scanner.h"

// A free size of the file. It stands for another Dim if --shape has changed the input that has it.
typedef struct {
    Dim dim;
    bool is_bound;
} NnfSymbol;

typedef struct {
    Context *context;
    Reading *reading;
    Scanner scanner;
    Map symbols;
    bool admits_new_symbols;
    int version;
    Map stored; // the second file's tensors; without an arena until that is read
    Text place; // the file, line and column that failures name
} NnfParser;

// A type as written. The element is NONE if there is none.
typedef struct {
    Type type;
    bool has_shape;
    NnfSymbol *symbols[MAX_RANK]; // for the sizes that are just a symbol
} NnfType;

// Makes failures name the place of `token`, until the returned location is put back.
Location nnf_locate(NnfParser *parser, const Token *token);
#define NNF_FAIL(parser, token, ...)                                                               \
    (nnf_locate(parser, token), fail((parser)->context, __VA_ARGS__))

// Whether one of `signs` comes after the current token.
bool nnf_is_followed_by(const NnfParser *parser, const char *signs);
// For `for (int i = 0; nnf_list_goes_on(parser, i, ']'); i++)`, after the opening sign.
bool nnf_list_goes_on(NnfParser *parser, int64_t index, char closing);
// The position of the word among `choices`, which end with NULL.
int nnf_take_choice(NnfParser *parser, const char *const *choices);
// The same for `choice =`, which may come once: `seen` has a bit for each one taken.
int nnf_take_key(NnfParser *parser, const char *const *choices, uint64_t *seen);

Bytes nnf_take_string(NnfParser *parser);
// A word or a string; NULL for `_`.
const char *nnf_take_name(NnfParser *parser);
int64_t nnf_take_integer(NnfParser *parser, Interval range);
int nnf_take_int(NnfParser *parser);
double nnf_take_real(NnfParser *parser);
Element nnf_take_element(NnfParser *parser);
// A scalar for a number, a vector for a list, or a stored tensor.
Tensor nnf_take_contents(NnfParser *parser, Element element);

// What follows the keyword `symbol`.
void nnf_take_symbol(NnfParser *parser);
NnfType nnf_take_type(NnfParser *parser);
// The attributes of a node that gives none.
Attributes nnf_default_attributes(Operator op);
// `name=value`, for a node whose first operand has `rank`.
void nnf_take_attribute(NnfParser *parser, Operator op, int rank, Attributes *attributes,
                        uint64_t *seen);

// migration.c. In version 1, a recurrent layer had a `payload` if it came from TFLite or Circle.
bool nnf_sees_payload(NnfParser *parser, Operator op);
Bytes nnf_take_payload(NnfParser *parser);
// What stands today for the `results` that were built from `spec`.
Value *nnf_migrate_payload(Reading *reading, Builder *builder, const NodeSpec *spec, Value *results,
                           Bytes payload);

void nnf_read(Reading *reading);
// Where a text's larger tensors are.
const char *nnf_stored_path(Context *context, const char *path);
