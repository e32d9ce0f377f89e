// Turning a fitted graph into TFLite's operators.
//
// One row for each operator says both what TFLite's kernels accept and how the node is written.
// A row may emit freely: whatever no output needs in the end is dropped.
#pragma once

#include "export/sizes.h"
#include "export/writer.h"
#include "formats/tflite/model.h"
#include "formats/tflite/weights.h"
#include "ir/state.h"

// The outer symbols that the subgraphs of one If or Loop need, which become further inputs.
typedef VECTOR(Dim) Captures;

// A Writer's `file`: each subgraph has a Writer of its own. The handles are TfliteTensors.
typedef struct {
    TfliteModel *model;
    TfliteSubgraph *subgraph;
    Captures *captures; // NULL in the main subgraph
    Map small_constants;
    Map shapes; // the results of SHAPE by their operand, and captured sizes by their symbol
} TfliteFile;

static inline TfliteFile *tflite_file(const Writer *writer) {
    return writer->file;
}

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

// For a row. XNNPACK claims some nodes past its own highest rank and then fails, so `most_rank` may
// be lower than the builtin kernel's.
#define BUILTIN(builtin) .code = BUILTIN_##builtin, .name = #builtin

static inline Builtin tflite_builtin_for(const Writer *writer, const Node *node) {
    return (Builtin)export_row(writer->target, node->op)->code;
}

extern const RewriteRule tflite_fusions[];

const Target *tflite_target(Context *context, const Options *options);
const Target *circle_target(Context *context, const Options *options);
bool tflite_target_is_circle(const Target *target);
// False only under a profile whose hardware lacks it.
bool tflite_has_builtin(const Target *target, Builtin builtin);
// Whether the hardware is the GPU delegate, whose own rewrites must be guarded against.
bool tflite_is_for_gpu(const Target *target);
void tflite_write(Writing *writing, Output *output);

// Quantized nodes (scales.c): whether the row's integer kernel takes one, and the substitutes that
// keep a refused one in integers.
Verdict tflite_check_quantized(const ExportRow *row, const Node *node);
Substitute tflite_requantize, tflite_requantize_bias;
extern const SubstituteRow tflite_substitutes[];

// Subgraphs. Opening one adds it to the model; `tflite_lower` emits a graph's nodes into it.
Writer *tflite_open_model(Arena *arena, const Target *target);
Writer *tflite_open_subgraph(const Writer *outer, const char *name, Captures *captures);
void tflite_lower(Writer *writer, const Graph *graph);
// Drops the operators that the subgraph's outputs don't need.
void tflite_close_subgraph(Writer *writer);
// For closing: adds a copy wherever LiteRT would overwrite a tensor too early (memory_plan.c).
void tflite_protect_aliases(Writer *writer);
// Likewise, adds what keeps the GPU delegate from losing an output or making NaNs (gpu.c).
void tflite_guard_for_gpu(Writer *writer);

// State (state.c). The piece that a fused layer would hold as its state number `index`, or NO_PIECE
// if it can't; and the variable tensor for it.
int tflite_fused_piece(const Node *node, int index);
TfliteTensor *tflite_variable_tensor(Writer *writer, const Node *node, int index, Shape shape);
bool tflite_keeps_state(const Target *target, const Graph *graph);
// Reads and assigns the other pieces, once the nodes are lowered.
void tflite_add_variables(Writer *writer, const Graph *graph);
// Once all signatures are: adds the subgraph that gives those their initial values.
void tflite_add_initializer(const Writer *main);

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
void *tflite_write_plainly(Writer *writer, const Node *node);

// Sizes (sizes.c). They are int32, and this function gives them any shape.
extern const SizeSteps tflite_size_steps;
TfliteTensor *tflite_shaped_sizes(Writer *writer, const Dim *dims, Shape shape);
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
// In metadata.c.
void tflite_write_metadata(TfliteModel *model, const Writing *writing);
