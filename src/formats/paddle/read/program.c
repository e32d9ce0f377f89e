// What the parsers of both generations share.
#include "formats/paddle/read/program.h"

#include "formats/paddle/schema.h"

enum { MOST_FETCHES = 1 << 16 };

const PaddleVariable *paddle_declare(PaddleProgram *program, PaddleVariable variable) {
    const PaddleVariable *kept = COPY_ARRAY(program->context->arena, PaddleVariable, &variable, 1);
    map_put(&program->variables, variable.name, kept);
    return kept;
}

void paddle_add_fetch(PaddleProgram *program, int64_t column, PaddleFetch fetch) {
    Context *context = program->context;
    REQUIRE(context, column >= 0 && column < MOST_FETCHES, "the output '%s' has the position %lld",
            fetch.name, (long long)column);
    while (program->fetches.count <= (size_t)column)
        PUSH(context->arena, program->fetches, (PaddleFetch){0});
    REQUIRE(context, !program->fetches.items[column].name, "two outputs have the position %lld",
            (long long)column);
    program->fetches.items[column] = fetch;
}

void paddle_append(PaddleProgram *program, PaddleBlock *block, SourceNode node) {
    PUSH(program->context->arena, block->statements, (PaddleStatement){node});
}

void paddle_require_depth(const PaddleProgram *program, int depth) {
    REQUIRE(program->context, depth <= MAX_GRAPH_DEPTH,
            "its branches and loops are nested more than %d deep", MAX_GRAPH_DEPTH);
}

Element paddle_element_numbered(int64_t number) {
    static const uint8_t elements[] = {
        [PADDLE_BOOL] = ELEMENT_BOOL,    [PADDLE_INT16] = ELEMENT_INT16,
        [PADDLE_INT32] = ELEMENT_INT32,  [PADDLE_INT64] = ELEMENT_INT64,
        [PADDLE_FP16] = ELEMENT_FLOAT16, [PADDLE_FP32] = ELEMENT_FLOAT32,
        [PADDLE_FP64] = ELEMENT_FLOAT64, [PADDLE_UINT8] = ELEMENT_UINT8,
        [PADDLE_INT8] = ELEMENT_INT8,    [PADDLE_BF16] = ELEMENT_BFLOAT16};
    return (uint64_t)number < COUNT_OF(elements) ? (Element)elements[number] : ELEMENT_NONE;
}

Strings paddle_name(Arena *arena, const char *name) {
    return (Strings){COPY_ARRAY(arena, const char *, &name, 1), 1, 1};
}
