#include "import/random_weights.h"

#include "base/random.h"

#include <math.h>

bool random_weights_wanted(Reading *reading) {
    if (!option_text(reading->options, "random-weights"))
        return false;
    if (reading->weights)
        fail_usage(reading->context, "give either --weights or --random-weights, not both");
    notice(reading->context, "the weights are random, so the model's answers mean nothing");
    return true;
}

Tensor random_weights(Context *context, const char *layer, int index, WeightRole role, int rank,
                      const int64_t *sizes) {
    // A kernel's variance is 1.5 / inputs. At 2 a residual network grows until its softmax
    // saturates, and at 1 a plain one fades until only its biases show.
    static const struct {
        float centre, squared_reach;
    } ranges[] = {[WEIGHT_KERNEL] = {0, 4.5F},
                  [WEIGHT_OFFSET] = {0, 0.0025F},
                  [WEIGHT_FACTOR] = {1, 0.04F},
                  [WEIGHT_SLOPE] = {0.2F, 0.01F}};
    int64_t count = element_count_checked(context, rank, sizes);
    int64_t inputs = role == WEIGHT_KERNEL && rank && count ? count / sizes[0] : 1;
    float reach = sqrtf(ranges[role].squared_reach / (float)inputs);
    Tensor tensor = tensor_allocate(context, ELEMENT_FLOAT32, rank, sizes);
    float *numbers = tensor_memory(&tensor);
    uint64_t state = hash_bytes(bytes_of_string(layer), (uint64_t)index);
    for (int64_t i = 0; i < count; i++) {
        float unit = (float)(int32_t)(random_bits(&state) >> 40) * 0x1p-23F - 1;
        numbers[i] = ranges[role].centre + reach * unit;
    }
    return tensor;
}

void fail_without_weights(Context *context, const char *ending) {
    fail(context,
         "it needs weights, and no %s file lies beside the model; give one with --weights, or "
         "convert the topology alone with --random-weights",
         ending);
}
