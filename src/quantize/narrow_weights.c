// Building a model that computes in float from integer weights.
#include "build/recurrence.h"
#include "quantize/plan.h"
#include "quantize/weights.h"

#include <math.h>

enum {
    FEWEST_WEIGHTS = 256,     // below this, the scales and the conversion outweigh the saving
    SHORTEST_NIBBLE_ROW = 32, // a shorter row, such as a depthwise kernel, keeps 8 bits
    FEWEST_BLOCKED_ROWS = 4,  // that LiteRT takes
};

typedef struct {
    const Recipe *recipe;
    Map stored; // from a constant to its integers, so that shared weights stay shared
} WeightRounding;

static bool is_worth_storing(const Value *weights) {
    if (!value_is_float32(weights) || !weights->constant || value_rank(weights) < 2 ||
        tensor_count(weights->constant) < FEWEST_WEIGHTS ||
        tensor_count(weights->constant) < 4 * value_size(weights, 0))
        return false;
    RealRange range = constant_range(weights);
    return isfinite(range.high - range.low);
}

static WeightFormat format_for(const QuantizeRequest *request, const Node *node,
                               const Value *weights) {
    int64_t row = tensor_count(weights->constant) / value_size(weights, 0);
    bool has_nibbles = request->mode == MODE_INT4_WEIGHTS && row >= SHORTEST_NIBBLE_ROW;
    bool has_blocks = request->block_size && node->op == OP_DENSE && row > request->block_size &&
                      row % request->block_size == 0 &&
                      value_size(weights, 0) >= FEWEST_BLOCKED_ROWS;
    return (WeightFormat){has_nibbles ? ELEMENT_INT4 : ELEMENT_INT8,
                          has_blocks ? request->block_size : 0};
}

static Value *stored_once(WeightRounding *rounding, Builder *builder, const Node *node,
                          const Value *weights) {
    WeightFormat format = format_for(rounding->recipe->request, node, weights);
    Value *stored = map_find(&rounding->stored, KEY_OF(weights));
    if (!stored || stored->type.quantization->block_size != format.block_size) {
        stored = build_stored_weights(builder, weights, &format);
        *map_slot(&rounding->stored, KEY_OF(weights)) = stored;
    }
    return stored;
}

// A Dense takes its weights as they are stored where the target has a kernel for that, which is
// quicker and needs less memory.
void narrow_layer(Builder *builder, Node *node, Value *stored, const Target *target) {
    node_set_input(node, 1, stored);
    if (node->op == OP_DENSE && target->supports(target, node).gap == GAP_NONE) {
        Attributes hybrid = *node->attributes;
        hybrid.asymmetric_input = true;
        node_replace(node, build_like(builder, node, &hybrid, node_input(node, 0)));
    } else {
        node_set_input(node, 1, build_dequantize(builder, stored));
    }
}

static void round_layer(WeightRounding *rounding, Builder *builder, Node *node) {
    const Recipe *recipe = rounding->recipe;
    Value *stored = stored_once(rounding, builder, node, node_input(node, 1));
    node_set_input(
        node, 2,
        build_corrected_bias(builder, recipe, original_of(node), stored, node_input(node, 2)));
    narrow_layer(builder, node, stored, recipe->request->target);
}

// Any other matrices are stored as rows.
static void narrow_operand(WeightRounding *rounding, Builder *builder, Node *node, int index) {
    Value *weights = node_input(node, index);
    if (!weights || !weights->constant || value_rank(weights) < 2)
        return;
    Value *rows = build_flatten(builder, weights, value_rank(weights) - 1);
    if (!is_worth_storing(rows))
        return;
    Value *reals = build_dequantize(builder, stored_once(rounding, builder, node, rows));
    node_set_input(node, index, build_reshape(builder, reals, *value_shape(weights)));
}

// Only the rows that are looked up are made float, if the target can look up bytes.
void narrow_table(Builder *builder, Node *node, Value *stored, const Target *target) {
    if (target->widens_while_loading) {
        node_set_input(node, 0, build_dequantize(builder, stored));
        return;
    }
    Shape column = shape_filled(value_rank(stored), 1);
    column.dims[0] = value_dim(stored, 0);
    Value *scales =
        build_floats(builder, ELEMENT_FLOAT32, &column, stored->type.quantization->scales);
    Value *levels = build_like(builder, node, NULL, build_constant(builder, stored->constant));
    node_replace(node, BUILD(builder, OP_MULTIPLY, build_cast(builder, levels, ELEMENT_FLOAT32),
                             build_like(builder, node, NULL, scales)));
}

static void narrow_graph(Graph *graph, void *user) {
    WeightRounding *rounding = user;
    for (Node *node = graph->first, *next; node; node = next) {
        next = node->next;
        progress(graph->context, "rounding weights", (double)node->id / graph->node_count);
        if (node_is_among(node, &rounding->recipe->spared))
            continue;
        Builder builder = builder_before(node);
        const Attributes *attributes = node->attributes;
        bool is_recurrent = node_is_recurrent(node);
        if (operator_has(node->op, WEIGHTED) && is_worth_storing(node_input(node, 1))) {
            round_layer(rounding, &builder, node);
        } else if (is_recurrent || node->op == OP_MATMUL) {
            narrow_operand(rounding, &builder, node, is_recurrent ? 2 : 0);
            narrow_operand(rounding, &builder, node, 1);
        } else if (node->op == OP_GATHER && !attributes->axis && !attributes->batch_dims &&
                   is_worth_storing(node_input(node, 0))) {
            narrow_table(
                &builder, node,
                build_stored_weights(&builder, node_input(node, 0), &(WeightFormat){ELEMENT_INT8}),
                rounding->recipe->request->target);
        }
    }
}

Graph *build_narrow_weights_model(const Recipe *recipe) {
    Graph *graph = graph_clone(recipe->graph);
    WeightRounding rounding = {recipe, {.arena = arena_create(graph->context)}};
    graph_visit(graph, narrow_graph, &rounding);
    arena_destroy(rounding.stored.arena);
    graph_sweep(graph);
    return graph;
}

void narrow_recurrent_weights(const Recipe *recipe, Node *node) {
    WeightRounding rounding = {recipe, {.arena = arena_create(node->graph->context)}};
    Builder builder = builder_before(node);
    narrow_operand(&rounding, &builder, node, RNN_WEIGHTS);
    narrow_operand(&rounding, &builder, node, RNN_RECURRENT_WEIGHTS);
    arena_destroy(rounding.stored.arena);
}
