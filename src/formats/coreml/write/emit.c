// The blocks, operations and constants of a program that is being written.
#include "base/encoding.h"
#include "export/contents.h"
#include "formats/coreml/write/writer.h"

#include <ctype.h>
#include <string.h>

// Smaller tensors stay in the program itself.
enum { FEWEST_IN_BLOB = 10 };

static const struct {
    int code;
    const char *name;
    uint32_t blob_code; // 0 if the weight file can't hold it
} data_types[ELEMENT_COUNT] = {
    [ELEMENT_FLOAT32] = {MIL_FLOAT32, "fp32", BLOB_FLOAT32},
    [ELEMENT_FLOAT16] = {MIL_FLOAT16, "fp16", BLOB_FLOAT16},
    [ELEMENT_INT8] = {MIL_INT8, "int8", BLOB_INT8},
    [ELEMENT_UINT8] = {MIL_UINT8, "uint8", BLOB_UINT8},
    [ELEMENT_INT4] = {MIL_INT4, "int4", BLOB_INT4},
    [ELEMENT_UINT4] = {MIL_UINT4, "uint4", BLOB_UINT4},
    [ELEMENT_INT32] = {MIL_INT32, "int32"},
    [ELEMENT_BOOL] = {MIL_BOOL, "bool"},
    [ELEMENT_NONE] = {MIL_STRING},
};

void coreml_open_block(Writer *writer) {
    CoremlScope *scope = NEW(writer->arena, CoremlScope);
    scope->outer = coreml_file(writer)->scope;
    coreml_file(writer)->scope = scope;
    sizes_open_scope(writer, &coreml_size_steps);
}

MilBlock coreml_close_block(Writer *writer) {
    MilBlock block = coreml_file(writer)->scope->block;
    FOR_EACH_ITEM (MilOperation, operation, block.operations) {
        MilValue *name = coreml_string_value(
            writer->arena, operation->outputs.count ? operation->outputs.items[0].name
                                                    : coreml_unique_name(writer, operation->type));
        PUSH(writer->arena, operation->attributes, (MilAttribute){.key = "name", .value = name});
    }
    coreml_file(writer)->scope = coreml_file(writer)->scope->outer;
    sizes_close_scope(writer);
    return block;
}

MilOperation *coreml_last_operation(Writer *writer) {
    const MilBlock *block = &coreml_file(writer)->scope->block;
    return &block->operations.items[block->operations.count - 1];
}

Element coreml_carrier(Element element) {
    if (element == ELEMENT_FLOAT16)
        return element;
    return element_is_float(element)     ? ELEMENT_FLOAT32
           : element_is_integer(element) ? ELEMENT_INT32
                                         : element;
}

Type coreml_result_type(const Node *node) {
    const Type *type = &node_output(node)->type;
    return (Type){coreml_carrier(type->element), type->shape};
}

const char *coreml_unique_name(Writer *writer, const char *wanted) {
    static const char *const keywords[] = {
        "any",   "bf16",  "bool",   "dict",   "false",  "fp16",  "fp32",    "fp64",   "func",
        "int16", "int32", "int64",  "int8",   "list",   "state", "program", "string", "tensor",
        "true",  "tuple", "uint16", "uint32", "uint64", "uint8", NULL};
    Text stem = {.arena = writer->arena};
    if (!*wanted || isdigit((unsigned char)*wanted) || string_index(keywords, wanted) >= 0)
        text_append(&stem, "var_");
    for (const char *at = wanted; *at; at++)
        text_append_bytes(&stem, (unsigned char)*at < 128 && isalnum(*at) ? at : "_", 1);
    Namer *names = &coreml_file(writer)->names;
    return namer_take_from(names, text_string(&stem), names->taken.count);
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

Operand *coreml_declare(Writer *writer, const char *name, Type type) {
    Operand *operand = NEW(writer->arena, Operand);
    *operand = (Operand){NEW(writer->arena, MilVariable), type};
    *operand->variable = (MilVariable){.name = name, .type = make_type(writer->arena, &type)};
    return operand;
}

Operand *coreml_emit(Writer *writer, const char *operation, const Type *types, int type_count,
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
    PUSH(arena, coreml_file(writer)->scope->block.operations, made);
    coreml_file(writer)->operator_count += count > 0;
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

Operand *coreml_emit_constant(Writer *writer, const char *operation, Type type,
                              const MilAttribute *attributes, size_t count) {
    Operand *result = coreml_emit(writer, operation, &type, 1, NULL, 0);
    MilOperation *made = coreml_last_operation(writer);
    PUSH_ALL(writer->arena, made->attributes, attributes, count);
    return result;
}

static Operand *emit_constant(Writer *writer, Type type, MilValue *value) {
    return coreml_emit_constant(writer, "const", type,
                                &(MilAttribute){.key = "val", .value = value}, 1);
}

static MilValue *blob_value(Writer *writer, const Type *type, const Tensor *tensor) {
    output_align(coreml_file(writer)->weights, BLOB_ALIGNMENT);
    uint64_t offset = output_size(coreml_file(writer)->weights);
    bool has_nibbles = element_bits(type->element) == 4;
    Tensor packed = has_nibbles ? tensor_to_nibbles(writer->context, tensor, 0) : *tensor;
    BlobRecord record = {BLOB_SENTINEL, data_types[type->element].blob_code, tensor_bytes(&packed),
                         offset + BLOB_ALIGNMENT, has_nibbles && tensor_count(tensor) % 2 ? 4 : 0};
    output_write(coreml_file(writer)->weights, &record, sizeof record);
    output_align(coreml_file(writer)->weights, BLOB_ALIGNMENT);
    tensor_write(&packed, coreml_file(writer)->weights);
    coreml_file(writer)->blob_count++;

    MilValue *value = NEW(writer->arena, MilValue);
    value->type = make_type(writer->arena, type);
    value->blob = NEW(writer->arena, MilBlob);
    value->blob->file_name = "@model_path/weights/weight.bin";
    value->blob->offset = (int64_t)offset;
    return value;
}

MilValue *coreml_stored_value(Writer *writer, const Tensor *tensor) {
    Arena *arena = writer->arena;
    Type type = type_of_tensor(tensor);
    size_t count = (size_t)tensor_count(tensor);
    if (data_types[type.element].blob_code &&
        (count >= FEWEST_IN_BLOB || element_bits(type.element) == 4)) {
        void **stored = contents_slot(coreml_file(writer)->blobs, tensor);
        return *stored = *stored ? *stored : blob_value(writer, &type, tensor);
    }

    MilValue *value = immediate_value(arena, &type);
    MilTensor *data = value->immediate->tensor;
    Element element = type.element == ELEMENT_INT32 ? ELEMENT_INT64 : type.element;
    size_t size = count * element_size(element);
    void *items = NEW_ARRAY(arena, int64_t, size / sizeof(int64_t) + 1);
    if (size)
        memcpy(items, tensor_array(arena, tensor, element), size);
    if (element == ELEMENT_FLOAT32) {
        data->floats = NEW(arena, MilFloats);
        data->floats->values = (ProtoFloats){items, count};
    } else if (element == ELEMENT_BOOL) {
        data->bools = NEW(arena, MilBools);
        data->bools->values = (ProtoBools){items, count};
    } else if (element == ELEMENT_INT64) {
        data->ints = NEW(arena, MilIntegers);
        data->ints->values = (ProtoIntegers){items, count};
    } else {
        data->bytes = NEW(arena, MilBytes);
        data->bytes->values.bytes = (Bytes){items, size};
    }
    return value;
}

static void require_int32(Writer *writer, const Tensor *tensor) {
    const int64_t *integers = tensor_array(writer->arena, tensor, ELEMENT_INT64);
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++)
        REQUIRE(writer->context, integers[i] >= INT32_MIN && integers[i] <= INT32_MAX,
                "Core ML computes in int32, which can't hold the constant %lld",
                (long long)integers[i]);
}

Operand *coreml_tensor(Writer *writer, const Tensor *tensor) {
    Element carrier = coreml_carrier(tensor->element);
    if (carrier == ELEMENT_INT32 && !element_holds(carrier, tensor->element))
        require_int32(writer, tensor);
    Tensor carried =
        tensor->element == carrier ? *tensor : tensor_converted(writer->context, tensor, carrier);
    return emit_constant(writer, type_of_tensor(&carried), coreml_stored_value(writer, &carried));
}

Operand *coreml_operand(Writer *writer, const Value *value) {
    if (!export_handle(writer, value))
        export_define(writer, value, coreml_tensor(writer, value->constant));
    return coreml_cast(writer, export_handle(writer, value), coreml_carrier(value->type.element));
}

Operand *coreml_input(Writer *writer, const Node *node, int index) {
    const Value *value = node_input(node, index);
    return value ? coreml_operand(writer, value) : NULL;
}

Operand *coreml_scalar(Writer *writer, Element element, double real) {
    uint64_t storage = 0;
    element_convert(element, &storage, ELEMENT_FLOAT64, &real, 1);
    return coreml_tensor(writer, &(Tensor){element, .data = &storage});
}

Operand *coreml_real(Writer *writer, double real) {
    return coreml_scalar(writer, coreml_file(writer)->real, real);
}

Operand *coreml_integer(Writer *writer, int integer) {
    return coreml_scalar(writer, ELEMENT_INT32, integer);
}

Operand *coreml_flag(Writer *writer, bool flag) {
    return coreml_scalar(writer, ELEMENT_BOOL, flag);
}

Operand *coreml_string(Writer *writer, const char *string) {
    return emit_constant(writer, (Type){ELEMENT_NONE}, coreml_string_value(writer->arena, string));
}

Operand *coreml_integers(Writer *writer, const int *integers, int count) {
    return coreml_tensor(writer, &(Tensor){ELEMENT_INT32, 1, {count}, {1}, integers});
}

Operand *coreml_axes(Writer *writer, Axes axes) {
    int list[MAX_RANK], count = axes_list(axes, list);
    return coreml_integers(writer, list, count);
}

Operand *coreml_cast(Writer *writer, Operand *x, Element element) {
    Type type = {element, x->type.shape};
    if (x->type.element == element)
        return x;
    return EMIT(writer, "cast", type, {"x", x},
                {"dtype", coreml_string(writer, data_types[element].name)});
}
