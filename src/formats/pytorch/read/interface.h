// What reading a program's interface shares with finding the conditions on its sizes.
#pragma once

#include "formats/pytorch/read/operators.h"

#define EXPORT_AGAIN "export the model again at that size, or with dynamic_shapes"

typedef struct {
    Reading *reading;
    Reader *reader;
    Json model, descriptions;
    Map symbols; // a Dim for each of the export's
    Map inputs;
    Map places; // where each symbol is first met, as in "x.shape[1]"
} Interface;

// How SymPy spells a size; and the name of one that is a bare symbol. NULL for any other.
const char *pytorch_expression_of(Json size);
const char *pytorch_symbol_of(Json size);
Interval pytorch_range_of(const Interface *interface, const char *symbol);

// In wording.c: Python's spelling of a guard, and SymPy's of an expression, for a message.
const char *pytorch_guard_in_words(Context *context, const char *guard);
const char *pytorch_expression_in_words(const Interface *interface, const char *expression);

// Refuses known sizes that break a condition, and keeps the open ones in the reader. `names` are
// the user's inputs, which have been declared.
void pytorch_find_conditions(Interface *interface, Strings names);
// Replaces one of the outputs by one that fails where a condition is broken.
void pytorch_test_conditions(Builder *builder, const Reader *reader, Values outputs);
