// Reads an older network's reductions and sorting.
#include "formats/coreml/read/network/operands.h"

static Value *position_of(Import *import, Reduction reduction, int axis, bool keeps_axis) {
    Value *x = import_input(import, 0);
    Attributes attributes = {.axis = axis,
                             .reduction = reduction,
                             .element = ELEMENT_INT32,
                             .keep_dims = keeps_axis || value_rank(x) == 1};
    return build_cast(import->builder, BUILD_WITH(import->builder, OP_ARG_REDUCE, &attributes, x),
                      ELEMENT_FLOAT32);
}

static Value *read_arg_reduce(Import *import) {
    const NetArgReduce *layer = coreml_net_settings(layer_of(import));
    int axis = axis_checked(import->context, layer->axis, value_rank(import_input(import, 0)));
    return position_of(import, (Reduction)import->variant, axis, !layer->drops_axis);
}

static Value *read_sort(Import *import) {
    const NetSort *layer = layer_of(import)->sort;
    Value *x = import_input(import, 0);
    int axis = axis_checked(import->context, layer->axis, value_rank(x));
    Attributes top = {.axis = axis,
                      .count = value_dim(x, axis),
                      .smallest = !layer->descends,
                      .element = ELEMENT_INT32};
    return build_cast(import->builder,
                      value_item(BUILD_WITH(import->builder, OP_TOP_K, &top, x), 1),
                      ELEMENT_FLOAT32);
}

static Value *read_reduce(Import *import) {
    enum { SUM_OF_LOGS = 3, SUM_OF_SQUARES, SUM_OF_MAGNITUDES, POSITION = 9 };
    static const Reduction reductions[] = {
        REDUCTION_SUM, REDUCTION_MEAN, REDUCTION_PRODUCT, REDUCTION_SUM,     REDUCTION_SUM,
        REDUCTION_SUM, REDUCTION_L2,   REDUCTION_MAXIMUM, REDUCTION_MINIMUM, REDUCTION_MAXIMUM};
    static const struct {
        int first, count;
    } spans[] = {{-3, 3}, {-2, 2}, {-3, 1}, {-2, 1}, {-1, 1}};
    Builder *builder = import->builder;
    const NetReduce *layer = layer_of(import)->reduce;
    REQUIRE(import->context,
            (uint64_t)layer->mode < COUNT_OF(reductions) &&
                (uint64_t)layer->axes < COUNT_OF(spans) &&
                (layer->mode != POSITION || spans[layer->axes].count == 1),
            "the reduction is unknown");
    Value *x = import_input(import, 0);
    int first = axis_checked(import->context, spans[layer->axes].first, value_rank(x));
    if (layer->mode == POSITION)
        return position_of(import, REDUCTION_MAXIMUM, first, true);
    if (layer->mode == SUM_OF_LOGS)
        x = BUILD(
            builder, OP_LOG,
            build_with_scalar(builder, OP_ADD, x, layer->epsilon == 0 ? 1e-6 : layer->epsilon));
    else if (layer->mode == SUM_OF_SQUARES)
        x = BUILD(builder, OP_MULTIPLY, x, x);
    else if (layer->mode == SUM_OF_MAGNITUDES)
        x = BUILD(builder, OP_ABS, x);
    return build_reduce(builder, x, reductions[layer->mode],
                        axes_range(first, first + spans[layer->axes].count), true);
}

const ImportRow coreml_network_reduction_imports[] = {
    {"argmax layer", read_arg_reduce, REDUCTION_MAXIMUM},
    {"argmin layer", read_arg_reduce, REDUCTION_MINIMUM},
    {"sort layer", read_sort},
    {"reduce layer", read_reduce},
    {0},
};
