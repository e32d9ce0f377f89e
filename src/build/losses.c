#include "build/losses.h"

#include "build/formula.h"
#include "build/shorthand.h"

// x - max - log1p(what the others add to the sum), which keeps the digits of a result near zero.
Value *build_exact_log_softmax(Builder *builder, Value *input, Axes axes) {
    Element element = input->type.element;
    Value *x = element_bits(element) < 32 ? build_cast(builder, input, ELEMENT_FLOAT32) : input;
    x = BUILD(builder, OP_SUBTRACT, x, build_reduce(builder, x, REDUCTION_MAXIMUM, axes, true));
    Value *is_peak = build_with_scalar(builder, OP_EQUAL, x, 0);
    Value *powers = BUILD(builder, OP_SELECT, is_peak, build_scalar_like(builder, x, 0),
                          BUILD(builder, OP_EXP, x));
    Value *peaks = build_reduce(builder, build_cast(builder, is_peak, x->type.element),
                                REDUCTION_SUM, axes, true);
    Value *others = BUILD(builder, OP_ADD, build_reduce(builder, powers, REDUCTION_SUM, axes, true),
                          build_with_scalar(builder, OP_SUBTRACT, peaks, 1));
    return build_cast(builder, BUILD(builder, OP_SUBTRACT, x, BUILD(builder, OP_LOG1P, others)),
                      element);
}

Value *build_likelihood_loss(Builder *builder, const Likelihood *loss) {
    Value *logs = loss->log_probabilities, *targets = loss->targets;
    Value *counts = build_filled(builder, ELEMENT_BOOL, value_shape(targets), 1);
    if (loss->ignored) {
        counts = BUILD(builder, OP_NOT_EQUAL, targets,
                       build_integers(builder, targets->type.element, &(Shape){0}, loss->ignored));
        targets = FORMULA(builder, "t counts: counts ? t : 0", targets, counts);
    }
    Value *weight = loss->weights ? BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.wraps = true),
                                               loss->weights, targets)
                                  : build_scalar_like(builder, logs, 1);
    Value *chosen = BUILD_WITH(builder, OP_GATHER_ELEMENTS, ATTRIBUTES(.axis = 1, .wraps = true),
                               logs, build_unsqueeze(builder, targets, AXIS(1)));
    chosen = BUILD(builder, OP_MULTIPLY, weight, build_squeeze(builder, chosen, AXIS(1)));
    if (loss->smoothing != 0) {
        Value *all = build_affine(
            builder, logs, build_along_axis(builder, loss->weights, 1, value_rank(logs)), NULL);
        chosen = FORMULA(builder, "own all s: (1 - s) * own + s * all", chosen,
                         build_reduce(builder, all, REDUCTION_MEAN, AXIS(1), false),
                         build_scalar_like(builder, logs, loss->smoothing));
    }
    Value *losses = FORMULA(builder, "c counts: counts ? -c : 0", chosen, counts);
    if (loss->reduction == REDUCTION_NONE)
        return losses;
    Value *sum = FORMULA(builder, "l: Sum(l)", build_vector(builder, losses));
    if (loss->reduction == REDUCTION_SUM)
        return sum;
    weight = FORMULA(builder, "w counts: counts ? w : 0", weight, counts);
    return FORMULA(builder, "sum w: sum / Sum(w)", sum,
                   build_vector(builder, build_expand(builder, weight, *value_shape(losses))));
}
