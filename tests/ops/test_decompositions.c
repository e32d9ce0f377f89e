// Holds every decomposition against the direct evaluation, at known and at free sizes.
#include "formats/nnf/nnf.h"
#include "interpret/interpreter.h"
#include "ir/print.h"
#include "ops/rule.h"
#include "support/unit.h"

#include <math.h>

// In a graph, $a, $b... are sizes, given once as these numbers and once as symbols. The node that
// makes y is under test. Integer inputs go from `low` to `high`, and floats from -2 to 2.
static const int64_t sizes_by_letter[] = {2, 3, 5, 7, 4};

typedef struct {
    const char *graph;
    int64_t low, high;
    bool needs_known_sizes;
    bool is_optional; // the operator may have no decomposition
} Case;

#define X "input x: float32[$a, $b, $c] "
#define INTEGERS "input x: int32[$a, $b, $c] "
#define IMAGE "input x: float32[$a, 6, $c, $d] "
#define PIXELS "input x: float32[$a, $c, $d, 6] "
#define VECTORS "input s: float32[6] input t: float32[6] "
#define REGIONS                                                                                    \
    IMAGE "input r: float32[$e, 4] input i: int64[$e] constant k: float32[4] = [0, 0, 2, 3] "      \
          "b = Add(r, k) "
#define TIME_FIRST "input x: float32[$c, $b, 4] "
#define BATCH_FIRST "input x: float32[$b, $c, 4] "
#define CELL(directions, rows)                                                                     \
    "input w: float32[" #directions "," #rows ", 4] input r: float32[" #directions "," #rows       \
    ", 2] input u: float32[" #directions "," #rows "] input v: float32[" #directions "," #rows     \
    "] input n: int32[$b] input h: float32[" #directions ", $b, 2] "

static const Case cases[] = {
    {X "y = Reduce(x, axes=[0, 2], reduction=l2)"},
    {X "y = Reduce(x, axes=[1], reduction=log_sum_exp)"},
    {X "y = Reduce(x, axes=[0, 2], reduction=mean, keep_dims=true)"},
    {"input x: int8[$a, $b, $c] y = Reduce(x, axes=[2], reduction=mean)", -128, 127},
    {"input x: bool[$a, $b, $c] y = Reduce(x, axes=[0], reduction=minimum)", 0, 1},
    {INTEGERS "y = ArgReduce(x, axis=2, reduction=maximum, reverse=true)", -1, 1},
    {X "y = ArgReduce(x, axis=1, reduction=minimum, reverse=true, keep_dims=true)"},
    {X "y, z = TopK(x, axis=2, count=2, reverse=true) output z"},
    {INTEGERS "y, z = TopK(x, axis=1, count=2, reverse=true) output z", -1, 1},
    {X "y = CumulativeSum(x, axis=2)", .needs_known_sizes = true},
    {INTEGERS "y = CumulativeSum(x, axis=1, exclusive=true, reverse=true)", -9, 9, true},

    {"input x: int64[$a, $b, $c] input w: int64[$c, $d] y = MatMul(x, w)", -9, 9},
    {INTEGERS "input w: int32[$a, $d, $c] y = MatMul(x, w, transpose_b=true)", -9, 9},
    {X "y = Softmax(x, axes=[0, 2])"},
    {X "y = Softmax(x, axes=[1, 2])"},
    {X "y = LogSoftmax(x, axes=[2])"},
    {X "input s: float32[$b, 1] y = LayerNorm(x, s, axes=[2], epsilon=0.1)"},
    {X "constant k: float32 = 60 big = Multiply(x, k) y = LogSoftmax(big, axes=[1])"},
    {IMAGE VECTORS "v = Exp(t) y = BatchNorm(x, s, t, s, v, axis=1, epsilon=0.1)"},
    {PIXELS VECTORS "y = LayerNorm(x, s, t, axes=[2, 3], epsilon=0.1)"},
    {PIXELS VECTORS "y = LayerNorm(x, _, t, axes=[1], epsilon=0.1)"},
    {PIXELS VECTORS "y = RmsNorm(x, s, axes=[3], epsilon=0.1)"},
    {IMAGE VECTORS "y = GroupNorm(x, s, t, groups=2, epsilon=0.1)"},
    {IMAGE VECTORS "y = GroupNorm(x, s, groups=6, epsilon=0.1)"},
    {PIXELS VECTORS "y = GroupNorm(x, s, t, groups=3, epsilon=0.1, channels_last=true)"},
    {PIXELS "y = GroupNorm(x, groups=1, epsilon=0.1, channels_last=true)"},
    {X "y = L2Normalize(x, axes=[1], epsilon=3)"},
    {IMAGE "y = LocalResponseNorm(x, size=4, alpha=0.5, beta=0.75, epsilon=2)"},
    {PIXELS "y = LocalResponseNorm(x, size=3, alpha=1, beta=0.5, epsilon=1, channels_last=true)"},

    {X "input i: int64[$e, $d] y = Gather(x, i, axis=1, wraps=true)", -3, 2},
    {X "input i: uint8[$a, $d] y = Gather(x, i, axis=2, batch_dims=1)", 0, 4},
    {X "input i: int64[$a, $d, $e] y = GatherElements(x, i, axis=1, wraps=true)", -3, 2},
    {X "input i: int32[$d, 2] y = GatherNd(x, i, wraps=true)", -2, 1},
    {X "input i: int64[$a, $d, 1] y = GatherNd(x, i, batch_dims=1)", 0, 2},
    {X "input i: int64[$a, $d, 2] y = GatherNd(x, i, batch_dims=1, wraps=true)", -3, 2},
    {X "input i: int64[$a, $d, $e] input u: float32[$a, $d, $e] "
       "y = ScatterElements(x, i, u, axis=1, reduction=sum, wraps=true)",
     -3, 2},
    {X "input i: int64[$d, 2] input u: float32[$d, $c] "
       "y = ScatterNd(x, i, u, reduction=maximum, wraps=true)",
     -2, 1},
    {X "constant i: int64[2, 2, 3] = [1,1,2, 1,1,3, 1,2,2, 1,2,3] input u: float32[2, 2] "
       "y = ScatterNd(x, i, u)"},
    {X "constant i: int64[2, 2] = [0, 1, 1, 1] input u: float32[2, $c] "
       "y = ScatterNd(x, i, u, reduction=product)"},
    {INTEGERS "input off: float32[] input on: float32[] "
              "y = OneHot(x, off, on, axis=1, count=$c, wraps=true)",
     -6, 6},
    {X "input n: int64[$b] y = ReverseSequence(x, n)", 0, 2},
    {X "input n: int64[$a] y = ReverseSequence(x, n, batch_first=true)", 0, 3},

    {IMAGE "y = Resize(x, shape=[$a, 6, $c * 17 // 10, $d // 2], axes=[2, 3], "
           "scales=[0, 0, 1.7, 0.5], interpolation=linear, coordinates=half_pixel_symmetric)"},
    {"input x: uint8[$c, $d] "
     "y = Resize(x, shape=[$c, 2 * $d], axes=[1], interpolation=linear)",
     0, 255},
    {REGIONS "y = RoiAlign(x, b, i, kernel=[2, 3], scale=2, size=2, reduction=mean, "
             "coordinates=half_pixel)",
     0, 1},
    {REGIONS "y = RoiAlign(x, b, i, kernel=[3, 2], scale=0.7, size=3, reduction=maximum)", 0, 1},
    {REGIONS "y = RoiPool(x, b, i, kernel=[2, 3], scale=6)", 0, 1},
    {"input x: float32[$a, 2, $b, $c, $e] input g: float32[$a, 2, $d, 3, 3] "
     "y = GridSample(x, g, interpolation=linear, coordinates=half_pixel)"},
    {"input x: float32[$a, 12, 2] y = Dft(x)"},
    {"input x: float32[$a, $b, 8, 2] y = Dft(x, reverse=true)"},

    {TIME_FIRST CELL(1, 2) "y, z = Rnn(x, w, r, u, activation=relu) output z"},
    {BATCH_FIRST CELL(2, 2) "y, z = Rnn(x, w, r, u, v, n, h, direction=both, batch_first=true) "
                            "output z",
     0, 5},
    {TIME_FIRST CELL(2, 6) "y, z = Gru(x, w, r, u, v, n, h, direction=both, "
                           "gate_activation=sigmoid, limit=2) output z",
     0, 5},
    {BATCH_FIRST CELL(1, 6) "y, z = Gru(x, w, r, u, v, direction=backward, batch_first=true, "
                            "gate_activation=hard_sigmoid, alpha=0.2, reset_after=true) output z"},
    {TIME_FIRST CELL(1, 8) "y, z, c = Lstm(x, w, r, gate_activation=sigmoid) output z output c"},
    {BATCH_FIRST CELL(2, 8) "input p: float32[2, 6] first = Negate(h) "
                            "y, z, c = Lstm(x, w, r, u, v, n, h, first, p, direction=both, "
                            "batch_first=true, gate_activation=sigmoid, limit=3, high=1) "
                            "output z output c",
     0, 5},

    {X "y, z = Split(x, axis=2, dims=[2, $c - 2]) output z"},
    {X "input i: int64[2] input u: float32[$a, 2, $c] y = Scatter(x, i, u, axis=1, wraps=true)", -3,
     2},
    {"input x: float32[$a, $b, 64] y = RoundBlocks(x)"},
    {X "y = Tile(x, shape=[2 * $a, $b, 3 * $c])"},
    {X "y = Pad(x, before=[0, 2, 1], after=[1, 0, 3], pad_mode=reflect)"},
    {X "y = Pad(x, before=[0, 2, 1], after=[1, 0, 3], pad_mode=symmetric)"},
    {X "y = Pad(x, before=[0, 2, 1], after=[1, 0, 3], pad_mode=edge)"},
    {X "y = Pad(x, before=[0, 2, 1], after=[1, 0, 3], pad_mode=wrap)"},
    {X "input z: float32[$d] y = Pad(x, before=[0, 9, $d], after=[$c, 0, 11], pad_mode=reflect)"},
    {X "input z: float32[$d] y = Pad(x, before=[0, 9, $d], after=[$c, 0, 11], pad_mode=symmetric)"},
    {X "input z: float32[$d] y = Pad(x, before=[0, 9, $d], after=[$c, 0, 11], pad_mode=wrap)"},
    {INTEGERS "input z: int32[$c] y = And(x, z)", INT32_MIN, INT32_MAX},
    {INTEGERS "input z: int32[$c] y = Or(x, z)", INT32_MIN, INT32_MAX},
    {X "input start: float32[] input step: float32[] y = Range(start, step, count=$c)"},
    {X "y = Clip(x, low=-0.5, high=1)", .is_optional = true},
    {"input c: bool[$b, 1] input x: bool[$a, 1, $c] input z: bool[$c] y = Select(c, x, z)", 0, 1},
    {X "y = LeakyRelu(x, alpha=0.3)"},
    {X "y = Elu(x, alpha=1.5, scale=0.7)"},
    {X "y = HardSigmoid(x, alpha=0.3, beta=0.4)"},
    {X "y = Gelu(x, approximate=true)"},
    {X "y: int8(scale=0.0125, zero_point=-3) = Quantize(x)"},
    {"input x: uint8[$a, 3](scale=[0.5, 2, 3], zero_point=[1, 9, 200], axis=1) y = Dequantize(x)",
     0, 255},
    {PIXELS "input w: float32[4, 6] input b: float32[4] y = Dense(x, w, b)"},
    {IMAGE "y = Pool(x, kernel=[2, 3], strides=[2, 1], pads_after=[1, 1], reduction=mean)",
     .needs_known_sizes = true},
    {PIXELS "y = Pool(x, kernel=[3, 2], dilations=[1, 2], reduction=maximum, channels_last=true)"},
    {IMAGE "y = ArgMaxPool(x, kernel=[2, 3], strides=[2, 1], pads_before=[1, 1])",
     .needs_known_sizes = true},
    {"input x: float32[$a, 2, $c, $d, $e] input w: float32[3, 2, 2, 3, 1] input b: float32[3] "
     "y = Conv(x, w, b, strides=[2, 1, 2], pads_before=[1, 0, 1])"},
    {IMAGE "input w: float32[4, 3, 2, 3] input b: float32[4] "
           "y = ConvTranspose(x, w, b, groups=2, strides=[2, 3], pads_before=[1, 0])"},
};

static double next_fraction(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (double)(*state >> 11) * 0x1p-53;
}

static Dim size_of_symbol(void *context, Dim symbol) {
    return dim_of(sizes_by_letter[dim_view(context, symbol).name[0] - 'a']);
}

static Tensor *random_inputs(const Graph *graph, const Case *test) {
    Context *context = graph->context;
    Tensor *inputs = NEW_ARRAY(context->arena, Tensor, graph->inputs.count);
    uint64_t state = 1;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Type *type = &graph->inputs.items[i]->type;
        int64_t sizes[MAX_RANK];
        for (int axis = 0; axis < type->shape.rank; axis++)
            sizes[axis] =
                dim_value(dim_substitute(context, type->shape.dims[axis], size_of_symbol, context));
        Tensor reals = tensor_allocate(context, ELEMENT_FLOAT64, type->shape.rank, sizes);
        double *numbers = tensor_memory(&reals);
        double choices = (double)(test->high - test->low + 1);
        for (int64_t at = 0; at < tensor_count(&reals); at++)
            numbers[at] = element_is_float(type->element)
                              ? 4 * next_fraction(&state) - 2
                              : (double)test->low + floor(choices * next_fraction(&state));
        inputs[i] = tensor_converted(context, &reals, type->element);
        buffer_retain(inputs[i].buffer);
    }
    return inputs;
}

static const char *text_of_case(Context *context, const Case *test, bool is_symbolic) {
    Text text = {.arena = context->arena};
    text_append(&text, "nnf 1 ");
    for (const char *at = test->graph; *at; at++) {
        if (*at != '$')
            text_append_bytes(&text, at, 1);
        else if (!is_symbolic)
            text_format(&text, "%d", (int)sizes_by_letter[*++at - 'a']);
    }
    text_append(&text, " output y");
    return text_string(&text);
}

static void require_results(const Graph *graph, const Tensor *inputs, const Tensor *expected) {
    const Tensor *results = graph_run(graph, inputs, NULL);
    for (int i = 0; i < graph_output_count(graph); i++) {
        Type made = type_of_tensor(&results[i]);
        Type wanted = type_of_tensor(&expected[i]);
        REQUIRE(graph->context, type_equal(&made, &wanted), "output %d has another type", i);
        for (int64_t at = 0; at < tensor_count(&results[i]); at++) {
            double a = tensor_real(&expected[i], at);
            double b = tensor_real(&results[i], at);
            REQUIRE(graph->context,
                    a == b || fabs(a - b) <= 2e-5 * (1 + fabs(a)) || (isnan(a) && isnan(b)),
                    "output %d has %g at %d, not %g", i, b, (int)at, a);
        }
    }
}

static bool decompose(Node *node) {
    const OperatorRule *rule = operator_rule(node->op);
    Builder builder = builder_before(node);
    Value *parts = rule->decompose ? rule->decompose(&builder, node) : NULL;
    for (int i = 0; parts && i < node->output_count; i++)
        REQUIRE(builder.context, type_equal(&value_item(parts, i)->type, &node->outputs[i]->type),
                "a decomposition of %s gives %s for %s", operators[node->op].name,
                type_text(builder.context, &value_item(parts, i)->type),
                type_text(builder.context, &node->outputs[i]->type));
    if (parts)
        node_replace(node, parts);
    return parts != NULL;
}

static Graph *reread(const Graph *graph, Text *text) {
    NamedTensors stored = {0};
    graph_print(text, graph, &stored);
    return stored.count ? NULL : nnf_parse(graph->context, text_string(text));
}

// The graph must also survive the text form, unless it needs a second file.
static void require_round_trip(const Graph *graph, const Tensor *inputs, const Tensor *expected) {
    Text text = {.arena = graph->context->arena};
    const Graph *copy = reread(graph, &text);
    if (copy)
        require_results(copy, inputs, expected);
}

typedef struct {
    Context *context;
    const Case *test;
    bool is_symbolic;
    Operator op;
} Trial;

static void run_trial(void *argument) {
    Trial *trial = argument;
    Context *context = trial->context;
    Graph *graph = nnf_parse(context, text_of_case(context, trial->test, trial->is_symbolic));
    const Tensor *inputs = random_inputs(graph, trial->test);
    const Tensor *expected = graph_run(graph, inputs, NULL);
    require_round_trip(graph, inputs, expected);
    Node *node = graph_output(graph, graph_output_count(graph) - 1)->producer;
    if (!node && trial->test->is_optional)
        return;
    REQUIRE(context, node, "the node under test was simplified away");
    trial->op = node->op;
    bool has_changed = decompose(node);
    REQUIRE(context,
            has_changed || trial->test->is_optional ||
                (trial->is_symbolic && trial->test->needs_known_sizes),
            "it does not decompose");
    require_results(graph, inputs, expected);
    require_round_trip(graph, inputs, expected);
}

static bool has_case[OP_COUNT];
static int failure_count;

static void check_case(const Case *test) {
    for (int is_symbolic = 0; is_symbolic < 2; is_symbolic++) {
        Trial trial = {context_create(), test, is_symbolic, OP_RESULT};
        if (!context_guard(trial.context, run_trial, &trial)) {
            print_error("%s\n    at %s sizes: %s\n", test->graph, is_symbolic ? "free" : "known",
                        trial.context->message);
            failure_count++;
        }
        has_case[trial.op] = true;
        context_destroy(trial.context);
    }
}

static void check_resizes(Arena *arena) {
    static const char *const filters[] = {"rounding=floor",
                                          "rounding=ceil",
                                          "rounding=half_down",
                                          "rounding=half_up",
                                          "interpolation=linear",
                                          "interpolation=linear, antialias=true",
                                          "interpolation=cubic, alpha=-0.75",
                                          "interpolation=cubic, alpha=-0.5, exclusive=true",
                                          "interpolation=cubic, alpha=-0.5, antialias=true"};
    const char *const *coordinates = attribute_choices(&attribute_fields[ATTRIBUTE_coordinates]);
    for (; *coordinates; coordinates++) {
        for (size_t i = 0; i < COUNT_OF(filters); i++) {
            const char *graph = string_format(
                arena,
                IMAGE "y = Resize(x, shape=[$a - 1, 6, 2 * $c + 1, $d - 4], axes=[0, 2, 3], "
                      "coordinates=%s, %s)",
                *coordinates, filters[i]);
            check_case(&(Case){graph});
        }
    }
}

static void check_grid_samples(Arena *arena) {
    static const char *const outsides[] = {"constant", "edge", "reflect"};
    const char *const *interpolation =
        attribute_choices(&attribute_fields[ATTRIBUTE_interpolation]);
    for (; *interpolation; interpolation++) {
        for (size_t i = 0; i < 2 * COUNT_OF(outsides); i++) {
            const char *graph = string_format(
                arena,
                IMAGE "input g: float32[$a, $b, $e, 2] y = GridSample(x, g, "
                      "interpolation=%s, pad_mode=%s, coordinates=%s)",
                *interpolation, outsides[i / 2], i % 2 ? "half_pixel" : "align_corners");
            check_case(&(Case){graph});
        }
    }
}

static void parse_only(void *argument) {
    const Trial *trial = argument;
    nnf_parse(trial->context, text_of_case(trial->context, trial->test, false));
}

// The elementwise operators that need no attribute, on every kind of number that they take.
static void check_elementwise(Context *context, Operator op) {
    static const Case kinds[] = {{"float32"}, {"int32", 1, 9}, {"int32", -9, -1}, {"bool", 0, 1}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        Case test = kinds[i];
        test.is_optional = true;
        bool is_logical =
            op == OP_NOT || (op >= OP_AND && op <= OP_XOR) || operator_has(op, COMPARES);
        bool takes_count = op == OP_SHIFT_LEFT || op == OP_SHIFT_RIGHT || op == OP_POWER;
        if ((test.low < 0 && takes_count) || (string_equal(test.graph, "bool") && !is_logical))
            continue;
        test.graph = string_format(
            context->arena, "input x: %s[$a, $b, $c] input z: %s[$c] y = %s(%s)", test.graph,
            test.graph, operators[op].name, operators[op].most_inputs == 1 ? "x" : "x, z");
        if (attempt(context, parse_only, &(Trial){context, &test}))
            check_case(&test);
    }
}

TEST(every_decomposition_gives_the_evaluated_result) {
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_case(&cases[i]);
    check_resizes(context->arena);
    check_grid_samples(context->arena);
    for (Operator op = 0; op < OP_COUNT; op++) {
        const OperatorRule *rule = operator_rule(op);
        if (!has_case[op] && rule->decompose && operator_has(op, ELEMENTWISE) &&
            operators[op].most_inputs <= 2)
            check_elementwise(context, op);
        if (rule->evaluate && rule->decompose && !has_case[op]) {
            print_error("%s has no case\n", operators[op].name);
            failure_count++;
        }
    }
    assert_int_equal(failure_count, 0);
}

RUN_TESTS(cmocka_unit_test(every_decomposition_gives_the_evaluated_result))
