// Keras's models, whichever file holds them: one of Keras's own, or TensorFlow.js's.
#pragma once

#include "import/source.h"
#include "wire/hdf5.h"
#include "wire/json.h"

typedef struct {
    Json architecture;
    const Hdf5Object *weights;        // NULL if there is no file of them
    const char *version;              // may be NULL
    const NamedTensors *tfjs_weights; // in the place of `weights`, for a TensorFlow.js model
} KerasContents;

#define KERAS_ROWS                                                                                 \
    keras_attention_imports, keras_control_imports, keras_elementwise_imports,                     \
        keras_elementwise_activations_imports, keras_elementwise_layers_imports,                   \
        keras_elementwise_merging_imports, keras_indexing_imports, keras_matrix_imports,           \
        keras_movement_imports, keras_movement_layers_imports, keras_normalization_imports,        \
        keras_quantization_imports, keras_recurrent_imports, keras_reduction_imports,              \
        keras_sampling_imports, keras_signal_imports, keras_window_imports
extern const ImportRow *const keras_imports[];

// Builds the graph, and ends with reading_finish. The reading's operators must be `keras_imports`.
void keras_import_model(Reading *reading, const KerasContents *contents);
