#include "quantize/lockstep.h"

#include "interpret/interpreter.h"
#include "ops/rule.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// As an exponent: how much of a feature's excess over the usual size is moved into its weights.
#define EVENED_SHARE 0.3F
// How much of the error that has built up a layer tries to mend. All of it would fit the samples
// too closely.
#define MENDED_SHARE 0.7F

enum { EXACT, ROUNDED, RUNS };

typedef struct {
    Context *context;
    const Map *matrices;
    size_t count;
    // By the value's id, and then for each run and each sample. All are retained while `uses_left`.
    Tensor **tensors;
    int *uses_left;
    const Value *gram_of; // layers with one input share its Gram matrix
    Tensor gram;
    const float *input_factors;
} Lockstep;

Matrix *matrix_of(const Map *matrices, const Node *node) {
    const Value *weights = node->op == OP_DENSE || node->op == OP_GATHER
                               ? node_input(node, node->op == OP_DENSE)
                               : NULL;
    return weights && weights->constant && weights->name ? map_get(matrices, weights->name) : NULL;
}

static const Tensor *tensor_of(const Lockstep *lockstep, const Value *value, int run,
                               size_t sample) {
    if (!value || value->constant)
        return value ? value->constant : NULL;
    return &lockstep->tensors[value->id][(size_t)run * lockstep->count + sample];
}

// The node's result on one sample of a run, retained once. If `weights` is not NULL it stands for
// the node's own. `prepared` is as for evaluate_prepared.
static Tensor evaluate(const Lockstep *lockstep, const Node *node, int run, size_t sample,
                       const Tensor *weights, Buffer **prepared) {
    Arena *arena = arena_create(lockstep->context);
    const Type **types = NEW_ARRAY(arena, const Type *, node->input_count);
    const Tensor **inputs = NEW_ARRAY(arena, const Tensor *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = weights && i == (node->op == OP_DENSE)
                        ? weights
                        : tensor_of(lockstep, node_input(node, i), run, sample);
        types[i] = inputs[i] ? &node_input(node, i)->type : NULL;
    }
    Tensor *results;
    evaluate_prepared(arena,
                      &(NodeSpec){node->op, .input_count = node->input_count, node->attributes},
                      types, inputs, node->op == OP_DENSE ? prepared : NULL, &results);
    Tensor result = *results;
    arena_destroy(arena);
    return result;
}

// As float32 in a buffer of their own, retained once.
static Tensor reals_of(Context *context, const Tensor *stored, const Quantization *quantization) {
    Tensor reals = tensor_allocate(context, ELEMENT_FLOAT32, stored->rank, stored->sizes);
    buffer_retain(reals.buffer);
    if (quantization)
        dequantize_to(context, stored, quantization, tensor_memory(&reals));
    else
        tensor_copy_to(stored, tensor_memory(&reals));
    return reals;
}

// The same with a row for each token.
static Tensor rows_of(Context *context, const Tensor *tensor) {
    Tensor copy = reals_of(context, tensor, NULL);
    int64_t length = copy.sizes[copy.rank - 1];
    return tensor_reshaped(context, &copy, 2, (int64_t[]){tensor_count(&copy) / length, length});
}

static Tensor zero_matrix(Context *context, int64_t rows, int64_t columns) {
    Tensor zeroes = tensor_allocate(context, ELEMENT_FLOAT32, 2, (int64_t[]){rows, columns});
    buffer_retain(zeroes.buffer);
    memset(tensor_memory(&zeroes), 0, tensor_bytes(&zeroes));
    return zeroes;
}

static void subtract(Context *context, const Tensor *sum, const Tensor *terms) {
    Tensor dense = tensor_converted(context, terms, ELEMENT_FLOAT32);
    add_scaled(tensor_memory(sum), -1, dense.data, tensor_count(sum));
    buffer_discard(dense.buffer);
}

static int by_size(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static float median_of(Context *context, const float *reals, size_t count) {
    Arena *arena = arena_create(context);
    float *sorted = COPY_ARRAY(arena, float, reals, count);
    qsort(sorted, count, sizeof *sorted, by_size);
    float median = sorted[count / 2];
    arena_destroy(arena);
    return median;
}

// A few tokens, such as the first, have inputs thousands of times the usual size, and would be all
// that counts. Their rows are scaled down, and so are those of `drifts` unless that is NULL.
static void tame_rows(Context *context, const Tensor *x, const Tensor *drifts) {
    const float most_times_usual = 4;
    Arena *arena = arena_create(context);
    int64_t rows = x->sizes[0];
    float *energies = NEW_ARRAY(arena, float, rows);
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t i = 0; i < x->sizes[1]; i++)
            energies[row] += row_of(x, row)[i] * row_of(x, row)[i];
        REQUIRE(context, isfinite(energies[row]), "its inputs on the samples are not finite");
    }
    float usual = median_of(context, energies, (size_t)rows);
    for (int64_t row = 0; row < rows; row++) {
        float factor = most_times_usual * sqrtf(usual / energies[row]);
        for (int64_t i = 0; factor < 1 && i < x->sizes[1]; i++)
            row_of(x, row)[i] *= factor;
        for (int64_t i = 0; factor < 1 && drifts && i < drifts->sizes[1]; i++)
            row_of(drifts, row)[i] *= factor;
    }
    arena_destroy(arena);
}

// Runtimes round a layer's input to bytes, so a few large features drown the others. Those are
// multiplied by small factors, and their weights divided, which shares the burden between the two.
static const float *evening_factors(const Lockstep *lockstep, const Value *input) {

    Context *context = lockstep->context;
    size_t count = (size_t)value_size(input, -1);
    float *factors = NEW_ARRAY(context->arena, float, count);
    for (size_t sample = 0; sample < lockstep->count; sample++) {
        Tensor x = rows_of(context, tensor_of(lockstep, input, ROUNDED, sample));
        tame_rows(context, &x, NULL);
        for (int64_t row = 0; row < x.sizes[0]; row++)
            for (size_t i = 0; i < count; i++)
                factors[i] += row_of(&x, row)[i] * row_of(&x, row)[i];
        buffer_release(x.buffer);
    }
    float usual = median_of(context, factors, count);
    for (size_t i = 0; i < count; i++)
        factors[i] =
            factors[i] > usual && usual > 0 ? powf(usual / factors[i], EVENED_SHARE / 2) : 1;
    return factors;
}

static void scale_columns(const Tensor *matrix, const float *factors, bool divides) {
    for (int64_t row = 0; factors && row < matrix->sizes[0]; row++) {
        float *reals = row_of(matrix, row);
        for (int64_t i = 0; i < matrix->sizes[1]; i++)
            reals[i] = divides ? reals[i] / factors[i] : reals[i] * factors[i];
    }
}

// The layer is to give what the exact run has, and so to mend the errors of those before it.
// `reals` are its exact weights, and are used up.
static StoredMatrix round_layer(Lockstep *lockstep, const Node *node, const Tensor *reals,
                                const WeightFormat *format) {
    Context *context = lockstep->context;
    const Value *input = node_input(node, 0);
    bool has_gram = lockstep->gram_of == input;
    if (!has_gram) {
        buffer_release(lockstep->gram.buffer);
        lockstep->gram = zero_matrix(context, reals->sizes[1], reals->sizes[1]);
        lockstep->gram_of = input;
        lockstep->input_factors = evening_factors(lockstep, input);
    }
    Moments moments = {lockstep->gram, zero_matrix(context, reals->sizes[1], reals->sizes[0])};
    Buffer *prepared = NULL;
    for (size_t sample = 0; sample < lockstep->count; sample++) {
        Tensor x = rows_of(context, tensor_of(lockstep, input, ROUNDED, sample));
        Tensor drifts = rows_of(context, tensor_of(lockstep, node_output(node), EXACT, sample));
        Tensor drifted = evaluate(lockstep, node, ROUNDED, sample, reals, &prepared);
        subtract(context, &drifts, &drifted);
        tame_rows(context, &x, &drifts);
        scale_columns(&x, lockstep->input_factors, false);
        if (!has_gram)
            add_product(context, &moments.gram, 1, &x, &x);
        add_product(context, &moments.drift, MENDED_SHARE, &x, &drifts);
        moments.count += x.sizes[0];
        tensors_release((Tensor[]){x, drifts, drifted}, 3);
    }
    scale_columns(reals, lockstep->input_factors, true);
    StoredMatrix stored = round_with_compensation(context, reals, *format, &moments);
    stored.input_factors = lockstep->input_factors;
    buffer_release(prepared);
    buffer_release(moments.drift.buffer);
    return stored;
}

static void run_node(Lockstep *lockstep, const Node *node) {
    Context *context = lockstep->context;
    Matrix *matrix = matrix_of(lockstep->matrices, node);
    Tensor *results = lockstep->tensors[node_output(node)->id], weights = {0};
    if (matrix)
        weights = reals_of(context, node_input(node, node->op == OP_DENSE)->constant, NULL);
    for (int run = 0; run < RUNS; run++) {
        if (matrix && run == ROUNDED) {
            if (!matrix->stored.quantization)
                matrix->stored = round_layer(lockstep, node, &weights, &matrix->format);
            dequantize_to(context, &matrix->stored.levels, matrix->stored.quantization,
                          tensor_memory(&weights));
            scale_columns(&weights, matrix->stored.input_factors, false);
        }
        Buffer *prepared = NULL;
        for (size_t sample = 0; sample < lockstep->count; sample++)
            *results++ = evaluate(lockstep, node, run, sample, matrix ? &weights : NULL, &prepared);
        buffer_release(prepared);
    }
    buffer_release(weights.buffer);
}

// Its results for all the samples would take too much memory, so it is only evened out.
static void round_last_layer(const Lockstep *lockstep, const Node *node, Matrix *matrix) {
    Context *context = lockstep->context;
    Tensor reals = reals_of(context, node_input(node, 1)->constant, NULL);
    const float *factors = evening_factors(lockstep, node_input(node, 0));
    scale_columns(&reals, factors, true);
    const Quantization *quantization = weight_scales(context, &reals, &matrix->format);
    Tensor levels = weight_levels(context, &reals, &matrix->format, quantization);
    matrix->stored = (StoredMatrix){levels_kept_packed(context, &levels), quantization, factors};
    buffer_release(reals.buffer);
}

static void make_room(Lockstep *lockstep, Arena *arena, const Value *value) {
    lockstep->tensors[value->id] = NEW_ARRAY(arena, Tensor, RUNS * lockstep->count);
    FOR_EACH_USE (use, value)
        lockstep->uses_left[value->id]++;
}

static void let_go(Lockstep *lockstep, int id) {
    if (lockstep->tensors[id])
        tensors_release(lockstep->tensors[id], RUNS * lockstep->count);
    lockstep->tensors[id] = NULL;
}

void round_in_lockstep(const Graph *graph, const Tensor *samples, size_t count,
                       const Map *matrices) {
    Context *context = graph->context;
    Arena *arena = arena_create(context);
    Lockstep lockstep = {context, matrices, count, NEW_ARRAY(arena, Tensor *, graph->value_count),
                         NEW_ARRAY(arena, int, graph->value_count)};
    const Value *input = graph->inputs.items[0];
    make_room(&lockstep, arena, input);
    for (size_t i = 0; i < RUNS * count; i++) {
        lockstep.tensors[input->id][i] = samples[i % count];
        buffer_retain(samples[i % count].buffer);
    }
    const Node *last = graph->last;
    while (last->op != OP_DENSE)
        last = last->previous;
    Location location = context->location;
    for (const Node *node = graph->first; node != last; node = node->next) {
        node_locate(context, node);
        progress(context, "calibrating", (double)node->id / graph->node_count);
        make_room(&lockstep, arena, node_output(node));
        run_node(&lockstep, node);
        FOR_EACH_OPERAND (operand, node)
            if (--lockstep.uses_left[operand->id] == 0)
                let_go(&lockstep, operand->id);
    }
    node_locate(context, last);
    if (matrix_of(matrices, last))
        round_last_layer(&lockstep, last, matrix_of(matrices, last));
    context->location = location;
    for (int id = 0; id < graph->value_count; id++)
        let_go(&lockstep, id);
    buffer_release(lockstep.gram.buffer);
    arena_destroy(arena);
}
