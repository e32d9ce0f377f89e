// Reads a program's operations that pick, place, reduce and sort elements.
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

static Value *read_sort(Import *import) {
    Value *x = coreml_argument(import, "x");
    int axis = import_axis(import, x, -1);
    Attributes top = {.axis = axis,
                      .count = value_dim(x, axis),
                      .reverse = import_flag(import, "ascending", false),
                      .element = ELEMENT_INT32};
    return value_item(BUILD_WITH(import->builder, OP_TOP_K, &top, x), 1);
}

static Value *read_reduce(Import *import) {
    Value *x = coreml_argument(import, "x");
    return build_reduce(import->builder, x, (Reduction)import->variant,
                        coreml_argument_axes(import, value_rank(x)),
                        import_flag(import, "keep_dims", false));
}

static Value *read_arg_reduce(Import *import) {
    Value *x = coreml_argument(import, "x");
    import_ignore(import, "output_dtype");
    return BUILD_WITH(
        import->builder, OP_ARG_REDUCE,
        ATTRIBUTES(.axis = import_axis(import, x, -1), .reduction = (Reduction)import->variant,
                   .keep_dims = import_flag(import, "keep_dims", false), .element = ELEMENT_INT32),
        x);
}

static Value *read_top(Import *import) {
    Value *x = coreml_argument(import, "x");
    import_ignore(import, "sort return_indices output_indices_dtype");
    return BUILD_WITH(import->builder, OP_TOP_K,
                      ATTRIBUTES(.axis = import_axis(import, x, -1),
                                 .count = coreml_argument_dims(import, "k", 1).items[0],
                                 .reverse = import_flag(import, "ascending", false),
                                 .element = ELEMENT_INT32),
                      x);
}

static Value *read_cumulative_sum(Import *import) {
    Value *x = coreml_argument(import, "x");
    return BUILD_WITH(import->builder, OP_CUMULATIVE_SUM,
                      ATTRIBUTES(.axis = import_axis(import, x, 0),
                                 .exclusive = import_flag(import, "exclusive", false),
                                 .reverse = import_flag(import, "reverse", false)),
                      x);
}

static Value *read_classify(Import *import) {
    Arena *arena = import->context->arena;
    Value *probabilities = coreml_argument(import, "probabilities");
    const SourceAttribute *classes = import_attribute(import, "classes");
    const MilValue *list = classes ? ((const CoremlArgument *)classes->other)->constant : NULL;
    REQUIRE(import->context, list, "the classes are no constant");
    Strings texts = {0};
    ProtoIntegers numbers = {0};
    for (size_t i = 0; i < list->immediate->list->values.count; i++) {
        const MilTensor *label = list->immediate->list->values.items[i].immediate->tensor;
        if (label->strings->values.count)
            PUSH(arena, texts, label->strings->values.items[0]);
        else if (label->long_ints->values.count)
            PUSH(arena, numbers, label->long_ints->values.items[0]);
    }
    return BUNDLE(import->context, coreml_classify(import->reader, probabilities, texts, numbers),
                  probabilities);
}

const ImportRow coreml_indexing_readers[] = {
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
    {"argsort", read_sort},
    {"reduce_sum", read_reduce, REDUCTION_SUM},
    {"reduce_mean", read_reduce, REDUCTION_MEAN},
    {"reduce_prod", read_reduce, REDUCTION_PRODUCT},
    {"reduce_max", read_reduce, REDUCTION_MAXIMUM},
    {"reduce_min", read_reduce, REDUCTION_MINIMUM},
    {"reduce_l2_norm", read_reduce, REDUCTION_L2},
    {"reduce_log_sum_exp", read_reduce, REDUCTION_LOG_SUM_EXP},
    {"reduce_argmax", read_arg_reduce, REDUCTION_MAXIMUM},
    {"reduce_argmin", read_arg_reduce, REDUCTION_MINIMUM},
    {"topk", read_top},
    {"cumsum", read_cumulative_sum},
    {"classify", read_classify},
    {0},
};
