// The builtins for resource variables, after variables.h has put their versions in order.
#include "formats/tflite/read/reader.h"
#include "import/state.h"

// What its reads declare, since the kernels only copy bytes.
static Type variable_type(Context *context, const TfliteVariable *variable) {
    const TfliteTensor *declared = variable->read    ? variable->read
                                   : variable->given ? variable->given
                                                     : variable->initial;
    REQUIRE(context, declared && declared->type.element, "its variable holds no numbers");
    return declared->type;
}

// NULL if nothing initializes it. TFLite Micro then starts it from zero.
static const Tensor *initial_value(Import *import, const TfliteVariable *variable) {
    if (!variable->initial)
        return NULL;
    Value *value = tflite_import_tensor(import, variable->initializer, variable->initial);
    const Node *filling = value_made_by(value, OP_EXPAND);
    const Value *known = filling ? node_input(filling, 0) : value;
    known = known->constant ? known : build_folded(import->reading->builder, (Value *)known);
    REQUIRE(import->context, known && shape_is_known(value_shape(value)),
            "its variable doesn't start from a constant");
    int64_t sizes[MAX_RANK];
    shape_required(import->context, value_shape(value), sizes, "a variable's size");
    Tensor initial = tensor_broadcast(known->constant, value_rank(value), sizes);
    return COPY_ARRAY(import->context->arena, Tensor, &initial, 1);
}

static Value *import_handle(Import *import) {
    Context *context = import->context;
    const char *name = tflite_result_tensor(import)->state_name;
    const TfliteVariable *variable = tflite_variable(import, name);
    REQUIRE(context, !variable->last || !import->scope->outer,
            "the variable '%s' changes, and is read inside a branch or a loop, which nnferry can't "
            "follow",
            name);
    Type type = variable_type(context, variable);
    const Tensor *initial = initial_value(import, variable);
    REQUIRE(context, !initial || initial->element == type.element,
            "the variable '%s' starts as %s, but is used as %s", name,
            element_name(initial->element), element_name(type.element));
    type.shape = initial ? type_of_tensor(initial).shape : type.shape;
    if (variable->last || (variable->is_ever_assigned && import->reading->is_one_of_all))
        return reading_state(import->reading, name, &type, initial,
                             variable->last ? variable->last->name : NULL);
    REQUIRE(context, initial || variable->is_ever_assigned,
            "nothing gives the variable '%s' a value", name);
    if (variable->is_ever_assigned)
        notice(context,
               "only another signature changes the variable '%s', so here it is a constant", name);
    Tensor zeroes = state_zeroes(context, &type);
    return build_quantized_constant(import->builder, initial ? initial : &zeroes,
                                    type.quantization);
}

static Value *import_assignment(Import *import) {
    const TfliteVariable *variable =
        tflite_variable(import, tflite_result_tensor(import)->state_name);
    return tflite_reinterpreted(import->builder, import_input(import, 1),
                                variable_type(import->context, variable).quantization);
}

const ImportRow tflite_variable_imports[] = {
    {"VAR_HANDLE", import_handle, 0},
    {"READ_VARIABLE", import_identity, 0},
    {"ASSIGN_VARIABLE", import_assignment, 0},
    {0},
};
