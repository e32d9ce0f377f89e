#include "quantize/decoder.h"

#include "quantize/divergence.h"
#include "quantize/lockstep.h"
#include "quantize/weights.h"
#include "verify/sample.h"

// Under int4-weights, sensitive matrices keep 8 bits up to a share of all weights. Those who give
// samples ask for quality, and a small model has the most to gain and the least to pay: then they
// do also up to a larger share, as long as that stays within a count.
#define USUAL_BYTE_SHARE 0.04
#define CALIBRATED_BYTE_SHARE 0.25
#define MOST_CALIBRATED_BYTES 25e6

// Of the passages, this share is kept from calibration to measure on, up to so many tokens.
enum { PASSAGES_FOR_EACH_MEASURED = 8, MOST_MEASURED_TOKENS = 2048 };

typedef struct {
    Matrix matrix;
    const Value *reals;
    const Node *node; // its first user
} Entry;
typedef VECTOR(Entry *) Entries;

static Entries list_matrices(DecoderWeights *weights) {
    Context *context = weights->scoring->context;
    const QuantizeRequest *request = weights->request;
    Map kept = layers_to_keep(weights->scoring, &request->kept);
    Entries entries = {0};
    FOR_EACH_NODE (node, weights->scoring) {
        bool is_table = node->op == OP_GATHER && value_is_input(node_input(node, 1));
        const Value *reals = is_table               ? node_input(node, 0)
                             : node->op == OP_DENSE ? node_input(node, 1)
                                                    : NULL;
        if (!reals || map_get(&weights->matrices, reals->name))
            continue;
        bool stays_float = false;
        FOR_EACH_USE (use, reals)
            stays_float |= node_is_among(use->node, &kept);
        if (stays_float)
            continue;
        int64_t length = value_size(reals, 1);
        int block_size = request->block_size;
        bool wants_nibbles =
            request->mode == MODE_INT4_WEIGHTS && !is_table && value_size(reals, 0) >= 4;
        bool has_nibbles = wants_nibbles && length % MAXIMUM(block_size, USUAL_BLOCK_SIZE) == 0;
        if (wants_nibbles && !has_nibbles)
            notice(context, "layers with %lld inputs keep 8 bits, since that is no multiple of %d",
                   (long long)length, MAXIMUM(block_size, USUAL_BLOCK_SIZE));
        Entry *entry = NEW(context->arena, Entry);
        *entry = (Entry){{{has_nibbles ? ELEMENT_INT4 : ELEMENT_INT8, has_nibbles ? block_size : 0,
                           .has_short_scales = true}},
                         reals,
                         node};
        map_put(&weights->matrices, reals->name, entry);
        PUSH(context->arena, entries, entry);
    }
    return entries;
}

static void spare_sensitive(const DecoderWeights *weights, Entries entries) {
    double total = 0;
    FOR_EACH (const Entry *, entry, entries)
        total += entry->matrix.format.storage == ELEMENT_INT4
                     ? (double)tensor_count(entry->reals->constant)
                     : 0;
    double left = USUAL_BYTE_SHARE * total;
    if (weights->passages.element)
        left = MAXIMUM(left, MINIMUM(CALIBRATED_BYTE_SHARE * total, MOST_CALIBRATED_BYTES));
    FOR_EACH (const char *, name, weights->sensitive) {
        Entry *entry = map_get(&weights->matrices, name);
        double count = entry ? (double)tensor_count(entry->reals->constant) : 0;
        if (!entry || entry->matrix.format.storage != ELEMENT_INT4 || count > left)
            continue;
        entry->matrix.format = (WeightFormat){ELEMENT_INT8, .has_short_scales = true};
        left -= count;
    }
}

// To the nearest levels. With samples, that is only for the table, whose rows each serve one token.
static void round_plainly(const DecoderWeights *weights, Entries entries) {
    Context *context = weights->scoring->context;
    Location location = context->location;

    for (size_t i = 0; i < entries.count; i++) {
        Matrix *matrix = &entries.items[i]->matrix;
        const Tensor *reals = entries.items[i]->reals->constant;
        const Node *node = entries.items[i]->node;
        if (weights->passages.element && node->op == OP_DENSE)
            continue;
        node_locate(context, node);
        progress(context, "rounding weights", (double)i / (double)entries.count);
        matrix->stored.quantization = weight_scales(context, reals, &matrix->format);
        matrix->stored.levels =
            weight_levels(context, reals, &matrix->format, matrix->stored.quantization);
    }
    context->location = location;
}

// In C, a layer computes in integers from inputs that are rounded block by block. Other runtimes
// round in ways of their own. A table stays as it is stored, so that one copy serves both its uses.
static void give_weights(Node *node, Value *stored, Value *factors, bool is_table,
                         const Target *target) {
    Builder builder = builder_before(node);
    if (node->op == OP_GATHER) {
        Value *rows = build_like(&builder, node, NULL, node_input(node, 0));
        node_replace(node, build_present(&builder, OP_MULTIPLY, rows, factors));
        builder = builder_before(rows->producer);
        narrow_table(&builder, rows->producer, stored, target);
        return;
    }
    Value *x = build_present(&builder, OP_MULTIPLY, node_input(node, 0), factors);
    if (!is_table && value_size(x, -1) % USUAL_BLOCK_SIZE == 0 &&
        stored->type.quantization->count > 1 && target->has_operator(target, OP_ROUND_BLOCKS))
        x = BUILD(&builder, OP_ROUND_BLOCKS, x);
    Value *y = build_like(&builder, node, ATTRIBUTES(.coarse_input = true), x);
    node_replace(node, y);
    builder = builder_before(y->producer);
    narrow_layer(&builder, y->producer, stored, target);
}

void decoder_apply(const DecoderWeights *weights, Graph *graph) {
    Builder builder = builder_for(graph);
    Map constants = {graph->context->arena}, input_factors = constants;
    for (Node *node = graph->first, *next; node; node = next) {
        next = node->next;
        const Entry *entry = (const Entry *)matrix_of(&weights->matrices, node);
        if (!entry)
            continue;
        Value **stored = (Value **)map_slot(&constants, bytes_of_string(entry->reals->name));
        if (!*stored) {
            *stored = graph_add_constant(graph, &entry->matrix.stored.levels,
                                         entry->matrix.stored.quantization);
            (*stored)->name = entry->reals->name;
        }
        const float *factors = entry->matrix.stored.input_factors;
        Value **shared = (Value **)map_slot(&input_factors, KEY_OF(factors));
        if (factors && !*shared)
            *shared =
                build_floats(&builder, ELEMENT_FLOAT32, &SHAPE(value_dim(*stored, 1)), factors);
        give_weights(node, *stored, *shared, entry->node->op == OP_GATHER,
                     weights->request->target);
    }
    graph_sweep(graph);
}

static void count_bytes(DecoderWeights *weights) {
    FOR_EACH (const Value *, constant, weights->scoring->constants) {
        const Matrix *matrix = constant->name ? map_get(&weights->matrices, constant->name) : NULL;
        double count =
            constant->name && constant->uses ? (double)tensor_count(constant->constant) : 0;
        weights->float_bytes += sizeof(float) * count;
        weights->stored_bytes +=
            (matrix ? element_bits(matrix->format.storage) / 8.0 : sizeof(float)) * count +
            (matrix ? 2 * (double)matrix->stored.quantization->count : 0);
        weights->matrix_count += matrix != NULL;
        weights->byte_matrix_count += matrix && matrix->format.storage == ELEMENT_INT8;
    }
}

void decoder_round(DecoderWeights *weights) {
    Context *context = weights->scoring->context;
    weights->matrices = (Map){context->arena};
    Entries entries = list_matrices(weights);
    spare_sensitive(weights, entries);
    round_plainly(weights, entries);

    int64_t length = value_size(weights->scoring->inputs.items[0], 1);
    size_t count = weights->passages.element ? (size_t)weights->passages.sizes[0] : 0;
    size_t measured =
        MINIMUM(count / PASSAGES_FOR_EACH_MEASURED, (size_t)(MOST_MEASURED_TOKENS / length));
    measured = MAXIMUM(measured, 1);
    size_t calibrating = count > 1 ? count - measured : count;
    Tensor *samples = count ? NEW_ARRAY(context->arena, Tensor, count)
                            : graph_sample_inputs(weights->scoring, (SampleStyle){0});
    for (size_t i = 0; i < count; i++)
        samples[i] = tensor_sliced(&weights->passages, 0, (int64_t)i, 1, 1);
    if (count)
        round_in_lockstep(weights->scoring, samples, calibrating, &weights->matrices);
    weights->calibrating_tokens = (int64_t)calibrating * length;
    count_bytes(weights);
    if (!weights->is_measured)
        return;
    Graph *rounded = graph_clone(weights->scoring);
    decoder_apply(weights, rounded);
    weights->measuring_tokens = (int64_t)measured * length;
    weights->divergence =
        measure_divergence(weights->scoring, rounded, samples + (count ? count - measured : 0),
                           measured, &weights->cost);
    graph_discard(rounded);
}
