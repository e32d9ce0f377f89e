// Dense and MatMul.
#include "build/shorthand.h"
#include "ops/convolution.h"
#include "ops/products.h"

static void infer_dense(Inference *inference) {
    infer_require_rank(inference, 0, 1, MAX_RANK, "the input");
    infer_require_rank(inference, 1, 2, 2, "the weights");
    Element element = convolution_infer_operands(inference);
    Shape shape = inference->inputs[0]->shape;
    const Shape *weights = &inference->inputs[1]->shape;
    infer_same(inference, shape.dims[shape.rank - 1], weights->dims[1],
               "the input's last axis and the weights' inputs");
    shape.dims[shape.rank - 1] = weights->dims[0];
    infer_output(inference, element, shape);
}

static Value *decompose_dense(Builder *builder, const Node *node) {
    Value *weights = build_transpose(builder, node_input(node, 1), PERMUTATION(1, 0));
    return build_affine(builder, build_matmul(builder, node_input(node, 0), weights), NULL,
                        node_input(node, 2));
}

static double product_cost(const Node *node) {
    const Value *y = node_output(node);
    double cost = (double)value_size(node_input(node, 0), node->attributes->transpose_a ? -2 : -1);
    for (int axis = 0; axis < value_rank(y); axis++)
        cost *= (double)value_size(y, axis);
    return cost;
}

// Swaps the last two axes, or none.
static Permutation swapping(int rank, bool swaps) {
    return permutation_moving(rank, rank - 1, swaps ? rank - 2 : rank - 1);
}

static void infer_matmul(Inference *inference) {
    Context *context = inference->context;
    infer_require_rank(inference, 0, 2, MAX_RANK, "the first factor");
    infer_require_rank(inference, 1, 2, MAX_RANK, "the second factor");
    Element element = infer_shared_element(inference, 0, 2);
    REQUIRE(context, element != ELEMENT_BOOL, "the factors must be numbers, not bool");
    Shape a = inference->inputs[0]->shape, b = inference->inputs[1]->shape;
    a = shape_permuted(&a, swapping(a.rank, inference->attributes.transpose_a));
    b = shape_permuted(&b, swapping(b.rank, inference->attributes.transpose_b));
    infer_same(inference, a.dims[a.rank - 1], b.dims[b.rank - 2],
               "the first factor's columns and the second's rows");
    Shape a_stack = shape_without(&a, axes_range(a.rank - 2, a.rank));
    Shape b_stack = shape_without(&b, axes_range(b.rank - 2, b.rank));
    Shape shape = shape_broadcast(context, &a_stack, &b_stack);
    shape_append(context, &shape, a.dims[a.rank - 2]);
    shape_append(context, &shape, b.dims[b.rank - 1]);
    infer_output(inference, element, shape);
}

// A stack of [rows, depth] times [depth, columns]. Both factors are broadcast to the whole stack.
typedef struct {
    Tensor a, b;
    int64_t count, rows, depth, columns;
} Products;

static Tensor stacked_factor(Evaluation *evaluation, int index, Element element, bool is_dense) {
    const Attributes *attributes = evaluation->attributes;
    Tensor factor = evaluation_view(evaluation, index, element);
    factor = tensor_transposed(
        &factor, swapping(factor.rank, index ? attributes->transpose_b : attributes->transpose_a));
    if (is_dense && !tensor_is_dense(&factor)) {
        void *copy = evaluation_scratch(evaluation, tensor_bytes(&factor), 1);
        tensor_copy_to(&factor, copy);
        factor = tensor_borrow(evaluation->context, element, factor.rank, factor.sizes,
                               (Bytes){copy, tensor_bytes(&factor)});
    }
    Tensor stack = evaluation->outputs[0];
    stack.sizes[stack.rank - 2] = factor.sizes[factor.rank - 2];
    stack.sizes[stack.rank - 1] = factor.sizes[factor.rank - 1];
    return tensor_broadcast(&factor, stack.rank, stack.sizes);
}

static Products products_of(Evaluation *evaluation, Element element) {
    Products products = {.a = stacked_factor(evaluation, 0, element, true),
                         .b = stacked_factor(evaluation, 1, element, element != ELEMENT_FLOAT32)};
    int rank = products.a.rank;
    products.rows = products.a.sizes[rank - 2];
    products.depth = products.a.sizes[rank - 1];
    products.columns = products.b.sizes[rank - 1];
    products.count = tensor_count(&evaluation->outputs[0]) / (products.rows * products.columns);
    return products;
}

static const void *matrix_at(const Tensor *stack, int64_t index) {
    int64_t offset = 0;
    for (int axis = stack->rank - 3; axis >= 0; index /= stack->sizes[axis--])
        offset += index % stack->sizes[axis] * stack->strides[axis];
    return (const char *)stack->data + offset * (int64_t)element_size(stack->element);
}

static void multiply_floats(Evaluation *evaluation) {
    Products products = products_of(evaluation, ELEMENT_FLOAT32);
    const int64_t *strides = products.b.strides + products.b.rank - 2;
    NnPack packing = {.groups = 1,
                      .columns = products.columns,
                      .column_stride = strides[1],
                      .sizes = {1, 1, products.depth},
                      .strides = {0, 0, strides[0]}};
    NnConv layer = {product_geometry(products.rows, products.depth, products.columns), NO_EPILOGUE};
    float *packed = evaluation_scratch(evaluation, packed_float_count(&packing), sizeof(float));
    float *y = evaluation_output(evaluation, 0, ELEMENT_FLOAT32);
    double size = (double)(products.depth * products.columns);
    for (int64_t i = 0; i < products.count; i++, y += products.rows * products.columns) {
        const void *b = matrix_at(&products.b, i);
        if (i == 0 || b != matrix_at(&products.b, i - 1))
            kernel_run(evaluation->context,
                       &(KernelCall){KERNEL_PACK, &packing, {b, NULL, packed}, 8 * size});
        kernel_run(evaluation->context,
                   &(KernelCall){KERNEL_CONV,
                                 &layer,
                                 {matrix_at(&products.a, i), packed, NULL, NULL, NULL, y},
                                 (double)products.rows * size});
    }
}

#define DEFINE_PLAIN_PRODUCT(name, Number)                                                         \
    static void name(Evaluation *evaluation, Element element) {                                    \
        typedef Number Item;                                                                       \
        Products products = products_of(evaluation, element);                                      \
        Item *y = evaluation_output(evaluation, 0, element);                                       \
        memset(y, 0, (size_t)tensor_count(&evaluation->outputs[0]) * sizeof *y);                   \
        for (int64_t i = 0; i < products.count; i++) {                                             \
            const Item *a = matrix_at(&products.a, i), *b = matrix_at(&products.b, i);             \
            for (int64_t m = 0; m < products.rows; m++, y += products.columns)                     \
                for (int64_t k = 0; k < products.depth; k++, a++)                                  \
                    for (int64_t n = 0; n < products.columns; n++)                                 \
                        y[n] += *a * b[k * products.columns + n];                                  \
        }                                                                                          \
    }

DEFINE_PLAIN_PRODUCT(multiply_doubles, double)
// Unsigned arithmetic wraps, and so gives the low bits of any integer's product.
DEFINE_PLAIN_PRODUCT(multiply_integers, uint64_t)

static void evaluate_matmul(Evaluation *evaluation) {
    Element element = type_real_element(evaluation->input_types[0]);
    if (element_is_integer(element))
        multiply_integers(evaluation, element == ELEMENT_UINT64 ? element : ELEMENT_INT64);
    else if (element == ELEMENT_FLOAT64)
        multiply_doubles(evaluation, element);
    else
        multiply_floats(evaluation);
}

// Every target has a kernel for the floats that it computes with.
static Value *decompose_matmul(Builder *builder, const Node *node) {
    Element element = node_output(node)->type.element;
    return element_is_integer(element) || element == ELEMENT_FLOAT64
               ? build_spelled_out_product(builder, node)
               : NULL;
}

const OperatorRule dense_rule = {.takes_encoded = true,
                                 .infer = infer_dense,
                                 .evaluate = convolution_evaluate,
                                 .decompose = decompose_dense,
                                 .cost = product_cost};
const OperatorRule matmul_rule = {.infer = infer_matmul,
                                  .evaluate = evaluate_matmul,
                                  .decompose = decompose_matmul,
                                  .cost = product_cost};
