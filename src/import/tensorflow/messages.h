// From TensorFlow's messages to types, shapes and tensors.
#pragma once

#include "import/tensorflow/schema.h"
#include "ir/type.h"

// ELEMENT_NONE for strings and the other types that a graph can't hold.
Element tensorflow_element_or_none(int64_t type);
// Fails for those, naming the type.
Element tensorflow_element(Context *context, int64_t type);
const char *tensorflow_type_name(int64_t type);

// Fills `sizes` from a shape that must have no unknown part, and returns the rank.
int tensorflow_sizes(Context *context, const TensorShapeProto *shape, int64_t *sizes);
// Whether `sizes` is one of the shapes that `shape` allows.
bool tensorflow_shape_allows(const TensorShapeProto *shape, const Shape *sizes);
// As in `[?, 224, 224, 3]`.
const char *tensorflow_shape_text(Context *context, const TensorShapeProto *shape);
// Borrows the file's bytes where it can. A reader may have put the numbers, of any element, into
// `tensor_content.tensor`.
Tensor tensorflow_tensor(Context *context, const TensorProto *proto);

// NULL if the node lacks it.
const AttrValue *tensorflow_attribute(const NodeDef *node, const char *name);
// Fails at a field of a text file that the format doesn't have, which is a typing mistake.
void tensorflow_refuse_unknown(Context *context, const ProtoHeader *header);

// Whether `word` is in a list such as "Enter RefEnter", where "Apply*" stands for any ending.
bool tensorflow_is_among(const char *word, const char *list);
