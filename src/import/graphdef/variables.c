// The values of variables. A checkpoint's keys need not be the variables' names: what ties them is
// the graph's own restore operation, which assigns each tensor of a RestoreV2 to its variable.
#include "import/graphdef/bundle.h"
#include "import/graphdef/effects.h"
#include "import/graphdef/operators.h"
#include "import/state.h"

#include <string.h>

#define ASSIGNMENTS "Assign AssignVariableOp"

typedef struct {
    const char *key;
    const char *part; // of a partitioned variable, as in "10 4 0,5:-"; else empty
} Saved;

typedef struct Variables {
    Bundle *bundle;
    Map saved; // by vertex
} Variables;

static const char *string_at(Vertex *user, size_t input, int64_t index) {
    Vertex *constant = tensorflow_edge(user, input).vertex;
    if (!tensorflow_is(constant, "Const"))
        return "";
    const ProtoBytesList *strings =
        &tensorflow_vertex_attribute(constant, "value")->tensor->string_val;
    if (!strings->count)
        return "";
    Bytes bytes = strings->items[MINIMUM((size_t)index, strings->count - 1)].bytes;
    return string_from_bytes(user->unit->reader->arena, bytes);
}

static void note_assignment(Variables *variables, Vertex *assignment) {
    Vertex *variable = tensorflow_origin(tensorflow_edge(assignment, 0)).vertex;
    Port value = tensorflow_origin(tensorflow_edge(assignment, 1));
    if (!variable || !tensorflow_is(value.vertex, "RestoreV2") ||
        map_find(&variables->saved, KEY_OF(variable)))
        return;
    Saved saved = {string_at(value.vertex, 1, value.index),
                   string_at(value.vertex, 2, value.index)};
    *map_slot(&variables->saved, KEY_OF(variable)) =
        COPY_ARRAY(variables->saved.arena, Saved, &saved, 1);
}

static void follow_restore(TensorflowReader *reader, Variables *variables, Vertex *root) {
    Map seen = {.arena = reader->arena};
    Vertices pending = {0};
    PUSH(reader->arena, pending, root);
    while (pending.count) {
        Vertex *vertex = pending.items[--pending.count];
        if (!vertex || map_find(&seen, KEY_OF(vertex)))
            continue;
        *map_slot(&seen, KEY_OF(vertex)) = vertex;

        if (tensorflow_is(vertex, ASSIGNMENTS)) {
            note_assignment(variables, vertex);
        } else if (tensorflow_callee(vertex)) {
            Unit *unit = tensorflow_open(vertex, 0);
            for (size_t i = 0; i < unit->vertex_count; i++)
                PUSH(reader->arena, pending, &unit->vertices[i]);
        } else {
            for (size_t i = 0; i < vertex->node->input.count; i++)
                PUSH(reader->arena, pending, tensorflow_edge(vertex, i).vertex);
        }
    }
}

// Of several savers, the one that wrote the file comes first.
static Variables *variables_of(TensorflowReader *reader) {
    if (reader->variables)
        return reader->variables;
    REQUIRE(reader->context, reader->checkpoint,
            "the graph has variables, but there is no checkpoint; name it with --weights");
    Variables *variables = NEW(reader->arena, Variables);
    *variables = (Variables){tensorflow_bundle_open(reader->context, reader->checkpoint),
                             {.arena = reader->arena}};
    follow_restore(reader, variables,
                   tensorflow_port_named(reader, reader->meta->saver_def->restore_op_name).vertex);
    for (size_t i = 0; i < reader->main->vertex_count; i++)
        if (tensorflow_is(&reader->main->vertices[i], ASSIGNMENTS))
            note_assignment(variables, &reader->main->vertices[i]);
    return reader->variables = variables;
}

// After the whole's sizes, `part` has "start,length" or "-" for each axis.
static Tensor part_of(Context *context, Tensor tensor, const Saved *saved) {
    const char *space = strrchr(saved->part, ' ');
    Strings extents = string_split(context->arena, space ? space + 1 : "", ':');
    REQUIRE(context, extents.count == (size_t)tensor.rank, "'%s' has no part '%s'", saved->key,
            saved->part);
    for (int axis = 0; axis < tensor.rank; axis++) {
        if (string_equal(extents.items[axis], "-"))
            continue;
        Strings numbers = string_split(context->arena, extents.items[axis], ',');
        int64_t start, length;
        REQUIRE(context,
                numbers.count == 2 && string_to_integer(numbers.items[0], &start) &&
                    string_to_integer(numbers.items[1], &length) && start >= 0 && length >= 0 &&
                    start <= tensor.sizes[axis] - length,
                "'%s' has no part '%s'", saved->key, saved->part);
        tensor = tensor_sliced(&tensor, axis, start, length, 1);
    }
    return tensor;
}

static Saved where_saved(TensorflowReader *reader, Vertex *variable) {
    Variables *variables = variables_of(reader);
    const Saved *restored = map_find(&variables->saved, KEY_OF(variable));
    if (restored)
        return *restored;
    const char *shared = string_from_bytes(
        reader->arena, tensorflow_vertex_attribute(variable, "shared_name")->s.bytes);
    return (Saved){tensorflow_bundle_has(variables->bundle, shared) ? shared : variable->node->name,
                   ""};
}

Value *tensorflow_import_variable(Import *import) {
    Context *context = import->context;
    TensorflowReader *reader = import->reader;
    Vertex *variable = tensorflow_vertex(import);
    Saved saved = where_saved(reader, variable);
    REQUIRE(context, tensorflow_bundle_has(reader->variables->bundle, saved.key),
            "the checkpoint %s has no tensor '%s'", reader->checkpoint, saved.key);
    Tensor tensor = tensorflow_bundle_tensor(reader->variables->bundle, saved.key);
    if (*saved.part)
        tensor = part_of(context, tensor, &saved);

    import_ignore(import, "shape");
    const TensorShapeProto *shape = tensorflow_vertex_attribute(variable, "shape")->shape;
    Element element = tensorflow_element_attribute(import, "dtype", ELEMENT_NONE);
    Type found = type_of_tensor(&tensor);
    // The first version of the operator can't tell a scalar from an unknown shape.
    bool is_open =
        shape->header.is_absent || (tensorflow_is(variable, "Variable") && !shape->dim.count);
    REQUIRE(context,
            element == found.element && (is_open || tensorflow_shape_allows(shape, &found.shape)),
            "the variable is %s%s, but '%s' in the checkpoint is %s", element_name(element),
            tensorflow_shape_text(context, shape), saved.key, type_text(context, &found));
    Port last = tensorflow_final_contents(variable);
    if (!last.vertex)
        return build_constant(import->builder, &tensor);
    return reading_state(reader->reading, variable->node->name, &found, &tensor,
                         last.vertex == variable ? NULL : tensorflow_port_name(last));
}
