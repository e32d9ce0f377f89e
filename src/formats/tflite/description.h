// TFLITE_METADATA, which MediaPipe and the Task Library read: a FlatBuffer of its own that
// describes the model and each input and output. It is held as a tree, so that a writer can change
// what has become untrue and keep all the rest.
#pragma once

#include "ir/graph.h"

#define TFLITE_DESCRIPTION_ENTRY "TFLITE_METADATA"

// The slots of the fields that are used by name.
enum {
    ABOUT_NAME,
    ABOUT_DESCRIPTION,
    ABOUT_VERSION,
    ABOUT_SUBGRAPHS,
    ABOUT_AUTHOR,
    ABOUT_LICENSE,
    ABOUT_FILES,
    ABOUT_PARSER_VERSION
};
enum {
    INTERFACE_INPUTS = 2,
    INTERFACE_OUTPUTS,
    INTERFACE_FILES,
    INTERFACE_INPUT_STEPS,
    INTERFACE_OUTPUT_STEPS,
    INTERFACE_INPUT_GROUPS,
    INTERFACE_OUTPUT_GROUPS,
    INTERFACE_CUSTOM
};
enum { PORT_NAME, PORT_AXIS_NAMES = 2, PORT_CONTENT, PORT_STEPS, PORT_BOUNDS, PORT_FILES };
enum { UNION_KIND, UNION_VALUE }; // of a content and of a step
enum { CONTENT_FEATURE = 1, CONTENT_IMAGE };
enum { STEP_NORMALIZATION = 1 };
enum { NORMALIZATION_MEAN, NORMALIZATION_DEVIATION };
enum { BOUNDS_HIGHEST, BOUNDS_LOWEST };
enum { IMAGE_COLORS };
enum { COLORS_RGB = 1, COLORS_GREY };
enum { FILE_NAME, FILE_KIND = 2 };
enum { FILE_OF_AXIS_LABELS = 2, FILE_OF_VALUE_LABELS };

enum { MOST_PART_SLOTS = 10 };

// One table. Each slot uses the member that suits its type, and all zeroes is an absent field.
typedef struct Part Part;
typedef VECTOR(Part *) Parts;
struct Part {
    struct {
        int64_t number; // the bits of a float
        Strings texts;  // one for a string
        Bytes array;    // of bytes, or of numbers of 32 bits
        Parts parts;    // one for a table
    } slots[MOST_PART_SLOTS];
};

// NULL if the bytes are no such FlatBuffer.
Part *description_parse(Context *context, Bytes bytes);
Bytes description_serialize(Context *context, const Part *about);

// A slot's first table or string, or NULL. Both accept NULL.
Part *part_child(const Part *part, int slot);
const char *part_text(const Part *part, int slot);
// Appends an empty table to a slot.
Part *part_add(Arena *arena, Part *part, int slot);
void part_set_text(Arena *arena, Part *part, int slot, const char *text);

// The slot of each Field of passes/interface/metadata.h.
extern const int about_field_slots[];
// The description of the first file of labels among `files`, or NULL.
Part *labels_among(Parts files);
bool port_is_image(const Part *port);

// What a reader keeps for each input and output: where the description has it, and how it was.
typedef struct {
    size_t place;
    bool has_same_name, has_same_numbers, has_same_shape;
} PortRecord;
const char *port_record_create(Context *context, size_t place, const char *name, const Type *type);
// Compares with how the tensor is now. False if the text is no record.
bool port_record_parse(Context *context, const char *text, const char *name, const Type *type,
                       PortRecord *record);
