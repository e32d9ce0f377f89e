// Complex numbers. No target needs them: inside a reader a complex tensor is a handle to its two
// parts, and what is computed from it becomes real arithmetic on those.
#pragma once

#include "build/builder.h"

// Both have one shape. An imaginary part that is known to be zero is NULL.
typedef struct {
    Value *real, *imaginary;
} Complex;

// Broadcasts the parts against each other. `imaginary` may be NULL.
Value *build_complex(Builder *builder, Value *real, Value *imaginary);
Value *build_polar(Builder *builder, Value *length, Value *angle);
// The parts of a complex value, or of a real one.
Complex complex_parts(Value *value);
// Never NULL.
Value *build_imaginary_part(Builder *builder, Value *value);
Value *build_conjugate(Builder *builder, Value *value);
Value *build_angle(Builder *builder, Value *value);
// A complex value whose parts have that element.
Value *build_complex_cast(Builder *builder, Value *value, Element element);

// To and from a last axis of parts, as build/fourier.h has it. A real value has only one there.
Value *build_pairs(Builder *builder, Value *value);
Value *build_from_pairs(Builder *builder, Value *pairs);

// Whether build_complex_operator has the operator.
bool complex_has_operator(Operator op);
// An elementwise operator, or MatMul as in NumPy. `b` is NULL for one that takes one operand.
Value *build_complex_operator(Builder *builder, Operator op, Value *a, Value *b);
