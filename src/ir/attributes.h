// The settings of a node. All operators share one structure, whose fields attributes.def lists.
//
// Zero is every attribute's default, and operators.def says which ones an operator has. An
// attribute's kind is all that is needed to print, parse, compare or permute it.
#pragma once

#include "ir/type.h"

enum { MAX_SPATIAL_RANK = 3 };

typedef int WindowSizes[MAX_SPATIAL_RANK];
typedef float AxisReals[MAX_RANK];
typedef const char *String;

typedef struct {
    int count;
    const Dim *items;
} DimList;

// The choices, each with its spelling in the text form in attributes.c.

// The odd pixel of SAME goes to the end for UPPER and to the start for LOWER. The builder makes
// padding explicit wherever the sizes allow.
typedef enum { PADDING_EXPLICIT, PADDING_SAME_UPPER, PADDING_SAME_LOWER } Padding;
// Left of `a b c`: the value, `c b`, `b a`, `a a` and `b c`.
typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_SYMMETRIC, PAD_EDGE, PAD_WRAP } PadMode;
// Over bool, MAXIMUM is "any" and MINIMUM is "all". NONE makes a scatter overwrite.
typedef enum {
    REDUCTION_NONE,
    REDUCTION_SUM,
    REDUCTION_MEAN,
    REDUCTION_PRODUCT,
    REDUCTION_MAXIMUM,
    REDUCTION_MINIMUM,
    REDUCTION_L2,
    REDUCTION_LOG_SUM_EXP,
} Reduction;
typedef enum { INTERPOLATION_NEAREST, INTERPOLATION_LINEAR, INTERPOLATION_CUBIC } Interpolation;
// Where output position x lies in the input, for s = output size / input size or the given scale:
// x / s; (x + 0.5) / s - 0.5; x * (in - 1) / (out - 1); as HALF_PIXEL but 0 for a single output;
// as HALF_PIXEL but centred when s * in is not whole; and (x + 0.5) / s.
typedef enum {
    COORDINATES_ASYMMETRIC,
    COORDINATES_HALF_PIXEL,
    COORDINATES_ALIGN_CORNERS,
    COORDINATES_PYTORCH_HALF_PIXEL,
    COORDINATES_HALF_PIXEL_SYMMETRIC,
    COORDINATES_PIXEL_CENTRE,
} Coordinates;
typedef enum { ROUNDING_FLOOR, ROUNDING_CEIL, ROUNDING_HALF_DOWN, ROUNDING_HALF_UP } Rounding;
typedef enum { DIRECTION_FORWARD, DIRECTION_BACKWARD, DIRECTION_BOTH } Direction;
// Inside a recurrent operator. HARD_SIGMOID is clip(slope * x + 0.5, 0, 1).
typedef enum {
    ACTIVATION_TANH,
    ACTIVATION_SIGMOID,
    ACTIVATION_RELU,
    ACTIVATION_HARD_SIGMOID,
    ACTIVATION_IDENTITY,
} Activation;

typedef struct {
#define ATTRIBUTE(name, kind, Storage, spelling) Storage name;
#include "ir/attributes.def"
#undef ATTRIBUTE
} Attributes;

#define ATTRIBUTES(...) (&(const Attributes){__VA_ARGS__})

typedef enum {
    ATTRIBUTE_KIND_AXIS,
    ATTRIBUTE_KIND_AXIS_SET,
    ATTRIBUTE_KIND_AXIS_DIMS,
    ATTRIBUTE_KIND_AXIS_REALS,
    ATTRIBUTE_KIND_PERMUTATION,
    ATTRIBUTE_KIND_DIM,
    ATTRIBUTE_KIND_DIM_LIST,
    ATTRIBUTE_KIND_ELEMENT,
    ATTRIBUTE_KIND_WINDOW,
    ATTRIBUTE_KIND_INTEGER,
    ATTRIBUTE_KIND_REAL,
    ATTRIBUTE_KIND_CHOICE, // stored like an int
    ATTRIBUTE_KIND_FLAG,
    ATTRIBUTE_KIND_STRING,
    ATTRIBUTE_KIND_BYTES,
} AttributeKind;

typedef struct {
    const char *name, *spelling;
    AttributeKind kind;
    size_t offset, size;
} AttributeField;

typedef enum {
    NO_ATTRIBUTE,
#define ATTRIBUTE(name, ...) ATTRIBUTE_##name,
#include "ir/attributes.def"
#undef ATTRIBUTE
    ATTRIBUTE_COUNT
} Attribute;

extern const AttributeField attribute_fields[ATTRIBUTE_COUNT];
// For an attribute that is a choice: the spellings of its values, ended by NULL.
const char *const *attribute_choices(const AttributeField *field);
bool attribute_is_default(const Attributes *attributes, Attribute attribute);

// These work on the attributes in `list`, which ends with NO_ATTRIBUTE, and ignore all others.

// A lasting copy. Equal attributes give the same pointer.
const Attributes *attributes_intern(Context *context, const Attributes *attributes,
                                    const Attribute *list);
// What they become when the tensor that they describe is transposed.
Attributes attributes_permuted(const Attributes *attributes, const Attribute *list,
                               Permutation permutation);
// Applies dim_substitute to every Dim. A changed list of Dims is allocated in `arena`.
Attributes attributes_substituted(Arena *arena, const Attributes *attributes, const Attribute *list,
                                  Dim (*lookup)(void *user, Dim symbol), void *user);
// Whether every Dim is known.
bool attributes_are_known(const Attributes *attributes, const Attribute *list);
