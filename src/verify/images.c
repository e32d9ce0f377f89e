#include "verify/images.h"

#include "build/shorthand.h"
#include "wire/image.h"

typedef struct {
    int channel_axis; // -1 for grey images without one
    int height_axis;  // the width follows it
    int channels;
} ImageLayout;

static bool could_be_channels(Dim dim) {
    return dim_is(dim, 1) || dim_is(dim, 3) || dim_is(dim, 4);
}

static ImageLayout layout_of(const Value *input) {
    Context *context = input->graph->context;
    int rank = value_rank(input);
    if (rank == 2 || (rank == 3 && !dim_is_known(value_dim(input, 0)) &&
                      !could_be_channels(value_dim(input, 2))))
        return (ImageLayout){-1, rank - 2, 1};
    bool has_rank = rank == 3 || rank == 4;
    bool is_first = has_rank && could_be_channels(value_dim(input, -3)),
         is_last = has_rank && could_be_channels(value_dim(input, -1));
    if (rank == 3 && dim_is(value_dim(input, 0), 1))
        is_last = false;
    REQUIRE(context, is_first != is_last,
            "the input '%s' is %s, which doesn't show where an image's 1, 3 or 4 channels go: give "
            "arrays instead",
            input->name, type_text(context, &input->type));
    int axis = is_first ? rank - 3 : rank - 1;
    return (ImageLayout){axis, is_first ? rank - 2 : rank - 3, (int)value_size(input, axis)};
}

static Value *build_channel_numbers(Builder *builder, const double *numbers, int count) {
    float narrow[MOST_IMAGE_CHANNELS];
    for (int i = 0; i < count; i++)
        narrow[i] = (float)numbers[i];
    return build_floats(builder, ELEMENT_FLOAT32, &SHAPE(dim_of(count)), narrow);
}

// From [height, width, channels].
static Value *build_scaled(Builder *builder, Value *image, const PixelScaling *scaling) {
    int channels = (int)value_size(image, 2);
    if (scaling->is_bgr && channels >= 3) {
        Value *order = build_integers(builder, ELEMENT_INT32, &SHAPE(dim_of(channels)),
                                      (int64_t[]){2, 1, 0, 3});
        image = BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = 2), image, order);
    }
    image =
        BUILD(builder, OP_SUBTRACT, image, build_channel_numbers(builder, scaling->mean, channels));
    return BUILD(builder, OP_DIVIDE, image,
                 build_channel_numbers(builder, scaling->deviation, channels));
}

// The steps are nodes on constants, which the builder computes at once.
Tensor image_as_input(const Value *input, Bytes file, const PixelScaling *scaling) {
    Context *context = input->graph->context;
    ImageLayout layout = layout_of(input);
    Builder builder = builder_for(graph_create(context));
    builder.folds_everything = true;
    Tensor pixels = image_decode(context, file, layout.channels);
    Value *image = build_cast(&builder, build_constant(&builder, &pixels), ELEMENT_FLOAT32);

    Shape shape = *value_shape(input), stretched = *value_shape(image);
    for (int axis = 0; axis < shape.rank; axis++) {
        int side = axis - layout.height_axis;
        bool is_side = side == 0 || side == 1;
        if (!dim_is_known(shape.dims[axis]))
            shape.dims[axis] = is_side ? stretched.dims[side] : dim_of(1);
        if (is_side)
            stretched.dims[side] = shape.dims[axis];
    }
    image = BUILD_WITH(&builder, OP_RESIZE,
                       ATTRIBUTES(.shape = stretched, .axes = AXIS(0) | AXIS(1),
                                  .interpolation = INTERPOLATION_LINEAR,
                                  .coordinates = COORDINATES_HALF_PIXEL, .excludes_outside = true,
                                  .antialias = true),
                       image);
    image = build_scaled(&builder, image, scaling);
    if (layout.channel_axis < 0)
        image = build_squeeze(&builder, image, AXIS(2));
    else if (layout.channel_axis < layout.height_axis)
        image = build_move_axis(&builder, image, 2, 0);

    Type type = input->type;
    if (type.element == ELEMENT_UINT8 && !scaling->is_given)
        type.quantization = NULL;
    if (!type.quantization && !element_is_float(type.element))
        image =
            build_clip(&builder, BUILD(&builder, OP_ROUND, image),
                       (double)element_lowest(type.element), (double)element_highest(type.element));
    image = build_expand(&builder, build_converted(&builder, image, &type), shape);
    Tensor result = tensor_allocate(context, type.element, shape.rank, image->constant->sizes);
    tensor_copy_to(image->constant, tensor_memory(&result));
    graph_sweep_constants(builder.graph, 0);
    return result;
}
