// Resource variables, and the variable tensors of fused layers. Both become state.
#pragma once

#include "base/map.h"
#include "formats/tflite/model.h"

// One resource variable, as the subgraph that is being read sees it.
typedef struct {
    const TfliteTensor *initial; // what an initializing subgraph assigns, or NULL
    int initializer;             // that subgraph
    const TfliteTensor *read;    // the result of a READ_VARIABLE, or NULL
    const TfliteTensor *handle;  // the result of a VAR_HANDLE in the entry, or NULL
    const TfliteTensor *given;   // the last that the entry assigns, or NULL
    const TfliteTensor *last;    // the version that this makes
    bool is_ever_assigned;       // by any signature
} TfliteVariable;

// Rewrites the model so that a resource tensor stands for its variable's contents at that moment:
// an ASSIGN_VARIABLE gets a result, which later operators use in the place of the handle. Every
// such tensor and every variable tensor gets its `state_name`. Returns the TfliteVariables by that.
// An IF or a WHILE that changes a variable gives its new version as a result.
Map tflite_version_variables(Context *context, TfliteModel *model, int entry);
