// Reads a program's operations that reduce and sort elements.
#include "formats/coreml/read/reader.h"

static Value *read_sort(Import *import) {
    Value *x = coreml_argument(import, "x");
    int axis = import_axis(import, x, -1);
    Attributes top = {.axis = axis,
                      .count = value_dim(x, axis),
                      .smallest = import_flag(import, "ascending", false),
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
                                 .smallest = import_flag(import, "ascending", false),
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

const ImportRow coreml_reduction_imports[] = {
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
