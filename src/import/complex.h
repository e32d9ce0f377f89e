// What the readers share about nodes on complex numbers (build/complex.h).
#pragma once

#include "build/complex.h"
#include "import/source.h"

// A row's variant. Each also takes a real value.
typedef enum {
    COMPLEX_REAL,
    COMPLEX_IMAGINARY,
    COMPLEX_CONJUGATE,
    COMPLEX_ANGLE,
    COMPLEX_LENGTH
} ComplexFunction;
Value *complex_function(Builder *builder, Value *x, ComplexFunction function);

bool import_has_complex_input(const Import *import);
// Imports a node that is linear in its inputs of floats, once for each part. Unless it
// `gives_complex`, as a node that takes a shape doesn't, the real part alone is the result.
Value *complex_import_parts(Import *import, Value *(*import_real_node)(Import *),
                            bool gives_complex);
// An Einsum of the node's one or two inputs.
Value *complex_einsum(Import *import, const char *equation);
// An elementwise operator or a MatMul on the node's inputs.
Value *complex_import_operator(Import *import, Operator op);
// An input that is complex or a plain tensor.
Value *complex_input(Import *import, int index);
// The row for a ComplexFunction.
Value *import_complex_function(Import *import);
