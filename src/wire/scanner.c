#include "wire/scanner.h"

#include <limits.h>
#include <string.h>

// The value of a digit or letter, and 36 for anything else.
static unsigned digit_value(uint8_t byte) {
    unsigned letter = (byte | 0x20U) - 'a';
    return byte >= '0' && byte <= '9' ? byte - (unsigned)'0' : letter < 26 ? letter + 10 : 36;
}

static bool is_word_byte(uint8_t byte) {
    return digit_value(byte) < 36 || byte == '_' || byte == '.';
}

static bool is_line_break(const uint8_t *at, const uint8_t *end) {
    return *at == '\n' || (*at == '\r' && (at + 1 == end || at[1] != '\n'));
}

static const uint8_t *skip_space(Scanner *scanner, const uint8_t *at) {
    for (bool in_comment = false; at < scanner->end; at++) {
        if (is_line_break(at, scanner->end)) {
            in_comment = false;
            scanner->token.line += scanner->token.line < INT_MAX;
            scanner->token.line_start = at + 1;
        } else if (*at == '#') {
            in_comment = true;
        } else if (*at == 0xC2 && at + 1 < scanner->end && at[1] == 0xA0) {
            at++; // the no-break space that comes with text copied from a web page
        } else if (!in_comment && *at != ' ' && (*at < '\t' || *at > '\r')) {
            break;
        }
    }
    return at;
}

static const uint8_t *end_of_word(const Scanner *scanner, const uint8_t *at) {
    bool is_number = digit_value(*at) < 10 || *at == '.';
    for (at++; at < scanner->end; at++) {
        bool signs_exponent = is_number && (*at == '-' || *at == '+') && (at[-1] | 0x20) == 'e';
        if (!is_word_byte(*at) && !signs_exponent)
            break;
    }
    return at;
}

static const uint8_t *end_of_string(const Scanner *scanner, const uint8_t *start) {
    for (const uint8_t *at = start + 1; at < scanner->end && *at != '\n'; at++) {
        if (*at == *start)
            return at + 1;
        at += *at == '\\' && at + 1 < scanner->end;
    }
    scanner_fail(scanner, "a string has no closing quote");
}

void scanner_advance(Scanner *scanner) {
    Token *token = &scanner->token;
    const uint8_t *start = skip_space(scanner, token->text.data + token->text.size), *end = start;
    token->text = (Bytes){start, 0};
    if (start == scanner->end) {
        token->kind = TOKEN_END;
    } else if (is_word_byte(*start)) {
        token->kind = TOKEN_WORD;
        end = end_of_word(scanner, start);
    } else if (*start == '"' || *start == '\'') {
        token->kind = TOKEN_STRING;
        end = end_of_string(scanner, start);
    } else {
        token->kind = TOKEN_SIGN;
        end++;
    }
    token->text.size = (size_t)(end - start);
}

Scanner scanner_start(Arena *arena, Bytes text) {
    text = text.size ? text_of_file(arena_context(arena), text) : bytes_of_string("");
    const uint8_t *start = text.data;
    Scanner scanner = {
        arena, {.text = {start, 0}, .line = 1, .line_start = start}, text.data + text.size};
    scanner_advance(&scanner);
    return scanner;
}

bool scanner_sees(const Scanner *scanner, char sign) {
    return scanner->token.kind == TOKEN_SIGN && *scanner->token.text.data == (uint8_t)sign;
}

bool scanner_accept(Scanner *scanner, char sign) {
    bool is_next = scanner_sees(scanner, sign);
    if (is_next)
        scanner_advance(scanner);
    return is_next;
}

void scanner_expect(Scanner *scanner, char sign) {
    if (!scanner_accept(scanner, sign))
        scanner_fail_expecting(scanner, (char[]){'\'', sign, '\'', '\0'});
}

const char *scanner_word(Scanner *scanner) {
    Bytes text = scanner->token.text;
    if (scanner->token.kind != TOKEN_WORD)
        return "";
    if (text.size >= sizeof scanner->word)
        return string_from_bytes(scanner->arena, text);
    scanner->word[text.size] = '\0';
    return memcpy(scanner->word, text.data, text.size);
}

// Takes between `least` and `most` digits. The string's closing quote keeps `at` within bounds.
static uint32_t take_digits(const Scanner *scanner, const uint8_t **at, unsigned base, int least,
                            int most) {
    uint32_t value = 0;
    int count = 0;
    for (; count < most && digit_value(**at) < base; count++)
        value = value * base + digit_value(*(*at)++);
    if (count < least)
        scanner_fail(scanner, "a string has an escape that is unknown or cut short");
    return value;
}

static uint8_t *put_utf8(uint8_t *target, uint32_t code) {
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *target++ = (uint8_t)(leads[more] | code >> 6 * more);
    while (more--)
        *target++ = (uint8_t)(0x80 | (code >> 6 * more & 0x3F));
    return target;
}

static uint32_t take_character(const Scanner *scanner, const uint8_t **at) {
    int digits = *(*at)++ == 'u' ? 4 : 8;
    uint32_t code = take_digits(scanner, at, 16, digits, digits);
    if (code >> 10 == 0xD800 >> 10 && (*at)[0] == '\\' && (*at)[1] == 'u') {
        *at += 2;
        code = 0x10000 + ((code & 0x3FF) << 10 | (take_digits(scanner, at, 16, 4, 4) & 0x3FF));
    }
    if (code > 0x10FFFF)
        scanner_fail(scanner, "a string has an escape that is no character");
    return code;
}

// Takes what follows a backslash.
static uint8_t *unescape(const Scanner *scanner, const uint8_t **at, uint8_t *target) {
    static const char letters[] = "abfnrtv\\'\"?/", meanings[] = "\a\b\f\n\r\t\v\\'\"?/";
    const char *letter = memchr(letters, **at, sizeof letters - 1);
    if (**at == 'u' || **at == 'U')
        return put_utf8(target, take_character(scanner, at));
    if (letter) {
        ++*at;
        *target = (uint8_t)meanings[letter - letters];
    } else if (**at == 'x' || **at == 'X') {
        ++*at;
        *target = (uint8_t)take_digits(scanner, at, 16, 1, 2);
    } else {
        *target = (uint8_t)take_digits(scanner, at, 8, 1, 3);
    }
    return target + 1;
}

// Returns the end of what it wrote, which is shorter than the token.
static uint8_t *take_string_into(Scanner *scanner, uint8_t *target) {
    Bytes text = scanner->token.text;
    for (const uint8_t *at = text.data + 1; at < text.data + text.size - 1;) {
        if (*at++ == '\\')
            target = unescape(scanner, &at, target);
        else
            *target++ = at[-1];
    }
    scanner_advance(scanner);
    return target;
}

Bytes scanner_take_string(Scanner *scanner) {
    uint8_t *start = NEW_ARRAY(scanner->arena, uint8_t, scanner->token.text.size);
    return (Bytes){start, (size_t)(take_string_into(scanner, start) - start)};
}

Bytes scanner_take_strings(Scanner *scanner) {
    size_t most = 0;
    for (Scanner ahead = *scanner; ahead.token.kind == TOKEN_STRING; scanner_advance(&ahead))
        most += ahead.token.text.size;
    uint8_t *start = NEW_ARRAY(scanner->arena, uint8_t, most), *target = start;
    while (scanner->token.kind == TOKEN_STRING)
        target = take_string_into(scanner, target);
    return (Bytes){start, (size_t)(target - start)};
}

_Noreturn void scanner_fail(const Scanner *scanner, const char *cause) {
    const Token *token = &scanner->token;
    fail(arena_context(scanner->arena), "line %d, column %td: %s", token->line,
         token->text.data - token->line_start + 1, cause);
}

_Noreturn void scanner_fail_expecting(const Scanner *scanner, const char *expected) {
    enum { LONGEST_QUOTE = 40 };
    Bytes text = scanner->token.text;
    Text cause = {.arena = scanner->arena};
    text_format(&cause, "expected %s, but found ", expected);
    if (!text.size)
        text_append(&cause, "the end of the text");
    else if (*text.data < ' ' || *text.data > '~')
        text_format(&cause, "the byte 0x%02x", *text.data);
    else
        text_format(&cause, "'%.*s'", (int)MINIMUM(text.size, LONGEST_QUOTE), text.data);
    scanner_fail(scanner, text_string(&cause));
}
