// How large each size can get, and how many of its rows anything needs.
//
// The second matters for speed: of all the boxes that suppression could keep, a model usually takes
// the first few hundred, and so suppression may stop there.
#include "ops/ranges.h"
#include "passes/bounding/padded.h"

#include <math.h>

#define ALL_ROWS INT64_MAX

DataSize *bounds_size(Bounds *bounds, Dim symbol) {
    DataSize **slot = (DataSize **)map_slot(&bounds->sizes, KEY_OF(symbol));
    if (!*slot)
        *slot = COPY_ARRAY(bounds->context->arena, DataSize, (&(DataSize){symbol, symbol}), 1);
    return *slot;
}

static Dim same_symbol(void *bounds, Dim symbol) {
    return bounds_size(bounds, symbol)->same;
}

static Dim bounded_symbol(void *bounds, Dim symbol) {
    return bounds_size(bounds, same_symbol(bounds, symbol))->bounded;
}

static Dim canonical(Bounds *bounds, Dim dim) {
    return dim_substitute(bounds->context, dim, same_symbol, bounds);
}

bool bounds_equal(Bounds *bounds, Dim a, Dim b) {
    return dim_equal(a, b) || dim_equal(canonical(bounds, a), canonical(bounds, b));
}

static int64_t highest(Bounds *bounds, Dim dim) {
    Context *context = bounds->context;
    return dim_range(context, dim_substitute(context, dim, bounded_symbol, bounds)).high;
}

Dim capacity_of(Bounds *bounds, Dim dim) {
    if (dim_is_known(dim))
        return dim;
    int64_t most = highest(bounds, dim);
    REQUIRE(bounds->context, most <= LARGEST_CAPACITY,
            "one of its sizes depends on the data, and nothing keeps that below %d; cut before it "
            "with --output",
            LARGEST_CAPACITY);
    return dim_of(MAXIMUM(most, 1));
}

Shape capacities_of(Bounds *bounds, const Shape *shape) {
    Shape capacities = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        capacities.dims[axis] = capacity_of(bounds, shape->dims[axis]);
    return capacities;
}

// Two NonZeros of one mask give the same count.
static void find_same_sizes(Graph *graph, void *user) {
    Bounds *bounds = user;
    Map firsts = {bounds->context->arena};
    FOR_EACH_NODE (node, graph) {
        if (node->op != OP_NON_ZERO)
            continue;
        const Value *mask = node_input(node, 0);
        Node **first = (Node **)map_slot(&firsts, KEY_OF(mask));
        *first = *first ? *first : node;
        bounds_size(bounds, node->attributes->count)->same = (*first)->attributes->count;
    }
}

// What is needed

static void need(Bounds *bounds, Dim symbol, int64_t rows) {
    DataSize *size = bounds_size(bounds, same_symbol(bounds, symbol));
    size->needed = MAXIMUM(size->needed, rows);
}

// For `dim` to keep its value up to `limit`.
static void need_value(Bounds *bounds, Dim dim, int64_t limit) {
    DimView view = dim_view(bounds->context, dim);
    if (view.kind == DIM_SYMBOL)
        need(bounds, dim, limit);
    if (view.kind == DIM_SYMBOL || view.kind == DIM_INTEGER)
        return;
    limit =
        view.kind == DIM_MINIMUM ? MINIMUM(limit, dim_range(bounds->context, dim).high) : ALL_ROWS;
    need_value(bounds, view.left, limit);
    need_value(bounds, view.right, limit);
}

// A bare symbol that a result has too leaves it to that result's users to say what they need.
static void need_unless_passed_on(Bounds *bounds, Dim dim, Dim result, int64_t limit) {
    if (dim_view(bounds->context, dim).kind != DIM_SYMBOL || !bounds_equal(bounds, dim, result))
        need_value(bounds, dim, limit);
}

static void need_operand(Bounds *bounds, const Node *node, int index) {
    const Value *operand = node_input(node, index);
    for (int axis = 0; operand && axis < value_rank(operand); axis++) {
        int kept =
            dim_is_known(value_dim(operand, axis)) ? MIXES_ROWS : row_axis(node, index, axis);
        Dim result = kept == MIXES_ROWS ? dim_of(0) : value_dim(node_output(node), kept);
        bool takes_start = node->op == OP_SLICE && kept != MIXES_ROWS;
        need_unless_passed_on(bounds, value_dim(operand, axis), result,
                              takes_start ? dim_range(bounds->context, result).high : ALL_ROWS);
    }
}

static void need_attributes(Bounds *bounds, const Node *node) {
    const Attributes *attributes = node->attributes;
    if (operator_has(node->op, DEFINES_SYMBOLS))
        return;
    const Shape *shapes[] = {&attributes->starts, &attributes->before, &attributes->after};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (int axis = 0; axis < shapes[i]->rank; axis++)
            need_value(bounds, shapes[i]->dims[axis], ALL_ROWS);
    for (int i = 0; i < attributes->dims.count; i++)
        need_value(bounds, attributes->dims.items[i], ALL_ROWS);
    // Fewer rows of any other result are the first ones of the whole.
    if (node->op != OP_RESHAPE && node->op != OP_RESIZE)
        return;
    Axes kept = 0;
    for (int axis = 0; axis < value_rank(node_input(node, 0)); axis++)
        kept |= row_axis(node, 0, axis) == MIXES_ROWS ? 0 : AXIS(row_axis(node, 0, axis));
    for (int axis = 0; axis < attributes->shape.rank; axis++)
        if (!axes_have(kept, axis))
            need_value(bounds, attributes->shape.dims[axis], ALL_ROWS);
}

static void need_results(Bounds *bounds, const Node *owner, const Graph *graph) {
    for (int i = 0; i < graph_output_count(graph); i++) {
        const Shape *shape = value_shape(graph_output(graph, i));
        for (int axis = 0; axis < shape->rank; axis++) {
            Dim outer = owner->op == OP_IF ? value_dim(owner->outputs[i], axis) : dim_of(0);
            bool is_symbol = dim_view(bounds->context, outer).kind == DIM_SYMBOL;
            need_unless_passed_on(bounds, shape->dims[axis], outer,
                                  is_symbol ? bounds_size(bounds, outer)->needed : ALL_ROWS);
        }
    }
}

static void find_needs(Bounds *bounds, const Graph *graph) {
    for (const Node *node = graph->last; node; node = node->previous) {
        for (int i = 0; i < MAX_SUBGRAPHS && node->graphs[i]; i++) {
            need_results(bounds, node, node->graphs[i]);
            find_needs(bounds, node->graphs[i]);
        }
        if (node->graphs[0] || node_is_static(node))
            continue;
        for (int i = 0; i < node->input_count; i++)
            need_operand(bounds, node, i);
        need_attributes(bounds, node);
    }
}

// What is possible

static void bound(Bounds *bounds, Dim symbol, int64_t most) {
    DataSize *size = bounds_size(bounds, symbol);
    Interval range = dim_range(bounds->context, symbol);
    range.high = MINIMUM(range.high, MINIMUM(most, size->needed));
    range.low = MINIMUM(range.low, range.high);
    size->bounded = dim_fresh(bounds->context, "size", range);
}

static void bound_results(Bounds *bounds, const Node *branching) {
    for (int i = 0; i < branching->output_count; i++) {
        const Shape *first = value_shape(graph_output(branching->graphs[0], i)),
                    *second = value_shape(graph_output(branching->graphs[1], i));
        for (int axis = 0; axis < first->rank; axis++)
            if (!dim_equal(first->dims[axis], second->dims[axis]) &&
                !dim_is_known(value_dim(branching->outputs[i], axis)))
                bound(bounds, value_dim(branching->outputs[i], axis),
                      MAXIMUM(highest(bounds, first->dims[axis]),
                              highest(bounds, second->dims[axis])));
    }
}

static void find_bounds(Bounds *bounds, const Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        const Attributes *attributes = node->attributes;
        for (int i = 0; i < MAX_SUBGRAPHS && node->graphs[i]; i++)
            find_bounds(bounds, node->graphs[i]);
        if (node->op == OP_IF)
            bound_results(bounds, node);
        if (node->op == OP_NON_ZERO)
            bound(bounds, attributes->count,
                  highest(bounds, shape_count(bounds->context, value_shape(node_input(node, 0)))));
        for (int i = 0; node->op == OP_READ_SIZES && i < attributes->dims.count; i++) {
            double most = value_range(node_input(node, 0)).high;
            bound(bounds, attributes->dims.items[i],
                  fabs(most) <= INT32_MAX ? (int64_t)most : ALL_ROWS);
        }
    }
}

void bounds_measure(Bounds *bounds, const Graph *graph) {
    graph_visit((Graph *)graph, find_same_sizes, bounds);
    find_needs(bounds, graph);
    find_bounds(bounds, graph);
}
