// What the importers of TFLite's builtins share.
#pragma once

#include "formats/tflite/read/variables.h"
#include "formats/tflite/weights.h"
#include "import/source.h"
#include "import/tensorflow/operators.h"

void tflite_read(Reading *reading, Bytes file);

// The operator being imported, its options, and the type that the file declares for an output.
const TfliteOperator *tflite_operation(const Import *import);
const BuiltinOptions *tflite_options(const Import *import);
const Type *tflite_declared(const Import *import, int output);
const TfliteTensor *tflite_result_tensor(const Import *import); // the first
const TfliteVariable *tflite_variable(const Import *import, const char *name);
// The shape of a tensor with a fresh symbol for each free size.
Shape tflite_declared_shape(Context *context, const TfliteTensor *tensor);

// Builds a node with the quantization that the file declares for the first output. Give the
// operands as OPERANDS(...).
#define TFLITE_BUILD(import, op_, attributes_, ...)                                                \
    tflite_build(import, (NodeSpec){.op = (op_), .attributes = (attributes_), __VA_ARGS__})
#define ALL_OPERANDS(import) .inputs = (import)->inputs, .input_count = (import)->input_count
Value *tflite_build(Import *import, NodeSpec spec);
// `x` after the fused activation.
Value *tflite_activated(Import *import, Value *x);
// The same stored integers under another quantization, or under none.
Value *tflite_reinterpreted(Builder *builder, Value *x, const Quantization *quantization);
// Input `index` as the weights of a layer on input `x_index`, transposed.
Value *tflite_layer_weights(Import *import, int index, int x_index, Permutation permutation);
// A convolution with SAME or VALID padding and the strides and dilations of `options`.
Attributes tflite_window(Import *import, const BuiltinOptions *options, int spatial_rank);

// The axes along which `value` differs from a size that the file declares as fixed.
Axes tflite_changed_axes(const Value *value, const TfliteTensor *tensor);
// For an operator that has been read although --shape changed a size that the file doesn't leave
// free. Fails if its other operands or options were worked out for the old size.
void tflite_refuse_frozen_sizes(const Import *import, const Value *result);
// Whether --shape has changed such a size.
bool tflite_is_resized(const Import *import);

// Builds a subgraph of the model on `arguments`, and returns its outputs.
Values tflite_import_subgraph(const Import *import, Builder *builder, int index,
                              Value *const *arguments, size_t count);
// Builds one tensor of a subgraph that has no inputs, in the outermost graph.
Value *tflite_import_tensor(const Import *import, int index, const TfliteTensor *tensor);
const TfliteSubgraph *tflite_subgraph(const Import *import, int index);
// Runs TensorFlow's importer of the operator `name`, with the builtin's options and `extra` as its
// attributes. That is NULL, or a list that ends without a name; only its first may replace an
// option.
Value *tflite_import_as(Import *import, const char *name, const SourceAttribute *extra);
// The row for a custom operator that no table has.
extern const ImportRow tflite_opaque_import;
// The row for a Flex operator, which is one of TensorFlow's, and whether it knows this one.
extern const ImportRow tflite_flex_import;
bool tflite_is_known_flex(TensorflowImporter *importer, const TfliteOperator *operation);
TensorflowImporter *tflite_importer(const Import *import);

Value *tflite_build_layer(Import *import, Operator op, const Attributes *attributes, Value *x,
                          Value *weights, int bias_index);

// Whatever scale the file gives an integer bias, the kernels take it to be that of their sums.
Value *tflite_layer_bias(Import *import, int index, const Value *x, const Value *weights);
// In metadata.c. `signature` may be NULL.
void tflite_read_metadata(Graph *graph, const TfliteModel *model, const TfliteSignature *signature);
