#include "import/stablehlo/program.h"

#include <string.h>

enum { DEEPEST_NESTING = 200, LONGEST_NAME = 240 };
// However small the file, its functions and loops may unfold to this many nodes.
enum { LEAST_BUDGET = 1 << 21, BUDGET_PER_OPERATION = 64 };

// A value of the program. It is defined within `level` regions.
typedef struct {
    const char *name;
    int level;
} Named;

// One call of a function, whose values get names of their own.
typedef struct {
    const MlirOperation *function;
    Named *values; // by their numbers within the function
    const char *prefix;
} Call;

typedef struct {
    Program *program;
    Context *context;
    Arena *arena;
    int level, depth;                    // of regions; and of regions and calls
    SourceNode *owners[DEEPEST_NESTING]; // of the regions that are open
} Describer;

void stablehlo_spend(Program *program, size_t nodes) {
    program->budget -= (int64_t)nodes;
    if (program->budget < 0)
        fail_firmly(program->file->context,
                    "the model's functions and loops unfold to too many nodes");
}

static SourceAttribute *attribute_named(const SourceNode *node, const char *name) {
    FOR_EACH_ITEM (SourceAttribute, attribute, node->attributes)
        if (string_equal(attribute->name, name))
            return attribute;
    return NULL;
}

// The one string of an attribute, or NULL.
static const char *take_string(const SourceNode *node, const char *name) {
    SourceAttribute *attribute = attribute_named(node, name);
    if (!attribute || attribute->kind != SOURCE_STRINGS || attribute->count != 1)
        return NULL;
    attribute->was_read = true;
    return attribute->strings[0];
}

static SourceNode attributes_of(const MlirFile *file, const MlirOperation *operation) {
    SourceNode node = {0};
    vhlo_describe_attributes(file, operation, &node);
    return node;
}

Program *stablehlo_open(Reading *reading, Bytes bytecode) {
    Context *context = reading->context;
    Arena *arena = context->arena;
    const MlirFile *file = mlir_parse(context, bytecode);
    Program *program = NEW(arena, Program);
    *program =
        (Program){reading,
                  file,
                  .functions = {arena},
                  .names = namer_create(arena),
                  .counters = {arena},
                  .types = {arena},
                  .budget = LEAST_BUDGET + BUDGET_PER_OPERATION * (int64_t)file->operation_count};
    const MlirOperation *module = file->top.operations.count ? file->top.operations.items[0] : NULL;
    REQUIRE(context, module && module->regions.count == 1, "its MLIR bytecode holds no module");
    FOR_EACH (const MlirOperation *, function, module->regions.items[0].operations) {
        if (!vhlo_owns(function->dialect) || !string_starts_with(function->name, "func_"))
            continue;
        SourceNode node = attributes_of(file, function);
        const char *name = take_string(&node, "sym_name");
        REQUIRE(context, name, "one of its functions has no name");
        map_put(&program->functions, name, function);
        program->entry = function;
    }
    REQUIRE(context, program->entry,
            "it is MLIR bytecode, but not StableHLO's portable form; make that with "
            "stablehlo.serialize_portable_artifact, or with jax.export");
    if (program->functions.count > 1)
        program->entry = map_get(&program->functions, "main");
    REQUIRE(context, program->entry, "it has several functions, and none is called 'main'");
    return program;
}

const MlirRegion *stablehlo_body(const Program *program, const MlirOperation *function) {
    REQUIRE(program->file->context, function->regions.count == 1, "a function has no body");
    return function->regions.items;
}

Strings stablehlo_notes(const Program *program, const MlirOperation *function, const char *list,
                        const char *key) {
    SourceNode node = attributes_of(program->file, function);
    const SourceAttribute *notes = attribute_named(&node, list);
    return notes ? vhlo_strings_under(program->file, notes->other, key) : (Strings){0};
}

static Call start_call(Describer *describer, const MlirOperation *function, const char *prefix) {
    stablehlo_spend(describer->program, function->inner_count);
    return (Call){function, NEW_ARRAY(describer->arena, Named, function->inner_count), prefix};
}

static Named *place_of(const Describer *describer, const Call *call, const MlirValue *value) {
    size_t index = value->number - call->function->first_inner;
    REQUIRE(describer->context, index < call->function->inner_count,
            "a function uses a value from outside itself");
    return &call->values[index];
}

// A value that comes from outside a region is needed by the node that owns the region.
static Named use(Describer *describer, const Call *call, const MlirValue *value) {
    Named named = *place_of(describer, call, value);
    REQUIRE(describer->context, named.name, "a value is used before it is defined");
    stablehlo_spend(describer->program, 1);
    if (named.level < describer->level)
        PUSH(describer->arena, describer->owners[named.level]->also_needs, named.name);
    return named;
}

// `name` has been taken from the namer.
static const char *define(Describer *describer, const Call *call, const MlirValue *value,
                          const char *name) {
    stablehlo_spend(describer->program, 1);
    map_put(&describer->program->types, name, value->type);
    *place_of(describer, call, value) = (Named){name, describer->level};
    return name;
}

// JAX's path of modules and functions, such as jit(f)/Model/jit(relu)/max, as Model/relu/max.
static const char *plain_path(Arena *arena, const char *path) {
    while (string_starts_with(path, "jit(") && strchr(path, '/'))
        path = strchr(path, '/') + 1;
    Text text = {.arena = arena};
    for (int open = 0; *path; path++) {
        if (string_starts_with(path, "jit(")) {
            path += strlen("jit");
            open++;
        } else if (*path == ')' && open) {
            open--;
        } else {
            text_append_bytes(&text, path, 1);
        }
    }
    return text.size ? text_string(&text) : NULL;
}

// `otherwise` may be NULL, for a call that is to have its caller's name.
static const char *name_for(const Describer *describer, const Call *call,
                            const MlirOperation *stored, const char *otherwise) {
    const char *own =
        otherwise ? vhlo_location_name(describer->program->file, stored->location) : NULL;
    own = own ? plain_path(describer->arena, own) : NULL;
    own = own ? own : otherwise;
    if (!own || !call->prefix || strlen(call->prefix) + strlen(own) > LONGEST_NAME)
        return own ? own : call->prefix;
    return string_format(describer->arena, "%s/%s", call->prefix, own);
}

static void describe_operation(Describer *describer, const Call *call, const MlirOperation *stored,
                               bool is_step, Region *region);

// Adds the nodes to `region`, and returns the operation that ends the body.
static const MlirOperation *describe_body(Describer *describer, const Call *call,
                                          const MlirRegion *body, Region *region) {
    size_t count = body->operations.count;
    REQUIRE(describer->context,
            count && string_starts_with(body->operations.items[count - 1]->name, "return"),
            "a body doesn't end by returning");
    REQUIRE(describer->context, ++describer->depth < DEEPEST_NESTING,
            "its functions call themselves, or are nested more than %d deep", DEEPEST_NESTING);
    for (const MlirOperation **at = body->operations.items; at + 1 < body->operations.items + count;
         at++)
        describe_operation(describer, call, at[0], at[0]->location == at[1]->location, region);
    describer->depth--;
    return body->operations.items[count - 1];
}

static Region describe_region(Describer *describer, const Call *call, const MlirRegion *body,
                              const char *const *parameters) {
    Region region = {0};
    for (size_t i = 0; i < body->arguments.count; i++) {
        const char *name =
            parameters ? parameters[i] : namer_take(&describer->program->names, "argument");
        PUSH(describer->arena, region.parameters,
             define(describer, call, body->arguments.items[i], name));
    }
    const MlirOperation *end = describe_body(describer, call, body, &region);
    FOR_EACH (const MlirValue *, result, end->operands)
        PUSH(describer->arena, region.results, use(describer, call, result).name);
    return region;
}

static void add_region(Describer *describer, const Call *call, const MlirRegion *body,
                       SourceNode *owner) {
    describer->owners[describer->level++] = owner;
    Region region = describe_region(describer, call, body, NULL);
    describer->level--;
    PUSH(describer->arena, ((Operation *)owner->data)->regions, region);
}

static const MlirOperation *function_named(const Describer *describer, const char *name) {
    const MlirOperation *function = name ? map_get(&describer->program->functions, name) : NULL;
    REQUIRE(describer->context, function, "the function '%s' is not in the file", name ? name : "");
    return function;
}

static void inline_call(Describer *describer, const Call *caller, const MlirOperation *stored,
                        const char *callee, Region *region) {
    const MlirOperation *function = function_named(describer, callee);
    const MlirRegion *body = stablehlo_body(describer->program, function);
    // The wrapper that JAX adds for free sizes is no part of a name.
    const char *step = string_starts_with(callee, "_wrapped_jax_export") ? NULL : callee;
    const char *prefix = name_for(describer, caller, stored, step);
    Call call = start_call(describer, function, prefix);
    REQUIRE(describer->context, body->arguments.count == stored->operands.count,
            "the function '%s' is called with the wrong number of arguments", callee);
    for (size_t i = 0; i < body->arguments.count; i++)
        *place_of(describer, &call, body->arguments.items[i]) =
            use(describer, caller, stored->operands.items[i]);
    const MlirOperation *end = describe_body(describer, &call, body, region);
    REQUIRE(describer->context, end->operands.count == stored->results.count,
            "the function '%s' gives the wrong number of results", callee);
    for (size_t i = 0; i < end->operands.count; i++)
        *place_of(describer, caller, stored->results.items[i]) =
            use(describer, &call, end->operands.items[i]);
}

// A custom call or a composite goes by its name behind an @. Returns the function that is to be
// inlined in the node's place, or NULL. `body` gets one that is to be its region instead.
static const char *settle_operation(const Describer *describer, SourceNode *node,
                                    const char **body) {
    const char *callee = take_string(node, "callee");
    const char *decomposition = take_string(node, "decomposition");
    const char *target = take_string(node, decomposition ? "name" : "call_target_name");
    *body = take_string(node, "called_computations");
    if (target)
        node->operation = string_format(describer->arena, "@%s", target);
    if (decomposition &&
        !source_added_row(describer->program->reading, node->operation, node->name) &&
        !import_row_named(stablehlo_imports, node->operation))
        return decomposition;
    // JAX divides sizes with these two, which control.c must see whole.
    if (!callee ||
        !(string_starts_with(callee, "floor_divide") || string_starts_with(callee, "remainder")))
        return callee;
    *body = callee;
    return NULL;
}

// One of JAX's primitives may take several operations. The last gets its name, and each earlier
// `is_step` towards that.
static void describe_operation(Describer *describer, const Call *call, const MlirOperation *stored,
                               bool is_step, Region *region) {
    Program *program = describer->program;
    Arena *arena = describer->arena;
    SourceNode node = {.operation = vhlo_operation_name(arena, stored)};
    node.name = name_for(describer, call, stored, node.operation);
    describer->context->location.node = node.name;
    describer->context->location.operation = node.operation;
    vhlo_describe_attributes(program->file, stored, &node);
    stablehlo_spend(program, 1 + node.attributes.count);
    const char *body, *inlined = settle_operation(describer, &node, &body);
    if (inlined) {
        inline_call(describer, call, stored, inlined, region);
        return;
    }
    is_step |= string_equal(node.operation, "constant"); // which has been moved to the front
    if (is_step && !string_ends_with(node.name, node.operation))
        node.name = string_format(arena, "%s/%s", node.name, node.operation);
    node.name = namer_take(&program->names, node.name);
    node.data = COPY_ARRAY(arena, Operation, &(Operation){stored}, 1);
    FOR_EACH (const MlirValue *, operand, stored->operands)
        PUSH(arena, node.inputs, use(describer, call, operand).name);
    FOR_EACH_ITEM (const MlirRegion, inner, stored->regions)
        add_region(describer, call, inner, &node);
    if (body) {
        Call called = start_call(describer, function_named(describer, body), node.name);
        add_region(describer, &called, stablehlo_body(program, called.function), &node);
    }
    for (size_t i = 0; i < stored->results.count; i++) {
        const char *name =
            i ? namer_take(&program->names, string_format(arena, "%s:%zu", node.name, i))
              : node.name;
        PUSH(arena, node.outputs, define(describer, call, stored->results.items[i], name));
    }
    if (!describer->level && !node.outputs.count &&
        string_equal(node.operation, "@shape_assertion")) {
        PUSH(arena, node.outputs, node.name);
        PUSH(arena, program->assertions, node.name);
    }
    PUSH(arena, region->nodes, node);
}

void stablehlo_describe(Program *program, const char *const *parameters, const char *prefix) {
    Context *context = program->file->context;
    Location location = context->location;
    Describer describer = {program, context, context->arena};
    Call call = start_call(&describer, program->entry, prefix);
    program->main =
        describe_region(&describer, &call, stablehlo_body(program, program->entry), parameters);
    context->location = location;
}
