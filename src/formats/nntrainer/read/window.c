// Convolutions.
#include "formats/nntrainer/read/reader.h"

static Value *take_kernel(Import *import, Attributes *window, const int *kernel) {
    nntrainer_pad(import, window, kernel);
    return nntrainer_take(import, WEIGHT_KERNEL,
                          SIZES(import_positive(import, "filters", 0),
                                value_size(import_input(import, 0), 1), kernel[0], kernel[1]));
}

static Value *import_conv2d(Import *import) {
    Attributes window = {0};
    int sizes[2];
    nntrainer_pair(import, "kernel_size", 0, sizes);
    nntrainer_pair(import, "stride", 1, window.strides);
    nntrainer_pair(import, "dilation", 1, window.dilations);
    Value *kernel = take_kernel(import, &window, sizes);
    return BUILD_WITH(import->builder, (Operator)import->variant, &window, import_input(import, 0),
                      kernel, nntrainer_bias(import, value_dim(kernel, 0)));
}

// It takes `disable_bias`, but stores and adds its bias all the same.
static Value *import_conv1d(Import *import) {
    Value *x = import_input(import, 0);
    REQUIRE(import->context, dim_is(value_dim(x, 2), 1), "its input must have a height of 1");
    import_ignore(import, "disable_bias");
    Attributes window = {.strides = {1, import_positive(import, "stride", 1)},
                         .dilations = {1, import_positive(import, "dilation", 1)}};
    Value *kernel =
        take_kernel(import, &window, (int[]){1, import_positive(import, "kernel_size", 0)});
    return BUILD_WITH(import->builder, OP_CONV, &window, x, kernel,
                      nntrainer_take(import, WEIGHT_OFFSET, SHAPE(value_dim(kernel, 0))));
}

const ImportRow nntrainer_window_imports[] = {
    {"conv1d", import_conv1d},
    {"conv2d", import_conv2d, OP_CONV},
    {"conv2dtranspose", import_conv2d, OP_CONV_TRANSPOSE},
    {0},
};
