// Elementwise operators. Integers of any width compute as int64.
#include "codegen/byte_arithmetic.h"
#include "codegen/fusion.h"
#include "codegen/rows/rows.h"
#include "passes/legalize/target.h"

// Kernel 0 packs weights, so here it can stand for none.
#define NO_KERNEL KERNEL_PACK
_Static_assert(NO_KERNEL == 0, "a row leaves out the kernels that it lacks");

typedef struct {
    Kernel reals, doubles, integers, bools;
    bool clamps;     // `reals` is a binary kernel on vectors
    bool is_swapped; // the kernels take the operands in the other order
} ElementwiseRow;

#define MAP(name) .reals = KERNEL_MAP_##name
#define ZIP(name) .reals = KERNEL_ZIP_##name
#define MAP_DOUBLES(name) .doubles = KERNEL_MAP_##name##_FLOAT64
#define MAP_BOTH(name) MAP(name), MAP_DOUBLES(name)
#define ZIP_BOTH(name) ZIP(name), .doubles = KERNEL_ZIP_##name##_FLOAT64
#define WHOLE(name) .integers = KERNEL_##name##_INT64

// Functions of one float32 that are steps of a chain (fusion.c) need no row for that.
static const ElementwiseRow rows[OP_COUNT] = {
    [OP_ABS] = {MAP_DOUBLES(ABS), WHOLE(MAP_ABS)},
    [OP_NEGATE] = {MAP_DOUBLES(NEGATE), WHOLE(MAP_NEGATE)},
    [OP_SIGN] = {MAP_BOTH(SIGN), WHOLE(MAP_SIGN)},
    [OP_NOT] = {WHOLE(MAP_NOT), .bools = KERNEL_MAP_NOT_BOOL},
    [OP_FLOOR] = {MAP_BOTH(FLOOR)},
    [OP_CEIL] = {MAP_BOTH(CEIL)},
    [OP_ROUND] = {MAP_BOTH(ROUND)},
    [OP_SQRT] = {MAP_DOUBLES(SQRT)},
    [OP_EXP] = {MAP_DOUBLES(EXP)},
    [OP_LOG] = {MAP_BOTH(LOG)},
    [OP_SIN] = {MAP_BOTH(SIN)},
    [OP_COS] = {MAP_BOTH(COS)},
    [OP_TAN] = {MAP_BOTH(TAN)},
    [OP_ASIN] = {MAP_BOTH(ASIN)},
    [OP_ACOS] = {MAP_BOTH(ACOS)},
    [OP_ATAN] = {MAP_BOTH(ATAN)},
    [OP_SINH] = {MAP_BOTH(SINH)},
    [OP_COSH] = {MAP_BOTH(COSH)},
    [OP_TANH] = {MAP_DOUBLES(TANH)},
    [OP_ASINH] = {MAP_BOTH(ASINH)},
    [OP_ACOSH] = {MAP_BOTH(ACOSH)},
    [OP_ATANH] = {MAP_BOTH(ATANH)},
    [OP_ERF] = {MAP_DOUBLES(ERF)},
    [OP_ELU] = {MAP(ELU)},
    [OP_SOFTPLUS] = {MAP(SOFTPLUS)},
    [OP_ADD] = {ZIP_BOTH(ADD), WHOLE(ZIP_ADD), .clamps = true},
    [OP_SUBTRACT] = {ZIP_BOTH(SUBTRACT), WHOLE(ZIP_SUBTRACT), .clamps = true},
    [OP_MULTIPLY] = {ZIP_BOTH(MULTIPLY), WHOLE(ZIP_MULTIPLY), .clamps = true},
    [OP_DIVIDE] = {ZIP_BOTH(DIVIDE), WHOLE(ZIP_DIVIDE), .clamps = true},
    [OP_MINIMUM] = {ZIP_BOTH(MINIMUM), WHOLE(ZIP_MINIMUM), .clamps = true},
    [OP_MAXIMUM] = {ZIP_BOTH(MAXIMUM), WHOLE(ZIP_MAXIMUM), .clamps = true},
    [OP_SQUARED_DIFFERENCE] = {ZIP(SQUARED_DIFFERENCE), .clamps = true},
    [OP_PRELU] = {ZIP(PRELU), .clamps = true},
    [OP_REMAINDER] = {ZIP_BOTH(REMAINDER), WHOLE(ZIP_REMAINDER)},
    [OP_FLOOR_DIVIDE] = {ZIP(FLOOR_DIVIDE), WHOLE(ZIP_FLOOR_DIVIDE)},
    [OP_FLOOR_MODULO] = {ZIP(FLOOR_MODULO), WHOLE(ZIP_FLOOR_MODULO)},
    [OP_POWER] = {ZIP_BOTH(POWER), WHOLE(ZIP_POWER)},
    [OP_ATAN2] = {ZIP_BOTH(ATAN2)},
    [OP_AND] = {WHOLE(ZIP_AND), .bools = KERNEL_ZIP_AND_BOOL},
    [OP_OR] = {WHOLE(ZIP_OR), .bools = KERNEL_ZIP_OR_BOOL},
    [OP_XOR] = {WHOLE(ZIP_XOR), .bools = KERNEL_ZIP_XOR_BOOL},
    [OP_SHIFT_LEFT] = {WHOLE(ZIP_SHIFT_LEFT)},
    [OP_SHIFT_RIGHT] = {WHOLE(ZIP_SHIFT_RIGHT)},
    [OP_EQUAL] = {ZIP_BOTH(EQUAL), WHOLE(ZIP_EQUAL)},
    [OP_NOT_EQUAL] = {ZIP_BOTH(NOT_EQUAL), WHOLE(ZIP_NOT_EQUAL)},
    [OP_LESS] = {ZIP_BOTH(LESS), WHOLE(ZIP_LESS)},
    [OP_LESS_EQUAL] = {ZIP_BOTH(LESS_EQUAL), WHOLE(ZIP_LESS_EQUAL)},
    [OP_GREATER] = {ZIP_BOTH(LESS), WHOLE(ZIP_LESS), .is_swapped = true},
    [OP_GREATER_EQUAL] = {ZIP_BOTH(LESS_EQUAL), WHOLE(ZIP_LESS_EQUAL), .is_swapped = true},
};

static Kernel quantized_kernel(const Node *node) {
    bool from_bytes = true, to_bytes = type_is_bytes(&node_output(node)->type);
    FOR_EACH_OPERAND (operand, node)
        from_bytes &= type_is_bytes(&operand->type);
    if (from_bytes && to_bytes)
        return node->input_count == 1 ? KERNEL_LOOKUP : NO_KERNEL;
    if (node->op == OP_QUANTIZE && to_bytes && node_input(node, 0)->type.element == ELEMENT_FLOAT32)
        return KERNEL_QUANTIZE;
    return node->op == OP_DEQUANTIZE && from_bytes ? KERNEL_DEQUANTIZE : NO_KERNEL;
}

static Kernel kernel_for(const Node *node) {
    const ElementwiseRow *row = &rows[node->op];
    const Type *x = &node_input(node, 0)->type;
    if (x->quantization || node_input(node, node->input_count - 1)->type.quantization ||
        node_output(node)->type.quantization)
        return quantized_kernel(node);
    if (x->element == ELEMENT_FLOAT32 && fusion_has_step(node->op))
        return KERNEL_CHAIN;
    if (x->element == ELEMENT_FLOAT64)
        return row->doubles;
    if (element_is_float(x->element))
        return x->element == ELEMENT_FLOAT32 ? row->reals : NO_KERNEL;
    if (x->element == ELEMENT_BOOL && row->bools)
        return row->bools;
    return x->element == ELEMENT_UINT64 ? NO_KERNEL : row->integers;
}

bool program_maps_operator(Operator op) {
    return rows[op].reals || rows[op].integers || fusion_has_step(op) || op == OP_QUANTIZE ||
           op == OP_DEQUANTIZE;
}

bool program_maps(const Node *node) {
    return operator_has(node->op, ELEMENTWISE) && node->input_count <= 2 &&
           kernel_for(node) != NO_KERNEL;
}

// The order in memory of the only operand that is as large as the result, which takes it over. So a
// Transpose before an elementwise operator stays a view.
static Permutation order_of(const Lowering *lowering, const Node *node) {
    const Value *result = node_output(node), *leader = NULL;
    Permutation order = permutation_identity(value_rank(result));
    FOR_EACH_OPERAND (operand, node) {
        if (!shape_equal(value_shape(operand), value_shape(result)))
            continue;
        if (leader)
            return order;
        leader = operand;
    }
    if (!leader || leader->constant || value_is_output(result))
        return order;
    View view = view_of(lowering, leader);
    const int64_t *strides = view.tensor.strides;
    for (int i = 0; i < order.rank; i++)
        for (int j = i + 1; j < order.rank; j++) {
            uint8_t outer = order.axes[i], inner = order.axes[j];
            if (view.tensor.sizes[outer] > 1 && view.tensor.sizes[inner] > 1 &&
                strides[outer] > 0 && strides[outer] < strides[inner]) {
                order.axes[i] = inner;
                order.axes[j] = outer;
            }
        }
    return order;
}

static void bind_result(Lowering *lowering, const Node *node, const Value *result, View y) {
    y = view_converted(lowering, y, result->type.element);
    view_bind(lowering, result, view_transposed(y, permutation_inverse(order_of(lowering, node))));
}

// With the result's rank, in the order in which the node computes.
static View computed_operand(Lowering *lowering, const Node *node, int index) {
    Shape shape = shape_padded(value_shape(node_input(node, index)), value_rank(node_output(node)));
    int64_t sizes[MAX_RANK];
    shape_required(lowering->context, &shape, sizes, "a size");
    View view = view_transposed(view_broadcast(view_of_input(lowering, index), shape.rank, sizes),
                                order_of(lowering, node));
    bool is_whole = kernel_for(node) == rows[node->op].integers;
    return view_placed(lowering, is_whole ? view_converted(lowering, view, ELEMENT_INT64) : view);
}

static void lower_unary(Lowering *lowering, const Node *node) {
    Kernel kernel = kernel_for(node);
    const Value *result = node_output(node);
    View x = view_dense(lowering, computed_operand(lowering, node, 0));
    Element element = kernel == rows[node->op].integers ? ELEMENT_INT64 : result->type.element;
    View y = view_create(lowering, element, x.tensor.rank, x.tensor.sizes);
    int64_t count = tensor_count(&y.tensor);
    if (kernel == KERNEL_QUANTIZE || kernel == KERNEL_DEQUANTIZE) {
        const Value *stored = kernel == KERNEL_QUANTIZE ? result : node_input(node, 0);
        NnQuantize conversion = {count, bytes_of_type(&stored->type), scale_of(stored)};
        EMIT(lowering, kernel, &conversion, 8 * count, operand_of(x), operand_of(y));
    } else {
        NnMap map = {count, (float)node->attributes->slope, (float)node->attributes->scale};
        EMIT(lowering, kernel, &map, 8 * count, operand_of(x), operand_of(y))->overwritable = 1;
    }
    bind_result(lowering, node, result, y);
}

// Lowers a float32 node and those that follow it as one loop, unless it is a binary one by itself.
static bool lower_chain(Lowering *lowering, const Node *node) {
    const Value *result = node_output(node);
    int leader =
        node_input(node, 0)->constant || !type_equal(&node_input(node, 0)->type, &result->type)
            ? node->input_count - 1
            : 0;
    Permutation order = order_of(lowering, node);
    bool is_in_order = permutation_is_identity(order);
    Fusion fusion =
        fusion_from(lowering, node, node_input(node, leader), is_in_order ? FUSES_OPERANDS : 0);
    const NnChain *chain = &fusion.epilogue.chain;
    if (!node_is_plain_float32(node) || !fusion.nodes.count ||
        (node->input_count == 2 && chain->count == 1 && chain->steps[0].kind != NN_STEP_AFFINE))
        return false;
    Operand constants = fusion_take(lowering, &fusion);
    View x = computed_operand(lowering, node, leader);
    View y = is_in_order ? lowering_pitched_result(lowering, fusion.result)
                         : view_create(lowering, ELEMENT_FLOAT32, x.tensor.rank, x.tensor.sizes);
    bind_result(lowering, node, fusion.result, y);
    View views[] = {x, y, fusion.other ? view_of(lowering, fusion.other) : y};
    bool is_dense = true;
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        views[i] = view_as_matrix(lowering, views[i]);
        is_dense &= tensor_is_contiguous(&views[i].tensor);
    }
    int64_t count = tensor_count(&y.tensor),
            length = is_dense && !fusion.row_count ? count : views[0].tensor.sizes[1];
    NnChained chained = {product_geometry(count / length, length, length),
                         views[2].tensor.strides[0], *chain};
    chained.shape.x.pixel = views[0].tensor.strides[0];
    chained.shape.y.pixel = views[1].tensor.strides[0];
    EMIT(lowering, KERNEL_CHAIN, &chained, 8 * count * chain->count, operand_of(views[0]),
         constants, fusion.other ? operand_of(views[2]) : (Operand){0}, operand_of(y))
        ->overwritable = is_dense;
    return true;
}

View vector_operand(Lowering *lowering, View view, const View *y) {
    View wide = view_broadcast(view, y->tensor.rank, y->tensor.sizes);
    NnSize stride = walk_of(y, &wide, 1).a[0];
    if (stride == 0 || stride == 1)
        return wide;
    return view_broadcast(view_dense(lowering, view), y->tensor.rank, y->tensor.sizes);
}

static void lower_binary(Lowering *lowering, const Node *node) {
    const ElementwiseRow *row = &rows[node->op];
    Kernel kernel = kernel_for(node);
    const Value *result = node_output(node);
    Tensor ordered = view_transposed(view_like(lowering, result), order_of(lowering, node)).tensor;
    bool is_whole = kernel == row->integers && !operator_has(node->op, COMPARES);
    View y = view_create(lowering, is_whole ? ELEMENT_INT64 : ordered.element, ordered.rank,
                         ordered.sizes),
         operands[2];
    unsigned overwritable = 0;
    for (int i = 0; i < 2; i++) {
        operands[i] =
            vector_operand(lowering, computed_operand(lowering, node, i ^ row->is_swapped), &y);
        if (operands[i].tensor.element == y.tensor.element &&
            tensor_is_contiguous(&operands[i].tensor))
            overwritable |= 1U << i;
    }
    NnZip zip = {walk_of(&y, operands, 2)};
    if (kernel == row->reals && row->clamps) {
        Bounds bounds = lowering_fuse_clip(lowering, &result);
        zip.low = bounds.low;
        zip.high = bounds.high;
    }
    EMIT(lowering, kernel, &zip, 4 * tensor_count(&y.tensor), operand_of(operands[0]),
         operand_of(operands[1]), operand_of(y))
        ->overwritable = overwritable;
    bind_result(lowering, node, result, y);
}

void lower_elementwise(Lowering *lowering, const Node *node) {
    if (!lower_to_table(lowering, node) && !lower_chain(lowering, node))
        (node->input_count == 1 ? lower_unary : lower_binary)(lowering, node);
}

void lower_select(Lowering *lowering, const Node *node) {
    View y = view_like(lowering, node_output(node)), operands[3];
    for (int i = 0; i < 3; i++)
        operands[i] = view_broadcast(view_placed(lowering, view_of_input(lowering, (i + 1) % 3)),
                                     y.tensor.rank, y.tensor.sizes);
    NnMove move = {walk_of(&y, operands, 3), (NnSize)element_size(y.tensor.element)};
    EMIT(lowering, KERNEL_SELECT, &move, 16 * tensor_count(&y.tensor), operand_of(operands[0]),
         operand_of(operands[1]), operand_of(operands[2]), operand_of(y));
    view_bind(lowering, node_output(node), y);
}

void lower_cast(Lowering *lowering, const Node *node) {
    const Value *y = node_output(node);
    view_bind(lowering, y, view_converted(lowering, view_of_input(lowering, 0), y->type.element));
}
