// Turns a serialized graph into source nodes that change nothing in place.
//
// An exported graph is a trace of Python: `y = x[0]; y.add_(1); return x` stays as it was written,
// and nothing links the result to the addition. So each tensor is followed as an Alias. A write
// goes back through the views that led to it, up to the tensor that owns the memory, and any other
// view of that memory is taken again when it is next read.
#include "formats/pytorch/read/names.h"

#include <string.h>

// Bounds the nodes that writes through long chains of views may add.
enum { MOST_ADDED_NODES = 1 << 20 };

typedef struct Alias {
    const char *name; // of the source tensor that holds its contents
    Json description;
    struct Alias *owner; // of its memory; itself if it is no view
    size_t writes;       // to that memory, which `name` reflects
    // A view is output `part` of the node numbered `node`, whose input `operand` is `parent`.
    struct Alias *parent;
    const View *view;
    size_t node, operand;
    int part;
    bool is_doubtful; // it may be a copy
} Alias;

typedef VECTOR(Alias *) Aliases;

typedef struct {
    Context *context;
    const Reading *reading;
    VECTOR(SourceNode) nodes;
    Namer names; // of all source tensors
    NodePlaces places;
    size_t added;
} Trace;

// One serialized graph. Those of `no_grad` blocks are traced in place, with names of their own.
typedef struct {
    Trace *trace;
    Json descriptions;
    Map aliases;
} Frame;

static const char *unique_name(Trace *trace, const char *stem) {
    const char *name = namer_take_from(&trace->names, stem, trace->names.last_number + 1);
    map_put(&trace->names.taken, name, stem);
    return name;
}

// A name for the next contents of a tensor.
static const char *next_name(Trace *trace, const Alias *alias) {
    return unique_name(trace, map_get(&trace->names.taken, alias->name));
}

static Alias *define(Frame *frame, const char *name) {
    Alias *alias = NEW(frame->trace->context->arena, Alias);
    *alias = (Alias){unique_name(frame->trace, name), json_find(frame->descriptions, name), alias};
    map_put(&frame->aliases, name, alias);
    return alias;
}

static Strings copy_strings(Arena *arena, Strings strings) {
    return (Strings){COPY_ARRAY(arena, const char *, strings.items, strings.count), strings.count,
                     strings.count};
}

// The node that made a view, again, on what its parent holds now. It has no outputs yet.
static SourceNode *repeat_view(Trace *trace, const Alias *alias) {
    Context *context = trace->context;
    SourceNode node = trace->nodes.items[alias->node];
    REQUIRE(context, !alias->is_doubtful,
            "a tensor is changed in place, and nnferry can't tell whether '%s' (%s) shares its "
            "memory; clone() it before the change",
            node.name, node.operation);
    trace->added += node.inputs.count + (size_t)alias->part;
    REQUIRE(context, trace->added <= MOST_ADDED_NODES,
            "too many views are changed in place; call run_decompositions() before saving");
    node.inputs = copy_strings(context->arena, node.inputs);
    node.inputs.items[alias->operand] = alias->parent->name;
    node.outputs = (Strings){0};
    PUSH(context->arena, trace->nodes, node);
    return &trace->nodes.items[trace->nodes.count - 1];
}

static const char *current_name(Trace *trace, Alias *alias) {
    Arena *arena = trace->context->arena;
    Aliases stale = {0};
    for (Alias *each = alias; each->writes != each->owner->writes; each = each->parent)
        PUSH(arena, stale, each);
    while (stale.count) {
        Alias *each = stale.items[--stale.count];
        SourceNode *node = repeat_view(trace, each);
        each->name = next_name(trace, each);
        each->writes = each->owner->writes;
        for (int i = 0; i <= each->part; i++)
            PUSH(arena, node->outputs, i == each->part ? each->name : NULL);
    }
    return alias->name;
}

// Makes the tensor called `name` the contents of `alias`.
static void write_to(Trace *trace, Alias *alias, const char *name) {
    Arena *arena = trace->context->arena;
    current_name(trace, alias);
    size_t writes = alias->owner->writes + 1;
    for (; alias; alias = alias->parent) {
        alias->name = name;
        alias->writes = writes;
        if (!alias->parent)
            break;
        SourceNode *node = repeat_view(trace, alias);
        Call *call = COPY_ARRAY(arena, Call, node->data, 1);
        call->results = &alias->parent->description;
        call->put_through = alias->view;
        call->part = alias->part;
        node->data = call;
        PUSH(arena, node->inputs, name);
        name = next_name(trace, alias->parent);
        PUSH(arena, node->outputs, name);
    }
}

static Alias *alias_named(const Frame *frame, const char *name) {
    Alias *alias = name ? map_get(&frame->aliases, name) : NULL;
    REQUIRE(frame->trace->context, alias || !name, "'%s' is read before anything makes it", name);
    return alias;
}

// The tensors that a list of arguments names, from the argument numbered `first` on. Those of a
// node are under the key "arg".
static Strings names_in(Json arguments, size_t first, const char *key) {
    Strings all = {0};
    for (size_t i = first; i < json_count(arguments); i++) {
        Json argument = json_at(arguments, i);
        Strings names = pytorch_names(key ? json_get(argument, key) : argument);
        PUSH_ALL(arguments.context->arena, all, names.items, names.count);
    }
    return all;
}

static void trace_nodes(Frame *frame, Json graph);

static void bind(Frame *frame, Strings names, const Frame *other, Strings other_names) {
    REQUIRE(frame->trace->context, names.count == other_names.count,
            "a block and its caller disagree on the number of tensors");
    for (size_t i = 0; i < names.count; i++)
        if (names.items[i])
            map_put(&frame->aliases, names.items[i], alias_named(other, other_names.items[i]));
}

// The position of the subgraph of a block that changes nothing about the numbers, or 0.
static size_t plain_block(const char *operation, Json inputs) {
    enum { AFTER_GRAD_MODE = 1, AUTOCAST_IS_ON = 2, AFTER_AUTOCAST_MODE = 4 };
    if (string_equal(operation, "higher_order.wrap_with_set_grad_enabled"))
        return AFTER_GRAD_MODE;
    if (!string_equal(operation, "higher_order.wrap_with_autocast"))
        return 0;
    Json is_on = json_find(json_get(json_at(inputs, AUTOCAST_IS_ON), "arg"), "as_bool");
    return json_boolean_or(is_on, true) ? 0 : AFTER_AUTOCAST_MODE;
}

static void trace_block(Frame *frame, Json node, size_t position) {
    Json inputs = json_get(node, "inputs");
    Json graph =
        json_get(json_get(json_get(json_at(inputs, position), "arg"), "as_graph"), "graph");
    Frame inner = {frame->trace, json_get(graph, "tensor_values"), {frame->trace->context->arena}};
    bind(&inner, names_in(json_get(graph, "inputs"), 0, NULL), frame,
         names_in(inputs, position + 1, "arg"));
    trace_nodes(&inner, graph);
    Strings results = names_in(json_get(graph, "outputs"), 0, NULL);
    Strings outputs = names_in(json_get(node, "outputs"), 0, NULL);
    if (results.count)
        bind(frame, outputs, &inner, results);
}

const char *pytorch_operation(Arena *arena, const char *space, const char *name,
                              bool *is_in_place) {
    static const char *const augmented[] = {"__iand__",    "__ior__",     "__ixor__",
                                            "__ilshift__", "__irshift__", NULL};
    bool has_mark = string_ends_with(name, "_") && !string_ends_with(name, "__");
    *is_in_place = has_mark || string_index(augmented, name) >= 0;
    if (*is_in_place && !has_mark)
        return string_format(arena, "%s.__%s", space, name + strlen("__i"));
    return string_format(arena, "%s.%.*s", space, (int)strlen(name) - has_mark, name);
}

// PyTorch 2.4 names a higher-order operator by its place in Python.
static const char *target_of(Json serialized) {
    const char *target = json_string(json_get(serialized, "target"));
    return string_starts_with(target, "torch._higher_order_ops.")
               ? string_format(serialized.context->arena, "torch.ops.higher_order%s",
                               strrchr(target, '.'))
               : target;
}

// A target is as "torch.ops.aten.add_.Tensor". Overloads differ in their arguments' names.
static const char *operation_of(Arena *arena, const char *target, bool *is_in_place) {
    Strings parts = string_split(arena, target, '.');
    return string_starts_with(target, "torch.ops.") && parts.count >= 4
               ? pytorch_operation(arena, parts.items[2], parts.items[3], is_in_place)
               : target;
}

// Python's own functions take the names that ATen gives to operands, and the nameless arguments of
// higher-order operators their positions.
static const char *argument_name(Arena *arena, const char *target, Json input, size_t position) {
    const char *name = json_string(json_get(input, "name"));
    bool is_python = !string_starts_with(target, "torch.ops.");
    if (is_python && position < 2)
        return position ? "other" : "self";
    return *name && !is_python ? name : string_format(arena, "%zu", position);
}

static bool has_result(Json serialized) {
    Strings outputs = names_in(json_get(serialized, "outputs"), 0, NULL);
    return outputs.count && outputs.items[0];
}

// Fills in the node's arguments and inputs. Returns the alias of each input, and in `written` those
// that it changes.
static Aliases read_arguments(Frame *frame, SourceNode *node, Json serialized, bool is_in_place,
                              Aliases *written) {
    Arena *arena = frame->trace->context->arena;
    const char *target = target_of(serialized);
    const Reading *reading = frame->trace->reading;
    // Only its Python schema says what an operator from another library changes. One that has an
    // added row and a result is taken to change nothing.
    bool is_pure = source_added_row(reading, node->operation, node->name) && has_result(serialized);
    bool is_foreign = !is_pure && !string_starts_with(node->operation, "aten.") &&
                      !import_row_named(pytorch_tables, node->operation);
    bool has_out = string_ends_with(target, "out");
    Json inputs = json_get(serialized, "inputs");
    Aliases operands = {0};
    for (size_t i = 0; i < json_count(inputs); i++) {
        const char *name = argument_name(arena, target, json_at(inputs, i), i);
        const Argument *argument =
            pytorch_add_argument(reading, node, name, json_get(json_at(inputs, i), "arg"));
        bool is_written =
            argument && argument->holds_tensors &&
            (is_foreign || (is_in_place && i == 0) || (has_out && string_equal(name, "out")));
        while (operands.count < node->inputs.count) {
            Alias *alias = alias_named(frame, node->inputs.items[operands.count]);
            node->inputs.items[operands.count] = current_name(frame->trace, alias);
            PUSH(arena, operands, alias);
            if (is_written && !(is_foreign && alias->parent && alias->is_doubtful))
                PUSH(arena, *written, alias);
        }
    }
    return operands;
}

static void note_view(Trace *trace, Alias *alias, const View *view, const SourceNode *node,
                      Aliases operands, size_t part) {
    size_t operand = view->sharing == MAY_SHARE && part < operands.count ? part : 0;
    Alias *parent = operands.items[operand];
    if (!pytorch_shares(view, node, parent->description, alias->description, &alias->is_doubtful))
        return;
    alias->parent = parent;
    alias->owner = parent->owner;
    alias->writes = parent->writes;
    alias->view = view;
    alias->node = trace->nodes.count;
    alias->operand = operand;
    alias->part = checked_int(trace->context, (int64_t)part);
}

static void trace_node(Frame *frame, Json serialized) {
    Trace *trace = frame->trace;
    Arena *arena = trace->context->arena;
    bool is_in_place = false;
    SourceNode node = {.operation = operation_of(arena, target_of(serialized), &is_in_place)};
    size_t block = plain_block(node.operation, json_get(serialized, "inputs"));
    if (block) {
        trace_block(frame, serialized, block);
        return;
    }
    // An operator such as unsqueeze_ changes no contents, and the trace goes on with its result.
    const View *view = pytorch_view(node.operation);
    Aliases written = {0};
    Aliases operands = read_arguments(frame, &node, serialized, is_in_place && !view, &written);
    Strings outputs = names_in(json_get(serialized, "outputs"), 0, NULL);
    node.name =
        json_string_or(json_find(serialized, "name"), outputs.count ? *outputs.items : NULL);
    node.name = node.name ? node.name : node.operation;

    Json *results = NEW_ARRAY(arena, Json, outputs.count + written.count);
    Call *call = NEW(arena, Call);
    *call = (Call){operands.count ? operands.items[0]->description : (Json){trace->context},
                   results, checked_int(trace->context, (int64_t)outputs.count), is_in_place};
    node.data = call;
    for (size_t i = 0; i < outputs.count; i++) {
        Alias *alias = outputs.items[i] ? define(frame, outputs.items[i]) : NULL;
        results[i] = alias ? alias->description : (Json){trace->context};
        PUSH(arena, node.outputs, alias ? alias->name : NULL);
        if (alias && view && operands.count && !written.count)
            note_view(trace, alias, view, &node, operands, i);
    }
    // ATen returns the tensor that it changed. Anything else that may change is a further output.
    bool returns_written = string_starts_with(node.operation, "aten.") && written.count == 1 &&
                           outputs.count == 1 && outputs.items[0];
    if (returns_written)
        map_put(&frame->aliases, outputs.items[0], written.items[0]);
    for (size_t i = 0; i < written.count && !returns_written; i++) {
        results[node.outputs.count] = written.items[i]->description;
        PUSH(arena, node.outputs, next_name(trace, written.items[i]));
    }
    Json module_stack = json_find(json_find(serialized, "metadata"), "nn_module_stack");
    if (node.outputs.count && !json_is_null(results[0]))
        PUSH(arena, trace->places,
             (NodePlace){trace->nodes.count, json_string_or(module_stack, "")});
    PUSH(arena, trace->nodes, node);
    for (size_t i = 0; i < written.count; i++)
        write_to(trace, written.items[i],
                 node.outputs.items[node.outputs.count - written.count + i]);
}

static void trace_nodes(Frame *frame, Json graph) {
    Json nodes = json_get(graph, "nodes");
    for (size_t i = 0; i < json_count(nodes); i++)
        trace_node(frame, json_at(nodes, i));
}

static Strings current_names(Frame *frame, Strings names) {
    Strings current = copy_strings(frame->trace->context->arena, names);
    for (size_t i = 0; i < names.count; i++)
        if (names.items[i])
            current.items[i] = current_name(frame->trace, alias_named(frame, names.items[i]));
    return current;
}

const Program *pytorch_program(const Reading *reading, Json graph) {
    Context *context = reading->context;
    Trace trace = {context, reading, .names = namer_create(context->arena)};
    trace.names.separator = ".";
    Frame frame = {&trace, json_get(graph, "tensor_values"), {context->arena}};
    Program *program = NEW(context->arena, Program);
    Strings inputs = names_in(json_get(graph, "inputs"), 0, NULL);
    for (size_t i = 0; i < inputs.count; i++)
        PUSH(context->arena, program->inputs,
             inputs.items[i] ? define(&frame, inputs.items[i])->name : NULL);
    trace_nodes(&frame, graph);
    program->outputs = current_names(&frame, names_in(json_get(graph, "outputs"), 0, NULL));
    program->last_inputs = current_names(&frame, inputs);
    program->nodes = trace.nodes.items;
    program->node_count = trace.nodes.count;
    program->old_names.arena = context->arena;
    pytorch_name_by_modules(reading, program, trace.places, &trace.names);
    return program;
}
