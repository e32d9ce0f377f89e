// Arithmetic on tensors, written as text. It keeps an importer that is only a formula to one line:
//
//     FORMULA(builder, "a b: d = Abs(a - b); d < 1 ? d^2 / 2 : d - 0.5", x, y)
//
// A formula is some definitions, each ended by a semicolon, and then its results between commas.
// `name ?= value` defines a name only if it has no value yet. The operators are C's, with ^ for a
// power, and & and | on truths. They broadcast, and cast nothing but a condition. A function is
//
// - an elementwise operator of the graph that needs no attribute, such as Exp or Maximum;
// - one of build/functions.c, such as LogGamma;
// - Polynomial(x, a, b, ...) = a + b x + ..., Sum(x) over the last axis, or Number(truth).
//
// Formulas are the program's own text, and never come from a model.
#pragma once

#include "build/builder.h"

typedef struct {
    Builder *builder;
    Element element; // of the formula's numbers, which include `pi`, `inf` and `nan`
    // The value of a name that the formula doesn't define, or NULL. It is asked once for each.
    Value *(*find)(void *user, const char *name);
    void *user;
} FormulaScope;

// The result, or a bundle if there are several.
Value *build_formula_in(const FormulaScope *scope, const char *formula);

// The formula begins with the names of the operands and a colon. Numbers take the first's element.
Value *build_formula(Builder *builder, const char *formula, Value *const *operands);
#define FORMULA(builder, formula, ...) build_formula(builder, formula, (Value *[]){__VA_ARGS__})

// The formula of a function of build/functions.c, or NULL.
const char *formula_of_function(const char *name);
