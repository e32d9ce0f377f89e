// TFLite and Circle as targets.
#include "export/integer_kernels.h"
#include "formats/tflite/write/writer.h"

#define SHARED_TABLES                                                                              \
    tflite_control_exports, tflite_detection_exports, tflite_elementwise_exports,                  \
        tflite_conversion_exports, tflite_indexing_exports, tflite_matrix_exports,                 \
        tflite_movement_exports, tflite_normalization_exports, tflite_recurrent_exports,           \
        tflite_reduction_exports, tflite_sampling_exports, tflite_window_exports

// Circle has some operators of its own, and its runtimes draw no random numbers.
EXPORT_TABLES(circle_tables, circle_rows, SHARED_TABLES);
EXPORT_TABLES(tflite_tables, tflite_random_exports, SHARED_TABLES);

bool tflite_target_is_circle(const Target *target) {
    return target->dialect->tables == circle_tables;
}

static const Target *make_target(Context *context, const char *name,
                                 const ExportRow *const *tables) {
    Target target = {.name = name,
                     .lets_inputs_through = true,
                     .keeps_state = tflite_keeps_state,
                     .channels_last = true,
                     .shuffles_slowly = true,
                     .substitutes = tflite_substitutes,
                     .fusions = {tflite_fusions},
                     .quantized_form = QUANTIZED_NODES,
                     .integer_kernels = &litert_integer_kernels};
    return export_target(
        context, &target,
        &(Dialect){tables, tflite_write_plainly, .check_quantized = tflite_check_quantized});
}

const Target *tflite_target(Context *context, const Options *options) {
    Target *target =
        COPY_ARRAY(context->arena, Target, make_target(context, "TFLite", tflite_tables), 1);
    target->has_slow_integer_kernels = true;
    return target;
}

const Target *circle_target(Context *context, const Options *options) {
    return make_target(context, "Circle", circle_tables);
}
