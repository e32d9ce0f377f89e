#include "build/iteration.h"

#include "build/shorthand.h"

// A loop that is known to run at most this often is unrolled. So is any that carries a sequence.
enum { MOST_UNROLLED_ROUNDS = 16 };

bool scalar_is_known(const Value *scalar, int64_t *integer) {
    DimList contents;
    if (!value_contents(scalar, &contents) || contents.count != 1 ||
        !dim_is_known(contents.items[0]))
        return false;
    *integer = dim_value(contents.items[0]);
    return true;
}

bool values_have_handle(Values values) {
    for (size_t i = 0; i < values.count; i++)
        if (values.items[i]->handle)
            return true;
    return false;
}

Values values_part(Values values, size_t first, size_t count) {
    return (Values){values.items + first, count, count};
}

typedef struct {
    Value *condition; // for the next round
    Values state, rows;
} Round;

static Round build_round(const Iteration *loop, Builder *builder, Value *index, Values state) {
    Context *context = builder->context;
    Value *yes = build_scalar(builder, ELEMENT_BOOL, 1);
    Values arguments = {0};
    if (!loop->is_scan) {
        PUSH(context->arena, arguments, index);
        PUSH(context->arena, arguments, yes);
    }
    PUSH_ALL(context->arena, arguments, state.items, state.count);
    for (size_t i = 0; i < loop->scanned.count; i++)
        PUSH(context->arena, arguments, BUILD(builder, OP_GATHER, loop->scanned.items[i], index));
    Values results = loop->step(builder, arguments, loop->user);
    size_t first = loop->is_scan ? 0 : 1;
    REQUIRE(context, results.count == first + state.count + loop->row_count,
            "its body has the wrong number of results");
    Round round = {yes, values_part(results, first, state.count),
                   values_part(results, first + state.count, loop->row_count)};
    REQUIRE(context,
            !values_have_handle(round.rows) && !values_have_handle(values_part(results, 0, first)),
            "only the carried values may be sequences");
    if (loop->condition)
        round.condition = build_reshape(builder, results.items[0], (Shape){0});
    return round;
}

// Gives the last state and the stacked rows. Returns false if the number of rounds is not known.
static bool unroll(const Iteration *loop, int64_t limit, Values *results) {
    Builder *builder = loop->builder;
    Context *context = builder->context;
    Round round = {.condition = loop->condition, .state = loop->state};
    Values *rows = NEW_ARRAY(context->arena, Values, loop->row_count);
    for (int64_t index = 0; index < limit; index++) {
        int64_t goes_on = 1;
        if (round.condition && !scalar_is_known(round.condition, &goes_on))
            return false;
        if (!goes_on)
            break;
        round = build_round(loop, builder, build_size(builder, ELEMENT_INT64, dim_of(index)),
                            round.state);
        for (size_t i = 0; i < loop->row_count; i++)
            PUSH(context->arena, rows[i], round.rows.items[i]);
    }
    if (loop->row_count > 0 && rows[0].count == 0)
        return false;
    PUSH_ALL(context->arena, *results, round.state.items, round.state.count);
    for (size_t i = 0; i < loop->row_count; i++)
        PUSH(context->arena, *results, build_stack(builder, rows[i].items, (int)rows[i].count, 0));
    return true;
}

static Value *may_run(const Iteration *loop, Builder *builder, Value *index, Value *condition) {
    if (!loop->limit)
        return condition;
    Value *is_within = BUILD(builder, OP_LESS, index, loop->limit);
    return loop->is_counted ? is_within : BUILD(builder, OP_AND, is_within, condition);
}

static Value *with_row(const Iteration *loop, Builder *body, Value *rows, Value *index,
                       Value *row) {
    Shape so_far = shape_inserted(body->context, value_shape(row), 0, value_dim(rows, 0));
    row = build_unsqueeze(body, row, AXIS(0));
    if (loop->has_places)
        return BUILD(body, OP_SCATTER_ND, rows, build_reshape(body, index, SIZES(1, 1)), row);
    return CONCAT(body, 0, BUILD_WITH(body, OP_EXPAND, ATTRIBUTES(.shape = so_far), rows), row);
}

// The graph's loop carries the index, the state, and the rows so far.
static Value *build_body(Builder *body, Value *const *carried, void *user) {
    const Iteration *loop = user;
    Context *context = body->context;
    Values state = {0};
    for (size_t i = 0; i < loop->state.count; i++)
        PUSH(context->arena, state, carried[1 + i]);
    Round round = build_round(loop, body, carried[0], state);
    REQUIRE(context, !values_have_handle(round.state), "a carried tensor can't become a sequence");
    Value *next = build_with_scalar(body, OP_ADD, carried[0], 1);
    Values results = {0};
    PUSH(context->arena, results, may_run(loop, body, next, round.condition));
    PUSH(context->arena, results, next);
    PUSH_ALL(context->arena, results, round.state.items, round.state.count);
    for (size_t i = 0; i < loop->row_count; i++)
        PUSH(context->arena, results,
             with_row(loop, body, carried[1 + state.count + i], carried[0], round.rows.items[i]));
    return value_bundle(context, results.items, (int)results.count);
}

// Builds a round that is thrown away, to learn the rows' types and whether the loop can end early.
static Round probe(const Iteration *loop) {
    Builder *body = builder_open_subgraph(loop->builder);
    Value *index = builder_add_carried(body, &(Type){.element = ELEMENT_INT64});
    Values state = {0};
    for (size_t i = 0; i < loop->state.count; i++)
        PUSH(body->context->arena, state, builder_add_carried(body, &loop->state.items[i]->type));
    return build_round(loop, body, index, state);
}

static bool is_true(const Value *condition) {
    int64_t holds = 0;
    return !condition || (scalar_is_known(condition, &holds) && holds);
}

// The rows' types as far as they are known before the loop. A size that the body makes up is new
// in every probe; it starts as 1.
static Type *outer_row_types(Iteration *loop, Values rows) {
    Type *types = NEW_ARRAY(loop->builder->context->arena, Type, rows.count);
    Values again = {0};
    for (size_t i = 0; i < rows.count; i++) {
        types[i] = rows.items[i]->type;
        Shape *shape = &types[i].shape;
        if (!again.count && !shape_is_known(shape))
            again = probe(loop).rows;
        for (int axis = 0; again.count && axis < shape->rank; axis++) {
            if (!dim_equal(shape->dims[axis], value_dim(again.items[i], axis))) {
                shape->dims[axis] = dim_of(1);
                loop->has_places = false;
            }
        }
    }
    return types;
}

static Values build_rolled(Iteration *loop) {
    Builder *builder = loop->builder;
    Context *context = builder->context;
    REQUIRE(context, !values_have_handle(loop->state),
            "a loop that carries a sequence must run a known number of times; if that follows "
            "from an input's size, fix it with --shape");
    Round first = probe(loop);
    loop->is_counted = loop->limit && is_true(loop->condition) && is_true(first.condition);
    loop->has_places = loop->is_counted;
    const Type *rows = outer_row_types(loop, first.rows);
    // Rows without places follow a spare one, since runtimes fail to carry an empty tensor.
    Dim count = dim_of(1);
    if (loop->has_places && loop->row_count > 0)
        count = dim_maximum(context, dim_of(0),
                            build_contents(builder, loop->limit, ANY_INTEGER).items[0]);
    Values initial = {0};
    PUSH(context->arena, initial, build_scalar(builder, ELEMENT_INT64, 0));
    PUSH_ALL(context->arena, initial, loop->state.items, loop->state.count);
    for (size_t i = 0; i < loop->row_count; i++) {
        Shape shape = shape_inserted(context, &rows[i].shape, 0, count);
        PUSH(context->arena, initial, build_filled(builder, rows[i].element, &shape, 0));
    }
    Value *last = build_loop(builder, may_run(loop, builder, initial.items[0], loop->condition),
                             initial.items, (int)initial.count, build_body, loop);
    Values results = {0};
    for (size_t i = 1; i < initial.count; i++) {
        Value *result = value_item(last, (int)i);
        if (i > loop->state.count && !loop->has_places)
            result = build_slice(builder, result, 0, count,
                                 dim_subtract(context, value_dim(result, 0), count));
        PUSH(context->arena, results, result);
    }
    return results;
}

Values build_iteration(Iteration *loop) {
    int64_t limit = INT64_MAX;
    bool is_limit_known = !loop->limit || scalar_is_known(loop->limit, &limit);
    Values results = {0};
    if (is_limit_known && !loop->stays_rolled &&
        (limit <= MOST_UNROLLED_ROUNDS || values_have_handle(loop->state)) &&
        unroll(loop, limit, &results))
        return results;
    return build_rolled(loop);
}

Values build_scan(Builder *builder, Values state, Values scanned, size_t row_count,
                  IterationStep step, void *user) {
    REQUIRE(builder->context, scanned.count, "it scans no tensor");
    Value *limit = build_size(builder, ELEMENT_INT64, value_dim(scanned.items[0], 0));
    return build_iteration(&(Iteration){builder, step, user, .is_scan = true, .state = state,
                                        .scanned = scanned, .limit = limit,
                                        .row_count = row_count});
}
