// The contents of ONNX's tensors: raw, in typed fields, in side files, or sparse.
#include "base/encoding.h"
#include "formats/onnx/read/reader.h"

#include <inttypes.h>
#include <string.h>

// A sparse tensor is made dense, which a small file must not be able to do without limit.
#define MOST_SPARSE_ELEMENTS (INT64_C(1) << 28)

Element onnx_element_checked(Context *context, int64_t data_type) {
    Element element = onnx_element(data_type);
    const char *name = proto_enum_name(SCHEMA(OnnxDataType), data_type);
    REQUIRE(context, name, "there is no element type %" PRId64, data_type);
    REQUIRE(context, element != ELEMENT_NONE, "tensors of type %s are not supported", name);
    return element;
}

static Bytes map_side_file(OnnxFile *file, const char *location) {
    Context *context = file->context;
    Bytes *content = map_get(&file->side_files, location);
    if (content)
        return *content;
    const char *path = path_beside(context, file->reading->path, location);
    REQUIRE(context, file_exists(context, path),
            "the weights are in the side file '%s', which is missing; copy it beside the model",
            location);
    content = NEW(context->arena, Bytes);
    *content = file_map(context, path);
    map_put(&file->side_files, location, content);
    return *content;
}

static int64_t external_number(Context *context, const OnnxEntry *entry) {
    int64_t number = 0;
    REQUIRE(context, string_to_integer(entry->value, &number) && number >= 0,
            "the %s of the external data is '%s', which is no count of bytes", entry->key,
            entry->value);
    return number;
}

static Bytes external_bytes(OnnxFile *file, const OnnxTensor *proto, int64_t needed) {
    Context *context = file->context;
    const char *location = "";
    int64_t offset = 0;
    int64_t length = 0;
    FOR_EACH_ITEM (const OnnxEntry, entry, proto->external_data) {
        if (string_equal(entry->key, "location"))
            location = entry->value;
        else if (string_equal(entry->key, "offset"))
            offset = external_number(context, entry);
        else if (string_equal(entry->key, "length"))
            length = external_number(context, entry);
    }
    REQUIRE(context, *location, "the external data has no location");
    if (needed == 0)
        return (Bytes){0};
    const char *what = string_format(context->arena, "the data in the side file '%s'", location);
    return bytes_slice(context, map_side_file(file, location), (uint64_t)offset,
                       (uint64_t)(length ? length : needed), what);
}

// Each integer holds the bits of one element, or two of 4 bits.
static Bytes narrowed_bytes(Context *context, const ProtoIntegers *integers, size_t size) {
    if (size == sizeof(int64_t))
        return PROTO_ARRAY_BYTES(*integers);
    uint8_t *bytes = arena_allocate(context->arena, integers->count, size);
    for (size_t i = 0; i < integers->count; i++)
        memcpy(bytes + i * size, &integers->items[i], size);
    return (Bytes){bytes, integers->count * size};
}

static Bytes stored_bytes(OnnxFile *file, const OnnxTensor *proto, Element element, int64_t size) {
    if (proto->data_location == ONNX_LOCATION_EXTERNAL)
        return external_bytes(file, proto, size);
    if (proto->raw_data.bytes.size > 0)
        return proto->raw_data.bytes;
    switch (element) {
    case ELEMENT_FLOAT32:
        return PROTO_ARRAY_BYTES(proto->float_data);
    case ELEMENT_FLOAT64:
        return PROTO_ARRAY_BYTES(proto->double_data);
    case ELEMENT_INT64:
        return PROTO_ARRAY_BYTES(proto->int64_data);
    case ELEMENT_UINT32:
    case ELEMENT_UINT64:
        return narrowed_bytes(file->context, &proto->uint64_data, element_size(element));
    default:
        return narrowed_bytes(file->context, &proto->int32_data, element_size(element));
    }
}

Tensor onnx_tensor(OnnxFile *file, const OnnxTensor *proto) {
    Context *context = file->context;
    Element element = onnx_element_checked(context, proto->data_type);
    int rank = rank_checked(context, (int64_t)proto->dims.count);
    int64_t count = element_count_checked(context, rank, proto->dims.items);
    if (element_bits(element) == 4)
        return tensor_from_nibbles(context, element, rank, proto->dims.items,
                                   stored_bytes(file, proto, element, (count + 1) / 2));
    Bytes bytes = stored_bytes(file, proto, element, count * (int64_t)element_size(element));
    return tensor_borrow(context, element, rank, proto->dims.items, bytes);
}

// Indices are either row-major positions, or a row of coordinates for each value.
static int64_t sparse_position(Context *context, const Tensor *dense, const Tensor *indices,
                               int64_t row) {
    int columns = indices->rank == 1 ? 1 : dense->rank;
    int64_t position = 0;
    for (int column = 0; column < columns; column++) {
        int64_t size = indices->rank == 1 ? tensor_count(dense) : dense->sizes[column];
        int64_t index = tensor_integer(indices, row * columns + column);
        REQUIRE(context, index >= 0 && index < size, "a sparse tensor has an index out of range");
        position = position * size + index;
    }
    return position;
}

Tensor onnx_sparse_tensor(OnnxFile *file, const OnnxSparseTensor *proto) {
    Context *context = file->context;
    Tensor values = onnx_tensor(file, proto->values);
    Tensor indices = onnx_tensor(file, proto->indices);
    int rank = rank_checked(context, (int64_t)proto->dims.count);
    REQUIRE(context,
            element_count_checked(context, rank, proto->dims.items) <= MOST_SPARSE_ELEMENTS,
            "a sparse tensor may stand for at most %" PRId64 " elements", MOST_SPARSE_ELEMENTS);
    REQUIRE(context,
            values.rank == 1 && indices.element == ELEMENT_INT64 &&
                (indices.rank == 1 || (indices.rank == 2 && indices.sizes[1] == rank)) &&
                indices.sizes[0] == values.sizes[0],
            "the indices of a sparse tensor don't fit its values");
    Tensor dense = tensor_allocate(context, values.element, rank, proto->dims.items);
    uint8_t *memory = tensor_memory(&dense);
    size_t size = element_size(values.element);
    memset(memory, 0, tensor_bytes(&dense));
    for (int64_t row = 0; row < values.sizes[0]; row++)
        memcpy(memory + (size_t)sparse_position(context, &dense, &indices, row) * size,
               (const uint8_t *)values.data + (size_t)row * size, size);
    return dense;
}
