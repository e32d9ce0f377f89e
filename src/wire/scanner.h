// The tokens of protobuf's text format, which suit JSON and Python's literals too: words and
// numbers, strings with C's escapes, and single signs, between white space and # comments.
#pragma once

#include "base/text.h"

typedef enum { TOKEN_END, TOKEN_WORD, TOKEN_STRING, TOKEN_SIGN } TokenKind;

typedef struct {
    TokenKind kind;
    Bytes text; // as in the file
    int line;
    const uint8_t *line_start;
} Token;

typedef struct {
    Arena *arena;
    Token token; // the next one to be taken
    const uint8_t *end;
    char word[128];
} Scanner;

// Takes `text` as text_of_file does.
Scanner scanner_start(Arena *arena, Bytes text);
void scanner_advance(Scanner *scanner);
bool scanner_sees(const Scanner *scanner, char sign);
// Takes `sign` if it comes next.
bool scanner_accept(Scanner *scanner, char sign);
void scanner_expect(Scanner *scanner, char sign);
// The current word or number until the next call, or "" for any other token. It is not taken.
const char *scanner_word(Scanner *scanner);
// Takes the current token, which must be a string. The result has no escapes, and is terminated.
Bytes scanner_take_string(Scanner *scanner);
// The same for any number of adjacent strings, which are joined.
Bytes scanner_take_strings(Scanner *scanner);

// Both give the line and column of the current token.
_Noreturn void scanner_fail(const Scanner *scanner, const char *cause);
_Noreturn void scanner_fail_expecting(const Scanner *scanner, const char *expected);
