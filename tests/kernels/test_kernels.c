// Every kernel in a small program, against a reference that shares no code with it.
//
// For float32 the reference is the interpreter on the same graph in float64, where it has plain
// loops. For quantized numbers it is the dequantized graph. The test fails if a kernel has no case.
#include "base/random.h"
#include "codegen/program.h"
#include "codegen/target.h"
#include "formats/nnf/nnf.h"
#include "passes/legalize/quantized.h"
#include "passes/pipeline.h"
#include "support/unit.h"
#include "verify/difference.h"

#include <math.h>
#include <stdlib.h>

// In a graph, ~ is float32 or float64, and <N> is N numbers from -1 to 1, or <Nq> from -7 to 7.
// Real inputs go from -2 to 2 and plain integers from 1 to 4. No size fits a vector's width.
#define IMAGE(channels) "input x: ~[2, 9, 11, " #channels "] "
#define WEIGHTS(outputs, inputs, side, count)                                                      \
    "constant w: ~[" #outputs "," #inputs "," #side "," #side "] = <" #count                       \
    "> constant b: ~[" #outputs "] = <" #outputs "> "
#define CONV(attributes) "y = Conv(x, w, b, channels_last=true, " attributes ")"
#define PADS "pads_before=[1, 1], pads_after=[1, 1]"
#define ROWS "input x: ~[3, 37] "
#define BYTES(scale) "int8[2, 9, 11, 5](scale=" #scale ", zero_point=-3)"
#define SHORTS "int16[2, 9, 11, 5](scale=0.001)"
#define BYTE_PAIR "input x: " BYTES(0.1) " input z: " BYTES(0.07) " y: " BYTES(0.3)
#define BYTE_WEIGHTS(inputs, count)                                                                \
    " constant w: int8[5, " #inputs ", 3, 3](scale=0.02) = <" #count "q> "
#define NARROW(weights) "input x: float32[3, 37] constant n: " weights " "
#define ROUNDED(weights)                                                                           \
    "input x: float32[11, 64] constant w: " weights " r = RoundBlocks(x) y = Dense(r, w)"
#define CELL(rows, count)                                                                          \
    "input x: ~[4, 2, 5] constant w: ~[1, " #rows ", 5] = <" #count "> constant r: ~[1, " #rows    \
    ", 5] = <" #count "> "

static const char *const cases[] = {
    IMAGE(5) WEIGHTS(19, 5, 3, 855) CONV(PADS ", strides=[2, 1]"),
    IMAGE(5) "input w: ~[19, 5, 1, 1] input b: ~[19] " CONV("groups=1"),
    IMAGE(37) WEIGHTS(1, 37, 3, 333) CONV(PADS),
    IMAGE(19) WEIGHTS(19, 1, 3, 171) CONV(PADS ", groups=19"),
    "input x: ~[1, 17, 19, 48] " WEIGHTS(48, 48, 3, 20736) CONV(PADS),
    IMAGE(19) "y = Pool(x, kernel=[3, 2], reduction=mean, channels_last=true, " PADS ")",
    IMAGE(19) "y = Pool(x, kernel=[3, 2], strides=[2, 2], reduction=maximum, channels_last=true)",
    CELL(20, 100) "y, h, c = Lstm(x, w, r, gate_activation=sigmoid)",
    CELL(15, 75) "y, h = Gru(x, w, r, gate_activation=sigmoid, reset_after=true)",
    "input x: ~[1, 29, 11, 5] " WEIGHTS(
        5, 5, 3,
        225) "a = Conv(x, w, b, channels_last=true) c = Conv(a, w, b, channels_last=true, " PADS
             ") y = Conv(c, w, b, channels_last=true, strides=[2, 2])",
    "input x: ~[2, 3, 21, 5] input k: ~[2, 3, 37, 5] input v: ~[2, 3, 37, 7] y = Attention(x, k, "
    "v, scale=0.4)",
    IMAGE(19) "a = Tanh(x) b = Abs(x) c = Concat(a, b, axis=3) y = ChannelShuffle(c, axis=3, "
              "groups=2)",
    ROWS "y = Reduce(x, axes=[1], reduction=sum)",
    "input x: ~[2, 4, 9, 5] input k: ~[2, 2, 37, 5] input m: bool[9, 20] constant f: bool[9, 17] = "
    "false all = Concat(m, f, axis=1) y = Attention(x, k, k, all, scale=0.4)",
    ROWS "y = Softmax(x, axes=[1])",
    ROWS "constant s: ~[37] = <37> y = LayerNorm(x, s, s, axes=[1], epsilon=0.01)",
    ROWS "y, z = TopK(x, axis=1, count=5) output z",
    ROWS "y = Gelu(x, approximate=true)",
    ROWS "y = Transpose(x, permutation=[1, 0])",
    ROWS "y = Cast(x, element=int32)",
    ROWS "input c: bool[37] input z: ~[3, 1] y = Select(c, x, z)",
    ROWS "input i: int32[5] y = Gather(x, i, axis=1)",
    "input x: ~[5, 37] input i: int32[1, 1] input u: ~[1, 37] y = ScatterNd(x, i, u)",
    "input x: ~[3, 5, 37] input i: int32[1] input u: ~[3, 1, 37] y = Scatter(x, i, u, axis=1)",
    "input x: ~[3, 1] state s: ~[3, 37] = 0 all = Concat(s, x, axis=1) y = Tanh(all) "
    "n = Slice(all, starts=[0, 1], shape=[3, 37], steps=[1, 1]) update s = n",
    "input x: ~[37, 4] input s: ~[37] constant t: ~[] = 0.3 "
    "y, n = NonMaxSuppression(x, s, t, t, size=9) output n",
    "input x: float64[3, 37] y = Reduce(x, axes=[1], reduction=sum)",
    "input x: float64[3, 37] y = ArgReduce(x, axis=1, reduction=maximum)",
    "input x: int64[3, 37] y = Reduce(x, axes=[0], reduction=product)",
    "input x: int64[3, 37] y = ArgReduce(x, axis=1, reduction=minimum)",
    ROWS "input v: ~[] c = Equal(v, v) y: ~[3, 37] = If(c, x) { input a: ~[3, 37] output a } "
         "{ input a: ~[3, 37] f: ~[3, 37] = Fail(text=\"no\") output f }",

    NARROW("int4[5, 37](scale=0.1) = <185q> w = Dequantize(n)") "y = Dense(x, w)",
    "input x: float32[3, 64] constant n: int4[5, 64](scale=0.1) = <320q> w = Dequantize(n) y = "
    "Dense(x, w)",
    NARROW("int8[5, 37](scale=0.1) = <185q> w = Dequantize(n)") "y = Dense(x, w)",
    ROUNDED("int4[2, 64](axis=1, block_size=32, scale=[0.5, 0.25, 1, 0.75]) = <128q>"),
    ROUNDED("int8[2, 64](axis=0, scale=[0.5, 0.75]) = <128q>") " output r",
    NARROW("float16[5, 37] = <185q> w = Cast(n, element=float32)") "y = Dense(x, w)",
    NARROW("int8[1, 12, 3](scale=0.1) = <36q> w = Dequantize(n)") "a = Reshape(x, shape=[37, 1, "
                                                                  "3]) y, h, c = Lstm(a, w, w, "
                                                                  "gate_activation=sigmoid)",
    "input x: float32[1, 30, 30, 8] constant n: int8[19, 8, 3, 3](scale=0.1) = <1368q> w = "
    "Dequantize(n) y = Conv(x, w, channels_last=true)",
    "input x: " BYTES(0.1) " y: int8[2, 1, 1, 5](scale=0.05) = Reduce(x, axes=[1, 2], "
                           "reduction=mean, keep_dims=true)",
    "input x: " BYTES(
        0.01) " y: int8[2, 9, 11, 5](scale=0.00390625, zero_point=-128) = Softmax(x, axes=[3])",
    "input x: float32[2, 9, 11, 5] y: " BYTES(0.01) " = Quantize(x)",
    "input x: " BYTES(0.1) " y = Dequantize(x)",
    "input x: " BYTES(0.03) " y: " BYTES(0.01) " = Tanh(x)",
    "input x: " BYTES(0.1) " y = Pool(x, kernel=[2, 3], reduction=mean, channels_last=true)",
    BYTE_PAIR " = Add(x, z)",
    BYTE_PAIR " = Subtract(x, z)",
    BYTE_PAIR " = Multiply(x, z)",
    "input x: " BYTES(0.1)
        BYTE_WEIGHTS(5, 225) "y: " BYTES(0.1) " = Conv(x, w, channels_last=true, " PADS ")",
    "input x: int8[2, 9, 11, 19](scale=0.1) constant w: int8[19, 1, 3, 3](scale=0.02) = <171q> "
    "y: int8[2, 9, 11, 19](scale=0.1) = Conv(x, w, groups=19, channels_last=true, " PADS ")",
    "input x: float32[2, 9, 11, 5] y: " SHORTS " = Quantize(x)",
    "input x: " SHORTS " y = Dequantize(x)",
    "input x: " SHORTS " y = Clip(x, low=-1, high=2)",
    "input x: " SHORTS BYTE_WEIGHTS(5, 225) "y: " SHORTS " = Conv(x, w, channels_last=true, " PADS
                                            ")",
};

static bool is_reached[KERNEL_COUNT];
static int failure_count;

// From -1 to 1, and exact in float32.
static double random_unit(uint64_t *seed) {
    return (double)(random_bits(seed) % 2049) / 1024 - 1;
}

static Graph *graph_of(Context *context, const char *pattern, const char *real) {
    Text text = {.arena = context->arena};
    uint64_t seed = 1;
    text_append(&text, "nnf 2 ");
    for (const char *next = pattern; *next; next++) {
        if (*next == '<') {
            char *end;
            long count = strtol(next + 1, &end, 10);
            for (long i = 0; i < count; i++)
                text_format(&text, "%s%.10g", i ? ", " : "[",
                            *end == 'q' ? round(7 * random_unit(&seed)) + 0.0 : random_unit(&seed));
            text_append(&text, "]");
            next = strchr(next, '>');
        } else if (*next == '~') {
            text_append(&text, real);
        } else {
            text_append_bytes(&text, next, 1);
        }
    }
    text_append(&text, " output y");
    return nnf_parse(context, text_string(&text));
}

static Tensor *inputs_of(const Graph *graph) {
    Context *context = graph->context;
    Tensor *inputs = NEW_ARRAY(context->arena, Tensor, graph->inputs.count);
    uint64_t seed = 2;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Type *type = &graph->inputs.items[i]->type;
        int64_t sizes[MAX_RANK];
        shape_required(context, &type->shape, sizes, "an input");
        Tensor reals = tensor_allocate(context, ELEMENT_FLOAT64, type->shape.rank, sizes);
        double *numbers = tensor_memory(&reals);
        for (int64_t at = 0; at < tensor_count(&reals); at++)
            numbers[at] = element_is_float(type->element) ? 2 * random_unit(&seed)
                          : type->quantization
                              ? (double)element_highest(type->element) * random_unit(&seed)
                              : (double)((int64_t)(random_bits(&seed) % 2) +
                                         (type->element != ELEMENT_BOOL) * (1 + at % 3));
        inputs[i] = tensor_converted(context, &reals, type->element);
        buffer_retain(inputs[i].buffer);
    }
    return inputs;
}

static void check_case_as(Context *context, const char *pattern, ProgramOptions options) {
    Graph *graph = graph_of(context, pattern, "float32"),
          *reference = graph_of(context, pattern, "float64");
    Pipeline pipeline =
        pipeline_for(context, program_target(context, (ProgramForms){true, true}), false);
    pipeline_run(&pipeline, graph, STAGE_FIT | STAGE_FINISH);
    const Program *program = program_create(graph, options);
    for (size_t i = 0; i < program->steps.count; i++)
        is_reached[program->steps.items[i].kernel] |= program->steps.items[i].kind == STEP_CALL;
    graph_dequantize(reference, INTERFACE_AS_STORED, false);
    const Tensor *wanted = graph_run(reference, inputs_of(reference), NULL);
    const Tensor *got = program_run(program, inputs_of(graph), NULL);
    for (int i = 0; i < graph_output_count(graph); i++) {
        const Type *type = &graph_output(graph, i)->type;
        Leniency leniency = {.slack = type->quantization ? 1 : 0};
        double error =
            numbers_difference(context, (Numbers){wanted[i]}, (Numbers){got[i]}, leniency).error;
        if (error > (type->element == ELEMENT_FLOAT32 ? 1e-5 : 1e-13)) {
            print_error("off by %g: %s\n", error, pattern);
            failure_count++;
        }
    }
}

static void check_case(Context *context, const char *pattern) {
    check_case_as(context, pattern, (ProgramOptions){processor_at(-1)});
    check_case_as(context, pattern,
                  (ProgramOptions){processor_at(-1), .saves_space = true, .workspace_goal = 1});
}

typedef struct {
    Context *context;
    const char *pattern;
    bool has_kernel;
} Candidate;

static void look_for_kernel(void *argument) {
    Candidate *candidate = argument;
    const Node *node = graph_of(candidate->context, candidate->pattern, "float32")->last;
    candidate->has_kernel = node && program_maps(node);
}

static void check_elementwise(Context *context, Operator op, const char *element) {
    static const char *const attributes[OP_COUNT] = {[OP_CLIP] = ", low=-1, high=1",
                                                     [OP_LEAKY_RELU] = ", alpha=0.1",
                                                     [OP_ELU] = ", alpha=1.5, scale=2",
                                                     [OP_HARD_SIGMOID] = ", alpha=0.4, beta=0.5"};
    Candidate candidate = {
        context,
        string_format(context->arena, "input x: %s[3, 37] input z: %s[37] y = %s(x%s%s)", element,
                      element, operators[op].name, operators[op].most_inputs == 2 ? ", z" : "",
                      attributes[op] ? attributes[op] : "")};
    if (attempt(context, look_for_kernel, &candidate) && candidate.has_kernel)
        check_case(context, candidate.pattern);
}

TEST(every_kernel_agrees_with_its_reference) {
    static const char *const elements[] = {"~", "float64", "int64", "bool"};
    context->threads = 3;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_case(context, cases[i]);
    for (Operator op = 0; op < OP_COUNT; op++)
        for (size_t i = 0; i < COUNT_OF(elements) && program_maps_operator(op); i++)
            check_elementwise(context, op, elements[i]);
    // What TFLite's integers make of a recurrence is far from its floats, so the tests of state and
    // of the quantizer hold these against LiteRT.
    is_reached[KERNEL_LSTM_INT8] = is_reached[KERNEL_GRU_INT8] = is_reached[KERNEL_SVDF_INT8] =
        true;
    for (Kernel kernel = 0; kernel < KERNEL_COUNT; kernel++) {
        if (!is_reached[kernel])
            print_error("%s has no case\n", kernel_infos[kernel].function);
        failure_count += !is_reached[kernel];
    }
    assert_int_equal(failure_count, 0);
}

// A member that its table lacks would be printed as zero.
static void check_fields(const char *type, const KernelField *fields, size_t size) {
    size_t end = 0, alignment = 1;
    for (const KernelField *field = fields; field->name; field++) {
        size_t own = field->size % sizeof(NnSize) ? sizeof(int32_t) : sizeof(NnSize);
        if (field->offset != end && field->offset != (end + own - 1) / own * own)
            print_error("%s lacks a field before %s\n", type, field->name), failure_count++;
        if (field->members)
            check_fields(field->name, field->members, field->size);
        alignment = MAXIMUM(alignment, own);
        end = field->offset + field->size * MAXIMUM(field->length, 1);
    }
    if (size - end >= alignment)
        print_error("%s lacks a field at its end\n", type), failure_count++;
}

TEST(the_tables_of_parameters_leave_nothing_out) {
    failure_count = 0;
    for (const KernelInfo *info = kernel_infos; info < kernel_infos + KERNEL_COUNT; info++)
        check_fields(info->parameter_type, info->fields, info->parameter_size);
    check_fields(band_info.parameter_type, band_info.fields, band_info.parameter_size);
    assert_int_equal(failure_count, 0);
}

RUN_TESTS(cmocka_unit_test(every_kernel_agrees_with_its_reference),
          cmocka_unit_test(the_tables_of_parameters_leave_nothing_out))
