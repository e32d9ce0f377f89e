// If, Loop, Scan and SequenceMap.
#include "build/iteration.h"
#include "formats/onnx/read/reader.h"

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
    if (branch != import->builder && values_have_handle(results))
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
    if (scalar_is_known(condition, &holds))
        return build_branch(import->builder, holds != 0, &branches);
    return build_if(import->builder, condition, build_branch, &branches);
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
    Iteration loop = {import->builder,
                      run_body,
                      import,
                      .state = state,
                      .row_count = count_rows(import, 1 + state.count),
                      .limit = onnx_import_scalar(import, 0),
                      .condition = onnx_import_scalar(import, 1)};
    REQUIRE(import->context, loop.limit || loop.condition,
            "it has neither a trip count nor a condition, so it never ends");
    return bundle_of(import->context, build_iteration(&loop));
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
    Values state = values_part(inputs, 0, inputs.count - count), scanned = {0};
    size_t row_count = count_rows(import, state.count);
    for (size_t i = 0; i < count; i++) {
        Value *x = inputs.items[state.count + i];
        int axis = axis_checked(context, list_entry(import, "scan_input_axes", i), value_rank(x));
        x = build_move_axis(builder, x, axis, 0);
        PUSH(context->arena, scanned,
             list_entry(import, "scan_input_directions", i) ? build_reverse(builder, x, AXIS(0))
                                                            : x);
    }
    Values results = build_scan(builder, state, scanned, row_count, run_body, import);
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
        REQUIRE(context, !values_have_handle(results), "a sequence can't hold sequences");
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
