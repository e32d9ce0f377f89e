// What the readers of an older network's layers share.
//
// Every tensor holds floats. Channels are the third axis from the back. Unless the network has
// `exact_arrays`, tensors are [sequence, channels, height, width].
#pragma once

#include "formats/coreml/read/reader.h"

static inline const NetLayer *layer_of(const Import *import) {
    return import->node->data;
}

// The member that says what kind of layer it is, or NULL if the schema lacks it; and its message.
const ProtoField *coreml_net_kind(const NetLayer *layer);
const void *coreml_net_settings(const NetLayer *layer);
// Fails if the message has a field that the schema lacks.
void coreml_net_require_understood(Import *import, const ProtoHeader *header);

// As float32, however they are stored. Scales of quantized ones lie along the first axis, or along
// `axis` where that is given.
Value *coreml_net_weights(Import *import, const NetWeights *weights, int rank,
                          const int64_t *sizes);
Value *coreml_net_weights_along(Import *import, const NetWeights *weights, int rank,
                                const int64_t *sizes, int axis);
Value *coreml_net_vector(Import *import, const NetWeights *weights, int64_t count);

int coreml_net_channel_axis(Import *import, const Value *x);
// The layer's input with one leading axis; and `y`'s last three axes behind the input's leading
// ones.
Value *coreml_net_batched(Import *import);
Value *coreml_net_unbatched(Import *import, Value *y);
// A height and a width, which are `fallback` if the list is empty.
void coreml_net_pair(Import *import, ProtoIntegers list, int fallback, int *pair);
// The padding of a window. `same` may be NULL.
Attributes coreml_net_borders(Import *import, const NetBorders *borders, const NetMode *same);
