// From a model in memory to a file. Weights stay views until they are streamed out.
#include "base/encoding.h"
#include "base/map.h"
#include "export/contents.h"
#include "formats/tflite/model.h"
#include "wire/flat_builder.h"

enum {
    SCHEMA_VERSION = 3,
    DATA_ALIGNMENT = 16,       // what the schema demands
    WEIGHT_ALIGNMENT = 64,     // a cache line
    SMALLEST_WEIGHT = 1 << 12, // less is not worth aligning further, or appending
    HIGHEST_DEPRECATED_CODE = 127,
};

typedef struct {
    Context *context;
    Arena *arena;
    FlatBuilder *flat;
    VECTOR(const Tensor *) buffers; // the first is the empty one
    Map contents;                   // the index of each
    FlatObjects codes;
    Map code_indices;
    Map quantizations; // the FlatObject for each, which signatures share
} Serializer;

static FlatObject make_list(Serializer *serializer, FlatObjects objects) {
    return flat_make_vector(serializer->flat, objects.items, objects.count);
}

static FlatObject make_integers(Serializer *serializer, const int32_t *integers, size_t count) {
    return flat_make_numbers(serializer->flat, ELEMENT_INT32, ELEMENT_INT32, integers, count);
}

static void set_string(Serializer *serializer, FlatFields *fields, int slot, const char *string) {
    if (string)
        flat_set_object(fields, slot, flat_make_string(serializer->flat, string));
}

static const Tensor *tensor_of_bytes(Serializer *serializer, Bytes bytes) {
    Tensor *tensor = NEW(serializer->arena, Tensor);
    *tensor = tensor_borrow(serializer->context, ELEMENT_UINT8, 1, &(int64_t){(int64_t)bytes.size},
                            bytes);
    return tensor;
}

static size_t buffer_index(Serializer *serializer, const Tensor *tensor) {
    if (!tensor || tensor_count(tensor) == 0)
        return 0;
    if (element_bits(tensor->element) == 4) {
        Tensor packed = tensor_to_nibbles(serializer->context, tensor, 0);
        tensor = COPY_ARRAY(serializer->arena, Tensor, &packed, 1);
    }
    void **index = contents_slot(&serializer->contents, tensor);
    if (!*index) {
        *index = COPY_ARRAY(serializer->arena, size_t, &serializer->buffers.count, 1);
        PUSH(serializer->arena, serializer->buffers, tensor);
    }
    return *(size_t *)*index;
}

static FlatObject make_quantization(Serializer *serializer, const Quantization *quantization) {
    FlatBuilder *flat = serializer->flat;
    size_t count = quantization->count;
    FlatObject **made = (FlatObject **)map_slot(&serializer->quantizations, KEY_OF(quantization));
    if (*made)
        return **made;
    FlatFields fields = {0};
    flat_set_object(
        &fields, QUANTIZATION_SCALE,
        flat_make_numbers(flat, ELEMENT_FLOAT32, ELEMENT_FLOAT32, quantization->scales, count));
    flat_set_object(
        &fields, QUANTIZATION_ZERO_POINT,
        flat_make_numbers(flat, ELEMENT_INT64, ELEMENT_INT32, quantization->zero_points, count));
    flat_set_integer(&fields, QUANTIZATION_QUANTIZED_DIMENSION, ELEMENT_INT32,
                     MAXIMUM(quantization->axis, 0), 0);
    *made = NEW(serializer->arena, FlatObject);
    return **made = flat_make_table(flat, &fields);
}

// A free size is 1 in the shape and -1 in its signature.
static void set_shape(Serializer *serializer, FlatFields *fields, const TfliteTensor *tensor) {
    const Shape *shape = &tensor->type.shape;
    int32_t sizes[MAX_RANK], signature[MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim dim = shape->dims[axis];
        REQUIRE(serializer->context, !dim_is_known(dim) || dim_value(dim) <= INT32_MAX,
                "'%s' is %s, and TFLite's sizes end at 2^31",
                tensor->name ? tensor->name : "a tensor",
                type_text(serializer->context, &tensor->type));
        signature[axis] = dim_is_known(dim) ? (int32_t)dim_value(dim) : -1;
        sizes[axis] = dim_is_known(dim) ? signature[axis] : 1;
    }
    flat_set_object(fields, TENSOR_SHAPE, make_integers(serializer, sizes, (size_t)shape->rank));
    if (!shape_is_known(shape))
        flat_set_object(fields, TENSOR_SHAPE_SIGNATURE,
                        make_integers(serializer, signature, (size_t)shape->rank));
    flat_set_integer(fields, TENSOR_HAS_RANK, ELEMENT_BOOL, true, false);
}

static FlatObject make_blocks(Serializer *serializer, const TfliteTensor *tensor) {
    FlatFields details = {0}, fields = {0};
    flat_set_integer(&details, BLOCKWISE_SCALES, ELEMENT_INT32, tensor->index, 0);
    flat_set_integer(&details, BLOCKWISE_ZERO_POINTS, ELEMENT_INT32, -1, 0);
    flat_set_integer(&details, BLOCKWISE_BLOCK_SIZE, ELEMENT_INT32,
                     tensor->type.quantization->block_size, 0);
    flat_set_integer(&fields, QUANTIZATION_DETAILS_TYPE, ELEMENT_UINT8, DETAILS_BLOCKWISE, 0);
    flat_set_object(&fields, QUANTIZATION_DETAILS, flat_make_table(serializer->flat, &details));
    return flat_make_table(serializer->flat, &fields);
}

static bool has_blocks(const TfliteTensor *tensor) {
    return tensor->type.quantization && tensor->type.quantization->block_size;
}

static FlatObject make_tensor(Serializer *serializer, const TfliteTensor *tensor) {
    FlatFields fields = {0};
    set_shape(serializer, &fields, tensor);
    flat_set_integer(
        &fields, TENSOR_TYPE, ELEMENT_INT8,
        tensor->type.element ? tflite_tensor_type(tensor->type.element) : tensor->tensor_type, 0);
    flat_set_integer(&fields, TENSOR_BUFFER, ELEMENT_UINT32,
                     (int64_t)buffer_index(serializer, tensor->data), 0);
    set_string(serializer, &fields, TENSOR_NAME,
               tensor->name ? tensor->name
                            : string_format(serializer->arena, "#%d", tensor->index - 1));
    if (tensor->type.quantization)
        flat_set_object(&fields, TENSOR_QUANTIZATION,
                        has_blocks(tensor)
                            ? make_blocks(serializer, tensor)
                            : make_quantization(serializer, tensor->type.quantization));
    flat_set_integer(&fields, TENSOR_IS_VARIABLE, ELEMENT_BOOL, tensor->is_variable, false);
    return flat_make_table(serializer->flat, &fields);
}

// The scales of blocks are a tensor of their own, which comes just after the one that they are for.
static FlatObject make_block_scales(Serializer *serializer, const TfliteTensor *tensor) {
    const Quantization *blocks = tensor->type.quantization;
    int64_t rows = tensor->data->sizes[0], sizes[] = {rows, (int64_t)blocks->count / rows};
    Tensor scales =
        tensor_borrow(serializer->context, ELEMENT_FLOAT32, 2, sizes,
                      (Bytes){(const uint8_t *)blocks->scales, blocks->count * sizeof(float)});
    scales = tensor_halved(serializer->context, &scales);
    return make_tensor(serializer,
                       &(TfliteTensor){.type = type_of_tensor(&scales),
                                       .data = COPY_ARRAY(serializer->arena, Tensor, &scales, 1),
                                       .index = tensor->index + 1});
}

// A vector of the places of `tensors` among those `made`, which grow by the new ones.
static FlatObject make_references(Serializer *serializer, FlatObjects *made,
                                  TfliteTensors tensors) {
    int32_t *indices = NEW_ARRAY(serializer->arena, int32_t, tensors.count);
    for (size_t i = 0; i < tensors.count; i++) {
        TfliteTensor *tensor = tensors.items[i];
        if (tensor && !tensor->index) {
            tensor->index = (int)made->count + 1;
            FlatObject object = make_tensor(serializer, tensor);
            PUSH(serializer->arena, *made, object);
            if (has_blocks(tensor))
                PUSH(serializer->arena, *made, make_block_scales(serializer, tensor));
        }
        indices[i] = tensor ? tensor->index - 1 : -1;
    }
    return make_integers(serializer, indices, tensors.count);
}

static size_t code_index(Serializer *serializer, const TfliteOperator *operation) {
    int version = tflite_operator_version(operation);
    int32_t builtin_key[] = {0, operation->builtin, version}; // no name begins with a zero
    Bytes key =
        operation->custom_code ? bytes_of_string(operation->custom_code) : KEY_OF(builtin_key);
    void **slot = map_slot(&serializer->code_indices, key);
    if (!*slot) {
        FlatFields fields = {0};
        flat_set_integer(&fields, OPERATOR_CODE_DEPRECATED_BUILTIN_CODE, ELEMENT_INT8,
                         MINIMUM((int)operation->builtin, HIGHEST_DEPRECATED_CODE), 0);
        set_string(serializer, &fields, OPERATOR_CODE_CUSTOM_CODE, operation->custom_code);
        flat_set_integer(&fields, OPERATOR_CODE_VERSION, ELEMENT_INT32, version, 1);
        flat_set_integer(&fields, OPERATOR_CODE_BUILTIN_CODE, ELEMENT_INT32, operation->builtin, 0);
        *slot = COPY_ARRAY(serializer->arena, size_t, &serializer->codes.count, 1);
        PUSH(serializer->arena, serializer->codes, flat_make_table(serializer->flat, &fields));
    }
    return *(const size_t *)*slot;
}

static FlatObject make_options(Serializer *serializer, const OptionTable *table,
                               const BuiltinOptions *options) {
    FlatFields fields = {0};
    for (int slot = 0; slot < table->field_count; slot++) {
        const OptionField *field = &table->fields[slot];
        const void *stored = (const char *)options + field->offset;
        if (field->kind == OPTION_BYTE)
            flat_set_integer(&fields, slot, ELEMENT_INT8, *(const int8_t *)stored,
                             field->otherwise);
        else if (field->kind == OPTION_INT)
            flat_set_integer(&fields, slot, ELEMENT_INT32, *(const int32_t *)stored,
                             field->otherwise);
        else if (field->kind == OPTION_FLOAT)
            flat_set_real(&fields, slot, ELEMENT_FLOAT32, *(const float *)stored, field->otherwise);
        else if (field->kind == OPTION_STRING)
            set_string(serializer, &fields, slot, *(const char *const *)stored);
        // Whatever a vector could say is given as an operand.
    }
    return flat_make_table(serializer->flat, &fields);
}

static FlatObject make_operator(Serializer *serializer, FlatObjects *tensors,
                                const TfliteOperator *operation) {
    FlatFields fields = {0};
    flat_set_integer(&fields, OPERATOR_OPCODE_INDEX, ELEMENT_UINT32,
                     (int64_t)code_index(serializer, operation), 0);
    flat_set_object(&fields, OPERATOR_INPUTS,
                    make_references(serializer, tensors, operation->inputs));
    flat_set_object(&fields, OPERATOR_OUTPUTS,
                    make_references(serializer, tensors, operation->outputs));
    if (operation->intermediates.count)
        flat_set_object(&fields, OPERATOR_INTERMEDIATES,
                        make_references(serializer, tensors, operation->intermediates));
    const OptionTable *table = tflite_builtin(operation->builtin)->options;
    if (table->field_count) {
        flat_set_integer(&fields, OPERATOR_BUILTIN_OPTIONS_TYPE, ELEMENT_UINT8, table->union_type,
                         0);
        flat_set_object(&fields, OPERATOR_BUILTIN_OPTIONS,
                        make_options(serializer, table, &operation->options));
    }
    if (operation->custom_options.size)
        flat_set_object(&fields, OPERATOR_CUSTOM_OPTIONS,
                        flat_make_blob(serializer->flat,
                                       tensor_of_bytes(serializer, operation->custom_options),
                                       DATA_ALIGNMENT));
    return flat_make_table(serializer->flat, &fields);
}

static FlatObject make_subgraph(Serializer *serializer, const TfliteSubgraph *subgraph) {
    FlatObjects tensors = {0}, operations = {0};
    FlatFields fields = {0};
    flat_set_object(&fields, SUB_GRAPH_INPUTS,
                    make_references(serializer, &tensors, subgraph->inputs));
    for (size_t i = 0; i < subgraph->operators.count; i++)
        PUSH(serializer->arena, operations,
             make_operator(serializer, &tensors, subgraph->operators.items[i]));
    flat_set_object(&fields, SUB_GRAPH_OUTPUTS,
                    make_references(serializer, &tensors, subgraph->outputs));
    flat_set_object(&fields, SUB_GRAPH_TENSORS, make_list(serializer, tensors));
    flat_set_object(&fields, SUB_GRAPH_OPERATORS, make_list(serializer, operations));
    set_string(serializer, &fields, SUB_GRAPH_NAME, subgraph->name);
    return flat_make_table(serializer->flat, &fields);
}

static FlatObject make_aliases(Serializer *serializer, TfliteAliases aliases) {
    FlatObjects made = {0};
    for (size_t i = 0; i < aliases.count; i++) {
        FlatFields fields = {0};
        set_string(serializer, &fields, TENSOR_MAP_NAME, aliases.items[i].name);
        flat_set_integer(&fields, TENSOR_MAP_TENSOR_INDEX, ELEMENT_UINT32,
                         aliases.items[i].tensor->index - 1, 0);
        PUSH(serializer->arena, made, flat_make_table(serializer->flat, &fields));
    }
    return make_list(serializer, made);
}

static FlatObject make_signature(Serializer *serializer, const TfliteSignature *signature) {
    FlatFields fields = {0};
    flat_set_object(&fields, SIGNATURE_DEF_INPUTS, make_aliases(serializer, signature->inputs));
    flat_set_object(&fields, SIGNATURE_DEF_OUTPUTS, make_aliases(serializer, signature->outputs));
    set_string(serializer, &fields, SIGNATURE_DEF_SIGNATURE_KEY, signature->key);
    flat_set_integer(&fields, SIGNATURE_DEF_SUBGRAPH_INDEX, ELEMENT_UINT32, signature->subgraph, 0);
    return flat_make_table(serializer->flat, &fields);
}

static FlatObject make_metadata(Serializer *serializer, const Metadata *metadata) {
    FlatFields fields = {0};
    set_string(serializer, &fields, METADATA_NAME, metadata->name);
    flat_set_integer(&fields, METADATA_BUFFER, ELEMENT_UINT32,
                     (int64_t)buffer_index(serializer, tensor_of_bytes(serializer, metadata->data)),
                     0);
    return flat_make_table(serializer->flat, &fields);
}

// Where a FlatBuffer can't hold them all, the weights follow it and are found by their offsets.
static FlatObject make_buffers(Serializer *serializer) {
    size_t count = serializer->buffers.count;
    uint64_t size = flat_size(serializer->flat);
    for (size_t i = 1; i < count; i++)
        size += tensor_bytes(serializer->buffers.items[i]) + (size_t)2 * WEIGHT_ALIGNMENT;
    size_t smallest_appended = size > FLAT_MAX_SIZE - SMALLEST_WEIGHT ? SMALLEST_WEIGHT : SIZE_MAX;

    FlatObject *made = NEW_ARRAY(serializer->arena, FlatObject, count);
    made[0] = flat_make_table(serializer->flat, &(FlatFields){0});
    for (int appends = 0; appends <= 1; appends++) {
        for (size_t i = 1; i < count; i++) {
            const Tensor *tensor = serializer->buffers.items[i];
            size_t bytes = tensor_bytes(tensor);
            if ((bytes >= smallest_appended) != appends)
                continue;
            size_t alignment = bytes >= SMALLEST_WEIGHT ? WEIGHT_ALIGNMENT : DATA_ALIGNMENT;
            FlatFields fields = {0};
            if (appends) {
                flat_set_file_offset(&fields, BUFFER_OFFSET,
                                     flat_append(serializer->flat, tensor, alignment));
                flat_set_integer(&fields, BUFFER_SIZE, ELEMENT_UINT64, (int64_t)bytes, 0);
            } else {
                flat_set_object(&fields, BUFFER_DATA,
                                flat_make_blob(serializer->flat, tensor, alignment));
            }
            made[i] = flat_make_table(serializer->flat, &fields);
        }
    }
    return flat_make_vector(serializer->flat, made, count);
}

void tflite_serialize(const TfliteModel *model, Output *output) {
    Context *context = output_context(output);
    Arena *arena = arena_create(context);
    Serializer serializer = {context,
                             arena,
                             flat_builder_create(arena),
                             .contents.arena = arena,
                             .code_indices.arena = arena,
                             .quantizations = {arena}};
    PUSH(arena, serializer.buffers, NULL);

    FlatObjects subgraphs = {0}, signatures = {0}, metadata = {0};
    for (size_t i = 0; i < model->subgraphs.count; i++)
        PUSH(arena, subgraphs, make_subgraph(&serializer, model->subgraphs.items[i]));
    for (size_t i = 0; i < model->signatures.count; i++)
        PUSH(arena, signatures, make_signature(&serializer, &model->signatures.items[i]));
    for (size_t i = 0; i < model->metadata.count; i++)
        PUSH(arena, metadata, make_metadata(&serializer, &model->metadata.items[i]));

    FlatFields fields = {0};
    flat_set_integer(&fields, MODEL_VERSION, ELEMENT_UINT32, model->is_circle ? 0 : SCHEMA_VERSION,
                     0);
    flat_set_object(&fields, MODEL_OPERATOR_CODES, make_list(&serializer, serializer.codes));
    flat_set_object(&fields, MODEL_SUBGRAPHS, make_list(&serializer, subgraphs));
    set_string(&serializer, &fields, MODEL_DESCRIPTION, "Converted by nnferry.");
    if (metadata.count)
        flat_set_object(&fields, MODEL_METADATA, make_list(&serializer, metadata));
    flat_set_object(&fields, MODEL_SIGNATURE_DEFS, make_list(&serializer, signatures));
    flat_set_object(&fields, MODEL_BUFFERS, make_buffers(&serializer));
    flat_write(serializer.flat, flat_make_table(serializer.flat, &fields),
               model->is_circle ? CIRCLE_IDENTIFIER : TFLITE_IDENTIFIER, output);
    tflite_archive_append(model, output);
    arena_destroy(arena);
}
