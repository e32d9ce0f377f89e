#include "interpret/jitter.h"

#include "base/random.h"
#include "ops/rule.h"

#include <float.h>
#include <math.h>

// A long sum is rounded many times, in an order that each runtime chooses for itself.
enum { STEPS_OF_A_SUM = 16 };
// The share of quantized numbers that move, by one step.
#define SHARE_OF_STEPS 0.25

typedef enum {
    // To the last place of the result.
    ROUNDS_RELATIVELY,
    // To the last place of 1, however small the result is: fast kernels of bounded functions do.
    ROUNDS_ABSOLUTELY,
    ROUNDS_AS_A_SUM,
    // Its first operand, as when boxes are given by their centres and not their corners.
    ROUNDS_ITS_OPERAND,
    ROUNDS_NEVER,
} Rounds;

// clang-format off
static const Rounds rounding_of_operator[OP_COUNT] = {
    [OP_ABS] = ROUNDS_NEVER,       [OP_NEGATE] = ROUNDS_NEVER,      [OP_SIGN] = ROUNDS_NEVER,
    [OP_FLOOR] = ROUNDS_NEVER,     [OP_CEIL] = ROUNDS_NEVER,        [OP_ROUND] = ROUNDS_NEVER,
    [OP_CLIP] = ROUNDS_NEVER,      [OP_MINIMUM] = ROUNDS_NEVER,     [OP_MAXIMUM] = ROUNDS_NEVER,
    [OP_SELECT] = ROUNDS_NEVER,    [OP_TOP_K] = ROUNDS_NEVER,       [OP_ONE_HOT] = ROUNDS_NEVER,
    [OP_REMAINDER] = ROUNDS_NEVER, [OP_REINTERPRET] = ROUNDS_NEVER, [OP_FLOOR_DIVIDE] = ROUNDS_NEVER,

    [OP_LOG] = ROUNDS_ABSOLUTELY,         [OP_SIN] = ROUNDS_ABSOLUTELY,
    [OP_COS] = ROUNDS_ABSOLUTELY,         [OP_ERF] = ROUNDS_ABSOLUTELY,
    [OP_ELU] = ROUNDS_ABSOLUTELY,         [OP_GELU] = ROUNDS_ABSOLUTELY,
    [OP_HARD_SWISH] = ROUNDS_ABSOLUTELY,  [OP_HARD_SIGMOID] = ROUNDS_ABSOLUTELY,
    [OP_LOG_SOFTMAX] = ROUNDS_ABSOLUTELY, [OP_MISH] = ROUNDS_ABSOLUTELY,

    [OP_CONV] = ROUNDS_AS_A_SUM,        [OP_CONV_TRANSPOSE] = ROUNDS_AS_A_SUM,
    [OP_DENSE] = ROUNDS_AS_A_SUM,       [OP_MATMUL] = ROUNDS_AS_A_SUM,
    [OP_EINSUM] = ROUNDS_AS_A_SUM,      [OP_REDUCE] = ROUNDS_AS_A_SUM,
    [OP_POOL] = ROUNDS_AS_A_SUM,        [OP_CUMULATIVE_SUM] = ROUNDS_AS_A_SUM,
    [OP_SOFTMAX] = ROUNDS_AS_A_SUM,     [OP_BATCH_NORM] = ROUNDS_AS_A_SUM,
    [OP_LAYER_NORM] = ROUNDS_AS_A_SUM,  [OP_RMS_NORM] = ROUNDS_AS_A_SUM,
    [OP_GROUP_NORM] = ROUNDS_AS_A_SUM,  [OP_RESIZE] = ROUNDS_AS_A_SUM,
    [OP_GRID_SAMPLE] = ROUNDS_AS_A_SUM, [OP_ROI_ALIGN] = ROUNDS_AS_A_SUM,
    [OP_DFT] = ROUNDS_AS_A_SUM,         [OP_ATTENTION] = ROUNDS_AS_A_SUM,
    [OP_RNN] = ROUNDS_AS_A_SUM,         [OP_GRU] = ROUNDS_AS_A_SUM,
    [OP_SVDF] = ROUNDS_AS_A_SUM,
    [OP_LSTM] = ROUNDS_AS_A_SUM,

    [OP_NON_MAX_SUPPRESSION] = ROUNDS_ITS_OPERAND,
};
// clang-format on

static Rounds rounding_of(const Node *node) {
    const Attributes *with = node->attributes;
    const Type *result = &node_output(node)->type;
    if (!node->input_count || operator_has(node->op, OPAQUE))
        return ROUNDS_NEVER;
    const Type *x = &node_input(node, 0)->type;
    if (result->quantization && !quantization_equal(result->quantization, x->quantization) &&
        node->op != OP_REINTERPRET)
        return ROUNDS_RELATIVELY;
    bool picks = operator_has(node->op, COPIES) || with->reduction == REDUCTION_MAXIMUM ||
                 with->reduction == REDUCTION_MINIMUM || node->op == OP_ROI_POOL ||
                 (node->op == OP_RESIZE && with->interpolation == INTERPOLATION_NEAREST) ||
                 (node->op == OP_CAST && element_holds(result->element, x->element)) ||
                 (operator_scatters(node->op) && with->reduction == REDUCTION_NONE);
    if (with->reduction == REDUCTION_LOG_SUM_EXP)
        return ROUNDS_ABSOLUTELY;
    return picks ? ROUNDS_NEVER : rounding_of_operator[node->op];
}

Jitter jitter_for_run(int run, bool moves_inputs) {
    double steps = run < 2 ? 2 : 4;
    return (Jitter){(uint64_t)run / 2, run % 2 ? -steps : steps, moves_inputs};
}

// From -1 to 1, and the negative of that in the mirrored run.
static double next_amount(Jitter *jitter) {
    return (2 * random_real(&jitter->state) - 1) * copysign(1, jitter->steps);
}

static Tensor tensor_of_reals(Context *context, Element element, const Tensor *reals) {
    Tensor moved = tensor_converted(context, reals, element);
    if (moved.buffer != reals->buffer)
        buffer_discard(reals->buffer);
    return moved;
}

static Tensor copy_as_reals(Context *context, const Tensor *tensor) {
    Tensor reals = tensor_allocate(context, ELEMENT_FLOAT64, tensor->rank, tensor->sizes);
    Tensor converted = tensor_converted(context, tensor, ELEMENT_FLOAT64);
    tensor_copy_to(&converted, tensor_memory(&reals));
    if (converted.buffer != tensor->buffer)
        buffer_discard(converted.buffer);
    return reals;
}

// For numbers that are whole multiples of `step`, from `low` to `high`.
static Tensor moved_by_steps(Context *context, Jitter *jitter, const Tensor *tensor, double step,
                             double low, double high) {
    Tensor copy = copy_as_reals(context, tensor);
    double *reals = tensor_memory(&copy);
    for (int64_t i = tensor_count(tensor); i-- > 0;) {
        double amount = next_amount(jitter);
        if (fabs(amount) < SHARE_OF_STEPS)
            reals[i] = fmin(fmax(reals[i] + copysign(step, amount), low), high);
    }
    return tensor_of_reals(context, tensor->element, &copy);
}

static double last_place_of(Element element) {
    return element == ELEMENT_FLOAT64    ? DBL_EPSILON
           : element == ELEMENT_FLOAT16  ? 0x1p-10
           : element == ELEMENT_BFLOAT16 ? 0x1p-7
                                         : FLT_EPSILON;
}

static Tensor moved_floats(Context *context, Jitter *jitter, const Tensor *tensor, Rounds rounds,
                           bool spares_whole) {
    if (!element_is_float(tensor->element))
        return *tensor;
    // Floats of 16 bits are summed in 32, and rounded once.
    double last_place = last_place_of(tensor->element);
    double reach = fabs(jitter->steps) * last_place;
    reach *= rounds == ROUNDS_AS_A_SUM && element_bits(tensor->element) > 16 ? STEPS_OF_A_SUM : 1;
    Tensor copy = copy_as_reals(context, tensor);
    double *reals = tensor_memory(&copy);
    for (int64_t i = tensor_count(tensor); i-- > 0;) {
        double real = reals[i], amount = next_amount(jitter);
        // A half or a whole number is taken to be exact, unless the element can't tell.
        bool is_exact = 2 * real == floor(2 * real) && fabs(real) * last_place < 0x1p-4;
        if (rounds == ROUNDS_ABSOLUTELY)
            reals[i] += amount * reach * (1 + fabs(real));
        else if (!(spares_whole && is_exact))
            reals[i] *= 1 + amount * reach;
        reals[i] = isfinite(real) ? reals[i] : real;
    }
    return tensor_of_reals(context, tensor->element, &copy);
}

Tensor jitter_input(Jitter *jitter, const Value *input, const Tensor *tensor) {
    return jitter->moves_inputs
               ? moved_floats(input->graph->context, jitter, tensor, ROUNDS_RELATIVELY, true)
               : *tensor;
}

// An integer kernel rounds its state at every step, which acts on the later ones as noise in x
// does.
static bool rounds_inside(const Node *node) {
    return operator_rule(node->op)->first_continued && node_input(node, 0)->type.quantization &&
           node_output(node)->type.quantization;
}

static Tensor moved_stored(Context *context, Jitter *jitter, const Tensor *tensor, double steps) {
    return moved_by_steps(context, jitter, tensor, steps, (double)element_lowest(tensor->element),
                          (double)element_highest(tensor->element));
}

Tensor jitter_terms(Jitter *jitter, const Node *node, const Tensor *tensor) {
    if (rounds_inside(node))
        return moved_stored(node->graph->context, jitter, tensor, 1);
    if (node->op == OP_ROUND_BLOCKS) { // far enough for some numbers to pass a tie, as any may
        Jitter further = *jitter;
        further.steps *= 4096;
        return moved_floats(node->graph->context, &further, tensor, ROUNDS_RELATIVELY, false);
    }
    Rounds rounds = rounding_of(node);
    if (rounds != ROUNDS_AS_A_SUM && rounds != ROUNDS_ITS_OPERAND)
        return *tensor;
    // A count of ones is exact in any order, but their products with weights are not.
    bool only_adds = node->op == OP_REDUCE || node->op == OP_CUMULATIVE_SUM;
    return moved_floats(node->graph->context, jitter, tensor, rounds, only_adds);
}

Tensor jitter_result(Jitter *jitter, const Value *result, const Tensor *tensor) {
    Context *context = result->graph->context;
    const Node *node = result->producer;
    Rounds rounds = rounding_of(node);
    if (rounds == ROUNDS_NEVER)
        return *tensor;
    // A cell has finer steps than the h that it is computed from.
    if (node->op == OP_LSTM && rounds_inside(node) && result->type.quantization)
        return moved_stored(context, jitter, tensor,
                            ceil(node_output(node)->type.quantization->scales[0] /
                                 (double)result->type.quantization->scales[0]));
    if (result->type.quantization)
        return moved_stored(context, jitter, tensor, 1);
    if (node->op == OP_FAKE_QUANTIZE)
        return moved_by_steps(context, jitter, tensor, node->attributes->rounding_step,
                              node->attributes->low, node->attributes->high);
    // Where these saturate at 1, another kernel may give the number just below.
    bool saturates = node->op == OP_SOFTMAX || node->op == OP_SIGMOID || node->op == OP_TANH;
    return moved_floats(context, jitter, tensor,
                        rounds == ROUNDS_AS_A_SUM ? ROUNDS_RELATIVELY : rounds, !saturates);
}
