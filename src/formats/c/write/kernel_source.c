// Reading the kernels' own source, so that generated code holds just what it uses.
//
// C declares before use, so a name that begins with nn_, Nn or NN_ belongs to the first definition
// that mentions it. The sections of all instruction sets that share a guard, such as NN_HAS_FLOATS,
// define the same names, and so are needed together.
#include "formats/c/write/writer.h"

#include "base/map.h"

#include <ctype.h>

typedef struct Definition {
    const char *start, *end; // with the comment above it
    size_t index;
    bool is_offered;            // not of an instruction set that the processor lacks
    struct Definition *sibling; // the next section with the same guard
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

// A section's first name is its guard.
static void add_definition(KernelSource *source, Definition found, bool is_section) {
    Definition *definition = COPY_ARRAY(source->arena, Definition, &found, 1), *owner = definition;
    definition->index = source->definitions.count;
    PUSH(source->arena, source->definitions, definition);
    for (Bytes word; (word = next_word(&found.start, found.end)).size;) {
        if (!is_kernel_name(word))
            continue;
        Definition **slot = (Definition **)map_slot(&source->owners, word);
        if (is_section && *slot) {
            owner = *slot;
            definition->sibling = owner->sibling;
            owner->sibling = definition;
        }
        is_section = false;
        *slot = *slot ? *slot : owner;
    }
}

// How a line changes the number of open braces and conditionals.
static int nesting_of(const char *line, const char *end) {
    int change = string_starts_with(line, "#if") - string_starts_with(line, "#endif");
    for (; line < end && !string_starts_with(line, "//"); line++)
        change += (*line == '{') - (*line == '}');
    return change;
}

static void add_header(KernelSource *source, const KernelHeader *header,
                       const Processor *processor) {
    const char *start = (const char *)header->text, *name = path_name(header->name);
    bool is_set = string_starts_with(header->name, "isa/");
    bool is_offered =
        !is_set || processor_has(processor, string_format(source->arena, "%.*s",
                                                          (int)strcspn(name, "."), name));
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
            add_definition(source, (Definition){start, next, .is_offered = is_offered}, is_set);
            start = next;
        }
    }
}

KernelSource *c_kernel_source(Arena *arena, const Processor *processor) {
    KernelSource *source = NEW(arena, KernelSource);
    *source = (KernelSource){arena, .owners = {.arena = arena}};
    for (const KernelHeader *header = kernel_headers; header->name; header++)
        add_header(source, header, processor);
    return source;
}

bool c_kernels_define(const KernelSource *source, const char *name) {
    return map_get(&source->owners, name) != NULL;
}

static void mark_mentions(const KernelSource *source, const char *at, const char *end,
                          bool *is_needed) {
    for (Bytes word; (word = next_word(&at, end)).size;) {
        const Definition *owner = is_kernel_name(word) ? map_find(&source->owners, word) : NULL;
        for (; owner; owner = owner->sibling)
            if (owner->is_offered && !is_needed[owner->index]) {
                is_needed[owner->index] = true;
                mark_mentions(source, owner->start, owner->end, is_needed);
            }
    }
}

void c_append_kernels(Text *text, const KernelSource *source, const char *user) {
    bool *is_needed = NEW_ARRAY(source->arena, bool, source->definitions.count);
    mark_mentions(source, user, user + strlen(user), is_needed);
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
