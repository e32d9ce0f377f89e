// What the printed code leaves out about ATen's operators: the names of the arguments that it gives
// by position, and the types of the results.
#pragma once

#include "formats/pytorch/script/machine.h"

typedef struct {
    // The names, between spaces. One that begins with a sign is required, and must be: * a tensor,
    // [ a list, # an integer, ? a bool.
    const char *parameters;
    // A letter for each result's element. If a * follows, they are a list.
    //   s  as the first tensor       r  the same, but never complex     o  as the argument `other`
    //   p  promoted                  f  promoted, and at least a float  a  an integer widens to
    //   int64 n  as Python's numbers       -  as it is built b  bool    i  int64    d  float32    w
    //   float64
    // An argument `dtype` overrules the first.
    const char *results;
    const char *operations; // between spaces; those of ATen are without "aten."
} Schema;

// The first overload that takes the arguments, with the name of each in `names`; or NULL.
const Schema *script_find_schema(Machine *machine, const char *operation,
                                 const Arguments *arguments, Strings *names);
