// Conv and ConvTranspose.
#include "ops/convolution.h"

#include "build/shorthand.h"
#include "ops/products.h"

// The decomposition of a 3-D convolution has a 2-D one for each tap along the first axis.
enum { MOST_PLANES = 1024 };

Element convolution_infer_operands(Inference *inference) {
    Element element = infer_shared_element(inference, 0, inference->input_count);
    if (element == ELEMENT_BOOL || element_bits(element) > 32)
        infer_require_float(inference, 0, "the input");
    if (inference->input_count > 2 && inference->inputs[2]) {
        infer_require_rank(inference, 2, 1, 1, "the bias");
        infer_same(inference, inference->inputs[2]->shape.dims[0],
                   inference->inputs[1]->shape.dims[0],
                   "the length of the bias and the weights' output channels");
    }
    return element;
}

static void infer_convolution(Inference *inference) {
    Context *context = inference->context;
    Window window = window_infer(inference);
    Element element = convolution_infer_operands(inference);
    const Shape *x = &inference->inputs[0]->shape, *weights = &inference->inputs[1]->shape;
    REQUIRE(context, inference->attributes.groups >= 0, "the number of groups can't be negative");
    int groups = inference->attributes.groups = MAXIMUM(inference->attributes.groups, 1);
    Dim outputs = weights->dims[0];
    REQUIRE(context, !dim_is_known(outputs) || dim_value(outputs) % groups == 0,
            "%s output channels can't be divided into %d groups", dim_text(context, outputs),
            groups);
    infer_same(inference, x->dims[window.channel_axis],
               dim_multiply(context, weights->dims[1], dim_of(groups)),
               "the input's channels and those that the weights expect");
    infer_output(inference, element, window_output_shape(&window, x, outputs));
}

// The sum of a 2-D convolution for each tap along the first axis, whose planes join the batch.
static Value *decompose_conv(Builder *builder, const Node *node) {
    Element element = node_output(node)->type.element;
    if (element == ELEMENT_FLOAT64 || element_is_integer(element))
        return build_convolution_by_taps(builder, node);
    Window window = window_of(node);
    if (window.rank != 3 || window.kernel[0] > MOST_PLANES)
        return NULL;
    Attributes planar = *node->attributes;
    int *sizes[] = {planar.strides, planar.dilations, planar.pads_before, planar.pads_after};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        memcpy(sizes[i], (WindowSizes){sizes[i][1], sizes[i][2]}, sizeof(WindowSizes));
    Value *x = build_pad_axis(builder, node_input(node, 0), window.first_axis, window.before[0],
                              window.after[0], NULL);
    x = build_move_axis(builder, x, window.first_axis, 1);
    Attributes slice = slice_of_all(value_shape(x));
    slice.shape.dims[1] = window.output[0];
    slice.steps.dims[1] = dim_of(window.strides[0]);
    Shape images = shape_without(&slice.shape, AXIS(1));
    images.dims[0] = shape_product(builder->context, &slice.shape, 0, 2);
    Value *sum = NULL;
    for (int tap = 0; tap < window.kernel[0]; tap++) {
        slice.starts.dims[1] = dim_of((int64_t)tap * window.dilations[0]);
        Value *planes = build_reshape(builder, BUILD_WITH(builder, OP_SLICE, &slice, x), images);
        Value *term = BUILD_WITH(builder, OP_CONV, &planar, planes,
                                 build_index(builder, node_input(node, 1), 2, dim_of(tap)),
                                 tap ? NULL : node_input(node, 2));
        sum = sum ? BUILD(builder, OP_ADD, sum, term) : term;
    }
    Shape shape =
        shape_permuted(value_shape(node_output(node)), permutation_moving(5, window.first_axis, 1));
    return build_move_axis(builder, build_reshape(builder, sum, shape), 1, window.first_axis);
}

// Puts stride - 1 zeroes after each element of an axis.
static Value *build_stuffed(Builder *builder, Value *x, int axis, int stride) {
    if (stride == 1)
        return x;
    Context *context = builder->context;
    Shape shape = *value_shape(x);
    x = build_reshape(builder, x,
                      SHAPE(shape_product(context, &shape, 0, axis + 1), dim_of(1),
                            shape_product(context, &shape, axis + 1, shape.rank)));
    x = build_pad_axis(builder, x, 1, dim_of(0), dim_of(stride - 1), NULL);
    shape.dims[axis] = dim_multiply(context, shape.dims[axis], dim_of(stride));
    return build_reshape(builder, x, shape);
}

// A convolution with reversed weights over the input with zeroes between its elements.
static Value *decompose_conv_transpose(Builder *builder, const Node *node) {
    Window window = window_of(node);
    Value *x = node_input(node, 0);
    int rank = value_rank(x);
    Attributes plain = *node->attributes;
    Shape before = shape_filled(rank, 0), after = before;
    bool crops = false;
    for (int i = 0; i < window.rank; i++) {
        int axis = window.first_axis + i;
        x = build_stuffed(builder, x, axis, window.strides[i]);
        int64_t first = window_span(&window, i) - 1 - plain.pads_before[i];
        int64_t last = window_span(&window, i) - window.strides[i] - plain.pads_after[i];
        plain.strides[i] = 1;
        plain.pads_before[i] = checked_int(builder->context, MAXIMUM(first, 0));
        plain.pads_after[i] = checked_int(builder->context, MAXIMUM(last, 0));
        before.dims[axis] = dim_of(first);
        after.dims[axis] = dim_of(last);
        crops |= first < 0 || last < 0;
    }
    if (crops) {
        x = build_pad(builder, x, before, after, PAD_CONSTANT, NULL);
        memset(plain.pads_before, 0, sizeof plain.pads_before);
        memset(plain.pads_after, 0, sizeof plain.pads_after);
    }
    Value *weights = build_reverse(builder, node_input(node, 1), axes_range(2, rank));
    return BUILD_WITH(builder, OP_CONV, &plain, x, weights, node_input(node, 2));
}

// Every weight meets every pixel of the output, or of the input if transposed.
static double convolution_cost(const Node *node) {
    Window window = window_of(node);
    const Value *weights = node_input(node, 1);
    double cost = (double)value_size(node_output(node), 0);
    for (int axis = 0; axis < value_rank(weights); axis++)
        cost *= (double)value_size(weights, axis);
    for (int i = 0; i < window.rank; i++)
        cost *= (double)dim_value(node->op == OP_CONV ? window.output[i] : window.input[i]);
    return cost;
}

const OperatorRule conv_rule = {.infer = infer_convolution,
                                .evaluate = convolution_evaluate,
                                .decompose = decompose_conv,
                                .cost = convolution_cost};
const OperatorRule conv_transpose_rule = {.infer = infer_convolution,
                                          .evaluate = convolution_evaluate,
                                          .decompose = decompose_conv_transpose,
                                          .cost = convolution_cost};
