// Layers with windows or weights.
#include "build/recurrence.h"
#include "codegen/lowering.h"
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

// Constants are packed now, and anything else whenever the program runs. `weights` only says where
// the first one is; the bias may be absent.
static Operand packed_weights(Lowering *lowering, const NnPack *packing, View weights, View bias) {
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

// `view` as [rows, its last axis].
static View as_matrix(Lowering *lowering, View view) {
    int64_t sizes[] = {1, view.tensor.sizes[view.tensor.rank - 1]};
    for (int axis = 0; axis < view.tensor.rank - 1; axis++)
        sizes[0] *= view.tensor.sizes[axis];
    return view_with_rows(lowering, view_reshaped(lowering, view_placed(lowering, view), 2, sizes));
}

// Of [rows, channels], [images, width, channels] or [images, height, width, channels].
static NnPitch pitch_of(const View *view) {
    const int64_t *strides = view->tensor.strides;
    int rank = view->tensor.rank;
    return (NnPitch){rank > 2 ? strides[0] : 0, rank > 3 ? strides[1] : 0, strides[rank - 2]};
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
static NnGeometry geometry_between(const Convolution *part, const View *x, const View *y) {
    NnGeometry shape = convolution_geometry(part, 1, y->tensor.strides[y->tensor.rank - 2]);
    shape.x = pitch_of(x);
    if (!convolution_is_depthwise(part) && is_pointwise(&shape.height) &&
        is_pointwise(&shape.width) && has_even_pitch(&shape, shape.x) &&
        has_even_pitch(&shape, shape.y)) {
        shape.width.input = shape.width.output *= shape.images * shape.height.output;
        shape.images = shape.height.input = shape.height.output = 1;
    }
    return shape;
}

// A layer with what is fused into it. The last axis of x and of y has no gaps.
typedef struct {
    Convolution whole;
    View x, weights, bias, residual, y;
    Bounds bounds;
} Layer;

static Operand result_of_phase(const Layer *layer, const Convolution *part) {
    View y = layer->y;
    y.offset += part->y_first * y.tensor.strides[y.tensor.rank - 2];
    return operand_of(y);
}

static bool takes_depthwise(const Layer *layer) {
    return convolution_is_depthwise(&layer->whole) && view_data(layer->weights);
}

// Whether vectors are better filled by a kernel row's inputs than by the outputs.
static bool takes_narrow(const Layer *layer) {
    enum { MOST_OUTPUTS = 4, INPUTS_FOR_EACH = 8 };
    const Convolution *whole = &layer->whole;
    const Sweep *width = &whole->sweeps[2];
    int64_t run = whole->inputs * (whole->groups == 1 && width->dilation == 1 ? width->kernel : 1);
    return !whole->is_transposed && whole->outputs <= MOST_OUTPUTS &&
           whole->y_image >= NN_TILE_ROWS && run >= INPUTS_FOR_EACH * whole->outputs;
}

static void emit_narrow(Lowering *lowering, const Layer *layer, const NnConv *conv) {
    int rank = layer->weights.tensor.rank;
    View weights = view_dense(
        lowering, view_transposed(layer->weights, permutation_moving(rank, 1, rank - 1)));
    View bias = view_dense(lowering, layer->bias);
    EMIT(lowering, KERNEL_CONV_NARROW, conv, 2 * convolution_work(&layer->whole),
         operand_of(layer->x), operand_of(weights), operand_of(bias),
         operand_of_zeros(lowering, layer->whole.inputs), operand_of(layer->y));
}

static void emit_float_phase(Lowering *lowering, const Layer *layer, const Convolution *part) {
    NnConv conv = {geometry_between(part, &layer->x, &layer->y), layer->bounds.low,
                   layer->bounds.high};
    Operand x = operand_of(layer->x), y = result_of_phase(layer, part);
    if (takes_depthwise(layer)) {
        Buffer *packed =
            buffer_create(lowering->context, depthwise_float_count(part) * sizeof(float));
        depthwise_pack(part, view_data(layer->weights), bias_array(lowering, layer->bias),
                       packed->data);
        NnDepthwise depthwise = {conv.shape, conv.low, conv.high};
        EMIT(lowering, KERNEL_DEPTHWISE, &depthwise, 2 * convolution_work(part), x,
             operand_of_buffer(lowering, ELEMENT_FLOAT32, packed), y);
        return;
    }
    if (takes_narrow(layer)) {
        emit_narrow(lowering, layer, &conv);
        return;
    }
    // Winograd's sums are not exact even for whole numbers, which an integer result may rely on.
    if (!layer->whole.is_transposed && !value_meets_step(node_output(lowering->node)) &&
        emit_winograd(lowering, &conv, layer->x, layer->weights, layer->bias, layer->residual,
                      layer->y))
        return;
    NnPack packing = convolution_packing(part);
    View weights = layer->weights;
    weights.offset += part->weight_first;
    Operand packed = packed_weights(lowering, &packing, weights, layer->bias);
    bool is_inside = is_pointwise(&conv.shape.height) && is_pointwise(&conv.shape.width);
    Operand zeros = is_inside ? (Operand){0} : operand_of_zeros(lowering, part->inputs);
    EMIT(lowering, KERNEL_CONV, &conv, convolution_work(part), x, packed, zeros,
         operand_of(layer->residual), y)
        ->overwritable = layer->residual.block ? 1U << 3 : 0;
}

// Takes over the Add that follows `*result`, if its other operand is there already.
static View fuse_residual(Lowering *lowering, const Value **result) {
    const Node *add = value_only_user(*result);
    if (!add || add->op != OP_ADD || (*result)->uses->next)
        return (View){0};
    const Value *other = node_input(add, node_input(add, 0) == *result);
    if (!type_equal(&other->type, &(*result)->type) ||
        !type_equal(&other->type, &node_output(add)->type) ||
        (other->producer && !lowering->is_done[other->producer->id]))
        return (View){0};
    View residual = view_dense(lowering, view_of(lowering, other));
    *result = lowering_fuse(lowering, add);
    return residual;
}

static IntegerLayer integer_layer_of(Arena *arena, const Node *node) {
    const Value *weights = node_input(node, 1), *bias = node_input(node, 2);
    IntegerLayer layer = {node->op, &node_input(node, 0)->type, &weights->type,
                          &node_output(node)->type, weights->constant};
    layer.rescalings = layer_rescalings(arena, layer.x, layer.weight_type, layer.y,
                                        bias ? bias->constant : NULL, bias ? &bias->type : NULL);
    return layer;
}

bool program_runs_integer_layer(const Node *node) {
    const Value *x = node_input(node, 0), *weights = node_input(node, 1),
                *bias = node_input(node, 2);
    if (!weights->constant || (bias && !bias->constant) ||
        !layer_is_integer(&x->type, &weights->type, &node_output(node)->type))
        return false;
    Arena *arena = arena_create(weights->graph->context);
    IntegerLayer layer = integer_layer_of(arena, node);
    bool fits = integer_layer_fits(&layer);
    arena_destroy(arena);
    return fits;
}

static void emit_integer_phases(Lowering *lowering, const Layer *layer, NnBytes form) {
    IntegerLayer integers = integer_layer_of(lowering->arena, lowering->node);
    for (int64_t i = 0; i < convolution_phase_count(&layer->whole); i++) {
        Convolution part = convolution_phase(&layer->whole, i);
        IntegerCall call = integer_layer_call(lowering->arena, &integers, &part,
                                              geometry_between(&part, &layer->x, &layer->y), form);
        Operand operands[MOST_KERNEL_OPERANDS] = {
            operand_of(layer->x),
            operand_of_weights(lowering, ELEMENT_INT8, call.weights.data, call.weights.size)};
        if (call.padding.size)
            operands[2] =
                operand_of_weights(lowering, ELEMENT_INT8, call.padding.data, call.padding.size);
        operands[call.padding.size ? 3 : 2] = result_of_phase(layer, &part);
        emit_call(lowering, call.kernel, &call.parameters, convolution_work(&part), operands);
    }
}

void lower_convolution(Lowering *lowering, const Node *node) {
    bool is_dense = node->op == OP_DENSE;
    const Value *result = node_output(node);
    Window window = is_dense ? (Window){0} : window_of(node);
    Layer layer = {
        .x = (is_dense ? as_matrix : view_with_rows)(lowering, view_of_input(lowering, 0)),
        .bias = view_of_input(lowering, 2)};
    layer.weights = packable(lowering, view_of_input(lowering, 1), layer.bias);
    layer.whole = convolution_of(node->op, is_dense ? NULL : &window, node->attributes->groups,
                                 &layer.x.tensor, &layer.weights.tensor);
    NnBytes form = {0};
    bool has_shorts = program_runs_int16(node);
    if (type_is_bytes(&result->type)) {
        form = lowering_fuse_byte_clip(lowering, &result);
    } else {
        if (!has_shorts && !layer.whole.is_transposed && !takes_depthwise(&layer) &&
            !takes_narrow(&layer))
            layer.residual = fuse_residual(lowering, &result);
        layer.bounds = lowering_fuse_clip(lowering, &result);
    }
    layer.y = (layer.residual.block ? view_like : lowering_pitched_result)(lowering, result);
    view_bind(lowering, result, layer.y);
    if (is_dense)
        layer.y = as_matrix(lowering, layer.y);
    if (type_is_bytes(&result->type)) {
        emit_integer_phases(lowering, &layer, form);
        return;
    }
    for (int64_t i = 0; i < convolution_phase_count(&layer.whole); i++) {
        Convolution part = convolution_phase(&layer.whole, i);
        if (has_shorts)
            emit_int16_phase(lowering, &part, geometry_between(&part, &layer.x, &layer.y),
                             layer.bounds, operand_of(layer.x), result_of_phase(&layer, &part));
        else
            emit_float_phase(lowering, &layer, &part);
    }
}

// y = a b + bias, for a [groups, rows, depth], b [groups, depth, columns] and a dense y.
static void emit_products(Lowering *lowering, View a, View b, View bias, View y, Bounds bounds) {
    a = view_with_rows(lowering, a);
    b = packable(lowering, b, bias);
    const int64_t *sizes = a.tensor.sizes, *strides = b.tensor.strides, columns = b.tensor.sizes[2];
    NnPack packing = {sizes[0],   strides[0],       columns,
                      strides[2], {1, 1, sizes[2]}, {0, 0, strides[1]}};
    NnConv conv = {product_geometry(sizes[1], sizes[2], columns), bounds.low, bounds.high};
    conv.shape.groups = sizes[0];
    conv.shape.x_group = a.tensor.strides[0];
    conv.shape.x.pixel = a.tensor.strides[1];
    conv.shape.y_group = sizes[1] * columns;
    Operand packed = packed_weights(lowering, &packing, b, bias);
    EMIT(lowering, KERNEL_CONV, &conv, (double)tensor_count(&a.tensor) * (double)columns,
         operand_of(a), packed, {0}, {0}, operand_of(y));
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
    const Value *result = node_output(node), *b = node_input(node, 1);
    View y = view_like(lowering, result);
    int64_t groups = tensor_count(&y.tensor) / (value_size(result, -2) * value_size(result, -1));
    if (dim_is(shape_product(lowering->context, value_shape(b), 0, value_rank(b) - 2), 1))
        groups = 1;
    View left = stacked_factor(lowering, 0, &y.tensor, groups);
    View right = stacked_factor(lowering, 1, &y.tensor, groups);
    Bounds bounds = lowering_fuse_clip(lowering, &result);
    emit_products(lowering, left, right, (View){0}, y, bounds);
    view_bind(lowering, result, y);
}

void lower_pool(Lowering *lowering, const Node *node) {
    const Value *result = node_output(node);
    Window window = window_of(node);
    Sweep sweeps[MAX_SPATIAL_RANK];
    window_sweeps(&window, sweeps);
    View x = view_with_rows(lowering, view_of_input(lowering, 0));
    View y = lowering_pitched_result(lowering, result);
    NnPool pool = {.shape = {.images = value_size(result, 0),
                             .groups = value_size(result, -1),
                             .height = sweep_axis(&sweeps[1]),
                             .width = sweep_axis(&sweeps[2]),
                             .x = pitch_of(&x),
                             .y = pitch_of(&y)},
                   .is_mean = node->attributes->reduction == REDUCTION_MEAN};
    for (int i = 0; pool.is_mean && i < 2; i++) {
        const Sweep *sweep = &sweeps[1 + i];
        pool.counted_before[i] = node->attributes->counts_padding ? sweep->before : 0;
        pool.counted_end[i] = sweep->input + (node->attributes->counts_padding ? sweep->after : 0);
    }
    if (result->type.quantization)
        pool.form = bytes_of_type(&result->type);
    double work =
        2 * (double)tensor_count(&y.tensor) * (double)(sweeps[1].kernel * sweeps[2].kernel);
    EMIT(lowering, result->type.quantization ? KERNEL_POOL_INT8 : KERNEL_POOL, &pool, work,
         operand_of(x), operand_of(y));
    view_bind(lowering, result, y);
}

bool program_runs_recurrence(const Node *node) {
    const Attributes *with = node->attributes;
    return with->activation == ACTIVATION_TANH && with->gate_activation == ACTIVATION_SIGMOID &&
           with->limit == 0 && !node_input(node, RNN_LENGTHS) && !node_input(node, RNN_PEEPHOLES);
}

// One direction's part of an operand that may be absent.
static View directed(const Lowering *lowering, int index, int64_t direction) {
    View view = view_of_input(lowering, index);
    return view.tensor.element ? view_indexed(view, 0, direction) : view;
}

// `y` is the direction's part of the result, and `state` is [h and maybe c, batch, units].
static void emit_direction(Lowering *lowering, int64_t direction, View x, View y, View state) {
    const Attributes *attributes = lowering->node->attributes;
    View weights = view_sliced(view_of_input(lowering, RNN_WEIGHTS), 0, direction, 1, 1);
    int64_t units = y.tensor.sizes[2], columns = weights.tensor.sizes[1];
    View gates = view_create(lowering, ELEMENT_FLOAT32, 3,
                             (int64_t[]){y.tensor.sizes[0], y.tensor.sizes[1], columns});
    emit_products(lowering, x, view_transposed(weights, PERMUTATION(0, 2, 1)),
                  directed(lowering, RNN_BIAS, direction), gates, (Bounds){-INFINITY, INFINITY});
    if (attributes->batch_first) {
        gates = view_transposed(gates, PERMUTATION(1, 0, 2));
        y = view_transposed(y, PERMUTATION(1, 0, 2));
    }
    int64_t steps = y.tensor.sizes[0];
    if (direction == 1 || attributes->direction == DIRECTION_BACKWARD) {
        gates = view_sliced(gates, 0, steps - 1, steps, -1);
        y = view_sliced(y, 0, steps - 1, steps, -1);
    }
    for (int i = 0; i < state.tensor.sizes[0]; i++) {
        View first = directed(lowering, RNN_FIRST_H + i, direction);
        emit_copy(lowering,
                  first.tensor.element ? first : view_of_scalar(lowering, ELEMENT_FLOAT32, 0),
                  view_indexed(state, 0, i));
    }
    View bias = directed(lowering, RNN_RECURRENT_BIAS, direction);
    weights = packable(lowering, directed(lowering, RNN_RECURRENT_WEIGHTS, direction), bias);
    const int64_t *strides = weights.tensor.strides;
    NnPack packing = {columns / units, units * strides[0], units,
                      strides[0],      {1, 1, units},      {0, 0, strides[1]}};
    Operand packed = packed_weights(lowering, &packing, weights, bias);
    NnRecurrent recurrent = {
        .steps = steps,
        .batch = y.tensor.sizes[1],
        .units = units,
        .gates_step = gates.tensor.strides[0],
        .gates_row = gates.tensor.strides[1],
        .y_step = y.tensor.strides[0],
        .y_row = y.tensor.strides[1],
        .reset_after = attributes->reset_after,
        .cell_limit = attributes->cell_limit != 0 ? (float)attributes->cell_limit : INFINITY};
    EMIT(lowering, lowering->node->op == OP_LSTM ? KERNEL_LSTM : KERNEL_GRU, &recurrent,
         (double)tensor_count(&gates.tensor) * (double)units, operand_of(gates), packed,
         operand_of(state), operand_of(y));
}

void lower_recurrence(Lowering *lowering, const Node *node) {
    View x = as_matrix(lowering, view_of_input(lowering, RNN_X));
    x = view_broadcast(x, 3, (int64_t[]){1, x.tensor.sizes[0], x.tensor.sizes[1]});
    View y = view_like(lowering, node->outputs[0]);
    const Value *h = node->outputs[1];
    int64_t sizes[] = {value_size(h, 0), node->output_count - 1, value_size(h, 1),
                       value_size(h, 2)};
    View states = view_create(lowering, ELEMENT_FLOAT32, 4, sizes);
    for (int64_t direction = 0; direction < sizes[0]; direction++)
        emit_direction(lowering, direction, x, view_sliced(y, 2, direction * sizes[3], sizes[3], 1),
                       view_indexed(states, 0, direction));
    view_bind(lowering, node->outputs[0], y);
    for (int i = 1; i < node->output_count; i++)
        view_bind(lowering, node->outputs[i], view_indexed(states, 1, i - 1));
}
