// Special functions, as distributions and filter windows use them.
#include "build/formula.h"
#include "formats/pytorch/read/operators.h"

#include <math.h>

// The n-th derivative of the digamma function is -(-1)^n n! zeta(n + 1, x).
static Value *import_polygamma(Import *import) {
    Builder *builder = import->builder;
    double order = import_int(import, "n", 0);
    REQUIRE(import->context, order >= 0, "its order is negative");
    Value *x = pytorch_operand(import);
    return FORMULA(builder, order > 0 ? "x s factor: factor * Zeta(s, x)" : "x: Digamma(x)", x,
                   build_scalar_like(builder, x, order + 1),
                   build_scalar_like(builder, x, -pow(-1, order) * tgamma(order + 1)));
}

static Value *import_multivariate_log_gamma(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_operand(import);
    int count = import_positive(import, "p", 0);
    return FORMULA(builder, "x i p: Sum(LogGamma(x - i / 2)) + p * (p - 1) / 4 * Log(pi)",
                   build_unsqueeze(builder, x, AXIS(value_rank(x))),
                   build_iota(builder, x->type.element, dim_of(count)),
                   build_scalar_like(builder, x, count));
}

const ImportRow pytorch_elementwise_special_imports[] = {
    {"aten.digamma", pytorch_import_formula, .formula = "Digamma(self)"},
    {"aten.erfinv", pytorch_import_formula, .formula = "InverseErf(self)"},
    {"aten.i0", pytorch_import_formula, .formula = "ScaledBesselI0(self) * Exp(Abs(self))"},
    {"aten.lgamma", pytorch_import_formula, .formula = "LogGamma(self)"},
    {"aten.mvlgamma", import_multivariate_log_gamma},
    {"aten.polygamma", import_polygamma},
    {"aten.special_digamma", pytorch_import_formula, .formula = "Digamma(self)"},
    {"aten.special_entr", pytorch_import_formula,
     .formula = "self < 0 ? -inf : -XLogY(self, self)"},
    {"aten.special_erfcx", pytorch_import_formula, .formula = "ScaledErfc(self)"},
    {"aten.special_erfinv", pytorch_import_formula, .formula = "InverseErf(self)"},
    {"aten.special_gammaln", pytorch_import_formula, .formula = "LogGamma(self)"},
    {"aten.special_i0", pytorch_import_formula, .formula = "ScaledBesselI0(self) * Exp(Abs(self))"},
    {"aten.special_i0e", pytorch_import_formula, .formula = "ScaledBesselI0(self)"},
    {"aten.special_i1", pytorch_import_formula, .formula = "ScaledBesselI1(self) * Exp(Abs(self))"},
    {"aten.special_i1e", pytorch_import_formula, .formula = "ScaledBesselI1(self)"},
    {"aten.special_log_ndtr", pytorch_import_formula,
     .formula = "t = self / Sqrt(2); t < 0 ? Log(ScaledErfc(-t) / 2) - t^2 : Log1p(-Erfc(t) / 2)"},
    {"aten.special_modified_bessel_i0", pytorch_import_formula,
     .formula = "ScaledBesselI0(self) * Exp(Abs(self))"},
    {"aten.special_modified_bessel_i1", pytorch_import_formula,
     .formula = "ScaledBesselI1(self) * Exp(Abs(self))"},
    {"aten.special_multigammaln", import_multivariate_log_gamma},
    {"aten.special_ndtr", pytorch_import_formula, .formula = "Erfc(-self / Sqrt(2)) / 2"},
    {"aten.special_polygamma", import_polygamma},
    {"aten.special_psi", pytorch_import_formula, .formula = "Digamma(self)"},
    {"aten.special_spherical_bessel_j0", pytorch_import_formula,
     .formula = "self == 0 ? 1 : Abs(self) == inf ? 0 : Sin(self) / self"},
    {"aten.special_zeta", pytorch_import_formula, .formula = "Zeta(self, other)"},
    {NULL},
};
