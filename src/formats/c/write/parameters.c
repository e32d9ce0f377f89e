// The kernels' parameters as constants of C.
#include "formats/c/write/writer.h"

#include <inttypes.h>

static bool is_zero(const char *bytes, size_t size) {
    while (size > 0 && !bytes[size - 1])
        size--;
    return size == 0;
}

static void append_struct(Text *text, const KernelField *fields, const char *value);

static void append_item(Text *text, const KernelField *field, const char *item) {
    if (field->members)
        append_struct(text, field->members, item);
    else if (field->is_float)
        c_append_float(text, *(const float *)(const void *)item);
    else if (field->size == sizeof(int32_t))
        text_format(text, "%" PRId32, nn_word_at(item));
    else
        text_format(text, "%td", *(const NnSize *)(const void *)item);
}

// How many of a field's items there are up to the last that isn't zero.
static size_t items_to_print(const KernelField *field, const char *owner) {
    size_t count = MAXIMUM(field->length, 1);
    for (bool prints = false; count > 0 && !prints; count -= !prints) {
        const char *item = owner + field->offset + (count - 1) * field->size;
        prints = !field->members && !is_zero(item, field->size);
        for (const KernelField *member = field->members; member && member->name && !prints;
             member++)
            prints = items_to_print(member, item) > 0;
    }
    return count;
}

// Zeroes go without saying, but C wants at least one member.
static void append_struct(Text *text, const KernelField *fields, const char *value) {
    size_t start = text->size;
    for (const KernelField *field = fields; field->name; field++) {
        size_t count = MAXIMUM(items_to_print(field, value), !field[1].name && text->size == start);
        if (!count)
            continue;
        text_format(text, "%s.%s = %s", text->size == start ? "{" : ", ", field->name,
                    field->length ? "{" : "");
        for (size_t i = 0; i < count; i++) {
            text_append(text, i ? ", " : "");
            append_item(text, field, value + field->offset + i * field->size);
        }
        text_append(text, field->length ? "}" : "");
    }
    text_append(text, "}");
}

const char *c_parameters(Text *definitions, Map *defined, const KernelInfo *info, const void *value,
                         const char *name) {
    Text initializer = {.arena = definitions->arena};
    append_struct(&initializer, info->fields, value);
    const char *key =
        string_format(initializer.arena, "%s %s", info->parameter_type, text_string(&initializer));
    const char *earlier = map_get(defined, key);
    if (earlier)
        return earlier;
    map_put(defined, key, (void *)name);
    c_append_wrapped(definitions,
                     string_format(initializer.arena, "static const %s %s = %s;",
                                   info->parameter_type, name, text_string(&initializer)),
                     0);
    return name;
}
