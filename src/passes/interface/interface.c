#include "passes/interface/interface.h"

#include "ir/state.h"
#include "ops/ranges.h"

#include <string.h>

// The count goes last among the graph's own outputs, so before those of the state.
static void add_own_output(Graph *graph, Value *value, const char *name) {
    Arena *arena = graph->context->arena;
    size_t own = (size_t)graph_own_output_count(graph);
    Value **old = node_inputs(arena, graph->result);
    Values outputs = {0};
    Strings names = {0};
    for (size_t i = 0; i <= graph->output_names.count; i++) {
        PUSH(arena, outputs, i == own ? value : old[i - (i > own)]);
        PUSH(arena, names, i == own ? name : graph->output_names.items[i - (i > own)]);
    }
    graph_set_outputs(graph, outputs.items, names.items, outputs.count);
}

void graph_limit_detections(Graph *graph, int rows) {
    Context *context = graph->context;
    Builder builder = builder_for(graph);
    builder.provenance = provenance_create(context, "count", "--max-detections");
    VECTOR(Dim) counts = {0};
    Map is_counted = {context->arena};
    for (int i = 0; i < graph_own_output_count(graph); i++) {
        Value *output = graph_output(graph, i);
        for (int axis = 0; axis < value_rank(output); axis++) {
            if (!dim_depends_on_data(context, value_dim(output, axis)))
                continue;
            Dim count = dim_minimum(context, value_dim(output, axis), dim_of(rows));
            output = build_slice(&builder, output, axis, dim_of(0), count);
            output = build_pad_axis(&builder, output, axis, dim_of(0),
                                    dim_subtract(context, dim_of(rows), count), NULL);
            if (!map_find(&is_counted, KEY_OF(count)))
                PUSH(context->arena, counts, count);
            *map_slot(&is_counted, KEY_OF(count)) = graph;
        }
        node_set_input(graph->result, i, output);
    }
    if (!counts.count)
        return;
    Shape shape = SIZES((int64_t)counts.count);
    add_own_output(graph, build_sizes(&builder, ELEMENT_INT32, &shape, counts.items), "count");
}

static const InterfaceChange *change_of(InterfaceChanges changes, const char *name) {
    for (size_t i = changes.count; i-- > 0;)
        if (string_equal(changes.items[i].name, name))
            return &changes.items[i];
    return NULL;
}

// The type that a tensor is to have, or NULL if it stays.
static const Type *wanted_type(InterfaceChanges retypes, const Value *value, const char *name) {
    Context *context = value->graph->context;
    const InterfaceChange *change = change_of(retypes, name);
    if (!change || change->element == value->type.element)
        return NULL;
    REQUIRE(context, !value->type.quantization || element_is_float(change->element),
            "'%s' is quantized, so --retype can only make it floats; --io-type chooses between "
            "int8 and uint8",
            name);
    return COPY_ARRAY(context->arena, Type, (&(Type){change->element, *value_shape(value)}), 1);
}

void graph_retype(Graph *graph, InterfaceChanges retypes) {
    Builder builder = builder_for(graph);
    for (int i = 0; i < graph_own_output_count(graph); i++) {
        Value *output = graph_output(graph, i);
        const Type *type = wanted_type(retypes, output, graph->output_names.items[i]);
        if (type)
            node_set_input(graph->result, i, build_converted(&builder, output, type));
    }
    builder.before = graph->first;
    for (size_t i = 0; i < graph_own_input_count(graph); i++) {
        Value *old = graph->inputs.items[i];
        const Type *type = wanted_type(retypes, old, old->name);
        if (!type)
            continue;
        Value *x = graph->inputs.items[i] = graph_add_unlisted_input(graph, old->name, type);
        x = old->type.quantization ? build_cast(&builder, x, ELEMENT_FLOAT32) : x;
        // An index needs no 64 bits, and some hardware has no Cast to them.
        for (Use *use = old->uses, *next; use && type->element == ELEMENT_INT32; use = next) {
            int index = (int)(use - use->node->inputs);
            next = use->next;
            if (node_indexes_with(use->node, index, &(Dim){0}))
                node_set_input(use->node, index, x);
        }
        value_replace_uses(old, build_converted(&builder, x, &old->type));
    }
}

// Whether every output is one list of scores, or a batch of such.
static bool is_classifier(const Graph *graph) {
    bool is_one = true;
    for (int i = 0; i < graph_own_output_count(graph); i++) {
        const Value *output = graph_output(graph, i);
        Axes classes = axes_range(value_rank(output) > 1, value_rank(output)) &
                       ~shape_unit_axes(value_shape(output));
        is_one &= value_is_real(output) && axes_count(classes) == 1 &&
                  dim_is_known(value_dim(output, axes_first(classes))) &&
                  !dim_depends_on_data(graph->context, value_dim(output, 0));
    }
    return is_one && !graph_count_nodes(graph, OP_NON_MAX_SUPPRESSION) &&
           !graph_count_nodes(graph, OP_TOP_K);
}

void graph_describe(Graph *graph, const InterfaceRequest *request) {
    Context *context = graph->context;
    Map inputs = {context->arena};
    FOR_EACH (const Value *, input, graph->inputs)
        map_put(&inputs, input->name, input);
    size_t count = 0;
    FOR_EACH (Metadata, entry, graph->metadata)
        if (!string_starts_with(entry.name, METADATA_IMAGE) ||
            map_get(&inputs, entry.name + strlen(METADATA_IMAGE)) ||
            !bytes_start_with(entry.data, "{\"mean\""))
            graph->metadata.items[count++] = entry;
    graph->metadata.count = count;
    if (!request->labels_path)
        return;
    // One label too few, such as "background", would give every class its neighbour's name.
    REQUIRE(context, output_of_classes(graph, request->labels.count) >= 0 || !is_classifier(graph),
            "'%s' has %zu labels, but the first output is %s", request->labels_path,
            request->labels.count, type_text(context, &graph_output(graph, 0)->type));
    metadata_set_labels(graph, request->labels);
}

static void rename_one(InterfaceChanges renames, const char **name) {
    const InterfaceChange *change = change_of(renames, *name);
    *name = change ? change->new_name : *name;
}

static void rename_metadata(Graph *graph, InterfaceChanges renames) {
    static const char *const followers[] = {METADATA_IMAGE, METADATA_INPUT_RECORD,
                                            METADATA_OUTPUT_RECORD};
    FOR_EACH (InterfaceChange, change, renames) {
        metadata_remove(graph, METADATA_INPUT_ALIAS, change.name);
        metadata_remove(graph, METADATA_OUTPUT_ALIAS, change.name);
    }
    FOR_EACH_ITEM (Metadata, entry, graph->metadata) {
        for (size_t i = 0; i < COUNT_OF(followers); i++) {
            if (!string_starts_with(entry->name, followers[i]))
                continue;
            const char *tensor = entry->name + strlen(followers[i]);
            rename_one(renames, &tensor);
            entry->name = string_format(graph->context->arena, "%s%s", followers[i], tensor);
        }
    }
}

void graph_rename(Graph *graph, InterfaceChanges renames) {
    for (size_t i = 0; i < graph_public_input_count(graph); i++)
        rename_one(renames, &graph->inputs.items[i]->name);
    for (int i = 0; i < graph_public_output_count(graph); i++)
        rename_one(renames, &graph->output_names.items[i]);
    for (size_t i = 0; graph->exposes_state && i < graph->state.count; i++)
        rename_one(renames, &graph->state.items[i].name);
    rename_metadata(graph, renames);
}

const char *interface_source_name(const InterfaceRequest *request, const char *name) {
    FOR_EACH (InterfaceChange, change, request->renames)
        if (string_equal(change.new_name, name))
            return change.name;
    return name;
}

static void require_among(Context *context, Strings names, const char *flag, const char *name,
                          const char *kind) {
    if (!strings_have(names, name))
        fail_usage(context, "%s names '%s', which is no %s; the model has: %s", flag, name, kind,
                   string_join(context->arena, names.items, names.count));
}

static void require_distinct(Context *context, InterfaceChanges renames, Strings names) {
    FOR_EACH (InterfaceChange, change, renames) {
        FOR_EACH (const char *, name, names) {
            const char *renamed = name;
            rename_one(renames, &renamed);
            if (string_equal(renamed, change.new_name) && !string_equal(name, change.name) &&
                strings_have(names, change.name))
                fail_usage(context, "--rename would call both '%s' and '%s' '%s'", change.name,
                           name, renamed);
        }
    }
}

void interface_check_names(const InterfaceRequest *request, Graph *const *graphs, size_t count) {
    Context *context = graphs[0]->context;
    Arena *arena = context->arena;
    Strings inputs = {0}, own = {0}, all = {0};
    for (size_t i = 0; i < count; i++) {
        const Graph *graph = graphs[i];
        Strings names = graph_input_names(graph);
        PUSH_ALL(arena, inputs, names.items, graph_own_input_count(graph));
        PUSH_ALL(arena, own, names.items, graph_own_input_count(graph));
        PUSH_ALL(arena, own, graph->output_names.items, graph_own_output_count(graph));
        names.count = graph_public_input_count(graph);
        PUSH_ALL(arena, names, graph->output_names.items, graph_public_output_count(graph));
        require_distinct(context, request->renames, names);
        PUSH_ALL(arena, all, names.items, names.count);
    }
    FOR_EACH (const char *, name, request->images.names)
        require_among(context, inputs, "--image", name, "input");
    FOR_EACH (InterfaceChange, change, request->retypes)
        require_among(context, own, "--retype", change.name, "input or output");
    FOR_EACH (InterfaceChange, change, request->renames)
        require_among(context, all, "--rename", change.name, "input or output");
}
