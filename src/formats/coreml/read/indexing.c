// Reads a program's operations that pick and place elements.
#include "formats/coreml/read/reader.h"

static Value *read_gather(Import *import) {
    Value *x = coreml_argument(import, "x");
    Attributes attributes = {.batch_dims = import_int(import, "batch_dims", 0), .wraps = true};
    if (import->variant != OP_GATHER_ND)
        attributes.axis = import_axis(import, x, 0);
    import_ignore(import, "validate_indices");
    return BUILD_WITH(import->builder, (Operator)import->variant, &attributes, x,
                      coreml_argument(import, "indices"));
}

// Plain `scatter`, whose variant is OP_GATHER, puts whole slices where `gather` would read them.
static Value *read_scatter(Import *import) {
    static const char *const modes[] = {"update", "add", "mul", "max", "min", NULL};
    static const Reduction reductions[] = {REDUCTION_NONE, REDUCTION_SUM, REDUCTION_PRODUCT,
                                           REDUCTION_MAXIMUM, REDUCTION_MINIMUM};
    Builder *builder = import->builder;
    Value *data = coreml_argument(import, "data"), *indices = coreml_argument(import, "indices");
    Value *updates = coreml_argument(import, "updates");
    Attributes scatter = {.reduction = reductions[import_choice(import, "mode", modes, 1)],
                          .wraps = true};
    import_ignore(import, "validate_indices");
    if (import->variant == OP_SCATTER_ELEMENTS)
        scatter.axis = import_axis(import, data, 0);
    if (import->variant != OP_GATHER)
        return BUILD_WITH(builder, (Operator)import->variant, &scatter, data, indices, updates);
    int axis = import_axis(import, data, 0);
    Shape shape = *value_shape(data);
    shape.dims[axis] = shape_count(import->context, value_shape(indices));
    indices = build_reshape(builder, indices, SHAPE(shape.dims[axis], dim_of(1)));
    updates = build_move_axis(builder, build_reshape(builder, updates, shape), axis, 0);
    data = BUILD_WITH(builder, OP_SCATTER_ND, &scatter, build_move_axis(builder, data, axis, 0),
                      indices, updates);
    return build_move_axis(builder, data, 0, axis);
}

static Value *read_one_hot(Import *import) {
    Builder *builder = import->builder;
    Value *indices = coreml_argument(import, "indices");
    Value *on = coreml_optional(import, "on_value"), *off = coreml_optional(import, "off_value");
    on = on ? on : build_scalar(builder, ELEMENT_INT32, 1);
    Attributes attributes = {
        .axis = axis_checked(import->context, import_integer(import, "axis", -1),
                             value_rank(indices) + 1),
        .count = coreml_argument_dims(import, "one_hot_vector_size", 1).items[0]};
    return BUILD_WITH(builder, OP_ONE_HOT, &attributes, indices,
                      off ? off : build_scalar_like(builder, on, 0), on);
}

// A sum with a function before or after it, which is the variant.
static Value *read_sum_with(Import *import) {
    Builder *builder = import->builder;
    Value *x = coreml_argument(import, "x");
    if (import->variant != OP_LOG)
        x = import->variant == OP_ABS ? BUILD(builder, OP_ABS, x)
                                      : BUILD(builder, OP_MULTIPLY, x, x);
    x = build_reduce(builder, x, REDUCTION_SUM, coreml_argument_axes(import, value_rank(x)),
                     import_flag(import, "keep_dims", false));
    return import->variant == OP_LOG ? BUILD(builder, OP_LOG, x) : x;
}

const ImportRow coreml_indexing_imports[] = {
    {"gather", read_gather, OP_GATHER},
    {"gather_along_axis", read_gather, OP_GATHER_ELEMENTS},
    {"gather_nd", read_gather, OP_GATHER_ND},
    {"scatter", read_scatter, OP_GATHER},
    {"scatter_along_axis", read_scatter, OP_SCATTER_ELEMENTS},
    {"scatter_nd", read_scatter, OP_SCATTER_ND},
    {"one_hot", read_one_hot},
    {"reduce_l1_norm", read_sum_with, OP_ABS},
    {"reduce_sum_square", read_sum_with, OP_MULTIPLY},
    {"reduce_log_sum", read_sum_with, OP_LOG},
    {0},
};
