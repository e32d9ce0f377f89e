#include "ir/attributes.h"

#include "base/map.h"

#include <string.h>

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

static const char *const *const choices[ATTRIBUTE_COUNT] = {
    [ATTRIBUTE_padding] = padding_names,
    [ATTRIBUTE_pad_mode] = pad_mode_names,
    [ATTRIBUTE_reduction] = reduction_names,
    [ATTRIBUTE_interpolation] = interpolation_names,
    [ATTRIBUTE_coordinates] = coordinates_names,
    [ATTRIBUTE_rounding] = rounding_names,
    [ATTRIBUTE_direction] = direction_names,
    [ATTRIBUTE_activation] = activation_names,
    [ATTRIBUTE_gate_activation] = activation_names,
};

const AttributeField attribute_fields[ATTRIBUTE_COUNT] = {
    {"", ""},
#define ATTRIBUTE(name, kind, Storage, spelling)                                                   \
    {#name, spelling, ATTRIBUTE_KIND_##kind, offsetof(Attributes, name), sizeof(Storage)},
#include "ir/attributes.def"
#undef ATTRIBUTE
};

const char *const *attribute_choices(const AttributeField *field) {
    return choices[field - attribute_fields];
}

// Takes the first field off a list; NULL at its end.
static const AttributeField *take_field(const Attribute **list) {
    return **list ? &attribute_fields[*(*list)++] : NULL;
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

bool attribute_is_default(const Attributes *attributes, Attribute attribute) {
    return !contents_of(attributes, &attribute_fields[attribute]).size;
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
                                    const Attribute *list) {
    static const Attributes defaults;
    if (!*list)
        return &defaults;
    Interned *interned = context->interned_attributes;
    if (!interned) {
        interned = context->interned_attributes = NEW(context->arena, Interned);
        interned->by_contents.arena = interned->key.arena = context->arena;
    }
    interned->key.size = 0;
    const AttributeField *field;
    for (const Attribute *rest = list; (field = take_field(&rest));) {
        Bytes contents = contents_of(attributes, field);
        uint32_t heading[] = {(uint32_t)(field - attribute_fields), (uint32_t)contents.size};
        text_append_bytes(&interned->key, heading, sizeof heading);
        text_append_bytes(&interned->key, contents.data, contents.size);
    }
    void **slot = map_slot(&interned->by_contents, text_bytes(&interned->key));
    if (!*slot) {
        Attributes *copy = NEW(context->arena, Attributes);
        while ((field = take_field(&list)))
            copy_field(context->arena, copy, attributes, field);
        *slot = copy;
    }
    return *slot;
}

Attributes attributes_permuted(const Attributes *attributes, const Attribute *list,
                               Permutation permutation) {
    Attributes moved = *attributes;
    for (const AttributeField *field; (field = take_field(&list));) {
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

Attributes attributes_substituted(Arena *arena, const Attributes *attributes, const Attribute *list,
                                  Dim (*lookup)(void *user, Dim symbol), void *user) {
    Attributes changed = *attributes;
    for (const AttributeField *field; (field = take_field(&list));) {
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

bool attributes_are_known(const Attributes *attributes, const Attribute *list) {
    for (const AttributeField *field; (field = take_field(&list));) {
        DimList dims = dims_in(place_of(attributes, field), field);
        for (int i = 0; i < dims.count; i++)
            if (!dim_is_known(dims.items[i]))
                return false;
    }
    return true;
}
