// Turning a fitted graph into TFLite's operators.
//
// One row for each operator says both what TFLite's kernels accept and how the node is written.
// A row may emit freely: whatever no output needs in the end is dropped.
#pragma once

#include "formats/format.h"
#include "formats/tflite/model.h"
#include "formats/tflite/weights.h"

// The outer symbols that the subgraphs of one If or Loop need, which become further inputs.
typedef VECTOR(Dim) Captures;

// One subgraph being written.
typedef struct {
    Context *context;
    Arena *arena;
    const Target *target;
    TfliteModel *model;
    TfliteSubgraph *subgraph;
    TfliteTensor **tensors; // by the id of a value
    bool *is_fused;         // by the id of a node
    Map small_constants;
    Map holders, size_vectors, shapes; // for sizes.c
    Captures *captures;                // NULL in the main subgraph
} Writer;

// Sets of elements.
enum {
    FLOATS = ELEMENT_BIT(ELEMENT_FLOAT32),
    BOOLS = ELEMENT_BIT(ELEMENT_BOOL),
    INT8S = ELEMENT_BIT(ELEMENT_INT8),
    UINT8S = ELEMENT_BIT(ELEMENT_UINT8),
    INT16S = ELEMENT_BIT(ELEMENT_INT16),
    INT32S = ELEMENT_BIT(ELEMENT_INT32),
    INDICES = INT32S | ELEMENT_BIT(ELEMENT_INT64),
    BYTES = INT8S | UINT8S,
    NARROW = BYTES | INT16S,
    WIDE = FLOATS | INDICES,
    NUMBERS = WIDE | NARROW,
    MOVABLE = NUMBERS | BOOLS,
};

enum { XNNPACK_MOST_RANK = 6 };

typedef struct WriterRow WriterRow;
struct WriterRow {
    Operator op;
    Builtin builtin;
    // The plain elements and the quantized ones that the kernel takes. With neither, `check` alone
    // decides.
    unsigned elements, quantized;
    // Whether the node's form can be written; NULL for any. Asked before the elements are judged.
    Verdict (*check)(const Target *target, const Node *node);
    void (*write)(Writer *writer, const WriterRow *row, const Node *node); // a table ends with NULL
    int most_rank;      // 0 for any. XNNPACK claims some nodes past its own limit, and then fails
    int main_operand;   // whose element counts
    bool shares_scales; // the kernel copies or compares stored integers
};

extern const WriterRow tflite_control_exports[], tflite_detection_exports[],
    tflite_elementwise_exports[], tflite_conversion_exports[], tflite_indexing_exports[],
    tflite_matrix_exports[], tflite_movement_exports[], tflite_normalization_exports[],
    tflite_recurrent_exports[], tflite_reduction_exports[], tflite_sampling_exports[],
    tflite_window_exports[], circle_rows[];
extern const RewriteRule tflite_fusions[];

const Target *tflite_target(Context *context, const Options *options);
const Target *circle_target(Context *context, const Options *options);
bool tflite_target_is_circle(const Target *target);
// False only under a profile whose hardware lacks it.
bool tflite_has_builtin(const Target *target, Builtin builtin);
// Whether the hardware is the GPU delegate, whose own rewrites must be guarded against.
bool tflite_is_for_gpu(const Target *target);
// NULL if the target has no such operator.
const WriterRow *tflite_row(const Target *target, Operator op);
void tflite_write(Writing *writing, Output *output);

#define REFUSED(gap_) ((Verdict){.gap = (gap_)})
#define REFUSED_FOR(reason_) ((Verdict){.gap = GAP_OTHER, .reason = (reason_)})
#define NEEDS_RANK(rank_) ((Verdict){.gap = GAP_RANK, .rank = (rank_)})

// Quantized nodes (scales.c). The verdict on one whose row names the storages it takes,
// and on one with weights; and the rewrites that keep a refused one in integers.
Verdict tflite_check_scales(const WriterRow *row, const Node *node);
Verdict tflite_check_quantized_weights(const Node *node);
Value *tflite_requantize(Builder *builder, Node *node);
Value *tflite_requantize_bias(Builder *builder, Node *node);
// The row that both formats have for an operator, or NULL.
const WriterRow *tflite_common_row(Operator op);
extern const RewriteRule tflite_rewrites[];

// Subgraphs. Opening one adds it to the model; `tflite_lower` emits a graph's nodes into it.
Writer *tflite_open_subgraph(const Writer *outer, const char *name, Captures *captures);
void tflite_lower(Writer *writer, const Graph *graph);
// Drops the operators that the subgraph's outputs don't need.
void tflite_close_subgraph(Writer *writer);
// For closing: adds a copy wherever LiteRT would overwrite a tensor too early (memory_plan.c).
void tflite_protect_aliases(Writer *writer);
// Likewise, adds what keeps the GPU delegate from losing an output or making NaNs (gpu.c).
void tflite_guard_for_gpu(Writer *writer);

// Tensors. Those of a value, of a node's operand and of its first result; NULL for an absent one.
TfliteTensor *tflite_tensor(Writer *writer, const Value *value);
TfliteTensor *tflite_operand(Writer *writer, const Node *node, int index);
TfliteTensor *tflite_result(Writer *writer, const Node *node);
// The result of the Clip that follows, if it can become the activation in `options`; else the own.
TfliteTensor *tflite_fused_result(Writer *writer, const Node *node, BuiltinOptions *options);
TfliteTensor *tflite_temporary(Writer *writer, Type type);
TfliteTensor *tflite_constant(Writer *writer, const Tensor *tensor,
                              const Quantization *quantization);
// Small constants, each made once: int32 of a shape, a vector, a scalar, and a number of a type.
TfliteTensor *tflite_integers(Writer *writer, Shape shape, const int64_t *integers);
TfliteTensor *tflite_vector(Writer *writer, const int64_t *integers, int count);
TfliteTensor *tflite_integer(Writer *writer, int64_t integer);
TfliteTensor *tflite_real(Writer *writer, const Type *like, double real);

TfliteTensor *tflite_emit_weights(Writer *writer, const char *name, const StoredWeights *stored);
// A transposed value, which costs no operator if it is weights.
TfliteTensor *tflite_transposed(Writer *writer, const Value *value, Permutation permutation);

#define TENSORS(...)                                                                               \
    ((TfliteTensors){(TfliteTensor *[]){__VA_ARGS__}, COUNT_OF(((TfliteTensor *[]){__VA_ARGS__})), \
                     0})
#define OPTIONS_OF(...) (&(BuiltinOptions){__VA_ARGS__})
TfliteTensors tflite_operands(Writer *writer, const Node *node);
TfliteTensors tflite_results(Writer *writer, const Node *node);

// Operators. The lists are copied, and `options` may be NULL. Those that return a tensor return
// `output`.
TfliteOperator *tflite_emit_many(Writer *writer, Builtin builtin, const BuiltinOptions *options,
                                 TfliteTensors inputs, TfliteTensors outputs);
TfliteTensor *tflite_emit(Writer *writer, Builtin builtin, const BuiltinOptions *options,
                          TfliteTensors inputs, TfliteTensor *output);
TfliteTensor *tflite_emit_cast(Writer *writer, TfliteTensor *x, TfliteTensor *output);
TfliteTensor *tflite_emit_reshape(Writer *writer, TfliteTensor *x, TfliteTensor *output);
// An operator that changes nothing, and that neither the memory plan nor a delegate sees through.
TfliteTensor *tflite_emit_copy(Writer *writer, TfliteTensor *x, TfliteTensor *output);
// `x` itself if it has the element or the shape already.
TfliteTensor *tflite_as_element(Writer *writer, TfliteTensor *x, Element element);
TfliteTensor *tflite_as_shape(Writer *writer, TfliteTensor *x, Shape shape);
// The row's builtin on the node's operands, without options.
void tflite_write_plainly(Writer *writer, const WriterRow *row, const Node *node);

// Sizes (sizes.c). An int32 vector that holds `dims`, and a tensor of any shape that does.
TfliteTensor *tflite_sizes(Writer *writer, const Dim *dims, int count);
TfliteTensor *tflite_shaped_sizes(Writer *writer, const Dim *dims, Shape shape);
// Records that the free sizes of `tensor` can be read from it; or that a vector holds `dims`.
void tflite_note_shape(Writer *writer, TfliteTensor *tensor);
void tflite_note_contents(Writer *writer, TfliteTensor *vector, DimList dims);
// Whether some tensor has or holds the size, so that it takes no arithmetic.
bool tflite_has_size(const Writer *writer, Dim dim);
// The input of a subgraph that stands for a captured symbol.
TfliteTensor *tflite_captured_size(Writer *writer, Dim symbol);

// The padding, strides, dilations and filter size of a convolution or a pool.
BuiltinOptions tflite_window_options(const Node *node);
// How the kernel of a node with weights takes its bias to be quantized, or NULL if it is float.
const Quantization *tflite_wanted_bias(const Node *node);
// Whether operand 0 or 1 is known to have no elements.
bool tflite_has_empty_operand(const Node *node);
// What a scatter's kernel starts from, and whether a ScatterNd is just what a kernel does.
double tflite_neutral_number(Reduction reduction, Element element);
bool tflite_is_native_scatter(const Node *node);

// Beside int16, the kernels expect a bias of int64 unless they are told.
TfliteTensor *tflite_given_bias(Writer *writer, const Node *node, BuiltinOptions *options);

Axes tflite_last_axis(const Node *node);
