// The JSON generation, which PaddlePaddle calls PIR.
//
// Its values have numbers, and each becomes a variable such as `conv2d_57`. An operator whose name
// ends in an underscore overwrites an operand, so its result is that same variable.
#include "wire/json.h"
#include "formats/paddle/read/program.h"

#include <math.h>
#include <string.h>

enum { NEWEST_VERSION = 4, PARAMETER_NAME = 3, RNN_OPERANDS = 4 };

typedef struct {
    PaddleProgram *program;
    Context *context;
    Arena *arena;
    Map variables; // by a value's number, the name of its variable
} Parser;

static Element element_tagged(const char *tag) {
    static const char *const tags[] = {"0.t_f32", "0.t_f16",  "0.t_bf16", "0.t_f64",
                                       "0.t_i8",  "0.t_i16",  "0.t_i32",  "0.t_i64",
                                       "0.t_ui8", "0.t_bool", NULL};
    static const uint8_t elements[] = {
        ELEMENT_FLOAT32, ELEMENT_FLOAT16, ELEMENT_BFLOAT16, ELEMENT_FLOAT64, ELEMENT_INT8,
        ELEMENT_INT16,   ELEMENT_INT32,   ELEMENT_INT64,    ELEMENT_UINT8,   ELEMENT_BOOL};
    int index = string_index(tags, tag);
    return index < 0 ? ELEMENT_NONE : (Element)elements[index];
}

static const char *tag_of(Json tagged) {
    return json_string_or(json_find(tagged, "#"), "");
}

static void bind(Parser *parser, Json number, const char *variable) {
    int64_t key = json_integer(number);
    *map_slot(&parser->variables, KEY_OF(key)) = (void *)variable;
}

// Makes a result a variable of its own.
static const PaddleVariable *define(Parser *parser, Json result, const char *name) {
    PaddleVariable variable = {name};
    Json type = json_find(result, "TT");
    if (string_equal(tag_of(type), "0.t_dtensor")) {
        Json parts = json_get(type, "D"), sizes = json_at(parts, 1);
        variable.element = element_tagged(tag_of(json_at(parts, 0)));
        variable.sizes = (Integers){json_count(sizes), json_integers(sizes)};
    }
    REQUIRE(parser->context, *name && !map_get(&parser->program->variables, name),
            "two tensors are called '%s'", name);
    bind(parser, json_get(result, "%"), name);
    return paddle_declare(parser->program, variable);
}

static Strings operands_of(const Parser *parser, Json operation) {
    Json operands = json_find(operation, "I");
    Strings variables = {0};
    for (size_t i = 0; i < json_count(operands); i++) {
        int64_t number = json_integer(json_get(json_at(operands, i), "%"));
        const char *variable = number ? map_find(&parser->variables, KEY_OF(number)) : NULL;
        REQUIRE(parser->context, variable || !number,
                "the operator %s reads the value %lld, which nothing before it makes",
                tag_of(operation), (long long)number);
        PUSH(parser->arena, variables, variable);
    }
    return variables;
}

// The variable that an operator overwrites with its first result, or NULL. If the operator doesn't
// read it, it leaves the operands.
static const char *overwritten_by(const char *tag, Strings operands) {
    static const char *const overwrite_others[] = {"1.batch_norm_", "1.sync_batch_norm_", "1.rnn_",
                                                   "1.share_data_", "1.array_pop_",       NULL};
    static const char *const only_write[] = {"1.assign_out_", "1.assign_value_", "1.full_", NULL};
    size_t index = string_equal(tag, "1.assign_out_");
    if (!string_ends_with(tag, "_") || string_index(overwrite_others, tag) >= 0 ||
        index >= operands.count)
        return NULL;
    const char *variable = operands.items[index];
    if (string_index(only_write, tag) >= 0)
        operands.items[index] = NULL;
    return variable;
}

static Strings results_of(Parser *parser, Json operation, const SourceNode *node) {
    Json results = json_find(operation, "O");
    const char *dot = strrchr(node->operation, '.');
    Strings variables = {0};
    for (size_t i = 0; i < json_count(results); i++) {
        Json result = json_at(results, i), number = json_get(result, "%");
        const char *name = i ? NULL : overwritten_by(tag_of(operation), node->inputs);
        if (name) {
            bind(parser, number, name);
        } else {
            name = string_format(parser->arena, "%s_%lld", dot ? dot + 1 : node->operation,
                                 (long long)json_integer(number));
            while (map_get(&parser->program->variables, name))
                name =
                    string_format(parser->arena, "%s_%zu", name, parser->program->variables.count);
            define(parser, result, name);
        }
        PUSH(parser->arena, variables, name);
    }
    return variables;
}

typedef struct {
    VECTOR(int64_t) integers;
    VECTOR(double) reals; // of all numbers
    Strings strings;
} Items;

// The numbers and strings within a value, which may be tagged, and may be a list.
static void collect(Arena *arena, Json value, Items *items) {
    JsonKind kind = json_kind(value);
    if (kind == JSON_ARRAY) {
        for (size_t i = 0; i < json_count(value); i++)
            collect(arena, json_at(value, i), items);
    } else if (kind == JSON_OBJECT) {
        Json content = json_find(value, "D");
        const char *special = json_string_or(json_find(value, "VD"), NULL);
        if (special)
            PUSH(arena, items->reals,
                 string_equal(special, "INF")    ? INFINITY
                 : string_equal(special, "-INF") ? -INFINITY
                                                 : NAN);
        else // a scalar begins with its element
            collect(arena,
                    string_equal(tag_of(value), "1.a_scalar") ? json_at(content, 1) : content,
                    items);
    } else if (kind == JSON_STRING) {
        PUSH(arena, items->strings, json_string(value));
    } else if (kind != JSON_NULL) {
        PUSH(arena, items->reals, kind == JSON_BOOL ? json_boolean(value) : json_real(value));
        if (kind != JSON_REAL)
            PUSH(arena, items->integers,
                 kind == JSON_BOOL ? json_boolean(value) : json_integer(value));
    }
}

static SourceAttribute attribute_of(Arena *arena, Json attribute) {
    const char *name = json_string(json_get(attribute, "N"));
    Items items = {0};
    collect(arena, json_get(attribute, "AT"), &items);
    if (items.strings.count)
        return (SourceAttribute){name, items.reals.count ? SOURCE_OTHER : SOURCE_STRINGS,
                                 items.strings.count, .strings = items.strings.items};
    bool is_whole = items.integers.count == items.reals.count;
    return (SourceAttribute){name, SOURCE_NUMBERS, items.reals.count,
                             is_whole ? items.integers.items : NULL, items.reals.items};
}

static Json attribute_named(Json operation, const char *name) {
    Json attributes = json_find(operation, "A");
    for (size_t i = 0; i < json_count(attributes); i++)
        if (string_equal(json_string(json_get(json_at(attributes, i), "N")), name))
            return json_get(json_get(json_at(attributes, i), "AT"), "D");
    fail(operation.context, "the operator %s lacks its '%s'", tag_of(operation), name);
}

// A tag begins with the number of a dialect: 0 is built in, and 1 has Paddle's operators.
static const char *operation_tagged(Arena *arena, const char *tag) {
    if (string_starts_with(tag, "0."))
        return string_format(arena, "builtin%s", tag + 1);
    if (!string_starts_with(tag, "1."))
        return tag;
    return string_from_bytes(
        arena, (Bytes){(const uint8_t *)tag + 2, strlen(tag) - 2 - string_ends_with(tag, "_")});
}

static SourceNode node_of(Parser *parser, Json operation) {
    static const char *const without_effect[] = {
        "struct_name", "stop_gradient", "persistable", "place", "op_callstack", "origin_id", NULL};
    SourceNode node = {.operation = operation_tagged(parser->arena, tag_of(operation)),
                       .inputs = operands_of(parser, operation)};
    node.outputs = results_of(parser, operation, &node);
    if (string_equal(node.operation,
                     "rnn")) // the next is the state of its dropout, which no file holds
        node.inputs.count = MINIMUM(node.inputs.count, RNN_OPERANDS);
    Json attributes = json_find(operation, "A");
    for (size_t i = 0; i < json_count(attributes); i++) {
        SourceAttribute attribute = attribute_of(parser->arena, json_at(attributes, i));
        if (string_index(without_effect, attribute.name) < 0)
            PUSH(parser->arena, node.attributes, attribute);
    }
    return node;
}

static void parse_block(Parser *parser, Json source, PaddleBlock *block, Strings yielded,
                        int depth);

static Json block_of(Json owner, size_t region) {
    return json_at(json_get(json_at(json_get(owner, "regions"), region), "blocks"), 0);
}

static void parse_if(Parser *parser, Json operation, PaddleBlock *block, int depth) {
    SourceNode node = node_of(parser, operation);
    REQUIRE(parser->context, node.inputs.count == 1, "an 'if' must have one condition");
    PaddleStatement statement = {{.operation = "if", .inputs = node.inputs}};
    for (size_t i = 0; i < 2; i++) {
        statement.blocks[i] = NEW(parser->arena, PaddleBlock);
        bool is_there = json_count(json_find(json_at(json_get(operation, "regions"), i), "blocks"));
        if (is_there)
            parse_block(parser, block_of(operation, i), statement.blocks[i], node.outputs,
                        depth + 1);
    }
    PUSH(parser->arena, block->statements, statement);
}

// The results are the variables that the loop keeps, after one for its condition.
static void parse_while(Parser *parser, Json operation, PaddleBlock *block, int depth) {
    PaddleProgram *program = parser->program;
    SourceNode node = node_of(parser, operation);
    Json body = block_of(operation, 0), arguments = json_find(body, "args");
    REQUIRE(parser->context,
            node.inputs.count == 1 + node.outputs.count &&
                json_count(arguments) == node.outputs.count,
            "a 'while' doesn't give as many values as it takes");
    const char *condition = string_format(parser->arena, "while:%zu", program->variables.count);
    Strings kept =
        paddle_name(parser->arena, paddle_declare(program, (PaddleVariable){condition})->name);
    PUSH_ALL(parser->arena, kept, node.outputs.items, node.outputs.count);
    for (size_t i = 0; i < node.outputs.count; i++)
        bind(parser, json_get(json_at(arguments, i), "#"), node.outputs.items[i]);
    paddle_append(program, block, (SourceNode){.inputs = node.inputs, .outputs = kept});
    PaddleStatement loop = {{.operation = "while", .inputs = paddle_name(parser->arena, condition)},
                            {NEW(parser->arena, PaddleBlock)}};
    parse_block(parser, body, loop.blocks[0], kept, depth + 1);
    PUSH(parser->arena, block->statements, loop);
}

// The first of its further attributes says whether it is in the weight file.
static void parse_parameter(Parser *parser, Json operation) {
    const char *name = json_string(json_at(json_get(operation, "A"), PARAMETER_NAME));
    const PaddleVariable *variable = map_get(&parser->program->variables, name);
    Json result = json_get(operation, "O"), flags = json_find(operation, "OA");
    if (variable) {
        bind(parser, json_get(result, "%"), name);
        return;
    }
    variable = define(parser, result, name);
    if (!json_count(flags) || json_integer(json_at(flags, 0)))
        PUSH(parser->arena, parser->program->parameters, variable);
}

static void parse_fetch(Parser *parser, Json operation) {
    Strings operands = operands_of(parser, operation);
    const char *name = json_string(attribute_named(operation, "name"));
    REQUIRE(parser->context, operands.count == 1 && operands.items[0],
            "the output '%s' must be one value", name);
    paddle_add_fetch(parser->program, json_integer(attribute_named(operation, "col")),
                     (PaddleFetch){name, operands.items[0]});
}

// What the block yields goes to the variables `yielded`.
static void parse_block(Parser *parser, Json source, PaddleBlock *block, Strings yielded,
                        int depth) {
    PaddleProgram *program = parser->program;
    paddle_require_depth(program, depth);
    Json operations = json_find(source, "ops");
    for (size_t i = 0; i < json_count(operations); i++) {
        Json operation = json_at(operations, i);
        const char *tag = tag_of(operation);
        if (string_equal(tag, "p")) {
            parse_parameter(parser, operation);
        } else if (string_equal(tag, "1.data") || string_equal(tag, "1.feed")) {
            const PaddleVariable *feed = define(parser, json_at(json_get(operation, "O"), 0),
                                                json_string(attribute_named(operation, "name")));
            PUSH(parser->arena, program->feeds, feed);
        } else if (string_equal(tag, "1.fetch")) {
            parse_fetch(parser, operation);
        } else if (string_equal(tag, "1.if")) {
            parse_if(parser, operation, block, depth);
        } else if (string_equal(tag, "1.while")) {
            parse_while(parser, operation, block, depth);
        } else if (string_equal(tag, "2.yield")) {
            Strings given = operands_of(parser, operation);
            REQUIRE(parser->context, given.count == yielded.count,
                    "a block yields %zu values, but should yield %zu", given.count, yielded.count);
            paddle_append(program, block, (SourceNode){.inputs = given, .outputs = yielded});
        } else {
            paddle_append(program, block, node_of(parser, operation));
        }
    }
}

void paddle_parse_json(PaddleProgram *program, Bytes content) {
    Context *context = program->context;
    Json root = json_parse(context, content);
    int64_t version = json_integer(json_get(json_get(root, "base_code"), "version"));
    if (version > NEWEST_VERSION)
        notice(context, "the program has version %lld, and was read as one of version %d",
               (long long)version, NEWEST_VERSION);
    Parser parser = {program, context, context->arena, {context->arena}};
    parse_block(&parser, block_of(json_get(root, "program"), 0), &program->block, (Strings){0}, 0);
}
