#include "ir/print.h"

#include "base/namer.h"
#include "ir/state.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { MOST_IN_PLACE = 16, MOST_SOURCES = 16, INDENT = 4 };

typedef struct {
    Context *context;
    Arena *arena;
    Text *text;
    NamedTensors *stored;
    Namer keys;  // of what has been stored
    Map visited; // the Dims whose symbols have been declared
    Text symbols;
} Printer;

// The values of one graph.
typedef struct {
    const char **labels; // as printed, by id; NULL until a value is defined
    Map names;
    int nameless_count, depth;
} Block;

static void append_string(Text *text, Bytes bytes) {
    text_append(text, "\"");
    for (size_t start = 0, end = 0; end <= bytes.size; end++) {
        // strchr also finds a zero.
        if (end < bytes.size && !strchr("\"\\\n", bytes.data[end]))
            continue;
        if (end > start)
            text_append_printable(
                text, string_from_bytes(text->arena, (Bytes){bytes.data + start, end - start}));
        if (end < bytes.size && bytes.data[end] == 0)
            text_append(text, "\\x00");
        else if (end < bytes.size)
            text_format(text, "\\%c", bytes.data[end] == '\n' ? 'n' : bytes.data[end]);
        start = end + 1;
    }
    text_append(text, "\"");
}

static bool is_word(const char *name) {
    bool is_plain = *name && *name != '.' && !isdigit((uint8_t)*name) && !string_equal(name, "_");
    for (const char *at = name; *at; at++)
        is_plain &= (uint8_t)*at < 0x80 && (isalnum((uint8_t)*at) || *at == '_' || *at == '.');
    return is_plain;
}

static void append_name(Text *text, const char *name) {
    if (!name || is_word(name))
        text_append(text, name ? name : "_");
    else
        append_string(text, bytes_of_string(name));
}

static void append_comma(Text *text, int64_t index) {
    text_append(text, index > 0 ? ", " : "");
}

static void declare_symbols(Printer *printer, Dim dim) {
    if (dim_is_known(dim) || map_find(&printer->visited, KEY_OF(dim)))
        return;
    *map_slot(&printer->visited, KEY_OF(dim)) = printer;
    DimView view = dim_view(printer->context, dim);
    if (view.kind != DIM_SYMBOL) {
        declare_symbols(printer, view.left);
        declare_symbols(printer, view.right);
        return;
    }
    Interval range = dim_range(printer->context, dim);
    text_append(&printer->symbols, "symbol ");
    dim_print(&printer->symbols, dim);
    if (range.high != INT64_MAX)
        text_format(&printer->symbols, "(low=%" PRId64 ", high=%" PRId64 ")", range.low,
                    range.high);
    else if (range.low != 0)
        text_format(&printer->symbols, "(low=%" PRId64 ")", range.low);
    text_append(&printer->symbols, "\n");
}

static void print_dim(Printer *printer, Dim dim) {
    declare_symbols(printer, dim);
    dim_print(printer->text, dim);
}

static void print_dims(Printer *printer, const Dim *dims, int count) {
    text_append(printer->text, "[");
    for (int i = 0; i < count; i++) {
        append_comma(printer->text, i);
        print_dim(printer, dims[i]);
    }
    text_append(printer->text, "]");
}

static void append_element(Text *text, const Tensor *tensor, int64_t index) {
    if (tensor->element == ELEMENT_FLOAT64)
        text_append_double(text, tensor_real(tensor, index));
    else if (element_is_float(tensor->element))
        text_append_float(text, (float)tensor_real(tensor, index));
    else if (tensor->element == ELEMENT_BOOL)
        text_append(text, tensor_integer(tensor, index) ? "true" : "false");
    else if (tensor->element == ELEMENT_UINT64)
        text_format(text, "%" PRIu64, (uint64_t)tensor_integer(tensor, index));
    else
        text_format(text, "%" PRId64, tensor_integer(tensor, index));
}

// Keys are ASCII, since they are JSON strings in the other file.
static const char *fresh_key(Printer *printer, const char *wanted_name) {
    bool is_usable = wanted_name && *wanted_name && !string_equal(wanted_name, "__metadata__");
    for (const char *at = wanted_name; is_usable && *at; at++)
        is_usable = *at >= ' ' && *at <= '~';
    return namer_take_from(&printer->keys, is_usable ? wanted_name : "constant",
                           printer->keys.taken.count);
}

static void print_contents(Printer *printer, const Tensor *tensor, const char *wanted_name) {
    Text *text = printer->text;
    int64_t count = tensor_count(tensor);
    if (count > MOST_IN_PLACE) {
        const char *key = fresh_key(printer, wanted_name);
        if (printer->stored)
            PUSH(printer->context->arena, *printer->stored, (NamedTensor){key, *tensor});
        text_append(text, "stored(");
        append_name(text, key);
        text_append(text, ")");
        return;
    }
    text_append(text, tensor->rank ? "[" : "");
    for (int64_t i = 0; i < count; i++) {
        append_comma(text, i);
        append_element(text, tensor, i);
    }
    text_append(text, tensor->rank ? "]" : "");
}

static void print_quantization(Printer *printer, const Quantization *quantization) {
    Text *text = printer->text;
    Tensor list = {
        ELEMENT_FLOAT32, quantization->count > 1, {0}, {0}, quantization->scales,
    };
    list.sizes[0] = list.rank ? (int64_t)quantization->count : 0;
    list.strides[0] = list.rank;
    text_append(text, "(scale=");
    print_contents(printer, &list, "scale");
    bool is_symmetric = true;
    for (size_t i = 0; i < quantization->count; i++)
        is_symmetric &= quantization->zero_points[i] == 0;
    if (!is_symmetric) {
        list.element = ELEMENT_INT32;
        list.data = quantization->zero_points;
        text_append(text, ", zero_point=");
        print_contents(printer, &list, "zero_point");
    }
    if (quantization->axis >= 0)
        text_format(text, ", axis=%d", quantization->axis);
    if (quantization->block_size)
        text_format(text, ", block_size=%d", quantization->block_size);
    text_append(text, ")");
}

// Prints `label: type`. A value whose name is missing or taken gets a number.
static void print_definition(Printer *printer, Block *block, const Value *value) {
    Text label = {.arena = printer->arena};
    if (value->name && !map_get(&block->names, value->name)) {
        map_put(&block->names, value->name, value);
        append_name(&label, value->name);
    } else {
        text_format(&label, "%%%d", ++block->nameless_count);
    }
    block->labels[value->id] = text_string(&label);
    text_format(printer->text, "%s: %s", text_string(&label), element_name(value->type.element));
    print_dims(printer, value->type.shape.dims, value->type.shape.rank);
    if (value->type.quantization)
        print_quantization(printer, value->type.quantization);
}

static void start_line(const Printer *printer, const Block *block, const char *words) {
    text_format(printer->text, "%*s%s", block->depth * INDENT, "", words);
}

// A constant stands just before its first user.
static void print_constants(Printer *printer, Block *block, const Node *user) {
    FOR_EACH_OPERAND (value, user) {
        if (!value->constant || block->labels[value->id])
            continue;
        start_line(printer, block, "constant ");
        print_definition(printer, block, value);
        text_append(printer->text, " = ");
        print_contents(printer, value->constant, value->name);
        text_append(printer->text, "\n");
    }
}

static void append_integers(Text *text, const int *integers, int count) {
    text_append(text, "[");
    for (int i = 0; i < count; i++)
        text_format(text, "%s%d", i ? ", " : "", integers[i]);
    text_append(text, "]");
}

// The attributes that hold a few small integers.
static int list_integers(const Node *node, const AttributeField *field, const void *place,
                         int *integers) {
    int count = 0;
    if (field->kind == ATTRIBUTE_KIND_AXIS_SET) {
        count = axes_list(*(const Axes *)place, integers);
    } else if (field->kind == ATTRIBUTE_KIND_PERMUTATION) {
        const Permutation *permutation = place;
        for (; count < permutation->rank; count++)
            integers[count] = permutation->axes[count];
    } else {
        memcpy(integers, place, sizeof(WindowSizes));
        count = MAX_SPATIAL_RANK;
        while (count > value_rank(node_input(node, 0)) - 2 && count > 1 && !integers[count - 1])
            count--;
    }
    return count;
}

static void print_attribute(Printer *printer, const Node *node, const AttributeField *field) {
    Text *text = printer->text;
    const void *place = (const char *)node->attributes + field->offset;
    int integers[MAX_RANK];
    text_format(text, "%s=", field->spelling);
    switch (field->kind) {
    case ATTRIBUTE_KIND_AXIS:
    case ATTRIBUTE_KIND_INTEGER:
        text_format(text, "%d", *(const int *)place);
        break;
    case ATTRIBUTE_KIND_AXIS_SET:
    case ATTRIBUTE_KIND_PERMUTATION:
    case ATTRIBUTE_KIND_WINDOW:
        append_integers(text, integers, list_integers(node, field, place, integers));
        break;
    case ATTRIBUTE_KIND_AXIS_DIMS:
        print_dims(printer, ((const Shape *)place)->dims, ((const Shape *)place)->rank);
        break;
    case ATTRIBUTE_KIND_DIM_LIST:
        print_dims(printer, ((const DimList *)place)->items, ((const DimList *)place)->count);
        break;
    case ATTRIBUTE_KIND_DIM:
        print_dim(printer, *(const Dim *)place);
        break;
    case ATTRIBUTE_KIND_AXIS_REALS:
        print_contents(printer,
                       &(Tensor){ELEMENT_FLOAT32, 1, {value_rank(node_input(node, 0))}, {1}, place},
                       NULL);
        break;
    case ATTRIBUTE_KIND_ELEMENT:
        text_append(text, element_name(*(const Element *)place));
        break;
    case ATTRIBUTE_KIND_REAL:
        text_append_double(text, *(const double *)place);
        break;
    case ATTRIBUTE_KIND_CHOICE:
        text_append(text, attribute_choices(field)[*(const int *)place]);
        break;
    case ATTRIBUTE_KIND_FLAG:
        text_append(text, "true");
        break;
    case ATTRIBUTE_KIND_STRING:
        append_string(text, bytes_of_string(*(const String *)place));
        break;
    case ATTRIBUTE_KIND_BYTES:
        append_string(text, *(const Bytes *)place);
        break;
    }
}

// The first attribute after `last` that the text form gives, or NO_ATTRIBUTE.
static Attribute next_shown(const Node *node, Attribute last) {
    for (Attribute next = last + 1; next < ATTRIBUTE_COUNT; next++) {
        bool is_always_shown = next == ATTRIBUTE_axis || node->op == OP_CLIP;
        if (operator_takes(node->op, next) &&
            (is_always_shown || !attribute_is_default(node->attributes, next)))
            return next;
    }
    return NO_ATTRIBUTE;
}

static void print_call(Printer *printer, const Block *block, const Node *node) {
    Text *text = printer->text;
    int count = node->input_count;
    while (count > 0 && !node_input(node, count - 1) && node->op != OP_CUSTOM)
        count--;
    text_format(text, " = %s(", operators[node->op].name);
    for (int i = 0; i < count; i++) {
        append_comma(text, i);
        text_append(text, node_input(node, i) ? block->labels[node_input(node, i)->id] : "_");
    }
    for (Attribute shown = NO_ATTRIBUTE; (shown = next_shown(node, shown));) {
        append_comma(text, count++);
        print_attribute(printer, node, &attribute_fields[shown]);
    }
    text_append(text, ")");
}

typedef struct {
    const Provenance *items[MOST_SOURCES];
    int count, visits;
} Sources;

// Unions share their parts, so the walk is bounded. A union is named after its first source.
static void collect_sources(Sources *sources, const Provenance *source) {
    if (source->first && ++sources->visits < 4 * MOST_SOURCES) {
        collect_sources(sources, source->first);
        collect_sources(sources, source->second);
        return;
    }
    for (int i = 0; i < sources->count; i++)
        if (string_equal(sources->items[i]->name, source->name) &&
            string_equal(sources->items[i]->operation, source->operation))
            return;
    if (sources->count < MOST_SOURCES)
        sources->items[sources->count++] = source;
}

// A node that is its own source needs no clause.
static void print_sources(Text *text, const Node *node) {
    Sources sources = {0};
    if (node->provenance)
        collect_sources(&sources, node->provenance);
    if (sources.count == 1 && string_equal(sources.items[0]->name, node_output(node)->name) &&
        string_equal(sources.items[0]->operation, operators[node->op].name))
        return;
    for (int i = 0; i < sources.count; i++) {
        text_append(text, i ? ", " : " from ");
        append_name(text, sources.items[i]->name);
        text_append(text, "(");
        append_name(text, sources.items[i]->operation);
        text_append(text, ")");
    }
}

static void print_heading(Printer *printer, const Block *block, const Graph *graph) {
    Text *text = printer->text;
    if (graph->name) {
        start_line(printer, block, "graph ");
        append_name(text, graph->name);
        text_append(text, "\n");
    }
    FOR_EACH_ITEM (const Metadata, metadata, graph->metadata) {
        start_line(printer, block, "metadata ");
        append_name(text, metadata->name);
        if (metadata->format)
            text_format(text, "(format=%s)", metadata->format);
        text_append(text, " = ");
        append_string(text, metadata->data);
        text_append(text, "\n");
    }
}

static void print_state(Printer *printer, Block *block, const Graph *graph) {
    for (size_t i = 0; i < graph_kept_state_count(graph); i++) {
        Tensor initial = graph->state.items[i].initial;
        if (state_starts_at_zero(graph, i)) // one number fills the shape
            initial = (Tensor){initial.element, .data = initial.data};
        start_line(printer, block, "state ");
        print_definition(printer, block, state_before(graph, i));
        text_append(printer->text, " = ");
        print_contents(printer, &initial, graph->state.items[i].name);
        text_append(printer->text, "\n");
    }
}

static void print_outputs(Printer *printer, Block *block, const Graph *graph) {
    print_constants(printer, block, graph->result);
    for (int i = 0; i < graph_output_count(graph); i++) {
        const Value *value = graph_output(graph, i);
        const char *name =
            (size_t)i < graph->output_names.count ? graph->output_names.items[i] : NULL;
        int piece = i - graph_public_output_count(graph);
        start_line(printer, block, piece < 0 ? "output " : "update ");
        if (piece >= 0)
            text_format(printer->text,
                        "%s = ", block->labels[state_before(graph, (size_t)piece)->id]);
        text_append(printer->text, block->labels[value->id]);
        if (name && map_get(&block->names, name) != value) {
            text_append(printer->text, " as ");
            append_name(printer->text, name);
        }
        text_append(printer->text, "\n");
    }
}

static void print_block(Printer *printer, const Graph *graph, int depth) {
    Text *text = printer->text;
    Block block = {NEW_ARRAY(printer->arena, const char *, graph->value_count),
                   {.arena = printer->arena},
                   .depth = depth};
    print_heading(printer, &block, graph);
    for (size_t i = 0; i < graph_public_input_count(graph); i++) {
        start_line(printer, &block, "input ");
        print_definition(printer, &block, graph->inputs.items[i]);
        text_append(text, "\n");
    }
    print_state(printer, &block, graph);
    FOR_EACH_NODE (node, graph) {
        print_constants(printer, &block, node);
        start_line(printer, &block, "");
        for (int i = 0; i < node->output_count; i++) {
            append_comma(text, i);
            print_definition(printer, &block, node->outputs[i]);
        }
        print_call(printer, &block, node);
        print_sources(text, node);
        for (int i = 0; i < MAX_SUBGRAPHS && node->graphs[i]; i++) {
            text_append(text, " {\n");
            print_block(printer, node->graphs[i], depth + 1);
            start_line(printer, &block, "}");
        }
        text_append(text, "\n");
    }
    if (graph->result)
        print_outputs(printer, &block, graph);
}

static Printer printer_create(Arena *arena, Text *text, NamedTensors *stored) {
    Namer keys = namer_create(arena);
    keys.arena = arena_context(arena)->arena; // the stored tensors keep them
    return (Printer){arena_context(arena), arena, text, stored, keys, {arena}, {.arena = arena}};
}

Strings node_attribute_texts(const Node *node) {
    Arena *arena = node->graph->context->arena;
    Strings texts = {0};
    for (Attribute shown = NO_ATTRIBUTE; (shown = next_shown(node, shown));) {
        Text text = {.arena = arena};
        Printer printer = printer_create(arena, &text, NULL);
        print_attribute(&printer, node, &attribute_fields[shown]);
        PUSH(arena, texts, text_string(&text));
    }
    return texts;
}

static bool is_of_version_2(const Node *node) {
    bool is_recurrent = operator_takes(node->op, ATTRIBUTE_direction);
    return node->op == OP_SCATTER || node->op == OP_SVDF ||
           (is_recurrent && (node->attributes->asymmetric_input || node->attributes->from_circle));
}

// A file gets the lowest version that has all it needs, so that older releases can open it.
void graph_print(Text *text, const Graph *graph, NamedTensors *stored) {
    Arena *arena = arena_create(graph->context);
    Text body = {.arena = arena};
    Printer printer = printer_create(arena, &body, stored);
    print_block(&printer, graph, 0);
    text_format(text, "nnf %d\n",
                graph_has_node(graph, is_of_version_2) || graph_kept_state_count(graph) ? 2 : 1);
    text_append(text, text_string(&printer.symbols));
    text_append(text, text_string(&body));
    arena_destroy(arena);
}
