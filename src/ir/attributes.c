#include "ir/attributes.h"

#include "base/map.h"

#include <string.h>

_Static_assert(ATTRIBUTE_COUNT <= 64, "an AttributeSet has a bit for each attribute");

static const char *const padding_names[] = {"explicit", "same_upper", "same_lower", NULL};
static const char *const pad_mode_names[] = {"constant", "reflect", "symmetric",
                                             "edge",     "wrap",    NULL};
static const char *const reduction_names[] = {"none",    "sum", "mean",        "product", "maximum",
                                              "minimum", "l2",  "log_sum_exp", NULL};
static const char *const interpolation_names[] = {"nearest", "linear", "cubic", NULL};
static const char *const coordinates_names[] = {
    "asymmetric",   "half_pixel", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric",
    "pixel_centre", NULL};
static const char *const rounding_names[] = {"floor", "ceil", "half_down", "half_up", NULL};
static const char *const direction_names[] = {"forward", "backward", "both", NULL};
static const char *const activation_names[] = {"tanh",         "sigmoid",  "relu",
                                               "hard_sigmoid", "identity", NULL};

const AttributeField attribute_fields[ATTRIBUTE_COUNT] = {
#define X(name, kind, Storage, choices)                                                            \
    {#name, ATTRIBUTE_KIND_##kind, offsetof(Attributes, name), sizeof(Storage), choices},
    ATTRIBUTE_LIST(X)
#undef X
};

// Takes the first field out of a set; NULL when it is empty.
static const AttributeField *take_field(AttributeSet *set) {
    if (!*set)
        return NULL;
    const AttributeField *field = &attribute_fields[__builtin_ctzll(*set)];
    *set &= *set - 1;
    return field;
}

static void *place_of(const Attributes *attributes, const AttributeField *field) {
    return (uint8_t *)attributes + field->offset;
}

// The Dims that an attribute holds, if any.
static DimList dims_in(const void *place, const AttributeField *field) {
    const Shape *shape = place;
    switch (field->kind) {
    case ATTRIBUTE_KIND_AXIS_DIMS:
        return (DimList){shape->rank, shape->dims};
    case ATTRIBUTE_KIND_DIM:
        return (DimList){1, place};
    case ATTRIBUTE_KIND_DIM_LIST:
        return *(const DimList *)place;
    default:
        return (DimList){0};
    }
}

// The bytes that make up an attribute's value: none for the default, and never padding.
static Bytes contents_of(const Attributes *attributes, const AttributeField *field) {
    static const uint8_t zeroes[sizeof(Shape)];
    const void *place = place_of(attributes, field);
    switch (field->kind) {
    case ATTRIBUTE_KIND_AXIS_DIMS:
    case ATTRIBUTE_KIND_DIM_LIST: {
        DimList dims = dims_in(place, field);
        return (Bytes){(const uint8_t *)dims.items, (size_t)dims.count * sizeof(Dim)};
    }
    case ATTRIBUTE_KIND_STRING:
        return *(const String *)place ? bytes_of_string(*(const String *)place) : (Bytes){0};
    case ATTRIBUTE_KIND_BYTES:
        return *(const Bytes *)place;
    default:
        return (Bytes){place, memcmp(place, zeroes, field->size) != 0 ? field->size : 0};
    }
}

AttributeSet attributes_given(const Attributes *attributes) {
    AttributeSet given = 0;
    for (int i = 0; i < ATTRIBUTE_COUNT; i++)
        if (contents_of(attributes, &attribute_fields[i]).size)
            given |= (AttributeSet)1 << i;
    return given;
}

static void copy_field(Arena *arena, Attributes *to, const Attributes *from,
                       const AttributeField *field) {
    Bytes contents = contents_of(from, field);
    void *place = place_of(to, field);
    int count = (int)(contents.size / sizeof(Dim));
    switch (field->kind) {
    case ATTRIBUTE_KIND_AXIS_DIMS:
        ((Shape *)place)->rank = count;
        memcpy(((Shape *)place)->dims, contents.data, contents.size);
        break;
    case ATTRIBUTE_KIND_DIM_LIST:
        *(DimList *)place = (DimList){count, COPY_ARRAY(arena, Dim, contents.data, count)};
        break;
    case ATTRIBUTE_KIND_STRING:
        *(String *)place = string_from_bytes(arena, contents);
        break;
    case ATTRIBUTE_KIND_BYTES:
        *(Bytes *)place =
            (Bytes){arena_copy(arena, contents.data, contents.size, 1), contents.size};
        break;
    default:
        memcpy(place, contents.data, contents.size);
    }
}

typedef struct {
    Map by_contents;
    Text key;
} Interned;

const Attributes *attributes_intern(Context *context, const Attributes *attributes,
                                    AttributeSet set) {
    static const Attributes defaults;
    if (!set)
        return &defaults;
    Interned *interned = context->interned_attributes;
    if (!interned) {
        interned = context->interned_attributes = NEW(context->arena, Interned);
        interned->by_contents.arena = interned->key.arena = context->arena;
    }
    interned->key.size = 0;
    text_append_bytes(&interned->key, &set, sizeof set);
    const AttributeField *field;
    for (AttributeSet rest = set; (field = take_field(&rest));) {
        Bytes contents = contents_of(attributes, field);
        uint32_t size = (uint32_t)contents.size;
        text_append_bytes(&interned->key, &size, sizeof size);
        text_append_bytes(&interned->key, contents.data, contents.size);
    }
    void **slot = map_slot(&interned->by_contents, text_bytes(&interned->key));
    if (!*slot) {
        Attributes *copy = NEW(context->arena, Attributes);
        while ((field = take_field(&set)))
            copy_field(context->arena, copy, attributes, field);
        *slot = copy;
    }
    return *slot;
}

Attributes attributes_permuted(const Attributes *attributes, AttributeSet set,
                               Permutation permutation) {
    Attributes moved = *attributes;
    for (const AttributeField *field; (field = take_field(&set));) {
        void *place = place_of(&moved, field);
        const float *reals = place_of(attributes, field);
        if (field->kind == ATTRIBUTE_KIND_AXIS)
            *(int *)place = permuted_axis(permutation, *(int *)place);
        else if (field->kind == ATTRIBUTE_KIND_AXIS_SET)
            *(Axes *)place = permuted_axes(permutation, *(Axes *)place);
        else if (field->kind == ATTRIBUTE_KIND_AXIS_DIMS)
            *(Shape *)place = shape_permuted(place, permutation);
        else if (field->kind == ATTRIBUTE_KIND_AXIS_REALS)
            for (int i = 0; i < permutation.rank; i++)
                ((float *)place)[i] = reals[permutation.axes[i]];
    }
    return moved;
}

Attributes attributes_substituted(Arena *arena, const Attributes *attributes, AttributeSet set,
                                  Dim (*lookup)(void *user, Dim symbol), void *user) {
    Attributes changed = *attributes;
    for (const AttributeField *field; (field = take_field(&set));) {
        void *place = place_of(&changed, field);
        DimList dims = dims_in(place, field);
        if (field->kind == ATTRIBUTE_KIND_DIM_LIST)
            dims.items = ((DimList *)place)->items = COPY_ARRAY(arena, Dim, dims.items, dims.count);
        for (int i = 0; i < dims.count; i++)
            ((Dim *)dims.items)[i] =
                dim_substitute(arena_context(arena), dims.items[i], lookup, user);
    }
    return changed;
}

bool attributes_are_known(const Attributes *attributes, AttributeSet set) {
    for (const AttributeField *field; (field = take_field(&set));) {
        DimList dims = dims_in(place_of(attributes, field), field);
        for (int i = 0; i < dims.count; i++)
            if (!dim_is_known(dims.items[i]))
                return false;
    }
    return true;
}
