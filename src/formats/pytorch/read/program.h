// An exported program: its archive, and its graph as source nodes that change nothing in place.
#pragma once

#include "formats/format.h"
#include "import/source.h"
#include "wire/json.h"
#include "wire/zip.h"

typedef struct {
    const Zip *zip;
    const char *folder; // which holds every entry; it ends with a slash
    Json model, weights, constants;
    Map storages; // by entry, so that tied weights share their bytes
} Archive;

Likeness pytorch_detect(Context *context, const char *path, Bytes content);
Archive pytorch_open(Context *context, Bytes content);
// A parameter, buffer or constant, by its name in the module. A subclass of Tensor is a handle.
Value *pytorch_stored(Builder *builder, Archive *archive, const char *name);
// The folder of the entry that is called `name` within it, or NULL.
const char *pytorch_folder_of(const Zip *zip, const char *name);

// The same text for all that share a storage; or NULL if the archive lacks the name.
const char *pytorch_memory_of(const Archive *archive, const char *name);

// The element in a tensor's description. That of a complex tensor is the element of its parts.
Element pytorch_element(Json description);
bool pytorch_is_complex(Json description);

// How a tensor lay in memory during the export.
typedef struct {
    int rank;
    int64_t sizes[MAX_RANK], strides[MAX_RANK];
} Placement;
// False if that depends on data.
bool pytorch_placement(Json description, Placement *placement);
// The tensor that lies so in `storage`, from its element `first` on. `name` is for failures.
Tensor pytorch_view_storage(Context *context, Element element, const Placement *placement,
                            int64_t first, Bytes storage, const char *name);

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
} Call;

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

extern const ImportRow *const pytorch_tables[];

// The values of the `wanted` tensors, of a program whose inputs `scope` holds.
Values pytorch_import(Reading *reading, Reader *reader, const Program *program, Scope *scope,
                      Strings wanted);
// Declares the user's inputs in `scope`, and holds them to the conditions of the export.
void pytorch_read_inputs(Reading *reading, Reader *reader, const Program *program, Scope *scope);
// Builds the outputs, and finishes the reading.
void pytorch_read_outputs(Reading *reading, Reader *reader, const Program *program, Scope *scope);

// The value of an expression over sizes, as SymPy or Python spells it; a condition is 1 or 0.
// `symbols` holds a Dim for each symbol, and `tensors` a Value for each input. False if the
// expression needs more than those.
bool pytorch_evaluate(Context *context, const char *text, const Map *symbols, const Map *tensors,
                      Dim *result);
