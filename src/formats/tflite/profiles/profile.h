// Hardware profiles: what a delegate, a small runtime or an NPU takes of TFLite's operators.
//
// A profile speaks only of operators as the file holds them. To judge a node, the writer's row
// writes it on trial; to certify a model, the same rules go over all that the writer makes of it.
#pragma once

#include "export/substitutes.h"
#include "formats/tflite/write/writer.h"

typedef struct {
    Builtin builtin;
    // The plain and the quantized elements that its main operand may have. A table ends with a row
    // that has neither.
    unsigned elements, quantized;
    // The rest of the rules, asked last; NULL for none.
    Verdict (*check)(const TfliteOperator *operation);
    int most_version; // 0 for any
    // Not NULL if the hardware lacks the builtin, and this spells it for those elements.
    Substitute *substitute;
} ProfileRow;

typedef struct {
    const char *title; // as in "it doesn't fit ..."
    const ProfileRow *rows;
    int most_rank;
    bool needs_integers; // so a float node is judged as the int8 one that it is to become
    bool takes_half_weights;
    bool takes_subgraphs;
    bool prefers_loops; // over unrolled recurrent layers, whose operators take room
    bool is_gpu;        // see tflite_is_for_gpu; it also leaves large lookups to the CPU
    // Asked of every operator before its row's check; NULL for none.
    Verdict (*check)(const TfliteOperator *operation);
    // Spellings that depend on a value's users, applied last; NULL for none.
    const RewriteRule *fusions;
} Profile;

extern const Profile tflite_gpu_profile, tflite_micro_profile, tflite_ethos_profile;
extern const char *const tflite_profile_names[];

// TFLite as a target, under the profile that the options name, if they do.
const Target *tflite_profiled_target(Context *context, const Options *options);

// For the rules.

// The operand whose elements the operator works on.
const TfliteTensor *tflite_main_operand(const TfliteOperator *operation);
// GAP_ELEMENT or GAP_QUANTIZATION unless the tensor has one of the elements.
Verdict tflite_verdict_on_tensor(const TfliteTensor *tensor, unsigned elements);

static inline int tflite_rank(const TfliteTensor *tensor) {
    return tensor->type.shape.rank;
}

// Along an axis of the tensor with leading ones up to rank 4.
static inline int64_t tflite_image_size(const TfliteTensor *tensor, int axis) {
    axis -= 4 - tflite_rank(tensor);
    return axis < 0 ? 1 : dim_value(tensor->type.shape.dims[axis]);
}

static inline bool tflite_same_shape(const TfliteTensor *a, const TfliteTensor *b) {
    return shape_equal(&a->type.shape, &b->type.shape);
}

// NULL if the operand is absent.
static inline const TfliteTensor *tflite_input(const TfliteOperator *operation, size_t index) {
    return index < operation->inputs.count ? operation->inputs.items[index] : NULL;
}

static inline const TfliteTensor *tflite_output(const TfliteOperator *operation) {
    return operation->outputs.items[0];
}

// The axes that a reduction lists, and those along which a STRIDED_SLICE steps over elements.
Axes tflite_reduced_axes(const TfliteOperator *operation);
Axes tflite_strided_axes(const TfliteOperator *operation);
// Refuses a STRIDED_SLICE that goes backwards.
Verdict tflite_check_forwards(const TfliteOperator *operation);

// lookup.c: a text model begins by looking up its tokens in a table that a GPU can't index.
// Whether a node or an operator is such a lookup, which is left to the CPU.
bool tflite_is_token_lookup(const Node *node);
bool tflite_looks_up_tokens(const TfliteOperator *operation);
// SUPPORTED once nothing that the GPU might compute lies between the input and the lookup.
Verdict tflite_check_token_lookup(const Node *node);
