// The facts of TFLite's schema, which Circle extends, for the reader, the writer and their test.
#pragma once

#include "ir/attributes.h"

#define TFLITE_IDENTIFIER "TFL3"
#define CIRCLE_IDENTIFIER "CIR0"

typedef enum {
#define BUILTIN(name, code, options) BUILTIN_##name = (code),
#include "formats/tflite/builtins.def"
#undef BUILTIN
} Builtin;

// The slots of the tables that hold a model together. A union takes two.
enum {
    MODEL_VERSION,
    MODEL_OPERATOR_CODES,
    MODEL_SUBGRAPHS,
    MODEL_DESCRIPTION,
    MODEL_BUFFERS,
    MODEL_METADATA_BUFFER,
    MODEL_METADATA,
    MODEL_SIGNATURE_DEFS
};
enum {
    OPERATOR_CODE_DEPRECATED_BUILTIN_CODE,
    OPERATOR_CODE_CUSTOM_CODE,
    OPERATOR_CODE_VERSION,
    OPERATOR_CODE_BUILTIN_CODE
};
enum {
    SUB_GRAPH_TENSORS,
    SUB_GRAPH_INPUTS,
    SUB_GRAPH_OUTPUTS,
    SUB_GRAPH_OPERATORS,
    SUB_GRAPH_NAME
};
enum {
    TENSOR_SHAPE,
    TENSOR_TYPE,
    TENSOR_BUFFER,
    TENSOR_NAME,
    TENSOR_QUANTIZATION,
    TENSOR_IS_VARIABLE,
    TENSOR_SPARSITY,
    TENSOR_SHAPE_SIGNATURE,
    TENSOR_HAS_RANK,
    TENSOR_VARIANT_TENSORS,
    TENSOR_EXTERNAL_BUFFER
};
enum {
    QUANTIZATION_MIN,
    QUANTIZATION_MAX,
    QUANTIZATION_SCALE,
    QUANTIZATION_ZERO_POINT,
    QUANTIZATION_DETAILS_TYPE,
    QUANTIZATION_DETAILS,
    QUANTIZATION_QUANTIZED_DIMENSION
};
enum { DETAILS_BLOCKWISE = 2 };
enum { BLOCKWISE_SCALES, BLOCKWISE_ZERO_POINTS, BLOCKWISE_BLOCK_SIZE };
enum { SPARSITY_TRAVERSAL_ORDER, SPARSITY_BLOCK_MAP, SPARSITY_DIM_METADATA };
enum {
    DIMENSION_FORMAT,
    DIMENSION_DENSE_SIZE,
    DIMENSION_ARRAY_SEGMENTS_TYPE,
    DIMENSION_ARRAY_SEGMENTS,
    DIMENSION_ARRAY_INDICES_TYPE,
    DIMENSION_ARRAY_INDICES
};
enum {
    OPERATOR_OPCODE_INDEX,
    OPERATOR_INPUTS,
    OPERATOR_OUTPUTS,
    OPERATOR_BUILTIN_OPTIONS_TYPE,
    OPERATOR_BUILTIN_OPTIONS,
    OPERATOR_CUSTOM_OPTIONS,
    OPERATOR_CUSTOM_OPTIONS_FORMAT,
    OPERATOR_MUTATING_VARIABLE_INPUTS,
    OPERATOR_INTERMEDIATES,
    OPERATOR_LARGE_CUSTOM_OPTIONS_OFFSET,
    OPERATOR_LARGE_CUSTOM_OPTIONS_SIZE,
    OPERATOR_BUILTIN_OPTIONS_2_TYPE,
    OPERATOR_BUILTIN_OPTIONS_2
};
enum { COMPOSITE_NAME, COMPOSITE_DECOMPOSITION_SUBGRAPH_INDEX };
enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE };
enum { METADATA_NAME, METADATA_BUFFER };
enum { TENSOR_MAP_NAME, TENSOR_MAP_TENSOR_INDEX };
enum {
    SIGNATURE_DEF_INPUTS,
    SIGNATURE_DEF_OUTPUTS,
    SIGNATURE_DEF_SIGNATURE_KEY,
    SIGNATURE_DEF_DEPRECATED_TAG,
    SIGNATURE_DEF_SUBGRAPH_INDEX
};

// The TensorTypes without an element that the reader or the writer has a use for.
enum { TENSOR_TYPE_COMPLEX64 = 8, TENSOR_TYPE_RESOURCE = 13, TENSOR_TYPE_VARIANT = 14 };

// The choices of options.
enum { TFLITE_SAME, TFLITE_VALID };
enum { FUSED_NONE, FUSED_RELU, FUSED_RELU_N1_TO_1, FUSED_RELU6, FUSED_TANH };
enum { MIRROR_REFLECT, MIRROR_SYMMETRIC };

// One vocabulary for the options of all builtins, under the schema's names. Each is a BYTE, an INT
// or a FLOAT, a vector of INTS or FLOATS, or a STRING.
// clang-format off
#define TFLITE_OPTION_FIELDS(X)                                                                    \
    X(BYTE, padding) X(BYTE, fused_activation_function) X(BYTE, asymmetric_quantize_inputs)        \
    X(BYTE, quantized_bias_type) X(BYTE, weights_format) X(BYTE, keep_num_dims) X(BYTE, keep_dims) \
    X(BYTE, pot_scale_int16) X(BYTE, kernel_type) X(BYTE, align_corners) X(BYTE, time_major)       \
    X(BYTE, half_pixel_centers) X(BYTE, offset) X(BYTE, in_data_type) X(BYTE, out_data_type)       \
    X(BYTE, output_type) X(BYTE, out_type) X(BYTE, validate_indices) X(BYTE, narrow_range)         \
    X(BYTE, merge_outputs) X(BYTE, diagonal_recurrent_tensors) X(BYTE, mode) X(BYTE, adj_x)        \
    X(BYTE, adj_y) X(BYTE, exclusive) X(BYTE, reverse) X(BYTE, approximate)                        \
    X(BYTE, return_sequences)                                                                      \
    X(INT, stride_d) X(INT, stride_h) X(INT, stride_w) X(INT, filter_height) X(INT, filter_width)  \
    X(INT, dilation_d_factor) X(INT, dilation_h_factor) X(INT, dilation_w_factor)                  \
    X(INT, depth_multiplier) X(INT, axis) X(INT, radius) X(INT, block_size)           \
    X(INT, batch_dims) X(INT, begin_mask) X(INT, end_mask) X(INT, ellipsis_mask)                   \
    X(INT, new_axis_mask) X(INT, shrink_axis_mask) X(INT, num_splits) X(INT, num_bits)             \
    X(INT, values_count) X(INT, num) X(INT, seq_dim) X(INT, batch_dim) X(INT, deprecated)          \
    X(INT, then_subgraph_index) X(INT, else_subgraph_index) X(INT, cond_subgraph_index)            \
    X(INT, body_subgraph_index) X(INT, init_subgraph_index) X(INT, rank)                           \
    X(FLOAT, alpha) X(FLOAT, beta) X(FLOAT, bias) X(FLOAT, cell_clip) X(FLOAT, proj_clip)          \
    X(FLOAT, min) X(FLOAT, max) X(FLOAT, epsilon)                                                  \
    X(INTS, new_shape) X(INTS, squeeze_dims) X(FLOATS, boundaries)                                 \
    X(STRING, container) X(STRING, shared_name)
// clang-format on

typedef enum {
    OPTION_BYTE,
    OPTION_INT,
    OPTION_FLOAT,
    OPTION_INTS,
    OPTION_FLOATS,
    OPTION_STRING
} OptionKind;
typedef int8_t StoredBYTE;
typedef int32_t StoredINT;
typedef float StoredFLOAT;
typedef const Tensor *StoredINTS; // NULL if absent
typedef const Tensor *StoredFLOATS;
typedef const char *StoredSTRING;

typedef struct {
#define X(kind, name) Stored##kind name;
    TFLITE_OPTION_FIELDS(X)
#undef X
} BuiltinOptions;

typedef struct {
    const char *name;
    OptionKind kind;
    size_t offset; // in BuiltinOptions
    int otherwise;
} OptionField;

typedef struct {
    const char *name;
    int union_type;
    int field_count;
    const OptionField *fields; // by slot
} OptionTable;

typedef struct {
    const char *name;
    const OptionTable *options; // without fields if the builtin has none
} BuiltinInfo;

// NULL for a code that is not known.
const BuiltinInfo *tflite_builtin(int64_t code);

// Between elements and the schema's TensorType: ELEMENT_NONE and -1 if there is no such.
Element tflite_element(int64_t tensor_type);
int tflite_tensor_type(Element element);
// As in "string" or "float32".
const char *tflite_tensor_type_name(int64_t tensor_type);

// The bounds of a fused activation that is a Clip, and the other way round: false and FUSED_NONE if
// there is no such.
bool tflite_fused_bounds(int activation, double *low, double *high);
int tflite_fused_activation(double low, double high);

// What the options of RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR mean.
typedef struct {
    bool align_corners, half_pixel_centers;
    Coordinates linear, nearest;
    Rounding rounding;
} ResizeRule;

enum { RESIZE_RULE_COUNT = 3 };
extern const ResizeRule tflite_resize_rules[RESIZE_RULE_COUNT];

// The kernels add a stored bias to their sums, so it has the scales of the products.
const Quantization *tflite_bias_quantization(Context *context, Element storage,
                                             const Quantization *x, const Quantization *weights);

// The integer LSTM holds a gate's sum in 16 bits, of which 12 are its fraction.
enum { TFLITE_GATE_LIMIT = 8 };
