// Gathers and scatters, and the operators that choose positions.
#include "build/ordering.h"
#include "formats/onnx/read/reader.h"

Value *onnx_gather(Builder *builder, Value *x, Value *indices, int axis) {
    return BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = axis, .wraps = true), x, indices);
}

static Value *import_gather(Import *import) {
    Value *x = import_input(import, 0);
    return BUILD_WITH(import->builder, (Operator)import->variant,
                      ATTRIBUTES(.axis = import_axis(import, x, 0), .wraps = true), x,
                      import_input(import, 1));
}

static Value *import_gather_nd(Import *import) {
    Attributes gather = {.batch_dims = import_int(import, "batch_dims", 0), .wraps = true};
    return BUILD_WITH(import->builder, OP_GATHER_ND, &gather, import_input(import, 0),
                      import_input(import, 1));
}

static Value *import_scatter(Import *import) {
    static const char *const names[] = {"none", "add", "mul", "max", "min", "mean", NULL};
    static const Reduction reductions[] = {REDUCTION_NONE,    REDUCTION_SUM,     REDUCTION_PRODUCT,
                                           REDUCTION_MAXIMUM, REDUCTION_MINIMUM, REDUCTION_MEAN};
    Builder *builder = import->builder;
    Operator op = (Operator)import->variant;
    Value *x = import_input(import, 0);
    Attributes scatter = {.reduction = reductions[import_choice(import, "reduction", names, 0)],
                          .wraps = true};
    if (op == OP_SCATTER_ELEMENTS)
        scatter.axis = import_axis(import, x, 0);
    Value *indices = import_input(import, 1);
    Value *updates = import_input(import, 2);
    if (scatter.reduction != REDUCTION_MEAN)
        return BUILD_WITH(builder, op, &scatter, x, indices, updates);
    // The old element is part of the mean. Sums and counts need more room than one element has.
    Element element = x->type.element;
    bool is_float = element_is_float(element);
    Element wide = element_bits(element) < 32 ? ELEMENT_FLOAT32 : element;
    wide = is_float ? wide : ELEMENT_INT64;
    scatter.reduction = REDUCTION_SUM;
    Value *sums = BUILD_WITH(builder, op, &scatter, build_cast(builder, x, wide), indices,
                             build_cast(builder, updates, wide));
    Value *counts =
        BUILD_WITH(builder, op, &scatter, build_filled(builder, wide, value_shape(x), 1), indices,
                   build_filled(builder, wide, value_shape(updates), 1));
    return build_cast(builder, BUILD(builder, is_float ? OP_DIVIDE : OP_FLOOR_DIVIDE, sums, counts),
                      element);
}

// Writes the update into a cache, from a position along `axis` that each batch entry has.
static Value *import_tensor_scatter(Import *import) {
    static const char *const modes[] = {"linear", "circular", NULL};
    Builder *builder = import->builder;
    Value *cache = import_input(import, 0);
    int rank = value_rank(cache);
    int axis = import_axis(import, cache, -2);
    Value *update = onnx_ranked(import, 1, rank, rank);
    Value *positions = build_along_axis(
        builder, build_iota(builder, ELEMENT_INT64, value_dim(update, axis)), axis, rank);
    if (import_optional(import, 2))
        positions = BUILD(builder, OP_ADD, positions,
                          build_along_axis(builder, onnx_ranked(import, 2, 1, 1), 0, rank));
    if (import_choice(import, "mode", modes, 0) == 1)
        positions = BUILD(builder, OP_FLOOR_MODULO, positions,
                          build_size(builder, ELEMENT_INT64, value_dim(cache, axis)));
    return BUILD_WITH(builder, OP_SCATTER_ELEMENTS, ATTRIBUTES(.axis = axis), cache,
                      build_expand(builder, positions, *value_shape(update)), update);
}

static Value *as_indices(Builder *builder, Value *x) {
    return x->type.element == ELEMENT_INT32 ? x : build_cast(builder, x, ELEMENT_INT64);
}

static Value *import_one_hot(Import *import) {
    Builder *builder = import->builder;
    Value *indices = as_indices(builder, import_input(import, 0));
    Value *depth = build_reshape(builder, as_indices(builder, import_input(import, 1)), (Shape){0});
    Value *values = build_reshape(builder, import_input(import, 2), SIZES(2));
    Attributes hot = {.axis = axis_checked(import->context, import_integer(import, "axis", -1),
                                           value_rank(indices) + 1),
                      .count = build_contents(builder, depth, ANY_SIZE).items[0],
                      .wraps = true};
    return BUILD_WITH(builder, OP_ONE_HOT, &hot, indices,
                      build_index(builder, values, 0, dim_of(0)),
                      build_index(builder, values, 0, dim_of(1)));
}

static Value *import_reverse_sequence(Import *import) {
    int64_t batch_axis = import_integer(import, "batch_axis", 1);
    int64_t time_axis = import_integer(import, "time_axis", 0);
    REQUIRE(import->context, (batch_axis == 0 || batch_axis == 1) && time_axis == 1 - batch_axis,
            "the batch and the time must be the first two axes");
    return BUILD_WITH(import->builder, OP_REVERSE_SEQUENCE,
                      ATTRIBUTES(.batch_first = batch_axis == 0), import_input(import, 0),
                      import_input(import, 1));
}

static Value *import_non_zero(Import *import) {
    Builder *builder = import->builder;
    return build_move_axis(builder, BUILD(builder, OP_NON_ZERO, import_input(import, 0)), 0, 1);
}

static Value *import_compress(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    if (!import_attribute(import, "axis"))
        x = build_reshape(builder, x, SHAPE(shape_count(import->context, value_shape(x))));
    Value *kept = BUILD(builder, OP_NON_ZERO, onnx_ranked(import, 1, 1, 1));
    return BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = import_axis(import, x, 0)), x,
                      build_squeeze(builder, kept, AXIS(1)));
}

// Where the order is left open, the sorted one is as good as any.
static Value *import_top_k(Import *import) {
    Value *x = import_input(import, 0);
    import_ignore(import, "sorted");
    Attributes top = {.axis = import_axis(import, x, -1),
                      .smallest = !import_flag(import, "largest", true),
                      .element = ELEMENT_INT64};
    Interval counts = {0, dim_range(import->context, value_dim(x, top.axis)).high};
    top.count = onnx_opset(import) < 10 ? dim_of(import_positive(import, "k", 0))
                                        : onnx_dim(import, 1, counts);
    return BUILD_WITH(import->builder, OP_TOP_K, &top, x);
}

static Value *import_unique(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    if (!import_attribute(import, "axis"))
        x = build_vector(builder, x);
    Unique unique =
        build_unique(builder, x, import_axis(import, x, 0),
                     import_flag(import, "sorted", true) ? UNIQUE_SORTED : UNIQUE_AS_MET);
    return BUNDLE(import->context, unique.items, build_cast(builder, unique.firsts, ELEMENT_INT64),
                  build_cast(builder, unique.inverse, ELEMENT_INT64),
                  build_cast(builder, unique.counts, ELEMENT_INT64));
}

const ImportRow onnx_indexing_imports[] = {
    {"Compress", import_compress},
    {"Gather", import_gather, OP_GATHER},
    {"GatherElements", import_gather, OP_GATHER_ELEMENTS},
    {"GatherND", import_gather_nd},
    {"NonZero", import_non_zero},
    {"OneHot", import_one_hot},
    {"ReverseSequence", import_reverse_sequence},
    {"Scatter", import_scatter, OP_SCATTER_ELEMENTS},
    {"ScatterElements", import_scatter, OP_SCATTER_ELEMENTS},
    {"ScatterND", import_scatter, OP_SCATTER_ND},
    {"TensorScatter", import_tensor_scatter},
    {"TopK", import_top_k},
    {"Unique", import_unique},
    {NULL},
};
