// Losses, which a model may return beside its predictions, or use as distances.
#include "build/formula.h"
#include "build/losses.h"
#include "formats/pytorch/read/operators.h"

static Reduction reduction_of(Import *import) {
    static const Reduction reductions[] = {REDUCTION_NONE, REDUCTION_MEAN, REDUCTION_SUM};
    uint64_t code = (uint64_t)import_integer(import, "reduction", 1);
    REQUIRE(import->context, code < COUNT_OF(reductions), "its reduction is unknown");
    return reductions[code];
}

static Value *reduced(Import *import, Value *losses) {
    Reduction reduction = reduction_of(import);
    return reduction ? build_reduce(import->builder, losses, reduction,
                                    axes_range(0, value_rank(losses)), false)
                     : losses;
}

static Value *import_loss(Import *import) {
    return reduced(import, pytorch_import_formula(import));
}

// The variant says whether it takes logits. Those may have probabilities for their targets.
static Value *import_likelihood(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_operand(import), *targets = pytorch_value(import, "target");
    Shape own = *value_shape(targets);
    bool has_batch = value_rank(x) > 1;
    x = build_unsqueeze(builder, x, has_batch ? 0 : AXIS(0));
    int64_t ignored = pytorch_integer(import, "ignore_index", -100);
    Likelihood loss = {import->variant ? build_exact_log_softmax(builder, x, AXIS(1)) : x,
                       has_batch ? targets : build_vector(builder, targets),
                       pytorch_find_argument(import, "weight"),
                       &ignored,
                       reduction_of(import),
                       pytorch_real(import, "label_smoothing", 0)};
    if (!element_is_float(targets->type.element)) {
        Value *losses = build_likelihood_loss(builder, &loss);
        return loss.reduction ? losses : build_reshape(builder, losses, own);
    }
    Value *terms =
        FORMULA(builder, "logs t s n: -logs * (t * (1 - s) + s / n)", loss.log_probabilities,
                pytorch_as_result(import, "target"), build_scalar_like(builder, x, loss.smoothing),
                build_scalar_like(builder, x, (double)value_size(x, 1)));
    terms = build_affine(builder, terms, build_along_axis(builder, loss.weights, 1, value_rank(x)),
                         NULL);
    return reduced(import, build_reduce(builder, terms, REDUCTION_SUM,
                                        has_batch ? AXIS(1) : axes_range(0, 2), false));
}

const ImportRow pytorch_reduction_losses_imports[] = {
    {"aten.binary_cross_entropy", import_loss,
     .formula = "weight ?= 1; weight * ((target - 1) * Maximum(Log1p(-self), -100) - target * "
                "Maximum(Log(self), -100))"},
    {"aten.binary_cross_entropy_with_logits", import_loss,
     .formula =
         "weight ?= 1; pos_weight ?= 1; weight * ((1 - target) * Softplus(self) + pos_weight "
         "* target * Softplus(-self))"},
    {"aten.cosine_embedding_loss", import_loss,
     .formula =
         "margin ?= 0; c = Sum(input1 * input2) / Sqrt((Sum(input1^2) + 1e-12) * "
         "(Sum(input2^2) + 1e-12)); target == 1 ? 1 - c : target == -1 ? Maximum(c - margin, "
         "0) : 0"},
    {"aten.cross_entropy_loss", import_likelihood, true},
    {"aten.hinge_embedding_loss", import_loss,
     .formula =
         "margin ?= 1; (target != -1 ? self : 0) + (target != 1 ? Maximum(margin - self, 0) : "
         "0)"},
    {"aten.huber_loss", import_loss,
     .formula =
         "delta ?= 1; d = Abs(self - target); d < delta ? d^2 / 2 : delta * (d - delta / 2)"},
    {"aten.kl_div", import_loss,
     .formula =
         "log_target ?= 0; log_target ? Exp(target) * (target - self) : XLogY(target, target) "
         "- target * self"},
    {"aten.l1_loss", import_loss, .formula = "Abs(self - target)"},
    {"aten.margin_ranking_loss", import_loss,
     .formula = "margin ?= 0; Maximum(margin - target * (input1 - input2), 0)"},
    {"aten.mse_loss", import_loss, .formula = "(self - target)^2"},
    {"aten.nll_loss", import_likelihood, false},
    {"aten.nll_loss2d", import_likelihood, false},
    {"aten.nll_loss_nd", import_likelihood, false},
    {"aten.poisson_nll_loss", import_loss,
     .formula =
         "stirling = target * Log(target) - target + Log(2 * pi * target) / 2; (log_input ? "
         "Exp(self) - target * self : self - target * Log(self + eps)) + (full ? (target > 1 "
         "? stirling : 0) : 0)"},
    {"aten.smooth_l1_loss", import_loss,
     .formula = "beta ?= 1; d = Abs(self - target); d < beta ? d^2 / (2 * beta) : d - beta / 2"},
    {"aten.soft_margin_loss", import_loss, .formula = "Softplus(-self * target)"},
    {"aten.triplet_margin_loss", import_loss,
     .formula = "margin ?= 1; p ?= 2; eps ?= 1e-6; swap ?= 0; near = Distance(anchor + eps, "
                "positive, p); far = Distance(anchor + eps, negative, p); Maximum(margin + near - "
                "(swap ? Minimum(far, Distance(positive + eps, negative, p)) : far), 0)"},
    {NULL},
};
