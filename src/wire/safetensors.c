#include "wire/safetensors.h"

#include "base/map.h"
#include "wire/cursor.h"
#include "wire/json.h"

#include <inttypes.h>
#include <string.h>

#define METADATA_KEY "__metadata__"

enum { LENGTH_SIZE = 8, WIDEST_ELEMENT = 8 };

static const char *const type_names[ELEMENT_COUNT] = {
    [ELEMENT_FLOAT16] = "F16", [ELEMENT_BFLOAT16] = "BF16", [ELEMENT_FLOAT32] = "F32",
    [ELEMENT_FLOAT64] = "F64", [ELEMENT_INT4] = "I8",       [ELEMENT_INT8] = "I8",
    [ELEMENT_INT16] = "I16",   [ELEMENT_INT32] = "I32",     [ELEMENT_INT64] = "I64",
    [ELEMENT_UINT4] = "U8",    [ELEMENT_UINT8] = "U8",      [ELEMENT_UINT16] = "U16",
    [ELEMENT_UINT32] = "U32",  [ELEMENT_UINT64] = "U64",    [ELEMENT_BOOL] = "BOOL"};

static Element element_called(Context *context, const char *name) {
    for (Element element = ELEMENT_NONE; element < ELEMENT_COUNT; element++)
        if (string_equal(type_names[element], name) && element_bits(element) != 4)
            return element;
    fail(context, "the element type %.20s is not supported", name);
}

static Tensor read_tensor(Json entry, Bytes data) {
    Context *context = entry.context;
    Json offsets = json_get(entry, "data_offsets"), shape = json_get(entry, "shape");
    uint64_t begin = (uint64_t)json_integer(json_at(offsets, 0));
    uint64_t end = (uint64_t)json_integer(json_at(offsets, 1));
    Element element = element_called(context, json_string(json_get(entry, "dtype")));
    const int64_t *sizes = json_integers(shape);
    return tensor_borrow(context, element, (int64_t)json_count(shape), sizes,
                         bytes_slice(context, data, begin, end - begin, "the tensor"));
}

bool safetensors_detect(Bytes file) {
    // The header is an object, and far shorter than 4 GB.
    return file.size > LENGTH_SIZE && memcmp(file.data + 4, "\0\0\0\0{", 5) == 0;
}

Safetensors safetensors_read(Context *context, Bytes file) {
    REQUIRE(context, safetensors_detect(file), "this is not a safetensors file");
    uint64_t length = little_endian_at(file.data, LENGTH_SIZE);
    Bytes text = bytes_slice(context, file, LENGTH_SIZE, length, "the safetensors header");
    Bytes data = {text.data + text.size, file.size - LENGTH_SIZE - text.size};
    Json header = json_parse(context, text), metadata = json_find(header, METADATA_KEY);

    Safetensors contents = {0};
    Strings keys = json_keys(metadata), names = json_keys(header);
    for (size_t i = 0; i < keys.count; i++)
        PUSH(context->arena, contents.metadata,
             (SafetensorsNote){keys.items[i], json_string(json_get(metadata, keys.items[i]))});
    const char *outer = context->location.node;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = context->location.node = names.items[i];
        if (!string_equal(name, METADATA_KEY))
            PUSH(context->arena, contents.tensors,
                 (NamedTensor){name, read_tensor(json_get(header, name), data)});
    }
    context->location.node = outer;
    return contents;
}

static void append_metadata(Text *header, const Safetensors *contents) {
    text_append(header, "\"" METADATA_KEY "\":{");
    for (size_t i = 0; i < contents->metadata.count; i++) {
        text_append(header, i ? "," : "");
        text_append_quoted(header, contents->metadata.items[i].key);
        text_append(header, ":");
        text_append_quoted(header, contents->metadata.items[i].value);
    }
    text_append(header, "}");
}

static void append_entry(Text *header, Map *keys, const NamedTensor *named, uint64_t offset) {
    const Tensor *tensor = &named->tensor;
    text_append(header, header->size > 1 ? "," : "");
    size_t start = header->size;
    text_append_quoted(header, named->name);
    void **seen = map_slot(keys, (Bytes){(uint8_t *)header->data + start, header->size - start});
    REQUIRE(arena_context(header->arena), !*seen && !string_equal(named->name, METADATA_KEY),
            "the tensor name '%s' is taken", named->name);
    *seen = header;
    text_format(header, ":{\"dtype\":\"%s\",\"shape\":[", type_names[tensor->element]);
    for (int i = 0; i < tensor->rank; i++)
        text_format(header, "%s%" PRId64, i ? "," : "", tensor->sizes[i]);
    text_format(header, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", offset,
                offset + tensor_bytes(tensor));
}

void safetensors_write(Output *output, const Safetensors *contents) {
    Arena *scratch = arena_create(output_context(output));
    const NamedTensors *tensors = &contents->tensors;

    // The format allows no gaps. With the widest elements first, every tensor is aligned anyway.
    VECTOR(const Tensor *) order = {0};
    uint64_t *offsets = NEW_ARRAY(scratch, uint64_t, tensors->count), data_size = 0;
    for (size_t size = WIDEST_ELEMENT; size; size /= 2) {
        for (size_t i = 0; i < tensors->count; i++) {
            const Tensor *tensor = &tensors->items[i].tensor;
            if (element_size(tensor->element) != size)
                continue;
            PUSH(scratch, order, tensor);
            offsets[i] = data_size;
            data_size += tensor_bytes(tensor);
        }
    }

    Text header = {.arena = scratch};
    Map keys = {.arena = scratch};
    text_append(&header, "{");
    if (contents->metadata.count)
        append_metadata(&header, contents);
    for (size_t i = 0; i < tensors->count; i++)
        append_entry(&header, &keys, &tensors->items[i], offsets[i]);
    text_format(&header, "}%*s", (int)(WIDEST_ELEMENT - 1 - header.size % WIDEST_ELEMENT), "");

    output_expect(output, LENGTH_SIZE + header.size + data_size);
    output_write(output, &(uint64_t){header.size}, LENGTH_SIZE);
    output_write(output, header.data, header.size);
    for (size_t i = 0; i < order.count; i++)
        tensor_write(order.items[i], output);
    arena_destroy(scratch);
}
