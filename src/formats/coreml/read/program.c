// Turns an ML Program into a source graph, and reads its constants.
#include "base/encoding.h"
#include "formats/coreml/read/reader.h"

#include <string.h>

enum { MOST_NUMBERS_IN_ATTRIBUTE = 32 };

typedef struct {
    Element element;
    int packed_bits; // 0 for whole bytes
} DataType;

static DataType data_type_of(Context *context, int64_t code) {
    static const DataType types[] = {
        [MIL_BOOL] = {ELEMENT_BOOL},       [MIL_FLOAT16] = {ELEMENT_FLOAT16},
        [MIL_FLOAT32] = {ELEMENT_FLOAT32}, [MIL_INT8] = {ELEMENT_INT8},
        [MIL_INT16] = {ELEMENT_INT16},     [MIL_INT32] = {ELEMENT_INT32},
        [MIL_INT64] = {ELEMENT_INT64},     [MIL_UINT8] = {ELEMENT_UINT8},
        [MIL_UINT16] = {ELEMENT_UINT16},   [MIL_UINT32] = {ELEMENT_UINT32},
        [MIL_INT4] = {ELEMENT_INT4, 4},    [MIL_UINT4] = {ELEMENT_UINT4, 4},
        [MIL_UINT1] = {ELEMENT_UINT8, 1},  [MIL_UINT2] = {ELEMENT_UINT8, 2},
        [MIL_UINT3] = {ELEMENT_UINT8, 3},  [MIL_UINT6] = {ELEMENT_UINT8, 6}};
    REQUIRE(context, code >= 0 && code < (int64_t)COUNT_OF(types) && types[code].element,
            "a constant has the data type %lld, which nnferry doesn't read", (long long)code);
    return types[code];
}

const uint8_t *coreml_unpack(Context *context, Bytes packed, int64_t count, int bits) {
    REQUIRE(context, packed.size == (uint64_t)(count * bits + 7) / 8,
            "%zu bytes are not %lld numbers of %d bits", packed.size, (long long)count, bits);
    uint8_t *numbers = NEW_ARRAY(context->arena, uint8_t, count);
    unsigned mask = (1U << bits) - 1;
    for (size_t i = 0; i < (size_t)count; i++) {
        size_t bit = i * (size_t)bits, at = bit / 8;
        unsigned pair =
            packed.data[at] | (at + 1 < packed.size ? (unsigned)packed.data[at + 1] << 8 : 0);
        numbers[i] = (uint8_t)(pair >> bit % 8 & mask);
    }
    return numbers;
}

static Bytes blob_bytes(CoremlReader *reader, const MilBlob *blob) {
    Context *context = reader->context;
    static const char prefix[] = "@model_path/";
    Bytes *file = map_get(&reader->files, blob->file_name);
    if (!file) {
        REQUIRE(context, string_starts_with(blob->file_name, prefix),
                "the weight file '%s' is not inside the package", blob->file_name);
        file = NEW(context->arena, Bytes);
        *file = file_map(context,
                         path_inside(context, reader->folder, blob->file_name + strlen(prefix)));
        map_put(&reader->files, blob->file_name, file);
    }
    BlobRecord record;
    memcpy(&record,
           bytes_slice(context, *file, (uint64_t)blob->offset, sizeof record, "a weight's record")
               .data,
           sizeof record);
    REQUIRE(context, record.sentinel == BLOB_SENTINEL,
            "the weight file has no record at offset %lld", (long long)blob->offset);
    return bytes_slice(context, *file, record.offset, record.size, "a weight");
}

static Tensor tensor_of(CoremlReader *reader, const MilValue *value) {
    Context *context = reader->context;
    const MilTensorType *type = value->type->tensor;
    const MilTensor *data = value->immediate->tensor;
    DataType data_type = data_type_of(context, type->data_type);
    Element element = data_type.element;
    int rank = rank_checked(context, (int64_t)type->dimensions.count);
    int64_t sizes[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = type->dimensions.items[axis].constant->size;
    if (value->has.blob || data->has.bytes) {
        Bytes bytes = value->has.blob ? blob_bytes(reader, value->blob) : data->bytes->values.bytes;
        if (data_type.packed_bits == 4)
            return tensor_from_nibbles(context, element, rank, sizes, bytes);
        if (data_type.packed_bits) {
            int64_t count = element_count_checked(context, rank, sizes);
            bytes =
                (Bytes){coreml_unpack(context, bytes, count, data_type.packed_bits), (size_t)count};
        }
        return tensor_borrow(context, element, rank, sizes, bytes);
    }
    if (data->has.floats)
        return tensor_borrow(context, ELEMENT_FLOAT32, rank, sizes,
                             PROTO_ARRAY_BYTES(data->floats->values));
    if (data->has.bools)
        return tensor_borrow(context, ELEMENT_BOOL, rank, sizes,
                             PROTO_ARRAY_BYTES(data->bools->values));
    const MilIntegers *integers = data->has.ints ? data->ints : data->long_ints;
    Tensor wide =
        tensor_borrow(context, ELEMENT_INT64, rank, sizes, PROTO_ARRAY_BYTES(integers->values));
    return tensor_borrow(context, element, rank, sizes,
                         (Bytes){tensor_array(context->arena, &wide, element),
                                 integers->values.count * element_size(element)});
}

static Value *find_constant(void *user, Scope *scope, const char *name) {
    CoremlReader *reader = user;
    const MilValue *value = map_get(&reader->constants, name);
    if (!value)
        return NULL;
    Tensor tensor = tensor_of(reader, value);
    Value *constant = build_constant(scope->builder, &tensor);
    if (tensor.element != ELEMENT_FLOAT16 || coreml_half(reader) == ELEMENT_FLOAT16)
        return constant;
    notice(reader->context, "the program's float16 is computed in float32");
    return build_cast(scope->builder, constant, ELEMENT_FLOAT32);
}

static bool is_numeric(const MilValue *value) {
    return value->type->has.tensor && value->type->tensor->data_type != MIL_STRING;
}

static void spell_out(CoremlReader *reader, const MilValue *value, SourceAttribute *attribute) {
    Arena *arena = reader->context->arena;
    const MilTensor *data = value->immediate->tensor;
    if (data->has.strings) {
        attribute->kind = SOURCE_STRINGS;
        attribute->strings = data->strings->values.items;
        attribute->count = data->strings->values.count;
    } else if (is_numeric(value) && !value->has.blob) {
        Tensor tensor = tensor_of(reader, value);
        if (tensor_count(&tensor) > MOST_NUMBERS_IN_ATTRIBUTE)
            return;
        attribute->kind = SOURCE_NUMBERS;
        attribute->count = (size_t)tensor_count(&tensor);
        if (element_is_float(tensor.element))
            attribute->reals = tensor_array(arena, &tensor, ELEMENT_FLOAT64);
        else
            attribute->integers = tensor_array(arena, &tensor, ELEMENT_INT64);
    }
}

static void add_argument(CoremlReader *reader, SourceNode *node, const char *key,
                         const MilBinding *bindings, size_t count) {
    Arena *arena = reader->context->arena;
    CoremlArgument *argument = NEW(arena, CoremlArgument);
    argument->first = (int)node->inputs.count;
    for (size_t i = 0; i < count; i++) {
        const char *name = bindings[i].name;
        if (bindings[i].has.value) {
            name = string_format(arena, "constant %zu", reader->constants.count);
            map_put(&reader->constants, name, bindings[i].value);
        }
        argument->constant = map_get(&reader->constants, name);
        if (!argument->constant || is_numeric(argument->constant))
            PUSH(arena, node->inputs, name);
    }
    argument->count = (int)node->inputs.count - argument->first;
    SourceAttribute attribute = {key, SOURCE_OTHER, .other = argument};
    if (count == 1 && argument->constant)
        spell_out(reader, argument->constant, &attribute);
    PUSH(arena, node->attributes, attribute);
}

static SourceGraph describe_block(CoremlReader *reader, const MilBlock *block);

static void need_if_outer(CoremlReader *reader, SourceNode *node, Map *known, const char *name) {
    if (!map_get(known, name) && !map_get(&reader->constants, name))
        PUSH(reader->context->arena, node->also_needs, name);
    map_put(known, name, name);
}

// The node needs every outer variable that one of its blocks reads.
static void add_block(CoremlReader *reader, SourceNode *node, CoremlBlocks *blocks,
                      const MilBlock *block) {
    SourceGraph graph = describe_block(reader, block);
    PUSH(reader->context->arena, *blocks, (CoremlBlock){block, graph});
    Map known = {.arena = arena_create(reader->context)};
    for (size_t i = 0; i < block->inputs.count; i++)
        map_put(&known, block->inputs.items[i].name, block);
    for (size_t place = 0; place < graph.node_count; place++) {
        const SourceNode *inner = &graph.nodes[place];
        for (size_t i = 0; i < inner->inputs.count; i++)
            need_if_outer(reader, node, &known, inner->inputs.items[i]);
        for (size_t i = 0; i < inner->also_needs.count; i++)
            need_if_outer(reader, node, &known, inner->also_needs.items[i]);
        for (size_t i = 0; i < inner->outputs.count; i++)
            map_put(&known, inner->outputs.items[i], block);
    }
    for (size_t i = 0; i < block->outputs.count; i++)
        need_if_outer(reader, node, &known, block->outputs.items[i]);
    arena_destroy(known.arena);
}

static SourceNode describe_operation(CoremlReader *reader, const MilOperation *operation) {
    CoremlBlocks *blocks = NEW(reader->context->arena, CoremlBlocks);
    SourceNode node = {.operation = operation->type, .data = blocks};
    for (size_t i = 0; i < operation->blocks.count; i++)
        add_block(reader, &node, blocks, &operation->blocks.items[i]);
    for (size_t i = 0; i < operation->outputs.count; i++)
        PUSH(reader->context->arena, node.outputs, operation->outputs.items[i].name);
    FOR_EACH_ITEM (const MilInput, input, operation->inputs)
        add_argument(reader, &node, input->key, input->value->bindings.items,
                     input->value->bindings.count);
    // Compressed weights have their arguments here.
    FOR_EACH_ITEM (const MilAttribute, attribute, operation->attributes) {
        if (!string_equal(attribute->key, "name"))
            add_argument(reader, &node, attribute->key,
                         &(MilBinding){.value = attribute->value, .has.value = true}, 1);
    }
    coreml_follow_state(reader, &node);
    return node;
}

static const MilValue *constant_of(const MilOperation *operation) {
    if (string_equal(operation->type, "const") && operation->outputs.count == 1)
        for (size_t i = 0; i < operation->attributes.count; i++)
            if (string_equal(operation->attributes.items[i].key, "val"))
                return operation->attributes.items[i].value;
    return NULL;
}

static const MilBlock *block_of(Context *context, const MilProgram *program, const char *name) {
    for (size_t i = 0; i < program->functions.count; i++) {
        const MilFunction *function = program->functions.items[i].value;
        for (size_t j = 0; j < function->blocks.count; j++)
            if (string_equal(program->functions.items[i].key, name) &&
                string_equal(function->blocks.items[j].key, function->opset))
                return function->blocks.items[j].value;
    }
    fail(context, "the program has no function called '%s'", name);
}

static void expose_arguments(Import *import) {
    FOR_EACH_ITEM (SourceAttribute, attribute, import->node->attributes) {
        const CoremlArgument *argument = attribute->other;
        if (argument->count)
            attribute->value =
                value_bundle(import->context, import->inputs + argument->first, argument->count);
    }
}

static SourceGraph describe_block(CoremlReader *reader, const MilBlock *block) {
    static const ImportRow *const tables[] = {COREML_PROGRAM_TABLES, NULL};
    SourceGraph graph = {NEW_ARRAY(reader->context->arena, SourceNode, block->operations.count),
                         0,
                         tables,
                         reader,
                         .find = find_constant,
                         .expose = expose_arguments};
    reader->depth++;
    FOR_EACH_ITEM (const MilOperation, operation, block->operations) {
        const MilValue *constant = constant_of(operation);
        if (constant)
            map_put(&reader->constants, operation->outputs.items[0].name, constant);
        else
            graph.nodes[graph.node_count++] = describe_operation(reader, operation);
    }
    reader->depth--;
    return graph;
}

void coreml_read_program(CoremlReader *reader) {
    const CoremlFunction *function = reader->interface;
    const MilBlock *block =
        block_of(reader->context, reader->model->program, function->name ? function->name : "main");
    FOR_EACH_ITEM (const CoremlFeature, feature, function->inputs) {
        Value *input = coreml_read_input(reader, feature);
        scope_define(reader->scope, feature->name,
                     feature->type->has.image ? build_unsqueeze(reader->builder, input, AXIS(0))
                                              : input);
    }
    SourceGraph graph = describe_block(reader, block);
    coreml_declare_states(reader);
    Strings wanted = coreml_wanted(reader);
    Values outputs = source_import(reader->reading, &graph, reader->scope, wanted);
    source_import_state(reader->reading, &graph, reader->scope);
    coreml_finish(reader, wanted, outputs);
}

Values coreml_argument_list(Import *import, const char *name) {
    const SourceAttribute *attribute = import_attribute(import, name);
    const CoremlArgument *argument = attribute ? attribute->other : NULL;
    Values values = {0};
    for (int i = 0; argument && i < argument->count; i++) {
        Value *x = import_input(import, argument->first + i);
        x = x->type.quantization ? BUILD(import->builder, OP_REINTERPRET, x) : x;
        PUSH(import->context->arena, values, x);
    }
    return values;
}

Value *coreml_optional(Import *import, const char *name) {
    Values values = coreml_argument_list(import, name);
    return values.count ? values.items[0] : NULL;
}

Value *coreml_argument(Import *import, const char *name) {
    Value *value = coreml_optional(import, name);
    REQUIRE(import->context, value, "the argument '%s' is missing", name);
    return value;
}

DimList coreml_argument_dims(Import *import, const char *name, int count) {
    DimList dims = build_contents(import->builder, coreml_argument(import, name), ANY_INTEGER);
    REQUIRE(import->context, count < 0 || dims.count == count, "'%s' has %d numbers instead of %d",
            name, dims.count, count);
    return dims;
}

Shape coreml_argument_shape(Import *import, const char *name) {
    return shape_of_list(import->context, coreml_argument_dims(import, name, -1));
}

Axes coreml_argument_axes(Import *import, int rank) {
    Integers axes = import_integers(import, "axes");
    return axes.count ? axes_checked(import->context, axes.items, axes.count, rank)
                      : axes_range(0, rank);
}
