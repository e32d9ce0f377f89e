// The settings of a node: one vocabulary for all operators, declared once.
//
// Zero is every attribute's default. The operator list says which ones an operator has and what
// they mean there. An attribute's kind is all that is needed to print, parse, compare or permute
// it.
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
// Inside a recurrent operator. HARD_SIGMOID is clip(alpha * x + 0.5, 0, 1) with the node's alpha.
typedef enum {
    ACTIVATION_TANH,
    ACTIVATION_SIGMOID,
    ACTIVATION_RELU,
    ACTIVATION_HARD_SIGMOID,
    ACTIVATION_IDENTITY,
} Activation;

// Name, kind, C type, and the spellings of a choice. Kinds that begin with AXIS move with the axes.
#define ATTRIBUTE_LIST(X)                                                                          \
    X(axis, AXIS, int, NULL)                                                                       \
    X(axes, AXIS_SET, Axes, NULL)                                                                  \
    X(shape, AXIS_DIMS, Shape, NULL)                                                               \
    X(starts, AXIS_DIMS, Shape, NULL)                                                              \
    X(steps, AXIS_DIMS, Shape, NULL)                                                               \
    X(before, AXIS_DIMS, Shape, NULL)                                                              \
    X(after, AXIS_DIMS, Shape, NULL)                                                               \
    X(scales, AXIS_REALS, AxisReals, NULL)                                                         \
    X(permutation, PERMUTATION, Permutation, NULL)                                                 \
    X(count, DIM, Dim, NULL)                                                                       \
    X(dims, DIM_LIST, DimList, NULL)                                                               \
    X(element, ELEMENT, Element, NULL)                                                             \
    X(kernel, WINDOW, WindowSizes, NULL)                                                           \
    X(strides, WINDOW, WindowSizes, NULL)                                                          \
    X(dilations, WINDOW, WindowSizes, NULL)                                                        \
    X(pads_before, WINDOW, WindowSizes, NULL)                                                      \
    X(pads_after, WINDOW, WindowSizes, NULL)                                                       \
    X(groups, INTEGER, int, NULL)                                                                  \
    X(size, INTEGER, int, NULL)                                                                    \
    X(batch_dims, INTEGER, int, NULL)                                                              \
    X(low, REAL, double, NULL)                                                                     \
    X(high, REAL, double, NULL)                                                                    \
    X(alpha, REAL, double, NULL)                                                                   \
    X(beta, REAL, double, NULL)                                                                    \
    X(scale, REAL, double, NULL)                                                                   \
    X(epsilon, REAL, double, NULL)                                                                 \
    X(limit, REAL, double, NULL)                                                                   \
    X(rate, REAL, double, NULL)                                                                    \
    X(padding, CHOICE, Padding, padding_names)                                                     \
    X(pad_mode, CHOICE, PadMode, pad_mode_names)                                                   \
    X(reduction, CHOICE, Reduction, reduction_names)                                               \
    X(interpolation, CHOICE, Interpolation, interpolation_names)                                   \
    X(coordinates, CHOICE, Coordinates, coordinates_names)                                         \
    X(rounding, CHOICE, Rounding, rounding_names)                                                  \
    X(direction, CHOICE, Direction, direction_names)                                               \
    X(activation, CHOICE, Activation, activation_names)                                            \
    X(gate_activation, CHOICE, Activation, activation_names)                                       \
    X(channels_last, FLAG, bool, NULL)                                                             \
    X(ceil_mode, FLAG, bool, NULL)                                                                 \
    X(counts_padding, FLAG, bool, NULL)                                                            \
    X(undeclared, FLAG, bool, NULL)                                                                \
    X(keep_dims, FLAG, bool, NULL)                                                                 \
    X(transpose_a, FLAG, bool, NULL)                                                               \
    X(transpose_b, FLAG, bool, NULL)                                                               \
    X(approximate, FLAG, bool, NULL)                                                               \
    X(wraps, FLAG, bool, NULL)                                                                     \
    X(exclusive, FLAG, bool, NULL)                                                                 \
    X(reverse, FLAG, bool, NULL)                                                                   \
    X(depth_major, FLAG, bool, NULL)                                                               \
    X(antialias, FLAG, bool, NULL)                                                                 \
    X(batch_first, FLAG, bool, NULL)                                                               \
    X(reset_after, FLAG, bool, NULL)                                                               \
    X(causal, FLAG, bool, NULL)                                                                    \
    X(incidental, FLAG, bool, NULL)                                                                \
    X(text, STRING, String, NULL)                                                                  \
    X(payload, BYTES, Bytes, NULL)

typedef struct {
#define X(name, kind, Storage, choices) Storage name;
    ATTRIBUTE_LIST(X)
#undef X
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
    const char *name;
    AttributeKind kind;
    size_t offset, size;
    const char *const *choices; // ends with NULL
} AttributeField;

enum {
#define X(name, ...) ATTRIBUTE_##name,
    ATTRIBUTE_LIST(X)
#undef X
        ATTRIBUTE_COUNT
};

// A set of attributes, as in `HAS(axis) | HAS(epsilon)`.
typedef uint64_t AttributeSet;
#define HAS(name) ((AttributeSet)1 << ATTRIBUTE_##name)

extern const AttributeField attribute_fields[ATTRIBUTE_COUNT];

// The attributes that don't have their default.
AttributeSet attributes_given(const Attributes *attributes);
// A lasting copy of those in `set`. Equal attributes give the same pointer.
const Attributes *attributes_intern(Context *context, const Attributes *attributes,
                                    AttributeSet set);
// What those in `set` become when the tensor that they describe is transposed.
Attributes attributes_permuted(const Attributes *attributes, AttributeSet set,
                               Permutation permutation);
// Applies dim_substitute to every Dim. A changed list is allocated in `arena`.
Attributes attributes_substituted(Arena *arena, const Attributes *attributes, AttributeSet set,
                                  Dim (*lookup)(void *user, Dim symbol), void *user);
// Whether every Dim is known.
bool attributes_are_known(const Attributes *attributes, AttributeSet set);
