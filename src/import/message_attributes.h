// Settings whose schema nnferry doesn't know, as attributes of the node that is being imported.
//
// A nested field is named by its path, as in "swish_param.beta", and one that is repeated is a
// list. `skipped` lists outermost fields to leave out, as in "name type".
#pragma once

#include "import/source.h"

// The fields of a protobuf message in text format, which the parser has already accepted.
void attributes_from_text(Import *import, Bytes fields, const char *skipped);
// A binary message has numbers for names, as in "147.1", and doesn't tell its types. Fixed-size
// numbers are taken as floating point. A delimited field is offered as all that it may be: a
// string, a tensor of packed floats, and a message.
void attributes_from_binary(Import *import, Bytes fields, const char *skipped);
// The members of a FlexBuffers map. Anything else becomes the uint8 tensor `otherwise`.
void attributes_from_flex(Import *import, Bytes bytes, const char *otherwise);
