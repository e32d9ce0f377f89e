// Attention without a cache, and rotary embeddings.
#include "build/formula.h"
#include "formats/ncnn/read/reader.h"

#include <math.h>

enum { KEY_HAS_MASK = 5, KEY_SCALE = 6 };

static Value *project(Import *import, Value *x, int64_t outputs, int64_t inputs) {
    NcnnOperands given = ncnn_operands(import, x, SIZES(outputs, inputs), true, 0);
    return BUILD(import->builder, OP_DENSE, x, given.weights, given.bias);
}

// The last input before any mask also serves as those that are missing.
static Value *import_multi_head_attention(Import *import) {
    Builder *builder = import->builder;
    int width = ncnn_positive(import, 0, 0), heads = ncnn_positive(import, 1, 1);
    REQUIRE(import->context, width % heads == 0, "%d heads don't divide its width of %d", heads,
            width);
    int64_t each = width / heads;
    const int64_t widths[] = {ncnn_remaining_size(import, 2, width),
                              ncnn_positive(import, 3, width), ncnn_positive(import, 4, width)};
    int count = import->input_count - (ncnn_int(import, KEY_HAS_MASK, 0) != 0);
    Value *parts[3];
    for (int i = 0; i < 3; i++) {
        Value *x = project(import, ncnn_input(import, MINIMUM(i, count - 1), 2), width, widths[i]);
        x = build_reshape(builder, x,
                          SHAPE(dim_of(1), value_dim(x, 1), dim_of(heads), dim_of(each)));
        parts[i] = build_move_axis(builder, x, 2, 1);
    }
    Attributes with = {.scale = ncnn_real(import, KEY_SCALE, 1 / sqrt((double)each))};
    Value *y = BUILD_WITH(builder, OP_ATTENTION, &with, parts[0], parts[1], parts[2],
                          import_optional(import, count));
    y = build_reshape(builder, build_move_axis(builder, y, 1, 2),
                      SHAPE(dim_of(1), value_dim(y, 2), dim_of(width)));
    return project(import, y, widths[0], width);
}

static Value *import_sdpa(Import *import) {
    Value *queries = ncnn_input(import, 0, 3);
    double scale = ncnn_real(import, KEY_SCALE, 0);
    Attributes with = {.scale = scale != 0 ? scale : 1 / sqrt((double)value_size(queries, 3))};
    return BUILD_WITH(import->builder, OP_ATTENTION, &with, queries, ncnn_input(import, 1, 3),
                      ncnn_input(import, 2, 3),
                      ncnn_int(import, KEY_HAS_MASK, 0) ? import_input(import, 3) : NULL);
}

// It turns pairs of neighbours, or pairs that lie half a row apart.
static Value *import_rotary_embed(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = ncnn_input(import, 0, 3);
    Dim half = dim_floor_divide(context, value_dim(x, 3), dim_of(2));
    int pair_axis = ncnn_int(import, 0, 0) ? 4 : 3;
    Shape shape = *value_shape(x);
    shape.dims[3] = half;
    Value *pairs = build_reshape(builder, x, shape_inserted(context, &shape, pair_axis, dim_of(2)));
    Value *turns[2];
    for (int i = 0; i < 2; i++) {
        Value *table = build_slice(builder, ncnn_input(import, i + 1, 2), 2, dim_of(0), half);
        turns[i] = build_slice(builder, table, 1, dim_of(0), shape.dims[2]);
    }
    Value *turned =
        FORMULA(builder, "a b cosine sine: a * cosine - b * sine, a * sine + b * cosine",
                build_index(builder, pairs, pair_axis, dim_of(0)),
                build_index(builder, pairs, pair_axis, dim_of(1)), turns[0], turns[1]);
    return build_reshape(builder, build_stack(builder, turned->items, 2, pair_axis),
                         *value_shape(x));
}

const ImportRow ncnn_attention_imports[] = {
    {"MultiHeadAttention", import_multi_head_attention},
    {"RotaryEmbed", import_rotary_embed},
    {"SDPA", import_sdpa},
    {0},
};
