// Recognising a GELU whose erf has been expanded into polynomials, as JAX's is.
//
// Those change from release to release, so the formula is known by its values and not by its nodes.
// It must consist of arithmetic, Exp and ordering on one tensor, and agree with GELU to float32's
// precision on a fine grid, far out on both sides, and at each of its own constants, which is where
// it might switch between pieces. It is assumed to do nothing else between those points.
#include "passes/legalize/target.h"
#include "passes/raise/raise.h"

#include <math.h>

enum { FEWEST_NODES = 20, MOST_NODES = 120, GRID_POINTS = 1024, FAR_POINTS = 48 };
#define GRID_END 12.0

typedef struct {
    const Value *x;
    const Node *nodes[MOST_NODES]; // each after those that it uses
    int count;
} Formula;

static int position_of(const Formula *formula, const Value *value) {
    int position = 0;
    while (position < formula->count && node_output(formula->nodes[position]) != value)
        position++;
    return position;
}

static bool collect(Formula *formula, const Value *value, int depth) {
    static const bool is_allowed[OP_COUNT] = {
        [OP_ADD] = true,    [OP_SUBTRACT] = true, [OP_MULTIPLY] = true, [OP_DIVIDE] = true,
        [OP_NEGATE] = true, [OP_ABS] = true,      [OP_EXP] = true,      [OP_CLIP] = true,
        [OP_LESS] = true,   [OP_GREATER] = true,  [OP_SELECT] = true};
    if (value == formula->x || position_of(formula, value) < formula->count)
        return true;
    const Node *node = value->producer;
    if (!node)
        return value->constant && !value_rank(value);
    if (!is_allowed[node->op] || node_is_quantized(node) || depth == MOST_NODES)
        return false;
    FOR_EACH_OPERAND (operand, node)
        if (!collect(formula, operand, depth + 1))
            return false;
    if (formula->count == MOST_NODES)
        return false;
    formula->nodes[formula->count++] = node;
    return true;
}

// The formula at the points, by folding it in a graph of its own.
static void evaluate(const Formula *formula, const float *points, int count, float *values) {
    Builder eager = builder_for(graph_create(formula->x->graph->context));
    eager.folds_everything = true;
    Value *x = build_floats(&eager, ELEMENT_FLOAT32, &SHAPE(dim_of(count)), points),
          *made[MOST_NODES] = {x};
    for (int i = 0; i < formula->count; i++) {
        const Node *node = formula->nodes[i];
        Value *operands[3] = {NULL};
        for (int j = 0; j < node->input_count; j++) {
            Value *operand = node_input(node, j);
            operands[j] = operand == formula->x ? x
                          : operand->constant   ? operand
                                                : made[position_of(formula, operand)];
        }
        made[i] = build_node(&eager,
                             &(NodeSpec){node->op, operands, node->input_count, node->attributes});
    }
    tensor_copy_to(build_expand(&eager, made[formula->count - 1], SIZES(count))->constant, values);
    graph_discard(eager.graph);
}

// The multiple of GELU that the formula is at the points, of which the first is large; or 0.
static double fitted_scale(const Formula *formula, const float *points, int count, float *values) {
    evaluate(formula, points, count, values);
    double scale = values[0] / points[0];
    for (int i = 0; i < count; i++) {
        double x = points[i], gelu = x * erfc(-x * M_SQRT1_2) / 2;
        if (!(fabs(values[i] - scale * gelu) <= 1e-6 * fabs(scale * x)))
            return 0;
    }
    return scale;
}

static int choose_points(const Formula *formula, float *points) {
    int count = 0;
    for (int i = 0; i < FAR_POINTS; i++)
        points[count++] = ldexpf(i % 2 ? -1 : 1, 4 + i);
    for (int i = 0; i <= GRID_POINTS; i++)
        points[count++] = (float)(GRID_END * (2.0 * i / GRID_POINTS - 1));
    for (int i = 0; i < formula->count; i++)
        FOR_EACH_OPERAND (operand, formula->nodes[i])
            if (operand->constant && isnormal(tensor_real(operand->constant, 0)))
                for (int sign = -1; sign <= 1; sign += 2)
                    points[count++] = (float)(sign * tensor_real(operand->constant, 0));
    return count;
}

Value *build_fitted_gelu(Builder *builder, const Node *product, Value *x) {
    enum { MOST_POINTS = FAR_POINTS + GRID_POINTS + 1 + 6 * MOST_NODES };
    static const float first_points[] = {16, -16, 1, -1};
    Formula formula = {x};
    float points[MOST_POINTS], values[MOST_POINTS];
    if (x->type.element != ELEMENT_FLOAT32 || !collect(&formula, node_output(product), 0) ||
        formula.count < FEWEST_NODES ||
        !isnormal(fitted_scale(&formula, first_points, COUNT_OF(first_points), values)))
        return NULL;
    double scale = fitted_scale(&formula, points, choose_points(&formula, points), values);
    if (!isnormal(scale))
        return NULL;
    return build_with_scalar(builder, OP_MULTIPLY, BUILD(builder, OP_GELU, x), scale);
}
