// Constants, variables and sizes, and the operators that only pass a value on.
#include "formats/tensorflow/operators.h"

static Value *import_const(Import *import) {
    import_ignore(import, "value");
    const AttrValue *value = tensorflow_vertex_attribute(tensorflow_vertex(import), "value");
    REQUIRE(import->context, value->has.tensor, "it has no value");
    Tensor tensor = tensorflow_tensor(import->context, value->tensor);
    return build_constant(import->builder, &tensor);
}

// Lists and the like pass through as well.
static Value *import_passed_on(Import *import) {
    import_ignore(import, "frame_name is_constant parallel_iterations");
    REQUIRE(import->context, import->input_count && import->inputs[0], "input 0 is missing");
    return import->inputs[0];
}

static Value *import_with_shape_check(Import *import) {
    import_ignore(import, "shape");
    Value *x = import_input(import, 0);
    const AttrValue *shape = tensorflow_vertex_attribute(tensorflow_vertex(import), "shape");
    REQUIRE(import->context,
            !shape->has.shape || tensorflow_shape_allows(shape->shape, value_shape(x)),
            "its input must have the shape %s, but has %s",
            tensorflow_shape_text(import->context, shape->shape),
            shape_text(import->context, value_shape(x)));
    return x;
}

static Value *import_default(Import *import) {
    import_ignore(import, "shape");
    return import_input(import, 0);
}

// Those of the main graph are inputs before the walk begins.
static Value *import_placeholder(Import *import) {
    REQUIRE(import->context, import->output_count == 1, "it has no output %d",
            import->output_count - 1);
    fail(import->context, "a placeholder inside a function can't be fed");
}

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

static Value *import_filled_like(Import *import) {
    Value *x = import_input(import, 0);
    return build_filled(import->builder, x->type.element, value_shape(x), import->variant);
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

const ImportRow tensorflow_constant_rows[] = {
    {"Const", import_const, 0},
    {"Placeholder", import_placeholder, 0},
    {"PlaceholderWithDefault", import_default, 0},
    {"Variable", tensorflow_import_variable, 0},
    {"VariableV2", tensorflow_import_variable, 0},
    {"VarHandleOp", tensorflow_import_variable, 0},
    {"ReadVariableOp", import_passed_on, 0},
    {"VariableShape", import_shapes, 0},

    {"Identity", import_passed_on, 0},
    {"IdentityN", import_passed_on, 0},
    {"RefIdentity", import_passed_on, 0},
    {"Snapshot", import_passed_on, 0},
    {"DeepCopy", import_passed_on, 0},
    {"CheckNumerics", import_passed_on, 0},
    {"GuaranteeConst", import_passed_on, 0},
    {"Print", import_passed_on, 0},
    {"EnsureShape", import_with_shape_check, 0},
    {"StopGradient", import_directly, OP_STOP_GRADIENT},
    {"PreventGradient", import_directly, OP_STOP_GRADIENT},

    // What is left of these once regions.c has found the calls and loops.
    {"PartitionedCall", import_passed_on, 0},
    {"StatefulPartitionedCall", import_passed_on, 0},
    {"Enter", import_passed_on, 0},
    {"RefEnter", import_passed_on, 0},
    {"Exit", import_passed_on, 0},
    {"LoopCond", import_passed_on, 0},
    {"NextIteration", import_passed_on, 0},

    {"Shape", import_shapes, 0},
    {"ShapeN", import_shapes, 0},
    {"Size", import_size, 0},
    {"Rank", import_rank, 0},
    {"BroadcastArgs", import_broadcast_shape, 0},
    {"Fill", import_fill, 0},
    {"ZerosLike", import_filled_like, 0},
    {"OnesLike", import_filled_like, 1},
    {"Range", import_range, 0},
    {"LinSpace", import_linear_space, 0},
    {0},
};
