// The protobuf generation: its blocks, its interface and its control flow.
//
// Exporters spell a branch in parts: a `conditional_block` on the condition, another on its
// negation, and for each result a `select_input` on the condition cast to a number. These become
// one "if". Parts that stand in any other way keep their own meaning, which is the same.
#include "formats/paddle/read/translation.h"
#include "wire/proto.h"

typedef struct {
    PaddleProgram *program;
    Context *context;
    const PaddleProgramDesc *source;
    bool *is_block_used;
    Map writers; // by variable, the operator that wrote it last
} Parser;

// An "if" that is held back, since more of its parts may follow.
typedef struct {
    PaddleStatement statement;
    const char *condition;     // NULL if there is no such "if"
    const PaddleOpDesc *maker; // of the condition
    const char *negation, *mask;
} OpenBranch;

static const PaddleAttr *attribute_named(Context *context, const PaddleOpDesc *operation,
                                         const char *name) {
    FOR_EACH_ITEM (const PaddleAttr, attribute, operation->attrs)
        if (string_equal(attribute->name, name))
            return attribute;
    fail(context, "the operator %s lacks its '%s'", operation->type, name);
}

static const char *only(Context *context, const PaddleOpDesc *operation, Strings variables) {
    REQUIRE(context, variables.count == 1, "the operator %s has %zu variables where it takes one",
            operation->type, variables.count);
    return variables.items[0];
}

static const char *only_input(Context *context, const PaddleOpDesc *operation, const char *slot) {
    return only(context, operation, paddle_input_slot(operation, slot));
}

static const char *only_output(Context *context, const PaddleOpDesc *operation) {
    return only(context, operation, paddle_output_slot(operation, "Out"));
}

static PaddleBlock *parse_block(Parser *parser, int64_t index, int depth);

static PaddleBlock *parse_inner_block(Parser *parser, const PaddleOpDesc *operation, int depth) {
    return parse_block(parser, attribute_named(parser->context, operation, "sub_block")->block_idx,
                       depth + 1);
}

static void close_branch(Parser *parser, PaddleBlock *block, OpenBranch *open) {
    if (open->condition)
        PUSH(parser->context->arena, block->statements, open->statement);
    *open = (OpenBranch){0};
}

static void parse_conditional(Parser *parser, PaddleBlock *block, const PaddleOpDesc *operation,
                              OpenBranch *open, int depth) {
    Context *context = parser->context;
    REQUIRE(context, attribute_named(context, operation, "is_scalar_condition")->b,
            "nnferry reads a conditional_block only if its condition is one truth");
    const char *condition = only_input(context, operation, "Cond");
    if (string_equal(condition, open->negation)) {
        open->statement.blocks[1] = parse_inner_block(parser, operation, depth);
        open->negation = NULL;
        return;
    }
    close_branch(parser, block, open);
    *open = (OpenBranch){{{.operation = "if", .inputs = paddle_name(context->arena, condition)}},
                         condition,
                         map_get(&parser->writers, condition)};
    open->statement.blocks[0] = parse_inner_block(parser, operation, depth);
    open->statement.blocks[1] = NEW(context->arena, PaddleBlock);
}

// Takes an operator that is a part of the open branch, or that may as well run before it.
static bool joins_branch(Parser *parser, PaddleBlock *block, const PaddleOpDesc *operation,
                         OpenBranch *open) {
    Arena *arena = parser->context->arena;
    Strings results = paddle_output_slot(operation, "Out"), x = paddle_input_slot(operation, "X");
    if (!open->condition || results.count != 1 || map_get(&parser->writers, results.items[0]) ||
        map_get(&parser->writers, open->condition) != open->maker)
        return false;
    if (string_equal(operation->type, "select_input")) {
        if (x.count != 2 ||
            !string_equal(only_input(parser->context, operation, "Mask"), open->mask))
            return false;
        for (int i = 0; i < 2; i++)
            paddle_append(
                parser->program, open->statement.blocks[i],
                (SourceNode){.inputs = paddle_name(arena, x.items[1 - i]), .outputs = results});
        return true;
    }
    size_t operands = 0;
    FOR_EACH_ITEM (const PaddleSlot, slot, operation->inputs)
        operands += slot->arguments.count;
    bool takes_condition = operands == 1 && x.count && string_equal(x.items[0], open->condition);
    if (takes_condition && string_equal(operation->type, "cast"))
        open->mask = results.items[0];
    else if (takes_condition && string_equal(operation->type, "logical_not") &&
             !open->statement.blocks[1]->statements.count)
        open->negation = results.items[0];
    else if (operands)
        return false;
    paddle_translate(parser->program, block, operation);
    return true;
}

static void parse_feed(Parser *parser, const PaddleOpDesc *operation) {
    Context *context = parser->context;
    PaddleVariables *feeds = &parser->program->feeds;
    const char *name = only_output(context, operation);
    const PaddleVariable *variable = map_get(&parser->program->variables, name);
    int64_t column = attribute_named(context, operation, "col")->i;
    REQUIRE(context, variable, "the input '%s' is not declared", name);
    REQUIRE(context, column >= 0 && (size_t)column < parser->source->blocks.items[0].ops.count,
            "the input '%s' has the position %lld", name, (long long)column);
    while (feeds->count <= (size_t)column)
        PUSH(context->arena, *feeds, NULL);
    feeds->items[column] = variable;
}

static void parse_plain(Parser *parser, PaddleBlock *block, const PaddleOpDesc *operation,
                        int depth) {
    Context *context = parser->context;
    if (string_equal(operation->type, "feed")) {
        parse_feed(parser, operation);
    } else if (string_equal(operation->type, "fetch")) {
        const char *name = only_input(context, operation, "X");
        paddle_add_fetch(parser->program, attribute_named(context, operation, "col")->i,
                         (PaddleFetch){name, name});
    } else if (string_equal(operation->type, "while")) {
        Strings condition =
            paddle_name(context->arena, only_input(context, operation, "Condition"));
        PaddleStatement loop = {{.operation = "while", .inputs = condition},
                                {parse_inner_block(parser, operation, depth)}};
        PUSH(context->arena, block->statements, loop);
    } else {
        paddle_translate(parser->program, block, operation);
    }
}

// No operator makes an array: it is empty when the block that declares it begins.
static void declare_variables(Parser *parser, const PaddleBlockDesc *source, PaddleBlock *block) {
    PaddleProgram *program = parser->program;
    Arena *arena = parser->context->arena;
    FOR_EACH_ITEM (const PaddleVarDesc, declared, source->vars) {
        if (map_get(&program->variables, declared->name))
            continue;
        const PaddleTensorDesc *tensor = declared->type->dense_tensor->tensor;
        bool is_tensor = declared->type->type == PADDLE_DENSE_TENSOR;
        const PaddleVariable *variable = paddle_declare(
            program,
            (PaddleVariable){declared->name,
                             is_tensor ? paddle_element_numbered(tensor->data_type) : ELEMENT_NONE,
                             {tensor->dims.count, tensor->dims.items}});
        if (is_tensor && declared->persistable)
            PUSH(arena, program->parameters, variable);
        if (declared->type->type == PADDLE_DENSE_TENSOR_ARRAY)
            paddle_append(program, block,
                          (SourceNode){.operation = "create_array",
                                       .outputs = paddle_name(arena, declared->name)});
    }
}

static PaddleBlock *parse_block(Parser *parser, int64_t index, int depth) {
    Context *context = parser->context;
    paddle_require_depth(parser->program, depth);
    REQUIRE(context, index >= 0 && (size_t)index < parser->source->blocks.count,
            "it has no block %lld", (long long)index);
    REQUIRE(context, !parser->is_block_used[index],
            "its block %lld is used twice or in a cycle, so the file is damaged", (long long)index);
    parser->is_block_used[index] = true;
    const PaddleBlockDesc *source = &parser->source->blocks.items[index];
    PaddleBlock *block = NEW(context->arena, PaddleBlock);
    declare_variables(parser, source, block);
    OpenBranch open = {0};
    FOR_EACH_ITEM (const PaddleOpDesc, operation, source->ops) {
        if (string_equal(operation->type, "conditional_block") ||
            string_equal(operation->type, "conditional_block_infer")) {
            parse_conditional(parser, block, operation, &open, depth);
        } else if (!joins_branch(parser, block, operation, &open)) {
            close_branch(parser, block, &open);
            parse_plain(parser, block, operation, depth);
        }
        FOR_EACH_ITEM (const PaddleSlot, slot, operation->outputs)
            FOR_EACH (const char *, variable, slot->arguments)
                map_put(&parser->writers, variable, operation);
    }
    close_branch(parser, block, &open);
    return block;
}

void paddle_parse_protobuf(PaddleProgram *program, Bytes content) {
    Context *context = program->context;
    const PaddleProgramDesc *source =
        proto_decode(context->arena, SCHEMA(PaddleProgramDesc), content);
    Parser parser = {program,
                     context,
                     source,
                     NEW_ARRAY(context->arena, bool, source->blocks.count),
                     {context->arena}};
    program->is_protobuf = true;
    program->block = *parse_block(&parser, 0, 0);
}
