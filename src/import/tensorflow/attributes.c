// A node's attributes in the form that importers take.
#include "import/tensorflow/operators.h"

// Attributes that only repeat what the operands show, or that steer the runtime.
#define IDLE_ATTRIBUTES                                                                            \
    "_* N use_cudnn_on_gpu validate_indices container shared_name debug_name allowed_devices "     \
    "grad_a grad_b grad_x grad_y message summarize first_n sorted incompatible_shape_error"

static void set_strings(Arena *arena, SourceAttribute *attribute, const ProtoBytes *items,
                        size_t count) {
    const char **strings = NEW_ARRAY(arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        strings[i] = string_from_bytes(arena, items[i].bytes);
    attribute->kind = SOURCE_STRINGS;
    attribute->strings = strings;
    attribute->count = count;
}

static void set_reals(Arena *arena, SourceAttribute *attribute, const void *floats, size_t count) {
    double *reals = NEW_ARRAY(arena, double, count);
    element_convert(ELEMENT_FLOAT64, reals, ELEMENT_FLOAT32, floats, count);
    attribute->reals = reals;
    attribute->count = count;
}

SourceAttribute tensorflow_source_attribute(Arena *arena, const char *name,
                                            const AttrValue *value) {
    const ListValue *list = value->list;
    SourceAttribute attribute = {.name = name, .kind = SOURCE_NUMBERS, .count = 1, .other = value};
    // Types follow from the operands, and an importer asks for those that don't.
    attribute.was_read =
        value->has.type || list->type.count || tensorflow_is_among(name, IDLE_ATTRIBUTES);
    if (value->has.i || value->has.type) {
        attribute.integers = value->has.i ? &value->i : &value->type;
    } else if (value->has.b) {
        attribute.integers = COPY_ARRAY(arena, int64_t, &(int64_t){value->b}, 1);
    } else if (value->has.f) {
        set_reals(arena, &attribute, &value->f, 1);
    } else if (value->has.s) {
        set_strings(arena, &attribute, &value->s, 1);
    } else if (list->f.count) {
        set_reals(arena, &attribute, list->f.items, list->f.count);
    } else if (list->s.count) {
        set_strings(arena, &attribute, list->s.items, list->s.count);
    } else if (value->has.list && !list->b.count && !list->shape.count && !list->func.count) {
        attribute.integers = list->i.count ? list->i.items : &value->i;
        attribute.count = list->i.count;
    } else {
        attribute.kind = SOURCE_OTHER;
    }
    return attribute;
}
