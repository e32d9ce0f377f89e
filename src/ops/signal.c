// Dft. The inverse divides by the length.
#include "build/shorthand.h"
#include "ops/lanes.h"

#include <math.h>

// The matrix of a longer transform would pass 256 MiB.
enum { LONGEST_AS_MATRIX = 4096 };

typedef struct {
    double real, imaginary;
} Complex;

static void infer_dft(Inference *inference) {
    const Type *x = inference->inputs[0];
    infer_require_float(inference, 0, "the input");
    infer_require_rank(inference, 0, 2, MAX_RANK, "the input");
    infer_same(inference, x->shape.dims[x->shape.rank - 1], dim_of(2),
               "the last size and the 2 parts of a complex number");
    infer_output(inference, x->element, x->shape);
}

typedef struct {
    int64_t length;
    const Complex *roots; // the powers of the root of unity
    double scale;
} Transform;

static Transform transform_of(Arena *arena, int64_t length, bool is_inverse) {
    Complex *roots = NEW_ARRAY(arena, Complex, length);
    for (int64_t i = 0; i < length; i++) {
        double angle = (is_inverse ? 2 : -2) * M_PI * (double)i / (double)length;
        roots[i] = (Complex){cos(angle), sin(angle)};
    }
    return (Transform){length, roots, is_inverse ? 1 / (double)length : 1};
}

static Complex times(Complex a, Complex b) {
    return (Complex){a.real * b.real - a.imaginary * b.imaginary,
                     a.real * b.imaginary + a.imaginary * b.real};
}

// Transforms every `stride`th number of x into y. An even length is halved; an odd one is summed.
static void transform_strided(const Transform *transform, const Complex *x, int64_t stride,
                              Complex *y) {
    int64_t length = transform->length / stride;
    if (length % 2 != 0) {
        for (int64_t k = 0; k < length; k++) {
            y[k] = (Complex){0};
            for (int64_t i = 0, power = 0; i < length; i++, power = (power + k) % length) {
                Complex term = times(x[i * stride], transform->roots[power * stride]);
                y[k] = (Complex){y[k].real + term.real, y[k].imaginary + term.imaginary};
            }
        }
        return;
    }
    int64_t half = length / 2;
    transform_strided(transform, x, 2 * stride, y);
    transform_strided(transform, x + stride, 2 * stride, y + half);
    for (int64_t k = 0; k < half; k++) {
        Complex even = y[k];
        Complex odd = times(y[half + k], transform->roots[k * stride]);
        y[k] = (Complex){even.real + odd.real, even.imaginary + odd.imaginary};
        y[half + k] = (Complex){even.real - odd.real, even.imaginary - odd.imaginary};
    }
}

static void dft_row(const Row *row, const void *settings) {
    const Transform *transform = settings;
    transform_strided(transform, (const Complex *)row->numbers, 1, (Complex *)row->spare);
    for (int64_t i = 0; i < row->length; i++)
        row->numbers[i] = row->spare[i] * transform->scale;
}

static void evaluate_dft(Evaluation *evaluation) {
    Tensor x = evaluation_view(evaluation, 0, evaluation_element(evaluation, 0));
    Transform transform =
        transform_of(evaluation->arena, x.sizes[x.rank - 2], evaluation->attributes->inverse);
    rows_map(evaluation, &x, axes_range(x.rank - 2, x.rank), dft_row, &transform);
}

// One Dense layer over the interleaved parts.
static Value *decompose_dft(Builder *builder, const Node *node) {
    Context *context = builder->context;
    Value *x = node_input(node, 0);
    Dim size = value_dim(x, -2);
    if (!dim_is_known(size) || dim_value(size) > LONGEST_AS_MATRIX)
        return NULL;
    int64_t length = dim_value(size);
    Transform transform = transform_of(context->arena, length, node->attributes->inverse);
    Tensor matrix =
        tensor_allocate(context, x->type.element, 2, (int64_t[]){2 * length, 2 * length});
    size_t row_size = 2 * (size_t)length * element_size(matrix.element);
    Complex *weights = NEW_ARRAY(context->arena, Complex, length);
    for (int64_t row = 0; row < 2 * length; row++) {
        for (int64_t i = 0; i < length; i++) {
            Complex root = times(transform.roots[row / 2 * i % length], (Complex){transform.scale});
            weights[i] = row % 2 ? (Complex){root.imaginary, root.real}
                                 : (Complex){root.real, -root.imaginary};
        }
        element_convert(matrix.element, (char *)tensor_memory(&matrix) + (size_t)row * row_size,
                        ELEMENT_FLOAT64, weights, 2 * (size_t)length);
    }
    Value *rows = build_flatten(builder, x, value_rank(x) - 2);
    return build_reshape(builder, BUILD(builder, OP_DENSE, rows, build_constant(builder, &matrix)),
                         *value_shape(x));
}

const OperatorRule dft_rule = {
    .infer = infer_dft, .evaluate = evaluate_dft, .decompose = decompose_dft};
