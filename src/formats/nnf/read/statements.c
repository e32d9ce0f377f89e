// Statements. Line breaks mean nothing, and no word is reserved: a keyword is a word that is not
// followed by the `:`, `,` or `=` of a definition.
#include "formats/nnf/read/parser.h"
#include "import/state.h"

enum { NEWEST_VERSION = 2 };

// One graph being read.
typedef struct {
    Builder *builder;
    Map named, numbered;
    Values outputs;
    Strings output_names;
    Map pieces; // the labels that `state` has defined, until their `update`
} Block;

// How a value is referred to: by a name, as `%number`, or as `_`, which has no key.
typedef struct {
    const char *key;
    bool is_numbered;
    Token token;
    NnfType declared;
} Label;

static void take_statements(NnfParser *parser, Block *block);

static Block block_for(Builder *builder) {
    return (Block){builder,
                   {.arena = builder->context->arena},
                   {.arena = builder->context->arena},
                   .pieces.arena = builder->context->arena};
}

static bool accept_keyword(NnfParser *parser, const char *keyword) {
    if (!string_equal(scanner_word(&parser->scanner), keyword) || nnf_is_followed_by(parser, ":,="))
        return false;
    scanner_advance(&parser->scanner);
    return true;
}

static Label take_label(NnfParser *parser) {
    Label label = {.token = parser->scanner.token};
    label.is_numbered = scanner_accept(&parser->scanner, '%');
    label.key = label.is_numbered
                    ? string_format(parser->context->arena, "%%%d", nnf_take_int(parser))
                    : nnf_take_name(parser);
    return label;
}

static const char *label_name(const Label *label) {
    return label->is_numbered ? NULL : label->key;
}

static Label take_typed_label(NnfParser *parser, bool needs_type) {
    Label label = take_label(parser);
    if (needs_type || scanner_sees(&parser->scanner, ':')) {
        scanner_expect(&parser->scanner, ':');
        label.declared = nnf_take_type(parser);
    }
    return label;
}

static Map *values_like(Block *block, const Label *label) {
    return label->is_numbered ? &block->numbered : &block->named;
}

// NULL for `_`.
static Value *find_value(NnfParser *parser, Block *block, const Label *label) {
    Value *value = label->key ? map_get(values_like(block, label), label->key) : NULL;
    if (label->key && !value)
        NNF_FAIL(parser, &label->token, "'%s' is not defined before this place%s", label->key,
                 block->builder->outer ? " in its subgraph" : "");
    return value;
}

// The first tensor that has a symbol as a size says what the symbol stands for, and so does a cut.
static void define(NnfParser *parser, Block *block, const Label *label, Value *value) {
    const char *name = label_name(label);
    Value *made = value;
    if (name && !block->builder->outer)
        value = reading_name(parser->reading, name, value);
    else if (!value->name)
        value->name = name;
    for (int axis = 0; axis < value_rank(value); axis++) {
        NnfSymbol *symbol = label->declared.symbols[axis];
        if (symbol && (!symbol->is_bound || value != made))
            *symbol = (NnfSymbol){value_dim(value, axis), true};
    }
    if (!label->key)
        return;
    REQUIRE(parser->context, !map_get(values_like(block, label), label->key),
            "'%s' is defined twice", label->key);
    map_put(values_like(block, label), label->key, value);
}

static void take_input(NnfParser *parser, Block *block) {
    Context *context = parser->context;
    Label label = take_typed_label(parser, true);
    const Type *type = &label.declared.type;
    Location outer = nnf_locate(parser, &label.token);
    Value *value = NULL;
    if (block->builder->outer) {
        REQUIRE(context, label.declared.has_shape, "an input of a subgraph needs a shape");
        value = builder_add_carried(block->builder, type);
    } else {
        REQUIRE(context, label.key, "an input of the model needs a name");
        value = reading_input(parser->reading, label.key, type->element,
                              label.declared.has_shape ? &type->shape : NULL, type->quantization);
    }
    type_check(context, &value->type);
    define(parser, block, &label, value);
    context->location = outer;
}

// A single number fills the shape, and a list is in row-major order.
static Tensor shaped_contents(Context *context, const Tensor *contents, const Shape *shape) {
    int64_t sizes[MAX_RANK];
    shape_required(context, shape, sizes, "the size of a constant");
    int64_t count = element_count_checked(context, shape->rank, sizes);
    if (contents->rank == 0)
        return tensor_broadcast(contents, shape->rank, sizes);
    Shape given = shape_of_sizes(contents->rank, contents->sizes);
    REQUIRE(context, contents->rank == 1 ? contents->sizes[0] == count : shape_equal(&given, shape),
            "numbers of shape %s don't fit a constant of shape %s", shape_text(context, &given),
            shape_text(context, shape));
    return tensor_reshaped(context, contents, shape->rank, sizes);
}

static void take_constant(NnfParser *parser, Block *block) {
    Context *context = parser->context;
    Label label = take_typed_label(parser, true);
    const Type *type = &label.declared.type;
    scanner_expect(&parser->scanner, '=');
    Tensor contents = nnf_take_contents(parser, type->element);
    Location outer = nnf_locate(parser, &label.token);
    if (label.declared.has_shape)
        contents = shaped_contents(context, &contents, &type->shape);
    Value *value = build_quantized_constant(block->builder, &contents, type->quantization);
    type_check(context, &value->type);
    define(parser, block, &label, value);
    context->location = outer;
}

static void take_state(NnfParser *parser, Block *block) {
    Context *context = parser->context;
    Label label = take_typed_label(parser, true);
    const Type *type = &label.declared.type;
    scanner_expect(&parser->scanner, '=');
    Tensor initial = nnf_take_contents(parser, type->element);
    Location outer = nnf_locate(parser, &label.token);
    REQUIRE(context, !block->builder->outer, "a subgraph can't have state");
    REQUIRE(context, label.key && label.declared.has_shape, "state needs a name and a shape");
    type_check(context, type);
    initial = shaped_contents(context, &initial, &type->shape);
    define(parser, block, &label, reading_state(parser->reading, label.key, type, &initial, NULL));
    map_put(&block->pieces, label.key, label.key);
    context->location = outer;
}

static void take_update(NnfParser *parser, Block *block) {
    Label piece = take_label(parser);
    scanner_expect(&parser->scanner, '=');
    Label label = take_label(parser);
    Value *value = find_value(parser, block, &label);
    const char *name = accept_keyword(parser, "as") ? nnf_take_name(parser) : NULL;
    Location outer = nnf_locate(parser, &piece.token);
    REQUIRE(parser->context, piece.key && map_get(&block->pieces, piece.key),
            "'%s' is no state, or has had its update", piece.key ? piece.key : "_");
    REQUIRE(parser->context, value, "'_' can't become state");
    map_put(&block->pieces, piece.key, NULL);
    reading_update_state(parser->reading, piece.key, value);
    ReadState *read = map_get(&parser->reading->state_by_name, piece.key);
    if (read)
        read->link.after_name = name;
    parser->context->location = outer;
}

static void take_output(NnfParser *parser, Block *block) {
    Label label = take_label(parser);
    Value *value = find_value(parser, block, &label);
    const char *name = accept_keyword(parser, "as") ? nnf_take_name(parser) : label.key;
    if (!value || !name)
        NNF_FAIL(parser, &label.token, "'_' can't be an output");
    PUSH(parser->context->arena, block->outputs, value);
    PUSH(parser->context->arena, block->output_names, name);
}

static void take_graph_name(NnfParser *parser, Block *block) {
    block->builder->graph->name = nnf_take_name(parser);
}

static void take_metadata(NnfParser *parser, Block *block) {
    Token token = parser->scanner.token;
    Metadata metadata = {.name = nnf_take_name(parser)};
    if (!metadata.name)
        NNF_FAIL(parser, &token, "metadata needs a name");
    if (scanner_accept(&parser->scanner, '(')) {
        nnf_take_key(parser, (const char *[]){"format", NULL}, &(uint64_t){0});
        metadata.format = nnf_take_name(parser);
        scanner_expect(&parser->scanner, ')');
    }
    scanner_expect(&parser->scanner, '=');
    metadata.data = nnf_take_string(parser);
    PUSH(parser->context->arena, block->builder->graph->metadata, metadata);
}

static void take_symbol(NnfParser *parser, Block *block) {
    nnf_take_symbol(parser);
}

// Nodes

static Operator take_operator(NnfParser *parser) {
    Operator op = operator_named(scanner_word(&parser->scanner));
    if (op == OP_COUNT || op == OP_RESULT)
        scanner_fail_expecting(&parser->scanner, "the name of an operator, such as Conv");
    scanner_advance(&parser->scanner);
    return op;
}

// `payload` gets what version 1 has under that name on a recurrent layer.
static NodeSpec take_call(NnfParser *parser, Block *block, Attributes *attributes, Bytes *payload) {
    Operator op = take_operator(parser);
    Values operands = {0};
    uint64_t seen = 0;
    *attributes = nnf_default_attributes(op);
    scanner_expect(&parser->scanner, '(');
    for (int64_t i = 0; nnf_list_goes_on(parser, i, ')'); i++) {
        if (nnf_sees_payload(parser, op)) {
            *payload = nnf_take_payload(parser);
        } else if (seen || nnf_is_followed_by(parser, "=")) {
            int rank = operands.count && operands.items[0] ? value_rank(operands.items[0]) : 0;
            nnf_take_attribute(parser, op, rank, attributes, &seen);
        } else {
            Label label = take_label(parser);
            PUSH(parser->context->arena, operands, find_value(parser, block, &label));
        }
    }
    return (NodeSpec){op, operands.items, checked_int(parser->context, (int64_t)operands.count),
                      attributes};
}

static const Provenance *take_sources(NnfParser *parser) {
    const Provenance *sources = NULL;
    do {
        const char *name = nnf_take_name(parser);
        scanner_expect(&parser->scanner, '(');
        const char *operation = nnf_take_name(parser);
        scanner_expect(&parser->scanner, ')');
        sources = provenance_join(parser->context, sources,
                                  provenance_create(parser->context, name, operation));
    } while (scanner_accept(&parser->scanner, ','));
    return sources;
}

static Graph *take_subgraph(NnfParser *parser, Builder *outer) {
    Location location = nnf_locate(parser, &parser->scanner.token);
    Block block = block_for(builder_open_subgraph(outer));
    parser->context->location = location;
    scanner_expect(&parser->scanner, '{');
    take_statements(parser, &block);
    scanner_expect(&parser->scanner, '}');
    builder_close_subgraph(block.builder, block.outputs.items, (int)block.outputs.count);
    return block.builder->graph;
}

// Gives the spec what the builder can't infer.
static void apply_declarations(Context *context, NodeSpec *spec, const Label *labels, int count) {
    if (operator_has(spec->op, OPAQUE)) {
        Type *types = NEW_ARRAY(context->arena, Type, count);
        for (int i = 0; i < count; i++) {
            REQUIRE(context, labels[i].declared.has_shape, "each result needs a type with a shape");
            types[i] = labels[i].declared.type;
        }
        spec->types = types;
        spec->type_count = count;
    }
    const Quantization *quantization = labels[0].declared.type.quantization;
    // Scales along an axis follow the operand by themselves.
    if (quantization && (quantization->axis < 0 || !operator_has(spec->op, COPIES)))
        spec->quantization = quantization;
}

// Sizes are not held against a model whose inputs the user has changed.
static void check_declaration(const NnfParser *parser, const NnfType *declared, const Type *made) {
    Context *context = parser->context;
    const Reading *reading = parser->reading;
    const Type *type = &declared->type;
    bool keeps_sizes = !reading->shapes.count && !reading->fixed.count;
    bool fits = type->element == made->element &&
                quantization_equal(type->quantization, made->quantization) &&
                (!declared->has_shape || type->shape.rank == made->shape.rank);
    for (int axis = 0; fits && keeps_sizes && axis < type->shape.rank; axis++) {
        Dim a = type->shape.dims[axis];
        Dim b = made->shape.dims[axis];
        fits = dim_equal(a, b) || !dim_is_known(a) || !dim_is_known(b);
    }
    REQUIRE(context, fits || !type->element, "the result is %s, but is declared as %s",
            type_text(context, made),
            declared->has_shape ? type_text(context, type) : element_name(type->element));
}

static void take_node(NnfParser *parser, Block *block) {
    Context *context = parser->context;
    Builder *builder = block->builder;
    VECTOR(Label) labels = {0};
    Arena *arena = arena_create(context);
    do
        PUSH(arena, labels, take_typed_label(parser, false));
    while (scanner_accept(&parser->scanner, ','));
    scanner_expect(&parser->scanner, '=');
    int count = checked_int(context, (int64_t)labels.count);
    Attributes attributes;
    Bytes payload = {0};
    NodeSpec spec = take_call(parser, block, &attributes, &payload);
    const char *name = label_name(&labels.items[0]);
    const char *operation = operators[spec.op].name;
    builder->provenance = name ? provenance_create(context, name, operation) : NULL;
    if (accept_keyword(parser, "from"))
        builder->provenance = take_sources(parser);
    for (int i = 0; i < (spec.op == OP_IF ? 2 : spec.op == OP_LOOP); i++)
        spec.graphs[i] = take_subgraph(parser, builder);

    Location outer = nnf_locate(parser, &labels.items[0].token);
    context->location.node = name;
    context->location.operation = operation;
    apply_declarations(context, &spec, labels.items, count);
    Value *results = build_node(builder, &spec);
    int made = results->items ? results->item_count : 1;
    REQUIRE(context, made == count, "it has %d results, but %d are named", made, count);
    for (int i = 0; i < count; i++)
        check_declaration(parser, &labels.items[i].declared, &value_item(results, i)->type);
    if (payload.size)
        results = nnf_migrate_payload(parser->reading, builder, &spec, results, payload);
    for (int i = 0; i < count; i++)
        define(parser, block, &labels.items[i], value_item(results, i));
    context->location = outer;
    parser->reading->source_node_count++;
    arena_destroy(arena);
}

static void take_statements(NnfParser *parser, Block *block) {
    static const struct {
        const char *keyword;
        void (*take)(NnfParser *, Block *);
    } statements[] = {
        {"constant", take_constant}, {"input", take_input},      {"output", take_output},
        {"symbol", take_symbol},     {"graph", take_graph_name}, {"metadata", take_metadata},
        {"state", take_state},       {"update", take_update},    {NULL, take_node}};
    while (parser->scanner.token.kind != TOKEN_END && !scanner_sees(&parser->scanner, '}')) {
        size_t i = 0;
        while (statements[i].keyword && !accept_keyword(parser, statements[i].keyword))
            i++;
        statements[i].take(parser, block);
    }
}

// The outputs that --output names, which may go by their `as`.
static void choose_outputs(const Reading *reading, Block *block) {
    Context *context = reading->context;
    for (size_t i = 0; i < block->outputs.count; i++)
        map_put(&block->named, block->output_names.items[i], block->outputs.items[i]);
    block->outputs = (Values){0};
    block->output_names = reading->outputs;
    for (size_t i = 0; i < reading->outputs.count; i++) {
        Value *value = map_get(&block->named, reading->outputs.items[i]);
        REQUIRE(context, value, "--output names '%s', but the model has no such tensor",
                reading->outputs.items[i]);
        PUSH(context->arena, block->outputs, value);
    }
}

void nnf_read(Reading *reading) {
    Context *context = reading->context;
    NnfParser parser = {context, reading, scanner_start(context->arena, reading->content),
                        .symbols = {.arena = context->arena}, .place = {.arena = context->arena}};
    if (!accept_keyword(&parser, "nnf"))
        scanner_fail_expecting(&parser.scanner, "'nnf' and a version, as in 'nnf 2'");
    int version = parser.version = nnf_take_int(&parser);
    REQUIRE(context, version >= 1 && version <= NEWEST_VERSION,
            "this is version %d of the text form, and this nnferry reads up to version %d", version,
            NEWEST_VERSION);
    Block block = block_for(reading->builder);
    take_statements(&parser, &block);
    if (parser.scanner.token.kind != TOKEN_END)
        scanner_fail_expecting(&parser.scanner, "a statement");
    if (reading->outputs.count)
        choose_outputs(reading, &block);
    reading_finish(reading, block.outputs.items, block.output_names.items, block.outputs.count);
}
