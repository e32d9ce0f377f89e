// From variables that are overwritten to tensors that are made once.
//
// Each write makes a new version of a variable. A branch or a loop makes one of every variable that
// it writes. Most of those are never read again, and exporters leave values of any type in them. So
// the versions that the wanted ones depend on are found, and only those pass in and out of a block.
#include "formats/paddle/read/program.h"

#include <string.h>

typedef struct Version Version;
typedef VECTOR(Version *) Versions;

struct Version {
    char *name;
    const char *variable;
    int depth; // of the block that makes it
    bool is_live;
    Versions needs; // some may be NULL
};

// An "if" or a "while". The lists but the last have an item for each variable that it writes.
typedef struct {
    PaddleBody *owner;
    size_t position; // of its node there
    Versions before, arguments, results[2], after;
    Versions captured; // from the block that holds it
} Control;

typedef struct {
    const PaddleProgram *program;
    Arena *arena;
    Map current; // by variable, its Version
    Versions all;
    VECTOR(Control *) controls;
    Control *open[MAX_GRAPH_DEPTH + 1]; // by the depth of the block that holds it
    int depth;
} Renaming;

static Version *add_version(Renaming *renaming, const char *variable, const char *name) {
    Version *version = NEW(renaming->arena, Version);
    *version = (Version){(char *)name, variable, renaming->depth};
    PUSH(renaming->arena, renaming->all, version);
    map_put(&renaming->current, variable, version);
    return version;
}

static Version *write_variable(Renaming *renaming, const char *variable) {
    const char *name = string_format(renaming->arena, "%s@%zu", variable, renaming->all.count);
    REQUIRE(renaming->program->context, !map_get(&renaming->program->variables, name),
            "nnferry needs the name '%s' for itself", name);
    return add_version(renaming, variable, name);
}

// NULL if the variable has no value.
static Version *read_variable(Renaming *renaming, const char *variable) {
    Version *version = variable ? map_get(&renaming->current, variable) : NULL;
    if (version && version->depth < renaming->depth)
        PUSH(renaming->arena, renaming->open[version->depth]->captured, version);
    return version;
}

static Versions read_variables(Renaming *renaming, Strings variables) {
    Versions versions = {0};
    FOR_EACH (const char *, variable, variables) {
        Version *version = read_variable(renaming, variable);
        PUSH(renaming->arena, versions, version);
    }
    return versions;
}

static void collect_written(const PaddleStatement *statement, Map *seen, Strings *written) {
    FOR_EACH (const char *, variable, statement->node.outputs) {
        if (!variable || map_get(seen, variable))
            continue;
        map_put(seen, variable, variable);
        PUSH(seen->arena, *written, variable);
    }
    for (int i = 0; i < 2 && statement->blocks[i]; i++)
        FOR_EACH_ITEM (const PaddleStatement, inner, statement->blocks[i]->statements)
            collect_written(inner, seen, written);
}

static void rename_block(Renaming *renaming, const PaddleBlock *block, PaddleBody *body);

#define NEEDS(renaming, version, ...)                                                              \
    PUSH_ALL((renaming)->arena, (version)->needs, ((Version *[]){__VA_ARGS__}),                    \
             COUNT_OF(((Version *[]){__VA_ARGS__})))

// For a loop, the first of the variables is its condition, which is live if any other is.
static void link_control(Renaming *renaming, const Control *control, Version *condition) {
    for (size_t i = 0; i < control->after.count; i++) {
        Version *after = control->after.items[i], *result = control->results[0].items[i];
        if (!control->arguments.count) {
            NEEDS(renaming, after, condition, result, control->results[1].items[i]);
            continue;
        }
        NEEDS(renaming, after, control->arguments.items[i]);
        NEEDS(renaming, control->arguments.items[i], control->before.items[i], result, condition,
              control->results[0].items[0]);
    }
}

static void rename_control(Renaming *renaming, const PaddleStatement *statement, PaddleBody *body) {
    Arena *arena = renaming->arena;
    const char *variable = statement->node.inputs.items[0];
    Version *condition = read_variable(renaming, variable);
    REQUIRE(renaming->program->context, condition, "the condition of a '%s' has no value",
            statement->node.operation);
    bool is_loop = !statement->blocks[1];
    Map seen = {.arena = arena};
    Strings written = {0};
    if (is_loop)
        collect_written(&(PaddleStatement){{.outputs = statement->node.inputs}}, &seen, &written);
    collect_written(statement, &seen, &written);
    PaddleNodeData *data = NEW(arena, PaddleNodeData);
    Control *control = renaming->open[renaming->depth] = NEW(arena, Control);
    *control = (Control){body, body->nodes.count, read_variables(renaming, written)};
    renaming->depth++;
    for (int side = 0; side < 2 - is_loop; side++) {
        for (size_t i = 0; i < written.count; i++) {
            map_put(&renaming->current, written.items[i], control->before.items[i]);
            if (is_loop)
                PUSH(arena, control->arguments, write_variable(renaming, written.items[i]));
        }
        rename_block(renaming, statement->blocks[side], &data->bodies[side]);
        control->results[side] = read_variables(renaming, written);
    }
    renaming->depth--;
    FOR_EACH (const char *, each, written)
        PUSH(arena, control->after, write_variable(renaming, each));
    link_control(renaming, control, condition);
    PUSH(arena, renaming->controls, control);
    PUSH(arena, body->nodes,
         (SourceNode){.operation = statement->node.operation,
                      .inputs = paddle_name(arena, condition->name),
                      .data = data});
}

// An operand without a value keeps its variable's name, so that a failure can name it.
static void rename_operator(Renaming *renaming, SourceNode node, PaddleBody *body) {
    Arena *arena = renaming->arena;
    Versions operands = read_variables(renaming, node.inputs);
    Strings inputs = {0}, outputs = {0};
    for (size_t i = 0; i < operands.count; i++)
        PUSH(arena, inputs, operands.items[i] ? operands.items[i]->name : node.inputs.items[i]);
    FOR_EACH (const char *, variable, node.outputs) {
        Version *version = variable ? write_variable(renaming, variable) : NULL;
        if (version)
            version->needs = operands;
        PUSH(arena, outputs, version ? version->name : NULL);
    }
    PaddleNodeData *data = NEW(arena, PaddleNodeData);
    if (node.outputs.count && node.outputs.items[0])
        data->result = map_get(&renaming->program->variables, node.outputs.items[0]);
    node.inputs = inputs;
    node.outputs = outputs;
    node.data = data;
    PUSH(arena, body->nodes, node);
}

static void rename_block(Renaming *renaming, const PaddleBlock *block, PaddleBody *body) {
    FOR_EACH_ITEM (const PaddleStatement, statement, block->statements) {
        const SourceNode *node = &statement->node;
        if (statement->blocks[0]) {
            rename_control(renaming, statement, body);
        } else if (node->operation) {
            rename_operator(renaming, *node, body);
        } else {
            Versions held = read_variables(renaming, node->inputs);
            for (size_t i = 0; i < held.count; i++)
                map_put(&renaming->current, node->outputs.items[i], held.items[i]);
        }
    }
}

static void mark_live(Arena *arena, Versions pending) {
    while (pending.count) {
        Version *version = pending.items[--pending.count];
        if (!version || version->is_live)
            continue;
        version->is_live = true;
        PUSH_ALL(arena, pending, version->needs.items, version->needs.count);
    }
}

static const char *name_of(const Version *version) {
    return version ? version->name : PADDLE_NO_VALUE;
}

// Gives the node and its bodies the versions that are live.
static void connect_control(Arena *arena, const Control *control) {
    SourceNode *node = &control->owner->nodes.items[control->position];
    PaddleBody *bodies = ((PaddleNodeData *)node->data)->bodies;
    bool is_loop = control->arguments.count;
    if (is_loop)
        PUSH(arena, bodies[0].results, name_of(control->results[0].items[0]));
    for (size_t i = 0; i < control->after.count; i++) {
        if (!(is_loop ? control->arguments : control->after).items[i]->is_live)
            continue;
        if (!node->name || control->after.items[i]->is_live)
            node->name = control->after.items[i]->name;
        PUSH(arena, node->outputs, control->after.items[i]->name);
        for (int side = 0; side < 2 - is_loop; side++)
            PUSH(arena, bodies[side].results, name_of(control->results[side].items[i]));
        if (is_loop) {
            PUSH(arena, node->inputs, name_of(control->before.items[i]));
            PUSH(arena, bodies[0].arguments, control->arguments.items[i]->name);
        }
    }
    FOR_EACH (const Version *, version, control->captured)
        if (version->is_live)
            PUSH(arena, node->also_needs, version->name);
}

// A parameter that is overwritten is state: what it holds at first is what it held in the end.
static void link_parameters(Renaming *renaming, const Map *given, PaddleNodes *nodes) {
    FOR_EACH (const PaddleVariable *, parameter, renaming->program->parameters) {
        Version *first = map_get(given, parameter->name);
        Version *last = map_get(&renaming->current, parameter->name);
        if (!last || last == first)
            continue;
        NEEDS(renaming, first, last);
        map_put(&nodes->overwritten, parameter->name, last->name);
    }
}

// All users of a version share its name, so cutting that short renames it everywhere.
static void settle_names(Renaming *renaming, const Map *given, PaddleNodes *nodes) {
    FOR_EACH (Version *, version, renaming->all) {
        if (!map_get(given, version->variable) &&
            map_get(&renaming->current, version->variable) == version)
            version->name[strlen(version->variable)] = '\0';
        map_put(&nodes->variables, version->name,
                map_get(&renaming->program->variables, version->variable));
    }
}

PaddleNodes paddle_nodes(const PaddleProgram *program, Strings wanted) {
    Arena *arena = program->context->arena;
    Renaming renaming = {program, arena, {arena}};
    PaddleNodes nodes = {.variables = {arena}, .overwritten = {arena}};
    Map given = {.arena = arena};
    for (int kind = 0; kind < 2; kind++)
        FOR_EACH (const PaddleVariable *, variable, kind ? program->parameters : program->feeds)
            map_put(&given, variable->name, add_version(&renaming, variable->name, variable->name));
    rename_block(&renaming, &program->block, &nodes.body);
    link_parameters(&renaming, &given, &nodes);
    Versions results = read_variables(&renaming, wanted);
    for (size_t i = 0; i < wanted.count; i++)
        PUSH(arena, nodes.body.results,
             results.items[i] ? results.items[i]->name : wanted.items[i]);
    mark_live(arena, results);
    FOR_EACH (const Control *, control, renaming.controls)
        connect_control(arena, control);
    settle_names(&renaming, &given, &nodes);
    return nodes;
}
