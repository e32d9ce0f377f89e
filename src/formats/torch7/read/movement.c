// Modules that only move numbers.
#include "formats/torch7/read/model.h"

// The field "size", in which -1 stands for the rest.
static Shape read_size(Import *import) {
    Tensor size;
    REQUIRE(import->context, torch7_read_tensor(import->context, torch7_own(import, "size"), &size),
            "it has no size");
    Shape shape = {0};
    for (int64_t i = 0; i < tensor_count(&size); i++)
        shape_append(import->context, &shape,
                     dim_checked(import->context, tensor_integer(&size, i)));
    for (int axis = 0; axis < shape.rank; axis++)
        REQUIRE(import->context, dim_value(shape.dims[axis]) > 0 || dim_is(shape.dims[axis], -1),
                "it can't make the shape %s", shape_text(import->context, &shape));
    return shape;
}

// With an axis for the batch before that, unless it is NULL.
static Value *reshape_to_size(Import *import, Value *x, const Dim *batch) {
    Shape shape = read_size(import);
    if (batch)
        shape = shape_inserted(import->context, &shape, 0, *batch);
    return build_reshape_inferring(import->builder, x, (DimList){shape.rank, shape.dims});
}

// Without a word on the batch, it takes an input of just the right count to have none, unless that
// begins with a 1.
static Value *import_reshape(Import *import) {
    Value *x = import_input(import, 0);
    Dim batch = value_dim(x, 0);
    Shape size = read_size(import);
    bool fits = dim_equal(shape_count(import->context, value_shape(x)),
                          shape_count(import->context, &size));
    bool has_batch = import_flag(import, "batchMode", !fits || dim_is(batch, 1));
    return reshape_to_size(import, x, has_batch ? &batch : NULL);
}

// What the size leaves over is the batch. A batch of 1 gets no axis, unless it had one beyond
// `numInputDims`.
static Value *import_view(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    Shape size = read_size(import);
    int rank = value_rank(x);
    int leading = MAXIMUM(rank - import_positive(import, "numInputDims", MAX_RANK), 0);
    bool infers = false;
    for (int axis = 0; axis < size.rank; axis++)
        infers |= dim_is(size.dims[axis], -1);
    Dim batch = infers ? shape_product(context, value_shape(x), 0, leading)
                       : dim_floor_divide(context, shape_count(context, value_shape(x)),
                                          shape_count(context, &size));
    return reshape_to_size(import, x, leading || !dim_is(batch, 1) ? &batch : NULL);
}

static Value *import_collapse(Import *import) {
    Value *x = import_input(import, 0);
    return value_rank(x) > import_positive(import, "nInputDim", 0)
               ? build_flatten(import->builder, x, 1)
               : build_vector(import->builder, x);
}

// Torch has no scalars, so one axis stays.
static Value *import_squeeze(Import *import) {
    Value *x = import_input(import, 0);
    int rank = value_rank(x);
    bool has_batch = rank > import_int(import, "numInputDims", MAX_RANK);
    Axes asked = torch7_own(import, "dim")
                     ? AXIS(torch7_axis(import, "dim", "numInputDims", x, rank))
                     : axes_range(has_batch, rank);
    Axes axes = asked & shape_unit_axes(value_shape(x));
    return build_squeeze(import->builder, x, axes_count(axes) == rank ? axes & ~AXIS(0) : axes);
}

// An axis that counts from 1 within a sample, before which there may be any number.
static int sample_axis(Import *import, int64_t position, int input_rank, int rank) {
    int64_t axis = position - 1 + input_rank - import_int(import, "numInputDims", input_rank);
    REQUIRE(import->context, position > 0 && axis >= 0 && axis < rank,
            "it names an axis that an input of %d lacks", input_rank);
    return (int)axis;
}

static Value *import_unsqueeze(Import *import) {
    Value *x = import_input(import, 0);
    int rank = rank_checked(import->context, value_rank(x) + 1);
    return build_unsqueeze(
        import->builder, x,
        AXIS(sample_axis(import, torch7_integer(import, "pos"), rank - 1, rank)));
}

static Value *import_transpose(Import *import) {
    Value *x = import_input(import, 0);
    const Object *swaps = torch7_own(import, "permutations");
    int rank = value_rank(x);
    Permutation order = permutation_identity(rank);
    torch7_spend(import->reader, torch7_item_count(swaps));
    for (size_t i = 0; i < torch7_item_count(swaps); i++) {
        int axes[2];
        for (size_t j = 0; j < 2; j++) {
            const Object *position = torch7_item(torch7_item(swaps, i), j);
            bool is_small = position && position->number > 0 && position->number <= MAX_RANK;
            axes[j] = sample_axis(import, is_small ? (int)position->number : 0, rank, rank);
        }
        uint8_t first = order.axes[axes[0]];
        order.axes[axes[0]] = order.axes[axes[1]];
        order.axes[axes[1]] = first;
    }
    return build_transpose(import->builder, x, order);
}

static Value *import_replicate(Import *import) {
    Value *x = import_input(import, 0);
    int rank = rank_checked(import->context, value_rank(x) + 1);
    int axis = torch7_own(import, "dim") ? torch7_axis(import, "dim", "ndim", x, rank) : 0;
    Shape shape = shape_inserted(import->context, value_shape(x), axis,
                                 dim_of(import_positive(import, "nfeatures", 0)));
    return build_expand(import->builder, build_unsqueeze(import->builder, x, AXIS(axis)), shape);
}

static Value *import_select(Import *import) {
    Value *x = import_input(import, 0);
    int axis = torch7_axis(import, "dimension", NULL, x, value_rank(x));
    int64_t index = torch7_integer(import, "index");
    return build_index(import->builder, x, axis,
                       index < 0 ? dim_add(import->context, value_dim(x, axis), dim_of(index))
                                 : dim_of(index - 1));
}

// A negative length says where it ends. With a negative index it drops that length from the end.
static Value *import_narrow(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    int axis = torch7_axis(import, "dimension", NULL, x, value_rank(x));
    int64_t index = torch7_integer(import, "index"), length = import_int(import, "length", 1);
    Dim size = length < 0 ? dim_add(context, value_dim(x, axis), dim_of(length - index + 2))
                          : dim_of(length);
    if (index < 0)
        size = dim_subtract(context, value_dim(x, axis), size);
    return build_slice(import->builder, x, axis, dim_of(index < 0 ? 0 : index - 1), size);
}

static Value *import_reverse(Import *import) {
    Value *x = import_input(import, 0);
    return build_reverse(import->builder, x,
                         AXIS(torch7_axis(import, "dim", NULL, x, value_rank(x))));
}

// The sign of `pad` tells the end, and `index` how far from it the padding is put in.
static Value *import_padding(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    int axis = torch7_axis(import, "dim", "nInputDim", x, value_rank(x));
    int64_t amount = torch7_integer(import, "pad");
    Dim inset = dim_of(import_positive(import, "index", 1) - 1);
    Dim rest = dim_subtract(import->context, value_dim(x, axis), inset);
    Value *fill = build_scalar_like(builder, x, import_real(import, "value", 0));
    if (dim_is(inset, 0))
        return build_pad_axis(builder, x, axis, dim_of(MAXIMUM(-amount, 0)),
                              dim_of(MAXIMUM(amount, 0)), fill);
    Dim head = amount > 0 ? rest : inset, tail = amount > 0 ? inset : rest;
    Value *padded = build_pad_axis(builder, build_slice(builder, x, axis, dim_of(0), head), axis,
                                   dim_of(0), dim_of(MAXIMUM(amount, -amount)), fill);
    return CONCAT(builder, axis, padded, build_slice(builder, x, axis, head, tail));
}

// The variant is the PadMode.
static Value *import_spatial_padding(Import *import) {
    Value *x = import_input(import, 0);
    int rows = axis_checked(import->context, -2, value_rank(x));
    Shape before = shape_filled(value_rank(x), 0), after = before;
    before.dims[rows] = dim_of(torch7_integer(import, "pad_t"));
    after.dims[rows] = dim_of(torch7_integer(import, "pad_b"));
    before.dims[rows + 1] = dim_of(torch7_integer(import, "pad_l"));
    after.dims[rows + 1] = dim_of(torch7_integer(import, "pad_r"));
    return build_pad(import->builder, x, before, after, (PadMode)import->variant, NULL);
}

static Value *import_shave(Import *import) {
    int64_t margin = -(int64_t)torch7_integer(import, "size");
    Shape margins = SIZES(0, 0, margin, margin);
    return build_pad(import->builder, import_image_input(import, 0), margins, margins, PAD_CONSTANT,
                     NULL);
}

static Value *import_pixel_shuffle(Import *import) {
    Attributes blocks = {.block_size = import_positive(import, "upscaleFactor", 0),
                         .depth_major = true};
    return torch7_as_input(import, BUILD_WITH(import->builder, OP_DEPTH_TO_SPACE, &blocks,
                                              torch7_batched_input(import, 4)));
}

const ImportRow torch7_movement_imports[] = {
    {"nn.Collapse", import_collapse},
    {"nn.Narrow", import_narrow},
    {"nn.Padding", import_padding},
    {"nn.PixelShuffle", import_pixel_shuffle},
    {"nn.Replicate", import_replicate},
    {"nn.Reshape", import_reshape},
    {"nn.Select", import_select},
    {"nn.SeqReverseSequence", import_reverse},
    {"nn.ShaveImage", import_shave},
    {"nn.SpatialReflectionPadding", import_spatial_padding, PAD_REFLECT},
    {"nn.SpatialReplicationPadding", import_spatial_padding, PAD_EDGE},
    {"nn.SpatialZeroPadding", import_spatial_padding, PAD_CONSTANT},
    {"nn.Squeeze", import_squeeze},
    {"nn.Transpose", import_transpose},
    {"nn.Unsqueeze", import_unsqueeze},
    {"nn.View", import_view},
    {0},
};
