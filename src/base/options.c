#include "base/options.h"

#include <inttypes.h>
#include <math.h>

bool settings_have(const Setting *list, const char *name) {
    while (list && list->name && !string_equal(list->name, name))
        list++;
    return list && list->name;
}

const char *option_text(const Options *options, const char *name) {
    for (size_t i = options->count; i-- > 0;)
        if (string_equal(options->items[i].name, name))
            return options->items[i].value;
    return NULL;
}

Strings option_texts(Context *context, const Options *options, const char *name) {
    Strings values = {0};
    for (size_t i = 0; i < options->count; i++)
        if (string_equal(options->items[i].name, name))
            PUSH(context->arena, values, options->items[i].value);
    return values;
}

int64_t option_integer(Context *context, const Options *options, const char *name, int64_t fallback,
                       int64_t low, int64_t high) {
    const char *text = option_text(options, name);
    int64_t integer = fallback;
    if (text && (!string_to_integer(text, &integer) || integer < low || integer > high))
        fail_usage(context, "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                   name, low, high, text);
    return integer;
}

double option_real(Context *context, const Options *options, const char *name, double fallback) {
    const char *text = option_text(options, name);
    double real = fallback;
    if (text && (!string_to_real(text, &real) || !isfinite(real)))
        fail_usage(context, "--%s takes a number, not '%s'", name, text);
    return real;
}

int option_choice(Context *context, const Options *options, const char *name,
                  const char *const *choices, int fallback) {
    const char *text = option_text(options, name);
    int choice = text ? string_index(choices, text) : fallback;
    if (text && choice < 0)
        fail_usage(context, "--%s takes one of %s, not '%s'", name,
                   string_join(context->arena, choices, SIZE_MAX), text);
    return choice;
}
