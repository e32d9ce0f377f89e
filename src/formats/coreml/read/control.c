// Reads a program's branches and loops, and the operations whose choices depend on data.
#include "formats/coreml/read/reader.h"

#include <math.h>

static Values build_block(const Import *import, Builder *builder, size_t index,
                          Value *const *arguments, size_t count) {
    const CoremlBlocks *blocks = import->node->data;
    REQUIRE(import->context, blocks->count == 2, "it has %zu blocks instead of 2", blocks->count);
    const CoremlBlock *block = &blocks->items[index];
    REQUIRE(import->context, block->proto->inputs.count == count,
            "a block takes %zu inputs instead of %zu", block->proto->inputs.count, count);
    Scope *scope = scope_create(builder, import->scope);
    for (size_t i = 0; i < count; i++)
        scope_define(scope, block->proto->inputs.items[i].name, arguments[i]);
    Values results = source_import(import->reading, &block->graph, scope, block->proto->outputs);
    REQUIRE(import->context, results.count, "a block has no results");
    return results;
}

static Value *build_branch(Builder *branch, bool is_then, void *import) {
    Values results = build_block(import, branch, !is_then, NULL, 0);
    return value_bundle(branch->context, results.items, (int)results.count);
}

static Value *read_cond(Import *import) {
    return build_if(import->builder, coreml_argument(import, "pred"), build_branch, import);
}

enum { CONDITION, BODY };

static Value *build_round(Builder *body, Value *const *carried, void *user) {
    const Import *import = user;
    size_t count = (size_t)import->output_count;
    Values next = build_block(import, body, BODY, carried, count), results = {0};
    REQUIRE(import->context, next.count == count, "the body gives %zu results instead of %zu",
            next.count, count);
    Value *goes_on = build_block(import, body, CONDITION, next.items, count).items[0];
    for (size_t i = 0; i <= count; i++)
        PUSH(import->context->arena, results, i ? next.items[i - 1] : goes_on);
    return value_bundle(import->context, results.items, (int)results.count);
}

static Value *read_while(Import *import) {
    Values initial = coreml_argument_list(import, "loop_vars");
    REQUIRE(import->context, initial.count == (size_t)import->output_count,
            "it has %zu variables but %d results", initial.count, import->output_count);
    Value *starts =
        build_block(import, import->builder, CONDITION, initial.items, initial.count).items[0];
    return build_loop(import->builder, starts, initial.items, import->output_count, build_round,
                      import);
}

static Value *read_non_zero(Import *import) {
    Value *positions = BUILD(import->builder, OP_NON_ZERO, coreml_argument(import, "x"));
    return build_cast(import->builder, positions, ELEMENT_INT32);
}

// From [boxes, 4] as centre and size.
static Value *corners_of(Builder *builder, Value *boxes) {
    Value *halves = build_split_evenly(builder, boxes, 1, 2), *centre = value_item(halves, 0);
    Value *reach = build_with_scalar(builder, OP_MULTIPLY, value_item(halves, 1), 0.5);
    Value *first = BUILD(builder, OP_SUBTRACT, centre, reach);
    return CONCAT(builder, 1, first, BUILD(builder, OP_ADD, centre, reach));
}

// Gives the chosen boxes and scores padded with 0, their indices padded with -1, and their count.
// From iOS 17 on there is no count, and the boxes lie along the last axis.
static Value *read_suppression(Import *import) {
    Builder *builder = import->builder;
    bool is_new = import->output_count == 3;
    Value *given[] = {coreml_argument(import, "boxes"), coreml_argument(import, "scores")};
    for (int i = 0; i < 2; i++) {
        REQUIRE(import->context, value_rank(given[i]) == 3 && dim_is(value_dim(given[i], 0), 1),
                "only a batch of 1 is supported");
        given[i] = build_move_axis(builder, build_squeeze(builder, given[i], AXIS(0)), is_new, 0);
    }
    REQUIRE(import->context,
            !import_flag(import, "per_class_suppression", false) ||
                dim_is(value_dim(given[1], 1), 1),
            "suppression within each class is not supported");
    // A score that equals the threshold stays.
    float least = (float)import_real(import, "score_threshold", -(double)INFINITY);
    int size = import_int(import, "max_boxes", 0);
    Value *choice =
        BUILD_WITH(builder, OP_NON_MAX_SUPPRESSION, ATTRIBUTES(.most_boxes = size),
                   corners_of(builder, given[0]),
                   build_reduce(builder, given[1], REDUCTION_MAXIMUM, AXIS(1), false),
                   coreml_argument(import, "iou_threshold"),
                   build_scalar(builder, ELEMENT_FLOAT32, nextafterf(least, -INFINITY)));
    Value *indices = value_item(choice, 0), *results[4] = {[3] = value_item(choice, 1)};
    Value *is_box =
        BUILD(builder, OP_LESS, build_iota(builder, ELEMENT_INT32, dim_of(size)), results[3]);
    results[2] =
        BUILD(builder, OP_SELECT, is_box, indices, build_scalar_like(builder, indices, -1));
    for (int i = 0; i < 2; i++) {
        Value *rows = BUILD(builder, OP_SELECT, build_unsqueeze(builder, is_box, AXIS(1)),
                            BUILD(builder, OP_GATHER, given[i], indices),
                            build_scalar_like(builder, given[i], 0));
        results[i] = build_move_axis(builder, rows, 0, is_new);
    }
    for (int i = 0; i < 4; i++)
        results[i] = build_unsqueeze(builder, results[i], AXIS(0));
    return value_bundle(import->context, results, 4);
}

const ImportRow coreml_control_imports[] = {
    {"cond", read_cond},
    {"while_loop", read_while},
    {"non_zero", read_non_zero},
    {"non_maximum_suppression", read_suppression},
    {0},
};
