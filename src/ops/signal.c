// Dft. The inverse divides by the length.
#include "build/complex.h"
#include "build/formula.h"
#include "build/shorthand.h"
#include "ops/lanes.h"

#include <math.h>

// A longer transform is split into two if its length has factors. A prime one becomes a
// convolution, up to the second limit.
enum { LONGEST_UNSPLIT = 512, LONGEST_PRIME = 1 << 20 };

typedef struct {
    double real, imaginary;
} Phasor;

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
    const Phasor *roots; // the powers of the root of unity
    double scale;
} Transform;

static Transform transform_of(Arena *arena, int64_t length, bool is_inverse) {
    Phasor *roots = NEW_ARRAY(arena, Phasor, length);
    for (int64_t i = 0; i < length; i++) {
        double angle = (is_inverse ? 2 : -2) * M_PI * (double)i / (double)length;
        roots[i] = (Phasor){cos(angle), sin(angle)};
    }
    return (Transform){length, roots, is_inverse ? 1 / (double)length : 1};
}

static Phasor times(Phasor a, Phasor b) {
    return (Phasor){a.real * b.real - a.imaginary * b.imaginary,
                    a.real * b.imaginary + a.imaginary * b.real};
}

// Transforms every `stride`th number of x into y. An even length is halved; an odd one is summed.
static void transform_strided(const Transform *transform, const Phasor *x, int64_t stride,
                              Phasor *y) {
    int64_t length = transform->length / stride;
    if (length % 2 != 0) {
        for (int64_t k = 0; k < length; k++) {
            y[k] = (Phasor){0};
            for (int64_t i = 0, power = 0; i < length; i++, power = (power + k) % length) {
                Phasor term = times(x[i * stride], transform->roots[power * stride]);
                y[k] = (Phasor){y[k].real + term.real, y[k].imaginary + term.imaginary};
            }
        }
        return;
    }
    int64_t half = length / 2;
    transform_strided(transform, x, 2 * stride, y);
    transform_strided(transform, x + stride, 2 * stride, y + half);
    for (int64_t k = 0; k < half; k++) {
        Phasor even = y[k];
        Phasor odd = times(y[half + k], transform->roots[k * stride]);
        y[k] = (Phasor){even.real + odd.real, even.imaginary + odd.imaginary};
        y[half + k] = (Phasor){even.real - odd.real, even.imaginary - odd.imaginary};
    }
}

static void dft_row(const Row *row, const void *settings) {
    const Transform *transform = settings;
    transform_strided(transform, (const Phasor *)row->numbers, 1, (Phasor *)row->spare);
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
static Value *build_by_matrix(Builder *builder, Value *x, bool is_inverse) {
    Context *context = builder->context;
    int64_t length = value_size(x, -2);
    Transform transform = transform_of(context->arena, length, is_inverse);
    Tensor matrix =
        tensor_allocate(context, x->type.element, 2, (int64_t[]){2 * length, 2 * length});
    size_t row_size = 2 * (size_t)length * element_size(matrix.element);
    Phasor *weights = NEW_ARRAY(context->arena, Phasor, length);
    for (int64_t row = 0; row < 2 * length; row++) {
        for (int64_t i = 0; i < length; i++) {
            Phasor root = times(transform.roots[row / 2 * i % length], (Phasor){transform.scale});
            weights[i] = row % 2 ? (Phasor){root.imaginary, root.real}
                                 : (Phasor){root.real, -root.imaginary};
        }
        element_convert(matrix.element, (char *)tensor_memory(&matrix) + (size_t)row * row_size,
                        ELEMENT_FLOAT64, weights, 2 * (size_t)length);
    }
    Value *rows = build_flatten(builder, x, value_rank(x) - 2);
    return build_reshape(builder, BUILD(builder, OP_DENSE, rows, build_constant(builder, &matrix)),
                         *value_shape(x));
}

// The complex numbers [rows, columns] that turn by row * column / length of a circle. The
// product is reduced in integers, so that a float angle keeps its digits.
static Value *build_turns(Builder *builder, Element element, Dim rows, Dim columns, Dim length,
                          bool is_inverse) {
    Value *count = build_size(builder, ELEMENT_INT32, length);
    Value *steps =
        FORMULA(builder, "i k n: FloorModulo(i * k, n)",
                build_unsqueeze(builder, build_iota(builder, ELEMENT_INT32, rows), AXIS(1)),
                build_iota(builder, ELEMENT_INT32, columns), count);
    Value *parts = FORMULA(builder, "m n sign: t = m * (sign * 2 * pi / n); Cos(t), Sin(t)",
                           build_cast(builder, steps, element), build_cast(builder, count, element),
                           build_scalar(builder, element, is_inverse ? 1 : -1));
    return build_complex(builder, value_item(parts, 0), value_item(parts, 1));
}

// x times the turns, elementwise or as matrices.
static Value *build_turned(Builder *builder, Operator op, Value *x, Value *turns) {
    return build_pairs(builder,
                       build_complex_operator(builder, op, build_from_pairs(builder, x), turns));
}

// At a free length the model makes the matrix as it runs.
static Value *build_by_computed_matrix(Builder *builder, Value *x, bool is_inverse) {
    Element element = x->type.element;
    Dim length = value_dim(x, -2);
    x = build_turned(builder, OP_MATMUL, x,
                     build_turns(builder, element, length, length, length, is_inverse));
    return is_inverse
               ? BUILD(builder, OP_DIVIDE, x,
                       build_cast(builder, build_size(builder, ELEMENT_INT32, length), element))
               : x;
}

// Cooley and Tukey's step. With the samples as a matrix, it transforms the columns, turns each
// number, transforms the rows, and reads the result by columns.
static Value *build_in_two_steps(Builder *builder, const Node *node, Value *x, Dim rows,
                                 Dim columns) {
    x = build_reshape(builder, x, SHAPE(value_dim(x, 0), rows, columns, dim_of(2)));
    Value *turns = build_turns(builder, x->type.element, columns, rows,
                               value_dim(node_output(node), -2), node->attributes->inverse);
    x = build_turned(builder, OP_MULTIPLY,
                     build_like(builder, node, NULL, build_move_axis(builder, x, 1, 2)), turns);
    return build_move_axis(
        builder, build_like(builder, node, NULL, build_move_axis(builder, x, 1, 2)), 1, 2);
}

static Value *build_phasors(Builder *builder, Element element, const Phasor *phasors,
                            int64_t count) {
    return build_from_pairs(builder, build_reals(builder, element, &SHAPE(dim_of(count), dim_of(2)),
                                                 (const double *)phasors));
}

// Bluestein's way: since 2 j k = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp
// between two products with its conjugate. Transforms of a power of two do the convolution.
static Value *build_by_convolution(Builder *builder, Value *x, bool is_inverse) {
    Arena *arena = builder->context->arena;
    Element element = x->type.element;
    int64_t length = value_size(x, 1), padded = 1;
    while (padded < 2 * length)
        padded *= 2;
    Transform half_steps = transform_of(arena, 2 * length, is_inverse);
    Phasor *turns = NEW_ARRAY(arena, Phasor, length), *chirp = NEW_ARRAY(arena, Phasor, padded),
           *response = NEW_ARRAY(arena, Phasor, padded);
    double scale = is_inverse ? 1 / (double)length : 1;
    for (int64_t i = 0; i < length; i++) {
        turns[i] = half_steps.roots[i * i % (2 * length)];
        chirp[i] = chirp[(padded - i) % padded] =
            (Phasor){turns[i].real * scale, -turns[i].imaginary * scale};
    }
    Transform forwards = transform_of(arena, padded, false);
    transform_strided(&forwards, chirp, 1, response);

    Value *factors = build_phasors(builder, element, turns, length);
    x = build_turned(builder, OP_MULTIPLY, x, factors);
    x = BUILD(builder, OP_DFT,
              build_pad_axis(builder, x, 1, dim_of(0), dim_of(padded - length), NULL));
    x = build_turned(builder, OP_MULTIPLY, x, build_phasors(builder, element, response, padded));
    x = BUILD_WITH(builder, OP_DFT, ATTRIBUTES(.inverse = true), x);
    return build_turned(builder, OP_MULTIPLY, build_slice(builder, x, 1, dim_of(0), dim_of(length)),
                        factors);
}

static Value *decompose_dft(Builder *builder, const Node *node) {
    const Shape *shape = value_shape(node_output(node));
    Dim size = shape->dims[shape->rank - 2];
    int64_t length = dim_is_known(size) ? dim_value(size) : 0,
            factor = (int64_t)sqrt((double)length);
    while (factor > 1 && length % factor)
        factor--;
    if (length > (factor > 1 ? INT32_MAX : LONGEST_PRIME))
        return NULL;
    Value *x = node_input(node, 0);
    bool is_inverse = node->attributes->inverse;
    if (length && length <= LONGEST_UNSPLIT)
        return build_by_matrix(builder, x, is_inverse);
    x = build_reshape(
        builder, x,
        SHAPE(shape_product(builder->context, shape, 0, shape->rank - 2), size, dim_of(2)));
    if (!length)
        x = build_by_computed_matrix(builder, x, is_inverse);
    else if (factor > 1)
        x = build_in_two_steps(builder, node, x, dim_of(factor), dim_of(length / factor));
    else
        x = build_by_convolution(builder, x, is_inverse);
    return build_reshape(builder, x, *shape);
}

const OperatorRule dft_rule = {
    .infer = infer_dft, .evaluate = evaluate_dft, .decompose = decompose_dft};
