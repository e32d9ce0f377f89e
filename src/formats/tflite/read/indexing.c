// StableHLO's gather, scatter, padding and windowed reduction, for which LiteRT has kernels.
#include "formats/tflite/read/reader.h"

#include "import/stablehlo/slices.h"

// The slots of their options.
enum {
    GATHER_WINDOW_AXES,
    GATHER_DROPPED_AXES,
    GATHER_INDEXED_AXES,
    GATHER_VECTOR_AXIS,
    GATHER_SIZES
};
enum { SCATTER_WINDOW_AXES = 1, SCATTER_BODY = 6 }; // followed by the same three as in a gather
enum { PAD_BEFORE, PAD_AFTER, PAD_BETWEEN };
enum {
    WINDOW_SIZES,
    WINDOW_STRIDES,
    WINDOW_SPREADS,
    WINDOW_DILATIONS,
    WINDOW_PADDING,
    WINDOW_BODY
};

// `count` is -1 for any number up to the highest rank.
static Integers option_list(Import *import, int slot, int count) {
    Tensor list = flat_numbers(tflite_operation(import)->stablehlo_options, slot, ELEMENT_INT64);
    REQUIRE(import->context, count < 0 ? list.sizes[0] <= MAX_RANK : list.sizes[0] == count,
            "its options don't fit its input's axes");
    return (Integers){(size_t)list.sizes[0],
                      tensor_array(import->context->arena, &list, ELEMENT_INT64)};
}

static Shape option_shape(Import *import, int slot) {
    Integers list = option_list(import, slot, value_rank(import_input(import, 0)));
    return shape_checked(import->context, list.items, list.count);
}

// What the subgraph in an option does with its two scalars. If it has no operator, the second wins.
static Reduction option_reduction(Import *import, int slot) {
    static const struct {
        Builtin builtins[3];
        Reduction reduction;
    } known[] = {
        {{BUILTIN_STABLEHLO_ADD, BUILTIN_ADD, BUILTIN_ADD}, REDUCTION_SUM},
        {{BUILTIN_STABLEHLO_MULTIPLY, BUILTIN_MUL, BUILTIN_MUL}, REDUCTION_PRODUCT},
        {{BUILTIN_STABLEHLO_MAXIMUM, BUILTIN_MAXIMUM, BUILTIN_STABLEHLO_OR}, REDUCTION_MAXIMUM},
        {{BUILTIN_STABLEHLO_MINIMUM, BUILTIN_MINIMUM, BUILTIN_STABLEHLO_AND}, REDUCTION_MINIMUM}};
    const TfliteSubgraph *body =
        tflite_subgraph(import, (int)flat_integer(tflite_operation(import)->stablehlo_options, slot,
                                                  ELEMENT_INT32, 0));
    size_t choices = import_input(import, 0)->type.element == ELEMENT_BOOL ? 3 : 2;
    for (size_t i = 0; i < COUNT_OF(known) && body->operators.count == 1; i++)
        for (size_t j = 0; j < choices; j++)
            if (known[i].builtins[j] == body->operators.items[0]->builtin)
                return known[i].reduction;
    REQUIRE(import->context, !body->operators.count,
            "its subgraph must be one sum, product, maximum or minimum");
    return REDUCTION_NONE;
}

static Addressing addressing_from(Import *import, int first_slot) {
    return (Addressing){option_list(import, first_slot + GATHER_WINDOW_AXES, -1),
                        option_list(import, first_slot + GATHER_DROPPED_AXES, -1),
                        option_list(import, first_slot + GATHER_INDEXED_AXES, -1),
                        flat_integer(tflite_operation(import)->stablehlo_options,
                                     first_slot + GATHER_VECTOR_AXIS, ELEMENT_INT64, 0)};
}

static Value *import_gather(Import *import) {
    Addressing addressing = addressing_from(import, GATHER_WINDOW_AXES);
    Shape sizes = option_shape(import, GATHER_SIZES);
    return stablehlo_gathered(&(Indexer){import->builder}, import_input(import, 0),
                              import_input(import, 1), &addressing, &sizes);
}

static Value *import_scatter(Import *import) {
    Addressing addressing = addressing_from(import, SCATTER_WINDOW_AXES);
    return stablehlo_scattered(&(Indexer){import->builder}, import_input(import, 0),
                               import_input(import, 1), import_input(import, 2), &addressing,
                               option_reduction(import, SCATTER_BODY), false);
}

static Value *import_pad(Import *import) {
    Shape before = option_shape(import, PAD_BEFORE), after = option_shape(import, PAD_AFTER);
    Shape between = option_shape(import, PAD_BETWEEN);
    return stablehlo_padded(import->builder, import_input(import, 0), &before, &between, &after,
                            tensorflow_scalar(import, 1));
}

static Value *import_reduce_window(Import *import) {
    Value *x = import_input(import, 0);
    Reduction reduction = option_reduction(import, WINDOW_BODY);
    REQUIRE(import->context, reduction != REDUCTION_NONE, "its subgraph is empty");
    SlidingWindow window = {
        option_shape(import, WINDOW_SIZES), option_shape(import, WINDOW_STRIDES),
        option_shape(import, WINDOW_SPREADS), option_shape(import, WINDOW_DILATIONS)};
    const int64_t *pairs = option_list(import, WINDOW_PADDING, 2 * value_rank(x)).items;
    for (int axis = 0; axis < value_rank(x); axis++) {
        shape_append(import->context, &window.before, dim_checked(import->context, *pairs++));
        shape_append(import->context, &window.after, dim_checked(import->context, *pairs++));
    }
    return stablehlo_reduced_windows(import->builder, x, tensorflow_scalar(import, 1), reduction,
                                     &window);
}

const ImportRow tflite_indexing_imports[] = {
    {"STABLEHLO_GATHER", import_gather},
    {"STABLEHLO_PAD", import_pad},
    {"STABLEHLO_REDUCE_WINDOW", import_reduce_window},
    {"STABLEHLO_SCATTER", import_scatter},
    {0},
};
