// Attention, which ONNX has from opset 23 on.
#include "ops/attention.h"
#include "formats/onnx/write/writer.h"

#include <float.h>

#define HEADS_AFTER_POSITIONS PERMUTATION(0, 2, 1, 3)

// ONNX Runtime takes the lowest finite number in a mask for minus infinity, and so gives zeroes for
// a row of them where every other runtime gives even weights. The next number has no such meaning.
typedef struct {
    double lowest, next;
} Floor;

static Floor floor_of(const Value *mask) {
    return mask->type.element == ELEMENT_FLOAT16 ? (Floor){-0x1.ffcp15, -0x1.ff8p15}
                                                 : (Floor){-FLT_MAX, -0x1.fffffcp127};
}

static bool may_hold_lowest(const Value *mask) {
    if (!mask || mask->type.element == ELEMENT_BOOL)
        return false;
    const Node *choice = value_made_by(mask, OP_SELECT);
    double real;
    if (choice && value_is_uniform(node_input(choice, 1), &real) && real == floor_of(mask).next)
        return false;
    for (int64_t i = mask->constant ? tensor_count(mask->constant) : 0; i-- > 0;)
        if (tensor_real(mask->constant, i) == floor_of(mask).lowest)
            return true;
    return !mask->constant;
}

// All the layers that share the mask get the new one.
Value *onnx_lift_lowest_mask(Builder *builder, Node *node) {
    Value *mask = node_input(node, MASK);
    if (!may_hold_lowest(mask))
        return NULL;
    Floor floor = floor_of(mask);
    Value *lifted =
        BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_EQUAL, mask, floor.lowest),
              build_scalar_like(builder, mask, floor.next), mask);
    for (Use *use = mask->uses, *next; use; use = next) {
        next = use->next;
        if (use->node != node && use->node->op == OP_ATTENTION && use == &use->node->inputs[MASK])
            node_set_input(use->node, MASK, lifted);
    }
    return build_attention(builder, node->attributes, node_input(node, QUERIES),
                           node_input(node, KEYS), node_input(node, VALUES), lifted);
}

static Verdict check_attention(const Target *target, const Node *node) {
    const Value *result = node_output(node);
    for (int i = QUERIES; i <= VALUES; i++)
        if (value_rank(node_input(node, i)) != 4 ||
            !dim_equal(value_dim(node_input(node, i), 0), value_dim(result, 0)))
            return REFUSED(GAP_OPERATOR);
    // Its definition multiplies q and k by the square root of the scale.
    return supported_if(
        node->attributes->scale > 0 &&
            dim_equal(value_dim(node_input(node, KEYS), 1), value_dim(node_input(node, VALUES), 1)),
        GAP_OPERATOR);
}

// Whether all three operands have just been split into heads, which the operator can do itself.
static bool has_fresh_heads(const Node *node) {
    for (int i = QUERIES; i <= VALUES; i++) {
        const Value *x = node_input(node, i);
        const Node *transpose = value_made_by(x, OP_TRANSPOSE);
        if (!transpose || !dim_is_known(value_dim(x, 1)) || !dim_is_known(value_dim(x, 3)) ||
            !permutation_equal(transpose->attributes->permutation, HEADS_AFTER_POSITIONS))
            return false;
    }
    return true;
}

// [batch, positions, heads * size] for [batch, heads, positions, size].
static Shape joined_shape(Context *context, const Value *x) {
    return SHAPE(value_dim(x, 0), value_dim(x, 2),
                 dim_multiply(context, value_dim(x, 1), value_dim(x, 3)));
}

static Edge *joined_operand(Writer *writer, const Node *node, int index) {
    const Value *x = node_input(node, index);
    Value *split = node_input(x->producer, 0);
    Shape joined = joined_shape(writer->context, x);
    return onnx_emit_reshape(writer, onnx_edge(writer, split), value_shape(split), &joined);
}

static void *write_attention(Writer *writer, const Node *node) {
    const Value *q = node_input(node, QUERIES), *k = node_input(node, KEYS);
    bool joins_heads = has_fresh_heads(node);
    Edge *operands[MASK + 1] = {0};
    for (int i = QUERIES; i <= VALUES; i++)
        operands[i] = joins_heads ? joined_operand(writer, node, i) : onnx_operand(writer, node, i);
    // ONNX Runtime broadcasts a mask only over batch and heads.
    if (node_input(node, MASK))
        operands[MASK] =
            onnx_edge(writer, build_expand(onnx_file(writer)->builder, node_input(node, MASK),
                                           SHAPE(value_dim(q, 2), value_dim(k, 2))));
    Edge *y = onnx_emit(writer, "Attention", operands, COUNT_OF(operands));
    onnx_set_real(writer, y, "scale", node->attributes->scale);
    if (node->attributes->causal)
        onnx_set_integer(writer, y, "is_causal", 1);
    if (!joins_heads)
        return y;
    onnx_set_integer(writer, y, "q_num_heads", value_size(q, 1));
    onnx_set_integer(writer, y, "kv_num_heads", value_size(k, 1));
    Shape joined = joined_shape(writer->context, node_output(node));
    Shape split = shape_permuted(value_shape(node_output(node)), HEADS_AFTER_POSITIONS);
    return onnx_emit_transpose(writer, onnx_emit_reshape(writer, y, &joined, &split),
                               HEADS_AFTER_POSITIONS);
}

const ExportRow onnx_attention_exports[] = {
    {OP_ATTENTION, "Attention", FLOATS, write_attention, check_attention, 23},
    {0},
};
