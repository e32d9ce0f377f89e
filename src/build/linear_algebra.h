// Inverses, determinants and factors of small matrices, [..., n, n], spelled out step by step.
#pragma once

#include "build/builder.h"

// Each row costs a dozen nodes.
enum { LARGEST_SOLVED_MATRIX = 64 };

Value *build_identity_matrix(Builder *builder, Element element, Dim rows, Dim columns);
// x with a x = b, for b [..., n, k]. Leading axes broadcast. A singular matrix gives no finite x.
Value *build_solved(Builder *builder, Value *a, Value *b);
Value *build_inverse(Builder *builder, Value *a);
Value *build_determinant(Builder *builder, Value *a);
// A bundle of the determinant's sign, and the logarithm of its magnitude.
Value *build_log_determinant(Builder *builder, Value *a);
// `a` with zeroes outside a triangle.
Value *build_triangular(Builder *builder, Value *a, bool is_upper);
// The lower triangular l with l l' = a. Only the lower triangle of `a` counts.
Value *build_cholesky(Builder *builder, Value *a);
