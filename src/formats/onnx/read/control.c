// If, Loop, Scan and SequenceMap.
#include "formats/onnx/read/reader.h"

// A loop that is known to run at most this often is unrolled. So is any that carries a sequence.
enum { MOST_UNROLLED_ROUNDS = 16 };

// Whether a scalar's value is known while reading.
static bool is_known(const Value *scalar, int64_t *integer) {
    DimList contents;
    if (!value_contents(scalar, &contents) || contents.count != 1 ||
        !dim_is_known(contents.items[0]))
        return false;
    *integer = dim_value(contents.items[0]);
    return true;
}

static bool holds_sequence(Values values) {
    for (size_t i = 0; i < values.count; i++)
        if (values.items[i]->handle)
            return true;
    return false;
}

static Values part_of(Values values, size_t first, size_t count) {
    return (Values){values.items + first, count, count};
}

static Value *bundle_of(Context *context, Values values) {
    REQUIRE(context, values.count > 0, "the subgraph has no outputs");
    return value_bundle(context, values.items, (int)values.count);
}

// The inputs from `first` on, which may be tensors or sequences.
static Values inputs_from(Import *import, int first) {
    Values values = {0};
    for (int i = first; i < import->input_count; i++) {
        REQUIRE(import->context, import->inputs[i], "input %d is missing", i);
        PUSH(import->context->arena, values, import->inputs[i]);
    }
    return values;
}

const OnnxGraph *onnx_branch(Import *import, bool is_then) {
    return onnx_subgraph(import, is_then ? "then_branch" : "else_branch");
}

typedef struct {
    Import *import;
    Values results[2];
} Branches;

static Value *build_branch(Builder *branch, bool is_then, void *user) {
    Branches *branches = user;
    Import *import = branches->import;
    Values results = onnx_inline(import, branch, onnx_branch(import, is_then), (Values){0});
    if (branch != import->builder && holds_sequence(results))
        fail_firmly(import->context, "a branch that depends on data can't give a sequence");
    branches->results[is_then] = results;
    // The If is about to fail, and onnx_import_graph takes it from there.
    if (onnx_first_unlike_rank(branches->results[0], branches->results[1]) >= 0)
        ((OnnxReader *)import->reader)->fork =
            COPY_ARRAY(import->context->arena, Import, import, 1);
    return bundle_of(import->context, results);
}

static Value *import_if(Import *import) {
    Branches branches = {import};
    for (int is_then = 0; is_then < 2; is_then++)
        onnx_branch(import, is_then); // both must be there, whichever is taken
    Value *condition = build_reshape(import->builder, import_input(import, 0), (Shape){0});
    int64_t holds = 0;
    if (is_known(condition, &holds))
        return build_branch(import->builder, holds != 0, &branches);
    return build_if(import->builder, condition, build_branch, &branches);
}

// What Loop and Scan have in common. Each round maps the state to the next one, and gives a row of
// each of the further outputs.
typedef struct {
    Import *import;
    OnnxStep step; // Loop's also takes the index and a condition first, and gives a condition first
    void *user;
    bool is_scan;
    Values state;
    Values scanned;   // Scan's inputs, of which each round takes a row
    Value *limit;     // the most rounds, or NULL
    Value *condition; // whether the first round runs; NULL if only the limit ends the loop
    bool is_counted;  // it runs exactly `limit` rounds
    bool has_places;  // for all rows from the start, as their number and shapes are known by then
    size_t row_count;
} Iteration;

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
    Round round = {yes, part_of(results, first, state.count),
                   part_of(results, first + state.count, loop->row_count)};
    REQUIRE(context, !holds_sequence(round.rows) && !holds_sequence(part_of(results, 0, first)),
            "only the carried values may be sequences");
    if (loop->condition)
        round.condition = build_reshape(builder, results.items[0], (Shape){0});
    return round;
}

// Gives the last state and the stacked rows. Returns false if the number of rounds is not known.
static bool unroll(const Iteration *loop, int64_t limit, Values *results) {
    Builder *builder = loop->import->builder;
    Context *context = builder->context;
    Round round = {.condition = loop->condition, .state = loop->state};
    Values *rows = NEW_ARRAY(context->arena, Values, loop->row_count);
    for (int64_t index = 0; index < limit; index++) {
        int64_t goes_on = 1;
        if (round.condition && !is_known(round.condition, &goes_on))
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
    REQUIRE(context, !holds_sequence(round.state), "a carried tensor can't become a sequence");
    Value *next = build_with_scalar(body, OP_ADD, carried[0], 1);
    Values results = {0};
    PUSH(context->arena, results, may_run(loop, body, next, round.condition));
    PUSH(context->arena, results, next);
    PUSH_ALL(context->arena, results, round.state.items, round.state.count);
    for (size_t i = 0; i < loop->row_count; i++)
        PUSH(context->arena, results,
             with_row(loop, body, carried[1 + state.count + i], carried[0], round.rows.items[i]));
    return bundle_of(context, results);
}

// Builds a round that is thrown away, to learn the rows' types and whether the loop can end early.
static Round probe(const Iteration *loop) {
    Builder *body = builder_open_subgraph(loop->import->builder);
    Value *index = builder_add_carried(body, &(Type){.element = ELEMENT_INT64});
    Values state = {0};
    for (size_t i = 0; i < loop->state.count; i++)
        PUSH(body->context->arena, state, builder_add_carried(body, &loop->state.items[i]->type));
    return build_round(loop, body, index, state);
}

static bool is_true(const Value *condition) {
    int64_t holds = 0;
    return !condition || (is_known(condition, &holds) && holds);
}

// The rows' types as far as they are known before the loop. A size that the body makes up is new
// in every probe; it starts as 1.
static Type *outer_row_types(Iteration *loop, Values rows) {
    Type *types = NEW_ARRAY(loop->import->context->arena, Type, rows.count);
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
    Builder *builder = loop->import->builder;
    Context *context = builder->context;
    REQUIRE(context, !holds_sequence(loop->state),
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

static Values iterate(Iteration *loop) {
    int64_t limit = INT64_MAX;
    bool is_limit_known = !loop->limit || is_known(loop->limit, &limit);
    Values results = {0};
    if (is_limit_known && (limit <= MOST_UNROLLED_ROUNDS || holds_sequence(loop->state)) &&
        unroll(loop, limit, &results))
        return results;
    return build_rolled(loop);
}

Values onnx_scan(Import *import, Values state, Values scanned, size_t row_count, OnnxStep step,
                 void *user) {
    Value *limit = build_size(import->builder, ELEMENT_INT64, value_dim(scanned.items[0], 0));
    return iterate(&(Iteration){import, step, user, .is_scan = true, .state = state,
                                .scanned = scanned, .limit = limit, .row_count = row_count});
}

static Values run_body(Builder *builder, Values arguments, void *user) {
    Import *import = user;
    return onnx_inline(import, builder, onnx_subgraph(import, "body"), arguments);
}

// How many outputs the body has after those that are carried.
static size_t count_rows(Import *import, size_t carried) {
    size_t count = onnx_subgraph(import, "body")->output.count;
    REQUIRE(import->context, count >= carried,
            "the body has %zu outputs, but it needs at least %zu", count, carried);
    return count - carried;
}

static Value *import_loop(Import *import) {
    Values state = inputs_from(import, 2);
    Iteration loop = {import,
                      run_body,
                      import,
                      .state = state,
                      .row_count = count_rows(import, 1 + state.count),
                      .limit = onnx_import_scalar(import, 0),
                      .condition = onnx_import_scalar(import, 1)};
    REQUIRE(import->context, loop.limit || loop.condition,
            "it has neither a trip count nor a condition, so it never ends");
    return bundle_of(import->context, iterate(&loop));
}

static int64_t list_entry(Import *import, const char *name, size_t index) {
    Integers list = import_integers(import, name);
    REQUIRE(import->context, list.count == 0 || index < list.count, "attribute '%s' is too short",
            name);
    return list.count ? list.items[index] : 0;
}

static Value *import_scan(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    REQUIRE(context, onnx_opset(import) >= 9, "the Scan of opset 8 is not supported");
    Values inputs = onnx_tensors(import);
    size_t count = (size_t)import_positive(import, "num_scan_inputs", 0);
    REQUIRE(context, count <= inputs.count, "it can't scan %zu of %zu inputs", count, inputs.count);
    Values state = part_of(inputs, 0, inputs.count - count), scanned = {0};
    size_t row_count = count_rows(import, state.count);
    for (size_t i = 0; i < count; i++) {
        Value *x = inputs.items[state.count + i];
        int axis = axis_checked(context, list_entry(import, "scan_input_axes", i), value_rank(x));
        x = build_move_axis(builder, x, axis, 0);
        PUSH(context->arena, scanned,
             list_entry(import, "scan_input_directions", i) ? build_reverse(builder, x, AXIS(0))
                                                            : x);
    }
    Values results = onnx_scan(import, state, scanned, row_count, run_body, import);
    import_ignore(import, "scan_output_axes scan_output_directions");
    for (size_t i = 0; i < row_count; i++) {
        Value **y = &results.items[state.count + i];
        if (list_entry(import, "scan_output_directions", i))
            *y = build_reverse(builder, *y, AXIS(0));
        *y = build_move_axis(
            builder, *y, 0,
            axis_checked(context, list_entry(import, "scan_output_axes", i), value_rank(*y)));
    }
    return bundle_of(context, results);
}

// Further sequences are walked along with the first, and tensors go to every round.
static Value *import_sequence_map(Import *import) {
    Context *context = import->context;
    const OnnxGraph *body = onnx_subgraph(import, "body");
    size_t length = onnx_sequence(import, 0).count;
    Values *outputs = NEW_ARRAY(context->arena, Values, body->output.count);
    for (size_t position = 0; position < length; position++) {
        Values arguments = inputs_from(import, 0);
        for (size_t i = 0; i < arguments.count; i++) {
            if (!arguments.items[i]->handle)
                continue;
            Values items = onnx_sequence(import, (int)i);
            REQUIRE(context, items.count == length, "the sequences differ in length");
            arguments.items[i] = items.items[position];
        }
        Values results = onnx_inline(import, import->builder, body, arguments);
        REQUIRE(context, !holds_sequence(results), "a sequence can't hold sequences");
        for (size_t i = 0; i < results.count; i++)
            PUSH(context->arena, outputs[i], results.items[i]);
    }
    Values sequences = {0};
    for (size_t i = 0; i < body->output.count; i++)
        PUSH(context->arena, sequences, onnx_sequence_of(context, outputs[i]));
    return bundle_of(context, sequences);
}

const ImportRow onnx_control_imports[] = {
    {"If", import_if},
    {"Loop", import_loop},
    {"Scan", import_scan},
    {"SequenceMap", import_sequence_map},
    {NULL},
};
