// The memory planner, on programs that are put together by hand.
#include "base/random.h"
#include "codegen/lowering.h"
#include "support/unit.h"

enum { UNIT = 64 }; // the alignment for a desktop

static Block *block_of(Context *context, int64_t size) {
    Block *block = NEW(context->arena, Block);
    block->size = size;
    return block;
}

// A step that reads `a` and `b`, of which either may be NULL, and writes `result`.
static Step *add_step(Context *context, Program *program, Block *a, Block *b, Block *result) {
    PUSH(context->arena, program->steps,
         (Step){STEP_CALL, KERNEL_ZIP_ADD, .operands = {{a}, {b}, {result}}});
    return &program->steps.items[program->steps.count - 1];
}

static bool overlap(const Block *a, const Block *b) {
    return a->offset < b->offset + b->size && b->offset < a->offset + a->size;
}

// Step i writes block i, and reads two of the few before it.
static void check_random_program(Context *context, int count, uint64_t seed) {
    enum { REACH = 6 };
    Program program = {.options = {processor_at(-1)}};
    Block **blocks = NEW_ARRAY(context->arena, Block *, count);
    int *last_reads = NEW_ARRAY(context->arena, int, count);
    for (int i = 0; i < count; i++) {
        Block *read[2] = {NULL};
        for (int j = 0; j < 2 && i > 0; j++) {
            int source = i - 1 - (int)(random_bits(&seed) % (uint64_t)MINIMUM(i, REACH));
            read[j] = blocks[source];
            last_reads[source] = i;
        }
        blocks[i] = block_of(context, 1 + (int64_t)(random_bits(&seed) % 1000));
        add_step(context, &program, read[0], read[1], blocks[i]);
    }
    program_plan(context, &program);
    for (int i = 0; i < count; i++) {
        assert_int_equal(blocks[i]->offset % UNIT, 0);
        assert_true(blocks[i]->offset + blocks[i]->size <= program.workspace_bytes);
        for (int later = i + 1; later <= last_reads[i]; later++)
            assert_false(overlap(blocks[i], blocks[later]));
    }
    assert_true(program.workspace_bytes <= (int64_t)2 * (REACH + 1) * 1024);
}

TEST(blocks_that_live_together_lie_apart) {
    for (uint64_t seed = 0; seed < 100; seed++)
        check_random_program(context, 40, seed);
    check_random_program(context, 20000, 1); // so many are placed in another order
}

static int64_t workspace_of_chain(Context *context, bool works_in_place, bool reads_first_again) {
    Program program = {.options = {processor_at(-1)}};
    Block *first = block_of(context, UNIT), *last = first;
    add_step(context, &program, NULL, NULL, first);
    for (int i = 0; i < 5; i++) {
        Block *next = block_of(context, UNIT);
        add_step(context, &program, last, NULL, next)->overwritable = works_in_place;
        last = next;
    }
    add_step(context, &program, last, reads_first_again ? first : NULL, NULL);
    program_plan(context, &program);
    return program.workspace_bytes / UNIT;
}

TEST(a_chain_takes_only_what_lives_at_once) {
    assert_int_equal(workspace_of_chain(context, false, false), 2);
    assert_int_equal(workspace_of_chain(context, false, true), 3);
    assert_int_equal(workspace_of_chain(context, true, false), 1);
    assert_int_equal(workspace_of_chain(context, true, true), 2);
}

TEST(what_a_loop_reads_lives_until_the_loop_ends) {
    Program program = {.options = {processor_at(-1)}};
    Block *outer = block_of(context, UNIT), *inner = block_of(context, UNIT),
          *late = block_of(context, UNIT);
    add_step(context, &program, NULL, NULL, outer);
    PUSH(context->arena, program.steps, (Step){STEP_WHILE, .partner = 4});
    add_step(context, &program, outer, NULL, inner)->overwritable = 1;
    add_step(context, &program, inner, NULL, late);
    PUSH(context->arena, program.steps, (Step){STEP_END, .partner = 1});
    program_plan(context, &program);
    assert_null(inner->parent);
    assert_false(overlap(outer, inner));
    assert_false(overlap(outer, late));
}

TEST(a_part_lies_within_its_whole_and_weights_lie_apart) {
    Program program = {.options = {processor_at(-1)}};
    Block *whole = block_of(context, 300), *part = block_of(context, 100);
    *part = (Block){.size = 100, .offset = 200, .parent = whole};
    Block weights[] = {{SPACE_WEIGHTS, .size = 1}, {SPACE_WEIGHTS, .size = UNIT + 1}};
    add_step(context, &program, &weights[0], &weights[1], part);
    program_plan(context, &program);
    assert_ptr_equal(program.steps.items[0].operands[2].block, whole);
    assert_int_equal(program.steps.items[0].operands[2].offset, 200);
    assert_int_equal(program.workspace_bytes, 5 * UNIT);
    assert_int_equal(weights[1].offset, UNIT);
    assert_int_equal(program.weight_bytes, 3 * UNIT);
}

RUN_TESTS(cmocka_unit_test(blocks_that_live_together_lie_apart),
          cmocka_unit_test(a_chain_takes_only_what_lives_at_once),
          cmocka_unit_test(what_a_loop_reads_lives_until_the_loop_ends),
          cmocka_unit_test(a_part_lies_within_its_whole_and_weights_lie_apart))
