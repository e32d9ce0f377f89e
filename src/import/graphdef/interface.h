// Which tensors are the model's inputs and outputs.
#pragma once

#include "import/graphdef/units.h"

// A tensor as a signature or an .info file lists it.
typedef struct {
    const char *name;   // in the converted model
    const char *tensor; // in the graph
    int64_t type;
    const TensorShapeProto *shape;
} Endpoint;
typedef VECTOR(Endpoint) Endpoints;

typedef struct {
    Endpoints inputs, outputs;
    Strings others;  // the tensors that come out of the other signatures, if those are read too
    bool is_checked; // the outputs must turn out as they are listed
} StoredSignature;

StoredSignature tensorflow_read_info(Context *context, const char *path);
// The signature that --signature names, or the default one. It is empty if the file has none.
StoredSignature tensorflow_stored_signature(TensorflowReader *reader);
// For a graph without a signature: the tensors that nothing else uses. Fails if that is unclear.
Strings tensorflow_likely_outputs(TensorflowReader *reader);
// Whether data enters the graph at this node.
bool tensorflow_is_source(const Vertex *vertex);

// Builds the model between the signature's tensors, or those that the user named.
void tensorflow_build_model(TensorflowReader *reader, const StoredSignature *signature);
