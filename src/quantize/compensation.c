// With H = R' R for the Gram matrix, R upper triangular, and G for the drift, the errors E of the
// weights (a row for each input) cost |R E + Z|^2, where R' Z = G. Row j of that sum depends only
// on the errors from j on. So the inputs are rounded from the last to the first, each to bring its
// own row closest to zero.
#include "quantize/compensation.h"

#include "base/encoding.h"
#include "ops/rule.h"

#include <math.h>
#include <stdlib.h>

// So many rows are done one by one, and all that lies before them in one product.
enum { STRIP = 64 };

void add_scaled(float *restrict sum, float factor, const float *restrict terms, int64_t count) {
    enum { LANES = 16 }; // a constant length, which compilers make vectors of
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES)
        for (int i = 0; i < LANES; i++)
            sum[at + i] += factor * terms[at + i];
    for (; at < count; at++)
        sum[at] += factor * terms[at];
}

void add_product(Context *context, const Tensor *sum, float factor, const Tensor *a,
                 const Tensor *b) {
    if (!a->sizes[0])
        return;
    Arena *arena = arena_create(context);
    const Type types[] = {type_of_tensor(a), type_of_tensor(b)};
    Tensor *product;
    evaluate_node(arena, &(NodeSpec){OP_MATMUL, .input_count = 2, ATTRIBUTES(.transpose_a = true)},
                  (const Type *[]){&types[0], &types[1]}, (const Tensor *[]){a, b}, &product);
    for (int64_t row = 0; row < sum->sizes[0]; row++)
        add_scaled(row_of(sum, row), factor, row_of(product, row), sum->sizes[1]);
    buffer_release(product->buffer);
    arena_destroy(arena);
}

static Tensor part_of(const Tensor *matrix, int64_t row, int64_t rows, int64_t column,
                      int64_t columns) {
    Tensor part = tensor_sliced(matrix, 0, row, rows, 1);
    return tensor_sliced(&part, 1, column, columns, 1);
}

typedef struct {
    float energy;
    int64_t input;
} Rank;

static int by_energy(const void *left, const void *right) {
    const Rank *a = left, *b = right;
    return a->energy != b->energy ? (a->energy > b->energy) - (a->energy < b->energy)
                                  : (a->input > b->input) - (a->input < b->input);
}

typedef struct {
    Context *context;
    int64_t inputs, outputs;
    Rank *order;   // the strongest input last, so that all the others can make up for its errors
    Tensor system; // in that order: H beside G, and then R beside Z
} Compensation;

static void set_up(Compensation *work, const Moments *moments) {
    int64_t inputs = work->inputs;
    for (int64_t i = 0; i < inputs; i++)
        work->order[i] = (Rank){row_of(&moments->gram, i)[i], i};
    qsort(work->order, (size_t)inputs, sizeof *work->order, by_energy);
    // Adding to the diagonal keeps the weights from fitting the samples too closely: it is as if
    // some more had come, of the usual size and at random. A little of its own keeps a factor from
    // zero.
    const float random_share = 0.2F + 5000 / (float)moments->count, own_share = 0.002F;
    float usual = fmaxf(work->order[inputs / 2].energy, 1e-20F);
    for (int64_t i = 0; i < inputs; i++) {
        float *row = row_of(&work->system, i);
        const float *given = row_of(&moments->gram, work->order[i].input);
        for (int64_t j = 0; j < inputs; j++)
            row[j] = given[work->order[j].input];
        row[i] += random_share * usual + own_share * row[i];
        tensor_read(&moments->drift, work->order[i].input * work->outputs, (size_t)work->outputs,
                    row + inputs);
    }
}

// Cholesky's method, which solves for Z as it goes.
static void factorize(const Compensation *work) {
    const Tensor *system = &work->system;
    int64_t width = system->sizes[1];
    for (int64_t first = 0; first < work->inputs; first += STRIP) {
        int64_t count = MINIMUM(STRIP, work->inputs - first);
        Tensor strip = part_of(system, first, count, first, width - first);
        Tensor factors = part_of(system, 0, first, first, count);
        Tensor earlier = part_of(system, 0, first, first, width - first);
        add_product(work->context, &strip, -1, &factors, &earlier);
        for (int64_t j = first; j < first + count; j++) {
            float *row = row_of(system, j);
            for (int64_t i = first; i < j; i++)
                add_scaled(row + j, -row_of(system, i)[j], row_of(system, i) + j, width - j);
            REQUIRE(work->context, row[j] > 0 && isfinite(row[j]),
                    "its inputs on the samples are not finite");
            float inverse = 1 / sqrtf(row[j]);
            for (int64_t k = j; k < width; k++)
                row[k] *= inverse;
        }
    }
}

// `weights` and `levels` have a row for each input, in the model's order. Each row of Z gives way
// to that of E.
static void round_inputs(const Compensation *work, const WeightFormat *format,
                         const Tensor *weights, const Quantization *quantization, int8_t *levels) {
    const Tensor *system = &work->system;
    int64_t inputs = work->inputs, outputs = work->outputs,
            runs = (int64_t)quantization->count / outputs;
    float lowest = (float)weight_lowest(format), highest = (float)weight_highest(format);
    for (int64_t end = inputs, first; end > 0; end = first) {
        first = MAXIMUM(end - STRIP, 0);
        Tensor strip = part_of(system, first, end - first, inputs, outputs);
        Tensor factors = part_of(system, first, end - first, end, inputs - end);
        Tensor later = part_of(system, end, inputs - end, inputs, outputs);
        factors = tensor_transposed(&factors, PERMUTATION(1, 0));
        add_product(work->context, &strip, 1, &factors, &later);
        for (int64_t j = end; j-- > first;) {
            int64_t input = work->order[j].input;
            float *row = row_of(system, j), *errors = row + inputs, inverse = 1 / row[j];
            for (int64_t i = j + 1; i < end; i++)
                add_scaled(errors, row[i], row_of(system, i) + inputs, outputs);
            const float *reals = row_of(weights, input),
                        *scales = quantization->scales + input / (inputs / runs);
            for (int64_t k = 0; k < outputs; k++) {
                float level = nearest_level((reals[k] + errors[k] * inverse) / scales[k * runs],
                                            lowest, highest);
                levels[input * outputs + k] = (int8_t)level;
                errors[k] = reals[k] - level * scales[k * runs];
            }
        }
    }
}

Tensor levels_kept_packed(Context *context, const Tensor *levels) {
    bool has_nibbles = element_bits(levels->element) == 4;
    Tensor packed = has_nibbles ? tensor_to_nibbles(context, levels, 0) : *levels;
    Bytes bytes = {arena_allocate(context->arena, tensor_bytes(&packed), 1), tensor_bytes(&packed)};
    tensor_copy_to(&packed, (void *)bytes.data);
    return has_nibbles ? tensor_from_nibbles(context, levels->element, 2, levels->sizes, bytes)
                       : tensor_borrow(context, levels->element, 2, levels->sizes, bytes);
}

StoredMatrix round_with_compensation(Context *context, const Tensor *weights, WeightFormat format,
                                     const Moments *moments) {
    Arena *arena = arena_create(context);
    int64_t outputs = weights->sizes[0], inputs = weights->sizes[1];
    Compensation work = {
        context, inputs, outputs, NEW_ARRAY(arena, Rank, inputs),
        tensor_allocate(context, ELEMENT_FLOAT32, 2, (int64_t[]){inputs, inputs + outputs})};
    buffer_retain(work.system.buffer);
    set_up(&work, moments);
    factorize(&work);

    float *importances = NEW_ARRAY(arena, float, inputs); // of what later inputs can't make up for
    for (int64_t j = 0; j < inputs; j++)
        importances[work.order[j].input] =
            powf(row_of(&work.system, j)[j] / *row_of(&work.system, 0), 2);
    format.importances = importances;
    StoredMatrix stored = {.quantization = weight_scales(context, weights, &format)};

    Tensor turned = tensor_transposed(weights, PERMUTATION(1, 0));
    turned = tensor_borrow(
        context, ELEMENT_FLOAT32, 2, turned.sizes,
        (Bytes){tensor_array(arena, &turned, ELEMENT_FLOAT32), tensor_bytes(&turned)});
    Tensor levels = tensor_allocate(context, format.storage, 2, turned.sizes);
    round_inputs(&work, &format, &turned, stored.quantization, tensor_memory(&levels));
    levels = tensor_transposed(&levels, PERMUTATION(1, 0));
    stored.levels = levels_kept_packed(context, &levels);
    buffer_discard(levels.buffer);
    buffer_release(work.system.buffer);
    arena_destroy(arena);
    return stored;
}
