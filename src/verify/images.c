#include "verify/images.h"

#include "build/shorthand.h"
#include "wire/image.h"

// The steps are nodes on constants, which the builder computes at once.
Tensor image_as_input(const Value *input, Bytes file, const Images *images) {
    Context *context = input->graph->context;
    ImageLayout layout = image_layout_required(input, "give arrays instead");
    PixelScaling scaling = image_scaling(images, input);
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
    if (layout.channel_axis < 0)
        image = build_squeeze(&builder, image, AXIS(2));
    else if (layout.channel_axis < layout.height_axis)
        image = build_move_axis(&builder, image, 2, 0);
    image = build_expand(&builder, image, shape);
    image = build_from_pixels(&builder, image, &input->type, &scaling);
    Tensor result =
        tensor_allocate(context, input->type.element, shape.rank, image->constant->sizes);
    tensor_copy_to(image->constant, tensor_memory(&result));
    graph_sweep_constants(builder.graph, 0);
    return result;
}
