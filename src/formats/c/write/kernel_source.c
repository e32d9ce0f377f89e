// Reading the kernels' own source, so that generated code holds just what it uses, and so that
// parameters are printed from the very declarations that the kernels are compiled with.
//
// C declares before use, so a name that begins with nn_, Nn or NN_ belongs to the first definition
// that mentions it.
#include "formats/c/write/writer.h"

#include "base/map.h"

#include <assert.h>
#include <ctype.h>
#include <stdalign.h>
#include <stdlib.h>

typedef struct {
    const char *start, *end; // with the comment above it
    size_t index;
} Definition;

struct KernelSource {
    Arena *arena;
    VECTOR(Definition *) definitions;
    Map owners; // by name
};

static bool is_word_character(char character) {
    return isalnum((unsigned char)character) || character == '_';
}

// The next word before `end` that is outside comments, or an empty one.
static Bytes next_word(const char **at, const char *end) {
    while (*at < end && !is_word_character(**at)) {
        if (string_starts_with(*at, "/*"))
            *at = strstr(*at, "*/") + 2;
        else
            *at += string_starts_with(*at, "//") ? strcspn(*at, "\n") : 1;
    }
    const char *start = *at;
    while (*at < end && is_word_character(**at))
        ++*at;
    return (Bytes){(const uint8_t *)start, (size_t)(*at - start)};
}

static bool is_kernel_name(Bytes word) {
    return bytes_start_with(word, "nn_") || bytes_start_with(word, "Nn") ||
           bytes_start_with(word, "NN_");
}

static void add_definition(KernelSource *source, const char *start, const char *end) {
    Definition *definition = NEW(source->arena, Definition);
    *definition = (Definition){start, end, source->definitions.count};
    PUSH(source->arena, source->definitions, definition);
    for (Bytes word; (word = next_word(&start, end)).size;)
        if (is_kernel_name(word) && !map_find(&source->owners, word))
            *map_slot(&source->owners, word) = definition;
}

// How a line changes the number of open braces and conditionals.
static int nesting_of(const char *line, const char *end) {
    int change = string_starts_with(line, "#if") - string_starts_with(line, "#endif");
    for (; line < end && !string_starts_with(line, "//"); line++)
        change += (*line == '{') - (*line == '}');
    return change;
}

KernelSource *c_kernel_source(Arena *arena) {
    KernelSource *source = NEW(arena, KernelSource);
    *source = (KernelSource){arena, .owners = {.arena = arena}};
    const char *start = (const char *)kernel_source;
    int depth = 0;
    for (const char *line = start, *next; *line; line = next) {
        const char *end = line + strcspn(line, "\n");
        next = end + 1;
        if (depth == 0 && (line == end || string_starts_with(line, "#include") ||
                           string_starts_with(line, "#pragma once"))) {
            start = next;
            continue;
        }
        depth += nesting_of(line, end);
        if (depth == 0 && !string_starts_with(line, "//") && end[-1] != '\\' && end[-1] != ',') {
            add_definition(source, start, next);
            start = next;
        }
    }
    return source;
}

bool c_kernels_define(const KernelSource *source, const char *name) {
    return map_get(&source->owners, name) != NULL;
}

static void mark_mentions(const KernelSource *source, const char *at, const char *end,
                          bool *is_needed) {
    for (Bytes word; (word = next_word(&at, end)).size;) {
        const Definition *owner = is_kernel_name(word) ? map_find(&source->owners, word) : NULL;
        if (owner)
            is_needed[owner->index] = true;
    }
}

void c_append_kernels(Text *text, const KernelSource *source, const char *user) {
    bool *is_needed = NEW_ARRAY(source->arena, bool, source->definitions.count);
    mark_mentions(source, user, user + strlen(user), is_needed);
    for (size_t i = source->definitions.count; i-- > 0;)
        if (is_needed[i])
            mark_mentions(source, source->definitions.items[i]->start,
                          source->definitions.items[i]->end, is_needed);
    for (size_t i = 0; i < source->definitions.count; i++) {
        const Definition *definition = source->definitions.items[i];
        for (const char *line = definition->start; is_needed[i] && line < definition->end;) {
            size_t length = strcspn(line, "\n") + 1;
            if (!string_starts_with(line, "// clang-format"))
                text_append_bytes(text, line, length);
            line += length;
        }
        if (is_needed[i])
            text_append(text, "\n");
    }
}

// A struct of parameters is made of NnSize, float, arrays of NnSize, and other such structs.
typedef struct {
    Text *text;
    const KernelSource *source;
    const char *value;
    size_t offset;
} Printer;

static void align_to(Printer *printer, size_t alignment) {
    printer->offset = (printer->offset + alignment - 1) / alignment * alignment;
}

// Trailing zeroes of an array go without saying.
static void print_sizes(Printer *printer, size_t count) {
    align_to(printer, alignof(NnSize));
    const NnSize *sizes = (const NnSize *)(const void *)(printer->value + printer->offset);
    printer->offset += count * sizeof *sizes;
    while (count > 1 && sizes[count - 1] == 0)
        count--;
    for (size_t i = 0; i < count; i++)
        text_format(printer->text, "%s%td", i ? ", " : "", sizes[i]);
}

static void print_struct(Printer *printer, Bytes name);

// `length` is empty unless the field is an array.
static void print_field(Printer *printer, Bytes type, Bytes length) {
    if (length.size) {
        text_append(printer->text, "{");
        print_sizes(printer, bytes_are(length, "NN_AXES")
                                 ? NN_AXES
                                 : strtoul((const char *)length.data, NULL, 10));
        text_append(printer->text, "}");
    } else if (bytes_are(type, "NnSize")) {
        print_sizes(printer, 1);
    } else if (bytes_are(type, "float")) {
        c_append_float(printer->text,
                       *(const float *)(const void *)(printer->value + printer->offset));
        printer->offset += sizeof(float);
    } else {
        print_struct(printer, type);
    }
}

static void print_struct(Printer *printer, Bytes name) {
    const Definition *definition = map_find(&printer->source->owners, name);
    const char *at = strstr(definition->start, "struct {") + strlen("struct");
    const char *end = strstr(at, "\n}");
    const char *separator = "{";
    align_to(printer, alignof(NnSize));
    for (Bytes type; (type = next_word(&at, end)).size;) {
        do {
            Bytes field = next_word(&at, end), length = {0};
            if (*at == '[') {
                length = next_word(&at, end);
                at++;
            }
            text_format(printer->text, "%s.%.*s = ", separator, (int)field.size,
                        (const char *)field.data);
            print_field(printer, type, length);
            separator = ", ";
        } while (*at == ',');
    }
    align_to(printer, alignof(NnSize));
    text_append(printer->text, "}");
}

void c_append_initializer(Text *text, const KernelSource *source, const char *type,
                          const void *value, size_t size) {
    Printer printer = {text, source, value};
    print_struct(&printer, bytes_of_string(type));
    assert(printer.offset == size);
}
