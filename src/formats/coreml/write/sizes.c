// Free sizes, and the operations that rearrange an operand, in a program that is being written.
#include "formats/coreml/write/writer.h"

static Type vector_type(int count) {
    return (Type){ELEMENT_INT32, SIZES(count)};
}

static void *write_constant(Writer *writer, const int64_t *sizes, int count) {
    return coreml_tensor(writer, &(Tensor){ELEMENT_INT64, 1, {count}, {1}, sizes});
}

static void *read_sizes(Writer *writer, const SizeHolder *holder, int first, int count) {
    Operand *all = holder->handle;
    if (!holder->is_contents)
        all = EMIT(writer, "shape", vector_type(holder->dims.count), {"x", all});
    return count == holder->dims.count ? all : coreml_slice(writer, all, 0, first, count);
}

static void *combine_sizes(Writer *writer, DimView view, void *left, void *right) {
    static const char *const operations[] = {[DIM_ADD] = "add",
                                             [DIM_MULTIPLY] = "mul",
                                             [DIM_FLOOR_DIVIDE] = "floor_div",
                                             [DIM_MINIMUM] = "minimum",
                                             [DIM_MAXIMUM] = "maximum"};
    return EMIT(writer, operations[view.kind], vector_type(1), {"x", left}, {"y", right});
}

static void *join_sizes(Writer *writer, void *const *parts, int part_count, int count) {
    Operand **operands = NEW_ARRAY(writer->arena, Operand *, part_count);
    for (int i = 0; i < part_count; i++)
        operands[i] = parts[i];
    return coreml_concat(writer, operands, part_count, 0, vector_type(count));
}

const SizeSteps coreml_size_steps = {write_constant, read_sizes, combine_sizes, join_sizes};

Operand *coreml_reshape(Writer *writer, Operand *x, Shape shape) {
    Type type = {x->type.element, shape};
    int rank = x->type.shape.rank;
    // Only another Reshape takes a value of too high a rank, so that needs no variable.
    if (shape_equal(&x->type.shape, &shape) || shape.rank > COREML_MAX_RANK)
        return x;
    if (shape.rank == 0)
        return EMIT(writer, "squeeze", type, {"x", x},
                    {"axes", coreml_axes(writer, axes_range(0, rank))});
    if (rank == 0)
        return EMIT(writer, "expand_dims", type, {"x", x},
                    {"axes", coreml_axes(writer, axes_range(0, shape.rank))});
    // A single free size needs no computing.
    int free_count = 0, free_axis = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        REQUIRE(writer->context, !dim_is(shape.dims[axis], 0),
                "Core ML can't reshape an empty tensor");
        free_count += !dim_is_known(shape.dims[axis]);
        free_axis = dim_is_known(shape.dims[axis]) ? free_axis : axis;
    }
    if (free_count == 1)
        shape.dims[free_axis] = dim_of(-1);
    return EMIT(writer, "reshape", type, {"x", x},
                {"shape", export_sizes(writer, shape.dims, shape.rank)});
}

Operand *coreml_slice(Writer *writer, Operand *x, int axis, int start, int size) {
    Type type = x->type;
    int starts[MAX_RANK], sizes[MAX_RANK], rank = type.shape.rank;
    for (int i = 0; i < rank; i++) {
        starts[i] = i == axis ? start : 0;
        sizes[i] = i == axis ? size : -1;
    }
    type.shape.dims[axis] = dim_of(size);
    return EMIT(writer, "slice_by_size", type, {"x", x},
                {"begin", coreml_integers(writer, starts, rank)},
                {"size", coreml_integers(writer, sizes, rank)});
}

Operand *coreml_transpose(Writer *writer, Operand *x, Permutation permutation) {
    Type type = {x->type.element, shape_permuted(&x->type.shape, permutation)};
    int axes[MAX_RANK];
    for (int i = 0; i < permutation.rank; i++)
        axes[i] = permutation.axes[i];
    return EMIT(writer, "transpose", type, {"x", x},
                {"perm", coreml_integers(writer, axes, permutation.rank)});
}

Operand *coreml_concat(Writer *writer, Operand *const *parts, int count, int axis, Type type) {
    if (count == 1)
        return parts[0];
    Argument *arguments = NEW_ARRAY(writer->arena, Argument, count + 2);
    for (int i = 0; i < count; i++)
        arguments[i] = (Argument){"values", parts[i]};
    arguments[count] = (Argument){"axis", coreml_integer(writer, axis)};
    arguments[count + 1] = (Argument){"interleave", coreml_flag(writer, false)};
    return coreml_emit(writer, "concat", &type, 1, arguments, (size_t)count + 2);
}
