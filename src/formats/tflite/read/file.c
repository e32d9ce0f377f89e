// From a file to a model in memory. Weights are borrowed.
#include "base/encoding.h"
#include "formats/tflite/model.h"

#include <inttypes.h>

enum { HIGHEST_SCHEMA_VERSION = 3 };

typedef struct {
    Context *context;
    Arena *arena;
    Bytes file;
    FlatVector buffers, codes;
    size_t budget;
} Parser;

// Tables can share what they refer to, so a small file could describe a huge model.
static void spend(Parser *parser, size_t count) {
    REQUIRE(parser->context, count <= parser->budget,
            "the file describes more than it can hold, so it is damaged");
    parser->budget -= count;
}

static Bytes buffer_bytes(Parser *parser, int64_t index) {
    if (index == 0 && parser->buffers.count == 0)
        return (Bytes){0};
    FlatTable buffer = flat_table_at(parser->buffers, index);
    int64_t offset = flat_integer(buffer, BUFFER_OFFSET, ELEMENT_UINT64, 0);
    if (offset == 0 || offset == 1) // both stand for none
        return flat_bytes(buffer, BUFFER_DATA);
    return bytes_slice(parser->context, parser->file, (uint64_t)offset,
                       (uint64_t)flat_integer(buffer, BUFFER_SIZE, ELEMENT_UINT64, 0),
                       "an appended buffer");
}

static void parse_shape(Parser *parser, FlatTable table, TfliteTensor *tensor) {
    Tensor sizes = flat_numbers(table, TENSOR_SHAPE, ELEMENT_INT32);
    Tensor signature = flat_numbers(table, TENSOR_SHAPE_SIGNATURE, ELEMENT_INT32);
    Shape *shape = &tensor->type.shape;
    shape->rank = rank_checked(parser->context, sizes.sizes[0]);
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = tensor_integer(&sizes, axis);
        if (size < 0 || (signature.sizes[0] == shape->rank && tensor_integer(&signature, axis) < 0))
            tensor->free_axes |= AXIS(axis);
        shape->dims[axis] = dim_of(size < 0 ? 1 : size);
    }
}

static const Quantization *parse_scales(Parser *parser, FlatTable table, const Type *type) {
    // A channel of zero weights may have a scale of zero. Any small one means the same.
    static const float stand_in = 1e-20F;
    Tensor stored_scales = flat_numbers(table, QUANTIZATION_SCALE, ELEMENT_FLOAT32);
    Tensor stored_points = flat_numbers(table, QUANTIZATION_ZERO_POINT, ELEMENT_INT64);
    size_t count = (size_t)stored_scales.sizes[0], point_count = (size_t)stored_points.sizes[0];
    if (!element_is_integer(type->element) || count == 0 ||
        (count == 1 && tensor_real(&stored_scales, 0) == 0))
        return NULL;
    REQUIRE(parser->context, point_count <= 1 || point_count == count,
            "it has %zu scales but %zu zero points", count, point_count);
    spend(parser, count / 16);
    float *scales = NEW_ARRAY(parser->arena, float, count);
    int32_t *zero_points = NEW_ARRAY(parser->arena, int32_t, count);
    tensor_copy_to(&stored_scales, scales);
    for (size_t i = 0; i < count; i++) {
        scales[i] = scales[i] == 0 ? stand_in : scales[i];
        if (point_count)
            zero_points[i] = checked_int(
                parser->context, tensor_integer(&stored_points, point_count > 1 ? (int64_t)i : 0));
    }
    // Some converters give a bias the axis of its weights.
    int64_t axis = type->shape.rank == 1
                       ? 0
                       : flat_integer(table, QUANTIZATION_QUANTIZED_DIMENSION, ELEMENT_INT32, 0);
    return quantization_create(
        parser->context,
        &(Quantization){type->element,
                        count > 1 ? axis_checked(parser->context, axis, type->shape.rank) : -1,
                        .count = count, .scales = scales, .zero_points = zero_points});
}

static void parse_data(Parser *parser, FlatTable table, TfliteTensor *tensor) {
    Context *context = parser->context;
    REQUIRE(context, !flat_integer(table, TENSOR_EXTERNAL_BUFFER, ELEMENT_UINT8, 0),
            "its data is compressed or lies in another file, which nnferry can't read");
    Bytes bytes = buffer_bytes(parser, flat_integer(table, TENSOR_BUFFER, ELEMENT_UINT32, 0));
    bool is_sparse = flat_has(table, TENSOR_SPARSITY);
    Type stored = tensor->type, *type = &stored;
    if (bytes.size && tensor->tensor_type == TENSOR_TYPE_COMPLEX64) { // kept as pairs of parts
        stored.element = ELEMENT_FLOAT32;
        shape_append(context, &stored.shape, dim_of(2));
    }
    if ((!bytes.size && !is_sparse) || stored.element == ELEMENT_NONE)
        return;
    int64_t sizes[MAX_RANK];
    shape_required(context, &type->shape, sizes, "a constant");
    Tensor *data = NEW(parser->arena, Tensor);

    if (is_sparse)
        *data = tflite_densify(context, type, bytes, flat_table(table, TENSOR_SPARSITY));
    else if (element_bits(type->element) == 4)
        *data = tensor_from_nibbles(context, type->element, type->shape.rank, sizes, bytes);
    else
        *data = tensor_borrow(context, type->element, type->shape.rank, sizes, bytes);
    buffer_retain(data->buffer); // a subgraph may be built more than once
    tensor->data = data;
    tensor->free_axes = 0;
}

static TfliteTensor *parse_tensor(Parser *parser, FlatTable table) {
    TfliteTensor *tensor = NEW(parser->arena, TfliteTensor);
    parser->context->location.node = tensor->name = flat_string(table, TENSOR_NAME);
    tensor->tensor_type = (int)flat_integer(table, TENSOR_TYPE, ELEMENT_INT8, 0);
    tensor->type.element = tflite_element(tensor->tensor_type);
    tensor->is_variable = flat_integer(table, TENSOR_IS_VARIABLE, ELEMENT_BOOL, false);
    parse_shape(parser, table, tensor);
    tensor->type.quantization =
        parse_scales(parser, flat_table(table, TENSOR_QUANTIZATION), &tensor->type);
    parse_data(parser, table, tensor);
    parser->context->location.node = NULL;
    return tensor;
}

static TfliteTensor *tensor_at(Parser *parser, const TfliteSubgraph *subgraph, int64_t index) {
    REQUIRE(parser->context, index >= 0 && (size_t)index < subgraph->tensors.count,
            "it refers to tensor %" PRId64 " of %zu, so the file is damaged", index,
            subgraph->tensors.count);
    return subgraph->tensors.items[index];
}

// The scales of blocks along the last axis are tensors themselves.
static void parse_blocks(Parser *parser, FlatTable table, const TfliteSubgraph *subgraph,
                         TfliteTensor *tensor) {
    Context *context = parser->context;
    int64_t kind = flat_integer(table, QUANTIZATION_DETAILS_TYPE, ELEMENT_UINT8, 0);
    if (!kind)
        return;
    REQUIRE(context, kind == DETAILS_BLOCKWISE && tensor->type.shape.rank > 0,
            "'%s' has a kind of quantization that nnferry doesn't know", tensor->name);
    FlatTable details = flat_table(table, QUANTIZATION_DETAILS);
    const Tensor *scales =
        tensor_at(parser, subgraph, flat_integer(details, BLOCKWISE_SCALES, ELEMENT_INT32, 0))
            ->data;
    int64_t point_index = flat_integer(details, BLOCKWISE_ZERO_POINTS, ELEMENT_INT32, 0);
    const Tensor *points = point_index < 0 ? NULL : tensor_at(parser, subgraph, point_index)->data;
    REQUIRE(context,
            scales && (point_index < 0 || (points && tensor_count(points) == tensor_count(scales))),
            "the scales of '%s' are damaged", tensor->name);
    spend(parser, (size_t)tensor_count(scales) / 16);
    Quantization blocks = {tensor->type.element,
                           tensor->type.shape.rank - 1,
                           (int)flat_integer(details, BLOCKWISE_BLOCK_SIZE, ELEMENT_INT32, 0),
                           (size_t)tensor_count(scales),
                           tensor_array(parser->arena, scales, ELEMENT_FLOAT32),
                           points ? tensor_array(parser->arena, points, ELEMENT_INT32) : NULL};
    tensor->type.quantization = quantization_create(context, &blocks);
}

static TfliteTensors parse_references(Parser *parser, const TfliteSubgraph *subgraph,
                                      FlatTable table, int slot, bool may_be_absent) {
    Tensor indices = flat_numbers(table, slot, ELEMENT_INT32);
    size_t count = (size_t)indices.sizes[0];
    spend(parser, count);
    TfliteTensors tensors = {NEW_ARRAY(parser->arena, TfliteTensor *, count), count, count};
    for (size_t i = 0; i < count; i++) {
        int64_t index = tensor_integer(&indices, (int64_t)i);
        tensors.items[i] = index == -1 && may_be_absent ? NULL : tensor_at(parser, subgraph, index);
    }
    return tensors;
}

static void parse_option(Parser *parser, FlatTable table, int slot, const OptionField *field,
                         BuiltinOptions *options) {
    void *stored = (char *)options + field->offset;
    if (field->kind == OPTION_BYTE) {
        *(int8_t *)stored = (int8_t)flat_integer(table, slot, ELEMENT_INT8, field->otherwise);
    } else if (field->kind == OPTION_INT) {
        *(int32_t *)stored = (int32_t)flat_integer(table, slot, ELEMENT_INT32, field->otherwise);
    } else if (field->kind == OPTION_FLOAT) {
        *(float *)stored = (float)flat_real(table, slot, ELEMENT_FLOAT32, field->otherwise);
    } else if (field->kind == OPTION_STRING) {
        *(const char **)stored = flat_string(table, slot);
    } else if (flat_has(table, slot)) {
        Tensor numbers =
            flat_numbers(table, slot, field->kind == OPTION_INTS ? ELEMENT_INT32 : ELEMENT_FLOAT32);
        *(const Tensor **)stored = COPY_ARRAY(parser->arena, Tensor, &numbers, 1);
    }
}

// Like the runtime, it takes options of the wrong type for none.
static void parse_options(Parser *parser, FlatTable table, TfliteOperator *operation) {
    const BuiltinInfo *info = tflite_builtin(operation->builtin);
    operation->stablehlo_options = flat_table(table, OPERATOR_BUILTIN_OPTIONS_2);
    if (!info || !info->options->field_count ||
        flat_integer(table, OPERATOR_BUILTIN_OPTIONS_TYPE, ELEMENT_UINT8, 0) !=
            info->options->union_type)
        return;
    FlatTable options = flat_table(table, OPERATOR_BUILTIN_OPTIONS);
    for (int slot = 0; slot < info->options->field_count; slot++)
        parse_option(parser, options, slot, &info->options->fields[slot], &operation->options);
    spend(parser, (size_t)flat_slot_count(options) / 16);
    for (int slot = info->options->field_count; slot < flat_slot_count(options); slot++)
        operation->has_unknown_option |= flat_has(options, slot);
}

// Old files set only the field of one byte. Circle's negative codes may be in either.
static Builtin parse_builtin(FlatTable code) {
    int64_t narrow = flat_integer(code, OPERATOR_CODE_DEPRECATED_BUILTIN_CODE, ELEMENT_INT8, 0);
    int64_t wide = flat_integer(code, OPERATOR_CODE_BUILTIN_CODE, ELEMENT_INT32, 0);
    return (Builtin)(wide < 0 ? wide : narrow < 0 ? narrow : MAXIMUM(narrow, wide));
}

static TfliteOperator *parse_operator(Parser *parser, const TfliteSubgraph *subgraph,
                                      FlatTable table) {
    FlatTable code =
        flat_table_at(parser->codes, flat_integer(table, OPERATOR_OPCODE_INDEX, ELEMENT_UINT32, 0));
    TfliteOperator *operation = NEW(parser->arena, TfliteOperator);
    operation->builtin = parse_builtin(code);
    operation->inputs = parse_references(parser, subgraph, table, OPERATOR_INPUTS, true);
    operation->outputs = parse_references(parser, subgraph, table, OPERATOR_OUTPUTS, false);
    operation->intermediates =
        parse_references(parser, subgraph, table, OPERATOR_INTERMEDIATES, false);
    parse_options(parser, table, operation);
    if (operation->builtin != BUILTIN_CUSTOM)
        return operation;
    operation->custom_code = flat_string(code, OPERATOR_CODE_CUSTOM_CODE);
    operation->custom_version = (int)flat_integer(code, OPERATOR_CODE_VERSION, ELEMENT_INT32, 1);
    operation->custom_options = flat_bytes(table, OPERATOR_CUSTOM_OPTIONS);
    int64_t offset = flat_integer(table, OPERATOR_LARGE_CUSTOM_OPTIONS_OFFSET, ELEMENT_UINT64, 0);
    if (offset > 1)
        operation->custom_options = bytes_slice(
            parser->context, parser->file, (uint64_t)offset,
            (uint64_t)flat_integer(table, OPERATOR_LARGE_CUSTOM_OPTIONS_SIZE, ELEMENT_UINT64, 0),
            "a custom operator's options");
    return operation;
}

static TfliteSubgraph *parse_subgraph(Parser *parser, FlatTable table) {
    TfliteSubgraph *subgraph = NEW(parser->arena, TfliteSubgraph);
    FlatVector tensors = flat_vector(table, SUB_GRAPH_TENSORS),
               operations = flat_vector(table, SUB_GRAPH_OPERATORS);
    spend(parser, 1 + tensors.count + operations.count);
    subgraph->name = flat_string(table, SUB_GRAPH_NAME);
    for (size_t i = 0; i < tensors.count; i++)
        PUSH(parser->arena, subgraph->tensors,
             parse_tensor(parser, flat_table_at(tensors, (int64_t)i)));
    for (size_t i = 0; i < tensors.count; i++)
        parse_blocks(parser, flat_table(flat_table_at(tensors, (int64_t)i), TENSOR_QUANTIZATION),
                     subgraph, subgraph->tensors.items[i]);
    subgraph->inputs = parse_references(parser, subgraph, table, SUB_GRAPH_INPUTS, false);
    subgraph->outputs = parse_references(parser, subgraph, table, SUB_GRAPH_OUTPUTS, false);
    for (size_t i = 0; i < operations.count; i++)
        PUSH(parser->arena, subgraph->operators,
             parse_operator(parser, subgraph, flat_table_at(operations, (int64_t)i)));
    return subgraph;
}

static TfliteAliases parse_aliases(Parser *parser, const TfliteSubgraph *subgraph,
                                   FlatVector list) {
    TfliteAliases aliases = {0};
    spend(parser, list.count);
    for (size_t i = 0; i < list.count; i++) {
        FlatTable entry = flat_table_at(list, (int64_t)i);
        TfliteTensor *tensor = tensor_at(
            parser, subgraph, flat_integer(entry, TENSOR_MAP_TENSOR_INDEX, ELEMENT_UINT32, 0));
        PUSH(parser->arena, aliases, (TfliteAlias){flat_string(entry, TENSOR_MAP_NAME), tensor});
    }
    return aliases;
}

static TfliteSignature parse_signature(Parser *parser, const TfliteModel *model, FlatTable table) {
    int64_t index = flat_integer(table, SIGNATURE_DEF_SUBGRAPH_INDEX, ELEMENT_UINT32, 0);
    REQUIRE(parser->context, (size_t)index < model->subgraphs.count,
            "a signature names subgraph %" PRId64 " of %zu, so the file is damaged", index,
            model->subgraphs.count);
    TfliteSignature signature = {flat_string(table, SIGNATURE_DEF_SIGNATURE_KEY), (int)index};
    signature.inputs = parse_aliases(parser, model->subgraphs.items[index],
                                     flat_vector(table, SIGNATURE_DEF_INPUTS));
    signature.outputs = parse_aliases(parser, model->subgraphs.items[index],
                                      flat_vector(table, SIGNATURE_DEF_OUTPUTS));
    return signature;
}

TfliteModel *tflite_parse(Context *context, Bytes file) {
    FlatTable root = flat_root(context, file);
    int64_t version = flat_integer(root, MODEL_VERSION, ELEMENT_UINT32, 0);
    REQUIRE(context, version <= HIGHEST_SCHEMA_VERSION,
            "its schema has version %" PRId64 ", and nnferry reads up to %d", version,
            HIGHEST_SCHEMA_VERSION);
    Parser parser = {context,
                     context->arena,
                     file,
                     flat_vector(root, MODEL_BUFFERS),
                     flat_vector(root, MODEL_OPERATOR_CODES),
                     4 * file.size};
    TfliteModel *model = NEW(context->arena, TfliteModel);
    model->is_circle = flat_has_identifier(file, CIRCLE_IDENTIFIER);

    FlatVector subgraphs = flat_vector(root, MODEL_SUBGRAPHS),
               signatures = flat_vector(root, MODEL_SIGNATURE_DEFS),
               metadata = flat_vector(root, MODEL_METADATA);
    REQUIRE(context, subgraphs.count, "the model holds no graph");
    for (size_t i = 0; i < subgraphs.count; i++)
        PUSH(context->arena, model->subgraphs,
             parse_subgraph(&parser, flat_table_at(subgraphs, (int64_t)i)));
    for (size_t i = 0; i < signatures.count; i++)
        PUSH(context->arena, model->signatures,
             parse_signature(&parser, model, flat_table_at(signatures, (int64_t)i)));
    for (size_t i = 0; i < metadata.count; i++) {
        FlatTable entry = flat_table_at(metadata, (int64_t)i);
        Bytes data = buffer_bytes(&parser, flat_integer(entry, METADATA_BUFFER, ELEMENT_UINT32, 0));
        PUSH(context->arena, model->metadata,
             (Metadata){TFLITE_METADATA_FORMAT, flat_string(entry, METADATA_NAME), data});
    }
    model->archive = tflite_archive_find(context, file);
    return model;
}
