// What operators.def and ranges.c claim of each elementwise operator, against what it computes.
#include "build/builder.h"
#include "formats/nnf/nnf.h"
#include "interpret/interpreter.h"
#include "ops/ranges.h"
#include "support/unit.h"

#include <math.h>

// The first operand sweeps from -8 to 8, and then takes two huge numbers.
enum { STEPS_IN_ONE = 1024, SWEEP = 16 * STEPS_IN_ONE + 1, COUNT = SWEEP + 2 };
#define HUGE_OPERAND 1e6F

typedef struct {
    Context *context;
    Operator op;
    const Graph *graph;
} Subject;

static void parse(void *argument) {
    static const char *const attributes[OP_COUNT] = {[OP_CLIP] = ", low=-1, high=inf",
                                                     [OP_LEAKY_RELU] = ", alpha=0.1",
                                                     [OP_ELU] = ", alpha=1",
                                                     [OP_HARD_SIGMOID] = ", alpha=0.2, beta=0.5"};
    Subject *subject = argument;
    const OperatorInfo *info = &operators[subject->op];
    subject->graph = nnf_parse(
        subject->context,
        string_format(subject->context->arena,
                      "nnf 1 input x: float32[%d] input z: float32[] y = %s(x%s%s) output y", COUNT,
                      info->name, info->most_inputs == 2 ? ", z" : "",
                      attributes[subject->op] ? attributes[subject->op] : ""));
}

static const float *results_for(const Graph *graph, const float *x, float z) {
    Context *context = graph->context;
    Tensor inputs[] = {{ELEMENT_FLOAT32, 1, {COUNT}, {1}, x}, {ELEMENT_FLOAT32, .data = &z}};
    const float *y = tensor_array(context->arena, graph_run(graph, inputs, NULL), ELEMENT_FLOAT32);
    return COPY_ARRAY(context->arena, float, y, COUNT);
}

// A step is a change that is large, and far larger than the changes a little to either side.
static bool has_step(const float *y) {
    for (int i = 3; i + 3 < SWEEP; i++) {
        float change = fabsf(y[i + 1] - y[i - 1]),
              beside = fabsf(y[i - 2] - y[i - 3]) + fabsf(y[i + 3] - y[i + 2]);
        if (isfinite(change) && change > 0.25F && change > 100 * beside)
            return true;
    }
    return false;
}

static int failure_count;

static void expect(Operator op, bool holds, const char *otherwise) {
    if (!holds)
        print_error("%s %s\n", operators[op].name, otherwise);
    failure_count += !holds;
}

static void check_operator(const Graph *graph, Operator op, const float *x) {
    static const float seconds[] = {-1.5F, 0, 2};
    RealRange range = value_range(graph_output(graph, 0));
    bool is_singular = false, jumps = false, is_bounded = true, picks = true, is_in_range = true;
    for (size_t k = 0; k < COUNT_OF(seconds); k++) {
        const float *y = results_for(graph, x, seconds[k]);
        jumps |= has_step(y);
        float largest = 0; // within the sweep; even a logarithm grows fourfold beyond it
        for (int i = 0; i < SWEEP; i++)
            largest = fmaxf(largest, fabsf(y[i]));
        for (int i = 0; i < COUNT; i++) {
            is_singular |= !isfinite(y[i]);
            is_bounded &= isfinite(y[i]) && fabsf(y[i]) <= 4 * MINIMUM(largest, 100);
            picks &= y[i] == x[i] || y[i] == seconds[k] || y[i] == 0 || fabsf(y[i]) == 1;
            is_in_range &= !(y[i] < range.low || y[i] > range.high);
        }
    }
    expect(op, is_in_range, "leaves the range that ranges.c gives it");
    expect(op, !is_singular || operator_has(op, SINGULAR), "lacks the trait SINGULAR");
    expect(op, !jumps || operator_has(op, JUMPS), "lacks the trait JUMPS");
    expect(op, is_bounded == operator_has(op, BOUNDED), "is wrong about the trait BOUNDED");
    expect(op, picks == operator_has(op, PICKS), "is wrong about the trait PICKS");
    expect(op, !picks || operator_has(op, ORDERS), "lacks the trait ORDERS");
    if (operators[op].most_inputs < 2)
        return;
    bool commutes = true;
    for (int a = -2; a < 3; a += 4) {
        float first = results_for(graph, x, 3)[(8 + a) * STEPS_IN_ONE];
        commutes &= first == results_for(graph, x, (float)a)[(8 + 3) * STEPS_IN_ONE];
    }
    expect(op, commutes == operator_has(op, COMMUTES), "is wrong about the trait COMMUTES");
}

static const bool is_no_real_function[OP_COUNT] = {
    [OP_NOT] = true,        [OP_AND] = true,           [OP_OR] = true,
    [OP_XOR] = true,        [OP_SHIFT_LEFT] = true,    [OP_SHIFT_RIGHT] = true,
    [OP_SELECT] = true,     [OP_CAST] = true,          [OP_QUANTIZE] = true,
    [OP_DEQUANTIZE] = true, [OP_FAKE_QUANTIZE] = true, [OP_REINTERPRET] = true};

TEST(the_traits_of_real_functions_hold) {
    float *x = NEW_ARRAY(context->arena, float, COUNT);
    for (int i = 0; i < SWEEP; i++)
        x[i] = (float)i / STEPS_IN_ONE - 8;
    x[SWEEP] = -HUGE_OPERAND;
    x[SWEEP + 1] = HUGE_OPERAND;
    int checked = 0;
    for (Operator op = 0; op < OP_COUNT; op++) {
        Subject subject = {context, op};
        if (!operator_has(op, ELEMENTWISE) || operators[op].traits & (COPIES | COMPARES) ||
            is_no_real_function[op])
            continue;
        bool parses = attempt(context, parse, &subject);
        expect(op, parses, "has no formula for float32 in its family's file");
        if (!parses)
            continue;
        check_operator(subject.graph, op, x);
        checked++;
    }
    assert_int_equal(failure_count, 0);
    assert_true(checked >= 48);
}

RUN_TESTS(cmocka_unit_test(the_traits_of_real_functions_hold))
