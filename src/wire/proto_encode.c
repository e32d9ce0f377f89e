// Structs to binary protobuf. A length comes before its contents, so the same walk is made twice:
// once to measure and once to write.
#include "wire/proto_fields.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    Arena *scratch;
    Output *output; // with neither this nor `memory`, the walk measures
    uint8_t *memory;
    uint64_t size;
    VECTOR(uint64_t) lengths; // of nested messages and packed lists, in the order they start
    size_t next_length;
} Encoder;

static void put(Encoder *encoder, const void *data, size_t size) {
    if (encoder->output)
        output_write(encoder->output, data, size);
    else if (encoder->memory && size)
        memcpy(encoder->memory + encoder->size, data, size);
    encoder->size += size;
}

static void put_varint(Encoder *encoder, uint64_t value) {
    uint8_t bytes[10];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    put(encoder, bytes, size);
}

static void put_delimited(Encoder *encoder, ProtoBytes contents) {
    const Tensor *tensor = contents.tensor;
    put_varint(encoder, tensor ? tensor_bytes(tensor) : contents.bytes.size);
    if (!tensor) {
        put(encoder, contents.bytes.data, contents.bytes.size);
        return;
    }
    if (encoder->output)
        tensor_write(tensor, encoder->output);
    else if (encoder->memory)
        tensor_copy_to(tensor, encoder->memory + encoder->size);
    encoder->size += tensor_bytes(tensor);
}

static void put_number(Encoder *encoder, ProtoType type, const uint8_t *item) {
    const ProtoTraits *traits = &proto_traits[type];
    uint64_t bits = 0;
    memcpy(&bits, item, traits->size);
    if (type == PROTO_SINT32 || type == PROTO_SINT64)
        bits = bits << 1 ^ (0 - (bits >> 63));
    if (traits->wire == WIRE_VARINT)
        put_varint(encoder, bits);
    else
        put(encoder, &bits, traits->wire == WIRE_FIXED32 ? 4 : 8);
}

static bool is_measuring(const Encoder *encoder) {
    return !encoder->output && !encoder->memory;
}

// Starts contents whose length isn't known until they have been measured.
static size_t begin_delimited(Encoder *encoder) {
    if (is_measuring(encoder))
        PUSH(encoder->scratch, encoder->lengths, encoder->size);
    else
        put_varint(encoder, encoder->lengths.items[encoder->next_length]);
    return encoder->next_length++;
}

static void end_delimited(Encoder *encoder, size_t index) {
    if (!is_measuring(encoder))
        return;
    encoder->lengths.items[index] = encoder->size - encoder->lengths.items[index];
    put_varint(encoder, encoder->lengths.items[index]);
}

static void put_packed(Encoder *encoder, const ProtoField *field, ProtoValues values) {
    put_varint(encoder, field->number << 3 | WIRE_DELIMITED);
    if (field->type == PROTO_FLOAT || field->type == PROTO_DOUBLE) {
        Bytes bytes = {values.items, values.count * values.item_size};
        put_delimited(encoder, (ProtoBytes){bytes, values.tensor});
        return;
    }
    size_t index = begin_delimited(encoder);
    for (size_t i = 0; i < values.count; i++)
        put_number(encoder, field->type, values.items + i * values.item_size);
    end_delimited(encoder, index);
}

static void put_message(Encoder *encoder, const ProtoSchema *schema, const uint8_t *message) {
    for (const ProtoField *field = schema->fields; field < schema->fields + schema->count;
         field++) {
        ProtoValues values = proto_values(message, field);
        WireType wire = proto_traits[field->type].wire;
        if (values.count && field->is_repeated && wire != WIRE_DELIMITED) {
            put_packed(encoder, field, values);
            continue;
        }
        for (size_t i = 0; i < values.count; i++) {
            const uint8_t *item = values.items + i * values.item_size;
            put_varint(encoder, field->number << 3 | wire);
            if (field->nested) {
                size_t index = begin_delimited(encoder);
                put_message(encoder, field->nested(), item);
                end_delimited(encoder, index);
            } else if (wire == WIRE_DELIMITED) {
                put_delimited(encoder, proto_contents(field, item));
            } else {
                put_number(encoder, field->type, item);
            }
        }
    }
}

static Encoder measure(Context *context, const ProtoSchema *schema, const void *message) {
    Encoder encoder = {.scratch = arena_create(context)};
    put_message(&encoder, schema, message);
    return encoder;
}

static void require_readable_size(Context *context, uint64_t size) {
    REQUIRE(context, size <= PROTO_MAX_SIZE,
            "the result would take %" PRIu64 " bytes, and a protobuf file can't pass 2 GB", size);
}

static void finish(Encoder *encoder, const ProtoSchema *schema, const void *message) {
    encoder->size = encoder->next_length = 0;
    put_message(encoder, schema, message);
    arena_destroy(encoder->scratch);
}

uint64_t proto_size(Context *context, const ProtoSchema *schema, const void *message) {
    Encoder encoder = measure(context, schema, message);
    arena_destroy(encoder.scratch);
    return encoder.size;
}

void proto_write(Output *output, const ProtoSchema *schema, const void *message) {
    Encoder encoder = measure(output_context(output), schema, message);
    require_readable_size(output_context(output), encoder.size);
    output_expect(output, output_size(output) + encoder.size);
    encoder.output = output;
    finish(&encoder, schema, message);
}

Bytes proto_encode(Arena *arena, const ProtoSchema *schema, const void *message) {
    Encoder encoder = measure(arena_context(arena), schema, message);
    require_readable_size(arena_context(arena), encoder.size);
    encoder.memory = NEW_ARRAY(arena, uint8_t, encoder.size);
    finish(&encoder, schema, message);
    return (Bytes){encoder.memory, (size_t)encoder.size};
}
