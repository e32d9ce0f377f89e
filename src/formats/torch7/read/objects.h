// What torch.save writes: Lua's values and Torch's objects, in binary or as text. They may refer to
// each other in any way, cycles included. Functions are kept as a mark, and never run.
#pragma once

#include "base/map.h"
#include "base/tensor.h"
#include "base/text.h"

typedef enum {
    OBJECT_NUMBER,
    OBJECT_BOOLEAN,
    OBJECT_STRING,
    OBJECT_TABLE,
    OBJECT_INSTANCE, // of a class that is written in Lua, such as a module
    OBJECT_TENSOR,   // or a storage, which is a vector
    OBJECT_FUNCTION,
} ObjectKind;

typedef struct Numbers Numbers;

// Nil is NULL.
typedef struct Object {
    ObjectKind kind;
    double number;    // or a boolean's 0 or 1
    const char *text; // a string, or the name of a class
    Numbers *numbers; // see torch7_read_tensor
    // An instance has those of its table. Entries with other keys are dropped.
    Map fields;                          // by their strings
    Strings keys;                        // the same strings
    VECTOR(const struct Object *) items; // under 1, 2 and so on, up to the first that is missing
} Object;

// Whether the file begins as a table or an object does.
bool torch7_has_signature(Bytes file);
const Object *torch7_parse(Context *context, Bytes file);

// These take NULL, and give it for what is absent.
const Object *torch7_field(const Object *object, const char *key);
const Object *torch7_item(const Object *object, size_t index);
size_t torch7_item_count(const Object *object);
// NULL unless the field is a string.
const char *torch7_text(const Object *object, const char *key);
// Whether the field is neither nil nor false.
bool torch7_is_set(const Object *object, const char *key);
// False unless the object is a tensor or a storage that has numbers. A damaged one fails only here,
// since that is harmless in the buffers that modules leave behind.
bool torch7_read_tensor(Context *context, const Object *object, Tensor *tensor);
