// Pools, of floats and of quantized bytes.
#include "codegen/byte_arithmetic.h"
#include "codegen/rows/rows.h"

static bool keeps_scale(const Node *node) {
    return quantization_equal(node_input(node, 0)->type.quantization,
                              node_output(node)->type.quantization);
}

static NnRatio ratio_of_pool(const Node *node) {
    return ratio_of((double)scale_of(node_input(node, 0)) / scale_of(node_output(node)));
}

bool pools_bytes(const Node *node) {
    Window window = window_of(node);
    int64_t taps = 1;
    for (int i = 0; i < window.rank; i++)
        taps = MINIMUM(taps * window.kernel[i], INT32_MAX);
    if (node->attributes->reduction != REDUCTION_MEAN)
        return window.rank <= 2 && keeps_scale(node);
    NnRatio ratio = ratio_of_pool(node);
    return window.rank <= 2 && taps <= NN_MOST_BYTE_TAPS && ratio.multiplier &&
           ratio_fits(ratio, taps * UINT8_MAX);
}

void lower_pool(Lowering *lowering, const Node *node) {
    const Value *result = node_output(node);
    Window window = window_of(node);
    Sweep sweeps[MAX_SPATIAL_RANK];
    window_sweeps(&window, sweeps);
    View x = view_with_rows(lowering, view_of_input(lowering, 0));
    View y = lowering_pitched_result(lowering, result);
    NnPool pool = {.shape = {.images = value_size(result, 0),
                             .groups = value_size(result, -1),
                             .height = sweep_axis(&sweeps[1]),
                             .width = sweep_axis(&sweeps[2]),
                             .x = pitch_of(&x),
                             .y = pitch_of(&y)},
                   .is_mean = node->attributes->reduction == REDUCTION_MEAN};
    for (int i = 1; i <= 2; i++)
        pool.counts_padding |= pool.is_mean && node->attributes->counts_padding &&
                               sweeps[i].before + sweeps[i].after > 0;
    for (int i = 0; pool.counts_padding && i < 2; i++) {
        pool.counted_before[i] = sweeps[1 + i].before;
        pool.counted_end[i] = sweeps[1 + i].input + sweeps[1 + i].after;
    }
    if (result->type.quantization) {
        pool.x = bytes_of_type(&node_input(node, 0)->type);
        pool.y = bytes_of_type(&result->type);
        if (pool.is_mean && (!keeps_scale(node) || lowering_rounds_once(lowering)))
            pool.ratio = ratio_of_pool(node);
    }
    double work =
        2 * (double)tensor_count(&y.tensor) * (double)(sweeps[1].kernel * sweeps[2].kernel);
    EMIT(lowering, result->type.quantization ? KERNEL_POOL_INT8 : KERNEL_POOL, &pool, work,
         operand_of(x), operand_of(y))
        ->height = pool.counts_padding ? 0 : band_height(&y);
    view_bind(lowering, result, y);
}
