#include "formats/tflite/read/variables.h"

#include "base/namer.h"

typedef enum { OTHER_SUBGRAPH, ENTRY, CALLED_BY_ENTRY, INITIALIZER } Role;

typedef struct {
    Context *context;
    TfliteModel *model;
    Role *roles;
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

static void note_assignment(Versioning *versioning, int index, TfliteOperator *operation,
                            Map *latest) {
    Context *context = versioning->context;
    Role role = versioning->roles[index];
    REQUIRE(context, operation->inputs.count == 2 && operation->inputs.items[1],
            "an ASSIGN_VARIABLE lacks an operand, so the file is damaged");
    const TfliteTensor *handle = operation->inputs.items[0], *value = operation->inputs.items[1];
    TfliteVariable *variable = variable_of(versioning, handle);
    REQUIRE(context, role != CALLED_BY_ENTRY,
            "the variable '%s' changes inside a branch or a loop, which nnferry can't follow",
            variable ? handle->state_name : value->name);
    REQUIRE(context, variable || role == OTHER_SUBGRAPH,
            "'%s' is assigned to a variable that no VAR_HANDLE names", value->name);
    if (!variable)
        return;
    TfliteTensor *version = COPY_ARRAY(context->arena, TfliteTensor, handle, 1);
    version->name = string_format(context->arena, "%s/assigned", handle->state_name);
    PUSH(context->arena, versioning->model->subgraphs.items[index]->tensors, version);
    operation->inputs.items[0] = NULL;
    operation->outputs =
        (TfliteTensors){COPY_ARRAY(context->arena, TfliteTensor *, &version, 1), 1, 1};
    map_put(latest, handle->state_name, version);
    variable->is_ever_assigned |= role != INITIALIZER;
    if (role == INITIALIZER) {
        variable->initial = value;
        variable->initializer = index;
    } else if (role == ENTRY) {
        variable->given = value;
        variable->last = version;
    }
}

static void version_subgraph(Versioning *versioning, int index) {
    Arena *arena = versioning->context->arena;
    Role role = versioning->roles[index];
    Map latest = {.arena = arena};
    FOR_EACH (TfliteOperator *, operation, versioning->model->subgraphs.items[index]->operators) {
        TfliteTensors inputs = operation->inputs, outputs = operation->outputs;
        for (size_t i = 0; i < inputs.count; i++) {
            const char *name = inputs.items[i] ? inputs.items[i]->state_name : NULL;
            if (name && map_get(&latest, name))
                inputs.items[i] = map_get(&latest, name);
            if (name && operation->builtin == BUILTIN_WHILE && i < outputs.count)
                outputs.items[i]->state_name = name; // it hands the handle on
        }
        if (operation->builtin == BUILTIN_ASSIGN_VARIABLE) {
            note_assignment(versioning, index, operation, &latest);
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
                             {.arena = context->arena}};
    give_role(&versioning, entry, ENTRY, 0);
    FOR_EACH (const TfliteSubgraph *, subgraph, model->subgraphs)
        FOR_EACH (const TfliteOperator *, operation, subgraph->operators)
            if (operation->builtin == BUILTIN_CALL_ONCE)
                give_role(&versioning, operation->options.init_subgraph_index, INITIALIZER, 0);
    for (size_t i = 0; i < model->subgraphs.count; i++)
        version_subgraph(&versioning, (int)i);
    name_variable_tensors(&versioning);
    return versioning.variables;
}
