// Quotients, minima, maxima and broadcasts of Dims, and the inequalities that simplify them.
#include "ir/polynomial.h"

// How many atoms a proof may open. Each can double its work.
enum { PROOF_DEPTH = 4 };

static int64_t floor_quotient(int64_t a, int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t greatest_common_divisor(int64_t a, int64_t b) {
    return b ? greatest_common_divisor(b, a % b) : a;
}

static bool divide_terms(Term dividend, const Term *divisor, Term *quotient) {
    if (dividend.coefficient == INT64_MIN || dividend.coefficient % divisor->coefficient)
        return false;
    *quotient = (Term){dividend.coefficient / divisor->coefficient};
    int cancelled = 0, kept = 0;
    for (int i = 0; i < MOST_FACTORS && dividend.atoms[i]; i++) {
        if (dividend.atoms[i] == divisor->atoms[cancelled])
            cancelled++;
        else
            quotient->atoms[kept++] = dividend.atoms[i];
    }
    return cancelled == MOST_FACTORS || !divisor->atoms[cancelled];
}

// Long division, which succeeds if nothing remains.
static bool divide_exactly(Context *context, Dim a, Dim b, Dim *quotient) {
    Term divisor = polynomial_of(context, b).terms[0], step;
    *quotient = dim_of(0);
    for (int i = 0; i < MOST_TERMS && !dim_is(a, 0); i++) {
        if (!divide_terms(polynomial_of(context, a).terms[0], &divisor, &step))
            return false;
        *quotient = dim_add(context, *quotient, term_dim(context, step));
        a = dim_subtract(context, a, dim_multiply(context, b, term_dim(context, step)));
    }
    return dim_is(a, 0);
}

// floor(rest / divisor), where every coefficient lies between 0 and the divisor.
static Dim divide_remainder(Context *context, const Polynomial *rest, int64_t divisor) {
    int64_t common = divisor;
    for (int i = 0; i < rest->count && rest->terms[i].atoms[0]; i++)
        common = greatest_common_divisor(common, rest->terms[i].coefficient);
    Polynomial reduced = {0};
    for (int i = 0; i < rest->count; i++) {
        Term term = rest->terms[i];
        term.coefficient /= common;
        polynomial_add(context, &reduced, term);
    }
    Dim a = polynomial_dim(context, &reduced), b = dim_of(divisor / common);
    Interval range = dim_range(context, a);
    if (range.low >= 0 && range.high < dim_value(b))
        return dim_of(0);

    // (x // c + k) // b = (x + k * c) // (b * c)
    Dim first = term_dim(context, reduced.terms[0]), offset = dim_subtract(context, a, first);
    DimView inner = stored_view(context, first);
    if (inner.kind == DIM_FLOOR_DIVIDE && dim_is_known(inner.right) && dim_is_known(offset))
        return dim_floor_divide(
            context, dim_add(context, inner.left, dim_multiply(context, offset, inner.right)),
            dim_multiply(context, b, inner.right));

    range.low = range.low == INT64_MIN ? INT64_MIN : floor_quotient(range.low, dim_value(b));
    range.high = range.high == INT64_MAX ? INT64_MAX : floor_quotient(range.high, dim_value(b));
    return atom_dim(context, (DimView){DIM_FLOOR_DIVIDE, NULL, a, b}, range);
}

static Dim divide_by_integer(Context *context, Dim a, int64_t divisor) {
    Polynomial dividend = polynomial_of(context, a), whole = {0}, rest = {0};
    for (int i = 0; i < dividend.count; i++) {
        Term quotient = dividend.terms[i], remainder = quotient;
        quotient.coefficient = floor_quotient(quotient.coefficient, divisor);
        remainder.coefficient %= divisor;
        remainder.coefficient += remainder.coefficient < 0 ? divisor : 0;
        polynomial_add(context, &whole, quotient);
        polynomial_add(context, &rest, remainder);
    }
    return dim_add(context, polynomial_dim(context, &whole),
                   divide_remainder(context, &rest, divisor));
}

Dim dim_floor_divide(Context *context, Dim a, Dim b) {
    REQUIRE(context, !dim_is(b, 0), "a size is divided by zero");
    if (dim_is_known(b) && dim_value(b) < 0)
        return dim_floor_divide(context, dim_subtract(context, dim_of(0), a),
                                dim_subtract(context, dim_of(0), b));
    if (dim_is_known(a) && dim_is_known(b))
        return dim_checked(context, floor_quotient(dim_value(a), dim_value(b)));
    if (dim_is_known(b))
        return divide_by_integer(context, a, dim_value(b));
    Dim quotient;
    if (divide_exactly(context, a, b, &quotient))
        return quotient;
    Interval range = dim_range(context, a);
    bool is_natural = range.low >= 0 && dim_range(context, b).low >= 0;
    return atom_dim(context, (DimView){DIM_FLOOR_DIVIDE, NULL, a, b},
                    is_natural ? (Interval){0, range.high} : ANY_INTEGER);
}

Dim dim_ceil_divide(Context *context, Dim a, Dim b) {
    return dim_floor_divide(context, dim_add(context, a, dim_subtract(context, b, dim_of(1))), b);
}

Dim dim_floor_modulo(Context *context, Dim a, Dim b) {
    return dim_subtract(context, a, dim_multiply(context, b, dim_floor_divide(context, a, b)));
}

static bool is_never_negative(Context *context, Dim dim, int depth);

// Tries to prove rest + factor * atom >= 0 by putting bounds in the atom's place.
static bool holds_by_opening(Context *context, Dim rest, int64_t factor, DimView atom, int depth) {
    Dim left = dim_multiply(context, dim_of(factor), atom.left);
    if (atom.kind == DIM_FLOOR_DIVIDE) { // x - (d - 1) <= d * (x // d) <= x
        if (!dim_is_known(atom.right))
            return false;
        Dim slack =
            dim_multiply(context, dim_of(MAXIMUM(factor, 0)), dim_of(dim_value(atom.right) - 1));
        Dim scaled = dim_add(context, dim_multiply(context, rest, atom.right), left);
        return is_never_negative(context, dim_subtract(context, scaled, slack), depth);
    }
    bool needs_both = atom.kind == DIM_BROADCAST || (atom.kind == DIM_MINIMUM) == (factor > 0);
    if (is_never_negative(context, dim_add(context, rest, left), depth) != needs_both)
        return !needs_both;
    Dim right = dim_multiply(context, dim_of(factor), atom.right);
    return is_never_negative(context, dim_add(context, rest, right), depth);
}

static bool is_never_negative(Context *context, Dim dim, int depth) {
    Interval range = dim_range(context, dim);
    if (range.low >= 0 || range.high < 0 || depth == 0)
        return range.low >= 0;
    // The newest atom is the outermost, and opening it lets those inside it cancel.
    Polynomial polynomial = polynomial_of(context, dim);
    for (int i = polynomial.count; i-- > 0;) {
        Term term = polynomial.terms[i];
        const Atom *atom = term_only_atom(context, &term);
        if (atom && atom->view.kind != DIM_SYMBOL) {
            DimView view = atom->view;
            Dim rest = dim_subtract(context, dim, term_dim(context, term));
            return holds_by_opening(context, rest, term.coefficient, view, depth - 1);
        }
    }
    return false;
}

static bool is_far_out(Dim dim) {
    return dim_is_known(dim) &&
           (dim_value(dim) > INT64_MAX >> 8 || dim_value(dim) < INT64_MIN >> 8);
}

bool dim_at_most(Context *context, Dim a, Dim b) {
    if (dim_equal(a, b) || dim_range(context, a).high <= dim_range(context, b).low)
        return true;
    // Models write "no limit" as a huge number, which no free size reaches.
    if (dim_is_known(a) != dim_is_known(b) && (is_far_out(a) || is_far_out(b)))
        return is_far_out(a) ? dim_value(a) < 0 : dim_value(b) > 0;
    return !(dim_is_known(a) && dim_is_known(b)) &&
           is_never_negative(context, dim_subtract(context, b, a), PROOF_DEPTH);
}

static Dim extreme(Context *context, DimKind kind, Dim a, Dim b) {
    if (dim_at_most(context, a, b))
        return kind == DIM_MINIMUM ? a : b;
    if (dim_at_most(context, b, a))
        return kind == DIM_MINIMUM ? b : a;
    Interval p = dim_range(context, a), q = dim_range(context, b);
    Interval range = kind == DIM_MINIMUM
                         ? (Interval){MINIMUM(p.low, q.low), MINIMUM(p.high, q.high)}
                         : (Interval){MAXIMUM(p.low, q.low), MAXIMUM(p.high, q.high)};
    bool swaps = a.code > b.code;
    return atom_dim(context, (DimView){kind, NULL, swaps ? b : a, swaps ? a : b}, range);
}

Dim dim_minimum(Context *context, Dim a, Dim b) {
    return extreme(context, DIM_MINIMUM, a, b);
}

Dim dim_maximum(Context *context, Dim a, Dim b) {
    return extreme(context, DIM_MAXIMUM, a, b);
}

// Whether `part` is `whole`, or went into it by broadcasting. It is then 1 whenever `whole` is.
static bool is_broadcast_into(Context *context, Dim part, Dim whole) {
    DimView view = stored_view(context, whole);
    return dim_equal(part, whole) ||
           (view.kind == DIM_BROADCAST && (is_broadcast_into(context, part, view.left) ||
                                           is_broadcast_into(context, part, view.right)));
}

// What `dim` comes to when `one` is 1.
static Dim supposing_one(Context *context, Dim dim, Dim one) {
    if (is_broadcast_into(context, dim, one))
        return dim_of(1);
    DimView view = stored_view(context, dim);
    if (view.kind == DIM_INTEGER || view.kind == DIM_SYMBOL)
        return dim;
    Dim left = supposing_one(context, view.left, one);
    Dim right = supposing_one(context, view.right, one);
    bool is_undefined = view.kind == DIM_FLOOR_DIVIDE && dim_is(right, 0);
    return is_undefined ? dim : dim_combine(context, view.kind, left, right);
}

static bool is_never_one(Context *context, Dim dim) {
    Polynomial polynomial = polynomial_of(context, dim);
    int64_t common = 0;
    for (int i = 0; i < polynomial.count; i++)
        common = greatest_common_divisor(polynomial.terms[i].coefficient % INT64_MAX, common);
    return (common != 1 && common != -1) || dim_range(context, dim).low > 1;
}

// A size is stretched only when it is 1 and the other is not.
static bool is_never_stretched(Context *context, Dim dim, Dim other) {
    return (dim_range(context, other).low >= 1 && dim_at_most(context, other, dim)) ||
           dim_is(supposing_one(context, other, dim), 1);
}

Dim dim_broadcast(Context *context, Dim a, Dim b) {
    if (dim_is(a, 1) || dim_is(b, 1) || dim_equal(a, b))
        return dim_is(a, 1) ? b : a;
    if (dim_is_known(a) && dim_is_known(b)) // they don't fit, but agree with dim_view all the same
        return dim_is(a, 0) || dim_is(b, 0) ? dim_of(0) : dim_maximum(context, a, b);
    if (dim_is_known(a) || dim_is_known(b))
        return dim_is_known(a) ? a : b;
    if (a.code > b.code) // the older is likelier to be a symbol, or some tensor's size
        return dim_broadcast(context, b, a);
    if (is_never_stretched(context, a, b))
        return a;
    if (is_never_stretched(context, b, a))
        return b;
    if (is_never_one(context, a))
        return a;
    if (is_never_one(context, b))
        return b;
    Interval p = dim_range(context, a), q = dim_range(context, b);
    if (p.low >= 1 && q.low >= 1)
        return dim_maximum(context, a, b);
    return atom_dim(context, (DimView){DIM_BROADCAST, NULL, a, b},
                    (Interval){0, MAXIMUM(p.high, q.high)});
}
