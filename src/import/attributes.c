// A source node's operands and attributes, as an importer asks for them.
#include "build/formula.h"
#include "import/source.h"

#include <math.h>

Value *import_optional(Import *import, int index) {
    Value *value = index >= 0 && index < import->input_count ? import->inputs[index] : NULL;
    REQUIRE(import->context, !value || value->graph, "its input %d is not a tensor", index);
    return value;
}

Value *import_input(Import *import, int index) {
    Value *value = import_optional(import, index);
    REQUIRE(import->context, value, "it lacks its input %d", index);
    return value;
}

Value *import_image_input(Import *import, int index) {
    Value *x = import_input(import, index);
    REQUIRE(import->context, value_rank(x) == 4, "its input %d must have four axes, but is %s",
            index, shape_text(import->context, value_shape(x)));
    return x;
}

Value *import_directly(Import *import) {
    return build_node(import->builder, &(NodeSpec){.op = (Operator)import->variant,
                                                   .inputs = import->inputs,
                                                   .input_count = import->input_count});
}

Value *import_identity(Import *import) {
    REQUIRE(import->context, import->input_count && import->inputs[0], "it has no input");
    return import->inputs[0];
}

Value *import_combined(Import *import, Operator op) {
    Value *result = import_input(import, 0);
    for (int i = 1; i < import->input_count; i++)
        result = BUILD(import->builder, op, result, import_input(import, i));
    return result;
}

Value *import_variadic(Import *import) {
    return import_combined(import, (Operator)import->variant);
}

Value *import_copies(Import *import) {
    Value **copies = NEW_ARRAY(import->context->arena, Value *, import->output_count);
    for (int i = 0; i < import->output_count; i++)
        copies[i] = import_input(import, 0);
    return value_bundle(import->context, copies, import->output_count);
}

Value *import_relu(Import *import) {
    double high = import->variant ? (double)import->variant : INFINITY;
    return build_clip(import->builder, import_input(import, 0), 0, high);
}

static Value *find_in_node(void *user, const char *name) {
    Import *import = user;
    int position = string_index((const char *[]){"x", "y", "z", NULL}, name);
    if (position >= 0)
        return import_optional(import, position);
    return import_attribute(import, name)
               ? build_scalar_like(import->builder, import_input(import, 0),
                                   import_real(import, name, 0))
               : NULL;
}

Value *import_formula(Import *import) {
    FormulaScope scope = {import->builder, type_real_element(&import_input(import, 0)->type),
                          find_in_node, import};
    return build_formula_in(&scope, import->row->formula);
}

Value *import_reciprocal(Import *import) {
    return build_scalar_with(import->builder, OP_DIVIDE, 1, import_input(import, 0));
}

Value *import_squared_input(Import *import) {
    return BUILD(import->builder, OP_MULTIPLY, import_input(import, 0), import_input(import, 0));
}

Value *import_filled_like_input(Import *import) {
    const Value *x = import_input(import, 0);
    return build_filled(import->builder, x->type.element, value_shape(x), import->variant);
}

const Tensor *import_constant(Import *import, int index, const char *what) {
    const Value *folded = build_folded(import->builder, import_input(import, index));
    REQUIRE(import->context, folded,
            "%s must be constant; if that depends on an input, fix it with --shape or --set", what);
    return folded->constant;
}

static const Tensor *single_number(Import *import, int index, const char *what) {
    const Tensor *tensor = import_constant(import, index, what);
    REQUIRE(import->context, tensor_count(tensor) == 1, "%s must be a single number", what);
    return tensor;
}

double import_constant_real(Import *import, int index, const char *what) {
    return tensor_real(single_number(import, index, what), 0);
}

int64_t import_constant_integer(Import *import, int index, const char *what) {
    return tensor_integer(single_number(import, index, what), 0);
}

Integers import_constant_integers(Import *import, int index, const char *what) {
    const Tensor *tensor = import_constant(import, index, what);
    size_t count = (size_t)tensor_count(tensor);
    Arena *arena = import->context->arena;
    return (Integers){
        count, COPY_ARRAY(arena, int64_t, tensor_array(arena, tensor, ELEMENT_INT64), count)};
}

SourceAttribute *import_attribute(Import *import, const char *name) {
    SourceAttribute *found = NULL;
    for (size_t i = 0; i < import->node->attributes.count; i++) {
        if (string_equal(import->node->attributes.items[i].name, name)) {
            found = &import->node->attributes.items[i];
            found->was_read = true;
        }
    }
    return found;
}

void import_ignore(Import *import, const char *names) {
    if (!import->node->attributes.count)
        return;
    Strings list = string_split(import->context->arena, names, ' ');
    for (size_t i = 0; i < list.count; i++)
        import_attribute(import, list.items[i]);
}

double import_real_at(Import *import, const SourceAttribute *attribute, size_t index) {
    if (attribute->kind == SOURCE_NUMBERS)
        return attribute->integers ? (double)attribute->integers[index] : attribute->reals[index];
    double real;
    REQUIRE(import->context,
            attribute->kind == SOURCE_STRINGS && string_to_real(attribute->strings[index], &real),
            "its attribute '%s' must be a number", attribute->name);
    return real;
}

int64_t import_integer_at(Import *import, const SourceAttribute *attribute, size_t index) {
    int64_t integer;
    if (attribute->kind == SOURCE_NUMBERS && attribute->integers)
        return attribute->integers[index];
    if (attribute->kind == SOURCE_STRINGS && string_to_integer(attribute->strings[index], &integer))
        return integer;
    double real = import_real_at(import, attribute, index);
    REQUIRE(import->context, real == floor(real) && fabs(real) < 0x1p63,
            "its attribute '%s' must be a whole number, but is %g", attribute->name, real);
    return (int64_t)real;
}

// An attribute that must hold numbers or strings.
static const SourceAttribute *list_attribute(Import *import, const char *name) {
    const SourceAttribute *attribute = import_attribute(import, name);
    REQUIRE(import->context,
            !attribute || attribute->kind == SOURCE_NUMBERS || attribute->kind == SOURCE_STRINGS,
            "its attribute '%s' has the wrong type", name);
    return attribute;
}

static const SourceAttribute *single_attribute(Import *import, const char *name) {
    const SourceAttribute *attribute = list_attribute(import, name);
    REQUIRE(import->context, !attribute || attribute->count == 1,
            "its attribute '%s' must have one value, but has %zu", name, attribute->count);
    return attribute;
}

int64_t import_integer(Import *import, const char *name, int64_t fallback) {
    const SourceAttribute *attribute = single_attribute(import, name);
    return attribute ? import_integer_at(import, attribute, 0) : fallback;
}

int import_int(Import *import, const char *name, int fallback) {
    return checked_int(import->context, import_integer(import, name, fallback));
}

int import_positive(Import *import, const char *name, int fallback) {
    REQUIRE(import->context, fallback || import_attribute(import, name), "it lacks '%s'", name);
    int number = import_int(import, name, fallback);
    REQUIRE(import->context, number > 0, "its '%s' must be positive, but is %d", name, number);
    return number;
}

int import_axis(Import *import, const Value *x, int fallback) {
    return axis_checked(import->context, import_integer(import, "axis", fallback), value_rank(x));
}

double import_real(Import *import, const char *name, double fallback) {
    const SourceAttribute *attribute = single_attribute(import, name);
    return attribute ? import_real_at(import, attribute, 0) : fallback;
}

bool import_flag(Import *import, const char *name, bool fallback) {
    const SourceAttribute *attribute = single_attribute(import, name);
    bool truth;
    if (attribute && attribute->kind == SOURCE_STRINGS &&
        string_to_truth(attribute->strings[0], &truth))
        return truth;
    return attribute ? import_integer_at(import, attribute, 0) != 0 : fallback;
}

const char *import_string(Import *import, const char *name, const char *fallback) {
    const SourceAttribute *attribute = single_attribute(import, name);
    REQUIRE(import->context, !attribute || attribute->kind == SOURCE_STRINGS,
            "its attribute '%s' must be a string", name);
    return attribute ? attribute->strings[0] : fallback;
}

int import_choice(Import *import, const char *name, const char *const *choices, int fallback) {
    const char *word = import_string(import, name, NULL);
    int choice = word ? string_index(choices, word) : fallback;
    REQUIRE(import->context, !word || choice >= 0,
            "its attribute '%s' is '%s', but nnferry knows: %s", name, word,
            string_join(import->context->arena, choices, SIZE_MAX));
    return choice;
}

Integers import_integers(Import *import, const char *name) {
    const SourceAttribute *attribute = list_attribute(import, name);
    size_t count = attribute ? attribute->count : 0;
    int64_t *integers = NEW_ARRAY(import->context->arena, int64_t, count);
    for (size_t i = 0; i < count; i++)
        integers[i] = import_integer_at(import, attribute, i);
    return (Integers){count, integers};
}

void import_window_sizes(Import *import, const char *name, int count, int lowest, int *sizes) {
    Integers list = import_integers(import, name);
    REQUIRE(import->context, list.count == 0 || list.count == (size_t)count,
            "attribute '%s' has %zu numbers, but it needs %d", name, list.count, count);
    for (int i = 0; i < count; i++) {
        sizes[i] = list.count ? checked_int(import->context, list.items[i]) : lowest;
        REQUIRE(import->context, sizes[i] >= lowest, "attribute '%s' can't hold %d", name,
                sizes[i]);
    }
}

Reals import_reals(Import *import, const char *name) {
    const SourceAttribute *attribute = list_attribute(import, name);
    size_t count = attribute ? attribute->count : 0;
    double *reals = NEW_ARRAY(import->context->arena, double, count);
    for (size_t i = 0; i < count; i++)
        reals[i] = import_real_at(import, attribute, i);
    return (Reals){count, reals};
}
