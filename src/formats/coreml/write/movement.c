// Writes the operators that move elements.
#include "formats/coreml/write/writer.h"

static void *write_reshape(Writer *writer, const Node *node) {
    return coreml_reshape(writer, coreml_input(writer, node, 0), node->attributes->shape);
}

static void *write_sizes(Writer *writer, const Node *node) {
    Type type = coreml_result_type(node);
    Operand *sizes =
        export_sizes(writer, node->attributes->dims.items, node->attributes->dims.count);
    return coreml_cast(writer, coreml_reshape(writer, sizes, type.shape), type.element);
}

static Verdict check_range(const Target *target, const Node *node) {
    return supported_if(!dim_is_known(node->attributes->count), GAP_OPERATOR);
}

static void *write_range(Writer *writer, const Node *node) {
    Type type = coreml_result_type(node), integers = {ELEMENT_INT32, type.shape};
    Operand *count =
        coreml_reshape(writer, export_sizes(writer, &node->attributes->count, 1), (Shape){0});
    Operand *x =
        EMIT(writer, export_name(writer, node), integers, {"start", coreml_integer(writer, 0)},
             {"end", count}, {"step", coreml_integer(writer, 1)});
    x = EMIT(writer, "mul", type, {"x", coreml_cast(writer, x, type.element)},
             {"y", coreml_input(writer, node, 1)});
    return EMIT(writer, "add", type, {"x", x}, {"y", coreml_input(writer, node, 0)});
}

static void *write_transpose(Writer *writer, const Node *node) {
    return coreml_transpose(writer, coreml_input(writer, node, 0), node->attributes->permutation);
}

static void *write_slice(Writer *writer, const Node *node) {
    Context *context = writer->context;
    const Attributes *slice = node->attributes;
    const Shape *from = value_shape(node_input(node, 0));
    int rank = from->rank;
    Shape ends = shape_filled(rank, 0);
    bool is_open[MAX_RANK] = {false}, never[MAX_RANK] = {false};
    for (int axis = 0; axis < rank; axis++) {
        Dim step = slice->steps.dims[axis], start = slice->starts.dims[axis];
        Dim steps = dim_subtract(context, slice->shape.dims[axis], dim_of(1));
        Dim last = dim_add(context, start, dim_multiply(context, steps, step));
        bool is_forward = dim_value(step) > 0;
        Dim end = dim_add(context, last, dim_of(is_forward ? 1 : -1));
        is_open[axis] = is_forward ? dim_equal(end, from->dims[axis]) : dim_is(end, -1);
        // Counted from the back, an end before the first element can be told from the last one.
        if (!is_open[axis])
            ends.dims[axis] = is_forward ? end : dim_subtract(context, end, from->dims[axis]);
    }
    Operand *no_mask = coreml_tensor(writer, &(Tensor){ELEMENT_BOOL, 1, {rank}, {1}, never});
    return EMIT_FOR(
        writer, export_name(writer, node), node,
        {"begin", export_sizes(writer, slice->starts.dims, rank)},
        {"end", export_sizes(writer, ends.dims, rank)},
        {"stride", export_sizes(writer, slice->steps.dims, rank)}, {"begin_mask", no_mask},
        {"end_mask", coreml_tensor(writer, &(Tensor){ELEMENT_BOOL, 1, {rank}, {1}, is_open})},
        {"squeeze_mask", no_mask});
}

static void *write_concat(Writer *writer, const Node *node) {
    return coreml_concat(writer, coreml_inputs(writer, node), node->input_count,
                         node->attributes->axis, coreml_result_type(node));
}

static Verdict check_split(const Target *target, const Node *node) {
    bool fits = node->output_count > 1;
    for (int i = 0; i < node->output_count; i++)
        fits &= dim_is_known(node->attributes->dims.items[i]) &&
                !dim_is(node->attributes->dims.items[i], 0);
    return supported_if(fits, GAP_OPERATOR);
}

static void *write_split(Writer *writer, const Node *node) {
    int count = node->output_count;
    Operand *x = coreml_input(writer, node, 0);
    Type *types = NEW_ARRAY(writer->arena, Type, count);
    for (int i = 0; i < count; i++)
        types[i] = (Type){x->type.element, *value_shape(node->outputs[i])};
    return coreml_emit(
        writer, export_name(writer, node), types, count,
        ARGUMENTS({"x", x},
                  {"split_sizes", export_sizes(writer, node->attributes->dims.items, count)},
                  {"axis", coreml_integer(writer, node->attributes->axis)}));
}

static void *write_tile(Writer *writer, const Node *node) {
    Shape repeats = repeats_of(node);
    Shape from = shape_padded(value_shape(node_input(node, 0)), repeats.rank);
    return EMIT(writer, export_name(writer, node), coreml_result_type(node),
                {"x", coreml_reshape(writer, coreml_input(writer, node, 0), from)},
                {"reps", export_sizes(writer, repeats.dims, repeats.rank)});
}

static const char *const pad_modes[PAD_WRAP + 1] = {
    [PAD_CONSTANT] = "constant", [PAD_REFLECT] = "reflect", [PAD_EDGE] = "replicate"};

// Only a constant may pad more than the last two axes.
static Verdict check_pad(const Target *target, const Node *node) {
    const Attributes *pad = node->attributes;
    const Value *x = node_input(node, 0), *fill = node_input(node, 1);
    bool fits = pad_modes[pad->pad_mode] && element_is_float(x->type.element) &&
                (!fill || fill->constant) && shape_is_known(&pad->before) &&
                shape_is_known(&pad->after);
    for (int axis = 0; fits && pad->pad_mode != PAD_CONSTANT && axis < value_rank(x); axis++) {
        int64_t most = MAXIMUM(dim_value(pad->before.dims[axis]), dim_value(pad->after.dims[axis]));
        Dim size = value_dim(x, axis);
        fits = most == 0 ||
               (axis >= value_rank(x) - 2 && (!dim_is_known(size) || most < dim_value(size)));
    }
    return supported_if(fits, GAP_OPERATOR);
}

static void *write_pad(Writer *writer, const Node *node) {
    const Attributes *pad = node->attributes;
    const Value *fill = node_input(node, 1);
    Dim amounts[2 * MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < pad->before.rank; axis++) {
        amounts[count++] = pad->before.dims[axis];
        amounts[count++] = pad->after.dims[axis];
    }
    return EMIT_FOR(
        writer, export_name(writer, node), node, {"pad", export_sizes(writer, amounts, count)},
        {"mode", coreml_string(writer, pad_modes[pad->pad_mode])},
        {"constant_val", coreml_real(writer, fill ? tensor_real(fill->constant, 0) : 0)});
}

static Verdict check_blocks(const Target *target, const Node *node) {
    return supported_if(value_rank(node_input(node, 0)) == 4 &&
                            (node->op == OP_DEPTH_TO_SPACE || !node->attributes->depth_major),
                        GAP_OPERATOR);
}

static void *write_blocks(Writer *writer, const Node *node) {
    Operand *size = coreml_integer(writer, node->attributes->block_size);
    return node->attributes->depth_major
               ? EMIT_FOR(writer, "pixel_shuffle", node, {"upscale_factor", size})
               : EMIT_FOR(writer, export_name(writer, node), node, {"block_size", size});
}

// A seed of -1 asks for new numbers at each run.
static void *write_random(Writer *writer, const Node *node) {
    const Shape *shape = &node->attributes->shape;
    bool is_normal = node->attributes->normal;
    return EMIT(writer, is_normal ? "random_normal" : "random_uniform", coreml_result_type(node),
                {"shape", export_sizes(writer, shape->dims, shape->rank)},
                {is_normal ? "mean" : "low", coreml_scalar(writer, ELEMENT_FLOAT32, 0)},
                {is_normal ? "stddev" : "high", coreml_scalar(writer, ELEMENT_FLOAT32, 1)},
                {"seed", coreml_integer(writer, -1)});
}

const ExportRow coreml_movement_exports[] = {
    {OP_RESHAPE, "reshape", 0, write_reshape, .most_rank = MAX_RANK},
    {OP_SIZES, "shape", 0, write_sizes},
    {OP_RANGE, "range_1d", NUMBERS, write_range, check_range},
    {OP_RANDOM, "random_uniform", 0, write_random},
    {OP_TRANSPOSE, "transpose", 0, write_transpose},
    {OP_SLICE, "slice_by_index", 0, write_slice},
    {OP_CONCAT, "concat", 0, write_concat},
    {OP_SPLIT, "split", 0, write_split, check_split},
    {OP_EXPAND, "tile", 0, write_tile},
    {OP_TILE, "tile", 0, write_tile},
    {OP_PAD, "pad", REALS, write_pad, check_pad},
    {OP_DEPTH_TO_SPACE, "depth_to_space", REALS, write_blocks, check_blocks},
    {OP_SPACE_TO_DEPTH, "space_to_depth", REALS, write_blocks, check_blocks},
    {0},
};
