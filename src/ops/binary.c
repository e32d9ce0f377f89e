// Elementwise operators of two operands, and Select.
#include "base/threads.h"
#include "build/shorthand.h"
#include "ops/ranges.h"
#include "ops/rule.h"

#include <string.h>
#include <tgmath.h>

#define FLOOR_MODULO(remainder, b)                                                                 \
    ((remainder) != 0 && ((remainder) < 0) != ((b) < 0) ? (remainder) + (b) : (remainder))
#define REAL_FORMULAS(X)                                                                           \
    X(ADD, a + b)                                                                                  \
    X(SUBTRACT, a - b)                                                                             \
    X(MULTIPLY, (a) * (b))                                                                         \
    X(DIVIDE, a / b)                                                                               \
    X(REMAINDER, fmod(a, b))                                                                       \
    X(FLOOR_DIVIDE, floor(a / b))                                                                  \
    X(FLOOR_MODULO, FLOOR_MODULO(fmod(a, b), b))                                                   \
    X(POWER, b == 2 ? a * a : pow(a, b))                                                           \
    X(MINIMUM, a < b || isnan(a) ? a : b)                                                          \
    X(MAXIMUM, a > b || isnan(a) ? a : b)                                                          \
    X(ATAN2, atan2(a, b))                                                                          \
    X(SQUARED_DIFFERENCE, (a - b) * (a - b))                                                       \
    X(PRELU, a < 0 ? a * b : a)

// Integers wrap. A zero divisor is refused beforehand, and -1 is kept from overflowing.
#define WRAPPING(a, operation, b) ((int64_t)((uint64_t)(a)operation(uint64_t)(b)))
#define QUOTIENT(a, b) ((b) == -1 ? WRAPPING(0, -, a) : (a) / (b))
#define REMAINDER(a, b) ((b) == -1 ? 0 : (a) % (b))
#define INTEGER_FORMULAS(X)                                                                        \
    X(ADD, WRAPPING(a, +, b))                                                                      \
    X(SUBTRACT, WRAPPING(a, -, b))                                                                 \
    X(MULTIPLY, WRAPPING(a, *, b))                                                                 \
    X(DIVIDE, QUOTIENT(a, b))                                                                      \
    X(REMAINDER, REMAINDER(a, b))                                                                  \
    X(FLOOR_DIVIDE, QUOTIENT(a, b) - (REMAINDER(a, b) != 0 && (a < 0) != (b < 0)))                 \
    X(FLOOR_MODULO, FLOOR_MODULO(REMAINDER(a, b), b))                                              \
    X(POWER, whole_power(a, b))                                                                    \
    X(MINIMUM, MINIMUM(a, b))                                                                      \
    X(MAXIMUM, MAXIMUM(a, b))                                                                      \
    X(SQUARED_DIFFERENCE, whole_power(WRAPPING(a, -, b), 2))                                       \
    X(PRELU, a < 0 ? WRAPPING(a, *, b) : a)                                                        \
    X(AND, (a) & (b))                                                                              \
    X(OR, a | b)                                                                                   \
    X(XOR, a ^ b)                                                                                  \
    X(SHIFT_LEFT, (uint64_t)b < 64 ? WRAPPING(a, <<, b) : 0)                                       \
    X(SHIFT_RIGHT, a >> MINIMUM((uint64_t)b, 63))

#define COMPARISONS(X)                                                                             \
    X(EQUAL, a == b)                                                                               \
    X(NOT_EQUAL, a != b)                                                                           \
    X(LESS, a < b)                                                                                 \
    X(LESS_EQUAL, a <= b)                                                                          \
    X(GREATER, a > b)                                                                              \
    X(GREATER_EQUAL, a >= b)

static int64_t whole_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t power = 1, square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        power *= bits & 1 ? square : 1;
    return (int64_t)power;
}

// One row of results. An operand's step is 1, or 0 where it is broadcast.
typedef void (*Loop)(void *results, const void *first, size_t first_step, const void *second,
                     size_t second_step, size_t count);

// Compilers vectorise a block, since its length and steps are constants and nothing overlaps.
enum { BLOCK = 16 };
#define DEFINE_LOOP(name, Result, Number, formula)                                                 \
    static inline void name##_span(void *restrict results, const Number *restrict first,           \
                                   size_t first_step, const Number *restrict second,               \
                                   size_t second_step, size_t count) {                             \
        for (size_t i = 0; i < count; i++) {                                                       \
            Number a = first[i * first_step], b = second[i * second_step];                         \
            ((Result *)results)[i] = (formula);                                                    \
        }                                                                                          \
    }                                                                                              \
    static void name(void *results, const void *first, size_t first_step, const void *second,      \
                     size_t second_step, size_t count) {                                           \
        const Number *a = first, *b = second;                                                      \
        size_t i = 0;                                                                              \
        for (; first_step && second_step && i + BLOCK <= count; i += BLOCK)                        \
            name##_span((Result *)results + i, a + i, 1, b + i, 1, BLOCK);                         \
        for (; first_step && !second_step && i + BLOCK <= count; i += BLOCK)                       \
            name##_span((Result *)results + i, a + i, 1, b, 0, BLOCK);                             \
        name##_span((Result *)results + i, a + i * first_step, first_step, b + i * second_step,    \
                    second_step, count - i);                                                       \
    }
#define X(op, formula)                                                                             \
    DEFINE_LOOP(float_##op, float, float, formula)                                                 \
    DEFINE_LOOP(double_##op, double, double, formula)
REAL_FORMULAS(X)
#undef X
#define X(op, formula) DEFINE_LOOP(integer_##op, int64_t, int64_t, formula)
INTEGER_FORMULAS(X)
#undef X
#define X(op, formula)                                                                             \
    DEFINE_LOOP(float_##op, uint8_t, float, formula)                                               \
    DEFINE_LOOP(double_##op, uint8_t, double, formula)                                             \
    DEFINE_LOOP(integer_##op, uint8_t, int64_t, formula)
COMPARISONS(X)
#undef X

#define X(op, formula) [OP_##op] = {float_##op, double_##op},
static const Loop real_loops[OP_COUNT][2] = {REAL_FORMULAS(X) COMPARISONS(X)};
#undef X
#define X(op, formula) [OP_##op] = integer_##op,
static const Loop integer_loops[OP_COUNT] = {INTEGER_FORMULAS(X) COMPARISONS(X)};
#undef X

static Shape broadcast_operands(const Inference *inference) {
    Shape shape = inference->inputs[0]->shape;
    for (int i = 1; i < inference->input_count; i++)
        shape = shape_broadcast(inference->context, &shape, &inference->inputs[i]->shape);
    return shape;
}

static void infer_binary(Inference *inference) {
    Operator op = inference->op;
    Element element = infer_shared_element(inference, 0, 2);
    bool is_logical = op == OP_AND || op == OP_OR || op == OP_XOR || op == OP_MINIMUM ||
                      op == OP_MAXIMUM || op == OP_ADD || op == OP_MULTIPLY ||
                      operator_has(op, COMPARES);
    REQUIRE(inference->context,
            element_is_float(element)
                ? real_loops[op][0] != NULL
                : integer_loops[op] && (is_logical || element != ELEMENT_BOOL),
            "%s is not defined for %s", operators[op].name, element_name(element));
    infer_output(inference, operator_has(op, COMPARES) ? ELEMENT_BOOL : element,
                 broadcast_operands(inference));
}

// Operands in row-major order, as rows of a result that is as flat as broadcasting allows.
typedef struct {
    int rank;
    int64_t sizes[MAX_RANK + 1];
    int64_t strides[2][MAX_RANK + 1];
} Rows;

// Axis 0 is the innermost.
static Rows plan_rows(const Evaluation *evaluation) {
    const Tensor *result = evaluation->outputs;
    Rows rows = {.rank = 1, .sizes = {1}};
    int64_t counts[2] = {1, 1};
    for (int axis = result->rank; axis-- > 0;) {
        if (result->sizes[axis] == 1)
            continue;
        int last = rows.rank - 1;
        int64_t strides[2];
        bool continues = true;
        for (int i = 0; i < 2; i++) {
            const Tensor *operand = evaluation->inputs[i];
            int own = axis - (result->rank - operand->rank);
            strides[i] = own >= 0 && operand->sizes[own] != 1 ? counts[i] : 0;
            counts[i] *= strides[i] ? result->sizes[axis] : 1;
            continues &= strides[i] == rows.strides[i][last] * rows.sizes[last];
        }
        if (rows.sizes[last] > 1 && continues) {
            rows.sizes[last] *= result->sizes[axis];
            continue;
        }
        last = rows.sizes[last] > 1 ? rows.rank++ : last;
        rows.sizes[last] = result->sizes[axis];
        rows.strides[0][last] = strides[0];
        rows.strides[1][last] = strides[1];
    }
    return rows;
}

// Refuses the integers for which the formulas, all in int64, have no right answer.
static void check_integers(Evaluation *evaluation, int index, const int64_t *integers) {
    Operator op = evaluation->op;
    bool is_divisor = index == 1 && (op == OP_DIVIDE || op == OP_REMAINDER ||
                                     op == OP_FLOOR_DIVIDE || op == OP_FLOOR_MODULO);
    bool wraps = op == OP_ADD || op == OP_SUBTRACT || op == OP_MULTIPLY || op == OP_AND ||
                 op == OP_OR || op == OP_XOR || op == OP_EQUAL || op == OP_NOT_EQUAL;
    bool may_misread = evaluation->inputs[index]->element == ELEMENT_UINT64 && !wraps;
    int64_t count = is_divisor || may_misread ? tensor_count(evaluation->inputs[index]) : 0;
    for (int64_t i = 0; i < count; i++) {
        REQUIRE(evaluation->context, !is_divisor || integers[i], "an integer is divided by zero");
        if (may_misread && integers[i] < 0)
            fail_at_limit(evaluation->context,
                          "nnferry can't compute this with a uint64 of 2^63 or more");
    }
}

typedef struct {
    Loop loop;
    Rows rows;
    const uint8_t *operands[2];
    uint8_t *results;
    size_t size, result_size;
} Zip;

// The results from `begin` up to `end`, which may lie within rows.
static void zip_range(void *argument, size_t begin, size_t end, int worker) {
    const Zip *zip = argument;
    const Rows *rows = &zip->rows;
    int64_t position[MAX_RANK + 1] = {0}, offsets[2] = {0, 0};
    for (int64_t axis = 0, rest = (int64_t)begin; rest > 0; rest /= rows->sizes[axis++]) {
        position[axis] = rest % rows->sizes[axis];
        for (int i = 0; axis > 0 && i < 2; i++)
            offsets[i] += position[axis] * rows->strides[i][axis];
    }
    for (size_t length; begin < end; begin += length, position[0] = 0) {
        const uint8_t *starts[2];
        for (int i = 0; i < 2; i++)
            starts[i] = zip->operands[i] +
                        (size_t)(offsets[i] + position[0] * rows->strides[i][0]) * zip->size;
        length = MINIMUM((size_t)(rows->sizes[0] - position[0]), end - begin);
        zip->loop(zip->results + begin * zip->result_size, starts[0], (size_t)rows->strides[0][0],
                  starts[1], (size_t)rows->strides[1][0], length);
        for (int axis = 1; axis < rows->rank; axis++) {
            bool wraps = ++position[axis] == rows->sizes[axis];
            for (int i = 0; i < 2; i++)
                offsets[i] += rows->strides[i][axis] * (wraps ? 1 - rows->sizes[axis] : 1);
            if (!wraps)
                break;
            position[axis] = 0;
        }
    }
}

static void evaluate_binary(Evaluation *evaluation) {
    Element element = type_real_element(evaluation->input_types[0]);
    bool is_real = element_is_float(element), is_double = element == ELEMENT_FLOAT64;
    Loop loop = is_real ? real_loops[evaluation->op][is_double] : integer_loops[evaluation->op];
    Element working = !is_real ? ELEMENT_INT64 : is_double ? ELEMENT_FLOAT64 : ELEMENT_FLOAT32;
    Element made = operator_has(evaluation->op, COMPARES) ? ELEMENT_BOOL : working;
    const uint8_t *operands[2];
    for (int i = 0; i < 2; i++) {
        operands[i] = evaluation_input(evaluation, i, working);
        if (!is_real)
            check_integers(evaluation, i, (const int64_t *)operands[i]);
    }
    uint8_t *results = evaluation_output(evaluation, 0, made);

    Zip zip = {loop,    plan_rows(evaluation), {operands[0], operands[1]},
               results, element_size(working), element_size(made)};
    size_t count = (size_t)tensor_count(evaluation->outputs);
    if (elements_are_worth_sharing(count))
        parallel_for(evaluation->context, count, zip_range, &zip);
    else
        zip_range(&zip, 0, count, 0);
}

// x + 0, x - 0, x * 1, x / 1 and x ^ 1 are x.
static Value *simplify_binary(Builder *builder, const NodeSpec *spec, const Type *results) {
    Operator op = spec->op;
    bool is_additive = op == OP_ADD || op == OP_SUBTRACT;
    if (!is_additive && op != OP_MULTIPLY && op != OP_DIVIDE && op != OP_POWER)
        return NULL;
    for (int i = operator_has(op, COMMUTES) ? 0 : 1; i < 2; i++) {
        double real;
        // A larger constant is a parameter that merely has this value for now.
        const Value *operand = spec->inputs[i];
        if (operand->constant && tensor_count(operand->constant) == 1 &&
            value_is_uniform(operand, &real) && real == (is_additive ? 0 : 1) &&
            type_equal(&spec->inputs[1 - i]->type, results))
            return spec->inputs[1 - i];
    }
    return NULL;
}

#define APPLY(op, ...) BUILD(builder, OP_##op, __VA_ARGS__)
#define WITH(op, x, real) build_with_scalar(builder, OP_##op, x, real)

static Value *build_floor_quotient(Builder *builder, Value *a, Value *b) {
    Value *quotient = APPLY(DIVIDE, a, b);
    if (element_is_float(a->type.element))
        return APPLY(FLOOR, quotient);
    if (element_kind(a->type.element) == KIND_UNSIGNED)
        return quotient;
    Value *is_inexact = APPLY(NOT_EQUAL, APPLY(MULTIPLY, quotient, b), a);
    Value *is_negative = WITH(LESS, a, 0);
    Value *is_too_high = APPLY(AND, is_inexact, APPLY(XOR, is_negative, WITH(LESS, b, 0)));
    return APPLY(SUBTRACT, quotient, build_cast(builder, is_too_high, a->type.element));
}

// Whether the sign bit is set: the reciprocal shows that of a zero.
static Value *build_has_sign(Builder *builder, Value *x) {
    return WITH(LESS, APPLY(ADD, x, build_scalar_with(builder, OP_DIVIDE, 1, x)), 0);
}

// For operands that are not both infinite.
static Value *build_atan2(Builder *builder, Value *y, Value *x) {
    Value *is_level = WITH(EQUAL, y, 0);
    Value *angle = APPLY(SELECT, is_level, y, APPLY(ATAN, APPLY(DIVIDE, y, x)));
    Value *backward = build_scalar_like(builder, y, -M_PI);
    Value *forward = build_scalar_like(builder, y, M_PI);
    Value *turned = APPLY(ADD, angle, APPLY(SELECT, build_has_sign(builder, y), backward, forward));
    return APPLY(SELECT, build_has_sign(builder, x), turned, angle);
}

// Whether a - floor(a / b) * b is exact. Otherwise the quotient or the product is rounded, and the
// result may be off by all of b.
static bool modulo_is_exact(const Value *a, const Value *b) {
    Element element = a->type.element;
    double divisor = 0;
    int exponent = 0;
    if (!element_is_float(element) || (value_is_uniform(b, &divisor) && fabs(divisor) >= 1 &&
                                       fabs(frexp(divisor, &exponent)) == 0.5))
        return true;
    RealRange p = value_range(a), q = value_range(b);
    return range_fits((RealRange){2 * p.low, 2 * p.high, p.is_whole}, element) &&
           range_fits((RealRange){2 * q.low, 2 * q.high, q.is_whole}, element);
}

// The remainder with the dividend's sign, from that with the divisor's.
static Value *build_remainder(Builder *builder, Value *a, Value *b) {
    if (element_is_float(a->type.element)) {
        Value *size = APPLY(ABS, a);
        size = APPLY(FLOOR_MODULO, size, APPLY(ABS, b));
        return APPLY(MULTIPLY, size, APPLY(SIGN, a));
    }
    // The lowest integer has no absolute value.
    Value *rest = APPLY(FLOOR_MODULO, a, b);
    if (value_range(a).low >= 0 && value_range(b).low >= 0)
        return rest;
    Value *is_negative = WITH(LESS, a, 0);
    Value *has_crossed = APPLY(XOR, is_negative, WITH(LESS, b, 0));
    has_crossed = APPLY(AND, has_crossed, WITH(NOT_EQUAL, rest, 0));
    return APPLY(SELECT, has_crossed, APPLY(SUBTRACT, rest, b), rest);
}

// A shift as a product or a quotient. It takes two steps, because the whole factor may not fit the
// element. An amount out of range shifts every bit out.
static Value *build_shift(Builder *builder, Operator op, Value *a, Value *b) {
    Element element = a->type.element;
    int bits = element_bits(element);
    int64_t powers[33];
    for (int i = 0; i <= bits / 2; i++)
        powers[i] = INT64_C(1) << i;
    Value *table = build_integers(builder, element, &SHAPE(dim_of(bits / 2 + 1)), powers);
    b = build_cast(builder, b, bits < 32 ? ELEMENT_INT32 : ELEMENT_INT64);
    Value *is_in_range = APPLY(AND, build_with_scalar(builder, OP_GREATER_EQUAL, b, 0),
                               build_with_scalar(builder, OP_LESS, b, bits));
    b = build_cast(builder, APPLY(SELECT, is_in_range, b, build_scalar_like(builder, b, bits)),
                   ELEMENT_INT32);
    Value *first = build_with_scalar(builder, OP_MINIMUM, b, bits >> 1);
    Value *amounts[] = {first, APPLY(SUBTRACT, b, first)};
    for (size_t i = 0; i < COUNT_OF(amounts); i++) {
        Value *factor = APPLY(GATHER, table, amounts[i]);
        a = op == OP_SHIFT_LEFT ? APPLY(MULTIPLY, a, factor) : APPLY(FLOOR_DIVIDE, a, factor);
    }
    return a;
}

// a + b = (a ^ b) + 2 (a & b). Taken of the halves, it can't overflow.
static Value *build_bitwise_and(Builder *builder, Value *a, Value *b) {
    Value *halves[] = {WITH(SHIFT_RIGHT, a, 1), WITH(SHIFT_RIGHT, b, 1)};
    Value *sum = APPLY(ADD, halves[0], halves[1]);
    Value *upper = APPLY(SUBTRACT, sum, APPLY(XOR, halves[0], halves[1]));
    Value *lowest = WITH(FLOOR_MODULO, a, 2);
    return APPLY(ADD, upper, APPLY(MULTIPLY, lowest, WITH(FLOOR_MODULO, b, 2)));
}

static Value *decompose_binary(Builder *builder, const Node *node) {
    Value *a = node_input(node, 0), *b = node_input(node, 1), *part;
    switch (node->op) {
    case OP_FLOOR_DIVIDE:
        return build_floor_quotient(builder, a, b);
    case OP_FLOOR_MODULO:
        if (!modulo_is_exact(a, b))
            return NULL;
        return APPLY(SUBTRACT, a, APPLY(MULTIPLY, APPLY(FLOOR_DIVIDE, a, b), b));
    case OP_REMAINDER:
        return build_remainder(builder, a, b);
    case OP_ATAN2:
        return build_atan2(builder, a, b);
    case OP_SQUARED_DIFFERENCE:
        part = APPLY(SUBTRACT, a, b);
        return APPLY(MULTIPLY, part, part);
    case OP_PRELU:
        part = APPLY(MULTIPLY, build_clip(builder, a, -INFINITY, 0), b);
        return APPLY(ADD, part, build_relu(builder, a));
    case OP_AND:
    case OP_OR:
        if (a->type.element == ELEMENT_BOOL)
            return NULL;
        part = build_bitwise_and(builder, a, b);
        return node->op == OP_AND ? part : APPLY(XOR, part, APPLY(XOR, a, b));
    case OP_XOR:
        if (a->type.element != ELEMENT_BOOL)
            return NULL;
        part = APPLY(NOT, APPLY(AND, a, b));
        return APPLY(AND, part, APPLY(OR, a, b));
    case OP_NOT_EQUAL:
        return APPLY(NOT, APPLY(EQUAL, a, b));
    case OP_SHIFT_LEFT:
    case OP_SHIFT_RIGHT:
        return build_shift(builder, node->op, a, b);
    default:
        return NULL;
    }
}

const OperatorRule binary_rule = {.infer = infer_binary,
                                  .evaluate = evaluate_binary,
                                  .decompose = decompose_binary,
                                  .simplify = simplify_binary,
                                  .axes = AXES_OF_ALL};

static void infer_select(Inference *inference) {
    REQUIRE(inference->context, inference->inputs[0]->element == ELEMENT_BOOL,
            "the condition must hold bool, but holds %s",
            element_name(inference->inputs[0]->element));
    infer_output(inference, infer_shared_element(inference, 1, 3), broadcast_operands(inference));
}

// A row-major copy of `operand`, broadcast to the result's sizes.
static void spread(const Evaluation *evaluation, const Tensor *operand, void *target) {
    Tensor view = tensor_broadcast(operand, evaluation->outputs->rank, evaluation->outputs->sizes);
    tensor_copy_to(&view, target);
}

static void evaluate_select(Evaluation *evaluation) {
    const Tensor *result = evaluation_stored_output(evaluation, 0);
    size_t count = (size_t)tensor_count(result), size = element_size(result->element);
    uint8_t *conditions = evaluation_scratch(evaluation, count, 1);
    uint8_t *if_true = evaluation_scratch(evaluation, count, size), *chosen = tensor_memory(result);
    spread(evaluation, evaluation->inputs[0], conditions);
    for (int i = 1; i <= 2; i++) {
        Tensor operand = evaluation_operand_as_result(evaluation, i);
        spread(evaluation, &operand, i == 1 ? if_true : chosen);
    }
    for (size_t i = 0; i < count; i++)
        if (conditions[i])
            memcpy(chosen + i * size, if_true + i * size, size);
}

static Value *simplify_select(Builder *builder, const NodeSpec *spec, const Type *results) {
    double condition = 1;
    if (spec->inputs[1] != spec->inputs[2] && !value_is_uniform(spec->inputs[0], &condition))
        return NULL;
    Value *chosen = build_dequantize(builder, spec->inputs[condition != 0 ? 1 : 2]);
    return BUILD_WITH(builder, OP_EXPAND, ATTRIBUTES(.shape = results->shape), chosen);
}

static Value *decompose_select(Builder *builder, const Node *node) {
    if (node_output(node)->type.element != ELEMENT_BOOL)
        return NULL;
    Value *taken = APPLY(AND, node_input(node, 0), node_input(node, 1));
    return APPLY(OR, taken, APPLY(AND, APPLY(NOT, node_input(node, 0)), node_input(node, 2)));
}

const OperatorRule select_rule = {.infer = infer_select,
                                  .evaluate = evaluate_select,
                                  .decompose = decompose_select,
                                  .simplify = simplify_select,
                                  .axes = AXES_OF_ALL};
