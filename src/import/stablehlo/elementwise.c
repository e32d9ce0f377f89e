// Operators that work on each element alone. views.h says how they shed their broadcasts.
#include "import/complex.h"
#include "import/stablehlo/operators.h"

#include "build/formula.h"
#include "ops/ranges.h"

#include <float.h>
#include <math.h>

// On bool, sums and maxima are "or", and products and minima are "and".
static Operator operator_for(Operator op, Element element) {
    if (element != ELEMENT_BOOL)
        return op;
    return op == OP_ADD || op == OP_MAXIMUM        ? OP_OR
           : op == OP_MULTIPLY || op == OP_MINIMUM ? OP_AND
                                                   : op;
}

static Value *import_plain(Import *import) {
    if (import_has_complex_input(import))
        return complex_import_operator(import, (Operator)import->variant);
    Alignment alignment = view_align(import);
    Operator op = operator_for((Operator)import->variant, import->inputs[0]->type.element);
    Value *y = build_node(import->builder, &(NodeSpec){op, import->inputs, import->input_count});
    return view_restore(import->builder, &alignment, y);
}

static Value *import_spelled(Import *import) {
    Alignment alignment = view_align(import);
    return view_restore(import->builder, &alignment, import_formula(import));
}

// Few targets divide unsigned integers of 32 bits, as a binary search does to halve its interval.
static Value *import_divide(Import *import) {
    Value *divisor = import_input(import, 1);
    Element element = divisor->type.element;
    double real;
    if (element != ELEMENT_UINT32 || !value_is_uniform(divisor, &real) ||
        frexp(real, &(int){0}) != 0.5)
        return import_plain(import);
    return build_with_scalar(import->builder, OP_SHIFT_RIGHT, import_input(import, 0), ilogb(real));
}

// XLA gives the nearest integer for a float that is out of range, and 0 for NaN. Targets differ on
// both, so each gets a step of its own, unless it provably can't occur.
static Value *build_saturated(Builder *builder, Value *x, Element element) {
    bool is_narrow = element_bits(x->type.element) < 32; // its rounding outruns what ranges prove
    RealRange range = is_narrow ? (RealRange){-INFINITY, INFINITY} : value_range(x);
    x = is_narrow ? build_cast(builder, x, ELEMENT_FLOAT32) : x;
    int bits = element_bits(element) - (element_kind(element) == KIND_SIGNED);
    int digits = x->type.element == ELEMENT_FLOAT64 ? DBL_MANT_DIG : FLT_MANT_DIG;
    // `high` is the last whole float that fits, which may fall short of the largest integer.
    double low = (double)element_lowest(element), end = ldexp(1, bits);
    double high = end - ldexp(1, MAXIMUM(bits - digits, 0));
    Value *y = value_is_finite(x, false, x) ? x : FORMULA(builder, "x: x == x ? x : 0", x);
    if (range.low < low || range.high > high)
        y = build_clip(builder, y, low, high);
    y = build_cast(builder, y, element);
    if (range.high <= high || bits <= digits)
        return y;
    return BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_GREATER, x, high),
                 build_scalar(builder, element, end - 1), y);
}

static Value *build_convert(Builder *builder, Value *x, Element element) {
    return element_is_float(x->type.element) && element_is_integer(element)
               ? build_saturated(builder, x, element)
               : build_cast(builder, x, element);
}

static Value *import_convert(Import *import) {
    Builder *builder = import->builder;
    VhloType type = stablehlo_result_type(import, 0);
    if (type.is_complex)
        return build_complex_cast(builder, complex_input(import, 0), type.element);
    if (import_has_complex_input(import))
        return build_convert(builder, complex_parts(complex_input(import, 0)).real, type.element);
    Alignment alignment = view_align(import);
    return view_restore(builder, &alignment,
                        build_convert(builder, import->inputs[0], type.element));
}

// Whether the bounds of two tensors of integers settle a < b, or its negation.
static bool is_decided(const Indexer *indexer, Operator op, Value *a, Value *b, bool *truth) {
    Context *context = indexer->builder->context;
    bool swaps = op == OP_GREATER || op == OP_LESS_EQUAL,
         negates = op != OP_LESS && op != OP_GREATER;
    Dim size;
    if (operator_has(op, COMMUTES) || !element_is_integer(a->type.element) || a->constant ||
        !is_one_size(b, &size))
        return false;
    Bounds left = bounds_of(indexer, swaps ? b : a), right = bounds_of(indexer, swaps ? a : b);
    bool is_less = dim_at_most(context, dim_add(context, left.high, dim_of(1)), right.low);
    *truth = is_less != negates;
    return is_less || dim_at_most(context, right.high, left.low);
}

// In the total order -0 comes before 0, and NaN after everything.
static Value *compare_totally(Builder *builder, Operator op, Value *a, Value *b) {
    static const char precedes[] = "a b: a < b | a == b & 1 / a < 1 / b | a == a & b != b";
    bool is_equality = operator_has(op, COMMUTES);
    bool swaps = op == OP_GREATER || op == OP_LESS_EQUAL;
    Value *differs = FORMULA(builder, precedes, swaps ? b : a, swaps ? a : b);
    if (is_equality)
        differs = BUILD(builder, OP_OR, differs, FORMULA(builder, precedes, b, a));
    bool negates = op == OP_EQUAL || op == OP_LESS_EQUAL || op == OP_GREATER_EQUAL;
    return negates ? BUILD(builder, OP_NOT, differs) : differs;
}

static Value *import_compare(Import *import) {
    enum { TOTAL_ORDER = 2 };
    static const Operator directions[] = {OP_EQUAL,   OP_NOT_EQUAL,  OP_GREATER_EQUAL,
                                          OP_GREATER, OP_LESS_EQUAL, OP_LESS};
    Builder *builder = import->builder;
    int64_t direction = import_integer(import, "comparison_direction", -1);
    REQUIRE(import->context, direction >= 0 && direction < (int64_t)COUNT_OF(directions),
            "it has no direction");
    Operator op = directions[direction];
    // TopK, which a sort becomes, has that order by itself.
    bool is_total = import_integer(import, "compare_type", 0) == TOTAL_ORDER &&
                    !((Program *)import->reader)->is_sorting;
    Alignment alignment = view_align(import);
    Value *a = import_input(import, 0), *b = import_input(import, 1);
    if (a->type.element == ELEMENT_BOOL && !operator_has(op, COMMUTES)) {
        a = build_cast(builder, a, ELEMENT_INT32);
        b = build_cast(builder, b, ELEMENT_INT32);
    }
    Indexer indexer = stablehlo_indexer(import);
    bool truth;
    Value *y = is_total                                 ? compare_totally(builder, op, a, b)
               : is_decided(&indexer, op, a, b, &truth) ? build_scalar(builder, ELEMENT_BOOL, truth)
                                                        : BUILD(builder, op, a, b);
    return view_restore(builder, &alignment, y);
}

// The graph's shift brings in the sign of a signed integer, and zeroes for an unsigned one. The
// variant is the kind whose shift is wanted. Few targets compute with unsigned integers, so a
// signed one takes its first step apart, in which it loses its sign.
static Value *import_shift_right(Import *import) {
    Builder *builder = import->builder;
    Alignment alignment = view_align(import);
    Value *x = import_input(import, 0), *amount = import_input(import, 1), *y;
    Element element = x->type.element;
    REQUIRE(import->context, element_is_integer(element), "it takes only integers");
    if (element_kind(element) == (ElementKind)import->variant) {
        y = BUILD(builder, OP_SHIFT_RIGHT, x, amount);
    } else if (element_kind(element) == KIND_SIGNED) {
        y = FORMULA(builder,
                    "x n lowest: half = FloorDivide(x, 2);"
                    "n == 0 ? x : ShiftRight(x < 0 ? half - lowest : half, n - 1)",
                    x, amount, build_scalar(builder, element, (double)element_lowest(element)));
    } else {
        y = FORMULA(builder, "x n top: x < top ? ShiftRight(x, n) : !ShiftRight(!x, n)", x, amount,
                    build_scalar(builder, element, ldexp(1, element_bits(element) - 1)));
    }
    return view_restore(builder, &alignment, y);
}

// The row's formula sums something over all shifts of x.
static Value *import_bit_count(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Value *shifted =
        BUILD(builder, OP_SHIFT_RIGHT, build_unsqueeze(builder, x, AXIS(value_rank(x))),
              build_iota(builder, x->type.element, dim_of(element_bits(x->type.element))));
    return FORMULA(builder, import->row->formula, shifted);
}

// 2^(field - 127) for the exponent field of a float32. Subnormal numbers share that of field 1.
static Value *power_of_field(Builder *builder, Value *field) {
    enum { FIELDS = 256, BIAS = 127 };
    float powers[FIELDS];
    for (int i = 0; i < FIELDS; i++)
        powers[i] = ldexpf(1, MINIMUM(MAXIMUM(i, 1), FIELDS - 2) - BIAS);
    return BUILD(builder, OP_GATHER,
                 build_floats(builder, ELEMENT_FLOAT32, &SHAPE(dim_of(FIELDS)), powers), field);
}

// Targets can't reinterpret bits, so both directions are arithmetic. A NaN loses its payload.
static Value *float_of_bits(Builder *builder, Value *bits) {
    Value *parts = FORMULA(
        builder, "bits: FloorModulo(FloorDivide(bits, 8388608), 256), FloorModulo(bits, 8388608)",
        bits);
    Value *field = value_item(parts, 0);
    return FORMULA(builder,
                   "power field fraction bits: m = Number(fraction) / 8388608; f = Number(field);"
                   "a = f == 255 ? (m == 0 ? inf : nan) : (f == 0 ? m : m + 1) * power;"
                   "Number(bits) < 0 ? -a : a",
                   power_of_field(builder, field), field, value_item(parts, 1), bits);
}

// The logarithm may miss the exponent by one, which a comparison with that power corrects.
static Value *bits_of_float(Builder *builder, Value *x) {
    Value *size = FORMULA(builder, "x: Abs(x) < inf ? Abs(x) : 1", x);
    Value *field =
        FORMULA(builder, "a: Minimum(Maximum(Floor(Log(a) / Log(2)) + 127, 1), 254)", size);
    Value *power = power_of_field(builder, build_cast(builder, field, ELEMENT_INT32));
    field = FORMULA(builder, "a f p: Maximum(f + Number(a >= 2 * p) - Number(a < p), 1)", size,
                    field, power);
    field = build_cast(builder, field, ELEMENT_INT32);
    Value *facts = FORMULA(builder, "x a p: a / p * 8388608, Abs(x) < inf, x == x, SignBit(x)", x,
                           size, power_of_field(builder, field));
    return FORMULA(builder,
                   "field mantissa finite ordered negative:"
                   "b = finite ? (field - 1) * 8388608 + Number(mantissa) : "
                   "ordered ? 2139095040 : 2143289344;"
                   "negative ? b - 2147483647 - 1 : b",
                   field, value_item(facts, 0), value_item(facts, 1), value_item(facts, 2),
                   value_item(facts, 3));
}

static Value *reinterpreted_constant(Import *import) {
    const Tensor *given = import_constant(import, 0, "its operand");
    VhloType type = stablehlo_result_type(import, 0);
    Tensor tensor = tensor_outline(import->context, type.element, type.rank, type.sizes);
    REQUIRE(import->context, tensor_bytes(&tensor) == tensor_bytes(given),
            "its result doesn't have as many bytes as its operand");
    tensor = tensor_allocate(import->context, type.element, type.rank, type.sizes);
    tensor_copy_to(given, tensor_memory(&tensor));
    return build_constant(import->builder, &tensor);
}

static Value *import_bitcast(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Element from = x->type.element, to = stablehlo_result_type(import, 0).element;
    bool keeps_width = element_bits(from) == element_bits(to);
    if (from == to || (keeps_width && element_is_integer(from) && element_is_integer(to)))
        return build_cast(builder, x, to);
    if (value_is_foldable(x) && element_bits(from) >= 8 && element_bits(to) >= 8)
        return reinterpreted_constant(import);
    if (keeps_width && from == ELEMENT_FLOAT32)
        return build_cast(builder, bits_of_float(builder, x), to);
    if (keeps_width && to == ELEMENT_FLOAT32)
        return float_of_bits(builder, build_cast(builder, x, ELEMENT_INT32));
    fail_at_limit(import->context, "nnferry can't take the bits of %s for %s while the model runs",
                  element_name(from), element_name(to));
}

// Unlike a cast to float16, it leaves no subnormal numbers.
static Value *import_reduce_precision(Import *import) {
    static const struct {
        Element element;
        int exponent, mantissa;
    } floats[] = {{ELEMENT_FLOAT16, 5, 10},
                  {ELEMENT_BFLOAT16, 8, 7},
                  {ELEMENT_FLOAT32, 8, 23},
                  {ELEMENT_FLOAT64, 11, 52}};
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    int exponent = import_int(import, "exponent_bits", 0);
    int mantissa = import_int(import, "mantissa_bits", 0);
    for (size_t i = 0; i < COUNT_OF(floats); i++) {
        if (floats[i].element == x->type.element && exponent >= floats[i].exponent &&
            mantissa >= floats[i].mantissa)
            return x;
        if (exponent != floats[i].exponent || mantissa != floats[i].mantissa)
            continue;
        Value *y = build_cast(builder, build_cast(builder, x, floats[i].element), x->type.element);
        return floats[i].element == ELEMENT_FLOAT16
                   ? FORMULA(builder, "y: Abs(y) < 1 / 16384 ? 0 : y", y)
                   : y;
    }
    fail_at_limit(import->context,
                  "nnferry can't round to floats with %d bits of exponent and %d of mantissa",
                  exponent, mantissa);
}

const ImportRow stablehlo_elementwise_imports[] = {
    {"abs", import_plain, OP_ABS},
    {"add", import_plain, OP_ADD},
    {"and", import_plain, OP_AND},
    {"atan2", import_plain, OP_ATAN2},
    {"bitcast_convert", import_bitcast},
    {"cbrt", import_spelled, .formula = "Sign(x) * Abs(x)^(1 / 3)"},
    {"ceil", import_plain, OP_CEIL},
    {"clamp", import_spelled, .formula = "Minimum(Maximum(y, x), z)"},
    {"compare", import_compare},
    {"convert", import_convert},
    {"cosine", import_plain, OP_COS},
    {"count_leading_zeros", import_bit_count, .formula = "s: Sum(Number(s == 0))"},
    {"divide", import_divide, OP_DIVIDE},
    {"exp2", import_spelled, .formula = "2^x"},
    {"exponential", import_plain, OP_EXP},
    {"exponential_minus_one", import_plain, OP_EXPM1},
    {"floor", import_plain, OP_FLOOR},
    {"fma", import_spelled, .formula = "x * y + z"},
    {"is_finite", import_spelled, .formula = "Abs(x) < inf"},
    {"log", import_plain, OP_LOG},
    {"log2", import_spelled, .formula = "Log(x) / Log(2)"},
    {"log_plus_one", import_plain, OP_LOG1P},
    {"logistic", import_plain, OP_SIGMOID},
    {"maximum", import_plain, OP_MAXIMUM},
    {"minimum", import_plain, OP_MINIMUM},
    {"multiply", import_plain, OP_MULTIPLY},
    {"negate", import_plain, OP_NEGATE},
    {"not", import_plain, OP_NOT},
    {"or", import_plain, OP_OR},
    {"popcnt", import_bit_count, .formula = "s: Sum(FloorModulo(s, 2))"},
    {"power", import_plain, OP_POWER},
    {"reduce_precision", import_reduce_precision},
    {"remainder", import_plain, OP_REMAINDER},
    {"round_nearest_afz", import_spelled,
     .formula = "whole = Floor(Abs(x)); Sign(x) * (Abs(x) - whole < 0.5 ? whole : whole + 1)"},
    {"round_nearest_even", import_plain, OP_ROUND},
    {"rsqrt", import_plain, OP_RSQRT},
    {"select", import_plain, OP_SELECT},
    {"shift_left", import_plain, OP_SHIFT_LEFT},
    {"shift_right_arithmetic", import_shift_right, KIND_SIGNED},
    {"shift_right_logical", import_shift_right, KIND_UNSIGNED},
    {"sign", import_plain, OP_SIGN},
    {"sine", import_plain, OP_SIN},
    {"sqrt", import_plain, OP_SQRT},
    {"subtract", import_plain, OP_SUBTRACT},
    {"tan", import_plain, OP_TAN},
    {"tanh", import_plain, OP_TANH},
    {"xor", import_plain, OP_XOR},
    // JAX has given these as custom calls, and gives them as composites now.
    {"@chlo.acos", import_plain, OP_ACOS},
    {"@chlo.acosh", import_plain, OP_ACOSH},
    {"@chlo.asin", import_plain, OP_ASIN},
    {"@chlo.asinh", import_plain, OP_ASINH},
    {"@chlo.atanh", import_plain, OP_ATANH},
    {"@chlo.cosh", import_plain, OP_COSH},
    {"@chlo.erf", import_plain, OP_ERF},
    {"@chlo.sinh", import_plain, OP_SINH},
    {"@mhlo.erf", import_plain, OP_ERF},
    {"@mhlo.tan", import_plain, OP_TAN},
    {0},
};
