// A module's fields and its input, in the forms that importers want.
#include "base/encoding.h"
#include "formats/torch7/read/model.h"

const char *torch7_class(const Object *object) {
    if (object && object->kind == OBJECT_INSTANCE)
        return object->text;
    return torch7_text(object, "dpnn_typename"); // as nn.Serial stores the modules within it
}

// A class reads the fields that it knows, and people hang all kinds of others on a module. So
// unlike another format's attributes, these need not be asked for.
void torch7_describe_fields(Context *context, SourceNode *node, const Object *module) {
    FOR_EACH (const char *, key, module->keys) {
        const Object *field = torch7_field(module, key);
        SourceAttribute attribute = {key, SOURCE_OTHER, 1, .other = field, .was_read = true};
        if (field->kind == OBJECT_NUMBER || field->kind == OBJECT_BOOLEAN) {
            attribute.kind = SOURCE_NUMBERS;
            attribute.reals = &field->number;
        } else if (field->kind == OBJECT_STRING) {
            attribute.kind = SOURCE_STRINGS;
            attribute.strings = &field->text;
        }
        PUSH(context->arena, node->attributes, attribute);
    }
}

const Object *torch7_own(const Import *import, const char *key) {
    return torch7_field(import->node->data, key);
}

Value *torch7_optional_weight(Import *import, const char *key) {
    Torch7 *model = import->reader;
    const Object *field = torch7_own(import, key);
    Tensor tensor;
    if (!torch7_read_tensor(import->context, field, &tensor))
        return NULL;
    uintptr_t address = (uintptr_t)field;
    void **known = map_slot(&model->constants, KEY_OF(address));
    if (*known)
        return *known;
    if (tensor.element == ELEMENT_FLOAT64) {
        notice(import->context, "weights of float64 are computed with in float32");
        tensor = tensor_widened(import->context, &tensor);
    }
    return *known = build_cast(import->builder, build_constant(import->builder, &tensor),
                               ELEMENT_FLOAT32);
}

Value *torch7_weight(Import *import, const char *key) {
    Value *weight = torch7_optional_weight(import, key);
    REQUIRE(import->context, weight, "it has no tensor '%s'", key);
    return weight;
}

int torch7_integer(Import *import, const char *key) {
    REQUIRE(import->context, import_attribute(import, key), "it has no field '%s'", key);
    return import_int(import, key, 0);
}

int torch7_axis(Import *import, const char *key, const char *rank_key, const Value *x, int rank) {
    int64_t axis = torch7_integer(import, key);
    bool has_batch = rank_key && value_rank(x) > import_int(import, rank_key, MAX_RANK);
    REQUIRE(import->context, axis && axis >= -rank && axis + has_batch <= rank,
            "its %s, %d, doesn't fit an input of %s", key, (int)axis,
            shape_text(import->context, value_shape(x)));
    return (int)(axis < 0 ? axis + rank : axis - 1 + has_batch);
}

Value *torch7_batched_input(Import *import, int rank) {
    Value *x = import_input(import, 0);
    REQUIRE(import->context, value_rank(x) == rank || value_rank(x) == rank - 1,
            "its input must have %d axes, or %d without a batch, but is %s", rank, rank - 1,
            shape_text(import->context, value_shape(x)));
    return value_rank(x) == rank ? x : build_unsqueeze(import->builder, x, AXIS(0));
}

Value *torch7_as_input(Import *import, Value *y) {
    bool has_batch = value_rank(import_input(import, 0)) == value_rank(y);
    return has_batch ? y : build_squeeze(import->builder, y, AXIS(0));
}

// Tables.

Value *torch7_table(Context *context, Values items) {
    return value_handle(context, COPY_ARRAY(context->arena, Values, &items, 1));
}

const Values *torch7_items(const Value *value) {
    return value->handle;
}

Value *torch7_tensor(Context *context, Value *value) {
    REQUIRE(context, !torch7_items(value), "it meets a table where it needs a tensor");
    return value;
}

Values torch7_table_input(Import *import, size_t fewest) {
    const Values *items = torch7_items(import->inputs[0]);
    REQUIRE(import->context, items,
            "its input must be a table. If the model's input is one, give --shape for input_0, "
            "input_1 and so on");
    REQUIRE(import->context, items->count >= fewest, "it needs a table of %zu, but gets one of %zu",
            fewest, items->count);
    torch7_spend(import->reader, items->count);
    return *items;
}

Values torch7_tensor_inputs(Import *import, size_t fewest) {
    Values items = torch7_table_input(import, fewest);
    FOR_EACH (Value *, item, items)
        torch7_tensor(import->context, item);
    return items;
}

static void gather_leaves(Torch7 *model, Value *value, Values *leaves, int depth) {
    const Values *items = torch7_items(value);
    torch7_spend(model, 0);
    REQUIRE(model->context, depth < TORCH7_MOST_DEPTH, "its tables are nested too deeply");
    if (!items)
        PUSH(model->context->arena, *leaves, value);
    for (size_t i = 0; items && i < items->count; i++)
        gather_leaves(model, items->items[i], leaves, depth + 1);
}

Values torch7_leaves(Torch7 *model, Value *value) {
    Values leaves = {0};
    gather_leaves(model, value, &leaves, 0);
    return leaves;
}

Values torch7_slices(Import *import, Value *x, int axis) {
    int64_t count = dim_required(import->context, value_dim(x, axis), "the number of its slices");
    torch7_spend(import->reader, (size_t)count);
    Values slices = {0};
    for (int64_t i = 0; i < count; i++)
        PUSH(import->context->arena, slices, build_index(import->builder, x, axis, dim_of(i)));
    return slices;
}

// The hooks.

// An added row takes a table as several inputs, and has to account for the module's settings.
void torch7_expose(Import *import) {
    static const char *const idle[] = {"train", "_type", "name", "inplace", NULL};
    Values inputs = torch7_leaves(import->reader, import->inputs[0]);
    import->inputs = inputs.items;
    import->input_count = (int)inputs.count;
    FOR_EACH_ITEM (SourceAttribute, attribute, import->node->attributes) {
        if (attribute->kind != SOURCE_OTHER)
            attribute->was_read = string_index(idle, attribute->name) >= 0;
        else if (!string_starts_with(attribute->name, "grad") &&
                 !string_equal(attribute->name, "output"))
            attribute->value = torch7_optional_weight(import, attribute->name);
    }
}

// Several results of an added row are a table.
Value *torch7_import_node(Import *import) {
    Value *result = import->row->import(import);
    Values items = {0};
    for (int i = 0; value_item(result, 1) && value_item(result, i); i++)
        PUSH(import->context->arena, items, value_item(result, i));
    return items.count ? torch7_table(import->context, items) : result;
}
