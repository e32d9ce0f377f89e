// Constants and variables, and the operators that only pass a value on.
#include "import/graphdef/operators.h"

static Value *import_const(Import *import) {
    import_ignore(import, "value");
    const AttrValue *value = tensorflow_vertex_attribute(tensorflow_vertex(import), "value");
    REQUIRE(import->context, value->has.tensor, "it has no value");
    return tensorflow_constant(import->builder, value->tensor);
}

// Lists and the like pass through as well.
static Value *import_passed_on(Import *import) {
    import_ignore(import, "frame_name is_constant parallel_iterations");
    REQUIRE(import->context, import->input_count && import->inputs[0], "input 0 is missing");
    return import->inputs[0];
}

// It gives the variable's new contents; see effects.h.
static Value *import_assignment(Import *import) {
    import_ignore(import, "validate_shape");
    Value *value = import_input(import, 1);
    return import->variant == OP_IDENTITY
               ? value
               : BUILD(import->builder, (Operator)import->variant, import_input(import, 0), value);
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

const ImportRow tensorflow_movement_constants_imports[] = {
    {"Const", import_const, 0},
    {"Placeholder", import_placeholder, 0},
    {"PlaceholderWithDefault", import_default, 0},
    {"Variable", tensorflow_import_variable, 0},
    {"VariableV2", tensorflow_import_variable, 0},
    {"VarHandleOp", tensorflow_import_variable, 0},
    {"ReadVariableOp", import_passed_on, 0},
    {"AssignVariableOp", import_assignment, OP_IDENTITY},
    {"AssignAddVariableOp", import_assignment, OP_ADD},
    {"AssignSubVariableOp", import_assignment, OP_SUBTRACT},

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
    {0},
};
