// The walk, which builds a twin for each tensor, and the operators that keep their form on twins.
#include "passes/bounding/bounding.h"

#include "ops/ranges.h"
#include "passes/bounding/padded.h"
#include "passes/simplify/simplify.h"

#include <math.h>

static Value *twin_of(const Bounds *bounds, Value *value) {
    Value *twin = map_find(&bounds->twins, KEY_OF(value));
    return twin ? twin : value;
}

static void set_twin(Bounds *bounds, const Value *value, Value *twin) {
    *map_slot(&bounds->twins, KEY_OF(value)) = twin;
}

// Where fewer rows are needed than there may be, the size counts only those.
static void define_size(const Step *step, Dim symbol, Value *size) {
    Builder *builder = step->builder;
    DataSize *known = bounds_size(step->bounds, symbol);
    if (known->needed < INT32_MAX)
        size = build_with_scalar(builder, OP_MINIMUM, size, (double)known->needed);
    known->size = build_cast(builder, size, ELEMENT_INT32);
}

// The operands whose rows the node mixes, or that could make it fail

// What leaves a reduction as it is. The caller of TopK and ArgReduce never picks it first.
static double neutral_number(Reduction reduction, Element element) {
    bool is_float = element_is_float(element);
    if (reduction == REDUCTION_MAXIMUM || reduction == REDUCTION_LOG_SUM_EXP)
        return is_float ? -INFINITY : (double)MAXIMUM(element_lowest(element), INT32_MIN);
    if (reduction == REDUCTION_MINIMUM)
        return is_float ? INFINITY : (double)MINIMUM(element_highest(element), INT32_MAX);
    return reduction == REDUCTION_PRODUCT;
}

// Whether the node may mix the padding of an operand with its real rows; and then what that must
// hold, or NaN for anything.
static bool takes_padding(const Node *node, int operand, double *filler) {
    const Attributes *attributes = node->attributes;
    Element element = type_real_element(&node_input(node, operand)->type);
    *filler = NAN;
    switch (node->op) {
    case OP_GATHER:
    case OP_GATHER_ELEMENTS:
    case OP_GATHER_ND:
        return operand == 0;
    case OP_NON_MAX_SUPPRESSION:
        *filler = operand ? -INFINITY : NAN;
        return true;
    case OP_MATMUL:
    case OP_CUMULATIVE_SUM:
        *filler = 0;
        return true;
    case OP_SOFTMAX:
    case OP_LOG_SOFTMAX:
        *filler = -INFINITY;
        return true;
    case OP_TOP_K:
        *filler =
            neutral_number(attributes->smallest ? REDUCTION_MINIMUM : REDUCTION_MAXIMUM, element);
        return true;
    case OP_REDUCE:
    case OP_ARG_REDUCE:
        *filler = neutral_number(attributes->reduction, element);
        return attributes->reduction != REDUCTION_MEAN && !attributes->picks_last;
    default:
        return false;
    }
}

// What the padding of an operand must hold for the node not to fail on it, or NaN for anything.
static double harmless_number(const Node *node, int operand) {
    bool divides = operand == 1 && operator_has(node->op, ELEMENTWISE | SINGULAR) &&
                   !value_is_real(node_input(node, 1));
    bool addresses = operand > 0 && (node->op == OP_ROI_ALIGN || node->op == OP_ROI_POOL);
    return divides ? 1 : addresses || node_indexes_with(node, operand, &(Dim){0}) ? 0 : NAN;
}

// An axis whose size is spelled otherwise than the result's may turn out to be broadcast.
static Value *with_rows_of_result(const Step *step, int index, int axis, Value *x) {
    const Node *node = step->node;
    int kept = row_axis(node, index, axis);
    Dim own = value_dim(node_input(node, index), axis);
    if (kept == MIXES_ROWS || bounds_equal(step->bounds, own, value_dim(node_output(node), kept)))
        return x;
    Value *last = build_with_scalar(step->builder, OP_SUBTRACT, padded_size(step, own), 1);
    Value *places = padded_positions(step, value_dim(node_output(node), kept));
    return padded_taken(step, x, axis, BUILD(step->builder, OP_MINIMUM, places, last));
}

static Value *prepared_operand(const Step *step, int index) {
    const Node *node = step->node;
    const Value *original = node_input(node, index);
    Value *x = step->operands[index];
    Axes varying = varying_axes(original), mixed = mixed_axes(node, index);
    double filler = NAN, harmless = harmless_number(node, index);
    REQUIRE(step->builder->context, !mixed || takes_padding(node, index, &filler),
            "%s along an axis whose size depends on the data has no form of a fixed size; cut "
            "before it with --output",
            operators[node->op].name);
    if (!isnan(filler)) // a quantized infinity would be just a large number
        x = padded_filled(step, build_dequantize(step->builder, x),
                          padded_mask(step, value_shape(original), mixed), filler);
    if (!isnan(harmless))
        x = padded_filled(step, x, padded_mask(step, value_shape(original), varying), harmless);
    for (int axis = 0; axis < value_rank(original); axis++)
        x = axes_have(varying, axis) ? with_rows_of_result(step, index, axis, x) : x;
    return x;
}

// How many boxes the model goes on with, if it only takes as many as suppression has counted.
static int64_t boxes_needed(const Step *step) {
    const Node *node = step->node, *reader = value_only_user(node->outputs[1]);
    if (!reader || reader->op != OP_READ_SIZES || node_is_used(reader))
        return INT32_MAX;
    int64_t needed = bounds_size(step->bounds, reader->attributes->dims.items[0])->needed;
    FOR_EACH_USE (use, node->outputs[0]) {
        if (use->node->op != OP_SLICE || row_axis(use->node, 0, 0) == MIXES_ROWS)
            return INT32_MAX;
        Dim taken = capacity_of(step->bounds, value_dim(node_output(use->node), 0));
        needed = MAXIMUM(needed, dim_value(taken));
    }
    return needed;
}

// The same operator, at the capacities.
static Value *build_alike(Step *step) {
    const Node *node = step->node;
    Bounds *bounds = step->bounds;
    REQUIRE(bounds->context,
            node_is_static(node) || !(operators[node->op].traits & (OPAQUE | DRAWS)),
            "its sizes depend on the data; cut before it with --output");
    NodeSpec spec = node_spec(node);
    for (int i = 0; i < node->input_count; i++)
        spec.inputs[i] =
            varying_axes(node_input(node, i)) ? prepared_operand(step, i) : step->operands[i];
    Attributes attributes = *node->attributes;
    attributes.shape = capacities_of(bounds, &attributes.shape);
    attributes.count = capacity_of(bounds, attributes.count);
    if (node->op == OP_TOP_K)
        attributes.count = dim_minimum(bounds->context, attributes.count,
                                       value_dim(spec.inputs[0], attributes.axis));
    if (node->op == OP_NON_MAX_SUPPRESSION)
        attributes.most_boxes = (int)MINIMUM(attributes.most_boxes, boxes_needed(step));
    spec.attributes = &attributes;
    return build_node(step->builder, &spec);
}

// Where sizes come from, and where they go

static Value *build_non_zero(Step *step) {
    Builder *builder = step->builder;
    Dim count = step->node->attributes->count;
    Value *x = step->operands[0];
    Value *mask =
        build_present(builder, OP_AND, build_cast(builder, x, ELEMENT_BOOL),
                      padded_mask(step, value_shape(node_input(step->node, 0)), ~(Axes)0));
    mask = build_vector(builder, mask);
    define_size(step, count,
                build_reduce(builder, build_cast(builder, mask, ELEMENT_INT32), REDUCTION_SUM,
                             AXIS(0), false));
    Value *rest = padded_compaction(step, mask, capacity_of(step->bounds, count));
    Value *columns[MAX_RANK] = {rest};
    for (int axis = value_rank(x) - 1; axis > 0; axis--) {
        double size = (double)value_size(x, axis);
        columns[axis] = build_with_scalar(builder, OP_FLOOR_MODULO, rest, size);
        columns[0] = rest = build_with_scalar(builder, OP_FLOOR_DIVIDE, rest, size);
    }
    return build_cast(builder, build_stack(builder, columns, MAXIMUM(value_rank(x), 1), 1),
                      ELEMENT_INT64);
}

static Value *build_read_sizes(Step *step) {
    DimList symbols = step->node->attributes->dims;
    Value *sizes = build_vector(step->builder, step->operands[0]);
    for (int i = 0; i < symbols.count; i++)
        define_size(step, symbols.items[i], build_index(step->builder, sizes, 0, dim_of(i)));
    return step->operands[0];
}

static Value *build_given_sizes(Step *step) {
    Builder *builder = step->builder;
    const Attributes *given = step->node->attributes;
    Value **sizes = NEW_ARRAY(builder->context->arena, Value *, given->dims.count);
    for (int i = 0; i < given->dims.count; i++) {
        Dim dim = given->dims.items[i];
        sizes[i] = dim_is_known(dim) ? build_size(builder, given->element, dim)
                                     : build_cast(builder, padded_size(step, dim), given->element);
    }
    return build_reshape(builder, build_stack(builder, sizes, given->dims.count, 0), given->shape);
}

// Subgraphs

static void build_twins(Bounds *bounds, Builder *builder, const Node *node);

static Values build_subgraph(const Step *owner, Builder *builder, const Graph *graph,
                             Value *const *carried, int carried_count) {
    Bounds *bounds = owner->bounds;
    for (int i = 0; i < (int)graph->inputs.count; i++)
        set_twin(bounds, graph->inputs.items[i],
                 i < carried_count ? carried[i] : owner->operands[i + 1]);
    FOR_EACH_NODE (node, graph)
        build_twins(bounds, builder, node);
    Values results = {0};
    FOR_EACH_OPERAND (output, graph->result)
        PUSH(bounds->context->arena, results, builder_capture(builder, twin_of(bounds, output)));
    return results;
}

// Whether an If gives a size that is its own, since the branches differ there.
static bool defines_size(const Node *branching, int result, int axis) {
    return !dim_is_known(value_dim(branching->outputs[result], axis)) &&
           !dim_equal(value_dim(graph_output(branching->graphs[0], result), axis),
                      value_dim(graph_output(branching->graphs[1], result), axis));
}

// The results, and then those sizes.
static Value *build_branch(Builder *builder, bool is_then, void *user) {
    Step step = *(const Step *)user;
    const Node *node = step.node;
    const Graph *graph = node->graphs[!is_then];
    step.builder = builder;
    Values results = build_subgraph(&step, builder, graph, NULL, 0);
    for (int i = 0; i < node->output_count; i++) {
        Shape capacities = capacities_of(step.bounds, value_shape(node->outputs[i]));
        results.items[i] = padded_resized(&step, results.items[i], &capacities);
        for (int axis = 0; axis < capacities.rank; axis++) {
            if (!defines_size(node, i, axis))
                continue;
            Value *size = padded_size(&step, value_dim(graph_output(graph, i), axis));
            PUSH(builder->context->arena, results, size);
        }
    }
    return value_bundle(builder->context, results.items, (int)results.count);
}

static Value *build_branching(Step *step) {
    const Node *node = step->node;
    Value *results = build_if(step->builder, step->operands[0], build_branch, step);
    for (int i = 0, next = node->output_count; i < node->output_count; i++)
        for (int axis = 0; axis < value_rank(node->outputs[i]); axis++)
            if (defines_size(node, i, axis))
                define_size(step, value_dim(node->outputs[i], axis), value_item(results, next++));
    return results;
}

static Value *build_body(Builder *builder, Value *const *carried, void *user) {
    const Step *step = user;
    const Node *node = step->node;
    Values results = build_subgraph(step, builder, node->graphs[0], carried, node->output_count);
    return value_bundle(builder->context, results.items, (int)results.count);
}

static Value *build_looping(Step *step) {
    const Node *node = step->node;
    for (int i = 0; i < node->output_count; i++)
        REQUIRE(step->builder->context,
                shape_equal(value_shape(node->outputs[i]), value_shape(node_input(node, i + 1))),
                "a tensor changes its size from round to round of the loop, so nothing bounds it");
    return build_loop(step->builder, step->operands[0], step->operands + 1, node->output_count,
                      build_body, step);
}

// The walk

static Value *(*const rules[OP_COUNT])(Step *step) = {
    [OP_NON_ZERO] = build_non_zero,
    [OP_READ_SIZES] = build_read_sizes,
    [OP_SIZES] = build_given_sizes,
    [OP_IF] = build_branching,
    [OP_LOOP] = build_looping,
    [OP_RESHAPE] = padded_reshape,
    [OP_SLICE] = padded_slice,
    [OP_CONCAT] = padded_concat,
    [OP_PAD] = padded_pad,
    [OP_TILE] = padded_tile,
    [OP_SCATTER] = padded_scatter,
    [OP_SCATTER_ND] = padded_scatter,
    [OP_SCATTER_ELEMENTS] = padded_scatter,
};

static bool has_free_size(const Node *node) {
    return !node_is_static(node);
}

static bool needs_twins(const Node *node) {
    bool has_one = has_free_size(node) || node->op == OP_NON_MAX_SUPPRESSION;
    for (int i = 0; i < MAX_SUBGRAPHS && node->graphs[i]; i++)
        has_one = has_one || graph_has_node(node->graphs[i], has_free_size);
    return has_one;
}

static bool has_own_rule(const Node *node) {
    if (node->op == OP_RESHAPE) // it needs none if it leaves the varying axes alone
        return mixed_axes(node, 0) || axes_count(varying_axes(node_input(node, 0))) !=
                                          axes_count(varying_axes(node_output(node)));
    return rules[node->op] && (node->graphs[0] || has_free_size(node));
}

static void build_twins(Bounds *bounds, Builder *builder, const Node *node) {
    Step step = {bounds, builder, node, node_inputs(bounds->context->arena, node)};
    for (int i = 0; i < node->input_count; i++)
        step.operands[i] = twin_of(bounds, step.operands[i]);
    node_locate(bounds->context, node);
    builder->provenance = node->provenance;
    Value *results = (has_own_rule(node) ? rules[node->op] : build_alike)(&step);
    for (int i = 0; i < node->output_count; i++) {
        Shape capacities = capacities_of(bounds, value_shape(node->outputs[i]));
        set_twin(bounds, node->outputs[i],
                 padded_resized(&step, value_item(results, i), &capacities));
    }
}

bool node_has_twin(const Node *node) {
    bool is_taken = true;
    for (int i = 0; !rules[node->op] && i < node->input_count; i++)
        is_taken = is_taken && (!mixed_axes(node, i) || takes_padding(node, i, &(double){0}));
    return is_taken;
}

bool graph_has_hidden_sizes(const Graph *graph) {
    FOR_EACH (const Value *, input, graph->inputs)
        if (varying_axes(input))
            return false;
    FOR_EACH_OPERAND (output, graph->result)
        if (varying_axes(output))
            return false;
    return graph_has_node(graph, has_free_size);
}

static void take_over(Value *old, Value *twin) {
    Operator op = old->producer->op;
    bool is_equal = op != OP_NON_MAX_SUPPRESSION && op != OP_READ_SIZES; // or it may stop early
    if (is_equal && !twin->name && !twin->constant)
        twin->name = old->name;
    if (is_equal && !twin->origin.source)
        twin->origin = old->origin;
    if (twin != old)
        value_replace_uses(old, twin);
}

// The twins are built beside the old nodes, and take over only when all are there.
void graph_bound_sizes(Graph *graph) {
    Context *context = graph->context;
    Location location = context->location;
    graph_rewrite(graph, (const RewriteRule *[]){spelling_rules, NULL});
    graph_share_common(graph);
    graph_sweep(graph);
    Bounds bounds = {context, {context->arena}, {context->arena}, {context->arena}};
    bounds_measure(&bounds, graph);
    Values fixed = {0};
    FOR_EACH_NODE (node, graph) {
        if (!needs_twins(node))
            continue;
        Builder builder = builder_before(node);
        build_twins(&bounds, &builder, node);
        FOR_EACH_RESULT (result, node)
            if (!varying_axes(result))
                PUSH(context->arena, fixed, result);
    }
    for (size_t i = fixed.count; i-- > 0;)
        take_over(fixed.items[i], twin_of(&bounds, fixed.items[i]));
    graph_sweep(graph);
    context->location = location;
}
