// A TFLite or Circle file in memory: what the reader parses and what the writer serialises.
#pragma once

#include "formats/tflite/schema.h"
#include "passes/interface/metadata.h"
#include "wire/flat.h"

typedef struct {
    const char *name;   // may be NULL while writing
    Type type;          // while reading, free sizes hold what the file suggests
    const Tensor *data; // NULL unless it is constant
    bool is_variable;
    int tensor_type;        // the schema's. While writing, it counts only if there is no element
    Axes free_axes;         // reading
    const char *state_name; // reading: of a variable tensor, or of a resource's variable
    bool is_needed;         // writing: an output depends on it
    int index;              // writing: one more than its place in the file, once it has one
} TfliteTensor;
typedef VECTOR(TfliteTensor *) TfliteTensors;

typedef struct {
    Builtin builtin;
    TfliteTensors inputs, outputs, intermediates; // an absent input is NULL
    BuiltinOptions options;
    FlatTable stablehlo_options; // reading
    bool has_unknown_option;     // reading: a field of a newer schema is set
    const char *custom_code;
    int custom_version; // reading
    Bytes custom_options;
    const char *layer; // writing: of the source, or NULL
} TfliteOperator;

typedef struct {
    const char *name;
    TfliteTensors inputs, outputs;
    VECTOR(TfliteOperator *) operators;
    TfliteTensors tensors; // reading only
} TfliteSubgraph;

// A tensor under the name that a signature gives it.
typedef struct {
    const char *name;
    TfliteTensor *tensor;
} TfliteAlias;
typedef VECTOR(TfliteAlias) TfliteAliases;

typedef struct {
    const char *key;
    int subgraph;
    TfliteAliases inputs, outputs;
} TfliteSignature;

// What a resource variable starts from.
typedef struct {
    const char *name;
    Type type;
    const Tensor *contents; // NULL for real zeroes
} TfliteInitialValue;

typedef struct {
    bool is_circle;
    VECTOR(TfliteInitialValue) variables; // writing
    VECTOR(TfliteSubgraph *) subgraphs;
    VECTOR(TfliteSignature) signatures;
    VECTOR(Metadata) metadata;
    Bytes archive;   // the zip that follows the model, as a zip file of its own
    Metadata labels; // writing: a file to add to that, or to replace its namesake; or all zeroes
} TfliteModel;

// The result borrows from `file`. Indices are checked, except those of subgraphs in options.
TfliteModel *tflite_parse(Context *context, Bytes file);
// Writes the tensors that the subgraphs' interfaces and operators refer to, and no others.
void tflite_serialize(const TfliteModel *model, Output *output);

// The lowest version of its builtin that can run the operator.
int tflite_operator_version(const TfliteOperator *operation);
// The tensor of `type` that the `values` and the SparsityParameters stand for.
Tensor tflite_densify(Context *context, const Type *type, Bytes values, FlatTable sparsity);

// The zip at the end of `file`, or nothing; and the model's behind what `output` holds.
Bytes tflite_archive_find(Context *context, Bytes file);
void tflite_archive_append(const TfliteModel *model, Output *output);

// What only TFLite can hold travels as Metadata of this format: some of the file's own entries, and
// these.
#define TFLITE_METADATA_FORMAT "tflite"
#define TFLITE_KEPT_ARCHIVE METADATA_KEPT "archive"
#define TFLITE_KEPT_LABELS METADATA_KEPT "labels" // the name of their file in the archive
#define TFLITE_KEPT_SIGNATURE METADATA_KEPT "signature"
#define TFLITE_KEPT_RECORDS METADATA_KEPT "records" // each tensor that is described has one
#define TFLITE_DEFAULT_SIGNATURE "serving_default"
