// Random numbers of which only the range is known: from `low` up to, but without, `high`. That is
// enough to see that a dropout which keeps everything does nothing.
#include "formats/tensorflow/read/operators.h"

#include <math.h>

typedef struct {
    HandleKind kind;
    Type type;
    double low, high;
} Random;

static Value *random_value(Context *context, Random random) {
    random.kind = HANDLE_RANDOM;
    return value_handle(context, COPY_ARRAY(context->arena, Random, &random, 1));
}

static Value *import_random(Import *import) {
    import_ignore(import, "seed seed2");
    Type type = {.element = tensorflow_element_attribute(import, "dtype", ELEMENT_NONE),
                 .shape = tensorflow_shape(import, 0)};
    return random_value(import->context, (Random){.type = type, .low = 0, .high = 1});
}

static Value *follow_random(Import *import, Random random, int position) {
    const char *operation = import->node->operation;
    if (string_equal(operation, "Identity"))
        return import->inputs[position];
    if (string_equal(operation, "Floor") && random.high <= floor(random.low) + 1)
        return build_filled(import->builder, random.type.element, &random.type.shape,
                            floor(random.low));
    double other;
    if (import->input_count == 2 && !import->inputs[!position]->handle &&
        !value_rank(import->inputs[!position]) &&
        value_is_uniform(import->inputs[!position], &other)) {
        if (string_equal(operation, "GreaterEqual") && position == 0 && random.low >= other)
            return build_filled(import->builder, ELEMENT_BOOL, &random.type.shape, 1);
        bool adds = tensorflow_is_among(operation, "Add AddV2");
        if (adds || (string_equal(operation, "Mul") && other > 0)) {
            random.low = adds ? random.low + other : random.low * other;
            random.high = adds ? random.high + other : random.high * other;
            return random_value(import->context, random);
        }
    }
    // Not even a branch may get by with this failure.
    fail_fatally(import->context,
                 "its result is random. If this is dropout, turn it off with --set, as in "
                 "--set keep_prob=1 or --set is_training=false");
}

Value *tensorflow_around(Import *import) {
    for (int i = 0; i < import->input_count; i++) {
        const Random *random = tensorflow_handle(import->inputs[i], HANDLE_RANDOM);
        if (random)
            return follow_random(import, *random, i);
    }
    return import->row->import(import);
}

const ImportRow tensorflow_elementwise_random_imports[] = {{"RandomUniform", import_random, 0},
                                                           {0}};
