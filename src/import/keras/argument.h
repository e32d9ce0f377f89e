// A Python value as Keras records it, in a layer's configuration or in a call.
//
// Keras 2 and 3, and their file formats, wrap tuples, arrays, slices and references to tensors each
// in their own way. The wrapping ends here.
#pragma once

#include "base/element.h"
#include "wire/json.h"

typedef enum {
    ARGUMENT_NONE,
    ARGUMENT_BOOL,
    ARGUMENT_INTEGER,
    ARGUMENT_REAL,
    ARGUMENT_STRING,
    ARGUMENT_LIST,
    ARGUMENT_DICTIONARY,
    ARGUMENT_SLICE, // a dictionary of start, stop and step
    ARGUMENT_ELLIPSIS,
    ARGUMENT_TENSOR,
} ArgumentKind;

// All zeroes is None.
typedef struct Argument {
    ArgumentKind kind;
    Element element;  // of a number or list that is an array
    const char *key;  // in a dictionary
    const char *text; // a string; or the layer that made a tensor, and later the tensor's name
    int64_t integer;  // a number; or which of the layer's calls made a tensor
    double real;      // any number
    int64_t output;   // which output of that call a tensor is
    VECTOR(struct Argument) items;
} Argument;

typedef VECTOR(Argument *) Arguments;

// With `bare_tensors`, as in the calls of Keras 2, a list [layer, call, output] is a tensor.
Argument argument_parse(Json json, bool bare_tensors);
Argument argument_of_integer(int64_t integer);
Argument argument_of_string(const char *string);
Argument argument_of_tensor(const char *name);
// A copy that shares no list with `argument`.
Argument argument_copy(Arena *arena, const Argument *argument);

// None if `dictionary` lacks the key or is no dictionary.
const Argument *argument_find(const Argument *dictionary, const char *key);
// None past the end.
const Argument *argument_at(const Argument *list, size_t index);
void argument_set(Arena *arena, Argument *dictionary, const char *key, Argument value);
bool argument_is_number(const Argument *argument);
// `otherwise` for None.
bool argument_is_true(const Argument *argument, bool otherwise);
// NULL unless it is a string.
const char *argument_string(const Argument *argument);
// What is neither list nor dictionary, in Python's order for flattening: keys are sorted.
Arguments argument_leaves(Arena *arena, const Argument *argument);
// The leaves that are tensors, be they inside slices.
Arguments argument_tensors(Arena *arena, const Argument *argument);
