// TensorFlow's operators on plain tensors. Many of TFLite's builtins are these under other names,
// so both readers import them from here. This folder knows neither format's files.
#pragma once

#include "build/shorthand.h"
#include "import/source.h"

// No node has so many outputs.
enum { TENSORFLOW_MOST_OUTPUTS = 1 << 16 };

// What the importers keep between nodes. An Import's `reader` must point to one, or to a struct
// that begins with one.
typedef struct {
    Context *context;
    Element (*element)(Context *context, int64_t type); // as the format numbers types; may fail
    int64_t budget;                                     // of further nodes
    Map blocked;                                        // what each SpaceToBatch was made from
    Map rows;                                           // by name, once they were asked for
} TensorflowImporter;

TensorflowImporter tensorflow_importer(Context *context, Element (*element)(Context *, int64_t));
// Imports the node as the operator `name`. Its attributes must go by TensorFlow's names.
Value *tensorflow_import_as(TensorflowImporter *importer, const char *name, Import import);
// Takes from the budget.
void tensorflow_spend(TensorflowImporter *importer, size_t nodes);

#define TENSORFLOW_SHARED_ROWS                                                                     \
    tensorflow_shared_detection_imports, tensorflow_shared_elementwise_imports,                    \
        tensorflow_shared_indexing_imports, tensorflow_shared_movement_imports,                    \
        tensorflow_shared_movement_blocks_imports, tensorflow_shared_movement_sizes_imports,       \
        tensorflow_shared_quantization_imports, tensorflow_shared_reduction_imports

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
