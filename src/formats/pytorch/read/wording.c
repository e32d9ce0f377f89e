// A condition on sizes as its user would write it, such as `x.shape[2] % 8 == 0`.
#include "formats/pytorch/read/interface.h"
#include "wire/scanner.h"

#include <string.h>

const char *pytorch_guard_in_words(Context *context, const char *guard) {
    Text words = {.arena = context->arena};
    while (*guard) {
        const char *end = string_starts_with(guard, "L['") ? strstr(guard, "']") : NULL;
        bool is_size = string_starts_with(guard, ".size()");
        if (end)
            text_append_bytes(&words, guard + strlen("L['"), (size_t)(end - guard) - strlen("L['"));
        else
            text_append_bytes(&words, is_size ? ".shape" : guard, is_size ? strlen(".shape") : 1);
        guard = end ? end + strlen("']") : guard + (is_size ? strlen(".size()") : 1);
    }
    return text_string(&words);
}

// SymPy's classes that Python writes between their operands. The later ones bind more tightly.
static const char *const infixes[][2] = {
    {"Or", "or"},       {"And", "and"},        {"Equality", "=="},      {"Unequality", "!="},
    {"LessThan", "<="}, {"GreaterThan", ">="}, {"StrictLessThan", "<"}, {"StrictGreaterThan", ">"},
    {"Add", "+"},       {"Mul", "*"},          {"FloorDiv", "//"},      {"Mod", "%"},
    {"PythonMod", "%"}};
enum { FIRST_PRODUCT = 9, DEEPEST_TERM = 32 };

typedef struct {
    const Map *places;
    const char *expression;
    Scanner scanner;
    Text words;
} Wording;

static void append_term(Wording *wording, int outer, int depth) {
    Scanner *scanner = &wording->scanner;
    Text *words = &wording->words;
    const char *head = string_copy(words->arena, scanner_word(scanner));
    REQUIRE(arena_context(words->arena), depth < DEEPEST_TERM, "it is nested too deeply");
    scanner_advance(scanner);
    scanner_expect(scanner, '(');
    if (string_equal(head, "Symbol") || string_equal(head, "Integer")) {
        text_append(words, scanner_accept(scanner, '-') ? "-" : "");
        const char *name =
            *head == 'S' ? (const char *)scanner_take_string(scanner).data : scanner_word(scanner);
        text_append(words, map_get(wording->places, name) ? map_get(wording->places, name) : name);
        while (scanner->token.kind != TOKEN_END && !scanner_accept(scanner, ')'))
            scanner_advance(scanner);
        return;
    }
    int own = (int)COUNT_OF(infixes) - 1;
    while (own >= 0 && !string_equal(infixes[own][0], head))
        own--;
    bool has_brackets = own < 0 || own <= outer || outer >= FIRST_PRODUCT;
    text_format(words, "%s%s", own < 0 ? head : "", has_brackets ? "(" : "");
    append_term(wording, own, depth + 1);
    while (scanner_accept(scanner, ',')) {
        text_format(words, own < 0 ? "%s " : " %s ", own < 0 ? "," : infixes[own][1]);
        append_term(wording, own, depth + 1);
    }
    scanner_expect(scanner, ')');
    text_append(words, has_brackets ? ")" : "");
}

static void append_expression(void *argument) {
    Wording *wording = argument;
    wording->scanner = scanner_start(wording->words.arena, bytes_of_string(wording->expression));
    append_term(wording, -1, 0);
}

const char *pytorch_expression_in_words(const Interface *interface, const char *expression) {
    Context *context = interface->reading->context;
    Wording wording = {&interface->places, expression, .words = {.arena = context->arena}};
    return attempt(context, append_expression, &wording) ? text_string(&wording.words) : expression;
}
