// Chains of steps on floats.
#include "codegen/fusion.h"

#include "passes/legalize/target.h"

typedef struct {
    bool exists;
    int kind;
    int reversed_kind; // of a binary node whose running value is its second operand; 0 for none
} StepRow;

static const StepRow step_rows[OP_COUNT] = {
    [OP_CLIP] = {true, NN_STEP_CLIP},
    [OP_ABS] = {true, NN_STEP_ABS},
    [OP_NEGATE] = {true, NN_STEP_NEGATE},
    [OP_SQRT] = {true, NN_STEP_SQRT},
    [OP_RSQRT] = {true, NN_STEP_RSQRT},
    [OP_EXP] = {true, NN_STEP_EXP},
    [OP_TANH] = {true, NN_STEP_TANH},
    [OP_ERF] = {true, NN_STEP_ERF},
    [OP_SIGMOID] = {true, NN_STEP_SIGMOID},
    [OP_HARD_SIGMOID] = {true, NN_STEP_HARD_SIGMOID},
    [OP_HARD_SWISH] = {true, NN_STEP_HARD_SWISH},
    [OP_SILU] = {true, NN_STEP_SILU},
    [OP_MISH] = {true, NN_STEP_MISH},
    [OP_GELU] = {true, NN_STEP_GELU},
    [OP_LEAKY_RELU] = {true, NN_STEP_LEAKY},
    [OP_ADD] = {true, NN_STEP_ADD, NN_STEP_ADD},
    [OP_SUBTRACT] = {true, NN_STEP_SUBTRACT, NN_STEP_SUBTRACT_FROM},
    [OP_MULTIPLY] = {true, NN_STEP_MULTIPLY, NN_STEP_MULTIPLY},
    [OP_DIVIDE] = {true, NN_STEP_DIVIDE},
    [OP_PRELU] = {true, NN_STEP_LEAKY},
};

bool fusion_has_step(Operator op) {
    return step_rows[op].exists && operators[op].most_inputs == 1;
}

static NnStep *last_step(Fusion *fusion) {
    NnChain *chain = &fusion->epilogue.chain;
    return chain->count ? &chain->steps[chain->count - 1] : NULL;
}

static bool is_unbounded(float low, float high) {
    return low == -INFINITY && high == INFINITY;
}

// A Clip narrows the bounds of what comes before it.
static void add_bounds(Fusion *fusion, const Attributes *clip) {
    NnStep *step = last_step(fusion);
    float *bounds[] = {step ? &step->low : &fusion->epilogue.low,
                       step ? &step->high : &fusion->epilogue.high};
    for (int i = 0; i < 2; i++)
        *bounds[i] = fminf(fmaxf(*bounds[i], (float)clip->low), (float)clip->high);
}

static bool is_row_of_channels(const Value *operand, const Value *x) {
    return operand->constant && value_rank(operand) > 0 &&
           tensor_count(operand->constant) == value_size(x, -1) &&
           value_size(operand, -1) == value_size(x, -1);
}

// Fills in where a step finds `operand`, and returns whether it can.
static bool add_operand(const Lowering *lowering, Fusion *fusion, NnStep *step,
                        const Value *operand, unsigned abilities) {
    const Value *x = fusion->result;
    if (operand->constant && tensor_count(operand->constant) == 1) {
        step->alpha = (float)tensor_real(operand->constant, 0);
        return true;
    }
    if (!(abilities & FUSES_OPERANDS))
        return false;
    if (is_row_of_channels(operand, x)) {
        step->source = NN_FROM_CONSTANTS;
        step->offset = fusion->row_count * value_size(x, -1);
        fusion->rows[fusion->row_count++] = operand;
        return true;
    }
    if (fusion->other || !type_equal(&operand->type, &x->type) || !lowering_has(lowering, operand))
        return false;
    step->source = NN_FROM_OTHER;
    fusion->other = operand;
    return true;
}

static bool add_step(const Lowering *lowering, Fusion *fusion, const Node *node,
                     unsigned abilities) {
    const StepRow *row = &step_rows[node->op];
    const Attributes *with = node->attributes;
    NnChain *chain = &fusion->epilogue.chain;
    bool is_second = node_input(node, 0) != fusion->result;
    NnStep step = {is_second                                  ? row->reversed_kind
                   : node->op == OP_GELU && with->approximate ? NN_STEP_GELU_BY_TANH
                                                              : row->kind,
                   .alpha = (float)with->slope, .beta = (float)with->intercept, .low = -INFINITY,
                   .high = INFINITY};
    if (chain->count == NN_MOST_STEPS || (is_second && !row->reversed_kind) ||
        (node->input_count == 2 &&
         !add_operand(lowering, fusion, &step, node_input(node, !is_second), abilities)))
        return false;
    NnStep *last = last_step(fusion);
    if (last && last->kind == NN_STEP_MULTIPLY && is_unbounded(last->low, last->high) &&
        step.kind == NN_STEP_ADD && step.source == NN_FROM_CONSTANTS) {
        last->kind = NN_STEP_AFFINE;
        last->second = step.offset;
    } else {
        chain->steps[chain->count++] = step;
    }
    return true;
}

// An Add that comes first is done in registers.
static bool add_sum(const Lowering *lowering, Fusion *fusion, const Node *node) {
    const Value *other =
        node->op == OP_ADD ? node_input(node, node_input(node, 0) == fusion->result) : NULL;
    if (!other || fusion->nodes.count || !type_equal(&other->type, &fusion->result->type) ||
        !lowering_has(lowering, other))
        return false;
    fusion->other = other;
    fusion->epilogue.adds_other = true;
    return true;
}

static bool add_node(const Lowering *lowering, Fusion *fusion, const Node *node,
                     unsigned abilities) {
    if (!node || !step_rows[node->op].exists || fusion->nodes.count == MOST_FUSED_NODES ||
        node_is_quantized(node) || !type_equal(&node_output(node)->type, &fusion->result->type) ||
        node_input(node, 0) == node_input(node, 1))
        return false;
    if (node->op == OP_CLIP)
        add_bounds(fusion, node->attributes);
    else if (!((abilities & FUSES_SUM) && add_sum(lowering, fusion, node)) &&
             !((abilities & FUSES_STEPS) && add_step(lowering, fusion, node, abilities)))
        return false;
    fusion->nodes.items[fusion->nodes.count++] = node;
    fusion->result = node_output(node);
    return true;
}

Fusion fusion_after(const Lowering *lowering, const Value *result, unsigned abilities) {
    Fusion fusion = {result, .epilogue = NO_EPILOGUE};
    while (add_node(lowering, &fusion, value_only_user(fusion.result), abilities))
        continue;
    return fusion;
}

Fusion fusion_from(const Lowering *lowering, const Node *node, const Value *x, unsigned abilities) {
    Fusion fusion = {x, .epilogue = NO_EPILOGUE};
    if (node->op == OP_CLIP)
        fusion.epilogue.chain = (NnChain){1, {{NN_STEP_CLIP, .low = -INFINITY, .high = INFINITY}}};
    while (add_node(lowering, &fusion, node, abilities | FUSES_STEPS))
        node = value_only_user(fusion.result);
    return fusion;
}

void fusion_take_nodes(Lowering *lowering, const FusedNodes *nodes) {
    for (int i = 0; i < nodes->count; i++)
        if (nodes->items[i] != lowering->node)
            lowering_fuse(lowering, nodes->items[i]);
}

Operand fusion_take(Lowering *lowering, const Fusion *fusion) {
    fusion_take_nodes(lowering, &fusion->nodes);
    for (NnSize i = 0; i < fusion->epilogue.chain.count; i++)
        lowering_use(lowering, (int)fusion->epilogue.chain.steps[i].kind);
    if (!fusion->row_count)
        return (Operand){0};
    size_t length = (size_t)value_size(fusion->result, -1),
           count = (size_t)fusion->row_count * length;
    float *rows = NEW_ARRAY(lowering->arena, float, count);
    for (int i = 0; i < fusion->row_count; i++)
        tensor_copy_to(fusion->rows[i]->constant, rows + (size_t)i * length);
    return operand_of_weights(lowering, ELEMENT_FLOAT32, rows, count * sizeof *rows);
}
