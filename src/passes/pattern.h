// Matching nodes against a pattern that is written as text:
//
//     pattern_matches(y, "Divide(e=Exp(x), Sum(e))", &match)
//
// - `Name(a, b)` is a node with that operator and those operands, in either order if it commutes.
//   Sum, Mean and Peak are Reduces that keep their axes, which are the same throughout a match.
//   Relu is that Clip.
// - A small letter is any value, and the same one wherever it stands. `e=Exp(x)` names a node's.
// - A digit is a constant that holds that one number, and `#a` one that holds any.
// - `Relu(v) | v` is the first of them that matches. Parentheses group.
//
// No quantized node matches. Patterns are the program's own text, and never come from a model.
#pragma once

#include "build/builder.h"

enum { PATTERN_LETTERS = 26 };

// Start with all zeroes. Letters that an earlier match has bound, or the caller, stay bound.
typedef struct {
    Value *values[PATTERN_LETTERS];
    double numbers[PATTERN_LETTERS];
    Axes axes; // of the Reduces
} PatternMatch;

#define BOUND(match, letter) ((match).values[(letter) - 'a'])
#define NUMBER(match, letter) ((match).numbers[(letter) - 'a'])

// Changes `match` only if it succeeds. Accepts a NULL value.
bool pattern_matches(const Value *value, const char *pattern, PatternMatch *match);
