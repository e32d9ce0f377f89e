// A node's arguments: from the file into attributes, and from those to what importers ask for.
#include "formats/pytorch/read/operators.h"

#include <math.h>

// The only key of a serialized union.
static const char *kind_of(Json variant) {
    Strings keys = json_keys(variant);
    REQUIRE(variant.context, keys.count == 1, "an argument has %zu kinds, not one", keys.count);
    return keys.items[0];
}

// The name of the tensor or computed number that an item is, or NULL with the literal in `item`.
// The wrappers are as in {"as_optional_tensor": {"as_tensor": {"name": "x"}}}.
static const char *unwrap(Json *item) {
    while (json_kind(*item) == JSON_OBJECT) {
        const char *kind = kind_of(*item);
        *item = string_equal(kind, "as_none") ? (Json){item->context} : json_find(*item, kind);
        if (string_equal(kind, "name") || string_equal(kind, "as_name"))
            return json_string(*item);
    }
    return NULL;
}

static bool is_opaque(const char *kind) {
    static const char *const kinds[] = {
        "as_device", "as_graph", "as_custom_obj", "as_complex", "as_string_to_argument", NULL};
    return string_index(kinds, kind) >= 0;
}

static size_t item_count(Json value) {
    return json_kind(value) == JSON_ARRAY ? json_count(value) : 1;
}

static Json item_at(Json value, size_t index) {
    return json_kind(value) == JSON_ARRAY ? json_at(value, index) : value;
}

Strings pytorch_names(Json argument) {
    const char *kind = kind_of(argument);
    Json value = is_opaque(kind) ? (Json){argument.context} : json_find(argument, kind);
    Strings names = {0};
    for (size_t i = 0; i < item_count(value); i++) {
        Json item = item_at(value, i);
        PUSH(argument.context->arena, names, unwrap(&item));
    }
    return names;
}

static Item literal_item(Json literal, bool is_real) {
    if (json_is_null(literal))
        return (Item){-1};
    if (json_kind(literal) == JSON_BOOL)
        return (Item){-1, ELEMENT_BOOL, json_boolean(literal), json_boolean(literal)};
    if (!is_real)
        return (Item){-1, ELEMENT_INT64, json_integer(literal), json_real(literal)};
    Item item = {-1, ELEMENT_FLOAT64};
    const char *word = json_kind(literal) == JSON_STRING ? json_string(literal) : "";
    if (string_equal(word, "Infinity") || string_equal(word, "-Infinity"))
        item.real = *word == '-' ? -INFINITY : INFINITY;
    else
        item.real = string_equal(word, "NaN") ? NAN : json_real(literal);
    return item;
}

static void add_attribute(Arena *arena, SourceNode *node, SourceAttribute attribute) {
    // Where a tensor lives changes no number, and the element of every result is known beforehand.
    static const char *const harmless[] = {"device",        "layout",       "pin_memory", "dtype",
                                           "memory_format", "non_blocking", "out",        NULL};
    attribute.was_read = string_index(harmless, attribute.name) >= 0;
    PUSH(arena, node->attributes, attribute);
}

void pytorch_add_items(Arena *arena, SourceNode *node, const char *name, const Argument *argument) {
    int64_t *integers = NEW_ARRAY(arena, int64_t, argument->count);
    double *reals = NEW_ARRAY(arena, double, argument->count);
    SourceAttribute attribute = {name,     SOURCE_NUMBERS, argument->count,
                                 integers, reals,          .other = argument};
    for (size_t i = 0; i < argument->count; i++) {
        const Item *item = &argument->items[i];
        integers[i] = item->integer;
        reals[i] = item->real;
        attribute.integers = item->element == ELEMENT_FLOAT64 ? NULL : attribute.integers;
        attribute.kind = item->input >= 0 ? SOURCE_OTHER : attribute.kind;
    }
    add_attribute(arena, node, attribute);
}

void pytorch_add_text(Arena *arena, SourceNode *node, const char *name, const char *text) {
    add_attribute(arena, node,
                  (SourceAttribute){name, SOURCE_STRINGS, 1,
                                    .strings = COPY_ARRAY(arena, const char *, &text, 1),
                                    .other = NEW(arena, Argument)});
}

static void read_items(SourceNode *node, Argument *argument, Json value, bool is_real) {
    Arena *arena = value.context->arena;
    argument->count = item_count(value);
    argument->items = NEW_ARRAY(arena, Item, argument->count);
    for (size_t i = 0; i < argument->count; i++) {
        Json item = item_at(value, i);
        const char *name = unwrap(&item);
        argument->items[i] = name ? (Item){checked_int(value.context, (int64_t)node->inputs.count)}
                                  : literal_item(item, is_real);
        if (name)
            PUSH(arena, node->inputs, name);
    }
}

static void require_unchanged_inputs(Context *context, const Program *program) {
    for (size_t i = 0; i < program->inputs.count; i++)
        REQUIRE(context, string_equal(program->inputs.items[i], program->last_inputs.items[i]),
                "a branch, loop or autocast block may change '%s' in place; clone() it first",
                program->inputs.items[i]);
}

Argument *pytorch_add_argument(const Reading *reading, SourceNode *node, const char *name,
                               Json serialized) {
    static const char *const unreadable[] = {"as_strings",     "as_operator",       "as_int_lists",
                                             "as_float_lists", "as_nested_tensors", NULL};
    Context *context = serialized.context;
    const char *kind = kind_of(serialized);
    if (string_equal(kind, "as_none"))
        return NULL;
    Json value = json_find(serialized, kind);
    Argument *argument = NEW(context->arena, Argument);
    if (string_equal(kind, "as_graph")) {
        argument->program = pytorch_program(reading, json_get(value, "graph"));
        require_unchanged_inputs(context, argument->program);
    } else if (string_equal(kind, "as_complex")) {
        Item parts[] = {literal_item(json_get(value, "real"), true),
                        literal_item(json_get(value, "imag"), true)};
        *argument = (Argument){
            .is_complex = true, .count = 2, .items = COPY_ARRAY(context->arena, Item, parts, 2)};
    } else if (string_equal(kind, "as_string")) {
        pytorch_add_text(context->arena, node, name, json_string(value));
        return argument;
    } else if (!is_opaque(kind) && string_index(unreadable, kind) < 0) {
        argument->holds_tensors =
            string_starts_with(kind, "as_tensor") || string_starts_with(kind, "as_optional_tensor");
        read_items(node, argument, value,
                   string_starts_with(kind, "as_float") ||
                       string_starts_with(kind, "as_sym_float"));
        pytorch_add_items(context->arena, node, name, argument);
        return argument;
    }
    add_attribute(context->arena, node,
                  (SourceAttribute){name, SOURCE_OTHER, 1, .other = argument});
    return argument;
}

const Argument *pytorch_argument(Import *import, const char *name) {
    const SourceAttribute *attribute = import_attribute(import, name);
    return attribute ? attribute->other : NULL;
}

static Value *item_value(Import *import, const Item *item) {
    if (item->input >= 0)
        return import_input(import, item->input);
    if (item->element == ELEMENT_INT64)
        return build_integers(import->builder, item->element, &(Shape){0}, &item->integer);
    return item->element ? build_scalar(import->builder, item->element, item->real) : NULL;
}

// The items of an argument that must be tensors or numbers.
static Argument listed(Import *import, const char *name) {
    const Argument *argument = pytorch_argument(import, name);
    REQUIRE(import->context, !argument || argument->items,
            "nnferry can't read the kind of value that its argument '%s' has", name);
    return argument ? *argument : (Argument){0};
}

Values pytorch_values(Import *import, const char *name) {
    Argument argument = listed(import, name);
    Values values = {0};
    for (size_t i = 0; i < argument.count; i++)
        PUSH(import->context->arena, values, item_value(import, &argument.items[i]));
    return values;
}

Value *pytorch_optional(Import *import, const char *name) {
    Argument argument = listed(import, name);
    REQUIRE(import->context, argument.count <= 1, "its argument '%s' must not be a list", name);
    return argument.count ? item_value(import, argument.items) : NULL;
}

Value *pytorch_value(Import *import, const char *name) {
    Value *value = pytorch_optional(import, name);
    REQUIRE(import->context, value, "it lacks its argument '%s'", name);
    return value;
}

Value *pytorch_self(Import *import) {
    return pytorch_value(import, pytorch_argument(import, "input") ? "input" : "self");
}

Element pytorch_result_element(Import *import) {
    return pytorch_call_element(import->node->data, 0);
}

Value *pytorch_as_result(Import *import, const char *name) {
    return build_cast(import->builder, pytorch_value(import, name), pytorch_result_element(import));
}

Value *pytorch_operand(Import *import) {
    return build_cast(import->builder, pytorch_self(import), pytorch_result_element(import));
}

// bool < integer < float
static int category_of(Element element) {
    return element_is_float(element) ? 2 : element != ELEMENT_BOOL;
}

static Element wider_of(Element a, Element b) {
    if (category_of(a) != category_of(b))
        return category_of(a) > category_of(b) ? a : b;
    if (element_holds(a, b) || element_holds(b, a))
        return element_holds(a, b) ? a : b;
    if (element_is_float(a))
        return ELEMENT_FLOAT32;
    return element_bits(a) == 8 && element_bits(b) == 8 ? ELEMENT_INT16 : ELEMENT_INT64;
}

void pytorch_promote(Promotion *promotion, Element element, bool is_tensor, int rank) {
    Element *widest = &promotion->widest[!is_tensor ? 2 : !rank];
    *widest = *widest ? wider_of(*widest, element) : element;
}

Element pytorch_promotion_result(const Promotion *promotion) {
    Element result = ELEMENT_NONE;
    for (size_t i = 0; i < COUNT_OF(promotion->widest); i++) {
        Element weaker = promotion->widest[i];
        if (weaker && (!result || category_of(weaker) > category_of(result)))
            result = result && i == 2 && element_is_float(weaker) ? ELEMENT_FLOAT32 : weaker;
    }
    return result;
}

Element pytorch_promoted(Import *import, const char *first, const char *second) {
    Promotion promotion = {0};
    for (int i = 0; i < 2; i++) {
        const char *name = i ? second : first;
        const Value *value = pytorch_value(import, name);
        pytorch_promote(&promotion, value->type.element, listed(import, name).holds_tensors,
                        value_rank(value));
    }
    return pytorch_promotion_result(&promotion);
}

// Every use of one computed number gets the same symbol.
static Dim item_dim(Import *import, const Item *item, const char *name) {
    Context *context = import->context;
    if (item->input < 0 && item->element == ELEMENT_INT64)
        return dim_checked(context, item->integer);
    Value *number = item_value(import, item);
    REQUIRE(context, number && !value_rank(number) && !element_is_float(number->type.element),
            "its argument '%s' must hold integers", name);
    const void *key[] = {number, import->builder->graph};
    void **slot = map_slot(&((Reader *)import->reader)->sizes, KEY_OF(key));
    if (!*slot)
        *slot = (void *)build_contents(import->builder, number, ANY_INTEGER).items;
    return *(const Dim *)*slot;
}

DimList pytorch_dims(Import *import, const char *name) {
    Argument argument = listed(import, name);
    Dim *dims = NEW_ARRAY(import->context->arena, Dim, argument.count);
    for (size_t i = 0; i < argument.count; i++)
        dims[i] = item_dim(import, &argument.items[i], name);
    return (DimList){checked_int(import->context, (int64_t)argument.count), dims};
}

Dim pytorch_dim(Import *import, const char *name, Dim fallback) {
    DimList dims = pytorch_dims(import, name);
    REQUIRE(import->context, dims.count <= 1, "its argument '%s' must not be a list", name);
    return dims.count ? dims.items[0] : fallback;
}

Shape pytorch_shape(Import *import, const char *name) {
    REQUIRE(import->context, pytorch_argument(import, name), "it lacks its argument '%s'", name);
    return shape_of_list(import->context, pytorch_dims(import, name));
}

int64_t pytorch_integer(Import *import, const char *name, int64_t fallback) {
    return dim_required(import->context, pytorch_dim(import, name, dim_of(fallback)), name);
}

double pytorch_real(Import *import, const char *name, double fallback) {
    Argument argument = listed(import, name);
    if (argument.count == 1 && argument.items->input >= 0)
        return import_constant_real(import, argument.items->input, name);
    return import_real(import, name, fallback);
}

void pytorch_window(Import *import, const char *name, int rank, int fallback, int *sizes) {
    Context *context = import->context;
    DimList dims = pytorch_dims(import, name);
    REQUIRE(context, dims.count <= 1 || dims.count == rank, "its '%s' has %d sizes for %d axes",
            name, dims.count, rank);
    for (int i = 0; i < rank; i++) {
        Dim size = dims.count ? dims.items[dims.count > 1 ? i : 0] : dim_of(fallback);
        sizes[i] = checked_int(context, dim_required(context, size, name));
        REQUIRE(context, sizes[i] >= MINIMUM(fallback, 1), "its '%s' can't be %d", name, sizes[i]);
    }
}

int pytorch_axis(Import *import, const char *name, const Value *x, int fallback) {
    return axis_checked(import->context, import_integer(import, name, fallback),
                        MAXIMUM(value_rank(x), 1));
}

Axes pytorch_axes(Import *import, const char *name, const Value *x) {
    Integers axes = import_integers(import, name);
    Axes all = axes_range(0, value_rank(x));
    if (!axes.count)
        return all;
    return axes_checked(import->context, axes.items, axes.count, MAXIMUM(value_rank(x), 1)) & all;
}

void pytorch_refuse_training(Import *import) {
    fail_firmly(import->context,
                "it was exported in training mode; call model.eval() before the export");
}

void pytorch_require_inference(Import *import, const char *flag) {
    if (import_flag(import, flag, false))
        pytorch_refuse_training(import);
}
