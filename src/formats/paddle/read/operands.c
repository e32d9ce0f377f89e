#include "formats/paddle/read/reader.h"

// Each change copies the list, so its length must have a limit.
enum { LONGEST_LIST = 4096 };

Value *paddle_list_of(Context *context, Values items) {
    REQUIRE(context, items.count <= LONGEST_LIST, "a list may hold at most %d tensors",
            LONGEST_LIST);
    return value_handle(context, COPY_ARRAY(context->arena, Values, &items, 1));
}

Values paddle_list(Import *import, int index) {
    Value *given = index >= 0 && index < import->input_count ? import->inputs[index] : NULL;
    if (!given)
        return (Values){0};
    return given->handle ? *(Values *)given->handle : (Values){import->inputs + index, 1, 1};
}

Value *paddle_list_of_bundle(Context *context, Value *bundle, int count) {
    Values items = {0};
    for (int i = 0; i < count; i++)
        PUSH(context->arena, items, value_item(bundle, i));
    return paddle_list_of(context, items);
}

Value *paddle_vector(Import *import, int index, const char *name) {
    Builder *builder = import->builder;
    Values given = paddle_list(import, index), parts = {0};
    if (!given.count) {
        Integers numbers = import_integers(import, name);
        return build_integers(builder, ELEMENT_INT64, &SHAPE(dim_of((int64_t)numbers.count)),
                              numbers.items);
    }
    import_attribute(import, name);
    FOR_EACH (Value *, part, given) {
        bool keeps_element = given.count == 1 && element_is_integer(part->type.element);
        part = build_vector(builder, part);
        PUSH(import->context->arena, parts,
             keeps_element ? part : build_cast(builder, part, ELEMENT_INT64));
    }
    return build_concat(builder, parts.items, (int)parts.count, 0);
}

DimList paddle_sizes(Import *import, int index, const char *name, Interval range) {
    return build_contents(import->builder, paddle_vector(import, index, name), range);
}

Integers paddle_integers(Import *import, int index, const char *name) {
    DimList sizes = paddle_sizes(import, index, name, ANY_INTEGER);
    int64_t *numbers = NEW_ARRAY(import->context->arena, int64_t, sizes.count);
    for (int i = 0; i < sizes.count; i++)
        numbers[i] = dim_required(import->context, sizes.items[i], name);
    return (Integers){(size_t)sizes.count, numbers};
}

Dim paddle_size(Import *import, int index, const char *name, int64_t fallback) {
    DimList sizes = paddle_sizes(import, index, name, ANY_SIZE);
    REQUIRE(import->context, sizes.count <= 1, "its '%s' must be one number", name);
    return sizes.count ? sizes.items[0] : dim_of(fallback);
}

int paddle_axis(Import *import, int index, const char *name, int fallback, int rank) {
    Dim axis = paddle_size(import, index, name, fallback);
    return axis_checked(import->context, dim_required(import->context, axis, name), rank);
}

Value *paddle_scalar(Import *import, int index, const char *name, Element element,
                     double fallback) {
    Builder *builder = import->builder;
    const SourceAttribute *attribute = import_attribute(import, name);
    Value *given = import_optional(import, index);
    if (given)
        return build_cast(builder, build_reshape(builder, given, (Shape){0}), element);
    int64_t whole = 0;
    if (attribute && attribute->count == 1 &&
        (attribute->integers ||
         (attribute->strings && string_to_integer(*attribute->strings, &whole))))
        return build_integers(builder, element, &(Shape){0},
                              attribute->integers ? attribute->integers : &whole);
    return build_scalar(builder, element, import_real(import, name, fallback));
}

Value *paddle_literal(Import *import, Element element) {
    Context *context = import->context;
    Integers sizes = import_integers(import, "shape");
    Shape shape = shape_checked(context, sizes.items, sizes.count);
    Reals reals = import_reals(import, "values");
    REQUIRE(context, dim_is(shape_count(context, &shape), (int64_t)reals.count),
            "its %zu values don't fill the shape %s", reals.count, shape_text(context, &shape));
    const SourceAttribute *values = import_attribute(import, "values");
    return values && values->integers
               ? build_integers(import->builder, element, &shape, values->integers)
               : build_reals(import->builder, element, &shape, reals.items);
}

Element paddle_element(Import *import, const char *name, Element fallback) {
    const SourceAttribute *attribute = import_attribute(import, name);
    Element element;
    if (attribute && attribute->kind == SOURCE_STRINGS) {
        const char *word = import_string(import, name, NULL);
        element = string_starts_with(word, "Undefined") ? fallback : element_named(word);
    } else {
        int64_t number = import_integer(import, name, -1);
        element = number < 0 ? fallback : paddle_element_numbered(number);
    }
    REQUIRE(import->context, element, "its '%s' is none that nnferry has", name);
    return element;
}

bool paddle_is_channels_last(Import *import, const char *name) {
    static const char *const layouts[] = {"NLC", "NWC",  "NHWC",  "NDHWC",     "NC", "NCL",
                                          "NCW", "NCHW", "NCDHW", "AnyLayout", NULL};
    enum { FIRST_WITH_CHANNELS_FIRST = 4 };
    return import_choice(import, name, layouts, FIRST_WITH_CHANNELS_FIRST) <
           FIRST_WITH_CHANNELS_FIRST;
}

Value *paddle_ranked(Import *import, int index, int lowest, int highest) {
    Value *x = import_input(import, index);
    REQUIRE(import->context, value_rank(x) >= lowest && value_rank(x) <= highest,
            "its input %d can't have the shape %s", index,
            shape_text(import->context, value_shape(x)));
    return x;
}
