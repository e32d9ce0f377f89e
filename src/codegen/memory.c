// The memory planner: blocks whose lifetimes don't meet share the workspace.
#include "codegen/lowering.h"

#include <stdlib.h>

// Placing the largest blocks first packs best, but takes time quadratic in their number.
enum { MOST_BLOCKS_BY_SIZE = 8192 };

typedef VECTOR(Block *) Blocks;

static void resolve(Operand *operand) {
    for (; operand->block && operand->block->parent; operand->block = operand->block->parent)
        operand->offset += operand->block->offset;
}

static void note_use(Arena *arena, Blocks *blocks, Block *block, size_t step) {
    if (!block->is_used) {
        block->is_used = true;
        block->first_step = step;
        PUSH(arena, *blocks, block);
    }
    block->last_step = MAXIMUM(block->last_step, step);
}

// Every block that is used, in the order of first use. What a loop takes from outside lives until
// the loop ends.
static Blocks find_lifetimes(Arena *arena, Program *program) {
    Blocks blocks = {0};
    size_t loops[MAX_GRAPH_DEPTH + 1], depth = 0;
    if (program->status.block) {
        note_use(arena, &blocks, program->status.block, 0);
        program->status.block->last_step = program->steps.count;
    }
    for (size_t i = 0; i < program->steps.count; i++) {
        Step *step = &program->steps.items[i];
        if (step->kind == STEP_WHILE)
            loops[depth++] = i;
        else if (step->kind == STEP_END && depth && step->partner == loops[depth - 1])
            depth--;
        for (int j = 0; j < MOST_KERNEL_OPERANDS; j++) {
            resolve(&step->operands[j]);
            Block *block = step->operands[j].block;
            if (!block)
                continue;
            note_use(arena, &blocks, block, i);
            for (size_t k = 0; k < depth; k++)
                if (block->first_step < loops[k])
                    note_use(arena, &blocks, block, program->steps.items[loops[k]].partner);
        }
    }
    return blocks;
}

bool step_may_overwrite(const Step *step, const Block *block, const Block *result) {
    const Operand *written = &step->operands[kernel_infos[step->kernel].operand_count - 1];
    if (written->block != result || written->offset != 0 || block->size != result->size)
        return false;
    for (int j = 0; j < MOST_KERNEL_OPERANDS; j++)
        if (step->operands[j].block == block &&
            (!(step->overwritable >> j & 1) || step->operands[j].offset != 0))
            return false;
    return true;
}

static void work_in_place(Program *program) {
    for (size_t i = 0; i < program->steps.count; i++) {
        Step *step = &program->steps.items[i];
        for (int j = 0; j < MOST_KERNEL_OPERANDS; j++)
            resolve(&step->operands[j]);
        if (!step->overwritable)
            continue;
        Operand *result = &step->operands[kernel_infos[step->kernel].operand_count - 1];
        Block *fresh = result->block;
        if (fresh->space != SPACE_WORKSPACE || fresh->first_step != i)
            continue;
        for (const Operand *operand = step->operands; operand < result; operand++)
            if (operand->block && operand->block->space == SPACE_WORKSPACE &&
                operand->block->last_step == i && step_may_overwrite(step, operand->block, fresh)) {
                fresh->parent = operand->block;
                fresh->parent->last_step = fresh->last_step;
                resolve(result);
                break;
            }
    }
}

static int64_t aligned(int64_t size) {
    return (size + PROGRAM_ALIGNMENT - 1) / PROGRAM_ALIGNMENT * PROGRAM_ALIGNMENT;
}

// Until a block is placed, its offset holds its rank in time, so that the order is total.
static int compare_sizes(const void *left, const void *right) {
    const Block *a = *(Block *const *)left, *b = *(Block *const *)right;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return a->offset < b->offset ? -1 : 1;
}

// Puts `block` in the first gap between those of `placed`, sorted by offset, that live with it.
static void place(Arena *arena, Blocks *placed, Block *block) {
    block->offset = 0;
    for (size_t i = 0; i < placed->count; i++) {
        const Block *other = placed->items[i];
        if (other->last_step < block->first_step || other->first_step > block->last_step)
            continue;
        if (block->offset + block->size <= other->offset)
            break;
        block->offset = MAXIMUM(block->offset, aligned(other->offset + other->size));
    }
    PUSH(arena, *placed, block);
    size_t i = placed->count - 1;
    for (; i > 0 && placed->items[i - 1]->offset > block->offset; i--)
        placed->items[i] = placed->items[i - 1];
    placed->items[i] = block;
}

static void forget_dead(Blocks *placed, size_t step) {
    size_t kept = 0;
    for (size_t i = 0; i < placed->count; i++)
        if (placed->items[i]->last_step >= step)
            placed->items[kept++] = placed->items[i];
    placed->count = kept;
}

// Returns the size of the workspace. The blocks are in the order of first use.
static int64_t place_all(Arena *arena, Blocks blocks) {
    bool is_by_size = blocks.count <= MOST_BLOCKS_BY_SIZE;
    if (is_by_size && blocks.count)
        qsort((void *)blocks.items, blocks.count, sizeof(Block *), compare_sizes);
    Blocks placed = {0};
    int64_t size = PROGRAM_ALIGNMENT;
    FOR_EACH (Block *, block, blocks) {
        if (!is_by_size)
            forget_dead(&placed, block->first_step);
        place(arena, &placed, block);
        size = MAXIMUM(size, aligned(block->offset + block->size));
    }
    return size;
}

void program_plan(Context *context, Program *program) {
    Arena *arena = arena_create(context);
    Blocks used = find_lifetimes(arena, program), workspace = {0};
    work_in_place(program);
    for (size_t i = 0; i < program->checkpoints.count; i++)
        resolve(&program->checkpoints.items[i].place);
    for (size_t i = 0; i < used.count; i++) {
        Block *block = used.items[i];
        if (block->space == SPACE_WEIGHTS) {
            block->offset = program->weight_bytes;
            program->weight_bytes += aligned(block->size);
            PUSH(context->arena, program->weights, block);
        } else if (block->space == SPACE_WORKSPACE && !block->parent) {
            block->offset = (int64_t)i;
            PUSH(arena, workspace, block);
        }
    }
    program->workspace_bytes = place_all(arena, workspace);
    arena_destroy(arena);
}
