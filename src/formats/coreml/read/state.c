// Reads a program's states. Its operations come in order, so each read finds the latest write.
#include "import/state.h"

#include "formats/coreml/read/reader.h"

void coreml_follow_state(CoremlReader *reader, SourceNode *node) {
    Context *context = reader->context;
    bool writes = string_equal(node->operation, "write_state");
    if (!writes && !string_equal(node->operation, "read_state"))
        return;
    const char **state = NULL;
    FOR_EACH_ITEM (const SourceAttribute, attribute, node->attributes) {
        const CoremlArgument *argument = attribute->other;
        if (string_equal(attribute->name, "input") && argument->count == 1)
            state = &node->inputs.items[argument->first];
    }
    REQUIRE(context, state, "'%s' names no state", node->operation);
    const char *name = *state, *latest = map_get(&reader->written_states, name);
    *state = latest ? latest : name;
    if (!writes)
        return;
    REQUIRE(context, reader->depth == 1,
            "the state '%s' changes inside a branch or a loop, which nnferry can't follow", name);
    latest = string_format(context->arena, "state after write %d", ++reader->write_count);
    node->outputs = (Strings){0};
    PUSH(context->arena, node->outputs, latest);
    map_put(&reader->written_states, name, latest);
}

void coreml_declare_states(CoremlReader *reader) {
    Context *context = reader->context;
    FOR_EACH_ITEM (const CoremlFeature, feature, reader->interface->states) {
        const CoremlArray *array = feature->type->state->array;
        REQUIRE(context, array->data_type == ARRAY_FLOAT16, "the state '%s' is not of float16",
                feature->name);
        Type type = {coreml_half(reader)};
        FOR_EACH (int64_t, size, array->shape)
            shape_append(context, &type.shape, dim_checked(context, size));
        scope_define(reader->scope, feature->name,
                     reading_state(reader->reading, feature->name, &type, NULL,
                                   map_get(&reader->written_states, feature->name)));
    }
}

static Value *read_state(Import *import) {
    return coreml_argument(import, "input");
}

static Value *read_write(Import *import) {
    import_ignore(import, "input");
    return coreml_argument(import, "data");
}

const ImportRow coreml_state_imports[] = {
    {"read_state", read_state},
    {"write_state", read_write},
    {0},
};
