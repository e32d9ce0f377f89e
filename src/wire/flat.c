#include "wire/flat.h"

#include "wire/cursor.h"

#include <inttypes.h>
#include <string.h>

static uint32_t load(Context *context, Bytes file, uint64_t position, size_t size) {
    Bytes field = bytes_slice(context, file, position, size, "a FlatBuffers field");
    return (uint32_t)little_endian_at(field.data, size);
}

// Where the offset that is stored at `position` leads.
static size_t follow(Context *context, Bytes file, size_t position) {
    uint32_t offset = load(context, file, position, 4);
    REQUIRE(context, offset && offset < file.size - position,
            "the offset at byte %zu leads outside the file, which is truncated or corrupt",
            position);
    return position + offset;
}

static FlatTable table_at(Context *context, Bytes file, size_t position) {
    int64_t vtable = (int64_t)position - (int32_t)load(context, file, position, 4);
    uint32_t size = vtable < 0 ? 0 : load(context, file, (uint64_t)vtable, 2);
    REQUIRE(context, size >= 4 && size % 2 == 0, "the table at byte %zu is corrupt", position);
    Bytes slots = bytes_slice(context, file, (uint64_t)vtable + 4, size - 4, "a FlatBuffers table");
    return (FlatTable){context, file, position, slots};
}

static Bytes vector_at(Context *context, Bytes file, size_t position, size_t item_size) {
    uint64_t count = load(context, file, position, 4);
    return bytes_slice(context, file, position + 4, count * item_size, "a FlatBuffers vector");
}

static const char *string_at(Context *context, Bytes file, size_t position) {
    Bytes bytes = vector_at(context, file, position, 1);
    REQUIRE(context, load(context, file, position + 4 + bytes.size, 1) == 0,
            "the string at byte %zu has no end; the file is corrupt", position);
    return (const char *)bytes.data;
}

bool flat_has_identifier(Bytes file, const char *identifier) {
    return file.size >= 8 && memcmp(file.data + 4, identifier, 4) == 0;
}

FlatTable flat_root(Context *context, Bytes file) {
    return table_at(context, file, follow(context, file, 0));
}

int flat_slot_count(FlatTable table) {
    return (int)(table.slots.size / 2);
}

// Where a field is, or zero.
static size_t locate(const FlatTable *table, int slot) {
    uint16_t offset = 0;
    if (slot >= 0 && slot < flat_slot_count(*table))
        memcpy(&offset, table->slots.data + 2 * (size_t)slot, sizeof offset);
    return offset ? table->position + offset : 0;
}

// Where the table, string or vector of a field is, or zero.
static size_t locate_object(const FlatTable *table, int slot) {
    size_t position = locate(table, slot);
    return position ? follow(table->context, table->file, position) : 0;
}

bool flat_has(FlatTable table, int slot) {
    return locate(&table, slot) != 0;
}

static void read_scalar(const FlatTable *table, int slot, Element stored, Element wanted,
                        void *value) {
    size_t position = locate(table, slot);
    if (!position)
        return;
    Bytes bytes = bytes_slice(table->context, table->file, position, element_size(stored),
                              "a FlatBuffers field");
    element_convert(wanted, value, stored, bytes.data, 1);
}

int64_t flat_integer(FlatTable table, int slot, Element element, int64_t otherwise) {
    read_scalar(&table, slot, element, ELEMENT_INT64, &otherwise);
    return otherwise;
}

double flat_real(FlatTable table, int slot, Element element, double otherwise) {
    read_scalar(&table, slot, element, ELEMENT_FLOAT64, &otherwise);
    return otherwise;
}

FlatTable flat_table(FlatTable table, int slot) {
    size_t position = locate_object(&table, slot);
    return position ? table_at(table.context, table.file, position)
                    : (FlatTable){table.context, table.file};
}

const char *flat_string(FlatTable table, int slot) {
    size_t position = locate_object(&table, slot);
    return position ? string_at(table.context, table.file, position) : "";
}

static Bytes vector_in(const FlatTable *table, int slot, size_t item_size) {
    size_t position = locate_object(table, slot);
    return position ? vector_at(table->context, table->file, position, item_size)
                    : (Bytes){table->file.data, 0};
}

Bytes flat_bytes(FlatTable table, int slot) {
    return vector_in(&table, slot, 1);
}

Tensor flat_numbers(FlatTable table, int slot, Element element) {
    Bytes bytes = vector_in(&table, slot, element_size(element));
    int64_t count = (int64_t)(bytes.size / element_size(element));
    return tensor_borrow(table.context, element, 1, &count, bytes);
}

FlatVector flat_vector(FlatTable table, int slot) {
    Bytes bytes = vector_in(&table, slot, 4);
    size_t position = bytes.size ? (size_t)(bytes.data - table.file.data) : 0;
    return (FlatVector){table.context, table.file, position, bytes.size / 4};
}

static size_t locate_item(const FlatVector *vector, int64_t index) {
    REQUIRE(vector->context, index >= 0 && (uint64_t)index < vector->count,
            "the file refers to item %" PRId64 " of a list of %zu; it is corrupt", index,
            vector->count);
    return follow(vector->context, vector->file, vector->position + 4 * (size_t)index);
}

FlatTable flat_table_at(FlatVector vector, int64_t index) {
    return table_at(vector.context, vector.file, locate_item(&vector, index));
}

const char *flat_string_at(FlatVector vector, int64_t index) {
    return string_at(vector.context, vector.file, locate_item(&vector, index));
}
