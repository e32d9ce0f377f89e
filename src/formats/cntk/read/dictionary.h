// Taking the entries of CNTK's dictionaries, with a clear failure for one that is amiss.
#pragma once

#include "formats/cntk/schema.h"
#include "import/source.h"

// What an axis in an attribute is if it is no static one. All but the last are CNTK's own numbers.
enum {
    CNTK_ALL_AXES = INT32_MAX - 4,
    CNTK_END_AXIS = INT32_MAX - 3,
    CNTK_UNKNOWN_AXES = INT32_MAX - 2,
    CNTK_STATIC_AXES = INT32_MAX - 1,
    CNTK_BATCH_AXIS = INT32_MAX,
    CNTK_STEPS_AXIS = INT32_MAX - 5,
};

// The only size in a shape whose rank is not known yet.
enum { CNTK_UNKNOWN_SHAPE = -2 };

// NULL if the dictionary has no such entry of that kind.
const CntkValue *cntk_find(const CntkDictionary *dictionary, const char *key, CntkKind kind);
// These fail instead.
const CntkValue *cntk_get(Context *context, const CntkDictionary *dictionary, const char *key,
                          CntkKind kind);
Strings cntk_strings(Context *context, const CntkDictionary *dictionary, const char *key);
// The entry "name", or NULL if that is absent or empty.
const char *cntk_name(const CntkDictionary *dictionary);

Element cntk_element(Context *context, int64_t data_type);
// A view of the file, in row-major order.
Tensor cntk_tensor(Context *context, const CntkArray *array);
// Shapes, axes and lists become lists of numbers, in the file's order.
void cntk_add_attributes(Context *context, SourceNode *node, const CntkDictionary *attributes);
