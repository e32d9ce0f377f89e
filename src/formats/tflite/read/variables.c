#include "formats/tflite/read/variables.h"

#include "base/namer.h"

typedef enum { OTHER_SUBGRAPH, ENTRY, CALLED_BY_ENTRY, INITIALIZER } Role;

typedef struct {
    Context *context;
    TfliteModel *model;
    Role *roles;
    Map *changes; // for each subgraph that has been visited, the last version of what it assigns
    Map variables;
} Versioning;

static void give_role(Versioning *versioning, int index, Role role, int depth);

static void visit_callees(Versioning *versioning, const TfliteSubgraph *subgraph, int depth) {
    FOR_EACH (const TfliteOperator *, operation, subgraph->operators) {
        const BuiltinOptions *options = &operation->options;
        Builtin builtin = operation->builtin;
        if (builtin == BUILTIN_IF) {
            give_role(versioning, options->then_subgraph_index, CALLED_BY_ENTRY, depth);
            give_role(versioning, options->else_subgraph_index, CALLED_BY_ENTRY, depth);
        }
        if (builtin == BUILTIN_WHILE)
            give_role(versioning, options->cond_subgraph_index, CALLED_BY_ENTRY, depth);
        if (builtin == BUILTIN_WHILE || builtin == BUILTIN_STABLEHLO_COMPOSITE)
            give_role(versioning, options->body_subgraph_index, CALLED_BY_ENTRY, depth);
    }
}

// An index that is out of range, or a subgraph that is too deep, fails when it is imported.
static void give_role(Versioning *versioning, int index, Role role, int depth) {
    if (index < 0 || (size_t)index >= versioning->model->subgraphs.count ||
        versioning->roles[index] || depth > MAX_GRAPH_DEPTH)
        return;
    versioning->roles[index] = role;
    if (role != INITIALIZER)
        visit_callees(versioning, versioning->model->subgraphs.items[index], depth + 1);
}

static const char *handle_name(Arena *arena, const BuiltinOptions *options) {
    const char *name = options->shared_name ? options->shared_name : "";
    bool has_container = options->container && *options->container;
    return has_container ? string_format(arena, "%s/%s", options->container, name) : name;
}

static TfliteVariable *variable_of(Versioning *versioning, const TfliteTensor *handle) {
    if (!handle || !handle->state_name)
        return NULL;
    void **slot = map_slot(&versioning->variables, bytes_of_string(handle->state_name));
    return *slot = *slot ? *slot : NEW(versioning->context->arena, TfliteVariable);
}

static TfliteTensor *input_holding(const TfliteSubgraph *subgraph, const char *name) {
    FOR_EACH (TfliteTensor *, input, subgraph->inputs)
        if (input->state_name && string_equal(input->state_name, name))
            return input;
    return NULL;
}

// From here on, the subgraph finds the variable in `version`.
static void adopt_version(Versioning *versioning, int index, TfliteTensor *version) {
    map_put(&versioning->changes[index], version->state_name, version);
    if (versioning->roles[index] == ENTRY)
        variable_of(versioning, version)->last = version;
}

static TfliteTensor *new_version(Versioning *versioning, int index, const TfliteTensor *handle) {
    Arena *arena = versioning->context->arena;
    TfliteTensor *version = COPY_ARRAY(arena, TfliteTensor, handle, 1);
    version->name = string_format(arena, "%s/assigned", handle->state_name);
    PUSH(arena, versioning->model->subgraphs.items[index]->tensors, version);
    adopt_version(versioning, index, version);
    return version;
}

static void note_assignment(Versioning *versioning, int index, TfliteOperator *operation) {
    Context *context = versioning->context;
    Role role = versioning->roles[index];
    REQUIRE(context, operation->inputs.count == 2 && operation->inputs.items[1],
            "an ASSIGN_VARIABLE lacks an operand, so the file is damaged");
    const TfliteTensor *handle = operation->inputs.items[0], *value = operation->inputs.items[1];
    TfliteVariable *variable = variable_of(versioning, handle);
    REQUIRE(context, variable || role == OTHER_SUBGRAPH,
            "'%s' is assigned to a variable that no VAR_HANDLE names", value->name);
    if (!variable)
        return;
    REQUIRE(context,
            role != CALLED_BY_ENTRY ||
                input_holding(versioning->model->subgraphs.items[index], handle->state_name),
            "the variable '%s' changes inside a branch or a loop that is not given it, which "
            "nnferry can't follow",
            handle->state_name);
    TfliteTensor *version = new_version(versioning, index, handle);
    operation->inputs.items[0] = NULL;
    operation->outputs =
        (TfliteTensors){COPY_ARRAY(context->arena, TfliteTensor *, &version, 1), 1, 1};
    variable->is_ever_assigned |= role != INITIALIZER;
    if (role == INITIALIZER) {
        variable->initial = value;
        variable->initializer = index;
    } else if (role != OTHER_SUBGRAPH) {
        variable->given = value;
    }
}

static void version_subgraph(Versioning *versioning, int index, int depth);

// Tells a subgraph which variables its arguments hold, and returns those that it changes.
static const Map *visit_callee(Versioning *versioning, int index, TfliteTensor *const *arguments,
                               size_t count, int depth) {
    Context *context = versioning->context;
    REQUIRE(context, index >= 0 && (size_t)index < versioning->model->subgraphs.count,
            "the model has no subgraph %d, so the file is damaged", index);
    REQUIRE(context, depth < MAX_GRAPH_DEPTH,
            "its subgraphs call each other without end, or too deeply");
    TfliteTensors inputs = versioning->model->subgraphs.items[index]->inputs;
    REQUIRE(context, inputs.count == count, "a subgraph that takes %zu values is given %zu",
            inputs.count, count);
    REQUIRE(
        context, !versioning->changes[index].count,
        "a subgraph that changes variables is called from two places, which nnferry can't follow");
    for (size_t i = 0; i < count; i++)
        inputs.items[i]->state_name = arguments[i] ? arguments[i]->state_name : NULL;
    version_subgraph(versioning, index, depth + 1);
    return &versioning->changes[index];
}

// The branches get further outputs, for the variables that either changes.
static void version_branches(Versioning *versioning, int index, TfliteOperator *operation,
                             int depth) {
    Arena *arena = versioning->context->arena;
    const int branches[] = {operation->options.then_subgraph_index,
                            operation->options.else_subgraph_index};
    TfliteTensor *const *arguments = operation->inputs.items + 1;
    size_t count = operation->inputs.count - 1;
    const Map *changes[2];
    for (int side = 0; side < 2; side++)
        changes[side] = visit_callee(versioning, branches[side], arguments, count, depth);
    for (size_t i = 0; i < count; i++) {
        const char *name = arguments[i] ? arguments[i]->state_name : NULL;
        if (!name || (!map_get(changes[0], name) && !map_get(changes[1], name)))
            continue;
        for (int side = 0; side < 2; side++) {
            TfliteSubgraph *branch = versioning->model->subgraphs.items[branches[side]];
            TfliteTensor *last = map_get(changes[side], name);
            PUSH(arena, branch->outputs, last ? last : branch->inputs.items[i]);
        }
        TfliteTensor *version = new_version(versioning, index, arguments[i]);
        PUSH(arena, operation->outputs, version);
    }
}

// A loop hands each handle on, and so carries the variable like any other value.
static void version_loop(Versioning *versioning, int index, TfliteOperator *operation, int depth) {
    TfliteTensors inputs = operation->inputs, outputs = operation->outputs;
    const BuiltinOptions *options = &operation->options;
    REQUIRE(
        versioning->context,
        !visit_callee(versioning, options->cond_subgraph_index, inputs.items, inputs.count, depth)
             ->count,
        "the condition of a loop changes a variable, which nnferry can't follow");
    const Map *changes =
        visit_callee(versioning, options->body_subgraph_index, inputs.items, inputs.count, depth);
    TfliteTensors results =
        versioning->model->subgraphs.items[options->body_subgraph_index]->outputs;
    for (size_t i = 0; i < inputs.count && i < outputs.count && i < results.count; i++) {
        const char *name = inputs.items[i] ? inputs.items[i]->state_name : NULL;
        outputs.items[i]->state_name = name;
        if (!name || !map_get(changes, name))
            continue;
        results.items[i] = map_get(changes, name);
        adopt_version(versioning, index, outputs.items[i]);
    }
}

static void version_subgraph(Versioning *versioning, int index, int depth) {
    Arena *arena = versioning->context->arena;
    Role role = versioning->roles[index];
    Map *latest = &versioning->changes[index];
    if (latest->arena)
        return;
    latest->arena = arena;
    FOR_EACH (TfliteOperator *, operation, versioning->model->subgraphs.items[index]->operators) {
        TfliteTensors inputs = operation->inputs, outputs = operation->outputs;
        bool takes_variable = false;
        for (size_t i = 0; i < inputs.count; i++) {
            const char *name = inputs.items[i] ? inputs.items[i]->state_name : NULL;
            if (name && map_get(latest, name))
                inputs.items[i] = map_get(latest, name);
            takes_variable |= name != NULL;
        }
        if (operation->builtin == BUILTIN_IF && takes_variable) {
            version_branches(versioning, index, operation, depth);
        } else if (operation->builtin == BUILTIN_WHILE && takes_variable) {
            version_loop(versioning, index, operation, depth);
        } else if (operation->builtin == BUILTIN_ASSIGN_VARIABLE) {
            note_assignment(versioning, index, operation);
        } else if (operation->builtin == BUILTIN_VAR_HANDLE && outputs.count) {
            outputs.items[0]->state_name = handle_name(arena, &operation->options);
            TfliteVariable *variable = variable_of(versioning, outputs.items[0]);
            variable->handle = role == ENTRY ? outputs.items[0] : variable->handle;
        } else if (operation->builtin == BUILTIN_READ_VARIABLE && inputs.count && outputs.count) {
            TfliteVariable *variable = variable_of(versioning, inputs.items[0]);
            if (variable && !variable->read)
                variable->read = outputs.items[0];
        }
    }
}

// Two subgraphs may give one name to different tensors.
static void name_variable_tensors(const Versioning *versioning) {
    Namer names = namer_create(versioning->context->arena);
    FOR_EACH (const TfliteSubgraph *, subgraph, versioning->model->subgraphs)
        FOR_EACH (const TfliteTensor *, tensor, subgraph->tensors)
            if (tensor->state_name)
                map_put(&names.taken, tensor->state_name, tensor);
    FOR_EACH (const TfliteSubgraph *, subgraph, versioning->model->subgraphs)
        FOR_EACH (TfliteTensor *, tensor, subgraph->tensors)
            if (tensor->is_variable)
                tensor->state_name = namer_take(&names, *tensor->name ? tensor->name : "state");
}

Map tflite_version_variables(Context *context, TfliteModel *model, int entry) {
    Versioning versioning = {context,
                             model,
                             NEW_ARRAY(context->arena, Role, model->subgraphs.count),
                             NEW_ARRAY(context->arena, Map, model->subgraphs.count),
                             {.arena = context->arena}};
    give_role(&versioning, entry, ENTRY, 0);
    FOR_EACH (const TfliteSubgraph *, subgraph, model->subgraphs)
        FOR_EACH (const TfliteOperator *, operation, subgraph->operators)
            if (operation->builtin == BUILTIN_CALL_ONCE)
                give_role(&versioning, operation->options.init_subgraph_index, INITIALIZER, 0);
    // Callers come first, since a subgraph learns from them which variables it is given.
    version_subgraph(&versioning, entry, 0);
    FOR_EACH (TfliteSignature, signature, model->signatures)
        version_subgraph(&versioning, signature.subgraph, 0);
    for (size_t i = 0; i < model->subgraphs.count; i++)
        version_subgraph(&versioning, (int)i, 0);
    name_variable_tensors(&versioning);
    return versioning.variables;
}
