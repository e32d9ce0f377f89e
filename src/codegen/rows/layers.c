// Convolutions and products of matrices.
#include "codegen/fusion.h"
#include "codegen/rows/rows.h"
#include "export/operands.h"
#include "ops/convolution_int8.h"
#include "ops/ranges.h"

// Of a constant bias, or NULL if it is absent.
static const float *bias_array(Lowering *lowering, View bias) {
    bias.tensor.data = view_data(bias);
    return bias.tensor.data ? tensor_array(lowering->arena, &bias.tensor, ELEMENT_FLOAT32) : NULL;
}

// Weights for packed_weights. A constant stays where it is only if the bias is one too.
static View packable(Lowering *lowering, View weights, View bias) {
    return bias.block ? view_placed(lowering, weights) : weights;
}

Operand packed_weights(Lowering *lowering, const NnPack *packing, View weights, View bias) {
    int64_t count = (int64_t)packed_float_count(packing);
    if (!weights.block) {
        Buffer *packed = buffer_create(lowering->context, (size_t)count * sizeof(float));
        kernel_run(lowering->context,
                   &(KernelCall){KERNEL_PACK,
                                 packing,
                                 {view_data(weights), bias_array(lowering, bias), packed->data},
                                 8 * (double)count});
        return operand_of_buffer(lowering, ELEMENT_FLOAT32, packed);
    }
    bias = view_dense(lowering, bias);
    View packed = view_create(lowering, ELEMENT_FLOAT32, 1, &count);
    EMIT(lowering, KERNEL_PACK, packing, 8 * count, operand_of(weights), operand_of(bias),
         operand_of(packed));
    return operand_of(packed);
}

NnPitch pitch_of(const View *view) {
    const int64_t *strides = view->tensor.strides;
    int rank = view->tensor.rank;
    return (NnPitch){rank > 2 ? strides[0] : 0, rank > 3 ? strides[1] : 0, strides[rank - 2]};
}

int64_t band_height(const View *y) {
    return y->tensor.rank == 4 && y->tensor.sizes[0] == 1 && y->tensor.sizes[1] > 1
               ? y->tensor.sizes[1]
               : 0;
}

static bool is_pointwise(const NnAxis *axis) {
    return axis->kernel == 1 && axis->stride == 1 && axis->before == 0 &&
           axis->input == axis->output;
}

static bool has_even_pitch(const NnGeometry *shape, NnPitch pitch) {
    return (shape->height.input == 1 || pitch.row == shape->width.input * pitch.pixel) &&
           (shape->images == 1 ||
            pitch.image == shape->height.input * shape->width.input * pitch.pixel);
}

// The pixels of a 1x1 convolution become one row, so that no tile meets the end of a row.
NnGeometry layer_geometry(const Layer *layer, const Convolution *part) {
    NnGeometry shape = convolution_geometry(part, 1, pitch_of(&layer->y).pixel);
    shape.x = pitch_of(&layer->x);
    if (!convolution_is_depthwise(part) && is_pointwise(&shape.height) &&
        is_pointwise(&shape.width) && has_even_pitch(&shape, shape.x) &&
        has_even_pitch(&shape, shape.y)) {
        shape.width.input = shape.width.output *= shape.images * shape.height.output;
        shape.images = shape.height.input = shape.height.output = 1;
    }
    return shape;
}

Operand layer_result(const Layer *layer, const Convolution *part) {
    View y = layer->y;
    y.offset += part->y_first * pitch_of(&y).pixel;
    return operand_of(y);
}

void layer_place_result(Lowering *lowering, Layer *layer, const Value *result, const Value *other) {
    layer->other = view_of(lowering, other);
    layer->y = lowering_result_beside(lowering, result, &layer->other);
    view_bind(lowering, result, layer->y);
    layer->height = layer->whole.is_transposed ? 0 : band_height(&layer->y);
    if (lowering->node->op == OP_DENSE)
        layer->y = view_as_matrix(lowering, layer->y);
}

static bool takes_depthwise(const Layer *layer) {
    return convolution_is_depthwise(&layer->whole) && view_data(layer->weights);
}

// Whether vectors are better filled by a kernel row's inputs than by the outputs; or whether panels
// would be filled up where there is no space for that.
static bool takes_rows(const Lowering *lowering, const Layer *layer) {
    enum { MOST_OUTPUTS = 4, INPUTS_FOR_EACH = 8 };
    const Convolution *whole = &layer->whole;
    const Sweep *width = &whole->sweeps[2];
    int64_t run = whole->inputs * (whole->groups == 1 && width->dilation == 1 ? width->kernel : 1);
    if (whole->is_transposed || !run)
        return false;
    return layer->narrow ||
           (layer_has_tied_weights(lowering->node) &&
            layer_reads_narrow(lowering, lowering->node)) ||
           (whole->outputs <= MOST_OUTPUTS && run >= INPUTS_FOR_EACH * whole->outputs) ||
           (lowering->options->saves_space && (whole->outputs % NN_PANEL || layer->weights.block));
}

// The kernels for narrow weights add up a vector's lanes for each result. With many pixels and
// short rows, that takes longer than widening and packing the weights for every call.
bool layer_reads_narrow(const Lowering *lowering, const Node *node) {
    enum { MOST_PIXELS = 16 };
    const Value *y = node_output(node);
    Dim pixels = shape_product(lowering->context, value_shape(y), 0, value_rank(y) - 1);
    return (node->op == OP_CONV || node->op == OP_DENSE) &&
           (lowering->options->saves_space || dim_value(pixels) <= MOST_PIXELS);
}

static void emit_float_phase(Lowering *lowering, const Layer *layer, const Convolution *part) {
    NnConv conv = {layer_geometry(layer, part), layer->epilogue};
    Operand x = operand_of(layer->x), other = operand_of(layer->other),
            y = layer_result(layer, part);
    if (takes_depthwise(layer)) {
        Buffer *packed =
            buffer_create(lowering->context, depthwise_float_count(part) * sizeof(float));
        depthwise_pack(part, view_data(layer->weights), bias_array(lowering, layer->bias),
                       packed->data);
        EMIT(lowering, KERNEL_DEPTHWISE, &conv, 2 * convolution_work(part), x,
             operand_of_buffer(lowering, ELEMENT_FLOAT32, packed), layer->constants, other, y)
            ->height = layer->height;
        return;
    }
    if (takes_rows(lowering, layer)) {
        emit_by_rows(lowering, layer);
        return;
    }
    // Winograd's sums are not exact even for whole numbers, which an integer result may rely on.
    if (lowering->node->op == OP_CONV && !value_meets_step(node_output(lowering->node)) &&
        emit_winograd(lowering, layer))
        return;
    NnPack packing = convolution_packing(part);
    View weights = layer->weights;
    weights.offset += part->weight_first;
    Operand packed = packed_weights(lowering, &packing, weights, layer->bias);
    if (lowering->node->op == OP_DENSE && !weights.block)
        view_forget(lowering, node_input(lowering->node, 1));
    bool is_inside = is_pointwise(&conv.shape.height) && is_pointwise(&conv.shape.width);
    Operand zeros = is_inside ? (Operand){0} : operand_of_zeros(lowering, part->inputs);
    Step *step = EMIT(lowering, KERNEL_CONV, &conv, convolution_work(part), x, packed, zeros,
                      layer->constants, other, y);
    step->overwritable = conv.epilogue.adds_other ? 1U << 4 : 0;
    step->height = layer->height;
}

static void lower_float_layer(Lowering *lowering, Layer *layer) {
    bool has_shorts = program_runs_int16(lowering->node);
    unsigned abilities = layer->whole.is_transposed ? 0
                                                    : FUSES_STEPS | FUSES_OPERANDS |
                                                          (takes_depthwise(layer) ? 0 : FUSES_SUM);
    Fusion fusion = {node_output(lowering->node)};
    Bounds bounds = {0};
    if (has_shorts)
        bounds = lowering_fuse_clip(lowering, &fusion.result);
    else
        fusion = fusion_after(lowering, fusion.result, abilities);
    layer->epilogue = fusion.epilogue;
    layer->constants = fusion_take(lowering, &fusion);
    layer_place_result(lowering, layer, fusion.result, fusion.other);
    for (int64_t i = 0; i < convolution_phase_count(&layer->whole); i++) {
        Convolution part = convolution_phase(&layer->whole, i);
        if (has_shorts)
            emit_int16_phase(lowering, &part, layer_geometry(layer, &part), bounds,
                             operand_of(layer->x), layer_result(layer, &part));
        else
            emit_float_phase(lowering, layer, &part);
    }
}

void lower_convolution(Lowering *lowering, const Node *node) {
    bool is_dense = node->op == OP_DENSE;
    Window window = is_dense ? (Window){0} : window_of(node);
    Layer layer = {
        .x = (is_dense ? view_as_matrix : view_with_rows)(lowering, view_of_input(lowering, 0)),
        .bias = view_of_input(lowering, 2),
        .narrow = narrow_weights_of(lowering, node_input(node, 1))};
    layer.weights = packable(lowering, view_of_input(lowering, 1), layer.bias);
    layer.whole = convolution_of(node->op, is_dense ? NULL : &window, node->attributes->groups,
                                 &layer.x.tensor,
                                 layer.narrow ? &layer.narrow->stored : &layer.weights.tensor);
    (type_is_bytes(&node_output(node)->type) ? lower_integer_layer : lower_float_layer)(lowering,
                                                                                        &layer);
}

void emit_dense(Lowering *lowering, View x, View weights, const NarrowWeights *narrow, View bias,
                View y) {
    Layer layer = {.x = view_as_matrix(lowering, x),
                   .weights = packable(lowering, weights, bias),
                   .bias = bias,
                   .y = view_as_matrix(lowering, y),
                   .narrow = narrow,
                   .epilogue = NO_EPILOGUE};
    layer.whole = convolution_of(OP_DENSE, NULL, 1, &layer.x.tensor,
                                 narrow ? &narrow->stored : &layer.weights.tensor);
    emit_float_phase(lowering, &layer, &layer.whole);
}

// A factor as [groups, rows, columns]. With one group, a stack of left factors is one tall matrix.
static View stacked_factor(Lowering *lowering, int index, const Tensor *y, int64_t groups) {
    const Attributes *attributes = lowering->node->attributes;
    View factor = view_of_input(lowering, index);
    int rank = factor.tensor.rank;
    if (index ? attributes->transpose_b : attributes->transpose_a)
        factor = view_transposed(factor, permutation_moving(rank, rank - 1, rank - 2));
    int64_t sizes[] = {groups, factor.tensor.sizes[rank - 2], factor.tensor.sizes[rank - 1]};
    if (index == 0 || groups > 1) {
        Tensor stack = *y;
        memcpy(stack.sizes + y->rank - 2, sizes + 1, 2 * sizeof *sizes);
        factor = view_broadcast(factor, stack.rank, stack.sizes);
    }
    if (index == 0)
        sizes[1] = tensor_count(y) / y->sizes[y->rank - 1] / groups;
    return view_reshaped(lowering, factor, 3, sizes);
}

void lower_matmul(Lowering *lowering, const Node *node) {
    const Value *result = node_output(node);
    View y = view_like(lowering, result);
    int64_t columns = value_size(result, -1),
            groups = tensor_count(&y.tensor) / (value_size(result, -2) * columns);
    if (dim_is(shape_product(lowering->context, value_shape(node_input(node, 1)), 0,
                             value_rank(node_input(node, 1)) - 2),
               1))
        groups = 1;
    View a = view_with_rows(lowering, stacked_factor(lowering, 0, &y.tensor, groups));
    View b = stacked_factor(lowering, 1, &y.tensor, groups);
    // To the kernel, each group has channels of its own.
    Fusion fusion = fusion_after(lowering, result,
                                 FUSES_SUM | FUSES_STEPS | (groups == 1 ? FUSES_OPERANDS : 0));
    Operand constants = fusion_take(lowering, &fusion),
            other = operand_of(view_dense(lowering, view_of(lowering, fusion.other)));
    const int64_t *sizes = a.tensor.sizes, *strides = b.tensor.strides;
    NnPack packing = {groups,     strides[0],       columns,
                      strides[2], {1, 1, sizes[2]}, {0, 0, strides[1]}};
    NnConv conv = {product_geometry(sizes[1], sizes[2], columns), fusion.epilogue};
    conv.shape.groups = groups;
    conv.shape.x_group = a.tensor.strides[0];
    conv.shape.x.pixel = a.tensor.strides[1];
    conv.shape.y_group = sizes[1] * columns;
    Operand packed = packed_weights(lowering, &packing, b, (View){0});
    EMIT(lowering, KERNEL_CONV, &conv, (double)tensor_count(&a.tensor) * (double)columns,
         operand_of(a), packed, {0}, constants, other, operand_of(y));
    view_bind(lowering, fusion.result, y);
}
