// What the files of the MXNet reader share.
#pragma once

#include "build/shorthand.h"
#include "import/random_weights.h"
#include "import/source.h"

// The arrays of a .params file.
typedef struct {
    const char *name;   // of the file; NULL if there is none, or if the weights are random
    const char *damage; // why the file can't be read, to be told by the first layer that needs it
    bool is_random;
    Map tensors; // by name, without "arg:" or "aux:"
} MxnetParameters;

MxnetParameters mxnet_parameters_open(Reading *reading);
// The array called `name`. Fails, with the cause, if there is none.
const Tensor *mxnet_parameter(Context *context, const MxnetParameters *parameters,
                              const char *name);
// From MXNet's number for a type.
Element mxnet_element(Context *context, int64_t flag);

typedef struct {
    Reading *reading;
    MxnetParameters parameters;
    Map variables;
} MxnetModel;

// A layer's weights are no inputs of its node: the node's data is the Strings that name them, with
// NULL for any other input. So a layer can check their shapes, or make them up.
// The result has the element of the first input.
Value *mxnet_weight(Import *import, int index, WeightRole role, Shape shape);
// The shape that the file gives that weight, or `otherwise`.
Shape mxnet_stored_shape(Import *import, int index, Shape otherwise);

// An attribute that is an axis of the first input.
int mxnet_axis(Import *import, const char *name, int fallback);
