// TensorFlow's operators. TFLite has them as Flex operators, and many as builtins under other
// names, so both readers import them from here. This folder knows neither format's files.
#pragma once

#include "build/shorthand.h"
#include "import/source.h"
#include "import/tensorflow/messages.h"

// No node has so many outputs.
enum { TENSORFLOW_MOST_OUTPUTS = 1 << 16 };

// What the importers keep between nodes. An Import's `reader` must point to one, or to a struct
// that begins with one.
typedef struct {
    Context *context;
    int64_t budget; // of further nodes
    Map blocked;    // what each SpaceToBatch was made from
    Map rows;       // by name, once they were asked for
} TensorflowImporter;

TensorflowImporter tensorflow_importer(Context *context);
// NULL if there is no such operator.
const ImportRow *tensorflow_shared_row(TensorflowImporter *importer, const char *name);
// Imports the node as the operator `name`. Its attributes must go by TensorFlow's names.
Value *tensorflow_import_as(TensorflowImporter *importer, const char *name, Import import);
// Takes from the budget.
void tensorflow_spend(TensorflowImporter *importer, size_t nodes);

#define TENSORFLOW_SHARED_ROWS                                                                     \
    tensorflow_shared_detection_imports, tensorflow_shared_elementwise_imports,                    \
        tensorflow_shared_indexing_imports, tensorflow_shared_movement_imports,                    \
        tensorflow_shared_movement_blocks_imports, tensorflow_shared_movement_sizes_imports,       \
        tensorflow_shared_quantization_imports, tensorflow_shared_reduction_imports,               \
        tensorflow_shared_control_lists_imports, tensorflow_shared_elementwise_random_imports,     \
        tensorflow_shared_indexing_segments_imports, tensorflow_shared_matrix_imports,             \
        tensorflow_shared_normalization_imports, tensorflow_shared_recurrent_imports,              \
        tensorflow_shared_recurrent_cudnn_imports, tensorflow_shared_sampling_imports,             \
        tensorflow_shared_signal_imports, tensorflow_shared_signal_audio_imports,                  \
        tensorflow_shared_window_imports

// An attribute that holds a type.
Element tensorflow_element_attribute(Import *import, const char *name, Element fallback);
bool tensorflow_is_channels_last(Import *import);
// Operands that hold axes, of a tensor of `rank`.
int tensorflow_axis(Import *import, int index, int rank);
Axes tensorflow_axes(Import *import, int index, int rank);
// Operands that hold sizes: `count` of them, one, and a shape.
DimList tensorflow_dims(Import *import, int index, int count, Interval range);
Dim tensorflow_dim(Import *import, int index, Interval range);
Shape tensorflow_shape(Import *import, int index);
// An operand of one number, whatever its rank, as a scalar.
Value *tensorflow_scalar(Import *import, int index);

// `x` padded by the amounts that an operand holds, and by the attribute `mode` if it `mirrors`.
Value *tensorflow_padded(Import *import, Value *x, int amounts, bool mirrors, Value *fill);

// FakeQuantWithMinMaxVars, with one range or one for each position along the last axis.
Value *tensorflow_fake_quantized(Import *import, Value *x, const Tensor *lows, const Tensor *highs,
                                 int64_t bits, bool is_narrow);

// The first member of whatever a value's handle points to.
typedef enum { HANDLE_LIST, HANDLE_TABLE } HandleKind;
// NULL unless the value is a handle of that kind.
void *tensorflow_handle(const Value *value, HandleKind kind);

// A step of the fused convolutions: operand 0 resized bilinearly to the size that operand 1 holds.
Value *tensorflow_import_bilinear(Import *import);

// Conditionals and loops pass a list as the tensor of its items. This gives that tensor, or NULL
// for a list whose items have no shape yet. A value that is no list passes unchanged.
Value *tensorflow_list_unwrapped(Value *value);
// The inverse: `items` as a list, if `like` is one.
Value *tensorflow_list_wrapped(Context *context, const Value *like, Value *items);
// Like tensorflow_list_unwrapped, but it fails unless that gives a tensor.
Value *tensorflow_carried_tensor(Context *context, Value *value);
// For a loop: gives the lists among its inputs the shape of the items that a round writes to them.
typedef Values (*TensorflowRound)(Import *import, Builder *builder, Value *const *carried);
void tensorflow_shape_lists(Import *import, TensorflowRound build_round);

Value *tensorflow_channel_vector(Import *import, int index, const Value *x, int axis);

int tensorflow_channel_axis(Import *import, const Value *x);

// Runs the node's row, on complex numbers too. It serves as a SourceGraph's `around`.
Value *tensorflow_import_node(Import *import);
// A row's result if the range of its random input settles it, and otherwise NULL. It fails on a
// dropout that is on.
Value *tensorflow_settled_by_range(Import *import);
// A tensor of any type that the graph can hold, or a complex one.
Value *tensorflow_constant(Builder *builder, const TensorProto *proto);
// ELEMENT_NONE unless the type is complex.
Element tensorflow_part_element(int64_t type);
SourceAttribute tensorflow_source_attribute(Arena *arena, const char *name, const AttrValue *value);
