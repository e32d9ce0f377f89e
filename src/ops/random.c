// Random. Its numbers follow from how many draws the run has made before, so a source and its
// conversion see the same noise.
#include "base/random.h"

#include "ops/rule.h"

#include <math.h>

static void infer_random(Inference *inference) {
    infer_output(inference, ELEMENT_FLOAT32, inference->attributes.shape);
}

// Normal numbers by Box and Muller's transform.
static void evaluate_random(Evaluation *evaluation) {
    uint64_t seed = (uint64_t)evaluation->attributes->draw, state = random_bits(&seed);
    float *noise = evaluation_output(evaluation, 0, ELEMENT_FLOAT32);
    for (int64_t i = 0, count = tensor_count(evaluation->outputs); i < count; i++) {
        double uniform = floor(random_real(&state) * 0x1p23) * 0x1p-23;
        noise[i] = (float)(evaluation->attributes->normal
                               ? sqrt(-2 * log1p(-uniform)) * cos(2 * M_PI * random_real(&state))
                               : uniform);
    }
}

const OperatorRule random_rule = {.infer = infer_random, .evaluate = evaluate_random};
