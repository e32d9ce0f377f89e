// Elementwise operators of one operand.
#include "base/threads.h"
#include "build/shorthand.h"
#include "ops/ranges.h"
#include "ops/rule.h"

#include <float.h>
#include <tgmath.h>

// Each formula serves float and double: `x` and the attributes have the type `Real`.
#define REAL(number) ((Real)(number))
#define AT_LEAST(x, low) ((x) < (low) ? (low) : (x))
#define CLAMP(x, low, high) (AT_LEAST(x, low) > (high) ? (high) : AT_LEAST(x, low))
#define SOFTPLUS(x) (((x) > 0 ? (x) : 0) + log1p(exp(-fabs(x))))
#define REAL_FORMULAS(X)                                                                           \
    X(ABS, fabs(x))                                                                                \
    X(NEGATE, -x)                                                                                  \
    X(SIGN, x > 0 ? 1 : x < 0 ? -1 : x)                                                            \
    X(FLOOR, floor(x))                                                                             \
    X(CEIL, ceil(x))                                                                               \
    X(ROUND, rint(x))                                                                              \
    X(SQRT, sqrt(x))                                                                               \
    X(RSQRT, 1 / sqrt(x))                                                                          \
    X(EXP, exp(x))                                                                                 \
    X(LOG, log(x))                                                                                 \
    X(EXPM1, expm1(x))                                                                             \
    X(LOG1P, log1p(x))                                                                             \
    X(SIN, sin(x))                                                                                 \
    X(COS, cos(x))                                                                                 \
    X(TAN, tan(x))                                                                                 \
    X(ASIN, asin(x))                                                                               \
    X(ACOS, acos(x))                                                                               \
    X(ATAN, atan(x))                                                                               \
    X(SINH, sinh(x))                                                                               \
    X(COSH, cosh(x))                                                                               \
    X(TANH, tanh(x))                                                                               \
    X(ASINH, asinh(x))                                                                             \
    X(ACOSH, acosh(x))                                                                             \
    X(ATANH, atanh(x))                                                                             \
    X(ERF, erf(x))                                                                                 \
    X(SIGMOID, 1 / (1 + exp(-x)))                                                                  \
    X(CLIP, CLAMP(x, low, high))                                                                   \
    X(LEAKY_RELU, x < 0 ? REAL(with->slope) * x : x)                                               \
    X(ELU, REAL(with->scale) * (x < 0 ? REAL(with->slope) * expm1(x) : x))                         \
    X(HARD_SIGMOID, CLAMP(REAL(with->slope) * x + REAL(with->intercept), 0, 1))                    \
    X(HARD_SWISH, CLAMP(x + 3, 0, 6) * x / 6)                                                      \
    X(SILU, x / (1 + exp(-x)))                                                                     \
    X(MISH, tanh(SOFTPLUS(x)) * x)                                                                 \
    X(SOFTPLUS, SOFTPLUS(x))                                                                       \
    X(SOFTSIGN, x / (1 + fabs(x)))                                                                 \
    X(GELU,                                                                                        \
      x / 2 *                                                                                      \
          (1 + (with->approximate ? tanh(REAL(GELU_SCALE) * (x + REAL(GELU_CUBIC) * x * x * x))    \
                                  : erf(x * REAL(M_SQRT1_2)))))

#define INTEGER_FORMULAS(X)                                                                        \
    X(ABS, x < 0 ? (int64_t)(0 - (uint64_t)x) : x)                                                 \
    X(NEGATE, (int64_t)(0 - (uint64_t)x))                                                          \
    X(SIGN, (x > 0) - (x < 0))                                                                     \
    X(NOT, ~x)                                                                                     \
    X(CLIP, CLAMP(x, low, high))

static const double GELU_SCALE = M_2_SQRTPI * M_SQRT1_2, GELU_CUBIC = 0.044715;

static int64_t whole_bound(double bound) {
    return bound >= 0x1p63 ? INT64_MAX : bound > -0x1p63 ? (int64_t)bound : INT64_MIN;
}

#define BOUND_OF(Real, bound)                                                                      \
    _Generic((Real)0, int64_t : whole_bound(bound), default : (Real)(bound))

typedef void (*Loop)(void *results, const void *operands, size_t count,
                     const Attributes *attributes);

// Blocks of a constant length are what compilers make vectors of.
enum { BLOCK = 16 };

#define DEFINE_LOOP(name, Type, formula)                                                           \
    static inline void name##_span(Type results[restrict], const Type operands[restrict],          \
                                   size_t count, const Attributes *restrict with) {                \
        typedef Type Real;                                                                         \
        const Real low = BOUND_OF(Real, with->low), high = BOUND_OF(Real, with->high);             \
        (void)low, (void)high;                                                                     \
        for (size_t i = 0; i < count; i++) {                                                       \
            Real x = operands[i];                                                                  \
            results[i] = (formula);                                                                \
        }                                                                                          \
    }                                                                                              \
    static void name(void *results, const void *operands, size_t count,                            \
                     const Attributes *attributes) {                                               \
        size_t i = 0;                                                                              \
        for (; i + BLOCK <= count; i += BLOCK)                                                     \
            name##_span((Type *)results + i, (const Type *)operands + i, BLOCK, attributes);       \
        name##_span((Type *)results + i, (const Type *)operands + i, count - i, attributes);       \
    }
#define X(op, formula)                                                                             \
    DEFINE_LOOP(float_##op, float, formula) DEFINE_LOOP(double_##op, double, formula)
REAL_FORMULAS(X)
#undef X
#define X(op, formula) DEFINE_LOOP(integer_##op, int64_t, formula)
INTEGER_FORMULAS(X)
#undef X

#define X(op, formula) [OP_##op] = {float_##op, double_##op},
static const Loop real_loops[OP_COUNT][2] = {REAL_FORMULAS(X)};
#undef X
#define X(op, formula) [OP_##op] = integer_##op,
static const Loop integer_loops[OP_COUNT] = {INTEGER_FORMULAS(X)};
#undef X

static bool rounds(Operator op) {
    return op == OP_FLOOR || op == OP_CEIL || op == OP_ROUND;
}

static void infer_unary(Inference *inference) {
    const Type *x = inference->inputs[0];
    Operator op = inference->op;
    Attributes *attributes = &inference->attributes;
    bool takes_element = element_is_float(x->element) ? real_loops[op][0] != NULL
                         : x->element == ELEMENT_BOOL ? op == OP_NOT
                                                      : integer_loops[op] || rounds(op);
    REQUIRE(inference->context, takes_element, "%s is not defined for %s", operators[op].name,
            element_name(x->element));
    if (op == OP_ELU && attributes->scale == 0)
        attributes->scale = 1;
    if (op == OP_CLIP) {
        REQUIRE(inference->context, !isnan(attributes->low) && !isnan(attributes->high),
                "a bound is not a number");
        // The largest float is a real bound, since it makes an infinity finite.
        bool is_float = element_is_float(x->element);
        double beyond = x->element == ELEMENT_FLOAT64 ? INFINITY : 0x1p128;
        double lowest = is_float ? -beyond : (double)element_lowest(x->element);
        double highest = is_float ? beyond : (double)element_highest(x->element);
        attributes->low = fmin(attributes->low, attributes->high) + 0.0; // no negative zero
        attributes->low = attributes->low <= lowest ? -INFINITY : attributes->low;
        attributes->high = attributes->high >= highest ? INFINITY : attributes->high;
    }
    infer_output(inference, x->element, x->shape);
}

typedef struct {
    Loop loop;
    char *results;
    const char *operands;
    size_t size;
    const Attributes *attributes;
} Mapping;

static void map_range(void *argument, size_t begin, size_t end, int worker) {
    const Mapping *mapping = argument;
    mapping->loop(mapping->results + begin * mapping->size,
                  mapping->operands + begin * mapping->size, end - begin, mapping->attributes);
}

static void evaluate_unary(Evaluation *evaluation) {
    Element element = type_real_element(evaluation->input_types[0]);
    size_t count = (size_t)tensor_count(evaluation->outputs);
    if (element == ELEMENT_BOOL) {
        const uint8_t *operands = evaluation_input(evaluation, 0, ELEMENT_BOOL);
        uint8_t *results = evaluation_output(evaluation, 0, ELEMENT_BOOL);
        for (size_t i = 0; i < count; i++)
            results[i] = !operands[i];
        return;
    }
    bool is_double = element == ELEMENT_FLOAT64;
    Loop loop = real_loops[evaluation->op][is_double];
    Element working = is_double ? ELEMENT_FLOAT64 : ELEMENT_FLOAT32;
    if (!element_is_float(element)) {
        loop = integer_loops[evaluation->op];
        working = ELEMENT_INT64;
    }
    Mapping mapping = {loop, evaluation_output(evaluation, 0, working),
                       evaluation_input(evaluation, 0, working), element_size(working),
                       evaluation->attributes};
    if (elements_are_worth_sharing(count))
        parallel_for(evaluation->context, count, map_range, &mapping);
    else
        map_range(&mapping, 0, count, 0);
}

static Value *simplify_unary(Builder *builder, const NodeSpec *spec, const Type *results) {
    const Attributes *with = spec->attributes;
    Value *x = spec->inputs[0];
    if (rounds(spec->op) && !element_is_float(results->element))
        return x;
    if (spec->op == OP_CLIP && with->low == -INFINITY && with->high == INFINITY)
        return x;
    // Exporters spell an open side as the largest float, which bounds nothing that is finite.
    bool is_low_far = with->low == -FLT_MAX, is_high_far = with->high == FLT_MAX;
    if (spec->op == OP_CLIP && (is_low_far || is_high_far) && results->element == ELEMENT_FLOAT32 &&
        !results->quantization && value_is_finite(x, false, NULL))
        return build_clip(builder, x, is_low_far ? -INFINITY : with->low,
                          is_high_far ? INFINITY : with->high);
    return spec->op == OP_LEAKY_RELU && with->slope == 0 ? build_relu(builder, x) : NULL;
}

// The decompositions are written over these, as near to their formulas as C allows. Each holds for
// every finite operand, to a few units of its result's last place unless it says otherwise.
#define APPLY(op, ...) BUILD(builder, OP_##op, __VA_ARGS__)
#define WITH(op, x, real) build_with_scalar(builder, OP_##op, x, real)
#define FROM(op, real, x) build_scalar_with(builder, OP_##op, real, x)

static Value *build_polynomial(Builder *builder, Value *x, const double *coefficients, int count) {
    Value *sum = WITH(ADD, WITH(MULTIPLY, x, coefficients[0]), coefficients[1]);
    for (int i = 2; i < count; i++)
        sum = WITH(ADD, APPLY(MULTIPLY, sum, x), coefficients[i]);
    return sum;
}

// A rational approximation that is good to a few units of float32's last place.
static Value *build_erf(Builder *builder, Value *x) {
    static const double odd[] = {
        -2.72614225801306e-10, 2.77068142495902e-08,  -2.10102402082508e-06, -5.69250639462346e-05,
        -7.34990630326855e-04, -2.95459980854025e-03, -1.60960333262415e-02};
    static const double even[] = {-1.45660718464996e-05, -2.13374055278905e-04,
                                  -1.68282697438203e-03, -7.37332916720468e-03,
                                  -1.42647390514189e-02};
    Element element = x->type.element;
    if (element == ELEMENT_FLOAT64)
        return NULL;
    x = build_clip(builder, build_cast(builder, x, ELEMENT_FLOAT32), -4, 4);
    Value *square = APPLY(MULTIPLY, x, x);
    Value *numerator = APPLY(MULTIPLY, x, build_polynomial(builder, square, odd, COUNT_OF(odd)));
    Value *denominator = build_polynomial(builder, square, even, COUNT_OF(even));
    return build_cast(builder, APPLY(DIVIDE, numerator, denominator), element);
}

// Far below zero it is good only to the last place of x, as the usual kernels are.
static Value *build_gelu(Builder *builder, Value *x, bool approximate) {
    Value *gate;
    if (approximate) {
        Value *factor = WITH(MULTIPLY, APPLY(MULTIPLY, x, x), GELU_SCALE * GELU_CUBIC);
        gate = APPLY(TANH, APPLY(MULTIPLY, x, WITH(ADD, factor, GELU_SCALE)));
    } else {
        gate = APPLY(ERF, WITH(DIVIDE, x, M_SQRT2));
    }
    return WITH(MULTIPLY, APPLY(MULTIPLY, x, WITH(ADD, gate, 1)), 0.5);
}

// log(1 + x) = 2 * (s + s^3 / 3 + s^5 / 5 + ...), where s = x / (2 + x). This has all the digits of
// the element for x from -1/2 to 1, where a fast kernel of Log has only those of 1 + x.
static Value *build_log1p_series(Builder *builder, Value *x) {
    int terms = x->type.element == ELEMENT_FLOAT64 ? 16 : 6;
    Value *s = APPLY(DIVIDE, x, WITH(ADD, x, 2)), *square = APPLY(MULTIPLY, s, s);
    Value *sum = build_scalar_like(builder, x, 2.0 / (2 * terms - 1));
    for (int term = terms - 1; term > 0; term--)
        sum = WITH(ADD, APPLY(MULTIPLY, sum, square), 2.0 / (2 * term - 1));
    return APPLY(MULTIPLY, sum, s);
}

static Value *build_log1p(Builder *builder, Value *x) {
    return APPLY(SELECT, WITH(LESS, APPLY(ABS, x), 0.5), build_log1p_series(builder, x),
                 APPLY(LOG, WITH(ADD, x, 1)));
}

// Near zero, exp(x) - 1 = 2 * t / (1 - t), where t = tanh(x / 2), has nothing that cancels.
static Value *build_expm1(Builder *builder, Value *x) {
    Value *t = APPLY(TANH, WITH(MULTIPLY, x, 0.5));
    Value *near = APPLY(DIVIDE, APPLY(ADD, t, t), FROM(SUBTRACT, 1, t));
    return APPLY(SELECT, WITH(LESS, APPLY(ABS, x), 1), near, WITH(SUBTRACT, APPLY(EXP, x), 1));
}

// Results that are not finite are chosen and not computed, since fast kernels of Exp and Log, such
// as XNNPACK's, give numbers for them.
static Value *decompose_near_one(Builder *builder, Operator op, Value *operand) {
    Element element = operand->type.element;
    bool is_double = element == ELEMENT_FLOAT64;
    Value *x = build_cast(builder, operand, is_double ? element : ELEMENT_FLOAT32);
    Value *is_ordinary =
        WITH(LESS, x, op == OP_LOG1P ? INFINITY : log(is_double ? DBL_MAX : FLT_MAX));
    Value *special = APPLY(SELECT, WITH(GREATER, x, 0), build_scalar_like(builder, x, INFINITY),
                           build_scalar_like(builder, x, NAN));
    if (op == OP_LOG1P) {
        is_ordinary = APPLY(AND, is_ordinary, WITH(GREATER, x, -1));
        special =
            APPLY(SELECT, WITH(EQUAL, x, -1), build_scalar_like(builder, x, -INFINITY), special);
    }
    Value *ordinary = (op == OP_LOG1P ? build_log1p : build_expm1)(builder, x);
    return build_cast(builder, APPLY(SELECT, is_ordinary, ordinary, special), element);
}

// asinh(x) or acosh(x) for an x that isn't negative. Both grow as log(x) long before x * x
// overflows.
static Value *build_area_function(Builder *builder, Operator op, Value *operand) {
    const double far = 0x1p28;
    Element element = operand->type.element;
    Value *x = build_cast(builder, operand, element == ELEMENT_FLOAT64 ? element : ELEMENT_FLOAT32);
    Value *growth = APPLY(LOG, WITH(MULTIPLY, build_clip(builder, x, far, INFINITY), 1 / far));
    Value *rest = NULL;
    x = build_clip(builder, x, -INFINITY, far);
    if (op == OP_ASINH) { // log1p(x + x * x / (1 + sqrt(1 + x * x)))
        Value *square = APPLY(MULTIPLY, x, x);
        rest = APPLY(DIVIDE, square, WITH(ADD, APPLY(SQRT, WITH(ADD, square, 1)), 1));
    } else { // log1p(y + sqrt(y) * sqrt(y + 2)), where y = x - 1
        Value *root = APPLY(SQRT, WITH(ADD, x, 1));
        x = WITH(SUBTRACT, x, 1);
        rest = APPLY(MULTIPLY, APPLY(SQRT, x), root);
    }
    Value *near = build_log1p(builder, APPLY(ADD, x, rest));
    return build_cast(builder, APPLY(ADD, near, growth), element);
}

// log(1 + exp(x)). Far below zero a plain sum rounds the power away, which is the tail.
static Value *build_softplus(Builder *builder, Value *x, bool keeps_tail) {
    Value *power = APPLY(EXP, APPLY(NEGATE, APPLY(ABS, x)));
    Value *logarithm =
        keeps_tail ? build_log1p_series(builder, power) : APPLY(LOG, WITH(ADD, power, 1));
    return APPLY(ADD, logarithm, build_relu(builder, x));
}

static Value *decompose_trigonometry(Builder *builder, Operator op, Value *x) {
    Value *a, *b;
    switch (op) {
    case OP_TAN:
        a = APPLY(SIN, x);
        return APPLY(DIVIDE, a, APPLY(COS, x));
    case OP_ASIN:
    case OP_ACOS:
        a = FROM(SUBTRACT, 1, x);
        b = APPLY(SQRT, APPLY(MULTIPLY, a, WITH(ADD, x, 1)));
        return op == OP_ASIN ? APPLY(ATAN2, x, b) : APPLY(ATAN2, b, x);
    case OP_SINH:
        a = APPLY(TANH, x);
        return APPLY(MULTIPLY, a, APPLY(COSH, x));
    case OP_COSH: // through the root of the power, which overflows only when the result does
        a = APPLY(EXP, WITH(MULTIPLY, APPLY(ABS, x), 0.5));
        b = APPLY(MULTIPLY, WITH(MULTIPLY, a, 0.5), a);
        return APPLY(ADD, b, FROM(DIVIDE, 0.25, b));
    case OP_ASINH:
        a = build_area_function(builder, op, APPLY(ABS, x));
        return APPLY(MULTIPLY, a, APPLY(SIGN, x));
    case OP_ACOSH:
        return build_area_function(builder, op, x);
    case OP_ATANH: // log1p(2 |x| / (1 - |x|)) / 2, with the sign of x
        a = APPLY(ABS, x);
        b = WITH(MULTIPLY, a, 2);
        b = APPLY(LOG1P, APPLY(DIVIDE, b, FROM(SUBTRACT, 1, a)));
        return APPLY(MULTIPLY, b, WITH(MULTIPLY, APPLY(SIGN, x), 0.5));
    default:
        return NULL;
    }
}

static Value *decompose_activation(Builder *builder, const Node *node, Value *x) {
    const Attributes *with = node->attributes;
    Value *a, *b;
    switch (node->op) {
    case OP_CLIP:
        x = with->low == -INFINITY ? x : WITH(MAXIMUM, x, with->low);
        return with->high == INFINITY ? x : WITH(MINIMUM, x, with->high);
    case OP_LEAKY_RELU:
        return WITH(PRELU, x, with->slope);
    case OP_ELU: // exp(x) - 1 = tanh(x / 2) * (exp(x) + 1), which doesn't cancel near zero
        a = build_clip(builder, x, -INFINITY, 0);
        b = APPLY(TANH, WITH(MULTIPLY, a, 0.5));
        a = WITH(MULTIPLY, APPLY(MULTIPLY, b, WITH(ADD, APPLY(EXP, a), 1)), with->slope);
        return WITH(MULTIPLY, APPLY(ADD, a, build_relu(builder, x)), with->scale);
    case OP_HARD_SIGMOID:
        return build_clip(builder, WITH(ADD, WITH(MULTIPLY, x, with->slope), with->intercept), 0,
                          1);
    case OP_HARD_SWISH:
        a = BUILD_WITH(builder, OP_HARD_SIGMOID, ATTRIBUTES(.slope = 1.0 / 6, .intercept = 0.5), x);
        return APPLY(MULTIPLY, x, a);
    case OP_SIGMOID:
        return FROM(DIVIDE, 1, WITH(ADD, APPLY(EXP, APPLY(NEGATE, x)), 1));
    case OP_SILU:
        return APPLY(MULTIPLY, x, APPLY(SIGMOID, x));
    case OP_MISH: // far below zero it is good only to the last place of x, as GELU is
        return APPLY(MULTIPLY, x, APPLY(TANH, build_softplus(builder, x, false)));
    case OP_SOFTPLUS:
        return build_softplus(builder, x, true);
    case OP_SOFTSIGN:
        return APPLY(DIVIDE, x, WITH(ADD, APPLY(ABS, x), 1));
    case OP_GELU:
        return build_gelu(builder, x, with->approximate);
    default:
        return decompose_trigonometry(builder, node->op, x);
    }
}

static Value *decompose_unary(Builder *builder, const Node *node) {
    Value *x = node_input(node, 0), *a;
    Element element = x->type.element;
    switch (node->op) {
    case OP_ABS:
        return element_kind(element) == KIND_UNSIGNED ? x : APPLY(MAXIMUM, x, APPLY(NEGATE, x));
    case OP_NEGATE:
        return WITH(MULTIPLY, x, -1);
    case OP_SIGN:
        a = build_cast(builder, WITH(GREATER, x, 0), element);
        return APPLY(SUBTRACT, a, build_cast(builder, WITH(LESS, x, 0), element));
    case OP_CEIL:
        return APPLY(NEGATE, APPLY(FLOOR, APPLY(NEGATE, x)));
    case OP_RSQRT:
        return FROM(DIVIDE, 1, APPLY(SQRT, x));
    case OP_EXPM1:
    case OP_LOG1P:
        return decompose_near_one(builder, node->op, x);
    case OP_ERF:
        return build_erf(builder, x);
    case OP_NOT:
        return element == ELEMENT_BOOL ? NULL : FROM(SUBTRACT, -1, x);
    default:
        return decompose_activation(builder, node, x);
    }
}

const OperatorRule unary_rule = {.infer = infer_unary,
                                 .evaluate = evaluate_unary,
                                 .decompose = decompose_unary,
                                 .simplify = simplify_unary,
                                 .axes = AXES_OF_ALL};
