#include "build/complex.h"

#include "build/formula.h"
#include "build/shorthand.h"

Value *build_complex(Builder *builder, Value *real, Value *imaginary) {
    Complex parts = {real};
    if (imaginary)
        parts = (Complex){build_expand(builder, real, *value_shape(imaginary)),
                          build_expand(builder, imaginary, *value_shape(real))};
    Value *value =
        value_handle(builder->context, COPY_ARRAY(builder->context->arena, Complex, &parts, 1));
    value->is_complex = true;
    return value;
}

static Value *from_bundle(Builder *builder, Value *parts) {
    return parts->items ? build_complex(builder, parts->items[0], parts->items[1]) : parts;
}

Value *build_polar(Builder *builder, Value *length, Value *angle) {
    return from_bundle(builder, FORMULA(builder, "r t: r * Cos(t), r * Sin(t)", length, angle));
}

Complex complex_parts(Value *value) {
    return value->is_complex ? *(const Complex *)value->handle : (Complex){value};
}

Value *build_imaginary_part(Builder *builder, Value *value) {
    Complex x = complex_parts(value);
    return x.imaginary ? x.imaginary
                       : build_filled(builder, x.real->type.element, value_shape(x.real), 0);
}

Value *build_conjugate(Builder *builder, Value *value) {
    Complex x = complex_parts(value);
    return x.imaginary ? build_complex(builder, x.real, BUILD(builder, OP_NEGATE, x.imaginary))
                       : value;
}

Value *build_angle(Builder *builder, Value *value) {
    return BUILD(builder, OP_ATAN2, build_imaginary_part(builder, value),
                 complex_parts(value).real);
}

Value *build_complex_cast(Builder *builder, Value *value, Element element) {
    Complex x = complex_parts(value);
    return build_complex(builder, build_cast(builder, x.real, element),
                         x.imaginary ? build_cast(builder, x.imaginary, element) : NULL);
}

Value *build_pairs(Builder *builder, Value *value) {
    Complex x = complex_parts(value);
    Value *parts[] = {x.real, value->is_complex ? build_imaginary_part(builder, value) : NULL};
    return build_stack(builder, parts, 1 + value->is_complex, value_rank(x.real));
}

Value *build_from_pairs(Builder *builder, Value *pairs) {
    int64_t count = value_size(pairs, -1);
    REQUIRE(builder->context, count == 1 || count == 2, "a complex number has two parts");
    Value *real = build_index(builder, pairs, -1, dim_of(0));
    return count == 1 ? real
                      : build_complex(builder, real, build_index(builder, pairs, -1, dim_of(1)));
}

// Of a + b i, and for two operands c + d i.
static const char *const formulas[OP_COUNT] = {
    [OP_ABS] = "a b: Hypot(a, b)",
    [OP_NEGATE] = "a b: -a, -b",
    [OP_SIGN] = "a b: r = Hypot(a, b); r = r == 0 ? 1 : r; a / r, b / r",
    [OP_EXP] = "a b: r = Exp(a); r * Cos(b), r * Sin(b)",
    [OP_LOG] = "a b: Log(Hypot(a, b)), Atan2(b, a)",
    [OP_SQRT] = "a b: r = Sqrt(Hypot(a, b)); t = Atan2(b, a) / 2; r * Cos(t), r * Sin(t)",
    [OP_TANH] = ("a b: e = Exp(-2 * Abs(a)); r = (1 - e)^2 + 4 * e * Cos(b)^2;"
                 "Tanh(2 * a) * (1 + e^2) / r, 2 * e * Sin(2 * b) / r"),
    [OP_ADD] = "a b c d: a + c, b + d",
    [OP_SUBTRACT] = "a b c d: a - c, b - d",
    [OP_DIVIDE] = ("a b c d: m = Larger(c, d); u = c / m; v = d / m; r = c * u + d * v;"
                   "(a * u + b * v) / r, (b * u - a * v) / r"),
    [OP_POWER] = ("a b c d: s = Hypot(a, b); t = Atan2(b, a); r = s^c * Exp(-d * t);"
                  "t = c * t + (s == 0 ? 0 : d * Log(s)); r * Cos(t), r * Sin(t)"),
    [OP_EQUAL] = "a b c d: a == c & b == d",
    [OP_NOT_EQUAL] = "a b c d: a != c | b != d",
};

bool complex_has_operator(Operator op) {
    return formulas[op] || op == OP_MULTIPLY || op == OP_MATMUL;
}

// NULL for a factor that is zero.
static Value *build_term(Builder *builder, Operator op, Value *a, Value *b) {
    if (!a || !b)
        return NULL;
    return op == OP_MATMUL ? build_matmul(builder, a, b) : BUILD(builder, op, a, b);
}

Value *build_complex_operator(Builder *builder, Operator op, Value *a, Value *b) {
    Complex x = complex_parts(a), y = b ? complex_parts(b) : (Complex){0};
    REQUIRE(builder->context, !b == (operators[op].most_inputs == 1),
            "it has the wrong number of operands");
    // A real mask on a spectrum costs two products, and not four.
    if (op == OP_MULTIPLY || op == OP_MATMUL || (op == OP_DIVIDE && !y.imaginary)) {
        Value *real = build_term(builder, op, x.real, y.real),
              *crossed = build_term(builder, op, x.real, y.imaginary);
        real = build_present(builder, OP_SUBTRACT, real,
                             build_term(builder, op, x.imaginary, y.imaginary));
        return build_complex(
            builder, real,
            build_present(builder, OP_ADD, crossed, build_term(builder, op, x.imaginary, y.real)));
    }
    Value *imaginary = build_imaginary_part(builder, a);
    return from_bundle(builder, FORMULA(builder, formulas[op], x.real, imaginary, y.real,
                                        b ? build_imaginary_part(builder, b) : NULL));
}
