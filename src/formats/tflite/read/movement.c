// Builtins that move, pick or count elements. Most are TensorFlow's operators under another name,
// with the same operands and options, and are imported as those.
#include "formats/tflite/read/reader.h"

#include <float.h>
#include <math.h>

// clang-format off
#define AS_IN_TENSORFLOW(X)                                                                        \
    X(ADD_N, "AddN") X(ARG_MAX, "ArgMax") X(ARG_MIN, "ArgMin")                                     \
    X(BATCH_TO_SPACE_ND, "BatchToSpaceND") X(BROADCAST_ARGS, "BroadcastArgs")                      \
    X(BROADCAST_TO, "BroadcastTo") X(BUCKETIZE, "Bucketize") X(CUMSUM, "Cumsum")                   \
    X(EXPAND_DIMS, "ExpandDims") X(FAKE_QUANT, "FakeQuantWithMinMaxArgs") X(FILL, "Fill")          \
    X(GATHER_ND, "GatherNd") X(MATRIX_DIAG, "MatrixDiag") X(MATRIX_SET_DIAG, "MatrixSetDiag")      \
    X(ONE_HOT, "OneHot") X(PACK, "Pack") X(PAD, "Pad") X(PADV2, "PadV2") X(RANGE, "Range")         \
    X(RANK, "Rank") X(REVERSE_SEQUENCE, "ReverseSequence") X(REVERSE_V2, "ReverseV2")              \
    X(SCATTER_ND, "ScatterNd") X(SHAPE, "Shape") X(SLICE, "Slice")                                 \
    X(SPACE_TO_BATCH_ND, "SpaceToBatchND") X(SPARSE_TO_DENSE, "SparseToDense")                     \
    X(SQUEEZE, "Squeeze") X(TILE, "Tile") X(TOPK_V2, "TopKV2") X(UNPACK, "Unpack")                 \
    X(UNSORTED_SEGMENT_MAX, "UnsortedSegmentMax") X(UNSORTED_SEGMENT_MIN, "UnsortedSegmentMin")    \
    X(UNSORTED_SEGMENT_PROD, "UnsortedSegmentProd") X(UNSORTED_SEGMENT_SUM, "UnsortedSegmentSum")  \
    X(WHERE, "Where") X(ZEROS_LIKE, "ZerosLike") X(SEGMENT_SUM, "SegmentSum") X(UNIQUE, "Unique")  \
    X(RFFT2D, "RFFT2D") X(REAL, "Real") X(IMAG, "Imag") X(COMPLEX_ABS, "ComplexAbs")               \
    X(RANDOM_UNIFORM, "RandomUniform") X(RANDOM_STANDARD_NORMAL, "RandomStandardNormal")           \
    X(MULTINOMIAL, "Multinomial")
// clang-format on

static const char *const tensorflow_names[] = {
#define X(builtin, name) [BUILTIN_##builtin] = (name),
    AS_IN_TENSORFLOW(X)
#undef X
};

static Value *import_as_in_tensorflow(Import *import) {
    return tflite_import_as(import, tensorflow_names[import->variant], NULL);
}

static Value *import_split(Import *import) {
    SourceAttribute count[] = {{"num_split", SOURCE_NUMBERS, 1, &(int64_t){import->output_count}},
                               {0}};
    return tflite_import_as(import, import->variant ? "SplitV" : "Split", count);
}

static Value *import_mirror_pad(Import *import) {
    const char *name = tflite_options(import)->mode == MIRROR_REFLECT ? "REFLECT" : "SYMMETRIC";
    return tflite_import_as(
        import, "MirrorPad",
        (SourceAttribute[]){{"mode", SOURCE_STRINGS, 1, .strings = &name}, {0}});
}

// Under `offset`, the ends are given as lengths.
static Value *import_strided_slice(Import *import) {
    if (tflite_options(import)->offset)
        import->inputs[2] =
            BUILD(import->builder, OP_ADD, import_input(import, 1), import_input(import, 2));
    return tflite_import_as(import, "StridedSlice", NULL);
}

// The shape is an operand, or in old files an option, where [0] stands for a scalar.
static Value *import_reshape(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *shape = import_optional(import, 1);
    const Tensor *option = tflite_options(import)->new_shape;
    if (!shape || value_rank(shape) != 1 || (shape->type.element != ELEMENT_INT32 && option)) {
        if (!option || (tensor_count(option) == 1 && tensor_integer(option, 0) == 0))
            return build_reshape(builder, x, (Shape){0});
        shape = build_constant(builder, option);
    }
    return build_reshape_inferring(builder, x, build_contents(builder, shape, ANY_SIZE));
}

static Value *import_transpose(Import *import) {
    Value *x = import_input(import, 0);
    Integers given = import_constant_integers(import, 1, "the permutation");
    int64_t axes[MAX_RANK];
    for (int i = 0; i < rank_checked(import->context, (int64_t)given.count); i++)
        axes[i] = axis_checked(import->context, given.items[i], value_rank(x));
    return build_transpose(import->builder, x,
                           permutation_checked(import->context, axes, given.count));
}

static Value *import_concat(Import *import) {
    int axis = axis_checked(import->context, tflite_options(import)->axis,
                            value_rank(import_input(import, 0)));
    return tflite_activated(
        import, TFLITE_BUILD(import, OP_CONCAT, ATTRIBUTES(.axis = axis), ALL_OPERANDS(import)));
}

static Value *import_gather(Import *import) {
    const BuiltinOptions *options = tflite_options(import);
    Value *x = import_input(import, 0), *indices = import_input(import, 1);
    Attributes attributes = {.axis = axis_checked(import->context, options->axis, value_rank(x)),
                             .batch_dims = options->batch_dims +
                                           (options->batch_dims < 0 ? value_rank(indices) : 0)};
    return BUILD_WITH(import->builder, OP_GATHER, &attributes, x,
                      tflite_reinterpreted(import->builder, indices, NULL));
}

// Rows with a scale each can't be picked before they are dequantized.
static Value *import_embedding(Import *import) {
    Value *table = tflite_layer_weights(import, 1, 0,
                                        permutation_identity(value_rank(import_input(import, 1))));
    if (table->type.quantization && table->type.quantization->count > 1)
        table = build_dequantize(import->builder, table);
    return BUILD(import->builder, OP_GATHER, table, import_input(import, 0));
}

// A start is clamped so that the update fits.
static Value *update_start(Import *import, Value *starts, int axis) {
    Builder *builder = import->builder;
    Dim room = dim_subtract(import->context, value_dim(import->inputs[0], axis),
                            value_dim(import->inputs[1], axis));
    Value *start = build_slice(builder, starts, 0, dim_of(axis), dim_of(1));
    return BUILD(builder, OP_MINIMUM, build_relu(builder, start),
                 build_size(builder, ELEMENT_INT32, room));
}

// If the update is smaller along one axis, it is a Scatter. Along several, a gather stretches it
// and a mask says where it lies.
static Value *import_update_slice(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *update = import_input(import, 1), *inside = NULL;
    Value *starts = build_cast(builder, import_input(import, 2), ELEMENT_INT32);
    REQUIRE(import->context, value_rank(update) == value_rank(x) && value_rank(starts) == 1,
            "it needs an update and a start for each axis");
    update = tflite_reinterpreted(builder, update, x->type.quantization);
    Axes smaller = 0;
    for (int axis = 0; axis < value_rank(x); axis++)
        smaller |= dim_equal(value_dim(x, axis), value_dim(update, axis)) ? 0 : AXIS(axis);
    for (int axis = 0; axis < value_rank(x); axis++) {
        Dim size = value_dim(x, axis), length = value_dim(update, axis);
        if (!axes_have(smaller, axis))
            continue;
        Value *start = update_start(import, starts, axis);
        if (smaller == AXIS(axis)) {
            if (!dim_is(length, 1))
                start = BUILD(builder, OP_ADD, build_iota(builder, ELEMENT_INT32, length), start);
            return build_node(builder, &(NodeSpec){OP_SCATTER, OPERANDS(x, start, update),
                                                   ATTRIBUTES(.axis = axis), x->type.quantization});
        }
        Value *places =
            BUILD(builder, OP_SUBTRACT, build_iota(builder, ELEMENT_INT32, size), start);
        Value *last =
            build_size(builder, ELEMENT_INT32, dim_subtract(import->context, length, dim_of(1)));
        Value *clamped = BUILD(builder, OP_MINIMUM, build_relu(builder, places), last);
        if (!dim_is(length, 1))
            update = BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = axis), update, clamped);
        Value *mask = build_along_axis(builder, BUILD(builder, OP_EQUAL, places, clamped), axis,
                                       value_rank(x));
        inside = inside ? BUILD(builder, OP_AND, inside, mask) : mask;
    }
    return inside ? TFLITE_BUILD(import, OP_SELECT, NULL, OPERANDS(inside, update, x)) : update;
}

// Only between integers of one width, where a cast keeps the bits.
static Value *import_bitcast(Import *import) {
    Value *x = tflite_reinterpreted(import->builder, import_input(import, 0), NULL);
    Element from = x->type.element, to = tflite_declared(import, 0)->element;
    REQUIRE(import->context,
            from == to || (element_is_integer(from) && element_is_integer(to) &&
                           element_bits(from) == element_bits(to)),
            "nnferry can only bitcast between integers of one width");
    return build_cast(import->builder, x, to);
}

// The results are padded, and a box goes if its overlap reaches the threshold.
static Value *import_suppression(Import *import) {
    Value *overlap = import_input(import, 3);
    double real = 0;
    if (value_is_uniform(overlap, &real))
        import->inputs[3] =
            build_scalar_like(import->builder, overlap, nextafterf((float)real, -1));
    else
        import->inputs[3] =
            build_with_scalar(import->builder, OP_SUBTRACT, overlap, FLT_EPSILON / 2);
    SourceAttribute rules[] = {{"pad_to_max_output_size", SOURCE_NUMBERS, 1, &(int64_t){true}},
                               {"soft_and_hard", SOURCE_NUMBERS, 1, &(int64_t){true}},
                               {0}};
    return tflite_import_as(import, import->variant ? "NonMaxSuppressionV5" : "NonMaxSuppressionV4",
                            rules);
}

const ImportRow tflite_movement_imports[] = {
    {"SPLIT", import_split, false},
    {"SPLIT_V", import_split, true},
    {"MIRROR_PAD", import_mirror_pad, 0},
    {"STRIDED_SLICE", import_strided_slice, 0},
    {"RESHAPE", import_reshape, 0},
    {"TRANSPOSE", import_transpose, 0},
    {"CONCATENATION", import_concat, 0},
    {"GATHER", import_gather, 0},
    {"EMBEDDING_LOOKUP", import_embedding, 0},
    {"DYNAMIC_UPDATE_SLICE", import_update_slice, 0},
    {"BITCAST", import_bitcast, 0},
    {"NON_MAX_SUPPRESSION_V4", import_suppression, false},
    {"NON_MAX_SUPPRESSION_V5", import_suppression, true},
#define X(builtin, name) {#builtin, import_as_in_tensorflow, BUILTIN_##builtin},
    AS_IN_TENSORFLOW(X)
#undef X
        {0},
};
