// Free sizes, and the operations that rearrange an operand, in a program that is being written.
#include "formats/coreml/write/writer.h"

void coreml_note_sizes(CoremlWriter *writer, Operand *operand) {
    for (int axis = 0; axis < operand->type.shape.rank; axis++) {
        Dim dim = operand->type.shape.dims[axis];
        if (!dim_is_known(dim) && !map_find(&writer->scope->size_sources, KEY_OF(dim)))
            *map_slot(&writer->scope->size_sources, KEY_OF(dim)) = operand;
    }
}

void coreml_define_size(CoremlWriter *writer, Dim symbol, Operand *size) {
    *map_slot(&writer->scope->sizes, KEY_OF(symbol)) = size;
}

static Type vector_type(int count) {
    return (Type){ELEMENT_INT32, SIZES(count)};
}

static Operand *compute_size(CoremlWriter *writer, Dim dim) {
    static const char *const operations[] = {[DIM_ADD] = "add",
                                             [DIM_MULTIPLY] = "mul",
                                             [DIM_FLOOR_DIVIDE] = "floor_div",
                                             [DIM_MINIMUM] = "minimum",
                                             [DIM_MAXIMUM] = "maximum"};
    for (const CoremlScope *scope = writer->scope; scope; scope = scope->outer) {
        Operand *size = map_find(&scope->sizes, KEY_OF(dim));
        if (size)
            return size;
        Operand *source = map_find(&scope->size_sources, KEY_OF(dim));
        if (!source)
            continue;
        int axis = 0;
        while (!dim_equal(source->type.shape.dims[axis], dim))
            axis++;
        Operand *all = EMIT(writer, "shape", vector_type(source->type.shape.rank), {"x", source});
        return coreml_slice(writer, all, 0, axis, 1);
    }
    DimView view = dim_view(writer->context, dim);
    REQUIRE(writer->context, view.kind != DIM_SYMBOL,
            "no tensor has the free size '%s' by itself; fix it with --shape", view.name);
    Operand *left = coreml_sizes(writer, &view.left, 1);
    return EMIT(writer, operations[view.kind], vector_type(1), {"x", left},
                {"y", coreml_sizes(writer, &view.right, 1)});
}

Operand *coreml_sizes(CoremlWriter *writer, const Dim *dims, int count) {
    int64_t *known = NEW_ARRAY(writer->arena, int64_t, count);
    int known_count = 0;
    for (; known_count < count && dim_is_known(dims[known_count]); known_count++)
        known[known_count] = dim_value(dims[known_count]);
    if (known_count == count)
        return coreml_tensor(writer, &(Tensor){ELEMENT_INT64, 1, {count}, {1}, known});
    if (count == 1) {
        Operand *size = compute_size(writer, dims[0]);
        coreml_define_size(writer, dims[0], size);
        return size;
    }
    Operand **parts = NEW_ARRAY(writer->arena, Operand *, count);
    for (int i = 0; i < count; i++)
        parts[i] = coreml_sizes(writer, &dims[i], 1);
    return coreml_concat(writer, parts, count, 0, vector_type(count));
}

Operand *coreml_reshape(CoremlWriter *writer, Operand *x, Shape shape) {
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
                {"shape", coreml_sizes(writer, shape.dims, shape.rank)});
}

Operand *coreml_slice(CoremlWriter *writer, Operand *x, int axis, int start, int size) {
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

Operand *coreml_transpose(CoremlWriter *writer, Operand *x, Permutation permutation) {
    Type type = {x->type.element, shape_permuted(&x->type.shape, permutation)};
    int axes[MAX_RANK];
    for (int i = 0; i < permutation.rank; i++)
        axes[i] = permutation.axes[i];
    return EMIT(writer, "transpose", type, {"x", x},
                {"perm", coreml_integers(writer, axes, permutation.rank)});
}

Operand *coreml_concat(CoremlWriter *writer, Operand *const *parts, int count, int axis,
                       Type type) {
    if (count == 1)
        return parts[0];
    Argument *arguments = NEW_ARRAY(writer->arena, Argument, count + 2);
    for (int i = 0; i < count; i++)
        arguments[i] = (Argument){"values", parts[i]};
    arguments[count] = (Argument){"axis", coreml_integer(writer, axis)};
    arguments[count + 1] = (Argument){"interleave", coreml_flag(writer, false)};
    return coreml_emit(writer, "concat", &type, 1, arguments, (size_t)count + 2);
}
