// What the parts of the ONNX reader share.
#pragma once

#include "build/shorthand.h"
#include "formats/onnx/schema.h"
#include "import/source.h"

// The model that is being read.
typedef struct {
    Reading *reading;
    Context *context;
    const OnnxModel *model;
    Map functions;        // by domain, name and overload
    Map checked;          // the functions whose operators have been looked up
    Map side_files;       // the Bytes of each location of external data
    size_t inlined_nodes; // made so far by functions and subgraphs
} OnnxFile;

// One graph or function body. It is the `reader` of every Import.
typedef struct {
    OnnxFile *file;
    int opset; // of the standard domain
    int depth;
    // Inside a function: the call, whose attributes the nodes may refer to.
    const OnnxFunction *function;
    SourceNode *call;
    const OnnxGraph *graph; // NULL for a function's own nodes
    Map initializers, sparse_initializers;
    Import *fork; // the If that has just failed because its branches give different ranks
} OnnxReader;

void onnx_read(Reading *reading);

// graph.c

// The version of the standard domain, or `fallback`. Fails for one that is too new.
int onnx_standard_opset(Context *context, const OnnxOpset *opsets, size_t count, int fallback);
void onnx_index_functions(OnnxFile *file);
// Describes `reader->graph`, whose inputs `scope` holds.
SourceGraph onnx_describe_graph(OnnxReader *reader, const Scope *scope);
// The graph in an attribute.
const OnnxGraph *onnx_subgraph(Import *import, const char *name);
// Builds a subgraph of the node on `arguments` with `builder`, and gives its outputs.
Values onnx_inline(Import *import, Builder *builder, const OnnxGraph *graph, Values arguments);
// Fails once too many nodes have been built more than once.
void onnx_count_inlined(OnnxFile *file, size_t node_count);

// control.c

// One of the two graphs of an If.
const OnnxGraph *onnx_branch(Import *import, bool is_then);

// fork.c

// Like source_import, for a graph that may hold an If whose branches give different ranks.
Values onnx_import_graph(OnnxReader *reader, const SourceGraph *graph, Scope *scope,
                         Strings wanted);
// The first place at which two lists differ in rank, or -1.
int onnx_first_unlike_rank(Values a, Values b);

// tensor.c

// Fails, naming the type, if there is no such element.
Element onnx_element_checked(Context *context, int64_t data_type);
// Borrows the data wherever the file holds it as it lies in memory.
Tensor onnx_tensor(OnnxFile *file, const OnnxTensor *proto);
Tensor onnx_sparse_tensor(OnnxFile *file, const OnnxSparseTensor *proto);

// operands.c

int onnx_opset(const Import *import);
// Whether the node names the output.
bool onnx_wants(const Import *import, int output);
// An input that must have a rank from `lowest` to `highest`.
Value *onnx_ranked(Import *import, int index, int lowest, int highest);
// An optional input of one element as a scalar, or NULL.
Value *onnx_import_scalar(Import *import, int index);
// All inputs, which must be tensors.
Values onnx_tensors(Import *import);
// Fails if the input is present. `what` names it.
void onnx_refuse_input(Import *import, int index, const char *what);
// The contents of an integer input, as sizes within `range`; and of one with a single element.
DimList onnx_dims(Import *import, int index, Interval range);
Dim onnx_dim(Import *import, int index, Interval range);
// A list that was an attribute and has become the input `index`. Empty if it is neither.
Integers onnx_list(Import *import, const char *name, int index);
// The axes in a list, in its order; or the first `fallback` axes if it is empty.
Permutation onnx_axis_list(Import *import, Integers list, int rank, int fallback);
// The element that an attribute names.
Element onnx_element_attribute(Import *import, const char *name, Element fallback);

// Parts of operators that several families use.

// Conv, AveragePool and Gemm with the node's attributes, on other operands. Biases may be NULL.
Value *onnx_convolve(Import *import, Value *x, Value *weights, Value *bias);
Value *onnx_average_pool(Import *import, Value *x);
Value *onnx_gemm(Import *import, Value *a, Value *b, Value *c, double beta);
// NumPy's matmul, as a Dense if `b` is a constant matrix.
Value *onnx_matmul(Builder *builder, Value *a, Value *b);
// Softmax or LogSoftmax as `opset` defines it.
Value *onnx_softmax(Import *import, Operator op, Value *x, int64_t opset);
// Positions along an axis, which may count from the end.
Value *onnx_gather(Builder *builder, Value *x, Value *indices, int axis);
// A bundle of the pieces of an axis.
Value *onnx_split(Builder *builder, Value *x, int axis, DimList sizes);

// A sequence of static length, held by a value_handle. An empty optional value is one too.
typedef struct {
    Values items;
    bool is_nothing;
} OnnxSequence;

Value *onnx_sequence_of(Context *context, Values items);
// Fails unless the input is a sequence.
Values onnx_sequence(Import *import, int index);
