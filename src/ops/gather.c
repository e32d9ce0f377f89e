// Operators that copy elements from computed places. All of them decompose to a plain Gather.
#include "build/shorthand.h"
#include "ops/indices.h"
#include "ops/lanes.h"

#include <inttypes.h>
#include <string.h>

static void copy_blocks(Evaluation *evaluation, Blocks blocks) {
    Tensor x = evaluation_operand_as_result(evaluation, 0);
    const char *source = evaluation_dense(evaluation, &x);
    char *target = tensor_memory(evaluation_stored_output(evaluation, 0));
    size_t size = (size_t)blocks.length * element_size(x.element);
    for (size_t i = 0; i < (size_t)blocks.count; i++)
        memcpy(target + i * size, source + (size_t)blocks.numbers[i] * size, size);
}

// Gather

static void infer_gather(Inference *inference) {
    Context *context = inference->context;
    const Shape *shape = &inference->inputs[0]->shape;
    const Shape *indices = &inference->inputs[1]->shape;
    int along = inference->attributes.axis;
    int batch_dims = inference->attributes.batch_dims;
    infer_require_integer(inference, 1, "the indices");
    REQUIRE(context, batch_dims >= 0 && batch_dims <= along && batch_dims <= indices->rank,
            "%d batch axes don't fit axis %d and indices of rank %d", batch_dims, along,
            indices->rank);
    Shape result = shape_without(shape, axes_range(along, shape->rank));
    for (int axis = 0; axis < batch_dims; axis++)
        result.dims[axis] = infer_same(inference, shape->dims[axis], indices->dims[axis],
                                       "the batch sizes of the input and the indices");
    shape_extend(context, &result, indices, batch_dims, indices->rank);
    shape_extend(context, &result, shape, along + 1, shape->rank);
    infer_output(inference, inference->inputs[0]->element, result);
}

static void evaluate_gather(Evaluation *evaluation) {
    const Attributes *attributes = evaluation->attributes;
    Tensor x = evaluation_operand_as_result(evaluation, 0);
    Lanes lanes = lanes_between(&x, attributes->axis, attributes->axis + 1);
    Lanes batches = lanes_between(evaluation->inputs[1], 0, attributes->batch_dims);
    const int64_t *indices = evaluation_input(evaluation, 1, ELEMENT_INT64);
    // A table that is only unaligned needs no copy, and of an encoded one only some rows are
    // wanted.
    const char *source =
        tensor_is_contiguous(&x) || x.encoded ? x.data : evaluation_dense(evaluation, &x);
    char *target = tensor_memory(evaluation_stored_output(evaluation, 0));
    size_t size = (size_t)lanes.inner * element_size(x.element);
    for (int64_t outer = 0; outer < lanes.outer; outer++) {
        const int64_t *own = indices + outer / (lanes.outer / batches.length) * batches.inner;
        for (int64_t i = 0; i < batches.inner; i++, target += size) {
            int64_t block = outer * lanes.length + index_checked(evaluation, own[i], lanes.length);
            if (source)
                memcpy(target, source + (size_t)block * size, size);
            else
                tensor_read(&x, block * lanes.inner, (size_t)lanes.inner, target);
        }
    }
}

// The indices if they are constant or follow from sizes, however many a constant has.
static bool known_indices(Arena *arena, const Value *indices, DimList *list) {
    enum { MOST_INSPECTED = 1 << 16 };
    if (!indices->constant)
        return value_contents(indices, list);
    int64_t count = tensor_count(indices->constant);
    if (count > MOST_INSPECTED)
        return false;
    const int64_t *numbers = tensor_array(arena, indices->constant, ELEMENT_INT64);
    Dim *items = NEW_ARRAY(arena, Dim, count);
    for (int64_t i = 0; i < count; i++)
        items[i] = dim_checked(arena_context(arena), numbers[i]);
    *list = (DimList){(int)count, items};
    return true;
}

// Makes the indices positions on an axis of `size`, or returns NULL if a sign is not known.
static Dim *positions_of(Arena *arena, DimList indices, Dim size, bool wraps) {
    Context *context = arena_context(arena);
    Dim *positions = COPY_ARRAY(arena, Dim, indices.items, indices.count);
    for (int i = 0; i < indices.count; i++) {
        Interval range = dim_range(context, positions[i]);
        if (wraps && range.high < 0)
            positions[i] = dim_add(context, positions[i], size);
        else if (wraps && range.low < 0)
            return NULL;
        range = dim_range(context, positions[i]);
        if (range.high < 0 || range.low >= dim_range(context, size).high)
            return NULL; // running it reports the index
    }
    return positions;
}

// The distance between neighbours if it is the same throughout, else 0.
static int64_t common_step(Context *context, const Dim *positions, int count) {
    Dim step = count > 1 ? dim_subtract(context, positions[1], positions[0]) : dim_of(1);
    for (int i = 2; i < count; i++)
        if (!dim_equal(step, dim_subtract(context, positions[i], positions[i - 1])))
            return 0;
    return dim_is_known(step) ? dim_value(step) : 0;
}

static Value *build_known_gather(Builder *builder, Arena *arena, const NodeSpec *spec,
                                 const Type *results) {
    Context *context = builder->context;
    Attributes attributes = *spec->attributes;
    Value *x = spec->inputs[0];
    Value *indices = spec->inputs[1];
    DimList list;
    if (!known_indices(arena, indices, &list) || list.count == 0)
        return NULL;
    const Dim *positions =
        positions_of(arena, list, value_dim(x, attributes.axis), attributes.wraps);
    if (!positions)
        return NULL;
    const Quantization *quantization = x->type.quantization;
    bool only_moves = quantization_equal(quantization, results[0].quantization) &&
                      (!quantization || quantization->axis < 0);
    int64_t step = common_step(context, positions, list.count);
    if (step != 0 && attributes.batch_dims == 0 && only_moves) {
        Attributes slice = slice_of_all(value_shape(x));
        slice.starts.dims[attributes.axis] = positions[0];
        slice.shape.dims[attributes.axis] = dim_of(list.count);
        slice.steps.dims[attributes.axis] = dim_of(step);
        return build_reshape(builder, BUILD_WITH(builder, OP_SLICE, &slice, x), results[0].shape);
    }
    if (!attributes.wraps)
        return NULL;
    if (memcmp(positions, list.items, (size_t)list.count * sizeof *positions) != 0) {
        if (list.count > MOST_TRACKED_SIZES && !dim_is_known(value_dim(x, attributes.axis)))
            return NULL;
        bool is_narrow = element_holds(ELEMENT_INT32, indices->type.element);
        indices = build_sizes(builder, is_narrow ? ELEMENT_INT32 : ELEMENT_INT64,
                              value_shape(indices), positions);
    }
    attributes.wraps = false;
    return build_node(builder, &(NodeSpec){.op = OP_GATHER,
                                           .attributes = &attributes,
                                           .quantization = spec->quantization,
                                           OPERANDS(x, indices)});
}

static Value *simplify_gather(Builder *builder, const NodeSpec *spec, const Type *results) {
    Arena *arena = arena_create(builder->context);
    Value *simpler = build_known_gather(builder, arena, spec, results);
    arena_destroy(arena);
    return simpler;
}

// Takes blocks of x, which are its axes from `end` on, by their row-major numbers.
static Value *build_block_gather(Builder *builder, const Node *node, int end, Value *numbers) {
    Value *x = node_input(node, 0);
    Shape blocks = shape_without(value_shape(x), axes_range(0, end));
    blocks = shape_inserted(builder->context, &blocks, 0,
                            shape_product(builder->context, value_shape(x), 0, end));
    Value *taken = build_gather(builder, build_reshape(builder, x, blocks), numbers, 0);
    return build_reshape(builder, taken, *value_shape(node_output(node)));
}

static Value *decompose_gather(Builder *builder, const Node *node) {
    Context *context = builder->context;
    const Attributes *attributes = node->attributes;
    Value *x = node_input(node, 0);
    Dim size = value_dim(x, attributes->axis);
    Value *indices = build_plain_indices(builder, node_input(node, 1), size, attributes->wraps);
    if (attributes->batch_dims == 0)
        return indices == node_input(node, 1) ? NULL
                                              : build_gather(builder, x, indices, attributes->axis);
    Dim batches = shape_product(context, value_shape(x), 0, attributes->batch_dims);
    Dim between = shape_product(context, value_shape(x), attributes->batch_dims, attributes->axis);
    Dim each =
        shape_product(context, value_shape(indices), attributes->batch_dims, value_rank(indices));
    Value *lanes =
        build_iota(builder, indices->type.element, dim_multiply(context, batches, between));
    Value *starts = build_reshape(builder, build_times_size(builder, lanes, size),
                                  SHAPE(batches, between, dim_of(1)));
    indices = build_reshape(builder, indices, SHAPE(batches, dim_of(1), each));
    return build_block_gather(builder, node, attributes->axis + 1,
                              BUILD(builder, OP_ADD, indices, starts));
}

const OperatorRule gather_rule = {.takes_encoded = true,
                                  .infer = infer_gather,
                                  .evaluate = evaluate_gather,
                                  .decompose = decompose_gather,
                                  .simplify = simplify_gather,
                                  .axes = AXES_OF_FIRST};

// GatherElements

static void infer_gather_elements(Inference *inference) {
    infer_element_indices(inference);
    infer_output(inference, inference->inputs[0]->element, inference->inputs[1]->shape);
}

static void evaluate_gather_elements(Evaluation *evaluation) {
    copy_blocks(evaluation, blocks_of_elements(evaluation));
}

static Value *decompose_gather_elements(Builder *builder, const Node *node) {
    return build_block_gather(builder, node, value_rank(node_input(node, 0)),
                              build_flat_element_indices(builder, node));
}

const OperatorRule gather_elements_rule = {.infer = infer_gather_elements,
                                           .evaluate = evaluate_gather_elements,
                                           .decompose = decompose_gather_elements,
                                           .axes = AXES_OF_ALL};

// GatherNd

static void infer_gather_nd(Inference *inference) {
    infer_output(inference, inference->inputs[0]->element, infer_nd_indices(inference));
}

static void evaluate_gather_nd(Evaluation *evaluation) {
    copy_blocks(evaluation, blocks_of_nd(evaluation));
}

static Value *decompose_gather_nd(Builder *builder, const Node *node) {
    Context *context = builder->context;
    const Shape *shape = value_shape(node_input(node, 0));
    int first = node->attributes->batch_dims;
    Value *indices =
        build_plain_nd_indices(builder, node_input(node, 1), shape, first, node->attributes->wraps);
    Element element = indices->type.element;
    int last = value_rank(indices) - 1;
    int end = first + (int)value_size(indices, last);
    Dim strides[MAX_RANK];
    for (int axis = first; axis < end; axis++)
        strides[axis - first] = shape_product(context, shape, axis + 1, end);
    if (end - first > 1)
        indices = BUILD(builder, OP_MULTIPLY, indices,
                        build_sizes(builder, element, &SHAPE(dim_of(end - first)), strides));
    Value *numbers = build_reduce(builder, indices, REDUCTION_SUM, AXIS(last), false);
    if (first > 0) {
        Value *batches = build_iota(builder, element, shape_product(context, shape, 0, first));
        Value *starts =
            build_times_size(builder, batches, shape_product(context, shape, first, end));
        numbers = BUILD(builder, OP_ADD, build_flatten(builder, numbers, first),
                        build_along_axis(builder, starts, 0, 2));
    }
    return build_block_gather(builder, node, end, numbers);
}

const OperatorRule gather_nd_rule = {
    .infer = infer_gather_nd, .evaluate = evaluate_gather_nd, .decompose = decompose_gather_nd};

// ReverseSequence

static void infer_reverse_sequence(Inference *inference) {
    const Type *x = inference->inputs[0];
    infer_require_rank(inference, 0, 2, MAX_RANK, "the input");
    infer_require_rank(inference, 1, 1, 1, "the lengths");
    infer_require_integer(inference, 1, "the lengths");
    infer_same(inference, x->shape.dims[inference->attributes.batch_first ? 0 : 1],
               inference->inputs[1]->shape.dims[0], "the batch size and the number of lengths");
    infer_output(inference, x->element, x->shape);
}

static void evaluate_reverse_sequence(Evaluation *evaluation) {
    const Tensor *x = evaluation->inputs[0];
    const int64_t *lengths = evaluation_input(evaluation, 1, ELEMENT_INT64);
    bool batch_first = evaluation->attributes->batch_first;
    int64_t steps = x->sizes[batch_first ? 1 : 0];
    int64_t batch = x->sizes[batch_first ? 0 : 1];
    int64_t time_stride = batch_first ? 1 : batch;
    int64_t *numbers = evaluation_scratch(evaluation, (size_t)(steps * batch), sizeof *numbers);
    for (int64_t item = 0; item < batch; item++) {
        int64_t length = lengths[item];
        int64_t start = batch_first ? item * steps : item;
        REQUIRE(evaluation->context, length >= 0 && length <= steps,
                "a sequence of %" PRId64 " steps can't have length %" PRId64, steps, length);
        for (int64_t t = 0; t < steps; t++)
            numbers[start + t * time_stride] =
                start + (t < length ? length - 1 - t : t) * time_stride;
    }
    copy_blocks(evaluation, (Blocks){numbers, steps * batch, lanes_between(x, 0, 2).inner});
}

static Value *decompose_reverse_sequence(Builder *builder, const Node *node) {
    Value *x = node_input(node, 0);
    int time_axis = node->attributes->batch_first ? 1 : 0;
    Value *lengths = build_along_axis(
        builder, build_cast(builder, node_input(node, 1), ELEMENT_INT32), 1 - time_axis, 2);
    Value *places[2];
    for (int axis = 0; axis < 2; axis++)
        places[axis] = build_along_axis(
            builder, build_iota(builder, ELEMENT_INT32, value_dim(x, axis)), axis, 2);
    Value *time = places[time_axis];
    Value *mirrored =
        BUILD(builder, OP_SUBTRACT, build_with_scalar(builder, OP_SUBTRACT, lengths, 1), time);
    places[time_axis] =
        BUILD(builder, OP_SELECT, BUILD(builder, OP_LESS, time, lengths), mirrored, time);
    Value *rows = build_times_size(builder, places[0], value_dim(x, 1));
    return build_block_gather(builder, node, 2, BUILD(builder, OP_ADD, rows, places[1]));
}

const OperatorRule reverse_sequence_rule = {.infer = infer_reverse_sequence,
                                            .evaluate = evaluate_reverse_sequence,
                                            .decompose = decompose_reverse_sequence};
