// Layers that only move numbers.
#include "formats/nntrainer/read/reader.h"

#include <float.h>

static Value *import_flatten(Import *import) {
    int first = import_positive(import, "start_dimension", 1);
    int last = import_positive(import, "end_dimension", 3);
    REQUIRE(import->context, first <= last && last <= 3, "it can't merge the axes %d to %d", first,
            last);
    return nntrainer_flattened(import->builder, import_input(import, 0), first, last);
}

static Value *import_reshape(Import *import) {
    Value *x = import_input(import, 0);
    const char *target = import_string(import, "target_shape", "");
    if (string_equal(target, "-1"))
        return nntrainer_flattened(import->builder, x, 1, 3);
    Shape shape = nntrainer_shape(import->context, target);
    shape.dims[0] = value_dim(x, 0);
    return build_reshape(import->builder, x, shape);
}

static Value *import_permute(Import *import) {
    Integers given = import_integers(import, "direction");
    REQUIRE(import->context, given.count == 3, "it needs 'direction' as an order of 1, 2 and 3");
    int64_t axes[] = {0, given.items[0], given.items[1], given.items[2]};
    return build_transpose(import->builder, import_input(import, 0),
                           permutation_checked(import->context, axes, 4));
}

// Positions count from 1.
static Value *import_slice(Import *import) {
    int axis = nntrainer_axis(import, 0);
    int start = import_positive(import, "start_index", 0);
    int end = import_positive(import, "end_index", 0);
    return build_slice(import->builder, import_input(import, 0), axis, dim_of(start - 1),
                       dim_of(end - start));
}

static Value *import_concat(Import *import) {
    int axis = nntrainer_axis(import, dim_is(value_dim(import_input(import, 0), 1), 1) ? 1 : 3);
    return build_concat(import->builder, import->inputs, import->input_count, axis);
}

static Value *import_split(Import *import) {
    Value *x = import_input(import, 0);
    int axis = nntrainer_axis(import, 0);
    int64_t count = import_attribute(import, "split_number")
                        ? import_positive(import, "split_number", 0)
                        : value_size(x, axis);
    REQUIRE(import->context, count <= NNTRAINER_MOST_OUTPUTS, "it has too many outputs");
    return build_split_evenly(import->builder, x, axis, (int)count);
}

// Without `split_number`, the groups are the least divisor of the channels.
static Value *import_channel_shuffle(Import *import) {
    Value *x = import_input(import, 0);
    int groups = import_int(import, "split_number", 0);
    int channels = checked_int(import->context, value_size(x, 1));
    for (int divisor = 2; !groups && divisor <= channels / divisor; divisor++)
        groups = channels % divisor ? 0 : divisor;
    REQUIRE(import->context, groups > 1, "it needs a split_number that divides its channels");
    return BUILD_WITH(import->builder, OP_CHANNEL_SHUFFLE, ATTRIBUTES(.axis = 1, .groups = groups),
                      x);
}

const ImportRow nntrainer_movement_imports[] = {
    {"channel_shuffle", import_channel_shuffle},
    {"concat", import_concat},
    {"flatten", import_flatten},
    {"permute", import_permute},
    {"reshape", import_reshape},
    {"slice", import_slice},
    {"split", import_split},
    {0},
};
