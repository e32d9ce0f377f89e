// Subgraphs and the operators that own them, and the other operators with declared results.
#include "build/branches.h"
#include "build/shorthand.h"
#include "ops/rule.h"

// A loop's body may be built more than once, so loops may not nest as deeply as branches.
enum { LOOP_DEPTH = 4 };

static void infer_declared(Inference *inference) {
    const NodeSpec *spec = inference->spec;
    REQUIRE(inference->context, spec->type_count > 0, "%s has no results",
            operators[spec->op].name);
    PUSH_ALL(inference->arena, inference->outputs, spec->types, spec->type_count);
}

static void require_compatible(Inference *inference, const Type *a, const Type *b,
                               const char *what) {
    Context *context = inference->context;
    REQUIRE(context,
            a->element == b->element && a->shape.rank == b->shape.rank &&
                quantization_equal(a->quantization, b->quantization),
            "%s is %s in one place and %s in another", what, type_text(context, a),
            type_text(context, b));
    for (int i = 0; i < a->shape.rank; i++)
        infer_same(inference, a->shape.dims[i], b->shape.dims[i], "the sizes across a subgraph");
}

// Checks a subgraph whose outputs from `first_result` on are the node's results.
static void check_subgraph(Inference *inference, const Graph *graph, int first_result) {
    static const Type condition = {ELEMENT_BOOL};
    int results = (int)inference->outputs.count;
    REQUIRE(inference->context,
            graph && (int)graph->inputs.count == inference->input_count - 1 &&
                graph_output_count(graph) == first_result + results,
            "a subgraph doesn't have the node's inputs and outputs");
    require_compatible(inference, inference->inputs[0], &condition, "the condition");
    for (int i = 1; i < inference->input_count; i++)
        require_compatible(inference, inference->inputs[i], &graph->inputs.items[i - 1]->type,
                           "an argument");
    for (int i = -first_result; i < results; i++)
        require_compatible(inference, &graph_output(graph, first_result + i)->type,
                           i < 0 ? &condition : &inference->outputs.items[i], "a result");
}

static void infer_if(Inference *inference) {
    infer_declared(inference);
    check_subgraph(inference, inference->spec->graphs[0], 0);
    check_subgraph(inference, inference->spec->graphs[1], 0);
}

static void infer_loop(Inference *inference) {
    const Graph *body = inference->spec->graphs[0];
    infer_declared(inference);
    check_subgraph(inference, body, 1);
    REQUIRE(inference->context, inference->outputs.count <= body->inputs.count,
            "a loop has more results than it carries");
    const Tensor *goes_on = graph_output(body, 0)->constant;
    REQUIRE(inference->context, !goes_on || !tensor_integer(goes_on, 0),
            "a loop's condition is always true, so it never ends");
    for (int i = 0; i < (int)inference->outputs.count; i++)
        require_compatible(inference, &body->inputs.items[i]->type,
                           &graph_output(body, i + 1)->type, "a carried value");
}

static void evaluate_fail(Evaluation *evaluation) {
    fail(evaluation->context, "this input takes a branch that can't run: %s",
         evaluation->attributes->message);
}

static void evaluate_custom(Evaluation *evaluation) {
    fail(evaluation->context, "nnferry can't run the custom operator '%s'",
         evaluation->attributes->custom_name);
}

// The interpreter runs subgraphs itself.
const OperatorRule if_rule = {.infer = infer_if, .sees_storage = true};
const OperatorRule loop_rule = {.infer = infer_loop, .sees_storage = true};
const OperatorRule fail_rule = {
    .infer = infer_declared, .evaluate = evaluate_fail, .sees_storage = true};
const OperatorRule custom_rule = {
    .infer = infer_declared, .evaluate = evaluate_custom, .sees_storage = true};

static Builder *open_subgraph(Builder *outer, int depth) {
    Context *context = outer->context;
    REQUIRE(context, outer->depth + depth <= MAX_GRAPH_DEPTH,
            "subgraphs are nested too deeply: the limit is %d branches or %d loops",
            MAX_GRAPH_DEPTH, MAX_GRAPH_DEPTH / LOOP_DEPTH);
    Builder *inner = NEW(context->arena, Builder);
    *inner = builder_for(graph_create(context));
    inner->outer = outer;
    inner->depth = outer->depth + depth;
    inner->provenance = outer->provenance;
    inner->captures.arena = context->arena;
    return inner;
}

Builder *builder_open_subgraph(Builder *outer) {
    return open_subgraph(outer, 1);
}

static Value *capture_as_input(Builder *builder, Value *outer) {
    Value *input = map_find(&builder->captures, KEY_OF(outer));
    if (!input) {
        input = graph_add_input(builder->graph, outer->name, &outer->type);
        PUSH(builder->context->arena, builder->captured, outer);
        *map_slot(&builder->captures, KEY_OF(outer)) = input;
    }
    return input;
}

Value *builder_capture(Builder *builder, Value *value) {
    if (value->graph == builder->graph)
        return value;
    REQUIRE(builder->context, value->graph, "an operand is not a tensor");
    if (value->constant) {
        Value *copy = build_quantized_constant(builder, value->constant, value->type.quantization);
        copy->name = value->name;
        return copy;
    }
    if (value_made_by(value, OP_SIZES)) {
        NodeSpec spec = node_spec(value->producer);
        return build_node(builder, &spec);
    }
    if (value_is_foldable(value))
        return build_like(builder, value->producer, NULL, node_input(value->producer, 0));
    REQUIRE(builder->context, builder->outer,
            "a tensor is used outside the subgraph that makes it");
    return capture_as_input(builder, builder_capture(builder->outer, value));
}

Value *builder_add_carried(Builder *body, const Type *type) {
    return graph_add_input(body->graph, NULL, type);
}

void builder_close_subgraph(Builder *builder, Value *const *outputs, int count) {
    Value **own = NEW_ARRAY(builder->context->arena, Value *, count);
    for (int i = 0; i < count; i++) {
        REQUIRE(builder->context, outputs[i], "a subgraph lacks its output %d", i);
        own[i] = builder_capture(builder, outputs[i]);
    }
    graph_set_outputs(builder->graph, own, NULL, (size_t)count);
}

static Value *as_condition(Builder *builder, Value *condition) {
    REQUIRE(builder->context, condition, "a condition is missing");
    condition = build_cast(builder, builder_capture(builder, condition), ELEMENT_BOOL);
    return build_reshape(builder, condition, (Shape){0});
}

typedef struct {
    Builder *builder;
    BranchBuilder build;
    bool is_then;
    void *user;
} Branch;

static void build_branch_graph(void *argument) {
    const Branch *branch = argument;
    Value *results = branch->build(branch->builder, branch->is_then, branch->user);
    bool is_bundle = results && results->items;
    builder_close_subgraph(branch->builder, is_bundle ? results->items : &results,
                           is_bundle ? results->item_count : 1);
}

// A branch that fails when it runs, with results like those of `other`.
static Builder *failing_branch(Builder *outer, const Graph *other, const char *message) {
    Builder *branch = builder_open_subgraph(outer);
    int count = graph_output_count(other);
    Type *types = NEW_ARRAY(outer->context->arena, Type, count);
    for (int i = 0; i < count; i++) {
        types[i] = graph_output(other, i)->type;
        for (int axis = 0; axis < types[i].shape.rank; axis++)
            if (!dim_is_known(types[i].shape.dims[axis]))
                types[i].shape.dims[axis] = dim_of(1);
    }
    build_node(branch, &(NodeSpec){.op = OP_FAIL,
                                   .attributes = ATTRIBUTES(.message = message),
                                   .types = types,
                                   .type_count = count});
    builder_close_subgraph(branch, branch->graph->last->outputs, count);
    return branch;
}

// Gives both branches the same inputs, in the same order.
static void share_captures(Builder *first, Builder *second) {
    for (size_t i = 0; i < second->captured.count; i++)
        capture_as_input(first, second->captured.items[i]);
    Values inputs = {0};
    for (size_t i = 0; i < first->captured.count; i++) {
        Value *input = capture_as_input(second, first->captured.items[i]);
        PUSH(first->context->arena, inputs, input);
    }
    second->graph->inputs = inputs;
}

// Replaces the sizes of `type` that `other` doesn't share by fresh symbols. Returns whether any.
static bool free_differing_sizes(Context *context, Type *type, const Type *other, Axes *freed) {
    bool differs = false;
    for (int i = 0; i < type->shape.rank && type->shape.rank == other->shape.rank; i++) {
        if (!axes_have(*freed, i) && !dim_equal(type->shape.dims[i], other->shape.dims[i])) {
            type->shape.dims[i] = dim_of_data(context, "size", ANY_SIZE);
            *freed |= AXIS(i);
            differs = true;
        }
    }
    return differs;
}

// Builds an If or a Loop on (condition, `leading`..., what `inner` captured...).
static Value *build_owner(Builder *builder, NodeSpec spec, Value *condition, Value *const *leading,
                          int leading_count, const Builder *inner) {
    Values operands = {0};
    PUSH(builder->context->arena, operands, condition);
    PUSH_ALL(builder->context->arena, operands, leading, leading_count);
    PUSH_ALL(builder->context->arena, operands, inner->captured.items, inner->captured.count);
    spec.inputs = operands.items;
    spec.input_count = (int)operands.count;
    return build_node(builder, &spec);
}

Value *build_if_of(Builder *builder, Value *condition, Builder *const *branches) {
    Context *context = builder->context;
    share_captures(branches[0], branches[1]);
    const Graph *then_graph = branches[0]->graph, *else_graph = branches[1]->graph;
    int count = MINIMUM(graph_output_count(then_graph), graph_output_count(else_graph));
    Type *types = NEW_ARRAY(context->arena, Type, count);
    for (int i = 0; i < count; i++) {
        types[i] = graph_output(then_graph, i)->type;
        free_differing_sizes(context, &types[i], &graph_output(else_graph, i)->type, &(Axes){0});
    }
    NodeSpec spec = {.op = OP_IF,
                     .types = types,
                     .type_count = count,
                     .graphs = {branches[0]->graph, branches[1]->graph}};
    return build_owner(builder, spec, condition, NULL, 0, branches[0]);
}

Value *build_one_or_failure(Builder *builder, Value *condition, Element element,
                            const char *message) {
    Builder *passing = builder_open_subgraph(builder);
    builder_close_subgraph(passing, (Value *[]){build_scalar(passing, element, 1)}, 1);
    Builder *branches[] = {passing, failing_branch(builder, passing->graph, message)};
    return build_if_of(builder, as_condition(builder, condition), branches);
}

Value *build_if(Builder *builder, Value *condition, BranchBuilder build_branch, void *user) {
    Context *context = builder->context;
    condition = as_condition(builder, condition);
    if (condition->constant)
        return build_branch(builder, tensor_integer(condition->constant, 0), user);

    Builder *branches[2];
    const char *messages[2] = {NULL, NULL};
    for (int i = 0; i < 2; i++) {
        branches[i] = builder_open_subgraph(builder);
        if (attempt(context, build_branch_graph,
                    &(Branch){branches[i], build_branch, i == 0, user}))
            continue;
        if (messages[0])
            fail_again(context);
        messages[i] = string_copy(context->arena, context->message);
    }
    for (int i = 0; i < 2; i++) {
        if (!messages[i])
            continue;
        branches[i] = failing_branch(builder, branches[1 - i]->graph, messages[i]);
        notice(context, "a branch fails if it is taken: %s", messages[i]);
    }
    return build_if_of(builder, condition, branches);
}

// One round of a body: the next condition and carried values, in `state`.
static void build_round(Builder *builder, Value **state, int count, BodyBuilder build_body,
                        void *user) {
    Value *const *carried = COPY_ARRAY(builder->context->arena, Value *, state + 1, count);
    Value *next = build_body(builder, carried, user);
    state[0] = as_condition(builder, value_item(next, 0));
    for (int i = 1; i <= count; i++) {
        state[i] = value_item(next, i);
        REQUIRE(builder->context, state[i], "a loop's body lacks its carried value %d", i - 1);
    }
}

Value *build_loop(Builder *builder, Value *condition, Value *const *initial, int count,
                  BodyBuilder build_body, void *user) {
    Context *context = builder->context;
    Value **first = NEW_ARRAY(context->arena, Value *, count + 1);
    first[0] = as_condition(builder, condition);
    for (int i = 0; i < count; i++) {
        REQUIRE(context, initial[i], "a loop lacks its initial value %d", i);
        first[i + 1] = builder_capture(builder, initial[i]);
    }
    while (builder->folds_everything && first[0]->constant && tensor_integer(first[0]->constant, 0))
        build_round(builder, first, count, build_body, user);
    if (first[0]->constant && !tensor_integer(first[0]->constant, 0))
        return value_bundle(context, first + 1, count);

    Type *types = NEW_ARRAY(context->arena, Type, count);
    Axes *freed = NEW_ARRAY(context->arena, Axes, count);
    Value **state = NEW_ARRAY(context->arena, Value *, count + 1);
    for (int i = 0; i < count; i++)
        types[i] = first[i + 1]->type;
    Builder *body = NULL;
    for (bool has_changed = true; has_changed;) {
        body = open_subgraph(builder, LOOP_DEPTH);
        for (int i = 0; i < count; i++)
            state[i + 1] = builder_add_carried(body, &types[i]);
        build_round(body, state, count, build_body, user);
        has_changed = false;
        for (int i = 0; i < count; i++)
            has_changed |= free_differing_sizes(context, &types[i], &state[i + 1]->type, &freed[i]);
    }
    builder_close_subgraph(body, state, count + 1);
    for (int i = 0; i < count; i++) // the sizes after the loop are not those inside it
        free_differing_sizes(context, &types[i], &first[i + 1]->type, &(Axes){0});
    NodeSpec spec = {.op = OP_LOOP, .types = types, .type_count = count, .graphs = {body->graph}};
    return build_owner(builder, spec, first[0], first + 1, count, body);
}
