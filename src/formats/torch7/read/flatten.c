// From a tree of containers to a flat list of nodes.
//
// This follows the order in which Torch runs the modules, because one may overwrite its input, and
// whatever reads that tensor later sees the change. So a tensor is a Wire, whose name moves on when
// it is overwritten. Reading it in another shape after that is refused.
#include "formats/torch7/read/model.h"

// Memory that several wires may view.
typedef struct Storage {
    size_t changes;
    struct Storage *whole; // that it is a slice of, or NULL
} Storage;

typedef struct Wire {
    const char *name;            // NULL for a table whose items are known here
    VECTOR(struct Wire *) items; // of such a table
    Storage *storage;
    size_t changes_seen;
} Wire;

// What Torch keeps in a module between its uses.
typedef struct {
    Storage output;
    const char *last_input;
} Buffers;

typedef struct {
    Torch7 *model;
    Context *context;
    Arena *arena;
    VECTOR(SourceNode) nodes;
    Map buffers; // by module
    Map indices; // the names of the tensors that are looked up in a table
} Flattening;

// A module at one place in the tree.
typedef struct {
    const Object *module;
    const char *class_name;
    const char *path; // the positions that lead to it, as in "3.1.2"
    const char *name;
} Site;

void torch7_spend(Torch7 *model, size_t amount) {
    model->budget -= (int64_t)amount + 1;
    REQUIRE(model->context, model->budget >= 0, "the model unfolds to too many modules");
}

static void descend(Torch7 *model) {
    torch7_spend(model, 0);
    REQUIRE(model->context, ++model->depth < TORCH7_MOST_DEPTH,
            "its modules are nested too deeply, or one contains itself");
}

static void **slot_of(Map *map, const Object *object) {
    uintptr_t address = (uintptr_t)object;
    return map_slot(map, KEY_OF(address));
}

static Buffers *buffers_of(Flattening *job, const Object *module) {
    void **slot = slot_of(&job->buffers, module);
    return *slot = *slot ? *slot : NEW(job->arena, Buffers);
}

// `storage` is NULL for new memory.
static Wire *wire_create(Flattening *job, const char *name, Storage *storage) {
    storage = storage ? storage : NEW(job->arena, Storage);
    Wire wire = {name, .storage = storage, .changes_seen = storage->changes};
    return COPY_ARRAY(job->arena, Wire, &wire, 1);
}

// Returns the name of its result. `module` may be NULL.
static const char *add_node(Flattening *job, const char *name, const char *operation,
                            const Object *module, Strings inputs) {
    SourceNode node = {namer_take(&job->model->names, name), operation, inputs, .data = module};
    PUSH(job->arena, node.outputs, node.name);
    torch7_spend(job->model, module ? module->keys.count : 0);
    if (module)
        torch7_describe_fields(job->context, &node, module);
    PUSH(job->arena, job->nodes, node);
    return node.name;
}

static Strings one_name(Arena *arena, const char *name) {
    return (Strings){COPY_ARRAY(arena, const char *, &name, 1), 1, 1};
}

static const char *current_name(Flattening *job, const Site *reader, const Wire *wire);

static Strings current_names(Flattening *job, const Site *reader, const Wire *table) {
    Strings names = {0};
    descend(job->model);
    FOR_EACH (const Wire *, item, table->items)
        PUSH(job->arena, names, current_name(job, reader, item));
    job->model->depth--;
    return names;
}

// The name of what the wire holds by now.
static const char *current_name(Flattening *job, const Site *reader, const Wire *wire) {
    REQUIRE(job->context, wire->changes_seen == wire->storage->changes,
            "module '%s' (%s) reads a tensor that has been overwritten, by a module that works in "
            "place or is used twice",
            reader->name, reader->class_name);
    if (wire->name)
        return wire->name;
    return add_node(job, string_format(job->arena, "%s/input", reader->name), "nn.ConcatTable",
                    NULL, current_names(job, reader, wire));
}

static Wire *item_of(Flattening *job, const Site *site, Wire *table, size_t index) {
    if (index < table->items.count)
        return table->items.items[index];
    const char *name =
        add_node(job, string_format(job->arena, "%s/%zu", site->name, index + 1), "nn.SelectTable",
                 NULL, one_name(job->arena, current_name(job, site, table)));
    int64_t *position = COPY_ARRAY(job->arena, int64_t, &(int64_t){(int64_t)index + 1}, 1);
    PUSH(job->arena, job->nodes.items[job->nodes.count - 1].attributes,
         (SourceAttribute){"index", SOURCE_NUMBERS, 1, position, .was_read = true});
    Wire *item = wire_create(job, name, NULL);
    item->storage->whole = table->storage;
    return item;
}

// Modules that contain no others.

static bool is_among(const Site *site, const char *const *classes) {
    return string_index(classes, site->class_name) >= 0;
}

static bool works_in_place(const Site *site) {
    bool does_nothing =
        string_equal(site->class_name, "nn.Dropout") && torch7_is_set(site->module, "v2");
    return (torch7_is_set(site->module, "inplace") && !does_nothing) ||
           string_equal(site->class_name, "w2nn.InplaceClip01");
}

// The wire of a leaf's result, which is called `name`.
static Wire *result_of(Flattening *job, const Site *site, Wire *input, const char *name) {
    static const char *const views[] = {"nn.Collapse",
                                        "nn.Contiguous",
                                        "nn.FlattenTable",
                                        "nn.NarrowTable",
                                        "nn.Replicate",
                                        "nn.Reshape",
                                        "nn.SelectTable",
                                        "nn.SplitTable",
                                        "nn.Squeeze",
                                        "nn.Unsqueeze",
                                        "nn.View",
                                        "nn.ZipTable",
                                        NULL};
    if (works_in_place(site)) {
        Wire *changed = input->items.count ? input->items.items[0] : input;
        for (Storage *storage = changed->storage; storage; storage = storage->whole) {
            torch7_spend(job->model, 0);
            storage->changes++;
        }
        *changed = *wire_create(job, name, changed->storage);
        return changed;
    }
    if (is_among(site, views) || torch7_is_set(site->module, "inplace"))
        return wire_create(job, name, input->storage);
    Storage *output = &buffers_of(job, site->module)->output;
    output->changes++;
    return wire_create(job, name, output);
}

static Wire *expand_leaf(Flattening *job, const Site *site, Wire *input) {
    static const char *const lookups[] = {"nn.LookupTable", "nn.LookupTableMaskZero", "nn.OneHot",
                                          "OneHot", NULL};
    const Object *index = torch7_field(site->module, "index");
    if (string_equal(site->class_name, "nn.Identity"))
        return input;
    if (string_equal(site->class_name, "nn.SelectTable") && index && index->number >= 1 &&
        index->number <= (double)input->items.count)
        return input->items.items[(size_t)index->number - 1];

    Strings inputs = one_name(job->arena, current_name(job, site, input));
    buffers_of(job, site->module)->last_input = inputs.items[0];
    if (is_among(site, lookups))
        map_put(&job->indices, inputs.items[0], site->module);
    // An unpooling goes by what its pool last saw, and by that one's settings.
    const Object *pool = string_equal(site->class_name, "nn.SpatialMaxUnpooling")
                             ? torch7_field(site->module, "pooling")
                             : NULL;
    if (pool)
        PUSH(job->arena, inputs, buffers_of(job, pool)->last_input);
    return result_of(
        job, site, input,
        add_node(job, site->name, site->class_name, pool ? pool : site->module, inputs));
}

// Containers.

static Wire *expand(Flattening *job, const Object *module, const char *path, const char *name,
                    Wire *input);

static Wire *expand_part(Flattening *job, const Site *site, const Object *part, size_t index,
                         const char *name, Wire *input) {
    const char *path =
        string_format(job->arena, "%s%s%zu", site->path, *site->path ? "." : "", index + 1);
    return expand(job, part, path, name, input);
}

const char *torch7_annotated_name(const Object *data) {
    return torch7_text(torch7_field(data, "annotations"), "name");
}

// The nodes are in order. Each has its `data`, whose `mapindex` lists the data of those it reads.
static Wire *expand_graph(Flattening *job, const Site *site, Wire *input) {
    const Object *nodes = torch7_field(site->module, "forwardnodes");
    const Object *first = torch7_field(torch7_field(site->module, "innode"), "data");
    const Object *last = torch7_field(torch7_field(site->module, "outnode"), "data");
    Map results = {.arena = job->arena};
    for (size_t i = 0; i < torch7_item_count(nodes); i++) {
        const Object *data = torch7_field(torch7_item(nodes, i), "data");
        const Object *sources = torch7_field(data, "mapindex"),
                     *module = torch7_field(data, "module");
        const Object *selected = torch7_field(data, "selectindex");
        Wire *wire = data == first ? input : wire_create(job, NULL, NULL);
        torch7_spend(job->model, torch7_item_count(sources));
        for (size_t j = 0; data != first && j < torch7_item_count(sources); j++) {
            Wire *source = *slot_of(&results, torch7_item(sources, j));
            REQUIRE(job->context, source, "in the graph '%s', node %zu reads no earlier one",
                    site->name, i + 1);
            PUSH(job->arena, wire->items, source);
        }
        if (data != first && wire->items.count == 1)
            wire = wire->items.items[0];
        if (selected) {
            REQUIRE(job->context, selected->number >= 1 && selected->number <= INT32_MAX,
                    "in the graph '%s', node %zu is damaged", site->name, i + 1);
            wire = item_of(job, site, wire, (size_t)selected->number - 1);
        } else if (module) {
            wire = expand_part(job, site, module, i, torch7_annotated_name(data), wire);
        }
        *slot_of(&results, data) = wire;
    }
    Wire *result = *slot_of(&results, last);
    REQUIRE(job->context, result, "the graph '%s' has no output", site->name);
    return result;
}

const Object *torch7_wrapped_module(const Object *module, const ImportRow *row) {
    const Object *first = torch7_item(torch7_field(module, "modules"), 0);
    return row->formula ? torch7_field(module, row->formula)
           : first      ? first
                        : torch7_field(module, "module");
}

static Wire *expand_chain(Flattening *job, const Site *site, const Object *chain, Wire *wire) {
    const Object *parts = torch7_field(chain, "modules");
    for (size_t i = 0; i < torch7_item_count(parts); i++) {
        const Object *part = torch7_item(parts, i);
        // The language model's Views only join batch and time, which nothing here needs.
        if (chain == site->module || !string_equal(torch7_class(part), "nn.View"))
            wire = expand_part(job, site, part, i, NULL, wire);
        else
            torch7_spend(job->model, 0);
    }
    return wire;
}

static Wire *expand_branches(Flattening *job, const Site *site, Container kind, Wire *input) {
    const Object *parts = torch7_field(site->module, "modules");
    Wire *table = wire_create(job, NULL, NULL);
    for (size_t i = 0; i < torch7_item_count(parts); i++)
        PUSH(job->arena, table->items,
             kind == CONTAINER_EACH ? item_of(job, site, input, i) : input);
    for (size_t i = 0; i < table->items.count; i++)
        table->items.items[i] =
            expand_part(job, site, torch7_item(parts, i), i, NULL, table->items.items[i]);
    if (kind != CONTAINER_JOIN)
        return table;
    Strings results = current_names(job, site, table);
    return wire_create(job, add_node(job, site->name, site->class_name, site->module, results),
                       NULL);
}

static Wire *expand_container(Flattening *job, const Site *site, const ImportRow *row,
                              Wire *input) {
    Container kind = (Container)row->variant;
    size_t before = job->nodes.count;
    if (kind >= CONTAINER_JOIN && kind <= CONTAINER_EACH)
        return expand_branches(job, site, kind, input);
    Wire *result =
        kind == CONTAINER_GRAPH ? expand_graph(job, site, input)
        : kind == CONTAINER_WRAPPER
            ? expand_part(job, site, torch7_wrapped_module(site->module, row), 0, NULL, input)
            : expand_chain(job, site,
                           row->formula ? torch7_wrapped_module(site->module, row) : site->module,
                           input);
    // A tensor that it has made also goes by the container's name.
    if (job->nodes.count > before && result->name == job->nodes.items[job->nodes.count - 1].name)
        result->name = add_node(job, site->name, site->class_name, NULL,
                                one_name(job->arena, current_name(job, site, result)));
    return result;
}

const ImportRow *torch7_container_row(const Object *module) {
    return import_row_named((const ImportRow *[]){torch7_control_imports, NULL},
                            torch7_class(module));
}

// `name` may be NULL.
static Wire *expand(Flattening *job, const Object *module, const char *path, const char *name,
                    Wire *input) {
    Site site = {module, torch7_class(module), path, name ? name : torch7_text(module, "name")};
    site.name = site.name && *site.name ? site.name : *path ? path : "model";
    REQUIRE(job->context, site.class_name, "'%s' should be a module, but is none", site.name);
    descend(job->model);
    bool is_added = source_added_row(job->model->reading, site.class_name, site.name);
    REQUIRE(job->context,
            is_added || string_equal(site.class_name, "nn.Copy") ||
                (!torch7_field(module, "updateOutput") && !torch7_field(module, "forward")),
            "module '%s' (%s) has been given Lua code of its own, which is never run; --define it",
            site.name, site.class_name);
    const ImportRow *container = torch7_container_row(module);
    Wire *result = container && !is_added ? expand_container(job, &site, container, input)
                                          : expand_leaf(job, &site, input);
    job->model->depth--;
    return result;
}

Flattened torch7_flatten(Torch7 *model, const Object *module, const char *path, Strings inputs) {
    Arena *arena = model->context->arena;
    Flattening job = {model, model->context, arena, .buffers.arena = arena, .indices.arena = arena};
    Wire *table = wire_create(&job, NULL, NULL);
    FOR_EACH (const char *, name, inputs)
        PUSH(arena, table->items, wire_create(&job, name, NULL));
    Wire *result =
        expand(&job, module, path, NULL, inputs.count == 1 ? table->items.items[0] : table);
    const char *output = current_name(
        &job, &(Site){module, torch7_class(module), .name = *path ? path : "model"}, result);
    return (Flattened){{job.nodes.items, job.nodes.count, .reader = model,
                        .around = torch7_import_node, .expose = torch7_expose},
                       output,
                       job.indices};
}

Value *torch7_apply(Import *import, const Object *module, Value *input) {
    Torch7 *model = import->reader;
    Arena *arena = import->context->arena;
    const char *name =
        namer_take(&model->names, string_format(arena, "%s/input", import->node->name));
    Scope *scope = scope_create(import->builder, import->scope);
    scope_define(scope, name, input);
    Flattened flat = torch7_flatten(model, module, string_format(arena, "%s.1", import->node->name),
                                    one_name(arena, name));
    descend(model);
    Value *result =
        source_import(import->reading, &flat.graph, scope, one_name(arena, flat.output)).items[0];
    model->depth--;
    return result;
}
