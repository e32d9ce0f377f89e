// Operators that give sizes, or make a tensor from them.
#include "import/tensorflow/operators.h"

static Value *import_shapes(Import *import) {
    Element element = tensorflow_element_attribute(import, "out_type", ELEMENT_INT32);
    Value **shapes = NEW_ARRAY(import->context->arena, Value *, import->input_count + 1);
    for (int i = 0; i < MAXIMUM(import->input_count, 1); i++)
        shapes[i] = build_shape_of(import->builder, import_input(import, i), element);
    return value_bundle(import->context, shapes, import->input_count);
}

static Value *import_size(Import *import) {
    return build_size(import->builder,
                      tensorflow_element_attribute(import, "out_type", ELEMENT_INT32),
                      shape_count(import->context, value_shape(import_input(import, 0))));
}

static Value *import_rank(Import *import) {
    return build_scalar(import->builder, ELEMENT_INT32, value_rank(import_input(import, 0)));
}

static Value *import_broadcast_shape(Import *import) {
    Shape a = tensorflow_shape(import, 0), b = tensorflow_shape(import, 1);
    Shape both = shape_broadcast(import->context, &a, &b);
    return build_sizes(import->builder, import_input(import, 0)->type.element,
                       &SHAPE(dim_of(both.rank)), both.dims);
}

static Value *import_fill(Import *import) {
    return build_expand(import->builder, tensorflow_scalar(import, 1), tensorflow_shape(import, 0));
}

static Value *import_range(Import *import) {
    return build_range(import->builder, tensorflow_scalar(import, 0), tensorflow_scalar(import, 1),
                       tensorflow_scalar(import, 2));
}

static Value *import_linear_space(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *start = tensorflow_scalar(import, 0), *stop = tensorflow_scalar(import, 1);
    Dim count = tensorflow_dim(import, 2, (Interval){1, INT64_MAX});
    Dim gaps = dim_maximum(context, dim_subtract(context, count, dim_of(1)), dim_of(1));
    Value *step =
        BUILD(builder, OP_DIVIDE, BUILD(builder, OP_SUBTRACT, stop, start),
              build_cast(builder, build_size(builder, ELEMENT_INT32, gaps), start->type.element));
    return BUILD_WITH(builder, OP_RANGE, ATTRIBUTES(.count = count), start, step);
}

const ImportRow tensorflow_shared_movement_sizes_imports[] = {
    {"VariableShape", import_shapes, 0},
    {"Shape", import_shapes, 0},
    {"ShapeN", import_shapes, 0},
    {"Size", import_size, 0},
    {"Rank", import_rank, 0},
    {"BroadcastArgs", import_broadcast_shape, 0},
    {"Fill", import_fill, 0},
    {"ZerosLike", import_filled_like_input, 0},
    {"OnesLike", import_filled_like_input, 1},
    {"Range", import_range, 0},
    {"LinSpace", import_linear_space, 0},
    {0},
};
