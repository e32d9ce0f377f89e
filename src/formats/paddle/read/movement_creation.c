// Tensors that are made from sizes and numbers.
#include "build/formula.h"
#include "formats/paddle/read/reader.h"

static Value *import_shape(Import *import) {
    return build_shape_of(import->builder, import_input(import, 0), (Element)import->variant);
}

static Value *import_numel(Import *import) {
    return build_size(import->builder, ELEMENT_INT64,
                      shape_count(import->context, value_shape(import_input(import, 0))));
}

// In the protobuf generation "value" is a float, and "str_value" the exact number, if it is there.
static Value *filled(Import *import, Shape shape, int value_index, Element fallback) {
    bool has_text = *import_string(import, "str_value", "");
    import_ignore(import, "value");
    Value *number = paddle_scalar(import, value_index, has_text ? "str_value" : "value",
                                  paddle_element(import, "dtype", fallback), 0);
    return build_expand(import->builder, number, shape);
}

static Shape shape_given(Import *import, int index) {
    return shape_of_list(import->context, paddle_sizes(import, index, "shape", ANY_SIZE));
}

static Value *import_full(Import *import) {
    return filled(import, shape_given(import, 1), 0, ELEMENT_FLOAT32);
}

static Value *import_empty(Import *import) {
    return filled(import, shape_given(import, 0), -1, ELEMENT_FLOAT32);
}

static Value *import_full_like(Import *import) {
    const Value *like = import_input(import, 0);
    return filled(import, *value_shape(like), 1, like->type.element);
}

static Value *import_full_batch_size_like(Import *import) {
    const Value *like = import_input(import, 0);
    Shape shape = shape_given(import, -1);
    shape.dims[paddle_axis(import, -1, "output_dim_idx", 0, shape.rank)] =
        value_dim(like, import_int(import, "input_dim_idx", 0));
    return filled(import, shape, -1, ELEMENT_FLOAT32);
}

static Value *import_full_int_array(Import *import) {
    return build_cast(import->builder, paddle_vector(import, -1, "value"),
                      paddle_element(import, "dtype", ELEMENT_INT64));
}

static Value *import_assign_value(Import *import) {
    return paddle_literal(import, paddle_element(import, "dtype", ELEMENT_FLOAT32));
}

static Value *import_arange(Import *import) {
    Element element = paddle_element(import, "dtype", import_input(import, 0)->type.element);
    Value *bounds[3];
    for (int i = 0; i < 3; i++)
        bounds[i] = build_cast(import->builder, import_input(import, i), element);
    return build_range(import->builder, bounds[0], bounds[1], bounds[2]);
}

static Value *import_linspace(Import *import) {
    Builder *builder = import->builder;
    Element element = paddle_element(import, "dtype", ELEMENT_FLOAT32);
    Element real = element_is_float(element) ? element : ELEMENT_FLOAT32;
    Dim count = paddle_size(import, 2, "number", 1);
    Value *y = FORMULA(builder, "i first last n: first + i * ((last - first) / Maximum(n - 1, 1))",
                       build_iota(builder, real, count), paddle_scalar(import, 0, "start", real, 0),
                       paddle_scalar(import, 1, "stop", real, 0),
                       build_cast(builder, build_size(builder, ELEMENT_INT64, count), real));
    return build_cast(builder, y, element);
}

static Value *hot(Import *import, Value *indices, Dim count) {
    Builder *builder = import->builder;
    Element element = paddle_element(import, "dtype", ELEMENT_FLOAT32);
    return BUILD_WITH(builder, OP_ONE_HOT, ATTRIBUTES(.axis = value_rank(indices), .count = count),
                      indices, build_scalar(builder, element, 0),
                      build_scalar(builder, element, 1));
}

static Value *import_eye(Import *import) {
    Dim rows = paddle_size(import, 0, "num_rows", 0);
    Dim columns = paddle_size(import, 1, "num_columns", -1);
    return hot(import, build_iota(import->builder, ELEMENT_INT32, rows),
               dim_is(columns, -1) ? rows : columns);
}

// The variant says whether the indices end with an axis of 1, which the classes replace.
static Value *import_one_hot(Import *import) {
    Value *indices = paddle_ranked(import, 0, import->variant, MAX_RANK);
    import_ignore(import, "allow_out_of_range");
    if (import->variant)
        indices = build_squeeze(import->builder, indices, AXIS(value_rank(indices) - 1));
    return hot(import, indices, paddle_size(import, 1, "num_classes", -1));
}

// Without a length of its own, it has that of the longest sequence.
static Value *import_sequence_mask(Import *import) {
    Builder *builder = import->builder;
    Value *lengths = import_input(import, 0);
    Dim count = paddle_size(import, 1, "maxlen", -1);
    if (dim_at_most(import->context, count, dim_of(-1))) {
        Value *longest = build_reduce(builder, lengths, REDUCTION_MAXIMUM,
                                      axes_range(0, value_rank(lengths)), false);
        count =
            build_contents(builder, build_cast(builder, longest, ELEMENT_INT64), ANY_SIZE).items[0];
    }
    Value *mask = BUILD(builder, OP_LESS, build_iota(builder, lengths->type.element, count),
                        build_unsqueeze(builder, lengths, AXIS(value_rank(lengths))));
    return build_cast(builder, mask, paddle_element(import, "out_dtype", ELEMENT_INT64));
}

const ImportRow paddle_movement_creation_imports[] = {
    {"shape", import_shape, ELEMENT_INT32},
    {"shape64", import_shape, ELEMENT_INT64},
    {"numel", import_numel},
    {"full", import_full},
    {"full_with_tensor", import_full},
    {"full_like", import_full_like},
    {"full_batch_size_like", import_full_batch_size_like},
    {"full_int_array", import_full_int_array},
    {"empty", import_empty},
    {"assign_value", import_assign_value},
    {"arange", import_arange},
    {"linspace", import_linspace},
    {"eye", import_eye},
    {"sequence_mask", import_sequence_mask},
    {"one_hot", import_one_hot},
    {"legacy_one_hot", import_one_hot, true},
    {0},
};
