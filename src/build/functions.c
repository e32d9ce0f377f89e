// The functions that any formula may call. The approximations are good to about 1e-6.
#include "build/formula.h"

static const char *const functions[][2] = {
    {"IsNan", "x: !(x == x)"},
    // 1 / -0 is negative.
    {"SignBit", "x: x < 0 | 1 / x < 0"},
    {"XLogY", "x y: x == 0 & y == y ? 0 : x * Log(y)"},
    // Dividing by the larger number keeps the squares from overflowing or vanishing.
    {"Larger", "a b: m = Maximum(Abs(a), Abs(b)); m == 0 | m == inf ? 1 : m"},
    {"Hypot", "a b: m = Larger(a, b); m * Sqrt((a / m)^2 + (b / m)^2)"},
    {"Distance", "a b p: Sum(Abs(a - b)^p)^(1 / p)"},
    // Equal infinities must not be subtracted. The difference keeps a NaN that Maximum may lose.
    {"LogAddExp", "a b: Maximum(a, b) + Softplus(a == b ? 0 : -Abs(a - b))"},

    // exp(x^2) erfc(x), by a Chebyshev fit that keeps its digits far out in the tail.
    {"ScaledErfc", "x: t = 2 / (2 + Abs(x));"
                   "e = t * Exp(Polynomial(t, -1.26551223, 1.00002368, 0.37409196, 0.09678418, "
                   "-0.18628806, 0.27886807, -1.13520398, 1.48851587, -0.82215223, 0.17087277));"
                   "x < 0 ? 2 * Exp(x^2) - e : e"},
    {"Erfc", "x: e = ScaledErfc(Abs(x)) * Exp(-x^2); x < 0 ? 2 - e : e"},
    // Giles's approximation.
    {"InverseErf", "x: w = -Log((1 - x) * (1 + x));"
                   "near = Polynomial(w - 2.5, 1.50140941, 0.246640727, -4.17768164e-3, "
                   "-1.25372503e-3, 2.1858087e-4, -4.39150654e-6, -3.5233877e-6, 3.43273939e-7, "
                   "2.81022636e-8);"
                   "far = Polynomial(Sqrt(w) - 3, 2.83297682, 1.00167406, 9.43887047e-3, "
                   "-7.6224613e-3, 5.73950773e-3, -3.67342844e-3, 1.34934322e-3, 1.00950558e-4, "
                   "-2.00214257e-4);"
                   "x * (w < 5 ? near : w == inf ? w : far)"},

    // Both reflect x to z, and take a small z six steps up to where Stirling's series holds.
    {"LogGamma", "x: z = x < 0.5 ? 1 - x : x; t = z < 8 ? z + 6 : z;"
                 "p = z < 8 ? z * (z + 1) * (z + 2) * (z + 3) * (z + 4) * (z + 5) : 1;"
                 "s = (t - 0.5) * Log(t) - t + Log(2 * pi) / 2 - Log(p) + "
                 "Polynomial(1 / t^2, 1 / 12, -1 / 360, 1 / 1260) / t;"
                 "z == inf ? z : x < 0.5 ? Log(pi / Abs(Sin(pi * (x - Round(x))))) - s : s"},
    {"Digamma", "x: z = x < 0.5 ? 1 - x : x; t = z < 8 ? z + 6 : z; r = x - Round(x);"
                "p = 1 / z + 1 / (z + 1) + 1 / (z + 2) + 1 / (z + 3) + 1 / (z + 4) + 1 / (z + 5);"
                "s = Log(t) - 0.5 / t - (z < 8 ? p : 0) - "
                "Polynomial(1 / t^2, 0, 1 / 12, -1 / 120, 1 / 252);"
                "x >= 0.5 ? s : x == 0 ? -1 / x : r == 0 ? nan : s - pi / Tan(pi * r)"},
    // Hurwitz's sum of (q + k)^-s, by Euler and Maclaurin. Below zero, s must be whole.
    {"PositiveZeta",
     "s q: a = q + 6; u = s * (s + 1) * (s + 2); v = u * (s + 3) * (s + 4);"
     "q^-s + (q + 1)^-s + (q + 2)^-s + (q + 3)^-s + (q + 4)^-s + (q + 5)^-s + "
     "a^-s * (a / (s - 1) + 0.5 + Polynomial(1 / a^2, s / 12, -u / 720, v / 30240) / a)"},
    {"Zeta", "s q: f = q > 0 ? q : q - Floor(q); sign = 1 - 2 * FloorModulo(s, 2);"
             "below = sign * (PositiveZeta(s, 1 - f) - PositiveZeta(s, 1 - q));"
             "s < 1 ? nan : s == 1 | f == 0 ? inf : "
             "PositiveZeta(s, f) + (q > 0 ? 0 : s == Floor(s) ? below : nan)"},

    // The modified Bessel functions times exp(-|x|), as Abramowitz and Stegun fit them.
    {"ScaledBesselI0",
     "x: a = Abs(x); t = a / 3.75;"
     "t <= 1 ? Exp(-a) * Polynomial(t^2, 1, 3.5156229, 3.0899424, 1.2067492, "
     "0.2659732, 0.0360768, 0.0045813) : "
     "Rsqrt(a) * Polynomial(1 / t, 0.39894228, 0.01328592, 0.00225319, "
     "-0.00157565, 0.00916281, -0.02057706, 0.02635537, -0.01647633, 0.00392377)"},
    {"ScaledBesselI1", "x: a = Abs(x); t = a / 3.75;"
                       "t <= 1 ? x * Exp(-a) * Polynomial(t^2, 0.5, 0.87890594, 0.51498869, "
                       "0.15084934, 0.02658733, 0.00301532, 0.00032411) : "
                       "Sign(x) * Rsqrt(a) * Polynomial(1 / t, 0.39894228, -0.03988024, "
                       "-0.00362018, 0.00163801, -0.01031555, 0.02282967, -0.02895312, 0.01787654, "
                       "-0.00420059)"},
};

const char *formula_of_function(const char *name) {
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (string_equal(functions[i][0], name))
            return functions[i][1];
    return NULL;
}
