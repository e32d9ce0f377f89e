// The operations, constants and sizes of a program that is being written.
#include "formats/coreml/writer.h"

#include <ctype.h>

// Smaller tensors stay in the program itself.
enum { FEWEST_IN_BLOB = 10 };

static const struct {
    int code;
    const char *name;
} data_types[ELEMENT_COUNT] = {
    [ELEMENT_FLOAT32] = {MIL_FLOAT32, "fp32"},
    [ELEMENT_FLOAT16] = {MIL_FLOAT16, "fp16"},
    [ELEMENT_INT32] = {MIL_INT32, "int32"},
    [ELEMENT_BOOL] = {MIL_BOOL, "bool"},
    [ELEMENT_NONE] = {MIL_STRING},
};

Element coreml_carrier(Element element) {
    return element_is_float(element)     ? ELEMENT_FLOAT32
           : element_is_integer(element) ? ELEMENT_INT32
                                         : element;
}

Type coreml_result_type(const Node *node) {
    const Type *type = &node_output(node)->type;
    return (Type){coreml_carrier(type->element), type->shape};
}

const char *coreml_unique_name(CoremlWriter *writer, const char *wanted) {
    static const char *const keywords[] = {
        "any",   "bf16",  "bool",   "dict",   "false",  "fp16",  "fp32",    "fp64",   "func",
        "int16", "int32", "int64",  "int8",   "list",   "state", "program", "string", "tensor",
        "true",  "tuple", "uint16", "uint32", "uint64", "uint8", NULL};
    Text stem = {.arena = writer->arena};
    if (!*wanted || isdigit((unsigned char)*wanted) || string_index(keywords, wanted) >= 0)
        text_append(&stem, "var_");
    for (const char *at = wanted; *at; at++)
        text_append_bytes(&stem, (unsigned char)*at < 128 && isalnum(*at) ? at : "_", 1);
    const char *name = text_string(&stem);
    for (size_t number = writer->names.count; map_get(&writer->names, name); number++)
        name = string_format(writer->arena, "%s_%zu", text_string(&stem), number);
    map_put(&writer->names, name, name);
    return name;
}

static MilType *make_type(Arena *arena, const Type *type) {
    MilType *made = NEW(arena, MilType);
    MilTensorType *tensor = made->tensor = NEW(arena, MilTensorType);
    tensor->data_type = data_types[type->element].code;
    tensor->rank = type->shape.rank;
    for (int axis = 0; axis < type->shape.rank; axis++) {
        MilDimension dimension = {0};
        if (dim_is_known(type->shape.dims[axis])) {
            dimension.constant = NEW(arena, MilKnownSize);
            dimension.constant->size = dim_value(type->shape.dims[axis]);
        } else {
            dimension.unknown = NEW(arena, MilFreeSize);
        }
        PUSH(arena, tensor->dimensions, dimension);
    }
    return made;
}

Operand *coreml_declare(CoremlWriter *writer, const char *name, Type type) {
    Operand *operand = NEW(writer->arena, Operand);
    *operand = (Operand){NEW(writer->arena, MilVariable), type};
    *operand->variable = (MilVariable){.name = name, .type = make_type(writer->arena, &type)};
    return operand;
}

Operand *coreml_emit(CoremlWriter *writer, const char *operation, const Type *types, int type_count,
                     const Argument *arguments, size_t count) {
    Arena *arena = writer->arena;
    MilOperation made = {.type = operation};
    for (size_t i = 0; i < count; i++) {
        if (!arguments[i].operand)
            continue;
        if (i == 0 || !string_equal(arguments[i].name, arguments[i - 1].name))
            PUSH(arena, made.inputs,
                 (MilInput){.key = arguments[i].name, .value = NEW(arena, MilArgument)});
        MilArgument *argument = made.inputs.items[made.inputs.count - 1].value;
        PUSH(arena, argument->bindings, (MilBinding){.name = arguments[i].operand->variable->name});
    }
    Operand *results = NEW_ARRAY(arena, Operand, type_count);
    made.outputs.items = NEW_ARRAY(arena, MilVariable, type_count);
    made.outputs.count = (size_t)type_count;
    for (int i = 0; i < type_count; i++) {
        made.outputs.items[i] = (MilVariable){.name = coreml_unique_name(writer, operation),
                                              .type = make_type(arena, &types[i])};
        results[i] = (Operand){&made.outputs.items[i], types[i]};
    }
    PUSH(arena, writer->block.operations, made);
    writer->operator_count += count > 0;
    return results;
}

static MilValue *immediate_value(Arena *arena, const Type *type) {
    MilValue *value = NEW(arena, MilValue);
    value->type = make_type(arena, type);
    value->immediate = NEW(arena, MilImmediate);
    value->immediate->tensor = NEW(arena, MilTensor);
    return value;
}

MilValue *coreml_string_value(Arena *arena, const char *string) {
    MilValue *value = immediate_value(arena, &(Type){ELEMENT_NONE});
    MilStrings *strings = value->immediate->tensor->strings = NEW(arena, MilStrings);
    PUSH(arena, strings->values, string);
    return value;
}

static Operand *emit_constant(CoremlWriter *writer, Type type, MilValue *value) {
    Operand *result = coreml_emit(writer, "const", &type, 1, NULL, 0);
    MilOperation *made = &writer->block.operations.items[writer->block.operations.count - 1];
    PUSH(writer->arena, made->attributes, (MilAttribute){.key = "val", .value = value});
    return result;
}

static MilValue *blob_value(CoremlWriter *writer, const Type *type, const Tensor *tensor) {
    Tensor reals = tensor->element == ELEMENT_FLOAT32
                       ? *tensor
                       : tensor_converted(writer->context, tensor, ELEMENT_FLOAT32);
    output_align(writer->weights, BLOB_ALIGNMENT);
    uint64_t offset = output_size(writer->weights);
    BlobRecord record = {BLOB_SENTINEL, BLOB_FLOAT32, tensor_bytes(&reals),
                         offset + BLOB_ALIGNMENT};
    output_write(writer->weights, &record, sizeof record);
    output_align(writer->weights, BLOB_ALIGNMENT);
    tensor_write(&reals, writer->weights);
    writer->blob_count++;

    MilValue *value = NEW(writer->arena, MilValue);
    value->type = make_type(writer->arena, type);
    value->blob = NEW(writer->arena, MilBlob);
    value->blob->file_name = "@model_path/weights/weight.bin";
    value->blob->offset = (int64_t)offset;
    return value;
}

Operand *coreml_tensor(CoremlWriter *writer, const Tensor *tensor) {
    Arena *arena = writer->arena;
    Type type = type_of_tensor(tensor);
    type.element = coreml_carrier(type.element);
    size_t count = (size_t)tensor_count(tensor);
    if (type.element == ELEMENT_FLOAT32 && count >= FEWEST_IN_BLOB)
        return emit_constant(writer, type, blob_value(writer, &type, tensor));

    MilValue *value = immediate_value(arena, &type);
    MilTensor *data = value->immediate->tensor;
    if (type.element == ELEMENT_FLOAT32) {
        const float *reals = tensor_array(arena, tensor, ELEMENT_FLOAT32);
        data->floats = NEW(arena, MilFloats);
        data->floats->values = (ProtoFloats){COPY_ARRAY(arena, float, reals, count), count};
    } else if (type.element == ELEMENT_BOOL) {
        const bool *flags = tensor_array(arena, tensor, ELEMENT_BOOL);
        data->bools = NEW(arena, MilBools);
        data->bools->values = (ProtoBools){COPY_ARRAY(arena, bool, flags, count), count};
    } else {
        const int64_t *integers = tensor_array(arena, tensor, ELEMENT_INT64);
        for (size_t i = 0; i < count; i++)
            REQUIRE(writer->context, integers[i] >= INT32_MIN && integers[i] <= INT32_MAX,
                    "Core ML computes in int32, which can't hold the constant %lld",
                    (long long)integers[i]);
        data->ints = NEW(arena, MilIntegers);
        data->ints->values = (ProtoIntegers){COPY_ARRAY(arena, int64_t, integers, count), count};
    }
    return emit_constant(writer, type, value);
}

Operand *coreml_input(CoremlWriter *writer, const Node *node, int index) {
    const Value *value = node_input(node, index);
    if (value && !writer->operands[value->id])
        writer->operands[value->id] = coreml_tensor(writer, value->constant);
    return value ? writer->operands[value->id] : NULL;
}

Operand *coreml_scalar(CoremlWriter *writer, Element element, double real) {
    uint64_t storage = 0;
    element_convert(element, &storage, ELEMENT_FLOAT64, &real, 1);
    return coreml_tensor(writer, &(Tensor){element, .data = &storage});
}

Operand *coreml_real(CoremlWriter *writer, double real) {
    return coreml_scalar(writer, ELEMENT_FLOAT32, real);
}

Operand *coreml_integer(CoremlWriter *writer, int integer) {
    return coreml_scalar(writer, ELEMENT_INT32, integer);
}

Operand *coreml_flag(CoremlWriter *writer, bool flag) {
    return coreml_scalar(writer, ELEMENT_BOOL, flag);
}

Operand *coreml_string(CoremlWriter *writer, const char *string) {
    return emit_constant(writer, (Type){ELEMENT_NONE}, coreml_string_value(writer->arena, string));
}

Operand *coreml_integers(CoremlWriter *writer, const int *integers, int count) {
    return coreml_tensor(writer, &(Tensor){ELEMENT_INT32, 1, {count}, {1}, integers});
}

Operand *coreml_axes(CoremlWriter *writer, Axes axes) {
    int list[MAX_RANK], count = 0;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axes_have(axes, axis))
            list[count++] = axis;
    return coreml_integers(writer, list, count);
}

void coreml_note_sizes(CoremlWriter *writer, Operand *operand) {
    for (int axis = 0; axis < operand->type.shape.rank; axis++) {
        Dim dim = operand->type.shape.dims[axis];
        if (!dim_is_known(dim) && !map_find(&writer->size_sources, KEY_OF(dim)))
            *map_slot(&writer->size_sources, KEY_OF(dim)) = operand;
    }
}

static Type vector_type(int count) {
    return (Type){ELEMENT_INT32, SIZES(count)};
}

static Operand *compute_size(CoremlWriter *writer, Dim dim) {
    static const char *const operations[] = {[DIM_ADD] = "add",
                                             [DIM_MULTIPLY] = "mul",
                                             [DIM_FLOOR_DIVIDE] = "floor_div",
                                             [DIM_MINIMUM] = "minimum",
                                             [DIM_MAXIMUM] = "maximum"};
    Operand *source = map_find(&writer->size_sources, KEY_OF(dim));
    if (source) {
        int axis = 0;
        while (!dim_equal(source->type.shape.dims[axis], dim))
            axis++;
        Operand *all = EMIT(writer, "shape", vector_type(source->type.shape.rank), {"x", source});
        return EMIT(writer, "slice_by_size", vector_type(1), {"x", all},
                    {"begin", coreml_integers(writer, &axis, 1)},
                    {"size", coreml_integers(writer, (int[]){1}, 1)});
    }
    DimView view = dim_view(writer->context, dim);
    REQUIRE(writer->context, view.kind != DIM_SYMBOL,
            "no tensor has the free size '%s' by itself; fix it with --shape", view.name);
    Operand *left = coreml_sizes(writer, &view.left, 1);
    return EMIT(writer, operations[view.kind], vector_type(1), {"x", left},
                {"y", coreml_sizes(writer, &view.right, 1)});
}

Operand *coreml_sizes(CoremlWriter *writer, const Dim *dims, int count) {
    int64_t *known = NEW_ARRAY(writer->arena, int64_t, count);
    int known_count = 0;
    for (; known_count < count && dim_is_known(dims[known_count]); known_count++)
        known[known_count] = dim_value(dims[known_count]);
    if (known_count == count)
        return coreml_tensor(writer, &(Tensor){ELEMENT_INT64, 1, {count}, {1}, known});
    if (count == 1) {
        Operand *size = map_find(&writer->sizes, KEY_OF(dims[0]));
        size = size ? size : compute_size(writer, dims[0]);
        *map_slot(&writer->sizes, KEY_OF(dims[0])) = size;
        return size;
    }
    Argument *parts = NEW_ARRAY(writer->arena, Argument, count + 2);
    for (int i = 0; i < count; i++)
        parts[i] = (Argument){"values", coreml_sizes(writer, &dims[i], 1)};
    parts[count] = (Argument){"axis", coreml_integer(writer, 0)};
    parts[count + 1] = (Argument){"interleave", coreml_flag(writer, false)};
    return coreml_emit(writer, "concat", (Type[]){vector_type(count)}, 1, parts, (size_t)count + 2);
}

Operand *coreml_reshape(CoremlWriter *writer, Operand *x, Shape shape) {
    Type type = {x->type.element, shape};
    int rank = x->type.shape.rank;
    // Only another Reshape takes a value of too high a rank, so that needs no variable.
    if (shape_equal(&x->type.shape, &shape) || shape.rank > COREML_MAX_RANK)
        return x;
    if (shape.rank == 0)
        return EMIT(writer, "squeeze", type, {"x", x},
                    {"axes", coreml_axes(writer, axes_range(0, rank))});
    if (rank == 0)
        return EMIT(writer, "expand_dims", type, {"x", x},
                    {"axes", coreml_axes(writer, axes_range(0, shape.rank))});
    // A single free size needs no computing.
    int free_count = 0, free_axis = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        REQUIRE(writer->context, !dim_is(shape.dims[axis], 0),
                "Core ML can't reshape an empty tensor");
        free_count += !dim_is_known(shape.dims[axis]);
        free_axis = dim_is_known(shape.dims[axis]) ? free_axis : axis;
    }
    if (free_count == 1)
        shape.dims[free_axis] = dim_of(-1);
    return EMIT(writer, "reshape", type, {"x", x},
                {"shape", coreml_sizes(writer, shape.dims, shape.rank)});
}

Operand *coreml_cast(CoremlWriter *writer, Operand *x, Element element) {
    Type type = {element, x->type.shape};
    if (x->type.element == element)
        return x;
    return EMIT(writer, "cast", type, {"x", x},
                {"dtype", coreml_string(writer, data_types[element].name)});
}
