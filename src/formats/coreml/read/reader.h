// What the readers of ML Programs and of the older neural networks share.
#pragma once

#include "build/shorthand.h"
#include "formats/coreml/schema.h"
#include "import/source.h"
#include "wire/json.h"

typedef struct {
    Context *context;
    Reading *reading;
    Builder *builder;
    const CoremlModel *model;
    const CoremlFunction *interface; // of the function that is read; it has no name if it is alone
    const Network *network;          // NULL for a program
    const char *folder;              // of the model's own file
    Json originals;                  // see COREML_INTERFACE_KEY; may be null
    Scope *scope;
    Map constants;          // of a program: a MilValue for each name
    Map files;              // its weight files, mapped
    Map written_states;     // for each state, the variable that has last been written to it
    int write_count, depth; // of writes so far, and of the block that is being described
} CoremlReader;

#define COREML_PROGRAM_TABLES                                                                      \
    coreml_control_imports, coreml_elementwise_imports, coreml_indexing_imports,                   \
        coreml_matrix_imports, coreml_movement_imports, coreml_normalization_imports,              \
        coreml_quantization_imports, coreml_recurrent_imports, coreml_reduction_imports,           \
        coreml_sampling_imports, coreml_state_imports, coreml_window_imports
#define COREML_NETWORK_TABLES                                                                      \
    coreml_network_aliases_imports, coreml_network_elementwise_imports,                            \
        coreml_network_matrix_imports, coreml_network_movement_imports,                            \
        coreml_network_normalization_imports, coreml_network_recurrent_imports,                    \
        coreml_network_reduction_imports, coreml_network_sampling_imports,                         \
        coreml_network_window_imports
extern ImportTable COREML_PROGRAM_TABLES, COREML_NETWORK_TABLES;

// Float16 is widened, except in a package of nnferry's, where the source or the user asked for it.
static inline Element coreml_half(const CoremlReader *reader) {
    return json_is_null(reader->originals) ? ELEMENT_FLOAT32 : ELEMENT_FLOAT16;
}

void coreml_read_program(CoremlReader *reader);
void coreml_read_network(CoremlReader *reader);

// Declares an input and gives it in the element that it is computed in. An image is [channels,
// height, width].
Value *coreml_read_input(CoremlReader *reader, const CoremlFeature *feature);
// Has a node that reads or writes a state take that from the latest write. Call it in their order.
void coreml_follow_state(CoremlReader *reader, SourceNode *node);
// After that: defines each state's name as what it holds before a call.
void coreml_declare_states(CoremlReader *reader);
// The features that --output names, or else all outputs.
Strings coreml_wanted(CoremlReader *reader);
void coreml_finish(CoremlReader *reader, Strings features, Values values);
// The position of the largest probability. The labels, text or numbers, go to the metadata.
Value *coreml_classify(CoremlReader *reader, Value *probabilities, Strings texts,
                       ProtoIntegers numbers);

// A block of a program. The `data` of a node that has blocks is a CoremlBlocks.
typedef struct {
    const MilBlock *proto;
    SourceGraph graph;
} CoremlBlock;
typedef VECTOR(CoremlBlock) CoremlBlocks;

// `count` numbers of `bits` each, the lowest bit first, as a byte each.
const uint8_t *coreml_unpack(Context *context, Bytes packed, int64_t count, int bits);

// An operation's arguments are its node's attributes, each with this as `other`. Those that are
// small constants can also be read as numbers or strings.
typedef struct {
    int first, count; // among the node's inputs
    const MilValue *constant;
} CoremlArgument;

// If an argument is absent, coreml_argument fails and coreml_optional gives NULL. A quantized one
// is given as its stored integers, which is all that it is to a program.
Value *coreml_argument(Import *import, const char *name);
Value *coreml_optional(Import *import, const char *name);
Values coreml_argument_list(Import *import, const char *name);
// The integers of an argument, which may follow from sizes. It must have `count`, unless that is
// -1.
DimList coreml_argument_dims(Import *import, const char *name, int count);
// All axes if the argument is absent.
Axes coreml_argument_axes(Import *import, int rank);
Shape coreml_argument_shape(Import *import, const char *name);
// floor(size * factor). Unless the factor is whole, the size must be known.
Dim coreml_scaled_size(Context *context, Dim size, double factor);
