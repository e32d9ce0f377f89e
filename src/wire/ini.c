#include "wire/ini.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

enum { END = -1 };

typedef struct {
    Context *context;
    const uint8_t *at, *end, *line_start;
    int line;
} Cursor;

static Cursor cursor_at_start(Context *context, Bytes text) {
    const uint8_t *start = text.data;
    return (Cursor){context, start, text.size ? text.data + text.size : start, start, 1};
}

static int peek(const Cursor *cursor) {
    return cursor->at < cursor->end ? *cursor->at : END;
}

static bool is_blank(int byte) {
    return byte == ' ' || byte == '\t' || byte == '\f' || byte == '\v';
}

static bool ends_line(int byte) {
    return byte == END || byte == '\n' || byte == '\r';
}

static bool ends_content(int byte) {
    return ends_line(byte) || byte == '#' || byte == ';';
}

static void skip_blanks(Cursor *cursor) {
    while (is_blank(peek(cursor)))
        cursor->at++;
}

static void next_line(Cursor *cursor) {
    while (!ends_line(peek(cursor)))
        cursor->at++;
    cursor->at += peek(cursor) == '\r';
    cursor->at += peek(cursor) == '\n';
    cursor->line_start = cursor->at;
    cursor->line += cursor->line < INT_MAX;
}

_Noreturn static void fail_here(const Cursor *cursor, const char *cause) {
    fail(cursor->context, "line %d, column %td: %s", cursor->line,
         cursor->at - cursor->line_start + 1, cause);
}

// Takes a backslash that ends its line.
static bool accept_continuation(Cursor *cursor) {
    if (peek(cursor) != '\\')
        return false;
    Cursor after = *cursor;
    after.at++;
    skip_blanks(&after);
    if (!ends_line(peek(&after)))
        return false;
    next_line(&after);
    *cursor = after;
    return true;
}

// The trimmed text before `stop` or the line's end, or before a comment unless `is_quoted`.
static const char *take_until(Cursor *cursor, int stop, bool is_quoted) {
    Text text = {.arena = cursor->context->arena};
    skip_blanks(cursor);
    while (peek(cursor) != stop && !(is_quoted ? ends_line : ends_content)(peek(cursor))) {
        if (!accept_continuation(cursor))
            text_append_bytes(&text, cursor->at++, 1);
    }
    while (text.size && is_blank(text.data[text.size - 1]))
        text.size--;
    return string_from_bytes(text.arena, text_bytes(&text));
}

static void expect(Cursor *cursor, int sign, const char *cause) {
    if (peek(cursor) != sign)
        fail_here(cursor, cause);
    cursor->at++;
}

static IniSection take_heading(Cursor *cursor) {
    IniSection section = {.line = cursor->line};
    cursor->at++;
    section.name = take_until(cursor, ']', false);
    if (!*section.name)
        fail_here(cursor, "expected the name of a section");
    expect(cursor, ']', "expected ']' after the name of the section");
    return section;
}

static IniEntry take_entry(Cursor *cursor) {
    IniEntry entry = {.line = cursor->line};
    entry.key = take_until(cursor, '=', false);
    if (!*entry.key)
        fail_here(cursor, "expected a key before '='");
    expect(cursor, '=', "expected '=' and a value after the key");
    skip_blanks(cursor);
    int quote = peek(cursor);
    bool is_quoted = quote == '"' || quote == '\'';
    cursor->at += is_quoted;
    entry.value = take_until(cursor, is_quoted ? quote : END, is_quoted);
    if (is_quoted)
        expect(cursor, quote, "expected the closing quote");
    return entry;
}

IniSections ini_parse(Context *context, Bytes text) {
    IniSections sections = {0};
    for (Cursor cursor = cursor_at_start(context, text_of_file(context, text));
         peek(&cursor) != END; next_line(&cursor)) {
        skip_blanks(&cursor);
        if (ends_content(peek(&cursor)))
            continue;
        if (peek(&cursor) == '[')
            PUSH(context->arena, sections, take_heading(&cursor));
        else if (sections.count)
            PUSH(context->arena, sections.items[sections.count - 1].entries, take_entry(&cursor));
        else
            fail_here(&cursor, "expected a [section] before this");
        skip_blanks(&cursor);
        if (!ends_content(peek(&cursor)))
            fail_here(&cursor, "expected the end of the line");
    }
    return sections;
}

bool ini_has_section(Bytes text, const char *name) {
    enum { MOST_SEARCHED = 1 << 20 };
    text.size = text.size ? strnlen((const char *)text.data, MINIMUM(text.size, MOST_SEARCHED)) : 0;
    size_t length = strlen(name);
    for (Cursor cursor = cursor_at_start(NULL, without_byte_order_mark(text)); peek(&cursor) != END;
         next_line(&cursor)) {
        skip_blanks(&cursor);
        if (peek(&cursor) != '[')
            continue;
        cursor.at++;
        skip_blanks(&cursor);
        if ((size_t)(cursor.end - cursor.at) < length ||
            strncasecmp((const char *)cursor.at, name, length) != 0)
            continue;
        cursor.at += length;
        skip_blanks(&cursor);
        if (peek(&cursor) == ']' || ends_content(peek(&cursor)))
            return true;
    }
    return false;
}

Strings ini_items(Arena *arena, const char *value) {
    Strings items = {0};
    char *item = arena_allocate(arena, strlen(value) + 1, 1), *end = item;
    do {
        if (*value && *value != ',' && !is_blank(*value)) {
            *end++ = *value;
        } else if (!is_blank(*value) && end > item) {
            PUSH(arena, items, item);
            item = ++end;
        }
    } while (*value++);
    return items;
}
