// Random numbers. The stateless operators are left out: their seeds fix their numbers.
#include "import/tensorflow/operators.h"

#include "build/formula.h"
#include "build/noise.h"
#include "build/shorthand.h"

#include <math.h>
#include <string.h>

// Whether `value` is uniform noise, scaled and shifted by numbers: from `low` up to, but without,
// `high`.
static bool has_random_range(const Value *value, int most_steps, double *low, double *high) {
    const Node *node = value->producer;
    if (!node || !most_steps)
        return false;
    if (node->op == OP_RANDOM) {
        *low = 0;
        *high = 1;
        return !node->attributes->normal;
    }
    for (int i = 0; i < 2 && (node->op == OP_ADD || node->op == OP_MULTIPLY); i++) {
        double other = 0;
        if (!value_is_uniform(node_input(node, !i), &other) ||
            !has_random_range(node_input(node, i), most_steps - 1, low, high))
            continue;
        *low = node->op == OP_ADD ? *low + other : *low * other;
        *high = node->op == OP_ADD ? *high + other : *high * other;
        return *low < *high;
    }
    return false;
}

// This is how a dropout that keeps everything is seen to do nothing.
static Value *settled_by_range(Import *import) {
    enum { MOST_STEPS = 5 };
    const Value *x = import->input_count ? import->inputs[0] : NULL;
    double low = 0, high = 0, bound = 0;
    if (!x || x->handle || !has_random_range(x, MOST_STEPS, &low, &high))
        return NULL;
    if (string_equal(import->row->name, "Floor") && high <= floor(low) + 1)
        return build_filled(import->builder, x->type.element, value_shape(x), floor(low));
    if (string_equal(import->row->name, "GreaterEqual") && !value_rank(import_input(import, 1)) &&
        value_is_uniform(import->inputs[1], &bound) && low >= bound)
        return build_filled(import->builder, ELEMENT_BOOL, value_shape(x), 1);
    return NULL;
}

// Every release of TensorFlow makes dropout's mask by one of two operators, in a scope of its name.
Value *tensorflow_settled_by_range(Import *import) {
    Value *settled = settled_by_range(import);
    const char *name = import->node->name;
    bool makes_mask = tensorflow_is_among(import->row->name, "Floor GreaterEqual") && name &&
                      strstr(name, "dropout");
    if (!settled && makes_mask) // not even a branch may get by with this failure
        fail_fatally(import->context, "it drops values at random. Turn that off with --set, as in "
                                      "--set keep_prob=1 or --set is_training=false");
    return settled;
}

static Shape noise_shape(Import *import) {
    import_ignore(import, "seed seed2");
    return tensorflow_shape(import, 0);
}

// The variant says whether the noise is normal. A formula reshapes its distribution.
static Value *import_random(Import *import) {
    Value *noise = build_noise(import->builder, noise_shape(import), import->variant);
    if (import->row->formula)
        noise = FORMULA(import->builder, import->row->formula, noise);
    return build_cast(import->builder, noise,
                      tensorflow_element_attribute(import, "dtype", ELEMENT_FLOAT32));
}

static Value *import_random_integers(Import *import) {
    Builder *builder = import->builder;
    Value *low = import_input(import, 1);
    Value *count = BUILD(builder, OP_SUBTRACT, import_input(import, 2), low);
    Value *offset = build_whole_noise(builder, noise_shape(import),
                                      build_cast(builder, count, ELEMENT_FLOAT32));
    return BUILD(builder, OP_ADD, build_cast(builder, offset, low->type.element), low);
}

static Value *import_multinomial(Import *import) {
    import_ignore(import, "seed seed2");
    Value *classes = build_drawn_classes(import->builder, import_input(import, 0),
                                         tensorflow_dim(import, 1, ANY_SIZE), true);
    return build_cast(import->builder, classes,
                      tensorflow_element_attribute(import, "output_dtype", ELEMENT_INT64));
}

const ImportRow tensorflow_shared_elementwise_random_imports[] = {
    {"Multinomial", import_multinomial},
    {"RandomStandardNormal", import_random, true},
    {"RandomUniform", import_random, false},
    {"RandomUniformInt", import_random_integers},
    // It stops two deviations from the mean.
    {"TruncatedNormal", import_random, false,
     "u: Sqrt(2) * InverseErf((2 * u - 1) * Erf(Sqrt(2)))"},
    {0},
};
