#include "build/batching.h"

#include "build/shorthand.h"

// An operator without a rule is built for each item.
enum { MOST_SEPARATE_ITEMS = 1024 };

// One node that is being built again.
typedef struct {
    Builder *builder;
    const Node *node;
    Dim size;
    NodeSpec spec; // its operands are the batches of those that have one
} Mapping;

static bool is_batched(const Mapping *mapping, int index) {
    return mapping->spec.inputs[index] != node_input(mapping->node, index);
}

static Value *repeated(Builder *builder, Value *x, Dim size) {
    return build_expand(builder, x, shape_inserted(builder->context, value_shape(x), 0, size));
}

static void batch_all_operands(Mapping *mapping) {
    for (int i = 0; i < mapping->spec.input_count; i++)
        if (!is_batched(mapping, i))
            mapping->spec.inputs[i] =
                repeated(mapping->builder, mapping->spec.inputs[i], mapping->size);
}

// Broadcasting adds axes in front, so they must come after the batch.
static void align_operands(Mapping *mapping) {
    int rank = value_rank(node_output(mapping->node)) + 1;
    for (int i = 0; i < mapping->spec.input_count; i++) {
        Value **operand = &mapping->spec.inputs[i];
        if (is_batched(mapping, i))
            *operand = build_unsqueeze(mapping->builder, *operand,
                                       axes_range(1, 1 + rank - value_rank(*operand)));
    }
}

// Builds the node with its attributes one axis later.
static Value *build_shifted(Mapping *mapping) {
    Context *context = mapping->builder->context;
    Attributes moved = *mapping->spec.attributes;
    moved.axis++;
    moved.axes <<= 1;
    moved.shape = shape_inserted(context, &moved.shape, 0, mapping->size);
    moved.starts = shape_inserted(context, &moved.starts, 0, dim_of(0));
    moved.steps = shape_inserted(context, &moved.steps, 0, dim_of(1));
    moved.before = shape_inserted(context, &moved.before, 0, dim_of(0));
    moved.after = shape_inserted(context, &moved.after, 0, dim_of(0));
    for (int axis = rank_checked(context, ++moved.permutation.rank) - 1; axis >= 0; axis--)
        moved.permutation.axes[axis] = axis ? (uint8_t)(moved.permutation.axes[axis - 1] + 1) : 0;
    moved.batch_dims++;
    mapping->spec.attributes = &moved;
    return build_node(mapping->builder, &mapping->spec);
}

static Value *map_broadcasting(Mapping *mapping) {
    align_operands(mapping);
    return build_shifted(mapping);
}

static Value *map_all_operands(Mapping *mapping) {
    batch_all_operands(mapping);
    return build_shifted(mapping);
}

static Value *map_first_operand(Mapping *mapping) {
    for (int i = 1; i < mapping->spec.input_count; i++)
        if (is_batched(mapping, i))
            return NULL;
    return build_shifted(mapping);
}

// A shared table is looked up once, with all the indices.
static Value *map_gather(Mapping *mapping) {
    const Attributes *attributes = mapping->node->attributes;
    if (is_batched(mapping, 0) || attributes->batch_dims)
        return map_all_operands(mapping);
    return build_move_axis(mapping->builder, build_node(mapping->builder, &mapping->spec),
                           attributes->axis, 0);
}

static Value *map_one_by_one(const Mapping *mapping) {
    Builder *builder = mapping->builder;
    Context *context = builder->context;
    const Node *node = mapping->node;
    int64_t count = dim_required(context, mapping->size, "the size of the mapped axis");
    if (!count || count > MOST_SEPARATE_ITEMS ||
        operators[node->op].traits & (OPAQUE | DEFINES_SYMBOLS))
        fail_at_limit(context, "nnferry can't map its %s over %lld items", operators[node->op].name,
                      (long long)count);
    Values *items = NEW_ARRAY(context->arena, Values, node->output_count), results = {0};
    for (int64_t item = 0; item < count; item++) {
        NodeSpec spec = node_spec(node);
        for (int i = 0; i < spec.input_count; i++)
            if (is_batched(mapping, i))
                spec.inputs[i] = build_index(builder, mapping->spec.inputs[i], 0, dim_of(item));
        Value *made = build_node(builder, &spec);
        for (int i = 0; i < node->output_count; i++)
            PUSH(context->arena, items[i], value_item(made, i));
    }
    for (int i = 0; i < node->output_count; i++)
        PUSH(context->arena, results, build_stack(builder, items[i].items, (int)count, 0));
    return value_bundle(context, results.items, node->output_count);
}

static Value *map_node(Mapping *mapping) {
    typedef Value *Rule(Mapping *);
    static Rule *const rules[OP_COUNT] = {[OP_MATMUL] = map_broadcasting,
                                          [OP_EXPAND] = map_broadcasting,
                                          [OP_CONCAT] = map_all_operands,
                                          [OP_GATHER_ELEMENTS] = map_all_operands,
                                          [OP_GATHER] = map_gather,
                                          [OP_GATHER_ND] = map_gather,
                                          [OP_RESHAPE] = map_first_operand,
                                          [OP_TRANSPOSE] = map_first_operand,
                                          [OP_SLICE] = map_first_operand,
                                          [OP_SPLIT] = map_first_operand,
                                          [OP_TILE] = map_first_operand,
                                          [OP_PAD] = map_first_operand,
                                          [OP_REDUCE] = map_first_operand,
                                          [OP_ARG_REDUCE] = map_first_operand,
                                          [OP_TOP_K] = map_first_operand,
                                          [OP_CUMULATIVE_SUM] = map_first_operand,
                                          [OP_SOFTMAX] = map_first_operand,
                                          [OP_LOG_SOFTMAX] = map_first_operand,
                                          [OP_LAYER_NORM] = map_first_operand,
                                          [OP_RMS_NORM] = map_first_operand,
                                          [OP_DENSE] = map_first_operand};
    Operator op = mapping->node->op;
    Rule *rule = operator_has(op, ELEMENTWISE) ? map_broadcasting : rules[op];
    Value *results = rule && !mapping->spec.quantization ? rule(mapping) : NULL;
    return results ? results : map_one_by_one(mapping);
}

static Value **whole_of(Batching *batching, const Value *value) {
    return (Value **)map_slot(&batching->wholes, KEY_OF(value));
}

Value *batching_item(Builder *builder, Batching *batching, Value *whole) {
    Type type = whole->type;
    type.shape =
        shape_without(&type.shape, AXIS(axis_checked(builder->context, 0, type.shape.rank)));
    Value *item = graph_add_unlisted_input(builder->graph, NULL, &type);
    *whole_of(batching, item) = whole;
    batching->first_node = builder->graph->node_count;
    return item;
}

// Its operands have been looked at.
static void look_at(Builder *builder, Batching *batching, const Node *node, Dim size) {
    REQUIRE(builder->context, node->op != OP_RANDOM || node->id < batching->first_node,
            "nnferry can't map a function that draws random numbers");
    Mapping mapping = {builder, node, size, node_spec(node)};
    bool is_mapped = false;
    for (int i = 0; i < node->input_count; i++) {
        if (mapping.spec.inputs[i])
            mapping.spec.inputs[i] = *whole_of(batching, mapping.spec.inputs[i]);
        is_mapped |= is_batched(&mapping, i);
    }
    Value *results = is_mapped ? map_node(&mapping) : NULL;
    for (int i = 0; i < node->output_count; i++)
        *whole_of(batching, node->outputs[i]) = results ? value_item(results, i) : node->outputs[i];
}

Value *batching_whole(Builder *builder, Batching *batching, Value *item, Dim size) {
    Values pending = {0};
    PUSH(builder->context->arena, pending, item);
    while (pending.count) {
        size_t count = pending.count;
        Value *value = pending.items[count - 1];
        if (!value->producer && !*whole_of(batching, value))
            *whole_of(batching, value) = value;
        if (*whole_of(batching, value)) {
            pending.count--;
            continue;
        }
        FOR_EACH_OPERAND (operand, value->producer)
            if (!*whole_of(batching, operand))
                PUSH(builder->context->arena, pending, operand);
        if (pending.count == count)
            look_at(builder, batching, value->producer, size);
    }
    Value *whole = *whole_of(batching, item);
    return whole == item ? repeated(builder, item, size) : whole;
}
