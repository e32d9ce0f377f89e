// An exported program: its archive, and its graph as source nodes that change nothing in place.
#pragma once

#include "formats/format.h"
#include "formats/pytorch/read/pickled.h"
#include "import/source.h"
#include "wire/json.h"

typedef struct {
    const Zip *zip;
    const char *folder; // which holds every entry; it ends with a slash
    Json model, weights, constants;
    Map storages; // by entry, so that tied weights share their bytes
    Map saved;    // the Saved for each name, in an archive from before PyTorch 2.9
} Archive;

Likeness pytorch_detect(Context *context, const char *path, Bytes content);
Archive pytorch_open(Context *context, Bytes content);
// A parameter, buffer or constant, by its name in the module. A subclass of Tensor is a handle.
Value *pytorch_stored(Builder *builder, Archive *archive, const char *name);
// The folder of the entry that is called `name` within it, or NULL.
const char *pytorch_folder_of(const Zip *zip, const char *name);
// The folder of a TorchScript module, or NULL for an archive of another kind.
const char *pytorch_script_folder(const Zip *zip);
// Refuses what torch.save wrote, and weights that are big-endian.
const Zip *pytorch_open_zip(Context *context, Bytes content);
// In extras.c.
void pytorch_read_extras(Graph *graph, const Zip *zip, const char *folder);

// The same text for all that share a storage; or NULL if the archive lacks the name.
const char *pytorch_memory_of(const Archive *archive, const char *name);

// The element in a tensor's description. That of a complex tensor is the element of its parts.
Element pytorch_element(Json description);
bool pytorch_is_complex(Json description);

// How a tensor lay in memory during the export. False if that depends on data.
bool pytorch_placement(Json description, Placement *placement);

// A tensor or number in an argument.
typedef struct {
    int input;       // which of the node's inputs it is, or -1 for a literal
    Element element; // of a literal; NONE for None
    int64_t integer;
    double real;
} Item;

// The `other` of every source attribute. A single value is a list of one.
typedef struct {
    bool holds_tensors; // rather than Python's numbers
    bool is_complex;    // a literal, with an item for each part
    size_t count;
    Item *items;
    const struct Program *program; // of a subgraph
} Argument;

// Whether an operator's result shares the memory of its first operand.
typedef enum { SHARES, SHARES_IF_STRIDES_ALLOW, SHARES_IF_UNCHANGED, MAY_SHARE } Sharing;

typedef struct {
    const char *operation;
    Sharing sharing;
    // The operand after `update` has been written into its view number `part`. NULL if elements of
    // the view may overlap.
    Value *(*put)(Import *import, Value *update, int part);
} View;

// NULL for an operator whose results have memory of their own.
const View *pytorch_view(const char *operation);
// Whether one call of the operator shares memory. Where that is in doubt, it says so and true.
bool pytorch_shares(const View *view, const SourceNode *node, Json operand, Json result,
                    bool *is_doubtful);

// The `data` of a source node.
typedef struct {
    Json operand;        // the description of its first input
    const Json *results; // of each output; null for a number
    int result_count;    // in the file; a node that is repeated may name fewer
    bool is_in_place;
    // If set, the node doesn't take this view but writes its last input back through it.
    const View *put_through;
    int part;
    // TorchScript describes no tensor, so its reader works these out. A result whose element is
    // NONE stays as it is built.
    const Element *elements;
    bool is_complex;       // the first result
    bool may_lack_parts;   // a chunk, whose parts past the end of the axis are then empty
    bool has_plain_memory; // the first input is the whole of its memory, in row-major order
} Call;

Element pytorch_call_element(const Call *call, int result);
bool pytorch_call_is_complex(const Call *call);
// "add_" in the space "aten" is "aten.add", in place.
const char *pytorch_operation(Arena *arena, const char *space, const char *name, bool *is_in_place);

typedef struct Program {
    SourceNode *nodes;
    size_t node_count;
    // The tensor for each input and output of the graph; NULL for a literal.
    Strings inputs, outputs;
    Strings last_inputs; // what holds each input's contents at the end
    Map old_names;       // the export's name for each tensor that is now called after its module
} Program;

const Program *pytorch_program(const Reading *reading, Json graph);

// Adds a serialized argument to `node`. The tensors that it names are appended to the node's
// inputs. Returns NULL for None.
Argument *pytorch_add_argument(const Reading *reading, SourceNode *node, const char *name,
                               Json serialized);
// Adds an argument of tensors and numbers, whose tensors are among the node's inputs already.
void pytorch_add_items(Arena *arena, SourceNode *node, const char *name, const Argument *argument);
// Adds a string.
void pytorch_add_text(Arena *arena, SourceNode *node, const char *name, const char *text);
// The names in a serialized argument, with NULL for each literal or None.
Strings pytorch_names(Json argument);

// A free size, or an expression over them, that must lie in a range.
typedef struct {
    Dim size;
    Interval range;
    const char *text; // for the user
} SizeCondition;

typedef struct {
    Reading *reading;
    Archive archive;
    const Program *program; // the outermost
    VECTOR(SizeCondition) conditions;
    Map stored; // the module's name for each input of the graph that is no input of the user's
    // For those of them that the program changes, and for such inputs of the user's, the tensor
    // that
    // holds the contents at the end.
    Map changed, changed_inputs;
    Map changed_memory; // the name of the first kind, by pytorch_memory_of
    Map sizes;          // the Dim that was read from each computed number
    Map batchings;      // of vmap, by their level
} Reader;

#define PYTORCH_TABLES                                                                             \
    pytorch_control_imports, pytorch_detection_imports, pytorch_elementwise_imports,               \
        pytorch_elementwise_activations_imports, pytorch_elementwise_functions_imports,            \
        pytorch_elementwise_random_imports, pytorch_elementwise_special_imports,                   \
        pytorch_indexing_imports, pytorch_matrix_imports, pytorch_matrix_algebra_imports,          \
        pytorch_movement_imports, pytorch_movement_creation_imports,                               \
        pytorch_movement_diagonals_imports, pytorch_movement_views_imports,                        \
        pytorch_normalization_imports, pytorch_quantization_imports, pytorch_recurrent_imports,    \
        pytorch_reduction_imports, pytorch_reduction_losses_imports,                               \
        pytorch_reduction_ordering_imports, pytorch_sampling_imports, pytorch_signal_imports,      \
        pytorch_signal_complex_imports, pytorch_window_imports
extern const ImportRow *const pytorch_tables[];

// A SourceGraph's `around` and `expose`, for nodes whose `data` is a Call.
Value *pytorch_import_call(Import *import);
void pytorch_expose_arguments(Import *import);

// The values of the `wanted` tensors, of a program whose inputs `scope` holds.
Values pytorch_import(Reading *reading, Reader *reader, const Program *program, Scope *scope,
                      Strings wanted);
// Declares the user's inputs in `scope`, and holds them to the conditions of the export.
void pytorch_read_inputs(Reading *reading, Reader *reader, const Program *program, Scope *scope);
// Tells the user, unless --carry has made state of it.
void pytorch_note_changed_input(const Reading *reading, const char *name);
// Builds the outputs, and finishes the reading.
void pytorch_read_outputs(Reading *reading, Reader *reader, const Program *program, Scope *scope);

// The value of an expression over sizes, as SymPy or Python spells it; a condition is 1 or 0.
// `symbols` holds a Dim for each symbol, and `tensors` a Value for each input. False if the
// expression needs more than those.
bool pytorch_evaluate(Context *context, const char *text, const Map *symbols, const Map *tensors,
                      Dim *result);
