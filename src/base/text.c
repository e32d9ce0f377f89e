#include "base/text.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *string_from_bytes(Arena *arena, Bytes bytes) {
    char *string = arena_allocate(arena, bytes.size + 1, 1);
    return bytes.size ? memcpy(string, bytes.data, bytes.size) : string;
}

const char *string_copy(Arena *arena, const char *string) {
    return string_from_bytes(arena, bytes_of_string(string));
}

bool string_equal(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool string_starts_with(const char *string, const char *prefix) {
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool string_ends_with(const char *string, const char *suffix) {
    size_t length = strlen(string), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(string + length - suffix_length, suffix) == 0;
}

bool string_equal_in_any_case(const char *a, const char *b) {
    return string_starts_in_any_case(a, b) && !a[strlen(b)];
}

bool string_starts_in_any_case(const char *string, const char *prefix) {
    return bytes_start_in_any_case(
        (Bytes){(const uint8_t *)string, strnlen(string, strlen(prefix))}, prefix);
}

Strings string_split(Arena *arena, const char *string, char separator) {
    Strings pieces = {0};
    for (const char *start = *string ? string : NULL; start;) {
        const char *end = strchr(start, separator);
        size_t size = end ? (size_t)(end - start) : strlen(start);
        PUSH(arena, pieces, string_from_bytes(arena, (Bytes){(const uint8_t *)start, size}));
        start = end ? end + 1 : NULL;
    }
    return pieces;
}

bool strings_have(Strings strings, const char *string) {
    for (size_t i = 0; i < strings.count; i++)
        if (string_equal(strings.items[i], string))
            return true;
    return false;
}

const char *string_join(Arena *arena, const char *const *list, size_t count) {
    enum { MOST_SHOWN = 24 };
    Text text = {.arena = arena};
    for (size_t i = 0; i < count && i <= MOST_SHOWN && list[i]; i++)
        text_format(&text, "%s%s", i ? ", " : "", i < MOST_SHOWN ? list[i] : "...");
    return text_string(&text);
}

int string_index(const char *const *list, const char *string) {
    for (int i = 0; list[i]; i++)
        if (string_equal(list[i], string))
            return i;
    return -1;
}

bool string_to_integer(const char *string, int64_t *integer) {
    char *end;
    errno = 0;
    *integer = strtoll(string, &end, 10);
    return end != string && !*end && !errno;
}

bool string_to_real(const char *string, double *real) {
    char *end;
    *real = strtod(string, &end);
    return end != string && !*end;
}

bool string_to_truth(const char *string, bool *truth) {
    *truth = string_equal_in_any_case(string, "true");
    return *truth || string_equal_in_any_case(string, "false");
}

Bytes bytes_of_string(const char *string) {
    return (Bytes){(const uint8_t *)string, strlen(string)};
}

bool bytes_equal(Bytes a, Bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

bool bytes_are(Bytes bytes, const char *string) {
    return bytes_equal(bytes, bytes_of_string(string));
}

bool bytes_start_with(Bytes bytes, const char *prefix) {
    return bytes_are((Bytes){bytes.data, MINIMUM(bytes.size, strlen(prefix))}, prefix);
}

static int lower_case(uint8_t letter) {
    return letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter;
}

bool bytes_start_in_any_case(Bytes bytes, const char *prefix) {
    for (size_t i = 0; prefix[i]; i++)
        if (i == bytes.size || lower_case(bytes.data[i]) != lower_case((uint8_t)prefix[i]))
            return false;
    return true;
}

bool bytes_contain(Bytes bytes, const char *part) {
    for (size_t at = 0; at < bytes.size; at++) {
        const uint8_t *first = memchr(bytes.data + at, *part, bytes.size - at);
        if (!first)
            break;
        at = (size_t)(first - bytes.data);
        if (bytes_start_with((Bytes){first, bytes.size - at}, part))
            return true;
    }
    return false;
}

Bytes bytes_slice(Context *context, Bytes bytes, uint64_t offset, uint64_t size, const char *what) {
    if (offset > bytes.size || size > bytes.size - offset)
        fail(context,
             "%s needs %" PRIu64 " bytes at offset %" PRIu64 ", but there are only %zu; "
             "the file is truncated or corrupt",
             what, size, offset, bytes.size);
    return (Bytes){offset ? bytes.data + offset : bytes.data, (size_t)size};
}

// Makes room for `size` more bytes and a terminator, and returns where they go.
static char *extend(Text *text, size_t size) {
    if (text->capacity - text->size <= size) {
        size_t capacity = MAXIMUM(2 * text->capacity, text->size + size + 1);
        char *data = arena_allocate(text->arena, capacity, 1);
        if (text->size)
            memcpy(data, text->data, text->size);
        text->data = data;
        text->capacity = capacity;
    }
    text->size += size;
    text->data[text->size] = '\0';
    return text->data + text->size - size;
}

void text_append_bytes(Text *text, const void *data, size_t size) {
    if (size)
        memcpy(extend(text, size), data, size);
}

void text_append(Text *text, const char *string) {
    text_append_bytes(text, string, strlen(string));
}

static void append_formatted(Text *text, const char *format, va_list arguments) {
    char small[256];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(small, sizeof small, format, again);
    va_end(again);
    size_t size = (size_t)MAXIMUM(length, 0);
    if (size < sizeof small)
        text_append_bytes(text, small, size);
    else
        vsnprintf(extend(text, size), size + 1, format, arguments);
}

void text_format(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append_formatted(text, format, arguments);
    va_end(arguments);
}

const char *string_format(Arena *arena, const char *format, ...) {
    Text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    append_formatted(&text, format, arguments);
    va_end(arguments);
    return text_string(&text);
}

// The length of the UTF-8 sequence at `at`, or 0 if it is malformed.
static size_t decode_character(const uint8_t *at, uint32_t *code) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = *at;
    if (*at < 0x80)
        return 1;
    if (*at < 0xC0 || *at >= 0xF8)
        return 0;
    size_t length = *at >= 0xF0 ? 4 : *at >= 0xE0 ? 3 : 2;
    *code &= 0xFFU >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3FU);
    }
    bool is_surrogate = *code >= 0xD800 && *code < 0xE000;
    return *code < smallest[length] || *code > 0x10FFFF || is_surrogate ? 0 : length;
}

bool is_wide_text(Bytes file) {
    return bytes_start_with(file, "\xFF\xFE") || bytes_start_with(file, "\xFE\xFF");
}

Bytes without_byte_order_mark(Bytes file) {
    return bytes_start_with(file, "\xEF\xBB\xBF") ? (Bytes){file.data + 3, file.size - 3} : file;
}

Bytes text_of_file(Context *context, Bytes file) {
    REQUIRE(context, !is_wide_text(file), "the text is in UTF-16; save it as UTF-8");
    Bytes text = without_byte_order_mark(file);
    for (size_t at = 0, line = 1, length = 1; at < text.size; at += length) {
        length = text.data[at] && text.data[at] < 0x80;
        line += text.data[at] == '\n';
        if (length)
            continue;
        uint8_t ahead[4] = {0};
        uint32_t code = 0;
        memcpy(ahead, text.data + at, MINIMUM(text.size - at, sizeof ahead));
        length = decode_character(ahead, &code);
        REQUIRE(context, length && code,
                "line %zu is not text in UTF-8, as it has the byte 0x%02X; save the file as UTF-8",
                line, ahead[0]);
    }
    return text;
}

// C0 and C1, and the codes that turn text around or break its line.
static bool is_control_code(uint32_t code) {
    static const uint32_t ranges[][2] = {{0, 0x1F},        {0x7F, 0x9F},     {0x61C, 0x61C},
                                         {0x200E, 0x200F}, {0x2028, 0x202E}, {0x2066, 0x2069}};
    for (size_t i = 0; i < COUNT_OF(ranges) && code >= ranges[i][0]; i++)
        if (code <= ranges[i][1])
            return true;
    return false;
}

void text_append_quoted(Text *text, const char *string) {
    text_append(text, "\"");
    for (const uint8_t *at = (const uint8_t *)string; *at;) {
        uint32_t code;
        size_t length = decode_character(at, &code);
        if (!length || is_control_code(code))
            text_format(text, "\\u%04x", length ? code : 0xFFFD);
        else if (code == '"' || code == '\\')
            text_format(text, "\\%c", *at);
        else
            text_append_bytes(text, at, length);
        at += MAXIMUM(length, 1);
    }
    text_append(text, "\"");
}

static void append_printable(Text *text, const char *string, bool keeps_lines) {
    for (const uint8_t *at = (const uint8_t *)string; *at;) {
        uint32_t code;
        size_t length = decode_character(at, &code);
        if (length && ((keeps_lines && code == '\n') || !is_control_code(code))) {
            text_append_bytes(text, at, length);
            at += length;
        } else {
            text_format(text, "\\x%02x", *at++);
        }
    }
}

void text_append_printable(Text *text, const char *string) {
    append_printable(text, string, true);
}

void text_append_in_line(Text *text, const char *string) {
    append_printable(text, string, false);
}

static void append_shortest(Text *text, double real, bool is_float) {
    char digits[40];
    for (int precision = is_float ? FLT_DIG : DBL_DIG; precision <= DBL_DECIMAL_DIG; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, real);
        if (is_float ? strtof(digits, NULL) == (float)real : strtod(digits, NULL) == real)
            break;
    }
    text_append(text, digits);
}

void text_append_double(Text *text, double real) {
    append_shortest(text, real, false);
}

void text_append_float(Text *text, float real) {
    append_shortest(text, real, true);
}

const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}

Bytes text_bytes(const Text *text) {
    return (Bytes){(const uint8_t *)text_string(text), text->size};
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void strings_sort(Strings strings) {
    if (strings.count)
        qsort(strings.items, strings.count, sizeof *strings.items, compare_strings);
}
