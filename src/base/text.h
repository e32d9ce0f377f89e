// Strings in arenas, and a builder for longer text.
#pragma once

#include "base/arena.h"

typedef VECTOR(const char *) Strings;

const char *string_copy(Arena *arena, const char *string);
const char *string_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2);
// A terminated copy; it ends early if the bytes hold a zero.
const char *string_from_bytes(Arena *arena, Bytes bytes);
// NULL equals only NULL.
bool string_equal(const char *a, const char *b);
bool string_starts_with(const char *string, const char *prefix);
bool string_ends_with(const char *string, const char *suffix);
// Only ASCII's letters have cases.
bool string_equal_in_any_case(const char *a, const char *b);
bool string_starts_in_any_case(const char *string, const char *prefix);
// The pieces between separators; none for an empty string.
Strings string_split(Arena *arena, const char *string, char separator);
bool strings_have(Strings strings, const char *string);
void strings_sort(Strings strings);
// "a, b, c", from `count` strings or those before a NULL. A long list is cut short.
const char *string_join(Arena *arena, const char *const *list, size_t count);
// The position of `string` in a list that ends with NULL, or -1.
int string_index(const char *const *list, const char *string);
// Both want the whole string to be the number.
bool string_to_integer(const char *string, int64_t *integer);
bool string_to_real(const char *string, double *real);
// Takes "true" and "false", in any case.
bool string_to_truth(const char *string, bool *truth);

Bytes bytes_of_string(const char *string);
bool bytes_equal(Bytes a, Bytes b);
bool bytes_are(Bytes bytes, const char *string);
bool bytes_start_with(Bytes bytes, const char *prefix);
bool bytes_start_in_any_case(Bytes bytes, const char *prefix);
// `part` is short, and not empty.
bool bytes_contain(Bytes bytes, const char *part);
// The `size` bytes at `offset`. Fails, naming `what`, if they are not all there.
Bytes bytes_slice(Context *context, Bytes bytes, uint64_t offset, uint64_t size, const char *what);

// Start one as `Text text = {.arena = arena}`. It may hold any bytes.
typedef struct {
    Arena *arena;
    char *data;
    size_t size, capacity;
} Text;

// What a text file says: its bytes without a byte-order mark. Fails unless they are UTF-8.
Bytes text_of_file(Context *context, Bytes file);
// Whether the file begins with the mark of UTF-16 or UTF-32, as no binary model does.
bool is_wide_text(Bytes file);
Bytes without_byte_order_mark(Bytes file);

void text_append(Text *text, const char *string);
void text_append_bytes(Text *text, const void *data, size_t size);
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2);
// In double quotes, escaped as JSON wants. Bytes that are not UTF-8 become U+FFFD.
void text_append_quoted(Text *text, const char *string);
// Safe for a terminal: control codes other than newline, and bytes that are not UTF-8, become \xNN.
void text_append_printable(Text *text, const char *string);
// The same, and newlines too, so that a name can't pass for a line of its own.
void text_append_in_line(Text *text, const char *string);
// The shortest decimal that reads back as the same double, or as the same float.
void text_append_double(Text *text, double real);
void text_append_float(Text *text, float real);
// Terminated, and valid until the next append.
const char *text_string(const Text *text);
Bytes text_bytes(const Text *text);
